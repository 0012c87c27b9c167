//! Builds the tests through cargo, and finds out how cargo would run each binary.
//!
//! Cargo's JSON messages name the binaries, but not their environment variables, which follow rules
//! that only cargo knows in full. So cargo is run a second time, with nothing left to build, and
//! with the recorder of [`record`] as its runner.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use cargo_metadata::{Artifact, BuildScript, Message};

use super::cargo_config::{Configuration, values_of};
use super::identify::{CrateRoot, RunTarget};
use super::record::{self, RecordedCall};
use crate::harness::{has_rustcs_main, kind_of};
use hwtest_engine::model::code::FAILURE;
use hwtest_engine::model::{Binary, Foreign, TargetKind, TestSource};
use hwtest_engine::package;
use hwtest_engine::report::rerun::build_flags;
use hwtest_runtime::sys::{Grouping, Tree};
use hwtest_runtime::{json, program};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The test argument that cargo passes on while we record. The recorder recognises test calls by
/// it. If cargo started a real test binary after all, this flag would keep the tests from running.
pub(super) const RECORDING_FLAG: &str = "--list";

pub(crate) enum BuildOutcome {
    /// The tests are built.
    Done(Box<Built>),
    /// Cargo has failed, or there is nothing to run, as with `--no-run`. Holds cargo's exit code.
    Ended(u8),
}

/// What cargo has built, and how it would run each target.
pub(crate) struct Built {
    pub(crate) targets: Vec<RunTarget>,
    /// The test name filter that was among cargo's arguments, before the `--`.
    pub(crate) filter: Option<String>,
    /// Everything that cargo built for the tests, including the test binaries.
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) scripts: Vec<BuildScript>,
    pub(crate) configuration: Configuration,
}

pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.arg(subcommand).stdin(Stdio::null());
    cargo
}

