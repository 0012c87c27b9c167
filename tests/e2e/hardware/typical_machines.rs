//! Mocks of typical machines, each with the output that its user must see. A machine is a tree of
//! system files and a mode of the mock NVML.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use support::{Runnable, Sandbox};

use super::NVML;

const SUITE: &str = env!("CARGO_BIN_EXE_machines");

struct Machine {
    name: &'static str,
    /// The mode of the mock NVML; see `fixtures/nvml.c`.
    nvml: &'static str,
    /// Writes the machine's system files into the sandbox.
    files: fn(&Sandbox),
    /// For each run: its environment variables and arguments, the expected exit code, and
    /// substrings of the expected output.
    runs: &'static [(&'static str, i32, &'static [&'static str])],
}

const MACHINES: &[Machine] = &[
    Machine {
        name: "a Ryzen desktop with an NVIDIA card",
        nvml: "one",
        files: |root| amd(root, &[GFX1036]),
        runs: &[
            (
                "one",
                0,
                &["nvidia GPU-01ff: CUDA_VISIBLE_DEVICES=GPU-01ff ROCR_VISIBLE_DEVICES=9999\n"],
            ),
            ("two each", 0, &["needs 2 GPUs, found 1", "1 passed", "each::Mock ... ok"]),
            ("--require gpus==1 one", 0, &["1 passed"]),
            (
                "GPU_DEVICE_ORDINAL=3 apu",
                0,
                &["amd 0: CUDA_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES=0\n"],
            ),
            ("rocm", 0, &["amd 0: "]),
            ("mesa", 0, &["amd 0: ", "DRI_PRIME=pci-0000_01_00_0, only that: 1"]),
            ("everywhere::cpu", 0, &[": CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=9999\n"]),
            ("HWTEST_VENDORS=AMD one", 0, &["amd 0: "]),
        ],
    },
    Machine {
        name: "the same, for a user who may not open /dev/kfd",
        nvml: "one",
        files: |root| {
            amd(root, &[GFX1036]);
            deny(root, "dev/kfd");
        },
        runs: &[
            ("one each large", 0, &["3 passed"]),
            ("--show-config", 0, &["GPU-01ff"]),
            ("apu", 101, &["join the group `render`"]),
        ],
    },
    Machine {
        name: "a Ryzen desktop with a Radeon",
        nvml: "none",
        files: |root| amd(root, &[GFX1036, GFX1100]),
        runs: &[(
            "rocm two",
            0,
            &[
                "amd 1: CUDA_VISIBLE_DEVICES=0 HIP_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES=1\n",
                "found 1",
            ],
        )],
    },
    Machine {
        name: "a Ryzen laptop, with ROCm in a place of its own",
        nvml: "none",
        files: |root| {
            amd(root, &[GFX1036]);
            root.write("root/opt/rocm-7.1/.info/version", "7.1.0");
        },
        runs: &[("ROCM_PATH=/opt/rocm-7.1 one --require rocm==7.1", 0, &["amd 0: "])],
    },
    Machine {
        name: "the integrated graphics of five Ryzens, and a small Radeon",
        nvml: "none",
        files: |root| amd(root, &[90_002, 90_009, 90_012, 100_303, 110_500, 100_304]),
        runs: &[
            ("one two --require radeon", 0, &["amd 5: ", "found 1"]),
            ("--show-config", 0, &["gfx1034", "0000:06:00.0"]),
        ],
    },
    Machine {
        name: "a Radeon, for a user outside the render group",
        nvml: "none",
        files: |root| {
            amd(root, &[GFX1100]);
            deny(root, "dev/dri/renderD129");
        },
        runs: &[
            ("one", 101, &["1 failed", "renderD129; join the group `render`"]),
            ("--require gpu", 101, &["join the group `render`"]),
            ("--show-config", 101, &["join the group `render`"]),
            ("--vendors nvidia one", 0, &["needs a GPU, found none"]),
        ],
    },
    Machine {
        name: "a login node with NVIDIA's package",
        nvml: "unloaded",
        files: |root| pci(root, "0000:01:00.0", "0x10de", "class", "0x060400"),
        runs: &[
            ("one --require not(cuda)", 0, &["needs a GPU, found none"]),
            ("HWTEST_VENDORS=amb", 101, &["HWTEST_VENDORS", "amb"]),
        ],
    },
    Machine {
        name: "a GPU whose driver did not load",
        nvml: "unloaded",
        files: |root| pci(root, "0000:01:00.0", "0x10de", "class", "0x030200"),
        runs: &[
            ("one", 101, &["an NVIDIA GPU at 0000:01:00.0, but its driver is not loaded"]),
            ("HWTEST_VENDORS=amd,intel one --require not(cuda)", 0, &["1 ignored"]),
        ],
    },
    Machine {
        name: "eight GPUs, of which a cgroup forbids one",
        nvml: "forbidden",
        files: |_| {},
        runs: &[
            ("one eight", 0, &["1 passed", "needs 8 GPUs, found 7"]),
            ("CUDA_VISIBLE_DEVICES=1 one", 0, &["nvidia GPU-03ff: "]),
        ],
    },
    Machine {
        name: "eight GPUs, of which one is lost",
        nvml: "lost",
        files: |_| {},
        runs: &[
            ("CUDA_VISIBLE_DEVICES=0,2 two", 0, &["nvidia GPU-01ff and nvidia GPU-03ff: "]),
            (
                "CUDA_VISIBLE_DEVICES=1,2 one",
                101,
                &["1 passed", "NVIDIA GPU 1 cannot be used", "GPU is lost"],
            ),
            (
                "CUDA_VISIBLE_DEVICES=GPU-02ff,GPU-03ff one",
                101,
                &["1 passed", "NVIDIA GPU 1 cannot be used"],
            ),
            ("two eight", 101, &["1 passed; 1 failed", "NVIDIA GPU 1 cannot be used"]),
            ("CUDA_VISIBLE_DEVICES=1 compiles_for_it", 101, &["1 failed", "GPU is lost"]),
            ("CUDA_VISIBLE_DEVICES=0,1 asks_for_peers", 101, &["1 ignored", "GPU is lost"]),
        ],
    },
    Machine {
        name: "a Jetson Orin",
        nvml: "jetson",
        files: |root| drop(root.write("root/proc/meminfo", "MemTotal: 16777216 kB")),
        runs: &[
            ("one large", 0, &["nvidia 0: CUDA_VISIBLE_DEVICES=0\n", "2 passed"]),
            ("--show-config", 0, &["sm_86  16GiB"]),
        ],
    },
    Machine {
        name: "a GB10",
        nvml: "gb10",
        files: |root| drop(root.write("root/proc/meminfo", "MemTotal: 125829120 kB")),
        runs: &[("--show-config", 0, &["GPU-01ff  sm_121  120GiB"])],
    },
    Machine {
        name: "eight GPUs without persistence mode, with all times scaled to a tenth",
        nvml: "asleep",
        files: |_| {},
        runs: &[(
            "eight --timeout-scale 0.1",
            0,
            &["1 passed", "waiting for the nvidia driver to list its devices, for up to 9s"],
        )],
    },
    Machine {
        name: "two GPUs, for a framework that cannot read UUIDs",
        nvml: "plain",
        files: |root| drop(root.write("by-index.toml", "lease-by-index = true")),
        runs: &[
            (
                "CUDA_VISIBLE_DEVICES=GPU-02 one --lease-by-index",
                0,
                &["nvidia GPU-02ff: CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1\n"],
            ),
            ("two --config by-index.toml", 0, &["CUDA_VISIBLE_DEVICES=0,1\n"]),
            ("CUDA_VISIBLE_DEVICES=0,1,0 one", 0, &["found none"]),
            (
                "CTEST_RESOURCE_GROUP_COUNT=1 CTEST_RESOURCE_GROUP_0_GPUS=id:gpu_02ff,slots:1 one",
                0,
                &["nvidia GPU-02ff: "],
            ),
        ],
    },
    Machine {
        name: "two GPUs in exclusive-process mode",
        nvml: "exclusive",
        files: |_| {},
        runs: &[
            ("shares --test-threads 6 --isolation process", 0, &["6 passed"]),
            ("--show-config --format json", 0, &[r#""exclusive":true"#]),
        ],
    },
    Machine {
        name: "two Intel Max 1550",
        nvml: "none",
        files: |root| {
            intel(root, 128, "0000:9a:00.0", &["tile0", "tile1"]);
            intel(root, 129, "0000:29:00.0", &["drm/card1/gt/gt0", "drm/card1/gt/gt1"]);
        },
        runs: &[
            ("eight two", 0, &["found 4", "intel 0 and intel 1: ZE_AFFINITY_MASK=0,1\n"]),
            (
                "ZE_AFFINITY_MASK=0.1,3 --show-config",
                0,
                &["Devices\n  intel  3  ?  ?      0000:9a:00.0\n\n"],
            ),
            ("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE eight", 0, &["found 2"]),
            ("hierarchy", 101, &["tiles ... ok", "1 failed", "set it for the whole suite"]),
            ("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE hierarchy", 101, &["cards ... ok", "1 failed"]),
            (
                "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1,0.1 two",
                0,
                &["ZE_AFFINITY_MASK=0.1,1\n"],
            ),
        ],
    },
    Machine {
        name: "an Arc beside Intel's integrated graphics",
        nvml: "none",
        files: |root| {
            intel(root, 128, "0000:00:02.0", &[]);
            intel(root, 129, "0000:03:00.0", &[]);
        },
        runs: &[
            ("one", 0, &["intel 0: ZE_AFFINITY_MASK=0\n"]),
            ("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1 one", 0, &["intel 1: ZE_AFFINITY_MASK=1 "]),
            ("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1 ZE_AFFINITY_MASK=0 one", 0, &["found none"]),
            ("by_bus", 101, &["cannot change ZE_ENABLE_PCI_ID_DEVICE_ORDER"]),
        ],
    },
    Machine {
        name: "a Jetson Xavier on JetPack 5, which has no NVML",
        nvml: "none",
        files: |root| {
            root.write("root/dev/nvhost-gpu", "");
            root.write(
                "root/proc/device-tree/compatible",
                "nvidia,jetson-xavier\0nvidia,tegra194\0",
            );
        },
        runs: &[("one --require compute==7.2", 0, &["nvidia 0: CUDA_VISIBLE_DEVICES=0\n"])],
    },
    Machine {
        name: "an Instinct of the gfx125x family",
        nvml: "none",
        files: |root| amd(root, &[120_500]),
        runs: &[("one --require instinct", 0, &["amd 0: "])],
    },
    Machine {
        name: "four TPU7x",
        nvml: "none",
        files: |root| {
            for function in 0..8 {
                pci(
                    root,
                    &format!("0000:00:0{}.{}", function / 2, function % 2),
                    "0x1ae0",
                    "device",
                    "0x0076",
                );
            }
        },
        runs: &[
            ("eight", 0, &["found 4"]),
            ("two", 0, &["TPU_CHIPS_PER_PROCESS_BOUNDS=1,2,1 "]),
            ("four", 0, &["TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1 "]),
            ("--show-config", 0, &["0000:00:03.0"]),
            (
                "TPU_VISIBLE_DEVICES=3 one",
                0,
                &[
                    "tpu 3: ALLOW_MULTIPLE_LIBTPU_LOAD=1 TPU_CHIPS_PER_PROCESS_BOUNDS=1,1,1 TPU_PROCESS_BOUNDS=1,1,1 \
                   TPU_VISIBLE_CHIPS=3 TPU_VISIBLE_DEVICES=3\n",
                ],
            ),
        ],
    },
];

const GFX1036: u32 = 100_306;

const GFX1100: u32 = 110_000;

/// Adds an AMD GPU for each of `targets`, which are values of KFD's `gfx_target_version`.
fn amd(root: &Sandbox, targets: &[u32]) {
    root.write("root/dev/kfd", "");
    for (node, target) in (1..).zip(targets) {
        let minor = 128 + node;
        let properties = format!(
            "simd_count 4\ngfx_target_version {target}\ndrm_render_minor {minor}\nlocation_id {}\ndomain 0\n",
            node << 8
        );
        root.write(&format!("root/sys/class/kfd/kfd/topology/nodes/{node}/properties"), properties);
        root.write(&format!("root/dev/dri/renderD{minor}"), "");
    }
}

/// Removes all permissions from a system file.
fn deny(root: &Sandbox, file: &str) {
    fs::set_permissions(root.path("root").join(file), fs::Permissions::from_mode(0o000)).unwrap();
}

fn pci(root: &Sandbox, address: &str, vendor: &str, file: &str, text: &str) {
    root.write(&format!("root/sys/bus/pci/devices/{address}/vendor"), vendor);
    root.write(&format!("root/sys/bus/pci/devices/{address}/{file}"), text);
}

fn intel(root: &Sandbox, minor: u32, address: &str, tiles: &[&str]) {
    let card =
        root.write(&format!("root/sys/devices/{address}/vendor"), "0x8086").with_file_name("");
    tiles.iter().for_each(|tile| fs::create_dir_all(card.join(tile)).unwrap());
    let node = root.write(&format!("root/sys/class/drm/renderD{minor}/dev"), "");
    symlink(card, node.with_file_name("device")).unwrap();
    root.write(&format!("root/dev/dri/renderD{minor}"), "");
}

#[test]
fn each_user_sees_what_is_right_for_their_machine() {
    for Machine { name, nvml, files, runs } in MACHINES {
        let sandbox = Sandbox::default();
        files(&sandbox);
        for (line, code, parts) in *runs {
            println!("on {name}: {line}");
            let is_variable =
                |word: &&str| word.starts_with(char::is_uppercase) && word.contains('=');
            let (variables, words): (Vec<_>, Vec<_>) = line.split(' ').partition(is_variable);
            let mut command = sandbox.command(SUITE, "--show-output");
            command.args(words).envs(variables.iter().flat_map(|word| word.split_once('=')));
            support::sys::obey_permissions(
                command.env("LD_LIBRARY_PATH", &*NVML).env("NVML", nvml),
            );
            let run = command.run();
            parts.iter().fold(run.exited(*code), |run, part| run.says(part));
        }
    }
}
