//! Runs an `#[mpi]` test: the worker starts the launcher, and forwards each rank's [`Account`] to
//! the supervisor.
//!
//! Launchers pass on no file descriptors, so the worker and the ranks communicate through files in
//! a scratch directory.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::context;
use crate::environment::{Changes, variable};
use crate::facts::mpi_launcher;
use crate::model::Stack;
use crate::program::{Build, Program};
use crate::protocol::{
    Account, Briefing, Call, End, Exit, Inbox, RANK_FLAG, Report, RunOn, framed,
};
use crate::registry::{Attr, TESTS};
use crate::sys::{self, Grouping, Tree};

/// How long the other ranks may keep running after one has failed or skipped. They may be blocked
/// waiting for that rank.
const GRACE: Duration = Duration::from_secs(1);

/// Replaces `GRACE` if the other ranks should panic too, or if only their exit handlers are left.
const LONG_GRACE: Duration = Duration::from_secs(10);

/// How long to wait for the ranks' stack traces. It is a little less than the supervisor waits for
/// ours.
const STACKS_LIMIT: Duration = Duration::from_millis(3500);

/// The test that each rank must run, which the worker writes to a file.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub call: Call,
    pub briefing: Briefing,
    /// The name of the worker's node, which holds the lease.
    pub node: String,
    pub build: Build,
    /// The environment that the launcher starts with. Open MPI passes little of it to other nodes.
    pub inherited: Vec<(String, String)>,
}

/// The directory through which a test's worker and its ranks communicate.
#[derive(Clone)]
pub struct Exchange(pub PathBuf);

/// The running MPI test's directory, and the ranks that have not exited yet.
static RUNNING: Mutex<Option<(Exchange, Vec<u32>)>> = Mutex::new(None);

fn set_running(running: Option<(Exchange, Vec<u32>)>) {
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) = running;
}

/// Asks the running ranks for their stack traces. Returns `None` if no MPI test is running.
pub(super) fn stacks() -> Option<Vec<Stack>> {
    let (exchange, ranks) = RUNNING.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
    let (asked, start) =
        (fs::write(exchange.0.join(Exchange::STACKS_WANTED), "").is_ok(), Instant::now());
    while asked
        && start.elapsed() < STACKS_LIMIT
        && !ranks.iter().all(|&rank| exchange.file("stacks", rank).exists())
    {
        std::thread::sleep(Duration::from_millis(5));
    }
    Some(exchange.stacks(ranks))
}

impl Exchange {
    const ASSIGNMENT: &str = "assignment";
    const STACKS_WANTED: &str = "stacks-wanted";

    pub fn assignment(&self) -> io::Result<Assignment> {
        read(self.0.join(Self::ASSIGNMENT))
    }

    /// Replaces the rank's account.
    pub fn publish(&self, rank: u32, account: &Account) -> io::Result<()> {
        replace(self.file("rank", rank), account)
    }

    pub fn wants_stacks(&self) -> bool {
        self.0.join(Self::STACKS_WANTED).exists()
    }

    pub fn publish_stacks(&self, rank: u32, stacks: &[Stack]) -> io::Result<()> {
        replace(self.file("stacks", rank), &stacks)
    }

    fn stacks(&self, ranks: impl IntoIterator<Item = u32>) -> Vec<Stack> {
        let of_rank = |rank| {
            let stacks: Vec<Stack> = read(self.file("stacks", rank)).unwrap_or_default();
            stacks.into_iter().map(move |stack| Stack { rank: Some(rank), ..stack })
        };
        ranks.into_iter().flat_map(of_rank).collect()
    }

    fn file(&self, kind: &str, rank: u32) -> PathBuf {
        self.0.join(format!("{kind}-{rank}"))
    }
}

/// Writes `value` to `path` atomically, so that a reader never sees half a file.
fn replace(path: PathBuf, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, framed(value)).and_then(|()| fs::rename(draft, path))
}

