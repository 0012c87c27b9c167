//! What becomes of each selected instance on this machine: it is settled now, or it is a job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Error, Selection, overrides};
use crate::condition::Expr;
use crate::environment::Changes;
use crate::machine::{Catalog, Focus, Machine, ProbeError};
use crate::model::{
    self, Binary, BinaryId, ById, Case, Device, DeviceNeed, Failure, Foreign, Gpu, GroupId,
    Instance, JobId, Lock, Needs, Outcome, Quoted, Skip, Text, Vendor, Wrapper,
};
use crate::options::{BinaryOptions, Ignoring, Isolation, Override};

pub(crate) struct Plan {
    pub(crate) selection: Selection,
    pub(crate) jobs: ById<JobId, Planned>,
    /// The distinct needs. Jobs with the same can share a worker.
    pub(crate) groups: ById<GroupId, Needs>,
}

pub(crate) enum Planned {
    /// Its outcome is known without running it.
    Settled(Outcome),
    Run(Job),
}

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) group: GroupId,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: u32,
    pub(crate) ranks: Option<u32>,
    xfails: Arc<[Xfail]>,
}

pub(crate) struct Xfail {
    pub(crate) reason: Option<Text>,
    /// The devices on which it applies; `None` is everywhere.
    on: Option<Vec<Device>>,
}

