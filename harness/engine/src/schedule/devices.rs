//! Which devices a worker may have: within their capacity, not ahead of a larger need, and not sick.

use super::{Scheduler, Worker};
use crate::model::{Device, DeviceNeed, GroupId, JobId, Needs, Tenant};

impl Scheduler<'_> {
    /// The pools that have enough free devices, with the best choice first.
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

    fn tenants(&self, device: &Device) -> impl Iterator<Item = (&Needs, Tenant)> {
        self.living().filter_map(|(worker, needs)| {
            Some((needs, needs.on(worker.lease.iter().find(|own| own.is_same(device))?)))
        })
    }

    /// Whether the worker has a device that is sick, or that a group with a better claim waits for.
    pub(super) fn must_yield(&self, Worker { group, lease, .. }: &Worker) -> bool {
        lease
            .iter()
            .any(|device| device.is_among(&self.sick) || self.is_reserved(device, *group, None))
    }

    /// Whether a group that needs more than `group`, and has no worker, would not fit on the device beside
    /// the workers that need less. Those may use what it leaves over.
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

    /// Whether the group could run without these devices and the sick ones.
    pub(super) fn has_enough(&self, group: GroupId, without: &[Device]) -> bool {
        let is_left = |device: &&Device| !device.is_among(without) && !device.is_among(&self.sick);
        self.groups[group].devices.as_ref().is_none_or(|need| {
            need.pools.iter().any(|pool| pool.iter().filter(is_left).count() >= need.count)
        })
    }

    /// The job's next attempt waits for other devices than these, if there are any. Says whether there are.
    pub(crate) fn avoid(&mut self, job: JobId, devices: Vec<Device>) -> bool {
        self.queue.avoided.remove(&job);
        let has_others = self.has_enough(self.queue.group_of(job), &devices);
        if has_others && !devices.is_empty() {
            self.queue.avoided.insert(job, devices);
        }
        has_others
    }

    pub(crate) fn readmit(&mut self, device: &Device) {
        self.sick.retain(|sick| !sick.is_same(device));
        self.full_at = None;
    }

    /// No test starts on this device any more.
    pub(crate) fn ban(&mut self, device: Device) {
        self.sick.push(device);
        self.full_at = None;
        for (job, devices) in std::mem::take(&mut self.queue.avoided) {
            self.avoid(job, devices);
        }
    }
}
