//! Builds the `rerun:` command that is printed after a failure.

use std::ffi::OsStr;
use std::path::Path;
use std::slice;

use super::ReportContext;
use crate::environment::variable;
use crate::model::{Binary, BinaryId, Instance, TestSource};
use crate::options::{HELD_LOCKS, seed_flag};
use crate::secrets::masked_setting;
use crate::text::shell_word;

/// Cargo's flags that choose the build, and whether each takes a value.
const BUILD_FLAGS: [(&str, bool); 11] = [
    ("--release", false),
    ("-r", false),
    ("--all-features", false),
    ("--no-default-features", false),
    ("--features", true),
    ("-F", true),
    ("--profile", true),
    ("--target", true),
    ("--manifest-path", true),
    ("--target-dir", true),
    ("--config", true),
];

/// Returns the shell command that runs `instance` again. There is none for a doctest, because
/// rustdoc would split its name at the spaces.
pub fn command(instance: &Instance, run: ReportContext) -> Option<String> {
    let binary = &run.binaries[instance.binary];
    // A machine that runs an archive has no cargo, so use the archive's `run` program. Journals
    // keep cargo's command, because they are read on other machines.
    let words = binary.archived.as_ref().map_or(&*binary.command, |it| slice::from_ref(&it.run));
    let is_doctest = matches!(binary.source, TestSource::Rustdoc);
    (!is_doctest).then(|| line(&with_flags(words, run), instance.run_seed, &[instance.name()]))
}

/// Returns a shell-quoted command: `start`, followed by the flags that select exactly `names`.
pub fn line(start: &[String], run_seed: u64, names: &[&str]) -> String {
    let end_of_flags = names.iter().any(|name| name.starts_with('-')).then_some("--");
    let seed = seed_flag(run_seed);
    let words = start
        .iter()
        .chain(&seed)
        .map(String::as_str)
        .chain(["--exact"])
        .chain(end_of_flags)
        .chain(names.iter().copied());
    Vec::from_iter(words.map(shell_word)).join(" ")
}

/// Returns the command that runs the binary as this run did, without the arguments that select
/// tests.
pub fn start(binary: BinaryId, run: ReportContext) -> Vec<String> {
    with_flags(&run.binaries[binary].command, run)
}

fn with_flags(words: &[String], run: ReportContext) -> Vec<String> {
    words.iter().chain(&run.options.rerun_flags).map(|word| masked_setting(word)).collect()
}

/// Returns the command that starts the host binary again. It goes through `cargo test` where
/// possible, so that it also rebuilds the binary after a fix.
pub(crate) fn of_host(
    binary: &Binary,
    program: &OsStr,
    parent: Option<&Vec<String>>,
) -> Vec<String> {
    let is_cargos = |package: &&str| {
        variable("CARGO_PKG_NAME").as_deref() == Some(package)
            && variable(HELD_LOCKS).is_none()
            // Cargo's variables are also set under `cargo run`, and in a program that a test
            // starts. Only a test binary has a hash in its name.
            && build_hash(program.as_ref()).is_some()
    };
    let Some(package) = binary.package.as_deref().filter(is_cargos) else {
        return vec![program.to_string_lossy().into()];
    };
    let cargo =
        parent.filter(|line| line.first().is_some_and(|program| program.ends_with("cargo")));
    let start = ["cargo", "test", "-p", package].map(str::to_owned).into();
    [
        start,
        binary.selector.clone(),
        build_flags(cargo.cloned().unwrap_or_default()),
        vec!["--".into()],
    ]
    .concat()
}

/// Returns the hash that cargo appends to the name of a binary in `deps`.
pub(super) fn build_hash(program: &Path) -> Option<&str> {
    let (_, hash) = program.file_stem()?.to_str()?.rsplit_once('-')?;
    (hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok()).then_some(hash)
}

/// Returns the cargo flags that affect the build, such as `--release` and `--features`.
pub fn build_flags(arguments: Vec<String>) -> Vec<String> {
    let mut words = arguments.into_iter().take_while(|word| word != "--");
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        if let Some(&(flag, takes_value)) =
            BUILD_FLAGS.iter().find(|(flag, _)| word.split('=').next() == Some(flag))
        {
            let separate_value = takes_value && word == flag;
            kept.push(word);
            kept.extend(words.by_ref().take(usize::from(separate_value)));
        }
    }
    kept
}
