//! One test binary in a run.

use std::sync::Arc;

use super::{Helper, Launch};
use crate::model::Manifest;
use crate::options::{Action, BinaryOptions, Options, Output, PROGRAM};

pub(crate) struct Suite {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) options: BinaryOptions,
    /// Starts a worker in the suite's environment.
    pub(crate) launch: Launch,
}

impl Suite {
    /// Also lists the cases that only the user's code can.
    pub(crate) fn new(
        mut manifest: Manifest,
        options: BinaryOptions,
        launch: Launch,
        run: &Options,
    ) -> Self {
        let mut launch = launch.with_env(&run.run.harness_env).with_env(&options.env);
        launch.env.extend([(PROGRAM, manifest.binary.program.to_str())]);
        launch.build = Some(manifest.build);
        if run.action != Action::ShowConfig {
            Helper::new(launch.clone(), options.limits.scale).list_cases(&mut manifest);
        }
        launch.capture = run.run.output != Output::Inherited && !options.is_live;
        Self { manifest: Arc::new(manifest), options, launch }
    }

    /// Its output is shown only if it fails.
    pub(crate) fn helper(&self) -> Helper {
        Helper::new(Launch { capture: true, ..self.launch.clone() }, self.options.limits.scale)
    }
}
