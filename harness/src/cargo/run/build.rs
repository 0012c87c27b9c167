//! Building through cargo, and learning from it how it would run each binary.
//!
//! Cargo's messages name the binaries, but not their variables or their runner. Those follow from rules
//! and files that only cargo knows in full, so it is asked twice more, with nothing left to build.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::io::{self, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use cargo_metadata::{Artifact, Message};

use super::identify::Target;
use super::record::{self, Call};
use crate::cargo::harness::kind_of;
use crate::model::code::FAILURE;
use crate::model::{Binary, Foreign, Source, TargetKind};
use crate::report::rerun::build_flags;
use crate::{json, program};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// An argument for the tests while we record. It marks the calls, and would keep a test from running.
pub(super) const SAFEGUARD: &str = "--list";

pub(super) enum Build {
    /// `filter` is the name that cargo takes before its `--`.
    Done { targets: Vec<Target>, filter: Option<String> },
    /// With cargo's exit code: it has failed, or there is nothing to run.
    Ended(u8),
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.stdin(Stdio::null());
    cargo
}

fn not_started(error: io::Error) -> String {
    format!("cannot start cargo: {error}; `--binary PATH` runs built tests without it")
}

fn ended(status: ExitStatus) -> Build {
    Build::Ended(status.code().and_then(|code| code.try_into().ok()).unwrap_or(FAILURE))
}

pub(super) fn build(arguments: &[String]) -> Result<Build> {
    let has = |flag: &str| arguments.iter().any(|word| word == flag);
    let mut artifacts = HashMap::new();
    // Cargo cannot only build doctests.
    if !has("--doc") {
        let mut build = cargo();
        build.args(["test", "--message-format=json-render-diagnostics"]).args(arguments);
        let mut child = build
            .args((!has("--no-run")).then_some("--no-run"))
            .stdout(Stdio::piped())
            .spawn()
            .map_err(not_started)?;
        for message in
            Message::parse_stream(BufReader::new(child.stdout.take().expect("it is piped")))
        {
            match message? {
                Message::CompilerArtifact(artifact) if artifact.profile.test => {
                    artifacts.extend(
                        artifact.executable.clone().map(|path| (path.into_string(), artifact)),
                    );
                }
                Message::TextLine(line) => eprintln!("{line}"),
                _ => {}
            }
        }
        let status = child.wait()?;
        if !status.success() || has("--no-run") || has("--help") || has("-h") {
            return Ok(ended(status));
        }
    }

    let plain =
        Vec::from_iter(arguments.iter().filter(|word| !matches!(word.as_str(), "-q" | "--quiet")));
    let (runners, recorded) = std::thread::scope(|scope| {
        let runners =
            scope.spawn(|| runners(&plain, &artifacts).map_err(|error| error.to_string()));
        let recorded = record_calls(&plain, &artifacts);
        (runners.join().expect("it does not panic"), recorded)
    });
    let calls = match recorded? {
        Ok(calls) => calls,
        Err(status) => return Ok(ended(status)),
    };
    let (runners, flags) = (runners?, build_flags(arguments.to_vec()));

    let (mut targets, mut filter) = (Vec::<Target>::new(), None);
    for call in calls {
        let (target, passed) = match artifacts.remove(&call.arguments[0]) {
            Some(artifact) => (of_binary(&call, artifact, &runners)?, call.arguments[1..].to_vec()),
            None => of_doctests(&call, &targets),
        };
        filter = passed.into_iter().find(|word| word != SAFEGUARD);
        targets.push(with_command(target, &flags));
    }
    match artifacts.keys().next() {
        Some(program) => Err(format!("cargo has not told how it would run {program}").into()),
        None => Ok(Build::Done { targets, filter }),
    }
}

/// For each binary, the words before it in the command that `--verbose` shows.
fn runners(
    arguments: &[&String],
    artifacts: &HashMap<String, Artifact>,
) -> Result<HashMap<String, Vec<String>>> {
    let mut runners = HashMap::new();
    if artifacts.is_empty() {
        return Ok(runners);
    }
    let output = cargo().args(["test", "--no-run", "--verbose"]).args(arguments).output()?;
    for line in
        String::from_utf8_lossy(&output.stderr).lines().filter(|line| line.contains("Executable"))
    {
        let command =
            line.split_once('`').and_then(|(_, rest)| rest.rsplit_once('`')).unwrap_or_default().0;
        // On Windows, a backslash in a path is no escape.
        let separator = std::path::MAIN_SEPARATOR_STR;
        let mut words =
            shlex::split(&command.replace(separator, &separator.escape_default().to_string()))
                .unwrap_or_default();
        if let Some(position) = words.iter().position(|word| artifacts.contains_key(word)) {
            let program = words.drain(position..).next().expect("it is at that position");
            runners.insert(program, words);
        }
    }
    Ok(runners)
}

