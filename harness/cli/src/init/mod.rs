//! `cargo hwtest init`: adds hwtest and hwtest-libtest to packages as dev-dependencies, and checks
//! that every target still lists the same tests.

mod edits;
mod features;
mod lists;
mod manifests;
mod rustdoc;
mod static_locks;
mod targets;

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

use cargo_metadata::{Metadata, MetadataCommand, Package};

use self::edits::FileEdits;
use self::lists::TestLists;
use self::targets::{HarnessKind, TestTarget};
use crate::origin::CrateSource;
use hwtest_engine::text::count;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Move every package of the workspace to hwtest
    #[arg(long)]
    workspace: bool,
    /// Change nothing, and exit with code 1 if any test target does not use hwtest
    #[arg(long)]
    check: bool,
    /// Print what would change, without changing anything
    #[arg(long, conflicts_with = "check")]
    dry_run: bool,
    /// Path to Cargo.toml [default: the nearest one]
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// Depend on the hwtest checkout in DIR [default: the source that cargo-hwtest was installed
    /// from]
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Depend on hwtest from this git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Enable these features, separated by commas or spaces, when comparing the lists of tests
    #[arg(long, short = 'F', value_name = "FEATURES")]
    features: Vec<String>,
    /// Enable all features when comparing the lists of tests
    #[arg(long)]
    all_features: bool,
    /// Leave hwtest's supervisor out of the test binaries. They build faster, but then rely on an
    /// installed cargo-hwtest
    #[arg(long)]
    thin: bool,
    /// Do not add the rustdoc wrapper script. Doctests then reject hwtest's flags
    #[arg(long)]
    keep_rustdoc: bool,
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Runs `cargo hwtest init`. Returns `false` if `--check` finds a target that is not on hwtest.
pub(super) fn init(options: &Options, out: &mut impl Write) -> Result<bool> {
    let metadata = metadata(options)?;
    let packages = packages(&metadata, options)?;
    features::check(&options.features, &packages)?;
    let targets =
        packages.iter().map(|package| targets::of(package)).collect::<Result<Vec<_>>>()?.concat();
    if options.check {
        return check(&targets, out);
    }
    for target in targets.iter().filter(|target| target.harness == HarnessKind::Other) {
        writeln!(out, "not moved: {target}: it has a harness of its own")?;
    }
    let origin = CrateSource::of(options.path.as_deref(), options.git.as_deref())?;
    let mut edits = FileEdits::plan(&metadata, &packages, &origin, options.thin)?;
    let mut doctest_note = None;
    // Look at the whole workspace: hwtest-libtest also slows down the doctests of members that are
    // not moved, unless the rustdoc wrapper is installed.
    if metadata.packages.iter().flat_map(|package| &package.targets).any(|target| target.doctest) {
        let (more, note) = rustdoc::plan(metadata.workspace_root.as_ref(), !options.keep_rustdoc)?;
        edits.all.extend(more);
        doctest_note = Some(note);
    }
    // With `--thin`, also compare the targets that are on hwtest already, since they may use a
    // feature that a thin build lacks.
    let moves = |it: &&TestTarget| {
        it.harness == HarnessKind::Libtest || (options.thin && it.harness == HarnessKind::Hwtest)
    };
    let moving = Vec::from_iter(targets.iter().filter(moves));
    if options.dry_run {
        moving.iter().try_for_each(|target| writeln!(out, "would move: {target}"))?;
        edits.files().try_for_each(|file| writeln!(out, "would change: {}", file.display()))?;
        writeln!(
            out,
            "note: hwtest.toml may also change, to list tests that use static locks; finding them needs a build"
        )?;
        return Ok(true);
    }
    let on_hwtest = Vec::from_iter(targets.iter().filter(|it| it.harness != HarnessKind::Other));
    let static_locks = || static_locks::plan(&on_hwtest, metadata.workspace_root.as_ref(), options);
    if edits.files().next().is_none() {
        edits.add(static_locks()?)?;
        edits.files().try_for_each(|file| writeln!(out, "changed: {}", file.display()))?;
        if edits.files().next().is_none() {
            writeln!(out, "nothing to change")?;
        }
        return Ok(true);
    }
    let compared = TestLists::take(&moving, options, "before the move").and_then(|before| {
        edits.apply()?;
        let comparison = before.compare(&TestLists::take(&moving, options, "on hwtest")?)?;
        edits.add(static_locks()?).map(|()| comparison)
    });
    let comparison = compared.or_else(|error| {
        edits.undo().and(Err(format!("{error}\nThe files are as they were.").into()))
    })?;
    for (target, tests) in moving.iter().zip(&comparison.by_target) {
        match tests {
            Some(tests) => writeln!(out, "moved: {target} ({})", count(*tests, "test"))?,
            None => {
                writeln!(out, "moved: {target} (not compared: it needs features that are off)")?
            }
        }
    }
    edits.files().try_for_each(|file| writeln!(out, "changed: {}", file.display()))?;
    if comparison.has_benchmarks
        || packages.iter().any(|package| targets::has_libtest_bench(package))
    {
        writeln!(out, "note: `cargo bench` now runs each `#[bench]` once, and measures nothing")?;
    }
    let mut dependencies = packages.iter().flat_map(|package| &package.dependencies);
    if dependencies.any(|it| it.name == "serial_test" && !manifests::is_replaceable(it)) {
        writeln!(
            out,
            "note: serial_test's locks do not hold between workers; make it a dev-dependency under its own name, and run `init` again"
        )?;
    }
    doctest_note.iter().try_for_each(|note| writeln!(out, "note: {note}"))?;
    writeln!(out, "{} before, {} after", count(comparison.before, "test"), comparison.after)?;
    Ok(true)
}

fn metadata(options: &Options) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    options.manifest_path.iter().for_each(|path| _ = command.manifest_path(path));
    Ok(command.no_deps().exec()?)
}

/// Returns the packages to move: all members under `--workspace`, or else the package of the given
/// or nearest manifest.
fn packages<'a>(metadata: &'a Metadata, options: &Options) -> Result<Vec<&'a Package>> {
    if options.workspace {
        return Ok(metadata.workspace_packages());
    }
    let start = options.manifest_path.as_deref().unwrap_or(".".as_ref()).canonicalize()?;
    let nearest =
        start.ancestors().map(|directory| directory.join("Cargo.toml")).find(|file| file.exists());
    let is_it = |package: &&Package| package.manifest_path.canonicalize().ok() == nearest;
    let package = metadata.packages.iter().find(is_it);
    Ok(vec![
        package.ok_or("this manifest has no package; add `--workspace` to move all its members")?,
    ])
}

/// Implements `--check`: prints the targets that are not on hwtest, and returns whether all are.
fn check(targets: &[TestTarget], out: &mut impl Write) -> Result<bool> {
    let others =
        Vec::from_iter(targets.iter().filter(|target| target.harness != HarnessKind::Hwtest));
    for target in &others {
        let why = match target.harness {
            HarnessKind::Libtest => "its package lacks the dev-dependency hwtest-libtest",
            _ => "it has a harness of its own",
        };
        writeln!(out, "not on hwtest: {target}: {why}")?;
    }
    writeln!(
        out,
        "{} of {} on hwtest",
        targets.len() - others.len(),
        count(targets.len(), "test target")
    )?;
    Ok(others.is_empty())
}
