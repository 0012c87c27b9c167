//! Finds the tests that have no result, and the tests that ran on no machine, each with the reason.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::Merged;
use super::coverage::Gap;
use hwtest_engine::model::Attempt;
use hwtest_engine::report::journal::read::Journal;

/// A test that should have a result on a kind of machine, and has none.
pub(super) struct Absent<'a> {
    pub(super) name: &'a str,
    pub(super) from: ResultSource<'a>,
    pub(super) reason: &'a str,
}

/// The journal that a result is in, or should have been in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ResultSource<'a> {
    /// An index into `Merged::journals`.
    Journal(usize),
    /// Shards that have left no journal.
    Missing { binary: &'a str, machine: &'a str, shards: &'a str },
}

impl Merged {
    /// Returns the tests that a journal lists, but has no result for.
    pub(super) fn absent_from_journals(&self) -> Vec<Absent<'_>> {
        let mut all = Vec::new();
        for (position, journal) in self.journals.iter().enumerate() {
            all.extend(journal.without_result().into_iter().map(|name| Absent {
                name,
                from: ResultSource::Journal(position),
                reason: match journal.running.contains(name) {
                    true => "it was running when its shard died",
                    false => "its shard did not get to it",
                },
            }));
        }
        all
    }

    /// Returns all tests without a result, including the tests of shards that left no journal.
    pub(super) fn absent(&self) -> Vec<Absent<'_>> {
        let mut all = self.absent_from_journals();
        // A machine may have several gaps that could each have held the test. Report it only once.
        let mut seen = HashSet::new();
        for gap @ Gap { binary, shards, reason, unsure_reason, .. } in &self.coverage.gaps {
            let lost = lost_in(gap, &self.journals);
            // Journals do not list the tests that a name filter left out. So if more tests seem
            // lost than the missing shards had, some of them were only filtered out.
            let is_sure = gap.tests.is_some_and(|count| lost.len() <= count);
            let reason = if is_sure { reason } else { unsure_reason };
            for name in lost {
                for machine in
                    gap.owner.machines().iter().filter(|&it| seen.insert((binary, it, name)))
                {
                    let from = ResultSource::Missing { binary, machine, shards };
                    all.push(Absent { name, from, reason });
                }
            }
        }
        all
    }

    pub(super) fn binary_and_machine<'a>(&'a self, source: ResultSource<'a>) -> [&'a str; 2] {
        match source {
            ResultSource::Journal(position) => {
                let header = &self.journals[position].header;
                [&header.binary, &header.machine]
            }
            ResultSource::Missing { binary, machine, .. } => [binary, machine],
        }
    }
}

/// Infers the tests of missing shards, which have left no list: they are the tests that other
/// machines list, and the gap's own machines do not.
fn lost_in<'a>(gap: &Gap, journals: &'a [Journal]) -> BTreeSet<&'a str> {
    let (own, others): (Vec<_>, Vec<_>) = journals
        .iter()
        .filter(|it| it.header.binary == gap.binary)
        .partition(|it| gap.owner.machines().contains(&it.header.machine));
    let listed = |Journal { header, .. }: &'a Journal| {
        header.tests.iter().chain(&header.left_out).map(String::as_str)
    };
    // A `#[gpu(each)]` instance is named after its GPU model, so its name differs between machines.
    // All instances of a test are in one shard, so compare by the test's name.
    let models = |journal: &'a Journal| {
        journal.records.iter().filter_map(|it| Some((&*it.name, it.each_of.as_deref()?)))
    };
    let mut known = HashSet::<_>::from_iter(own.iter().copied().flat_map(listed));
    known.extend(own.iter().copied().flat_map(models).map(|(_, test)| test));
    let tests_of_models = HashMap::<_, _>::from_iter(others.iter().copied().flat_map(models));
    let without_model = |name| tests_of_models.get(name).copied().unwrap_or(name);
    others
        .into_iter()
        .flat_map(listed)
        .map(without_model)
        .filter(|it| !known.contains(it))
        .collect()
}

pub(super) const NOT_SELECTED: &str = "not selected";

/// Maps each kind of machine to the reason why a test did not run there.
pub(super) type Reasons<'a> = BTreeMap<&'a str, &'a str>;

/// Returns the tests that ran on no machine, keyed by binary and test name.
pub(super) fn never_ran(merged: &Merged) -> HashMap<[&str; 2], Reasons<'_>> {
    let mut never = HashMap::<_, Reasons>::new();
    for Journal { header, .. } in &merged.journals {
        for name in &header.left_out {
            never.entry([&*header.binary, name]).or_default().insert(&header.machine, NOT_SELECTED);
        }
    }
    for test in merged.tests().filter(|test| !has_run(test.last())) {
        let ([binary, name, machine], reason) = (test.key(), test.last().outcome.message());
        never.entry([binary, name]).or_default().insert(machine, reason.unwrap_or("ignored"));
    }
    // A test whose result was lost on one machine may have run there. So report only the loss, and
    // drop the reasons why other machines skipped the test.
    let mut lost = HashMap::<_, Reasons>::new();
    for Absent { name, from, reason } in merged.absent() {
        let [binary, machine] = merged.binary_and_machine(from);
        lost.entry([binary, name]).or_default().insert(machine, reason);
    }
    never.extend(lost);
    for test in merged.tests().filter(|test| has_run(test.last())) {
        for name in [&*test.record.name].into_iter().chain(test.record.each_of.as_deref()) {
            never.remove(&[&*test.header.binary, name]);
        }
    }
    never
}

fn has_run(attempt: &Attempt) -> bool {
    attempt.ran.is_some() && !attempt.outcome.is_skip()
}
