//! Detecting devices and host facts: NVIDIA through a mock of NVML, and the rest from fake `/sys`,
//! `/proc` and `/dev` trees.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use support::{Run, Runnable, Sandbox};

use super::NVML;

const SUITE: &str = env!("CARGO_BIN_EXE_hardware");

const SHOW: &str = "--show-config --format json";

const NODES: &str = "root/sys/class/kfd/kfd/topology/nodes";

/// Runs the suite on the mock NVML in `mode`, with `mask` as `CUDA_VISIBLE_DEVICES`.
fn with_nvml(mode: &str, words: &str, mask: Option<&str>) -> Run {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(SUITE, words);
    command
        .env("LD_LIBRARY_PATH", &*NVML)
        .env("NVML", mode)
        .envs(mask.map(|m| ("CUDA_VISIBLE_DEVICES", m)))
        .run()
}

/// Builds a command that sees none of this machine's real NVIDIA GPUs. It uses the mock NVML and
/// not an empty `CUDA_VISIBLE_DEVICES`, since that variable would hide AMD GPUs too.
fn without_nvidia(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command(SUITE, words);
    command.env("LD_LIBRARY_PATH", &*NVML).env("NVML", "none");
    command
}

fn machine(run: &Run) -> Value {
    serde_json::from_str(&run.passed().stdout).unwrap()
}

