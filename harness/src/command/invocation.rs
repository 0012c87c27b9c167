//! Resolves a `Command` to a command line and an environment, runs it, and formats it for messages.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::spool::Spool;
use super::{Command, Output, STREAMS, device_code};

use hwtest_runtime::environment::{Changes, is_assignable};
use hwtest_runtime::facts::find_program_on;
use hwtest_runtime::secrets::{is_secret, masked};
use hwtest_runtime::sys::{self, Grouping, Tree};
use hwtest_runtime::text::shell_word;
use hwtest_runtime::worker::echo::{Echo, say};
use hwtest_runtime::worker::{context, mpi};

/// How long a launcher gets to clean up after a timeout, before it is killed.
const GRACE: Duration = Duration::from_millis(500);

/// A `Command` whose programs have been located and whose environment has been collected.
#[derive(Debug)]
pub(super) struct Invocation {
    /// The whole command line: launcher, wrapper, program and arguments.
    words: Vec<OsString>,
    pub(super) directory: PathBuf,
    inherit: bool,
    layers: [(&'static str, Changes); 3],
    limit: Option<Duration>,
    stdin_bytes: usize,
    pub(super) rewrite_step: Option<Output>,
    /// Whether the command and its output are copied to the test's output while it runs.
    pub(super) is_echoed: bool,
}

impl Invocation {
    /// Resolves `command`, and runs its rewrite step if it has one. The error names the program
    /// that was not found.
    #[track_caller]
    pub(super) fn new(command: &Command) -> Result<Self, String> {
        let briefing = context::briefing();
        let mut call =
            command.launcher.as_ref().map(|_| mpi::launcher_defaults()).unwrap_or_default();
        call.extend(command.env.iter());
        let directory = command.directory.as_deref().unwrap_or(".".as_ref());
        let directory = std::path::absolute(directory).unwrap_or(directory.into());

        let search_path = call
            .lookup("PATH")
            .or(hwtest_runtime::environment::variable("PATH"))
            .unwrap_or_default();
        let locate = |program: &Path| {
            let name =
                if program.components().count() > 1 { &directory.join(program) } else { program };
            find_program_on(name, search_path.as_ref())
                .ok_or(format!("the program `{}`", program.display()))
        };
        let mut words = Vec::new();
        for prefix in command.launcher.iter().map(|l| &l.words).chain([&command.wrapper.prefix]) {
            if let Some((program, arguments)) = prefix.split_first() {
                words.push(locate(program.as_ref())?.into());
                words.extend_from_slice(arguments);
            }
        }
        let mut target = locate(command.program.as_ref())?;
        if command.skip_if.no_device_code {
            device_code::skip_without(
                &target,
                &briefing.devices,
                call.lookup("HSA_OVERRIDE_GFX_VERSION").as_deref(),
            );
        }
        let mut rewrite_step = None;
        if let Some((step, result)) = &command.wrapper.rewrite {
            let mut step = step.clone().arg(&target);
            step.directory.get_or_insert(directory.clone());
            step.skip_if.missing |= command.skip_if.missing;
            target = rewrite_step.insert(step.run()).path(result);
        }
        words.push(target.into());
        words.extend_from_slice(&command.args);
        Ok(Self {
            words,
            directory,
            inherit: command.inherit_env,
            layers: [
                ("suite", briefing.suite.clone()),
                ("test", briefing.test.clone()),
                ("call", call),
            ],
            limit: command.timeout.zip(briefing.scale).map(|(limit, scale)| scale.of(limit)),
            stdin_bytes: command.stdin.as_ref().map_or(0, Vec::len),
            rewrite_step,
            is_echoed: context::is_in_test(),
        })
    }

    /// Merges the suite, test and call layers of the environment.
    fn changes(&self) -> Changes {
        self.layers.iter().flat_map(|(_, layer)| layer.iter()).collect()
    }

    /// Starts the process, and collects its output until it exits or times out.
    pub(super) fn run(self, command: &Command) -> io::Result<Output> {
        if !self.directory.is_dir() {
            return Err(io::Error::other(format!(
                "there is no directory {}",
                self.directory.display()
            )));
        }
        let echo = self.is_echoed.then(|| Echo::new(STREAMS));
        echo.iter().for_each(|_| say(self.shown()));
        for file in &command.env_files {
            file.write(&self.directory, self.inherit, &self.changes())?;
        }
        let mut child = std::process::Command::new(&self.words[0]);
        child.args(&self.words[1..]).current_dir(&self.directory).stdin(input(command)?);
        if !self.inherit {
            child.env_clear();
        }
        self.changes().apply_to(&mut child);
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let mut tree =
            Tree::spawn(child.stdout(stdout_end).stderr(stderr_end), &[], Grouping::Own)?;
        drop(child);

        let mut spools = [Spool::new(stdout), Spool::new(stderr)];

        let fill = |stream, spool: &mut Spool| {
            spool.fill(|bytes| echo.iter().for_each(|echo| echo.push(stream, bytes)))
        };
        let start = Instant::now();
        let (status, limit_hit) = loop {
            if let Some(status) = tree.try_wait()? {
                break (status, None);
            }
            if self.limit.is_some_and(|limit| start.elapsed() >= limit) {
                break (tree.shut_down(GRACE), self.limit);
            }
            let pipes = spools.each_ref().map(Spool::pipe);
            let is_open = pipes.iter().any(Option::is_some);
            let ready = sys::wait(&pipes, Duration::from_millis(if is_open { 10 } else { 1 }))?;
            for (stream, spool) in spools.iter_mut().enumerate() {
                if ready[stream] && fill(stream, spool)? == 0 {
                    spool.close();
                }
            }
        };
        for (stream, spool) in spools.iter_mut().enumerate() {
            fill(stream, spool)?;
            spool.close();
        }
        if let Some(echo) = echo {
            drop(echo);
            say(format!("status: {}\n", sys::describe(status)));
        }
        Ok(Output::new(self, status, limit_hit, spools))
    }

    /// Formats the command so that it can be pasted into a shell. Secrets are masked.
    pub(super) fn line(&self) -> String {
        let changes = self.changes();
        let unset = changes.iter().filter(|(_, value)| value.is_none() && self.inherit);
        let assignment = |(name, value): (&str, Option<&str>)| {
            Some(match (value?, is_secret(name, value?)) {
                (_, true) if is_assignable(name) => format!("{name}=\"${name}\""),
                (value, secret) => format!(
                    "{}={}",
                    shell_word(name),
                    shell_word(if secret { "***" } else { value })
                ),
            })
        };
        let mut words: Vec<String> = Vec::from_iter((!self.inherit).then(|| "-i".to_owned()));
        words.extend(unset.map(|(name, _)| format!("-u {}", shell_word(name))));
        words.extend(changes.iter().filter_map(assignment));
        if !words.is_empty() {
            words.insert(0, "env".into());
        }
        words.extend(self.words.iter().map(|word| shell_word(&masked(&word.to_string_lossy()))));

        format!(
            "command: cd {} && {}\n",
            shell_word(&self.directory.to_string_lossy()),
            words.join(" ")
        )
    }

    /// Formats the command line, followed by each layer of its environment.
    pub(super) fn shown(&self) -> String {
        let mut text = self.line();
        text.extend((!self.inherit).then_some("environment (inherited): cleared\n"));
        for (name, layer) in self.layers.iter().filter(|(_, layer)| !layer.is_empty()) {
            text += &format!("environment ({name}): {}\n", layer.shown().join(" "));
        }
        text.extend((self.stdin_bytes > 0).then(|| format!("stdin: {} bytes\n", self.stdin_bytes)));
        text
    }
}

/// Creates the child's standard input. Given bytes go into a file and not a pipe, so that writing a
/// large input cannot deadlock with reading the output.
fn input(command: &Command) -> io::Result<Stdio> {
    let Some(bytes) = &command.stdin else {
        return Ok(if command.launcher.is_some() { mpi::launcher_input() } else { Stdio::null() });
    };
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file.into())
}
