//! This program in the place of cargo's runner and of rustdoc. It runs no test, and prints how it was started, so that
//! each can later get just what cargo would have given it. That includes secrets, so no file holds it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use hwtest_runtime::environment::{Changes, variable};
use hwtest_runtime::{json, sys};

/// Makes this program the recorder, and names the real rustdoc.
pub(crate) const VARIABLE: &str = "HWTEST_RECORD";

/// Starts each of the recorder's lines in cargo's output.
const MARK: &str = "hwtest-call:";

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) arguments: Vec<String>,
    pub(super) was_in_file: bool,
    pub(super) directory: PathBuf,
    pub(super) variables: BTreeMap<String, String>,
}

impl Call {
    /// How its variables differ from ours.
    pub(super) fn changes(&self) -> Changes {
        let is_cargos = |&(name, value): &(&String, &String)| {
            ![VARIABLE, "RUSTDOC"].contains(&&**name) && variable(name).as_ref() != Some(value)
        };
        self.variables
            .iter()
            .filter(is_cargos)
            .map(|(name, value)| (&**name, Some(&**value)))
            .collect()
    }
}

/// Makes `cargo` call `recorder` in the place of `rustdoc`.
pub(super) fn prepare(cargo: &mut Command, recorder: &Path, rustdoc: &str) {
    cargo.env(VARIABLE, rustdoc).env("RUSTDOC", recorder);
}

/// The call in a line of cargo's output, if it has one.
pub(super) fn parse(line: &str) -> Option<io::Result<Call>> {
    line.strip_prefix(MARK).map(json::parse)
}

pub(crate) fn main(rustdoc: &str) -> io::Result<()> {
    let given =
        Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    // Cargo passes a command that is too long for the system in a file, with an argument on each line.
    let (arguments, was_in_file) = match &*given {
        [only] if only.starts_with('@') => {
            (fs::read_to_string(&only[1..])?.lines().map(Into::into).collect(), true)
        }
        _ => (given.clone(), false),
    };
    // A build script may want rustdoc's version.
    if !arguments.iter().any(|word| word == super::build::SAFEGUARD) {
        return Err(sys::replace_process(Command::new(rustdoc).args(given)));
    }
    let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let call = Call {
        arguments,
        was_in_file,
        directory: std::env::current_dir()?,
        variables: std::env::vars_os().filter_map(as_text).collect(),
    };
    writeln!(io::stdout(), "\n{MARK}{}", json::text(&call)?)
}
