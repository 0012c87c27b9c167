//! Resolves the options that select tests.

use std::path::Path;

use super::OptionSources;
use crate::environment::Changes;
use crate::model::Timings;
use crate::options::{Action, Error, Flags, RerunSource, SelectOptions, names_whole_job};
use crate::{json, text};

impl OptionSources {
    pub(super) fn select(&self) -> Result<SelectOptions, Error> {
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
}

fn read_timings(path: &Path) -> Result<Timings, Error> {
    let timings =
        text::read(path, 512).and_then(|text| json::parse_version(&text, Timings::VERSION));
    timings.map_err(|cause| Error::Timings { path: path.to_owned(), cause })
}
