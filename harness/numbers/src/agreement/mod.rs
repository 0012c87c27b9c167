//! Compares the values that several instances of a test returned, and names the outliers (the "odd
//! ones"). An `::agreement` instance does this within one run, and `cargo hwtest report` does it
//! across machines.
//!
//! Closeness is not transitive, so every pair of instances is compared. Within an instance, the
//! values from other MPI ranks and from repeated runs are compared with its first values.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use hwtest_runtime::model::{Failure, Outcome, Returned, Sibling, Tolerance, Values};
use hwtest_runtime::text::some_of;

use crate::comparison::Comparison;
use crate::rule::{Reference, ToleranceRule, scaled};
use crate::stored::{self, Unreadable};
use crate::wording;

/// The maximum number of differences that a failure message lists.
const MAX_LINES: usize = 8;

/// A test instance that passed, with the values it returned.
pub struct PassedInstance<'a> {
    pub name: &'a str,
    pub returned: &'a Returned,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("{0} has passed, and has returned no values to compare")]
    NoValues(String),
}

/// The result of [`compare`].
#[derive(Default)]
pub struct AgreementFindings<'a> {
    pub differences: Vec<Difference<'a>>,
    /// The traits, such as `variant eager`, that all outliers have and no other instance has.
    pub common: Vec<&'a str>,
    /// The largest fraction of the tolerance that any pair of instances used, and the index of the
    /// later instance of that pair.
    pub most_used: Option<(f64, usize)>,
}

/// Two lists of values that are not close.
pub struct Difference<'a> {
    /// A one-line description that names the instances.
    pub text: String,
    pub got: &'a Values,
    pub want: &'a Values,
    /// The rule that the lists broke, or `None` if their lengths or types differ.
    pub rule: Option<ToleranceRule>,
}

/// Decides the outcome of an `::agreement` instance from the results of the test's other instances.
pub fn judge(siblings: &[Sibling]) -> Outcome {
    let passed = siblings.iter().filter(|it| it.outcome == Outcome::Passed);
    let instances = passed.map(|Sibling { name, returned, .. }| match returned {
        Some(returned) => Ok(PassedInstance { name, returned }),
        None => Err(Error::NoValues(name.clone())),
    });
    let compared = instances
        .collect::<Result<Vec<_>, _>>()
        .and_then(|instances| Ok((compare(&instances)?, instances.len())));
    let failed = siblings.iter().find(|it| it.outcome != Outcome::Passed && !it.outcome.is_skip());
    match (compared, failed) {
        (Err(error), _) => Outcome::failed(Failure::Harness, error.to_string()),
        (Ok((findings, _)), _) if !findings.differences.is_empty() => {
            Outcome::failed(Failure::Assert, findings.lines().join("\n"))
        }
        (_, Some(Sibling { name, .. })) => Outcome::unable(format!("needs {name}, which failed")),
        (Ok((_, count @ ..2)), None) => {
            Outcome::unable(format!("needs two results to compare, found {count}"))
        }
        (Ok(_), None) => Outcome::Passed,
    }
}

impl AgreementFindings<'_> {
    /// Returns the lines of the failure message.
    pub fn lines(&self) -> Vec<String> {
        let mut lines =
            Vec::from_iter(self.differences.iter().take(MAX_LINES).map(|it| it.text.clone()));
        let more = self.differences.len() - lines.len();
        lines.extend((more > 0).then(|| format!("and {more} more")));
        lines.extend(self.common_line());
        lines
    }

    pub fn common_line(&self) -> Option<String> {
        (!self.common.is_empty())
            .then(|| format!("only the odd ones have: {}", self.common.join(", ")))
    }
}

