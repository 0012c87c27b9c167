//! CTest: the export, and the runs that its entries start.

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

/// The exit code that an entry's `SKIP_RETURN_CODE` names.
const SKIP_CODE: u8 = 77;

pub(super) const VARIABLES: &[&str] = &["CTEST_RESOURCE_GROUP_COUNT"];

/// The devices that CTest has assigned to this test, from entries such as `id:0,slots:1`.
pub(super) fn devices() -> Result<Option<Vec<String>>, BadVariable> {
    let groups = number::<u16>("CTEST_RESOURCE_GROUP_COUNT", "a number")?.unwrap_or(0);
    let lists =
        (0..groups).filter_map(|group| setting(&format!("CTEST_RESOURCE_GROUP_{group}_GPUS")));
    let lists: Vec<String> = lists.collect();
    let ids =
        lists.iter().flat_map(|list| list.split([';', ','])).filter_map(|f| f.strip_prefix("id:"));
    Ok(Some(ids.map(str::to_owned).collect::<Vec<_>>()).filter(|ids| !ids.is_empty()))
}

/// What it means for a run to be an entry of an export. For any other run, nothing here has an effect.
pub(crate) struct Entry<'a> {
    ctest: &'a CtestOptions,
    select: &'a SelectOptions,
    /// Whether a test that the entry names has passed, and not just one of its dependencies.
    passed: Cell<bool>,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(Options { ctest, select, .. }: &'a Options) -> Self {
        Self { ctest, select, passed: Cell::new(false) }
    }

    /// The results of the dependencies that have had entries of their own, by name.
    pub(crate) fn produced(&self) -> BTreeMap<String, Produced> {
        self.ctest
            .results
            .as_deref()
            .map(|it| producer::read(it, self.select.run_seed))
            .unwrap_or_default()
    }

    /// The variables of the set-up, if that has had an entry of its own.
    pub(crate) fn exports(&self) -> Result<Option<Changes>, fixture::Error> {
        self.ctest.state.as_deref().map(fixture::exports).transpose()
    }

    pub(crate) fn watch(&'a self, plan: &Plan, reports: &mut Reports<'a>) {
        if self.ctest.is_entry {
            reports.also(self);
            let stale = "no test matches; the CTest export is older than this binary";
            reports.fail(None, plan.jobs.is_empty().then_some(stale));
        }
        if let Some(results) = self.ctest.results.as_deref().filter(|_| self.ctest.is_producer) {
            reports.also(producer::Recorder(results));
        }
    }

    /// The exit code of a run that has no failure.
    pub(crate) fn good_code(&self) -> u8 {
        if self.ctest.is_entry && !self.passed.get() { SKIP_CODE } else { SUCCESS }
    }
}

impl Reporter for &Entry<'_> {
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
