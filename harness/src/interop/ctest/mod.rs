//! CTest: the export, and the runs that its entries start.

mod export;
pub(crate) mod fixture;
pub(crate) mod producer;

use std::cell::Cell;
use std::io;

pub(crate) use self::export::{Export, export};
use crate::environment::setting;
use crate::model::{Event, Outcome};
use crate::options::{BadVariable, SelectOptions, number};
use crate::report::{Console, Reporter};

/// The exit code that an entry's `SKIP_RETURN_CODE` names.
pub(crate) const SKIP_CODE: u8 = 77;

pub(crate) const NO_MATCH: &str = "no test matches; the CTest export is older than this binary";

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

/// Watches for a pass of a test that the entry names, and not just of one of its dependencies.
pub(crate) struct Entry<'a> {
    select: &'a SelectOptions,
    passed: Cell<bool>,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(select: &'a SelectOptions) -> Self {
        Self { select, passed: Cell::new(false) }
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.passed.get()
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
