//! What hwtest must say, given what the tests really did. It is written from the manual, and shares no code with
//! the harness.
//!
//! `attempt` judges one instance, `run` one command, and `history` what earlier commands mean for a rerun and for
//! the merged report.

mod attempt;
mod history;
mod run;

use std::collections::BTreeSet;

use support::script::{Attr, Test};

pub(crate) use self::history::History;
use crate::case::{Case, Filter, Harness, find};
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
    /// A test of another harness has no attributes.
    test: Test,
    dependencies: Vec<Id>,
}

impl Instance {
    fn gpus(&self) -> u32 {
        let count = find!(self.test.attrs, Attr::Gpus(count) => count);
        count.unwrap_or(self.test.has(Attr::SharedGpu).into())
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
        ids
    };
    let mut all = Vec::new();
    for (position, test) in suite.tests.iter().enumerate() {
        for id in ids(position) {
            // A dependency is met by the instances of the same variant, where there are any.
            let is_other_variant = |other: &Id| {
                [("::a", "::b"), ("::b", "::a")]
                    .iter()
                    .any(|(a, b)| id.ends_with(a) && other.ends_with(b))
            };
            let dependencies =
                suite.dependencies(position).flat_map(ids).filter(|it| !is_other_variant(it));
            all.push(Instance {
                dependencies: dependencies.collect(),
                id,
                harness: None,
                test: test.clone(),
            });
        }
    }
    for harness in case.foreign().iter().map(|binary| binary.harness) {
        all.extend(harness.ids().map(|id| Instance {
            id,
            harness: Some(harness),
            test: Test { attrs: Vec::new(), attempts: Vec::new() },
            dependencies: Vec::new(),
        }));
    }
    all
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
