//! What Bazel, Slurm and CTest tell a test program through their variables.

use super::{Error, number};
use crate::cli::{Shard, ShardFlag};
use crate::environment::setting;

/// Those that are meant for this run alone, and not for one that a test starts.
pub(super) const VARIABLES: [&str; 6] = [
    "CTEST_RESOURCE_GROUP_COUNT",
    "TEST_TOTAL_SHARDS",
    "TEST_SHARD_INDEX",
    "TEST_SHARD_STATUS_FILE",
    "TESTBRIDGE_TEST_ONLY",
    "XML_OUTPUT_FILE",
];

pub(super) fn shard(flag: Option<ShardFlag>) -> Result<Shard, Error> {
    match (flag, bazel_shard()?) {
        (None | Some(ShardFlag::Auto), Some(bazels)) => Ok(bazels),
        (Some(ShardFlag::Given(_)), Some(_)) => Err(Error::ShardedTwice),
        (Some(ShardFlag::Given(shard)), None) => Ok(shard),
        (Some(ShardFlag::Auto), None) => slurm_shard(),
        (None, None) => Ok(Shard::WHOLE),
    }
}

fn bazel_shard() -> Result<Option<Shard>, Error> {
    let Some(total) = number("TEST_TOTAL_SHARDS", "a number")? else { return Ok(None) };
    let part = number::<u32>("TEST_SHARD_INDEX", "a number")?.map_or(0, |i| i.saturating_add(1));
    // Bazel takes this file as our promise that we run only our part.
    if let Some(path) = setting("TEST_SHARD_STATUS_FILE") {
        std::fs::write(path, "").map_err(Error::ShardStatus)?;
    }
    Shard::new(part, part, total).map(Some).map_err(|error| Error::Shard("Bazel", error))
}

fn slurm_shard() -> Result<Shard, Error> {
    let get = |name| number::<u32>(name, "a number")?.ok_or(Error::NoArray(name));
    let (id, count) = (get("SLURM_ARRAY_TASK_ID")?, get("SLURM_ARRAY_TASK_COUNT")?);
    let least = get("SLURM_ARRAY_TASK_MIN")?;
    let step = number::<u32>("SLURM_ARRAY_TASK_STEP", "a number")?.unwrap_or(1).max(1);
    let position = |id: u32| id.checked_sub(least).map_or(0, |id| (id / step).saturating_add(1));
    if number("SLURM_ARRAY_TASK_MAX", "a number")?.is_some_and(|most| position(most) != count) {
        return Err(Error::SparseArray);
    }
    Shard::new(position(id), position(id), count).map_err(|error| Error::Shard("Slurm", error))
}

/// The devices that CTest has assigned to this test, from entries such as `id:0,slots:1`.
pub(crate) fn ctest_devices() -> Result<Option<Vec<String>>, Error> {
    let groups = number::<u16>("CTEST_RESOURCE_GROUP_COUNT", "a number")?.unwrap_or(0);
    let lists =
        (0..groups).filter_map(|group| setting(&format!("CTEST_RESOURCE_GROUP_{group}_GPUS")));
    let lists: Vec<String> = lists.collect();
    let ids =
        lists.iter().flat_map(|list| list.split([';', ','])).filter_map(|f| f.strip_prefix("id:"));
    Ok(Some(ids.map(str::to_owned).collect::<Vec<_>>()).filter(|ids| !ids.is_empty()))
}
