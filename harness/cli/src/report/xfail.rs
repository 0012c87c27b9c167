//! `--format xfail`: the whole file of `[[xfail]]` entries under which this run would pass. Each is for one test, one model
//! of device and the messages that it has failed with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use super::causes::Cause;
use super::entries::{exactly, key, on_machine};
use super::{Merged, Test};
use hwtest_engine::model::{Attempt, Outcome, Symptom, UNEXPECTED_PASS};
use hwtest_engine::text::{count, one_line, shortened, some_of};

/// The name without its part for the device, which an entry's `when` stands for.
fn stem(test: Test<'_>) -> &str {
    match test.record.each_of {
        Some(_) => test.record.name.rsplit_once("::").map_or("", |(stem, _)| stem),
        None => &test.record.name,
    }
}

/// Whether the test's body has passed, also where that was a failure because an entry expected one.
fn has_passed(attempt: &Attempt) -> bool {
    attempt.outcome == Outcome::Passed
        || attempt.outcome.message().is_some_and(|note| note.starts_with(UNEXPECTED_PASS))
}

#[derive(Default)]
struct Entry<'a> {
    /// `None` is a failure without a message.
    patterns: BTreeSet<Option<&'a str>>,
    reason: Option<String>,
    may_pass: bool,
}

pub(super) fn write(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let has_symptom = |test: &Test| test.last().symptom.is_some();
    let mut passes: HashMap<_, Vec<Test>> = merged
        .tests()
        .filter(has_symptom)
        .map(|it| ((&it.header.binary, &it.record.name), Vec::new()))
        .collect();
    for test in merged.tests().filter(|test| has_passed(test.last())) {
        passes.entry((&test.header.binary, &test.record.name)).and_modify(|all| all.push(test));
    }
    let mut entries = BTreeMap::<_, Entry>::new();
    for test @ Test { header, record } in merged.tests().filter(has_symptom) {
        let passes = &passes[&(&header.binary, &record.name)];
        // A machine is named only if the test has passed on another kind.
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
            let is_alike = |it: &Test| {
                it.header.condition == header.condition && it.devices() == attempt.devices()
            };
            entry.may_pass |= may_pass | passes.iter().any(is_alike);
        }
    }

    writeln!(out, "# Known failures, written by `cargo hwtest report --format xfail`.")?;
    for ((binary, name, when), Entry { patterns, reason, may_pass }) in &entries {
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

/// The reason that an entry has had stays, since a person may have written it.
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

/// What keeps the file from being all that a green run needs.
pub(super) fn caveats(merged: &Merged) -> Vec<String> {
    let is_left = |test: &Test| {
        test.has_failed() && test.last().symptom.is_none() && !has_passed(test.last())
    };
    let left = Vec::from_iter(merged.tests().filter(is_left).map(|test| &*test.record.name));
    let left = (!left.is_empty()).then(|| {
        let failures = count(left.len(), "failure");
        format!(
            "no entry can excuse {failures}, as for a fault outside a test's body: {}",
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
