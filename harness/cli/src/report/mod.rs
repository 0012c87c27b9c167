//! `cargo hwtest report`: merges the journals of one run into a report.

mod absent;
mod baseline;
mod causes;
mod coverage;
mod document;
mod entries;
mod exports;
pub(crate) mod history;
mod html;
mod numbers;
mod page;
mod quarantine;
mod section;
mod tables;
mod xfail;

use std::cmp::Ordering;
use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

use alphanumeric_sort::compare_str;
use clap::ValueEnum;

use self::coverage::Completeness;
use self::numbers::{NumberAnalysis, draw_pictures};
use hwtest_engine::model::{Attempt, BadShard, Shard};
use hwtest_engine::options::ShardFlag;
use hwtest_engine::report::journal::read::{self, Journal};
use hwtest_engine::report::journal::{Header, Record, standing};
use hwtest_engine::report::rerun;
use hwtest_engine::text::some_of;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Journal files, or directories to search recursively for journals
    #[arg(value_name = "DIR", required = true)]
    pub(crate) places: Vec<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
    /// Also list what has changed since the earlier run whose journals are in DIR
    #[arg(long, value_name = "DIR")]
    pub(crate) baseline: Vec<PathBuf>,
    /// Expect only these shards, such as 1-10/100, and do not report the others as missing
    #[arg(long, value_name = "J-K/N", value_delimiter = ',', value_parser = shard)]
    pub(crate) expect: Vec<Shard>,
    /// Also fail if the run has results of this kind
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    pub(crate) deny: Vec<DeniedResult>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum DeniedResult {
    /// A test that failed and then passed, or an error that went away in a rerun
    Flaky,
}

fn shard(text: &str) -> Result<Shard, BadShard> {
    match text.parse()? {
        ShardFlag::Given(shard) => Ok(shard),
        ShardFlag::Auto => Err(BadShard),
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    /// Plain-text totals and tables, for a terminal
    Text,
    /// Markdown totals and tables, for a CI job's summary
    Markdown,
    /// A self-contained HTML page
    Html,
    /// JUnit XML
    Junit,
    /// Test durations, as the JSON file that `--timings` reads
    Timings,
    /// Quarantine entries for hwtest.toml that cover the tests which crashed
    Quarantine,
    /// A file of xfail entries that mark this run's failures as known, for hwtest.toml to include
    Xfail,
}

/// The journals of one run, reduced to the results that count after reruns.
struct Merged {
    /// Sorted by binary, machine and shard.
    journals: Vec<Journal>,
    coverage: Completeness,
}

/// One test's result, with the header of the journal that it is from.
#[derive(Clone, Copy)]
struct TestRecord<'a> {
    header: &'a Header,
    record: &'a Record,
}

impl<'a> TestRecord<'a> {
    /// Returns the last attempt, which decides the outcome.
    fn last(self) -> &'a Attempt {
        &self.record.result.last
    }

    fn has_failed(self) -> bool {
        self.last().outcome.is_failure()
    }

    fn seconds(self) -> f64 {
        self.last().seconds()
    }

    fn devices(self) -> &'a [String] {
        self.last().devices()
    }

    /// Returns the binary, test name and machine, which together identify the result.
    fn key(self) -> [&'a str; 3] {
        [&self.header.binary, &self.record.name, &self.header.machine]
    }

    /// Returns the shell command that runs this test again.
    fn command(self) -> String {
        // An old journal does not record its command, but its binary's id starts with the package
        // name.
        let package = self.header.binary.split("::").next().unwrap_or_default();
        let through_cargo = ["cargo", "test", "-p", package, "--"].map(str::to_owned);
        let start =
            if self.header.command.is_empty() { &through_cargo[..] } else { &self.header.command };
        let run_seed = self.last().seed.map(|seed| seed.run).or(self.header.seed).unwrap_or(0);
        rerun::line(start, run_seed, &[&self.record.name])
    }
}

/// Compares lists of strings in natural order, in which `case2` comes before `case10`.
fn natural_cmp<const N: usize>(a: [&str; N], b: [&str; N]) -> Ordering {
    let mut unequal = a.into_iter().zip(b).filter(|(a, b)| a != b);
    unequal.next().map_or(Ordering::Equal, |(a, b)| compare_str(a, b).then(a.cmp(b)))
}