/// Returns the rule for comparing two lists. If their tolerances differ, the looser one applies,
/// since someone loosened it for a reason.
pub fn rule(a: &Values, b: &Values, scale: f64) -> ToleranceRule {
    let tolerance = Tolerance {
        rtol: a.tolerance.rtol.max(b.tolerance.rtol),
        atol: a.tolerance.atol.max(b.tolerance.atol),
        ulps: a.tolerance.ulps.max(b.tolerance.ulps),
        equal_nan: a.tolerance.equal_nan || b.tolerance.equal_nan,
    };
    ToleranceRule {
        tolerance: scaled(tolerance, scale),
        format: a.format,
        reference: Reference::Smaller,
    }
}

pub(crate) fn agree(a: &Values, b: &Values, scale: f64) -> Result<bool, Unreadable> {
    Ok(stored::are_alike(a, b) && stored::compare(a, b, rule(a, b, scale))?.differing == 0)
}

/// Describes the difference in length or type between two lists that are not
/// [alike](stored::are_alike).
pub fn mismatch(got: &Values, want: &Values) -> String {
    match got.count == want.count {
        true => "the types of the values differ".to_owned(),
        false => {
            format!("the lengths differ: {} against {}", wording::values(got.count), want.count)
        }
    }
}

/// Compares all instances with each other. The largest group that agrees counts as correct. In a
/// tie, the group with the earlier instance does.
pub fn compare<'a>(instances: &[PassedInstance<'a>]) -> Result<AgreementFindings<'a>, Error> {
    let mut lists = ComparisonCache::default();
    let (mut findings, mut firsts) = (AgreementFindings::default(), Vec::new());
    for PassedInstance { name, returned } in instances {
        let scale = returned.tolerance_scale;
        let (first, others) =
            returned.values.split_first().ok_or(Error::NoValues((*name).into()))?;
        let first = lists.add(first, scale)?;
        for other in others {
            let other = lists.add(other, scale)?;
            let heading = format!("{name} {}", change(other.values, first.values));
            if let Some(difference) = lists.difference(other, first, &heading)? {
                findings.differences.push(difference);
                break;
            }
        }
        firsts.push(first);
    }

    let mut agrees = vec![vec![true; firsts.len()]; firsts.len()];
    for (a, b) in (0..firsts.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let used = lists.used(firsts[a], firsts[b])?;
        (agrees[a][b], agrees[b][a]) = (used <= 1.0, used <= 1.0);
        if findings.most_used.is_none_or(|(most, _)| used > most) {
            findings.most_used = Some((used, a));
        }
    }
    if let [largest, odd @ ..] = &*groups(&agrees) {
        let names =
            |group: &[usize]| some_of(&Vec::from_iter(group.iter().map(|&at| instances[at].name)));
        for group in odd {
            let pairs =
                group.iter().flat_map(|&own| largest.iter().map(move |&other| (own, other)));
            let (own, other) = pairs
                .into_iter()
                .find(|&(a, b)| !agrees[a][b])
                .expect("or it would have joined them");
            let opposed = Vec::from_iter(largest.iter().copied().filter(|&it| !agrees[own][it]));
            let others = match opposed.len() {
                count if count > group.len() && count + group.len() == instances.len() => {
                    format!("the {count} others")
                }
                _ => names(&opposed),
            };
            let heading = format!(
                "{} {} from {others}",
                names(group),
                if group.len() == 1 { "differs" } else { "differ" }
            );
            findings.differences.extend(lists.difference(firsts[own], firsts[other], &heading)?);
        }
        findings.common = common_traits(instances, &odd.concat(), largest);
    }
    Ok(findings)
}

/// Describes where an instance's differing values came from: another rank, or a later run.
fn change(other: &Values, first: &Values) -> String {
    match (other.rank, first.rank) {
        (Some(rank), Some(first_rank)) if other.run == first.run => {
            format!("differs between rank {rank} and rank {first_rank}")
        }
        _ => format!("changes from run to run, as in run {} against run {}", other.run, first.run),
    }
}

