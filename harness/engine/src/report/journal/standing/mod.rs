//! Merges the journals of several runs in one directory, and decides which problems are still open
//! ("standing"):
//!
//! - A failure stands until the same instance passes later.
//! - A missing result stands until a later run provides it.
//! - A run-level error stands until all that run's tests have run again without an error.

#[cfg(test)]
pub(in crate::report) mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::read::{Journal, OtherPass};
use super::{EarlyEnd, Header, Record};
use crate::model::{Attempt, Failure, Outcome};

/// Removes superseded results from the journals, so that each test has one result per kind of
/// machine. That result lists the test's other failures as retried attempts.
///
/// Returns a message for each older run whose journals were dropped because of `--run-id`.
pub fn resolve(journals: &mut Vec<Journal>) -> BTreeSet<String> {
    let length = |journal: &Journal| (journal.seconds.is_some(), journal.records.len());
    journals.sort_by(|a, b| {
        let order = a.header.started.total_cmp(&b.header.started);
        order.then_with(|| (a.header.kind(), length(b)).cmp(&(b.header.kind(), length(a))))
    });
    // A copy of a journal, complete or partial, is not a second attempt. Keep the longest.
    journals.dedup_by(|Journal { header: a, .. }, Journal { header: b, .. }| {
        (a.started, a.kind(), a.shard, a.purpose()) == (b.started, b.kind(), b.shard, b.purpose())
    });
    let conflicts = drop_other_runs(journals);
    qualify_machine_names(journals);
    journals.sort_by(|a, b| a.header.kind().cmp(&b.header.kind()));
    for journals in journals.chunk_by_mut(|a, b| a.header.kind() == b.header.kind()) {
        resolve_errors(journals);
        count_each_test_once(journals);
        resolve_cut_offs(journals);
    }
    conflicts
}

impl Header {
    /// Returns the binary and the kind of machine. Results with the same test name belong to the
    /// same instance only if their journals agree on both.
    fn kind(&self) -> (&str, &str) {
        (&self.binary, &self.machine)
    }

    fn is_rerun(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.is_rerun)
    }
}

impl Journal {
    /// Returns whether this run began after `other` had ended, as far as is known. If not, the two
    /// were parallel jobs.
    fn follows(&self, other: &Self) -> bool {
        self.header.started > other.header.started + other.seconds.unwrap_or(0.0)
    }

    /// Returns whether this run is a later attempt at the work of `other`, and not just the next
    /// shard of the same run.
    fn repeats(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.header.shard, other.header.shard);
        let overlaps = ours.total != theirs.total
            || ours.first.max(theirs.first) <= ours.last.min(theirs.last);
        self.follows(other) && (overlaps || self.header.is_rerun())
    }

    /// Returns whether `record`, from this journal, covers all that `other` ran under that name. It
    /// may not if filters selected only part of a job with many tests, such as `doctests`.
    fn covers(&self, record: &Record, other: &Self) -> bool {
        !record.is_filtered || self.header.selection() == other.header.selection()
    }
}

/// Finds the newest journal with a `--run-id`, and drops the older journals without that id.
/// Returns a message for each run that was dropped.
fn drop_other_runs(journals: &mut Vec<Journal>) -> BTreeSet<String> {
    let id = |journal: &Journal| journal.header.run.as_ref()?.id.clone();
    let newest =
        journals.iter().enumerate().rev().find_map(|(position, it)| Some((position, id(it)?)));
    let Some((position, newest)) = newest else { return BTreeSet::new() };
    let others = journals.extract_if(..position, |journal| id(journal).as_ref() != Some(&newest));
    let complain = |journal| {
        let run = id(&journal).map_or("a run without an id".into(), |id| format!("the run `{id}`"));
        format!("there are journals of {run}, which do not count beside the newer `{newest}`")
    };
    others.map(complain).collect()
}

/// Rewrites the journals' machine names, so that equal names mean comparable results. Flags and
/// build hashes are appended where journals differ in them.
fn qualify_machine_names(journals: &mut [Journal]) {
    // If a machine failed `--require` and another then ran the shard, the refused journal takes
    // that machine's name, so that the later results can supersede it.
    for split in 1..journals.len() {
        let ([.., refused], later) = journals.split_at_mut(split) else { continue };
        let require = |it: &Journal| {
            it.header.run.as_ref().map(|run| run.require.clone()).unwrap_or_default()
        };
        let is_fit = |it: &&mut Journal| {
            (&it.header.binary, require(it)) == (&refused.header.binary, require(refused))
                && it.stop != Some(EarlyEnd::Require)
                && it.repeats(refused)
        };
        if refused.stop == Some(EarlyEnd::Require)
            && !require(refused).is_empty()
            && let Some(fit) = later.iter_mut().find(is_fit)
        {
            refused.header.machine.clone_from(&fit.header.machine);
        }
    }
    append_if_differing(journals, Header::mode);
    append_if_differing(journals, |header| match &*header.build {
        "" => String::new(),
        hash => format!("build {hash}"),
    });
}

