//! Which source wins for each option.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{
    Action, BadVariable, Color, Config, CtestOptions, Error, Flags, Format, Ignoring, Isolation,
    JobOptions, Keep, Limits, MachineOptions, Options, Outer, Output, PROGRAM, ReportOptions,
    RunOptions, Scale, SelectOptions, Single, Thresholds, number,
};
use crate::environment::{Changes, setting, variable};
use crate::model::{Binary, TargetKind, Timings};
use crate::sys::{self, Grouping};
use crate::{json, program, text};

struct Sources {
    flags: Flags,
    config: Arc<Config>,
    outer: Outer,
}

impl Options {
    /// `variables` are the names of those that stand for our flags.
    pub(crate) fn new(
        flags: Flags,
        variables: &[String],
        outer: Outer,
        binary: &Binary,
    ) -> Result<Self, Error> {
        let config = Arc::new(Config::load(flags.config.as_deref(), binary.directory.as_deref())?);
        let timed = flags.report_time || flags.ensure_time;
        let thresholds = timed.then(|| thresholds(binary.kind)).transpose()?;
        let sources = Sources { flags, config, outer };
        let run = sources.run(variables, thresholds)?;
        Ok(Self {
            action: sources.action(),
            machine: sources.machine(),
            select: sources.select()?,
            jobs: sources.jobs(&run),
            report: sources.report(&run, thresholds),
            ctest: sources.ctest(),
            run,
        })
    }
}

impl Sources {
    fn action(&self) -> Action {
        let flags = &self.flags;
        if let (Some(role), Some(state)) = (flags.ctest_fixture, &flags.ctest_state) {
            Action::CtestFixture(role, state.clone())
        } else if flags.show_config {
            Action::ShowConfig
        } else if let Some(directory) = &flags.ctest_export {
            Action::CtestExport(directory.clone())
        } else if flags.list && flags.ignored && self.outer.process_per_test {
            Action::ListSkips
        } else if flags.list {
            Action::List
        } else if flags.explain {
            Action::Explain
        } else {
            Action::Run
        }
    }

    fn machine(&self) -> MachineOptions {
        let file = self.flags.machine.clone();
        let stem = file.as_deref().and_then(Path::file_stem);
        MachineOptions {
            name: setting("HWTEST_MACHINE_NAME").or(stem.map(|stem| stem.to_string_lossy().into())),
            assigned: self.outer.devices.clone(),
            require: self.flags.require.clone(),
            file,
        }
    }

    fn select(&self) -> Result<SelectOptions, Error> {
        let Self { flags, config, outer } = self;
        check_tiers(&flags.tier, config)?;
        let seed = match flags.shuffle_seed {
            None => number("RUST_TEST_SHUFFLE_SEED", "a number")?,
            seed => seed,
        };
        let shuffles = flags.shuffle || is_on("RUST_TEST_SHUFFLE");
        Ok(SelectOptions {
            filters: [&*flags.filters, &outer.filters].concat(),
            skip: flags.skip.clone(),
            exact: flags.exact,
            patterns: flags.patterns.clone(),
            variants: flags.variant.clone(),
            tags: flags.tag.clone(),
            tiers: flags.tier.clone(),
            classes: flags.hw_classification.clone(),
            // That runner takes planned skips for ignored tests too, and those are not known yet.
            only_ignored: flags.ignored && !outer.process_per_test,
            only_failed: flags.rerun_failed,
            exclude_should_panic: flags.exclude_should_panic,
            shard: outer.shard,
            timings: flags.timings.as_deref().map(read_timings).transpose()?,
            seed: seed.or(shuffles.then(|| fastrand::u64(..))),
            lists_left_out: flags.explain || flags.report_dir.is_some(),
            config: Arc::clone(config),
        })
    }

