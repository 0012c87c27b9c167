//! Resolves the options that each binary of a run has for itself.

use std::sync::{Arc, PoisonError};

use super::{OptionSources, is_on, thresholds};
use crate::environment::Changes;
use crate::model::{Binary, Scale};
use crate::options::{
    Action, BinaryOptions, Config, CoverageScope, Error, Format, Ignoring, Isolation, Keep, Limits,
    Mode, PROFILE_VARIABLE, Roots,
};

impl OptionSources {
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
}
