//! `cargo hwtest run`: all test binaries of a workspace under one supervisor.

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

use self::build::Build;
use self::identify::{Target, identify};
use hwtest_engine::interop;
use hwtest_engine::model::{Binary, INTERRUPTED};
use hwtest_engine::options::{self, Action, Sources};
use hwtest_engine::run::{Code, Run, reported};
use hwtest_engine::supervise::Suite;
use hwtest_runtime::sys::{self, Orphans};

#[derive(clap::Args)]
#[command(override_usage = "cargo hwtest run [CARGO_ARGUMENT]... [-- HWTEST_ARGUMENT...]")]
pub(super) struct Options {
    /// Run this built test binary, without cargo; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "cargo")]
    binary: Vec<PathBuf>,

    /// What `cargo test` takes, such as --workspace, -p NAME, --release or a name filter
    #[arg(value_name = "CARGO_ARGUMENT", allow_hyphen_values = true)]
    cargo: Vec<String>,
}

/// `arguments` are those after the `--`.
pub(super) fn run(options: &Options, mut arguments: Vec<OsString>) -> Code {
    // A mistake should not have to wait for the build.
    options::parse(arguments.clone())?;
    end_on_signals()?;
    let targets = if options.binary.is_empty() {
        match build::build(&options.cargo)? {
            Build::Ended(code) => return Ok(code),
            Build::Done(built) => {
                arguments.splice(..0, built.filter.map(OsString::from));
                built.targets
            }
        }
    } else {
        options.binary.iter().map(|path| Target::given(path)).collect::<Result<_, _>>()?
    };
    let is_whole = || options.binary.is_empty() && extent::is_whole_workspace(&options.cargo);
    perform(targets, arguments, is_whole)
}

/// Until a supervisor takes the signals over, one ends this process and all that it has started.
pub(super) fn end_on_signals() -> std::io::Result<()> {
    sys::kill_descendants_on_stop(|signal| {
        sys::exit_at_once(reported(Err(format!("{INTERRUPTED} {signal}").into())))
    })
}

/// `is_whole_workspace` says whether the targets are all that their workspace has.
pub(super) fn perform(
    targets: Vec<Target>,
    arguments: Vec<OsString>,
    is_whole_workspace: impl FnOnce() -> bool,
) -> Code {
    // `[env]` in cargo's configuration may have settings for the harness. libtest's stay each package's own.
    let is_the_runs = |&(name, value): &(&str, Option<&str>)| {
        let is_shared = || targets.iter().all(|target| target.env.lookup(name).as_deref() == value);
        name.starts_with("HWTEST_") || (name.starts_with("RUST_TEST_") && is_shared())
    };
    let variables =
        Vec::from_iter(targets.iter().take(1).flat_map(|it| it.env.iter()).filter(is_the_runs));
    sys::change_environment(variables);

    let (flags, variables) = options::parse(arguments)?;
    let outer = interop::outer(&flags, None)?;
    let sources = Sources::new(flags, variables, outer)?
        .for_targets(targets.iter().map(|target| &target.env))?;
    let mut options = sources.of_run(None)?;
    let orphans = Orphans::adopt();
    let has_runner = |target: &Target| target.root.is_some() && !target.words.is_empty();
    if matches!(options.action, Action::CtestExport(_)) && targets.iter().any(has_runner) {
        eprintln!(
            "warning: CTest will start the binaries without cargo's runner; `--wrap` is exported"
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

/// Keeps the order.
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

/// `--binary` may be given two copies of one target, or targets away from the package that tells them apart.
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
