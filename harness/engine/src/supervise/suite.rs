//! One test binary in a run.

use std::sync::Arc;

use super::{Helper, Launch, Prober};
use crate::model::{Binary, Manifest, Source};
use crate::options::{Action, BinaryOptions, Options, Output, PROGRAM};
use crate::package;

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
        if run.action == Action::Run {
            adapt_libraries(&mut launch, &manifest.binary, run);
        }
        launch.build = Some(manifest.build);
        if run.action != Action::ShowConfig {
            Helper::new(launch.clone(), options.limits.scale).list_cases(&mut manifest);
        }
        launch.capture = run.run.output != Output::Inherited && !options.is_live;
        Self { manifest: Arc::new(manifest), options, launch }
    }

    /// Starts a process that runs tests.
    pub(super) fn for_tests(&self, mut launch: Launch) -> Launch {
        // With this, rustdoc's runner starts the program again for each doctest. A doctest must not inherit it, and the
        // runner removes it. As under libtest, doctests share a process where an emulator hosts it.
        if let (Source::Rustdoc, [program]) =
            (&self.manifest.binary.source, &*launch.program.command())
        {
            launch.env.extend([("RUSTDOC_DOCTEST_BIN_PATH", program.to_str())]);
        }
        launch
    }

    pub(crate) fn prober(&self) -> Prober {
        Prober::new(&self.launch, &self.manifest.probes, self.options.limits.scale)
    }
}

/// Sets the variables with which libraries do in a worker what they do under libtest. The user's own values stay.
fn adapt_libraries(launch: &mut Launch, binary: &Binary, run: &Options) {
    // Python holds back what it prints to a pipe, and nothing ends an embedded one in order.
    if launch.lookup("PYTHONUNBUFFERED").is_none() {
        launch.env.set("PYTHONUNBUFFERED", "1");
    }
    // Without this id, insta takes each process for a run, and keeps only the last run's pending snapshots. Other
    // code takes the variable as a sign of nextest, so it is not set for all.
    if launch.lookup("NEXTEST_RUN_ID").is_none() && package::workspace_has(binary, "insta") {
        launch.env.set("NEXTEST_RUN_ID", &*run.report.identity.attempt);
    }
}
