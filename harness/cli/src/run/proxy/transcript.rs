//! Parses the output of another harness's process to decide its test's result. The exit code alone
//! cannot tell a pass from a test that called `exit(0)`, or from a test that was not found.

use std::process::ExitStatus;
use std::sync::LazyLock;

use regex::bytes::Regex;

use hwtest_engine::model::Foreign;
use hwtest_runtime::protocol::End;
use hwtest_runtime::sys;

pub(super) const NO_TEST: &str = "no test to run";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

/// Matches the counts in libtest's summary line. libtest prints them in a single write, so no other
/// thread's output can split them.
static COUNTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\. ([0-9]+) passed; ([0-9]+) failed; ([0-9]+) ignored;"));
static RESULT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"test (.+?) +\.\.\. (ok|FAILED|ignored)(?:, (.*?))?\r?\n"));
static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running [0-9]+ tests?$"));

/// What the output of one process has said so far about the test `name`.
pub(super) struct Transcript<'a> {
    kind: Foreign,
    name: &'a str,
    stage: OutputStage,
    /// How many tests passed, failed and were ignored. Doctests may print two summary lines, which
    /// are added up.
    counts: Option<[u64; 3]>,
    ignore_reason: Option<String>,
    has_failed_subtest: bool,
    /// Set between criterion's `Testing NAME` and `Success` lines.
    is_in_criterion: bool,
}

/// Whether the output so far is before, within or after the test's own output.
enum OutputStage {
    Before,
    Within,
    After,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(kind: Foreign, name: &'a str) -> Self {
        Self {
            kind,
            name,
            stage: OutputStage::Before,
            counts: None,
            ignore_reason: None,
            has_failed_subtest: false,
            is_in_criterion: false,
        }
    }

    /// Takes in one line of output. Returns the part that is not libtest's own text, and a
    /// doctest's name and result if the line reports one.
    pub(super) fn read<'l>(&mut self, line: &'l [u8]) -> (&'l [u8], Option<(String, End)>) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let is_doc = self.kind == Foreign::Doctests;
        let is_summary = self.note_counts(line);
        if self.kind == Foreign::Opaque {
            return (line, None);
        }
        if let Some(result) = RESULT.captures(line)
            && (is_doc || result[1].starts_with(self.name.as_bytes()))
        {
            let [whole, name, word] =
                [0, 1, 2].map(|group| result.get(group).expect("it is not optional"));
            self.stage = OutputStage::After;
            self.ignore_reason = result.get(3).map(|reason| text(reason.as_bytes()));
            self.has_failed_subtest |= is_doc && word.as_bytes() == b"FAILED";
            let end = match word.as_bytes() {
                b"ok" => End::Returned,
                b"FAILED" => End::Erred(None),
                _ => End::Ignored(self.ignore_reason.clone()),
            };
            return (&line[..whole.start()], is_doc.then(|| (text(name.as_bytes()), end)));
        }

        let bare = line.trim_ascii();
        if self.kind == Foreign::Listing {
            self.is_in_criterion |= bare.strip_prefix(b"Testing ") == Some(self.name.as_bytes());
            self.is_in_criterion &= !bare.ends_with(b"Success");
        }
        let is_frame = match self.stage {
            OutputStage::Before if HEADING.is_match(bare) => {
                self.stage = OutputStage::Within;
                true
            }
            OutputStage::Before => bare.is_empty(),
            OutputStage::Within => is_doc && (is_summary || bare.is_empty()),
            OutputStage::After => {
                let own = ["", "failures:", self.name, &format!("---- {} stdout ----", self.name)];
                is_summary || HEADING.is_match(bare) || own.iter().any(|it| it.as_bytes() == bare)
            }
        };
        (if is_frame { &[] } else { line }, None)
    }

    /// Records the counts if `line` is libtest's summary line, and returns whether it is.
    fn note_counts(&mut self, line: &[u8]) -> bool {
        let Some(found) = COUNTS.captures(line) else { return false };
        let earlier = self.counts.filter(|_| self.kind == Foreign::Doctests).unwrap_or_default();
        let number = |group: usize| String::from_utf8_lossy(&found[group + 1]).parse().unwrap_or(0);
        self.counts = Some([0, 1, 2].map(|group| earlier[group].saturating_add(number(group))));
        true
    }

    /// Decides how the test ended, from its output and the exit status of its process.
    pub(super) fn end(self, status: ExitStatus) -> End {
        let how = sys::describe(status);
        let is_whole = matches!(self.kind, Foreign::Opaque | Foreign::Doctests);
        // A harness that starts with libtest's "running N tests" must also print libtest's summary.
        let owes_counts = matches!(self.kind, Foreign::Libtest { .. })
            || (self.kind == Foreign::Listing && !matches!(self.stage, OutputStage::Before));
        let is_cut_short = owes_counts || (self.is_in_criterion && status.success());
        match (self.counts, status.code()) {
            (None, _) if is_cut_short => End::Crashed(format!("{how} before the test ended")),
            (_, None) => End::Crashed(how),
            // The failed doctests were reported as subtests, and the verdict will name them.
            _ if self.has_failed_subtest => End::Returned,
            (Some([_, failed, _]), _) if failed > 0 && !is_whole => End::Erred(None),
            (Some(_), Some(code)) if code != 0 && !is_whole => {
                End::Crashed(format!("{how} after the test had ended"))
            }
            (_, Some(code)) if code != 0 => End::Erred(Some(format!("its process {how}"))),
            (Some([0, 0, 0]), _) if is_whole => End::Ignored(Some(NO_TEST.into())),
            (Some([0, 0, 0]), _) => {
                End::Refused("its binary lists this test, but does not find it".into())
            }
            (Some([0, 0, _]), _) => End::Ignored(self.ignore_reason),
            _ => End::Returned,
        }
    }
}
