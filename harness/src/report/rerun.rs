//! The command that runs one instance again.

use std::path::Path;

use super::Context;
use crate::environment::variable;
use crate::model::Instance;
use crate::options::HELD_LOCKS;
use crate::sys;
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

pub(super) fn command(instance: &Instance, Context { binaries, options, .. }: Context) -> String {
    let binary = &binaries[instance.binary];
    let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
    // Through cargo where we can, so that the command also builds the fix.
    let mut words = match binary.package.as_deref() {
        _ if options.is_workspace => [&binary.command[..], &["--".to_owned()]].concat(),
        Some(package)
            if variable("CARGO_PKG_NAME").as_deref() == Some(package)
                && variable(HELD_LOCKS).is_none()
                && is_built_for_test(&program) =>
        {
            let start = ["cargo", "test", "-p", package].map(str::to_owned).into_iter();
            start
                .chain(binary.selector.clone())
                .chain(build_flags(cargos_arguments()))
                .chain(["--".to_owned()])
                .collect()
        }
        _ => vec![program],
    };
    words.extend_from_slice(&options.rerun_flags);
    words.push("--exact".into());
    words.extend(instance.name().starts_with('-').then(|| "--".into()));
    words.push(instance.name().to_owned());
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

/// `cargo run`, and a test that starts its package's program, have cargo's variables too.
fn is_built_for_test(program: &str) -> bool {
    let stem = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
    stem.rsplit_once('-')
        .is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
}

/// Our parent's, if it is cargo.
fn cargos_arguments() -> Vec<String> {
    let is_cargo =
        |line: &Vec<String>| line.first().is_some_and(|program| program.ends_with("cargo"));
    sys::ancestors().next().filter(is_cargo).unwrap_or_default()
}

pub(crate) fn build_flags(arguments: Vec<String>) -> Vec<String> {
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
