//! Evaluates `requires` and `when` conditions for an instance, taking into account its variant,
//! parameters, environment and devices.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;

use super::{Error, UnknownFact};
use crate::condition::{Expr, Mistake};
use crate::environment::{Edit, Edits};
use crate::machine::{Condition, Focus, Machine, ProbeError, TestFacts, vendor};
use crate::model::{
    Attribute, ByLease, Cases, Device, Fact, Failure, Given, Instance, Kind, Manifest, Outcome,
    Placement, Quoted, Reach, Skip, Test, Text,
};
use crate::pattern::Pattern;

/// Why an instance does not become a job.
pub(super) enum NoJob {
    /// The instance's outcome is already known, such as a skip. Planning continues with the next
    /// instance.
    Settled(Outcome),
    /// An attribute or an entry is invalid. Planning ends.
    Invalid(Error),
}

impl From<ProbeError> for NoJob {
    fn from(error: ProbeError) -> Self {
        Self::Settled(Outcome::failed(Failure::Harness, error.to_string()))
    }
}

impl From<Error> for NoJob {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

pub(super) fn skip<T>(cause: Skip, reason: Option<String>) -> Result<T, NoJob> {
    Err(NoJob::Settled(Outcome::Skipped { cause, reason }))
}

/// Returns a function that adds the condition's place to an error in that condition.
pub(super) fn at(quoted: &Quoted) -> impl Fn(Mistake) -> Error {
    |mistake| invalid(quoted, mistake)
}

pub(super) fn invalid(quoted: &Quoted, problem: impl ToString) -> Error {
    Error::Attribute { place: quoted.place.clone(), problem: problem.to_string() }
}

pub(super) fn pattern(quoted: &Quoted) -> Result<Pattern, Error> {
    Pattern::new(&quoted.text).map_err(|error| invalid(quoted, error))
}

/// Parses the `memory` argument of `#[gpu]` to a number of bytes above zero.
pub(super) fn memory_budget(quoted: &Quoted) -> Result<u64, Error> {
    match Kind::Size.parse_strictly(&quoted.text) {
        Some(Fact::Size(bytes @ 1..)) => Ok(bytes),
        _ => Err(invalid(
            quoted,
            format!("`memory` is {}, and `{}` is not", Kind::Size.example(), quoted.text),
        )),
    }
}

/// Returns the names of a test's parameters: its generic types, then its arguments.
pub(super) fn parameters(test: &Test) -> impl Iterator<Item = &str> {
    let axes = if let Cases::Params(axes) = &test.cases { &axes[..] } else { &[] };
    test.types.iter().map(|(generic, _)| &**generic).chain(axes.iter().map(|axis| &*axis.name))
}

/// Evaluates conditions for the instances of one binary.
pub(super) struct Evaluator<'a> {
    manifest: &'a Manifest,
    pub(super) machine: &'a mut Machine,
    /// A cache of parsed conditions, keyed by their text and by the test's device provider.
    parsed: HashMap<(Text, Option<Text>), Rc<Condition>>,
    pub(super) unknown: Vec<UnknownFact>,
}

/// An instance, together with the facts about it that conditions can refer to.
pub(super) struct InstanceFacts<'a> {
    pub(super) instance: &'a Instance,
    pub(super) facts: TestFacts<'a>,
}

