//! The entry point of a test binary under Miri, on wasm, and on other systems that cannot have a
//! supervisor. libtest-mimic runs the tests in this process, one at a time. A test that needs more
//! than that is skipped.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use libtest_mimic::{Arguments, Completion, Trial};

use crate::environment::setting;
use crate::model::code::{FAILURE, SUCCESS};
use crate::model::{
    BinaryId, CLASS_FLAG, Cases, Class, Fact, Failure, Instance, JobId, Outcome, Scale, Seed,
    Stage, Target, expand, spell_out_classes,
};
use crate::program::Build;
use crate::protocol::host::{Greeting, Host, Query};
use crate::protocol::meaning::{by_should_panic, of_body};
use crate::protocol::{Account, Briefing, Call, Inbox, Reply, Report, RunOn, Ticket};
use crate::registry;
use crate::worker::{self, Link, Runner, context};

const IS_WASM: bool = cfg!(target_family = "wasm");

/// Stubs for `supervised/installed.rs`, so that callers compile. Nothing calls them.
pub mod installed {
    use super::{FAILURE, Fact, Greeting, Host, Query};

    pub fn supervise(_: &'static dyn Host, _: Greeting) -> u8 {
        FAILURE
    }

    pub fn answer(_: &'static dyn Host, _: Query) -> Result<Option<Fact>, String> {
        Ok(None)
    }
}

