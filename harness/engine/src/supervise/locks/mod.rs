//! Device leases and named locks between all hwtest processes on one machine. `rules` decides who
//! gets what, `directory` stores the claims as files, and [`Locks`] takes and releases this run's
//! claims.

mod directory;
mod rules;
mod wake;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, PipeReader};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use self::directory::{Directory, Published};
use self::rules::{Card, Claim, Decision, Id, Obstacle, decide};
use self::wake::Waker;
use crate::environment::{setting, variable};
use crate::model::{Device, GroupId, Needs};
use crate::options::{HELD_LOCKS, LOCK_DIR};
use crate::sys;

/// How long a worker may keep a lease that another process waits for. A shorter time slice would
/// mostly be spent on creating GPU contexts.
const TIME_SLICE: Duration = Duration::from_secs(3);
/// How often a worker whose time slice is over checks for waiting processes.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// The devices and locks that one worker holds.
pub(super) struct Lease {
    id: Id,
    pub(super) devices: Vec<Device>,
    /// When to check next for processes that wait for this lease.
    due: Instant,
    /// Whether another process was found to be waiting for this lease.
    is_wanted: bool,
}

/// The result of asking for a lease.
pub(super) enum Taken {
    Lease(Lease),
    Busy(Obstacle),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot take a lock in {}: {cause} (set HWTEST_LOCK_DIR to use another directory)", path.display())]
    Directory { path: PathBuf, cause: io::Error },
    #[error(
        "deadlock: this run is inside a test and waits for {ours}, but the test that holds it \
         has started a run of its own, which waits for {theirs}"
    )]
    Deadlock { ours: Obstacle, theirs: Obstacle },
}

/// This run's leases, and its places in the machine's queue for leases.
pub(super) struct Locks {
    directory: Directory,
    /// The leases of the tests that this run is nested in. `None` until they have been looked up.
    parents: Option<Vec<Id>>,
    ours: BTreeMap<Id, Published>,
    /// The id of each waiting group's claim, and whether the group has tried again since the last
    /// round.
    waiting: HashMap<GroupId, (Id, bool)>,
    waker: Option<Waker>,
    /// Whether this run has already removed the claim files of dead processes.
    has_tidied: bool,
}

impl Locks {
    pub(super) fn new() -> Self {
        let path = setting(LOCK_DIR)
            .map_or_else(|| sys::shared_directory().join("hwtest-locks"), PathBuf::from);
        Self {
            // A test in this process may change the working directory.
            directory: Directory::new(std::path::absolute(&path).unwrap_or(path)),
            parents: variable(HELD_LOCKS).as_deref().map(ids),
            ours: BTreeMap::new(),
            waiting: HashMap::new(),
            waker: None,
            has_tidied: false,
        }
    }

    /// Tries to take a lease for a worker of the group, without waiting for other leases to end.
    /// With `queue`, a group that has to wait keeps its place in the queue for as long as it keeps
    /// trying.
    pub(super) fn take(
        &mut self,
        group: GroupId,
        needs: &Needs,
        pools: &[Vec<Device>],
        queue: bool,
    ) -> Result<Taken, Error> {
        let place = self.waiting.remove(&group).and_then(|(id, _)| self.ours.remove(&id));
        let mut claim = self.claim(needs, pools);
        if let Some(Published { claim: earlier, .. }) = &place {
            (claim.id, claim.waiting_since) = (earlier.id.clone(), earlier.waiting_since);
        }
        let decision = match self.decide(&claim, place, queue) {
            Ok(decision) => decision,
            // A suite that uses no locks or devices should still run if the lock directory is
            // unusable.
            Err(cause) if claim.is_plain() && !sys::is_shortage(&cause) => {
                Some(Decision::Grant(Vec::new()))
            }
            Err(cause) => {
                return Err(Error::Directory { path: self.directory.path.clone(), cause });
            }
        };
        if let Some(Decision::Grant(cards)) = decision {
            let mut devices: Vec<Device> = pools.concat();
            devices.retain(|device| cards.contains(&Card::of(device)));
            devices.sort_by_key(|device| device.index);
            // A worker without locks or devices has no GPU context to lose. It must also yield
            // early, while a waiting exclusive test still holds other workers back.
            let due = Instant::now() + if claim.is_plain() { LOOK_AGAIN } else { TIME_SLICE };
            return Ok(Taken::Lease(Lease { id: claim.id, devices, due, is_wanted: false }));
        }
        if self.ours.contains_key(&claim.id) {
            self.waiting.insert(group, (claim.id, true));
        }
        if self.parents.is_none() && self.find_parents() {
            self.leave_queue(|_| true);
            return self.take(group, needs, pools, queue);
        }
        match decision {
            Some(Decision::Deadlock { ours, theirs }) => Err(Error::Deadlock { ours, theirs }),
            Some(Decision::Wait { what, on }) => {
                on.into_iter().filter(|_| queue).for_each(|id| self.watch(id));
                Ok(Taken::Busy(what))
            }
            Some(Decision::Grant(_)) | None => Ok(Taken::Busy(Obstacle::Directory)),
        }
    }

