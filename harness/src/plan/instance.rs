//! Instances: a test, with one value for each type, parameter and variant.

use std::borrow::Cow;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Error;
use super::spec::{Spec, Specs};
use crate::outcome::{Failure, Outcome};
use crate::registry::{Axis, Body, PROBES, Params, Pick, Place, TESTS, Variant, fingerprint};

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
    Params { picks: Vec<Pick>, fingerprint: u64 },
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
        let mut tags = [&self.spec.tags, TESTS[self.test].types].concat();
        if let Case::Params { picks, .. } = &self.case {
            tags.extend(picks.iter().map(|pick| pick.name.as_str()));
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

/// Every instance of this binary, in no particular order. `cases` lists those of the test at a
/// position in `TESTS`, or says why it could not.
pub(crate) fn instances(
    mut cases: impl FnMut(usize) -> Result<Cases, String>,
) -> Result<Vec<Instance>, Error> {
    check_probes()?;
    let mut specs = Specs::default();
    let mut all = Vec::with_capacity(TESTS.len());
    let mut crate_prefix = "?";
    for (position, test) in TESTS.iter().enumerate() {
        if !test.path.starts_with(crate_prefix) {
            crate_prefix = test.path.split_inclusive("::").next().unwrap_or_default();
        }
        let name = &test.path[crate_prefix.len()..];
        let mut instance = Instance {
            name: Cow::Borrowed(name),
            base: name.len(),
            test: position,
            case: Case::Only,
            variant: None,
            spec: specs.of(test)?,
            settled: None,
        };
        for part in test.types {
            instance = instance.with_part(part);
        }
        if let Body::Unit(_) | Body::Returns(_) = test.body {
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
    Ok(all)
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
    let combination = |mut number: usize| {
        let mut instance = test.clone();
        let mut picks = Vec::new();
        for axis in axes {
            let position = number % axis.values.len();
            number /= axis.values.len();
            let value = &axis.values[position];
            instance = instance.with_part(&value.name);
            if let Some(reason) = &value.skip {
                instance = instance.settled_as(Outcome::unable(reason));
            }
            picks.push(Pick { position, name: value.name.clone() });
        }
        Instance { case: Case::Params { picks, fingerprint }, ..instance }
    };
    (0..count).map(combination).collect()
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