/// Runs the tests, and returns the exit code.
pub fn main(
    target: Target,
    arguments: Vec<OsString>,
    _supervise: fn(&'static dyn Host, Greeting) -> u8,
) -> u8 {
    run(target, arguments).inspect_err(|error| eprintln!("error: {error}")).unwrap_or(FAILURE)
}

/// Skips the running test, since only a supervisor can evaluate facts.
#[track_caller]
pub fn fact(
    name: &str,
    _answer: fn(&'static dyn Host, Query) -> Result<Option<Fact>, String>,
) -> Result<Option<Fact>, String> {
    context::skip(no_supervisor_reason(&format!("the fact `{name}`")))
}

/// Skips the running test, since tests cannot start processes here.
#[track_caller]
pub fn require_processes() {
    context::skip(no_supervisor_reason("a process"))
}

/// Returns the skip reason for a test that needs something only a supervisor provides.
fn no_supervisor_reason(need: &str) -> String {
    format!("needs {need}, and hwtest has no supervisor on this system")
}

fn run(target: Target, arguments: Vec<OsString>) -> Result<u8, String> {
    let (options, words) = OwnOptions::take_from(arguments)?;
    let arguments = Arguments::from_iter(words);
    let mut manifest = registry::manifest(target, Build::default());
    for (index, test) in manifest.tests.iter_mut().enumerate() {
        if let Cases::Unlisted = test.cases {
            test.cases = worker::cases(index.into());
        }
    }
    let (mut instances, _) = expand::cases((BinaryId(0), &Arc::default()), &manifest, None);
    expand::multiply(&mut instances);
    instances.iter_mut().for_each(|instance| instance.run_seed = options.seed);
    instances.sort_by(|a, b| a.name().cmp(b.name()));
    // We do the filtering, because libtest-mimic takes only one filter and knows no classes or
    // instances. For its count of filtered tests, it gets a nameless trial for each instance that
    // is left out, and a `--skip` that matches exactly those.
    let left_out = instances.extract_if(.., |it| !options.contains(it, &arguments));
    let mut trials =
        Vec::from_iter(left_out.map(|_| Trial::test("", || Err("it is left out".into()))));
    let arguments =
        Arguments { test_threads: Some(1), exact: true, skip: vec![String::new()], ..arguments };

    let has_hooks = !arguments.list && !instances.is_empty();
    let hooks = |stage, count| {
        (0..if has_hooks { count } else { 0 }).map(move |at| {
            worker::run_hook(stage, at)
                .map_err(|cause| format!("the run's {stage} failed: {cause}"))
        })
    };
    let set_up = hooks(Stage::Setup, manifest.setups.len()).collect::<Result<Vec<_>, _>>();
    let passed = set_up.map(|exports| {
        let has_exports = exports.iter().any(|it| !it.is_empty());
        trials.extend(
            instances.into_iter().enumerate().map(|(job, it)| trial(job.into(), it, has_exports)),
        );
        !libtest_mimic::run(&arguments, trials).has_failed()
    });
    let torn_down = Vec::from_iter(hooks(Stage::Teardown, manifest.teardowns.len()).rev());
    let code = if passed? { SUCCESS } else { FAILURE };
    torn_down.into_iter().try_for_each(|result| result.map(drop)).map(|()| code)
}

/// The command-line options that we handle ourselves instead of passing them to libtest-mimic.
struct OwnOptions {
    classes: Vec<Class>,
    filters: Vec<String>,
    seed: u64,
}

impl OwnOptions {
    /// Parses our options, and also returns the arguments that are left for libtest-mimic.
    fn take_from(arguments: Vec<OsString>) -> Result<(Self, Vec<String>), String> {
        const WITH_VALUE: [&str; 6] =
            ["--color", "--format", "--logfile", "--skip", "--test-threads", "-Z"];
        let mut words =
            spell_out_classes(arguments).into_iter().map(|it| it.to_string_lossy().into_owned());
        let (mut lists, mut filters, mut others) =
            (Vec::new(), Vec::new(), Vec::from_iter(words.next()));
        let mut seed = setting("HWTEST_SEED");
        while let Some(word) = words.next() {
            match word.split_once('=').unwrap_or((&word, "")) {
                (CLASS_FLAG, "") => lists.push(words.next().unwrap_or_default()),
                (CLASS_FLAG, list) => lists.push(list.to_owned()),
                ("--seed", "") => seed = Some(words.next().unwrap_or_default()),
                ("--seed", value) => seed = Some(value.to_owned()),
                ("--", _) => filters.extend(words.by_ref()),
                _ if !word.starts_with('-') => filters.push(word),
                _ => {
                    let value = WITH_VALUE.contains(&&*word).then(|| words.next()).flatten();
                    others.extend([word].into_iter().chain(value));
                }
            }
        }
        if lists.is_empty() {
            let variable = setting("HWTEST_HW_CLASSIFICATION").unwrap_or_default();
            lists.extend(variable.split([' ', ',']).filter(|it| !it.is_empty()).map(str::to_owned));
        }
        let class = |name: &str| {
            name.parse().map_err(|error| format!("in {CLASS_FLAG}: `{name}`: {error}"))
        };
        let classes =
            lists.iter().flat_map(|list| list.split(',')).map(class).collect::<Result<_, _>>()?;
        let seed = match seed.as_deref().unwrap_or("0") {
            "random" => RandomState::new().hash_one(()) >> 32,
            text => text
                .parse()
                .map_err(|_| format!("in --seed: `{text}` is not a whole number or `random`"))?,
        };
        Ok((Self { classes, filters, seed }, others))
    }

    fn contains(&self, instance: &Instance, Arguments { exact, skip, .. }: &Arguments) -> bool {
        let matches = |filter: &String| {
            if *exact { instance.is_named(filter) } else { instance.name().contains(filter) }
        };
        (self.classes.is_empty() || self.classes.contains(&instance.spec.class))
            && (self.filters.is_empty() || self.filters.iter().any(matches))
            && !skip.iter().any(matches)
    }
}

/// Describes something that the instance needs and only a supervisor could provide, if anything.
fn need(instance: &Instance, has_exports: bool) -> Option<&'static str> {
    let spec = &instance.spec;
    let varies = instance.variant.as_ref().is_some_and(|it| !it.changes.is_empty());
    let has_ranks = spec.mpi.as_ref().is_some_and(|mpi| !mpi.optional);
    // An expected failure may be a crash. Under `panic=abort`, an expected panic is one too.
    let may_abort = spec.should_panic.is_some() && registry::panics_abort();
    let has = |names: &[&str]| spec.attributes().any(|it| names.contains(&it.name()));
    let needs = [
        (spec.gpu.is_some(), "a GPU"),
        (varies || has_exports || has(&["env"]), "variables of its own"),
        (has_ranks || may_abort || has(&["isolated", "xfail", "wrap"]), "a process of its own"),
        (has(&["requires"]), "its requirements checked"),
        (!spec.depends_on.is_empty() || instance.is_agreement(), "its dependencies run first"),
    ];
    needs.into_iter().find_map(|(is_needed, need)| is_needed.then_some(need))
}

fn trial(job: JobId, instance: Instance, has_exports: bool) -> Trial {
    let (name, is_ignored) = (instance.name().to_owned(), instance.is_ignored());
    let run = move || {
        let unable =
            || need(&instance, has_exports).map(|need| Outcome::unable(no_supervisor_reason(need)));
        let settled = instance.settled.as_deref().cloned().or_else(unable);
        let attempted = || {
            let account = attempt(job, &instance);
            let outcome = outcome(&account, &instance);
            if outcome.is_failure() && account.has_asked_for_seed {
                eprintln!("seed: {}", Seed::new(instance.run_seed, instance.case_name()));
            }
            outcome
        };
        match settled.unwrap_or_else(attempted) {
            Outcome::Passed | Outcome::Xfailed { .. } => Ok(Completion::Completed),
            Outcome::Skipped { reason, .. } => Ok(Completion::Ignored { reason }),
            Outcome::Failed { note, .. } => Err(note.unwrap_or("the test failed".into()).into()),
        }
    };
    Trial::ignorable_test(name, run).with_ignored_flag(is_ignored)
}

/// Runs the instance as a worker would.
fn attempt(job: JobId, instance: &Instance) -> Account {
    let (link, ticket) = (Link::to_nobody(), Ticket::new(job));
    let temp_dir =
        if IS_WASM { Some("/tmp".into()) } else { std::env::temp_dir().to_str().map(Into::into) };
    let briefing = Briefing {
        temp_dir,
        salt: RandomState::new().hash_one(job),
        scale: Some(Scale(1.0)),
        ..Briefing::default()
    };
    let directories = briefing.directories(instance.name(), ticket);
    Runner::new(Arc::clone(&link), briefing).run(Call {
        ticket,
        test: instance.test,
        name: instance.id.name.clone(),
        base_length: instance.base_length,
        case_length: instance.case_length,
        case: instance.case.clone(),
        check_lists: false,
        run_on: if IS_WASM { RunOn::MainThread } else { RunOn::OwnThread },
        inputs: Vec::new(),
        run_seed: instance.run_seed,
        tolerance_scale: 1.0,
        siblings: Vec::new(),
    });
    let (frames, mut inbox, mut account) =
        (link.take_replies(), Inbox::default(), Account::default());
    let mut frames = frames.as_slice();
    while let Ok(Some(Reply::Test(_, report))) = inbox.wait(&mut frames) {
        // Miri forbids file system access by default, so clean up only after a test that used
        // files.
        if let (Report::Done(done), Some(made)) = (&report, &directories)
            && done.has_files
        {
            let _ = [&made.test, &made.scratch].map(std::fs::remove_dir_all);
        }
        account.note(report);
    }
    account
}

/// Decides the outcome as a supervisor would, except that no test can run again here. A result that
/// a leftover thread may have influenced is therefore a failure.
fn outcome(account: &Account, instance: &Instance) -> Outcome {
    let Some(body) = &account.body else {
        return Outcome::failed(Failure::Harness, "no thread could be started for the test");
    };
    let should_panic = instance.spec.should_panic.as_ref().filter(|_| account.has_begun());
    let failed_subtest = account.subtests.iter().find(|(_, it)| of_body(it, |_| None).is_failure());
    match of_body(body, |end| by_should_panic(end, should_panic?, &instance.place)) {
        failure @ Outcome::Failed { .. } => failure,
        _ if failed_subtest.is_some() => Outcome::failed(Failure::Assert, "a subtest failed"),
        _ if body.skip.is_some()
            && (account.was_disturbed || !account.thread_panics.is_empty()) =>
        {
            Outcome::failed(
                Failure::Assert,
                "another thread panicked or skipped; a skip does not excuse that",
            )
        }
        outcome => body
            .skip
            .as_ref()
            .map_or(outcome, |skip| Outcome::unable(skip.reason.clone().unwrap_or_default())),
    }
}
