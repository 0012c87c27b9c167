//! Analyses the results of one test on one kind of machine over many runs: is it failing, flaky,
//! fixed or slower? Runs are identified by index, oldest first.

/// A test's state in one run. If the run has several results for the test, as from two builds, the
/// variant that is declared last wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum TestState {
    /// The test's binary ran on this kind of machine, but without the test.
    Unlisted,
    Skipped,
    Quarantined,
    Passed,
    Xfailed,
    /// The result was lost or interrupted, or the run lacks the test's binary or kind of machine.
    Unknown,
    /// The test failed, and then passed in the same run.
    Flaky,
    Failed,
}

impl TestState {
    pub(super) fn has_run(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky | Self::Failed | Self::Xfailed)
    }

    pub(super) fn is_bad(self) -> bool {
        matches!(self, Self::Flaky | Self::Failed)
    }
}

/// Identifies a cause among the causes of all runs.
#[derive(Clone, Copy, Default)]
pub(super) struct CauseId {
    /// The cause's index in `History::causes`.
    pub(super) own: u32,
    /// An id shared by causes that differ only in numbers.
    pub(super) kind: u32,
}

/// What one run says of a test.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub(super) state: TestState,
    pub(super) seconds: f32,
    pub(super) cause: CauseId,
}

/// One test's cells, one per run, oldest first.
#[derive(Clone, Copy)]
pub(super) struct Series<'a>(pub(super) &'a [Cell]);

/// The streak of failures at the end of a series.
#[derive(Debug, PartialEq)]
pub(super) struct Failing {
    pub(super) since: usize,
    pub(super) last: usize,
    /// Whether an earlier run is known not to have had the failure.
    pub(super) is_new: bool,
}

/// A slowdown: the run in which it began, and the median seconds before and now.
#[derive(Debug, PartialEq)]
pub(super) struct Slower {
    pub(super) since: usize,
    pub(super) before: f32,
    pub(super) now: f32,
}

/// How many passes in a row must be slow. One or two may be due to a busy machine.
const SLOW_PASSES: usize = 3;
/// A test's usual time is the median of its first passes, up to this many.
const FIRST_PASSES: usize = 5;

fn is_slower(now: f32, before: f32) -> bool {
    now >= 1.5 * before && now >= before + 0.25
}

fn median(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    values[(values.len() - 1) / 2]
}

