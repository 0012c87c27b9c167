//! What the journals do not cover: shards that are missing or incomplete, and tests that never ran.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use crate::model::Outcome;
use crate::report::journal::read::Journal;
use crate::text::some_of;

pub(super) fn problems(journals: &[Journal], headless: &[PathBuf]) -> Vec<String> {
    let mut problems = missing_binaries(journals);
    problems.extend(missing_shards(journals));
    for journal in journals {
        if !journal.is_complete() {
            let (has, of) = (journal.records.len(), journal.header.tests.len());
            let running = match some_of(&Vec::from_iter(&journal.running)) {
                names if names.is_empty() => names,
                names => format!("; it ended while running {names}"),
            };
            problems.push(format!(
                "INCOMPLETE: {} has {has} of {of} results{running}",
                journal.title()
            ));
        }
        problems.extend(
            journal.errors.iter().map(|error| format!("ERROR: {}: {error}", journal.title())),
        );
    }
    problems.extend(
        headless.iter().map(|path| format!("INCOMPLETE: {} has no first line", path.display())),
    );
    if journals.iter().all(|journal| journal.header.tests.is_empty()) {
        problems.push("NO TESTS: no journal has any".to_owned());
    }
    problems
}

/// Those that a workspace's run has listed, and that have no journal of any of its shards.
fn missing_binaries(journals: &[Journal]) -> Vec<String> {
    let headers = || journals.iter().map(|journal| &journal.header);
    let present: HashSet<_> =
        headers().map(|header| (&*header.binary, header.shard.total)).collect();
    let listed =
        headers().flat_map(|header| header.binaries.iter().map(|id| (&**id, header.shard.total)));
    let missing: BTreeSet<_> =
        listed.filter(|it| !present.contains(it)).map(|(id, _)| id).collect();
    missing.iter().map(|binary| format!("MISSING: {binary} has no journal")).collect()
}

type Shards = BTreeSet<u32>;

/// The shards that each kind of machine ran.
type Split<'a> = BTreeMap<&'a str, Shards>;

fn missing_shards(journals: &[Journal]) -> Vec<String> {
    // One binary may be split several times, with other selections on other machines.
    let mut splits: BTreeMap<(&str, u32), BTreeMap<&str, Split>> = BTreeMap::new();
    for Journal { header, .. } in journals {
        let split = splits
            .entry((&header.binary, header.shard.total))
            .or_default()
            .entry(&header.digest)
            .or_default();
        split.entry(&header.machine).or_default().extend(header.shard.first..=header.shard.last);
    }
    let mut problems = Vec::new();
    for (&(binary, total), by_digest) in &splits {
        let all_of = |split: &Split| -> Shards { split.values().flatten().copied().collect() };
        let mut missing = |present: &Shards, place: &str| {
            let absent: Shards = (1..=total).filter(|shard| !present.contains(shard)).collect();
            if !absent.is_empty() {
                problems
                    .push(format!("MISSING: {binary} shard {}/{total}{place}", ranges(&absent)));
            }
        };
        let (whole, partial): (Vec<_>, Vec<_>) =
            by_digest.values().partition(|s| all_of(s).len() == total as usize);
        // Unlike machines may share one run. But two that ran the same shard each had a run.
        for split in whole {
            for (machine, shards) in split {
                if split
                    .iter()
                    .any(|(other, theirs)| other != machine && !shards.is_disjoint(theirs))
                {
                    missing(shards, &format!(" on {machine}"));
                }
            }
        }
        let parts: Vec<Shards> = partial.into_iter().map(all_of).collect();
        if !parts.is_empty() {
            missing(&parts.iter().flatten().copied().collect(), "");
        }
        if parts.len() > 1 {
            let sides: Vec<_> =
                parts.iter().map(|shards| format!("{}/{total}", ranges(shards))).collect();
            problems.push(format!(
                "DISAGREE: the shards of {binary} have different lists of tests, filters or timings: {}",
                sides.join(" against ")
            ));
        }
    }
    problems
}

/// `1-3,7`.
fn ranges(shards: &Shards) -> String {
    let shards = Vec::from_iter(shards);
    let range = |run: &[&u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    shards.chunk_by(|a, b| *a + 1 == **b).map(range).collect::<Vec<_>>().join(",")
}

/// The tests that ran on no machine, by binary and name, each with what kept it from running.
pub(super) fn never_ran(journals: &[Journal]) -> BTreeMap<(&str, &str), BTreeSet<&str>> {
    let mut ran = HashSet::new();
    let mut reasons: HashMap<(&str, &str), BTreeSet<&str>> = HashMap::new();
    for Journal { header, records, .. } in journals {
        for record in records {
            let (test, last) = ((&*header.binary, &*record.name), &record.result.last);
            if last.ran.is_some() && !matches!(last.outcome, Outcome::Skipped { .. }) {
                ran.insert(test);
                ran.extend(record.each_of.as_deref().map(|name| (test.0, name)));
            } else {
                reasons
                    .entry(test)
                    .or_default()
                    .insert(last.outcome.message().unwrap_or("ignored"));
            }
        }
    }
    let mut never = BTreeMap::new();
    for Journal { header, .. } in journals {
        let listed = header.tests.iter().map(|name| (name, "its shard did not get to it"));
        for (name, otherwise) in
            listed.chain(header.left_out.iter().map(|name| (name, "not selected")))
        {
            let test = (&*header.binary, &**name);
            if !ran.contains(&test) {
                never
                    .entry(test)
                    .or_insert_with(|| reasons.remove(&test).unwrap_or([otherwise].into()));
            }
        }
    }
    never
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Shard;
    use crate::report::journal::Header;

    /// Each journal is its machine, its digest, and its first and last of four shards.
    fn missing(journals: &[(&str, &str, u32, u32)]) -> Vec<String> {
        let journal = |&(machine, digest, first, last): &(&str, &str, u32, u32)| {
            let shard = Shard::new(first, last, 4).unwrap();
            let (binary, machine, digest) = ("b".into(), machine.into(), digest.into());
            Journal::new(Header {
                version: 1,
                binary,
                machine,
                shard,
                digest,
                started: 0.0,
                tests: vec![],
                left_out: vec![],
                binaries: vec![],
            })
        };
        missing_shards(&Vec::from_iter(journals.iter().map(journal)))
    }

    #[test]
    fn unlike_machines_may_share_a_run_or_each_have_their_own() {
        assert_eq!(missing(&[("x", "d", 1, 2), ("y", "d", 3, 4)]), [""; 0]);
        assert_eq!(missing(&[("x", "d", 1, 4), ("y", "other", 1, 4)]), [""; 0]);
    }

    #[test]
    fn gaps_and_disagreements_are_named() {
        assert_eq!(missing(&[("x", "d", 3, 3)]), ["MISSING: b shard 1-2,4/4"]);
        assert_eq!(missing(&[("x", "d", 1, 4), ("y", "d", 1, 3)]), ["MISSING: b shard 4/4 on y"]);
        let problems = missing(&[("x", "d", 1, 3), ("x", "other", 4, 4)]);
        assert!(
            matches!(&problems[..], [only] if only.starts_with("DISAGREE") && only.ends_with("1-3/4 against 4/4"))
        );
    }
}
