//! The way through: from the command line to a plan, and from the plan to an exit code. This file is the
//! start for a test binary, which supervises itself.

mod bisect;
mod execute;
mod prepare;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) use self::prepare::Run;
use crate::environment::{Changes, variable};
use crate::interop::{self, ctest, libtest};
use crate::machine::Catalog;
use crate::model::code::{FAILURE, SUCCESS};
use crate::model::{Binary, Manifest};
use crate::options::{self, Action, Single, Sources, UsageError};
use crate::protocol::{RANK_FLAG, WORKER_VARIABLE};
use crate::registry::{self, Panics, Target, Test};
use crate::supervise::{self, Launch, Restart, Suite};
use crate::sys::Orphans;
use crate::{package, worker};

pub(crate) type Code = Result<u8, Box<dyn Error>>;

/// The body of the `main` that [`main!`](crate::main) defines.
pub fn main(target: Target) -> ExitCode {
    start(|| target.describe()).into()
}

/// The same for the `main` that rustc generates, with its list of tests and the crate's root file.
pub fn main_with_list(list: Vec<Test>, root: &str, panics: Panics) -> u8 {
    registry::adopt(list, panics);
    start(|| package::find_target(root))
}

fn start(describe: impl Fn() -> Binary) -> u8 {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    reported(match (variable(WORKER_VARIABLE), arguments.as_slice()) {
        (Some(handles), _) => {
            let served = worker::main(&handles, |link, _| worker::serve(link, describe));
            served.map(|()| SUCCESS).map_err(Into::into)
        }
        (None, [flag, exchange]) if flag == RANK_FLAG => rank(exchange),
        (None, _) => command(arguments, registry::manifest(describe())),
    })
}

fn rank(exchange: &OsString) -> Code {
    let catalog = Catalog::new(&registry::probes(), &registry::providers())?;
    supervise::supervise_rank(exchange.into(), catalog).map(|()| SUCCESS)
}

pub(crate) fn reported(code: Code) -> u8 {
    code.unwrap_or_else(|error| match error.downcast_ref() {
        // Also `--help`.
        Some(UsageError::Flag(usage)) if usage.print().is_ok() && !usage.use_stderr() => SUCCESS,
        Some(UsageError::Flag(_)) => FAILURE,
        _ => {
            say(&format!("error: {error}"));
            FAILURE
        }
    })
}

/// `eprintln!` would panic on a closed standard error.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn command(arguments: Vec<OsString>, mut manifest: Manifest) -> Code {
    let mut restart = Restart::take()?;
    let arguments = restart.as_mut().and_then(|it| it.arguments.take()).unwrap_or(arguments);
    let (mut flags, variables) = options::parse(arguments)?;
    libtest::take_death_tests_name(&mut flags, &manifest);
    let outer = interop::outer(&flags, Some(&manifest))?;
    let is_child = outer.single == Some(Single::Child);
    if is_child {
        // The set-up of its parent's run is in force.
        (manifest.setups, manifest.teardowns) = Default::default();
    }
    let sources = Sources::new(flags, variables, outer)?;
    let own = sources.of_binary(&manifest.binary, &Changes::default())?;
    sources.check_tiers(&[&own.config])?;
    let mut options = sources.of_run(Some(&own))?;
    options.select.seed = restart.as_ref().map_or(options.select.seed, |restart| restart.seed);
    if let Action::CtestFixture(role, state) = &options.action {
        ctest::fixture::run(*role, state, &manifest, &own.env)?;
        return Ok(SUCCESS);
    }

    let orphans = if is_child { Orphans::leave() } else { Orphans::adopt() };
    let suite = Suite::new(manifest, own, Launch::bare(options.run.grouping), &options);
    Run { suites: vec![suite].into(), broken: Vec::new(), options: &options, orphans, restart }
        .perform()
}
