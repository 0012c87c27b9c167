//! Turns an instance's attributes into a job, or into an outcome that is known without running it.
//! Attributes from the source and from `hwtest.toml` are treated alike.

use std::collections::{BTreeMap, HashMap};
use std::slice;
use std::sync::Arc;

use super::conditions::{Evaluator, InstanceFacts, NoJob, memory_budget, pattern, skip};
use super::devices::usable_pools;
use super::{Job, PlannedXfail};
use crate::machine::Focus;
use crate::model::{
    self, Attribute, Binary, ById, Device, DeviceNeed, Foreign, Given, Gpu, GroupId, Instance,
    Needs, Outcome, Placement, Reach, Share, Skip, Spec, Text, VariantSpec,
};
use crate::options::{BinaryOptions, CoverageScope, Ignoring, Isolation};
use crate::pattern::Pattern;

/// Plans the instances of one binary.
pub(super) struct Planner<'a> {
    binary: &'a Binary,
    options: &'a BinaryOptions,
    pub(super) evaluator: Evaluator<'a>,
    groups: &'a mut ById<GroupId, Needs>,
    group_ids: BTreeMap<Needs, GroupId>,
    patterns: HashMap<Text, Arc<Pattern>>,
    /// A cache of the jobs planned so far.
    jobs: HashMap<JobKey<'a>, Arc<Job>>,
    /// The most recent cache hit. Most instances are like the one before, and comparing is quicker
    /// than hashing.
    last: Option<(JobKey<'a>, Arc<Job>)>,
}

