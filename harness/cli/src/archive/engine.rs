//! Finds or builds the program that becomes an archive's `run`. That is this `cargo-hwtest` itself,
//! or a cross-compiled build of it if the tests are for another platform.

use std::fs;
use std::path::PathBuf;

use cargo_metadata::{Message, Metadata};

use super::{Result, pick_flags};
use crate::origin::{COMMAND, CrateSource};
use crate::run::build::{self, Built};
use hwtest_engine::text::cannot_write;
use hwtest_runtime::program;

const MAIN: &str = "fn main() -> std::process::ExitCode {\n    cargo_hwtest::main()\n}\n";

/// Returns the path of a `cargo-hwtest` that runs on `platform`, and builds it if necessary.
/// `arguments` are the user's arguments for `cargo test`.
pub(super) fn for_platform(
    platform: &str,
    built: &Built,
    metadata: &Metadata,
    arguments: &[String],
) -> Result<PathBuf> {
    if platform == built.configuration.host()? {
        return Ok(program::path()?);
    }
    // `cargo install` would not do: it does not read the workspace's configuration, which names
    // the linker for the target platform.
    let mut cargo = build::cargo("rustc");
    cargo.arg("--manifest-path").arg(write_package(metadata)?);
    cargo.args(["--message-format=json-render-diagnostics", "--target"]);
    cargo.arg(built.configuration.target(platform));
    cargo.arg("--target-dir").arg(&metadata.target_directory);
    cargo.args(pick_flags(&["--config"], arguments)).args(unstable_flags(arguments));
    cargo.args(arguments.iter().filter(|word| ["--offline", "--quiet", "-q"].contains(&&***word)));
    let is_optimised =
        built.artifacts.iter().any(|it| it.profile.test && it.profile.opt_level != "0");
    cargo.args(is_optimised.then_some("--release"));
    // `strip` in the profile would make cargo build every dependency again.
    cargo.args(["--", "-Cstrip=symbols"]);

    let mut engine = None;
    let status = build::run(cargo, |line| {
        if let Some(Ok(Message::CompilerArtifact(it))) =
            Message::parse_stream(line.as_bytes()).next()
        {
            engine = it.executable.or(engine.take());
        }
        Ok(())
    })?;
    let engine = engine.filter(|_| status.success());
    Ok(engine
        .ok_or(format!("cargo has failed to build the archive's `run` for {platform}"))?
        .into())
}

/// Returns cargo's `-Z` flags among `arguments`, such as `-Zbuild-std`.
fn unstable_flags(arguments: &[String]) -> impl Iterator<Item = &String> {
    let is_unstable = |&(at, word): &(usize, &String)| {
        word.starts_with("-Z") || (at > 0 && arguments[at - 1] == "-Z")
    };
    arguments.iter().enumerate().filter(is_unstable).map(|(_, word)| word)
}

/// Writes a small package whose `main` calls `cargo_hwtest::main`, and returns the path of its
/// `Cargo.toml`.
fn write_package(metadata: &Metadata) -> Result<PathBuf> {
    let folder = metadata.target_directory.join("hwtest-run").into_std_path_buf();
    let manifest = format!(
        "[package]\nname = 'hwtest-run'\nedition = '2024'\n[workspace]\n\
         [dependencies]\ncargo-hwtest = {}\n\
         [profile.dev]\ndebug = false\npackage.crc32fast.opt-level = 3\n",
        CrateSource::installed().keys(COMMAND, &folder),
    );
    // Copy the workspace's lock file, so that `run` gets the same hwtest version as the tests and
    // reuses their compiled dependencies.
    let locked = fs::read_to_string(metadata.workspace_root.join("Cargo.lock")).unwrap_or_default();
    fs::create_dir_all(folder.join("src")).map_err(cannot_write(&folder))?;
    for (name, text) in [("Cargo.toml", &*manifest), ("Cargo.lock", &locked), ("src/main.rs", MAIN)]
    {
        fs::write(folder.join(name), text).map_err(cannot_write(&folder))?;
    }
    Ok(folder.join("Cargo.toml"))
}
