//! Finding and reading journals.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use super::{EarlyEnd, Header, JournalLine, Record, VERSION};
use crate::json;
use crate::model::{INTERRUPTED, Outcome, SickDevice, Values};
use crate::text::without_colours;

/// A journal that has been read: one process's results for one binary.
#[derive(Default)]
pub struct Journal {
    pub header: Header,
    pub records: Vec<Record>,
    /// The tests that started and have no result.
    pub running: BTreeSet<String>,
    /// How long the run took. `None` if the journal has no final line.
    pub seconds: Option<f64>,
    /// Whether the journal has no final line, or a signal interrupted the run.
    pub is_cut_off: bool,
    /// The error that names the signal, if one interrupted the run.
    pub interruption: Option<String>,
    /// The run-level errors, other than an interruption.
    pub errors: Vec<String>,
    pub sick_devices: Vec<SickDevice>,
    pub stop: Option<EarlyEnd>,

    // `standing::resolve` sets the remaining fields, by comparing with the other journals.
    /// The tests that must run again without a run-level error before `errors` are cleared.
    pub(crate) owed_for_errors: Vec<String>,
    /// The errors that later runs have cleared. They are no longer in `errors`.
    pub cleared_errors: Vec<String>,
    /// The tests that were skipped because a dependency failed, and have had no result since.
    pub blocked: Vec<String>,
    /// Whether other journals have superseded the results of all this journal's tests.
    pub is_replaced: bool,
    /// The passes of `#[agree]` tests that were removed from `records` because another journal has
    /// the result that counts.
    pub other_passes: Vec<OtherPass>,
}

/// A superseded pass of an `#[agree]` test, kept only for the values that it returned.
pub struct OtherPass {
    pub record: Record,
    /// Whether a later run with the same seed has a newer result for the test.
    pub is_outdated: bool,
}

impl Journal {
    pub fn is_complete(&self) -> bool {
        !self.is_cut_off && self.without_result().is_empty()
    }

    /// Returns the planned tests that have no result.
    pub fn without_result(&self) -> Vec<&str> {
        let done: HashSet<&str> = self.records.iter().map(|record| &*record.name).collect();
        self.header.tests.iter().map(String::as_str).filter(|name| !done.contains(name)).collect()
    }

    /// Removes ANSI colour codes from output and messages, because a report would show them as
    /// text.
    pub fn remove_colours(&mut self) {
        let remove = |text: &mut String| {
            if let Cow::Owned(plain) = without_colours(text) {
                *text = plain;
            }
        };
        self.errors.iter_mut().for_each(remove);
        for Record { result, .. } in &mut self.records {
            for attempt in result.retried.iter_mut().chain([&mut result.last]) {
                remove(&mut attempt.output);
                attempt.panic.iter_mut().for_each(|panic| remove(&mut panic.message));
                if let Outcome::Failed { note: text, .. }
                | Outcome::Skipped { reason: text, .. }
                | Outcome::Xfailed { reason: text } = &mut attempt.outcome
                {
                    text.iter_mut().for_each(remove);
                }
            }
        }
    }

    pub fn title(&self) -> String {
        let Header { binary, shard, machine, .. } = &self.header;
        match self.header.selection() {
            "" => format!("{binary} shard {shard} on {machine}"),
            selection => format!("{binary} shard {shard} on {machine} ({selection})"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: ReadFailure,
}

#[derive(Debug, thiserror::Error)]
enum ReadFailure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("in line {0} of this journal, {1}")]
    Line(usize, io::Error),
}

/// Reads the journals in the given files and directories, recursively. Also returns the paths of
/// the files that lack a complete header.
pub fn all(places: &[PathBuf]) -> Result<(Vec<Journal>, Vec<PathBuf>), Error> {
    let mut paths = BTreeSet::new();
    for place in places {
        let found = place.canonicalize().and_then(|place| find(&place, &mut paths));
        found.map_err(|cause| Error { path: place.clone(), cause: cause.into() })?;
    }
    let (mut journals, mut headless) = (Vec::new(), Vec::new());
    for path in paths {
        match File::open(&path)
            .map_err(ReadFailure::from)
            .and_then(|file| parse(BufReader::new(file)))
        {
            Ok(Some(journal)) => journals.push(journal.found_at(&path)),
            Ok(None) => headless.push(path),
            Err(cause) => return Err(Error { path, cause }),
        }
    }

    Ok((journals, headless))
}

fn find(place: &Path, paths: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    if !place.is_dir() {
        paths.insert(place.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(place)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() || entry.path().extension().is_some_and(|end| end == "jsonl")
        {
            find(&entry.path(), paths)?;
        }
    }
    Ok(())
}

/// Parses a journal. Returns `None` if the input ends before the header is complete.
fn parse(mut input: impl BufRead) -> Result<Option<Journal>, ReadFailure> {
    let mut journal: Option<Journal> = None;
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if input.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim();
        let read = match &mut journal {
            _ if text.is_empty() => Ok(()),
            Some(journal) => json::parse(text).map(|entry| journal.add(entry)),
            None => json::parse_version(text, VERSION)
                .map(|header| journal = Some(Journal::new(header))),
        };
        match read {
            Ok(()) => {}
            // The last line is incomplete, because the writer died while writing it.
            Err(_)
                if text.starts_with('{')
                    && json::tree(text).is_err()
                    && input.fill_buf()?.is_empty() =>
            {
                journal
                    .iter_mut()
                    .for_each(|journal| (journal.seconds, journal.is_cut_off) = (None, true));
            }
            Err(error) => return Err(ReadFailure::Line(number, error)),
        }
    }
    Ok(journal)
}

impl Journal {
    pub fn new(header: Header) -> Self {
        Self { header, is_cut_off: true, ..Self::default() }
    }

