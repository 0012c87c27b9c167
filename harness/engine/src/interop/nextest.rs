//! cargo-nextest, which lists the tests and then starts a run for each.

use crate::environment::{setting, variable};
use crate::model::{Instance, Outcome, Skip};
use crate::options::{Denied, HELD_LOCKS};
use crate::plan::{Plan, Planned};

/// A run that one of its tests starts has its variables too, but is not its run.
pub(super) fn is_running() -> bool {
    setting("NEXTEST").is_some() && variable(HELD_LOCKS).is_none()
}

pub(super) fn run_id() -> Option<String> {
    setting("NEXTEST_RUN_ID")
}

/// nextest has no skips, but takes the tests that it is told are ignored for skipped. A skip that is
/// denied must reach it as a test, and fail. An agreement with fewer than two siblings to run is bound to skip too.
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
