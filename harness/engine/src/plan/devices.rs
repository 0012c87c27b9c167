//! The devices that suit a `#[gpu]` test, and the instances that `each` makes of them.

use std::rc::Rc;
use std::slice;

use super::Error;
use super::conditions::{Judge, Stop, Subject, budget, skip};
use crate::machine::{Condition, DeviceFacts, ProbeError, prefer_discrete, vendor};
use crate::model::expand::{name_parts, placed};
use crate::model::{Count, Device, Fact, Gpu, Instance, Placement, Skip};

/// The devices at each step of choosing.
struct Choice {
    visible: Vec<Device>,
    when: Option<Rc<Condition>>,
    /// Those that meet `when`.
    matching: Vec<Device>,
    memory: Option<u64>,
    /// Those of them that have the memory.
    suitable: Vec<Device>,
    /// Set if another might have been suitable, and cannot be used.
    fault: Option<ProbeError>,
}

/// A condition that has one of these facts may be asking for integrated graphics.
const TELLING_KINDS_APART: [&str; 6] = ["amd", "apu", "arch", "name", "nvidia", "vendor"];

/// The devices of each vendor or provider, as far as one process could use them together.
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

/// How many of these devices a lease has, and the pools that have so many. Gives `None` if there are too few.
pub(super) fn enough(devices: &[Device], wanted: Count) -> Option<(usize, Vec<Vec<Device>>)> {
    let mut pools = pools(devices, wanted);
    let count = match (wanted, pools.iter().map(Vec::len).max()) {
        (Count::Exactly(count), _) | (Count::All, Some(count)) => count,
        // A process can have one MIG instance.
        (Count::All, None) => return enough(devices, Count::ONE),
    };
    pools.retain(|pool| pool.len() >= count);
    (!pools.is_empty()).then_some((count, pools))
}

impl Judge<'_> {
    fn choose(&mut self, subject: &Subject, gpu: &Gpu) -> Result<Choice, Stop> {
        let built_in = || self.machine.devices(vendor::of_class(subject.instance.spec.class));
        let mut visible = subject.facts.visible.clone().map_or_else(built_in, Ok)?;
        visible.retain(|device| matches!(gpu.count, Count::ONE | Count::All) || !device.is_mig());
        let when = gpu.when.as_ref().map(|when| self.requirement(subject, when)).transpose()?;
        if !when
            .as_ref()
            .is_some_and(|when| TELLING_KINDS_APART.iter().any(|it| when.expr.mentions(it)))
        {
            prefer_discrete(&mut visible);
        }
        if visible.iter().any(|device| device.provider.is_none()) {
            let hiding = self.machine.hiding_all();
            visible.iter_mut().for_each(|device| device.env.clone_from(&hiding));
        }
        // No condition can rule out a device of which nothing is known.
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
        let memory = gpu.memory.as_ref().map(budget).transpose()?;
        let suitable = matching.iter().filter(|device| device.memory >= memory).cloned().collect();
        Ok(Choice { visible, when, matching, memory, suitable, fault })
    }

    /// The devices that the instance may lease. There are enough of them.
    pub(super) fn suitable(&mut self, subject: &Subject, gpu: &Gpu) -> Result<Vec<Device>, Stop> {
        let choice = self.choose(subject, gpu)?;
        if enough(&choice.suitable, gpu.count).is_some() {
            return Ok(choice.suitable);
        }
        if let Some(fault) = choice.fault {
            return Err(fault.into());
        }
        let (wanted, found) =
            (wanted(subject.instance, gpu, &choice), self.found(subject, gpu, &choice)?);
        skip(Skip::Unable, Some(format!("needs {wanted}, found {found}")))
    }

    fn found(&mut self, subject: &Subject, gpu: &Gpu, choice: &Choice) -> Result<String, Stop> {
        let Choice { visible, when, matching, suitable, .. } = choice;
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

    /// An instance for each suitable model. Without one it stays as it is, to be skipped or to fail. `with_rules` is
    /// the instance under the entries that match it so far, whose variables its `when` may ask about.
    pub(super) fn for_each_model(
        &mut self,
        instance: Instance,
        with_rules: &Instance,
    ) -> Result<Vec<Instance>, Error> {
        let Some(gpu) = &instance.spec.gpu else { return Ok(vec![instance]) };
        let choice = self
            .subject(with_rules)
            .map_err(Stop::from)
            .and_then(|subject| self.choose(&subject, gpu));
        let suitable = match choice {
            Ok(choice) if choice.suitable.is_empty() => return Ok(vec![instance]),
            Ok(choice) => choice.suitable,
            Err(Stop::Settled(outcome)) => {
                return Ok(vec![Instance { settled: Some(outcome.into()), ..instance }]);
            }
            Err(Stop::Invalid(error)) => return Err(error),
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

fn wanted(instance: &Instance, gpu: &Gpu, Choice { when, memory, .. }: &Choice) -> String {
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
