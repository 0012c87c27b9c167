//! Checks that the journals cover the whole run, and finds missing or incomplete shards.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use hwtest_engine::model::Shard;
use hwtest_engine::report::journal::Header;
use hwtest_engine::report::journal::read::Journal;
use hwtest_engine::text::some_of;

/// What the journals of a run lack. This has nothing to do with code coverage.
#[derive(Default)]
pub(super) struct Completeness {
    /// Why the run as a whole cannot be trusted.
    pub(super) problems: Vec<String>,
    pub(super) gaps: Vec<Gap>,
    /// How many tests should have a result and have none, as far as the journals tell.
    pub(super) without_result: usize,
    /// How many tests nextest or CTest did not start. That is not a problem, since only that runner
    /// knows whether it left them out on purpose.
    pub(super) unstarted: usize,
}

/// Shards that have left no journal.
pub(super) struct Gap {
    pub(super) binary: String,
    /// The missing shards, such as `1-3,7/8`.
    pub(super) shards: String,
    pub(super) owner: Owner,
    /// How many tests the missing shards had, if the other journals tell.
    pub(super) tests: Option<usize>,
    /// The reason that the report gives for each test of these shards.
    pub(super) reason: String,
    /// The reason to give instead if a name filter may have left the test out.
    pub(super) unsure_reason: String,
}

/// The kind of machine that should have run the missing shards.
pub(super) enum Owner {
    Known(String),
    /// The machine is unknown. The list, which may be empty, has the kinds of machine that ran the
    /// other shards.
    Unknown(Vec<String>),
}

impl Owner {
    fn unknown_among<'a>(splits: impl IntoIterator<Item = &'a Split<'a>>) -> Self {
        let machines = BTreeSet::from_iter(splits.into_iter().flat_map(|it| it.by_machine.keys()));
        Self::Unknown(machines.into_iter().map(|&machine| machine.into()).collect())
    }

    pub(super) fn known(&self) -> Option<&str> {
        match self {
            Self::Known(machine) => Some(machine),
            Self::Unknown(_) => None,
        }
    }

    /// Returns the kinds of machine whose results the gap leaves incomplete.
    pub(super) fn machines(&self) -> &[String] {
        match self {
            Self::Known(machine) => std::slice::from_ref(machine),
            Self::Unknown(machines) => machines,
        }
    }
}

type Shards = BTreeSet<u32>;

/// The journals that agree on one list of tests and on how it is split into shards.
struct Split<'a> {
    /// The header of any one of these journals.
    any: &'a Header,
    by_machine: BTreeMap<&'a str, Shards>,
}

impl Split<'_> {
    fn present(&self) -> Shards {
        self.by_machine.values().flatten().copied().collect()
    }
}

impl Completeness {
    /// Checks the journals. `headless` has the files that end before their header does, `conflicts`
    /// describes journals that cannot be of one run, and `expect` is from `--expect`.
    pub(super) fn of(
        journals: &[Journal],
        headless: &[PathBuf],
        conflicts: &BTreeSet<String>,
        expect: &[Shard],
    ) -> Self {
        let mut coverage = Self::default();
        coverage.find_missing_binaries(journals);
        coverage.find_missing_shards(journals, expect);
        coverage.allow_for_reruns(journals);
        coverage.without_result = coverage.gaps.iter().flat_map(|gap| gap.tests).sum();
        coverage.unstarted = unstarted(journals);
        coverage.problems.extend(conflicts.iter().map(|conflict| format!("MIXED: {conflict}")));
        journals.iter().for_each(|journal| coverage.check(journal));
        coverage.find_blocked(journals);
        let interruptions =
            distinct_errors(
                journals,
                |it| if it.is_cut_off { it.interruption.as_slice() } else { &[] },
            );
        for (journal, error) in
            [interruptions, distinct_errors(journals, |journal| &journal.errors)].concat()
        {
            coverage.problems.push(format!("ERROR: {}: {error}", journal.title()));
        }
        coverage.problems.extend(
            headless.iter().map(|path| format!("INCOMPLETE: {} has no first line", path.display())),
        );
        if journals.iter().all(|journal| journal.header.tests.is_empty()) {
            coverage.problems.push("NO TESTS: no journal has any".to_owned());
        }
        coverage
    }

