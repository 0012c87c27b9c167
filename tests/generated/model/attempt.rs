//! Models the verdict on one attempt, and the result of all attempts at one instance in one run.

use support::script::{Act, Attr, Hook, LeftoverAct, Xfail, is_first_device};

use super::Instance;
use crate::case::{Harness, find};
use crate::evidence::{LoggedAttempt, Verdict};

/// The settings by which one instance is judged in one run.
pub(super) struct InstanceRules<'a> {
    pub(super) instance: &'a Instance,
    pub(super) retries: u32,
    pub(super) repeats: u32,
    /// Whether the instance is alone in its process, so that a failure at exit is its own failure.
    pub(super) has_own_process: bool,
}

/// One result that an instance's attempts allow. There can be several, since hwtest may discard an
/// attempt that an earlier test disturbed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Interpretation {
    /// `None` if no attempt counts.
    pub(super) verdict: Option<Verdict>,
    pub(super) is_flaky: bool,
    /// Whether no further retry or repetition is due.
    pub(super) is_complete: bool,
}

impl LoggedAttempt {
    pub(super) fn is_on_first_device(&self) -> bool {
        self.devices.iter().any(|id| is_first_device(id))
    }

    pub(super) fn was_ended_by_leftover(&self) -> bool {
        self.leftovers
            .iter()
            .any(|leftover| matches!(leftover, LeftoverAct::Crash | LeftoverAct::Exit))
    }

    /// Whether the attempt ended its process, by a crash, an exit or a timeout.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self.body, Some(Act::Crash | Act::CrashInThread | Act::Exit | Act::Hang))
            || matches!(self.hook, Some(Hook::CrashBefore | Hook::CrashAfter | Hook::HangAfter))
            || self.was_ended_by_leftover()
    }

    fn has_hook_fault(&self) -> bool {
        !matches!(self.hook, None | Some(Hook::CallTest | Hook::SkipBefore | Hook::SkipAfter))
    }
}

