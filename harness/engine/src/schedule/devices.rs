//! Which devices a new worker may lease. A device must have capacity left, must not be reserved for
//! a group that needs more, and must not be sick.

use super::{ScheduledWorker, Scheduler};
use crate::model::{Device, DeviceNeed, GroupId, JobId, Needs, Tenant};

impl Scheduler<'_> {
    /// Returns the pools that have enough free devices, with the best choice first.
    pub(super) fn free_devices(
        &self,
        group: GroupId,
        need: &DeviceNeed,
    ) -> Option<Vec<Vec<Device>>> {
        let (avoided, must_avoid) = self.queue.to_avoid(group);

        let is_free = |device: &Device| {
            let is_barred = (must_avoid && device.is_among(avoided)) || device.is_among(&self.sick);
            let own = self.groups[group].on(device);
            !is_barred
                && Tenant::all_fit(self.tenants(device).map(|(_, tenant)| tenant).chain([own]))
                && !self.is_reserved(device, group, Some(own))
        };
        let order = |device: &Device| (device.is_among(avoided), self.tenants(device).count());
        let free = |pool: &Vec<Device>| {
            let mut free = Vec::from_iter(pool.iter().filter(|device| is_free(device)).cloned());
            free.sort_by_cached_key(order);
            Some(free).filter(|free| free.len() >= need.count)
        };
        let mut pools = Vec::from_iter(need.pools.iter().filter_map(free));
        pools.sort_by_cached_key(|pool| order(&pool[need.count - 1]));
        Some(pools).filter(|pools| !pools.is_empty())
    }

    /// Returns the needs of each live worker on the device, and how that worker uses the device.
    fn tenants(&self, device: &Device) -> impl Iterator<Item = (&Needs, Tenant)> {
        self.live_workers().filter_map(|(worker, needs)| {
            Some((needs, needs.on(worker.lease.iter().find(|own| own.is_same(device))?)))
        })
    }

    /// Whether the worker must be retired because one of its devices is sick, or is reserved for a
    /// group that needs more.
    pub(super) fn must_yield(
        &self,
        ScheduledWorker { group, lease, .. }: &ScheduledWorker,
    ) -> bool {
        lease
            .iter()
            .any(|device| device.is_among(&self.sick) || self.is_reserved(device, *group, None))
    }

    /// Whether the device is reserved for a waiting group that needs more than `group` does.
    ///
    /// That is so if the waiting group has no worker, and would not fit on the device beside
    /// `newcomer` and the workers that need less. Smaller workers may still use the capacity that
    /// the waiting group would leave over.
    fn is_reserved(&self, device: &Device, group: GroupId, newcomer: Option<Tenant>) -> bool {
        let demand = self.groups[group].demand();
        let mut larger =
            self.queue.groups_by_priority().take_while(|&it| self.groups[it].demand() > demand);
        larger.any(|other| {
            let waiter = &self.groups[other];
            let is_crowded_out = |wanted| {
                let smaller =
                    self.tenants(device).filter(|(needs, _)| needs.demand() < waiter.demand());
                !Tenant::all_fit(
                    smaller.map(|(_, tenant)| tenant).chain(newcomer).chain([waiter.on(wanted)]),
                )
            };
            let mut wanted = waiter.devices.iter().flat_map(|need| &need.pools).flatten();
            !waiter.alone
                && !self.has_worker(other)
                && wanted.find(|it| it.is_same(device)).is_some_and(is_crowded_out)
        })
    }

    /// Whether the group has enough devices to run, not counting `without` and the sick ones.
    pub(super) fn has_enough(&self, group: GroupId, without: &[Device]) -> bool {
        let is_left = |device: &&Device| !device.is_among(without) && !device.is_among(&self.sick);
        self.groups[group].devices.as_ref().is_none_or(|need| {
            need.pools.iter().any(|pool| pool.iter().filter(is_left).count() >= need.count)
        })
    }

    /// Keeps the job's next attempt off these devices, if enough others exist. Returns whether they
    /// do.
    pub(crate) fn avoid(&mut self, job: JobId, devices: Vec<Device>) -> bool {
        self.queue.avoided.remove(&job);
        let has_others = self.has_enough(self.queue.group_of(job), &devices);
        if has_others && !devices.is_empty() {
            self.queue.avoided.insert(job, devices);
        }
        has_others
    }

    /// Lifts the ban on a device.
    pub(crate) fn readmit(&mut self, device: &Device) {
        self.sick.retain(|sick| !sick.is_same(device));
        self.full_at = None;
    }

    /// Bans a sick device: no more tests start on it. A retry that is then left without devices
    /// stops avoiding any.
    pub(crate) fn ban(&mut self, device: Device) {
        self.sick.push(device);
        self.full_at = None;
        for (job, devices) in std::mem::take(&mut self.queue.avoided) {
            self.avoid(job, devices);
        }
    }
}
