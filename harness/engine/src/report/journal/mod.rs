//! The journal that `--report-dir` writes: one JSON object per line, appended during the run so
//! that even SIGKILL loses no finished result. `docs/formats.md` describes the format.

pub mod read;
pub mod standing;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Console, ReportContext, Reporter, Summary, cannot_write, copy_values, rerun};
use crate::model::{
    AGREEMENT, BinaryId, ById, Event, Identity, Instance, Returned, Shard, SickDevice, TestResult,
    Values,
};
use crate::options::ReportOptions;
use crate::plan::{Exclusion, Plan};
use crate::text::{file_stem, fixed_hash};
use crate::{json, sys};

pub const VERSION: u32 = 1;

/// The first line of a journal, which describes the run.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub binary: String,
    /// The kind of machine.
    pub machine: String,
    pub shard: Shard,
    /// A hash that is equal in shards that agree on the list of tests and on how it is split.
    pub digest: String,
    /// The start time, in seconds since the Unix epoch.
    pub started: f64,
    /// The names of the tests that this process is to run.
    pub tests: Vec<String>,
    /// The tests that a class, tag, tier or variant excluded. Only the first shard lists them.
    pub left_out: Vec<String>,
    /// Under `cargo hwtest run`: the binaries that should each have a journal beside this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub binaries: Vec<Arc<str>>,
    /// Identifies the run. This field and all later ones are absent from journals written by the
    /// first release.
    #[serde(default)]
    pub run: Option<Identity>,
    #[serde(default)]
    pub host: String,
    /// A condition that holds on this kind of machine.
    #[serde(default)]
    pub condition: String,
    /// The command that runs the binary again, without the arguments that select tests.
    #[serde(default)]
    pub command: Vec<String>,
    /// The number of tests in each shard. Empty if there are too many shards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u32>,
    /// The hash that cargo put in the binary's file name, if any. It changes with the profile, the
    /// features and the compiler.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub build: String,
    /// Set if an outer runner started this process for a single test: the number of tests in the
    /// binary. The per-model instances of a test count as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub piece_of: Option<usize>,
    /// The chosen tiers that set variables for this binary.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers_with_env: Vec<String>,
    /// The value of `--seed`. Absent if it is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The devices that this binary's tests could lease, named as in `Ran::devices`. The HTML
    /// report uses the list to show idle devices too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
}

/// The most shards whose sizes a header lists. Every shard writes the list, so the total size of
/// the journals would otherwise grow quadratically.
const MOST_SIZES: usize = 1000;

/// Why a run stopped early: an unmet `--require`, a failed set-up hook, or a signal.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EarlyEnd {
    Require,
    SetUp,
    Interrupted,
}

/// The fields of a [`Header`] that describe the kind of machine.
pub struct MachineKind {
    pub name: String,
    pub condition: String,
    pub tiers_with_env: Vec<String>,
    pub devices: Vec<String>,
}

/// The most binaries that a header lists, so that the total size of the journals does not grow
/// quadratically. In a larger run, each journal lists its own binary and the next ones.
const MOST_BINARIES: usize = 64;

/// The information for journal headers that is not in the plan.
pub struct HeaderInfo {
    /// The kind of machine, as each binary sees it.
    pub machines: ById<BinaryId, MachineKind>,
    /// The binaries that failed to list their tests. They get no journal, so reports show them as
    /// missing.
    pub broken: Vec<Arc<str>>,
}

/// Any line of a journal after the header.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalLine {
    Started(Cow<'static, str>),
    Finished(Box<Record>),
    /// A run-level error, written at once in case the run is killed. `Ended` repeats all errors.
    Error(String),
    Ended {
        seconds: f64,
        errors: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sick_devices: Vec<SickDevice>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop: Option<EarlyEnd>,
    },
}

/// One finished test in a journal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub name: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
    pub class: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Cow<'static, str>>,
    /// For a per-model instance of `#[gpu(each)]`: the test's name without the model, which is its
    /// name on a machine without devices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each_of: Option<String>,
    /// For a binary that runs as a single job: whether filters selected only some of its tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filtered: bool,
    /// For an instance of `#[agree]`, and for its agreement: the name without the parts for ranks,
    /// variant and device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    pub result: TestResult,
}

impl Record {
    pub fn is_agreement(&self) -> bool {
        self.case.as_ref().is_some_and(|case| self.name == format!("{case}::{AGREEMENT}"))
    }