impl<'a> Series<'a> {
    pub(super) fn runs_where(
        self,
        wanted: impl Fn(TestState) -> bool + Clone + 'a,
    ) -> impl DoubleEndedIterator<Item = usize> + Clone + 'a {
        (0..self.0.len()).filter(move |&at| wanted(self.0[at].state))
    }

    fn known(self) -> impl DoubleEndedIterator<Item = usize> + Clone + 'a {
        self.runs_where(|state| state != TestState::Unknown)
    }

    /// Returns the streaks of failures, each as a list of runs. A run that did not execute the test
    /// does not end a streak.
    fn failure_streaks(self) -> Vec<Vec<usize>> {
        let (mut failure_streaks, mut is_failing) = (Vec::<Vec<_>>::new(), false);
        for at in self.runs_where(TestState::has_run) {
            match (self.0[at].state.is_bad(), failure_streaks.last_mut()) {
                (true, Some(episode)) if is_failing => episode.push(at),
                (true, _) => failure_streaks.push(vec![at]),
                (false, _) => {}
            }
            is_failing = self.0[at].state == TestState::Failed;
        }
        failure_streaks
    }

    /// Returns the streak of failures that the series ends with. Returns `None` for a test that is
    /// only flaky: it has failed for as long and in the same way before, and then passed again.
    pub(super) fn failing(self) -> Option<Failing> {
        let last = self.known().next_back().filter(|&at| self.0[at].state == TestState::Failed)?;
        let mut earlier = self.failure_streaks();
        let now = earlier.pop()?;
        let is_alike = |&at: &usize| self.0[at].cause.kind == self.0[last].cause.kind;
        let is_usual = self.is_flaky()
            && earlier.iter().any(|it| it.len() >= now.len() && it.iter().any(is_alike));
        let is_new = self.known().next() != Some(now[0]);
        (!is_usual).then_some(Failing { since: now[0], last, is_new })
    }

    /// Whether the test has passed on a retry, or between two failures.
    pub(super) fn is_flaky(self) -> bool {
        let mut bad = self.runs_where(TestState::is_bad);
        let Some(first) = bad.next() else { return false };
        let between = &self.0[first..=bad.next_back().unwrap_or(first)];
        between.iter().any(|cell| matches!(cell.state, TestState::Passed | TestState::Flaky))
    }

    /// Returns the first and last run of the test's only streak of failures, if it has passed
    /// since.
    pub(super) fn fixed(self) -> Option<(usize, usize)> {
        let mut failures = self.runs_where(TestState::is_bad);
        let (first, last) = (failures.clone().next()?, failures.next_back()?);
        let has_passed = self.0[last..].iter().any(|cell| cell.state == TestState::Passed);
        (has_passed && !self.is_flaky()).then_some((first, last))
    }

    /// For a test that the newest run did not execute, returns the last run that did, and the run
    /// that best explains why it stopped.
    pub(super) fn last_ran(self) -> Option<(usize, usize)> {
        let newest = self.0.len() - 1;
        let last = self.runs_where(TestState::has_run).next_back().filter(|&at| at < newest)?;
        Some((last, self.known().next_back().filter(|&at| at > last).unwrap_or(newest)))
    }

    /// If the series ends with a streak of `state`, returns the streak's first and last run.
    pub(super) fn ends_as(self, state: TestState) -> Option<(usize, usize)> {
        let mut stretch = self.known().rev().take_while(|&at| self.0[at].state == state);
        let last = stretch.next()?;
        Some((stretch.last().unwrap_or(last), last))
    }

    /// Whether `run` is the first run in which the test's state is known.
    pub(super) fn begins_at(self, run: usize) -> bool {
        self.known().next() == Some(run)
    }

    /// Returns the slowdown, if the latest passes are all clearly slower than the first ones.
    pub(super) fn slower(self) -> Option<Slower> {
        let seconds = |at: usize| self.0[at].seconds;
        let passes = self.runs_where(|state| state == TestState::Passed);
        let earlier = passes.clone().count().checked_sub(SLOW_PASSES).filter(|&it| it > 0)?;
        let before = median(passes.clone().take(earlier.min(FIRST_PASSES)).map(seconds).collect());
        let slow = Vec::from_iter(passes.rev().take_while(|&at| is_slower(seconds(at), before)));
        let now = median(slow.get(..SLOW_PASSES)?.iter().copied().map(seconds).collect());
        Some(Slower { since: *slow.last()?, before, now })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses the letters of the legend. In addition, `G` is a failure with another cause, and a
    /// digit is a pass that took that many seconds.
    fn cells(strip: &str) -> Vec<Cell> {
        let cell = |letter: char| Cell {
            state: match letter {
                'F' | 'G' => TestState::Failed,
                'f' => TestState::Flaky,
                'q' => TestState::Quarantined,
                's' => TestState::Skipped,
                'x' => TestState::Xfailed,
                '-' => TestState::Unlisted,
                '?' => TestState::Unknown,
                _ => TestState::Passed,
            },
            seconds: letter.to_digit(10).unwrap_or(0) as f32,
            cause: CauseId { own: 0, kind: u32::from(letter == 'G') },
        };
        strip.chars().map(cell).collect()
    }

    #[test]
    fn a_failure_is_new_unless_it_has_always_been_there_or_has_come_and_gone() {
        let failing = |strip| Series(&cells(strip)).failing().map(|it| (it.since, it.is_new));
        for (strip, since) in [("..FF", 2), ("--F", 2), (".FsF?", 1), (".F.FF", 3), (".F.G", 3)] {
            assert_eq!(failing(strip), Some((since, true)), "{strip}");
        }
        assert_eq!(failing("?FF"), Some((1, false)));
        assert_eq!(["..F.", "..Fq", "..F-", ".F..F", ".f.F", "??"].map(failing), [None; 6]);
    }

    #[test]
    fn a_test_that_broke_once_is_mended_and_not_flaky() {
        let both = |strip| (Series(&cells(strip)).is_flaky(), Series(&cells(strip)).fixed());
        assert_eq!([".FsF.", "F.?"].map(both), [(false, Some((1, 3))), (false, Some((0, 0)))]);
        assert_eq!([".F.F.", "..f.", "F.F"].map(both), [(true, None); 3]);
        assert_eq!(["....", ".F?F", ".Fq", ".FxxF"].map(both), [(false, None); 4]);
    }

    #[test]
    fn a_lost_result_breaks_no_quarantine_and_a_pass_does() {
        let of = |strip| Series(&cells(strip)).ends_as(TestState::Quarantined);
        assert_eq!(["q.q?q?", "q", "qq."].map(of), [Some((2, 4)), Some((0, 0)), None]);
    }

    #[test]
    fn a_lost_result_hides_no_earlier_reason_for_not_running() {
        let of = |strip| Series(&cells(strip)).last_ran();
        assert_eq!([".--?", "..??", "s.", "ss"].map(of), [Some((0, 2)), Some((1, 3)), None, None]);
    }

    #[test]
    fn only_three_slow_passes_in_a_row_are_slower() {
        let slower = |strip| Series(&cells(strip)).slower();
        assert_eq!(slower("92222345F6"), Some(Slower { since: 5, before: 2.0, now: 5.0 }));
        assert_eq!(slower("1222"), Some(Slower { since: 1, before: 1.0, now: 2.0 }));
        assert!(
            ["2222299", "2229992", "999", "8888999", "0000"]
                .map(slower)
                .iter()
                .all(Option::is_none)
        );
    }
}
