//! Decides who gets a lease, as a pure function of all holders and waiters on the machine.
//!
//! A worker gets all that it needs at once or nothing, and waiters are served oldest first, so
//! ordinary runs neither deadlock nor starve.
//!
//! A run that a test has started is *nested*: the parent test holds a lease while it waits for that
//! run. A nested run may use what its parent holds. It also overtakes older waiters, which may be
//! waiting for that very parent.
//!
//! A worker that needs no locks or devices queues behind a blocked `#[exclusive]` test only
//! briefly; see [`DRAIN`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Device, Share, Tenant};

/// How long a test that waits to run alone holds back workers that need no locks or devices, so
/// that quick tests can drain from the machine. This repeats every [`DRAIN_PERIOD`]. Without the
/// limit, one slow test would stop all other runs.
const DRAIN: Duration = Duration::from_secs(1);
const DRAIN_PERIOD: Duration = Duration::from_secs(10);

/// Names one lease, or one wait for a lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Id(pub(super) String);

/// What a worker holds, or what a group waits for. Other versions of hwtest read this from the lock
/// directory, so the format must stay compatible.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Claim {
    pub(super) id: Id,
    /// For a waiter: when it began to wait, in microseconds since 1970.
    pub(super) waiting_since: Option<u64>,
    /// The leases of the tests that the claim's run is nested in.
    pub(super) parents: Vec<Id>,
    pub(super) alone: bool,
    pub(super) locks: Vec<String>,
    pub(super) shared_locks: Vec<String>,
    /// The claim takes `count` devices from one of these pools, the least used first. A granted
    /// claim has one pool, with only its own devices.
    pub(super) pools: Vec<Vec<Card>>,
    pub(super) count: usize,
    pub(super) share: Option<Share>,
}

/// The properties of a device that the locking rules need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Card {
    pub(super) name: String,
    pci: Option<String>,
    /// Whether this is a partition of a GPU, such as a MIG instance. Partitions share a PCI
    /// address, but do not conflict with each other.
    is_part: bool,
    is_exclusive: bool,
    memory: Option<u64>,
}

impl Card {
    pub(super) fn of(device: &Device) -> Self {
        Self {
            name: device.to_string(),
            pci: device.pci.clone(),
            is_part: device.is_part(),
            is_exclusive: device.exclusive,
            memory: device.memory,
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        self.name == other.name
            || (self.pci.is_some() && self.pci == other.pci && !(self.is_part && other.is_part))
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    /// The lease is granted, with these devices.
    Grant(Vec<Card>),
    /// The claim must wait for `what`. It is worth trying again when one of the claims in `on`
    /// ends.
    Wait { what: Obstacle, on: Vec<Id> },
    /// What we wait for is held by a test whose nested run waits for `theirs`, and so on back to us.
    Deadlock { ours: Obstacle, theirs: Obstacle },
}

/// What a claim is waiting for, as shown to the user.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Obstacle {
    Lock(String),
    Device(String),
    OtherTests,
    ExclusiveTest,
    /// Another run holds the lock directory's turn file.
    Directory,
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Lock(name) => write!(f, "lock {name}"),
            Self::Device(device) => write!(f, "device {device}"),
            Self::Directory => f.write_str("the lock directory"),
            Self::OtherTests => f.write_str("other tests to end"),
            Self::ExclusiveTest => f.write_str("an exclusive test to end"),
        }
    }
}

/// Why a claim cannot be granted now, and which other claims are in its way.
struct Blocked {
    what: Obstacle,
    on: Vec<Id>,
    /// The devices that the claim would most likely get.
    devices: Vec<Card>,
}

impl Claim {
    /// Whether the claim needs no locks or devices, and only that no exclusive test is running.
    pub(super) fn is_plain(&self) -> bool {
        !self.alone && self.locks.is_empty() && self.shared_locks.is_empty() && self.count == 0
    }

    /// Returns this claim as a granted lease on these devices.
    pub(super) fn holding(&self, devices: Vec<Card>) -> Self {
        Self { waiting_since: None, count: devices.len(), pools: vec![devices], ..self.clone() }
    }

    /// Whether this lease, or this wait for one, must let an older waiter go first.
    fn defers_to(&self, waiter: &Self, now: u64) -> bool {
        let waited = u128::from(now.saturating_sub(waiter.waiting_since.unwrap_or(now)));
        !self.is_plain() || waited % DRAIN_PERIOD.as_micros() < DRAIN.as_micros()
    }

