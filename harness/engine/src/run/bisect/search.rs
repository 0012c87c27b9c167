//! The binary search for the earlier tests that make a later test fail. The caller runs the tests.

/// The most culprits that are narrowed down, because each one costs another binary search.
const MOST_CULPRITS: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) enum Diagnosis<T> {
    FailsAlone,
    /// The failure is not reproducible: the same tests in the same order gave both a pass and a
    /// failure.
    Random,
    /// The test fails when it runs after these tests, in this order.
    After(Vec<T>),
}

/// Finds the tests in `earlier` that make the failed test fail. `fails_after` must run the given
/// tests and then the failed test in a new worker, and return whether that test fails.
pub(super) fn search<T: Copy, E>(
    earlier: &[T],
    mut fails_after: impl FnMut(&[T]) -> Result<bool, E>,
) -> Result<Diagnosis<T>, E> {
    if fails_after(&[])? {
        return Ok(if fails_after(&[])? { Diagnosis::FailsAlone } else { Diagnosis::Random });
    }
    if earlier.is_empty() || !fails_after(earlier)? {
        return Ok(Diagnosis::Random);
    }
    // Invariant: the test fails after `suspects` and `culprits` together, but not after `culprits`
    // alone.
    let (mut suspects, mut culprits) = (earlier, Vec::new());
    loop {
        let (mut too_few, mut enough) = (0, suspects.len());
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *if fails_after(&[&suspects[..middle], &culprits].concat())? {
                &mut enough
            } else {
                &mut too_few
            } = middle;
        }
        culprits.insert(0, suspects[too_few]);
        suspects = &suspects[..too_few];
        if culprits.len() == MOST_CULPRITS {
            culprits.splice(..0, std::mem::take(&mut suspects).iter().copied());
        }
        if fails_after(&culprits)? {
            // A random failure can lead the search to any test, but rarely passes these two checks
            // as well.
            let is_confirmed = !fails_after(&[])? && fails_after(&culprits)?;
            return Ok(if is_confirmed { Diagnosis::After(culprits) } else { Diagnosis::Random });
        }
        if suspects.is_empty() {
            return Ok(Diagnosis::Random);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among_1024(mut fails_after: impl FnMut(&[u32]) -> bool) -> (Diagnosis<u32>, usize) {
        let mut runs = 0;
        let Ok::<_, std::convert::Infallible>(finding) =
            search(&Vec::from_iter(0..1024), |tests| {
                runs += 1;
                Ok(fails_after(tests))
            });
        (finding, runs)
    }

    #[test]
    fn one_culprit_takes_the_logarithm_and_five_runs() {
        for culprit in [0, 1, 511, 512, 1023] {
            assert_eq!(
                among_1024(|tests| tests.contains(&culprit)),
                (Diagnosis::After(vec![culprit]), 15)
            );
        }
    }

    #[test]
    fn several_are_found_and_many_are_narrowed_down() {
        let three = among_1024(|tests| [3, 90, 700].iter().all(|it| tests.contains(it)));
        assert_eq!(three.0, Diagnosis::After(vec![3, 90, 700]));
        assert_eq!(among_1024(|tests| tests.len() >= 20).0, Diagnosis::After((0..20).collect()));
    }

    #[test]
    fn a_failure_that_no_order_explains_blames_nobody() {
        assert_eq!(among_1024(|_| true), (Diagnosis::FailsAlone, 2));
        assert_eq!(among_1024(|_| false), (Diagnosis::Random, 2));
        let mut results = [false, true].into_iter();
        assert_eq!(among_1024(|_| results.next().unwrap_or(false)).0, Diagnosis::Random);
    }
}
