//! Tells a sick device from a broken test: tests fail on it, and pass on another.

use std::collections::BTreeMap;

use crate::model::{Device, JobId};

/// A test or two may be flaky by themselves.
const TESTS_TO_CONDEMN: usize = 3;

#[derive(Default)]
pub(super) struct Health {
    failed_on: BTreeMap<JobId, Vec<Device>>,
    /// Each device with the tests that failed on it, and then passed on another.
    suspects: Vec<(Device, Vec<JobId>)>,
}

impl Health {
    /// Gives all devices that the job has failed on.
    pub(super) fn failed(&mut self, job: JobId, lease: &[Device]) -> Vec<Device> {
        let devices = self.failed_on.entry(job).or_default();
        devices.retain(|earlier| !earlier.is_among(lease));
        devices.extend_from_slice(lease);
        devices.clone()
    }

    /// Gives the devices that this pass shows to be sick, each with its tests.
    pub(super) fn passed(&mut self, job: JobId, lease: &[Device]) -> Vec<(Device, Vec<JobId>)> {
        let mut sick = Vec::new();
        let failed_on = if self.failed_on.is_empty() { None } else { self.failed_on.remove(&job) };
        // So the last device is never condemned.
        let Some(failed_on) =
            failed_on.filter(|_| !lease.iter().any(|device| self.is_sick(device)))
        else {
            return sick;
        };
        for device in failed_on.into_iter().filter(|device| !device.is_among(lease)) {
            let position = self.suspects.iter().position(|(known, _)| known.is_same(&device));
            let position = position.unwrap_or_else(|| {
                self.suspects.push((device, Vec::new()));
                self.suspects.len() - 1
            });
            let (device, tests) = &mut self.suspects[position];
            if !tests.contains(&job) {
                tests.push(job);
                sick.extend(
                    (tests.len() == TESTS_TO_CONDEMN).then(|| (device.clone(), tests.clone())),
                );
            }
        }
        sick
    }

    fn is_sick(&self, device: &Device) -> bool {
        self.suspects
            .iter()
            .any(|(known, tests)| known.is_same(device) && tests.len() >= TESTS_TO_CONDEMN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is a job, the device that it fails on and the one that it passes on.
    fn condemned(cases: &[(usize, &str, &str)]) -> Vec<String> {
        let mut health = Health::default();
        let judge = |&(job, bad, good): &(usize, &str, &str)| {
            health.failed(JobId(job), &[Device::new(bad)]);
            health.passed(JobId(job), &[Device::new(good)])
        };
        cases.iter().flat_map(judge).map(|(device, _)| device.id).collect()
    }

    #[test]
    fn three_different_tests_that_pass_elsewhere_condemn_a_device_once() {
        assert_eq!(condemned(&[(0, "a", "b"), (1, "a", "c"), (2, "a", "b"), (3, "a", "b")]), ["a"]);
        assert_eq!(
            condemned(&[(0, "a", "b"), (0, "a", "b"), (1, "a", "b"), (2, "a", "a")]),
            [""; 0]
        );
        let both_ways = Vec::from_iter(
            (0..6).map(|job| if job < 3 { (job, "a", "b") } else { (job, "b", "a") }),
        );
        assert_eq!(condemned(&both_ways), ["a"]);
    }
}
