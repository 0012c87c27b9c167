//! The model: what hwtest must report, given what the tests really did. It is written from the
//! manual, and shares no code with the harness.
//!
//! `attempt` judges one instance, `run` one command, and `history` what earlier commands mean for a
//! rerun and for the merged report. `agreement` judges returned values, and `known` the runs under
//! a file of known failures.
//!
//! Where timing or scheduling can change the outcome, the model has a lower and an upper bound:
//! names with `must` say what is required, and names with `may` what is allowed.

mod agreement;
mod attempt;
mod history;
mod known;
mod run;

use std::collections::BTreeSet;

use support::script::{ADAPTERS, Attr, Test, Xfail, is_first_device};

pub(crate) use self::history::History;
pub(crate) use self::known::KnownFailures;
use crate::case::{Case, Filter, ForeignBinary, Harness, find};
use crate::evidence::Id;

/// Like `assert!`, but returns the message as an `Err`, so that proptest can shrink the case.
macro_rules! ensure {
    ($condition:expr, $($mismatch:tt)+) => {
        if !$condition {
            return Err(format!($($mismatch)+));
        }
    };
}
pub(crate) use ensure;

/// One test as hwtest runs it: a function with one choice of type, parameter, variant and device
/// model.
struct Instance {
    id: Id,
    /// The foreign harness that the test is on, or `None` for hwtest.
    harness: Option<Harness>,
    test: Test,
    dependencies: Vec<Id>,
    /// The ids of the devices that meet the instance's needs, ignoring quarantines.
    suitable: Vec<String>,
}

impl Instance {
    fn is_agreement(&self) -> bool {
        self.id.ends_with("::agreement")
    }

    /// Returns the least number of devices that the instance needs.
    fn gpus(&self) -> usize {
        let has_one =
            [Attr::SharedGpu, Attr::AllGpus, Attr::EachAdapter].iter().any(|&it| self.test.has(it));
        find!(self.test.attrs, Attr::Gpus(count) => count as usize).unwrap_or(has_one.into())
    }

    /// Returns the ids of the devices that the instance may lease.
    fn usable(&self, obeys_quarantines: bool) -> Vec<&String> {
        let avoids_first = obeys_quarantines && self.test.has(Attr::QuarantineOnFirstGpu);
        self.suitable.iter().filter(|id| !(avoids_first && is_first_device(id))).collect()
    }

    /// Whether `filter` selects this instance.
    fn passes(&self, filter: Option<Filter>) -> bool {
        match filter {
            None => true,
            // `#[gpu]` does not override a test's own class, so a generic test stays generic.
            Some(Filter::Generic) => self.test.has(Attr::Generic),
            Some(Filter::NotSlow) => !self.test.has(Attr::Slow),
        }
    }
}

/// Expands a case into all its instances, with each dependency before its dependants.
fn instances(case: &Case) -> Vec<Instance> {
    let suite = &case.suite;
    let models = Vec::from_iter(ADAPTERS[..suite.adapters].iter().map(|id| suite.model(id)));
    let ids = |position: usize| {
        let mut ids = vec![format!("ours {}", suite.path(position))];
        let axes = [
            (Attr::Types, &["u8"][..]),
            (Attr::Params, &["1", "2"]),
            (Attr::Variants, &["a", "b"]),
        ];
        for (_, parts) in axes.into_iter().filter(|&(attr, _)| suite.tests[position].has(attr)) {
            ids = ids
                .iter()
                .flat_map(|id| parts.iter().map(move |part| format!("{id}::{part}")))
                .collect();
        }
        if suite.tests[position].has(Attr::EachAdapter) && !models.is_empty() {
            ids = ids
                .iter()
                .flat_map(|id| models.iter().map(move |model| id.clone() + model))
                .collect();
        }
        ids
    };
    let mut all = Vec::new();
    for (position, test) in suite.tests.iter().enumerate() {
        for id in ids(position) {
            // An instance depends only on the instances with its own variant and device model, if
            // the dependency has such variants or models.
            let is_other_variant = |other: &Id| {
                [("::a", "::b"), ("::b", "::a"), ("_gl", "_vk"), ("_vk", "_gl")]
                    .iter()
                    .any(|(a, b)| id.contains(a) && other.contains(b))
            };
            let dependencies =
                suite.dependencies(position).flat_map(ids).filter(|it| !is_other_variant(it));
            all.push(Instance {
                dependencies: dependencies.collect(),
                id,
                harness: None,
                test: test.clone(),
                suitable: Vec::new(),
            });
        }
        if test.has(Attr::Agree) {
            all.extend(agreements(test, ids(position)));
        }
    }
    for &ForeignBinary { harness, ref attrs, .. } in case.foreign() {
        all.extend(harness.ids().map(|id| Instance {
            id,
            harness: Some(harness),
            test: Test { attrs: attrs.clone(), file: None, attempts: Vec::new() },
            dependencies: Vec::new(),
            suitable: Vec::new(),
        }));
    }
    for instance in all.iter_mut().filter(|it| it.gpus() > 0) {
        let adapters =
            ADAPTERS.iter().zip(&models).filter(|(_, model)| instance.id.ends_with(*model));
        instance.suitable = match instance.test.has(Attr::EachAdapter) {
            true => adapters.map(|(&id, _)| id.to_owned()).collect(),
            false => (0..case.gpus).map(|number| format!("GPU-{number}")).collect(),
        };
    }
    all
}

/// Strips the variant and the device model from an id. Instances with the same remainder are
/// siblings, which one agreement compares.
fn case_of(id: &str) -> &str {
    let ends = ["::a", "::b", "::card"].iter().filter_map(|part| id.find(part));
    &id[..ends.min().unwrap_or(id.len())]
}

/// Returns the agreements of an `#[agree]` test, one for each group of siblings. An agreement
/// depends on its siblings. It has their class, tags, `#[ignore]` and quarantine, and any
/// `[[xfail]]` entry that has no `when`.
fn agreements(test: &Test, ids: Vec<Id>) -> Vec<Instance> {
    let is_shared = |attr: &Attr| match *attr {
        Attr::Xfail(kind) => kind != Xfail::OnFirstGpu && test.has_by_entry(*attr),
        attr => matches!(attr, Attr::Generic | Attr::Slow | Attr::Ignore | Attr::Quarantine),
    };
    let agreement = |siblings: &[Id]| Instance {
        id: format!("{}::agreement", case_of(&siblings[0])),
        harness: None,
        test: Test {
            attrs: test.attrs.iter().copied().filter(is_shared).collect(),
            ..test.clone()
        },
        dependencies: siblings.into(),
        suitable: Vec::new(),
    };
    ids.chunk_by(|a, b| case_of(a) == case_of(b)).map(agreement).collect()
}

/// Returns the instances that `is_asked` accepts, plus their dependencies. A dependency that
/// `filter` excludes stays out.
fn selected(
    all: &[Instance],
    filter: Option<Filter>,
    is_asked: impl Fn(&Id) -> bool,
) -> BTreeSet<Id> {
    let (mut needed, mut selected) = (BTreeSet::new(), BTreeSet::new());
    // Dependencies come before their dependants, so one pass backwards finds them all.
    for instance in all.iter().rev().filter(|it| it.passes(filter)) {
        if is_asked(&instance.id) || needed.contains(&instance.id) {
            needed.extend(&instance.dependencies);
            selected.insert(instance.id.clone());
        }
    }
    selected
}
