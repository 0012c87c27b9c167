//! Runs the tests of a libtest binary in one process, as cargo does, so that they share statics and
//! static locks.
//!
//! If that process crashes or hangs, each test that was running is run again in a process of its
//! own, to find the culprit. The tests that had not started continue in a new shared process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::progress::{BatchProgress, StartedTest, take_entries};
use super::sections::BatchOutput;
use super::{Proxy, show};
use hwtest_engine::model::{SLOW_SECONDS, code};
use hwtest_engine::supervise::with_output;
use hwtest_engine::text::some_of;
use hwtest_runtime::capture::Capture;
use hwtest_runtime::protocol::{Batch, BatchTest, End, Reply, Report};
use hwtest_runtime::sys;

/// How long the process may take to exit after its last test, for example in exit handlers.
const EXIT_LIMIT: Duration = Duration::from_secs(30);

/// The state of one libtest process that runs many tests.
struct SharedProcess {
    progress: BatchProgress,
    start: Instant,
    /// The file that libtest's `--logfile` writes results to.
    log: File,
    /// Bytes read from the log that do not form a complete entry yet.
    unread: Vec<u8>,
    /// Results that wait for their captured output, which libtest prints only at the end. Keyed by
    /// test name.
    held: BTreeMap<String, (BatchTest, End, Duration)>,
    /// The tests that passed, but exceeded their time limit. They may have been waiting for other
    /// tests, so they are run again alone.
    late: Vec<BatchTest>,
    failed: BTreeSet<String>,
}

