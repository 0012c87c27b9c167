//! Assigns instances to shards. The result depends only on names and timings, so all machines agree
//! on it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};

use crate::model::{Binary, Timings};
use crate::text::fixed_hash;

/// An instance that is to be assigned to a shard.
pub(super) struct Member<'a> {
    /// The instance's name without its device suffix.
    pub(super) name: &'a str,
    /// The name that represents all instances which must share this instance's shard.
    pub(super) leader: &'a str,
    /// Whether the instance has a device suffix, so that several members may have the same `name`.
    pub(super) has_parts: bool,
}

/// Returns each member's shard, counted from 1, grouped by binary.
///
/// Binaries with timings are balanced together: the longest remaining group goes to the shard with
/// the least load. Other binaries are split by a hash of the names.
pub(super) fn assign(
    binaries: &[(&Binary, Vec<Member>)],
    total: u32,
    timings: Option<&Timings>,
) -> Vec<Vec<u32>> {
    let by_hash = |binary: &str, name: &str| {
        (fixed_hash(&format!("{binary} {name}")) % u64::from(total)) as u32
    };
    let keys = Vec::from_iter(binaries.iter().map(|(binary, _)| key(binary)));

    let mut longest_first = Vec::new();
    for (position, (binary, members)) in binaries.iter().enumerate() {
        let seconds = timings.and_then(|timings| timings.binaries.get(&*binary.id));
        let costs = seconds.into_iter().flat_map(|seconds| microseconds(members, seconds));
        longest_first
            .extend(costs.map(|(leader, cost)| (Reverse(cost), leader, &binary.id, position)));
    }
    longest_first.sort_unstable();

    // Rotate the shards by a hash of the binary. Otherwise, when binaries are run separately, shard
    // 1 would get the longest test of each.
    let start = longest_first.first().map_or(0, |&(.., position)| by_hash(&keys[position], ""));
    let mut loads: BinaryHeap<_> = (0..total).map(|shard| Reverse((0, shard))).collect();
    let mut balanced = HashMap::new();
    for (Reverse(cost), leader, _, position) in longest_first {
        let Reverse((load, shard)) = &mut *loads.peek_mut().expect("there is at least one shard");
        *load += cost;
        balanced.insert((position, leader), (*shard + start) % total);
    }

    let shards = |(position, (_, members)): (usize, &(_, Vec<Member>))| {
        let shard = |leader| {
            balanced
                .get(&(position, leader))
                .copied()
                .unwrap_or_else(|| by_hash(&keys[position], leader))
        };
        members.iter().map(|member| shard(member.leader) + 1).collect()
    };
    binaries.iter().enumerate().map(shards).collect()
}

/// Returns the string that identifies a binary in the hash. The root file is preferred, since it is
/// compiled in, while the id may be just the file name of a copied binary.
fn key(binary: &Binary) -> String {
    match binary.foreign() {
        Some(_) => binary.id.to_string(),
        None => binary.root.to_string_lossy().replace('\\', "/"),
    }
}

/// Returns the total duration of each leader's members, in microseconds. A member without a
/// recorded time counts as the median.
fn microseconds<'a>(
    members: &[Member<'a>],
    seconds: &BTreeMap<String, f64>,
) -> HashMap<&'a str, u128> {
    let mut known: Vec<f64> = seconds.values().copied().collect();
    known.sort_unstable_by(f64::total_cmp);
    let mut costs = HashMap::new();
    let Some(median) = known.get(known.len() / 2) else { return costs };
    let mut counted = HashSet::new();
    for member in members.iter().filter(|member| !member.has_parts || counted.insert(member.name)) {
        let cost = (time_of(member.name, seconds).unwrap_or(*median) * 1e6) as u64;
        *costs.entry(member.leader).or_default() += u128::from(cost.max(1));
    }
    costs
}

/// Returns the recorded time of `name`, or else the sum over its instances on all kinds of device.
/// A machine without those devices knows the test only as `name`, and must compute the same time.
fn time_of(name: &str, seconds: &BTreeMap<String, f64>) -> Option<f64> {
    let parts = || seconds.range(format!("{name}::")..format!("{name}:;")).map(|(_, &time)| time);
    seconds.get(name).copied().or_else(|| parts().reduce(|a, b| a + b))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(name: &str) -> Binary {
        Binary { id: name.into(), root: format!("tests/{name}.rs").into(), ..Binary::default() }
    }

    fn members(names: &[String]) -> Vec<Member<'_>> {
        names.iter().map(|name| Member { name, leader: name, has_parts: false }).collect()
    }

    /// Returns the shards of 40 tests that have the same name, each in its own binary.
    fn of_namesakes(timings: bool) -> Vec<u32> {
        let (binaries, name) =
            (Vec::from_iter((0..40).map(|n| binary(&n.to_string()))), ["works".to_owned()]);
        let seconds = binaries.iter().map(|it| (it.id.to_string(), [("works".into(), 1.0)].into()));
        let timings = timings.then(|| Timings { version: 1, binaries: seconds.collect() });
        assign(&Vec::from_iter(binaries.iter().map(|it| (it, members(&name)))), 4, timings.as_ref())
            .concat()
    }

    #[test]
    fn tests_of_one_name_are_spread_and_timings_balance_all_binaries_together() {
        let sizes = |shards: Vec<u32>| {
            [1, 2, 3, 4].map(|shard| shards.iter().filter(|&&it| it == shard).count())
        };
        assert!(sizes(of_namesakes(false)).iter().all(|&size| size > 0));
        assert_eq!(sizes(of_namesakes(true)), [10; 4]);
    }

    #[test]
    fn the_hash_spreads_similar_names_evenly() {
        let names: Vec<_> = (0..16_000).map(|number| format!("ops::case_{number}")).collect();
        let shards = assign(&[(&binary("b"), members(&names))], 16, None).concat();
        for shard in 1..=16 {
            let size = shards.iter().filter(|&&found| found == shard).count();
            assert!((880..1120).contains(&size), "shard {shard} has {size}");
        }
    }

    #[test]
    fn skewed_timings_are_balanced_to_within_five_percent() {
        let mut rng = fastrand::Rng::with_seed(3);
        let names: Vec<_> = (0..2_000).map(|number| format!("t{number}")).collect();
        let costs: Vec<f64> = names.iter().map(|_| (rng.f64() * 9.0).exp() / 100.0).collect();
        let seconds = names.iter().cloned().zip(costs.iter().copied()).collect();
        let timings = Timings { version: 1, binaries: BTreeMap::from([("b".to_owned(), seconds)]) };
        let mut loads = [0.0; 40];
        for (shard, cost) in
            assign(&[(&binary("b"), members(&names))], 40, Some(&timings))[0].iter().zip(&costs)
        {
            loads[*shard as usize - 1] += cost;
        }
        let mean = costs.iter().sum::<f64>() / 40.0;
        assert!(loads.iter().all(|&load| load < mean * 1.05), "{loads:?}");
    }
}
