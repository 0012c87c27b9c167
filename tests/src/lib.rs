//! Support code for hwtest's own tests: a [`Sandbox`] to run a suite in, and a [`Run`] with
//! assertions on the suite's output and exit code.

pub mod browser;
pub mod fixture;
pub mod manual;
pub mod month;
pub mod night;
pub mod script;
pub mod sys;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A temporary directory that is a run's working directory and `TMPDIR`. It also holds the run's
/// lock files, and in `root` the fake system files from which hardware is detected.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.path("root")).unwrap();
        sandbox
    }
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Returns a file's text, or an empty string if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Returns the sorted names in a directory of the sandbox.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Copies a program into the sandbox, and returns the copy's path.
    ///
    /// `cp` does the copying. If this process had the file open for writing, a child forked by
    /// another thread could inherit the descriptor, and running the copy would fail with "Text file
    /// busy".
    pub fn install(&self, program: &str, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        Command::new("cp").arg(program).arg(self.path(name)).run().passed();
        self.path(name)
    }

    /// Writes an executable shell script. Another process makes the file, as for [`Self::install`].
    pub fn script(&self, name: &str, text: &str) -> PathBuf {
        let source = self.write("source", format!("#!/bin/sh\n{text}\n"));
        Command::new("install").arg("-D").arg(source).arg(self.path(name)).run().passed();
        self.path(name)
    }

    /// Builds a command that runs `program` in the sandbox. `words` holds its arguments, separated
    /// by whitespace. The program sees neither the outer run's environment nor this machine's GPUs.
    pub fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let is_kept =
            |name: &OsString| ["PATH", "HOME", "HWTEST_ENGINE"].iter().any(|it| name == it);
        let mut command = Command::new(program.as_ref());
        command
            .args(words.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .env_clear();
        command.envs(std::env::vars_os().filter(|(name, _)| is_kept(name)));
        command.env("TMPDIR", self.0.path()).env("HWTEST_SYSROOT", self.path("root"));
        command.env("HWTEST_LOCK_DIR", self.path("hwtest-locks"));
        command
    }

    pub fn run(&self, program: impl AsRef<Path>, words: &str) -> Run {
        self.command(program, words).run()
    }

    /// Writes a machine file with one 80 GiB NVIDIA GPU for each architecture. Their ids are
    /// `GPU-0`, `GPU-1` and so on.
    pub fn machine(&self, name: &str, archs: &[&str]) {
        let device = |(index, arch)| json!({"vendor": "nvidia", "id": format!("GPU-{index}"), "arch": arch, "memory": 80u64 << 30});
        let devices: Vec<_> = archs.iter().enumerate().map(device).collect();
        self.write(name, json!({"version": 1, "devices": devices}).to_string());
    }

    /// Whether `pid` is a live process that was started in this sandbox. Threads and processes
    /// share one range of ids, often only 32,768, so after a long run an unrelated process may have
    /// the id.
    pub fn has_process(&self, pid: i32) -> bool {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        is_alive(pid)
            && String::from_utf8_lossy(&variables).contains(self.0.path().to_str().unwrap())
    }

    /// Returns the process ids that the tests have written to `*.pid` files.
    pub fn pids(&self) -> Vec<i32> {
        let files = self.list("").into_iter().filter(|name| name.ends_with(".pid"));
        files.filter_map(|name| self.read(&name).trim().parse().ok()).collect()
    }
}

/// Runs a [`Command`] with its stdout and stderr captured.
pub trait Runnable {
    fn start(&mut self) -> Child;

    fn run(&mut self) -> Run {
        Run::of(self.start())
    }
}

impl Runnable for Command {
    fn start(&mut self) -> Child {
        self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

/// The exit code and output of a finished command. The assertions return `&Self`, for chaining.
pub struct Run {
    /// `None` if a signal killed the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "code {:?}\n--- stdout\n{:.8000}\n--- stderr\n{:.8000}",
            self.code, self.stdout, self.stderr
        )
    }
}

impl Run {
    /// Waits for a child process and collects its output.
    pub fn of(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }

    #[track_caller]
    pub fn exited(&self, code: i32) -> &Self {
        assert!(self.code == Some(code), "expected code {code}, got {self}");
        self
    }

    #[track_caller]
    pub fn passed(&self) -> &Self {
        self.exited(0)
    }

    /// Asserts exit code 101, which libtest and hwtest use for a failed run.
    #[track_caller]
    pub fn failed(&self) -> &Self {
        self.exited(101)
    }

    /// Asserts that stdout or stderr contains `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected {text:?} in {self}"
        );
        self
    }

    /// Asserts that neither stdout nor stderr contains `text`.
    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "unexpected {text:?} in {self}"
        );
        self
    }

    /// Asserts that a `--list` run succeeded, and returns the test names that it printed.
    #[track_caller]
    pub fn listed(&self) -> Vec<&str> {
        self.passed().stdout.lines().filter_map(|line| line.strip_suffix(": test")).collect()
    }

    /// Returns the result events of `--format json`, keyed by test name, or by `binary name` under
    /// `cargo hwtest run`. Panics if a line is not JSON or a test has two results.
    #[track_caller]
    pub fn results(&self) -> BTreeMap<String, Value> {
        let mut results = BTreeMap::new();
        for line in self.stdout.lines() {
            let event: Value =
                serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            if event["type"] == "test" && event["event"] != "started" {
                let words = ["binary", "name"].into_iter().filter_map(|key| event[key].as_str());
                let name = Vec::from_iter(words).join(" ");
                assert!(results.insert(name, event).is_none(), "a second result: {line}");
            }
        }
        results
    }

    /// Asserts that the JSON results are exactly those in `table`. A row has a test's name, its
    /// event (`ok`, `failed` or `ignored`), and a substring of its message or output.
    #[track_caller]
    pub fn has_results(&self, table: &[(&str, &str, &str)]) -> &Self {
        let mut results = self.results();
        for (name, event, part) in table {
            let result =
                results.remove(*name).unwrap_or_else(|| panic!("no result for {name} in {self}"));
            let text = ["stdout", "message"]
                .map(|field| result[field].as_str().unwrap_or_default())
                .concat();
            assert!(
                result["event"] == *event && text.contains(part),
                "expected {event} with {part:?}: {result}"
            );
        }
        assert!(results.is_empty(), "more results: {:?}", results.keys());
        self
    }
}

/// Polls until `condition` holds. The 60-second timeout only keeps a broken build from hanging.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "the condition did not hold within 60 seconds"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether a process with this id exists and is not a zombie.
pub fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
