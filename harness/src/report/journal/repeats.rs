//! Journals that cover the same ground. Each test counts once for each kind of machine, and what does not count
//! is named.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::read::Journal;
use super::{Header, Record, Stop};
use crate::model::Shard;

#[derive(Default)]
pub(crate) struct Resolved {
    /// The newest is first.
    pub(crate) journals: Vec<Journal>,
    pub(crate) replaced: Vec<Replaced>,
    /// About runs that cannot belong together.
    pub(crate) conflicts: BTreeSet<String>,
}

/// A journal's results that newer ones stand for.
pub(crate) struct Replaced {
    pub(crate) title: String,
    pub(crate) started: f64,
    pub(crate) results: usize,
    pub(crate) failures: usize,
}

impl Replaced {
    fn of(journal: &Journal) -> Self {
        let (title, started) = (journal.title(), journal.header.started);
        Self { title, started, results: journal.records.len(), failures: journal.failures() }
    }
}

pub(crate) fn resolve(mut journals: Vec<Journal>) -> Resolved {
    tell_modes_apart(&mut journals);
    let length = |journal: &Journal| (journal.seconds.is_some(), journal.records.len());
    journals.sort_by(|a, b| {
        b.header.started.total_cmp(&a.header.started).then(length(b).cmp(&length(a)))
    });
    // A copy of a file, whole or from before its end, is no second attempt.
    journals.dedup_by(|Journal { header: a, .. }, Journal { header: b, .. }| {
        a.started == b.started
            && (a.place(), a.shard, a.purpose()) == (b.place(), b.shard, b.purpose())
    });
    let mut resolved = Resolved { journals, ..Resolved::default() };
    resolved.set_aside(other_runs);
    resolved.set_aside(refusals);
    resolved.set_aside(earlier_attempts);
    resolved.set_aside(false_starts);
    resolved.count_each_test_once();
    resolved
}

impl Header {
    fn place(&self) -> (&str, &str) {
        (&self.binary, &self.machine)
    }
}

/// A release build's pass does not mend a debug build's failure, so each is a kind of machine.
fn tell_modes_apart(journals: &mut [Journal]) {
    let modes = Vec::from_iter(journals.iter().map(|journal| journal.header.mode()));
    let mut known = HashMap::<_, HashSet<_>>::new();
    for (journal, mode) in journals.iter().zip(&modes) {
        known.entry(journal.header.place()).or_default().insert(mode);
    }
    let differ =
        Vec::from_iter(journals.iter().map(|journal| known[&journal.header.place()].len() > 1));
    for ((journal, mode), _) in journals
        .iter_mut()
        .zip(&modes)
        .zip(differ)
        .filter(|((_, mode), differ)| *differ && !mode.is_empty())
    {
        journal.header.machine += &format!(" {mode}");
    }
}

/// For each journal, whether it does not count.
type Rule = fn(&[Journal], &mut BTreeSet<String>) -> Vec<bool>;

/// Those from before the newest that has a `--run-id`, which have another or none.
fn other_runs(journals: &[Journal], conflicts: &mut BTreeSet<String>) -> Vec<bool> {
    let (mut newest, mut flags) = (None, Vec::new());
    for id in journals.iter().map(|journal| journal.header.run.as_ref()?.id.as_deref()) {
        newest = newest.or(id);
        if let Some(newest) = newest.filter(|_| id != newest) {
            let run = id.map_or("a run without an id".into(), |id| format!("the run `{id}`"));
            conflicts.insert(format!(
                "there are journals of {run}, which do not count beside the newer `{newest}`"
            ));
        }
        flags.push(id != newest);
    }
    flags
}

/// Those of a shard that a machine was unfit for, and that has since run on one that meets the same `--require`.
fn refusals(journals: &[Journal], _: &mut BTreeSet<String>) -> Vec<bool> {
    let (mut fit, mut flags) = (HashMap::<_, &Journal>::new(), Vec::new());
    for journal @ Journal { header, stop, .. } in journals {
        let require = header.run.as_ref().map(|run| &run.require).filter(|it| !it.is_empty());
        let key = require.map(|require| (&header.binary, header.shard, header.purpose(), require));
        let is_refused = matches!(stop, Some(Stop::Require));
        flags.push(
            is_refused
                && key.and_then(|key| fit.get(&key)).is_some_and(|newer| newer.follows(journal)),
        );
        if let Some(key) = key.filter(|_| !is_refused) {
            fit.entry(key).or_insert(journal);
        }
    }
    flags
}

/// Those of a shard that has run again from the same build, or of the same tests in another number of shards.
fn earlier_attempts(journals: &[Journal], conflicts: &mut BTreeSet<String>) -> Vec<bool> {
    let mut kept = HashMap::<_, (u32, HashMap<_, &Journal>)>::new();
    let mut flags = Vec::new();
    for journal @ Journal { header, .. } in journals {
        let Shard { first, last, total } = header.shard;
        let (newest, parts) =
            kept.entry((header.place(), header.purpose())).or_insert((total, HashMap::new()));
        if *newest != total {
            let (binary, machine) = header.place();
            conflicts.insert(format!("{binary} on {machine} has a run of {total} shards, which does not count beside the newer of {newest}"));
        }
        let own = (first..=last).map(|part| (part, &header.build));
        let has_run_again =
            own.clone().all(|part| parts.get(&part).is_some_and(|newer| newer.follows(journal)));
        flags.push(*newest != total || has_run_again);
        if *newest == total {
            own.for_each(|part| _ = parts.entry(part).or_insert(journal));
        }
    }
    flags
}

