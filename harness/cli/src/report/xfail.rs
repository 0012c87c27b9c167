//! `--format xfail`: writes a file of the `[[xfail]]` entries under which this run would pass. Each
//! entry covers one test, one device model, and the messages that the test failed with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use super::causes::Cause;
use super::entries::{exactly, key, on_machine};
use super::{Merged, TestRecord};
use hwtest_engine::model::{Attempt, Outcome, Symptom, UNEXPECTED_PASS};
use hwtest_engine::text::{count, one_line, shortened, some_of};

/// Returns the test's name without the device model at its end, which the entry's `when` covers
/// instead.
fn stem(test: TestRecord<'_>) -> &str {
    match test.record.each_of {
        Some(_) => test.record.name.rsplit_once("::").map_or("", |(stem, _)| stem),
        None => &test.record.name,
    }
}

/// Whether the test's body passed. That includes an unexpected pass, which an `[[xfail]]` entry
/// turned into a failure.
fn has_passed(attempt: &Attempt) -> bool {
    attempt.outcome == Outcome::Passed
        || attempt.outcome.message().is_some_and(|note| note.starts_with(UNEXPECTED_PASS))
}

#[derive(Default)]
struct XfailEntry<'a> {
    /// The patterns of the failure messages. `None` stands for a failure without a message.
    patterns: BTreeSet<Option<&'a str>>,
    reason: Option<String>,
    /// Whether the test may also pass, so that the entry needs `strict = false`.
    may_pass: bool,
}

pub(super) fn write(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let has_symptom = |test: &TestRecord| test.last().symptom.is_some();
    let mut passes: HashMap<_, Vec<TestRecord>> = merged
        .tests()
        .filter(has_symptom)
        .map(|it| ((&it.header.binary, &it.record.name), Vec::new()))
        .collect();
    for test in merged.tests().filter(|test| has_passed(test.last())) {
        passes.entry((&test.header.binary, &test.record.name)).and_modify(|all| all.push(test));
    }
    let mut entries = BTreeMap::<_, XfailEntry>::new();
    for test @ TestRecord { header, record } in merged.tests().filter(has_symptom) {
        let passes = &passes[&(&header.binary, &record.name)];
        // Limit the entry to this kind of machine only if the test has passed on another kind.
        let machine = passes
            .iter()
            .any(|it| it.header.condition != header.condition)
            .then(|| on_machine(header));
        let machine = machine.filter(|condition| !condition.is_empty());
        for attempt in record.result.retried.iter().chain([test.last()]) {
            let Some(Symptom { matches, when, may_pass }) = attempt.symptom.as_deref() else {
                continue;
            };
            let when = match (when.clone(), machine.clone()) {
                (Some(lease), Some(machine)) => Some(format!("({lease}) and {machine}")),
                (lease, machine) => lease.or(machine),
            };
            let entry = entries.entry((&*header.binary, stem(test), when)).or_default();
            entry.patterns.insert(matches.as_deref());
            entry.reason.get_or_insert_with(|| reason(attempt));
            let is_alike = |it: &TestRecord| {
                it.header.condition == header.condition && it.devices() == attempt.devices()
            };
            entry.may_pass |= may_pass | passes.iter().any(is_alike);
        }
    }

    writeln!(out, "# Known failures, written by `cargo hwtest report --format xfail`.")?;
    for ((binary, name, when), XfailEntry { patterns, reason, may_pass }) in &entries {
        writeln!(out, "\n[[xfail]]")?;
        key("match", &exactly(name), out)?;
        key("binary", &exactly(binary), out)?;
        when.iter().try_for_each(|when| key("when", when, out))?;
        if let Some(patterns) = patterns.iter().copied().collect::<Option<Vec<_>>>() {
            let grouped =
                |it: &&str| if patterns.len() > 1 { format!("(?:{it})") } else { (*it).to_owned() };
            key("matches", &Vec::from_iter(patterns.iter().map(grouped)).join("|"), out)?;
        }
        reason.iter().try_for_each(|reason| key("reason", reason, out))?;
        if *may_pass {
            writeln!(out, "strict = false")?;
        }
    }
    Ok(())
}

/// Returns the `reason` for an entry. An existing entry's reason is kept, since a person may have
/// written it.
fn reason(attempt: &Attempt) -> String {
    match &attempt.outcome {
        Outcome::Xfailed { reason } => reason.clone().unwrap_or("a known failure".into()),
        _ => {
            let cause = Cause::of(attempt);
            let own = cause.first_line().split("; the `[[xfail]]`").next().unwrap_or_default();
            one_line(&shortened(own, 100))
        }
    }
}

/// Returns warnings about failures and tests that the written file does not cover.
pub(super) fn caveats(merged: &Merged) -> Vec<String> {
    let is_left = |test: &TestRecord| {
        test.has_failed() && test.last().symptom.is_none() && !has_passed(test.last())
    };
    let left = Vec::from_iter(merged.tests().filter(is_left).map(|test| &*test.record.name));
    let left = (!left.is_empty()).then(|| {
        let failures = count(left.len(), "failure");
        format!(
            "no entry can excuse {failures}; for example, `xfail` does not cover a fault outside a test's body: {}",
            some_of(&left)
        )
    });
    let selections = BTreeSet::from_iter(merged.journals.iter().map(|it| it.header.selection()));
    let partial = selections.first().filter(|first| !first.is_empty());
    let partial = partial.map(|flags| {
        format!("the run had only the tests of `{flags}`, so the file has no entries for others")
    });
    left.into_iter().chain(partial).collect()
}
