//! Builds each stage's options, and decides which source wins where flags, environment variables,
//! the outer runner and `hwtest.toml` disagree.

mod binary;
mod report;
mod run;
mod select;
mod tiers;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::passed_on::{self, PassedTo, absolute, seed_flag};
use super::stages::Threshold;
use super::values::SeedFlag;
use super::{
    Action, BadVariable, BinaryOptions, Config, CtestOptions, Error, Flags, Format, Isolation,
    MachineOptions, Mode, Options, OuterRunner, Requirement, Roots, Thresholds, number_in,
};
use crate::environment::{Changes, setting};
use crate::text;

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
