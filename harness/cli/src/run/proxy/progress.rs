//! Tracks which tests of a libtest process are running.
//!
//! Stable libtest does not say when a test starts. But it starts tests in name order, one whenever
//! another ends. And `--logfile` records each end in a file that no test's output can get into.

use std::collections::VecDeque;
use std::time::Duration;

use hwtest_runtime::protocol::{BatchTest, End};

/// The waiting and running tests of one libtest process.
pub(super) struct BatchProgress {
    threads: usize,
    pub(super) waiting: VecDeque<BatchTest>,
    pub(super) running: Vec<StartedTest>,
    /// When a test last started or ended. All times count from the start of the process.
    last_change: Duration,
}

pub(super) struct StartedTest {
    pub(super) test: BatchTest,
    pub(super) start: Duration,
    /// Whether the test has already been reported as slow.
    pub(super) is_reported_slow: bool,
}

impl BatchProgress {
    pub(super) fn new(waiting: VecDeque<BatchTest>, threads: usize) -> Self {
        Self { threads, waiting, running: Vec::new(), last_change: Duration::ZERO }
    }

    /// Marks as running the tests that libtest starts now, and returns them.
    pub(super) fn start_next(&mut self, now: Duration) -> &[StartedTest] {
        let before = self.running.len();
        let next = self.waiting.drain(..self.waiting.len().min(self.threads - before));
        self.running.extend(next.map(|test| StartedTest {
            test,
            start: now,
            is_reported_slow: false,
        }));
        &self.running[before..]
    }

    /// Marks the test `name` as ended, and returns it. Returns `None` if it has ended before.
    pub(super) fn end(&mut self, name: &str, now: Duration) -> Option<StartedTest> {
        self.last_change = now;
        if let Some(position) = self.running.iter().position(|it| it.test.name == name) {
            return Some(self.running.remove(position));
        }
        let test = self.waiting.remove(self.waiting.iter().position(|test| test.name == name)?)?;
        Some(StartedTest { test, start: now, is_reported_slow: false })
    }

    /// Whether the process counts as hung: no test has ended within the longest time limit of the
    /// running tests, or the process has not exited within `exit_limit` of its last test.
    ///
    /// Limits are not applied per test, since a test may spend its time waiting for a static lock
    /// that another test holds.
    pub(super) fn has_hung(&self, now: Duration, exit_limit: Duration) -> bool {
        let limit = match &*self.running {
            [] => Some(exit_limit),
            running => running.iter().filter_map(|it| it.test.limit).max(),
        };
        limit.is_some_and(|limit| now - self.last_change >= limit)
    }
}

/// Removes the complete entries from the start of `log`, and returns each test's name and result.
///
/// An entry is `ok NAME`, `ignored NAME`, `failed NAME` or `failed: NOTE NAME`. The further lines
/// of a note begin with a space, and libtest writes the entry's final newline last.
pub(super) fn take_entries(log: &mut Vec<u8>) -> Vec<(String, End)> {
    let ends_an_entry = |&end: &usize| log[end - 1] == b'\n' && log.get(end) != Some(&b' ');
    let rest = log.split_off((1..=log.len()).rfind(ends_an_entry).unwrap_or(0));
    let whole = std::mem::replace(log, rest);
    let entry = |line: &str| {
        let end = match line.split([' ', ':']).next()? {
            "ok" => End::Returned,
            "ignored" => End::Ignored(None),
            _ => End::Erred(None),
        };
        Some((line.rsplit_once(' ')?.1.to_owned(), end))
    };
    String::from_utf8_lossy(&whole).replace("\n ", " ").lines().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use hwtest_engine::model::JobId;
    use hwtest_runtime::protocol::Ticket;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn entries_come_whole_however_the_log_is_cut() {
        let start =
            "ok a::b\nfailed: panic did not contain expected string\n      panic message: \"x\"";
        let mut log = Vec::from(start);
        assert_eq!(take_entries(&mut log), [("a::b".into(), End::Returned)]);
        log.extend(b"\n expected substring: \"ok\" c\nignored d\nfailed e\n");
        let ends = [("c", End::Erred(None)), ("d", End::Ignored(None)), ("e", End::Erred(None))];
        assert_eq!(take_entries(&mut log), ends.map(|(name, end)| (name.into(), end)));
        assert!(log.is_empty());
    }

    #[test]
    fn each_end_starts_a_test_and_puts_off_the_time_out() {
        let test = |(name, limit): (&'static str, _)| BatchTest {
            ticket: Ticket::new(JobId(0)),
            name: name.into(),
            limit: Option::map(limit, seconds),
        };
        let mut progress =
            BatchProgress::new([("a", Some(5)), ("b", None), ("c", Some(2))].map(test).into(), 2);
        let has_hung = |progress: &BatchProgress, now| progress.has_hung(seconds(now), seconds(30));
        assert_eq!(progress.start_next(seconds(0)).len(), 2);
        assert!(!has_hung(&progress, 4) && has_hung(&progress, 5));

        assert_eq!(progress.end("b", seconds(4)).unwrap().start, seconds(0));
        assert_eq!(progress.start_next(seconds(4))[0].test.name, "c");
        assert!(!has_hung(&progress, 8) && has_hung(&progress, 9));

        assert_eq!(
            ["a", "c", "c"].map(|name| progress.end(name, seconds(10)).is_some()),
            [true, true, false]
        );
        assert!(!has_hung(&progress, 39) && has_hung(&progress, 40));
    }
}