    fn jobs(&self, run: &RunOptions) -> JobOptions {
        let Self { flags, config, .. } = self;
        let ignoring = if flags.bench && !flags.test {
            Ignoring::Tests
        } else if self.runs_ignored() && self.action() != Action::ListSkips {
            Ignoring::Nothing
        } else {
            Ignoring::Marked
        };
        JobOptions {
            ignoring,
            isolated: run.isolation == Isolation::Process,
            wrapper: run.single.map(|_| Vec::new()).or(flags.wrap.clone().map(|words| words.0)),
            limits: run.limits,
            retries: flags.retries.or(config.retries).unwrap_or(0),
            config: Arc::clone(config),
        }
    }

    fn run(
        &self,
        variables: &[String],
        thresholds: Option<Thresholds>,
    ) -> Result<RunOptions, Error> {
        let Self { flags, config, outer } = self;
        let asked = flags.isolation.or(flags.force_run_in_process.then_some(Isolation::None));
        let debugger = asked.is_none_or(|mode| mode == Isolation::None) && sys::debugger_attached();
        let single = debugger.then_some(Single::Debugger).or(outer.single);
        // A checker's report is of a whole process, so it names the guilty test only if that has its own.
        let checked = program::is_checked().then_some(Isolation::Process);
        let isolation = single.map(|_| Isolation::None).or(asked).or(checked).or(config.isolation);
        let isolation = isolation.unwrap_or(Isolation::Worker);
        let threads = match flags.test_threads {
            _ if isolation == Isolation::None || outer.process_per_test => None,
            Some(threads) => Some(threads),
            None => number("RUST_TEST_THREADS", "a number above zero")?
                .or_else(|| std::thread::available_parallelism().ok()),
        };
        let live = flags.no_capture
            || flags.nocapture
            || is_on("RUST_TEST_NOCAPTURE")
            || matches!(single, Some(Single::Debugger | Single::Child));
        let temp_dir = outer.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        Ok(RunOptions {
            threads: threads.map_or(1, NonZeroUsize::get),
            isolation,
            single,
            has_own_flags: flags.has_own,
            output: match self.format() {
                _ if !live => Output::Captured,
                Format::Json | Format::Junit => Output::Relayed,
                Format::Pretty | Format::Terse => Output::Inherited,
            },
            grouping: if outer.process_per_test { Grouping::Ours } else { Grouping::Own },
            limits: Limits {
                forced: flags.timeout.map(|limit| limit.0),
                fallback: config.timeout.map(|limit| limit.0),
                scale: flags.timeout_scale.or(config.timeout_scale).unwrap_or(Scale(1.0)),
                enforced: !debugger,
            },
            too_slow: thresholds.filter(|_| flags.ensure_time).map(|limits| limits.critical),
            repeats: flags.repeat.map_or(1, u32::from),
            fail_fast: flags.fail_fast,
            keep: flags.keep_output.or(config.keep_output).unwrap_or(Keep::Failed),
            temp_dir: std::path::absolute(&temp_dir).unwrap_or(temp_dir),
            suite_env: config.environment(),
            harness_env: self.harness_env(variables),
        })
    }

    fn harness_env(&self, variables: &[String]) -> Changes {
        let ours =
            variables.iter().map(String::as_str).filter(|&name| name != "HWTEST_TIMEOUT_SCALE");
        let removed = ours.chain(self.outer.variables.iter().copied());
        let mut changes: Changes =
            removed.filter(|name| variable(name).is_some()).map(|name| (name, None)).collect();
        changes.extend(program::path().iter().map(|path| (PROGRAM, path.to_str())));
        // A nested run is on the same machine, also where that is only a file.
        if let Some(path) = &self.flags.machine {
            changes.set("HWTEST_MACHINE", absolute(path));
        }
        changes
    }

