//! Conditions as one instance sees them: with its variant, its parameters, its environment and its devices.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use regex::Regex;

use super::{Error, overrides};
use crate::condition::{self, Expr, Mistake};
use crate::environment::{Edit, Edits};
use crate::machine::{Catalog, Focus, Machine, ProbeError, TestFacts, vendor};
use crate::model::{
    Cases, Device, Env, Fact, Failure, Instance, Kind, Manifest, Outcome, Placement, Quoted, Skip,
    Test,
};
use crate::options::{Config, Override};
use crate::text::suggestion;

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

fn at(quoted: &Quoted) -> impl Fn(Mistake) -> Error {
    |mistake| invalid(quoted, mistake)
}

fn invalid(quoted: &Quoted, problem: impl ToString) -> Error {
    Error::Attribute { place: quoted.place.clone(), problem: problem.to_string() }
}

pub(super) fn pattern(quoted: &Quoted) -> Result<Regex, Error> {
    Regex::new(&quoted.text).map_err(|error| invalid(quoted, error))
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

/// Finds the mistakes that are such on every machine. The names in the conditions of a provider's test are
/// not among them, since only its devices tell what facts they have.
pub(super) fn check(manifest: &Manifest, catalog: &Catalog) -> Result<(), Error> {
    let mut seen = HashSet::new();
    for spec in manifest.specs.iter() {
        let providers = || catalog.providers().iter().map(|provider| &*provider.name);
        if let Some(from @ Quoted { text, .. }) =
            spec.provider().filter(|from| providers().all(|it| it != from.text))
        {
            return Err(invalid(
                from,
                format!("`{text}` is not a `#[provider]`{}", suggestion(text, providers())),
            ));
        }
        spec.gpu.iter().flat_map(|gpu| &gpu.memory).try_for_each(|it| budget(it).map(drop))?;
        spec.xfails
            .iter()
            .flat_map(|xfail| &xfail.matches)
            .try_for_each(|it| pattern(it).map(drop))?;
        let is_provided = spec.provider().is_some();
        for quoted in spec.conditions().filter(|&it| seen.insert((&it.text, is_provided))) {
            let parsed = if is_provided {
                condition::parse(&quoted.text)
            } else {
                catalog.test_condition(&quoted.text)
            };
            parsed
                .and_then(|expr| check_parameters(&quoted.text, &expr, manifest))
                .map_err(at(quoted))?;
        }
    }
    Ok(())
}

/// A module's condition may name a parameter that only some of its tests have.
fn check_parameters(text: &str, expr: &Expr, manifest: &Manifest) -> Result<(), Mistake> {
    let known = || manifest.tests.iter().flat_map(parameters);
    let are_all_known =
        || !manifest.tests.iter().any(|test| matches!(test.cases, Cases::Failed(_)));
    let mut named = expr
        .atoms()
        .into_iter()
        .filter(|atom| atom.name.text == "param")
        .flat_map(|atom| &atom.argument);
    match named.find(|word| known().all(|name| name != word.text) && are_all_known()) {
        Some(word) => {
            let message =
                format!("no test has the parameter `{word}`{}", suggestion(&word.text, known()));
            Err(Mistake::new(text, word.at, message))
        }
        None => Ok(()),
    }
}

/// Its generics, then its arguments.
fn parameters(test: &Test) -> impl Iterator<Item = &str> {
    let axes = if let Cases::Params(axes) = &test.cases { &axes[..] } else { &[] };
    test.types.iter().map(|(generic, _)| &**generic).chain(axes.iter().map(|axis| &*axis.name))
}

/// Judges conditions for the instances of one binary.
pub(super) struct Judge<'a> {
    manifest: &'a Manifest,
    pub(super) config: &'a Config,
    pub(super) machine: &'a mut Machine,
    /// By their text and their test's provider.
    parsed: HashMap<(String, Option<String>), Rc<Expr>>,
}

/// An instance, with what conditions know of it.
pub(super) struct Subject<'a> {
    pub(super) instance: &'a Instance,
    pub(super) facts: TestFacts<'a>,
}

impl Subject<'_> {
    /// With the suite's environment.
    pub(super) fn focus(&self) -> Focus<'_> {
        Focus { test: Some(&self.facts), ..Focus::default() }
    }
}

