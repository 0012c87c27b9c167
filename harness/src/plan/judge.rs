//! What becomes of each selected instance on this machine: it is settled now, or it is a job.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::spec::GpuSpec;
use super::{Case, Error, Instance, Selection};
use crate::cli::Isolation;
use crate::condition::Expr;
use crate::environment::Changes;
use crate::machine::{Device, Focus, Machine, ProbeError, Vendor, catalog};
use crate::outcome::{Failure, Outcome, Skip};
use crate::settings::Settings;

pub(crate) struct Plan {
    pub(crate) selection: Selection,
    /// One for each instance of the selection.
    pub(crate) courses: Vec<Course>,
    /// The distinct needs. Jobs with the same can share a worker.
    pub(crate) groups: Vec<Needs>,
}

pub(crate) enum Course {
    Settled(Outcome),
    Run(Job),
}

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) group: usize,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: u32,
    pub(crate) ranks: Option<u32>,
    xfails: Rc<[Xfail]>,
}

struct Xfail {
    reason: Option<&'static str>,
    /// The devices on which it applies; `None` is everywhere.
    on: Option<Vec<Device>>,
}

/// What a worker is started with, and holds for as long as it lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Needs {
    pub(crate) env: Changes,
    pub(crate) devices: Option<DeviceNeed>,
    pub(crate) locks: Vec<&'static str>,
    /// No other worker may live beside it.
    pub(crate) alone: bool,
    /// It runs one test only.
    pub(crate) isolated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeviceNeed {
    pub(crate) count: usize,
    pub(crate) shared: bool,
    /// The suitable devices of each vendor that has enough of them.
    pub(crate) pools: Vec<Vec<Device>>,
}

impl Job {
    /// The outcome to report for a failure on this lease, if one is expected there.
    pub(crate) fn expected_failure(&self, lease: &[Device]) -> Option<Outcome> {
        let applies = |xfail: &&Xfail| {
            xfail.on.as_ref().is_none_or(|on| lease.iter().any(|d| on.contains(d)))
        };
        let xfail = self.xfails.iter().rfind(applies)?;
        Some(Outcome::Xfailed { reason: xfail.reason.map(str::to_owned) })
    }
}

/// Why an instance does not become a job.
enum Stop {
    Settled(Outcome),
    Invalid(Error),
}

impl From<ProbeError> for Stop {
    fn from(error: ProbeError) -> Self {
        Self::Settled(Outcome::failed(Failure::Harness, error.to_string()))
    }
}

fn skip<T>(cause: Skip, reason: Option<String>) -> Result<T, Stop> {
    Err(Stop::Settled(Outcome::Skipped { cause, reason }))
}

impl Plan {
    pub(crate) fn new(
        selection: Selection,
        settings: &Settings,
        machine: &mut Machine,
    ) -> Result<Self, Error> {
        let mut judge = Judge { settings, machine, groups: Vec::new(), known: BTreeMap::new() };
        let mut courses: Vec<Course> = Vec::with_capacity(selection.instances.len());
        let mut last: Option<(&Instance, Job)> = None;
        for instance in &selection.instances {
            if let Some((like, job)) = &last
                && judge.is_alike(instance, like)
            {
                courses.push(Course::Run(job.clone()));
                continue;
            }
            courses.push(match judge.job(instance) {
                Ok(job) => Course::Run(last.insert((instance, job)).1.clone()),
                Err(Stop::Settled(outcome)) => Course::Settled(outcome),
                Err(Stop::Invalid(error)) => return Err(error),
            });
        }
        Ok(Self { selection, courses, groups: judge.groups })
    }

    pub(crate) fn job(&self, position: usize) -> Option<&Job> {
        match &self.courses[position] {
            Course::Run(job) => Some(job),
            Course::Settled(_) => None,
        }
    }
}

struct Judge<'a> {
    settings: &'a Settings,
    machine: &'a mut Machine,
    groups: Vec<Needs>,
    known: BTreeMap<Needs, usize>,
}

