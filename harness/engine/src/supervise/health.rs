//! Tells a sick device from a broken or a flaky test: tests fail on it that pass elsewhere, and none passes on it.

use std::collections::HashMap;

use crate::model::{Device, JobId};

/// How many such tests it takes, and how many more for each failure that a working device has had. Where tests are
/// flaky, a healthy device can have a run of failures before its first pass.
const TESTS_TO_CONDEMN: usize = 3;

#[derive(Default)]
pub(super) struct Health {
    failed_on: HashMap<JobId, Vec<Device>>,
    devices: Vec<(Device, Record)>,
}

#[derive(Default)]
struct Record {
    has_pass: bool,
    failures: usize,
    /// The tests that failed on it, and then passed on another.
    witnesses: Vec<JobId>,
    is_sick: bool,
}

impl Health {
    fn record(&mut self, device: &Device) -> &mut Record {
        let position = self.devices.iter().position(|(known, _)| known.is_same(device));
        let position = position.unwrap_or_else(|| {
            self.devices.push((device.clone(), Record::default()));
            self.devices.len() - 1
        });
        &mut self.devices[position].1
    }

    /// Gives all devices that the job has failed on.
    pub(super) fn failed(&mut self, job: JobId, lease: &[Device]) -> Vec<Device> {
        lease.iter().for_each(|device| self.record(device).failures += 1);
        let devices = self.failed_on.entry(job).or_default();
        devices.retain(|earlier| !earlier.is_among(lease));
        devices.extend_from_slice(lease);
        devices.clone()
    }

    /// Gives the devices that this pass shows to be sick, each with its tests.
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
            record.witnesses.extend(Some(job).filter(|job| !record.witnesses.contains(job)));
            let is_news = !record.has_pass && !record.is_sick && record.witnesses.len() >= enough;
            record.is_sick |= is_news;
            is_news.then(|| (device, record.witnesses.clone()))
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

    /// Each word is a job, the device that it fails on or `-`, and the one that it then passes on.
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
