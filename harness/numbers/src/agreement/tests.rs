//! Tests how an agreement is judged, on files of values in a temporary directory.

use fastrand::Rng;
use tempfile::TempDir;

use super::*;
use crate::arguments::Arguments;
use crate::number::format_of;

struct ValuesDir(TempDir);

impl ValuesDir {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Creates a passed instance with `atol = 1`. Each letter of `name` becomes one of its traits.
    fn passed(&self, name: &str, numbers: &[f32]) -> Sibling {
        let file = self.0.path().join(name);
        stored::write(&file, numbers).unwrap();
        let tolerance = Arguments::NONE.rtol(0.0).atol(1.0).tolerance::<f32>();
        let values = Values {
            file,
            count: numbers.len(),
            format: format_of::<f32>(),
            shape: Vec::new(),
            tolerance,
            default_tolerance: tolerance,
            rank: None,
            run: 1,
        };
        let traits = name.chars().map(String::from).collect();
        let returned =
            Returned { place: String::new(), traits, tolerance_scale: 1.0, values: vec![values] };
        Sibling { name: name.into(), outcome: Outcome::Passed, returned: Some(returned) }
    }

    fn judge(&self, instances: &[(&str, f32)]) -> String {
        let siblings =
            Vec::from_iter(instances.iter().map(|&(name, last)| self.passed(name, &[0.0, last])));
        judge(&siblings).message().unwrap_or("ok").to_owned()
    }
}

fn returned(sibling: &mut Sibling) -> &mut Returned {
    sibling.returned.as_mut().unwrap()
}

#[test]
fn the_odd_ones_are_named_with_what_they_have_in_common() {
    let folder = ValuesDir::new();
    let how = "1 of 2 values; worst at [1]: 5.0 against 0.0 (off by 5; 1 allowed)";
    assert_eq!(
        folder.judge(&[("ax", 5.0), ("ay", 0.0), ("bx", 0.0)]),
        format!("ax differs from the 2 others: {how}")
    );
    assert_eq!(
        folder.judge(&[("ax", 0.0), ("ay", 5.0), ("bx", 0.5), ("by", 5.5), ("cx", 0.0)]),
        format!("ay, by differ from the 3 others: {how}\nonly the odd ones have: y")
    );
    // In a tie the first is taken to be right.
    assert_eq!(
        folder.judge(&[("a", 0.0), ("b", 5.0)]),
        format!("b differs from a: {how}\nonly the odd ones have: b")
    );
    // `b` is close to both others, which are not close to each other.
    assert!(folder.judge(&[("a", 0.0), ("b", 0.9), ("c", 1.8)]).starts_with("c differs from a: "));
    assert!(folder.judge(&[("a", f32::NAN), ("b", f32::NAN)]).contains("[1]: NaN against NaN"));
}

#[test]
fn it_passes_just_if_each_two_of_at_least_two_are_close_and_none_has_failed() {
    let (folder, mut rng, mut seen) = (ValuesDir::new(), Rng::with_seed(5), [0; 3]);
    for _ in 0..600 {
        let (mut siblings, mut lists) = (Vec::new(), Vec::new());
        for number in 0..rng.usize(..6) {
            let length = 2 + usize::from(rng.u8(..30) == 0);
            let numbers = Vec::from_iter(
                (0..length)
                    .map(|_| rng.choice([0.0, 0.0, -0.0, 0.0, 0.0, 0.75, 0.75, 1.5]).unwrap()),
            );
            let (mut sibling, scale) = (
                folder.passed(&number.to_string(), &numbers),
                rng.choice([1.0, 1.0, 0.5, 2.0]).unwrap(),
            );
            returned(&mut sibling).tolerance_scale = scale;
            match rng.u8(..16) {
                0 => sibling.outcome = Outcome::unable("no"),
                1 => {
                    sibling.outcome = rng
                        .choice([
                            Outcome::Xfailed { reason: None },
                            Outcome::failed(Failure::Crash, ""),
                        ])
                        .unwrap()
                }
                _ => lists.push((numbers, scale)),
            }
            siblings.push(sibling);
        }
        let agree = |(a, a_scale): &(Vec<f32>, f64), (b, b_scale): &(Vec<f32>, f64)| {
            a.len() == b.len()
                && a.iter().zip(b).all(|(a, b)| f64::from(a - b).abs() <= a_scale.max(*b_scale))
        };
        let has_failure =
            siblings.iter().any(|it| it.outcome != Outcome::Passed && !it.outcome.is_skip());
        let outcome = judge(&siblings);
        let expected = match lists.iter().all(|a| lists.iter().all(|b| agree(a, b))) {
            false => 0,
            true if has_failure || lists.len() < 2 => 1,
            true => 2,
        };
        assert!(
            [outcome.is_failure(), outcome.is_skip(), outcome == Outcome::Passed][expected],
            "{lists:?}: {outcome:?}"
        );
        seen[expected] += 1;
    }
    assert!(seen.iter().all(|&count| count > 50), "{seen:?}");
}

#[test]
fn a_difference_is_found_in_any_piece_of_a_long_file() {
    let (folder, same) = (ValuesDir::new(), vec![0.0; 100_001]);
    for at in [0, 32_767, 32_768, 100_000] {
        let mut other = same.clone();
        other[at] = 2.0;
        let outcome = judge(&[folder.passed("a", &same), folder.passed("b", &other)]);
        assert!(
            outcome.message().unwrap().contains(&format!("1 of 100001 values; worst at [{at}]"))
        );
    }
}

#[test]
fn other_ranks_and_later_runs_are_held_to_the_first_values() {
    let folder = ValuesDir::new();
    for (rank, run, expected) in [
        (1, 1, "a differs between rank 1 and rank 0: "),
        (0, 3, "a changes from run to run, as in run 3 against run 1: "),
    ] {
        let (mut sibling, other) =
            (folder.passed("a", &[0.0]), folder.passed("b", &[2.0]).returned.unwrap());
        returned(&mut sibling).values[0].rank = Some(0);
        returned(&mut sibling).values.push(Values {
            rank: Some(rank),
            run,
            ..other.values[0].clone()
        });
        assert!(judge(&[sibling]).message().unwrap().starts_with(expected));
    }
}

#[test]
fn values_that_are_missing_cut_or_ill_described_are_no_agreement() {
    type Damage = fn(&mut Returned);
    let damages: [(Damage, &str); 5] = [
        (|it| it.values.clear(), "b has passed, and has returned no values"),
        (|it| std::fs::remove_file(&it.values[0].file).unwrap(), "cannot read the values in"),
        (
            |it| std::fs::write(&it.values[0].file, [0; 7]).unwrap(),
            "the file has 7 bytes, and should have 8",
        ),
        (|it| it.values[0].shape = vec![2, 0], "their format or their shape is impossible"),
        (
            |it| it.values[0].format.mantissa_digits = 99,
            "their format or their shape is impossible",
        ),
    ];
    for (damage, expected) in damages {
        let folder = ValuesDir::new();
        let mut siblings = ["a", "b"].map(|name| folder.passed(name, &[0.0; 2]));
        damage(returned(&mut siblings[1]));
        let Outcome::Failed { cause: Failure::Harness, note: Some(note) } = judge(&siblings) else {
            panic!("{expected}")
        };
        assert!(note.contains(expected), "{note}");
    }
}
