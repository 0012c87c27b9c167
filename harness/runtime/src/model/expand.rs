//! Expands a manifest's tests into instances: one for each combination of parameter values, number
//! of ranks and variant, and for the CPU under `#[gpu(also_cpu)]`. Each case of an `#[agree]` test
//! also gets an `::agreement` instance.

use std::collections::HashMap;
use std::sync::Arc;

use super::{
    AGREEMENT, Axis, BinaryId, Case, Cases, Class, Combination, Failure, Instance, Manifest, Mpi,
    Outcome, Placement, Spec, TestId, TrialName, fingerprint,
};
use crate::text::one_line;

/// Creates an instance for each case of each test, in no particular order. [`multiply`] does the
/// rest of the expansion.
///
/// A test that has a single instance, and whose name `is_unwanted`, is only counted, and that count
/// is returned too. Creating every instance would dominate the time to run one test.
pub fn cases<B>(
    (binary, id): (BinaryId, &Arc<str>),
    manifest: &Manifest<B>,
    is_unwanted: Option<&dyn Fn(&str) -> bool>,
) -> (Vec<Instance>, usize) {
    // A dependency can pull in any test, so with dependencies no test may be left out.
    let is_unwanted =
        is_unwanted.filter(|_| manifest.specs.iter().all(|s| s.depends_on.is_empty()));
    let (mut all, mut counted) = (Vec::new(), 0);
    for (index, test) in manifest.tests.iter().enumerate() {
        let spec = &manifest.specs[test.spec];
        if let (Cases::One, Some(is_unwanted)) = (&test.cases, is_unwanted)
            && test.types.is_empty()
            && spec.variants.is_empty()
            && !spec.is_whole
            && !spec.agrees
            && spec.mpi.is_none()
            && !spec.gpu.as_ref().is_some_and(|gpu| gpu.each || gpu.also_cpu)
            && is_unwanted(&test.name)
        {
            counted += 1;
            continue;
        }
        let mut instance = Instance {
            id: TestId { binary: Arc::clone(id), name: test.name.clone() },
            base_length: test.name.len(),
            case_length: 0,
            binary,
            test: index.into(),
            place: test.place.clone(),
            case: Case::Only,
            variant: None,
            placement: None,
            spec: Arc::clone(spec),
            settled: None,
            last_time: None,
            run_seed: 0,
        };
        for (_, part) in &test.types {
            add_part(&mut instance, part);
        }
        let mut add = |mut instance: Instance| {
            instance.case_length = instance.name().len();
            all.push(instance);
        };
        match &test.cases {
            Cases::One => add(instance),
            Cases::Params(axes) => combinations(instance, axes, add),
            Cases::Trials(trials) => trials.iter().for_each(|name| add(trial(&instance, name))),
            Cases::Unlisted => {
                add(settled_as_failed(instance, "its cases have not been listed".into()))
            }
            Cases::Failed(cause) => {
                add(settled_as_failed(instance, format!("its cases could not be listed: {cause}")))
            }
        }
    }
    (all, counted)
}

/// Replaces each case with an instance for each number of ranks, for each variant, and for the CPU
/// under `#[gpu(also_cpu)]`. Also adds the `::agreement` instances.
pub fn multiply(all: &mut Vec<Instance>) {
    let has_several = |Instance { spec, .. }: &mut Instance| {
        !spec.variants.is_empty()
            || spec.agrees
            || matches!(spec.mpi, Some(Mpi { is_list: true, .. }))
            || matches!(&spec.gpu, Some(gpu) if gpu.also_cpu)
    };
    let cases = Vec::from_iter(all.extract_if(.., has_several));
    for alike in cases.chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec)) {
        if alike[0].spec.agrees {
            add_agreements(alike, all);
        }
        for (part, spec) in specs_by_rank_count(&alike[0].spec) {
            let first = all.len();
            for case in alike {
                let mut instance = Instance { spec: Arc::clone(&spec), ..case.clone() };
                part.iter().for_each(|part| add_part(&mut instance, part));
                add_variants(instance, all);
            }
            if spec.gpu.as_ref().is_some_and(|gpu| gpu.also_cpu) {
                let spec = Arc::new(Spec { class: Class::Cpu, gpu: None, ..Spec::clone(&spec) });
                let on_cpu =
                    |it| Instance { spec: Arc::clone(&spec), ..placed(it, Placement::Cpu, "cpu") };
                let made = all.split_off(first);
                all.extend(made.iter().map(on_cpu));
                all.extend(made.iter().map(|it| placed(it, Placement::Gpu, "gpu")));
            }
        }
    }
}

/// Adds an `::agreement` instance for each of `cases`, which must share one spec. A case that could
/// not be listed already fails, and gets no agreement.
fn add_agreements(cases: &[Instance], all: &mut Vec<Instance>) {
    let spec = Arc::new(cases[0].spec.of_agreement());
    for case in cases.iter().filter(|it| !it.settled.as_deref().is_some_and(Outcome::is_failure)) {
        let mut agreement =
            Instance { case: Case::Agreement, spec: Arc::clone(&spec), ..case.clone() };
        add_part(&mut agreement, AGREEMENT);
        all.push(agreement);
    }
}

/// Returns a name segment (`ranks_N`) and a spec for each number of ranks. Without a list of ranks,
/// returns the spec unchanged and no segment.
fn specs_by_rank_count(spec: &Arc<Spec>) -> Vec<(Option<String>, Arc<Spec>)> {
    let Some(mpi @ Mpi { is_list: true, .. }) = &spec.mpi else {
        return vec![(None, Arc::clone(spec))];
    };
    let with =
        |count| Spec { mpi: Some(Mpi { ranks: vec![count], ..mpi.clone() }), ..Spec::clone(spec) };
    mpi.ranks.iter().map(|&count| (Some(format!("ranks_{count}")), with(count).into())).collect()
}

