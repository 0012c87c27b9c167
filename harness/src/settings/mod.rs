//! The settings in force: flags over variables over `hwtest.toml`, and what the runner around us
//! (nextest, Bazel, Slurm, CTest, a debugger) says through its own variables.

mod runners;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub(crate) use self::runners::ctest_devices;
use crate::cli::{BadShard, Denied, Flags, Format, Isolation, Keep, Scale, Shard};
use crate::config::{self, Config};
use crate::environment::{Changes, setting, variable};
use crate::registry::{Target, TargetKind};
use crate::sys::{self, Catch, Grouping};
use crate::text::suggestion;

/// Lists the locks that a test holds. It is set in every test, and so marks a nested run.
pub(crate) const HELD_LOCKS: &str = "HWTEST_HELD_LOCKS";

pub(crate) struct Settings {
    pub(crate) flags: Flags,
    pub(crate) config: Config,
    pub(crate) target: Target,
    pub(crate) threads: usize,
    pub(crate) format: Format,
    pub(crate) capture: bool,
    pub(crate) isolation: Isolation,
    pub(crate) debugger: bool,
    pub(crate) nextest: bool,
    pub(crate) keep: Keep,
    pub(crate) scale: Scale,
    pub(crate) shard: Shard,
    pub(crate) seed: Option<u64>,
    /// Present if times are reported.
    pub(crate) thresholds: Option<Thresholds>,
    /// Where Bazel wants a JUnit file.
    pub(crate) junit_file: Option<PathBuf>,
    /// Keeps this run's selection and reports from a run that a test starts.
    pub(crate) for_children: Changes,
}

