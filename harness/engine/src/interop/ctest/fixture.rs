//! Set-up and teardown hooks under CTest, where each test is a separate hwtest run. The hooks
//! become the setup and cleanup entries of a CTest fixture, and the environment variables that they
//! export reach the tests through a state file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::environment::Changes;
use crate::model::{Hook, Manifest, Stage};
use crate::options::Fixture;
use crate::supervise::{HookError, HookFailure, InProcess};
use crate::{json, text};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}", Vec::from_iter(.0.iter().map(ToString::to_string)).join("\n"))]
    Hooks(Vec<HookError>),
    #[error(transparent)]
    Host(#[from] io::Error),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot read {}, which CTest's set-up entry should have written: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
}

/// Runs the set-up or the teardown hooks, as `role` says. They run in the host process and not in a
/// worker, so that the servers they start outlive this CTest entry.
pub(crate) fn run(
    role: Fixture,
    state: &Path,
    manifest: &Manifest,
    mut env: Changes,
    host: &mut InProcess,
) -> Result<(), Error> {
    if role == Fixture::Cleanup {
        // There is no file if the set-up failed.
        env.extend(exports(state).unwrap_or_default().iter());
        let _ = fs::remove_file(state);
    }
    let mut run_hook = host.hook_runner(env)?;
    let mut call = |stage, (position, hook): (usize, &Hook)| {
        run_hook(stage, position).map_err(|cause| {
            let failure = Box::new(HookFailure::Returned { cause, output: String::new() });
            HookError { stage, hook: hook.clone(), failure }
        })
    };
    if role == Fixture::Cleanup {
        let hooks = manifest.teardowns.iter().enumerate().rev();
        let failures = Vec::from_iter(hooks.filter_map(|hook| call(Stage::Teardown, hook).err()));
        return if failures.is_empty() { Ok(()) } else { Err(Error::Hooks(failures)) };
    }
    let mut exports = Changes::default();
    for hook in manifest.setups.iter().enumerate() {
        exports.extend(call(Stage::Setup, hook).map_err(|error| Error::Hooks(vec![error]))?.iter());
    }
    json::text(&exports)
        .and_then(|json| text::write_atomically(state, json.as_bytes()))
        .map_err(|cause| Error::Write { path: state.into(), cause })
}

/// Reads the environment variables that the set-up entry saved in the state file.
pub(super) fn exports(state: &Path) -> Result<Changes, Error> {
    json::read(state).map_err(|cause| Error::Read { path: state.into(), cause })
}
