//! The reporters that write files. One that cannot fails the run, and leaves the others working.

use std::io;

use super::journal::{self, Origin};
use super::junit::Junit;
use super::logfile::Logfile;
use super::record::Recorder;
use super::{Console, Context, LastTimes, Reporter, Summary};
use crate::model::{BinaryId, ById, Event};

type Reporters<'a> = Vec<Box<dyn Reporter + 'a>>;

pub(super) struct Files<'a> {
    of_run: Reporters<'a>,
    /// These see only their binary's tests.
    of_binaries: ById<BinaryId, Reporters<'a>>,
    /// The binaries that have had an event since the last flush.
    touched: Vec<BinaryId>,
}

impl<'a> Files<'a> {
    pub(super) fn open(run: Context<'a>, origin: &Origin, summary: &mut Summary) -> Self {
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

    /// Tells the files of one binary, or of all, at once.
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

fn of_binary<'a>(
    binary: BinaryId,
    run: Context<'a>,
    origin: &Origin,
    summary: &mut Summary,
) -> Reporters<'a> {
    let mut files = Reporters::new();
    if run.options.keeps_record {
        files.push(Box::new(Recorder::begin(binary, run)));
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

/// Drops the reporters that fail.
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
