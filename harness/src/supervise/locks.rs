//! Leases and locks between processes, as file locks, which a crash frees.
//!
//! A worker's locks are taken all at once or not at all, so waiting cannot deadlock. To keep a
//! waiter from starving, it *claims* what it waits for by locking a second file: nobody newly takes
//! what is claimed, and a worker that has had it for a while gives it up after its current test.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::environment::{setting, variable};
use crate::model::{Device, GroupId, Needs};
use crate::options::HELD_LOCKS;
use crate::sys;
use crate::text::{file_stem, fixed_hash};

/// How long a worker keeps what another process waits for. Shorter turns would mostly be spent on
/// making GPU contexts.
const TURN: Duration = Duration::from_secs(3);
/// A claim that is not renewed lapses: its group is no longer next in line.
const CLAIM_LIFE: Duration = Duration::from_millis(250);

#[derive(Clone)]
struct Resource {
    file: String,
    /// For people.
    label: String,
    shared: bool,
    /// Whether to do without it if its file cannot be had.
    optional: bool,
}

impl Resource {
    fn named(label: String, shared: bool) -> Self {
        let file = format!("{}-{:x}", file_stem(&label), fixed_hash(&label));
        Self { file, label, shared, optional: false }
    }

    /// Every worker holds this, and one that runs alone does not share it. A suite without locks
    /// should not need a writable temporary directory, so a share is optional.
    fn machine(alone: bool) -> Self {
        let label = if alone { "other tests to end" } else { "an exclusive test to end" };
        Self { file: "machine".into(), label: label.into(), shared: !alone, optional: !alone }
    }

    fn device(device: &Device, shared: bool) -> Self {
        Self::named(format!("device {device}"), shared)
    }
}

/// What one worker holds.
#[derive(Default)]
pub(super) struct Lease {
    pub(super) devices: Vec<Device>,
    pub(super) files: Vec<File>,
    /// With those of the tests that this run is nested in.
    pub(super) names: Vec<String>,
    since: Option<Instant>,
}

pub(super) enum Taken {
    Lease(Lease),
    /// Says what another process has.
    Busy(String),
}

enum Tried {
    Got(Option<File>),
    Held,
    Claimed,
}

pub(super) struct Locks {
    directory: PathBuf,
    /// Set in a run that a test has started: what that test holds is ours too.
    inherited: Option<Vec<String>>,
    claims: HashMap<GroupId, (Vec<File>, Instant)>,
}

impl Locks {
    pub(super) fn new() -> Self {
        let default = || std::env::temp_dir().join("hwtest-locks");
        Self {
            directory: setting("HWTEST_LOCK_DIR").map_or_else(default, PathBuf::from),
            inherited: variable(HELD_LOCKS).map(|list| list.split(',').map(Into::into).collect()),
            claims: HashMap::new(),
        }
    }

    /// With `urgent`, a group that has to wait claims what it waits for.
    pub(super) fn take(
        &mut self,
        group: GroupId,
        needs: &Needs,
        pools: &[Vec<Device>],
        urgent: bool,
    ) -> io::Result<Taken> {
        let named = needs.locks.iter().map(|name| Resource::named(format!("lock {name}"), false));
        let fixed: Vec<_> = [Resource::machine(needs.alone)].into_iter().chain(named).collect();
        let (count, shared) = needs.devices.as_ref().map_or((0, false), |d| (d.count, d.shared));
        // A nested run's test is admitted already, and a claim may be waiting for that test.
        let heed_claims = self.inherited.is_none() && !self.claims.contains_key(&group);

        let mut lease =
            Lease { names: self.inherited.clone().unwrap_or_default(), ..Lease::default() };
        let mut obstacle = None;
        for resource in &fixed {
            match self.try_one(resource, heed_claims)? {
                Tried::Got(file) => lease.add(resource, file),
                tried => obstacle = obstacle.or(Some((resource.label.clone(), tried))),
            }
        }
        if obstacle.is_none() && count > 0 {
            obstacle = self.take_devices(&mut lease, pools, count, shared, heed_claims)?;
        }
        let Some((label, tried)) = obstacle else {
            self.claims.remove(&group);
            return Ok(Taken::Lease(Lease { since: Some(Instant::now()), ..lease }));
        };
        if urgent && self.inherited.is_none() && matches!(tried, Tried::Held) {
            let devices = pools.iter().flatten().take(count).map(|d| Resource::device(d, shared));
            self.claim(group, fixed.into_iter().filter(|r| !r.shared).chain(devices))?;
        }
        Ok(Taken::Busy(label))
    }

    pub(super) fn likely_devices(&mut self, needs: &Needs, pools: &[Vec<Device>]) -> Vec<Device> {
        match (self.take(GroupId(0), needs, pools, false), &needs.devices) {
            (Ok(Taken::Lease(lease)), _) => lease.devices,
            (_, Some(need)) => pools[0][..need.count].to_vec(),
            (_, None) => Vec::new(),
        }
    }

