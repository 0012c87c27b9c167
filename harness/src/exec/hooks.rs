//! A run's set-up and teardown. They share one helper, which lives through the run, so a server
//! that set-up starts is there for the tests.

use std::fs::File;
use std::io;
use std::time::Duration;

use super::connection::{Connection, lifeline};
use super::helper::{Helper, with_output};
use crate::environment::{self, Changes};
use crate::protocol::{Reply, Request};
use crate::registry::{Hook, SETUPS, TEARDOWNS};
use crate::settings::Settings;
use crate::sys::{self, Signals};

pub(crate) struct Hooks {
    helper: Helper,
    limit: Option<Duration>,
    /// The helper's lifeline, if an earlier image of this process made it.
    lifeline: Option<File>,
}

/// The positions of `hooks`, in the order of the source.
pub(super) fn in_order(hooks: &[Hook]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..hooks.len()).collect();
    order.sort_unstable_by_key(|&position| hooks[position].place);
    order
}

impl Hooks {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut helper = Helper::new(settings);
        helper.capture = super::Launcher::captures(settings);
        Self { helper, limit: settings.timeout(None), lifeline: None }
    }

    /// Keeps the helper's pipes open across an `exec`, and gives the tokens for [`Self::take_over`].
    pub(crate) fn hand_over(&self) -> io::Result<Vec<String>> {
        let Some(pipes) = self.helper.connection.as_ref().and_then(Connection::handles) else {
            return Ok(Vec::new());
        };
        let lifeline = match &self.lifeline {
            Some(file) => sys::handle(file),
            None => sys::handle(&lifeline()?.1),
        };
        let keep = |handle| sys::keep_across_exec(handle, true).map(|()| sys::token(handle));
        [lifeline].into_iter().chain(pipes).map(keep).collect()
    }

    pub(crate) fn take_over(&mut self, tokens: &[String]) -> io::Result<()> {
        let files = tokens.iter().map(|token| sys::adopt(token)).collect::<io::Result<Vec<_>>>()?;
        let mut files = files.into_iter();
        self.lifeline = files.next();
        self.helper.connection = Connection::adopt(files);
        Ok(())
    }

    /// Stops at the first failure. `exports` gets the variables for the tests.
    pub(crate) fn set_up(
        &mut self,
        signals: &Signals,
        exports: &mut Changes,
    ) -> Result<(), String> {
        for position in in_order(&SETUPS) {
            self.call(&Request::Setup(position), signals, exports)
                .map_err(|cause| failure("set-up", &SETUPS[position], &cause))?;
        }
        Ok(())
    }

    /// Call this before the tests run, during which nobody reads the helper's output.
    pub(crate) fn leave_running(&mut self) -> io::Result<()> {
        self.helper.connection.as_mut().map_or(Ok(()), |connection| connection.ignore_output())
    }

    /// Runs every teardown, last first, and gives their failures.
    pub(crate) fn tear_down(mut self, signals: &Signals, exports: &Changes) -> Vec<String> {
        self.helper.env.extend(exports.iter());
        let run = |position: usize| {
            let result = self.call(&Request::Teardown(position), signals, &mut Changes::default());
            result.err().map(|cause| failure("teardown", &TEARDOWNS[position], &cause))
        };
        in_order(&TEARDOWNS).into_iter().rev().filter_map(run).collect()
    }

    fn call(
        &mut self,
        request: &Request,
        signals: &Signals,
        exports: &mut Changes,
    ) -> Result<(), String> {
        let (Reply::Hooked(result), output) =
            self.helper.call(request, self.limit, Some(signals))?
        else {
            unreachable!("a hook is answered with its result");
        };
        for (name, value) in result.map_err(|error| with_output(error, &output))? {
            if !environment::is_valid(&name, &value) {
                return Err(format!("it exports {name:?}, which the environment cannot hold"));
            }
            exports.set(&name, value);
        }
        Ok(())
    }
}

pub(super) fn failure(kind: &str, hook: &Hook, cause: &str) -> String {
    format!("the run's {kind} `{}` at {} failed: {cause}", hook.name, hook.place)
}
