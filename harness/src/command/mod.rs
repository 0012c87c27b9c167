//! Runs a program from a test, and checks its output and the files it wrote. The program can run
//! directly, under a wrapper such as a profiler, or on several MPI ranks.
//!
//! A check on files takes a glob such as `out/**/trace-*.json`. At least one file must match, and
//! the check must hold for all that do. Checks see all of a program's output, however large. In
//! patterns, `^` and `$` match at the ends of lines. [`Output::json_is`] loads a file of up to 1 GiB
//! into memory, and takes no 128-bit integer as the expected value.
//!
//! ```
//! use hwtest::command::{Launcher, Wrapper};
//!
//! #[hwtest::test]
//! fn traces_two_ranks() {
//!     hwtest::command("solver")
//!         .current_dir(hwtest::dir())
//!         .wrapper(Wrapper::prefix(["tracer", "--"]))
//!         .launcher(Launcher::mpiexec(2))
//!         .run()
//!         .matches(r"converged in \d+ steps")
//!         .json_is("trace-0.json", "/events/0/name", "main");
//! }
//! ```

mod device_code;
mod env_file;
mod files;
mod invocation;
mod output;
mod pointer;
mod prefix;
mod search;
mod spool;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::env_file::{EnvFile, EnvFileFormat};
use self::invocation::Invocation;
pub use self::output::Output;
pub use self::prefix::{Launcher, Wrapper};
use hwtest_runtime::environment::Changes;
use hwtest_runtime::worker::context;

const STREAMS: [&str; 2] = ["stdout", "stderr"];

/// Matches the messages that runtimes print when a process crashes. The exit code is not enough,
/// because a launcher or wrapper may still exit with 0.
const ABORT_PATTERN: &str = "Segmentation fault|core dumped|terminate called|Assertion `.*' failed|\
    stack smashing detected|double free or corruption|ERROR: [A-Za-z]+Sanitizer|\
    Memory access fault by GPU|exited on signal|BAD TERMINATION";

/// Creates a [`Command`] that runs `program`, which is a path or a name to look up on `PATH`.
///
/// ```
/// hwtest::command("echo").arg("hello").run().stdout_is("hello\n");
/// ```
pub fn command(program: impl AsRef<OsStr>) -> Command {
    Command {
        program: program.as_ref().into(),
        args: Vec::new(),
        stdin: None,
        directory: None,
        timeout: None,
        env: Changes::default(),
        inherit_env: true,
        env_files: Vec::new(),
        wrapper: Wrapper::none(),
        launcher: None,
        expected: ExpectedStatus::Code(0),
        allow_aborts: false,
        skip_if: SkipIf::default(),
    }
}

/// A builder for running a program. Create one with [`command`](fn@command).
///
/// The program's environment has four layers, and later layers override earlier ones: *inherited*,
/// from the process that started the tests; *suite*, from `hwtest.toml` and `#[run_setup]`; *test*,
/// from the test's attributes and device lease; and *call*, from this builder.
///
/// ```
/// hwtest::command("sh")
///     .args(["-c", "echo $GREETING"])
///     .env("GREETING", "hi")
///     .run()
///     .stdout_is("hi\n");
/// ```
#[derive(Clone, Debug)]
#[must_use = "a command does nothing until `run` is called"]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    stdin: Option<Vec<u8>>,
    directory: Option<PathBuf>,
    timeout: Option<Duration>,
    env: Changes,
    inherit_env: bool,
    env_files: Vec<EnvFile>,
    wrapper: Wrapper,
    launcher: Option<Launcher>,
    expected: ExpectedStatus,
    allow_aborts: bool,
    skip_if: SkipIf,
}

/// The exit statuses that [`Command::run`] accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ExpectedStatus {
    Code(i32),
    Failure,
    Anything,
}

/// The problems that skip the test instead of failing it.
#[derive(Clone, Copy, Debug, Default)]
struct SkipIf {
    missing: bool,
    failed: bool,
    no_device_code: bool,
}