    /// Lowers each gap's test count by the tests that a rerun has covered: `--failed-in` also runs
    /// the tests of a missing shard. The gap itself stays, since no journal lists that shard's
    /// tests.
    fn allow_for_reruns(&mut self, journals: &[Journal]) {
        for Gap { binary, owner, tests, .. } in &mut self.gaps {
            let is_own = |Journal { header, .. }: &&Journal| {
                header.binary == *binary && owner.known().is_none_or(|it| header.machine == it)
            };
            let own = || journals.iter().filter(is_own);
            if own().any(|journal| journal.header.run.as_ref().is_some_and(|run| run.is_rerun)) {
                let all = own()
                    .map(|journal| journal.header.sizes.iter().map(|&size| size as usize).sum())
                    .fold(0, usize::max);
                let listed: HashSet<_> = own().flat_map(|journal| &journal.header.tests).collect();
                *tests = tests.map(|count| count.min(all.saturating_sub(listed.len())));
            }
        }
    }

    /// Reports a journal that lacks results or was cut off.
    fn check(&mut self, journal: &Journal) {
        let (lacking, all) = (journal.without_result().len(), journal.header.tests.len());
        self.without_result += lacking;
        if lacking > 0 || (journal.is_cut_off && journal.seconds.is_none()) {
            let running = match some_of(&Vec::from_iter(&journal.running)) {
                names if names.is_empty() => names,
                names => format!("; it ended while running {names}"),
            };
            self.problems.push(format!(
                "INCOMPLETE: {} has {} of {all} results{running}",
                journal.title(),
                all - lacking
            ));
        }
    }

    /// Reports tests that a failure had blocked and that have not run since. This is skipped while
    /// any test still fails, since the report then fails anyway.
    fn find_blocked(&mut self, journals: &[Journal]) {
        if journals
            .iter()
            .flat_map(|it| &it.records)
            .any(|record| record.result.last.outcome.is_failure())
        {
            return;
        }
        for journal in journals.iter().filter(|journal| !journal.blocked.is_empty()) {
            self.problems.push(format!(
                "INCOMPLETE: {} has tests that a failure had blocked, and that have not run since: {}",
                journal.title(),
                some_of(&journal.blocked)
            ));
        }
    }

    /// Reports the binaries that a workspace run has listed, but that have no journal for any
    /// shard.
    fn find_missing_binaries(&mut self, journals: &[Journal]) {
        let headers = || journals.iter().map(|journal| &journal.header);
        let present: HashSet<_> =
            headers().map(|header| (&*header.binary, header.shard.total)).collect();
        let listed = headers()
            .flat_map(|header| header.binaries.iter().map(|id| (&**id, header.shard.total)));
        for binary in
            BTreeSet::from_iter(listed.filter(|it| !present.contains(it)).map(|(id, _)| id))
        {
            self.problems.push(format!("MISSING: {binary} has no journal"));
            self.gaps.push(Gap {
                binary: binary.into(),
                shards: "all".into(),
                owner: Owner::unknown_among([]),
                tests: None,
                reason: "its binary has no journal".into(),
                unsure_reason: "its binary has no journal".into(),
            });
        }
    }