    /// Whether this lease may be what `waiter` waits for. `now` is in microseconds since 1970.
    pub(super) fn is_in_way_of(&self, waiter: &Self, now: u64) -> bool {
        let has = |device| self.on(device).is_some();
        !waiter.parents.contains(&self.id)
            && self.defers_to(waiter, now)
            && (waiter.clash(self, false).is_some() || waiter.pools.iter().flatten().any(has))
    }

    /// Returns what keeps this claim from running beside `other`, apart from devices.
    ///
    /// `parked` means that the test of `other` is idle while it waits for a nested run. Then only
    /// what `other` holds exclusively counts.
    fn clash(&self, other: &Self, parked: bool) -> Option<Obstacle> {
        let is_held = |name: &&String| {
            other.locks.contains(name) || (!parked && other.shared_locks.contains(name))
        };
        let is_unshared = |name: &&String| other.locks.contains(name);
        if let Some(name) =
            self.locks.iter().find(is_held).or(self.shared_locks.iter().find(is_unshared))
        {
            return Some(Obstacle::Lock(name.clone()));
        }
        match (self.alone, other.alone) {
            (true, true) => Some(Obstacle::ExclusiveTest),
            (false, true) if !parked => Some(Obstacle::ExclusiveTest),
            (true, false) if !parked => Some(Obstacle::OtherTests),
            _ => None,
        }
    }

    /// Returns how the claim uses the device, or `None` if the device is in none of its pools.
    fn on(&self, device: &Card) -> Option<Tenant> {
        let own = self.pools.iter().flatten().find(|own| own.is_same(device))?;
        Some(Tenant { share: self.share.filter(|_| !own.is_exclusive), capacity: own.memory })
    }

    fn is_nested_in(&self, claims: &[Self]) -> bool {
        claims.iter().any(|claim| self.parents.contains(&claim.id))
    }

    /// Returns the devices that the claim would get beside all of `others`, or what blocks it.
    fn fit<'a>(
        &self,
        others: impl Iterator<Item = &'a Self>,
        is_parked: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Card>, Blocked> {
        let others: Vec<(&Self, bool)> = others
            .filter(|other| !self.parents.contains(&other.id))
            .map(|other| (other, is_parked(other)))
            .collect();
        let users = |device: &Card| {
            let counted = others.iter().filter(|(other, parked)| !parked || other.share.is_none());
            Vec::from_iter(counted.filter_map(|(other, _)| Some((&other.id, other.on(device)?))))
        };
        let is_full = |device: &Card| {
            !Tenant::all_fit(users(device).into_iter().map(|(_, it)| it).chain(self.on(device)))
        };
        // Full devices keep their order, so that a waiter goes on reserving the same ones.
        let load = |device: &Card| if is_full(device) { usize::MAX } else { users(device).len() };
        let choice = |pool: &Vec<Card>| {
            let mut devices = pool.clone();
            devices.sort_by_cached_key(load);
            devices.truncate(self.count);
            devices
        };
        let loads = |devices: &Vec<Card>| {
            (devices.iter().filter(|it| is_full(it)).count(), devices.iter().map(load).max())
        };
        let devices = self.pools.iter().map(choice).min_by_key(loads).unwrap_or_default();

        let clash = others
            .iter()
            .find_map(|(other, parked)| Some((self.clash(other, *parked)?, &other.id)));
        match (clash, devices.iter().find(|device| is_full(device))) {
            (None, None) => Ok(devices),
            (Some((what, id)), _) => Err(Blocked { what, on: vec![id.clone()], devices }),
            (None, Some(busy)) => {
                let mut on: Vec<_> =
                    self.pools.iter().flatten().flat_map(users).map(|(id, _)| id.clone()).collect();
                on.dedup();
                Err(Blocked { what: Obstacle::Device(busy.name.clone()), on, devices })
            }
        }
    }
}

/// Decides whether the waiting claim `ours` is granted. `others` are all other holders and waiters,
/// and `now` is in microseconds since 1970.
pub(super) fn decide(ours: &Claim, others: Vec<Claim>, now: u64) -> Decision {
    let (mut waiters, holders): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|c| c.waiting_since.is_some());
    waiters.push(ours.clone());
    waiters.sort_by(|a, b| (a.waiting_since, &a.id).cmp(&(b.waiting_since, &b.id)));
    let is_parked =
        |holder: &Claim| waiters.iter().any(|waiter| waiter.parents.contains(&holder.id));

    // Each older waiter either takes what it needs, or reserves it against younger waiters.
    let (mut taken, mut reserved) = (Vec::new(), Vec::<(&Claim, Claim)>::new());
    for waiter in &waiters {
        let fit = match waiter.is_nested_in(&holders) {
            true => waiter.fit(holders.iter().chain(&taken), is_parked),
            false => {
                let reserved = reserved
                    .iter()
                    .filter(|(older, _)| waiter.defers_to(older, now))
                    .map(|(_, held)| held);
                waiter.fit(holders.iter().chain(&taken).chain(reserved), |_| false)
            }
        };
        match (fit, waiter.id == ours.id) {
            (Ok(devices), false) => taken.push(waiter.holding(devices)),
            (Err(blocked), false) => reserved.push((waiter, waiter.holding(blocked.devices))),
            (Ok(devices), true) => return Decision::Grant(devices),
            (Err(Blocked { what, on, .. }), true) => {
                return deadlock(ours, &holders, &waiters).unwrap_or(Decision::Wait { what, on });
            }
        }
    }
    unreachable!("ours is among the waiters")
}

