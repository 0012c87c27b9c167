//! The `[[override]]`, `[[quarantine]]` and `[[xfail]]` entries of `hwtest.toml`, and their `when`
//! conditions on the leased device.

use support::{Runnable, Sandbox};

use super::{ON_EACH_ADAPTER, command, results, run};
use crate::package::{Package, SUBCOMMAND};

const SUITE: &str = env!("CARGO_BIN_EXE_rules");

#[test]
fn an_entry_makes_instances_that_later_entries_and_filters_see() {
    let config = format!(
        "{ON_EACH_ADAPTER}variants = {{ default = {{}}, small = {{ X = '1' }} }}\ntags = ['kernel']\n\
         [[override]]\nmatch = '::small::card_gl$'\nrequires = 'f16'\nreason = 'see the README'\n"
    );
    results(&config, "add --tag kernel --hw-classification ACCELERATOR").passed().has_results(&[
        ("ops::add::default::card_gl", "ok", "unset on [gl]|"),
        ("ops::add::default::card_vulkan", "ok", "unset on [vulkan]|"),
        ("ops::add::small::card_gl", "ignored", "needs f16, found none: see the README"),
        ("ops::add::small::card_vulkan", "ok", "1 on [vulkan]|"),
    ]);
}

#[test]
fn two_back_ends_of_one_card_each_get_an_instance() {
    results(ON_EACH_ADAPTER, "tanh").failed().has_results(&[
        ("ops::tanh::card_gl", "failed", "off"),
        ("ops::tanh::card_vulkan", "ok", ""),
    ]);
}

