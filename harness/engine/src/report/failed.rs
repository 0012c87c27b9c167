//! Finds the tests to run again: from journals for `--failed-in`, and from each binary's record
//! file for `--rerun-failed`.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::Path;

use super::journal::{Header, read, standing};
use super::record;
use crate::model::Binary;
use crate::options::RerunSource;
use crate::plan::{Due, Rerun, StandingError};

/// Returns what to run again for each binary. An element is `None` if nothing is known about that
/// binary, in which case all its tests run.
pub(crate) fn reruns(
    failed: &RerunSource,
    binaries: &[Binary],
) -> Result<Vec<Option<Rerun>>, Box<dyn Error>> {
    match failed {
        RerunSource::LastRun => Ok(binaries.iter().map(record::read).collect::<Result<_, _>>()?),
        RerunSource::InJournals(place) => in_journals(place, binaries),
    }
}

fn in_journals(place: &Path, binaries: &[Binary]) -> Result<Vec<Option<Rerun>>, Box<dyn Error>> {
    let (mut journals, _) = read::all(&[place.to_owned()])?;
    standing::resolve(&mut journals);
    if journals.is_empty() {
        return Err(format!("in --failed-in: there is no journal in {}", place.display()).into());
    }
    Ok(from_journals(&journals, binaries).into_iter().map(Some).collect())
}

fn from_journals(journals: &[read::Journal], binaries: &[Binary]) -> Vec<Rerun> {
    let mut settled = settled(journals);
    let mut errors = HashMap::<&str, Vec<_>>::new();
    let mut seeds = HashMap::<&str, HashMap<_, _>>::new();
    for journal in journals {
        for record in journal.records.iter().filter(|it| it.result.last.outcome.is_failure()) {
            let seed = record.result.last.seed.map(|seed| (record.name.to_string(), seed.run));
            seeds.entry(&journal.header.binary).or_default().extend(seed);
        }
        let standing = |text: &String| StandingError {
            text: text.clone(),
            tests: journal.owed_for_errors.clone(),
        };
        errors
            .entry(&journal.header.binary)
            .or_default()
            .extend(journal.errors.first().map(standing));
    }
    let of_binary = |Binary { id, .. }: &Binary| {
        let due = Due::AllBut(settled.remove(&**id).unwrap_or_default());
        Rerun {
            due,
            errors: errors.remove(&**id).unwrap_or_default(),
            seeds: seeds.remove(&**id).unwrap_or_default(),
        }
    };
    binaries.iter().map(of_binary).collect()
}

/// Returns, by binary, the tests that need not run again: those that were left out on purpose or
/// did not fail, provided that no journal has a failure or a missing result for them.
fn settled(journals: &[read::Journal]) -> HashMap<String, HashSet<String>> {
    let (mut settled, mut open) = (left_out_by_all(journals), missing_on_one_machine(journals));
    for read::Journal { header, records, blocked, owed_for_errors, .. } in journals {
        let good =
            records.iter().filter(|it| !it.result.last.outcome.is_failure() && !it.is_filtered);
        let good: HashSet<&str> = good.map(|record| &*record.name).collect();
        let others = header.tests.iter().filter(|name| !good.contains(name.as_str()));
        open.extend(
            others.chain(blocked).chain(owed_for_errors).map(|name| (&header.binary, name)),
        );
        settled.entry(header.binary.clone()).or_default().extend(good.into_iter().map(Into::into));
    }
    for (binary, name) in open {
        settled.entry(binary.clone()).or_default().remove(name);
    }
    settled
}