    /// Creates the record of a result. The output of a test that did not fail is kept only with
    /// `--show-output`.
    pub(super) fn new(instance: &Instance, result: &TestResult, options: &ReportOptions) -> Self {
        let mut result = result.clone();
        if !result.last.outcome.is_failure() && !options.show_output {
            result.last.output = String::new();
        }
        let variant = instance.variant.as_ref().map(|variant| variant.name.clone());
        Self {
            name: instance.id.name.clone(),
            module: instance.module().to_owned(),
            class: instance.spec.class.name().into(),
            variant,
            each_of: instance.name_without_model(),
            is_filtered: instance.spec.is_filtered,
            case: instance.spec.agrees.then(|| instance.case_name().to_owned()),
            result,
        }
    }
}

/// The reporter that writes one binary's journal.
pub(super) struct Writer<'a> {
    binary: BinaryId,
    file: File,
    path: PathBuf,
    pub(super) junit_file: PathBuf,
    /// Whole lines that have not been written yet.
    pending: String,
    /// The first error from copying `#[agree]` values. It fails the run only at the end, so that
    /// the journal still gets all results.
    lost_values: Option<io::Error>,
    options: &'a ReportOptions,
}

impl<'a> Writer<'a> {
    pub(super) fn create(
        directory: &Path,
        binary: BinaryId,
        run: ReportContext<'a>,
        origin: &HeaderInfo,
    ) -> io::Result<Self> {
        let header = header(binary, run, origin);
        fs::create_dir_all(directory).map_err(cannot_write(directory))?;
        // A journal gets a random suffix and is never overwritten. The JUnit file has a fixed name,
        // so that a second attempt replaces it: CI systems add up all JUnit files.
        let stem = std::path::absolute(directory)?.join(stem(&header)).into_os_string();
        let with = |end: &str| PathBuf::from(OsString::from_iter([&*stem, end.as_ref()]));
        let (path, junit_file) =
            (with(&format!("-{:012x}.jsonl", fastrand::u64(..) >> 16)), with(".xml"));
        let file = File::create_new(&path).map_err(cannot_write(directory))?;
        // Remove the earlier attempt's file now, or it would survive if this run is killed.
        let _ = fs::remove_file(&junit_file);
        let mut writer = Self {
            binary,
            file,
            path,
            junit_file,
            pending: String::new(),
            lost_values: None,
            options: run.options,
        };
        writer.append(&header)?;
        writer.flush().map(|()| writer)
    }

    /// Copies the values that an `#[agree]` test returned into a directory named after the journal.
    /// The recorded paths are relative to the journal, so that both can be moved together.
    fn keep_values(&mut self, instance: &str, returned: &mut Returned) {
        let directory = self.path.with_extension("values");
        if let Err(error) = copy_values(instance, returned, &directory) {
            self.lost_values.get_or_insert(error);
        }
        for Values { file, .. } in &mut returned.values {
            let [directory, name] =
                [&directory, file].map(|it| it.file_name().unwrap_or_default().display());
            *file = format!("{directory}/{name}").into();
        }
    }

    fn append(&mut self, line: &impl Serialize) -> io::Result<()> {
        self.pending.push_str(&json::text(line)?);
        self.pending.push('\n');
        Ok(())
    }
}

fn header(
    id: BinaryId,
    run @ ReportContext { plan, binaries, options }: ReportContext,
    origin: &HeaderInfo,
) -> Header {
    use Exclusion::{Class, Tag, Tier, Variant};
    let following =
        binaries.iter().skip(id.0).chain(binaries.iter().take(id.0)).map(|binary| &binary.id);
    let listed =
        following.take(MOST_BINARIES).chain(&origin.broken).filter(|_| options.names_binaries);
    let left_out = plan.selection.parts[id].left_out.iter();
    let left_out = left_out.filter(|(_, why)| {
        plan.selection.shard.first == 1 && matches!(why, Class | Tag | Tier | Variant)
    });
    Header {
        version: VERSION,
        binary: binaries[id].id.to_string(),
        machine: origin.machines[id].name.clone(),
        condition: origin.machines[id].condition.clone(),
        tiers_with_env: origin.machines[id].tiers_with_env.clone(),
        devices: origin.machines[id].devices.clone(),
        run: Some(options.identity.clone()),
        seed: Some(options.run_seed).filter(|&seed| seed != 0),
        host: sys::host_name(),
        command: rerun::start(id, run),
        sizes: Some(&plan.selection.parts[id].sizes)
            .filter(|sizes| sizes.len() <= MOST_SIZES)
            .cloned()
            .unwrap_or_default(),
        build: rerun::build_hash(&binaries[id].program).unwrap_or_default().to_owned(),
        piece_of: options.identity.is_piece.then(|| count_tests(id, plan)),
        shard: plan.selection.shard,
        digest: format!("{:016x}", plan.selection.parts[id].digest),
        started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        tests: plan.selection.jobs_of(id).map(|(_, instance)| instance.name().to_owned()).collect(),
        binaries: listed.cloned().collect(),
        left_out: left_out.map(|(instance, _)| instance.name().to_owned()).collect(),
    }
}

