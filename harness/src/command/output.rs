//! The result of running a command, and the checks on its output.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use super::STREAMS;
use super::invocation::Invocation;
use super::search::MultilineRegex;
use super::spool::Spool;
use hwtest_runtime::capture::Capture;
use hwtest_runtime::sys;
use hwtest_runtime::worker::{context, echo};

/// The result of [`Command::run`](super::Command::run): an exit status and the captured output.
///
/// The check methods can be chained. A failed check panics at the calling line, and prints the
/// command ready to paste into a shell. Checks see the whole output, however long. In a regular
/// expression, `^` and `$` match at the start and end of each line.
///
/// File checks also accept a glob, such as `out/**/trace-*.json`. At least one file must match, and
/// the check must hold for every matching file.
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
    ran: Arc<FinishedCommand>,
    /// Whether a failed check skips the test instead of failing it. See `skip_unless`.
    skips: bool,
    rewrite_step: Option<Box<Self>>,
}

/// The data that an `Output` shares with the copies that `skip_unless` makes of it.
#[derive(Debug)]
struct FinishedCommand {
    invocation: Invocation,
    status: ExitStatus,
    /// The time limit, if the program was killed for exceeding it.
    limit_hit: Option<Duration>,
    /// Standard output and standard error, in that order.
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
            ran: Arc::new(FinishedCommand { invocation, status, limit_hit, streams }),
            skips: false,
            rewrite_step,
        }
    }

    /// Returns the program's exit status.
    ///
    /// ```
    /// assert_eq!(hwtest::command("true").run().status().code(), Some(0));
    /// ```
    pub fn status(&self) -> ExitStatus {
        self.ran.status
    }

    /// Returns the whole standard output as a string. Invalid UTF-8 is replaced with U+FFFD.
    ///
    /// ```
    /// assert_eq!(hwtest::command("echo").arg("7").run().stdout().trim(), "7");
    /// ```
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.bytes(0, usize::MAX)).into_owned()
    }

    /// Returns the whole standard error as a string. Invalid UTF-8 is replaced with U+FFFD.
    ///
    /// ```
    /// assert!(hwtest::command("true").run().stderr().is_empty());
    /// ```
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.bytes(1, usize::MAX)).into_owned()
    }

    /// Checks that the standard output equals `expected`.
    ///
    /// ```
    /// hwtest::command("echo").arg("7").run().stdout_is("7\n");
    /// ```
    #[track_caller]
    pub fn stdout_is(&self, expected: impl AsRef<[u8]>) -> &Self {
        self.stream_is(0, expected.as_ref())
    }

    /// Checks that the standard error equals `expected`.
    ///
    /// ```
    /// hwtest::command("true").run().stderr_is("");
    /// ```
    #[track_caller]
    pub fn stderr_is(&self, expected: impl AsRef<[u8]>) -> &Self {
        self.stream_is(1, expected.as_ref())
    }

    /// Checks that a regular expression matches somewhere in the standard output or standard error.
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

    /// Checks that a regular expression matches neither the standard output nor the standard error.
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

    /// Returns the output of the [`Wrapper::rewrite`](super::Wrapper::rewrite) step that ran before
    /// the program.
    ///
    /// ```no_run
    /// let step = hwtest::command("instrument").args(["-o", "app.inst"]);
    /// let wrapper = hwtest::command::Wrapper::rewrite(step, "app.inst");
    /// let run = hwtest::command("app").wrapper(wrapper).run();
    /// run.rewrite_step().lacks("ERROR");
    /// ```
    ///
    /// # Panics
    ///
    /// Panics if the command had no `Wrapper::rewrite` wrapper.
    #[track_caller]
    pub fn rewrite_step(&self) -> &Self {
        self.rewrite_step
            .as_ref()
            .expect("`rewrite_step` needs a command that ran with `Wrapper::rewrite`")
    }

    /// Runs `checks`, and skips the test instead of failing it if one of them does not hold.
    ///
    /// ```no_run
    /// hwtest::command("perf")
    ///     .arg("list")
    ///     .run()
    ///     .skip_unless(|it| it.matches("cycles"))
    ///     .lacks("error");
    /// ```
    pub fn skip_unless(&self, checks: impl FnOnce(&Self) -> &Self) -> &Self {
        checks(&self.skipping(true));
        self
    }

    /// Makes this output's failed checks skip the test if `other`'s do.
    pub(super) fn skipping_like(self, other: &Self) -> Self {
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

    /// Returns the line of the first match of `pattern`. Standard output is searched first.
    #[track_caller]
    pub(super) fn find(&self, pattern: &str) -> Option<String> {
        let pattern = MultilineRegex::new(pattern);
        self.ran.streams.iter().find_map(|spool| spool.read(|stream| pattern.find(stream)))
    }

    #[track_caller]
    fn stream_matches(&self, stream: usize, pattern: &str) -> &Self {
        let compiled = MultilineRegex::new(pattern);
        let found = self.ran.streams[stream].read(|stream| compiled.find(stream));
        self.check(found.is_none().then(|| format!("{} should match `{pattern}`", STREAMS[stream])))
    }

    #[track_caller]
    fn stream_is(&self, stream: usize, expected: &[u8]) -> &Self {
        // Read only enough to compare, and to show what follows the expected text.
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

    /// Formats `problem` with the command line and exit status. The environment and the output are
    /// included only if they were not already echoed to the test's output.
    pub(super) fn shown(&self, problem: &str) -> String {
        if self.ran.invocation.is_echoed {
            let FinishedCommand { invocation, status, .. } = &*self.ran;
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

/// Escapes carriage returns and invalid UTF-8, so that a diff shows them.
fn visible(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks().map(|chunk| {
        format!("{}{}", chunk.valid().replace('\r', "\\r"), chunk.invalid().escape_ascii())
    });
    chunks.collect()
}
