//! `--format quarantine`: writes a small set of `hwtest.toml` entries that cover the tests which
//! crashed, and no other test that ran.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use super::entries::{exactly, key, on_machine};
use super::{Merged, TestRecord};
use hwtest_engine::condition;
use hwtest_engine::model::{Failure, Outcome};
use hwtest_engine::pattern::escape;
use hwtest_engine::text::{count, one_line};

fn has_crashed(test: TestRecord) -> bool {
    matches!(test.last().outcome, Outcome::Failed { cause: Failure::Crash, .. })
}

/// Returns the prefixes of a test's name, shortest first: `a`, `a::b` and `a::b::c` for `a::b::c`.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices("::").map(|(end, _)| &name[..end]).chain([name])
}

/// The tests that one entry could cover: all under a name prefix, optionally limited to one variant
/// or one binary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct EntryScope<'a> {
    prefix: &'a str,
    variant: Option<&'a str>,
    binary: Option<&'a str>,
}

/// Returns every scope that contains `test`, widest first.
fn scopes(test: TestRecord<'_>) -> impl Iterator<Item = EntryScope<'_>> {
    let variants = [None].into_iter().chain(test.record.variant.as_deref().map(Some));
    let limits =
        variants.flat_map(|variant| [(variant, None), (variant, Some(&*test.header.binary))]);
    prefixes(&test.record.name).flat_map(move |prefix| {
        limits.clone().map(move |(variant, binary)| EntryScope { prefix, variant, binary })
    })
}

#[derive(Default)]
struct Tally {
    crashed: usize,
    others: usize,
}

pub(super) fn write(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    // Count crashes and other results per scope and kind of machine, which its condition
    // identifies.
    let mut tallies: HashMap<EntryScope, BTreeMap<&str, Tally>> = merged
        .tests()
        .filter(|&test| has_crashed(test))
        .flat_map(scopes)
        .map(|scope| (scope, BTreeMap::new()))
        .collect();
    for test in
        merged.tests().filter(|test| !matches!(test.last().outcome, Outcome::Skipped { .. }))
    {
        for scope in scopes(test) {
            if let Some(tally) =
                tallies.get_mut(&scope).map(|it| it.entry(&test.header.condition).or_default())
            {
                *if has_crashed(test) { &mut tally.crashed } else { &mut tally.others } += 1;
            }
        }
    }
    let mut entries = BTreeMap::<EntryScope, Vec<TestRecord>>::new();
    for test in merged.tests().filter(|&test| has_crashed(test)) {
        // Widen an entry only for two or more crashes: one crash says nothing about the tests
        // around it.
        let holds_only_crashes = |scope: &EntryScope| {
            matches!(tallies[scope][&*test.header.condition], Tally { crashed: 2.., others: 0 })
        };
        let everywhere = EntryScope { prefix: &test.record.name, variant: None, binary: None };
        let here = EntryScope { binary: Some(&test.header.binary), ..everywhere };
        let others = |scope: &EntryScope| tallies[scope][&*test.header.condition].others;
        let alone = std::cmp::min_by_key(everywhere, here, others);
        entries
            .entry(scopes(test).find(holds_only_crashes).unwrap_or(alone))
            .or_default()
            .push(test);
    }
    entries.iter().try_for_each(|(scope, tests)| entry(*scope, tests, &tallies[scope], out))
}

/// Writes one `[[quarantine]]` entry for the crashed `tests` of `scope`.
fn entry(
    scope: EntryScope,
    tests: &[TestRecord],
    tallies: &BTreeMap<&str, Tally>,
    out: &mut impl Write,
) -> io::Result<()> {
    let is_one_name = tests.iter().all(|test| test.record.name == scope.prefix);
    let pattern = format!("^{}{}", escape(scope.prefix), if is_one_name { "$" } else { "($|::)" });
    writeln!(out, "[[quarantine]]")?;
    key("match", &pattern, out)?;
    scope.binary.iter().try_for_each(|binary| key("binary", &exactly(binary), out))?;

    // Limit the entry to certain machines only if the tests have also run on another kind.
    let kinds = BTreeSet::from_iter(tests.iter().map(|test| on_machine(test.header)));
    let machines = (kinds.len() < tallies.len()).then(|| Vec::from_iter(kinds).join(" or "));
    let when = match (machines, scope.variant) {
        (Some(machines), Some(variant)) => format!("({machines}) and variant == {variant}"),
        (None, Some(variant)) => format!("variant == {variant}"),
        (machines, None) => machines.unwrap_or_default(),
    };
    if condition::parse(&one_line(&when)).is_ok() {
        key("when", &one_line(&when), out)?;
    }
    let machines =
        Vec::from_iter(BTreeSet::from_iter(tests.iter().map(|test| &*test.header.machine)))
            .join(", ");
    let mut reason =
        format!("on {machines}, {}", tests[0].last().message().unwrap_or("it crashed".into()));
    reason.extend((tests.len() > 1).then(|| format!(" ({})", count(tests.len(), "instance"))));
    key("reason", &one_line(&reason), out)?;
    writeln!(out)
}
