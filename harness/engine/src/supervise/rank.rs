//! What the MPI launcher starts for each rank: a supervisor of one worker. It labels the worker's
//! output, and publishes an account that tells a crash from a pass whatever the launcher makes of it.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;

use hwtest_runtime::worker::mpi::{Assignment, Exchange};

use super::connection::News;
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

fn number_in(variables: &[&str]) -> Option<u32> {
    variables.iter().find_map(|name| setting(name)?.parse().ok())
}

/// Gives this process the test's environment, whatever the launcher has dropped or overwritten. The lease is
/// only for its own node.
fn take_up(Assignment { call, mut briefing, node, inherited, .. }: Assignment) -> (Call, Briefing) {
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

pub(crate) fn supervise_rank(
    exchange: PathBuf,
    program: Program,
    manifest: &Manifest,
) -> Result<(), Box<dyn Error>> {
    let rank = number_in(&RANK_VARIABLES).ok_or("the launcher gave this process no rank")?;
    let local = number_in(&LOCAL_RANK_VARIABLES).unwrap_or(rank);
    let exchange = Exchange(exchange);
    let assignment = exchange.assignment().map_err(|error| {
        format!(
            "rank {rank} cannot read {}, which every node must share: {error}",
            exchange.0.display()
        )
    })?;
    // Another node may have a copy of the binary, with other times.
    let build = (assignment.node == sys::host_name()).then_some(assignment.build);
    let (call, briefing) = take_up(assignment);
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

    let mut output = Labelled { label: format!("[rank {rank}] "), line: Vec::new() };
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
        // A rank that hangs may be killed with us, so its last words go out now.
        if silent || matches!(news, Ok(Some(_))) {
            output.end_line();
        }
        let had_ended = account.body.is_some();
        let news = news.inspect_err(|error| {
            let refused =
                Account { body: Some(End::Refused(error.to_string()).into()), ..account.clone() };
            // The error that ends this process says the same.
            let _ = exchange.publish(rank, &refused);
        });
        match news? {
            None => {
                worker.pause(None)?;
                continue;
            }
            Some(News::Ended(status)) => account.exit = Some(status.into()),
            Some(News::Reply(Reply::Test(about, Report::Ask(name)))) if about == ticket => {
                exchange.publish(
                    rank,
                    &Account { phase: account.phase.while_probing(), ..account.clone() },
                )?;
                let fact = machine.fact(&name, &lease).map_err(|error| error.to_string());
                worker.send(&Request::Tell(ticket, fact));
            }
            Some(News::Reply(Reply::Test(about, report))) if about == ticket => {
                let has_failed = |body: &Body| !body.is_success() && body.end != End::Skipped;
                let can_wait = matches!(&report, Report::Subtest(_, body) if !has_failed(body) || account.subtests.iter().any(|(_, body)| has_failed(body)));
                account.note(report);
                // Subtests go out with the end, or many would cost the square of their number. But a
                // rank may be killed before that, so its first failure goes out now.
                if can_wait {
                    continue;
                }
            }
            Some(News::Reply(Reply::Starved(why))) => account.body = Some(End::Refused(why).into()),
            Some(News::Reply(Reply::Stacks(stacks))) => exchange.publish_stacks(rank, &stacks)?,
            Some(News::Reply(_)) => continue,
        }
        exchange.publish(rank, &account)?;
        if account.body.is_some() && !had_ended {
            worker.send(&Request::Exit);
        }
    }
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
            // If the launcher has gone, the account still says how the rank did.
            let _ = io::stdout().write_all(&[self.label.as_bytes(), text, b"\n"].concat());
            self.line.clear();
        }
    }
}
