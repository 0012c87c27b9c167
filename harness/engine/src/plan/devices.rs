//! Finds the devices that suit a `#[gpu]` test, and expands `#[gpu(each)]` to one instance per
//! model.

use std::rc::Rc;
use std::slice;

use super::Error;
use super::conditions::{Evaluator, InstanceFacts, NoJob, memory_budget, skip};
use crate::machine::{Condition, DeviceFacts, ProbeError, prefer_discrete, vendor};
use crate::model::expand::{name_parts, placed};
use crate::model::{Count, Device, Fact, Gpu, Instance, Placement, Skip};

/// The devices that remain after each filtering step. The earlier steps are kept to explain a skip.
struct DeviceCandidates {
    visible: Vec<Device>,
    when: Option<Rc<Condition>>,
    /// The visible devices that meet `when`.
    matching: Vec<Device>,
    memory: Option<u64>,
    /// The matching devices that have enough memory.
    suitable: Vec<Device>,
    /// Set if a device that might have been suitable is faulty.
    fault: Option<ProbeError>,
}

/// The facts that can distinguish integrated from discrete GPUs. A condition that mentions one may
/// be asking for integrated graphics, so such devices are not filtered out in advance.
const GPU_KIND_FACTS: [&str; 6] = ["amd", "apu", "arch", "name", "nvidia", "vendor"];

/// Groups devices by vendor or provider, into pools that one process could use together.
fn pools(devices: &[Device], count: Count) -> Vec<Vec<Device>> {
    let mut distinct = Vec::<Device>::new();
    for device in devices {
        // A provider may list one card for each of several APIs.
        if count == Count::ONE || !(device.is_mig() || device.is_among(&distinct)) {
            distinct.push(device.clone());
        }
    }
    distinct.chunk_by(|a, b| a.origin() == b.origin()).map(Vec::from).collect()
}

/// Returns the number of devices that a lease needs, and the pools that have at least that many.
/// Returns `None` if no pool is large enough.
pub(super) fn usable_pools(devices: &[Device], wanted: Count) -> Option<(usize, Vec<Vec<Device>>)> {
    let mut pools = pools(devices, wanted);
    let count = match (wanted, pools.iter().map(Vec::len).max()) {
        (Count::Exactly(count), _) | (Count::All, Some(count)) => count,
        // There are no devices, or only MIG instances, of which a process can use just one.
        (Count::All, None) => return usable_pools(devices, Count::ONE),
    };
    pools.retain(|pool| pool.len() >= count);
    (!pools.is_empty()).then_some((count, pools))
}

