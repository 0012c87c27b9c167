//! Coverage tools that see only the process which they have started.

use std::path::Path;

use super::Own;
use crate::environment::setting;
use crate::options::{Blind, PROFILE_VARIABLE};

pub(super) fn blind_tool(own: Option<&Own>) -> Option<Blind> {
    match setting(PROFILE_VARIABLE) {
        // `%p` gives each process a file, and `%m` or `%4m` makes them add to one.
        Some(pattern) => {
            let mut specifiers = pattern.split('%').skip(1);
            let is_shared = |it: &str| {
                it.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['p', 'm'])
            };
            (!specifiers.any(is_shared)).then_some(Blind::OneProfileFile)
        }
        None => {
            let parent = Path::new(own?.parents.first()?.first()?);
            (parent.file_stem()? == "cargo-tarpaulin").then_some(Blind::Tarpaulin)
        }
    }
}
