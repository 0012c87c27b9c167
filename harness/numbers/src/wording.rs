//! Formats the result of a comparison for failure messages and reports.

use hwtest_runtime::model::Tolerance;

use crate::comparison::{Comparison, FiniteExtremes, Pair};

/// Formats the message of a failed `assert_close!`, in at most eight lines. `remark` is the
/// caller's custom message.
pub(crate) fn failure(
    comparison: &Comparison,
    shape: &[usize],
    scale: f64,
    remark: &str,
) -> String {
    let Comparison { rule, count, differing, first, finite, nans, infinities, .. } = comparison;
    let scaling =
        if scale == 1.0 { String::new() } else { format!(", after tolerance-scale = {scale}") };
    let verb = if *differing == 1 { "differs" } else { "differ" };
    let mut lines = vec![format!(
        "assert_close! failed: {differing} of {} {verb} ({}{scaling}){remark}",
        values(*count),
        tolerance(rule.tolerance),
    )];
    if let Some(FiniteExtremes { most_absolute, most_relative, .. }) = finite {
        let errors = [
            ("absolute", most_absolute.error, most_absolute),
            ("relative", most_relative.relative_error(), most_relative),
        ];
        for (kind, error, pair) in errors {
            let (error, index) = (rounded(error), index(pair.index, shape));
            lines.push(format!(
                "worst {kind} error: {error} at {index}: {} against {}",
                pair.got, pair.want
            ));
        }
    }
    let special =
        [("NaNs", nans), ("infinities", infinities)].into_iter().filter(|(_, it)| **it != [0, 0]);
    let special = special.map(|(kind, [got, want])| format!("{kind}: {got} against {want}"));
    lines.extend(Some(Vec::from_iter(special).join("; ")).filter(|line| !line.is_empty()));
    lines.extend(
        first
            .iter()
            .map(|it| pair(it, shape) + &ulps(it).map_or(String::new(), |it| format!(" ({it})"))),
    );
    lines.push(advice(comparison, scale));
    lines.join("\n  ")
}

/// Formats a comparison as one line, such as `3 of 4096 values; worst at [17]: 0.25001 against 0.25
/// (336 ulps; 8 allowed)`.
pub fn summary(comparison: &Comparison, shape: &[usize]) -> String {
    let Comparison { rule, count, differing, worst, .. } = comparison;
    let share = format!("{differing} of {}", values(*count));
    let Some(worst) = worst else { return share };
    let Tolerance { rtol, atol, ulps: allowed_ulps, .. } = rule.tolerance;
    let (error, allowed) = (rounded(worst.error), atol + rtol * worst.size);
    let measure = match ulps(worst) {
        _ if !worst.error.is_finite() => String::new(),
        Some(ulps) if allowed_ulps > 0 => format!(" ({ulps}; {allowed_ulps} allowed)"),
        _ if allowed_ulps > 0 => format!(" (off by {error}; {allowed_ulps} allowed)"),
        _ if allowed > 0.0 => format!(" (off by {error}; {} allowed)", rounded(allowed)),
        _ => format!(" (off by {error})"),
    };
    format!("{share}; worst at {}{measure}", pair(worst, shape))
}

/// Formats a tolerance as macro arguments, such as `rtol = 0.001, atol = 1e-5`.
pub fn tolerance(Tolerance { rtol, atol, ulps, .. }: Tolerance) -> String {
    let limits =
        [("rtol", rtol), ("atol", atol)].into_iter().filter(|&(_, it)| ulps == 0 || it > 0.0);
    let limits = limits.map(|(name, limit)| format!("{name} = {}", significant(limit, 6)));
    Vec::from_iter((ulps > 0).then(|| format!("ulps = {ulps}")).into_iter().chain(limits))
        .join(", ")
}

pub(crate) fn values(count: usize) -> String {
    hwtest_runtime::text::count(count, "value")
}

/// Formats a flat index as an index into `shape`, such as `[1, 0, 17]`. The last axis varies
/// fastest (row-major order).
pub fn index(mut flat: usize, shape: &[usize]) -> String {
    let mut indices = Vec::new();
    for &length in shape.iter().skip(1).rev() {
        indices.insert(0, flat % length);
        flat /= length;
    }
    indices.insert(0, flat);
    format!("{indices:?}")
}

fn pair(Pair { index: flat, got, want, .. }: &Pair, shape: &[usize]) -> String {
    format!("{}: {got} against {want}", index(*flat, shape))
}

/// Formats a pair's distance in ulps. Returns `None` unless both numbers are finite floats.
fn ulps(pair: &Pair) -> Option<String> {
    let unit = if pair.steps == 1.0 { "ulp" } else { "ulps" };
    (pair.error.is_finite() && !pair.got.is_integer()).then(|| format!("{} {unit}", pair.steps))
}

/// Suggests arguments with which the comparison would pass. They are divided by `scale`, because
/// `tolerance-scale` will multiply them again.
pub(crate) fn advice(comparison: &Comparison, scale: f64) -> String {
    let mut choices = Vec::new();
    if let Some(FiniteExtremes { needed_rtol, needed_atol, needed_ulps, .. }) = comparison.finite {
        if comparison.rule.tolerance.ulps > 0 {
            choices.push(format!("ulps = {}", (needed_ulps / scale).ceil()));
        }
        for (name, needed) in [("atol", needed_atol), ("rtol", needed_rtol)] {
            let limit = rounded_up(needed / scale);
            choices.extend(limit.is_finite().then(|| format!("{name} = {limit:?}")));
        }
    }
    let choices = choices.join(" or ");
    match comparison.both_nan {
        _ if comparison.never_close > 0 || (comparison.finite.is_some() && choices.is_empty()) => {
            "no tolerance would pass".into()
        }
        0 => format!("it would pass with {choices}"),
        _ if choices.is_empty() => "it would pass with equal_nan = true".into(),
        _ => format!("it would pass with equal_nan = true, and {choices}"),
    }
}

/// Formats a number with three significant digits.
pub fn rounded(number: f64) -> String {
    significant(number, 3)
}

fn significant(number: f64, digits: usize) -> String {
    let text = format!("{:?}", round(number, digits));
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}

fn round(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().expect("Rust reads the floats that it writes")
}

/// Returns the smallest number with two significant digits that is greater than `number`.
fn rounded_up(number: f64) -> f64 {
    let candidates =
        (0..=10).map(|percent| round(number.next_up() * (1.0 + f64::from(percent) / 100.0), 2));
    candidates.into_iter().find(|&candidate| candidate > number).unwrap_or(f64::INFINITY)
}
