//! Resolves how tests run: on how many threads, with what capture, and in which environment.

use super::{OptionSources, absolute_program, is_on};
use crate::environment::{Changes, setting, variable};
use crate::options::passed_on::absolute;
use crate::options::{Error, Format, Isolation, LOCK_DIR, OutputMode, RunOptions, VENDORS};
use crate::sys::Grouping;

impl OptionSources {
    pub(super) fn run(&self, in_process: bool) -> Result<RunOptions, Error> {
        let &Self { ref flags, ref outer, mode, .. } = self;
        let threads = match self.max_threads {
            _ if in_process
                || flags.isolation == Some(Isolation::None)
                || outer.mode.is_under_nextest =>
            {
                1
            }
            Some(threads) => threads,
            None => self.threads(&Changes::default())?,
        };
        let live = flags.no_capture
            || flags.nocapture
            || is_on(&Changes::default(), "RUST_TEST_NOCAPTURE")
            || mode.is_watched();
        let temp_dir = outer.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        Ok(RunOptions {
            threads,
            in_process: in_process.then(|| mode.in_process(flags.has_own)),
            blind_tool: mode.blind_tool,
            catch: mode.catch(in_process),
            is_independent: !mode.is_child(),
            output: match self.format() {
                _ if !live => OutputMode::Captured,
                Format::Json | Format::Junit => OutputMode::Relayed,
                Format::Pretty | Format::Terse => OutputMode::Inherited,
            },
            grouping: if outer.mode.is_under_nextest { Grouping::Ours } else { Grouping::Own },

            repeats: flags.repeat.map_or(1, u32::from),
            fail_fast: flags.fail_fast,
            bisect: flags.bisect,
            keeps_directories: true,

            temp_dir: std::path::absolute(&temp_dir).unwrap_or(temp_dir),

            harness_env: self.harness_env(),
        })
    }

    /// Returns the environment changes for child processes. They remove the variables that
    /// configure only this run, and pass on those that a nested run must share.
    fn harness_env(&self) -> Changes {
        let ours = self
            .variables
            .iter()
            .map(String::as_str)
            .filter(|&name| name != "HWTEST_TIMEOUT_SCALE");
        let removed = ours.chain(self.outer.variables.iter().copied());
        let mut changes: Changes =
            removed.filter(|name| variable(name).is_some()).map(|name| (name, None)).collect();
        // Workers may run in another directory.
        for name in [LOCK_DIR, "HWTEST_SYSROOT"] {
            setting(name).into_iter().for_each(|path| changes.set(name, absolute(path.as_ref())));
        }
        if let Some(launcher) = setting("HWTEST_MPIEXEC") {
            changes.set("HWTEST_MPIEXEC", absolute_program(&launcher));
        }
        // A nested run must see the same machine, even if a file describes that machine.
        if let Some(path) = &self.flags.machine {
            changes.set("HWTEST_MACHINE", absolute(path));
        }
        if !self.flags.vendors.is_empty() {
            changes.set(VENDORS, self.flags.vendors.join(","));
        }
        changes
    }
}
