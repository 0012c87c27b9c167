//! Tests of planning, with made-up manifests and a machine that is described in JSON.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::environment::{Edit, Edits};
use crate::json;
use crate::machine::Machine;
use crate::model::{
    Attribute, Axis, BinaryId, Cases, Class, Count, Dependency, Given, Gpu, JobId, Manifest,
    Quoted, Scale, Shard, Spec, Test, Value, VariantSpec, Xfail,
};
use crate::options::{BinaryOptions, Ignoring, Limits, SelectOptions};
use crate::protocol::{Inbox, encode};

const MACHINE: &str = r#"{"version": 1, "facts": {"rocm": "6.4", "env(A)": null, "env(LIST)": "old"}, "devices": [
    {"vendor": "nvidia", "id": "GPU-a", "arch": "sm_80", "memory": "40GiB"},
    {"vendor": "nvidia", "id": "GPU-b", "arch": "sm_90", "memory": "80GiB"}]}"#;

fn manifest<const N: usize>(tests: [(&'static str, Spec, Cases); N]) -> Manifest {
    let mut manifest = Manifest::default();
    for (name, spec, cases) in tests {
        let spec = manifest.specs.push(Arc::new(spec));
        manifest.tests.push(Test {
            name: name.into(),
            types: Vec::new(),
            place: Place::default(),
            spec,
            cases,
        });
    }
    manifest
}

fn plain(name: &'static str) -> (&'static str, Spec, Cases) {
    (name, Spec::default(), Cases::One)
}

fn quoted(text: &'static str) -> Quoted {
    Quoted { text: text.into(), ..Quoted::default() }
}

/// Returns the spec with one more attribute.
fn with(mut spec: Spec, attribute: Attribute, when: Option<&'static str>) -> Spec {
    spec.refine([Given { when: when.map(quoted), ..Given::new(attribute, Place::default()) }]);
    spec
}

fn spec(attribute: Attribute) -> Spec {
    with(Spec::default(), attribute, None)
}

fn after(path: &'static str) -> Spec {
    spec(Attribute::DependsOn(vec![Dependency { module: Some("".into()), path: quoted(path) }]))
}

fn on_gpus(count: usize, when: Option<&'static str>) -> Spec {
    leasing(Gpu { count: Count::Exactly(count), when: when.map(quoted), ..Gpu::default() })
}

fn leasing(gpu: Gpu) -> Spec {
    spec(Attribute::Gpu(Some(gpu.into())))
}

fn requires(text: &'static str) -> Spec {
    spec(Attribute::Requires { condition: quoted(text), reason: None })
}

fn values(names: impl IntoIterator<Item: ToString>) -> Cases {
    let values = names.into_iter().map(|name| Value { name: name.to_string(), skip: None });
    Cases::Params(vec![Axis { name: "x".into(), values: values.collect() }])
}

fn setting(name: &str) -> Edits {
    Edits::from_iter([(name, Edit::Set, "1")])
}

fn plan_with(
    manifest: &Manifest,
    select: SelectOptions,
    jobs: BinaryOptions,
) -> Result<Plan, Error> {
    plan_on(MACHINE, manifest, select, jobs)
}

fn plan_on(
    machine: &str,
    manifest: &Manifest,
    select: SelectOptions,
    jobs: BinaryOptions,
) -> Result<Plan, Error> {
    let mut machine = Machine::described(machine);
    let input = Input {
        shuffle_seed: None,
        manifest,
        machine: &mut machine,
        config: &jobs.config,
        rerun: None,
        last_times: [].into(),
        produced: [].into(),
    };
    let mut plan = Plan::new(Selection::new(vec![input], &select)?);
    plan.add(BinaryId(0), manifest, &jobs, &mut machine).map(|()| plan)
}

fn plan(manifest: &Manifest, select: SelectOptions) -> Plan {
    plan_with(manifest, select, BinaryOptions::default()).unwrap()
}

/// Returns each job's name, with its group or the message of its outcome.
fn shown(plan: &Plan) -> Vec<String> {
    let show = |(job, planned): (JobId, &Planned)| match planned {
        Planned::Run(run) => format!("{} in {}", plan.selection.instances[job].name(), run.group.0),
        Planned::Settled(outcome) => {
            format!(
                "{}: {}",
                plan.selection.instances[job].name(),
                outcome.message().unwrap_or("ignored")
            )
        }
    };
    plan.jobs.entries().map(show).collect()
}

#[test]
fn instances_are_sorted_by_name_and_grouped_by_needs() {
    let variant =
        |name: &'static str| Arc::new(VariantSpec { name: name.into(), changes: setting(name) });
    let varied = Spec { variants: vec![variant("B"), variant("A")], ..Spec::default() };
    let with_env = spec(Attribute::Env(setting("A")));
    let manifest = manifest([
        plain("z"),
        ("t", varied, values(["1", "x y"])),
        ("u", with_env, Cases::One),
        plain("a"),
    ]);
    let expected = [
        "a in 0",
        "t::1::A in 1",
        "t::1::B in 2",
        "t::x_y::A in 1",
        "t::x_y::B in 2",
        "u in 1",
        "z in 0",
    ];
    assert_eq!(shown(&plan(&manifest, SelectOptions::default())), expected);
}

#[test]
fn a_manifest_that_has_been_through_the_protocol_gives_the_same_plan() {
    let manifest = manifest([
        ("a", on_gpus(1, Some("compute >= 9")), values(0..2)),
        ("b", after("a"), Cases::One),
    ]);
    let (first, binary) = (plan(&manifest, SelectOptions::default()), manifest.binary.clone());
    let mut frame = Vec::new();
    encode(&manifest.with_binary(()), &mut frame);
    let copy: hwtest_runtime::model::Manifest<()> =
        Inbox::default().wait(&*frame).unwrap().unwrap();
    let second = plan(&copy.with_binary(binary), SelectOptions::default());
    assert_eq!((shown(&first), &*first.groups), (shown(&second), &*second.groups));
}

#[test]
fn what_cannot_run_here_is_settled_with_its_reason() {
    let manifest = manifest([
        ("a", on_gpus(3, None), Cases::One),
        ("b", on_gpus(1, Some("compute > 9")), Cases::One),
        ("c", requires("rocm >= 7"), Cases::One),
        ("d", requires("xnack"), Cases::One),
        ("e", Spec::default(), values([0; 0])),
        ("f", Spec::default(), Cases::Failed("it panicked".into())),
        ("g", Spec { ignored: true, ..on_gpus(3, None) }, Cases::One),
    ]);
    let expected = [
        "a: needs 3 GPUs, found 2",
        "b: needs a GPU with compute > 9, found 8.0 and 9.0",
        "c: needs rocm >= 7, found 6.4",
        "d: the probe `xnack` failed: not in the file",
        "e: no values for `x`",
        "f: its cases could not be listed: it panicked",
        "g: ignored",
    ];
    assert_eq!(shown(&plan(&manifest, SelectOptions::default())), expected);
    let jobs = BinaryOptions { ignoring: Ignoring::Nothing, ..BinaryOptions::default() };
    let with_ignored = plan_with(&manifest, SelectOptions::default(), jobs).unwrap();
    assert_eq!(shown(&with_ignored)[6], "g: needs 3 GPUs, found 2");
}

#[test]
fn an_xfail_applies_only_on_the_devices_of_its_condition() {
    let xfail = with(on_gpus(1, None), Attribute::Xfail(Xfail::default()), Some("arch == sm_80"));
    let manifest = manifest([("a", xfail, Cases::One)]);
    let plan = plan(&manifest, SelectOptions::default());
    let (job, pool) = (
        plan.job(JobId(0)).unwrap(),
        &plan.groups.first().unwrap().devices.as_ref().unwrap().pools[0],
    );
    assert_eq!([&pool[..1], &pool[1..]].map(|lease| job.xfails.on(lease).count()), [1, 0]);
}

#[test]
fn the_flag_beats_a_tests_limit_which_beats_the_default() {
    let seconds = |count| Some(Duration::from_secs(count));
    let manifest =
        manifest([("a", spec(Attribute::Timeout(Duration::from_secs(2))), Cases::One), plain("b")]);
    for (forced, expected) in [(None, [20, 30]), (seconds(1), [10, 10])] {
        let limits = Limits { forced, fallback: seconds(3), scale: Scale(10.0), enforced: true };
        let plan = plan_with(
            &manifest,
            SelectOptions::default(),
            BinaryOptions { limits, ..BinaryOptions::default() },
        )
        .unwrap();
        assert_eq!(
            [0, 1].map(|job| plan.job(JobId(job)).unwrap().timeout(&[])),
            expected.map(seconds)
        );
    }
}

#[test]
fn a_name_selects_dependencies_too_and_a_class_does_not() {
    let generic = Spec { class: Class::Generic, ..after("first") };
    let manifest = manifest([plain("first"), ("second", generic, Cases::One), plain("other")]);
    let by_name = plan(
        &manifest,
        SelectOptions { filters: vec!["second".into()], ..SelectOptions::default() },
    );
    assert_eq!(shown(&by_name), ["first in 0", "second in 0"]);
    assert_eq!(Vec::from_iter(by_name.selection.dependencies(JobId(1))), [JobId(0)]);
    assert_eq!(by_name.selection.filtered_out, 1);
    let by_class = plan(
        &manifest,
        SelectOptions { classes: vec![Class::Generic], ..SelectOptions::default() },
    );
    assert_eq!(
        shown(&by_class),
        ["second: needs first, which is left out: its class is not in --hw-classification"]
    );
}

#[test]
fn many_instances_that_depend_on_many_share_one_set() {
    let manifest = manifest([
        ("first", Spec::default(), values(0..300)),
        ("second", after("first"), values(0..300)),
    ]);
    let Selection { sets, after, .. } = plan(&manifest, SelectOptions::default()).selection;
    assert_eq!((sets.concat().len(), after.concat().len()), (300, 300));
}

#[test]
fn shards_split_all_instances_and_keep_dependencies_together() {
    let manifest = manifest([
        ("a", Spec::default(), values(0..40)),
        ("b", Spec::default(), values(0..5)),
        ("c", after("b"), Cases::One),
    ]);
    let shard = |part| {
        plan(
            &manifest,
            SelectOptions { shard: Shard::new(part, part, 3).unwrap(), ..SelectOptions::default() },
        )
    };
    let shards = [1, 2, 3].map(shard);
    assert!(shards.iter().all(|plan| plan.selection.parts[BinaryId(0)].digest
        == shards[0].selection.parts[BinaryId(0)].digest));
    let names = shards.each_ref().map(shown);
    let mut tied =
        names.each_ref().map(|names| names.iter().filter(|name| !name.starts_with('a')).count());
    tied.sort_unstable();
    assert_eq!(tied, [0, 0, 6]);
    let mut all = names.concat();
    let mut whole = shown(&plan(&manifest, SelectOptions::default()));
    all.sort_unstable();
    whole.sort_unstable();
    assert_eq!(all, whole);
}

#[test]
fn mistakes_are_errors_whatever_is_selected() {
    let mistaken = requires("rcom");
    for (manifest, expected) in [
        (manifest([plain("x"), ("a", mistaken, Cases::One)]), "did you mean `rocm`?"),
        (
            manifest([("a", requires("param(y) == 1"), values([1]))]),
            "no test has the parameter `y`",
        ),
        (manifest([("a", requires("cpus ~ '1'"), Cases::One)]), "`~` is for strings"),
        (manifest([("a", requires("os ~ '('"), Cases::One)]), "unclosed group"),
        (
            manifest([(
                "a",
                leasing(Gpu { memory: Some(quoted("4")), ..Gpu::default() }),
                Cases::One,
            )]),
            "`memory` is a size",
        ),
        (
            manifest([(
                "a",
                leasing(Gpu { from: Some(quoted("f")), ..Gpu::default() }),
                Cases::One,
            )]),
            "`f` is not a `#[provider]`",
        ),
        (manifest([plain("x"), plain("x")]), "two tests are named `x`"),
        (manifest([plain("first"), ("a", after("frist"), Cases::One)]), "did you mean `first`?"),
        (
            manifest([("a", after("b"), Cases::One), ("b", after("a"), Cases::One)]),
            "a cycle: a -> b -> a",
        ),
    ] {
        let select = SelectOptions { filters: vec!["x".into()], ..SelectOptions::default() };
        let error =
            plan_with(&manifest, select, BinaryOptions::default()).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn conditions_see_the_variant_the_parameters_and_the_environment() {
    let variant =
        |name: &'static str| Arc::new(VariantSpec { name: name.into(), changes: setting(name) });
    let varied = |text| Spec { variants: vec![variant("A"), variant("B")], ..requires(text) };
    let longer = Attribute::Env([("LIST", Edit::Prepend, "new")].into_iter().collect());
    let manifest = manifest([
        ("a", varied("env(A)"), Cases::One),
        ("b", varied("variant != A"), Cases::One),
        ("c", requires("param(x) ~ '^f'"), values(["f16", "i8"])),
        ("d", with(requires("env(LIST) ~ '^new.old$'"), longer, None), Cases::One),
    ]);
    let expected = [
        "a::A in 0",
        "a::B: needs env(A), found none",
        "b::A: needs variant != A, found A",
        "b::B in 1",
        "c::f16 in 2",
        "c::i8: needs param(x) ~ '^f', found i8",
        "d in 3",
    ];
    assert_eq!(shown(&plan(&manifest, SelectOptions::default())), expected);
}

#[test]
fn each_makes_an_instance_for_each_suitable_model_and_also_cpu_one_more() {
    let each = || Gpu { each: true, ..Gpu::default() };
    let manifest = manifest([
        ("a", leasing(each()), Cases::One),
        ("b", leasing(Gpu { also_cpu: true, memory: Some(quoted("50GiB")), ..each() }), Cases::One),
        ("c", leasing(Gpu { also_cpu: true, memory: Some(quoted("90GiB")), ..each() }), Cases::One),
        (
            "d",
            Spec {
                depends_on: after("c").depends_on,
                ..leasing(Gpu { also_cpu: true, ..Gpu::default() })
            },
            Cases::One,
        ),
        ("e", Spec { depends_on: after("b").depends_on, ..on_gpus(1, None) }, Cases::One),
    ]);
    let all = plan(&manifest, SelectOptions::default());
    let expected = [
        "a::sm_80 in 0",
        "a::sm_90 in 1",
        "b::cpu in 2",
        "b::sm_90 in 3",
        "c::cpu in 2",
        "c::gpu: needs a GPU with 90GiB of memory, found at most 80GiB",
        "d::cpu in 2",
        "d::gpu in 4",
        "e in 4",
    ];
    assert_eq!(shown(&all), expected);
    assert_eq!(Vec::from_iter(all.selection.dependencies(JobId(6))), [JobId(4)]);
    assert_eq!(Vec::from_iter(all.selection.dependencies(JobId(8))), [JobId(3)]);
    let exactly =
        SelectOptions { exact: true, filters: vec!["b::gpu".into()], ..SelectOptions::default() };
    assert_eq!(shown(&plan(&manifest, exactly)), ["b::sm_90 in 0"]);
}

#[test]
fn machines_with_other_models_agree_on_the_shards() {
    let each = |also_cpu| leasing(Gpu { each: true, also_cpu, ..Gpu::default() });
    let manifest = manifest([("a", each(false), values(0..9)), ("b", each(true), values(0..9))]);
    let times =
        r#"{"version": 1, "binaries": {"": {"a::0::sm_80": 9, "a::1::x": 2, "b::2::cpu": 1}}}"#;
    for timings in [None, Some(times)] {
        let [ours, theirs] = [MACHINE, r#"{"version": 1, "devices": []}"#].map(|machine| {
            let timings = timings.map(|text| json::parse(text).unwrap());
            let select = SelectOptions {
                shard: Shard::new(1, 1, 3).unwrap(),
                timings,
                ..SelectOptions::default()
            };
            let selection =
                plan_on(machine, &manifest, select, BinaryOptions::default()).unwrap().selection;
            let mut stems =
                Vec::from_iter(selection.instances.iter().map(|it| it.stem().to_owned()));
            stems.dedup();
            (stems, selection.parts[BinaryId(0)].digest)
        });
        assert!(ours == theirs && (1..18).contains(&ours.0.len()), "{ours:?} {theirs:?}");
    }
}
