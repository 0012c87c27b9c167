//! `cargo hwtest`. It shares the library's file formats, so its code is there.

fn main() -> std::process::ExitCode {
    hwtest::__private::cargo_hwtest()
}
