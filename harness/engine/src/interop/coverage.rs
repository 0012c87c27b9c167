//! Detects coverage tools that would miss the code that runs in worker processes.

use std::path::Path;

use super::HostBinary;
use crate::environment::setting;
use crate::options::{BlindCoverageTool, PROFILE_VARIABLE};

/// Returns the coverage tool in use, if it only counts the process that it started.
pub(super) fn blind_tool(own: Option<&HostBinary>) -> Option<BlindCoverageTool> {
    match setting(PROFILE_VARIABLE) {
        // `%p` gives each process its own profile file, and `%m` or `%4m` merges all processes into
        // one file. Without either, processes overwrite each other's counts.
        Some(pattern) => {
            let mut specifiers = pattern.split('%').skip(1);
            let is_shared = |it: &str| {
                it.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['p', 'm'])
            };
            (!specifiers.any(is_shared)).then_some(BlindCoverageTool::OneProfileFile)
        }
        None => {
            let parent = Path::new(own?.parents.first()?.first()?);
            (parent.file_stem()? == "cargo-tarpaulin").then_some(BlindCoverageTool::Tarpaulin)
        }
    }
}
