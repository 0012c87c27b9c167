//! Checks `report --format xfail` on generated suites. One run produces the file of known failures.
//! A second run with the same failures must be excused by it, and a third with other failures must
//! not.

use std::fs;

use proptest::prelude::*;
use support::script::{Act, Attr};

use crate::case::{self, Case, Step};
use crate::drive::{Driver, Programs};
use crate::model::{KnownFailures, ensure};

/// Generates cases in which each instance does the same in every run, and cannot affect another
/// instance's verdict.
pub(crate) fn cases() -> impl Strategy<Value = Case> {
    case::cases().prop_map(|mut case| {
        let is_plain = |attr: &Attr| {
            !matches!(attr, Attr::Xfail(_) | Attr::DependsOn(_) | Attr::Retries(_) | Attr::Isolated)
        };
        for test in &mut case.suite.tests {
            test.attrs.retain(is_plain);
            test.attempts.truncate(1);
            if let (
                act @ (Act::Leave(_) | Act::SkipUnderLock | Act::FailAtExit | Act::Rebuild),
                _,
            ) = &mut test.attempts[0]
            {
                *act = Act::Panic;
            }
        }
        for foreign in case.workspace.iter_mut().flatten() {
            foreign.attrs.retain(is_plain);
            foreign.scripts.iter_mut().for_each(|script| script.truncate(1));
        }
        (case.suite.set_up_faults, case.suite.has_sick_gpu) = (Vec::new(), false);
        Case { gpus: case.gpus.min(1), steps: vec![Step(Vec::new())], ..case }
    })
}

pub(crate) fn check(case: &Case, programs: &Programs, timeout_scale: u32) -> Result<(), String> {
    let (driver, step) = (Driver::new(case, programs, timeout_scale), &case.steps[0]);
    let (sandbox, run) = (&driver.sandbox, || driver.run(&mut driver.command(step)));
    let write_file = || {
        let file = driver.report("--format xfail").stdout;
        fs::remove_dir_all(sandbox.path("out")).and(fs::create_dir(sandbox.path("out"))).unwrap();
        sandbox.write("known.toml", &file);
        file
    };
    let known = KnownFailures::from_run(case, step, &run()?);
    let file = write_file();
    known.check_file(&file)?;
    known.check_repeated(&run()?).map_err(|why| format!("{why}\n{file}"))?;
    ensure!(write_file() == file, "the second file is not the first:\n{file}");

    // Make each body fail in another way, or pass.
    let other = |act| match act {
        Act::Panic | Act::FailSubtest | Act::PassOnThreadPanic | Act::Exit | Act::Hang => {
            Act::Crash
        }
        Act::Crash | Act::CrashInThread | Act::PanicKnown | Act::ThreadPanicThenPanicKnown => {
            Act::Exit
        }
        _ => Act::Pass,
    };
    let mut suite = case.suite.clone();
    for test in &mut suite.tests {
        let has_wanted_panic = test.has(Attr::ShouldPanic) || test.has(Attr::ShouldPanicWithBug);
        let (act, hook) = &mut test.attempts[0];
        *act = if has_wanted_panic && other(*act) == Act::Pass { Act::Crash } else { other(*act) };
        *hook = hook.map(|_| support::script::Hook::CallTest);
    }
    sandbox.write("suite.json", serde_json::to_string(&suite).unwrap());
    for foreign in case.foreign() {
        for (id, script) in foreign.harness.ids().zip(&foreign.scripts) {
            sandbox.write(&id, format!("{:?}", other(script[0])));
        }
    }
    known.check_changed(&run()?).map_err(|why| format!("{why}\n{file}"))
}
