//! What the MPI launcher starts for each rank: a supervisor of one worker. It labels the worker's
//! output, and leaves a report that tells a crash from a pass whatever the launcher makes of it.

use std::io::{self, Write};
use std::path::Path;

use super::connection::{Connection, Heard, Spawn};
use crate::environment::{Changes, setting};
use crate::machine::Machine;
use crate::outcome::{Failure, Outcome};
use crate::protocol::{Ask, Briefing, Reply, Request, Told};
use crate::sys::{self, Grouping};
use crate::worker::mpi::{Assignment, Report};

const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

pub(crate) fn supervise_rank(exchange: &Path) -> io::Result<()> {
    let rank = RANK_VARIABLES.iter().find_map(|name| setting(name)?.parse().ok());
    let rank: u32 =
        rank.ok_or_else(|| io::Error::other("the launcher gave this process no rank"))?;
    let Assignment { call, directory, briefing } = Assignment::read(exchange)?;
    let briefing = Briefing { rank, ..briefing };

    let spawn =
        Spawn { env: &Changes::default(), capture: true, grouping: Grouping::Ours, held: &[] };
    let mut worker = Connection::spawn(spawn)?;
    worker.send(&Request::Run(call));
    let mut output = Labelled { label: format!("[rank {rank}] "), line: Vec::new() };
    let mut subtests = Vec::new();
    let mut skip = None;
    let outcome = loop {
        let mut silent = true;
        let heard = worker.listen(|bytes| {
            silent = false;
            output.push(bytes);
        });
        match heard? {
            Heard::Reply(Reply::Done(done)) => break done.outcome,
            Heard::Reply(Reply::Subtest(subtest)) => subtests.push(subtest),
            Heard::Reply(Reply::Skipping(reason)) => skip = Some(Outcome::unable(reason)),
            Heard::Reply(Reply::Ask(ask)) => worker.send(&Request::Tell(match ask {
                Ask::Directory | Ask::Scratch => Ok(Told::Path(directory.clone())),
                Ask::Briefing => Ok(Told::Briefing(briefing.clone())),
                Ask::Fact(name) => Machine::local_fact(&name, &briefing.devices).map(Told::Fact),
            })),
            Heard::Ended(status) => {
                break skip.unwrap_or(Outcome::failed(Failure::Crash, sys::describe(status)));
            }
            // A rank that hangs may be killed with us, so its last words go out now.
            Heard::Nothing if silent => output.end_line(),
            Heard::Nothing | Heard::Reply(_) => {}
        }
    };
    output.end_line();
    Report { outcome, subtests }.write(exchange, rank)?;
    worker.send(&Request::Exit);
    while !matches!(worker.listen(|bytes| output.push(bytes))?, Heard::Ended(_)) {}
    output.end_line();
    Ok(())
}

struct Labelled {
    label: String,
    line: Vec<u8>,
}

impl Labelled {
    /// Longer lines are broken, since launchers mix the ranks' output in pieces of a few KiB.
    const LONGEST_LINE: usize = 4000;

    fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= Self::LONGEST_LINE {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let text = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
            // If the launcher has gone, the report still says how the rank did.
            let _ = io::stdout().write_all(&[self.label.as_bytes(), text, b"\n"].concat());
            self.line.clear();
        }
    }
}