/// The condition of an attribute, with the environment that it sees.
pub(super) struct Asked {
    pub(super) expr: Rc<Expr>,
    env: Edits,
}

impl Asked {
    pub(super) fn focus<'a>(&'a self, subject: &'a Subject) -> Focus<'a> {
        Focus { env: Some(&self.env), ..subject.focus() }
    }
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        manifest: &'a Manifest,
        config: &'a Config,
        machine: &'a mut Machine,
    ) -> Self {
        Self { manifest, config, machine, parsed: HashMap::new() }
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
                    Some(all.into_iter().filter(|device| device.model() == &**model).collect());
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

    /// An instance that sees no device cannot know which facts a provider's would have.
    pub(super) fn parse(&mut self, subject: &Subject, text: &str) -> Result<Rc<Expr>, Mistake> {
        let provider =
            self.manifest.specs[self.manifest.tests[subject.instance.test].spec].provider();
        if provider.is_some() && subject.facts.visible.as_ref().is_some_and(Vec::is_empty) {
            return condition::parse(text).map(Rc::new);
        }
        let key = (text.to_owned(), provider.map(|from| from.text.to_string()));
        if !self.parsed.contains_key(&key) {
            // It has answered, or there would be no subject.
            let devices = provider.and_then(|from| self.machine.provided(&from.text).ok());
            let catalog = self.machine.catalog().with_facts_of(&devices.unwrap_or_default());
            self.parsed.insert(key.clone(), catalog.test_condition(text)?.into());
        }
        Ok(Rc::clone(&self.parsed[&key]))
    }

    /// The environment is worked out only if it is asked about, since its own conditions may need probes
    /// that this one guards. `suitable` are the devices that the instance may get, once they are known.
    pub(super) fn ask(
        &mut self,
        subject: &Subject,
        quoted: &Quoted,
        suitable: Option<&[Device]>,
    ) -> Result<Asked, Stop> {
        let expr = self.parse(subject, &quoted.text).map_err(at(quoted))?;
        let mut env = Edits::default();
        if expr.mentions("env") {
            let overrides = self.overrides(subject, suitable)?;
            env = self.environment(subject, &overrides)?;
        }
        Ok(Asked { expr, env })
    }

    pub(super) fn those_where(
        &mut self,
        subject: &Subject,
        when: &Asked,
        devices: &[Device],
    ) -> Result<Vec<Device>, ProbeError> {
        let mut matching = Vec::new();
        for device in devices {
            if self
                .machine
                .holds(&when.expr, when.focus(subject).on(std::slice::from_ref(device)))?
            {
                matching.push(device.clone());
            }
        }
        Ok(matching)
    }

    /// For a test on a GPU, `when` is about the devices that it may get.
    pub(super) fn overrides(
        &mut self,
        subject: &Subject,
        suitable: Option<&[Device]>,
    ) -> Result<Vec<&'a Override>, Stop> {
        let (config, mut applying) = (self.config, Vec::new());
        for entry in overrides(subject.instance, config) {
            let when = entry
                .when
                .as_ref()
                .map(|when| config.condition(when, |text| self.parse(subject, text)));
            let focus = Focus { devices: suitable, ..subject.focus() };
            if when
                .transpose()
                .map_err(Error::from)?
                .map_or(Ok(true), |when| self.machine.holds(&when, focus))?
            {
                applying.push(entry);
            }
        }
        Ok(applying)
    }

    pub(super) fn environment(
        &mut self,
        subject: &Subject,
        overrides: &[&Override],
    ) -> Result<Edits, Stop> {
        let (instance, mut env) = (subject.instance, Edits::default());
        for Env { changes, when } in &instance.spec.env {
            let when = when
                .as_ref()
                .map(|when| self.parse(subject, &when.text).map_err(at(when)))
                .transpose()?;
            if when.map_or(Ok(true), |when| self.machine.holds(&when, subject.focus()))? {
                env.extend(changes.iter());
            }
        }
        env.extend(overrides.iter().flat_map(|entry| entry.edits()));
        env.extend(instance.variant.iter().flat_map(|variant| variant.changes.iter()));
        if instance.placement == Some(Placement::Cpu) {
            for (name, value) in self.machine.hiding_all().iter() {
                env.extend([
                    value.map_or((name, Edit::Unset, ""), |value| (name, Edit::Set, value))
                ]);
            }
        }
        Ok(env)
    }
}
