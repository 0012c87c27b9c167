//! The recorder: cargo starts this program in place of its runner and of rustdoc.
//!
//! The recorder runs no test. It prints its arguments, directory and environment, so that each
//! target can later be started exactly as cargo would. The environment may contain secrets, so it
//! goes through a pipe and never into a file.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use hwtest_runtime::environment::{Changes, variable};
use hwtest_runtime::{json, sys};

/// The environment variable that makes this program the recorder. Its value is the real rustdoc.
pub(crate) const VARIABLE: &str = "HWTEST_RECORD";

/// The prefix of the recorder's lines in cargo's output.
const MARK: &str = "hwtest-call:";

/// How cargo started the recorder for one target.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordedCall {
    pub(super) arguments: Vec<String>,
    /// Whether cargo passed the arguments in an `@file`.
    pub(super) was_in_file: bool,
    pub(super) directory: PathBuf,
    pub(super) variables: BTreeMap<String, String>,
}

impl RecordedCall {
    /// Returns the environment variables that cargo has added or changed, compared with this
    /// process.
    pub(super) fn changes(&self) -> Changes {
        let is_set_by_cargo = |&(name, value): &(&String, &String)| {
            ![VARIABLE, "RUSTDOC"].contains(&&**name) && variable(name).as_ref() != Some(value)
        };
        self.variables
            .iter()
            .filter(is_set_by_cargo)
            .map(|(name, value)| (&**name, Some(&**value)))
            .collect()
    }
}

/// Makes `cargo` call `recorder` in the place of `rustdoc`.
pub(super) fn prepare(cargo: &mut Command, recorder: &Path, rustdoc: &str) {
    cargo.env(VARIABLE, rustdoc).env("RUSTDOC", recorder);
}

/// Parses a line of cargo's output. Returns `None` if the line is not from the recorder.
pub(super) fn parse(line: &str) -> Option<io::Result<RecordedCall>> {
    line.strip_prefix(MARK).map(json::parse)
}

/// The main function of the recorder. `rustdoc` is the real rustdoc.
pub(crate) fn main(rustdoc: &str) -> io::Result<()> {
    let given =
        Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    // If a command line is too long, cargo passes it as `@file`, with one argument per line.
    let (arguments, was_in_file) = match &*given {
        [only] if only.starts_with('@') => {
            (fs::read_to_string(&only[1..])?.lines().map(Into::into).collect(), true)
        }
        _ => (given.clone(), false),
    };
    // Pass any call that is not a test run to the real rustdoc. A build script may ask for its
    // version.
    if !arguments.iter().any(|word| word == super::build::RECORDING_FLAG) {
        return Err(sys::replace_process(Command::new(rustdoc).args(given)));
    }
    let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let call = RecordedCall {
        arguments,
        was_in_file,
        directory: std::env::current_dir()?,
        variables: std::env::vars_os().filter_map(as_text).collect(),
    };
    writeln!(io::stdout(), "\n{MARK}{}", json::text(&call)?)
}