/// The key of the job cache. Instances with equal keys get the same job, unless a condition asks
/// about their parameters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct JobKey<'a> {
    spec: *const Spec,
    variant: Option<*const VariantSpec>,
    placement: Option<&'a Placement>,
    takes_turns: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        binary: &'a Binary,
        options: &'a BinaryOptions,
        evaluator: Evaluator<'a>,
        groups: &'a mut ById<GroupId, Needs>,
    ) -> Self {
        let (group_ids, patterns, jobs) = Default::default();
        Self { binary, options, evaluator, groups, group_ids, patterns, jobs, last: None }
    }

    /// Returns the instance's job, from the cache if possible, or the reason why it will not run.
    pub(super) fn job(&mut self, instance: &'a Instance) -> Result<Arc<Job>, NoJob> {
        let ignoring = self.options.ignoring;
        if ignoring != Ignoring::Nothing
            && (instance.is_ignored() || (ignoring == Ignoring::Tests && !instance.spec.is_bench))
        {
            return skip(Skip::Ignored, instance.spec.ignore_reason.as_deref().map(str::to_owned));
        }
        if let Some(outcome) = &instance.settled {
            self.check_quarantine(instance)?;
            return Err(NoJob::Settled(Outcome::clone(outcome)));
        }
        let key = JobKey {
            spec: Arc::as_ptr(&instance.spec),
            variant: instance.variant.as_ref().map(Arc::as_ptr),
            placement: instance.placement.as_ref(),
            takes_turns: self.options.turns.has_tests_of(&instance.place.file),
        };
        if let Some((last, job)) = &self.last
            && *last == key
        {
            return Ok(Arc::clone(job));
        }
        if let Some(job) = self.jobs.get(&key) {
            return Ok(Arc::clone(&self.last.insert((key, Arc::clone(job))).1));
        }
        let job = Arc::new(self.plan(instance, key.takes_turns)?);
        if !instance.spec.conditions().any(|condition| condition.text.contains("param")) {
            self.jobs.insert(key, Arc::clone(&job));
        }
        Ok(job)
    }

    fn plan(&mut self, instance: &Instance, takes_turns: bool) -> Result<Job, NoJob> {
        self.check_quarantine(instance)?;
        let subject = &self.evaluator.subject(instance)?;
        // Check for a GPU first. Without one the test is skipped, and its software requirements
        // need no probing.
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
        needs.env = self.evaluator.environment(subject, suitable.as_deref())?;
        if let Some(suitable) = &suitable {
            self.evaluator.machine.check_mask(suitable, &needs.env.edits(suitable))?;
        }
        self.apply_options(&mut needs, &job);
        job.group =
            *self.group_ids.entry(needs).or_insert_with_key(|it| self.groups.push(it.clone()));
        Ok(job)
    }

    /// Returns the spec's quarantine attributes, each with the skip that it causes. Returns none if
    /// ignored tests are being run.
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

    /// Returns a skip if a quarantine applies regardless of the lease.
    fn check_quarantine(&mut self, instance: &Instance) -> Result<(), NoJob> {
        for (given, outcome) in self.quarantines(&instance.spec) {
            if given.when.is_none() || {
                let subject = self.evaluator.subject(instance)?;
                self.evaluator.applies(&subject, given, None)?
            } {
                return Err(NoJob::Settled(outcome));
            }
        }
        Ok(())
    }

    /// Returns a skip if the attribute is a requirement that the instance does not meet on
    /// `device`, or without a device.
    fn check_requirement(
        &mut self,
        subject: &InstanceFacts,
        given: &Given,
        device: Option<&Device>,
    ) -> Result<(), NoJob> {
        let Attribute::Requires { condition, reason } = &given.attribute else { return Ok(()) };
        if !self.evaluator.applies(subject, given, device)? {
            return Ok(());
        }
        let (expr, lease) =
            (&self.evaluator.requirement(subject, condition)?.expr, device.map(slice::from_ref));
        match (
            self.evaluator
                .on_lease(subject, lease, expr, |machine, focus| machine.unmet(expr, focus))?,
            reason,
        ) {
            (None, _) => Ok(()),
            (Some(unmet), Some(reason)) => skip(Skip::Unable, Some(format!("{unmet}: {reason}"))),
            (unmet, None) => skip(Skip::Unable, unmet),
        }
    }

    /// Returns a skip if a quarantine or an unmet requirement rules out this device.
    fn check_device(&mut self, subject: &InstanceFacts, device: &Device) -> Result<(), NoJob> {
        let spec = &subject.instance.spec;
        for (given, outcome) in self.quarantines(spec) {
            if self.evaluator.applies(subject, given, Some(device))? {
                return Err(NoJob::Settled(outcome));
            }
        }
        spec.given.iter().try_for_each(|given| self.check_requirement(subject, given, Some(device)))
    }

    /// Returns the devices that the instance needs. Devices on which it would be skipped are
    /// excluded, and the instance is skipped only if too few remain.
    fn devices(&mut self, subject: &InstanceFacts, gpu: &Gpu) -> Result<DeviceNeed, NoJob> {
        let (mut left, mut skips) = (Vec::new(), Vec::new());
        for device in self.evaluator.suitable(subject, gpu)? {
            match self.check_device(subject, &device) {
                Ok(()) => left.push(device),
                Err(NoJob::Settled(outcome @ Outcome::Skipped { .. })) => skips.push(outcome),
                Err(stop) => return Err(stop),
            }
        }
        let Some((count, pools)) = usable_pools(&left, gpu.count) else {
            let is_unable =
                |it: &Outcome| matches!(it, Outcome::Skipped { cause: Skip::Unable, .. });
            let why = skips.into_iter().min_by_key(is_unable).expect("there were enough devices");
            return Err(NoJob::Settled(why));
        };
        let memory = gpu.memory.as_ref().map(memory_budget).transpose()?;
        let share = Share {
            memory: memory.unwrap_or(0),
            most_tests: self.options.config.tests_per_device(),
        };
        Ok(DeviceNeed { count, share: (gpu.shared || memory.is_some()).then_some(share), pools })
    }

    /// Returns the number of MPI ranks, or `None` if the test runs without MPI. If MPI is missing,
    /// the test is skipped unless it has `optional`.
    fn ranks(&mut self, instance: &Instance) -> Result<Option<u32>, NoJob> {
        let Some(mpi) = &instance.spec.mpi else { return Ok(None) };
        let machine = &mut self.evaluator.machine;
        let has_mpi = machine.catalog().condition("mpi").expect("`mpi` is a built-in fact");
        match machine.unmet(&has_mpi, Focus::default())? {
            None => Ok(Some(mpi.ranks[0])),
            Some(_) if mpi.optional => Ok(None),
            unmet => skip(Skip::Unable, unmet),
        }
    }

    /// Applies the attributes whose `when` holds to `needs` and `job`.
    ///
    /// Threads, locks and process isolation are acquired together with the lease, before the device
    /// is known. So a test takes them if it would need them on any suitable device.
    fn apply_attributes(
        &mut self,
        subject: &InstanceFacts,
        suitable: Option<&[Device]>,
        needs: &mut Needs,
        job: &mut Job,
    ) -> Result<(), NoJob> {
        let BinaryOptions { limits, retries, .. } = self.options;
        // An agreement gets no timeout and no retries: it only reads files, which cannot hang and
        // would give the same result again.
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
                // The quarantined devices are already missing from `suitable`. Evaluate on the full
                // list, so that `--explain` shows the quarantine as applied.
                (Attribute::Quarantine { .. }, Some(gpu)) => {
                    let all = self.evaluator.suitable(subject, gpu)?;
                    self.evaluator.reach(subject, given, Some(&all))?
                }
                _ => self.evaluator.reach(subject, given, suitable)?,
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

    fn xfail(&mut self, xfail: &model::Xfail, given: &Given) -> Result<PlannedXfail, NoJob> {
        if let Some(quoted) =
            xfail.matches.as_ref().filter(|it| !self.patterns.contains_key(&it.text))
        {
            self.patterns.insert(quoted.text.clone(), pattern(quoted)?.into());
        }
        Ok(PlannedXfail {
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
        // The run's wrapper replaces the test's own. Doctests get none, since it would wrap the
        // compiler.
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
            // In a shared process, another test's output or crash could pass for the expected
            // failure.
            _ if foreign.is_some() => has_xfail,
            // A crash that leaves the run green must not erase the coverage of the tests before it.
            Some(CoverageScope::OfAllProcesses) => has_xfail || job.may_retry(),
            Some(CoverageScope::OfHost) => has_xfail,
            None => false,
        };
        // Tests of another harness may rely on a static lock, which does not work across processes.
        // So their binary gets one worker at a time.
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
