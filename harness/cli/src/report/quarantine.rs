//! `--format quarantine`: few entries for `hwtest.toml` that hold the tests which crashed, and no other that ran.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use super::entries::{exactly, key, on_machine};
use super::{Merged, Test};
use hwtest_engine::condition;
use hwtest_engine::model::{Failure, Outcome};
use hwtest_engine::pattern::escape;
use hwtest_engine::text::{count, one_line};

fn has_crashed(test: Test) -> bool {
    matches!(test.last().outcome, Outcome::Failed { cause: Failure::Crash, .. })
}

/// The starts of its name that end with a part, from its outermost module to all of it.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices("::").map(|(end, _)| &name[..end]).chain([name])
}

/// What an entry may hold: the tests under a prefix, all or those of one variant or binary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Scope<'a> {
    prefix: &'a str,
    variant: Option<&'a str>,
    binary: Option<&'a str>,
}

/// The widest is first.
fn scopes(test: Test<'_>) -> impl Iterator<Item = Scope<'_>> {
    let variants = [None].into_iter().chain(test.record.variant.as_deref().map(Some));
    let limits =
        variants.flat_map(|variant| [(variant, None), (variant, Some(&*test.header.binary))]);
    prefixes(&test.record.name).flat_map(move |prefix| {
        limits.clone().map(move |(variant, binary)| Scope { prefix, variant, binary })
    })
}

#[derive(Default)]
struct Tally {
    crashed: usize,
    others: usize,
}

pub(super) fn write(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    // By scope, and by the condition that describes a kind of machine.
    let mut tallies: HashMap<Scope, BTreeMap<&str, Tally>> = merged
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
    let mut entries = BTreeMap::<Scope, Vec<Test>>::new();
    for test in merged.tests().filter(|&test| has_crashed(test)) {
        // One crash says nothing of the tests around it.
        let holds_only_crashes = |scope: &Scope| {
            matches!(tallies[scope][&*test.header.condition], Tally { crashed: 2.., others: 0 })
        };
        let everywhere = Scope { prefix: &test.record.name, variant: None, binary: None };
        let here = Scope { binary: Some(&test.header.binary), ..everywhere };
        let others = |scope: &Scope| tallies[scope][&*test.header.condition].others;
        let alone = std::cmp::min_by_key(everywhere, here, others);
        entries
            .entry(scopes(test).find(holds_only_crashes).unwrap_or(alone))
            .or_default()
            .push(test);
    }
    entries.iter().try_for_each(|(scope, tests)| entry(*scope, tests, &tallies[scope], out))
}

fn entry(
    scope: Scope,
    tests: &[Test],
    tallies: &BTreeMap<&str, Tally>,
    out: &mut impl Write,
) -> io::Result<()> {
    let is_one_name = tests.iter().all(|test| test.record.name == scope.prefix);
    let pattern = format!("^{}{}", escape(scope.prefix), if is_one_name { "$" } else { "($|::)" });
    writeln!(out, "[[quarantine]]")?;
    key("match", &pattern, out)?;
    scope.binary.iter().try_for_each(|binary| key("binary", &exactly(binary), out))?;

    // A machine is named only if the tests have also run on another kind.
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