/// Runs cargo until it exits, and passes each line of its standard output to `take`.
pub(crate) fn run(
    mut cargo: Command,
    mut take: impl FnMut(&str) -> Result<()>,
) -> Result<ExitStatus> {
    let (output, writer) = io::pipe()?;
    let mut process = Tree::spawn(cargo.stdout(writer), &[], Grouping::Ours).map_err(|error| {
        format!("cannot start cargo: {error}; `--binary PATH` runs built tests without it")
    })?;
    drop(cargo);
    for line in BufReader::new(output).split(b'\n') {
        take(&String::from_utf8_lossy(&line?))?;
    }
    loop {
        match process.try_wait()? {
            Some(status) => return Ok(status),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

fn ended(status: ExitStatus) -> BuildOutcome {
    BuildOutcome::Ended(status.code().and_then(|code| code.try_into().ok()).unwrap_or(FAILURE))
}

/// Returns the arguments with a JSON `--message-format`, which we need to find the binaries, and
/// whether the user asked to see JSON messages.
fn with_json_messages(arguments: &[String]) -> (Vec<String>, bool) {
    const FLAG: &str = "--message-format";
    let formats = values_of(FLAG, arguments).join(",").to_lowercase();
    let format = match &*formats {
        "" | "human" => "json-render-diagnostics",
        "short" => "json-render-diagnostics,json-diagnostic-short",
        _ => return (arguments.into(), true),
    };
    let is_kept = |&(position, word): &(usize, &String)| {
        word.split('=').next() != Some(FLAG) && (position == 0 || arguments[position - 1] != FLAG)
    };
    let kept = arguments.iter().enumerate().filter(is_kept).map(|(_, word)| word.clone());
    (kept.chain([format!("{FLAG}={format}")]).collect(), false)
}

/// Builds the tests, and records how cargo would run them. `arguments` are the user's arguments for
/// `cargo test`.
pub(crate) fn build(arguments: &[String]) -> Result<BuildOutcome> {
    let has = |flag: &str| arguments.iter().any(|word| word == flag);
    let (mut artifacts, mut scripts) = (Vec::new(), Vec::new());
    // Cargo cannot build doctests without running them: it rejects `--doc --no-run`.
    if !has("--doc") {
        let ((arguments, shows_messages), mut cargo) =
            (with_json_messages(arguments), cargo("test"));
        cargo.args(arguments).args((!has("--no-run")).then_some("--no-run"));
        let status = run(cargo, |line| {
            match Message::parse_stream(line.as_bytes()).next().transpose()? {
                Some(Message::CompilerArtifact(artifact)) => artifacts.push(artifact),
                Some(Message::BuildScriptExecuted(script)) => scripts.push(script),
                Some(Message::TextLine(_)) | None if !shows_messages => eprintln!("{line}"),
                _ => {}
            }
            if shows_messages {
                println!("{line}");
            }
            Ok(())
        })?;
        if !status.success() || has("--no-run") || has("--help") || has("-h") {
            return Ok(ended(status));
        }
    }

    let tests = artifacts.iter().filter(|artifact| artifact.profile.test);
    let mut tests: HashMap<&str, _> =
        tests.filter_map(|it| Some((it.executable.as_ref()?.as_str(), it))).collect();
    let configuration = Configuration::load(arguments)?;
    let platform = |program: &str| configuration.platform_of(program.as_ref());
    let platforms = tests.keys().map(|it| platform(it)).collect::<Result<BTreeSet<_>>>()?;
    let calls = match record_calls(arguments, &platforms, &configuration.rustdoc())? {
        Ok(calls) => calls,
        Err(status) => return Ok(ended(status)),
    };
    let runners = platforms.iter().map(|platform| Ok((platform, configuration.runner(platform)?)));
    let (runners, flags) =
        (runners.collect::<Result<HashMap<_, _>>>()?, build_flags(arguments.to_vec()));

    let (mut targets, mut filter) = (Vec::<RunTarget>::new(), None);
    for call in calls {
        let (target, passed) = match tests.remove(&*call.arguments[0]) {
            Some(artifact) => {
                let runner = runners[&platform(&call.arguments[0])?].clone();
                (of_binary(&call, artifact, runner), call.arguments[1..].to_vec())
            }
            None => of_doctests(&call, &targets, configuration.rustdoc()),
        };
        // Skip flags, since cargo adds one of its own under `--quiet`.
        filter = passed.into_iter().find(|word| !word.starts_with('-'));
        targets.push(with_command(target, &flags));
    }
    match tests.keys().next() {
        Some(program) => {
            Err(format!("cargo built {program}, but did not report how it would run it").into())
        }
        None => Ok(BuildOutcome::Done(
            Built { targets, filter, artifacts, scripts, configuration }.into(),
        )),
    }
}

/// Runs `cargo test` with our recorder as the runner and as rustdoc, and returns the recorded
/// calls. The inner `Err` is cargo's exit status; its error messages have then been printed.
fn record_calls(
    arguments: &[String],
    platforms: &BTreeSet<String>,
    rustdoc: &str,
) -> Result<std::result::Result<Vec<RecordedCall>, ExitStatus>> {
    let (recorder, mut errors) = (program::path()?, tempfile::tempfile()?);
    // `--config` can only override a runner of the same TOML type, array or string. Try an array
    // first, since that allows any path, even with spaces.
    let forms = [json::text(&[&recorder])?, json::text(&recorder)?];
    let mut failure = ExitStatus::default();
    for runner in forms.iter().take(if platforms.is_empty() { 1 } else { 2 }) {
        let (mut cargo, mut calls) = (cargo("test"), Vec::new());
        cargo.args(arguments);
        for platform in platforms {
            cargo.arg("--config").arg(format!("target.{}.runner={runner}", json::text(platform)?));
        }
        record::prepare(cargo.args(["--", RECORDING_FLAG]), &recorder, rustdoc);
        // If there are only doctests, this call does the build, so show cargo's progress.
        cargo.stderr(if platforms.is_empty() {
            Stdio::inherit()
        } else {
            errors.try_clone()?.into()
        });
        failure = run(cargo, |line| {
            calls.extend(record::parse(line).transpose()?);
            Ok(())
        })?;
        if failure.success() {
            return Ok(Ok(calls));
        }
    }
    errors.rewind()?;
    io::copy(&mut errors, &mut io::stderr())?;
    Ok(Err(failure))
}

/// Creates a target with the fields that test binaries and doctests have in common.
fn of_call(call: &RecordedCall, selector: Vec<String>) -> RunTarget {
    let package = call.variables.get("CARGO_PKG_NAME").cloned().unwrap_or_default();
    let directory = call.variables.get("CARGO_MANIFEST_DIR").map(Path::new);
    let binary = Binary {
        id: package::id(&package, &selector, directory),
        package: Some(package),
        selector,
        directory: directory.map(Into::into),
        ..Binary::default()
    };
    RunTarget {
        binary,
        directory: Some(call.directory.clone()),
        env: call.changes(),
        needs_argfile: call.was_in_file,
        ..RunTarget::default()
    }
}

fn of_binary(call: &RecordedCall, artifact: &Artifact, runner: Vec<String>) -> RunTarget {
    let (program, kind) = (&call.arguments[0], kind_of(&artifact.target));
    let name = (kind != "lib").then(|| artifact.target.name.clone());
    let mut target = of_call(call, [format!("--{kind}")].into_iter().chain(name).collect());
    target.binary.kind = TargetKind::of(artifact.target.src_path.as_ref());
    target.binary.program = program.into();
    let file = artifact.target.src_path.to_string();
    let root = CrateRoot { file, has_rustcs_main: has_rustcs_main(artifact) };
    RunTarget { words: runner, root: Some(root), ..target }
}

/// Creates the target for a recorded call of rustdoc. Also returns the arguments that were meant
/// for the tests (`--test-args`).
fn of_doctests(
    call: &RecordedCall,
    others: &[RunTarget],
    rustdoc: String,
) -> (RunTarget, Vec<String>) {
    let mut target = of_call(call, vec!["--doc".into()]);
    target.binary.source = TestSource::Foreign(Foreign::Doctests);

    // If there are test binaries, the runner in this call is our recorder. Replace it with the real
    // runner of one of those binaries.
    let binaries = || others.iter().filter(|other| other.root.is_some());
    let sibling = binaries()
        .find(|other| other.binary.package == target.binary.package)
        .or(binaries().next());
    let (mut words, mut passed) = (vec![rustdoc], Vec::new());
    let mut arguments = call.arguments.iter().cloned();
    while let Some(word) = arguments.next() {
        match &*word {
            "--test-args" => passed.extend(arguments.next()),
            "--test-runtool" | "--test-runtool-arg" if sibling.is_some() => drop(arguments.next()),
            _ => words.push(word),
        }
    }
    for (position, word) in sibling.iter().flat_map(|sibling| &sibling.words).enumerate() {
        words.push(format!("--test-runtool{}={word}", if position == 0 { "" } else { "-arg" }));
    }

    // Doctests have no binary. Use the library's path, so that their run records go beside it.
    let own = format!("{}=", call.variables.get("CARGO_CRATE_NAME").map_or("", String::as_str));
    target.binary.program =
        words.iter().find_map(|word| word.strip_prefix(&own)).unwrap_or_default().into();
    (RunTarget { words, ..target }, passed)
}

/// Sets the command that runs only this target again.
fn with_command(mut target: RunTarget, flags: &[String]) -> RunTarget {
    let Binary { package, selector, command, .. } = &mut target.binary;
    command.extend(["cargo", "hwtest", "run", "-p"].map(str::to_owned));
    command.extend(package.iter().chain(&*selector).chain(flags).cloned());
    command.push("--".into());
    target
}
