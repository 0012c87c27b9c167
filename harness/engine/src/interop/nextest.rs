//! Support for cargo-nextest, which lists the tests and then starts the binary once per test.

use crate::environment::{setting, variable};
use crate::model::{Instance, Outcome, Skip};
use crate::options::{Denied, HELD_LOCKS};
use crate::plan::{Plan, Planned};

/// Returns whether nextest started this run. A nested run, started by a test, inherits nextest's
/// variables but does not count.
pub(super) fn is_running() -> bool {
    setting("NEXTEST").is_some() && variable(HELD_LOCKS).is_none()
}

pub(super) fn run_id() -> Option<String> {
    setting("NEXTEST_RUN_ID")
}

/// Returns the tests to list as ignored, which is the only way to make nextest report a skip.
///
/// A skip that `--deny skipped` forbids is not listed, so that nextest runs the test and it fails.
/// An agreement with fewer than two instances to compare is certain to skip, and is treated alike.
pub fn ignored<'a>(plan: &'a Plan, deny: &[Denied]) -> Vec<&'a Instance> {
    let is_skip = |planned: &Planned| match planned {
        Planned::Settled(Outcome::Skipped { cause, .. }) => {
            *cause != Skip::Unable || !deny.contains(&Denied::Skipped)
        }
        _ => false,
    };
    let is_idle_agreement = |job| {
        let running = plan.selection.dependencies(job).filter(|&it| !is_skip(&plan.jobs[it]));
        plan.selection.instances[job].is_agreement()
            && running.count() < 2
            && !deny.contains(&Denied::Skipped)
    };
    let skips =
        plan.jobs.entries().filter(|&(job, planned)| is_skip(planned) || is_idle_agreement(job));
    skips.map(|(job, _)| &*plan.selection.instances[job]).collect()
}