/// Detects a deadlock between nested runs. It assumes that every test that can end does end; if
/// `ours` is still blocked then, it would wait forever.
fn deadlock(ours: &Claim, holders: &[Claim], waiters: &[Claim]) -> Option<Decision> {
    let mut stuck: Vec<&Claim> =
        waiters.iter().filter(|waiter| waiter.is_nested_in(holders)).collect();
    loop {
        let is_kept =
            |holder: &&Claim| stuck.iter().any(|waiter| waiter.parents.contains(&holder.id));
        let obstacle = |waiter: &Claim| waiter.fit(holders.iter().filter(is_kept), |_| true).err();
        let still: Vec<(&Claim, Blocked)> =
            stuck.iter().filter_map(|&w| Some((w, obstacle(w)?))).collect();
        if still.len() == stuck.len() {
            let (_, blocked) = still.iter().find(|(waiter, _)| waiter.id == ours.id)?;
            let (_, theirs) =
                still.iter().find(|(w, _)| blocked.on.iter().any(|id| w.parents.contains(id)))?;
            return Some(Decision::Deadlock {
                ours: blocked.what.clone(),
                theirs: theirs.what.clone(),
            });
        }
        stuck = still.into_iter().map(|(waiter, _)| waiter).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses `name` or `name@pci` into a device with a memory of 10.
    fn card(word: &str) -> Card {
        let (name, pci) = word.split_once('@').unwrap_or((word, word));
        Card {
            name: name.into(),
            pci: Some(pci.into()),
            is_part: name.starts_with("mig"),
            is_exclusive: false,
            memory: Some(10),
        }
    }

    /// Parses a claim from its id, followed by words such as `alone`, `lock:a`, `gpus:2`, `has:0`,
    /// `shared`, `budget:4`, `in:parent` and `since:1`.
    fn claim(words: &str) -> Claim {
        let mut words = words.split(' ');
        let mut claim = Claim { id: Id(words.next().unwrap().into()), ..Claim::default() };
        for word in words {
            match word.split_once(':').unwrap_or((word, "")) {
                ("alone", _) => claim.alone = true,
                ("shared", _) => claim.share = Some(Share { memory: 0, most_tests: 3 }),
                ("budget", size) => {
                    claim.share = Some(Share { memory: size.parse().unwrap(), most_tests: 3 })
                }
                ("lock", name) => claim.locks.push(name.into()),
                ("in", parent) => claim.parents.push(Id(parent.into())),
                ("since", time) => claim.waiting_since = time.parse().ok(),
                ("has", device) => (claim.count, claim.pools) = (1, vec![vec![card(device)]]),
                ("gpus", count) => {
                    (claim.count, claim.pools) =
                        (count.parse().unwrap(), vec![vec![card("0"), card("1")]])
                }
                _ => panic!("{word}"),
            }
        }
        claim
    }

    fn check(table: &[(&str, &[&str], &str)]) {
        for (ours, others, expected) in table {
            let ours = claim(&format!("us since:5 {ours}").trim().replace("  ", " "));
            let decision = match decide(&ours, others.iter().copied().map(claim).collect(), 9) {
                Decision::Grant(devices) => format!(
                    "grant {}",
                    Vec::from_iter(devices.into_iter().map(|it| it.name)).join(" ")
                ),
                Decision::Wait { what, on } => {
                    format!("{what}: {}", Vec::from_iter(on.into_iter().map(|id| id.0)).join(" "))
                }
                Decision::Deadlock { ours, theirs } => format!("deadlock of {ours} and {theirs}"),
            };
            assert_eq!(decision.trim(), *expected, "beside {others:?}");
        }
    }

    #[test]
    fn a_lease_never_overlaps_another() {
        check(&[
            ("", &["x", "y lock:a has:0"], "grant"),
            ("", &["x alone"], "an exclusive test to end: x"),
            ("alone", &["x"], "other tests to end: x"),
            ("lock:a lock:b", &["x lock:b"], "lock b: x"),
            ("gpus:1", &["x has:0"], "grant 1"),
            ("gpus:1", &["x has:0", "y has:1 shared"], "device 0: x y"),
            ("gpus:1 shared", &["x has:0", "y has:1 shared"], "grant 1"),
            ("gpus:2", &["x has:1"], "device 1: x"),
        ]);
    }

    #[test]
    fn sharers_spread_out_and_stay_within_memory_and_cap() {
        check(&[
            ("gpus:1 shared", &["x has:0 shared"], "grant 1"),
            ("gpus:1 shared", &["x has:0 shared", "y has:1 shared"], "grant 0"),
            (
                "has:0 shared",
                &["x has:0 shared", "y has:0 shared", "z has:0 budget:1"],
                "device 0: x y z",
            ),
            ("has:0 budget:4", &["x has:0 budget:6", "y has:0 shared"], "grant 0"),
            ("has:0 budget:5", &["x has:0 budget:6"], "device 0: x"),
            ("gpus:1", &["x has:vulkan@0"], "grant 1"),
            ("gpus:1", &["x has:mig1@0"], "grant 1"),
            ("has:mig2@0", &["x has:mig1@0"], "grant mig2"),
            // A small budget may pass a large one only where that costs it nothing.
            ("has:0 budget:2", &["x has:0 budget:3", "w has:0 budget:8 since:1"], "device 0: x w"),
            ("has:0 budget:2", &["x lock:a", "w lock:a has:0 budget:8 since:1"], "grant 0"),
        ]);
    }

    #[test]
    fn no_waiter_is_overtaken() {
        check(&[
            ("gpus:1", &["x has:0", "w gpus:2 since:1"], "device 0: x w"),
            ("gpus:1", &["x has:0", "w gpus:2 since:9"], "grant 1"),
            ("gpus:1", &["w gpus:1 since:1"], "grant 1"),
            ("", &["x", "w alone since:1"], "an exclusive test to end: w"),
            ("alone", &["w since:1"], "other tests to end: w"),
            ("lock:b", &["x lock:a", "w lock:a since:1"], "grant"),
        ]);
    }

    #[test]
    fn a_blocked_exclusive_test_holds_back_those_that_need_nothing_only_for_moments() {
        let is_granted = |ours: &str, seconds: f64| {
            let others = ["slow", "w alone since:0"].map(claim).into();
            matches!(decide(&claim(ours), others, (seconds * 1e6) as u64), Decision::Grant(_))
        };
        assert_eq!(
            [0.9, 1.0, 9.9, 10.5].map(|now| is_granted("us since:5", now)),
            [false, true, true, false]
        );
        assert!(!is_granted("us since:5 lock:a", 5.0));
    }

    #[test]
    fn nested_runs_use_what_their_tests_hold_and_keep_out_of_each_others_way() {
        check(&[
            ("in:p alone lock:a has:0", &["p alone lock:a has:0"], "grant 0"),
            ("in:p lock:a", &["p lock:a", "twin in:p lock:a"], "lock a: twin"),
            ("in:p", &["p", "w alone since:1"], "grant"),
            ("in:p lock:a", &["p", "w lock:a since:1"], "lock a: w"),
            ("in:p alone", &["p", "q"], "other tests to end: q"),
            ("in:p alone", &["p", "q", "w in:q alone since:9"], "grant"),
            ("in:p alone", &["p", "q", "w in:q alone since:1"], "an exclusive test to end: w"),
            ("in:p has:0", &["p has:0 shared", "q has:0 shared"], "device 0: q"),
            (
                "in:p has:0",
                &["p has:0 shared", "q has:0 shared", "w in:q has:0 since:9"],
                "grant 0",
            ),
        ]);
    }

    #[test]
    fn a_circle_of_nested_runs_is_a_deadlock_and_a_chain_is_none() {
        check(&[
            (
                "in:p lock:b",
                &["p lock:a", "q lock:b", "w in:q lock:a since:1"],
                "deadlock of lock b and lock a",
            ),
            (
                "in:p has:0",
                &["p lock:a", "q has:0", "w in:q lock:a since:1"],
                "deadlock of device 0 and lock a",
            ),
            (
                "in:p lock:b",
                &["p lock:a", "q lock:b", "r lock:c", "w in:q lock:c since:1"],
                "lock b: q",
            ),
            (
                "in:p gpus:1",
                &["p lock:a", "q has:0", "r has:1", "w in:q lock:a since:1"],
                "device 0: q r",
            ),
        ]);
    }
}