    fn find_missing_shards(&mut self, journals: &[Journal], expect: &[Shard]) {
        // One binary may be split several times, with other selections on other machines.
        let mut splits = BTreeMap::<(&str, u32), BTreeMap<&str, Split>>::new();
        for Journal { header, .. } in journals {
            // Under nextest or CTest each process knows only its own test, so digests differ. Group
            // those journals by their selection flags.
            let is_piece = header.run.as_ref().is_some_and(|run| run.is_piece);
            let key = if is_piece { header.selection() } else { &header.digest };
            let split = splits.entry((&header.binary, header.shard.total)).or_default().entry(key);
            let split = split.or_insert(Split { any: header, by_machine: BTreeMap::new() });
            split
                .by_machine
                .entry(&header.machine)
                .or_default()
                .extend(header.shard.first..=header.shard.last);
        }
        let wanted = |total| -> Shards {
            let given = expect.iter().filter(|shard| shard.total == total);
            Some(Shards::from_iter(given.flat_map(|shard| shard.first..=shard.last)))
                .filter(|it| !it.is_empty())
                .unwrap_or((1..=total).collect())
        };
        let binaries = BTreeSet::from_iter(splits.keys().map(|&(binary, _)| binary));
        for (binary, total) in BTreeSet::from_iter(
            binaries.iter().flat_map(|&it| expect.iter().map(move |shard| (it, shard.total))),
        ) {
            if !splits.contains_key(&(binary, total)) {
                let header = Header {
                    binary: binary.into(),
                    shard: Shard { total, ..Shard::WHOLE },
                    ..Header::default()
                };
                self.note_gap(&header, &wanted(total), Owner::unknown_among([]));
            }
        }
        for (&(_, total), splits) in &splits {
            // A rerun of failures may cover any shards, so it is not checked for gaps.
            let is_rerun = |split: &&Split| {
                split.any.run.as_ref().is_some_and(|run| run.is_rerun) && splits.len() > 1
            };
            self.check_splits(splits.values().filter(|it| !is_rerun(it)).collect(), &wanted(total));
        }
    }

    /// Reports the gaps and disagreements among the splits of one binary into one number of shards.
    fn check_splits(&mut self, splits: Vec<&Split>, wanted: &Shards) {
        let (whole, partial): (Vec<_>, Vec<_>) =
            splits.into_iter().partition(|it| it.present().is_superset(wanted));
        // Different kinds of machine may share the shards of one run. But if two of them ran the
        // same shard, each had a run of its own, which must be complete.
        for Split { any, by_machine } in whole {
            for (machine, shards) in by_machine {
                if by_machine
                    .iter()
                    .any(|(other, theirs)| other != machine && !shards.is_disjoint(theirs))
                {
                    self.note_gap(any, &(wanted - shards), Owner::Known((*machine).into()));
                }
            }
        }
        let parts = Vec::from_iter(partial.iter().map(|split| split.present()));
        let together: Shards = parts.iter().flatten().copied().collect();
        // Likewise, partial splits that overlap are separate runs, each with its own gaps. Partial
        // splits that do not overlap are one run whose shards disagree.
        if parts.len() < 2 || parts.iter().map(Shards::len).sum::<usize>() > together.len() {
            return partial.iter().zip(&parts).for_each(|(split, part)| {
                self.note_gap(split.any, &(wanted - part), Owner::unknown_among([*split]))
            });
        }
        let Header { binary, shard, .. } = partial[0].any;
        self.note_gap(
            partial[0].any,
            &(wanted - &together),
            Owner::unknown_among(partial.iter().copied()),
        );
        let mut sides =
            Vec::from_iter(parts.iter().map(|part| (part.first(), ranges(part, shard.total))));
        sides.sort();
        self.problems.push(format!(
            "DISAGREE: the shards of {binary} have different lists of tests, filters or timings: {}",
            Vec::from_iter(sides.into_iter().map(|(_, side)| side)).join(" against ")
        ));
    }

    /// Records the shards in `absent` as missing. `like` is the header of any journal of the same
    /// split.
    fn note_gap(&mut self, like: &Header, absent: &Shards, owner: Owner) {
        if absent.is_empty() {
            return;
        }
        let (binary, shards) = (like.binary.clone(), ranges(absent, like.shard.total));
        let mut problem = format!("MISSING: {binary} shard {shards}");
        problem.extend(owner.known().map(|machine| format!(" on {machine}")));
        problem.extend((!like.selection().is_empty()).then(|| format!(" ({})", like.selection())));
        self.problems.push(problem);
        let size = |&shard: &u32| Some(*like.sizes.get(shard as usize - 1)? as usize);
        let tests = absent
            .iter()
            .map(size)
            .sum::<Option<usize>>()
            .filter(|_| like.run.as_ref().is_some_and(|run| !run.is_piece));
        let reason = format!("shard {shards} is missing");
        let unsure_reason = format!("{reason}, or a filter has left it out");
        self.gaps.push(Gap { binary, shards, owner, tests, reason, unsure_reason });
    }
}

