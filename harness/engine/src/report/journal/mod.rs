//! The journal of `--report-dir`: a JSON object on each line, appended as the run goes, so that
//! SIGKILL loses no finished result. `docs/formats.md` describes it.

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

use super::{Console, Context, Reporter, Summary, cannot_write, copy_values, rerun};
use crate::model::{
    AGREEMENT, BinaryId, ById, Event, Identity, Instance, Returned, Shard, SickDevice, TestResult,
    Values,
};
use crate::options::ReportOptions;
use crate::plan::{Exclusion, Plan};
use crate::text::{file_stem, fixed_hash};
use crate::{json, sys};

pub const VERSION: u32 = 1;

/// The first line.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub binary: String,
    /// The kind of machine.
    pub machine: String,
    pub shard: Shard,
    /// Equal in shards that agree on the list of tests and its split.
    pub digest: String,
    /// Seconds since 1970.
    pub started: f64,
    /// What this process is to run.
    pub tests: Vec<String>,
    /// What a class, tag, tier or variant left out; listed by the first shard only.
    pub left_out: Vec<String>,
    /// In a workspace's run: the binaries that should have a journal beside this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub binaries: Vec<Arc<str>>,
    /// This and the fields after it are absent from the first release's journals.
    #[serde(default)]
    pub run: Option<Identity>,
    #[serde(default)]
    pub host: String,
    /// A condition that holds on this kind of machine.
    #[serde(default)]
    pub condition: String,
    /// The words that run the binary again, up to the selection.
    #[serde(default)]
    pub command: Vec<String>,
    /// How many tests each shard has, unless there are too many shards to say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u32>,
    /// The hash in the name of its file, if that has one. It differs by profile, features and compiler.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub build: String,
    /// For one test under another runner: how many the binary has, with all models of a test as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub piece_of: Option<usize>,
    /// The chosen tiers that set variables for this binary.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers_with_env: Vec<String>,
    /// From `--seed`. It is absent for 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The devices that this binary's tests could lease, named as in `Ran::devices`. The page gives an idle one a lane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
}

/// For the same reason as `MOST_BINARIES`.
const MOST_SIZES: usize = 1000;

/// Why a run did not take its course.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Require,
    SetUp,
    Interrupted,
}

pub struct MachineKind {
    pub name: String,
    pub condition: String,
    pub tiers_with_env: Vec<String>,
    pub devices: Vec<String>,
}

/// In a larger run each journal lists those that follow it, or their size would grow as a square.
const MOST_BINARIES: usize = 64;

/// What a header says that the plan does not.
pub struct Origin {
    /// The kind of machine, as each binary sees it.
    pub machines: ById<BinaryId, MachineKind>,
    /// The binaries that could not describe themselves. They get no journal, so they count as missing.
    pub broken: Vec<Arc<str>>,
}

/// The other lines.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Started(Cow<'static, str>),
    Finished(Box<Record>),
    /// Written as it happens, in case the run is killed. `Ended` has them all again.
    Error(String),
    Ended {
        seconds: f64,
        errors: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sick_devices: Vec<SickDevice>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop: Option<Stop>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub name: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
    pub class: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Cow<'static, str>>,
    /// For the instance of one model: its name on a machine that has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each_of: Option<String>,
    /// For a binary that is one job: whether filters chose only some of its tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filtered: bool,
    /// For an instance of `#[agree]`, and for its agreement: the name without the parts for ranks, variant and device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    pub result: TestResult,
}

impl Record {
    pub fn is_agreement(&self) -> bool {
        self.case.as_ref().is_some_and(|case| self.name == format!("{case}::{AGREEMENT}"))
    }

    /// The output of a test that did not fail is kept only with `--show-output`.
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

pub(super) struct Writer<'a> {
    binary: BinaryId,
    file: File,
    path: PathBuf,
    pub(super) junit_file: PathBuf,
    /// Whole lines that have not been written yet.
    pending: String,
    /// Why some values could not be copied. That fails the run at its end, so that the journal still gets all results.
    lost_values: Option<io::Error>,
    options: &'a ReportOptions,
}

impl<'a> Writer<'a> {
    pub(super) fn create(
        directory: &Path,
        binary: BinaryId,
        run: Context<'a>,
        origin: &Origin,
    ) -> io::Result<Self> {
        let header = header(binary, run, origin);
        fs::create_dir_all(directory).map_err(cannot_write(directory))?;
        // A journal is never overwritten. But CI systems add up all JUnit files, so a second attempt replaces its own.
        let stem = std::path::absolute(directory)?.join(stem(&header)).into_os_string();
        let with = |end: &str| PathBuf::from(OsString::from_iter([&*stem, end.as_ref()]));
        let (path, junit_file) =
            (with(&format!("-{:012x}.jsonl", fastrand::u64(..) >> 16)), with(".xml"));
        let file = File::create_new(&path).map_err(cannot_write(directory))?;
        // Or the old one would outlive a run that is killed.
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

    /// Into a folder that has the journal's name. The journal names the files from its own folder, so both can move.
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
    run @ Context { plan, binaries, options }: Context,
    origin: &Origin,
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

/// A process looks for the models of only the test that it is to run.
fn count_tests(id: BinaryId, Plan { selection, .. }: &Plan) -> usize {
    let left_out = selection.parts[id].left_out.iter().map(|(instance, _)| instance);
    let all = selection.jobs_of(id).map(|(_, instance)| instance).chain(left_out);
    let names = all.map(|it| it.name_without_model().map_or(Cow::from(it.name()), Cow::from));
    HashSet::<_>::from_iter(names).len()
}

/// The same for every attempt at one shard, and different for any other.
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
    /// The flags that make its tests other tests than those of the same names: the build's, a wrapper, a
    /// configuration and a tier with variables. A directory in them may differ between the jobs of one run.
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

    pub fn selection(&self) -> &str {
        self.run.as_ref().map_or("", |run| &run.selection)
    }

    /// What the run was asked to do. A later attempt at the same replaces an earlier one's JUnit file.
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
    /// In one write, so that a line is torn only by a full disk or a dying machine.
    fn flush(&mut self) -> io::Result<()> {
        let lines = std::mem::take(&mut self.pending);
        self.file.write_all(lines.as_bytes()).map_err(cannot_write(&self.path))
    }

    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        match event {
            Event::Started(instance) => self.append(&Entry::Started(instance.id.name.clone())),
            Event::Finished(instance, result) => {
                let mut record = Box::new(Record::new(instance, result, self.options));
                if let Some(returned) = &mut record.result.last.returned {
                    self.keep_values(instance.name(), returned);
                }
                self.append(&Entry::Finished(record))
            }
            Event::Problem(_, error) => self.append(&Entry::Error(error.clone())),
            _ => Ok(()),
        }
    }

    fn end(&mut self, summary: &Summary, _: &mut Console) -> io::Result<()> {
        self.append(&Entry::Ended {
            seconds: summary.elapsed.as_secs_f64(),
            errors: summary.errors_of(self.binary).cloned().collect(),
            stop: summary
                .stops
                .iter()
                .rfind(|(of, _)| of.is_none_or(|of| of == self.binary))
                .map(|&(_, why)| why),
            // They are the whole run's, so one journal has them.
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
