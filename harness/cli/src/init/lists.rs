//! The tests that each target lists, before and after the move.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Seek};
use std::process::{Command, Stdio};

use super::targets::Target;
use super::{Options, Result};
use hwtest_engine::text::some_of;
use hwtest_runtime::program;
use hwtest_runtime::protocol::host::ENGINE_VARIABLE;

/// The lines of cargo that say how far it is. They are shown as they come, and the others only after a failure.
const PROGRESS: [&str; 5] = ["Blocking", "Compiling", "Downloaded", "Downloading", "Updating"];

/// For each target its name, and the lines of `--list` unless cargo would not build it.
pub(super) struct Lists(Vec<(String, Option<BTreeSet<String>>)>);

pub(super) struct Comparison {
    pub(super) by_target: Vec<Option<usize>>,
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) has_benchmarks: bool,
}

impl Lists {
    pub(super) fn take(targets: &[&Target], options: &Options, when: &str) -> Result<Self> {
        let list = |(position, target): (usize, &&Target)| {
            eprintln!(
                "[{}/{}] building {target}, to list its tests {when}",
                position + 1,
                targets.len()
            );
            let failure = |error| format!("cannot list the tests of {target} {when}: {error}");
            Ok((target.to_string(), list(target, options).map_err(failure)?))
        };
        targets.iter().enumerate().map(list).collect::<Result<_>>().map(Self)
    }

    pub(super) fn compare(&self, after: &Self) -> Result<Comparison> {
        let empty = BTreeSet::new();
        for ((target, old), (_, new)) in self.0.iter().zip(&after.0) {
            let [old, new] = [old, new].map(|list| list.as_ref().unwrap_or(&empty));
            let differing = Vec::from_iter(
                old.symmetric_difference(new).filter_map(|line| Some(line.rsplit_once(": ")?.0)),
            );
            if !differing.is_empty() {
                let (old, new, names) = (old.len(), new.len(), some_of(&differing));
                return Err(format!(
                    "{target} has {old} tests before and {new} after; they differ in {names}"
                )
                .into());
            }
        }
        Ok(Comparison {
            by_target: after.0.iter().map(|(_, list)| list.as_ref().map(BTreeSet::len)).collect(),
            before: self.lines().count(),
            after: after.lines().count(),
            has_benchmarks: self.lines().any(|line| line.ends_with(": benchmark")),
        })
    }

    fn lines(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|(_, list)| list).flatten()
    }
}

fn list(target: &Target, options: &Options) -> Result<Option<BTreeSet<String>>> {
    let is_entry = |line: &&str| line.ends_with(": test") || line.ends_with(": benchmark");
    let listing = cargo_test(target, options, &["--", "--list", "--format=terse"])?;
    Ok(listing.map(|text| text.lines().filter(is_entry).map(Into::into).collect()))
}

/// What `cargo test` prints for the target, unless that needs features which are off. Only cargo knows the runner and the
/// library path.
pub(super) fn cargo_test(
    target: &Target,
    options: &Options,
    arguments: &[&str],
) -> Result<Option<String>> {
    let Target { package, cargos, kind, .. } = target;
    let is_its_own = |feature: &&String| package.features.contains_key(*feature);
    let features = Vec::from_iter(options.features.iter().filter(is_its_own).map(String::as_str));
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--color=never", "--manifest-path", package.manifest_path.as_str()]);
    cargo.args(["--package", &package.id.repr, "--features", &features.join(",")]);
    cargo.args(options.all_features.then_some("--all-features"));
    cargo.arg(format!("--{kind}")).args((*kind != "lib").then_some(&cargos.name));
    // The user's selection is not meant for this.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HWTEST_"))
    {
        cargo.env_remove(name);
    }
    cargo.env(ENGINE_VARIABLE, program::path()?).args(arguments);
    let mut listing = tempfile::tempfile()?;
    let mut cargo =
        cargo.stdin(Stdio::null()).stdout(listing.try_clone()?).stderr(Stdio::piped()).spawn()?;
    let mut errors = String::new();
    for line in BufReader::new(cargo.stderr.take().expect("it is piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line.split_whitespace().next().is_some_and(|word| PROGRESS.contains(&word)) {
            true => eprintln!("{line}"),
            false => errors += &format!("{line}\n"),
        }
    }
    if !cargo.wait()?.success() {
        // Only cargo can tell which features are on in the end.
        let lacks_features =
            !cargos.required_features.is_empty() && errors.contains("requires the features");
        return if lacks_features {
            Ok(None)
        } else {
            Err(format!("cargo says:\n{}", errors.trim_end()).into())
        };
    }
    listing.rewind()?;
    Ok(Some(io::read_to_string(listing)?))
}
