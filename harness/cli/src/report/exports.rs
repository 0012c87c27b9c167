//! Exports the merged run as JUnit XML, or as the timings file for a later run.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{Merged, TestRecord};
use hwtest_engine::model::Timings;
use hwtest_engine::report::junit::{self, JunitSuite};
use hwtest_runtime::json;

/// Writes the run as JUnit XML. Problems such as a dead shard become errors in the file, so that no
/// viewer shows the run as green.
pub(super) fn junit(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let mut records: BTreeMap<(&str, &str), Vec<_>> = BTreeMap::new();
    for TestRecord { header, record } in merged.tests() {
        records.entry((&header.binary, &header.machine)).or_default().push(record);
    }
    let names: Vec<String> =
        records.keys().map(|(binary, machine)| format!("{binary} on {machine}")).collect();
    let suite =
        |(name, records)| JunitSuite { name, records, errors: Vec::new(), like_libtest: None };
    let mut suites: Vec<_> =
        names.iter().map(String::as_str).zip(records.into_values()).map(suite).collect();
    if !merged.coverage.problems.is_empty() {
        suites.push(JunitSuite {
            errors: merged.coverage.problems.clone(),
            ..suite(("hwtest", Vec::new()))
        });
    }
    junit::write(&suites, out)
}

/// Writes the file that `--timings` reads. Each test gets its longest time on any machine, or zero
/// if it never got a worker.
pub(super) fn timings(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let mut timings = Timings { version: Timings::VERSION, binaries: BTreeMap::new() };
    for TestRecord { header, record } in merged.tests() {
        let tests = timings.binaries.entry(header.binary.clone()).or_default();
        let longest = tests.entry(record.name.to_string()).or_default();
        *longest = longest.max(record.result.last.seconds());
    }
    out.write_all(json::indented(&timings, 3)?.as_bytes())
}