#[test]
fn explain_gives_the_file_and_line_of_each_attribute_in_force() {
    let config = "[[override]]\nmatch = 'parser'\ngpu = true\ntimeout = '2m'\n\
        [[override]]\nwhen = 'arch == sm_90'\nretries = 1\n[[override]]\nwhen = 'amd'\nisolated = true\n";
    run(config, "--explain parser").passed().says(
        "runs      parser [ACCELERATOR]: leases 1 of 2 suitable GPUs, within 2m\n            \
         gpu from hwtest.toml:3\n            timeout from hwtest.toml:4\n            \
         retries from hwtest.toml:7, where arch == sm_90\nleft out",
    );
    run("", "--explain parser").says("timeout from tests/fixtures/rules.rs:");
    run(config, "--explain parser --format json")
        .says(r#"{"attribute":"gpu","file":"hwtest.toml","line":3}"#);
}

#[test]
fn a_when_is_judged_on_the_lease_and_is_false_without_one() {
    let config = "[[override]]\nwhen = 'amd'\nenv.X = 'amd'\n[[override]]\nwhen = 'not amd'\nwrap = 'env X=other'";
    let run = results(config, "pair parser --machine mixed.json --test-threads 2");
    let mut shown =
        Vec::from_iter(run.passed().results().into_values().map(|it| it["stdout"].to_string()));
    shown.sort();
    assert_eq!(shown, [r#""1 amd on [0]|""#, r#""unset on []|""#, r#""unset other on [GPU-0]|""#]);

    let config = "[[override]]\nwhen = 'gpu(amd)'\nenv.X = 'machine'";
    results(config, "parser --machine mixed.json").has_results(&[(
        "parser",
        "ok",
        "machine on []|",
    )]);
}

#[test]
fn a_providers_fact_is_false_for_other_tests_and_asks_no_provider_for_them() {
    let config = format!("{ON_EACH_ADAPTER}[[override]]\nwhen = 'backend == gl'\nenv.X = 'gl'");
    results(&config, "add parser on_gpus::all").passed().has_results(&[
        ("on_gpus::all", "ok", "unset on [GPU-0 GPU-1]|"),
        ("ops::add::card_gl", "ok", "gl on [gl]|"),
        ("ops::add::card_vulkan", "ok", "unset on [vulkan]|"),
        ("parser", "ok", "unset on []|"),
    ]);
    let sandbox = Sandbox::default();
    command(&sandbox, &config, "--exact parser").run().passed();
    assert_eq!(sandbox.read("asked"), "");
    command(&sandbox, &config, "add parser").env("ADAPTERS", "none").run().passed();
}

#[test]
fn a_quarantine_or_a_requirement_sends_a_test_to_another_adapter() {
    let on_any = "[[override]]\nmatch = 'add'\ngpu.from = 'adapters'\n";
    let quarantine =
        format!("{on_any}[[quarantine]]\nmatch = 'add'\nwhen = 'backend == gl'\nreason = 'hangs'");
    for config in [&quarantine, &format!("{on_any}requires = 'f16'")] {
        results(config, "add").has_results(&[("ops::add", "ok", "on [vulkan]|")]);
    }
    run(&quarantine, "add --explain").says("quarantine from hwtest.toml:4, where backend == gl");
    let sandbox = Sandbox::default();
    let run = command(&sandbox, &quarantine, "add --deny skipped").env("ADAPTERS", "gl").run();
    run.passed().says("ignored, quarantined: hangs");
}

#[test]
fn a_test_can_opt_out_of_its_modules_gpu_or_take_all() {
    let run = results("", "on_gpus");
    run.passed().has_results(&[
        ("on_gpus::all", "ok", "on [GPU-0 GPU-1]|"),
        ("on_gpus::pure", "ok", "on []|"),
    ]);
    assert_eq!(run.results()["on_gpus::pure"]["class"], serde_json::Value::Null);
    Sandbox::default().run(SUITE, "on_gpus --format json").passed().has_results(&[
        ("on_gpus::all", "ignored", "needs a GPU, found none"),
        ("on_gpus::pure", "ok", ""),
    ]);
}

#[test]
fn cpus_and_ranks_take_that_many_threads() {
    for threads in [2, 5] {
        run("", &format!("wide --test-threads {threads}")).passed();
    }
    let sandbox = Sandbox::default();
    sandbox.write("mpi.json", r#"{"version": 1, "facts": {"mpi": true}}"#);
    let config = "[[override]]\nmatch = 'parser'\nmpi.ranks = 8";
    command(&sandbox, config, "parser --explain --machine mpi.json")
        .run()
        .says("on 8 ranks, takes 8 threads");
}

#[test]
fn a_providers_panic_is_shown_once_and_fails_all_its_tests() {
    for words in ["ops", "ops --quiet", "ops --explain"] {
        let run =
            command(&Sandbox::default(), ON_EACH_ADAPTER, words).env("ADAPTERS", "panics").run();
        assert_eq!(run.to_string().matches("the driver is broken").count(), 1, "{run}");
        run.says("for the same cause as ops::add").says(if words.contains("explain") {
            "2 would fail"
        } else {
            "2 failed"
        });
    }
}

#[test]
fn a_mistake_in_an_entry_is_an_error_with_its_file_and_line() {
    for (keys, message) in [
        (
            "gpu.from = 'adaptors'",
            "`adaptors` is not a `#[provider]` of hwtest-tests::rules; did you mean `adapters`?",
        ),
        ("gpu.memory = '4'", "`memory` is a size"),
        ("when = 'bakend == gl'\nretries = 1", "unknown fact `bakend`; did you mean `backend`?"),
        ("when = 'adapters(bakend == gl)'\nretries = 1", "unknown fact `bakend`"),
        ("when = 'adaptors(f16)'\nretries = 1", "unknown fact or provider `adaptors`"),
        ("when = 'amd'\nhw = 'ROCM'", "write `gpu(..)` around it"),
        ("requires = 'f61'", "unknown fact `f61`"),
        ("depends-on = 'parsr'", "did you mean `parser`?"),
    ] {
        run(&format!("{ON_EACH_ADAPTER}[[override]]\n{keys}"), "add")
            .failed()
            .says("hwtest.toml:5:")
            .says(message);
    }
}

#[test]
fn a_stale_entry_warns_where_all_its_binaries_are_known_and_can_be_denied() {
    let entry = |keys: &str| format!("{ON_EACH_ADAPTER}[[xfail]]\n{keys}");
    let (anywhere, message) =
        (entry("match = 'renamed'"), "no test matches the `[[xfail]]` at hwtest.toml:4");
    run(&anywhere, "parser").passed().lacks(message);
    run(&anywhere, "parser --deny stale").failed().says(message);
    run(&anywhere, "--list --deny stale").failed().says(message);
    run(&entry("match = 'renamed'\nbinary = '^hwtest-tests::rules$'"), "parser")
        .passed()
        .says(message);
    for keys in [
        "match = 'x'\nbinary = 'other'",
        "match = '^ops::tanh$'",
        "match = '^ops::tanh::other_card$'",
    ] {
        run(&entry(keys), "--exact parser --deny stale").passed();
    }
    let sandbox = Sandbox::default();
    sandbox.write("hwtest.toml", anywhere);
    sandbox
        .run(
            env!("CARGO_BIN_EXE_subcommand"),
            &format!("run --binary {SUITE} -- parser --config hwtest.toml"),
        )
        .passed()
        .lacks(message);
}

#[test]
fn libtests_tests_and_the_doctests_take_needs_from_entries() {
    let package = Package::copy_of("rules");
    let run = |words| {
        package.shell(&format!("HWTEST_SYSROOT=$PWD {SUBCOMMAND} run -- --format json {words}"))
    };
    run("--deny stale --test-threads 2").passed().has_results(&[
        ("gated tests::fails_on_gl::gl", "ok", ""),
        ("gated tests::fails_on_gl::vulkan", "ok", ""),
        ("gated tests::needs_a_gpu", "ignored", "needs a GPU, found none"),
        ("gated tests::one_at_a_time_a::default", "ok", ""),
        ("gated tests::one_at_a_time_a::same", "ok", ""),
        ("gated tests::one_at_a_time_b::default", "ok", ""),
        ("gated tests::one_at_a_time_b::same", "ok", ""),
        ("gated::doc doctests::gl", "ok", ""),
        ("gated::doc doctests::vulkan", "ok", ""),
    ]);
    run("--exact doctests::gl").passed().has_results(&[("gated::doc doctests::gl", "ok", "")]);
    let without_doctests = format!("HWTEST_SYSROOT=$PWD {SUBCOMMAND} run --all-targets -- --list");
    package.shell(&without_doctests).passed().lacks("no test matches");
}
