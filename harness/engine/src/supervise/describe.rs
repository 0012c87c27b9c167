//! Asks a test binary for its manifest. The binary is started as a worker, with libtest's `--list`
//! as an argument. A binary that uses hwtest replies with its manifest, and for any other binary
//! the caller gets what it printed.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::Launch;
use super::connection::WorkerEvent;
use super::helper::with_output;
use crate::model::Manifest;
use crate::package;
use crate::protocol::{Reply, Request, VERSION};
use crate::sys;

/// The most output that is read from the binary, in MiB.
const MOST_MIB: usize = 256;

pub enum Description {
    Manifest(Box<Manifest>),
    /// The standard output and error, and the exit status, of a binary that does not use hwtest.
    Printed(String, ExitStatus),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it cannot be started: {0}")]
    Io(#[from] io::Error),
    #[error(
        "it uses a version of hwtest that is incompatible with this cargo-hwtest; use the same version of both"
    )]
    Version,
    #[error("{}", with_output(format_args!("it {} while it described itself", sys::describe(*.0)), .1))]
    Ended(ExitStatus, String),
    #[error("it did not describe itself within {}", humantime::format_duration(*.0))]
    Hung(Duration),
    #[error("it printed over {MOST_MIB} MiB while it described itself")]
    Flood,
}

/// Runs the binary with these arguments, and waits up to `limit` for it to describe itself and
/// exit.
pub fn ask(
    launch: &Launch,
    arguments: &[&'static str],
    limit: Duration,
) -> Result<Description, Error> {
    let launch = Launch { arguments: arguments.into(), ..launch.clone() };
    let mut connection = launch.start(&[])?;
    connection.queue(&Request::Describe);
    connection.send(&Request::Exit);

    let (start, mut output, mut is_ours, mut manifest) = (Instant::now(), Vec::new(), false, None);
    let status = loop {
        match connection.poll(|bytes| output.extend_from_slice(bytes)) {
            Ok(Some(WorkerEvent::Reply(Reply::Ready { version, .. }))) if version == VERSION => {
                is_ours = true
            }
            Ok(Some(WorkerEvent::Reply(Reply::Described(described)))) => manifest = Some(described),
            Ok(Some(WorkerEvent::Reply(Reply::Starved(why)))) => {
                return Err(io::Error::other(why).into());
            }
            Err(error) if is_ours => return Err(error.into()),
            Ok(Some(WorkerEvent::Reply(_))) | Err(_) => return Err(Error::Version),
            Ok(Some(WorkerEvent::Ended(status))) => break status,
            Ok(None) if output.len() >> 20 >= MOST_MIB => return Err(Error::Flood),
            Ok(None) if start.elapsed() > limit => return Err(Error::Hung(limit)),
            Ok(None) => connection.pause(None)?,
        }
    };
    let output = String::from_utf8_lossy(&output).into_owned();
    match manifest {
        // Ignore a failing exit status here: it will show again after the binary's tests.
        Some(manifest) => {
            let binary = package::describe(&manifest.binary, launch.program.path(), &launch.env);
            Ok(Description::Manifest(manifest.with_binary(binary).into()))
        }
        None if is_ours => Err(Error::Ended(status, output)),
        None => Ok(Description::Printed(output, status)),
    }
}