/// Finds the tests, as (binary, test) pairs, of shards that one kind of machine has a journal for
/// and another kind lacks. If two kinds of machine ran the same shard, each had a full run of its
/// own, so the results of one do not fill the gaps of the other.
fn missing_on_one_machine(journals: &[read::Journal]) -> Vec<(&String, &String)> {
    let mut splits = HashMap::<_, HashMap<_, HashSet<u32>>>::new();
    let mut listed = HashMap::<_, HashSet<_>>::new();
    for read::Journal { header: Header { binary, machine, shard, digest, tests, .. }, .. } in
        journals
    {
        let split = splits.entry((binary, shard.total, digest)).or_default();
        split.entry(machine).or_default().extend(shard.first..=shard.last);
        listed.entry((binary, machine)).or_default().extend(tests);
    }
    let mut lost = Vec::new();
    for ((binary, ..), by_machine) in splits {
        for (&machine, shards) in &by_machine {
            let has_more = |(_, theirs): &(_, &HashSet<_>)| {
                !theirs.is_disjoint(shards) && !theirs.is_subset(shards)
            };
            for (&other, _) in by_machine.iter().filter(has_more) {
                let unlisted = listed[&(binary, other)].difference(&listed[&(binary, machine)]);
                lost.extend(unlisted.map(|&name| (binary, name)));
            }
        }
    }
    lost
}

/// Returns, by binary, the tests that every run left out. If only some runs left a test out,
/// another run may have assigned it to a shard whose journal is missing.
fn left_out_by_all(journals: &[read::Journal]) -> HashMap<String, HashSet<String>> {
    let mut runs = HashMap::<_, Vec<&[String]>>::new();
    for read::Journal { header, .. } in journals {
        let lists = runs.entry((&header.binary, header.shard.total, &header.digest)).or_default();
        lists.extend((header.shard.first == 1).then_some(&*header.left_out));
    }
    let mut common = HashMap::<String, HashSet<String>>::new();
    for ((binary, ..), mut lists) in runs {
        // Only the first shard records the list. Without that shard, assume it was empty.
        lists.resize(lists.len().max(1), &[]);
        for list in lists {
            let names = HashSet::from_iter(list.iter().cloned());
            common
                .entry(binary.clone())
                .and_modify(|all| all.retain(|name| names.contains(name)))
                .or_insert(names);
        }
    }
    common
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::journal::standing::tests::journals;

    /// Returns the tests that need not run again. Then follows, for each unresolved error, a `!`
    /// and the tests that must run to clear it.
    fn spared(lines: &[&'static str]) -> String {
        let mut journals = journals(lines);
        standing::resolve(&mut journals);
        let binary = Binary { id: "b".into(), ..Binary::default() };
        let [Rerun { due: Due::AllBut(names), errors, .. }] =
            &from_journals(&journals, &[binary])[..]
        else {
            panic!()
        };
        let mut names = Vec::from_iter(names.iter().cloned());
        names.sort();
        names
            .into_iter()
            .chain(errors.iter().map(|error| format!("!{}", error.tests.concat())))
            .collect()
    }

    #[test]
    fn a_rerun_spares_only_what_has_a_good_result_everywhere_or_was_left_out() {
        for (lines, expected) in [
            (&["a:pass b:skip c:xfail d:fail e:blocked f g:part-pass out=h"][..], "abch"),
            (&["a:pass b:pass", "a:fail machine=n", "b:fail binary=other"], "b"),
            (&["a:pass b:pass error", "a:pass c:pass"], "ac!b"),
            (&["out=a out=b", "out=b"], "b"),
            // Only the first shard knows what was left out.
            (&["out=a", "b:pass shard=222 out=a"], "b"),
            (&["a:pass shard=112 out=c", "b:pass shard=222"], "abc"),
            // Different machines may split one run. But two that ran the same shard each had a run
            // of their own.
            (&["a:pass shard=112", "b:pass shard=222 machine=n"], "ab"),
            (&["a:pass shard=112", "b:pass shard=222", "a:pass shard=112 machine=n"], "a"),
            (&["a:pass b:pass", "a:pass machine=n"], "ab"),
        ] {
            assert_eq!(spared(lines), expected, "{lines:?}");
        }
    }
}
