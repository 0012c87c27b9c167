//! The way through: from the command line to a plan, and from the plan to an exit code.

use std::cell::RefCell;
use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::cli::{self, Isolation};
use crate::exec::{self, Helper, Here, Hooks, Launcher, Relay, Resume, Supervisor, fixture};
use crate::lost::{self, Findings};
use crate::machine::{Machine, MachineFile};
use crate::outcome::code::{CTEST_SKIP, FAILURE, SUCCESS};
use crate::outcome::{Failure, Outcome};
use crate::plan::{Plan, Selection};
use crate::protocol::{RANK_FLAG, WORKER_FLAG};
use crate::registry::Target;
use crate::report::{LastFailures, Reports, inspect};
use crate::settings::{self, Settings};
use crate::sys::{Orphans, Signals};
use crate::worker;

type Code = Result<u8, Box<dyn Error>>;

/// The body of the `main` that [`main!`](crate::main) defines.
pub fn main(target: Target) -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let served = |result: io::Result<()>| result.map(|()| SUCCESS).map_err(Into::into);
    ExitCode::from(reported(match arguments.as_slice() {
        [flag, handles @ ..] if flag == WORKER_FLAG => served(worker::main(handles)),
        [flag, exchange] if flag == RANK_FLAG => served(exec::supervise_rank(Path::new(exchange))),
        _ => supervise(arguments, target),
    }))
}

fn reported(code: Code) -> u8 {
    code.unwrap_or_else(|error| {
        say(&format!("error: {error}"));
        FAILURE
    })
}

/// `eprintln!` would panic on a closed standard error.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn print(text: &str) -> Code {
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(|e| format!("cannot write to standard output: {e}"))?;
    Ok(SUCCESS)
}

fn supervise(arguments: Vec<OsString>, target: Target) -> Code {
    let resume = Resume::take()?;
    let (flags, variables) = match cli::parse(arguments) {
        Err(cli::Error::Usage(usage)) => {
            usage.print()?;
            return Ok(if usage.use_stderr() { FAILURE } else { SUCCESS });
        }
        parsed => parsed?,
    };
    let mut settings = Settings::new(flags, &variables, target)?;
    settings.seed = resume.as_ref().map_or(settings.seed, |resume| resume.seed);
    if let Some((role, state)) =
        settings.flags.ctest_fixture.zip(settings.flags.ctest_state.as_ref())
    {
        return fixture::play(role, state, &settings).map(|()| SUCCESS).map_err(Into::into);
    }
    if settings.isolation != Isolation::None {
        return plan_and_run(&settings, None, resume);
    }
    let (started_with, capture) =
        (resume.as_ref().map(Resume::started_with), Launcher::captures(&settings));
    Here::host(started_with.unwrap_or_default(), capture, move |here| {
        reported(plan_and_run(&settings, Some(here), resume))
    })?;
    Ok(FAILURE)
}

fn plan_and_run(settings: &Settings, here: Option<Here>, resume: Option<Resume>) -> Code {
    let flags = &settings.flags;
    let warn = |warning: &String| {
        if resume.is_none() {
            say(&format!("warning: {warning}"));
        }
    };
    let helper = Rc::new(RefCell::new(Helper::new(settings)));
    let file = flags.machine.as_deref().map(MachineFile::read).transpose()?.unwrap_or_default();
    file.warnings().for_each(|warning| warn(&warning));
    let prober = Rc::clone(&helper);
    let prober = Box::new(move |question: &_| prober.borrow_mut().probe(question));
    let mut machine = Machine::new(prober, file, settings.config.environment())
        .assigned(settings::ctest_devices()?);

    if flags.show_config {
        let (text, errors) = inspect::show_config(&mut machine, settings);
        print(&text)?;
        return if errors.is_empty() { Ok(SUCCESS) } else { Err(errors.join("\nerror: ").into()) };
    }
    let failed = flags.rerun_failed.then(LastFailures::read).transpose()?;
    let selection =
        Selection::new(&mut |test| helper.borrow_mut().cases(test), settings, failed.as_ref())?;
    selection.warnings.iter().for_each(warn);

    if let Some(directory) = &flags.ctest_export {
        return print(&inspect::export_to_ctest(directory, &selection, settings)?);
    }
    if flags.list && !(settings.nextest && flags.ignored) {
        return print(&inspect::list(&Vec::from_iter(&selection.instances), settings)?);
    }
    for condition in &flags.require {
        if let Some(reason) = machine.unmet(condition)? {
            return Err(format!("this machine does not meet --require: the run {reason}").into());
        }
    }
    let plan = Plan::new(selection, settings, &mut machine)?;
    if flags.list {
        return print(&inspect::list_skips(&plan, settings)?);
    }
    if flags.explain {
        return print(&inspect::explain(&plan, settings));
    }
    let all = plan.selection.instances.iter().chain(plan.selection.left_out.iter().map(|(i, _)| i));
    let name =
        flags.report_dir.as_ref().map(|_| inspect::machine_name(&mut machine, settings, all));
    // A user's probe may have made a GPU context.
    helper.borrow_mut().dismiss();
    let reports = Reports::begin(
        &plan,
        settings,
        &name.unwrap_or_default(),
        resume.as_ref().map(|r| &*r.history),
    )?;
    execute(&plan, settings, &mut machine, reports, here, resume.unwrap_or_default())
}

fn execute(
    plan: &Plan,
    settings: &Settings,
    machine: &mut Machine,
    mut reports: Reports,
    here: Option<Here>,
    resume: Resume,
) -> Code {
    let start = Instant::now();
    let elapsed = || start.elapsed() + Duration::from_secs_f64(resume.seconds);
    let mut orphans = Orphans::adopt();
    let signals = Signals::catch(settings.signals())?;
    let hooks = Hooks::begin(plan, settings, &signals, resume.hooks)?;
    reports.fail(hooks.failure.clone());
    let search = lost::Search::start(plan, settings);

    let launcher = Launcher::new(settings, &hooks.exports, here);
    let mut supervisor =
        Supervisor::new(plan, settings, machine, launcher, &mut reports, resume.history);
    if hooks.failure.is_some() {
        supervisor.fail_all(&Outcome::failed(Failure::Harness, "the run's set-up failed"));
    }
    match supervisor.run(&signals, &mut orphans) {
        Ok(None) => {}
        Ok(Some(Relay { here, wanted, history })) => {
            reports.suspend();
            orphans.sweep();
            let resume = |hooks| Resume::new(history, hooks, settings.seed, elapsed());
            let Err(error) =
                hooks.hand_over().and_then(|hooks| here.replace(wanted, resume(hooks)));
            reports.fail([format!("cannot start again with another environment: {error}")]);
        }
        Err(error) => reports.fail([format!("the supervisor failed: {error}")]),
    }

    reports.fail(hooks.tear_down(&signals));
    orphans.sweep();
    match search.finish() {
        Findings::Warnings(lost) => lost.iter().for_each(|test| reports.warn(test)),
        Findings::Errors(lost) => reports.fail(lost),
    }
    let summary = reports.end(elapsed());
    Ok(match summary.passed() {
        true if settings.flags.ctest && summary.all_skipped() => CTEST_SKIP,
        true => SUCCESS,
        false => FAILURE,
    })
}
