//! The way through: from the command line to a plan, and from the plan to an exit code.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use crate::environment::{Changes, variable};
use crate::interop::{self, ctest, nextest, rust_analyzer};
use crate::lost::{self, Findings};
use crate::machine::{Catalog, Machine, MachineFile};
use crate::model::code::{FAILURE, SUCCESS};
use crate::model::{Binary, Failure, Manifest, Outcome, Source};
use crate::options::{
    self, Action, Denied, Ignoring, Isolation, Options, RunOptions, Single, UsageError,
};
use crate::plan::{Plan, Selection};
use crate::protocol::{RANK_FLAG, WORKER_VARIABLE};
use crate::registry::{self, Panics, Target, Test};
use crate::report::{Context, LastFailures, Reports, inspect};
use crate::supervise::{self, Helper, Hooks, InProcess, Launch, Launcher, Restart, Supervisor};
use crate::sys::{Catch, Orphans, Signals};
use crate::worker;

type Code = Result<u8, Box<dyn Error>>;

/// The body of the `main` that [`main!`](crate::main) defines.
pub fn main(target: Target) -> ExitCode {
    start(|| target.describe()).into()
}

/// The same for the `main` that rustc generates, with its list of tests and the crate's root file.
pub fn main_with_list(list: Vec<Test>, root: &str, panics: Panics) -> u8 {
    registry::adopt(list, panics);
    start(|| registry::find_target(root))
}

fn start(describe: impl FnOnce() -> Binary) -> u8 {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    reported(match (variable(WORKER_VARIABLE), arguments.as_slice()) {
        (Some(handles), _) => worker::main(&handles).map(|()| SUCCESS).map_err(Into::into),
        (None, [flag, exchange]) if flag == RANK_FLAG => {
            supervise::supervise_rank(exchange.into(), &registry::probes()).map(|()| SUCCESS)
        }
        (None, _) => command(arguments, registry::manifest(describe())),
    })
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

fn command(arguments: Vec<OsString>, mut manifest: Manifest) -> Code {
    let mut restart = Restart::take()?;
    let arguments = restart.as_mut().and_then(|it| it.arguments.take()).unwrap_or(arguments);
    let (flags, variables) = match options::parse(arguments) {
        Err(UsageError::Flag(usage)) => {
            usage.print()?;
            return Ok(if usage.use_stderr() { FAILURE } else { SUCCESS });
        }
        parsed => parsed?,
    };
    let outer = interop::outer(&flags, &manifest)?;
    if outer.single == Some(Single::Child) {
        // The set-up of its parent's run is in force.
        (manifest.setups, manifest.teardowns) = Default::default();
    }
    let mut options = Options::new(flags, &variables, outer, &manifest.binary)?;
    options.select.seed = restart.as_ref().map_or(options.select.seed, |restart| restart.seed);
    match &options.action {
        Action::CtestFixture(role, state) => {
            ctest::fixture::run(*role, state, &manifest, &options.run.suite_env)?;
            Ok(SUCCESS)
        }
        _ => plan(manifest, &options, restart),
    }
}

/// Goes as far towards a run as the action needs.
fn plan(mut manifest: Manifest, options: &Options, restart: Option<Restart>) -> Code {
    let warn = |warning: &String| {
        if restart.is_none() {
            say(&format!("warning: {warning}"));
        }
    };
    let is_child = options.run.single == Some(Single::Child);
    let orphans = if is_child { Orphans::leave() } else { Orphans::adopt() };
    let catalog = Catalog::new(&manifest.probes)?;
    let required = options.machine.require.iter().map(|text| catalog.condition(text));
    let required: Vec<_> =
        required.collect::<Result<_, _>>().map_err(|e| format!("in --require: {e}"))?;
    let file = options.machine.file.as_deref().map(|path| MachineFile::read(path, &catalog));
    let file = file.transpose()?.unwrap_or_default();
    file.warnings(&catalog).for_each(|warning| warn(&warning));

    let mut helper = Helper::new(Launch::own(&options.run).captured(), options.run.limits.scale);
    if options.action != Action::ShowConfig {
        helper.list_cases(&mut manifest);
    }
    let mut machine = Machine::new(catalog, file, options.run.suite_env.clone())
        .assigned(options.machine.assigned.clone())
        .probing(move |question| helper.probe(question));
    if options.action == Action::ShowConfig {
        let (text, errors) = inspect::show_config(&mut machine, options);
        print(&text)?;
        return if errors.is_empty() { Ok(SUCCESS) } else { Err(errors.join("\nerror: ").into()) };
    }

    let failed = options.select.only_failed.then(LastFailures::read).transpose()?;
    let selection = Selection::new(&manifest, machine.catalog(), &options.select, failed.as_ref())?;
    selection.warnings.iter().for_each(warn);
    if let Action::CtestExport(directory) = &options.action {
        let (jobs, ctest) = (&options.jobs, &options.ctest);
        return print(
            &ctest::Export { manifest: &manifest, selection: &selection, jobs, ctest }
                .write_to(directory)?,
        );
    }
    if options.action == Action::List {
        let instances = Vec::from_iter(selection.instances.iter().map(|instance| &**instance));
        return print(&inspect::list(&instances, &options.report)?);
    }

    for condition in &required {
        if let Some(reason) = machine.unmet(condition)? {
            return Err(format!("this machine does not meet --require: the run {reason}").into());
        }
    }
    let plan = Plan::new(selection, &options.jobs, &mut machine)?;
    match options.action {
        Action::ListSkips => {
            print(&inspect::list(&nextest::ignored(&plan, &options.report.deny), &options.report)?)
        }
        Action::Explain => print(&inspect::explain(&plan, &options.report)),
        _ => {
            caveats(&manifest, &plan, options).iter().filter(|_| !is_child).for_each(warn);
            Run::new(manifest, plan, options, machine, orphans).start(restart)
        }
    }
}

/// Where this run will not do what it would under libtest.
fn caveats(manifest: &Manifest, plan: &Plan, options: &Options) -> Vec<String> {
    let mut caveats = Vec::new();
    if let Source::Compiler { has_plain_serial_test: true } = manifest.binary.source
        && options.run.threads > 1
    {
        caveats.push("serial_test's locks do not hold between workers; `cargo hwtest init` puts hwtest-serial-test in its place".into());
    }
    if options.jobs.ignoring == Ignoring::Tests && !plan.groups.is_empty() {
        caveats.push("hwtest runs each `#[bench]` once, and measures nothing".into());
    }
    caveats
}

struct Run<'a> {
    manifest: Arc<Manifest>,
    plan: Plan,
    options: &'a Options,
    machine: Machine,
    machine_name: String,
    orphans: Orphans,
}