fn read<T: DeserializeOwned>(path: PathBuf) -> io::Result<T> {
    Inbox::default().wait(fs::File::open(path)?)?.ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// Returns environment variables that make MPI launchers suit tests. Variables that the user has
/// set are left alone, and other launchers ignore these.
///
/// Open MPI may then run as root and with more ranks than cores, and does not bind concurrent tests
/// to the same cores. Slurm may start a job step while other tests' steps run.
pub fn launcher_defaults() -> Changes {
    let defaults = [
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
        ("SLURM_OVERLAP", "1"),
    ];
    let mut changes: Changes =
        defaults.into_iter().map(|(name, value)| (name, Some(value))).collect();
    // Give each launcher its own session directory. Two launchers that start at once race for a
    // shared one, and a killed launcher leaves it behind.
    if let Ok(scratch) = context::scratch() {
        changes.set("OMPI_MCA_orte_tmpdir_base", scratch.to_string_lossy());
    }
    changes.iter().filter(|(name, _)| variable(name).is_none()).collect()
}

/// Returns the standard input for a launcher that has nothing to read: a pipe that stays open for as
/// long as the `Child` does.
///
/// `/dev/null` will not do. MPICH's launcher forwards the end of its input to the ranks, and dies of
/// SIGPIPE if they have already exited.
pub fn launcher_input() -> Stdio {
    Stdio::piped()
}

pub(super) fn run(call: Call, ranks: u32) -> End {
    context::report(Report::Preparing);
    let launched = launch(call, ranks);
    set_running(None);
    match launched {
        Ok(launcher) => End::Launched(launcher),
        Err(error) => End::Refused(format!("the MPI launcher could not be run: {error}")),
    }
}

/// Runs the launcher, and forwards the ranks' accounts as they change. Returns the launcher's exit
/// status, or `None` if it had to be stopped.
fn launch(call: Call, ranks: u32) -> Result<Option<Exit>, Box<dyn std::error::Error>> {
    let should_panic = TESTS[call.test].attrs.iter().any(|it| matches!(it, Attr::ShouldPanic(_)));
    let exchange = Exchange(context::scratch()?);
    context::directory()?;
    let call = Call { run_on: RunOn::MainThread, check_lists: true, ..call };
    let briefing = context::briefing();
    let text =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    let mut inherited = Vec::from_iter(std::env::vars_os().filter_map(text));
    inherited.retain(|(name, _)| !briefing.unleased.has(name));
    let assignment = Assignment {
        call,
        briefing: Briefing::clone(&briefing),
        node: sys::host_name(),
        build: Build::own(),
        inherited,
    };
    replace(exchange.0.join(Exchange::ASSIGNMENT), &assignment)?;

    let mut command = Command::new(mpi_launcher()?.ok_or("there is no `mpiexec` on PATH")?);
    command
        .args(["-n", &ranks.to_string()])
        .args(Program::own().command())
        .arg(RANK_FLAG)
        .arg(&exchange.0);
    launcher_defaults().apply_to(command.stdin(launcher_input()));
    // Undo the lease's device mask, which some launchers would carry to other nodes. The ranks on
    // this node set it again themselves.
    briefing.unleased.apply_to(&mut command);
    let mut launcher = Tree::spawn(&mut command, &[], Grouping::Ours)?;

    let mut accounts = vec![Account::default(); ranks as usize];
    let mut first_early_end: Option<Instant> = None;
    let status = loop {
        let status = launcher.try_wait()?;
        for (rank, known) in (0..ranks).zip(&mut accounts).filter(|(_, known)| known.exit.is_none())
        {
            if let Ok(account) = read::<Account>(exchange.file("rank", rank))
                && account != *known
            {
                first_early_end = first_early_end.or(has_left_early(&account).then(Instant::now));
                context::report(Report::Rank(rank, Box::new(account.clone())));
                *known = account;
            }
        }

        let living = (0..ranks).filter(|&rank| accounts[rank as usize].exit.is_none());
        set_running(Some((exchange.clone(), living.collect())));
        let may_hang = accounts.iter().any(|account| account.body.is_none());
        let patience = if may_hang && !should_panic { GRACE } else { LONG_GRACE };
        if status.is_some() || first_early_end.is_some_and(|since| since.elapsed() > patience) {
            break status;
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    launcher.shut_down(GRACE);
    context::report_stacks(exchange.stacks(0..ranks));
    Ok(status.map(Exit::from))
}

/// Returns whether the rank failed, skipped or died, and so may have left the others blocked in a
/// collective operation.
fn has_left_early(account: &Account) -> bool {
    account.body.as_ref().map_or(account.exit.is_some(), |body| !body.is_success())
}
