//! One test binary in a run: its manifest, its options, and how to start its workers.

use std::sync::Arc;

use super::{Helper, Launch, Prober};
use crate::model::{Binary, Manifest, TestSource};
use crate::options::{Action, BinaryOptions, Options, OutputMode, PROGRAM};
use crate::package;

pub struct Suite {
    pub manifest: Arc<Manifest>,
    pub options: BinaryOptions,
    /// How to start a worker in the suite's environment.
    pub launch: Launch,
}

impl Suite {
    /// Prepares the binary's launch for this run. Also starts a helper process if some tests have
    /// cases that only the user's code can list.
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
        launch.capture = run.run.output != OutputMode::Inherited && !options.is_live;
        Self { manifest: Arc::new(manifest), options, launch }
    }

    /// Adds to `launch` the environment that only a process that runs tests needs.
    pub(super) fn for_tests(&self, mut launch: Launch) -> Launch {
        // This variable makes rustdoc's runner start the program again for each doctest. A doctest
        // must not inherit the variable, and the runner removes it. Under an emulator the command
        // has several words, so doctests share a process, as they do under libtest.
        if let (TestSource::Rustdoc, [program]) =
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

/// Sets environment variables that make known libraries behave in a worker as they do under
/// libtest. A value that the user has set is kept.
fn adapt_libraries(launch: &mut Launch, binary: &Binary, run: &Options) {
    // Python buffers output to a pipe, and an embedded interpreter is never shut down, so it would
    // never flush.
    if launch.lookup("PYTHONUNBUFFERED").is_none() {
        launch.env.set("PYTHONUNBUFFERED", "1");
    }
    // Without this id, insta treats each process as a separate run, and keeps only the last run's
    // pending snapshots. Other code reads the variable as a sign of nextest, so set it only for
    // workspaces that use insta.
    if launch.lookup("NEXTEST_RUN_ID").is_none() && package::workspace_has(binary, "insta") {
        launch.env.set("NEXTEST_RUN_ID", &*run.report.identity.attempt);
    }
}