impl Command {
    /// Adds an argument.
    ///
    /// ```
    /// hwtest::command("echo").arg("a b").run().stdout_is("a b\n");
    /// ```
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    ///
    /// ```
    /// hwtest::command("echo").args(["a", "b"]).run().stdout_is("a b\n");
    /// ```
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets the program's standard input. Without a [launcher](Self::launcher), it is empty by default.
    ///
    /// ```
    /// hwtest::command("sort").stdin("b\na\n").run().stdout_is("a\nb\n");
    /// ```
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Some(input.into()), ..self }
    }

    /// Sets the working directory. The file checks on [`Output`] also resolve relative paths
    /// against this directory.
    ///
    /// ```
    /// hwtest::command("pwd").current_dir("/").run().stdout_is("/\n");
    /// ```
    pub fn current_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Sets a time limit, which `--timeout-scale` multiplies. When the limit is reached, the
    /// program and all processes that it started are killed, and the test fails.
    ///
    /// ```should_panic
    /// let limit = std::time::Duration::from_millis(10);
    /// hwtest::command("sleep").arg("60").timeout(limit).run();
    /// ```
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Sets an environment variable for the program, overriding all other layers.
    ///
    /// ```
    /// hwtest::command("printenv").arg("A").env("A", "1").run().stdout_is("1\n");
    /// ```
    ///
    /// # Panics
    ///
    /// If the value is not valid Unicode.
    #[track_caller]
    pub fn env(mut self, name: impl AsRef<str>, value: impl AsRef<OsStr>) -> Self {
        let (name, value) = (name.as_ref(), value.as_ref());
        let Some(value) = value.to_str() else {
            panic!("the value of the environment variable {name} must be valid Unicode: {value:?}")
        };
        self.env.set(name, value);
        self
    }

    /// Sets several environment variables for the program, overriding all other layers.
    ///
    /// ```
    /// hwtest::command("env").envs([("A", "1"), ("B", "2")]).run().matches("^B=2$");
    /// ```
    #[track_caller]
    pub fn envs(
        self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<OsStr>)>,
    ) -> Self {
        let mut command = self;
        for (name, value) in pairs {
            command = command.env(name, value);
        }
        command
    }

    /// Unsets an environment variable for the program, whichever layer has set it.
    ///
    /// ```
    /// hwtest::command("env").env_remove("HOME").run().lacks("^HOME=");
    /// ```
    pub fn env_remove(mut self, name: impl AsRef<str>) -> Self {
        self.env.remove(name.as_ref());
        self
    }

    /// Clears the inherited environment variables. The suite, test and call layers still apply,
    /// including the variables that restrict the program to the leased devices.
    ///
    /// ```
    /// hwtest::command("env").env_clear().env("A", "1").run().stdout_is("A=1\n");
    /// ```
    pub fn env_clear(self) -> Self {
        Self { inherit_env: false, ..self }
    }

    /// Writes the program's environment to a file before the program starts, as `KEY=VALUE` lines
    /// that a shell can source.
    ///
    /// Variables whose names look secret, or that hold a URL with a password, are left out. The
    /// test's output lists them.
    ///
    /// ```no_run
    /// hwtest::command("solver").env_file(hwtest::dir().join("solver.env")).run();
    /// ```
    pub fn env_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.env_files.retain(|file| file.form != EnvFileFormat::Script);
        self.with_env_file(path.into(), EnvFileFormat::Script)
    }

    /// Writes the environment variables of the suite, test and call layers to a file before the
    /// program starts, as unquoted `KEY=VALUE` lines.
    ///
    /// Variables that look secret or have a multi-line value are left out. The test's output lists
    /// them.
    ///
    /// ```no_run
    /// hwtest::command("tracer")
    ///     .args(["--config", "tracer.cfg"])
    ///     .env("RATE", "100")
    ///     .config_file("tracer.cfg")
    ///     .run();
    /// ```
    pub fn config_file(self, path: impl Into<PathBuf>) -> Self {
        self.with_env_file(path.into(), EnvFileFormat::Set)
    }

    /// Like [`config_file`](Self::config_file), but writes all variables whose names start with
    /// `prefix`, including inherited ones.
    ///
    /// ```no_run
    /// hwtest::command("tracer").config_file_of("TRACER_", "tracer.cfg").run();
    /// ```
    pub fn config_file_of(self, prefix: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.with_env_file(path.into(), EnvFileFormat::Prefixed(prefix.into()))
    }

    fn with_env_file(mut self, path: PathBuf, form: EnvFileFormat) -> Self {
        self.env_files.push(EnvFile { path, form });
        self
    }

    /// Sets a [`Wrapper`], which runs the program under a tool or lets a tool rewrite it first.
    ///
    /// ```
    /// let wrapper = hwtest::command::Wrapper::prefix(["env", "A=1"]);
    /// hwtest::command("env").wrapper(wrapper).run().matches("^A=1$");
    /// ```
    pub fn wrapper(self, wrapper: Wrapper) -> Self {
        Self { wrapper, ..self }
    }

    /// Starts the program, and its wrapper, through a [`Launcher`] such as `mpiexec`. `None` starts
    /// the program directly.
    ///
    /// A launcher's standard input stays open, as in a terminal, because MPICH's can crash at the end
    /// of its input. If the program reads standard input, call [`stdin`](Self::stdin).
    ///
    /// ```no_run
    /// hwtest::command("solver").launcher(hwtest::command::Launcher::mpiexec(2)).run();
    /// ```
    pub fn launcher(self, launcher: impl Into<Option<Launcher>>) -> Self {
        Self { launcher: launcher.into(), ..self }
    }

    /// Expects this exit code instead of 0.
    ///
    /// ```
    /// hwtest::command("sh").args(["-c", "exit 3"]).expect_code(3).run();
    /// ```
    pub fn expect_code(self, code: i32) -> Self {
        Self { expected: ExpectedStatus::Code(code), ..self }
    }

    /// Expects the program to fail, with a non-zero exit code or a crash.
    ///
    /// ```
    /// hwtest::command("false").expect_failure().run();
    /// ```
    pub fn expect_failure(self) -> Self {
        Self { expected: ExpectedStatus::Failure, allow_aborts: true, ..self }
    }

    /// Accepts any exit code or crash, so that the test can inspect [`Output::status`] itself.
    ///
    /// ```
    /// assert!(!hwtest::command("false").any_status().run().status().success());
    /// ```
    pub fn any_status(self) -> Self {
        Self { expected: ExpectedStatus::Anything, allow_aborts: true, ..self }
    }

    /// Allows output such as `Segmentation fault` or `terminate called`. By default such output
    /// fails the test, whatever the exit code.
    ///
    /// ```
    /// hwtest::command("echo").arg("core dumped").allow_abort_messages().run();
    /// ```
    pub fn allow_abort_messages(self) -> Self {
        Self { allow_aborts: true, ..self }
    }

    /// Skips the test, instead of failing it, if the program, wrapper or launcher is missing.
    ///
    /// ```no_run
    /// hwtest::command("otf2-print").arg("trace.otf2").skip_if_missing().run();
    /// ```
    pub fn skip_if_missing(mut self) -> Self {
        self.skip_if.missing = true;
        self
    }

    /// Skips the test, instead of failing it, if the exit code is not the expected one. A signal or
    /// a timeout still fails the test.
    ///
    /// ```no_run
    /// hwtest::command("perf").args(["stat", "true"]).skip_on_failure().run();
    /// ```
    pub fn skip_on_failure(mut self) -> Self {
        self.skip_if.failed = true;
        self
    }

    /// Skips the test if the executable contains no device code that the leased NVIDIA or AMD GPU
    /// can run. Shared libraries are not searched. `HSA_OVERRIDE_GFX_VERSION` is obeyed. The search
    /// has been tried only on synthetic files.
    ///
    /// ```no_run
    /// hwtest::command("./transpose").skip_without_device_code().run();
    /// ```
    pub fn skip_without_device_code(mut self) -> Self {
        self.skip_if.no_device_code = true;
        self
    }

    /// Runs the program and waits for it to exit. Any processes that it leaves running are killed.
    ///
    /// The command line, its environment, and the beginning and end of its output are added to the
    /// test's captured output.
    ///
    /// ```
    /// let greet = hwtest::command("echo").arg("hello");
    /// assert_eq!(greet.run().stdout(), greet.run().stdout());
    /// ```
    ///
    /// # Panics
    ///
    /// Panics if the program is missing, times out, exits with an unexpected status, or prints an
    /// abort message such as `Segmentation fault`.
    #[track_caller]
    pub fn run(&self) -> Output {
        let output = self.run_unchecked();
        if let Some(problem) = self.problem(&output) {
            if self.skip_if.failed
                && output.limit_hit().is_none()
                && output.status().code().is_some()
                && !self.accepts(&output)
            {
                context::skip(format!(
                    "`{}` {}",
                    self.name(),
                    hwtest_runtime::sys::describe(output.status())
                ));
            }
            output.fail(&problem);
        }
        output
    }

    /// Runs the program without checking its exit status or output.
    #[track_caller]
    fn run_unchecked(&self) -> Output {
        hwtest_runtime::start::require_processes();
        let invocation = match Invocation::new(self) {
            Ok(invocation) => invocation,
            Err(missing) if self.skip_if.missing => {
                context::skip(format!("needs {missing}, found none"))
            }
            Err(missing) => panic!(
                "cannot find {missing}\nfor a program of this package, pass `hwtest::program(\"name\")`"
            ),
        };
        match invocation.run(self) {
            Ok(output) => output,
            Err(error) => panic!("cannot run `{}`: {error}", self.name()),
        }
    }

    fn name(&self) -> std::path::Display<'_> {
        Path::new(&self.program).display()
    }

    fn accepts(&self, output: &Output) -> bool {
        match self.expected {
            ExpectedStatus::Code(code) => output.status().code() == Some(code),
            ExpectedStatus::Failure => !output.status().success(),
            ExpectedStatus::Anything => true,
        }
    }

    /// Returns why `output` should fail the test: a timeout, a wrong exit status or an abort
    /// message.
    #[track_caller]
    fn problem(&self, output: &Output) -> Option<String> {
        if let Some(limit) = output.limit_hit() {
            return Some(format!(
                "the command timed out after {}",
                humantime::format_duration(limit)
            ));
        }
        if !self.accepts(output) {
            let wanted = match self.expected {
                ExpectedStatus::Code(code) => format!("exit with code {code}"),
                _ => "fail".to_owned(),
            };
            return Some(format!("the command should {wanted}"));
        }
        let abort = if self.allow_aborts { None } else { output.find(ABORT_PATTERN) };
        abort.map(|line| {
            format!(
                "the command printed an abort message (`allow_abort_messages` accepts it): {line}"
            )
        })
    }
}