/// Collects the journals' `errors` without duplicates. An error of a whole workspace run is
/// repeated in the journal of each binary.
pub(super) fn distinct_errors(
    journals: &[Journal],
    errors: fn(&Journal) -> &[String],
) -> Vec<(&Journal, &String)> {
    let (mut seen, all) = (
        HashSet::new(),
        journals.iter().flat_map(|it| errors(it).iter().map(move |error| (it, error))),
    );
    all.filter(|(it, error)| {
        it.header.run.as_ref().is_none_or(|run| seen.insert((&run.attempt, *error)))
    })
    .collect()
}

/// Counts the tests that nextest or CTest did not start.
fn unstarted(journals: &[Journal]) -> usize {
    let mut places = HashMap::<_, (usize, HashSet<&str>)>::new();
    for Journal { header, .. } in journals {
        if let Some(count) = header.piece_of {
            let (all, _) = places.entry((&header.binary, &header.machine)).or_default();
            *all = count.max(*all);
        }
    }
    for journal @ Journal { header, records, .. } in journals {
        if let Some((_, started)) = places.get_mut(&(&header.binary, &header.machine)) {
            started.extend(records.iter().map(|it| it.each_of.as_deref().unwrap_or(&it.name)));
            started.extend(journal.without_result());
        }
    }
    places.values().map(|(all, started)| all.saturating_sub(started.len())).sum()
}

/// Formats a set of shards as ranges, such as `1-3,7/8`.
fn ranges(shards: &Shards, total: u32) -> String {
    let shards = Vec::from_iter(shards);
    let range = |run: &[&u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    format!(
        "{}/{total}",
        Vec::from_iter(shards.chunk_by(|a, b| *a + 1 == **b).map(range)).join(",")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the problems found in `journals`. Each tuple is a journal's machine, its digest, and
    /// the first and last of its shards, out of four.
    fn missing(journals: &[(&str, &str, u32, u32)], expect: &[Shard]) -> Vec<String> {
        let journal = |&(machine, digest, first, last): &(&str, &str, u32, u32)| {
            let shard = Shard::new(first, last, 4).unwrap();
            Journal::new(Header {
                binary: "b".into(),
                machine: machine.into(),
                shard,
                digest: digest.into(),
                ..Header::default()
            })
        };
        let mut coverage = Completeness::default();
        coverage.find_missing_shards(&Vec::from_iter(journals.iter().map(journal)), expect);
        coverage.problems
    }

    #[test]
    fn unlike_machines_may_share_a_run_or_each_have_their_own() {
        assert_eq!(missing(&[("x", "d", 1, 2), ("y", "d", 3, 4)], &[]), [""; 0]);
        assert_eq!(missing(&[("x", "d", 1, 4), ("y", "other", 1, 4)], &[]), [""; 0]);
    }

    #[test]
    fn gaps_and_disagreements_are_named() {
        assert_eq!(missing(&[("x", "d", 3, 3)], &[]), ["MISSING: b shard 1-2,4/4"]);
        assert_eq!(
            missing(&[("x", "d", 1, 4), ("y", "d", 1, 3)], &[]),
            ["MISSING: b shard 4/4 on y"]
        );
        assert_eq!(
            missing(&[("x", "d", 1, 3), ("x", "e", 2, 4)], &[]),
            ["MISSING: b shard 4/4", "MISSING: b shard 1/4"]
        );
        let problems = missing(&[("x", "d", 1, 3), ("x", "other", 4, 4)], &[]);
        assert!(
            matches!(&problems[..], [only] if only.starts_with("DISAGREE") && only.ends_with("1-3/4 against 4/4"))
        );
    }

    #[test]
    fn only_the_expected_shards_can_be_missing() {
        let of = |last, total| missing(&[("x", "d", 1, 2)], &[Shard::new(1, last, total).unwrap()]);
        assert_eq!(of(2, 4), [""; 0]);
        assert_eq!(of(3, 4), ["MISSING: b shard 3/4"]);
        assert_eq!(of(2, 6), ["MISSING: b shard 1-2/6", "MISSING: b shard 3-4/4"]);
    }
}
