//! The merged run as input for other programs, and for the next run.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Merged;
use crate::json;
use crate::model::Timings;
use crate::model::{Failure, Outcome};
use crate::report::junit::{self, Suite};
use crate::text::one_line;

/// A dead shard is an error in the file, so that no viewer shows it as green.
pub(super) fn junit(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let mut records: BTreeMap<(&str, &str), Vec<_>> = BTreeMap::new();
    for (journal, record) in merged.records() {
        records.entry((&journal.header.binary, &journal.header.machine)).or_default().push(record);
    }
    let names: Vec<String> =
        records.keys().map(|(binary, machine)| format!("{binary} on {machine}")).collect();
    let suite = |(name, records)| Suite { name, records, errors: Vec::new(), like_libtest: None };
    let mut suites: Vec<_> =
        names.iter().map(String::as_str).zip(records.into_values()).map(suite).collect();
    if !merged.problems.is_empty() {
        suites.push(Suite { errors: merged.problems.clone(), ..suite(("hwtest", Vec::new())) });
    }
    junit::write(&suites, out)
}

/// A test's time is its longest on any machine. One that never got a worker costs nothing.
pub(super) fn timings(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let mut timings = Timings { version: Timings::VERSION, binaries: BTreeMap::new() };
    for (journal, record) in merged.records() {
        let tests = timings.binaries.entry(journal.header.binary.clone()).or_default();
        let longest = tests.entry(record.name.to_string()).or_default();
        *longest = longest.max(record.result.last.ran.as_ref().map_or(0.0, |ran| ran.seconds));
    }
    out.write_all(json::indented(&timings, 3)?.as_bytes())
}

pub(super) fn quarantine(merged: &Merged, out: &mut impl Write) -> io::Result<()> {
    let mut crashed = BTreeMap::new();
    for (journal, record) in merged.records() {
        if let Outcome::Failed { cause: Failure::Crash, note } = &record.result.last.outcome {
            let reason = format!(
                "on {}, {}",
                journal.header.machine,
                note.as_deref().unwrap_or("it crashed")
            );
            crashed.entry(&record.name).or_insert(reason);
        }
    }
    // Without control characters, a JSON string is a TOML string.
    let string = |text: &str| json::text(&one_line(text));
    for (name, reason) in crashed {
        let pattern = format!("^{}$", regex::escape(name));
        writeln!(
            out,
            "[[quarantine]]\nmatch = {}\nreason = {}\n",
            string(&pattern)?,
            string(&reason)?
        )?;
    }
    Ok(())
}
