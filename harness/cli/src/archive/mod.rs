//! `cargo hwtest archive`: writes a folder that runs a workspace's tests on a machine without Rust
//! or the sources.
//!
//! The folder contains:
//!
//! - `run`: `cargo-hwtest`, built for the tests' platform. Under that name it runs the tests of the
//!   folder that it is in.
//! - `archive.json`: the [`index`], with how cargo would run each target, and a checksum of each
//!   file.
//! - `files/`: the files from the build machine. They keep their layout, so relative paths between
//!   them still work.
//! - `lib/`: the Rust toolchain's dynamic libraries, if a test needs any.

mod contents;
mod engine;
mod folder;
mod index;
mod layout;
mod open;
mod secrets;
mod targets;
mod variables;

use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;

use cargo_metadata::{Metadata, MetadataCommand};

use self::contents::Contents;
use self::folder::ArchiveWriter;
use self::index::ArchiveIndex;
pub(super) use self::open::{enclosing_archive, run};
use self::secrets::Secrets;
use self::targets::Packer;
use crate::run::build::{self, BuildOutcome};
use crate::run::cargo_config::values_of;
use crate::run::{end_on_signals, extent};
use hwtest_engine::model::code::SUCCESS;
use hwtest_engine::run::ExitResult;
use hwtest_engine::text::{count, shell_word};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(clap::Args)]
#[command(override_usage = "cargo hwtest archive [CARGO_ARGUMENT]... -o DIR")]
pub(super) struct Options {
    /// The folder to create. An earlier archive in that folder is replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Arguments for `cargo test`, such as --workspace, -p NAME, --release or --target TRIPLE
    #[arg(value_name = "CARGO_ARGUMENT", allow_hyphen_values = true)]
    cargo: Vec<String>,
}

/// Moves `-o DIR` in front of cargo's arguments, because clap takes everything after the first of
/// those for cargo's. `words` starts with the program and the subcommand.
pub(super) fn output_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let length = |word: &OsString| match &*word.to_string_lossy() {
        "-o" | "--output" => Some(2),
        word => (word.starts_with("-o") || word.starts_with("--output=")).then_some(1),
    };
    let found = words.iter().enumerate().find_map(|(at, word)| Some((at, length(word)?)));
    if let Some((at, length)) = found.filter(|(at, length)| at + length <= words.len()) {
        words[2..at + length].rotate_right(length);
    }
    words
}

/// Runs `cargo hwtest archive`. `harness_arguments` are the arguments after a `--`, which this
/// command rejects.
pub(super) fn make(options: &Options, harness_arguments: Vec<OsString>) -> ExitResult {
    if !harness_arguments.is_empty() {
        return Err(
            "an archive takes hwtest's arguments when it runs: give them to its `run`".into()
        );
    }
    if let Some(flag) = options.cargo.iter().find(|word| *word == "--no-run" || *word == "--doc") {
        return Err(format!("with `{flag}` there is nothing to archive").into());
    }
    let output = std::path::absolute(&options.output)?;
    folder::check_replaceable(&output)?;
    end_on_signals()?;
    let built = match build::build(&options.cargo)? {
        BuildOutcome::Done(built) => built,
        BuildOutcome::Ended(code) => return Ok(code),
    };
    let metadata = metadata(&options.cargo)?;
    let packer = Packer::new(&built, &metadata, &output)?;
    let (mut contents, mut secrets) = (Contents::default(), Secrets::of_this_process());
    let plans = built.targets.iter().map(|target| packer.plan(target, &mut contents, &mut secrets));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    packer.add_programs(&mut contents);
    let engine = engine::for_platform(&packer.platform, &built, &metadata, &options.cargo)?;

    let layout = packer.layout(&contents);
    let mut folder = ArchiveWriter::beside(&output, &secrets)?;
    folder.add_engine(&engine)?;
    folder.add_contents(&contents, &layout)?;
    let targets = plans.into_iter().map(|plan| plan.into_entry(&layout));
    let mut index = ArchiveIndex {
        targets: targets.collect::<Result<_>>()?,
        filter: built.filter.clone(),
        is_whole_workspace: extent::is_whole_workspace(&options.cargo),
        local_configs: contents.local_configs.iter().map(|it| it.display().to_string()).collect(),
        files: Default::default(),
    };
    let run = folder.finish(&mut index)?;

    index.left_behind().chain(index.notes()).for_each(|note| eprintln!("note: {note}"));
    let bytes: u64 = index.files.values().map(|file| file.size).sum();
    println!(
        "archived {} in {}, {:.1} MB; run them with {}",
        count(index.targets.iter().filter(|it| it.absence.is_none()).count(), "target"),
        count(index.files.len(), "file"),
        bytes as f64 / 1e6,
        shell_word(&options.output.join(run).to_string_lossy()),
    );
    Ok(SUCCESS)
}

/// Runs `cargo metadata` to find the workspace root and the build directories. `arguments` are the
/// user's arguments for `cargo test`.
fn metadata(arguments: &[String]) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    for directory in values_of("--target-dir", arguments) {
        command.env("CARGO_TARGET_DIR", directory);
    }
    Ok(command
        .no_deps()
        .other_options(pick_flags(&["--manifest-path", "--config"], arguments))
        .exec()?)
}

/// Picks the given `flags` out of `arguments`, each as `--flag=value`.
fn pick_flags(flags: &[&str], arguments: &[String]) -> Vec<String> {
    let of_flag = |flag: &&str| {
        Vec::from_iter(values_of(flag, arguments).iter().map(|value| format!("{flag}={value}")))
    };
    flags.iter().flat_map(of_flag).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_may_stand_anywhere_among_cargos_arguments() {
        for (given, expected) in [
            ("--workspace -o out --offline", "-o out --workspace --offline"),
            ("-p a --output=out", "--output=out -p a"),
            ("-p a -oout", "-oout -p a"),
            ("-p a -o", "-p a -o"),
        ] {
            let words =
                |line| Vec::from_iter(format!("h archive {line}").split(' ').map(Into::into));
            assert_eq!(output_first(words(given)), words(expected));
        }
    }
}