    fn claim(&self, needs: &Needs, pools: &[Vec<Device>]) -> Claim {
        let (count, share) =
            needs.devices.as_ref().map_or((0, None), |need| (need.count, need.share));
        let names = |shared| {
            needs
                .locks
                .iter()
                .filter(|it| it.shared == shared)
                .map(|it| it.name.to_string())
                .collect()
        };
        Claim {
            id: Id(format!("{}-{:x}", std::process::id(), fastrand::u64(..))),
            waiting_since: Some(microseconds()),
            parents: self.parents.clone().unwrap_or_default(),
            alone: needs.alone,
            locks: names(false),
            shared_locks: names(true),
            pools: pools.iter().map(|pool| pool.iter().map(Card::of).collect()).collect(),
            count,
            share,
        }
    }

    /// Decides on the claim, and publishes it as a lease or as a wait. `place` is its published
    /// wait so far. Returns `None` if another process kept the lock directory busy.
    fn decide(
        &mut self,
        claim: &Claim,
        mut place: Option<Published>,
        queue: bool,
    ) -> io::Result<Option<Decision>> {
        // The scheduler has already checked the claim against this run's own leases. They are
        // included to work out what other waiters can get.
        let ids: Vec<Id> = self.ours.keys().chain([&claim.id]).cloned().collect();
        let own: Vec<Claim> =
            self.ours.values().map(|it| &it.claim).filter(|it| !it.is_plain()).cloned().collect();
        let tidy = !std::mem::replace(&mut self.has_tidied, true);
        let has_place = place.is_some();
        let decided =
            self.directory.in_turn(self.ours.values_mut().chain(&mut place), |directory| {
                let with_plain = claim.alone || !claim.parents.is_empty();
                let others = directory.others(|id| ids.contains(id), with_plain, tidy)?;
                let decision = decide(claim, [others, own].concat(), microseconds());
                let published = match &decision {
                    Decision::Grant(devices) => {
                        Some(directory.publish(claim.holding(devices.clone()))?)
                    }
                    Decision::Wait { .. } if queue && !has_place => {
                        Some(directory.publish(claim.clone())?)
                    }
                    _ => None,
                };
                Ok((decision, published))
            });
        let goes_on_waiting = matches!(decided, Ok(None | Some((Decision::Wait { .. }, _))));
        match place {
            Some(place) if goes_on_waiting && queue && place.refresh().is_ok() => {
                drop(self.ours.insert(claim.id.clone(), place))
            }
            Some(place) => self.directory.withdraw(place),
            None => {}
        }
        let (decision, published) = decided?.unzip();
        self.ours.extend(published.flatten().map(|published| (claim.id.clone(), published)));
        Ok(decision)
    }

    /// Looks for parent leases in the environment of ancestor processes, since a test may have
    /// started this run with a cleared environment. Returns whether any were found.
    fn find_parents(&mut self) -> bool {
        !self
            .parents
            .insert(sys::ancestors_variable(HELD_LOCKS).as_deref().map(ids).unwrap_or_default())
            .is_empty()
    }

