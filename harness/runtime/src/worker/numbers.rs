//! The worker's side of `seed`, `assert_close!` and `#[agree]`.

use std::panic::Location;
use std::path::PathBuf;

use super::context::{self, current};
use crate::model::{Failure, Margin, Outcome, Seed, Sibling, TestIndex, Tolerance, Values};
use crate::protocol::{Call, End, Report};
use crate::registry::{Attr, TESTS};

/// The running test's seed and tolerance settings, and the numeric results collected so far.
pub(super) struct NumericState {
    run_seed: u64,
    case_length: usize,
    /// The test's seed, once the test has asked for it.
    seed: Option<Seed>,
    tolerance_scale: f64,
    siblings: Vec<Sibling>,
    pub(super) margins: Vec<Margin>,
    /// The source location of each entry in `margins`.
    locations: Vec<&'static Location<'static>>,
    /// Why the values that the body has returned cannot be used.
    pub(super) refusal: Option<String>,
}

impl NumericState {
    pub(super) fn new(call: &Call) -> Self {
        Self {
            run_seed: call.run_seed,
            case_length: call.case_length,
            seed: None,
            tolerance_scale: call.tolerance_scale,
            siblings: if call.siblings.is_empty() { Vec::new() } else { call.siblings.clone() },
            margins: Vec::new(),
            locations: Vec::new(),
            refusal: None,
        }
    }
}

/// Returns the running test's seed. Returns `None` outside a test, where no failure would record
/// the seed and no rerun could reproduce it.
pub fn seed() -> Option<u64> {
    let mut test = current();
    let context = test.as_mut()?;
    let NumericState { run_seed, case_length, seed, .. } = context.numbers;
    if seed.is_none() {
        // Report at once, since the test may crash before it ends.
        context.report(Report::Seeded);
    }
    let make = || Seed::new(run_seed, &context.name[..case_length]);
    Some(context.numbers.seed.get_or_insert_with(make).value)
}

pub fn tolerance_scale() -> f64 {
    current().as_ref().map_or(1.0, |context| context.numbers.tolerance_scale)
}

/// Keeps, for each `assert_close!`, the call that has used the most of its tolerance.
pub fn note_margin(at: &'static Location, tolerance: Tolerance, is_loosened: bool, used: f64) {
    let mut test = current();
    let Some(context) = test.as_mut() else { return };
    let NumericState { margins, locations, .. } = &mut context.numbers;
    let margin = || Margin { place: at.to_string(), tolerance, is_loosened, used };
    match locations.iter().position(|&known| known == at) {
        Some(position) if used > margins[position].used => margins[position] = margin(),
        Some(_) => {}
        None => {
            locations.push(at);
            margins.push(margin());
        }
    }
}

/// Where to write the values that an `#[agree]` body has returned.
pub struct Destination {
    pub file: PathBuf,
    pub rank: Option<u32>,
    /// Under `--repeat`, the values from the instance's first run.
    pub first: Option<Values>,
}

/// Returns where to write the running test's values, or `None` if nothing would compare them:
/// without a supervisor, and in a forked child.
pub fn destination() -> Option<std::io::Result<Destination>> {
    let first = {
        let test = current();
        let context = test.as_ref().filter(|context| context.link.has_supervisor())?;
        let earlier = context.numbers.siblings.first().and_then(|it| it.returned.as_ref());
        earlier.and_then(|returned| returned.values.first()).cloned()
    };
    let rank = context::briefing().rank.map(|rank| rank.number);
    let file = context::scratch().map(|it| it.join(format!("values-{}", rank.unwrap_or(0))));
    Some(file.map(|file| Destination { file, rank, first }))
}

/// Reports the body's values to the supervisor. `None` means that they agree with the first run's.
pub fn report_values(values: Option<Values>) {
    context::report(values.map_or(Report::SameValues, |values| Report::Values(Box::new(values))));
}

/// Fails the test in a way that no `xfail` excuses.
pub fn refuse_values(why: String) {
    current().iter_mut().for_each(|context| context.numbers.refusal = Some(why.clone()));
}

/// Runs the body of an `::agreement` instance, which compares its siblings' values.
pub(super) fn run_agreement(test: TestIndex) -> End {
    let judge = TESTS[test].attrs.iter().find_map(|attr| match attr {
        Attr::Agree(judge) => Some(judge),
        _ => None,
    });
    let siblings = current().as_mut().map(|it| std::mem::take(&mut it.numbers.siblings));
    let judge = judge.expect("only a test with `#[agree]` has an agreement");
    context::begin();
    match judge(&siblings.unwrap_or_default()) {
        Outcome::Passed => End::Returned,
        Outcome::Failed { cause: Failure::Assert, note } => End::Erred(note),
        Outcome::Failed { note, .. } => End::Refused(note.unwrap_or_default()),
        Outcome::Skipped { reason, .. } | Outcome::Xfailed { reason } => {
            context::record_skip(reason);
            End::Skipped
        }
    }
}