/// Lets cargo "run" the tests with our recorder. The inner error is cargo's, which it has shown.
fn record_calls(
    arguments: &[&String],
    artifacts: &HashMap<String, Artifact>,
) -> Result<std::result::Result<Vec<Call>, ExitStatus>> {
    let (file, recorder) = (tempfile::NamedTempFile::new()?, program::path()?);
    let platforms = platforms(artifacts)?;
    let attempt = |runner: String| {
        let mut cargo = cargo();
        cargo.arg("test").args(arguments);
        for platform in &platforms {
            cargo.arg("--config").arg(format!("target.{}.runner={runner}", json::text(platform)?));
        }
        record::prepare(cargo.args(["--", SAFEGUARD]), &recorder, file.path());
        // For doctests alone, this is the build.
        cargo.stderr(if artifacts.is_empty() { Stdio::inherit() } else { Stdio::piped() });
        Ok::<_, Box<dyn Error>>(cargo.output().map_err(not_started)?)
    };
    // Cargo lets a runner replace only one of the same form, and a list is the one that takes any path.
    let mut output = attempt(json::text(&[&recorder])?)?;
    if String::from_utf8_lossy(&output.stderr).contains("expected string, but found array") {
        output = attempt(json::text(&recorder)?)?;
    }
    if !output.status.success() {
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        return Ok(Err(output.status));
    }
    Ok(Ok(record::read(file.path())?))
}

/// The host, and all that may be the name of a `--target`, which is a directory above its binaries.
fn platforms(artifacts: &HashMap<String, Artifact>) -> Result<BTreeSet<String>> {
    if artifacts.is_empty() {
        return Ok(BTreeSet::new());
    }
    let version = String::from_utf8(cargo().arg("-vV").output()?.stdout)?;
    let host = version.lines().filter_map(|line| line.strip_prefix("host: "));
    let directories = artifacts.keys().flat_map(|program| Path::new(program).ancestors().skip(3));
    let names = directories.filter_map(|directory| directory.file_name()?.to_str());
    let is_plain =
        |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    Ok(names.filter(is_plain).chain(host).map(Into::into).collect())
}

/// What binaries and doctests have in common.
fn of_call(call: &Call, selector: Vec<String>) -> Target {
    let package = call.variables.get("CARGO_PKG_NAME").cloned().unwrap_or_default();
    let binary = Binary {
        id: Binary::id_of(&package, &selector),
        package: Some(package),
        selector,
        directory: call.variables.get("CARGO_MANIFEST_DIR").map(Into::into),
        ..Binary::default()
    };
    Target {
        binary,
        words: Vec::new(),
        directory: Some(call.directory.clone()),
        env: call.changes(),
        artifact: None,
    }
}

fn of_binary(
    call: &Call,
    artifact: Artifact,
    runners: &HashMap<String, Vec<String>>,
) -> Result<Target> {
    let (program, kind) = (&call.arguments[0], kind_of(&artifact.target));
    let runner = runners
        .get(program)
        .ok_or_else(|| format!("cargo has not told the runner of {program}"))?;
    let name = (kind != "lib").then(|| artifact.target.name.clone());
    let mut target = of_call(call, [format!("--{kind}")].into_iter().chain(name).collect());
    target.binary.kind = TargetKind::of(artifact.target.src_path.as_ref());
    target.binary.program = program.into();
    Ok(Target { words: runner.clone(), artifact: Some(artifact), ..target })
}

/// Also gives the arguments that were meant for the tests.
fn of_doctests(call: &Call, others: &[Target]) -> (Target, Vec<String>) {
    let mut target = of_call(call, vec!["--doc".into()]);
    target.binary.id = format!("{}::doc", target.binary.id).into();
    target.binary.source = Source::Foreign(Foreign::Doctests);

    // Where there are binaries, the runner in this call is our recorder.
    let binaries = || others.iter().filter(|other| other.artifact.is_some());
    let sibling = binaries()
        .find(|other| other.binary.package == target.binary.package)
        .or(binaries().next());
    let (mut words, mut passed) = (vec![record::rustdoc()], Vec::new());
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

    // Their records go beside the library.
    let own = format!("{}=", call.variables.get("CARGO_CRATE_NAME").map_or("", String::as_str));
    target.binary.program =
        words.iter().find_map(|word| word.strip_prefix(&own)).unwrap_or_default().into();
    (Target { words, ..target }, passed)
}

fn with_command(mut target: Target, flags: &[String]) -> Target {
    let Binary { package, selector, command, .. } = &mut target.binary;
    command.extend(["cargo", "hwtest", "run", "-p"].map(str::to_owned));
    command.extend(package.iter().chain(&*selector).chain(flags).cloned());
    target
}
