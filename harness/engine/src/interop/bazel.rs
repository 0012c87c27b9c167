//! Bazel's test protocol, which passes filters, shards and paths in environment variables.

use std::path::PathBuf;

use super::Error;
use crate::environment::setting;
use crate::model::Shard;
use crate::options::number;

/// The variables that are meant for this run only, and are hidden from any run that a test starts.
pub(super) const VARIABLES: &[&str] = &[
    "TEST_TOTAL_SHARDS",
    "TEST_SHARD_INDEX",
    "TEST_SHARD_STATUS_FILE",
    "TESTBRIDGE_TEST_ONLY",
    "XML_OUTPUT_FILE",
];

/// Returns the name filters from Bazel's `--test_filter`.
pub(super) fn filters() -> Vec<String> {
    setting("TESTBRIDGE_TEST_ONLY")
        .iter()
        .flat_map(|list| list.split(','))
        .map(Into::into)
        .collect()
}

pub(super) fn junit_file() -> Option<PathBuf> {
    setting("XML_OUTPUT_FILE").map(PathBuf::from)
}

pub(super) fn temp_dir() -> Option<PathBuf> {
    setting("TEST_TMPDIR").map(PathBuf::from)
}

/// Returns the shard that Bazel assigned, if any. Also creates the status file by which a test
/// program tells Bazel that it supports sharding.
pub(super) fn accept_shard() -> Result<Option<Shard>, Error> {
    let Some(total) = number("TEST_TOTAL_SHARDS", "a number")? else { return Ok(None) };
    let part = number::<u32>("TEST_SHARD_INDEX", "a number")?.map_or(0, |i| i.saturating_add(1));
    if let Some(path) = setting("TEST_SHARD_STATUS_FILE") {
        std::fs::write(path, "").map_err(Error::ShardStatus)?;
    }
    Shard::new(part, part, total).map(Some).map_err(|error| Error::Shard("Bazel", error))
}