    fn report(&self, run: &RunOptions, thresholds: Option<Thresholds>) -> ReportOptions {
        let flags = &self.flags;
        ReportOptions {
            format: self.format(),
            color: flags.color.unwrap_or(Color::Auto),
            live_output: run.output != Output::Captured,
            show_output: flags.show_output,
            // Then a test's name comes before its output, where a parent would not expect it.
            one_at_a_time: run.threads == 1 && run.single != Some(Single::Child),
            runs_ignored: self.runs_ignored(),
            thresholds,
            logfile: flags.logfile.clone(),
            report_dir: flags.report_dir.clone(),
            junit_file: self.outer.junit_file.clone(),
            deny: flags.deny.clone(),
            rerun_flags: self.words([
                ("--config", flags.config.as_deref().map(absolute)),
                ("--machine", flags.machine.as_deref().map(absolute)),
                ("--timeout", flags.timeout.map(|t| humantime::format_duration(t.0).to_string())),
                ("--timeout-scale", flags.timeout_scale.map(|scale| scale.0.to_string())),
                ("--wrap", flags.wrap.as_ref().map(ToString::to_string)),
                ("--repeat", flags.repeat.map(|count| count.to_string())),
            ]),
        }
    }

    fn ctest(&self) -> CtestOptions {
        let flags = &self.flags;
        CtestOptions {
            is_entry: flags.ctest,
            state: flags.ctest_state.clone(),
            entry_flags: self.words([
                ("--timeout", flags.timeout.map(|t| format!("{}ms", t.0.as_millis().max(1)))),
                ("--timeout-scale", flags.timeout_scale.map(|scale| scale.0.to_string())),
                ("--wrap", flags.wrap.as_ref().map(ToString::to_string)),
                ("--retries", flags.retries.map(|retries| retries.to_string())),
            ]),
        }
    }

    /// The arguments for another run: those of these flags that have a value.
    fn words<const N: usize>(&self, flags: [(&str, Option<String>); N]) -> Vec<String> {
        let given = flags.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        let ignored = self.runs_ignored().then(|| "--include-ignored".to_owned());
        ignored.into_iter().chain(given.flatten()).collect()
    }

    fn runs_ignored(&self) -> bool {
        self.flags.ignored || self.flags.include_ignored
    }

    fn format(&self) -> Format {
        self.flags.format.unwrap_or(if self.flags.quiet { Format::Terse } else { Format::Pretty })
    }
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| value != "0")
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or(path.into()).display().to_string()
}

fn check_tiers(wanted: &[String], config: &Config) -> Result<(), Error> {
    let Some(name) = wanted.iter().find(|name| !config.tiers.contains_key(*name)) else {
        return Ok(());
    };
    let no_file = "this run, which found no hwtest.toml; name one with --config";
    Err(Error::Tier {
        name: name.clone(),
        place: config.path().map_or(no_file.to_owned(), |path| path.display().to_string()),
        nearest: text::suggestion(name, config.tiers.keys().map(String::as_str)),
    })
}

fn read_timings(path: &Path) -> Result<Timings, Error> {
    let timings =
        text::read(path, 512).and_then(|text| json::parse_version(&text, Timings::VERSION));
    timings.map_err(|cause| Error::Timings { path: path.to_owned(), cause })
}

fn thresholds(kind: TargetKind) -> Result<Thresholds, BadVariable> {
    let (name, default) = match kind {
        TargetKind::Unit => (Some("RUST_TEST_TIME_UNIT"), (50, 100)),
        TargetKind::Integration => (Some("RUST_TEST_TIME_INTEGRATION"), (500, 1000)),
        TargetKind::Other => (None, (60_000, 120_000)),
    };
    let (warn, critical) = match name.and_then(|name| Some((name, setting(name)?))) {
        None => default,
        Some((name, value)) => {
            let pair = value.split_once(',').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
            let expected = "two ascending numbers of milliseconds, such as 500,2000";
            pair.filter(|(a, b)| a <= b).ok_or(BadVariable { name, value, expected })?
        }
    };
    Ok(Thresholds { warn: Duration::from_millis(warn), critical: Duration::from_millis(critical) })
}
