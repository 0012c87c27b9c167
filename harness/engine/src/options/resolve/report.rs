//! Resolves how results are shown and recorded.

use std::collections::BTreeSet;

use super::OptionSources;
use crate::model::Identity;
use crate::options::passed_on::{self, PassedTo};
use crate::options::{Color, Format, OutputMode, ReportOptions, RunOptions};
use crate::text;

impl OptionSources {
    pub(super) fn report(&self, run: &RunOptions) -> ReportOptions {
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
}
