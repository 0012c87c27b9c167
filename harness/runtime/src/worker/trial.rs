//! Runs libtest-mimic's trials. A trial's closure is private to that crate, so each trial goes
//! through its runner, and we read the result from the runner's log file.

use std::collections::HashMap;
use std::{fs, io};

use libtest_mimic::{Arguments, ColorSetting, Trial};

use super::context;
use crate::model::{TestIndex, TrialName};
use crate::protocol::End;

/// Returns the trial's name as libtest-mimic lists it.
pub(super) fn name(trial: &Trial) -> TrialName {
    let name = match trial.kind() {
        "" => trial.name().to_owned(),
        kind => format!("[{kind}] {}", trial.name()),
    };
    TrialName { name, ignored: trial.has_ignored_flag() }
}

/// The trials that this worker has made and not yet run, by test and name.
#[derive(Default)]
pub(super) struct Trials(HashMap<(TestIndex, String), Trial>);

impl Trials {
    /// Takes the trial `wanted` from the cache, and first calls `make` to fill the cache if needed.
    pub(super) fn take(
        &mut self,
        test: TestIndex,
        make: fn() -> Vec<Trial>,
        wanted: &TrialName,
    ) -> Option<Trial> {
        let key = (test, wanted.name.clone());
        if !self.0.contains_key(&key) {
            self.0.extend(make().into_iter().map(|trial| ((test, name(&trial).name), trial)));
        }
        self.0.remove(&key)
    }
}

pub(super) fn run(trial: Trial) -> End {
    logged(trial)
        .unwrap_or_else(|error| End::Refused(format!("the trial's log could not be kept: {error}")))
}

fn logged(trial: Trial) -> io::Result<End> {
    // Miri forbids file system access by default, so there the runner prints its report instead.
    let log = if cfg!(miri) { None } else { Some(context::scratch()?.join("trial.log")) };
    let heading = format!("---- {} ----\n", trial.name());
    let arguments = Arguments {
        include_ignored: true,
        test_threads: Some(1),
        color: Some(ColorSetting::Never),
        logfile: log.as_ref().map(|path| path.to_string_lossy().into_owned()),
        quiet: log.is_none(),
        ..Arguments::default()
    };
    context::begin();
    let conclusion = libtest_mimic::run(&arguments, vec![trial]);
    let log = log.map(fs::read_to_string).transpose()?.unwrap_or_default();
    let between = |start: &str, end: &str| {
        let text = log.split_once(start)?.1.rsplit_once(end)?.0.trim();
        Some(text.to_owned()).filter(|text| !text.is_empty())
    };
    Ok(if conclusion.has_failed() {
        // libtest-mimic catches panics, and writes "test panicked" for a payload that is not a
        // string, such as that of `skip!`.
        let note = between(&heading, "\nfailures:\n");
        if note.as_deref() == Some("test panicked") && context::has_skipped() {
            End::Skipped
        } else {
            End::Erred(note)
        }
    } else if conclusion.num_ignored > 0 {
        context::record_skip(between("... ignored (", ")\n\ntest result: "));
        End::Skipped
    } else {
        End::Returned
    })
}
