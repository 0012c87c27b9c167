//! Builds each stage's options, and decides which source wins where flags, environment variables,
//! the outer runner and `hwtest.toml` disagree.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::passed_on::{self, PassedTo, absolute, seed_flag};
use super::stages::{Threshold, names_whole_job};
use super::values::SeedFlag;
use super::{
    Action, BadVariable, BinaryOptions, Color, Config, CoverageScope, CtestOptions, Denied, Error,
    Flags, Format, Ignoring, Isolation, Keep, LOCK_DIR, Limits, MachineOptions, Mode, Options,
    OuterRunner, OutputMode, PROFILE_VARIABLE, ReportOptions, Requirement, RerunSource, Roots,
    RunOptions, Scale, SelectOptions, Thresholds, VENDORS, number_in,
};
use crate::environment::{Changes, setting, variable};
use crate::model::{Binary, Identity, Quoted, Timings};
use crate::sys::Grouping;
use crate::{json, text};

/// All inputs from which the options are resolved.
pub struct OptionSources {
    flags: Flags,
    /// The names of the environment variables that mirror hwtest's own flags.
    variables: Vec<String>,
    outer: OuterRunner,
    mode: Mode,
    /// The run's seed, from `--seed`. For `random`, this is the number that was drawn.
    run_seed: u64,
    thresholds: Option<Thresholds>,
    /// In a workspace run: the largest thread count that any target asks for.
    max_threads: Option<usize>,
    /// A cache of loaded configurations, since most binaries of a workspace share the same files.
    configs: Mutex<Vec<(Roots, Arc<Config>)>>,
}

impl OptionSources {
    pub fn new(
        mut flags: Flags,
        variables: Vec<String>,
        outer: OuterRunner,
    ) -> Result<Self, Error> {
        flags.isolation = flags.force_run_in_process.then_some(Isolation::None).or(flags.isolation);
        // Each binary of a workspace runs in its own directory, so a relative path to the wrapper
        // must be made absolute.
        if let Some(tool) = flags.wrap.iter_mut().flat_map(|words| &mut words.0).next()
            && outer.mode.is_workspace
        {
            *tool = absolute_program(tool).into();
        }
        // In a named run, derive the random seed from the name. All processes of the run then use
        // the same seed, so their values can be compared.
        let run_seed = match (flags.seed, flags.run_id.as_ref().or(outer.attempt.as_ref())) {
            (None, _) => 0,
            (Some(SeedFlag::Given(seed)), _) => seed,
            (Some(SeedFlag::Random), Some(name)) => text::fixed_hash(name) >> 24,
            (Some(SeedFlag::Random), None) => fastrand::u32(..).into(),
        };
        Ok(Self {
            mode: outer.mode,
            run_seed,
            thresholds: (flags.report_time || flags.ensure_time)
                .then(|| thresholds(&Changes::default()))
                .transpose()?,
            max_threads: None,
            configs: Mutex::default(),
            flags,
            variables,
            outer,
        })
    }

