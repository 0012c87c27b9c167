//! What is to run again. The record behind `--rerun-failed` is a file beside the binary, with a name on
//! each line, which a test leaves when it passes. `--failed-in` reads journals.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::journal::{Header, read, repeats};
use super::{Console, Reporter, Summary};
use crate::model::{Binary, Event, Outcome};
use crate::options::Failed;
use crate::plan::Rerun;

/// One for each binary.
pub(crate) fn reruns(failed: &Failed, binaries: &[Binary]) -> Result<Vec<Rerun>, Box<dyn Error>> {
    Ok(match failed {
        Failed::LastRun => {
            let recorded =
                binaries.iter().map(|binary| recorded(&binary.record("failed")).map(Rerun::These));
            recorded.collect::<io::Result<_>>()?
        }
        Failed::InJournals(place) => {
            let mut settled = settled_in(place)?;
            binaries
                .iter()
                .map(|it| Rerun::AllBut(settled.remove(&*it.id).unwrap_or_default()))
                .collect()
        }
    })
}

/// By binary, the tests that were left out on purpose or have a result, and that no run failed or missed.
fn settled_in(place: &Path) -> Result<HashMap<String, HashSet<String>>, Box<dyn Error>> {
    let journals = repeats::resolve(read::all(&[place.to_owned()])?.0).journals;
    if journals.is_empty() {
        return Err(format!("in --failed-in: there is no journal in {}", place.display()).into());
    }
    let (mut settled, mut open) = (left_out_by_all(&journals), Vec::new());
    let lost = lost_on_one_machine(&journals);
    for read::Journal { header, records, .. } in &journals {
        let good =
            records.iter().filter(|it| !it.result.last.outcome.is_failure() && !it.is_filtered);
        let good: HashSet<&str> = good.map(|record| &*record.name).collect();
        let others = header.tests.iter().filter(|name| !good.contains(name.as_str()));
        open.extend(others.map(|name| (&header.binary, name)));
        settled.entry(header.binary.clone()).or_default().extend(good.into_iter().map(Into::into));
    }
    for (binary, name) in open.into_iter().chain(lost) {
        settled.entry(binary.clone()).or_default().remove(name);
    }
    Ok(settled)
}

/// Two kinds of machine that ran the same shard each had a run, so neither's results fill the other's gap.
/// Gives binaries, each with a test.
fn lost_on_one_machine(journals: &[read::Journal]) -> Vec<(&String, &String)> {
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

/// What one run left out, another may have meant for a shard that has left no journal.
fn left_out_by_all(journals: &[read::Journal]) -> HashMap<String, HashSet<String>> {
    let mut runs = HashMap::<_, Vec<&[String]>>::new();
    for read::Journal { header, .. } in journals {
        let lists = runs.entry((&header.binary, header.shard.total, &header.digest)).or_default();
        lists.extend((header.shard.first == 1).then_some(&*header.left_out));
    }
    let mut common = HashMap::<String, HashSet<String>>::new();
    for ((binary, ..), mut lists) in runs {
        // Only the first shard has the list.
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

pub(super) struct LastFailures {
    path: PathBuf,
    recorded: HashSet<String>,
    /// They leave the file together, at the end, as each would cost a copy of it.
    mended: HashSet<String>,
}

fn recorded(path: &Path) -> io::Result<HashSet<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashSet::new()),
        text => Ok(text?.lines().map(str::to_owned).collect()),
    }
}

impl LastFailures {
    pub(super) fn recorder(binary: &Binary) -> Self {
        let path = binary.record("failed");
        Self { recorded: recorded(&path).unwrap_or_default(), mended: HashSet::new(), path }
    }
}

/// Under a lock, since nextest and CTest run many processes of one binary.
fn open(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    file.lock().map(|()| file)
}

fn remove(path: &Path, names: &HashSet<String>) -> io::Result<()> {
    let mut file = open(path)?;
    let text = io::read_to_string(&file)?;
    let others: String = text
        .split_inclusive('\n')
        .filter(|line| !names.contains(line.trim_end_matches('\n')))
        .collect();
    file.set_len(0)?;
    file.write_all(others.as_bytes())
}

// Nobody asked for this file, so a binary in a read-only place does without it.
impl Reporter for LastFailures {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let Event::Finished(instance, result) = event else { return Ok(()) };
        match result.last.outcome {
            Outcome::Failed { .. } if !self.recorded.contains(instance.name()) => {
                let line = format!("{}\n", instance.name());
                let _ = open(&self.path).and_then(|mut file| file.write_all(line.as_bytes()));
            }
            Outcome::Passed | Outcome::Xfailed { .. }
                if !self.recorded.is_empty() && !instance.spec.is_filtered =>
            {
                self.mended.extend(self.recorded.take(instance.name()));
                self.mended.extend(
                    instance.name_without_model().and_then(|name| self.recorded.take(&name)),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, _: &Summary, _: &mut Console) -> io::Result<()> {
        if !self.mended.is_empty() {
            let _ = remove(&self.path, &self.mended);
        }
        Ok(())
    }
}
