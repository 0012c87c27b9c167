//! The run's hooks under CTest, where each test is a run of its own. There set-up and teardown are
//! the entries of a fixture, and the exported variables pass through a file.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use super::hooks::{failure, in_order};
use crate::cli::Fixture;
use crate::environment::Changes;
use crate::registry::{Hook, SETUPS, TEARDOWNS};
use crate::settings::Settings;
use crate::{json, sys, text, worker};

/// The hooks run in this process, so that what they start outlives it.
pub(crate) fn play(role: Fixture, state: &Path, settings: &Settings) -> Result<(), String> {
    let earlier = if role == Fixture::Cleanup {
        exports(state).unwrap_or_default()
    } else {
        Changes::default()
    };
    for (name, value) in settings.config.environment().iter().chain(earlier.iter()) {
        sys::set_variable(name.as_ref(), value.map(OsStr::new));
    }
    let run =
        |kind, hook: &Hook| worker::run_hook(hook).map_err(|cause| failure(kind, hook, &cause));
    if role == Fixture::Cleanup {
        // There is none if the set-up failed.
        let _ = fs::remove_file(state);
        let results = in_order(&TEARDOWNS).into_iter().rev().map(|i| run("teardown", TEARDOWNS[i]));
        let failures: Vec<String> = results.filter_map(Result::err).collect();
        return if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) };
    }
    let mut exports = Changes::default();
    for position in in_order(&SETUPS) {
        run("set-up", SETUPS[position])?
            .into_iter()
            .for_each(|(name, value)| exports.set(&name, value));
    }
    json::text(&exports)
        .and_then(|json| text::write_atomically(state, json.as_bytes()))
        .map_err(|error| format!("cannot write {}: {error}", state.display()))
}

pub(super) fn exports(state: &Path) -> Result<Changes, String> {
    json::read(state)
        .map_err(|error| format!("the set-up entry has not left {}: {error}", state.display()))
}