impl Proxy<'_> {
    /// Runs all tests of the batch, in as few processes as the limit on command length allows.
    pub(super) fn run_batch(&mut self, Batch { tests, threads, log }: Batch) {
        let mut waiting = VecDeque::from(tests);
        while !waiting.is_empty() {
            let mut length = 0;
            let fits = |test: &&BatchTest| {
                length += test.name.len() + 9;
                length < sys::LONGEST_COMMAND
            };
            let count = waiting.iter().take_while(fits).count().max(1);
            let tests = VecDeque::from_iter(waiting.drain(..count));
            if count == 1 {
                self.run_and_report_alone(&tests[0]);
                continue;
            }
            let log = log.as_deref().map_err(|error| io::Error::other(&**error));
            let unstarted =
                log.and_then(|log| self.run_shared(&tests, threads, log)).unwrap_or_else(|error| {
                    tests.iter().for_each(|test| {
                        self.finish(test.ticket, End::Refused(error.to_string()), Duration::ZERO)
                    });
                    VecDeque::new()
                });
            unstarted.into_iter().rev().for_each(|test| waiting.push_front(test));
        }
    }

    fn finish_with(&self, test: &BatchTest, output: String, end: End, duration: Duration) {
        if !output.is_empty() {
            self.report(test.ticket, Report::Output(output));
        }
        self.finish(test.ticket, end, duration);
    }

    fn capture_alone(&mut self, test: &BatchTest) -> (String, End, Duration) {
        let (mut output, is_live) = (Capture::default(), self.assignment.is_live);
        let take = |bytes: &[u8]| if is_live { show(bytes) } else { output.push(bytes) };
        let (end, duration) = self.run_alone(test.ticket, &test.name, test.limit, take);
        (output.take(), end, duration)
    }

    /// Runs a test in its own process and reports the result. Returns whether it crashed or timed
    /// out.
    fn run_and_report_alone(&mut self, test: &BatchTest) -> bool {
        let (output, end, duration) = self.capture_alone(test);
        let has_died = matches!(end, End::Crashed(_) | End::TimedOut(_));
        self.finish_with(test, output, end, duration);
        has_died
    }

    /// Runs `tests` in one libtest process, with its log at `path`. Returns the tests that did not
    /// start. After an error, no test has started.
    fn run_shared(
        &mut self,
        tests: &VecDeque<BatchTest>,
        threads: usize,
        path: &Path,
    ) -> io::Result<VecDeque<BatchTest>> {
        let _ = fs::remove_file(path);
        let log = File::create_new(path)?;
        let Self { assignment, .. } = &*self;
        let valued = [format!("--test-threads={threads}"), format!("--logfile={}", path.display())];
        let switches = [
            ("--include-ignored", assignment.runs_ignored),
            ("--show-output", assignment.shows_output),
            ("--nocapture", assignment.is_live),
        ];
        let mut arguments = vec!["--exact", "--color=never", &valued[0], &valued[1]];
        arguments.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
        arguments.extend(tests.iter().map(|test| &*test.name));
        let mut process = self.start(&arguments)?;

        let (progress, start) = (BatchProgress::new(tests.clone(), threads), Instant::now());
        let mut shared = SharedProcess {
            progress,
            start,
            log,
            unread: Vec::new(),
            held: BTreeMap::new(),
            late: Vec::new(),
            failed: BTreeSet::new(),
        };
        let mut sections = BatchOutput::new(tests.iter().map(|test| &*test.name));
        let (mut path, mut has_hung) = (Some(path), false);
        let status = loop {
            let status = process.poll(|line| {
                // libtest has opened the log by now. Unlink it, so that it is not left behind if we
                // are killed.
                let _ = path.take_if(|_| line.starts_with(b"running ")).map(fs::remove_file);
                let has_ended = |name: &str| {
                    self.read_log(&mut shared);
                    shared.held.contains_key(name)
                };
                let uncaptured = sections.read(line, has_ended);
                if self.assignment.is_live {
                    show(&uncaptured);
                }
            });
            self.read_log(&mut shared);
            if let Some(status) = status.transpose() {
                break status.ok();
            }
            if !has_hung && shared.progress.has_hung(start.elapsed(), EXIT_LIMIT) {
                has_hung = true;
                process.kill();
            }
        };
        drop(process);
        self.orphans.sweep();
        Ok(self.finish_shared(shared, sections, status.filter(|_| !has_hung)))
    }

    /// Reads new entries from libtest's log, and reports the tests that have started, ended or
    /// become slow.
    fn read_log(&self, shared: &mut SharedProcess) {
        let now = shared.start.elapsed();
        let begin = |progress: &mut BatchProgress| {
            progress
                .start_next(now)
                .iter()
                .for_each(|it| self.report(it.test.ticket, Report::Began))
        };
        begin(&mut shared.progress);
        // A log that cannot be read leaves tests without a result, which fails the run.
        let _ = shared.log.read_to_end(&mut shared.unread);
        for (name, end) in take_entries(&mut shared.unread) {
            let has_failed = matches!(end, End::Erred(_));
            match shared.progress.end(&name, now) {
                Some(StartedTest { test, start, .. }) => {
                    self.note_end(shared, test, end, now - start)
                }
                // libtest runs a function twice if two macros have each made it a test.
                None if has_failed && !shared.failed.contains(&name) => {
                    self.link.send(&Reply::Problem(format!(
                        "libtest ran {name} twice, and it failed the second time"
                    )))
                }
                None => {}
            }
            shared.failed.extend(has_failed.then_some(name));
            begin(&mut shared.progress);
        }
        for running in &mut shared.progress.running {
            if (now - running.start).as_secs() >= SLOW_SECONDS
                && !std::mem::replace(&mut running.is_reported_slow, true)
            {
                self.report(running.test.ticket, Report::Slow);
            }
        }
    }

    /// Reports a test's result, or holds it back if it still needs its output or a second run.
    fn note_end(&self, shared: &mut SharedProcess, test: BatchTest, end: End, duration: Duration) {
        let has_failed = matches!(end, End::Erred(_));
        if !has_failed && test.limit.is_some_and(|limit| duration >= limit) {
            shared.late.push(test);
        } else if (has_failed || self.assignment.shows_output) && !self.assignment.is_live {
            self.report(test.ticket, Report::Ended(end.clone().into()));
            shared.held.insert(test.name.to_string(), (test, end, duration));
        } else {
            self.finish(test.ticket, end, duration);
        }
    }

    /// Reports the remaining results after the shared process has ended, and returns the tests that
    /// did not start. `status` is `None` if the process hung.
    fn finish_shared(
        &mut self,
        shared: SharedProcess,
        mut sections: BatchOutput,
        status: Option<ExitStatus>,
    ) -> VecDeque<BatchTest> {
        let SharedProcess {
            progress: BatchProgress { waiting, running, .. },
            held,
            late,
            start,
            failed,
            ..
        } = shared;
        let (elapsed, uncaptured) = (start.elapsed(), sections.take_uncaptured());
        let how = status.map_or("hung".to_owned(), sys::describe);
        let shared_output = match uncaptured.trim() {
            text if text.is_empty() || self.assignment.is_live => String::new(),
            text => format!("[printed by the process that this test shared with others]\n{text}\n"),
        };
        for (test, end, duration) in held.into_values() {
            let output = match end {
                // The crash lost this test's output, so run it again for that. The failure stands,
                // whatever the second run does.
                End::Erred(_) if !running.is_empty() => {
                    format!(
                        "[its output was lost when its process {how}; this is from another run]\n"
                    ) + &self.capture_alone(&test).0
                }
                End::Erred(_) => sections.take(&test.name, "failures") + &shared_output,
                _ => sections.take(&test.name, "successes"),
            };
            self.finish_with(&test, output, end, duration);
        }

        let expected = if failed.is_empty() { code::SUCCESS } else { code::FAILURE };
        let problem = match &*running {
            [] if status.and_then(|status| status.code()) == Some(expected.into()) => None,
            [] => Some(format!("libtest's process {how} after its tests had ended")),
            [StartedTest { test, start, .. }] => {
                let end = match test.limit.filter(|_| status.is_none()) {
                    Some(limit) => End::TimedOut(hwtest_engine::supervise::timed_out(limit)),
                    None => End::Crashed(format!("{how} before the test ended")),
                };
                self.finish_with(test, shared_output, end, elapsed - *start);
                None
            }
            several => {
                let deaths =
                    several.iter().filter(|it| self.run_and_report_alone(&it.test)).count();
                let names = some_of(&Vec::from_iter(several.iter().map(|it| &*it.test.name)));
                (deaths == 0).then(|| {
                    format!("libtest's process {how} while it ran {names}, and none did so alone")
                })
            }
        };
        problem
            .into_iter()
            .for_each(|problem| self.link.send(&Reply::Problem(with_output(problem, &uncaptured))));
        late.iter().for_each(|test| _ = self.run_and_report_alone(test));
        waiting
    }
}