impl Judge<'_> {
    fn job(&mut self, instance: &Instance) -> Result<Job, Stop> {
        let spec = &*instance.spec;
        self.check_wanted(instance)?;
        if let Some(outcome) = &instance.settled {
            return Err(Stop::Settled(Outcome::clone(outcome)));
        }
        // The GPU comes first: without one, the facts of its software need no probing.
        let devices =
            spec.gpu.as_ref().map(|gpu| self.devices(gpu, spec.class.vendor())).transpose()?;
        for condition in &spec.requires {
            self.require(condition)?;
        }
        let mut ranks = None;
        if let Some(mpi) = spec.mpi {
            let has_mpi = catalog::condition("mpi").expect("`mpi` is a built-in fact");
            if !mpi.optional || self.holds(Some(&has_mpi))? {
                self.require(&has_mpi)?;
                ranks = Some(mpi.ranks);
            }
        }
        let mut xfails = Vec::new();
        for (when, reason) in &spec.xfails {
            xfails.extend(self.xfail(when.as_ref(), *reason, devices.as_ref())?);
        }
        let needs = Needs {
            env: self.environment(instance)?,
            devices,
            locks: spec.locks.clone(),
            alone: spec.alone,
            isolated: spec.isolated || self.settings.isolation == Isolation::Process,
        };
        let (timeout, retries) =
            (self.settings.timeout(spec.timeout), self.settings.retries(spec.retries));
        Ok(Job { group: self.group(needs), timeout, retries, ranks, xfails: xfails.into() })
    }

    /// Whether `instance` is sure to be the same job as `judged`, which saves judging it.
    fn is_alike(&self, instance: &Instance, judged: &Instance) -> bool {
        let same_variant = match (instance.variant, judged.variant) {
            (Some(ours), Some(theirs)) => std::ptr::eq(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let has_own_course = instance.settled.is_some()
            || matches!(instance.case, Case::Trial(_))
            || !self.settings.config.quarantine.is_empty();
        Rc::ptr_eq(&instance.spec, &judged.spec) && same_variant && !has_own_course
    }

    fn group(&mut self, needs: Needs) -> usize {
        *self.known.entry(needs).or_insert_with_key(|needs| {
            self.groups.push(needs.clone());
            self.groups.len() - 1
        })
    }

    fn check_wanted(&mut self, instance: &Instance) -> Result<(), Stop> {
        let Settings { flags, config, nextest, .. } = self.settings;
        let ignore_reason = || instance.spec.ignore_reason.map(str::to_owned);
        if flags.bench && !flags.test {
            return skip(Skip::Ignored, ignore_reason());
        }
        // nextest lists with `--ignored` to learn which tests would skip without it.
        if flags.include_ignored || (flags.ignored && !(*nextest && flags.list)) {
            return Ok(());
        }
        if instance.is_ignored() {
            return skip(Skip::Ignored, ignore_reason());
        }
        for entry in &config.quarantine {
            if entry.matches(&instance.name) {
                let when = config.condition(entry).map_err(|error| Stop::Invalid(error.into()))?;
                if self.holds(when.as_ref())? {
                    return skip(Skip::Quarantined, Some(format!("quarantined: {}", entry.reason)));
                }
            }
        }
        Ok(())
    }

    fn holds(&mut self, when: Option<&Expr>) -> Result<bool, ProbeError> {
        when.map_or(Ok(true), |when| self.machine.holds(when, Focus::Visible))
    }

    fn require(&mut self, condition: &Expr) -> Result<(), Stop> {
        match self.machine.unmet(condition)? {
            None => Ok(()),
            reason => skip(Skip::Unable, reason),
        }
    }

    fn those_where(&mut self, when: &Expr, devices: &[Device]) -> Result<Vec<Device>, ProbeError> {
        let mut matching = Vec::new();
        for device in devices {
            if self.machine.holds(when, Focus::On(std::slice::from_ref(device)))? {
                matching.push(device.clone());
            }
        }
        Ok(matching)
    }

    fn devices(&mut self, gpu: &GpuSpec, vendor: Option<Vendor>) -> Result<DeviceNeed, Stop> {
        let mut visible = self.machine.devices(vendor)?;
        visible.retain(|device| gpu.count == 1 || !device.is_mig());
        let suitable = match &gpu.when {
            Some(when) => self.those_where(when, &visible)?,
            None => visible.clone(),
        };
        let by_vendor = || suitable.chunk_by(|a, b| a.vendor == b.vendor);
        let pools: Vec<_> =
            by_vendor().filter(|pool| pool.len() >= gpu.count).map(Vec::from).collect();
        if !pools.is_empty() {
            return Ok(DeviceNeed { count: gpu.count, shared: gpu.shared, pools });
        }

        let mut wanted =
            if gpu.count == 1 { "a GPU".to_owned() } else { format!("{} GPUs", gpu.count) };
        wanted.extend(vendor.map(|vendor| format!(" from {vendor}")));
        wanted.extend(gpu.when.as_ref().map(|when| format!(" with {when}")));
        let found = match (by_vendor().map(<[_]>::len).max(), &gpu.when) {
            (Some(most), _) if most < suitable.len() => format!("{most} of one vendor"),
            (Some(most), _) => most.to_string(),
            (None, Some(when)) if !visible.is_empty() => {
                self.machine.found(when, Focus::On(&visible))?
            }
            (None, _) => "none".to_owned(),
        };
        skip(Skip::Unable, Some(format!("needs {wanted}, found {found}")))
    }

    fn environment(&mut self, instance: &Instance) -> Result<Changes, ProbeError> {
        let mut env = Changes::default();
        for (changes, when) in &instance.spec.env {
            if self.holds(when.as_ref())? {
                env.extend(changes.iter().copied());
            }
        }
        if let Some(variant) = instance.variant {
            env.extend(variant.changes.iter().copied());
        }
        Ok(env)
    }

    fn xfail(
        &mut self,
        when: Option<&Expr>,
        reason: Option<&'static str>,
        devices: Option<&DeviceNeed>,
    ) -> Result<Option<Xfail>, ProbeError> {
        Ok(match when.zip(devices) {
            Some((when, need)) => {
                Some(Xfail { reason, on: Some(self.those_where(when, &need.pools.concat())?) })
            }
            None => self.holds(when)?.then_some(Xfail { reason, on: None }),
        })
    }
}
