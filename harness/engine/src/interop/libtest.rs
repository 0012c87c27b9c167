//! Detects the cases that rely on libtest running all tests in one process, such as death tests and
//! snapshot updates. hwtest then runs the tests in the host process too.

use std::path::Path;

use super::HostBinary;
use crate::environment::variable;
use crate::options::{Flags, PROGRAM};
use crate::text::after_path;

/// Returns the environment variable that has told expect-test or snapbox to rewrite source files,
/// if one is set. A second process would patch a file at line numbers that the first had shifted.
pub(super) fn rewriting() -> Option<&'static str> {
    let is_on = |&(name, wanted): &(&str, Option<&str>)| {
        variable(name).is_some_and(|value| wanted.is_none_or(|wanted| value == wanted))
    };
    [("UPDATE_EXPECT", None), ("SNAPSHOTS", Some("overwrite"))]
        .into_iter()
        .find(is_on)
        .map(|(name, _)| name)
}

/// Returns whether a test has re-executed its own binary to run a single test, as death tests and
/// rusty-fork do.
pub(super) fn is_child(flags: &Flags, own: &HostBinary) -> bool {
    let [filter] = &*flags.filters else { return false };
    if flags.has_own || !is_inside_own_test(own) {
        return false;
    }
    let is_meant =
        |name: &&str| after_path(filter, name).is_some() || (!flags.exact && name.contains(filter));
    let mut meant = own.manifest.tests.iter().map(|test| &*test.name).filter(is_meant);
    // A function with `#[types]` is listed once per type, under the same name. An `--exact` filter
    // that matches nothing names a trial, which is only created at run time.
    meant.next().map_or(flags.exact, |first| meant.all(|name| name == first))
}

/// Turns the test name passed by a googletest death test into an `--exact` filter. googletest
/// passes the name in Bazel's filter variable, prefixed with the crate's name.
pub(crate) fn apply_death_test_filter(flags: &mut Flags, own: &HostBinary) {
    if let [path] = &*super::bazel::filters()
        && let Some((_crate, name)) = path.split_once("::")
        && flags.filters.is_empty()
        && own.manifest.tests.iter().any(|test| test.name == name)
        && is_inside_own_test(own)
    {
        (flags.filters, flags.exact) = (vec![name.to_owned()], true);
    }
}

/// Returns whether this process was started by a test of the same binary.
fn is_inside_own_test(HostBinary { manifest, parents, .. }: &HostBinary) -> bool {
    // The test may have cleared the environment, so fall back on the parent's command line. A
    // worker is recognised by having no arguments.
    let parent = || parents.first().filter(|line| line.len() == 1).map(|line| line[0].clone());
    let theirs =
        variable(PROGRAM).or_else(parent).and_then(|it| Path::new(&it).canonicalize().ok());
    theirs.is_some_and(|theirs| {
        manifest.binary.program.canonicalize().is_ok_and(|ours| ours == theirs)
    })
}
