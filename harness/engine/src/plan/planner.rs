//! From one instance's attributes to its job, or to the outcome that it has without running. It makes no difference here
//! whether an attribute is from the source or from an entry.

use std::collections::{BTreeMap, HashMap};
use std::slice;
use std::sync::Arc;

use super::conditions::{Judge, Stop, Subject, budget, pattern, skip};
use super::devices::enough;
use super::{Job, Xfail};
use crate::machine::Focus;
use crate::model::{
    self, Attribute, Binary, ById, Device, DeviceNeed, Foreign, Given, Gpu, GroupId, Instance,
    Needs, Outcome, Placement, Reach, Share, Skip, Spec, Text, Variant,
};
use crate::options::{BinaryOptions, Coverage, Ignoring, Isolation};
use crate::pattern::Pattern;

pub(super) struct Planner<'a> {
    binary: &'a Binary,
    options: &'a BinaryOptions,
    pub(super) judge: Judge<'a>,
    groups: &'a mut ById<GroupId, Needs>,
    group_ids: BTreeMap<Needs, GroupId>,
    patterns: HashMap<Text, Arc<Pattern>>,
    /// The jobs so far. Most instances are like the one before them, and comparing is quicker than hashing.
    jobs: HashMap<Likeness<'a>, Arc<Job>>,
    last: Option<(Likeness<'a>, Arc<Job>)>,
}

