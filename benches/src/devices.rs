//! Leases, budgets, and the cost of making a real device.

use std::path::PathBuf;

use serde_json::json;

use crate::measure::{compare, median, row, seconds};
use crate::project::{Project, workspace};
use crate::speed::{nextest_on, timed};

pub(crate) const WORK: &str = "std::thread::sleep(std::time::Duration::from_millis(20));";

pub(crate) fn suite(arguments: &str) -> String {
    format!("#[gpu({arguments})] #[params(_n = 0..400)] fn t(_n: u32) {{ {WORK} }}")
}

pub(crate) fn machine_file(project: &Project, gpus: usize) -> PathBuf {
    let device =
        |n| json!({"vendor": "nvidia", "id": format!("GPU-benchmark-{n}"), "memory": "80GiB"});
    let devices = Vec::from_iter((0..gpus).map(device));
    project.write("machine.json", &json!({"version": 1, "devices": devices}).to_string())
}

pub(crate) fn leases(project: &Project) {
    for (test, gpus, what) in [
        ("exclusive", 8, "400 tests of 20 ms on 8 GPUs / the ideal"),
        ("budget", 1, "The same with budgets of 4 GiB on one GPU of 80 GiB"),
        ("libtest_sleeping", 0, "The same under libtest, with no device"),
    ] {
        let mut command = project.suite(test, "--test-threads 8");
        command
            .env("HWTEST_MACHINE", machine_file(project, gpus))
            .env_remove("CUDA_VISIBLE_DEVICES");
        // Ideally each of 8 threads runs 50 tests of 20 ms, which takes one second.
        let (time, ideal) = (median((0..9).map(|_| seconds(&mut command)).collect()), 1.0);
        row(what, &format!("{:.3}", time / ideal), &format!("{time:.3} s, {ideal:.3} s"));
    }
}

pub(crate) fn wgpu(_: &Project) {
    let project = Project { root: workspace().join("examples/wgpu") };
    let [theirs, ours] =
        [nextest_on(&project, "shaders"), project.suite("shaders", "--deny skipped")].map(
            |mut command| {
                // The suite has three other tests.
                command.env("SIZES", "197").env("WGPU_BACKEND", "vulkan");
                timed(command)
            },
        );
    compare("The wgpu example with 200 tests, nextest / hwtest", 3, theirs, ours);
}
