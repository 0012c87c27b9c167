//! libtest-mimic's trials. A trial's closure is private to that crate, so each runs through its
//! runner, which reports into a file.

use std::collections::HashMap;
use std::fs;

use libtest_mimic::{Arguments, ColorSetting, Trial};

use crate::outcome::{Failure, Outcome, Skip};
use crate::plan::TrialName;

/// Named as libtest-mimic lists it.
pub(super) fn name(trial: &Trial) -> TrialName {
    let name = match trial.kind() {
        "" => trial.name().to_owned(),
        kind => format!("[{kind}] {}", trial.name()),
    };
    TrialName { name, ignored: trial.has_ignored_flag() }
}

/// The trials that this worker has made and not yet run, by test and name.
#[derive(Default)]
pub(super) struct Trials(HashMap<(usize, String), Trial>);

impl Trials {
    pub(super) fn take(
        &mut self,
        test: usize,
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

pub(super) fn run(trial: Trial) -> Outcome {
    logged(trial).unwrap_or_else(|error| {
        Outcome::failed(Failure::Harness, format!("the trial's log could not be kept: {error}"))
    })
}

fn logged(trial: Trial) -> Result<Outcome, Box<dyn std::error::Error>> {
    let log = super::context::path(crate::protocol::Ask::Scratch)?.join("trial.log");
    let heading = format!("---- {} ----\n", trial.name());
    let arguments = Arguments {
        include_ignored: true,
        test_threads: Some(1),
        color: Some(ColorSetting::Never),
        logfile: Some(log.to_string_lossy().into_owned()),
        ..Arguments::default()
    };
    let conclusion = libtest_mimic::run(&arguments, vec![trial]);
    let log = fs::read_to_string(log)?;
    let between = |start: &str, end: &str| {
        let text = log.split_once(start)?.1.rsplit_once(end)?.0.trim();
        Some(text.to_owned()).filter(|text| !text.is_empty())
    };
    Ok(if conclusion.has_failed() {
        Outcome::Failed { cause: Failure::Assert, note: between(&heading, "\nfailures:\n") }
    } else if conclusion.num_ignored > 0 {
        Outcome::Skipped {
            cause: Skip::Unable,
            reason: between("... ignored (", ")\n\ntest result: "),
        }
    } else {
        Outcome::Passed
    })
}
