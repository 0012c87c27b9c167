//! `--baseline`: lists the tests whose results have changed since an earlier run.

use std::collections::{HashMap, HashSet};

use super::causes::Cause;
use super::section::{Row, Section, sorted};
use super::{Merged, TestRecord};
use hwtest_engine::model::Outcome;
use hwtest_engine::report::journal::Header;

/// Whether a test takes at least twice as long as before. It must also take a second more, since a
/// busy machine can explain less.
fn is_much_slower(now: f64, before: f64) -> bool {
    now >= 2.0 * before && now >= before + 1.0
}

fn is_skip(test: TestRecord) -> bool {
    matches!(test.last().outcome, Outcome::Skipped { .. })
}

/// The results of the earlier run.
pub(super) struct BaselineResults<'a> {
    machines: HashSet<&'a str>,
    /// The results on all machines, keyed by binary and test name.
    tests: HashMap<(&'a str, &'a str), Vec<TestRecord<'a>>>,
}

impl<'a> BaselineResults<'a> {
    pub(super) fn new(baseline: &'a Merged) -> Self {
        let mut tests = HashMap::<_, Vec<TestRecord>>::new();
        baseline
            .tests()
            .for_each(|test| tests.entry((test.key()[0], test.key()[1])).or_default().push(test));
        Self { machines: baseline.journals.iter().map(|it| &*it.header.machine).collect(), tests }
    }

    /// Finds the earlier result to compare `test` with: from the same kind of machine, or from any
    /// machine if the earlier run lacks that kind. Of several results, a failure is preferred, then
    /// a result that is not a skip.
    pub(super) fn of(&self, test: TestRecord<'a>) -> Option<TestRecord<'a>> {
        let [binary, name, machine] = test.key();
        let is_comparable =
            |it: &&TestRecord| it.header.machine == machine || !self.machines.contains(machine);
        let all = self.tests.get(&(binary, name))?.iter().filter(is_comparable);
        all.max_by_key(|it| (it.has_failed(), !it.last().outcome.is_skip())).copied()
    }
}

pub(super) fn changes(merged: &Merged, baseline: &Merged) -> [Section; 5] {
    let earlier = BaselineResults::new(baseline);
    let changed =
        |title, column, change: &dyn Fn(TestRecord, Option<TestRecord>) -> Option<String>| {
            let tests =
                sorted(merged.tests().filter(|&test| change(test, earlier.of(test)).is_some()));
            let rows = tests
                .into_iter()
                .filter_map(|test| Some(Row::of(test, &[&change(test, earlier.of(test))?])));
            Section::table(title, &[&Row::TEST_COLUMNS[..], &[column]].concat(), rows)
        };
    let cause = |test: TestRecord| Cause::of(test.last()).first_line().to_owned();
    [
        changed("Newly failing", "cause", &|now, before| {
            (now.has_failed() && !before.is_some_and(TestRecord::has_failed)).then(|| cause(now))
        }),
        changed("Fixed", "earlier cause", &|now, before| {
            before.filter(|it| it.has_failed() && !now.has_failed() && !is_skip(now)).map(cause)
        }),
        changed("Newly skipped", "reason", &|now, before| {
            before
                .filter(|&it| is_skip(now) && !is_skip(it))
                .map(|_| now.last().outcome.message().unwrap_or("ignored").into())
        }),
        gone(merged, baseline),
        changed("Much slower", "seconds", &|now, before| {
            let have_passed =
                |it: &TestRecord| [it, &now].iter().all(|it| it.last().outcome == Outcome::Passed);
            let before = before.filter(have_passed)?.seconds();
            is_much_slower(now.seconds(), before)
                .then(|| format!("{:.2}, was {before:.2}", now.seconds()))
        }),
    ]
}

/// Lists the baseline's tests that the new run no longer has. Tests of a shard that has no journal
/// in the new run are left out, since they may still exist.
fn gone(merged: &Merged, baseline: &Merged) -> Section {
    let (mut listed, mut splits) = (HashSet::new(), HashMap::<_, HashSet<u32>>::new());
    for Header { binary, tests, shard, .. } in merged.journals.iter().map(|journal| &journal.header)
    {
        listed.extend(tests.iter().map(|name| (&**binary, &**name)));
        splits.entry((binary, shard.total)).or_default().extend(shard.first..=shard.last);
    }
    let has_gaps: HashSet<&String> = merged.coverage.gaps.iter().map(|gap| &gap.binary).collect();
    let is_gone = |test: &TestRecord| {
        let Header { binary, shard, .. } = test.header;
        !listed.contains(&(&**binary, &*test.record.name))
            && splits.get(&(binary, shard.total)).map_or(!has_gaps.contains(binary), |present| {
                (shard.first..=shard.last).all(|it| present.contains(&it))
            })
    };
    let rows = sorted(baseline.tests().filter(is_gone))
        .into_iter()
        .map(|test| Row { anchor: None, ..Row::of(test, &[]) });
    Section::table("Gone", &Row::TEST_COLUMNS, rows)
}
