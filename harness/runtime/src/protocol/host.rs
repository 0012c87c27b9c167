//! The host: the process of the test binary that the user has started. Its supervisor is either linked into it, or is
//! a `cargo-hwtest` that it has started; then each call of [`Host`] is an [`Order`] in a pipe.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};

use serde::{Deserialize, Serialize};

use super::{Answer, Question};
use crate::environment::Changes;
use crate::model::{Device, Fact, Hook, Manifest, Probe, Target};
use crate::program::Program;
use crate::sys::{Catch, Orphans, Signals};

/// The first argument with which a thin binary starts `cargo-hwtest`. The protocol's version and the handles follow.
pub const ENGINE_FLAG: &str = "--hwtest-engine";
/// Names the `cargo-hwtest` for thin binaries. A run sets it for its tests, which may change `PATH`.
pub const ENGINE_VARIABLE: &str = "HWTEST_ENGINE";

/// What a supervisor can have done in its host.
pub trait Host: Sync {
    /// Takes over the signals that are sent to the host.
    fn catch(&self, which: Catch) -> io::Result<Signals>;

    /// From now on, no process that a test leaves behind outlives the run.
    fn adopt_orphans(&self) -> Orphans;

    /// Replaces the host with a new start of its program. Returns only on failure.
    fn restart(&self, restart: Restart) -> io::Error;

    /// Makes the host's main thread a worker, and calls `supervise`. The exit code that this gives ends the host, even
    /// while a test is stuck.
    fn lend_main_thread(
        &self,
        supervise: Box<dyn FnOnce(Pipes) -> u8 + Send + '_>,
    ) -> io::Result<u8>;

    /// Runs a probe in the host itself.
    fn probe(&self, question: &Question) -> Result<Answer, String>;
}

/// What a host says of itself as a run begins.
#[derive(Debug)]
#[cfg_attr(any(unix, windows), derive(Serialize, Deserialize))]
pub struct Greeting {
    /// With the program's name.
    pub arguments: Vec<OsString>,
    pub program: Program,
    /// The command lines of its parent and its grandparent.
    pub parents: Vec<Vec<String>>,
    pub is_debugged: bool,
    pub manifest: Manifest<Target>,
}

/// A call of `hwtest::fact` that has no run to ask, as in a doctest or a set-up function.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub lease: Vec<Device>,
    pub probes: Vec<Probe>,
    pub providers: Vec<Hook>,
}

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

/// Gives the host what the process of any other worker would have started with.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub env: Changes,
    pub captures: bool,
    /// Whether a test's `exit` is the run's.
    pub may_exit: bool,
}

/// From `cargo-hwtest` to a thin binary.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The first, if the versions are the same.
    Hello,
    /// This and `Suspend` are answered with [`Notice::Done`].
    Catch(Catch),
    Suspend,
    AdoptOrphans,
    Restart(Restart),
    LendMainThread,
    Probe(Question),
    /// Answers a [`Query`].
    Tell(Result<Option<Fact>, String>),
}

/// From a thin binary to `cargo-hwtest`. The first is `Run` or `Ask`.
#[derive(Debug)]
#[cfg_attr(any(unix, windows), derive(Serialize, Deserialize))]
pub enum Notice {
    Run(Box<Greeting>),
    Ask(Query),
    Signals(Vec<u8>),
    Done,
    Probed(Result<Answer, String>),
}
