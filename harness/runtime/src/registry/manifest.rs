//! Builds this binary's manifest from the registry, without running any of the user's code.

use super::defaults::Specs;
use super::{DeclaredBody, DeclaredPlace, PROBES, PROVIDERS, TESTS, built_in, hooks};
use crate::model::{self, Cases, Hook, Manifest, Probe, Stage, Target, Test, Text};
use crate::program::Build;

pub(crate) fn manifest(target: Target, build: Build) -> Manifest<Target> {
    let mut specs = Specs::new();
    let mut tests = Vec::with_capacity(TESTS.len());
    // Cache the last `crate::` prefix: nearly all paths share it, and comparing is quicker than
    // searching for `::`.
    let mut crate_prefix = "?";
    let ours = TESTS.len() - built_in::tests().len();
    for test in TESTS.iter() {
        let is_built_in = tests.len() >= ours;
        if is_built_in {
            crate_prefix = "";
        } else if !test.path.starts_with(crate_prefix) {
            crate_prefix = test.path.split_inclusive("::").next().unwrap_or_default();
        }
        tests.push(Test {
            name: Text::Borrowed(&test.path[crate_prefix.len()..]),
            types: match test.types {
                [] => Vec::new(),
                types => {
                    types.iter().map(|&(generic, name)| (generic.into(), name.into())).collect()
                }
            },
            place: test.place.owned(),
            spec: specs.of(test, is_built_in),
            cases: match test.body {
                DeclaredBody::Unit(_)
                | DeclaredBody::Returns(_)
                | DeclaredBody::Bench(_)
                | DeclaredBody::Doctest { .. } => Cases::One,
                _ => Cases::Unlisted,
            },
        });
    }
    let describe = |stage| {
        let hooks = hooks(stage).into_iter();
        hooks.map(|hook| Hook { name: hook.name.into(), place: hook.place.owned() }).collect()
    };
    Manifest {
        binary: target,
        build,
        tests: tests.into(),
        specs: specs.all,
        probes: probes(),
        providers: providers(),
        setups: describe(Stage::Setup),
        teardowns: describe(Stage::Teardown),
    }
}

pub(crate) fn probes() -> Vec<Probe> {
    PROBES
        .iter()
        .map(|p| Probe { name: p.name.into(), place: p.place.owned(), kind: p.kind })
        .collect()
}

pub(crate) fn providers() -> Vec<Hook> {
    PROVIDERS.iter().map(|it| Hook { name: it.name.into(), place: it.place.owned() }).collect()
}

impl DeclaredPlace {
    pub(super) fn owned(self) -> model::Place {
        model::Place { file: Text::Borrowed(self.file), line: self.line, column: self.column }
    }
}