/// Partitions the instances greedily into groups whose members all agree, starting with the
/// instance that agrees with the most others. Each instance in a later group differs from some
/// member of every earlier group.
fn groups(agrees: &[Vec<bool>]) -> Vec<Vec<usize>> {
    let (mut left, mut groups) = (Vec::from_iter(0..agrees.len()), Vec::new());
    left.sort_by_key(|&at| Reverse(agrees[at].iter().filter(|&&it| it).count()));
    while !left.is_empty() {
        let mut group = Vec::new();
        left.retain(|&at| {
            let fits = group.iter().all(|&member| agrees[at][member]);
            group.extend(fits.then_some(at));
            !fits
        });
        group.sort_unstable();
        groups.push(group);
    }
    groups
}

/// Finds the traits that every instance in `odd` has, and no instance in `others` has.
fn common_traits<'a>(
    instances: &[PassedInstance<'a>],
    odd: &[usize],
    others: &[usize],
) -> Vec<&'a str> {
    let traits = |at: &usize| &instances[*at].returned.traits;
    let is_telling = |it: &&String| {
        odd.iter().all(|at| traits(at).contains(it))
            && !others.iter().any(|at| traits(at).contains(it))
    };
    odd.first().into_iter().flat_map(traits).filter(is_telling).map(String::as_str).collect()
}

/// A list of values that has been added to the [`ComparisonCache`].
#[derive(Clone, Copy)]
struct CachedList<'a> {
    values: &'a Values,
    scale: f64,
    /// An id that is shared by lists with identical bits and the same tolerance.
    content: usize,
}

/// Caches comparisons by the lists' content, since most instances return identical bits.
#[derive(Default)]
struct ComparisonCache<'a> {
    distinct: Vec<CachedList<'a>>,
    /// The result for each pair of content ids. `None` means that the lengths or types differ.
    compared: HashMap<[usize; 2], Option<Rc<Comparison>>>,
}

impl<'a> ComparisonCache<'a> {
    fn add(&mut self, values: &'a Values, scale: f64) -> Result<CachedList<'a>, Unreadable> {
        stored::check(values)?;
        for known in &self.distinct {
            if (known.values.tolerance, known.scale) == (values.tolerance, scale)
                && stored::are_identical(known.values, values)?
            {
                return Ok(CachedList { values, ..*known });
            }
        }
        self.distinct.push(CachedList { values, scale, content: self.distinct.len() });
        Ok(self.distinct[self.distinct.len() - 1])
    }

    /// Compares two lists, or returns the cached result. Even identical lists are scanned once,
    /// because a NaN is not close to itself.
    fn compare(
        &mut self,
        got: CachedList,
        want: CachedList,
    ) -> Result<Option<Rc<Comparison>>, Unreadable> {
        let key = [got.content, want.content];
        if let Some(known) = self.compared.get(&key) {
            return Ok(known.clone());
        }
        let rule = rule(got.values, want.values, got.scale.max(want.scale));
        let comparison = stored::are_alike(got.values, want.values)
            .then(|| stored::compare(got.values, want.values, rule));
        Ok(self.compared.entry(key).or_insert(comparison.transpose()?.map(Rc::new)).clone())
    }

    /// Returns the largest fraction of the tolerance that the two lists use. The order of `a` and
    /// `b` does not matter.
    fn used(&mut self, a: CachedList, b: CachedList) -> Result<f64, Unreadable> {
        let (got, want) = if a.content > b.content { (a, b) } else { (b, a) };
        Ok(self.compare(got, want)?.map_or(f64::INFINITY, |it| it.used))
    }

    fn difference(
        &mut self,
        got: CachedList<'a>,
        want: CachedList<'a>,
        heading: &str,
    ) -> Result<Option<Difference<'a>>, Unreadable> {
        let (how, rule) = match self.compare(got, want)? {
            Some(comparison) if comparison.differing == 0 => return Ok(None),
            Some(comparison) => {
                (wording::summary(&comparison, &got.values.shape), Some(comparison.rule))
            }
            None => (mismatch(got.values, want.values), None),
        };
        Ok(Some(Difference {
            text: format!("{heading}: {how}"),
            got: got.values,
            want: want.values,
            rule,
        }))
    }
}