impl InstanceFacts<'_> {
    /// Returns the context for evaluating a condition on `lease`. In it, `env(...)` sees the
    /// suite's environment, without the test's own changes.
    fn focus<'a>(&'a self, lease: Option<&'a [Device]>) -> Focus<'a> {
        let focus = Focus { test: Some(&self.facts), ..Focus::default() };
        lease.map_or(focus, |lease| focus.on(lease))
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(manifest: &'a Manifest, machine: &'a mut Machine) -> Self {
        Self { manifest, machine, parsed: HashMap::new(), unknown: Vec::new() }
    }

    /// Collects the facts that conditions can ask about an instance. May query its device provider.
    pub(super) fn subject<'i>(
        &mut self,
        instance: &'i Instance,
    ) -> Result<InstanceFacts<'i>, ProbeError>
    where
        'a: 'i,
    {
        let mut visible =
            instance.spec.provider().map(|from| self.machine.provided(&from.text)).transpose()?;
        match &instance.placement {
            Some(Placement::Cpu) => visible = Some(Vec::new()),
            Some(Placement::Model(model)) => {
                let all = visible.map_or_else(
                    || self.machine.devices(vendor::of_class(instance.spec.class)),
                    Ok,
                )?;
                visible =
                    Some(all.into_iter().filter(|device| device.model() == **model).collect());
            }
            Some(Placement::Gpu) | None => {}
        }
        let params =
            parameters(&self.manifest.tests[instance.test]).zip(instance.case_names()).collect();
        Ok(InstanceFacts {
            instance,
            facts: TestFacts { variant: instance.variant_name(), params, visible },
        })
    }

    fn parse(&mut self, subject: &InstanceFacts, quoted: &Quoted) -> Result<Rc<Condition>, Error> {
        let key =
            (quoted.text.clone(), subject.instance.spec.provider().map(|from| from.text.clone()));
        if let Some(condition) = self.parsed.get(&key) {
            return Ok(Rc::clone(condition));
        }
        let condition =
            Rc::new(self.machine.condition(&key.0, key.1.as_deref()).map_err(at(quoted))?);
        Ok(Rc::clone(self.parsed.entry(key).or_insert(condition)))
    }

    /// Parses the condition of `requires` or `gpu`, and checks its names. The check is skipped if
    /// the instance sees no device, since only a provider's devices reveal which facts exist.
    pub(super) fn requirement(
        &mut self,
        subject: &InstanceFacts,
        quoted: &Quoted,
    ) -> Result<Rc<Condition>, Error> {
        let condition = self.parse(subject, quoted)?;
        if !subject.facts.visible.as_ref().is_some_and(Vec::is_empty) {
            condition.check_names().map_err(at(quoted))?;
        }
        Ok(condition)
    }

    /// Calls `evaluate` with the instance's context on `lease`, including the environment that the
    /// test would start with. That environment is computed only if `expr` mentions `env`, since the
    /// conditions on its variables may need probes that `expr` is meant to guard.
    pub(super) fn on_lease<T>(
        &mut self,
        subject: &InstanceFacts,
        lease: Option<&[Device]>,
        expr: &Expr,
        evaluate: impl FnOnce(&mut Machine, Focus) -> Result<T, ProbeError>,
    ) -> Result<T, NoJob> {
        let env = expr.mentions("env").then(|| self.environment(subject, lease)).transpose()?;
        let env = env.map(|env| env.edits(lease.unwrap_or_default()));
        Ok(evaluate(self.machine, Focus { env: env.as_ref(), ..subject.focus(lease) })?)
    }

    /// Whether the attribute's `when` holds for the instance on `device`, or without a device. True
    /// if there is no `when`.
    pub(super) fn applies(
        &mut self,
        subject: &InstanceFacts,
        given: &Given,
        device: Option<&Device>,
    ) -> Result<bool, NoJob> {
        let Some(quoted) = &given.when else { return Ok(true) };
        let (when, lease) = (self.parse(subject, quoted)?, device.map(slice::from_ref));
        for (name, mistake) in &when.unknown {
            let (binary, is_in_entry) = (subject.instance.binary, given.entry.is_some());
            let is_noted =
                self.unknown.iter().any(|it| it.name == *name && it.is_in_entry == is_in_entry);
            // Record the unknown name, to be checked after planning. A test that uses a provider
            // waits for that provider anyway, so it can afford to query the others now, and find a
            // mistake in its `when`.
            if !is_noted
                && (subject.instance.spec.provider().is_none() || !self.machine.may_provide(name))
            {
                let (name, error) = (name.clone(), invalid(quoted, mistake));
                self.unknown.push(UnknownFact { binary, name, is_in_entry, error });
            }
        }
        match given.attribute {
            Attribute::Xfail(_) => self.on_lease(subject, lease, &when.expr, |machine, focus| {
                machine.applies(&when, focus)
            }),
            _ => Ok(self.machine.applies(&when, subject.focus(lease))?),
        }
    }

    /// Returns the leases on which the attribute applies, or `None` if it never does. `suitable`
    /// has the devices that the instance may get.
    pub(super) fn reach(
        &mut self,
        subject: &InstanceFacts,
        given: &Given,
        suitable: Option<&[Device]>,
    ) -> Result<Option<Reach>, NoJob> {
        let Some(suitable) = suitable.filter(|_| given.when.is_some()) else {
            return Ok(self.applies(subject, given, None)?.then_some(Reach::AnyLease));
        };
        let mut devices = Vec::new();
        for device in suitable {
            devices.extend(self.applies(subject, given, Some(device))?.then(|| device.clone()));
        }
        Ok(match devices.len() {
            0 => None,
            count if count == suitable.len() => Some(Reach::AnyLease),
            _ => Some(Reach::Devices(devices)),
        })
    }

    /// Returns the instance's environment edits for each possible lease: its `env` attributes, then
    /// its variant's, then, for a CPU instance, the variables that hide all GPUs.
    pub(super) fn environment(
        &mut self,
        subject: &InstanceFacts,
        suitable: Option<&[Device]>,
    ) -> Result<ByLease<Edits>, NoJob> {
        let (instance, mut env) = (subject.instance, ByLease::default());
        for given in &instance.spec.given {
            if let Attribute::Env(edits) = &given.attribute
                && let Some(reach) = self.reach(subject, given, suitable)?
            {
                env.edit(reach, edits);
            }
        }
        instance.variant.iter().for_each(|variant| env.edit(Reach::AnyLease, &variant.changes));
        if instance.placement == Some(Placement::Cpu) {
            let hiding = self.machine.hiding_all();
            let edit = |(name, value)| match value {
                Some(value) => (name, Edit::Set, value),
                None => (name, Edit::Unset, ""),
            };
            env.edit(Reach::AnyLease, &hiding.iter().map(edit).collect());
        }
        Ok(env)
    }
}
