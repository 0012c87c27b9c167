//! This program in the place of cargo's runner and of rustdoc. It runs no test, and writes down how it
//! was started, so that each can later get just what cargo would have given it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::environment::{Changes, setting, variable};
use crate::{json, sys};

/// Names the file to append to.
pub(in crate::cargo) const VARIABLE: &str = "HWTEST_RECORD";

/// Names the real one.
const RUSTDOC: &str = "HWTEST_RUSTDOC";

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) arguments: Vec<String>,
    pub(super) directory: PathBuf,
    pub(super) variables: BTreeMap<String, String>,
}

impl Call {
    /// How its variables differ from ours.
    pub(super) fn changes(&self) -> Changes {
        let is_cargos = |&(name, value): &(&String, &String)| {
            ![VARIABLE, RUSTDOC, "RUSTDOC"].contains(&&**name)
                && variable(name).as_ref() != Some(value)
        };
        self.variables
            .iter()
            .filter(is_cargos)
            .map(|(name, value)| (&**name, Some(&**value)))
            .collect()
    }
}

pub(super) fn rustdoc() -> String {
    setting("RUSTDOC").or_else(|| setting("CARGO_BUILD_RUSTDOC")).unwrap_or("rustdoc".into())
}

/// Makes `cargo` call `recorder` for rustdoc, and tells that where to write.
pub(super) fn prepare(cargo: &mut Command, recorder: &Path, file: &Path) {
    cargo.env(VARIABLE, file).env(RUSTDOC, rustdoc()).env("RUSTDOC", recorder);
}

pub(super) fn read(file: &Path) -> io::Result<Vec<Call>> {
    fs::read_to_string(file)?.lines().map(json::parse).collect()
}

pub(in crate::cargo) fn main(file: &str) -> io::Result<()> {
    let arguments =
        Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    // A build script may want rustdoc's version.
    if !arguments.iter().any(|word| word == super::build::SAFEGUARD) {
        return Err(sys::replace_process(
            Command::new(variable(RUSTDOC).unwrap_or_default()).args(arguments),
        ));
    }
    let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let call = Call {
        arguments,
        directory: std::env::current_dir()?,
        variables: std::env::vars_os().filter_map(as_text).collect(),
    };
    File::options().append(true).open(file)?.write_all((json::text(&call)? + "\n").as_bytes())
}
