//! `cargo hwtest run`, which runs many binaries under one schedule, and `cargo hwtest archive`.

mod archives;
mod binary_identity;
mod cargo_packages;
mod prebuilt_binaries;
mod same_as_cargo_test;