    /// Resolves the paths of `#[agree]` values against the directory of the journal at `path`.
    /// Roots and `..` are dropped, so that a journal cannot point outside its directory.
    fn found_at(mut self, path: &Path) -> Self {
        let returned = self.records.iter_mut().filter_map(|it| it.result.last.returned.as_mut());
        for Values { file, .. } in returned.flat_map(|returned| &mut returned.values) {
            let names = file.components().filter(|it| matches!(it, Component::Normal(_)));
            *file = path.with_file_name(PathBuf::from_iter(names));
        }
        self
    }

    fn add_error(&mut self, error: String) {
        match error.starts_with(INTERRUPTED) {
            true => self.interruption = Some(error),
            false => self.errors.push(error),
        }
    }

    fn add(&mut self, entry: JournalLine) {
        match entry {
            JournalLine::Started(name) => drop(self.running.insert(name.into())),
            JournalLine::Finished(record) => {
                self.running.remove(&*record.name);
                self.records.push(*record);
            }
            JournalLine::Error(error) => self.add_error(error),
            JournalLine::Ended { seconds, errors, sick_devices, stop } => {
                (self.seconds, self.sick_devices, self.stop) = (Some(seconds), sick_devices, stop);
                self.errors.clear();
                errors.into_iter().for_each(|error| self.add_error(error));
                self.is_cut_off = self.interruption.is_some();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A journal as version 1 writes it. Every later release must read this text.
    const VERSION_1: &str = r#"{"version":1,"binary":"p::t","machine":"m","shard":{"first":1,"last":1,"total":2},"digest":"00","started":1.5,"tests":["a","b"],"left_out":["c"]}
{"started":"a"}
{"finished":{"name":"a","class":"CUDA","variant":"eager","result":{"last":{"outcome":"passed","ran":{"start":0.25,"seconds":0.5,"worker":0,"devices":["nvidia GPU-1"]}},"retried":[{"outcome":{"failed":{"cause":"crash","note":"é"}},"output":"o","subtests":[{"name":"s","outcome":{"xfailed":{"reason":null}}}],"environment":["A=1"],"directory":"/d"}]}}}
{"started":"b"}
{"finished":{"name":"b","class":"CPU","result":{"last":{"outcome":{"skipped":{"cause":"unable","reason":"why"}}}}}}
{"ended":{"seconds":1.0,"errors":[]}}
"#;

    #[test]
    fn version_1_is_read_whole_also_with_crlf_and_a_byte_order_mark() {
        for text in [VERSION_1.to_owned(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
            let journal = parse(text.as_bytes()).unwrap().unwrap();
            assert!(journal.is_complete() && journal.records[0].result.is_flaky());
            let written = json::text(&JournalLine::Finished(Box::new(journal.records[0].clone())));
            assert_eq!(written.unwrap(), VERSION_1.lines().nth(2).unwrap());
        }
    }

    #[test]
    fn a_journal_cut_at_any_byte_reads_as_incomplete() {
        for end in 0..VERSION_1.len() - 1 {
            for added in ["", "\n"] {
                let journal =
                    parse(&*[&VERSION_1.as_bytes()[..end], added.as_bytes()].concat()).unwrap();
                assert!(journal.is_none_or(|journal| !journal.is_complete()), "cut at {end}");
            }
        }
    }

    #[test]
    fn a_result_that_is_there_twice_makes_up_for_no_other() {
        let journal =
            parse(VERSION_1.replace(r#""name":"b""#, r#""name":"a""#).as_bytes()).unwrap().unwrap();
        assert_eq!((journal.is_complete(), journal.without_result()), (false, vec!["b"]));
    }

    #[test]
    fn damage_in_the_middle_and_a_newer_version_are_refused() {
        let error = |text: String| parse(text.as_bytes()).err().unwrap().to_string();
        assert!(error(VERSION_1.replace(r#"{"started":"b"}"#, "{")).starts_with("in line 4 "));
        assert!(error("{\"version\":2}\n".to_owned()).contains("it has version 2"));
    }
}
