//! One test on one kind of machine through the runs, and what can be said of it. Positions are those of the runs, oldest
//! first.

/// Where one run has several for a test, as from two builds, the greatest counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum State {
    /// Its binary ran on this kind of machine without it.
    Unlisted,
    Skipped,
    Quarantined,
    Passed,
    Xfailed,
    /// The run has lost it, has cut it short, or lacks its binary or its kind of machine.
    Unknown,
    /// It failed, and then passed in the same run.
    Flaky,
    Failed,
}

impl State {
    pub(super) fn has_run(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky | Self::Failed | Self::Xfailed)
    }

    pub(super) fn is_bad(self) -> bool {
        matches!(self, Self::Flaky | Self::Failed)
    }
}

/// The position of a cause among those of all runs. Two that differ only in numbers have the same `kind`.
#[derive(Clone, Copy, Default)]
pub(super) struct CauseId {
    pub(super) own: u32,
    pub(super) kind: u32,
}

/// What one run says of a test.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub(super) state: State,
    pub(super) seconds: f32,
    pub(super) cause: CauseId,
}

#[derive(Clone, Copy)]
pub(super) struct Series<'a>(pub(super) &'a [Cell]);

/// The failures in a row with which a series ends.
#[derive(Debug, PartialEq)]
pub(super) struct Failing {
    pub(super) since: usize,
    pub(super) last: usize,
    /// Whether an earlier run is known not to have had the failure.
    pub(super) is_new: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Slower {
    pub(super) since: usize,
    pub(super) before: f32,
    pub(super) now: f32,
}

/// So many passes in a row must be slow, since one or two may have met a busy machine.
const SLOW_PASSES: usize = 3;
/// The usual time is the median of at most so many first passes.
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
        wanted: impl Fn(State) -> bool + Clone + 'a,
    ) -> impl DoubleEndedIterator<Item = usize> + Clone + 'a {
        (0..self.0.len()).filter(move |&at| wanted(self.0[at].state))
    }

    fn known(self) -> impl DoubleEndedIterator<Item = usize> + Clone + 'a {
        self.runs_where(|state| state != State::Unknown)
    }

    /// Each time that it began to fail, with the runs until it stopped. A run that did not try it changes nothing.
    fn episodes(self) -> Vec<Vec<usize>> {
        let (mut episodes, mut is_failing) = (Vec::<Vec<_>>::new(), false);
        for at in self.runs_where(State::has_run) {
            match (self.0[at].state.is_bad(), episodes.last_mut()) {
                (true, Some(episode)) if is_failing => episode.push(at),
                (true, _) => episodes.push(vec![at]),
                (false, _) => {}
            }
            is_failing = self.0[at].state == State::Failed;
        }
        episodes
    }

    /// Absent also if the test has failed as long and in the same way before, and passed again: then it is only flaky.
    pub(super) fn failing(self) -> Option<Failing> {
        let last = self.known().next_back().filter(|&at| self.0[at].state == State::Failed)?;
        let mut earlier = self.episodes();
        let now = earlier.pop()?;
        let is_alike = |&at: &usize| self.0[at].cause.kind == self.0[last].cause.kind;
        let is_usual = self.is_flaky()
            && earlier.iter().any(|it| it.len() >= now.len() && it.iter().any(is_alike));
        let is_new = self.known().next() != Some(now[0]);
        (!is_usual).then_some(Failing { since: now[0], last, is_new })
    }

    /// It has passed on a retry, or between two failures.
    pub(super) fn is_flaky(self) -> bool {
        let mut bad = self.runs_where(State::is_bad);
        let Some(first) = bad.next() else { return false };
        let between = &self.0[first..=bad.next_back().unwrap_or(first)];
        between.iter().any(|cell| matches!(cell.state, State::Passed | State::Flaky))
    }

    /// The first and last run of its only failures, if it has passed since.
    pub(super) fn mended(self) -> Option<(usize, usize)> {
        let mut failures = self.runs_where(State::is_bad);
        let (first, last) = (failures.clone().next()?, failures.next_back()?);
        let has_passed = self.0[last..].iter().any(|cell| cell.state == State::Passed);
        (has_passed && !self.is_flaky()).then_some((first, last))
    }

    /// If the newest run has not tried it: the last that has, and the run that best says why.
    pub(super) fn last_ran(self) -> Option<(usize, usize)> {
        let newest = self.0.len() - 1;
        let last = self.runs_where(State::has_run).next_back().filter(|&at| at < newest)?;
        Some((last, self.known().next_back().filter(|&at| at > last).unwrap_or(newest)))
    }

    /// The first and last run of the stretch with which it ends, if that is of this state.
    pub(super) fn ends_as(self, state: State) -> Option<(usize, usize)> {
        let mut stretch = self.known().rev().take_while(|&at| self.0[at].state == state);
        let last = stretch.next()?;
        Some((stretch.last().unwrap_or(last), last))
    }

    pub(super) fn begins_at(self, run: usize) -> bool {
        self.known().next() == Some(run)
    }

    pub(super) fn slower(self) -> Option<Slower> {
        let seconds = |at: usize| self.0[at].seconds;
        let passes = self.runs_where(|state| state == State::Passed);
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

    /// As in the legend. `G` is a failure of another cause, and a digit a pass of so many seconds.
    fn cells(strip: &str) -> Vec<Cell> {
        let cell = |letter: char| Cell {
            state: match letter {
                'F' | 'G' => State::Failed,
                'f' => State::Flaky,
                'q' => State::Quarantined,
                's' => State::Skipped,
                'x' => State::Xfailed,
                '-' => State::Unlisted,
                '?' => State::Unknown,
                _ => State::Passed,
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
        let both = |strip| (Series(&cells(strip)).is_flaky(), Series(&cells(strip)).mended());
        assert_eq!([".FsF.", "F.?"].map(both), [(false, Some((1, 3))), (false, Some((0, 0)))]);
        assert_eq!([".F.F.", "..f.", "F.F"].map(both), [(true, None); 3]);
        assert_eq!(["....", ".F?F", ".Fq", ".FxxF"].map(both), [(false, None); 4]);
    }

    #[test]
    fn a_lost_result_breaks_no_quarantine_and_a_pass_does() {
        let of = |strip| Series(&cells(strip)).ends_as(State::Quarantined);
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