/// Instances that agree in this have the same job, unless a condition asks about their parameters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Likeness<'a> {
    spec: *const Spec,
    variant: Option<*const Variant>,
    placement: Option<&'a Placement>,
    takes_turns: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        binary: &'a Binary,
        options: &'a BinaryOptions,
        judge: Judge<'a>,
        groups: &'a mut ById<GroupId, Needs>,
    ) -> Self {
        let (group_ids, patterns, jobs) = Default::default();
        Self { binary, options, judge, groups, group_ids, patterns, jobs, last: None }
    }

    pub(super) fn job(&mut self, instance: &'a Instance) -> Result<Arc<Job>, Stop> {
        let ignoring = self.options.ignoring;
        if ignoring != Ignoring::Nothing
            && (instance.is_ignored() || (ignoring == Ignoring::Tests && !instance.spec.is_bench))
        {
            return skip(Skip::Ignored, instance.spec.ignore_reason.as_deref().map(str::to_owned));
        }
        if let Some(outcome) = &instance.settled {
            self.check_quarantine(instance)?;
            return Err(Stop::Settled(Outcome::clone(outcome)));
        }
        let likeness = Likeness {
            spec: Arc::as_ptr(&instance.spec),
            variant: instance.variant.as_ref().map(Arc::as_ptr),
            placement: instance.placement.as_ref(),
            takes_turns: self.options.turns.has_tests_of(&instance.place.file),
        };
        if let Some((last, job)) = &self.last
            && *last == likeness
        {
            return Ok(Arc::clone(job));
        }
        if let Some(job) = self.jobs.get(&likeness) {
            return Ok(Arc::clone(&self.last.insert((likeness, Arc::clone(job))).1));
        }
        let job = Arc::new(self.plan(instance, likeness.takes_turns)?);
        if !instance.spec.conditions().any(|condition| condition.text.contains("param")) {
            self.jobs.insert(likeness, Arc::clone(&job));
        }
        Ok(job)
    }

    fn plan(&mut self, instance: &Instance, takes_turns: bool) -> Result<Job, Stop> {
        self.check_quarantine(instance)?;
        let subject = &self.judge.subject(instance)?;
        // The GPU comes first: without one, the facts of its software need no probing.
        let devices =
            instance.spec.gpu.as_ref().map(|gpu| self.devices(subject, gpu)).transpose()?;
        if devices.is_none() {
            for given in &instance.spec.given {
                self.check_requirement(subject, given, None)?;
            }
        }
        let mut job = Job { ranks: self.ranks(instance)?, ..Job::default() };
        let mut needs = Needs { binary: instance.binary, devices, takes_turns, ..Needs::default() };
        let suitable = needs.devices.is_some().then(|| needs.suitable());
        self.apply_attributes(subject, suitable.as_deref(), &mut needs, &mut job)?;
        needs.env = self.judge.environment(subject, suitable.as_deref())?;
        if let Some(suitable) = &suitable {
            self.judge.machine.check_mask(suitable, &needs.env.edits(suitable))?;
        }
        self.apply_options(&mut needs, &job);
        job.group =
            *self.group_ids.entry(needs).or_insert_with_key(|it| self.groups.push(it.clone()));
        Ok(job)
    }

    fn quarantines<'s>(
        &self,
        spec: &'s Spec,
    ) -> impl Iterator<Item = (&'s Given, Outcome)> + use<'s> {
        let are_obeyed = self.options.ignoring != Ignoring::Nothing;
        spec.given.iter().filter_map(move |given| match &given.attribute {
            Attribute::Quarantine { reason } if are_obeyed => {
                let reason = Some(format!("quarantined: {reason}"));
                Some((given, Outcome::Skipped { cause: Skip::Quarantined, reason }))
            }
            _ => None,
        })
    }

    /// Stops at a quarantine that holds whatever the lease.
    fn check_quarantine(&mut self, instance: &Instance) -> Result<(), Stop> {
        for (given, outcome) in self.quarantines(&instance.spec) {
            if given.when.is_none() || {
                let subject = self.judge.subject(instance)?;
                self.judge.applies(&subject, given, None)?
            } {
                return Err(Stop::Settled(outcome));
            }
        }
        Ok(())
    }

    /// Stops if the attribute is a requirement that the instance does not meet on this device, or without one.
    fn check_requirement(
        &mut self,
        subject: &Subject,
        given: &Given,
        device: Option<&Device>,
    ) -> Result<(), Stop> {
        let Attribute::Requires { condition, reason } = &given.attribute else { return Ok(()) };
        if !self.judge.applies(subject, given, device)? {
            return Ok(());
        }
        let (expr, lease) =
            (&self.judge.requirement(subject, condition)?.expr, device.map(slice::from_ref));
        match (
            self.judge
                .on_lease(subject, lease, expr, |machine, focus| machine.unmet(expr, focus))?,
            reason,
        ) {
            (None, _) => Ok(()),
            (Some(unmet), Some(reason)) => skip(Skip::Unable, Some(format!("{unmet}: {reason}"))),
            (unmet, None) => skip(Skip::Unable, unmet),
        }
    }

    /// Stops if the instance would skip on this device.
    fn check_device(&mut self, subject: &Subject, device: &Device) -> Result<(), Stop> {
        let spec = &subject.instance.spec;
        for (given, outcome) in self.quarantines(spec) {
            if self.judge.applies(subject, given, Some(device))? {
                return Err(Stop::Settled(outcome));
            }
        }
        spec.given.iter().try_for_each(|given| self.check_requirement(subject, given, Some(device)))
    }

    /// The instance keeps off the devices on which it would skip, and skips only if too few are left.
    fn devices(&mut self, subject: &Subject, gpu: &Gpu) -> Result<DeviceNeed, Stop> {
        let (mut left, mut skips) = (Vec::new(), Vec::new());
        for device in self.judge.suitable(subject, gpu)? {
            match self.check_device(subject, &device) {
                Ok(()) => left.push(device),
                Err(Stop::Settled(outcome @ Outcome::Skipped { .. })) => skips.push(outcome),
                Err(stop) => return Err(stop),
            }
        }
        let Some((count, pools)) = enough(&left, gpu.count) else {
            let is_unable =
                |it: &Outcome| matches!(it, Outcome::Skipped { cause: Skip::Unable, .. });
            let why = skips.into_iter().min_by_key(is_unable).expect("there were enough devices");
            return Err(Stop::Settled(why));
        };
        let memory = gpu.memory.as_ref().map(budget).transpose()?;
        let share = Share {
            memory: memory.unwrap_or(0),
            most_tests: self.options.config.tests_per_device(),
        };
        Ok(DeviceNeed { count, share: (gpu.shared || memory.is_some()).then_some(share), pools })
    }

    fn ranks(&mut self, instance: &Instance) -> Result<Option<u32>, Stop> {
        let Some(mpi) = &instance.spec.mpi else { return Ok(None) };
        let machine = &mut self.judge.machine;
        let has_mpi = machine.catalog().condition("mpi").expect("`mpi` is a built-in fact");
        match machine.unmet(&has_mpi, Focus::default())? {
            None => Ok(Some(mpi.ranks[0])),
            Some(_) if mpi.optional => Ok(None),
            unmet => skip(Skip::Unable, unmet),
        }
    }

    /// Threads, locks and a process of its own are taken together with the lease. So a test takes them if it would need
    /// them on any suitable device.
    fn apply_attributes(
        &mut self,
        subject: &Subject,
        suitable: Option<&[Device]>,
        needs: &mut Needs,
        job: &mut Job,
    ) -> Result<(), Stop> {
        let BinaryOptions { limits, retries, .. } = self.options;
        // An agreement reads files: that cannot hang, and would give the same again.
        if !subject.instance.is_agreement() {
            job.timeouts.set(Reach::AnyLease, limits.of(None));
            job.retries.set(Reach::AnyLease, *retries);
        }
        let mut threads = 1;
        for (position, given) in subject.instance.spec.given.iter().enumerate() {
            let reach = match (&given.attribute, &subject.instance.spec.gpu) {
                (Attribute::Quarantine { .. }, _) if self.options.ignoring == Ignoring::Nothing => {
                    None
                }
                // It has taken its devices out of the suitable ones, and `--explain` should say so.
                (Attribute::Quarantine { .. }, Some(gpu)) => {
                    let all = self.judge.suitable(subject, gpu)?;
                    self.judge.reach(subject, given, Some(&all))?
                }
                _ => self.judge.reach(subject, given, suitable)?,
            };
            let Some(reach) = reach else {
                job.unapplied.push(position);
                continue;
            };
            match &given.attribute {
                Attribute::Xfail(xfail) => job.xfails.add(reach, self.xfail(xfail, given)?),
                Attribute::Timeout(limit) => job.timeouts.set(reach, limits.of(Some(*limit))),
                Attribute::ToleranceScale(scale) => job.tolerance_scales.set(reach, *scale),
                Attribute::Retries(retries) => job.retries.set(reach, *retries),
                Attribute::Cpus(cpus) if reach == Reach::AnyLease => threads = *cpus,
                Attribute::Cpus(cpus) => threads = threads.max(*cpus),
                Attribute::Alone => needs.alone = true,
                Attribute::Locks(locks) => needs.locks.extend_from_slice(locks),
                Attribute::Isolated { main_thread } => {
                    needs.isolated = true;
                    job.main_thread |= main_thread;
                }
                Attribute::Wrap(words) => needs.wrapper.set(reach, words.clone()),
                _ => {}
            }
        }
        needs.extra_threads = threads.max(job.ranks.unwrap_or(1)) as usize - 1;
        needs.locks.sort_unstable();
        needs.locks.dedup_by(|later, earlier| later.name == earlier.name);
        Ok(())
    }

    fn xfail(&mut self, xfail: &model::Xfail, given: &Given) -> Result<Xfail, Stop> {
        if let Some(quoted) =
            xfail.matches.as_ref().filter(|it| !self.patterns.contains_key(&it.text))
        {
            self.patterns.insert(quoted.text.clone(), pattern(quoted)?.into());
        }
        Ok(Xfail {
            reason: xfail.reason.clone(),
            matches: xfail.matches.as_ref().map(|quoted| Arc::clone(&self.patterns[&quoted.text])),
            may_pass: xfail.may_pass,
            entry: given.entry.map(|_| given.place.clone()),
        })
    }

    /// Adds what follows from the run's options and from the kind of binary.
    fn apply_options(&self, needs: &mut Needs, job: &Job) {
        let BinaryOptions { wrapper, coverage, isolation, threads, .. } = self.options;
        let (foreign, has_xfail) = (self.binary.foreign(), !job.xfails.is_empty());
        // For doctests it would wrap the compiler.
        if wrapper.is_some() || foreign == Some(Foreign::Doctests) {
            needs.wrapper = Default::default();
        }
        if let Some(words @ [_, ..]) =
            wrapper.as_deref().filter(|_| foreign != Some(Foreign::Doctests))
        {
            needs.wrapper.set(Reach::AnyLease, words.into());
        }
        needs.has_ranks = job.ranks.is_some();
        needs.wraps_children = needs.has_ranks || foreign.is_some();
        needs.is_captured = job.xfails.all().any(|xfail| xfail.matches.is_some());
        needs.isolated |= *isolation == Isolation::Process || !needs.wrapper.is_empty();
        needs.isolated |= match coverage {
            // In a shared process, another test's output or crash could pass for the expected failure.
            _ if foreign.is_some() => has_xfail,
            // A crash that leaves the run green must not erase the coverage of the tests before it.
            Some(Coverage::OfAllProcesses) => has_xfail || job.may_retry(),
            Some(Coverage::OfHost) => has_xfail,
            None => false,
        };
        // Another harness's tests may count on a static lock, which does not hold between processes.
        needs.most_of_binary =
            foreign.filter(|_| *isolation != Isolation::Process).map(|_| 1).or(*threads);
        if foreign == Some(Foreign::Libtest { has_runner: false }) && !needs.isolated {
            // A worker's lease and locks are for one test at a time.
            let holds_something = needs.devices.is_some() || needs.alone || !needs.locks.is_empty();
            let at_once = |threads: usize| {
                if holds_something { 1 } else { threads / (1 + needs.extra_threads) }
            };
            needs.batch_threads = threads.map(|threads| at_once(threads).max(1));
        }
    }
}
