//! What still stands after several runs into one folder: a failure until the same instance passes later, a gap until
//! it is filled, and an error of a run until all that run's tests have run again without one.

#[cfg(test)]
pub(in crate::report) mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::read::{Journal, OtherPass};
use super::{Header, Record, Stop};
use crate::model::{Attempt, Failure, Outcome};

/// Leaves each journal with what stands of it, so that a test has one result for each kind of machine. That result
/// has all its earlier failures as retried attempts. Also gives the complaints about other runs' journals.
pub fn resolve(journals: &mut Vec<Journal>) -> BTreeSet<String> {
    let length = |journal: &Journal| (journal.seconds.is_some(), journal.records.len());
    journals.sort_by(|a, b| {
        let order = a.header.started.total_cmp(&b.header.started);
        order.then_with(|| (a.header.kind(), length(b)).cmp(&(b.header.kind(), length(a))))
    });
    // A copy of a file, whole or from before its end, is no second attempt.
    journals.dedup_by(|Journal { header: a, .. }, Journal { header: b, .. }| {
        (a.started, a.kind(), a.shard, a.purpose()) == (b.started, b.kind(), b.shard, b.purpose())
    });
    let conflicts = drop_other_runs(journals);
    name_kinds(journals);
    journals.sort_by(|a, b| a.header.kind().cmp(&b.header.kind()));
    for journals in journals.chunk_by_mut(|a, b| a.header.kind() == b.header.kind()) {
        mend_errors(journals);
        count_each_test_once(journals);
        mend_cuts(journals);
    }
    conflicts
}

impl Header {
    /// Results of the same name are of the same instance if this is equal.
    fn kind(&self) -> (&str, &str) {
        (&self.binary, &self.machine)
    }

    fn is_rerun(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.is_rerun)
    }
}

impl Journal {
    /// Whether `other` had ended when this began, as far as is known. If not, they are two jobs.
    fn follows(&self, other: &Self) -> bool {
        self.header.started > other.header.started + other.seconds.unwrap_or(0.0)
    }

    /// Whether this is a later attempt at the work of `other`, and not the next shard of the same run.
    fn repeats(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.header.shard, other.header.shard);
        let overlaps = ours.total != theirs.total
            || ours.first.max(theirs.first) <= ours.last.min(theirs.last);
        self.follows(other) && (overlaps || self.header.is_rerun())
    }

    /// Filters may have chosen only a part of a job that holds many tests, such as `doctests`.
    fn covers(&self, record: &Record, other: &Self) -> bool {
        !record.is_filtered || self.header.selection() == other.header.selection()
    }
}

/// `--run-id` names the run that the user means: the newest that has one.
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

/// Makes the machine's name hold all that tells two instances of one name apart.
fn name_kinds(journals: &mut [Journal]) {
    // A shard that a machine was unfit for belongs to the machine that has then run it.
    for split in 1..journals.len() {
        let ([.., refused], later) = journals.split_at_mut(split) else { continue };
        let require = |it: &Journal| {
            it.header.run.as_ref().map(|run| run.require.clone()).unwrap_or_default()
        };
        let is_fit = |it: &&mut Journal| {
            (&it.header.binary, require(it)) == (&refused.header.binary, require(refused))
                && it.stop != Some(Stop::Require)
                && it.repeats(refused)
        };
        if refused.stop == Some(Stop::Require)
            && !require(refused).is_empty()
            && let Some(fit) = later.iter_mut().find(is_fit)
        {
            refused.header.machine.clone_from(&fit.header.machine);
        }
    }
    add_where_it_differs(journals, Header::mode);
    add_where_it_differs(journals, |header| match &*header.build {
        "" => String::new(),
        hash => format!("build {hash}"),
    });
}