/// Appends flags such as `--release` to every machine name, so that a name is the same in all runs
/// of a history. Call this before [`resolve`], which appends the flags only where the journals of
/// one run differ in them.
pub fn name_modes(journals: &mut [Journal]) {
    for Journal { header, .. } in journals {
        let mode = header.mode();
        header.machine.extend((!mode.is_empty()).then(|| format!(" {mode}")));
    }
}

/// Returns a machine name without the build hash that [`resolve`] may have appended. The hash
/// changes with every version and compiler.
pub fn without_build(machine: &str) -> &str {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    machine.rsplit_once(" build ").filter(|(_, end)| is_hash(end)).map_or(machine, |(kind, _)| kind)
}

/// Appends `detail` to the machine names of journals that share a binary and a machine but differ
/// in that detail.
fn append_if_differing(journals: &mut [Journal], detail: fn(&Header) -> String) {
    let details = Vec::from_iter(journals.iter().map(|journal| detail(&journal.header)));
    let mut known = HashMap::<_, HashSet<_>>::new();
    for (journal, detail) in journals.iter().zip(&details) {
        known.entry(journal.header.kind()).or_default().insert(detail);
    }
    let differs =
        Vec::from_iter(journals.iter().map(|journal| known[&journal.header.kind()].len() > 1));
    for ((journal, detail), differs) in journals.iter_mut().zip(&details).zip(differs) {
        journal
            .header
            .machine
            .extend((differs && !detail.is_empty()).then(|| format!(" {detail}")));
    }
}

/// Moves a journal's errors to `mended_errors` if all its tests have since run without an error.
/// Otherwise lists the remaining tests in `owed_for_errors`.
///
/// `journals` are of one binary and machine, oldest first.
fn resolve_errors(journals: &mut [Journal]) {
    if journals.iter().all(|journal| journal.errors.is_empty()) {
        return;
    }
    let clean = Vec::from_iter(journals.iter().filter(|it| it.errors.is_empty() && !it.is_cut_off));
    let last_runs: HashMap<&str, _> = clean
        .iter()
        .flat_map(|&it| it.records.iter().map(move |record| (&*record.name, (it, record))))
        .collect();
    let still_owed = |journal: &Journal| {
        let has_run_again = |name: &&String| {
            last_runs
                .get(name.as_str())
                .is_some_and(|(it, record)| it.follows(journal) && it.covers(record, journal))
        };
        let owed = Vec::from_iter(
            journal.header.tests.iter().filter(|name| !has_run_again(name)).cloned(),
        );
        let is_mended = owed.is_empty()
            && (!journal.header.tests.is_empty()
                || clean.iter().any(|later| later.repeats(journal)));
        (!is_mended).then_some(owed)
    };
    let owed = Vec::from_iter(
        journals.iter().map(|it| if it.errors.is_empty() { None } else { still_owed(it) }),
    );
    for (journal, owed) in journals.iter_mut().zip(owed) {
        match owed {
            Some(tests) => journal.owed_for_errors = tests,
            None => journal.cleared_errors = std::mem::take(&mut journal.errors),
        }
    }
}

/// The index of a journal, and the index of a record in that journal.
type RecordIndex = (usize, usize);

