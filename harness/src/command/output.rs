//! What a command did, and the checks on it.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use super::STREAMS;
use super::invocation::Invocation;
use super::search::Pattern;
use super::spool::Spool;
use hwtest_runtime::capture::Capture;
use hwtest_runtime::sys;
use hwtest_runtime::worker::{context, echo};

/// The result of [`Command::run`](super::Command::run).
///
/// Its checks chain. One that fails panics at the test's line, and shows the command ready to
/// paste. They see all of the output, however long. In a pattern, `^` and `$` match at the ends of lines.
///
/// A check on a file also takes a glob, such as `out/**/trace-*.json`. Some file must match it, and the check
/// must hold for all that do.
///
/// ```
/// hwtest::command("sh")
///     .args(["-c", "echo 12 samples; echo slow >&2"])
///     .run()
///     .stdout_matches(r"^\d+ samples$")
///     .stderr_is("slow\n")
///     .lacks("(?i)error");
/// ```
#[derive(Debug)]
pub struct Output {
    ran: Arc<Ran>,
    /// Whether a check that does not hold is a skip.
    skips: bool,
    rewrite_step: Option<Box<Self>>,
}

#[derive(Debug)]
struct Ran {
    invocation: Invocation,
    status: ExitStatus,
    limit_hit: Option<Duration>,
    streams: [Spool; 2],
}

impl Output {
    pub(super) fn new(
        mut invocation: Invocation,
        status: ExitStatus,
        limit_hit: Option<Duration>,
        streams: [Spool; 2],
    ) -> Self {
        let rewrite_step = invocation.rewrite_step.take().map(Box::new);
        Self {
            ran: Arc::new(Ran { invocation, status, limit_hit, streams }),
            skips: false,
            rewrite_step,
        }
    }

    /// How the program ended.
    ///
    /// ```
    /// assert_eq!(hwtest::command("true").run().status().code(), Some(0));
    /// ```
    pub fn status(&self) -> ExitStatus {
        self.ran.status
    }

