//! The process that the MPI launcher starts for each rank. It supervises one worker, prefixes the
//! worker's output with the rank, and publishes the rank's account in a shared directory. The
//! account tells a crash from a pass, whatever the launcher reports.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;

use hwtest_runtime::worker::mpi::{Assignment, Exchange};

use super::connection::WorkerEvent;
use super::{Launch, Prober};
use crate::environment::{Changes, setting, variable};
use crate::machine::{Catalog, Machine};
use crate::model::{Manifest, Scale};
use crate::program::Program;
use crate::protocol::{Account, Body, Briefing, Call, End, Rank, Reply, Report, Request};
use crate::sys::{self, Grouping};

const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

const LOCAL_RANK_VARIABLES: [&str; 4] =
    ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"];

/// Returns the value of the first of these environment variables that holds a number.
fn number_in(variables: &[&str]) -> Option<u32> {
    variables.iter().find_map(|name| setting(name)?.parse().ok())
}

/// Gives this process the test's environment, even where the launcher has dropped or overwritten
/// variables. On another node the devices and their variables are left out, since a lease is valid
/// only on the node that took it.
fn adopt_environment(
    Assignment { call, mut briefing, node, inherited, .. }: Assignment,
) -> (Call, Briefing) {
    let mut changes = Changes::default();
    if node != sys::host_name() {
        let lacking = inherited.iter().filter(|(name, _)| variable(name).is_none());
        changes.extend(lacking.map(|(name, value)| (&**name, Some(&**value))));
        for layer in [&mut briefing.suite, &mut briefing.test] {
            *layer = layer.iter().filter(|(name, _)| !briefing.unleased.has(name)).collect();
        }
        briefing.devices.clear();
    }
    changes.extend(briefing.suite.iter().chain(briefing.test.iter()));
    sys::change_environment(changes.iter());
    (call, briefing)
}

/// Runs this rank's part of the test in a worker, and publishes its progress in the directory
/// `exchange`.
pub(crate) fn supervise_rank(
    exchange: PathBuf,
    program: Program,
    manifest: &Manifest,
) -> Result<(), Box<dyn Error>> {
    let rank = number_in(&RANK_VARIABLES).ok_or_else(|| {
        format!("the launcher gave this process no rank in any of {}", RANK_VARIABLES.join(", "))
    })?;
    let local = number_in(&LOCAL_RANK_VARIABLES).unwrap_or(rank);
    let exchange = Exchange(exchange);
    let assignment = exchange.assignment().map_err(|error| {
        format!(
            "rank {rank} cannot read {}, which every node must share: {error}",
            exchange.0.display()
        )
    })?;
    // Another node may have its own copy of the binary with other timestamps, so check the build
    // only on the supervisor's node.
    let build = (assignment.node == sys::host_name()).then_some(assignment.build);
    let (call, briefing) = adopt_environment(assignment);
    let (launch, ticket, lease) = (
        Launch { build, ..Launch::bare(program, Grouping::Ours) },
        call.ticket,
        briefing.devices.clone(),
    );
    let mut prober = Prober::new(&launch, &manifest.probes, briefing.scale.unwrap_or(Scale(1.0)));
    let machine = Machine::inherited(Catalog::new(&manifest.probes, &manifest.providers)?)?;
    let mut machine = machine.probing(move |question| prober.ask(question));
    let mut worker = launch.under(&briefing.child_wrapper).start(&[])?;
    worker
        .queue(&Request::Brief(Briefing { rank: Some(Rank { number: rank, local }), ..briefing }));
    worker.send(&Request::Run(call));

    let mut output = LabelledOutput { label: format!("[rank {rank}] "), line: Vec::new() };
    let (mut account, mut has_asked_for_stacks) = (Account::default(), false);
    while account.exit.is_none() {
        if !has_asked_for_stacks && exchange.wants_stacks() {
            has_asked_for_stacks = true;
            worker.send(&Request::Stacks);
        }
        let mut silent = true;
        let news = worker.poll(|bytes| {
            silent = false;
            output.push(bytes);
        });
        // A hung rank may be killed together with this process, so flush an unfinished line now.
        if silent || matches!(news, Ok(Some(_))) {
            output.end_line();
        }
        let had_ended = account.body.is_some();
        let news = news.inspect_err(|error| {
            let refused =
                Account { body: Some(End::Refused(error.to_string()).into()), ..account.clone() };
            // A failure to publish can be ignored: this process exits with the same error below.
            let _ = exchange.publish(rank, &refused);
        });
        match news? {
            None => {
                worker.pause(None)?;
                continue;
            }
            Some(WorkerEvent::Ended(status)) => account.exit = Some(status.into()),
            Some(WorkerEvent::Reply(Reply::Test(about, Report::Ask(name)))) if about == ticket => {
                exchange.publish(
                    rank,
                    &Account { phase: account.phase.while_probing(), ..account.clone() },
                )?;
                let fact = machine.fact(&name, &lease).map_err(|error| error.to_string());
                worker.send(&Request::Tell(ticket, fact));
            }
            Some(WorkerEvent::Reply(Reply::Test(about, report))) if about == ticket => {
                let has_failed = |body: &Body| !body.is_success() && body.end != End::Skipped;
                let can_wait = matches!(&report, Report::Subtest(_, body) if !has_failed(body) || account.subtests.iter().any(|(_, body)| has_failed(body)));
                account.note(report);
                // Publish subtests only with the final result, or the cost would be quadratic in
                // their number. The first failure is published at once, since the rank may be
                // killed before its end.
                if can_wait {
                    continue;
                }
            }
            Some(WorkerEvent::Reply(Reply::Starved(why))) => {
                account.body = Some(End::Refused(why).into())
            }
            Some(WorkerEvent::Reply(Reply::Stacks(stacks))) => {
                exchange.publish_stacks(rank, &stacks)?
            }
            Some(WorkerEvent::Reply(_)) => continue,
        }
        exchange.publish(rank, &account)?;
        if account.body.is_some() && !had_ended {
            worker.send(&Request::Exit);
        }
    }
    Ok(())
}

/// Writes output line by line, with a label before each line.
struct LabelledOutput {
    label: String,
    line: Vec<u8>,
}

impl LabelledOutput {
    /// Longer lines are split, since launchers interleave the ranks' output in chunks of a few KiB.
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
            // If the launcher has gone, the account still says how the rank did.
            let _ = io::stdout().write_all(&[self.label.as_bytes(), text, b"\n"].concat());
            self.line.clear();
        }
    }
}
