//! Conditions as one instance sees them: with its variant, its parameters, its environment and its devices.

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
pub(super) enum Stop {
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

pub(super) fn skip<T>(cause: Skip, reason: Option<String>) -> Result<T, Stop> {
    Err(Stop::Settled(Outcome::Skipped { cause, reason }))
}

pub(super) fn at(quoted: &Quoted) -> impl Fn(Mistake) -> Error {
    |mistake| invalid(quoted, mistake)
}

pub(super) fn invalid(quoted: &Quoted, problem: impl ToString) -> Error {
    Error::Attribute { place: quoted.place.clone(), problem: problem.to_string() }
}

pub(super) fn pattern(quoted: &Quoted) -> Result<Pattern, Error> {
    Pattern::new(&quoted.text).map_err(|error| invalid(quoted, error))
}

pub(super) fn budget(quoted: &Quoted) -> Result<u64, Error> {
    match Kind::Size.parse_strictly(&quoted.text) {
        Some(Fact::Size(bytes @ 1..)) => Ok(bytes),
        _ => Err(invalid(
            quoted,
            format!("`memory` is {}, and `{}` is not", Kind::Size.example(), quoted.text),
        )),
    }
}

/// Its generics, then its arguments.
pub(super) fn parameters(test: &Test) -> impl Iterator<Item = &str> {
    let axes = if let Cases::Params(axes) = &test.cases { &axes[..] } else { &[] };
    test.types.iter().map(|(generic, _)| &**generic).chain(axes.iter().map(|axis| &*axis.name))
}

/// Judges conditions for the instances of one binary.
pub(super) struct Judge<'a> {
    manifest: &'a Manifest,
    pub(super) machine: &'a mut Machine,
    /// By their text and their test's provider.
    parsed: HashMap<(Text, Option<Text>), Rc<Condition>>,
    pub(super) unknown: Vec<UnknownFact>,
}

/// An instance, with what conditions know of it.
pub(super) struct Subject<'a> {
    pub(super) instance: &'a Instance,
    pub(super) facts: TestFacts<'a>,
}

impl Subject<'_> {
    /// With the suite's environment.
    fn focus<'a>(&'a self, lease: Option<&'a [Device]>) -> Focus<'a> {
        let focus = Focus { test: Some(&self.facts), ..Focus::default() };
        lease.map_or(focus, |lease| focus.on(lease))
    }
}

impl<'a> Judge<'a> {
    pub(super) fn new(manifest: &'a Manifest, machine: &'a mut Machine) -> Self {
        Self { manifest, machine, parsed: HashMap::new(), unknown: Vec::new() }
    }

    pub(super) fn subject<'i>(&mut self, instance: &'i Instance) -> Result<Subject<'i>, ProbeError>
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
        Ok(Subject {
            instance,
            facts: TestFacts { variant: instance.variant_name(), params, visible },
        })
    }

    fn parse(&mut self, subject: &Subject, quoted: &Quoted) -> Result<Rc<Condition>, Error> {
        let key =
            (quoted.text.clone(), subject.instance.spec.provider().map(|from| from.text.clone()));
        if let Some(condition) = self.parsed.get(&key) {
            return Ok(Rc::clone(condition));
        }
        let condition =
            Rc::new(self.machine.condition(&key.0, key.1.as_deref()).map_err(at(quoted))?);
        Ok(Rc::clone(self.parsed.entry(key).or_insert(condition)))
    }

    /// The condition of `requires` or of `gpu`. An instance that sees no device cannot know which facts a provider's would
    /// have.
    pub(super) fn requirement(
        &mut self,
        subject: &Subject,
        quoted: &Quoted,
    ) -> Result<Rc<Condition>, Error> {
        let condition = self.parse(subject, quoted)?;
        if !subject.facts.visible.as_ref().is_some_and(Vec::is_empty) {
            condition.check_names().map_err(at(quoted))?;
        }
        Ok(condition)
    }

    /// Gives `judge` the instance on this lease, with the environment that it would start with. That is worked out only
    /// if `expr` asks about it, since its own conditions may need probes that `expr` guards.
    pub(super) fn on_lease<T>(
        &mut self,
        subject: &Subject,
        lease: Option<&[Device]>,
        expr: &Expr,
        judge: impl FnOnce(&mut Machine, Focus) -> Result<T, ProbeError>,
    ) -> Result<T, Stop> {
        let env = expr.mentions("env").then(|| self.environment(subject, lease)).transpose()?;
        let env = env.map(|env| env.edits(lease.unwrap_or_default()));
        Ok(judge(self.machine, Focus { env: env.as_ref(), ..subject.focus(lease) })?)
    }

    /// Whether the attribute applies to the instance on this device, or without one.
    pub(super) fn applies(
        &mut self,
        subject: &Subject,
        given: &Given,
        device: Option<&Device>,
    ) -> Result<bool, Stop> {
        let Some(quoted) = &given.when else { return Ok(true) };
        let (when, lease) = (self.parse(subject, quoted)?, device.map(slice::from_ref));
        for (name, mistake) in &when.unknown {
            let (binary, is_in_entry) = (subject.instance.binary, given.entry.is_some());
            let is_noted =
                self.unknown.iter().any(|it| it.name == *name && it.is_in_entry == is_in_entry);
            // A test that needs a provider may as well wait for the others, so that a mistake in its `when` is found.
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

    /// The leases on which the attribute applies, if any. `suitable` are the devices that the instance may get.
    pub(super) fn reach(
        &mut self,
        subject: &Subject,
        given: &Given,
        suitable: Option<&[Device]>,
    ) -> Result<Option<Reach>, Stop> {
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

    pub(super) fn environment(
        &mut self,
        subject: &Subject,
        suitable: Option<&[Device]>,
    ) -> Result<ByLease<Edits>, Stop> {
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
