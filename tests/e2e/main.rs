//! End-to-end tests: each runs a suite from `tests/fixtures`, or a package that it builds, and
//! checks the output and exit code. They run under libtest, so hwtest is never its own judge.

#![cfg(target_os = "linux")]

mod adoption;
mod attributes;
mod commands;
mod config;
mod hardware;
mod isolation;
mod numbers;
mod package;
mod project;
mod reports;
mod workspaces;