impl Merged {
    fn read(places: &[PathBuf], expect: &[Shard]) -> Result<Self, read::Error> {
        let (journals, headless) = read::all(places)?;
        Ok(Self::of(journals, &headless, expect))
    }

    fn of(mut journals: Vec<Journal>, headless: &[PathBuf], expect: &[Shard]) -> Self {
        journals.iter_mut().for_each(Journal::remove_colours);
        let conflicts = standing::resolve(&mut journals);
        journals.sort_by(|Journal { header: a, .. }, Journal { header: b, .. }| {
            natural_cmp([&a.binary, &a.machine], [&b.binary, &b.machine])
                .then(a.shard.cmp(&b.shard))
        });
        let coverage = Completeness::of(&journals, headless, &conflicts, expect);
        Self { journals, coverage }
    }

    fn tests(&self) -> impl Iterator<Item = TestRecord<'_>> + Clone {
        self.journals.iter().flat_map(|Journal { header, records, .. }| {
            records.iter().map(move |record| TestRecord { header, record })
        })
    }

    fn flaky(&self) -> impl Iterator<Item = TestRecord<'_>> {
        self.tests().filter(|test| test.record.result.is_flaky())
    }

    /// Returns the errors that went away in a rerun, each with its journal.
    fn mended_errors(&self) -> Vec<(&Journal, &String)> {
        coverage::distinct_errors(&self.journals, |journal| &journal.cleared_errors)
    }

    /// Implements `--deny flaky`: adds a problem if anything failed before it passed. `values`
    /// names the `#[agree]` tests whose numbers differed at first, and agreed in a rerun.
    fn deny_flaky(&mut self, values: &[String]) {
        let tests = self.flaky().map(|test| test.record.name.to_string());
        let runs = self
            .mended_errors()
            .into_iter()
            .map(|(journal, _)| format!("the run of {}", journal.title()));
        let names = Vec::from_iter(tests.chain(runs).chain(values.iter().cloned()));
        let problem = || {
            format!(
                "FLAKY: `--deny flaky` is given, and these failed before they passed: {}",
                some_of(&names)
            )
        };
        self.coverage.problems.extend((!names.is_empty()).then(problem));
    }

    fn passed(&self) -> bool {
        self.coverage.problems.is_empty() && !self.tests().any(TestRecord::has_failed)
    }
}

/// Runs `cargo hwtest report`. Returns whether the merged run passed.
pub(crate) fn report(options: &Options, out: &mut impl Write) -> Result<bool, Box<dyn Error>> {
    let mut merged = Merged::read(&options.places, &options.expect)?;
    let baseline = Some(&options.baseline).filter(|places| !places.is_empty());
    let baseline = baseline.map(|places| Merged::read(places, &[])).transpose()?;
    if baseline.as_ref().is_some_and(|baseline| baseline.journals.is_empty()) {
        return Err(format!(
            "in --baseline: there is no journal in {}",
            options.baseline[0].display()
        )
        .into());
    }
    let mut numbers = NumberAnalysis::of(&merged, baseline.as_ref());
    if options.deny.contains(&DeniedResult::Flaky) {
        merged.deny_flaky(&numbers.flaky);
    }
    merged.coverage.problems.append(&mut numbers.problems);
    let report = || tables::report(&merged, baseline.as_ref(), numbers);
    match options.format {
        Format::Text => document::text("Result", &report(), out)?,
        Format::Markdown => document::markdown("Result", &report(), out)?,
        Format::Html => {
            let mut report = report();
            draw_pictures(&mut report)?;
            html::page(&merged, &report, out)?;
        }
        Format::Junit => exports::junit(&merged, out)?,
        Format::Timings => exports::timings(&merged, out)?,
        Format::Quarantine => quarantine::write(&merged, out)?,
        Format::Xfail => {
            xfail::write(&merged, out)?;
            xfail::caveats(&merged).iter().for_each(|caveat| eprintln!("warning: {caveat}"));
        }
    }
    if matches!(options.format, Format::Timings | Format::Quarantine | Format::Xfail) {
        merged.coverage.problems.iter().for_each(|problem| eprintln!("{problem}"));
    }
    Ok(merged.passed())
}