    /// Sets the run's thread count to the largest that any target asks for. `envs` has, for each
    /// target, the environment variables that cargo would set.
    pub fn for_targets<'a>(self, envs: impl Iterator<Item = &'a Changes>) -> Result<Self, Error> {
        let threads = envs.map(|env| self.threads(env)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { max_threads: threads.into_iter().max(), ..self })
    }

    fn threads(&self, env: &Changes) -> Result<usize, Error> {
        let threads = match self.flags.test_threads {
            Some(threads) => Some(threads),
            None => number_in(env, "RUST_TEST_THREADS", "a number above zero")?
                .or_else(|| std::thread::available_parallelism().ok()),
        };
        Ok(threads.map_or(1, NonZeroUsize::get))
    }

    fn shuffle_seed(&self, env: &Changes) -> Result<Option<u64>, Error> {
        let seed = match self.flags.shuffle_seed {
            None => number_in(env, "RUST_TEST_SHUFFLE_SEED", "a number")?,
            seed => seed,
        };
        Ok(seed
            .or((self.flags.shuffle || is_on(env, "RUST_TEST_SHUFFLE")).then(|| fastrand::u64(..))))
    }

    /// Returns the binary's configuration, and loads it unless it is cached.
    fn config(&self, binary: &Binary) -> Result<Arc<Config>, Error> {
        let given = self.flags.config.as_deref();
        let roots = match &binary.archived {
            Some(archived) => Roots::find(given.or(archived.config.as_deref()), None),
            None => Roots::find(given, binary.directory.as_deref()),
        };
        let mut configs = self.configs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, config)) = configs.iter().find(|(known, _)| *known == roots) {
            return Ok(Arc::clone(config));
        }
        let config = Arc::new(Config::load(roots.clone(), &self.flags.tier)?);
        configs.push((roots, Arc::clone(&config)));
        Ok(config)
    }

    /// Resolves the options of one binary. If the binary is not this process, `env` has the
    /// environment variables that cargo would set for it.
    pub fn of_binary(&self, binary: &Binary, env: &Changes) -> Result<BinaryOptions, Error> {
        let Self { flags, mode: mode @ Mode { single, .. }, .. } = self;
        let config = self.config(binary)?;
        let settings = &config.settings;
        let ignoring = if flags.bench && !flags.test {
            Ignoring::Tests
        } else if self.runs_ignored() && self.action() != Action::ListSkips {
            Ignoring::Nothing
        } else {
            Ignoring::Marked
        };
        // A tool such as a leak checker reports on a whole process. The report can be blamed on a
        // test only if that test had the process to itself.
        let checked = binary.is_checked.then_some(Isolation::Process);
        let isolation = single.map(|_| Isolation::None).or(flags.isolation).or(checked);
        let for_coverage = mode.blind_tool.filter(|_| !mode.is_workspace).map(|_| Isolation::None);
        let isolation = isolation.or(settings.isolation).or(for_coverage).unwrap_or_default();
        let thresholds = flags.ensure_time.then(|| thresholds(env)).transpose()?;
        let threads = match isolation {
            _ if !mode.is_workspace => None,
            Isolation::None => Some(1),
            _ => Some(self.threads(env)?),
        };
        Ok(BinaryOptions {
            ignoring,
            isolation,
            threads,
            shuffle_seed: self.shuffle_seed(env)?,
            is_live: is_on(env, "RUST_TEST_NOCAPTURE")
                && matches!(self.format(), Format::Pretty | Format::Terse),
            wrapper: single.map(|_| Vec::new()).or(flags.wrap.clone().map(|words| words.0)),
            limits: Limits {
                forced: flags.timeout.map(|limit| limit.0),
                fallback: settings.timeout.map(|limit| limit.0),
                scale: flags.timeout_scale.or(settings.timeout_scale).unwrap_or(Scale(1.0)),
                enforced: !mode.is_debugged(),
            },
            retries: flags.retries.or(settings.retries).unwrap_or(0),
            too_slow: thresholds.map(|limits| limits.of(binary.kind).critical),
            keep: (flags.ctest_producer.then_some(Keep::Always))
                .or(flags.keep_output)
                .or(settings.keep_output)
                .unwrap_or_default(),
            keeps_symptoms: flags.report_dir.is_some(),
            leases_by_index: flags.lease_by_index || settings.lease_by_index == Some(true),
            env: config.environment(),
            coverage: match for_coverage {
                Some(_) if isolation == Isolation::None => Some(CoverageScope::OfHost),
                _ => env.lookup(PROFILE_VARIABLE).map(|_| CoverageScope::OfAllProcesses),
            },
            turns: config.static_locks.turns(&binary.root),
            config,
        })
    }

    /// Resolves the options of the whole run. `own` is this binary's options if it runs its own
    /// tests, and `None` under `cargo hwtest run`.
    pub fn of_run(&self, own: Option<&BinaryOptions>) -> Result<Options, Error> {
        let run = self.run(own.is_some_and(|own| own.isolation == Isolation::None))?;
        Ok(Options {
            action: self.action(),
            machine: self.machine(),
            select: self.select()?,
            report: self.report(&run),
            ctest: self.ctest(),
            run,
        })
    }

    /// Adds the `deny` and `require` settings of the selected tiers to `options`. `--deny` and
    /// `--require` each replace the tiers' setting of the same name.
    pub fn apply_tiers(&self, configs: &[&Config], options: &mut Options) -> Result<(), Error> {
        self.check_tiers(configs)?;
        if self.flags.deny.is_empty() {
            let tiers = configs.iter().flat_map(|config| {
                self.flags.tier.iter().filter_map(|name| config.tiers.get(name))
            });
            for denied in tiers.flat_map(|tier| &tier.deny) {
                options
                    .report
                    .deny
                    .extend(Some(denied).filter(|it| !options.report.deny.contains(it)));
            }
        }
        if self.flags.require.is_empty() {
            for Quoted { text, place } in configs.iter().flat_map(|config| &config.require) {
                let requirement =
                    Requirement { text: text.to_string(), origin: format!("`require` at {place}") };
                if !options.machine.require.contains(&requirement) {
                    options.machine.require.push(requirement);
                }
            }
        }
        if options.machine.name.is_none() {
            options.report.identity.require =
                options.machine.require.iter().map(|it| it.text.clone()).collect();
        }
        options.select.denies_stale = options.report.deny.contains(&Denied::Stale);
        Ok(())
    }

    /// Checks that each `--tier` is defined in at least one configuration. It need not be defined
    /// for every binary.
    fn check_tiers(&self, configs: &[&Config]) -> Result<(), Error> {
        let known = || configs.iter().flat_map(|config| config.tiers.keys()).map(String::as_str);
        let Some(name) = self.flags.tier.iter().find(|name| known().all(|tier| tier != *name))
        else {
            return Ok(());
        };
        let files = BTreeSet::from_iter(
            configs.iter().filter_map(|config| Some(config.path()?.display().to_string())),
        );
        Err(Error::Tier {
            name: name.clone(),
            place: match Vec::from_iter(files).as_slice() {
                [] => "this run, which found no hwtest.toml; name one with --config".to_owned(),
                files => text::some_of(files),
            },
            nearest: text::suggestion(name, known()),
        })
    }

    /// Returns the filter arguments to pass to a binary of another harness, whose tests all run as
    /// one job named `job`.
    pub fn libtest_filters(&self, job: &str) -> Vec<String> {
        let Flags { filters, skip, exact, ignored, .. } = &self.flags;
        let skips = skip.iter().flat_map(|name| ["--skip", name]);
        let end_of_flags = filters.iter().any(|filter| filter.starts_with('-')).then_some("--");
        let by_name = skips
            .chain(exact.then_some("--exact"))
            .chain(end_of_flags)
            .chain(filters.iter().map(String::as_str));
        // A filter that names the job itself, or one of its variants, selects all tests of the
        // binary.
        let is_named = filters.iter().any(|filter| names_whole_job(filter, job, *exact));
        ignored
            .then_some("--ignored")
            .into_iter()
            .chain(by_name.filter(|_| !is_named))
            .map(Into::into)
            .collect()
    }

    fn action(&self) -> Action {
        let flags = &self.flags;
        if let (Some(role), Some(state)) = (flags.ctest_fixture, &flags.ctest_state) {
            Action::CtestFixture(role, state.clone())
        } else if flags.show_config {
            Action::ShowConfig
        } else if let Some(directory) = &flags.ctest_export {
            Action::CtestExport(directory.clone())
        } else if flags.list && flags.ignored && self.mode.is_under_nextest {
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
        let requirement =
            |text: &String| Requirement { text: text.clone(), origin: "--require".into() };
        MachineOptions {
            name: setting("HWTEST_MACHINE_NAME").or(stem.map(|stem| stem.to_string_lossy().into())),
            assigned: self.outer.devices.clone(),
            require: self.flags.require.iter().map(requirement).collect(),
            file,
        }
    }

    fn select(&self) -> Result<SelectOptions, Error> {
        let Self { flags, outer, .. } = self;
        Ok(SelectOptions {
            filters: [&*flags.filters, &outer.filters].concat(),
            skip: flags.skip.clone(),
            exact: flags.exact,
            patterns: flags.patterns.clone(),
            variants: flags.variant.clone(),
            tags: flags.tag.clone(),
            tiers: flags.tier.clone(),
            classes: flags.hw_classification.clone(),
            // nextest also treats planned skips as ignored tests, and the skips are not known until
            // after selection.
            only_ignored: flags.ignored && !outer.mode.is_under_nextest,
            only_failed: (flags.failed_in.clone().map(RerunSource::InJournals))
                .or(flags.rerun_failed.then_some(RerunSource::LastRun)),
            exclude_should_panic: flags.exclude_should_panic,
            shard: outer.shard,
            timings: flags.timings.as_deref().map(read_timings).transpose()?,
            shuffle_seed: self.shuffle_seed(&Changes::default())?,
            run_seed: self.run_seed,
            lists_left_out: flags.explain
                || flags.report_dir.is_some()
                || flags.rerun_failed
                || flags.failed_in.is_some(),
            is_portable: matches!(self.action(), Action::CtestExport(_)),
            has_all_binaries: outer.mode.is_workspace,
            has_all_targets: false,
            denies_stale: false,
        })
    }

    fn run(&self, in_process: bool) -> Result<RunOptions, Error> {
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

    fn report(&self, run: &RunOptions) -> ReportOptions {
        let flags = &self.flags;
        ReportOptions {
            format: self.format(),
            color: flags.color.unwrap_or(Color::Auto),
            live_output: run.output != OutputMode::Captured,
            // CTest captures this output, and shows it only with `-V`.
            show_output: flags.show_output || flags.ctest,
            // In this mode a test's name is printed before its output, which the parent of a death
            // test would not expect.
            one_at_a_time: run.threads == 1 && run.is_independent,
            runs_ignored: self.runs_ignored(),
            thresholds: self.thresholds,
            names_binaries: self.mode.is_workspace,
            shows_failures_at_once: self.mode.is_workspace,
            keeps_times: self.mode.is_workspace,
            is_by_function: self.outer.is_rust_analyzer && self.format() == Format::Json,
            logfile: flags.logfile.clone(),
            report_dir: flags.report_dir.clone(),
            junit_file: self.outer.junit_file.clone(),
            keeps_record: run.is_independent,
            deny: flags.deny.clone(),
            identity: self.identity(),
            run_seed: self.run_seed,
            rerun_flags: passed_on::arguments(flags, PassedTo::Rerun),
        }
    }

    /// Returns what the journal records to tell this run from other runs.
    fn identity(&self) -> Identity {
        let Self { flags, outer, .. } = self;
        let is_piece = outer.mode.is_under_nextest || flags.ctest;
        let mut selection = passed_on::selection(flags, is_piece);
        for filters in [if is_piece { &[] } else { &*flags.filters }, &outer.filters] {
            selection.extend(BTreeSet::from_iter(filters.iter().map(|it| text::shell_word(it))));
        }
        Identity {
            attempt: outer.attempt.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..))),
            id: flags.run_id.clone(),
            // `apply_tiers` fills this in, since a tier may add requirements.
            require: Vec::new(),
            selection: selection.join(" "),
            is_piece,
            is_rerun: flags.rerun_failed || flags.failed_in.is_some(),
        }
    }

    fn ctest(&self) -> CtestOptions {
        let flags = &self.flags;
        CtestOptions {
            is_entry: flags.ctest,
            state: flags.ctest_state.clone(),
            results: flags.ctest_results.clone(),
            is_producer: flags.ctest_producer,
            bin_dir: flags.ctest_bin_dir.clone(),
            limit_flags: passed_on::limits(flags),
            entry_flags: [passed_on::arguments(flags, PassedTo::Entry), seed_flag(self.run_seed)]
                .concat(),
        }
    }

    fn runs_ignored(&self) -> bool {
        self.flags.ignored || self.flags.include_ignored
    }

    fn format(&self) -> Format {
        self.flags.format.unwrap_or(if self.flags.quiet { Format::Terse } else { Format::Pretty })
    }
}