/// Keeps one result per test, and removes the others from their journals. A missing or blocked
/// result stays open only in the last journal that had it, and only if no later run provided it.
///
/// `journals` are of one binary and machine, oldest first.
fn count_each_test_once(journals: &mut [Journal]) {
    let (mut results, mut unfinished) =
        (HashMap::<&str, Vec<RecordIndex>>::new(), HashMap::<&str, usize>::new());
    for (position, journal) in journals.iter().enumerate() {
        for (index, record) in journal.records.iter().enumerate() {
            results.entry(&record.name).or_default().push((position, index));
            if unfinished
                .get(&*record.name)
                .is_some_and(|&it| journal.covers(record, &journals[it]))
            {
                unfinished.remove(&*record.name);
            }
        }
        let blocked = journal.records.iter().filter(|it| it.result.is_blocked).map(|it| &*it.name);
        unfinished.extend(
            journal.without_result().into_iter().chain(blocked).map(|name| (name, position)),
        );
    }

    let (mut replaced, mut histories, mut passes) =
        (HashSet::<RecordIndex>::new(), Vec::new(), Vec::new());
    for all in results.values() {
        let counts = counted_result(journals, all);
        histories.push((counts, other_failures(journals, all, counts)));
        for &at @ (position, _) in all.iter().filter(|&&at| at != counts) {
            replaced.insert(at);
            passes.extend(other_pass(journals, all, at).map(|pass| (position, pass)));
        }
    }
    let mut open = vec![HashSet::new(); journals.len()];
    unfinished.into_iter().for_each(|(name, position)| _ = open[position].insert(name.to_owned()));

    for ((position, index), failures) in histories {
        journals[position].records[index].result.retried = failures;
    }
    passes.into_iter().for_each(|(position, pass)| journals[position].other_passes.push(pass));
    for (position, (journal, open)) in journals.iter_mut().zip(open).enumerate() {
        let blocked = journal.records.iter().filter(|it| open.contains(&*it.name));
        journal.blocked = blocked.map(|record| record.name.to_string()).collect();
        let filled = journal.without_result().into_iter().filter(|&name| !open.contains(name));
        let mut gone: HashSet<String> = filled.map(str::to_owned).collect();
        let mut indices = 0..;
        let losers = journal.records.extract_if(.., |_| {
            indices.next().is_some_and(|it| replaced.contains(&(position, it)))
        });
        gone.extend(losers.map(|record| record.name.into_owned()));
        journal.header.tests.retain(|name| !gone.contains(name));
        journal.is_replaced = !gone.is_empty() && journal.header.tests.is_empty();
    }
}

/// Picks the result that counts among `all` results of one test: the last failure that still
/// stands, or else the last pass or expected failure, or else the last result.
fn counted_result(journals: &[Journal], all: &[RecordIndex]) -> RecordIndex {
    let result = |&(position, index): &RecordIndex| {
        (&journals[position], &journals[position].records[index])
    };
    let is_excused = |failure: &RecordIndex| {
        let (earlier, failed) = result(failure);
        all.iter().map(result).any(|(journal, record)| {
            let later = &record.result.last;
            journal.follows(earlier)
                && journal.covers(record, earlier)
                && later.material().covers(&failed.result.last.material())
                // A later failure supersedes the earlier one, and stands in its place.
                && (later.outcome.is_failure() || later.excuses(&failed.result.last))
        })
    };
    let outcome = |at: &RecordIndex| &result(at).1.result.last.outcome;
    let standing = all.iter().rfind(|at| outcome(at).is_failure() && !is_excused(at));
    let good = || all.iter().rfind(|at| !outcome(at).is_failure() && !outcome(at).is_skip());
    *standing.or_else(good).unwrap_or(&all[all.len() - 1])
}

/// A test may have several results, of which only one counts. For one of the others, returns the
/// numbers that it returned under `#[agree]`, if any, since the report may still compare them.
fn other_pass(
    journals: &[Journal],
    all: &[RecordIndex],
    (position, index): RecordIndex,
) -> Option<OtherPass> {
    let (journal, record) = (&journals[position], &journals[position].records[index]);
    let pass = &record.result.last;
    let outdates = |&(position, index): &RecordIndex| {
        let later = &journals[position].records[index].result.last;
        journals[position].follows(journal)
            && matches!(later.outcome, Outcome::Passed | Outcome::Xfailed { .. })
            && later.material().covers(&pass.material())
    };
    pass.returned
        .is_some()
        .then(|| OtherPass { record: record.clone(), is_outdated: all.iter().any(outdates) })
}

/// Returns all failed attempts of one test, except the result that counts. Attempts that a signal
/// interrupted are left out, because the test itself did not fail.
fn other_failures(journals: &[Journal], all: &[RecordIndex], counts: RecordIndex) -> Vec<Attempt> {
    let attempts = all.iter().flat_map(|&at @ (position, index)| {
        let result = &journals[position].records[index].result;
        result.retried.iter().chain((at != counts).then_some(&result.last))
    });
    let has_failed = |it: &&Attempt| matches!(it.outcome, Outcome::Failed { cause, .. } if cause != Failure::Interrupted);
    attempts.filter(has_failed).cloned().collect()
}

/// Clears `is_cut_off` on a journal that no longer lacks a result, if a later attempt ran to
/// completion.
///
/// `journals` are of one binary and machine, oldest first.
fn resolve_cut_offs(journals: &mut [Journal]) {
    for split in 1..journals.len() {
        let ([.., journal], later) = journals.split_at_mut(split) else { continue };
        if journal.is_cut_off && journal.without_result().is_empty() {
            journal.is_cut_off = !later.iter().any(|it| !it.is_cut_off && it.repeats(journal));
        }
    }
}
