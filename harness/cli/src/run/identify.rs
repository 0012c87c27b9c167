//! Identifies each test binary's harness, gets its list of tests (the manifest), and says how to
//! start its workers.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::proxy::{self, Absence, ProxyAssignment};
use hwtest_engine::model::{
    Binary, Cases, Foreign, Manifest, Place, Scale, Spec, Test, TestSource,
};
use hwtest_engine::options::{BinaryOptions, OptionSources, Options, OutputMode};
use hwtest_engine::supervise::Launch;
use hwtest_engine::supervise::describe::{Description, Error, ask};
use hwtest_runtime::environment::Changes;
use hwtest_runtime::program::{Build, Program};
use hwtest_runtime::protocol::WORKER_VARIABLE;
use hwtest_runtime::protocol::host::ENGINE_VARIABLE;
use hwtest_runtime::sys::Grouping;
use hwtest_runtime::{json, sys};

/// How long a binary may take to list its tests, before scaling.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

/// Strings that show that an executable supports `--list`: hwtest's worker variable, and the help
/// text for that flag in libtest and libtest-mimic, in criterion, and in divan. A program without
/// any of them might ignore `--list` and run its tests.
const SIGNS_OF_LISTING: [&str; 4] =
    [WORKER_VARIABLE, "List all tests and benchmarks", "List all benchmarks", "Lists benchmarks"];

/// A test binary or a package's doctests, with all that is needed to start it as cargo would.
#[derive(Default)]
pub(crate) struct RunTarget {
    pub(crate) binary: Binary,
    /// The command of cargo's runner. For doctests, the whole rustdoc command.
    pub(crate) words: Vec<String>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) env: Changes,
    /// `None` for doctests and for `--binary`.
    pub(crate) root: Option<CrateRoot>,
    /// Whether rustdoc's arguments are too long for a command line, and must go into an `@file`.
    pub(crate) needs_argfile: bool,
    /// Set if an archive lists this target, but has no program for it.
    pub(crate) absence: Option<Absence>,
}

/// What cargo says of a binary's crate.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CrateRoot {
    pub(crate) file: String,
    /// Whether rustc generated `main`, that is, the target does not have `harness = false`.
    pub(crate) has_rustcs_main: bool,
}

impl RunTarget {
    /// Creates the target for a `--binary PATH` argument.
    pub(super) fn given(path: &Path) -> io::Result<Self> {
        let binary = Binary {
            id: path.file_stem().unwrap_or(path.as_ref()).to_string_lossy().into(),
            program: std::path::absolute(path)?,
            command: ["cargo-hwtest", "run", "--binary", &path.to_string_lossy(), "--"]
                .map(Into::into)
                .into(),
            ..Binary::default()
        };
        Ok(Self { binary, ..Self::default() })
    }

    /// Returns how to start the binary itself, without a proxy.
    fn direct(&self, grouping: Grouping) -> Launch {
        // Tell a thin binary where its engine is, which it needs for death tests and MPI ranks.
        let mut env = self.env.clone();
        env.extend([(ENGINE_VARIABLE, Program::own().path().to_str())]);
        Launch {
            wrapper: self.words.iter().map(Into::into).collect(),
            env,
            directory: self.directory.clone(),
            ..Launch::bare(Program::at(&self.binary.program), grouping)
        }
    }

    /// Returns how to start a worker: the binary itself if it is on hwtest, or else our proxy for
    /// it.
    pub(super) fn launch(
        &self,
        manifest: &Manifest,
        own: &BinaryOptions,
        sources: &OptionSources,
        options: &Options,
    ) -> io::Result<Launch> {
        let launch = self.direct(options.run.grouping);
        let Some(kind) = manifest.binary.foreign() else { return Ok(launch) };
        let program = (kind != Foreign::Doctests).then(|| self.binary.program.clone());
        let assignment = ProxyAssignment {
            kind,
            words: self
                .words
                .iter()
                .cloned()
                .chain(program.iter().map(|it| it.to_string_lossy().into()))
                .collect(),
            program,
            needs_argfile: self.needs_argfile,
            absence: self.absence.clone(),
            filters: sources.libtest_filters(job_name(kind)),
            runs_ignored: options.report.runs_ignored,
            shows_output: options.report.show_output,
            is_live: own.is_live || options.run.output != OutputMode::Captured,
        };
        Ok(Launch {
            proxy: Some(json::text(&assignment)?.into()),
            ..launch.of_engine(proxy::VARIABLE)
        })
    }

    /// Whether the binary supports `--list`. This searches the executable, and does not run it.
    fn can_list(&self) -> io::Result<bool> {
        if self.root.as_ref().is_some_and(|root| root.has_rustcs_main) {
            return Ok(true);
        }
        const PIECE: u64 = 1 << 20;
        let (mut file, mut bytes) = (File::open(&self.binary.program)?, Vec::new());
        while file.by_ref().take(PIECE).read_to_end(&mut bytes)? > 0 {
            if SIGNS_OF_LISTING.iter().any(|sign| sys::find(&bytes, sign.as_bytes()).is_some()) {
                return Ok(true);
            }
            // Keep the end of this chunk, since a match may span two chunks.
            bytes.drain(..bytes.len().saturating_sub(64));
        }
        Ok(false)
    }

