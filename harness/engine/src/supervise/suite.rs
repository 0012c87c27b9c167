//! One test binary in a run.

use std::sync::Arc;

use super::{Helper, Launch, Prober};
use crate::model::Manifest;
use crate::options::{Action, BinaryOptions, Options, Output, PROGRAM};

pub struct Suite {
    pub manifest: Arc<Manifest>,
    pub options: BinaryOptions,
    /// Starts a worker in the suite's environment.
    pub launch: Launch,
}

impl Suite {
    /// Also lists the cases that only the user's code can.
    pub fn new(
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

    pub(crate) fn prober(&self) -> Prober {
        Prober::new(&self.launch, &self.manifest.probes, self.options.limits.scale)
    }
}
