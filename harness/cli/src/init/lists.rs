//! Lists each target's tests before and after the move to hwtest, and compares the lists.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Seek};
use std::process::{Command, Stdio};

use super::targets::TestTarget;
use super::{Options, Result};
use hwtest_engine::text::some_of;
use hwtest_runtime::program;
use hwtest_runtime::protocol::host::ENGINE_VARIABLE;

/// The first words of cargo's progress lines. Those lines are shown at once; the rest of cargo's
/// standard error is shown only after a failure.
const PROGRESS: [&str; 5] = ["Blocking", "Compiling", "Downloaded", "Downloading", "Updating"];

/// Each target's name and the lines of its `--list`. The lines are `None` if the target needs
/// features that are off.
pub(super) struct TestLists(Vec<(String, Option<BTreeSet<String>>)>);

/// The test counts of two equal sets of lists.
pub(super) struct TestCounts {
    /// The number of tests in each target, or `None` if the target was not built.
    pub(super) by_target: Vec<Option<usize>>,
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) has_benchmarks: bool,
}

impl TestLists {
    /// Builds the targets and lists their tests. `when` completes the messages, as in "before the
    /// move".
    pub(super) fn take(targets: &[&TestTarget], options: &Options, when: &str) -> Result<Self> {
        let list = |(position, target): (usize, &&TestTarget)| {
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

    /// Fails if any target lists other tests in `after` than in `self`.
    pub(super) fn compare(&self, after: &Self) -> Result<TestCounts> {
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
        Ok(TestCounts {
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

fn list(target: &TestTarget, options: &Options) -> Result<Option<BTreeSet<String>>> {
    let is_entry = |line: &&str| line.ends_with(": test") || line.ends_with(": benchmark");
    let listing = cargo_test(target, options, &["--", "--list", "--format=terse"])?;
    Ok(listing.map(|text| text.lines().filter(is_entry).map(Into::into).collect()))
}

/// Runs `cargo test` for one target, and returns its standard output. Returns `None` if the target
/// needs features that are off.
///
/// The binary is started through cargo, since only cargo knows its runner and library search path.
pub(super) fn cargo_test(
    target: &TestTarget,
    options: &Options,
    arguments: &[&str],
) -> Result<Option<String>> {
    let TestTarget { package, cargo_target, kind, .. } = target;
    let features = Vec::from_iter(super::features::of_package(&options.features, package));
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--color=never", "--manifest-path", package.manifest_path.as_str()]);
    cargo.args(["--package", &package.id.repr, "--features", &features.join(",")]);
    cargo.args(options.all_features.then_some("--all-features"));
    cargo.arg(format!("--{kind}")).args((*kind != "lib").then_some(&cargo_target.name));
    // Remove the user's `HWTEST_*` variables, which could filter the list.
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
        // Go by cargo's error text, since only cargo knows which features end up enabled.
        let lacks_features =
            !cargo_target.required_features.is_empty() && errors.contains("requires the features");
        return if lacks_features {
            Ok(None)
        } else {
            Err(format!("cargo says:\n{}", errors.trim_end()).into())
        };
    }
    listing.rewind()?;
    Ok(Some(io::read_to_string(listing)?))
}