impl InstanceRules<'_> {
    /// Returns the verdict for what the attempt's own body and hook did, ignoring leftover threads.
    pub(super) fn verdict(&self, logged: &LoggedAttempt) -> Verdict {
        let exit_fails_it = logged.exit_failed && self.has_own_process;
        // hwtest fails a test whose `#[wrap]` command starts it twice. If the body hangs, the
        // timeout kills that command before the second start.
        let is_refused = self.instance.test.has(Attr::WrapTwice) && logged.body != Some(Act::Hang);
        if logged.has_hook_fault() || exit_fails_it || is_refused {
            return Verdict::Fail;
        }
        let act = match (logged.hook, logged.body) {
            (Some(Hook::SkipBefore), _) => return Verdict::Skip,
            (_, None) => return Verdict::Fail,
            (_, Some(Act::ReturnUnfit)) if self.instance.test.has(Attr::Agree) => {
                return Verdict::Fail;
            }
            (_, Some(act)) => act,
        };
        let verdict = match self.with_xfail(self.of_body(act), act, logged) {
            Verdict::Pass if logged.hook == Some(Hook::SkipAfter) => Verdict::Skip,
            verdict => verdict,
        };
        // A panic in another thread fails a test that does not pass: neither a skip nor `xfail`
        // excuses it. A panic that the body passes on counts as the body's own.
        let thread_has_panicked = matches!(
            act,
            Act::IgnoreThreadPanic | Act::ThreadPanicThenPanicKnown | Act::ThreadPanicThenSkip
        );
        if thread_has_panicked && verdict != Verdict::Pass { Verdict::Fail } else { verdict }
    }

    /// Returns the verdict for the body's act, with `#[should_panic]` applied but not `xfail`.
    fn of_body(&self, act: Act) -> Verdict {
        let test = &self.instance.test;
        let (expects_any, expects_bug) =
            (test.has(Attr::ShouldPanic), test.has(Attr::ShouldPanicWithBug));
        let passes = match act {
            Act::Skip
            | Act::SkipUnderLock
            | Act::CatchPanicThenSkip
            | Act::ThreadPanicThenSkip
            | Act::SkipInThread => {
                return Verdict::Skip;
            }
            // An opaque program reports no tests, so its exit code 0 is a pass.
            Act::Exit => self.instance.harness == Some(Harness::Opaque),
            Act::Err | Act::FailSubtest | Act::Crash | Act::CrashInThread | Act::Hang => false,
            Act::PanicKnown | Act::ThreadPanicThenPanicKnown => expects_any || expects_bug,
            Act::Panic | Act::PassOnThreadPanic | Act::MeetPoison => expects_any,
            _ => !expects_any && !expects_bug,
        };
        if passes { Verdict::Pass } else { Verdict::Fail }
    }

    /// Applies the test's `xfail`, if it has one that holds here, to the body's verdict.
    fn with_xfail(&self, verdict: Verdict, act: Act, logged: &LoggedAttempt) -> Verdict {
        let is_on_first_gpu = logged.is_on_first_device();
        let xfail = find!(self.instance.test.attrs, Attr::Xfail(kind) => kind);
        match (xfail.filter(|&kind| kind != Xfail::OnFirstGpu || is_on_first_gpu), verdict) {
            (None, _) | (_, Verdict::Skip) | (Some(Xfail::MayPass), Verdict::Pass) => verdict,
            (_, Verdict::Pass) => Verdict::Fail,
            (Some(Xfail::Known), _)
                if !matches!(act, Act::PanicKnown | Act::ThreadPanicThenPanicKnown) =>
            {
                Verdict::Fail
            }
            _ => Verdict::Xfail,
        }
    }

    /// Whether hwtest may decide that an earlier test disturbed this attempt, and run it again.
    pub(super) fn may_be_discarded(&self, logged: &LoggedAttempt) -> bool {
        // A leftover thread can hide the body's failure, by skipping or by printing text that
        // `xfail` matches.
        let may_hide_failure = !logged.has_hook_fault()
            && (logged.leftovers.contains(&LeftoverAct::Skip)
                || self.instance.test.has(Attr::Xfail(Xfail::Known)));
        // After an earlier test's skip, an expected panic or failure may only be due to a poisoned
        // mutex.
        let is_excused = match self.verdict(logged) {
            Verdict::Pass => [Attr::ShouldPanic, Attr::ShouldPanicWithBug]
                .iter()
                .any(|&it| self.instance.test.has(it)),
            verdict => verdict == Verdict::Xfail,
        };
        (logged.follows_skip && is_excused)
            || (!logged.leftovers.is_empty()
                && (self.verdict(logged) != Verdict::Fail || may_hide_failure))
    }

    /// Returns every interpretation of the attempts. The list is empty if the instance has run more
    /// often than it should.
    pub(super) fn interpretations(&self, attempts: &[LoggedAttempt]) -> Vec<Interpretation> {
        let mut counted = vec![Vec::new()];
        let can_count = |logged: &&LoggedAttempt| {
            !logged.was_ended_by_leftover() && logged.body != Some(Act::MeetPoison)
        };
        for logged in attempts.iter().filter(can_count) {
            let without = if self.may_be_discarded(logged) { counted.clone() } else { Vec::new() };
            counted.iter_mut().for_each(|attempts| attempts.push(logged));
            counted.extend(without);
        }
        counted.iter().filter_map(|attempts| self.interpret(attempts)).collect()
    }

    /// Returns the result if exactly these attempts count, or `None` if one of them was not due.
    fn interpret(&self, attempts: &[&LoggedAttempt]) -> Option<Interpretation> {
        let (mut interpretation, mut passes, mut failures) =
            (Interpretation::default(), 0, Vec::new());
        for &logged in attempts {
            if interpretation.is_complete {
                return None;
            }
            let verdict = self.verdict(logged);
            passes += u32::from(verdict == Verdict::Pass);
            failures.extend((verdict == Verdict::Fail).then_some(&logged.devices));
            let is_complete = match verdict {
                Verdict::Pass => passes == self.repeats,
                Verdict::Fail => failures.len() as u32 > self.retries,
                Verdict::Xfail | Verdict::Skip => true,
            };
            // A skip excuses no earlier failure, and neither does an expected failure on another device.
            let verdict = match (verdict, failures.last()) {
                (Verdict::Skip, Some(_)) => Verdict::Fail,
                (Verdict::Xfail, Some(&devices)) if *devices != logged.devices => Verdict::Fail,
                _ => verdict,
            };
            let is_flaky = verdict != Verdict::Fail && !failures.is_empty();
            interpretation = Interpretation { verdict: Some(verdict), is_flaky, is_complete };
        }
        Some(interpretation)
    }
}
