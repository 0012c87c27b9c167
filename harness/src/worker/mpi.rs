//! `#[mpi]`: the worker starts the launcher, and gathers each rank's report.
//!
//! Launchers pass on no descriptors, so the ranks get their assignment and leave their reports as
//! files in a scratch directory.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::context;
use crate::environment::{Changes, variable};
use crate::json;
use crate::machine::mpi_launcher;
use crate::outcome::{Failure, Outcome, Subtest};
use crate::protocol::{Ask, Briefing, Call, RANK_FLAG, Reply, Venue};
use crate::sys::{self, Grouping, Tree};

/// How long the other ranks get after one has not passed. They may be waiting for it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) call: Call,
    pub(crate) directory: PathBuf,
    pub(crate) briefing: Briefing,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) outcome: Outcome,
    pub(crate) subtests: Vec<Subtest>,
}

impl Assignment {
    const FILE: &str = "assignment.json";

    pub(crate) fn read(exchange: &Path) -> io::Result<Self> {
        json::read(exchange.join(Self::FILE))
    }
}

impl Report {
    pub(crate) fn write(&self, exchange: &Path, rank: u32) -> io::Result<()> {
        json::write(exchange.join(format!("rank-{rank}.json")), self)
    }

    /// A report that is half written does not parse, and is read again later.
    fn read(exchange: &Path, rank: u32) -> Option<Self> {
        json::read(exchange.join(format!("rank-{rank}.json"))).ok()
    }
}

/// Lets Open MPI run as root, with more ranks than cores, and beside other tests, where it would
/// bind all to the same cores. Other launchers ignore these, and the user's own values stay.
pub(crate) fn launcher_defaults() -> Changes {
    let defaults = [
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ];
    let mut changes: Changes =
        defaults.into_iter().map(|(name, value)| (name, Some(value))).collect();
    // Two launchers that start at once race for one session directory, and a killed one leaves it.
    if let Ok(scratch) = context::path(Ask::Scratch) {
        changes.set("OMPI_MCA_orte_tmpdir_base", scratch.to_string_lossy());
    }
    changes.iter().filter(|(name, _)| variable(name).is_none()).collect()
}

pub(super) fn run(call: Call, ranks: u32) -> Outcome {
    launch(call, ranks).unwrap_or_else(|error| {
        Outcome::failed(Failure::Harness, format!("the MPI launcher could not be run: {error}"))
    })
}

fn launch(call: Call, ranks: u32) -> Result<Outcome, Box<dyn std::error::Error>> {
    let exchange = context::path(Ask::Scratch)?;
    let assignment = Assignment {
        call: Call { venue: Venue::MainThread, ..call },
        directory: context::path(Ask::Directory)?,
        briefing: context::briefing(),
    };
    json::write(exchange.join(Assignment::FILE), &assignment)?;

    let mut command = Command::new(mpi_launcher()?.ok_or("there is no `mpiexec` on PATH")?);
    command
        .args(["-n", &ranks.to_string()])
        .arg(std::env::current_exe()?)
        .arg(RANK_FLAG)
        .arg(&exchange);
    launcher_defaults().apply_to(command.stdin(Stdio::null()));
    let mut launcher = Tree::spawn(&mut command, &[], Grouping::Ours)?;

    let mut outcomes = BTreeMap::new();
    let mut trouble: Option<Instant> = None;
    let status = loop {
        let status = launcher.try_wait()?;
        for rank in 0..ranks {
            if !outcomes.contains_key(&rank)
                && let Some(report) = Report::read(&exchange, rank)
            {
                let outcome = relay(rank, report);
                trouble = trouble.or((outcome != Outcome::Passed).then(Instant::now));
                outcomes.insert(rank, outcome);
            }
        }
        if status.is_some() || trouble.is_some_and(|since| since.elapsed() > PATIENCE) {
            break status;
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    launcher.shut_down(PATIENCE);
    Ok(combine(&outcomes, ranks, status))
}

fn relay(rank: u32, Report { outcome, subtests }: Report) -> Outcome {
    for Subtest { name, outcome } in subtests {
        context::send(&Reply::Subtest(Subtest { name: format!("rank {rank}/{name}"), outcome }));
    }
    if outcome == Outcome::Passed {
        context::send(&Reply::Rank(rank));
    }
    outcome
}

/// A pass needs every rank's own word, and the launcher's.
fn combine(outcomes: &BTreeMap<u32, Outcome>, ranks: u32, launcher: Option<ExitStatus>) -> Outcome {
    let failures: Vec<_> = (outcomes.iter())
        .filter_map(|(rank, outcome)| match outcome {
            Outcome::Failed { cause: Failure::Crash, note } => {
                Some((Failure::Crash, format!("rank {rank} {}", note.as_ref()?)))
            }
            Outcome::Failed { cause, note: None } => Some((*cause, format!("rank {rank} failed"))),
            Outcome::Failed { cause, note: Some(note) } => {
                Some((*cause, format!("rank {rank} failed: {note}")))
            }
            _ => None,
        })
        .collect();
    if let Some(&(cause, _)) = failures.first() {
        return Outcome::failed(
            cause,
            failures.into_iter().map(|(_, note)| note).collect::<Vec<_>>().join("; "),
        );
    }
    if let Some(skip) = outcomes.values().find(|outcome| **outcome != Outcome::Passed) {
        return skip.clone();
    }
    let silent: Vec<_> =
        (0..ranks).filter(|r| !outcomes.contains_key(r)).map(|r| format!("rank {r}")).collect();
    let how = launcher.map_or("was ended".to_owned(), sys::describe);
    if !silent.is_empty() {
        let silent = crate::text::some_of(&silent);
        return Outcome::failed(
            Failure::Crash,
            format!("no result came from {silent}, and the launcher {how}"),
        );
    }
    match launcher.is_some_and(|status| status.success()) {
        true => Outcome::Passed,
        false => {
            Outcome::failed(Failure::Crash, format!("every rank passed, but the launcher {how}"))
        }
    }
}
