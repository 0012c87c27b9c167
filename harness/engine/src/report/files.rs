//! Manages the reporters that write files. A reporter that cannot write fails the run and is
//! dropped, while the others carry on.

use std::io;

use super::journal::{self, HeaderInfo};
use super::junit::Junit;
use super::logfile::Logfile;
use super::record::RecordWriter;
use super::{Console, LastTimes, ReportContext, Reporter, Summary};
use crate::model::{BinaryId, ById, Event};

type Reporters<'a> = Vec<Box<dyn Reporter + 'a>>;

pub(super) struct Files<'a> {
    of_run: Reporters<'a>,
    /// The reporters that only receive the events of one binary's tests.
    of_binaries: ById<BinaryId, Reporters<'a>>,
    /// The binaries that have had an event since the last flush.
    touched: Vec<BinaryId>,
}

impl<'a> Files<'a> {
    pub(super) fn open(run: ReportContext<'a>, origin: &HeaderInfo, summary: &mut Summary) -> Self {
        let of_binaries = run.binaries.ids().map(|binary| of_binary(binary, run, origin, summary));
        let mut files =
            Self { of_run: Vec::new(), of_binaries: of_binaries.collect(), touched: Vec::new() };
        match run.options.logfile.as_ref().map(|path| Logfile::create(path, run.options)) {
            Some(Ok(logfile)) => files.add(logfile),
            Some(Err(error)) => summary.fail(None, error),
            None => {}
        }
        if let Some(path) = &run.options.junit_file {
            files.add(Junit::to_file(run, None, path.clone()));
        }
        files
    }

    pub(super) fn add(&mut self, reporter: impl Reporter + 'a) {
        self.of_run.push(Box::new(reporter));
    }

    pub(super) fn event(
        &mut self,
        event: &Event,
        flush: bool,
        summary: &mut Summary,
        console: &mut Console,
    ) {
        if let Event::Started(instance) | Event::Finished(instance, _) = event {
            each(&mut self.of_binaries[instance.binary], summary, |file, _| {
                file.event(event, console)
            });
            if self.touched.last() != Some(&instance.binary) {
                self.touched.push(instance.binary);
            }
        }
        each(&mut self.of_run, summary, |file, _| file.event(event, console));
        while flush && let Some(binary) = self.touched.pop() {
            each(&mut self.of_binaries[binary], summary, |file, _| file.flush());
        }
    }

    /// Passes a run-level error to the reporters of the binary `of`, or of all binaries, and
    /// flushes them at once.
    pub(super) fn problem(
        &mut self,
        of: Option<BinaryId>,
        text: String,
        summary: &mut Summary,
        console: &mut Console,
    ) {
        let event = Event::Problem(of, text);
        for binary in self.of_binaries.ids().filter(|&binary| of.is_none_or(|of| of == binary)) {
            each(&mut self.of_binaries[binary], summary, |file, _| {
                file.event(&event, console).and_then(|()| file.flush())
            });
        }
    }

    pub(super) fn end(&mut self, summary: &mut Summary, console: &mut Console) {
        for files in self.of_binaries.iter_mut().chain([&mut self.of_run]) {
            each(files, summary, |file, summary| file.end(summary, console));
        }
    }
}

/// Opens the reporters that write a separate file for each binary.
fn of_binary<'a>(
    binary: BinaryId,
    run: ReportContext<'a>,
    origin: &HeaderInfo,
    summary: &mut Summary,
) -> Reporters<'a> {
    let mut files = Reporters::new();
    if run.options.keeps_record {
        files.push(Box::new(RecordWriter::begin(binary, run)));
    }
    if run.options.keeps_times {
        files.push(Box::new(LastTimes::recorder(&run.binaries[binary])));
    }
    if let Some(directory) = &run.options.report_dir {
        match journal::Writer::create(directory, binary, run, origin) {
            Ok(journal) => {
                files.push(Box::new(Junit::to_file(run, Some(binary), journal.junit_file.clone())));
                files.push(Box::new(journal));
            }
            Err(error) => summary.fail(None, error),
        }
    }
    files
}

/// Calls `call` on each reporter. A reporter that returns an error fails the run and is removed.
fn each(
    files: &mut Reporters,
    summary: &mut Summary,
    mut call: impl FnMut(&mut dyn Reporter, &Summary) -> io::Result<()>,
) {
    let mut position = 0;
    while position < files.len() {
        match call(&mut *files[position], summary) {
            Ok(()) => position += 1,
            Err(error) => {
                summary.fail(None, error);
                files.remove(position);
            }
        }
    }
}