/// Returns a line for each device in the output of `--show-config`, with the values of `fields`.
fn devices(run: &Run, fields: &[&str]) -> Vec<String> {
    let describe = |device: &Value| {
        fields.iter().map(|&f| device[f].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
    };
    machine(run)["devices"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn nvidia_devices_are_described_masked_and_leased_by_uuid() {
    let run = with_nvml("plain", SHOW, None);
    assert_eq!(
        devices(&run, &["id", "arch", "memory"]),
        ["GPU-01ff sm_86 85899345920", "GPU-02ff sm_120 85899345920"]
    );
    assert_eq!(machine(&run)["facts"]["cuda"], "12.4");
    with_nvml("plain", "--show-config", None)
        .passed()
        .says("  nvidia  GPU-02ff  sm_120  80GiB    Mock  0000:2a:00.0\n");
    with_nvml("plain", "shows_masks --show-output", Some("1,-1,0"))
        .passed()
        .says(r#"[("CUDA_VISIBLE_DEVICES", "GPU-02ff")]"#);
}

#[test]
fn mig_instances_replace_their_gpu_and_wsl_may_lack_queries() {
    assert_eq!(
        devices(&with_nvml("mig", SHOW, None), &["id", "arch"]),
        ["GPU-01ff sm_86", "MIG-0aff sm_120", "MIG-0cff sm_120"]
    );
    assert_eq!(devices(&with_nvml("mig", SHOW, Some("MIG-0c")), &["id"]), ["MIG-0cff"]);
    assert_eq!(devices(&with_nvml("mig", SHOW, Some("GPU-02")), &["id"]), ["MIG-0aff", "MIG-0cff"]);
    with_nvml("mig", "leases::two::0", None).passed().says("needs 2 GPUs, found 1");
    assert_eq!(
        devices(&with_nvml("wsl", SHOW, None), &["id", "memory"]),
        ["GPU-01ff null", "GPU-02ff null"]
    );
}

#[test]
fn a_broken_driver_is_not_no_gpu() {
    for (mode, cause) in [
        ("mismatch", "mismatch"),
        ("crash", "SIGABRT"),
        ("hang --timeout-scale 0.005", "did not finish"),
    ] {
        let (mode, flags) = mode.split_once(' ').unwrap_or((mode, ""));
        let run = with_nvml(mode, &format!("plain shows_masks {flags}"), None);
        run.failed().says("1 passed; 1 failed").says("the probe `nvidia` failed").says(cause);
    }
    with_nvml("mismatch", "shows_masks", Some("")).passed().says("1 ignored");
    with_nvml("mismatch", "of_a_vendor", None).passed().says("1 ignored");
    with_nvml("mismatch", SHOW, None).failed().lacks(r#""devices""#);

    let sandbox = Sandbox::default();
    sandbox.write("lib/libnvidia-ml.so.1", "truncated");
    sandbox
        .command(SUITE, "shows_masks")
        .env("LD_LIBRARY_PATH", sandbox.path("lib"))
        .run()
        .failed()
        .says("too short");
}

/// Returns a sandbox with a tricky AMD topology: node 10 sorts before node 2 as text, node 3 has no
/// render node, and nodes 11 and 12 are partitions of one GPU.
fn amd() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("root/dev/kfd", "");
    sandbox.write(&format!("{NODES}/0/properties"), "cpu_cores_count 8\nsimd_count 0\n");
    for (node, target, id) in
        [(2, 90_010, 0xab), (3, 90_010, 0xcd), (10, 110_501, 0), (11, 90_402, 7), (12, 90_402, 7)]
    {
        let minor = 128 + node;
        let text = format!(
            "simd_count 4\ngfx_target_version {target}\ndrm_render_minor {minor}\nunique_id {id}\n"
        );
        sandbox.write(&format!("{NODES}/{node}/properties"), text);
        if node != 3 {
            sandbox.write(&format!("root/dev/dri/renderD{minor}"), "");
        }
    }
    sandbox
        .write(&format!("{NODES}/2/mem_banks/0/properties"), "heap_type 1\nsize_in_bytes 1024\n");
    sandbox
}

#[test]
fn amd_devices_are_numbered_as_the_runtime_numbers_them() {
    let sandbox = amd();
    sandbox.write("root/opt/rocm/.info/version", "6.4.1-83\n");
    let run = without_nvidia(&sandbox, SHOW).run();
    let expected =
        ["GPU-00000000000000ab gfx90a 1024", "1 gfx1151 null", "2 gfx942 null", "3 gfx942 null"];
    assert_eq!(devices(&run, &["id", "arch", "memory"]), expected);
    assert_eq!(
        [&machine(&run)["facts"]["rocm"], &machine(&run)["facts"]["amdgpu"]],
        [&json!("6.4.1"), &Value::Null]
    );

    let masks = [
        ("ROCR_VISIBLE_DEVICES", "3,2"),
        ("HIP_VISIBLE_DEVICES", "1"),
        ("CUDA_VISIBLE_DEVICES", "0"),
    ];
    without_nvidia(&sandbox, "shows_masks --show-output")
        .envs(masks)
        .run()
        .says(r#"amd 2 [("CUDA_VISIBLE_DEVICES", "0"), ("HIP_VISIBLE_DEVICES", "0"), ("ROCR_VISIBLE_DEVICES", "2")]"#);
}

#[test]
fn a_written_machine_file_stands_for_the_machine() {
    let written = without_nvidia(&amd(), SHOW).run();
    let sandbox = Sandbox::default();
    sandbox.write("m.json", &written.stdout);
    assert_eq!(
        machine(&sandbox.run(SUITE, &format!("{SHOW} --machine m.json"))),
        machine(&written)
    );
    assert_eq!(sandbox.read("probes"), "");
}

#[test]
fn a_damaged_topology_is_an_error_that_names_its_file() {
    let sandbox = amd();
    sandbox.write(&format!("{NODES}/2/properties"), "simd_count many\n");
    sandbox
        .run(SUITE, "of_a_vendor")
        .failed()
        .says(r#"nodes/2/properties: `simd_count` is "many""#);
}

/// Checks detection on topologies of real machines. `HWTEST_KFD_RECORDINGS` must name a copy of the
/// test data of ROCm's k8s-device-plugin.
#[test]
#[ignore = "needs recorded topologies in HWTEST_KFD_RECORDINGS"]
fn recorded_topologies() {
    let recordings = PathBuf::from(std::env::var_os("HWTEST_KFD_RECORDINGS").unwrap());
    for (name, count, arch, by_uuid) in
        [("mi210", 8, "gfx90a", true), ("mi300-cpx", 63, "gfx942", false)]
    {
        let sandbox = Sandbox::default();
        sandbox.write("root/dev/kfd", "");
        (128..256)
            .for_each(|minor| drop(sandbox.write(&format!("root/dev/dri/renderD{minor}"), "")));
        std::fs::create_dir_all(sandbox.path(NODES).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(recordings.join(name).join("nodes"), sandbox.path(NODES))
            .unwrap();

        let run = without_nvidia(&sandbox, SHOW).run();
        assert_eq!(devices(&run, &["arch", "memory"]), vec![format!("{arch} null"); count]);
        let ids: std::collections::BTreeSet<_> = devices(&run, &["id"]).into_iter().collect();
        assert!(
            ids.len() == count && ids.iter().all(|id| id.starts_with("GPU-") == by_uuid),
            "{ids:?}"
        );
        assert_eq!(
            without_nvidia(&sandbox, "--show-config").run().stdout.matches("instinct").count(),
            count
        );
    }
}

#[test]
fn the_other_vendors_are_found_and_masked() {
    let intel = [
        "sys/class/drm/renderD128/device/vendor=0x8086",
        "dev/dri/renderD128=",
        "sys/class/drm/renderD129/device/vendor=0x1002",
        "dev/dri/renderD129=",
    ];
    let tpu = [
        "sys/bus/pci/devices/a/vendor=0x1ae0",
        "sys/bus/pci/devices/a/device=0x0042",
        "sys/bus/pci/devices/b/vendor=0x1ae0",
        "sys/bus/pci/devices/b/device=0x005e",
    ];
    let cases: [(&[&str], usize, &str); 3] = [
        (
            &["dev/davinci4=", "dev/davinci7=", "dev/davinci_manager="],
            2,
            r#"ascend 0 [("ASCEND_RT_VISIBLE_DEVICES", "0")]"#,
        ),
        (&intel, 1, r#"intel 0 [("ZE_AFFINITY_MASK", "0")]"#),
        (&tpu, 1, r#"tpu 0 [("TPU_VISIBLE_CHIPS", "0"), ("TPU_VISIBLE_DEVICES", "0")]"#),
    ];
    for (files, count, masks) in cases {
        let sandbox = Sandbox::default();
        for (file, text) in files.iter().filter_map(|file| file.split_once('=')) {
            sandbox.write(&format!("root/{file}"), text);
        }
        assert_eq!(devices(&without_nvidia(&sandbox, SHOW).run(), &["id"]).len(), count);
        without_nvidia(&sandbox, "shows_masks --show-output").run().passed().says(masks);
    }
}

#[test]
fn host_facts_come_from_the_system_files() {
    let sandbox = Sandbox::default();
    sandbox.write("root/proc/cpuinfo", "flags\t\t: fpu sse4_2 avx2\n");
    sandbox.write("root/proc/meminfo", "MemTotal:       2097152 kB\n");
    sandbox.write("root/proc/sys/kernel/yama/ptrace_scope", "3\n");
    sandbox.write("root/proc/sys/kernel/perf_event_paranoid", "2\n");
    sandbox.write("root/proc/1/cgroup", "0::/kubepods/pod1\n");
    sandbox.write("root/sys/module/amdgpu/version", "6.10.5\n");
    let condition = "cpu(avx2) and cpu(sse4.2) and not cpu(avx) and ram == 2GiB and not ptrace and perf_events \
        and container and amdgpu > 6.4 and path('/proc/meminfo') and not path('/proc/self') and not xnack \
        and exe(sh) and not exe(no-such) and version(cc) >= 4 and env(TMPDIR) and os == linux and cpus >= 1";
    sandbox.command(SUITE, "plain --require").arg(condition).run().passed();
}

#[test]
fn tracing_and_counting_go_by_capabilities_and_not_by_the_user() {
    // `a80425fb` is the set of capabilities that root has in a container.
    for (scope, capabilities, condition) in [
        (0, "a80425fb", "ptrace and ptrace_children and not perf_events"),
        (1, "a80425fb", "not ptrace and ptrace_children"),
        (2, "a80425fb", "not ptrace and not ptrace_children"),
        (2, "4000080000", "ptrace and ptrace_children and perf_events"),
        (3, "200000", "not ptrace_children and perf_events"),
    ] {
        let sandbox = Sandbox::default();
        sandbox.write("root/proc/sys/kernel/yama/ptrace_scope", format!("{scope}\n"));
        sandbox.write("root/proc/sys/kernel/perf_event_paranoid", "4\n");
        sandbox.write("root/proc/self/status", format!("CapEff:\t{capabilities:0>16}\n"));
        sandbox.command(SUITE, "plain --require").arg(condition).run().passed();
    }
}

#[test]
fn a_run_that_leases_in_a_container_says_what_to_mount() {
    let sandbox = Sandbox::default();
    sandbox.write("root/.dockerenv", "");
    let run = |words| {
        let mut command = sandbox.command(SUITE, words);
        command.env("LD_LIBRARY_PATH", &*NVML).env("NVML", "one");
        command
    };
    run("shows_masks").run().passed().says("1 passed").lacks("container");
    let advice = "-e HWTEST_LOCK_DIR=";
    run("shows_masks").env_remove("HWTEST_LOCK_DIR").run().passed().says(advice);
    run("plain").env_remove("HWTEST_LOCK_DIR").run().passed().lacks(advice);
}
