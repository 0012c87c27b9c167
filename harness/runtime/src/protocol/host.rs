//! The interface between a supervisor and its host, which is the process of the test binary that
//! the user started.
//!
//! The supervisor is either linked into the host, or is a `cargo-hwtest` that the host (a "thin"
//! binary) has started. In the second case, each call of a [`Host`] method travels through a pipe
//! as an [`Order`].

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};

use serde::{Deserialize, Serialize};

use super::{Answer, Question};
use crate::environment::Changes;
use crate::model::{Device, Fact, Hook, Manifest, Probe, Target};
use crate::program::Program;
use crate::sys::{Catch, Orphans, Signals};

/// The first argument with which a thin binary starts `cargo-hwtest`. The protocol version and the
/// inherited pipe handles follow.
pub const ENGINE_FLAG: &str = "--hwtest-engine";
/// The environment variable with the path of `cargo-hwtest`, for thin binaries. A run sets it for
/// its tests, because they may change `PATH`.
pub const ENGINE_VARIABLE: &str = "HWTEST_ENGINE";

/// The operations that a supervisor can ask its host to perform.
pub trait Host: Sync {
    /// Takes over the signals that are sent to the host.
    fn catch(&self, which: Catch) -> io::Result<Signals>;

    /// Makes sure that, from now on, no process that a test leaves behind outlives the run.
    fn adopt_orphans(&self) -> Orphans;

    /// Replaces the host process with a fresh start of the same program. Returns only on failure.
    fn restart(&self, restart: Restart) -> io::Error;

    /// Makes the host's main thread a worker, and calls `supervise` on another thread. The host
    /// exits with the code that `supervise` returns, even if a test is stuck.
    fn lend_main_thread(
        &self,
        supervise: Box<dyn FnOnce(Pipes) -> u8 + Send + '_>,
    ) -> io::Result<u8>;

    /// Runs a probe in the host itself.
    fn probe(&self, question: &Question) -> Result<Answer, String>;
}

/// The host's description of itself, which the supervisor gets at the start of a run.
#[derive(Debug)]
#[cfg_attr(any(unix, windows), derive(Serialize, Deserialize))]
pub struct Greeting {
    /// The command line, including the program's name.
    pub arguments: Vec<OsString>,
    pub program: Program,
    /// The command lines of the host's parent and grandparent.
    pub parents: Vec<Vec<String>>,
    pub is_debugged: bool,
    pub manifest: Manifest<Target>,
}

/// A call of `hwtest::fact` that has no running supervisor to ask, as in a doctest or a set-up
/// function.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub lease: Vec<Device>,
    pub probes: Vec<Probe>,
    pub providers: Vec<Hook>,
}

/// The arguments of [`Host::restart`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Restart {
    pub env: Changes,
    pub keeps_arguments: bool,
}

/// The supervisor's ends of the pipes to the host's main thread.
pub struct Pipes {
    pub requests: PipeWriter,
    pub replies: PipeReader,
    pub output: PipeReader,
}

/// Sets up the host to run tests, with the environment and output capture that a separate worker
/// process would have started with.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub env: Changes,
    pub captures: bool,
    /// Whether a test may end the run by calling `exit`, with an exit code of its choice.
    pub may_exit: bool,
}

/// A message from `cargo-hwtest` to a thin binary.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The first order, sent only if the protocol versions match.
    Hello,
    /// Calls [`Host::catch`]. This order and `Suspend` are answered with [`Notice::Done`].
    Catch(Catch),
    Suspend,
    AdoptOrphans,
    Restart(Restart),
    LendMainThread,
    Probe(Question),
    /// Answers a [`Query`].
    Tell(Result<Option<Fact>, String>),
}

/// A message from a thin binary to `cargo-hwtest`. The first is `Run` or `Ask`.
#[derive(Debug)]
#[cfg_attr(any(unix, windows), derive(Serialize, Deserialize))]
pub enum Notice {
    Run(Box<Greeting>),
    Ask(Query),
    Signals(Vec<u8>),
    Done,
    Probed(Result<Answer, String>),
}