/// Whether the environment variable is set to anything but `0`, which is libtest's rule.
fn is_on(env: &Changes, name: &str) -> bool {
    env.lookup(name).is_some_and(|value| value != "0")
}

/// Makes a program's path absolute. A bare name is left unchanged, to be looked up on `PATH`.
fn absolute_program(program: &str) -> String {
    if program.contains(std::path::is_separator) {
        absolute(program.as_ref())
    } else {
        program.into()
    }
}

fn read_timings(path: &Path) -> Result<Timings, Error> {
    let timings =
        text::read(path, 512).and_then(|text| json::parse_version(&text, Timings::VERSION));
    timings.map_err(|cause| Error::Timings { path: path.to_owned(), cause })
}

/// Reads libtest's time thresholds from the `RUST_TEST_TIME_*` variables, with libtest's defaults.
fn thresholds(env: &Changes) -> Result<Thresholds, BadVariable> {
    let threshold = |(warn, critical)| Threshold {
        warn: Duration::from_millis(warn),
        critical: Duration::from_millis(critical),
    };
    let read = |name, default| {
        let Some(value) = env.lookup(name).filter(|it| !it.is_empty()) else {
            return Ok(threshold(default));
        };
        let pair = value.split_once(',').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        let expected = "two ascending numbers of milliseconds, such as 500,2000";
        pair.filter(|(a, b)| a <= b).map(threshold).ok_or(BadVariable { name, value, expected })
    };
    Ok(Thresholds {
        unit: read("RUST_TEST_TIME_UNIT", (50, 100))?,
        integration: read("RUST_TEST_TIME_INTEGRATION", (500, 1000))?,
        other: threshold((60_000, 120_000)),
    })
}