impl Job {
    /// The `#[xfail]` that applies on this lease.
    pub(crate) fn xfail(&self, lease: &[Device]) -> Option<&Xfail> {
        let applies = |xfail: &&Xfail| {
            xfail.on.as_ref().is_none_or(|on| lease.iter().any(|d| on.contains(d)))
        };
        self.xfails.iter().rfind(applies)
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

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

pub(super) fn condition(catalog: &Catalog, Quoted { text, place }: &Quoted) -> Result<Expr, Error> {
    catalog.condition(text).map_err(|mistake| Error::Condition { place: place.clone(), mistake })
}

fn skip<T>(cause: Skip, reason: Option<String>) -> Result<T, Stop> {
    Err(Stop::Settled(Outcome::Skipped { cause, reason }))
}

impl Plan {
    /// A plan with no jobs yet. Call `add` for each binary, in their order.
    pub(crate) fn new(selection: Selection) -> Self {
        Self { selection, jobs: ById::default(), groups: ById::default() }
    }

    pub(crate) fn add(
        &mut self,
        id: BinaryId,
        binary: &Binary,
        options: &BinaryOptions,
        machine: &mut Machine,
    ) -> Result<(), Error> {
        let mut planner =
            Planner { binary, options, machine, groups: &mut self.groups, known: BTreeMap::new() };
        let mut last: Option<(&Instance, Job)> = None;
        for (_, instance) in self.selection.jobs_of(id) {
            if let Some((like, job)) = &last
                && planner.is_alike(instance, like)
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
    machine: &'a mut Machine,
    groups: &'a mut ById<GroupId, Needs>,
    known: BTreeMap<Needs, GroupId>,
}

impl<'a> Planner<'a> {
    fn job(&mut self, instance: &Instance) -> Result<Job, Stop> {
        let spec = &*instance.spec;
        self.check_wanted(instance)?;
        if let Some(outcome) = &instance.settled {
            return Err(Stop::Settled(Outcome::clone(outcome)));
        }
        // The GPU comes first: without one, the facts of its software need no probing.
        let devices =
            spec.gpu.as_ref().map(|gpu| self.devices(gpu, spec.class.vendor())).transpose()?;
        for quoted in &spec.requires {
            self.require(&self.parse(quoted)?)?;
        }
        let mut ranks = None;
        if let Some(mpi) = spec.mpi {
            let has_mpi =
                self.machine.catalog().condition("mpi").expect("`mpi` is a built-in fact");
            if !mpi.optional || self.machine.holds(&has_mpi, Focus::Visible)? {
                self.require(&has_mpi)?;
                ranks = Some(mpi.ranks);
            }
        }
        let mut xfails = Vec::new();
        for xfail in &spec.xfails {
            xfails.extend(self.xfail(xfail, devices.as_ref())?);
        }
        let overrides = self.overrides(instance, devices.as_ref())?;
        let last_first = || overrides.iter().rev();
        let words = self
            .options
            .wrapper
            .as_ref()
            .or(last_first().find_map(|it| Some(&it.wrap.as_ref()?.0)));
        let wrapper = self.wrapper(words.unwrap_or(&spec.wrapper), ranks.is_some());
        let serial = self
            .options
            .is_serial
            .then(|| Lock { name: self.binary.id.to_string().into(), shared: false });
        let needs = Needs {
            binary: instance.binary,
            env: self.environment(instance, &overrides)?,
            devices,
            locks: spec.locks.iter().cloned().chain(serial).collect(),
            alone: spec.alone,
            isolated: spec.isolated
                || self.options.isolation == Isolation::Process
                || wrapper.is_some(),
            wrapper,
        };
        let timeout = last_first().find_map(|it| Some(it.timeout?.0)).or(spec.timeout);
        let retries = last_first().find_map(|it| it.retries).or(spec.retries);
        Ok(Job {
            group: self.group(needs),
            timeout: self.options.limits.of(timeout),
            retries: retries.unwrap_or(self.options.retries),
            ranks,
            xfails: xfails.into(),
        })
    }

    /// For a test on a GPU, `when` is about the devices that it may get.
    fn overrides(
        &mut self,
        instance: &Instance,
        devices: Option<&DeviceNeed>,
    ) -> Result<Vec<&'a Override>, Stop> {
        let config = &*self.options.config;
        let suitable = devices.map(|need| need.pools.concat());
        let mut applying = Vec::new();
        for entry in overrides(instance, config) {
            let when = config
                .condition(entry.when.as_ref(), |text| self.machine.catalog().condition(text));
            let focus = suitable.as_deref().map_or(Focus::Visible, Focus::On);
            if when
                .map_err(Error::from)?
                .map_or(Ok(true), |when| self.machine.holds(&when, focus))?
            {
                applying.push(entry);
            }
        }
        Ok(applying)
    }

    fn wrapper(&self, words: &[Text], has_ranks: bool) -> Option<Wrapper> {
        let foreign = self.binary.foreign();
        // There it would wrap the compiler.
        let wraps = !words.is_empty() && foreign != Some(Foreign::Doctests);
        wraps.then(|| Wrapper { words: words.into(), on_children: has_ranks || foreign.is_some() })
    }

    /// Whether `instance` is sure to be the same job as `planned`, which saves planning it.
    fn is_alike(&self, instance: &Instance, planned: &Instance) -> bool {
        let same_variant = match (&instance.variant, &planned.variant) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let may_differ = instance.settled.is_some()
            || matches!(instance.case, Case::Trial(_))
            || !self.options.config.quarantine.is_empty()
            || !self.options.config.overrides.is_empty();
        Arc::ptr_eq(&instance.spec, &planned.spec) && same_variant && !may_differ
    }

    fn group(&mut self, needs: Needs) -> GroupId {
        *self.known.entry(needs).or_insert_with_key(|needs| self.groups.push(needs.clone()))
    }

    fn parse(&self, quoted: &Quoted) -> Result<Expr, Error> {
        condition(self.machine.catalog(), quoted)
    }

    fn check_wanted(&mut self, instance: &Instance) -> Result<(), Stop> {
        let BinaryOptions { ignoring, config, .. } = self.options;
        if *ignoring == Ignoring::Nothing {
            return Ok(());
        }
        if (*ignoring == Ignoring::Tests && !instance.spec.is_bench) || instance.is_ignored() {
            return skip(Skip::Ignored, instance.spec.ignore_reason.as_deref().map(str::to_owned));
        }
        for entry in &config.quarantine {
            if entry.matches(instance.name()) {
                let when = config
                    .condition(entry.when.as_ref(), |text| self.machine.catalog().condition(text));
                let when = when.map_err(Error::from)?;
                if when.map_or(Ok(true), |when| self.machine.holds(&when, Focus::Visible))? {
                    return skip(Skip::Quarantined, Some(format!("quarantined: {}", entry.reason)));
                }
            }
        }
        Ok(())
    }

    fn holds(&mut self, when: Option<&Quoted>) -> Result<bool, Stop> {
        let Some(when) = when else { return Ok(true) };
        Ok(self.machine.holds(&self.parse(when)?, Focus::Visible)?)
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

    fn devices(&mut self, gpu: &Gpu, vendor: Option<Vendor>) -> Result<DeviceNeed, Stop> {
        let mut visible = self.machine.devices(vendor)?;
        visible.retain(|device| gpu.count == 1 || !device.is_mig());
        let when = gpu.when.as_ref().map(|when| self.parse(when)).transpose()?;
        let suitable = match &when {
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
        wanted.extend(when.as_ref().map(|when| format!(" with {when}")));
        let found = match (by_vendor().map(<[_]>::len).max(), &when) {
            (Some(most), _) if most < suitable.len() => format!("{most} of one vendor"),
            (Some(most), _) => most.to_string(),
            (None, Some(when)) if !visible.is_empty() => {
                self.machine.found(when, Focus::On(&visible))?
            }
            (None, _) => "none".to_owned(),
        };
        skip(Skip::Unable, Some(format!("needs {wanted}, found {found}")))
    }

    fn environment(
        &mut self,
        instance: &Instance,
        overrides: &[&Override],
    ) -> Result<Changes, Stop> {
        let mut env = Changes::default();
        for model::Env { changes, when } in &instance.spec.env {
            if self.holds(when.as_ref())? {
                env.extend(changes.iter());
            }
        }
        overrides.iter().for_each(|entry| env.extend(entry.environment().iter()));
        if let Some(variant) = &instance.variant {
            env.extend(variant.changes.iter());
        }
        Ok(env)
    }

    fn xfail(
        &mut self,
        xfail: &model::Xfail,
        devices: Option<&DeviceNeed>,
    ) -> Result<Option<Xfail>, Stop> {
        let (when, reason) = (xfail.when.as_ref(), xfail.reason.clone());
        Ok(match when.zip(devices) {
            Some((when, need)) => {
                let on = self.those_where(&self.parse(when)?, &need.pools.concat())?;
                Some(Xfail { reason, on: Some(on) })
            }
            None => self.holds(when)?.then_some(Xfail { reason, on: None }),
        })
    }
}