    /// Creates the manifest for a binary on another harness, from its tests' names and attributes.
    fn foreign(&self, kind: Foreign, tests: impl IntoIterator<Item = (String, Spec)>) -> Manifest {
        let binary = Binary { source: TestSource::Foreign(kind), ..self.binary.clone() };
        let file = self.root.as_ref().map(|root| root.file.clone());
        let place = Place { file: file.unwrap_or_default().into(), ..Place::default() };
        let mut manifest = Manifest { binary, ..Manifest::default() };
        for (name, spec) in tests {
            let spec = manifest.specs.push(Arc::new(spec));
            manifest.tests.push(Test {
                name: name.into(),
                types: Vec::new(),
                place: place.clone(),
                spec,
                cases: Cases::One,
            });
        }
        manifest
    }

    /// Creates a manifest with a single job, for a target whose tests cannot be run one by one.
    fn single_job_manifest(&self, kind: Foreign, sources: &OptionSources) -> Manifest {
        let is_filtered = !sources.libtest_filters(job_name(kind)).is_empty();
        let spec = Spec { is_whole: true, is_filtered, ..Spec::default() };
        self.foreign(kind, [(job_name(kind).to_owned(), spec)])
    }

    /// Completes a binary's own manifest with what cargo says of the target, which is more
    /// reliable.
    fn adopt(&self, mut manifest: Manifest) -> Manifest {
        let (own, known) = (manifest.binary, self.binary.clone());
        manifest.binary = match self.root {
            Some(_) => {
                Binary { root: own.root, source: own.source, is_checked: own.is_checked, ..known }
            }
            None => Binary { program: known.program, command: known.command, ..own },
        };
        manifest
    }
}

/// Returns the test name under which a target is reported if it runs as a single job.
fn job_name(kind: Foreign) -> &'static str {
    if kind == Foreign::Doctests { "doctests" } else { "main" }
}

/// Finds out the target's harness, and returns its manifest.
pub(super) fn identify(
    target: &RunTarget,
    scale: Scale,
    sources: &OptionSources,
    options: &Options,
) -> Result<Manifest, Error> {
    // The kind is already known for doctests, and for targets that an archive has no program for.
    if let Some(kind) = target.binary.foreign() {
        return Ok(target.single_job_manifest(kind, sources));
    }
    let build = Build::of(&target.binary.program)?;
    let opaque = || Manifest { build, ..target.single_job_manifest(Foreign::Opaque, sources) };
    if !target.can_list()? {
        return Ok(opaque());
    }
    // Start the binary in our process group, so that Ctrl-C reaches it.
    let (launch, limit) = (target.direct(Grouping::Ours), scale.of(LISTING_TIMEOUT));
    let (output, status) = match ask(&launch, &["--list"], limit)? {
        Description::Manifest(manifest) => return Ok(target.adopt(*manifest)),
        Description::Printed(output, status) => (output, status),
    };

    static TOTAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?mR)^\d+ tests?, \d+ benchmarks?$").expect("it is valid"));
    let listed = entries(&output);
    let kind = match status.code() {
        Some(0) if TOTAL.is_match(&output) => {
            Foreign::Libtest { has_runner: !target.words.is_empty() }
        }
        Some(0) if !listed.is_empty() => Foreign::Listing,
        Some(0) => return Ok(opaque()),
        _ => return Err(Error::Ended(status, output)),
    };

    let mut ignored = HashSet::new();
    if !listed.is_empty()
        && let Description::Printed(output, _) = ask(&launch, &["--list", "--ignored"], limit)?
    {
        ignored.extend(entries(&output).into_iter().map(|(name, _)| name.to_owned()));
    }
    // Another harness may not know `--ignored`, and list every test. Treat such tests as ignored
    // only if the user passed `--ignored`, so that they run both with and without that flag.
    if kind == Foreign::Listing && ignored.len() == listed.len() && !options.select.only_ignored {
        ignored.clear();
    }
    let test = |&(name, is_bench): &(&str, bool)| {
        (name.to_owned(), Spec { is_bench, ignored: ignored.contains(name), ..Spec::default() })
    };
    Ok(Manifest { build, ..target.foreign(kind, listed.iter().map(test)) })
}

/// Parses the output of `--list` into names, each with whether it is a benchmark. The result is a
/// set, since libtest lists a function twice if two macros have made it a test.
fn entries(output: &str) -> BTreeSet<(&str, bool)> {
    let entry = |line| match str::rsplit_once(line, ": ")? {
        (name, "test") => Some((name, false)),
        (name, "benchmark" | "bench") => Some((name, true)),
        _ => None,
    };
    output.lines().filter_map(entry).collect()
}
