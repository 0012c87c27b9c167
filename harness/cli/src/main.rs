//! `cargo hwtest`.

fn main() -> std::process::ExitCode {
    cargo_hwtest::main()
}
