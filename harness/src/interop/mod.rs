//! The runners and tools around a run: what each tells us, and what it expects back.

mod bazel;
pub(crate) mod ctest;
pub(crate) mod libtest;
pub(crate) mod nextest;
pub(crate) mod rust_analyzer;
mod slurm;

use crate::model::{BadShard, Manifest, Shard};
use crate::options::{BadVariable, Flags, Outer, ShardFlag, Single};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Variable(#[from] BadVariable),
    #[error("`--shard auto` needs a Slurm job array, and {0} is not set")]
    NoArray(&'static str),
    #[error("`--shard auto` needs an array without gaps, such as `--array=1-100`")]
    SparseArray,
    #[error("the variables of {0} give no valid shard: {1}")]
    Shard(&'static str, BadShard),
    #[error("`--shard` cannot be combined with Bazel's own sharding; drop one")]
    ShardedTwice,
    #[error("cannot write TEST_SHARD_STATUS_FILE: {0}")]
    ShardStatus(std::io::Error),
    #[error("{0} needs one process for all tests of a binary; use `cargo test`")]
    NeedsOneProcess(String),
}

/// Reads the runners' variables. `own` is for a binary that runs its own tests.
pub(crate) fn outer(flags: &Flags, own: Option<&Manifest>) -> Result<Outer, Error> {
    let is_child = own.is_some_and(|manifest| libtest::is_child(flags, manifest));
    let single = is_child.then_some(Single::Child).or(libtest::rewriting().map(Single::Rewriting));
    if let (None, Some(single)) = (own, single) {
        return Err(Error::NeedsOneProcess(single.to_string()));
    }
    let process_per_test = own.is_some() && nextest::is_running();
    Ok(Outer {
        process_per_test,
        attempt: process_per_test.then(nextest::run_id).flatten(),
        single,
        is_workspace: own.is_none(),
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
