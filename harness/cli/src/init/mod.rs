//! `cargo hwtest init`: gives packages the two dependencies, and proves that no test is lost by it.

mod edits;
mod lists;
mod manifests;
mod rustdoc;
mod static_locks;
mod targets;

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

use cargo_metadata::{Metadata, MetadataCommand, Package};

use self::edits::Edits;
use self::lists::Lists;
use self::targets::{Harness, Target};
use crate::origin::Origin;
use hwtest_engine::text::count;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Move every package of the workspace
    #[arg(long)]
    workspace: bool,
    /// Change nothing, and fail if a test target is not on hwtest
    #[arg(long)]
    check: bool,
    /// Say what would change, and change nothing
    #[arg(long, conflicts_with = "check")]
    dry_run: bool,
    /// The manifest, if not the nearest
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// Depend on the hwtest in this checkout, not on the one that this command was installed from
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Depend on the hwtest in this git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Compare the tests with these features on
    #[arg(long, short = 'F', value_name = "FEATURES", value_delimiter = ',')]
    features: Vec<String>,
    /// Compare the tests with all features on
    #[arg(long)]
    all_features: bool,
    /// Leave the supervisor out of the test binaries, for quicker builds; they then need this command installed
    #[arg(long)]
    thin: bool,
    /// Add no script around rustdoc; doctests then refuse hwtest's flags
    #[arg(long)]
    keep_rustdoc: bool,
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Says whether all went well.
pub(super) fn init(options: &Options, out: &mut impl Write) -> Result<bool> {
    let metadata = metadata(options)?;
    let packages = packages(&metadata, options)?;
    let targets =
        packages.iter().map(|package| targets::of(package)).collect::<Result<Vec<_>>>()?.concat();
    if options.check {
        return check(&targets, out);
    }
    for target in targets.iter().filter(|target| target.harness == Harness::Other) {
        writeln!(out, "not moved: {target}: it has a harness of its own")?;
    }
    let origin = Origin::of(options.path.as_deref(), options.git.as_deref())?;
    let mut edits = Edits::plan(&metadata, &packages, &origin, options.thin)?;
    let mut doctest_note = None;
    // The stand-in is in the way of other members' doctests too.
    if metadata.packages.iter().flat_map(|package| &package.targets).any(|target| target.doctest) {
        let (more, note) = rustdoc::plan(metadata.workspace_root.as_ref(), !options.keep_rustdoc)?;
        edits.all.extend(more);
        doctest_note = Some(note);
    }
    // A target that is on hwtest may use a feature that a thin build lacks.
    let moves = |it: &&Target| {
        it.harness == Harness::Libtest || (options.thin && it.harness == Harness::Hwtest)
    };
    let moving = Vec::from_iter(targets.iter().filter(moves));
    if options.dry_run {
        moving.iter().try_for_each(|target| writeln!(out, "would move: {target}"))?;
        edits.files().try_for_each(|file| writeln!(out, "would change: {}", file.display()))?;
        writeln!(
            out,
            "note: static locks, which only a build shows, would also go into hwtest.toml"
        )?;
        return Ok(true);
    }
    let on_hwtest = Vec::from_iter(targets.iter().filter(|it| it.harness != Harness::Other));
    let static_locks = || static_locks::plan(&on_hwtest, metadata.workspace_root.as_ref(), options);
    if edits.files().next().is_none() {
        edits.add(static_locks()?)?;
        edits.files().try_for_each(|file| writeln!(out, "changed: {}", file.display()))?;
        if edits.files().next().is_none() {
            writeln!(out, "nothing to change")?;
        }
        return Ok(true);
    }
    let compared = Lists::take(&moving, options, "before the move").and_then(|before| {
        edits.apply()?;
        let comparison = before.compare(&Lists::take(&moving, options, "on hwtest")?)?;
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

/// Those that `cargo test` would take.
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

fn check(targets: &[Target], out: &mut impl Write) -> Result<bool> {
    let others = Vec::from_iter(targets.iter().filter(|target| target.harness != Harness::Hwtest));
    for target in &others {
        let why = match target.harness {
            Harness::Libtest => "its package lacks the dev-dependency hwtest-libtest",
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
