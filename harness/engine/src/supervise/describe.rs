//! Asking a binary what it is. It is started as a worker, with libtest's `--list`. One on hwtest answers
//! with its manifest, and any other prints what it will.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::Launch;
use super::connection::News;
use super::helper::with_output;
use crate::model::Manifest;
use crate::package;
use crate::protocol::{Reply, Request, VERSION};
use crate::sys;

const MOST_MIB: usize = 256;

pub enum Answer {
    Manifest(Box<Manifest>),
    /// Standard output and error.
    Printed(String, ExitStatus),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it cannot be started: {0}")]
    Io(#[from] io::Error),
    #[error(
        "it is on a version of hwtest that this cargo-hwtest cannot speak to; build both from the same"
    )]
    Version,
    #[error("{}", with_output(format_args!("it {} while it described itself", sys::describe(*.0)), .1))]
    Ended(ExitStatus, String),
    #[error("it did not describe itself within {}", humantime::format_duration(*.0))]
    Hung(Duration),
    #[error("it printed over {MOST_MIB} MiB while it described itself")]
    Flood,
}

pub fn ask(launch: &Launch, arguments: &[&'static str], limit: Duration) -> Result<Answer, Error> {
    let launch = Launch { arguments: arguments.into(), ..launch.clone() };
    let mut connection = launch.start(&[])?;
    connection.queue(&Request::Describe);
    connection.send(&Request::Exit);

    let (start, mut output, mut is_ours, mut manifest) = (Instant::now(), Vec::new(), false, None);
    let status = loop {
        match connection.poll(|bytes| output.extend_from_slice(bytes)) {
            Ok(Some(News::Reply(Reply::Ready { version, .. }))) if version == VERSION => {
                is_ours = true
            }
            Ok(Some(News::Reply(Reply::Described(described)))) => manifest = Some(described),
            Ok(Some(News::Reply(Reply::Starved(why)))) => return Err(io::Error::other(why).into()),
            Err(error) if is_ours => return Err(error.into()),
            Ok(Some(News::Reply(_))) | Err(_) => return Err(Error::Version),
            Ok(Some(News::Ended(status))) => break status,
            Ok(None) if output.len() >> 20 >= MOST_MIB => return Err(Error::Flood),
            Ok(None) if start.elapsed() > limit => return Err(Error::Hung(limit)),
            Ok(None) => connection.pause(None)?,
        }
    };
    let output = String::from_utf8_lossy(&output).into_owned();
    match manifest {
        // A failing exit will show again after its tests.
        Some(manifest) => {
            let binary = package::describe(&manifest.binary, launch.program.path(), &launch.env);
            Ok(Answer::Manifest(manifest.with_binary(binary).into()))
        }
        None if is_ours => Err(Error::Ended(status, output)),
        None => Ok(Answer::Printed(output, status)),
    }
}
