//! `cargo hwtest run`: runs all test binaries of a workspace under one supervisor.

pub(super) mod build;
pub(super) mod cargo_config;
pub(super) mod extent;
pub(super) mod identify;
pub(super) mod proxy;
pub(super) mod record;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use self::build::BuildOutcome;
use self::identify::{RunTarget, identify};
use hwtest_engine::interop;
use hwtest_engine::model::{Binary, INTERRUPTED};
use hwtest_engine::options::{self, Action, OptionSources};
use hwtest_engine::run::{ExitResult, Run, into_exit_code};
use hwtest_engine::supervise::Suite;
use hwtest_runtime::sys::{self, Orphans};

#[derive(clap::Args)]
#[command(override_usage = "cargo hwtest run [CARGO_ARGUMENT]... [-- HWTEST_ARGUMENT...]")]
pub(super) struct Options {
    /// Run this prebuilt test binary, without calling cargo. May be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "cargo")]
    binary: Vec<PathBuf>,

    /// Arguments for `cargo test`, such as --workspace, -p NAME, --release or a test name filter
    #[arg(value_name = "CARGO_ARGUMENT", allow_hyphen_values = true)]
    cargo: Vec<String>,
}

/// Runs `cargo hwtest run`. `arguments` are hwtest's arguments, from after the `--`.
pub(super) fn run(options: &Options, mut arguments: Vec<OsString>) -> ExitResult {
    // Check the arguments first, so that a typo is reported without waiting for the build.
    options::parse(arguments.clone())?;
    refuse_misplaced_flag(&options.cargo)?;
    end_on_signals()?;
    let targets = if options.binary.is_empty() {
        match build::build(&options.cargo)? {
            BuildOutcome::Ended(code) => return Ok(code),
            BuildOutcome::Done(built) => {
                arguments.splice(..0, built.filter.map(OsString::from));
                built.targets
            }
        }
    } else {
        options.binary.iter().map(|path| RunTarget::given(path)).collect::<Result<_, _>>()?
    };
    let is_whole = || options.binary.is_empty() && extent::is_whole_workspace(&options.cargo);
    perform(targets, arguments, is_whole)
}

/// Refuses a flag of hwtest's among cargo's arguments, since cargo's error would not say where it
/// belongs.
fn refuse_misplaced_flag(cargo_arguments: &[String]) -> Result<(), String> {
    let is_given = |flag: &str| cargo_arguments.iter().any(|it| it.split('=').next() == Some(flag));
    let refused = options::refused_by_libtest().into_iter();
    let mut ours = refused.filter(|it| !it.is_unstable).map(|it| it.flag);
    // Cargo has a `--config` and a `--timings` of its own.
    match ours.find(|flag| !["--config", "--timings"].contains(&&**flag) && is_given(flag)) {
        Some(flag) => Err(format!("`{flag}` is a flag of hwtest, not of cargo; put it after `--`")),
        None => Ok(()),
    }
}

/// Makes a signal such as Ctrl-C end this process and all its descendants, until the supervisor
/// installs its own handlers.
pub(super) fn end_on_signals() -> std::io::Result<()> {
    sys::kill_descendants_on_stop(|signal| {
        sys::exit_at_once(into_exit_code(Err(format!("{INTERRUPTED} {signal}").into())))
    })
}

