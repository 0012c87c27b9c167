//! The journal of `--report-dir`: a JSON object on each line, appended as the run goes, so that
//! SIGKILL loses no finished result. `docs/formats.md` describes it.

#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "`--failed-in` needs only a part"))]
pub(crate) mod read;

use std::borrow::Cow;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Console, Context, Reporter, Summary, cannot_write};
use crate::json;
use crate::model::{BinaryId, ById, Event, Instance, Shard, SickDevice, TestResult};
use crate::options::ReportOptions;
use crate::plan::Exclusion;
use crate::text::{file_stem, fixed_hash};

pub(crate) const VERSION: u32 = 1;

/// The first line.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) version: u32,
    pub(crate) binary: String,
    /// The kind of machine.
    pub(crate) machine: String,
    pub(crate) shard: Shard,
    /// Equal in shards that agree on the list of tests and its split.
    pub(crate) digest: String,
    /// Seconds since 1970.
    pub(crate) started: f64,
    /// What this process is to run.
    pub(crate) tests: Vec<String>,
    /// What a class, tag, tier or variant left out; listed by the first shard only.
    pub(crate) left_out: Vec<String>,
    /// In a workspace's run: the binaries that should have a journal beside this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) binaries: Vec<Arc<str>>,
}

/// In a larger run each journal lists those that follow it, or their size would grow as a square.
const MOST_BINARIES: usize = 64;

/// What a header says that the plan does not.
pub(crate) struct Origin {
    /// The kind of machine, as each binary sees it.
    pub(crate) machines: ById<BinaryId, String>,
    /// The binaries that could not describe themselves. They get no journal, so they count as missing.
    pub(crate) broken: Vec<Arc<str>>,
}

/// The other lines.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Started(Cow<'static, str>),
    Finished(Box<Record>),
    Ended {
        seconds: f64,
        errors: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sick_devices: Vec<SickDevice>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) name: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) module: String,
    pub(crate) class: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) variant: Option<Cow<'static, str>>,
    /// For the instance of one model: its name on a machine that has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) each_of: Option<String>,
    pub(crate) result: TestResult,
}

impl Record {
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
            result,
        }
    }
}

pub(super) struct Writer<'a> {
    binary: BinaryId,
    file: File,
    path: PathBuf,
    /// Whole lines that have not been written yet.
    pending: String,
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
        let (file, path) =
            claim(&std::path::absolute(directory)?, &header).map_err(cannot_write(directory))?;
        let mut writer = Self { binary, file, path, pending: String::new(), options: run.options };
        writer.append(&header)?;
        writer.flush().map(|()| writer)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn append(&mut self, line: &impl Serialize) -> io::Result<()> {
        self.pending.push_str(&json::text(line)?);
        self.pending.push('\n');
        Ok(())
    }
}

fn header(id: BinaryId, Context { plan, binaries, options }: Context, origin: &Origin) -> Header {
    use Exclusion::{Class, Tag, Tier, Variant};
    let following =
        binaries.iter().skip(id.0).chain(binaries.iter().take(id.0)).map(|binary| &binary.id);
    let listed =
        following.take(MOST_BINARIES).chain(&origin.broken).filter(|_| options.is_workspace);
    let left_out = plan.selection.parts[id].left_out.iter();
    let left_out = left_out.filter(|(_, why)| {
        plan.selection.shard.first == 1 && matches!(why, Class | Tag | Tier | Variant)
    });
    Header {
        version: VERSION,
        binary: binaries[id].id.to_string(),
        machine: origin.machines[id].clone(),
        shard: plan.selection.shard,
        digest: format!("{:016x}", plan.selection.parts[id].digest),
        started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        tests: plan.selection.jobs_of(id).map(|(_, instance)| instance.name().to_owned()).collect(),
        binaries: listed.cloned().collect(),
        left_out: left_out.map(|(instance, _)| instance.name().to_owned()).collect(),
    }
}

/// The same run again replaces its journal, unless the first is still writing it.
fn claim(directory: &Path, header: &Header) -> io::Result<(File, PathBuf)> {
    let Header { binary, machine, shard, tests, .. } = header;
    // A rerun of a shard stands for that shard, whatever tests it now has.
    let names = tests
        .iter()
        .filter(|_| *shard == Shard::WHOLE)
        .chain([&format!("{binary} {machine}")])
        .fold(0u64, |hash, name| hash.wrapping_add(fixed_hash(name)));
    let stem = format!(
        "{}-{}-{:08x}",
        file_stem(&binary.replace("::", "-")),
        shard.to_string().replace('/', "of"),
        names as u32
    );
    for copy in 1.. {
        let suffix = if copy == 1 { String::new() } else { format!("-{copy}") };
        let path = directory.join(format!("{stem}{suffix}.jsonl"));
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        // Some cluster file systems have no locks, and there we do without.
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            // Or an old JUnit file would outlive a run that is killed.
            let _ = fs::remove_file(path.with_extension("xml"));
            return file.set_len(0).map(|()| (file, path));
        }
    }
    unreachable!("there are not that many processes")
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
                self.append(&Entry::Finished(Box::new(Record::new(instance, result, self.options))))
            }
            _ => Ok(()),
        }
    }

    fn end(&mut self, summary: &Summary, _: &mut Console) -> io::Result<()> {
        self.append(&Entry::Ended {
            seconds: summary.elapsed.as_secs_f64(),
            errors: summary.problems(Some(self.binary)),
            // They are the whole run's, so one journal has them.
            sick_devices: if self.binary == BinaryId(0) {
                summary.sick.clone()
            } else {
                Vec::new()
            },
        })?;
        self.flush()
    }
}
