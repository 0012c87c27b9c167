//! The devices that suit a `#[gpu]` test, and the instances that `each` makes of them.

use super::Error;
use super::conditions::{Asked, Judge, Stop, Subject, budget, skip};
use crate::machine::{DeviceFacts, Focus, ProbeError, prefer_discrete, vendor};
use crate::model::expand::{name_parts, placed};
use crate::model::{Device, DeviceNeed, Fact, Gpu, Instance, Placement, Share, Skip};

/// The devices at each step of choosing.
struct Choice {
    visible: Vec<Device>,
    when: Option<Asked>,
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

impl Choice {
    fn pools(&self) -> impl Iterator<Item = &[Device]> {
        self.suitable.chunk_by(|a, b| a.origin() == b.origin())
    }
}

impl Judge<'_> {
    fn choose(&mut self, subject: &Subject, gpu: &Gpu) -> Result<Choice, Stop> {
        let built_in = || self.machine.devices(vendor::of_class(subject.instance.spec.class));
        let mut visible = subject.facts.visible.clone().map_or_else(built_in, Ok)?;
        visible.retain(|device| gpu.count == 1 || !device.is_mig());
        let when = gpu.when.as_ref().map(|when| self.ask(subject, when, None)).transpose()?;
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
        matching.extend(match &when {
            Some(when) => self.those_where(subject, when, &visible)?,
            None => visible.clone(),
        });
        prefer_discrete(&mut matching);
        let fault = self.machine.take_faulty(&mut matching);
        let memory = gpu.memory.as_ref().map(budget).transpose()?;
        let mut suitable = Vec::<Device>::new();
        for device in matching.iter().filter(|device| device.memory >= memory) {
            // A provider may list one card for each of several APIs.
            if gpu.count == 1 || !device.is_among(&suitable) {
                suitable.push(device.clone());
            }
        }
        Ok(Choice { visible, when, matching, memory, suitable, fault })
    }

    pub(super) fn devices(&mut self, subject: &Subject, gpu: &Gpu) -> Result<DeviceNeed, Stop> {
        let choice = self.choose(subject, gpu)?;
        let pools =
            Vec::from_iter(choice.pools().filter(|pool| pool.len() >= gpu.count).map(Vec::from));
        if pools.is_empty() {
            if let Some(fault) = choice.fault {
                return Err(fault.into());
            }
            let (wanted, found) =
                (wanted(subject.instance, gpu, &choice), self.found(subject, &choice)?);
            return skip(Skip::Unable, Some(format!("needs {wanted}, found {found}")));
        }
        let share = Share {
            memory: choice.memory.unwrap_or(0),
            most_tests: self.config.tests_per_device(),
        };
        let share = (gpu.shared || choice.memory.is_some()).then_some(share);
        Ok(DeviceNeed { count: gpu.count, share, pools })
    }

    /// A lease has variables of its own, so a requirement on the environment may hold on only some devices.
    pub(super) fn narrow(
        &mut self,
        subject: &Subject,
        asked: &Asked,
        need: &mut DeviceNeed,
    ) -> Result<(), Stop> {
        let mut reason = None;
        for pool in &mut need.pools {
            for device in std::mem::take(pool) {
                let focus = Focus { leased: Some(&device), ..asked.focus(subject) };
                match self.machine.unmet(&asked.expr, focus)? {
                    None => pool.push(device),
                    unmet => reason = reason.or(unmet),
                }
            }
        }
        need.pools.retain(|pool| pool.len() >= need.count);
        if need.pools.is_empty() { skip(Skip::Unable, reason) } else { Ok(()) }
    }

    fn found(&mut self, subject: &Subject, choice: &Choice) -> Result<String, ProbeError> {
        let Choice { visible, when, matching, suitable, .. } = choice;
        let largest = matching.iter().map(|device| device.memory).max();
        Ok(match (choice.pools().map(<[_]>::len).max(), largest, when) {
            (Some(most), ..) if most < suitable.len() => format!("{most} of one vendor"),
            (Some(most), ..) => most.to_string(),
            (None, Some(Some(bytes)), _) => format!("at most {}", Fact::Size(bytes)),
            (None, Some(None), _) => "none whose memory is known".to_owned(),
            (None, None, Some(when)) if !visible.is_empty() => {
                self.machine.found(&when.expr, when.focus(subject).on(visible))?
            }
            (None, None, _) => "none".to_owned(),
        })
    }

    /// An instance for each suitable model. Without one it stays as it is, to be skipped or to fail.
    pub(super) fn for_each_model(&mut self, instance: Instance) -> Result<Vec<Instance>, Error> {
        let Some(gpu) = &instance.spec.gpu else { return Ok(vec![instance]) };
        let choice = self
            .subject(&instance)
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
    let mut wanted =
        if gpu.count == 1 { format!("a {noun}") } else { format!("{} {noun}s", gpu.count) };
    wanted.extend(origin.map(|origin| format!(" from {origin}")));
    let memory = memory.map(|bytes| format!("{} of memory", Fact::Size(bytes)));
    let features =
        Vec::from_iter(memory.into_iter().chain(when.iter().map(|when| when.expr.to_string())));
    wanted.extend((!features.is_empty()).then(|| format!(" with {}", features.join(" and "))));
    wanted
}
