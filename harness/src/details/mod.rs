//! The exact rules for rare cases. This module has no code; start with the manual in `docs/`.

#[doc = include_str!("agreements.md")]
pub mod agreements {}
#[doc = include_str!("entries.md")]
pub mod entries {}
#[doc = include_str!("isolation.md")]
pub mod isolation {}
#[doc = include_str!("machines.md")]
pub mod machines {}
#[doc = include_str!("moving.md")]
pub mod moving {}
#[doc = include_str!("other_runners.md")]
pub mod other_runners {}
#[doc = include_str!("reports.md")]
pub mod reports {}
#[doc = include_str!("runs.md")]
pub mod runs {}
#[doc = include_str!("workspaces.md")]
pub mod workspaces {}
