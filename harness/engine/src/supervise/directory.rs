//! Removes or keeps the tests' temporary directories. The supervisor does this, so that a test that
//! crashes cannot leak one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use regex::Regex;

use super::Suite;
use crate::environment::variable;
use crate::model::{BinaryId, ById, JobId, Outcome, SetId, Text};
use crate::options::Keep;
use crate::plan::Plan;
use crate::text::{after_path, file_stem, fixed_hash, wildcard};

/// The most dependency directories that are passed to one test.
const MOST_INPUTS: usize = 1000;

/// Decides whether and when each test directory is removed. The directory of a producer, a test
/// that others depend on, stays intact until those tests have ended.
pub(super) struct DirectoryKeeper<'a> {
    plan: &'a Plan,
    suites: &'a ById<BinaryId, Suite>,
    may_keep: bool,
    /// The directories of producers whose dependants have not all ended.
    held: HashMap<JobId, PathBuf>,
    /// For each dependency set, how many of the jobs that depend on it have not ended.
    waiting: ById<SetId, usize>,
    /// For each producer, how many of its sets still have such unfinished dependants.
    awaited: HashMap<JobId, usize>,
}

impl<'a> DirectoryKeeper<'a> {
    pub(super) fn new(plan: &'a Plan, suites: &'a ById<BinaryId, Suite>, may_keep: bool) -> Self {
        let selection = &plan.selection;
        let (mut waiting, mut awaited) =
            (ById::from(vec![0; selection.sets.len()]), HashMap::new());
        if !selection.sets.is_empty() {
            selection.after.iter().flatten().for_each(|&set| waiting[set] += 1);
        }
        for (_, members) in selection.sets.entries().filter(|&(set, _)| waiting[set] > 0) {
            members.iter().for_each(|&job| *awaited.entry(job).or_default() += 1);
        }
        Self { plan, suites, may_keep, held: HashMap::new(), waiting, awaited }
    }

    /// Returns the directories of the job's dependencies, each named as the job's `#[depends_on]`
    /// spells it.
    pub(super) fn inputs(&self, job: JobId) -> Vec<(String, PathBuf)> {
        let selection = &self.plan.selection;
        if (self.held.is_empty() && selection.produced.is_empty())
            || selection.after[job].is_empty()
        {
            return Vec::new();
        }
        let held = |other| Some((selection.instances[other].name(), self.held.get(&other)?));
        let earlier =
            selection.produced.iter().filter_map(|it| Some((&*it.name, it.directory.as_ref()?)));
        let declared = &selection.instances[job].spec.depends_on;
        let spellings = Vec::from_iter(declared.iter().map(|it| (it.name(), &it.path.text)));
        let spell = |(name, path): (&str, &PathBuf)| {
            let (rest, spelling) = spellings
                .iter()
                .find_map(|(whole, spelling)| Some((after_path(name, whole)?, spelling)))?;
            Some((format!("{spelling}{rest}"), path.clone()))
        };
        earlier
            .chain(selection.dependencies(job).filter_map(held))
            .filter_map(spell)
            .take(MOST_INPUTS)
            .collect()
    }

    /// Takes over the test directory of a finished attempt, and removes, holds or keeps it. Returns
    /// the path at which files will remain after the run, if any.
    pub(super) fn take(
        &mut self,
        job: JobId,
        directory: PathBuf,
        outcome: Option<&Outcome>,
    ) -> Option<PathBuf> {
        directory.symlink_metadata().ok()?;
        match outcome {
            Some(outcome) if outcome.is_failure() && self.keep(job) != Keep::Never => {
                Some(directory)
            }
            Some(Outcome::Passed) if self.awaited.contains_key(&job) => {
                let stays = self.keep(job) == Keep::Always || !self.preserved(job).is_empty();
                let place = stays.then(|| self.kept_path(job, &directory));
                self.held
                    .insert(job, directory)
                    .into_iter()
                    .for_each(|earlier| drop(prune(&earlier, &[])));
                place
            }
            _ => self.release(job, directory),
        }
    }

    /// Records that the job has its result, and releases the directories of producers that no other
    /// job waits for.
    pub(super) fn ended(&mut self, job: JobId) {
        let selection = &self.plan.selection;
        for &set in &selection.after[job] {
            self.waiting[set] -= 1;
            for &producer in
                selection.sets[set].iter().take(if self.waiting[set] == 0 { usize::MAX } else { 0 })
            {
                let sets = self.awaited.entry(producer).or_insert(1);
                *sets -= 1;
                if *sets == 0 {
                    self.awaited.remove(&producer);
                    self.held
                        .remove(&producer)
                        .into_iter()
                        .for_each(|path| drop(self.release(producer, path)));
                }
            }
        }
    }

    fn keep(&self, job: JobId) -> Keep {
        let binary = self.plan.selection.instances[job].binary;
        if self.may_keep { self.suites[binary].options.keep } else { Keep::Never }
    }

    fn preserved(&self, job: JobId) -> &[Text] {
        if self.may_keep { &self.plan.selection.instances[job].spec.preserve } else { &[] }
    }

    /// Returns the path for a directory that is kept. It is the same in every run, so that the next
    /// run replaces the directory.
    fn kept_path(&self, job: JobId, path: &Path) -> PathBuf {
        let instance = &self.plan.selection.instances[job];
        let binary = &self.suites[instance.binary].manifest.binary;
        let owner = format!(
            "{:?} {:?} {} {}",
            variable("USER"),
            binary.program.parent(),
            binary.id,
            instance.name()
        );
        path.with_file_name(format!(
            "hwtest-{}-kept-{:08x}",
            file_stem(instance.name()),
            fixed_hash(&owner)
        ))
    }

    /// Removes the files that are not to be kept, and returns the path of anything that is left.
    fn release(&self, job: JobId, path: PathBuf) -> Option<PathBuf> {
        let (is_whole, preserved) = (self.keep(job) == Keep::Always, self.preserved(job));
        if !is_whole {
            let components =
                |path: &Text| path.split('/').filter(|&part| part != ".").map(wildcard).collect();
            let patterns: Vec<Vec<Regex>> = preserved.iter().map(components).collect();
            let _ = prune(&path, &Vec::from_iter(patterns.iter().map(Vec::as_slice)));
        }
        if is_whole || !preserved.is_empty() {
            let place = self.kept_path(job, &path);
            let _ = prune(&place, &[]);
            if fs::rename(&path, &place).is_ok() {
                return Some(place);
            }
        }
        path.symlink_metadata().is_ok().then_some(path)
    }
}

impl Drop for DirectoryKeeper<'_> {
    fn drop(&mut self) {
        std::mem::take(&mut self.held)
            .into_iter()
            .for_each(|(job, path)| drop(self.release(job, path)));
    }
}

/// Removes `path` recursively, except for the relative paths that match `kept`. Each pattern has
/// one regex per path component. Symbolic links are removed, not followed.
pub(super) fn prune(path: &Path, kept: &[&[Regex]]) -> io::Result<()> {
    if kept.iter().any(|rest| rest.is_empty()) {
        return Ok(());
    }
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    if kept.is_empty() {
        return fs::remove_dir_all(path);
    }
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let within = kept.iter().filter(|pattern| pattern[0].is_match(&name)).map(|p| &p[1..]);
        prune(&entry.path(), &within.collect::<Vec<_>>())?;
    }
    match fs::remove_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        other => other,
    }
}