impl<'a> Run<'a> {
    fn new(
        manifest: Manifest,
        plan: Plan,
        options: &'a Options,
        mut machine: Machine,
        mut orphans: Orphans,
    ) -> Self {
        let name = |_| inspect::machine_name(&mut machine, &options.machine, &manifest);
        let machine_name = options.report.report_dir.as_ref().map(name).unwrap_or_default();
        // A user's probe may have made a GPU context.
        machine.stop_probing();
        orphans.sweep();
        Self { manifest: Arc::new(manifest), plan, options, machine, machine_name, orphans }
    }

    fn start(mut self, restart: Option<Restart>) -> Code {
        if self.options.run.isolation != Isolation::None {
            return self.execute(None);
        }
        let has_restarted = restart.is_some();
        let restart =
            restart.unwrap_or_else(|| Restart::for_first_test(&self.plan, &self.options.run));
        if restart.is_needed() && !has_restarted {
            let Err(error) = restart.exec();
            return Err(format!("cannot start again with the test's environment: {error}").into());
        }
        restart.pin_devices(&mut self.plan);
        let may_exit = self.options.run.single == Some(Single::Child);
        InProcess::host(restart, may_exit, |host| reported(self.execute(Some(host))))?;
        Ok(FAILURE)
    }

    fn execute(self, host: Option<InProcess>) -> Code {
        let Self { manifest, plan, options, machine, machine_name, mut orphans } = self;
        let start = Instant::now();
        let entry = ctest::Entry::new(&options.select);
        let context = Context { binary: &manifest.binary, plan: &plan, options: &options.report };
        let mut reports = Reports::begin(context, &machine_name, rust_analyzer::reporter(context))?;
        if options.ctest.is_entry {
            reports.also(&entry);
            reports.fail(plan.jobs.is_empty().then_some(ctest::NO_MATCH));
        }

        let signals = Signals::catch(signals_to_catch(&options.run))?;
        let launch =
            host.iter().fold(Launch::own(&options.run), |launch, host| host.shield(launch));
        let mut hooks = Hooks::new(&manifest, launch.clone(), &options.run.limits);
        let exports = match &options.ctest.state {
            Some(state) => Ok(ctest::fixture::exports(state)?),
            None if plan.groups.is_empty() => Ok(Changes::default()),
            None => hooks.set_up(&signals),
        };
        reports.fail(exports.as_ref().err());
        // Whoever names a test that is there has lost none; and nextest and CTest name each in turn.
        let may_have_lost = !options.select.exact || plan.jobs.is_empty();
        let search = lost::Search::start(
            &manifest,
            may_have_lost,
            options.report.deny.contains(&Denied::Lost),
        );

        let is_set_up = exports.is_ok();
        let launcher = Launcher::new(&options.run, launch, exports.unwrap_or_default(), host);
        let mut supervisor =
            Supervisor::new(&manifest, &plan, &options.run, machine, launcher, &mut reports);
        if !is_set_up {
            supervisor.fail_all(&Outcome::failed(Failure::Harness, "the run's set-up failed"));
        }
        if let Err(error) = supervisor.run(&signals, &mut hooks, &mut orphans) {
            reports.fail([format!("the supervisor failed: {error}")]);
        }

        reports.fail(hooks.tear_down(&signals));
        orphans.sweep();
        match search.finish() {
            Findings::Warnings(lost) => lost.iter().for_each(|test| reports.warn(test)),
            Findings::Errors(lost) => reports.fail(lost),
        }
        Ok(match reports.end(start.elapsed()).passed() {
            true if options.ctest.is_entry && !entry.has_passed() => ctest::SKIP_CODE,
            true => SUCCESS,
            false => FAILURE,
        })
    }
}

fn signals_to_catch(options: &RunOptions) -> Catch {
    match options.isolation {
        _ if matches!(options.single, Some(Single::Debugger | Single::Child)) => Catch::Nothing,
        Isolation::None => Catch::Stops,
        Isolation::Worker | Isolation::Process => Catch::All,
    }
}
