//! Calls the stages of a run in order: from the command line to a plan, and from the plan to an
//! exit code. This file has the entry points for a test binary that runs its own tests.

mod bisect;
mod execute;
mod machines;
mod prepare;
mod sources;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};

pub use self::prepare::Run;
use crate::environment::Changes;
use crate::interop::{self, HostBinary, ctest, libtest};
use crate::machine::{Catalog, Machine, vendor};
use crate::model::code::{FAILURE, SUCCESS};
use crate::model::{Fact, TestSource};
use crate::options::{self, Action, OptionSources, UsageError};
use crate::package;
use crate::protocol::RANK_FLAG;
use crate::protocol::host::{Greeting, Host, Query};
use crate::report::rerun;
use crate::supervise::{self, InProcess, Launch, Prober, RestartState, Suite};
use crate::sys::Orphans;

/// An exit code, or an error that has not been printed yet.
pub type ExitResult = Result<u8, Box<dyn Error>>;

/// The test binary that the user started, in a run that is not `cargo hwtest run`.
pub struct HostProcess {
    host: &'static dyn Host,
    /// The command line's arguments, without the program's name.
    arguments: Vec<OsString>,
    /// Set if the host has re-executed itself, replacing the process that the user started.
    restart: Option<RestartState>,
}

/// Does what the host's command line asks for, and returns the exit code.
pub fn supervise(host: &'static dyn Host, greeting: Greeting) -> u8 {
    into_exit_code(match supervise::serve_drivers() {
        Some(served) => served.map(|()| SUCCESS).map_err(Into::into),
        None => command(host, greeting),
    })
}

/// Looks up a fact for a process that has no supervisor to ask. Vendors' drivers are queried in the
/// current process, and all other probes run in the host.
pub fn answer(host: &'static dyn Host, query: Query) -> Result<Option<Fact>, String> {
    let Query { name, lease, probes, providers } = query;
    let catalog = Catalog::new(&probes, &providers).map_err(|error| error.to_string())?;
    let machine = Machine::inherited(catalog).map_err(|error| error.to_string())?;
    let mut machine =
        machine.probing(move |question| match Prober::is_for_the_engine(question, &probes) {
            true => vendor::ask_driver(question),
            false => host.probe(question),
        });
    machine.fact(&name, &lease).map_err(|error| error.to_string())
}

/// Prints the error, if there is one, and returns the exit code.
pub fn into_exit_code(code: ExitResult) -> u8 {
    code.unwrap_or_else(|error| match error.downcast_ref() {
        // clap reports `--help` as an error too, but prints it to standard output.
        Some(UsageError::Flag(usage)) if usage.print().is_ok() && !usage.use_stderr() => SUCCESS,
        Some(UsageError::Flag(_)) => FAILURE,
        _ => {
            say(&format!("error: {error}"));
            FAILURE
        }
    })
}

/// Writes a line to standard error. `eprintln!` would panic if that is closed.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Parses the host's command line and configuration, and performs the requested action.
fn command(host: &'static dyn Host, greeting: Greeting) -> ExitResult {
    let Greeting { arguments, program, parents, is_debugged, manifest } = greeting;
    let (name, arguments) = arguments.split_first().ok_or("the program has no name")?;
    let mut restart = RestartState::take()?;
    let arguments = restart.as_mut().and_then(|it| it.arguments.take()).unwrap_or(arguments.into());
    let mut binary = package::describe(&manifest.binary, program.path(), &Changes::default());
    binary.command = rerun::of_host(&binary, name, parents.first());
    let mut manifest = manifest.with_binary(binary);
    if let [flag, exchange] = &*arguments
        && flag == RANK_FLAG
    {
        return supervise::supervise_rank(exchange.into(), program, &manifest).map(|()| SUCCESS);
    }

    let (mut flags, variables) = match manifest.binary.source {
        TestSource::Rustdoc => options::parse_without_variables(arguments.clone())?,
        _ => options::parse(arguments.clone())?,
    };
    let started = HostBinary { manifest: &manifest, parents: &parents, is_debugged };
    libtest::apply_death_test_filter(&mut flags, &started);
    let outer = interop::outer(&flags, Some(&started))?;
    let sources = OptionSources::new(flags, variables, outer)?;
    let own = sources.of_binary(&manifest.binary, &Changes::default())?;
    let mut options = sources.of_run(Some(&own))?;
    sources.apply_tiers(&[&own.config], &mut options)?;
    options.select.shuffle_seed =
        restart.as_ref().map_or(options.select.shuffle_seed, |restart| restart.shuffle_seed);
    if let Action::CtestFixture(role, state) = &options.action {
        return Ok(InProcess::borrow(host, RestartState::default(), false, |mut main_thread| {
            let ran = ctest::fixture::run(*role, state, &manifest, own.env, &mut main_thread);
            into_exit_code(ran.map(|()| SUCCESS).map_err(Into::into))
        })?);
    }

    let orphans = if options.run.is_independent { host.adopt_orphans() } else { Orphans::leave() };
    if !options.run.is_independent {
        (manifest.setups, manifest.teardowns) = Default::default();
    }
    let suite = Suite::new(manifest, own, Launch::bare(program, options.run.grouping), &options);
    let hosted = Some(HostProcess { host, arguments, restart });
    Run { suites: vec![suite].into(), broken: Vec::new(), options: &options, orphans, hosted }
        .perform()
}
