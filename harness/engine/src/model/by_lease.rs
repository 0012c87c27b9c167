//! Settings whose `when` holds on only some of the devices that a test may get. Which of them apply
//! is known only once the worker has its lease, the set of devices assigned to it.

use super::Device;
use crate::environment::Edits;

/// The leases on which a `when` condition holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    AnyLease,
    /// The leases that include at least one of these devices.
    Devices(Vec<Device>),
}

/// A list of values, each with the leases that it applies to. Later values take precedence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ByLease<T>(Vec<(Reach, T)>);

impl<T> Default for ByLease<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByLease<T> {
    /// Adds a value, and keeps all earlier ones.
    pub(crate) fn add(&mut self, reach: Reach, value: T) {
        self.0.push((reach, value));
    }

    /// Adds a value that overrides earlier ones. A value for any lease therefore removes them.
    pub(crate) fn set(&mut self, reach: Reach, value: T) {
        if let Reach::AnyLease = reach {
            self.0.clear();
        }
        self.add(reach, value);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns all values, whichever leases they apply to.
    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    /// Returns the settings whose `when` holds on the leased devices, lowest precedence first.
    pub(crate) fn on<'a>(&'a self, lease: &[Device]) -> impl DoubleEndedIterator<Item = &'a T> {
        self.0.iter().filter(|(reach, _)| reach.includes(lease)).map(|(_, value)| value)
    }

    /// Returns the value with the highest precedence among those that apply to this lease.
    pub(crate) fn nearest(&self, lease: &[Device]) -> Option<&T> {
        if self.is_empty() { None } else { self.on(lease).next_back() }
    }

    /// Whether some value applies to exactly one of the two devices.
    pub(crate) fn tells_apart(&self, a: &Device, b: &Device) -> bool {
        let [a, b] = [a, b].map(std::slice::from_ref);
        self.0.iter().any(|(reach, _)| reach.includes(a) != reach.includes(b))
    }
}

impl Reach {
    fn includes(&self, lease: &[Device]) -> bool {
        match self {
            Self::AnyLease => true,
            Self::Devices(devices) => lease.iter().any(|device| devices.contains(device)),
        }
    }
}

impl ByLease<Edits> {
    /// Adds environment edits, and merges them into the previous ones if those have the same reach.
    /// Tests with the same environment then have equal needs, and share a worker.
    pub(crate) fn edit(&mut self, reach: Reach, edits: &Edits) {
        match self.0.last_mut() {
            _ if edits.is_empty() => {}
            Some((last, earlier)) if *last == reach => earlier.extend(edits.iter()),
            _ => self.add(reach, edits.clone()),
        }
    }

    /// Returns the combined environment edits for this lease.
    pub(crate) fn edits(&self, lease: &[Device]) -> Edits {
        self.on(lease).flat_map(Edits::iter).collect()
    }
}