    /// Arranges for `pipe` to become readable when another process's claim ends.
    fn watch(&mut self, id: Id) {
        if self.waker.is_none() {
            self.waker = Waker::new().ok();
        }
        if let Some(waker) = self.waker.as_mut().filter(|_| !self.ours.contains_key(&id)) {
            waker.watch(id, |id| self.directory.open(id));
        }
    }

    /// Returns the pipe that becomes readable when waiting groups should try again.
    pub(super) fn pipe(&self) -> Option<&PipeReader> {
        self.waker.as_ref().map(|waker| &waker.pipe)
    }

    /// Starts a new round; call this each time before the waiting groups try again. A group that
    /// has not tried since the last round no longer has a slot or a job, and loses its place in the
    /// queue.
    pub(super) fn next_round(&mut self) {
        self.waker.iter_mut().for_each(Waker::clear);
        self.leave_queue(|has_tried| !has_tried);
        self.waiting.values_mut().for_each(|(_, has_tried)| *has_tried = false);
        if self.directory.has_lost(self.ours.values()) {
            // Publish the lost claims again. If an error persists, the next `take` reports it.
            let _ = self.directory.in_turn(self.ours.values_mut(), |_| Ok(()));
        }
    }

    fn leave_queue(&mut self, leaves: impl Fn(bool) -> bool) {
        self.waiting.retain(|_, (id, has_tried)| {
            let place = leaves(*has_tried).then(|| self.ours.remove(id)).flatten();
            place.map(|place| self.directory.withdraw(place)).is_none()
        });
    }

    /// Returns the devices that a group would get now, or its first choice if it would have to
    /// wait.
    pub(super) fn likely_devices(mut self, needs: &Needs, pools: &[Vec<Device>]) -> Vec<Device> {
        let Some(need) = &needs.devices else { return Vec::new() };
        match self.take(GroupId(0), needs, pools, false) {
            Ok(Taken::Lease(lease)) => lease.devices,
            _ => pools[0][..need.count].to_vec(),
        }
    }

    /// Returns the value of [`HELD_LOCKS`] for tests under this lease: its id and its parents' ids.
    pub(super) fn held(&self, lease: &Lease) -> String {
        Vec::from_iter(self.parents.iter().flatten().chain([&lease.id]).map(|id| &*id.0)).join(",")
    }

    /// Returns the lease's file for the worker to inherit, so that the lease lasts as long as the
    /// worker.
    pub(super) fn handle(&self, lease: &Lease) -> Option<sys::Handle<'_>> {
        self.ours.get(&lease.id).map(|published| sys::handle(&published.file))
    }

    /// Whether the lease's time slice is over and another process waits for it.
    pub(super) fn should_yield(&mut self, lease: &mut Lease, now: Instant) -> bool {
        if now >= lease.due && !lease.is_wanted {
            lease.due = now + LOOK_AGAIN;
            let ids: Vec<Id> = self.ours.keys().cloned().collect();
            let look =
                |directory: &Directory| directory.others(|id| ids.contains(id), false, false);
            let others = self
                .directory
                .in_turn(self.ours.values_mut(), look)
                .ok()
                .flatten()
                .unwrap_or_default();
            let mut waiters = others.iter().filter(|other| other.waiting_since.is_some());
            lease.is_wanted = self
                .ours
                .get(&lease.id)
                .is_some_and(|ours| waiters.any(|w| ours.claim.is_in_way_of(w, microseconds())));
        }
        lease.is_wanted
    }

    /// Ends the lease of a worker that has exited.
    pub(super) fn release(&mut self, lease: &Lease) {
        self.ours
            .remove(&lease.id)
            .into_iter()
            .for_each(|published| self.directory.withdraw(published));
    }

    /// Forgets the lease of a worker that could not be killed. The lease ends when that process
    /// does.
    pub(super) fn abandon(&mut self, lease: &Lease) {
        self.ours.remove(&lease.id);
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        std::mem::take(&mut self.ours)
            .into_values()
            .for_each(|published| self.directory.withdraw(published));
    }
}

fn ids(list: &str) -> Vec<Id> {
    list.split_terminator(',').map(|id| Id(id.into())).collect()
}

/// Returns the time in microseconds since the Unix epoch.
fn microseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
