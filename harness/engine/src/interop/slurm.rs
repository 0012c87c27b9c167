//! `--shard auto`: derives the shard from the task's position in a Slurm job array.

use super::Error;
use crate::model::Shard;
use crate::options::number;

pub(super) fn shard() -> Result<Shard, Error> {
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
