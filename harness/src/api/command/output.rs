//! What a command did, and the checks on it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use serde::Serialize;

use super::invocation::Invocation;
use super::search::Pattern;
use super::spool::Spool;
use super::{Command, pointer};
use crate::capture::Capture;
use crate::text::{self, some_of, wildcard};
use crate::{json, sys};

const STREAMS: [&str; 2] = ["stdout", "stderr"];

/// The result of [`Command::run`].
///
/// Its checks chain. One that fails panics at the test's line, and shows the command ready to
/// paste, the environment by layer, and the output. They see all of the output, however long. In a
/// pattern, `^` and `$` match at the ends of lines.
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
    invocation: Invocation,
    status: ExitStatus,
    pub(super) limit_hit: Option<Duration>,
    streams: [Spool; 2],
}

impl Output {
    pub(super) fn new(
        invocation: Invocation,
        status: ExitStatus,
        limit_hit: Option<Duration>,
        streams: [Spool; 2],
    ) -> Self {
        Self { invocation, status, limit_hit, streams }
    }

    /// How the program ended.
    ///
    /// ```
    /// assert_eq!(hwtest::command("true").run().status().code(), Some(0));
    /// ```
    pub fn status(&self) -> ExitStatus {
        self.status
    }

    /// All of the standard output, in memory.
    ///
    /// ```
    /// assert_eq!(hwtest::command("echo").arg("7").run().stdout().trim(), "7");
    /// ```
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.bytes(0, u64::MAX)).into_owned()
    }

    /// All of the standard error, in memory.
    ///
    /// ```
    /// assert!(hwtest::command("true").run().stderr().is_empty());
    /// ```
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.bytes(1, u64::MAX)).into_owned()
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

    /// Checks that a file exists.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().file_exists("trace.json");
    /// ```
    #[track_caller]
    pub fn file_exists(&self, path: impl AsRef<Path>) -> &Self {
        let path = self.path(path.as_ref());
        self.check((!path.exists()).then(|| missing(&path)))
    }

    /// Checks that a regular expression matches somewhere in a file.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().file_matches("trace.txt", r"^main +\d+");
    /// ```
    #[track_caller]
    pub fn file_matches(&self, path: impl AsRef<Path>, pattern: &str) -> &Self {
        let (compiled, path) = (Pattern::new(pattern), self.path(path.as_ref()));
        self.file_exists(&path).check(
            match File::open(&path).and_then(|mut file| compiled.find(&mut file)) {
                Ok(Some(_)) => None,
                Ok(None) => Some(format!("{} should match `{pattern}`", path.display())),
                Err(error) => Some(format!("cannot read {}: {error}", path.display())),
            },
        )
    }

    /// Checks the value at a JSON pointer, such as `/events/0/name`, in a file. `1` equals `1.0`.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().json_is("trace.json", "/events/0/name", "main");
    /// ```
    #[track_caller]
    pub fn json_is(
        &self,
        path: impl AsRef<Path>,
        pointer: &str,
        expected: impl Serialize,
    ) -> &Self {
        let path = self.path(path.as_ref());
        let Ok(expected) = json::text(&expected) else {
            panic!(
                "the expected value must be one that JSON has; write a 128-bit number as 64 bits"
            )
        };
        self.file_exists(&path);
        let found =
            text::read(&path, 1024).and_then(|text| pointer::difference(&text, pointer, &expected));
        let path = path.display();
        self.check(match found {
            Ok(found) => found
                .map(|found| format!("`{pointer}` in {path} should be {expected}, but {found}")),
            Err(error) => Some(format!("cannot read {path} as JSON: {error}")),
        })
    }

    /// Checks that `validator` runs as it expects, with a file as its last argument.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().validate("trace.otf2", &hwtest::command("otf2-print"));
    /// ```
    #[track_caller]
    pub fn validate(&self, path: impl AsRef<Path>, validator: &Command) -> &Self {
        let path = self.path(path.as_ref());
        self.file_exists(&path).accepted(&[path], validator)
    }

    /// Like [`validate`](Self::validate), for any one of the files whose names match, such as one
    /// for each rank in `trace-*.json`.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().validate_any("*.json", &hwtest::command("check-trace"));
    /// ```
    #[track_caller]
    pub fn validate_any(&self, files: impl AsRef<Path>, validator: &Command) -> &Self {
        let files = self.path(files.as_ref());
        let pattern = wildcard(&files.file_name().unwrap_or_default().to_string_lossy());
        let names = siblings(&files).into_iter().filter(|name| pattern.is_match(name));
        let paths: Vec<PathBuf> = names.map(|name| files.with_file_name(name)).collect();
        self.check(paths.is_empty().then(|| missing(&files))).accepted(&paths, validator)
    }

    #[track_caller]
    fn accepted(&self, paths: &[PathBuf], validator: &Command) -> &Self {
        let mut refusals = String::new();
        for path in paths {
            let mut validator = validator.clone().arg(path);
            validator.directory.get_or_insert(self.invocation.directory.clone());
            let output = validator.finished();
            let Some(problem) = validator.problem(&output) else { return self };
            refusals +=
                &format!("the validator refused {}: {}\n", path.display(), output.shown(&problem));
        }
        self.fail(&format!("{refusals}the files came from this command"))
    }

    pub(super) fn path(&self, relative: &Path) -> PathBuf {
        self.invocation.directory.join(relative)
    }

    fn bytes(&self, stream: usize, most: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.streams[stream].read(|stream| stream.take(most).read_to_end(&mut bytes));
        bytes
    }

    /// The line of the first match.
    #[track_caller]
    pub(super) fn find(&self, pattern: &str) -> Option<String> {
        let pattern = Pattern::new(pattern);
        self.streams.iter().find_map(|spool| spool.read(|stream| pattern.find(stream)))
    }

    #[track_caller]
    fn stream_matches(&self, stream: usize, pattern: &str) -> &Self {
        let compiled = Pattern::new(pattern);
        let found = self.streams[stream].read(|stream| compiled.find(stream));
        self.check(found.is_none().then(|| format!("{} should match `{pattern}`", STREAMS[stream])))
    }

    #[track_caller]
    fn stream_is(&self, stream: usize, expected: &[u8]) -> &Self {
        // Enough to decide, and to show what follows the expected part.
        let actual = self.bytes(stream, expected.len() as u64 + 4096);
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
    fn check(&self, problem: Option<String>) -> &Self {
        match problem {
            Some(problem) => self.fail(&problem),
            None => self,
        }
    }

    #[track_caller]
    pub(super) fn fail(&self, problem: &str) -> ! {
        panic!("{}", self.shown(problem))
    }

    fn shown(&self, problem: &str) -> String {
        let mut text = format!(
            "{}\n{}status: {}\n",
            problem.trim_end(),
            self.invocation.shown(),
            sys::describe(self.status)
        );
        for (name, spool) in STREAMS.iter().zip(&self.streams) {
            let mut capture = Capture::keeping(32 << 10);
            if spool.read(|stream| io::copy(stream, &mut capture)) > 0 {
                text += &format!("--- {name} ---\n{}\n", capture.take().trim_end_matches('\n'));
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

/// The sorted names in the directory that `path` would be in.
fn siblings(path: &Path) -> Vec<String> {
    let entries =
        path.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort_unstable();
    names
}

fn missing(path: &Path) -> String {
    match siblings(path).as_slice() {
        [] => format!("{} should exist", path.display()),
        names => format!("{} should exist; its directory has {}", path.display(), some_of(names)),
    }
}
