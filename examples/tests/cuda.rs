//! The hardware check: tests that hwtest detects, leases and recovers this machine's NVIDIA GPUs
//! correctly. It needs only the driver. Without a GPU, each test skips and says why.
//! `docs/archives.md` explains how to run it on another machine.

use std::env::current_exe;

use examples::sys::Result;
use examples::sys::cuda::{self, Gpu};
use hwtest::command::Command;
use hwtest::{gpu, hw, params, skip, subtest, timeout};
use serde_json::{Value, json};

hwtest::defaults! { #[hw(CUDA)] }

/// Sets `CUDA_VISIBLE_DEVICES` to `mask`, or keeps the inherited value for `None`. Also tells CUDA
/// to number GPUs in PCI bus order, as hwtest does.
fn under(mask: Option<&str>, command: Command) -> Command {
    match mask {
        Some(mask) => command.env("CUDA_VISIBLE_DEVICES", mask),
        None => command,
    }
    .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
}

fn found_by_the_driver(mask: Option<&str>) -> Vec<String> {
    if cuda::absence().is_some() {
        return Vec::new();
    }
    let output = under(mask, hwtest::command(hwtest::program("cuda-devices"))).run();
    output.stdout().lines().map(Into::into).collect()
}

/// Returns the NVIDIA devices that hwtest detects under `mask`, as the JSON of a machine file.
fn found_by_hwtest(mask: Option<&str>) -> Result<Vec<Value>> {
    let show = hwtest::command(current_exe()?).args(["--show-config", "--format", "json"]);
    let machine: Value = serde_json::from_str(&under(mask, show).run().stdout())?;
    let devices = machine["devices"].as_array().ok_or("the machine file has no devices")?;
    Ok(devices.iter().filter(|device| device["vendor"] == "nvidia").cloned().collect())
}

fn leased() -> Vec<Value> {
    let describe = |it: hwtest::Device| json!({"id": it.id, "arch": it.arch, "pci": it.pci});
    hwtest::devices().into_iter().map(describe).collect()
}

fn id(device: &Value) -> &str {
    device["id"].as_str().unwrap_or_default()
}

/// Asserts that hwtest and the driver list the same devices. Fields that hwtest does not know are
/// ignored: a Jetson has no UUID, and WSL reports no PCI address.
#[track_caller]
fn assert_same(ours: &[Value], drivers: &[String]) {
    let is_same = |(device, line): (&Value, &String)| {
        let uuid = id(device).split_once('-').map(|(_kind, uuid)| uuid);
        let known = [uuid, device["arch"].as_str(), device["pci"].as_str()];
        known.into_iter().zip(line.split(' ')).all(|(a, b)| a.is_none_or(|a| a == b))
    };
    assert!(
        ours.len() == drivers.len() && ours.iter().zip(drivers).all(is_same),
        "hwtest has {}, and the driver {drivers:?}",
        json!(ours)
    );
}

/// This test has no `#[gpu]`, so that it fails instead of skipping if hwtest overlooks the
/// machine's only GPU.
#[hw(CUDA)]
fn hwtest_and_the_driver_find_the_same_gpus_under_each_mask() -> Result<()> {
    let all = found_by_hwtest(None)?;
    if all.is_empty() {
        assert_same(&all, &found_by_the_driver(None));
        skip!(
            "neither finds an NVIDIA GPU; {}",
            cuda::absence().unwrap_or("the driver loads".into())
        );
    }
    let ids = Vec::from_iter(all.iter().map(id));
    let mut masks = [&ids[..], &["", "-1"]].concat();
    let reversed = Vec::from_iter(ids.iter().copied().rev()).join(",");
    // CUDA shows a process only one MIG instance, so a mask with several entries behaves
    // differently under MIG.
    if !ids.iter().any(|id| id.starts_with("MIG-")) {
        subtest("the caller's mask", || assert_same(&all, &found_by_the_driver(None)));
        let start_of_a_uuid = ids[0].get(..12);
        masks.extend(["0", "1", "1,0", "0,0", "0,99,1", "99,0"].into_iter().chain(start_of_a_uuid));
        masks.extend((ids.len() > 1).then_some(&*reversed));
    }
    masks.sort_unstable();
    masks.dedup();
    for mask in masks {
        let ours = found_by_hwtest(Some(mask))?;
        subtest(format!("mask `{mask}`"), || assert_same(&ours, &found_by_the_driver(Some(mask))));
    }
    Ok(())
}

#[gpu(each)]
fn a_lease_confines_the_test_and_its_child() -> Result<()> {
    assert_same(&leased(), &cuda::devices()?);
    assert_same(&leased(), &found_by_the_driver(None));
    Ok(())
}

#[gpu(count = 2)]
fn a_lease_of_two_has_them_in_the_drivers_order() -> Result<()> {
    assert_same(&leased(), &cuda::devices()?);
    Ok(())
}

#[gpu(each, when = "compute >= 5.0")]
fn a_kernel_adds_two_vectors() -> Result<()> {
    let times = |factor: u16| Vec::from_iter((0..1000).map(|i| f32::from(factor * i)));
    assert_eq!(Gpu::open()?.add(&times(1), &times(2))?, times(3));
    Ok(())
}

/// Starts a nested run with one worker on this test's GPU. A test that breaks the GPU context runs
/// first, and the healthy test after it must still pass.
#[gpu(when = "compute >= 5.0")]
#[params(fault = ["an_illegal_address", "a_hang"])]
fn the_next_test_is_well_after(fault: &str) -> Result<()> {
    let names = [fault, "then_a_kernel"].map(|name| format!("faults::{name}"));
    let output = hwtest::command(current_exe()?)
        .args(["--ignored", "--test-threads", "1", "--exact"])
        .args(&names)
        .expect_code(101)
        .run();
    output.matches(&format!(r"{} \.\.\. FAILED\s+test {} \.\.\. ok", names[0], names[1]));
    // On a GPU that drives a display, the watchdog stops a long kernel first, with code 702.
    output.matches(match fault {
        "a_hang" => r"(?s)the kernel starts.*(timed out|code 702)",
        _ => "code 700",
    });
    Ok(())
}

#[gpu]
#[timeout("20s")]
mod faults {
    use super::*;

    #[test]
    #[ignore = "`the_next_test_is_well_after` runs it"]
    fn an_illegal_address() -> Result<()> {
        Gpu::open()?.read_an_illegal_address()
    }

    #[test]
    #[ignore = "`the_next_test_is_well_after` runs it"]
    fn a_hang() -> Result<()> {
        Gpu::open()?.hang(|| println!("the kernel starts"))
    }

    #[test]
    #[ignore = "`the_next_test_is_well_after` runs it"]
    fn then_a_kernel() -> Result<()> {
        assert_eq!(Gpu::open()?.add(&[1.0], &[2.0])?, [3.0]);
        Ok(())
    }
}
