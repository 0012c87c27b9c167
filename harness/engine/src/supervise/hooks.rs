//! Runs one binary's set-up and teardown hooks. They share one helper process that lives for the
//! whole run, so a server that a set-up starts stays available to the tests.

use std::io::PipeReader;
use std::time::Duration;

use super::helper::{self, with_output};
use super::worker::EXIT_LIMIT;
use super::{Helper, Suite};
use crate::environment::Changes;
use crate::model::{BinaryId, Hook, Manifest, Stage};
use crate::protocol::{Reply, Request};
use crate::sys::{self, Signals};

/// The time limit of each teardown once the run has been told to stop.
const LIMIT_WHEN_STOPPED: Duration = Duration::from_secs(30);

pub(crate) struct Hooks<'a> {
    pub binary: BinaryId,
    manifest: &'a Manifest,
    helper: Helper,
    limit: Option<Duration>,
    needs_teardown: bool,
    exports: Changes,
}

#[derive(Debug, thiserror::Error)]
#[error("the run's {stage} `{}` at {} failed: {failure}", hook.name, hook.place)]
pub(crate) struct HookError {
    pub stage: Stage,
    pub(crate) hook: Hook,
    pub failure: Box<HookFailure>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HookFailure {
    #[error("{}", with_output(cause, output))]
    Returned { cause: String, output: String },
    #[error(transparent)]
    Helper(#[from] helper::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Hook(#[from] HookError),
    #[error("the run's set-up did not last through the tests: {0}")]
    Died(helper::Error),
    #[error("after the run's teardown, {0}")]
    Exit(helper::Error),
}

impl<'a> Hooks<'a> {
    /// Returns the binary's hooks, or `None` if it has no set-up and no teardown.
    pub(crate) fn of(
        binary: BinaryId,
        Suite { manifest, options, launch }: &'a Suite,
    ) -> Option<Self> {
        (!manifest.setups.is_empty() || !manifest.teardowns.is_empty()).then(|| Self {
            binary,
            manifest,
            helper: Helper::new(launch.clone(), options.limits.scale),
            limit: options.limits.of(None),
            needs_teardown: false,
            exports: Changes::default(),
        })
    }

    /// Runs the set-ups in order, and stops at the first failure. Returns the environment variables
    /// that they export to the tests.
    pub(crate) fn set_up(&mut self, signals: &Signals) -> Result<Changes, HookError> {
        self.needs_teardown = true;
        for position in 0..self.manifest.setups.len() {
            let exports = self.call(Stage::Setup, position, signals)?;
            self.exports.extend(exports.iter());
        }
        Ok(self.exports.clone())
    }

    pub(super) fn pipes(&self) -> [Option<&PipeReader>; 2] {
        self.helper.pipes()
    }

    /// Drains the helper's output. Returns an error, only once, if the helper process has died.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        self.helper.poll().map(drop).map_err(Error::Died)
    }

    /// Runs every teardown in reverse order, and returns the failures. If the set-up's process has
    /// died, a new process runs them, with the exported variables.
    pub(crate) fn tear_down(mut self, signals: &Signals) -> Vec<Error> {
        let mut errors = Vec::from_iter(self.check().err());
        if self.needs_teardown {
            self.helper.launch.env.extend(self.exports.iter());
            self.helper.grace = (!sys::is_stopped()).then_some(LIMIT_WHEN_STOPPED);
            for position in (0..self.manifest.teardowns.len()).rev() {
                if sys::is_stopped() {
                    self.limit = Some(self.limit.unwrap_or(Duration::MAX).min(LIMIT_WHEN_STOPPED));
                }
                errors.extend(self.call(Stage::Teardown, position, signals).err().map(Error::Hook));
            }
        }
        errors.extend(self.helper.dismiss(EXIT_LIMIT, Some(signals)).err().map(Error::Exit));
        errors
    }

    fn call(
        &mut self,
        stage: Stage,
        position: usize,
        signals: &Signals,
    ) -> Result<Changes, HookError> {
        let failure =
            match self.helper.call(&Request::Hook(stage, position), self.limit, Some(signals)) {
                Ok(Reply::Hooked(Ok(exports))) => return Ok(exports),
                Ok(Reply::Hooked(Err(cause))) => {
                    HookFailure::Returned { cause, output: self.helper.output.take() }
                }
                Ok(_) => self.helper.wrong_reply().into(),
                Err(error) => error.into(),
            };
        let hooks = match stage {
            Stage::Setup => &self.manifest.setups,
            Stage::Teardown => &self.manifest.teardowns,
        };
        Err(HookError { stage, hook: hooks[position].clone(), failure: Box::new(failure) })
    }
}