/// Those of a run that lacks shards and has nothing wrong, where all that it has has run again without filters.
/// With other filters, nothing would tell whether they cover the shards that it lacks.
fn false_starts(journals: &[Journal], _: &mut BTreeSet<String>) -> Vec<bool> {
    let (mut runs, mut newer) =
        (HashMap::<_, (u32, bool)>::new(), HashMap::<_, Vec<&Header>>::new());
    fn run_of(header: &Header) -> impl std::hash::Hash + Eq {
        (header.place(), header.shard.total, header.purpose())
    }
    for journal @ Journal { header, .. } in
        journals.iter().filter(|it| it.header.shard.total > 1 && it.header.purpose().2.is_empty())
    {
        let others = newer.entry((header.place(), header.shard)).or_default();
        let adds_tests = ["ignored", "--bench"].iter().any(|it| header.selection().contains(it));
        let covers = |other: &&Header| {
            !adds_tests && !header.tests.is_empty() && other.selection().is_empty() && {
                let names: HashSet<&String> = other.tests.iter().collect();
                header.tests.iter().all(|name| names.contains(name))
            }
        };
        let (parts, is_covered) = runs.entry(run_of(header)).or_insert((0, true));
        *parts += header.shard.last - header.shard.first + 1;
        *is_covered &= journal.failures() + journal.errors.len() == 0 && others.iter().any(covers);
        others.push(header);
    }
    let is_one = |header| {
        runs.get(&run_of(header))
            .is_some_and(|&(parts, is_covered)| is_covered && parts < header.shard.total)
    };
    journals.iter().map(|journal| is_one(&journal.header)).collect()
}

/// Whether `newer`, with this record, was made to take the place of `older`, whatever its results.
fn supersedes(newer: &Journal, record: &Record, older: &Journal) -> bool {
    let (ours, theirs) = (&newer.header, &older.header);
    let has_same_filters = ours.selection() == theirs.selection();
    newer.follows(older)
        && ours.run.as_ref().is_some_and(|run| {
            let is_another_attempt =
                theirs.run.as_ref().is_some_and(|it| it.attempt != run.attempt);
            (run.is_rerun && (has_same_filters || !record.is_filtered))
                || (is_another_attempt && has_same_filters && ours.build == theirs.build)
        })
}

impl Resolved {
    fn set_aside(&mut self, rule: Rule) {
        let mut flags = rule(&self.journals, &mut self.conflicts).into_iter();
        let aside = self.journals.extract_if(.., |_| flags.next() == Some(true));
        self.replaced.extend(aside.map(|journal| Replaced::of(&journal)));
    }

    /// Among runs that merely overlap, a failure beats a pass, and a pass beats a skip.
    fn count_each_test_once(&mut self) {
        let mut places = HashMap::<_, Vec<usize>>::new();
        for (position, journal) in self.journals.iter().enumerate() {
            places.entry(journal.header.place()).or_default().push(position);
        }
        let mut lost = vec![HashSet::new(); self.journals.len()];
        for positions in places.into_values().filter(|positions| positions.len() > 1) {
            let mut winners = HashMap::new();
            for &at in &positions {
                let journal = &self.journals[at];
                for record in &journal.records {
                    let weight = record.result.last.outcome.weight();
                    let mut winner = match winners.entry(&*record.name) {
                        Entry::Vacant(vacant) => {
                            vacant.insert((at, record));
                            continue;
                        }
                        Entry::Occupied(winner) => winner,
                    };
                    let (newer, its_record) = *winner.get();
                    let its_weight = its_record.result.last.outcome.weight();
                    let is_mended =
                        its_weight > 0 && supersedes(&self.journals[newer], its_record, journal);
                    let loser = if is_mended || its_weight >= weight {
                        at
                    } else {
                        winner.insert((at, record)).0
                    };
                    lost[loser].extend((at != newer).then(|| record.name.to_string()));
                }
            }
            // A newer run has made up for what an older one did not get to.
            for &at in &positions {
                let is_made_up =
                    |name: &&str| winners.get(name).is_some_and(|&(winner, _)| winner < at);
                lost[at].extend(
                    self.journals[at]
                        .without_result()
                        .into_iter()
                        .filter(is_made_up)
                        .map(str::to_owned),
                );
            }
        }
        for (journal, lost) in
            self.journals.iter_mut().zip(lost).filter(|(_, lost)| !lost.is_empty())
        {
            let before = Replaced::of(journal);
            journal.header.tests.retain(|name| !lost.contains(name));
            journal.records.retain(|record| !lost.contains(&*record.name));
            let (results, failures) =
                (before.results - journal.records.len(), before.failures - journal.failures());
            self.replaced.extend((results > 0).then_some(Replaced { results, failures, ..before }));
        }
    }
}