/// Lists the tests of `targets` and runs them under one supervisor. `is_whole_workspace` says
/// whether these are all the targets of their workspace.
pub(super) fn perform(
    targets: Vec<RunTarget>,
    arguments: Vec<OsString>,
    is_whole_workspace: impl FnOnce() -> bool,
) -> ExitResult {
    // `[env]` in cargo's configuration may have settings for the harness, so apply those to this
    // process. A `RUST_TEST_*` variable counts for the whole run only if all targets agree on it.
    let applies_to_whole_run = |&(name, value): &(&str, Option<&str>)| {
        let is_shared = || targets.iter().all(|target| target.env.lookup(name).as_deref() == value);
        name.starts_with("HWTEST_") || (name.starts_with("RUST_TEST_") && is_shared())
    };
    let variables = Vec::from_iter(
        targets.iter().take(1).flat_map(|it| it.env.iter()).filter(applies_to_whole_run),
    );
    sys::change_environment(variables);

    let (flags, variables) = options::parse(arguments)?;
    let outer = interop::outer(&flags, None)?;
    let sources = OptionSources::new(flags, variables, outer)?
        .for_targets(targets.iter().map(|target| &target.env))?;
    let mut options = sources.of_run(None)?;
    let orphans = Orphans::adopt();
    let has_runner = |target: &RunTarget| target.root.is_some() && !target.words.is_empty();
    if matches!(options.action, Action::CtestExport(_)) && targets.iter().any(has_runner) {
        eprintln!(
            "warning: CTest will start the binaries without cargo's runner; to export a runner, pass it with `--wrap`"
        );
    }

    let identified = in_parallel(targets, |target| {
        let scale = sources.of_binary(&target.binary, &target.env)?.limits.scale;
        Ok::<_, options::Error>(
            identify(&target, scale, &sources, &options)
                .map_err(|error| (target.binary.id.clone(), error.to_string()))
                .map(|manifest| (target, manifest)),
        )
    });
    let (mut described, mut broken) = (Vec::new(), Vec::new());
    for result in identified {
        result?.map_or_else(|it| broken.push(it), |it| described.push(it));
    }
    make_distinct(described.iter_mut().map(|(_, manifest)| &mut manifest.binary));

    let suites = in_parallel(described, |(target, manifest)| {
        let own = sources.of_binary(&manifest.binary, &target.env)?;
        let launch = target.launch(&manifest, &own, &sources, &options)?;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Suite::new(
            manifest, own, launch, &options,
        ))
    });
    let suites =
        suites.into_iter().collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let configs = Vec::from_iter(suites.iter().map(|suite| &*suite.options.config));
    sources.apply_tiers(&configs, &mut options)?;
    options.select.has_all_targets =
        configs.iter().any(|it| it.has_entries()) && is_whole_workspace();
    Run { suites: suites.into(), broken, options: &options, orphans, hosted: None }.perform()
}

/// Maps `items` through `work` on a thread per CPU, and returns the results in the same order.
pub(super) fn in_parallel<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let items = Mutex::new(items.into_iter().enumerate());
    let next = || items.lock().ok()?.next();
    let drain =
        || Vec::from_iter(std::iter::from_fn(next).map(|(position, item)| (position, work(item))));
    let mut done: Vec<_> = thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(drain)));
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("the work does not panic"))
            .collect()
    });
    done.sort_unstable_by_key(|&(position, _)| position);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Makes the binaries' ids unique by adding a suffix such as `/bin`. Ids can clash under
/// `--binary`: with two copies of one target, or with binaries moved away from the Cargo.toml that
/// tells them apart.
fn make_distinct<'a>(binaries: impl Iterator<Item = &'a mut Binary>) {
    let kind = |binary: &Binary| {
        binary.selector.first().map_or("copy", |flag| flag.trim_start_matches('-')).to_owned()
    };
    let mut binaries = Vec::from_iter(binaries);
    binaries.sort_by_key(|binary| kind(binary) != "test");
    let mut taken = HashSet::new();
    for binary in binaries {
        let (id, kind) = (binary.id.clone(), kind(binary));
        let mut others =
            std::iter::once(format!("{id}/{kind}")).chain((2..).map(|n| format!("{id}/{kind}{n}")));
        while !taken.insert(binary.id.clone()) {
            binary.id = others.next().expect("the numbers do not end").into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binaries_of_one_name_get_distinct_ids_and_a_test_keeps_its_own() {
        let binary = |flag: &str| Binary {
            id: "p::x".into(),
            selector: vec![flag.into()],
            ..Binary::default()
        };
        let mut binaries = ["--bin", "--test", "--bin", "--example"].map(binary);
        make_distinct(binaries.iter_mut());
        assert_eq!(
            binaries.map(|it| it.id.to_string()),
            ["p::x/bin", "p::x", "p::x/bin2", "p::x/example"]
        );
    }
}