    /// All of the standard output, in memory.
    ///
    /// ```
    /// assert_eq!(hwtest::command("echo").arg("7").run().stdout().trim(), "7");
    /// ```
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.bytes(0, usize::MAX)).into_owned()
    }

    /// All of the standard error, in memory.
    ///
    /// ```
    /// assert!(hwtest::command("true").run().stderr().is_empty());
    /// ```
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.bytes(1, usize::MAX)).into_owned()
    }

    /// Checks that the standard output is exactly this.
    ///
    /// ```
    /// hwtest::command("echo").arg("7").run().stdout_is("7\n");
    /// ```
    #[track_caller]
    pub fn stdout_is(&self, expected: impl AsRef<[u8]>) -> &Self {
        self.stream_is(0, expected.as_ref())
    }

    /// Checks that the standard error is exactly this.
    ///
    /// ```
    /// hwtest::command("true").run().stderr_is("");
    /// ```
    #[track_caller]
    pub fn stderr_is(&self, expected: impl AsRef<[u8]>) -> &Self {
        self.stream_is(1, expected.as_ref())
    }

    /// Checks that a regular expression matches somewhere in either stream.
    ///
    /// ```
    /// hwtest::command("echo").arg("12 samples").run().matches(r"\d+ samples");
    /// ```
    #[track_caller]
    pub fn matches(&self, pattern: &str) -> &Self {
        self.check(
            self.find(pattern).is_none().then(|| format!("the output should match `{pattern}`")),
        )
    }

    /// Checks that a regular expression matches somewhere in the standard output.
    ///
    /// ```
    /// hwtest::command("seq").arg("3").run().stdout_matches("^2$");
    /// ```
    #[track_caller]
    pub fn stdout_matches(&self, pattern: &str) -> &Self {
        self.stream_matches(0, pattern)
    }

    /// Checks that a regular expression matches somewhere in the standard error.
    ///
    /// ```
    /// hwtest::command("sh").args(["-c", "echo slow >&2"]).run().stderr_matches("^slow$");
    /// ```
    #[track_caller]
    pub fn stderr_matches(&self, pattern: &str) -> &Self {
        self.stream_matches(1, pattern)
    }

    /// Checks that a regular expression matches in neither stream.
    ///
    /// ```
    /// hwtest::command("echo").arg("fine").run().lacks("(?i)warning");
    /// ```
    #[track_caller]
    pub fn lacks(&self, pattern: &str) -> &Self {
        self.check(
            self.find(pattern)
                .map(|line| format!("the output should not match `{pattern}`, but has: {line}")),
        )
    }

    /// The result of the step of [`Wrapper::rewrite`](super::Wrapper::rewrite), for checks on its output.
    ///
    /// ```no_run
    /// let step = hwtest::command("instrument").args(["-o", "app.inst"]);
    /// let run = hwtest::command("app").wrapper(hwtest::command::Wrapper::rewrite(step, "app.inst")).run();
    /// run.rewrite_step().lacks("ERROR");
    /// ```
    ///
    /// # Panics
    ///
    /// If the command had no such step.
    #[track_caller]
    pub fn rewrite_step(&self) -> &Self {
        self.rewrite_step.as_ref().expect("the command's wrapper should have a rewriting step")
    }

    /// Skips the test where these checks would fail it.
    ///
    /// ```no_run
    /// hwtest::command("perf").arg("list").run().skip_unless(|it| it.matches("cycles")).lacks("error");
    /// ```
    pub fn skip_unless(&self, checks: impl FnOnce(&Self) -> &Self) -> &Self {
        checks(&self.skipping(true));
        self
    }

    /// With checks that skip if the other's do.
    pub(super) fn like(self, other: &Self) -> Self {
        self.skipping(other.skips)
    }

    fn skipping(&self, skips: bool) -> Self {
        let rewrite_step = self.rewrite_step.as_ref().map(|step| step.skipping(skips).into());
        Self { ran: Arc::clone(&self.ran), skips, rewrite_step }
    }

    pub(super) fn directory(&self) -> &Path {
        &self.ran.invocation.directory
    }

    pub(super) fn limit_hit(&self) -> Option<Duration> {
        self.ran.limit_hit
    }

    pub(super) fn path(&self, relative: &Path) -> PathBuf {
        self.directory().join(relative)
    }

    fn bytes(&self, stream: usize, most: usize) -> Vec<u8> {
        self.ran.streams[stream].read(|bytes| bytes[..bytes.len().min(most)].into())
    }

    /// The line of the first match.
    #[track_caller]
    pub(super) fn find(&self, pattern: &str) -> Option<String> {
        let pattern = Pattern::new(pattern);
        self.ran.streams.iter().find_map(|spool| spool.read(|stream| pattern.find(stream)))
    }

    #[track_caller]
    fn stream_matches(&self, stream: usize, pattern: &str) -> &Self {
        let compiled = Pattern::new(pattern);
        let found = self.ran.streams[stream].read(|stream| compiled.find(stream));
        self.check(found.is_none().then(|| format!("{} should match `{pattern}`", STREAMS[stream])))
    }

    #[track_caller]
    fn stream_is(&self, stream: usize, expected: &[u8]) -> &Self {
        // Enough to decide, and to show what follows the expected part.
        let actual = self.bytes(stream, expected.len() + 4096);
        self.check((actual != expected).then(|| {
            let (expected, actual) = (visible(expected), visible(&actual));
            let diff = similar::TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(&expected, &actual);
            format!(
                "{} is not as expected:\n{}",
                STREAMS[stream],
                diff.unified_diff().header("expected", "actual")
            )
        }))
    }

    #[track_caller]
    pub(super) fn check(&self, problem: Option<String>) -> &Self {
        match problem {
            Some(problem) => self.fail(&problem),
            None => self,
        }
    }

    #[track_caller]
    pub(super) fn fail(&self, problem: &str) -> ! {
        if self.skips {
            context::skip(problem.lines().next().unwrap_or_default().to_owned());
        }
        panic!("{}", self.shown(problem))
    }

    pub(super) fn shown(&self, problem: &str) -> String {
        if self.ran.invocation.is_echoed {
            let Ran { invocation, status, .. } = &*self.ran;
            return format!(
                "{}\n{}status: {}\n",
                problem.trim_end(),
                invocation.line(),
                sys::describe(*status)
            );
        }
        let mut text = format!(
            "{}\n{}status: {}\n",
            problem.trim_end(),
            self.ran.invocation.shown(),
            sys::describe(self.ran.status)
        );
        for (name, spool) in STREAMS.iter().zip(&self.ran.streams) {
            let mut capture = Capture::keeping(echo::END);
            spool.read(|bytes| bytes.chunks(echo::END).for_each(|piece| capture.push(piece)));
            let shown = capture.take();
            if !shown.is_empty() {
                text += &format!("--- {name} ---\n{}\n", shown.trim_end_matches('\n'));
            }
        }
        text
    }
}

/// Text that shows carriage returns and invalid bytes, so that a diff does too.
fn visible(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks().map(|chunk| {
        format!("{}{}", chunk.valid().replace('\r', "\\r"), chunk.invalid().escape_ascii())
    });
    chunks.collect()
}
