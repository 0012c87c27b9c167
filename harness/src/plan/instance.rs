//! Instances: a test, with one value for each type, parameter and variant.

use std::borrow::Cow;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Error;
use super::spec::{Spec, Specs};
use crate::outcome::{Failure, Outcome};
use crate::registry::{
    Attr, Axis, Body, DEFAULTS, PROBES, Params, Place, TESTS, Variant, combination, fingerprint,
};

#[derive(Clone)]
pub(crate) struct Instance {
    pub(crate) name: Cow<'static, str>,
    /// How much of `name` is the name that libtest would give.
    base: usize,
    /// The position in `TESTS`, which every process of this binary agrees on.
    pub(crate) test: usize,
    pub(crate) case: Case,
    pub(crate) variant: Option<&'static Variant>,
    pub(crate) spec: Rc<Spec>,
    /// Set if the listing of cases has already decided the outcome.
    pub(crate) settled: Option<Box<Outcome>>,
}

/// Which of a test's cases an instance runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Case {
    Only,
    /// The number of a combination, in lists of values that have this fingerprint.
    Params {
        number: usize,
        fingerprint: u64,
    },
    Trial(TrialName),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrialName {
    pub(crate) name: String,
    pub(crate) ignored: bool,
}

/// The cases that only the user's code can list.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Cases {
    Params(Vec<Axis>),
    Trials(Vec<TrialName>),
}

impl Instance {
    pub(crate) fn base_name(&self) -> &str {
        &self.name[..self.base]
    }

    /// The path of its function's module, which is empty at the crate's root.
    pub(crate) fn module(&self) -> &'static str {
        let path =
            TESTS[self.test].path.split_once("::").and_then(|(_, path)| path.rsplit_once("::"));
        path.map_or("", |(module, _)| module)
    }

    pub(crate) fn place(&self) -> Place {
        TESTS[self.test].place
    }

    pub(crate) fn variant_name(&self) -> &'static str {
        self.variant.map_or("default", |variant| variant.name)
    }

    pub(crate) fn is_ignored(&self) -> bool {
        self.spec.ignored || matches!(self.case, Case::Trial(TrialName { ignored: true, .. }))
    }

    /// Whether `filter` is this instance's name, its test's, or one between the two.
    pub(crate) fn is_named(&self, filter: &str) -> bool {
        filter.len() >= self.base
            && self.name.strip_prefix(filter).is_some_and(|r| r.is_empty() || r.starts_with("::"))
    }

    /// Its attributes' tags, and the names of its types and values.
    pub(crate) fn own_tags(&self) -> Vec<&str> {
        let mut tags = self.spec.tags.clone();
        tags.extend(self.name[self.base..].split("::").skip(1));
        if self.variant.is_some() {
            tags.pop();
        }
        tags
    }

    fn with_part(mut self, part: &str) -> Self {
        self.name = format!("{}::{part}", self.name).into();
        self
    }

    fn settled_as(self, outcome: Outcome) -> Self {
        Self { settled: Some(Box::new(outcome)), ..self }
    }
}

