//! Journals that cover the same ground. Each test counts once for each kind of machine, and what does not count
//! is named.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::Header;
use super::read::Journal;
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
    journals.sort_by(|a, b| b.header.started.total_cmp(&a.header.started));
    // A copy of a file is no second attempt.
    journals.dedup_by(|a, b| {
        let key = |Journal { header, .. }: &Journal| (header.started, header.title_and_purpose());
        a.header.started == b.header.started
            && key(a) == key(b)
            && a.records.len() == b.records.len()
    });
    let mut resolved = Resolved { journals, ..Resolved::default() };
    resolved.set_aside(other_runs);
    resolved.set_aside(earlier_attempts);
    resolved.set_aside(false_starts);
    resolved.count_each_test_once();
    resolved
}

impl Header {
    fn title_and_purpose(&self) -> String {
        format!("{} {} {} {:?}", self.binary, self.machine, self.shard, self.purpose())
    }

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

/// Those with another `--run-id` than the newest has.
fn other_runs(journals: &[Journal], conflicts: &mut BTreeSet<String>) -> Vec<bool> {
    let ids = journals.iter().map(|journal| journal.header.run.as_ref()?.id.as_deref());
    let newest = ids.clone().flatten().next();
    let others = Vec::from_iter(ids.map(|id| id.filter(|_| id != newest)));
    for (other, newest) in others.iter().filter_map(|other| other.zip(newest)) {
        conflicts.insert(format!("there are journals of the run `{other}`, which do not count beside the newer `{newest}`"));
    }
    others.iter().map(Option::is_some).collect()
}

/// Those of a shard that has run again, or of the same tests in another number of shards.
fn earlier_attempts(journals: &[Journal], conflicts: &mut BTreeSet<String>) -> Vec<bool> {
    let mut kept = HashMap::<_, (u32, HashSet<u32>)>::new();
    let mut flags = Vec::new();
    for Journal { header, .. } in journals {
        let Shard { first, last, total } = header.shard;
        let (newest, parts) =
            kept.entry((header.place(), header.purpose())).or_insert((total, HashSet::new()));
        if *newest != total {
            let (binary, machine) = header.place();
            conflicts.insert(format!("{binary} on {machine} has a run of {total} shards, which does not count beside the newer of {newest}"));
        }
        flags.push(
            *newest != total || (first..=last).filter(|&part| parts.insert(part)).count() == 0,
        );
    }
    flags
}

/// Those of a run that lacks shards, where all that it has has run again with other filters.
fn false_starts(journals: &[Journal], _: &mut BTreeSet<String>) -> Vec<bool> {
    let (mut runs, mut newer) =
        (HashMap::<_, (u32, bool)>::new(), HashMap::<_, Vec<&Header>>::new());
    fn run_of(header: &Header) -> impl std::hash::Hash + Eq {
        (header.place(), header.shard.total, header.purpose())
    }
    for Journal { header, .. } in
        journals.iter().filter(|it| it.header.shard.total > 1 && it.header.purpose().2.is_empty())
    {
        let others = newer.entry((header.place(), header.shard)).or_default();
        let covers = |other: &&Header| {
            let names: HashSet<&String> = other.tests.iter().collect();
            !header.tests.is_empty() && header.tests.iter().all(|name| names.contains(name))
        };
        let (parts, is_covered) = runs.entry(run_of(header)).or_insert((0, true));
        *parts += header.shard.last - header.shard.first + 1;
        *is_covered &= others.iter().any(covers);
        others.push(header);
    }
    let is_one = |header| {
        runs.get(&run_of(header))
            .is_some_and(|&(parts, is_covered)| is_covered && parts < header.shard.total)
    };
    journals.iter().map(|journal| is_one(&journal.header)).collect()
}

/// Whether `newer` was made to take the place of `older`, whatever its results.
fn supersedes(newer: &Header, older: &Header) -> bool {
    match (&newer.run, &older.run) {
        (Some(newer), Some(older)) => {
            newer.is_rerun || (newer.selection == older.selection && newer.attempt != older.attempt)
        }
        (newer, _) => newer.as_ref().is_some_and(|run| run.is_rerun),
    }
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
                let Journal { header, records, .. } = &self.journals[at];
                for record in records {
                    let weight = record.result.last.outcome.weight();
                    let mut winner = match winners.entry(&*record.name) {
                        Entry::Vacant(vacant) => {
                            vacant.insert((at, weight));
                            continue;
                        }
                        Entry::Occupied(winner) => winner,
                    };
                    let (newer, its_weight) = *winner.get();
                    let is_mended =
                        its_weight > 0 && supersedes(&self.journals[newer].header, header);
                    let loser = if is_mended || its_weight >= weight {
                        at
                    } else {
                        winner.insert((at, weight)).0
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
