//! Detects faulty ("sick") devices, as opposed to broken or flaky tests. A device is sick if no
//! test has passed on it, and several tests that failed on it then passed on another device.

use std::collections::HashMap;

use crate::model::{Device, JobId};

/// How many tests must fail on a device and pass elsewhere before the device counts as sick.
///
/// As many again are needed for each failure on the working device with the most failures: when
/// tests are flaky, a healthy device can have several failures before its first pass.
const TESTS_TO_CONDEMN: usize = 3;

#[derive(Default)]
pub(super) struct Health {
    failed_on: HashMap<JobId, Vec<Device>>,
    devices: Vec<(Device, DeviceRecord)>,
}

#[derive(Default)]
struct DeviceRecord {
    has_pass: bool,
    failures: usize,
    /// The tests that failed on this device, and then passed on another.
    passed_elsewhere: Vec<JobId>,
    is_sick: bool,
}

impl Health {
    fn record(&mut self, device: &Device) -> &mut DeviceRecord {
        let position = self.devices.iter().position(|(known, _)| known.is_same(device));
        let position = position.unwrap_or_else(|| {
            self.devices.push((device.clone(), DeviceRecord::default()));
            self.devices.len() - 1
        });
        &mut self.devices[position].1
    }

    /// Records a failure on the devices in `lease`. Returns all devices that the job has failed on.
    pub(super) fn failed(&mut self, job: JobId, lease: &[Device]) -> Vec<Device> {
        lease.iter().for_each(|device| self.record(device).failures += 1);
        let devices = self.failed_on.entry(job).or_default();
        devices.retain(|earlier| !earlier.is_among(lease));
        devices.extend_from_slice(lease);
        devices.clone()
    }

    /// Records that `job` passed on the devices in `lease`. If the job failed on another device
    /// before, that device may now count as faulty ("sick"). Returns such devices, each with the
    /// tests that failed on it and passed elsewhere.
    pub(super) fn passed(&mut self, job: JobId, lease: &[Device]) -> Vec<(Device, Vec<JobId>)> {
        for device in lease {
            let record = self.record(device);
            (record.has_pass, record.is_sick) = (true, false);
        }
        let Some(failed_on) = self.failed_on.remove(&job) else { return Vec::new() };
        let working =
            self.devices.iter().map(|(_, record)| record).filter(|record| record.has_pass);
        let enough =
            TESTS_TO_CONDEMN * (1 + working.map(|record| record.failures).max().unwrap_or(0));
        let condemn = |device: Device| {
            let record = self.record(&device);
            record
                .passed_elsewhere
                .extend(Some(job).filter(|job| !record.passed_elsewhere.contains(job)));
            let is_newly_sick =
                !record.has_pass && !record.is_sick && record.passed_elsewhere.len() >= enough;
            record.is_sick |= is_newly_sick;
            is_newly_sick.then(|| (device, record.passed_elsewhere.clone()))
        };
        failed_on.into_iter().filter_map(condemn).collect()
    }

    pub(super) fn is_sick(&self, device: &Device) -> bool {
        self.devices.iter().any(|(known, record)| record.is_sick && known.is_same(device))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replays results, and returns the state and the ids of the devices found sick. In each word,
    /// such as `0ab`, job 0 fails on device `a` (or on none, for `-`) and then passes on `b`.
    fn after(words: &str) -> (Health, String) {
        let mut health = Health::default();
        let judge = |word: &str| {
            let (job, bad, good) = (JobId(word[..1].parse().unwrap()), &word[1..2], &word[2..]);
            if bad != "-" {
                health.failed(job, &[Device::new(bad)]);
            }
            health.passed(job, &[Device::new(good)])
        };
        let condemned = words.split(' ').flat_map(judge).map(|(device, _)| device.id).collect();
        (health, condemned)
    }

    #[test]
    fn three_different_tests_that_pass_elsewhere_condemn_a_device_once() {
        assert_eq!(after("0ab 1ac 2ab 3ab").1, "a");
        assert_eq!(after("0ab 0ab 1ab").1, "");
    }

    #[test]
    fn a_device_on_which_a_test_has_passed_is_not_sick() {
        assert_eq!(after("9-a 0ab 1ab 2ab 3ab").1, "");
        let is_sick = |words, id| after(words).0.is_sick(&Device::new(id));
        assert!(is_sick("0ab 1ab 2ab", "a") && !is_sick("0ab 1ab 2ab", "b"));
        assert!(!is_sick("0ab 1ab 2ab 3-a", "a"));
    }

    #[test]
    fn a_job_knows_each_device_that_it_has_failed_on_once() {
        let mut health = Health::default();
        let failed_on = ["a", "b", "a"].map(|id| health.failed(JobId(0), &[Device::new(id)]));
        assert_eq!(Vec::from_iter(failed_on[2].iter().map(|device| &device.id)), ["b", "a"]);
    }

    #[test]
    fn it_takes_more_where_tests_also_fail_on_working_devices() {
        assert_eq!(after("9bc 0ab 1ab 2ab 3ab 4ab").1, "");
        assert_eq!(after("9bc 0ab 1ab 2ab 3ab 4ab 5ab").1, "a");
    }
}