/// libtest's limits for `--report-time` and `--ensure-time`.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    pub(crate) warn: Duration,
    pub(crate) critical: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error("{name} is `{value}`, but should be {expected}")]
    Variable { name: &'static str, value: String, expected: &'static str },
    #[error("there is no tier `{name}` in {place}{nearest}")]
    Tier { name: String, place: String, nearest: String },
    #[error("`--shard auto` needs a Slurm job array, and {0} is not set")]
    NoArray(&'static str),
    #[error("`--shard auto` needs an array without gaps, such as `--array=1-100`")]
    SparseArray,
    #[error("the variables of {0} give no valid shard: {1}")]
    Shard(&'static str, BadShard),
    #[error("`--shard` cannot be combined with Bazel's own sharding; drop one")]
    ShardedTwice,
    #[error("cannot write TEST_SHARD_STATUS_FILE: {0}")]
    ShardStatus(std::io::Error),
}

impl Settings {
    pub(crate) fn new(
        mut flags: Flags,
        variables: &[String],
        target: Target,
    ) -> Result<Self, Error> {
        let config = Config::load(flags.config.as_deref(), target.directory().as_deref())?;
        check_tiers(&flags, &config)?;
        if let Some(filters) = setting("TESTBRIDGE_TEST_ONLY") {
            flags.filters.extend(filters.split(',').map(str::to_owned));
        }

        let asked = flags.isolation.or(flags.force_run_in_process.then_some(Isolation::None));
        let debugger = asked.is_none_or(|mode| mode == Isolation::None) && sys::debugger_attached();
        let isolation = asked.or(debugger.then_some(Isolation::None)).or(config.isolation);
        let isolation = isolation.unwrap_or(Isolation::Worker);
        let nextest = setting("NEXTEST").is_some() && variable(HELD_LOCKS).is_none();
        let threads = match flags.test_threads {
            _ if isolation == Isolation::None || nextest => None,
            Some(threads) => Some(threads),
            None => number("RUST_TEST_THREADS", "a number above zero")?
                .or_else(|| std::thread::available_parallelism().ok()),
        };
        let is_on = |name| variable(name).is_some_and(|value| value != "0");
        let seed = match flags.shuffle_seed {
            None => number("RUST_TEST_SHUFFLE_SEED", "a number")?,
            seed => seed,
        };
        let timed = flags.report_time || flags.ensure_time;

        Ok(Self {
            threads: threads.map_or(1, NonZeroUsize::get),
            format: flags.format.unwrap_or(if flags.quiet {
                Format::Terse
            } else {
                Format::Pretty
            }),
            capture: !(flags.no_capture
                || flags.nocapture
                || is_on("RUST_TEST_NOCAPTURE")
                || debugger),
            keep: flags.keep_output.or(config.keep_output).unwrap_or(Keep::Failed),
            scale: flags.timeout_scale.or(config.timeout_scale).unwrap_or(Scale(1.0)),
            shard: runners::shard(flags.shard)?,
            seed: seed.or((flags.shuffle || is_on("RUST_TEST_SHUFFLE")).then(|| fastrand::u64(..))),
            thresholds: timed.then(|| thresholds(target.kind())).transpose()?,
            junit_file: setting("XML_OUTPUT_FILE").map(PathBuf::from),
            for_children: for_children(&flags, variables),
            isolation,
            debugger,
            nextest,
            flags,
            config,
            target,
        })
    }

    pub(crate) fn denies(&self, what: Denied) -> bool {
        self.flags.deny.contains(&what)
    }

    /// nextest ends a test by signalling its process group, so workers must stay in ours.
    pub(crate) fn grouping(&self) -> Grouping {
        if self.nextest { Grouping::Ours } else { Grouping::Own }
    }

    pub(crate) fn signals(&self) -> Catch {
        match self.isolation {
            _ if self.debugger => Catch::Nothing,
            Isolation::None => Catch::Stops,
            Isolation::Worker | Isolation::Process => Catch::All,
        }
    }

    /// Whether a worker may start a test before we have heard of the end of the last. These need
    /// each event in its turn.
    pub(crate) fn sends_ahead(&self) -> bool {
        let flags = &self.flags;
        self.capture
            && self.isolation == Isolation::Worker
            && !flags.fail_fast
            && flags.report_dir.is_none()
    }

    /// The limit for a test whose own is `own`.
    pub(crate) fn timeout(&self, own: Option<Duration>) -> Option<Duration> {
        let limit = self.flags.timeout.map(|limit| limit.0).or(own);
        let limit = limit.or(self.config.timeout.map(|limit| limit.0));
        limit.filter(|_| !self.debugger).map(|limit| self.scale.of(limit))
    }

    pub(crate) fn retries(&self, own: Option<u32>) -> u32 {
        own.or(self.flags.retries).or(self.config.retries).unwrap_or(0)
    }
}

fn check_tiers(flags: &Flags, config: &Config) -> Result<(), Error> {
    let Some(name) = flags.tier.iter().find(|name| !config.tiers.contains_key(*name)) else {
        return Ok(());
    };
    let no_file = "this run, which found no hwtest.toml; name one with --config";
    Err(Error::Tier {
        name: name.clone(),
        place: config.path().map_or(no_file.to_owned(), |path| path.display().to_string()),
        nearest: suggestion(name, config.tiers.keys().map(String::as_str)),
    })
}

fn number<T: FromStr>(name: &'static str, expected: &'static str) -> Result<Option<T>, Error> {
    let parse =
        |value: String| value.parse().map_err(|_| Error::Variable { name, value, expected });
    setting(name).map(parse).transpose()
}

fn thresholds(kind: TargetKind) -> Result<Thresholds, Error> {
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
            pair.filter(|(a, b)| a <= b).ok_or(Error::Variable { name, value, expected })?
        }
    };
    Ok(Thresholds { warn: Duration::from_millis(warn), critical: Duration::from_millis(critical) })
}

fn for_children(flags: &Flags, variables: &[String]) -> Changes {
    let ours = variables.iter().map(String::as_str).filter(|&name| name != "HWTEST_TIMEOUT_SCALE");
    let removed = ours.chain(runners::VARIABLES);
    let mut changes: Changes =
        removed.filter(|name| variable(name).is_some()).map(|name| (name, None)).collect();
    // A nested run is on the same machine, also where that is only a file.
    if let Some(path) = flags.machine.as_deref().and_then(|path| std::path::absolute(path).ok()) {
        changes.set("HWTEST_MACHINE", path.to_string_lossy());
    }
    changes
}