fn add_part(instance: &mut Instance, part: &str) {
    instance.id.name = [instance.name(), "::", part].concat().into();
}

/// Copies `instance` with this placement, and with `part` as the device segment of its name.
pub fn placed(instance: &Instance, placement: Placement, part: &str) -> Instance {
    let mut placed = Instance { placement: Some(placement), ..instance.clone() };
    placed.id.name = [instance.stem(), "::", part].concat().into();
    placed
}

/// Marks the instance as failed with `note`, so that it is reported without running.
fn settled_as_failed(test: Instance, note: String) -> Instance {
    Instance { settled: Some(Box::new(Outcome::failed(Failure::Harness, note))), ..test }
}

fn add_variants(instance: Instance, all: &mut Vec<Instance>) {
    if instance.spec.variants.is_empty() {
        return all.push(instance);
    }
    for variant in &instance.spec.variants {
        let mut varied = Instance { variant: Some(Arc::clone(variant)), ..instance.clone() };
        add_part(&mut varied, &variant.name);
        all.push(varied);
    }
}

/// Calls `add` with an instance for each combination of the parameters' values.
fn combinations(test: Instance, axes: &[Axis], mut add: impl FnMut(Instance)) {
    if let Some(empty) = axes.iter().find(|axis| axis.values.is_empty()) {
        let skip = Outcome::unable(format!("no values for `{}`", empty.name));
        return add(Instance { settled: Some(Box::new(skip)), ..test });
    }
    let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.values.len()));
    if count > Axis::MAX_INSTANCES {
        let note = format!("its parameters make over {} instances", Axis::MAX_INSTANCES);
        return add(settled_as_failed(test, note));
    }
    let lists = fingerprint(axes.iter().flat_map(|axis| &axis.values).map(|value| &*value.name));
    let parts: Vec<Vec<String>> = axes
        .iter()
        .map(|axis| name_parts(&Vec::from_iter(axis.values.iter().map(|it| &*it.name))))
        .collect();
    for mut number in 0..count {
        let mut instance = test.clone();
        let (mut positions, mut names) = (Vec::with_capacity(axes.len()), Vec::new());
        for (Axis { values, .. }, parts) in axes.iter().zip(&parts) {
            let position = number % values.len();
            number /= values.len();
            add_part(&mut instance, &parts[position]);
            if let Some(reason) = &values[position].skip {
                instance.settled = Some(Box::new(Outcome::unable(reason)));
            }
            positions.push(position);
            names.push(&*values[position].name);
        }
        instance.case = Case::Params(Combination { positions, picked: fingerprint(names), lists });
        add(instance);
    }
}

/// Turns the names of a parameter's values into segments of instance names. Symbols become `_`,
/// unless two values would then collide; their symbols are spelled out instead.
pub fn name_parts(names: &[&str]) -> Vec<String> {
    let plain = |name: &str| match name {
        "" => "_".to_owned(),
        _ => name.replace(is_replaced, "_"),
    };
    let mut parts: Vec<String> = names.iter().map(|name| plain(name)).collect();
    if parts.iter().any(|part| part.contains('_')) {
        let mut counts: HashMap<String, usize> = HashMap::new();
        parts.iter().for_each(|part| *counts.entry(part.clone()).or_default() += 1);
        for (part, name) in parts.iter_mut().zip(names).filter(|(part, _)| counts[&**part] > 1) {
            *part = spelled_out(name);
        }
    }
    parts
}

/// Replaces symbols with words, for values that differ only in them: `a<=b` becomes `a_lt_eq_b`.
fn spelled_out(name: &str) -> String {
    const SYMBOLS: &str = " \t\n\r!\"#$%&'()*+,/:;<=>?@[\\]^`{|}~";
    const WORDS: &str = "space tab newline return bang quote hash dollar percent and apostrophe lparen \
        rparen star plus comma slash colon semicolon lt eq gt question at lbracket backslash rbracket \
        caret backtick lbrace or rbrace tilde";
    let mut words = Vec::new();
    for piece in name.split_inclusive(is_replaced) {
        let symbol = piece.chars().next_back().filter(|&c| is_replaced(c));
        words.push(piece.trim_end_matches(is_replaced).to_owned());
        words.extend(symbol.map(|symbol| {
            match SYMBOLS.find(symbol).and_then(|at| WORDS.split(' ').nth(at)) {
                Some(word) => word.to_owned(),
                None => format!("u{:x}", u32::from(symbol)),
            }
        }));
    }
    words.retain(|word| !word.is_empty());
    if words.is_empty() { "empty".to_owned() } else { words.join("_") }
}

fn is_replaced(c: char) -> bool {
    !c.is_alphanumeric() && !matches!(c, '.' | '-' | '_')
}

/// Creates the instance for a libtest-mimic trial. The trial's name replaces the function's name,
/// so that a suite keeps the names it had under libtest-mimic.
fn trial(test: &Instance, trial: &TrialName) -> Instance {
    let module = test.base_name().rfind("::").map_or("", |end| &test.name()[..end + 2]);
    let base = format!("{module}{}", one_line(&trial.name));
    let mut instance =
        Instance { base_length: base.len(), case: Case::Trial(trial.clone()), ..test.clone() };
    instance.id.name = (base + &test.name()[test.base_length..]).into();
    instance
}