/// Adds flags such as `--release` to each machine's name, so that it is the same in every run of a history. Call it before
/// `resolve`, which adds them only where the journals of one run differ in them.
pub fn name_modes(journals: &mut [Journal]) {
    for Journal { header, .. } in journals {
        let mode = header.mode();
        header.machine.extend((!mode.is_empty()).then(|| format!(" {mode}")));
    }
}

/// A machine's name without the hash that `resolve` may have added, which changes with each version and compiler.
pub fn without_build(machine: &str) -> &str {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    machine.rsplit_once(" build ").filter(|(_, end)| is_hash(end)).map_or(machine, |(kind, _)| kind)
}

fn add_where_it_differs(journals: &mut [Journal], detail: fn(&Header) -> String) {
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

/// This and the next two take the journals of one kind, oldest first.
fn mend_errors(journals: &mut [Journal]) {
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
            None => journal.mended_errors = std::mem::take(&mut journal.errors),
        }
    }
}

/// The position of a journal, and of a record in it.
type At = (usize, usize);

fn count_each_test_once(journals: &mut [Journal]) {
    let (mut results, mut unfinished) =
        (HashMap::<&str, Vec<At>>::new(), HashMap::<&str, usize>::new());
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

    let (mut replaced, mut histories, mut passes) = (HashSet::<At>::new(), Vec::new(), Vec::new());
    for all in results.values() {
        let counts = the_one_that_counts(journals, all);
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

/// The last failure that stands; without one the last result that is no skip; without one the last.
fn the_one_that_counts(journals: &[Journal], all: &[At]) -> At {
    let result =
        |&(position, index): &At| (&journals[position], &journals[position].records[index]);
    let is_excused = |failure: &At| {
        let (earlier, failed) = result(failure);
        all.iter().map(result).any(|(journal, record)| {
            let later = &record.result.last;
            journal.follows(earlier)
                && journal.covers(record, earlier)
                && later.material().covers(&failed.result.last.material())
                // A later failure carries the earlier one on.
                && (later.outcome.is_failure() || later.excuses(&failed.result.last))
        })
    };
    let outcome = |at: &At| &result(at).1.result.last.outcome;
    let standing = all.iter().rfind(|at| outcome(at).is_failure() && !is_excused(at));
    let good = || all.iter().rfind(|at| !outcome(at).is_failure() && !outcome(at).is_skip());
    *standing.or_else(good).unwrap_or(&all[all.len() - 1])
}

fn other_pass(journals: &[Journal], all: &[At], (position, index): At) -> Option<OtherPass> {
    let (journal, record) = (&journals[position], &journals[position].records[index]);
    let pass = &record.result.last;
    let outdates = |&(position, index): &At| {
        let later = &journals[position].records[index].result.last;
        journals[position].follows(journal)
            && matches!(later.outcome, Outcome::Passed | Outcome::Xfailed { .. })
            && later.material().covers(&pass.material())
    };
    pass.returned
        .is_some()
        .then(|| OtherPass { record: record.clone(), is_outdated: all.iter().any(outdates) })
}

/// Every failed attempt but the one that counts. An attempt that a signal has cut short has not failed by itself.
fn other_failures(journals: &[Journal], all: &[At], counts: At) -> Vec<Attempt> {
    let attempts = all.iter().flat_map(|&at @ (position, index)| {
        let result = &journals[position].records[index].result;
        result.retried.iter().chain((at != counts).then_some(&result.last))
    });
    let has_failed = |it: &&Attempt| matches!(it.outcome, Outcome::Failed { cause, .. } if cause != Failure::Interrupted);
    attempts.filter(has_failed).cloned().collect()
}

/// A run that was cut off is made up for once it lacks no result, and a later one has come to its end.
fn mend_cuts(journals: &mut [Journal]) {
    for split in 1..journals.len() {
        let ([.., journal], later) = journals.split_at_mut(split) else { continue };
        if journal.is_cut_off && journal.without_result().is_empty() {
            journal.is_cut_off = !later.iter().any(|it| !it.is_cut_off && it.repeats(journal));
        }
    }
}
