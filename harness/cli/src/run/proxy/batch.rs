//! Runs libtest's tests in one process, as cargo does, so that they share their statics and its locks.
//!
//! When that process crashes or hangs, the tests that were running each get one of their own, which shows the guilty
//! one. Those that had not started go on in a new shared process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::progress::{Progress, Running, take_entries};
use super::sections::Sections;
use super::{Proxy, show};
use hwtest_engine::model::{SLOW_SECONDS, code};
use hwtest_engine::supervise::with_output;
use hwtest_engine::text::some_of;
use hwtest_runtime::capture::Capture;
use hwtest_runtime::protocol::{Batch, BatchTest, End, Reply, Report};
use hwtest_runtime::sys;

/// How long the process has for its exit handlers.
const EXIT_LIMIT: Duration = Duration::from_secs(30);

/// One shared process, as far as it has come.
struct Shared {
    progress: Progress,
    start: Instant,
    log: File,
    /// What has been read of the log, and is no whole entry yet.
    unread: Vec<u8>,
    /// By name, the results that wait for their output, which libtest prints at its end.
    held: BTreeMap<String, (BatchTest, End, Duration)>,
    /// The tests that passed, but after their limit. They may have waited for others.
    late: Vec<BatchTest>,
    failed: BTreeSet<String>,
}

impl Proxy<'_> {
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
                self.judge_alone(&tests[0]);
                continue;
            }
            let log = log.as_deref().map_err(|error| io::Error::other(&**error));
            let unstarted =
                log.and_then(|log| self.share(&tests, threads, log)).unwrap_or_else(|error| {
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

    /// Says whether the test has crashed or hung.
    fn judge_alone(&mut self, test: &BatchTest) -> bool {
        let (output, end, duration) = self.capture_alone(test);
        let has_died = matches!(end, End::Crashed(_) | End::TimedOut(_));
        self.finish_with(test, output, end, duration);
        has_died
    }

    /// Gives the tests that have not started. After an error, none has.
    fn share(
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

        let (progress, start) = (Progress::new(tests.clone(), threads), Instant::now());
        let mut shared = Shared {
            progress,
            start,
            log,
            unread: Vec::new(),
            held: BTreeMap::new(),
            late: Vec::new(),
            failed: BTreeSet::new(),
        };
        let mut sections = Sections::new(tests.iter().map(|test| &*test.name));
        let (mut path, mut has_hung) = (Some(path), false);
        let status = loop {
            let status = process.poll(|line| {
                // libtest has the log open by now, and without a name no kill can leave it behind.
                let _ = path.take_if(|_| line.starts_with(b"running ")).map(fs::remove_file);
                let has_ended = |name: &str| {
                    self.follow(&mut shared);
                    shared.held.contains_key(name)
                };
                let uncaptured = sections.read(line, has_ended);
                if self.assignment.is_live {
                    show(&uncaptured);
                }
            });
            self.follow(&mut shared);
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
        Ok(self.wind_up(shared, sections, status.filter(|_| !has_hung)))
    }

    /// Reports what the log has gained.
    fn follow(&self, shared: &mut Shared) {
        let now = shared.start.elapsed();
        let begin = |progress: &mut Progress| {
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
                Some(Running { test, start, .. }) => self.note_end(shared, test, end, now - start),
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
                && !std::mem::replace(&mut running.is_called_slow, true)
            {
                self.report(running.test.ticket, Report::Slow);
            }
        }
    }

    fn note_end(&self, shared: &mut Shared, test: BatchTest, end: End, duration: Duration) {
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

    /// `status` is absent if the process has hung. Gives the tests that have not started.
    fn wind_up(
        &mut self,
        shared: Shared,
        mut sections: Sections,
        status: Option<ExitStatus>,
    ) -> VecDeque<BatchTest> {
        let Shared {
            progress: Progress { waiting, running, .. }, held, late, start, failed, ..
        } = shared;
        let (elapsed, uncaptured) = (start.elapsed(), sections.take_uncaptured());
        let how = status.map_or("hung".to_owned(), sys::describe);
        let shared_output = match uncaptured.trim() {
            text if text.is_empty() || self.assignment.is_live => String::new(),
            text => format!("[printed by the process that this test shared with others]\n{text}\n"),
        };
        for (test, end, duration) in held.into_values() {
            let output = match end {
                // The verdict stands, whatever the test does when it runs again for its lost output.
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
            [Running { test, start, .. }] => {
                let end = match test.limit.filter(|_| status.is_none()) {
                    Some(limit) => End::TimedOut(hwtest_engine::supervise::timed_out(limit)),
                    None => End::Crashed(format!("{how} before the test ended")),
                };
                self.finish_with(test, shared_output, end, elapsed - *start);
                None
            }
            several => {
                let deaths = several.iter().filter(|it| self.judge_alone(&it.test)).count();
                let names = some_of(&Vec::from_iter(several.iter().map(|it| &*it.test.name)));
                (deaths == 0).then(|| {
                    format!("libtest's process {how} while it ran {names}, and none did so alone")
                })
            }
        };
        problem
            .into_iter()
            .for_each(|problem| self.link.send(&Reply::Problem(with_output(problem, &uncaptured))));
        late.iter().for_each(|test| _ = self.judge_alone(test));
        waiting
    }
}
