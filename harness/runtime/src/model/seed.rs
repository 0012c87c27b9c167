//! The seed that `hwtest::seed()` gives to a test.

use serde::{Deserialize, Serialize};

use crate::text::fixed_hash;

/// A test's random seed, with the run's seed from which it derives. Journals store this type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    /// The value of `--seed`.
    pub run: u64,
    /// The value that `hwtest::seed()` returns.
    pub value: u64,
}

impl Seed {
    /// Derives a test's seed from the run's seed and `case`, which is the instance's name without
    /// its segments for ranks, variant and device.
    ///
    /// The result must never change, because stored values are compared with those of later
    /// releases.
    pub fn new(run: u64, case: &str) -> Self {
        let half = |which: &str| fixed_hash(&format!("{which} {run} {case}"));
        Self { run, value: half("high").rotate_left(32) ^ half("low") }
    }
}

impl std::fmt::Display for Seed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} (from --seed {})", self.value, self.run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_is_the_same_in_every_release() {
        assert_eq!(
            [Seed::new(0, "softmax").value, Seed::new(7, "softmax").value],
            [18287349673100659347, 10382436077681418615]
        );
    }

    #[test]
    fn each_bit_is_set_in_about_half_of_the_seeds_of_similar_runs_and_names() {
        let by_run = Vec::from_iter((0..2000).map(|run| Seed::new(run, "t").value));
        let by_name = Vec::from_iter((0..2000).map(|n| Seed::new(0, &format!("t::{n}")).value));
        for (seeds, bit) in [by_run, by_name].iter().flat_map(|it| (0..64).map(move |n| (it, n))) {
            let set = seeds.iter().filter(|&&seed| seed >> bit & 1 == 1).count();
            assert!((900..1100).contains(&set), "bit {bit} is set in {set}");
        }
    }
}
