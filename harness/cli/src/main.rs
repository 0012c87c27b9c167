//! The `cargo-hwtest` executable. All its code is in the library, so that archives can build it
//! too.

fn main() -> std::process::ExitCode {
    cargo_hwtest::main()
}
