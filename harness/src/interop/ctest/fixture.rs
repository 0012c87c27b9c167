//! The run's hooks under CTest, where each test is a run of its own. There set-up and teardown are
//! the entries of a fixture, and the exported variables pass through a file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::environment::Changes;
use crate::model::{Hook, Manifest, Stage};
use crate::options::Fixture;
use crate::supervise::{HookError, HookFailure};
use crate::{json, sys, text, worker};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}", Vec::from_iter(.0.iter().map(ToString::to_string)).join("\n"))]
    Hooks(Vec<HookError>),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("the set-up entry has not left {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
}

/// The hooks run in this process, so that what they start outlives it.
pub(crate) fn run(
    role: Fixture,
    state: &Path,
    manifest: &Manifest,
    suite_env: &Changes,
) -> Result<(), Error> {
    sys::change_environment(suite_env.iter());
    match role {
        Fixture::Setup => set_up(state, &manifest.setups),
        Fixture::Cleanup => tear_down(state, &manifest.teardowns),
    }
}

pub(crate) fn exports(state: &Path) -> Result<Changes, Error> {
    json::read(state).map_err(|cause| Error::Read { path: state.into(), cause })
}

fn set_up(state: &Path, hooks: &[Hook]) -> Result<(), Error> {
    let mut exports = Changes::default();
    for position in 0..hooks.len() {
        let made =
            call(Stage::Setup, hooks, position).map_err(|error| Error::Hooks(vec![error]))?;
        exports.extend(made.iter());
    }
    json::text(&exports)
        .and_then(|json| text::write_atomically(state, json.as_bytes()))
        .map_err(|cause| Error::Write { path: state.into(), cause })
}

fn tear_down(state: &Path, hooks: &[Hook]) -> Result<(), Error> {
    // There is no file if the set-up failed.
    sys::change_environment(exports(state).unwrap_or_default().iter());
    let _ = fs::remove_file(state);
    let results = (0..hooks.len()).rev().map(|position| call(Stage::Teardown, hooks, position));
    let failures: Vec<HookError> = results.filter_map(Result::err).collect();
    if failures.is_empty() { Ok(()) } else { Err(Error::Hooks(failures)) }
}

fn call(stage: Stage, hooks: &[Hook], position: usize) -> Result<Changes, HookError> {
    worker::run_hook(stage, position).map_err(|cause| HookError {
        stage,
        hook: hooks[position].clone(),
        failure: Box::new(HookFailure::Returned { cause, output: String::new() }),
    })
}
