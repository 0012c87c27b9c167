//! CTest support: exporting tests as CTest entries, and behaving as such an entry when CTest starts
//! the binary.

mod export;
pub(crate) mod fixture;
mod producer;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;

pub(crate) use self::export::{Export, export};
use crate::environment::{Changes, setting};
use crate::model::code::SUCCESS;
use crate::model::{Event, Outcome, Produced};
use crate::options::{BadVariable, CtestOptions, Options, SelectOptions, number};
use crate::plan::Plan;
use crate::report::{Console, Reporter, Reports};

/// The exit code that tells CTest a test was skipped, through `SKIP_RETURN_CODE`.
const SKIP_CODE: u8 = 77;

/// The variables that are meant for this run only, and are hidden from any run that a test starts.
pub(super) const VARIABLES: &[&str] = &["CTEST_RESOURCE_GROUP_COUNT"];

/// Returns the ids of the GPUs that CTest allocated to this test. CTest lists them in environment
/// variables, with values such as `id:0,slots:1`.
pub(super) fn devices() -> Result<Option<Vec<String>>, BadVariable> {
    let groups = number::<u16>("CTEST_RESOURCE_GROUP_COUNT", "a number")?.unwrap_or(0);
    let lists =
        (0..groups).filter_map(|group| setting(&format!("CTEST_RESOURCE_GROUP_{group}_GPUS")));
    let lists: Vec<String> = lists.collect();
    let ids =
        lists.iter().flat_map(|list| list.split([';', ','])).filter_map(|f| f.strip_prefix("id:"));
    Ok(Some(ids.map(str::to_owned).collect::<Vec<_>>()).filter(|ids| !ids.is_empty()))
}

/// The extra behaviour of a run that CTest started from an exported entry. In any other run, the
/// methods have no effect.
pub(crate) struct EntryRun<'a> {
    ctest: &'a CtestOptions,
    select: &'a SelectOptions,
    /// Whether the test that the entry names has passed. A pass of a dependency does not count.
    passed: Cell<bool>,
}

impl<'a> EntryRun<'a> {
    pub(crate) fn new(Options { ctest, select, .. }: &'a Options) -> Self {
        Self { ctest, select, passed: Cell::new(false) }
    }

    /// Returns, by test name, the results of dependencies that already ran as separate entries.
    pub(crate) fn produced(&self) -> BTreeMap<String, Produced> {
        self.ctest
            .results
            .as_deref()
            .map(|it| producer::read(it, self.select.run_seed))
            .unwrap_or_default()
    }

    /// Returns the environment variables exported by the set-up, if it ran as a separate entry.
    pub(crate) fn exports(&self) -> Result<Option<Changes>, fixture::Error> {
        self.ctest.state.as_deref().map(fixture::exports).transpose()
    }

    /// Adds the reporters that CTest needs, and fails the run if the entry's test no longer exists.
    pub(crate) fn watch(&'a self, plan: &Plan, reports: &mut Reports<'a>) {
        if self.ctest.is_entry {
            reports.add_reporter(self);
            let stale = "no test matches; the CTest export is older than this binary, so run `--ctest-export` again";
            reports.fail(None, plan.jobs.is_empty().then_some(stale));
        }
        if let Some(results) = self.ctest.results.as_deref().filter(|_| self.ctest.is_producer) {
            reports.add_reporter(producer::ResultWriter(results));
        }
    }

    /// Returns the exit code for a run without failures: success, or CTest's skip code.
    pub(crate) fn success_code(&self) -> u8 {
        if self.ctest.is_entry && !self.passed.get() { SKIP_CODE } else { SUCCESS }
    }
}

impl Reporter for &EntryRun<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let SelectOptions { exact, filters, .. } = self.select;
        if let Event::Finished(instance, result) = event
            && matches!(result.last.outcome, Outcome::Passed | Outcome::Xfailed { .. })
            && (!exact || filters.is_empty() || filters.iter().any(|name| instance.is_named(name)))
        {
            self.passed.set(true);
        }
        Ok(())
    }
}