    fn take_devices(
        &self,
        lease: &mut Lease,
        pools: &[Vec<Device>],
        count: usize,
        shared: bool,
        heed_claims: bool,
    ) -> io::Result<Option<(String, Tried)>> {
        let mut obstacle = None;
        for pool in pools {
            let mut got = Vec::new();
            for device in pool {
                let resource = Resource::device(device, shared);
                match self.try_one(&resource, heed_claims)? {
                    Tried::Got(file) => got.push((device, resource, file)),
                    tried => obstacle = obstacle.or(Some((resource.label, tried))),
                }
                if got.len() == count {
                    got.sort_by_key(|(device, ..)| device.index);
                    for (device, resource, file) in got {
                        lease.devices.push(device.clone());
                        lease.add(&resource, file);
                    }
                    return Ok(None);
                }
            }
        }
        Ok(obstacle)
    }

    fn try_one(&self, resource: &Resource, heed_claims: bool) -> io::Result<Tried> {
        if self.inherited.as_ref().is_some_and(|held| held.contains(&resource.file)) {
            return Ok(Tried::Got(None));
        }
        if heed_claims && self.is_claimed(&resource.file) {
            return Ok(Tried::Claimed);
        }
        match self.lock(&resource.file, resource.shared) {
            Err(_) if resource.optional => Ok(Tried::Got(None)),
            locked => Ok(locked?.map_or(Tried::Held, |file| Tried::Got(Some(file)))),
        }
    }

    fn claim(
        &mut self,
        group: GroupId,
        resources: impl Iterator<Item = Resource>,
    ) -> io::Result<()> {
        let files = match self.claims.remove(&group) {
            Some((files, _)) => Some(files),
            None => resources
                .map(|r| self.lock(&claim_of(&r.file), false))
                .collect::<io::Result<_>>()?,
        };
        if let Some(files) = files.filter(|files| !files.is_empty()) {
            self.claims.insert(group, (files, Instant::now()));
        }
        Ok(())
    }

    pub(super) fn drop_lapsed_claims(&mut self) {
        self.claims.retain(|_, (_, renewed)| renewed.elapsed() < CLAIM_LIFE);
    }

    fn is_claimed(&self, name: &str) -> bool {
        let file = File::open(self.directory.join(claim_of(name)));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether the lease's turn is over and another process waits.
    pub(super) fn should_yield(&self, lease: &mut Lease, now: Instant) -> bool {
        if lease.since.is_some_and(|since| now < since + TURN) || self.inherited.is_some() {
            return false;
        }
        let is_wanted = lease.names.iter().any(|name| self.is_claimed(name));
        if !is_wanted {
            lease.since = Some(now);
        }
        is_wanted
    }

    /// Gives `None` if another holds the lock.
    fn lock(&self, name: &str, shared: bool) -> io::Result<Option<File>> {
        let path = self.directory.join(name);
        let locked = self.open(&path).and_then(|file| {
            match if shared { file.try_lock_shared() } else { file.try_lock() } {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        });
        locked.map_err(|error| {
            let hint = "HWTEST_LOCK_DIR names another directory";
            io::Error::new(
                error.kind(),
                format!("cannot lock {}: {error} ({hint})", path.display()),
            )
        })
    }

    /// The directory is shared with other users: we only read their files, and follow no link to
    /// make one. Lock files are never removed, since that would race with taking them.
    fn open(&self, path: &Path) -> io::Result<File> {
        if !self.directory.exists() {
            fs::create_dir_all(&self.directory)?;
            // This fails if another user's run was quicker, and then that one has done it.
            let _ = sys::open_to_all(&self.directory);
        }
        match File::create_new(path) {
            Ok(file) => sys::open_to_all(path).map(|()| file),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => File::open(path),
            Err(error) => Err(error),
        }
    }
}

fn claim_of(name: &str) -> String {
    format!("{name}.claim")
}

impl Lease {
    pub(super) fn held(&self) -> String {
        self.names.join(",")
    }

    pub(super) fn handles(&self) -> Vec<sys::Handle<'_>> {
        self.files.iter().map(sys::handle).collect()
    }

    fn add(&mut self, resource: &Resource, file: Option<File>) {
        self.names.push(resource.file.clone());
        self.files.extend(file);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{DeviceNeed, Vendor};

    /// Each `Locks` stands for another process.
    fn take(locks: &mut Locks, count: usize) -> Result<Lease, String> {
        let pools = vec![(0..2).map(|index| Device::numbered(Vendor::Amd, index)).collect()];
        let devices = Some(DeviceNeed { count, shared: false, pools: pools.clone() });
        match locks.take(GroupId(0), &Needs { devices, ..Needs::default() }, &pools, true).unwrap()
        {
            Taken::Lease(lease) => Ok(lease),
            Taken::Busy(what) => Err(what),
        }
    }

    #[test]
    fn a_waiter_for_two_devices_is_not_overtaken() {
        let directory = tempfile::tempdir().unwrap();
        let process = || Locks {
            directory: directory.path().into(),
            inherited: None,
            claims: HashMap::new(),
        };
        let (mut holder, mut waiter, mut latecomer) = (process(), process(), process());

        let mut held = take(&mut holder, 1).unwrap();
        assert_eq!(take(&mut waiter, 2).err().unwrap(), "device amd 0");
        assert!(take(&mut latecomer, 1).is_err(), "device 1 is free, but claimed");
        assert!(!holder.should_yield(&mut held, Instant::now() - TURN));
        assert!(holder.should_yield(&mut held, Instant::now() + TURN));

        drop(held);
        assert!(take(&mut latecomer, 1).is_err());
        assert_eq!(take(&mut waiter, 2).unwrap().devices.len(), 2);
    }
}
