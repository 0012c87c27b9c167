//! Which shard an instance is in. That depends on names and timings alone, so all machines agree.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::model::Timings;
use crate::text::fixed_hash;

/// An instance, and the name that stands for all those which must share its shard.
pub(super) struct Member<'a> {
    pub(super) name: &'a str,
    pub(super) leader: &'a str,
}

/// Each member's shard, from 1.
pub(super) fn assign(
    members: &[Member],
    total: u32,
    binary: &str,
    timings: Option<&Timings>,
) -> Vec<u32> {
    let by_hash = |name| (fixed_hash(name) % u64::from(total)) as u32;
    let Some(seconds) = timings.and_then(|t| t.binaries.get(binary)).filter(|s| !s.is_empty())
    else {
        return members.iter().map(|member| by_hash(member.leader) + 1).collect();
    };
    let mut known: Vec<f64> = seconds.values().copied().collect();
    known.sort_unstable_by(f64::total_cmp);
    let median = known[known.len() / 2];

    let mut microseconds: HashMap<&str, u128> = HashMap::new();
    for member in members {
        let cost = (seconds.get(member.name).unwrap_or(&median) * 1e6) as u64;
        *microseconds.entry(member.leader).or_default() += u128::from(cost.max(1));
    }
    let mut longest_first: Vec<_> = microseconds.into_iter().collect();
    longest_first.sort_unstable_by_key(|&(leader, cost)| (Reverse(cost), leader));

    // Each binary starts at another shard, or the first would get every binary's longest test.
    let start = by_hash(binary);
    let mut loads: BinaryHeap<_> = (0..total).map(|shard| Reverse((0, shard))).collect();
    let mut shards = HashMap::new();
    for (leader, cost) in longest_first {
        let Reverse((load, shard)) = &mut *loads.peek_mut().expect("there is at least one shard");
        *load += cost;
        shards.insert(leader, (*shard + start) % total + 1);
    }
    members.iter().map(|member| shards[member.leader]).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn members(names: &[String]) -> Vec<Member<'_>> {
        names.iter().map(|name| Member { name, leader: name }).collect()
    }

    #[test]
    fn the_hash_spreads_similar_names_evenly() {
        let names: Vec<_> = (0..16_000).map(|number| format!("ops::case_{number}")).collect();
        let shards = assign(&members(&names), 16, "b", None);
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
        for (shard, cost) in assign(&members(&names), 40, "b", Some(&timings)).iter().zip(&costs) {
            loads[*shard as usize - 1] += cost;
        }
        let mean = costs.iter().sum::<f64>() / 40.0;
        assert!(loads.iter().all(|&load| load < mean * 1.05), "{loads:?}");
    }
}
