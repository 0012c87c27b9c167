//! What hwtest must say, given what the tests really did. It is written from the manual, and shares no code with
//! the harness.
//!
//! `attempt` judges one instance, `run` one command, and `history` what earlier commands mean for a rerun and for
//! the merged report. `agreement` judges returned values, and `known` the runs under a file of known failures.

mod agreement;
mod attempt;
mod history;
mod known;
mod run;

use std::collections::BTreeSet;

use support::script::{ADAPTERS, Attr, Test, Xfail, is_first_device};

pub(crate) use self::history::History;
pub(crate) use self::known::Known;
use crate::case::{Case, Filter, Foreign, Harness, find};
use crate::evidence::Id;

macro_rules! ensure {
    ($condition:expr, $($mismatch:tt)+) => {
        if !$condition {
            return Err(format!($($mismatch)+));
        }
    };
}
pub(crate) use ensure;

struct Instance {
    id: Id,
    /// Absent for hwtest's own.
    harness: Option<Harness>,
    test: Test,
    dependencies: Vec<Id>,
    /// The ids of the devices that suit it, before any quarantine.
    suitable: Vec<String>,
}

impl Instance {
    fn is_agreement(&self) -> bool {
        self.id.ends_with("::agreement")
    }

    /// How many devices it needs at least.
    fn gpus(&self) -> usize {
        let has_one =
            [Attr::SharedGpu, Attr::AllGpus, Attr::EachAdapter].iter().any(|&it| self.test.has(it));
        find!(self.test.attrs, Attr::Gpus(count) => count as usize).unwrap_or(has_one.into())
    }

    /// The devices that it may lease.
    fn usable(&self, obeys_quarantines: bool) -> Vec<&String> {
        let avoids_first = obeys_quarantines && self.test.has(Attr::QuarantineOnFirstGpu);
        self.suitable.iter().filter(|id| !(avoids_first && is_first_device(id))).collect()
    }

    fn passes(&self, filter: Option<Filter>) -> bool {
        match filter {
            None => true,
            // `#[gpu]` gives a class only to a test without its own.
            Some(Filter::Generic) => self.test.has(Attr::Generic),
            Some(Filter::NotSlow) => !self.test.has(Attr::Slow),
        }
    }
}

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
            // A dependency is met by the instances of the same variant and model, where there are any.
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
    for &Foreign { harness, ref attrs, .. } in case.foreign() {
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

/// An id without its parts for variant and device.
fn case_of(id: &str) -> &str {
    let ends = ["::a", "::b", "::card"].iter().filter_map(|part| id.find(part));
    &id[..ends.min().unwrap_or(id.len())]
}

/// An agreement depends on the instances of its case. It has their labels, and the excuses that entries give by name.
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

/// The instances that are asked for, and those that they depend on. The filter is never overridden.
fn selected(
    all: &[Instance],
    filter: Option<Filter>,
    is_asked: impl Fn(&Id) -> bool,
) -> BTreeSet<Id> {
    let (mut needed, mut selected) = (BTreeSet::new(), BTreeSet::new());
    // A dependency stands before its dependants.
    for instance in all.iter().rev().filter(|it| it.passes(filter)) {
        if is_asked(&instance.id) || needed.contains(&instance.id) {
            needed.extend(&instance.dependencies);
            selected.insert(instance.id.clone());
        }
    }
    selected
}
