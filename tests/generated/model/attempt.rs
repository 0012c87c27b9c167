//! The verdict on one attempt, and the result of all attempts at one instance in one run.

use support::script::{Act, Attr, Hook, Late, Xfail, is_first_device};

use super::Instance;
use crate::case::{Harness, find};
use crate::evidence::{Deeds, Verdict};

/// What a run has settled for one instance.
pub(super) struct Terms<'a> {
    pub(super) instance: &'a Instance,
    pub(super) retries: u32,
    pub(super) repeats: u32,
    /// The exit of its process is a part of its result.
    pub(super) has_own_process: bool,
}

/// One way to read an instance's attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Reading {
    /// Absent before the first attempt that counts.
    pub(super) verdict: Option<Verdict>,
    pub(super) is_flaky: bool,
    /// No further attempt is due.
    pub(super) is_complete: bool,
}

impl Deeds {
    pub(super) fn is_on_first_device(&self) -> bool {
        self.devices.iter().any(|id| is_first_device(id))
    }

    pub(super) fn was_ended_by_leftover(&self) -> bool {
        self.leftovers.iter().any(|late| matches!(late, Late::Crash | Late::Exit))
    }

    /// Its process does not live to run another test.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self.body, Some(Act::Crash | Act::CrashInThread | Act::Exit | Act::Hang))
            || matches!(self.hook, Some(Hook::CrashBefore | Hook::CrashAfter | Hook::HangAfter))
            || self.was_ended_by_leftover()
    }

    fn has_hook_fault(&self) -> bool {
        !matches!(self.hook, None | Some(Hook::CallTest | Hook::SkipBefore | Hook::SkipAfter))
    }
}

impl Terms<'_> {
    /// What the attempt deserves for its own deeds. A leftover thread's are no part of that.
    pub(super) fn verdict(&self, deeds: &Deeds) -> Verdict {
        let exit_fails_it = deeds.exit_failed && self.has_own_process;
        // The time limit ends the wrapper too, before it starts its command again.
        let is_refused = self.instance.test.has(Attr::WrapTwice) && deeds.body != Some(Act::Hang);
        if deeds.has_hook_fault() || exit_fails_it || is_refused {
            return Verdict::Fail;
        }
        let act = match (deeds.hook, deeds.body) {
            (Some(Hook::SkipBefore), _) => return Verdict::Skip,
            (_, None) => return Verdict::Fail,
            (_, Some(Act::ReturnUnfit)) if self.instance.test.has(Attr::Agree) => {
                return Verdict::Fail;
            }
            (_, Some(act)) => act,
        };
        let verdict = match self.with_xfail(self.of_body(act), act, deeds) {
            Verdict::Pass if deeds.hook == Some(Hook::SkipAfter) => Verdict::Skip,
            verdict => verdict,
        };
        // Only a pass excuses a panic in another thread, unless the body has made it its own.
        let thread_has_panicked = matches!(
            act,
            Act::IgnoreThreadPanic | Act::ThreadPanicThenPanicKnown | Act::ThreadPanicThenSkip
        );
        if thread_has_panicked && verdict != Verdict::Pass { Verdict::Fail } else { verdict }
    }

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
            // A program that has no tests to report on is judged by its exit code.
            Act::Exit => self.instance.harness == Some(Harness::Opaque),
            Act::Err | Act::FailSubtest | Act::Crash | Act::CrashInThread | Act::Hang => false,
            Act::PanicKnown | Act::ThreadPanicThenPanicKnown => expects_any || expects_bug,
            Act::Panic | Act::PassOnThreadPanic | Act::MeetPoison => expects_any,
            _ => !expects_any && !expects_bug,
        };
        if passes { Verdict::Pass } else { Verdict::Fail }
    }

    fn with_xfail(&self, verdict: Verdict, act: Act, deeds: &Deeds) -> Verdict {
        let is_on_first_gpu = deeds.is_on_first_device();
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

    /// Whether hwtest may take the attempt for disturbed, and make it again.
    pub(super) fn may_be_void(&self, deeds: &Deeds) -> bool {
        // A leftover's skip, or its words in the output, can make a fault of the body look like none.
        let is_blurred = !deeds.has_hook_fault()
            && (deeds.leftovers.contains(&Late::Skip)
                || self.instance.test.has(Attr::Xfail(Xfail::Known)));
        // So can a lock that an earlier test's skip has poisoned.
        let is_excused = match self.verdict(deeds) {
            Verdict::Pass => [Attr::ShouldPanic, Attr::ShouldPanicWithBug]
                .iter()
                .any(|&it| self.instance.test.has(it)),
            verdict => verdict == Verdict::Xfail,
        };
        (deeds.follows_skip && is_excused)
            || (!deeds.leftovers.is_empty() && (self.verdict(deeds) != Verdict::Fail || is_blurred))
    }

    /// All readings that account for every attempt. There is none if the instance has run too often.
    pub(super) fn readings(&self, attempts: &[Deeds]) -> Vec<Reading> {
        let mut counted = vec![Vec::new()];
        let can_count =
            |deeds: &&Deeds| !deeds.was_ended_by_leftover() && deeds.body != Some(Act::MeetPoison);
        for deeds in attempts.iter().filter(can_count) {
            let without = if self.may_be_void(deeds) { counted.clone() } else { Vec::new() };
            counted.iter_mut().for_each(|attempts| attempts.push(deeds));
            counted.extend(without);
        }
        counted.iter().filter_map(|attempts| self.read(attempts)).collect()
    }

    fn read(&self, attempts: &[&Deeds]) -> Option<Reading> {
        let (mut reading, mut passes, mut failures) = (Reading::default(), 0, Vec::new());
        for &deeds in attempts {
            if reading.is_complete {
                return None;
            }
            let verdict = self.verdict(deeds);
            passes += u32::from(verdict == Verdict::Pass);
            failures.extend((verdict == Verdict::Fail).then_some(&deeds.devices));
            let is_complete = match verdict {
                Verdict::Pass => passes == self.repeats,
                Verdict::Fail => failures.len() as u32 > self.retries,
                Verdict::Xfail | Verdict::Skip => true,
            };
            // A skip excuses no earlier failure, and neither does an expected failure on another device.
            let verdict = match (verdict, failures.last()) {
                (Verdict::Skip, Some(_)) => Verdict::Fail,
                (Verdict::Xfail, Some(&devices)) if *devices != deeds.devices => Verdict::Fail,
                _ => verdict,
            };
            let is_flaky = verdict != Verdict::Fail && !failures.is_empty();
            reading = Reading { verdict: Some(verdict), is_flaky, is_complete };
        }
        Some(reading)
    }
}