/// Returns the number of tests in the binary. Per-model instances count as one test, because a
/// process only expands the models of the test that it runs.
fn count_tests(id: BinaryId, Plan { selection, .. }: &Plan) -> usize {
    let left_out = selection.parts[id].left_out.iter().map(|(instance, _)| instance);
    let all = selection.jobs_of(id).map(|(_, instance)| instance).chain(left_out);
    let names = all.map(|it| it.name_without_model().map_or(Cow::from(it.name()), Cow::from));
    HashSet::<_>::from_iter(names).len()
}

/// Returns the start of the journal's file name. It is the same for every attempt at one shard, and
/// different for any other shard.
fn stem(header: &Header) -> String {
    let Header { binary, build, machine, shard, .. } = header;
    let hash =
        fixed_hash(&format!("{binary} {build} {machine} {} {:?}", header.mode(), header.purpose()));
    format!(
        "{}-{}-{hash:014x}",
        file_stem(&binary.replace("::", "-")),
        shard.to_string().replace('/', "of")
    )
}

impl Header {
    /// Returns the flags under which a test counts as a different test despite having the same
    /// name: cargo's build flags, `--wrap`, `--config`, and tiers that set variables. The directory
    /// of `--config` is dropped, because it may differ between the CI jobs of one run.
    pub(crate) fn mode(&self) -> String {
        let (cargos, ours) =
            self.command.split_at(self.command.iter().position(|word| word == "--").unwrap_or(0));
        let mut words = rerun::build_flags(cargos.into());
        for pair in ours.windows(2) {
            match &*pair[0] {
                "--wrap" => words.extend_from_slice(pair),
                "--config" => words.extend(
                    pair[1].rsplit(['/', '\\']).next().map(|name| format!("--config={name}")),
                ),
                _ => {}
            }
        }
        words.extend(self.tiers_with_env.iter().map(|name| format!("--tier={name}")));
        Vec::from_iter(words.iter().map(|word| crate::text::one_line(word))).join(" ")
    }

    /// Returns the flags that selected the run's tests.
    pub fn selection(&self) -> &str {
        self.run.as_ref().map_or("", |run| &run.selection)
    }

    /// Returns a key for what the run was asked to do. A later attempt with the same key replaces
    /// the earlier attempt's JUnit file.
    fn purpose(&self) -> (&str, &str, &[String]) {
        match &self.run {
            Some(run) if run.is_rerun => (&run.selection, &run.attempt, &self.tests),
            Some(run) if run.is_piece => (&run.selection, "", &self.tests),
            Some(run) => (&run.selection, "", &[]),
            None if self.shard == Shard::WHOLE => ("", "", &self.tests),
            None => ("", &self.digest, &[]),
        }
    }
}

impl Reporter for Writer<'_> {
    /// Writes the pending lines in one call, so that only a full disk or a machine crash can leave
    /// a partial line.
    fn flush(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.pending);
        self.file.write_all(lines.as_bytes()).map_err(cannot_write(&self.path))
    }

    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        match event {
            Event::Started(instance) => {
                self.append(&JournalLine::Started(instance.id.name.clone()))
            }
            Event::Finished(instance, result) => {
                let mut record = Box::new(Record::new(instance, result, self.options));
                if let Some(returned) = &mut record.result.last.returned {
                    self.keep_values(instance.name(), returned);
                }
                self.append(&JournalLine::Finished(record))
            }
            Event::Problem(_, error) => self.append(&JournalLine::Error(error.clone())),
            _ => Ok(()),
        }
    }

    fn end(&mut self, summary: &Summary, _: &mut Console) -> io::Result<()> {
        self.append(&JournalLine::Ended {
            seconds: summary.elapsed.as_secs_f64(),
            errors: summary.errors_of(self.binary).cloned().collect(),
            stop: summary
                .stops
                .iter()
                .rfind(|(of, _)| of.is_none_or(|of| of == self.binary))
                .map(|&(_, why)| why),
            // Sick devices concern the whole run, so only the first binary's journal lists them.
            sick_devices: if self.binary == BinaryId(0) {
                summary.sick.clone()
            } else {
                Vec::new()
            },
        })?;
        self.flush()?;
        self.lost_values.take().map_or(Ok(()), Err)
    }
}
