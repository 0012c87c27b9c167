//! What becomes of each selected instance on this machine: it is settled now, or it is a job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::conditions::{Judge, Stop, Subject, pattern, skip};
use super::{Error, Selection};
use crate::condition::Expr;
use crate::machine::{Focus, Machine};
use crate::model::{
    self, Binary, BinaryId, ById, Case, Device, Foreign, GroupId, Instance, JobId, Manifest, Needs,
    Outcome, Skip, Text, Wrapper,
};
use crate::options::{BinaryOptions, Coverage, Ignoring, Isolation};

pub struct Plan {
    pub selection: Selection,
    pub(crate) jobs: ById<JobId, Planned>,
    /// The distinct needs. Jobs with the same can share a worker.
    pub groups: ById<GroupId, Needs>,
}

pub(crate) enum Planned {
    /// Its outcome is known without running it.
    Settled(Outcome),
    Run(Job),
}

#[derive(Clone)]
pub(crate) struct Job {
    pub group: GroupId,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: u32,
    pub(crate) ranks: Option<u32>,
    xfails: Arc<[Xfail]>,
}

#[derive(Default)]
pub(crate) struct Xfail {
    pub reason: Option<Text>,
    pub matches: Option<Regex>,
    pub(crate) may_pass: bool,
    /// The devices on which it applies; `None` is everywhere.
    pub on: Option<Vec<Device>>,
}

impl Job {
    /// Those that apply on this lease, with the nearest last.
    pub(crate) fn xfails(&self, lease: &[Device]) -> Vec<&Xfail> {
        let applies = |xfail: &&Xfail| {
            xfail.on.as_ref().is_none_or(|on| lease.iter().any(|d| on.contains(d)))
        };
        self.xfails.iter().filter(applies).collect()
    }

    /// Those of `devices` on which it is expected to fare otherwise than on the lease.
    pub(crate) fn unlike(&self, lease: &[Device], mut devices: Vec<Device>) -> Vec<Device> {
        let differ = |a: &Device, b: &Device| {
            self.xfails
                .iter()
                .flat_map(|xfail| &xfail.on)
                .any(|on| on.contains(a) != on.contains(b))
        };
        devices.retain(|device| lease.iter().all(|own| differ(own, device)));
        devices
    }
}

impl Plan {
    /// A plan with no jobs yet. Call `add` for each binary, in their order.
    pub fn new(selection: Selection) -> Self {
        Self { selection, jobs: ById::default(), groups: ById::default() }
    }

    pub fn add(
        &mut self,
        id: BinaryId,
        manifest: &Manifest,
        options: &BinaryOptions,
        machine: &mut Machine,
    ) -> Result<(), Error> {
        let (binary, judge) = (&manifest.binary, Judge::new(manifest, &options.config, machine));
        let mut planner =
            Planner { binary, options, judge, groups: &mut self.groups, known: BTreeMap::new() };
        let mut last: Option<(&Instance, Job)> = None;
        for (_, instance) in self.selection.jobs_of(id) {
            if let Some((like, job)) = &last
                && planner.is_alike(instance, like, job)
            {
                self.jobs.push(Planned::Run(job.clone()));
                continue;
            }
            self.jobs.push(match planner.job(instance) {
                Ok(job) => Planned::Run(last.insert((instance, job)).1.clone()),
                Err(Stop::Settled(outcome)) => Planned::Settled(outcome),
                Err(Stop::Invalid(error)) => return Err(error),
            });
        }
        Ok(())
    }

    /// These jobs in this order, each after all that it depends on. Gives also what each is in this plan.
    pub(crate) fn sequence(&self, jobs: &[JobId]) -> (Self, ById<JobId, JobId>) {
        let (mut sequence, mut originals) = (Self::new(Selection::default()), ById::default());
        sequence.groups = self.groups.clone();
        let mut added = BTreeMap::new();
        let mut unvisited = Vec::from_iter(jobs.iter().rev().copied());
        while let Some(&job) = unvisited.last() {
            let unadded = Vec::from_iter(
                self.selection.dependencies(job).filter(|it| !added.contains_key(it)),
            );
            if !unadded.is_empty() {
                unvisited.extend(unadded.into_iter().rev());
                continue;
            }
            unvisited.pop();
            if added.contains_key(&job) {
                continue;
            }
            let Self { selection, jobs, .. } = &mut sequence;
            let awaited = selection
                .sets
                .push(self.selection.dependencies(job).map(|it| added[&it]).collect());
            selection.after.push(vec![awaited]);
            selection.instances.push(Arc::clone(&self.selection.instances[job]));
            jobs.push(match &self.jobs[job] {
                Planned::Run(job) => Planned::Run(Job { retries: 0, ..job.clone() }),
                Planned::Settled(outcome) => Planned::Settled(outcome.clone()),
            });
            added.insert(job, originals.push(job));
        }
        (sequence, originals)
    }

