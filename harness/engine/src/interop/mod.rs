//! Integration with the runners and tools that start a test binary: nextest, CTest, Bazel, Slurm,
//! rust-analyzer and coverage tools.

mod bazel;
mod coverage;
pub(crate) mod ctest;
pub mod libtest;
pub mod nextest;
pub(crate) mod rust_analyzer;
mod slurm;

use crate::model::{BadShard, Manifest, Shard};
use crate::options::{
    BadVariable, Flags, InProcessReason, Isolation, Mode, OuterRunner, ShardFlag,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Variable(#[from] BadVariable),
    #[error("`--shard auto` needs a Slurm job array, and {0} is not set")]
    NoArray(&'static str),
    #[error("`--shard auto` needs an array without gaps, such as `--array=1-100`")]
    SparseArray,
    #[error("{0}'s environment variables do not describe a valid shard: {1}")]
    Shard(&'static str, BadShard),
    #[error("`--shard` cannot be combined with Bazel's own sharding; drop one")]
    ShardedTwice,
    #[error("cannot write TEST_SHARD_STATUS_FILE: {0}")]
    ShardStatus(std::io::Error),
    #[error("{0} needs one process for all tests of a binary; use `cargo test`")]
    NeedsOneProcess(String),
}

/// A test binary that was started directly, not by `cargo hwtest run`, and how it was started.
pub struct HostBinary<'a> {
    pub manifest: &'a Manifest,
    /// The command lines of the ancestor processes, nearest first.
    pub(crate) parents: &'a [Vec<String>],
    pub(crate) is_debugged: bool,
}

/// Reads the environment variables of outer runners, and decides the run's mode. `own` is `None`
/// under `cargo hwtest run`, whose process has no tests of its own.
pub fn outer(flags: &Flags, own: Option<&HostBinary>) -> Result<OuterRunner, Error> {
    let wants_workers = flags.isolation.is_some_and(|mode| mode != Isolation::None);
    let single = match own {
        Some(own) if own.is_debugged && !wants_workers => Some(InProcessReason::Debugger),
        Some(own) if libtest::is_child(flags, own) => Some(InProcessReason::Child),
        _ => libtest::rewriting().map(InProcessReason::Rewriting),
    };
    if let (None, Some(single)) = (own, single) {
        return Err(Error::NeedsOneProcess(single.to_string()));
    }
    let is_under_nextest = own.is_some() && nextest::is_running();
    Ok(OuterRunner {
        mode: Mode {
            is_workspace: own.is_none(),
            is_under_nextest,
            single,
            blind_tool: coverage::blind_tool(own),
        },
        attempt: is_under_nextest.then(nextest::run_id).flatten(),
        is_rust_analyzer: own.is_some_and(|own| rust_analyzer::is_ancestor(own.parents)),
        filters: bazel::filters(),
        shard: match (flags.shard, bazel::accept_shard()?) {
            (None | Some(ShardFlag::Auto), Some(bazels)) => bazels,
            (Some(ShardFlag::Given(_)), Some(_)) => return Err(Error::ShardedTwice),
            (Some(ShardFlag::Given(shard)), None) => shard,
            (Some(ShardFlag::Auto), None) => slurm::shard()?,
            (None, None) => Shard::WHOLE,
        },
        devices: ctest::devices()?,
        junit_file: bazel::junit_file(),
        temp_dir: bazel::temp_dir(),
        variables: [bazel::VARIABLES, ctest::VARIABLES].concat(),
    })
}