/// The instances of this binary, in no particular order, and how many more were only counted.
///
/// `cases` lists those of the test at a position in `TESTS`, or says why it could not. A test that
/// is one instance, and whose name `is_unwanted`, is only counted; making all would be most of the
/// work of running one.
pub(super) fn instances(
    cases: &mut dyn FnMut(usize) -> Result<Cases, String>,
    is_unwanted: Option<&dyn Fn(&str) -> bool>,
) -> Result<(Vec<Instance>, usize), Error> {
    check_probes()?;
    let is_unwanted = is_unwanted.filter(|_| !has_dependencies());
    let mut specs = Specs::new(&DEFAULTS);
    let (mut all, mut counted) = (Vec::new(), 0);
    let mut crate_prefix = "?";
    for (position, test) in TESTS.iter().enumerate() {
        let name = match test.path.strip_prefix(crate_prefix) {
            Some(name) => name,
            None => {
                crate_prefix = test.path.split_inclusive("::").next().unwrap_or_default();
                &test.path[crate_prefix.len()..]
            }
        };
        let spec = specs.of(test)?;
        let is_static = matches!(test.body, Body::Unit(_) | Body::Returns(_));
        if let (true, [], [], Some(is_unwanted)) =
            (is_static, test.types, spec.variants, is_unwanted)
            && is_unwanted(name)
        {
            counted += 1;
            continue;
        }
        let mut instance = Instance {
            name: Cow::Borrowed(name),
            base: name.len(),
            test: position,
            case: Case::Only,
            variant: None,
            spec,
            settled: None,
        };
        for part in test.types {
            instance = instance.with_part(part);
        }
        if is_static {
            add_variants(instance, &mut all);
            continue;
        }
        let expanded = match cases(position) {
            Ok(Cases::Params(axes)) => combinations(instance, &axes),
            Ok(Cases::Trials(trials)) => trials.into_iter().map(|t| trial(&instance, t)).collect(),
            Err(cause) => {
                let note = format!("its cases could not be listed: {cause}");
                vec![instance.settled_as(Outcome::failed(Failure::Harness, note))]
            }
        };
        expanded.into_iter().for_each(|instance| add_variants(instance, &mut all));
    }
    Ok((all, counted))
}

/// A dependency can pull in any test.
fn has_dependencies() -> bool {
    let depends = |attr: &Attr| matches!(attr, Attr::DependsOn { .. });
    TESTS.iter().any(|test| matches!(test.attrs, attrs @ [_, ..] if attrs.iter().any(depends)))
        || DEFAULTS.iter().any(|defaults| defaults.attrs.iter().any(depends))
}

fn check_probes() -> Result<(), Error> {
    for (position, probe) in PROBES.iter().enumerate() {
        if let Some(twin) = PROBES[..position].iter().find(|other| other.name == probe.name) {
            return Err(Error::SameProbe {
                name: probe.name,
                first: twin.place,
                second: probe.place,
            });
        }
    }
    Ok(())
}

fn add_variants(instance: Instance, all: &mut Vec<Instance>) {
    if instance.spec.variants.is_empty() {
        return all.push(instance);
    }
    for variant in instance.spec.variants {
        all.push(Instance { variant: Some(variant), ..instance.clone().with_part(variant.name) });
    }
}

fn combinations(test: Instance, axes: &[Axis]) -> Vec<Instance> {
    if let Some(empty) = axes.iter().find(|axis| axis.values.is_empty()) {
        return vec![test.settled_as(Outcome::unable(format!("no values for `{}`", empty.name)))];
    }
    let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.values.len()));
    if count > Params::MOST_INSTANCES {
        let note = format!("its parameters make over {} instances", Params::MOST_INSTANCES);
        return vec![test.settled_as(Outcome::failed(Failure::Harness, note))];
    }
    let fingerprint = fingerprint(axes);
    let instance = |number| {
        let mut instance = Instance { case: Case::Params { number, fingerprint }, ..test.clone() };
        for pick in combination(axes, number) {
            instance = instance.with_part(&pick.value.name);
            if let Some(reason) = &pick.value.skip {
                instance = instance.settled_as(Outcome::unable(reason));
            }
        }
        instance
    };
    (0..count).map(instance).collect()
}

/// A trial takes the place of its function's name, so a suite keeps the names it had under
/// libtest-mimic.
fn trial(test: &Instance, trial: TrialName) -> Instance {
    let module = test.base_name().rfind("::").map_or("", |end| &test.name[..end + 2]);
    let name = format!("{module}{}", crate::text::one_line(&trial.name));
    let base = name.len();
    let name = name + &test.name[test.base..];
    Instance { name: name.into(), base, case: Case::Trial(trial), ..test.clone() }
}