impl Evaluator<'_> {
    /// Filters the visible devices by the `#[gpu]` attribute's condition and memory.
    fn choose(&mut self, subject: &InstanceFacts, gpu: &Gpu) -> Result<DeviceCandidates, NoJob> {
        let built_in = || self.machine.devices(vendor::of_class(subject.instance.spec.class));
        let mut visible = subject.facts.visible.clone().map_or_else(built_in, Ok)?;
        visible.retain(|device| matches!(gpu.count, Count::ONE | Count::All) || !device.is_mig());
        let when = gpu.when.as_ref().map(|when| self.requirement(subject, when)).transpose()?;
        if !when.as_ref().is_some_and(|when| GPU_KIND_FACTS.iter().any(|it| when.expr.mentions(it)))
        {
            prefer_discrete(&mut visible);
        }
        if visible.iter().any(|device| device.provider.is_none()) {
            let hiding = self.machine.hiding_all();
            visible.iter_mut().for_each(|device| device.env.clone_from(&hiding));
        }
        // A device whose properties are unknown cannot be ruled out by any condition.
        let mut matching = Vec::from_iter(visible.extract_if(.., |it| it.is_unknown()));
        for device in &visible {
            let meets = |when: &Rc<Condition>| {
                let lease = Some(slice::from_ref(device));
                self.on_lease(subject, lease, &when.expr, |machine, focus| {
                    machine.holds(&when.expr, focus)
                })
            };
            matching.extend(when.as_ref().map_or(Ok(true), meets)?.then(|| device.clone()));
        }
        prefer_discrete(&mut matching);
        let fault = self.machine.take_faulty(&mut matching);
        let memory = gpu.memory.as_ref().map(memory_budget).transpose()?;
        let suitable = matching.iter().filter(|device| device.memory >= memory).cloned().collect();
        Ok(DeviceCandidates { visible, when, matching, memory, suitable, fault })
    }

    /// Returns the devices that the instance may lease. If there are too few, the instance is
    /// skipped, or fails if a faulty device might have been suitable.
    pub(super) fn suitable(
        &mut self,
        subject: &InstanceFacts,
        gpu: &Gpu,
    ) -> Result<Vec<Device>, NoJob> {
        let choice = self.choose(subject, gpu)?;
        if usable_pools(&choice.suitable, gpu.count).is_some() {
            return Ok(choice.suitable);
        }
        if let Some(fault) = choice.fault {
            return Err(fault.into());
        }
        let (wanted, found) =
            (wanted(subject.instance, gpu, &choice), self.found(subject, gpu, &choice)?);
        skip(Skip::Unable, Some(format!("needs {wanted}, found {found}")))
    }

    /// Describes what the machine has, for the skip reason "needs ..., found ...".
    fn found(
        &mut self,
        subject: &InstanceFacts,
        gpu: &Gpu,
        choice: &DeviceCandidates,
    ) -> Result<String, NoJob> {
        let DeviceCandidates { visible, when, matching, suitable, .. } = choice;
        let largest = matching.iter().map(|device| device.memory).max();
        let pools = pools(suitable, gpu.count);
        Ok(match (pools.iter().map(Vec::len).max(), largest, when) {
            (Some(most), ..) if pools.len() > 1 => format!("{most} of one vendor"),
            (Some(most), ..) => most.to_string(),
            (None, Some(Some(bytes)), _) => format!("at most {}", Fact::Size(bytes)),
            (None, Some(None), _) => "none whose memory is known".to_owned(),
            (None, None, Some(when)) if !visible.is_empty() => {
                self.on_lease(subject, Some(visible), &when.expr, |machine, focus| {
                    machine.found(&when.expr, focus)
                })?
            }
            (None, None, _) => "none".to_owned(),
        })
    }

    /// Expands a `#[gpu(each)]` instance to one instance per suitable GPU model. If there is none,
    /// returns the instance unexpanded, to be skipped or to fail.
    ///
    /// `with_rules` is the same instance with the matching configuration entries applied, since its
    /// `when` may ask about environment variables that they set.
    pub(super) fn for_each_model(
        &mut self,
        instance: Instance,
        with_rules: &Instance,
    ) -> Result<Vec<Instance>, Error> {
        let Some(gpu) = &instance.spec.gpu else { return Ok(vec![instance]) };
        let choice = self
            .subject(with_rules)
            .map_err(NoJob::from)
            .and_then(|subject| self.choose(&subject, gpu));
        let suitable = match choice {
            Ok(choice) if choice.suitable.is_empty() => return Ok(vec![instance]),
            Ok(choice) => choice.suitable,
            Err(NoJob::Settled(outcome)) => {
                return Ok(vec![Instance { settled: Some(outcome.into()), ..instance }]);
            }
            Err(NoJob::Invalid(error)) => return Err(error),
        };
        let mut models = Vec::from_iter(suitable.iter().map(Device::model));
        models.sort_unstable();
        models.dedup();
        let models = Vec::from_iter(models.iter().map(|model| &**model));
        let of_model = |(&model, part): (&&str, String)| {
            let is_taken = gpu.also_cpu && matches!(&*part, "cpu" | "gpu");
            placed(
                &instance,
                Placement::Model(model.into()),
                &if is_taken { part + "_device" } else { part },
            )
        };
        Ok(models.iter().zip(name_parts(&models)).map(of_model).collect())
    }
}

/// Describes what the test needs, for the skip reason "needs ..., found ...".
fn wanted(
    instance: &Instance,
    gpu: &Gpu,
    DeviceCandidates { when, memory, .. }: &DeviceCandidates,
) -> String {
    let (noun, origin) = match &gpu.from {
        Some(provider) => ("device", Some(&*provider.text)),
        None => ("GPU", vendor::of_class(instance.spec.class).map(|vendor| vendor.name())),
    };
    let mut wanted = match gpu.count {
        Count::ONE | Count::All => format!("a {noun}"),
        Count::Exactly(count) => format!("{count} {noun}s"),
    };
    wanted.extend(origin.map(|origin| format!(" from {origin}")));
    let memory = memory.map(|bytes| format!("{} of memory", Fact::Size(bytes)));
    let features =
        Vec::from_iter(memory.into_iter().chain(when.iter().map(|when| when.expr.to_string())));
    wanted.extend((!features.is_empty()).then(|| format!(" with {}", features.join(" and "))));
    wanted
}