    pub(crate) fn job(&self, job: JobId) -> Option<&Job> {
        match &self.jobs[job] {
            Planned::Run(job) => Some(job),
            Planned::Settled(_) => None,
        }
    }
}

struct Planner<'a> {
    binary: &'a Binary,
    options: &'a BinaryOptions,
    judge: Judge<'a>,
    groups: &'a mut ById<GroupId, Needs>,
    known: BTreeMap<Needs, GroupId>,
}

impl Planner<'_> {
    fn job(&mut self, instance: &Instance) -> Result<Job, Stop> {
        let spec = &*instance.spec;
        self.check_wanted(instance)?;
        if let Some(outcome) = &instance.settled {
            return Err(Stop::Settled(Outcome::clone(outcome)));
        }
        let subject = &self.judge.subject(instance)?;
        // The GPU comes first: without one, the facts of its software need no probing.
        let mut devices =
            spec.gpu.as_ref().map(|gpu| self.judge.devices(subject, gpu)).transpose()?;
        for quoted in &spec.requires {
            let suitable = devices.as_ref().map(|need| need.pools.concat());
            let asked = self.judge.ask(subject, quoted, suitable.as_deref())?;
            match &mut devices {
                Some(need) if asked.expr.mentions("env") => {
                    self.judge.narrow(subject, &asked, need)?
                }
                _ => self.require(&asked.expr, asked.focus(subject))?,
            }
        }
        let suitable = devices.as_ref().map(|need| need.pools.concat());
        let suitable = suitable.as_deref();
        let mut ranks = None;
        if let Some(mpi) = &spec.mpi {
            let has_mpi =
                self.judge.machine.catalog().condition("mpi").expect("`mpi` is a built-in fact");
            if !mpi.optional || self.judge.machine.holds(&has_mpi, Focus::default())? {
                self.require(&has_mpi, Focus::default())?;
                ranks = Some(mpi.ranks[0]);
            }
        }
        let mut xfails = Vec::new();
        for xfail in &spec.xfails {
            xfails.extend(self.xfail(subject, xfail, suitable)?);
        }
        let overrides = self.judge.overrides(subject, suitable)?;
        let last_first = || overrides.iter().rev();
        let words = self
            .options
            .wrapper
            .as_ref()
            .or(last_first().find_map(|it| Some(&it.wrap.as_ref()?.0)));
        let wrapper = self.wrapper(words.unwrap_or(&spec.wrapper), ranks.is_some());
        let env = self.judge.environment(subject, &overrides)?;
        self.judge.machine.check_mask(suitable.unwrap_or_default(), &env)?;
        let retries = last_first().find_map(|it| it.retries).or(spec.retries);
        let retries = retries.unwrap_or(self.options.retries);
        // A crash that leaves the run green must not erase the coverage of the tests before it.
        let may_erase_coverage = match self.options.coverage {
            _ if self.binary.foreign().is_some() => false,
            Some(Coverage::OfAllProcesses) => !xfails.is_empty() || retries > 0,
            Some(Coverage::OfHost) => !xfails.is_empty(),
            None => false,
        };
        let isolated = spec.isolated
            || self.options.isolation == Isolation::Process
            || wrapper.is_some()
            || may_erase_coverage;
        let (foreign, threads) = (self.binary.foreign(), self.options.threads);
        let needs = Needs {
            binary: instance.binary,
            env,
            devices,
            locks: spec.locks.clone(),
            alone: spec.alone,
            takes_turns: self.takes_turns(instance),
            // Another harness's tests may count on a static lock, which does not hold between processes.
            most_of_binary: foreign
                .filter(|_| self.options.isolation != Isolation::Process)
                .map(|_| 1)
                .or(threads),
            batch_threads: threads
                .filter(|_| foreign == Some(Foreign::Libtest { has_runner: false }) && !isolated),
            has_ranks: ranks.is_some(),
            isolated,
            wrapper,
            is_captured: xfails.iter().any(|xfail| xfail.matches.is_some()),
        };
        let timeout = last_first().find_map(|it| Some(it.timeout?.0)).or(spec.timeout);
        Ok(Job {
            group: self.group(needs),
            timeout: self.options.limits.of(timeout),
            retries,
            ranks,
            xfails: xfails.into(),
        })
    }

    fn wrapper(&self, words: &[Text], has_ranks: bool) -> Option<Wrapper> {
        let foreign = self.binary.foreign();
        // There it would wrap the compiler.
        let wraps = !words.is_empty() && foreign != Some(Foreign::Doctests);
        wraps.then(|| Wrapper { words: words.into(), on_children: has_ranks || foreign.is_some() })
    }

    /// Whether `instance` is sure to be the same job as `planned`, which saves planning it.
    fn is_alike(&self, instance: &Instance, planned: &Instance, job: &Job) -> bool {
        let same_variant = match (&instance.variant, &planned.variant) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let may_differ = instance.settled.is_some()
            || matches!(instance.case, Case::Trial(_))
            || !self.options.config.quarantine.is_empty()
            || !self.options.config.overrides.is_empty();
        Arc::ptr_eq(&instance.spec, &planned.spec)
            && same_variant
            && instance.placement == planned.placement
            && self.takes_turns(instance) == self.groups[job.group].takes_turns
            && !may_differ
            && !instance.spec.conditions().any(|condition| condition.text.contains("param"))
    }

    fn takes_turns(&self, instance: &Instance) -> bool {
        self.options.turns.has_tests_of(&instance.place.file)
    }

    fn group(&mut self, needs: Needs) -> GroupId {
        *self.known.entry(needs).or_insert_with_key(|needs| self.groups.push(needs.clone()))
    }

    fn check_wanted(&mut self, instance: &Instance) -> Result<(), Stop> {
        let BinaryOptions { ignoring, config, .. } = self.options;
        if *ignoring == Ignoring::Nothing {
            return Ok(());
        }
        if (*ignoring == Ignoring::Tests && !instance.spec.is_bench) || instance.is_ignored() {
            return skip(Skip::Ignored, instance.spec.ignore_reason.as_deref().map(str::to_owned));
        }
        for entry in config.quarantine.iter().filter(|entry| entry.matches(&instance.id)) {
            if let Some(when) = &entry.when {
                let subject = self.judge.subject(instance)?;
                let when = config
                    .condition(when, |text| self.judge.parse(&subject, text))
                    .map_err(Error::from)?;
                if !self.judge.machine.holds(&when, subject.focus())? {
                    continue;
                }
            }
            return skip(Skip::Quarantined, Some(format!("quarantined: {}", entry.reason)));
        }
        Ok(())
    }

    fn require(&mut self, condition: &Expr, focus: Focus) -> Result<(), Stop> {
        match self.judge.machine.unmet(condition, focus)? {
            None => Ok(()),
            reason => skip(Skip::Unable, reason),
        }
    }

    fn xfail(
        &mut self,
        subject: &Subject,
        xfail: &model::Xfail,
        suitable: Option<&[Device]>,
    ) -> Result<Option<Xfail>, Stop> {
        let when =
            xfail.when.as_ref().map(|when| self.judge.ask(subject, when, suitable)).transpose()?;
        let on = match (&when, suitable) {
            (Some(when), Some(devices)) => Some(self.judge.those_where(subject, when, devices)?),
            (Some(when), None) if !self.judge.machine.holds(&when.expr, when.focus(subject))? => {
                return Ok(None);
            }
            _ => None,
        };
        let matches = xfail.matches.as_ref().map(pattern).transpose()?;
        Ok(Some(Xfail { reason: xfail.reason.clone(), matches, may_pass: xfail.may_pass, on }))
    }
}
