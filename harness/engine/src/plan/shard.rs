//! Which shard an instance is in. That depends on names and timings alone, so all machines agree.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};

use crate::model::{Binary, Timings};
use crate::text::fixed_hash;

/// An instance, and the name that stands for all those which must share its shard.
pub(super) struct Member<'a> {
    pub(super) name: &'a str,
    pub(super) leader: &'a str,
    /// Whether `name` stands for an instance on each kind of device, and so may come several times.
    pub(super) has_parts: bool,
}

/// Each member's shard, from 1, binary by binary. The binaries that have timings are balanced together.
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

    // Binaries that run apart each start at another shard, or the first would get all the longest tests.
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

/// What stands for a binary in the hash. Its root file is compiled in, and its id may be only the name
/// of a copy.
fn key(binary: &Binary) -> String {
    match binary.foreign() {
        Some(_) => binary.id.to_string(),
        None => binary.root.to_string_lossy().replace('\\', "/"),
    }
}

/// The cost of each leader with its members. One that has no time counts as the median.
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

/// Its own, or else that of its instances on all kinds of device. A machine that has none of those knows
/// it only by its own name, and must come to the same time.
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

    /// The shard of the one test of each of 40 binaries, which all give it one name.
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
