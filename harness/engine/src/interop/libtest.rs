//! What counts on libtest's single process, and so gets one.

use std::path::Path;

use super::Own;
use crate::environment::variable;
use crate::options::{Flags, PROGRAM};
use crate::text::after_path;

/// The variables of expect-test and snapbox. A second process would patch a file by lines that the first
/// has moved.
pub(super) fn rewriting() -> Option<&'static str> {
    let is_on = |&(name, wanted): &(&str, Option<&str>)| {
        variable(name).is_some_and(|value| wanted.is_none_or(|wanted| value == wanted))
    };
    [("UPDATE_EXPECT", None), ("SNAPSHOTS", Some("overwrite"))]
        .into_iter()
        .find(is_on)
        .map(|(name, _)| name)
}

/// Whether a test has started its own binary on one test, as a death test or rusty-fork does.
pub(super) fn is_child(flags: &Flags, own: &Own) -> bool {
    let [filter] = &*flags.filters else { return false };
    if flags.has_own || !is_inside_own_test(own) {
        return false;
    }
    let is_meant =
        |name: &&str| after_path(filter, name).is_some() || (!flags.exact && name.contains(filter));
    let mut meant = own.manifest.tests.iter().map(|test| &*test.name).filter(is_meant);
    // A function with `#[types]` is there once for each. With `--exact` and no match, it is a trial.
    meant.next().map_or(flags.exact, |first| meant.all(|name| name == first))
}

/// googletest's death tests name their test in Bazel's variable, and with its crate. This makes flags of that.
pub(crate) fn take_death_tests_name(flags: &mut Flags, own: &Own) {
    if let [path] = &*super::bazel::filters()
        && let Some((_crate, name)) = path.split_once("::")
        && flags.filters.is_empty()
        && own.manifest.tests.iter().any(|test| test.name == name)
        && is_inside_own_test(own)
    {
        (flags.filters, flags.exact) = (vec![name.to_owned()], true);
    }
}

fn is_inside_own_test(Own { manifest, parents, .. }: &Own) -> bool {
    // The test may have cleared the environment. A worker's command line is only its program.
    let parent = || parents.first().filter(|line| line.len() == 1).map(|line| line[0].clone());
    let theirs =
        variable(PROGRAM).or_else(parent).and_then(|it| Path::new(&it).canonicalize().ok());
    theirs.is_some_and(|theirs| {
        manifest.binary.program.canonicalize().is_ok_and(|ours| ours == theirs)
    })
}
