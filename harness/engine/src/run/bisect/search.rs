//! The search for the earlier tests that break a later one. It runs nothing itself.

/// Each further one costs a search of its own.
const MOST_CULPRITS: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) enum Finding<T> {
    FailsAlone,
    /// The same tests in the same order have made it both pass and fail.
    Random,
    /// It fails after these, in this order.
    After(Vec<T>),
}

/// `fails_after` runs some of the `earlier` tests and then the failed one, in a new worker.
pub(super) fn search<T: Copy, E>(
    earlier: &[T],
    mut fails_after: impl FnMut(&[T]) -> Result<bool, E>,
) -> Result<Finding<T>, E> {
    if fails_after(&[])? {
        return Ok(if fails_after(&[])? { Finding::FailsAlone } else { Finding::Random });
    }
    if earlier.is_empty() || !fails_after(earlier)? {
        return Ok(Finding::Random);
    }
    // It fails after `suspects` and `culprits` together, and not after `culprits` alone.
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
            // Chance can lead the search to any test, but seldom gets these two right as well.
            let is_confirmed = !fails_after(&[])? && fails_after(&culprits)?;
            return Ok(if is_confirmed { Finding::After(culprits) } else { Finding::Random });
        }
        if suspects.is_empty() {
            return Ok(Finding::Random);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among_1024(mut fails_after: impl FnMut(&[u32]) -> bool) -> (Finding<u32>, usize) {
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
                (Finding::After(vec![culprit]), 15)
            );
        }
    }

    #[test]
    fn several_are_found_and_many_are_narrowed_down() {
        let three = among_1024(|tests| [3, 90, 700].iter().all(|it| tests.contains(it)));
        assert_eq!(three.0, Finding::After(vec![3, 90, 700]));
        assert_eq!(among_1024(|tests| tests.len() >= 20).0, Finding::After((0..20).collect()));
    }

    #[test]
    fn a_failure_that_no_order_explains_blames_nobody() {
        assert_eq!(among_1024(|_| true), (Finding::FailsAlone, 2));
        assert_eq!(among_1024(|_| false), (Finding::Random, 2));
        let mut results = [false, true].into_iter();
        assert_eq!(among_1024(|_| results.next().unwrap_or(false)).0, Finding::Random);
    }
}
