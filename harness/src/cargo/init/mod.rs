//! `cargo hwtest init`: moves a package's test targets to hwtest, and keeps its files' formatting.

mod root;

use std::error::Error;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, value};

use self::root::Root;
use crate::{json, lost};

/// For the end of a crate's root, where it moves no line, and still holds for all of the crate.
const LINES: [&str; 2] = ["#[macro_use]\nextern crate hwtest;", "hwtest::main!();"];

#[derive(clap::Args)]
pub(super) struct Options {
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The package's manifest
    #[arg(long, value_name = "PATH", default_value = "Cargo.toml")]
    manifest_path: PathBuf,
    /// Depend on the hwtest in this directory, not on the registry's
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Depend on the hwtest in this git repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
    src_path: PathBuf,
    test: bool,
    doctest: bool,
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(super) fn init(options: &Options, out: &mut impl Write) -> Result<()> {
    let original = read(&options.manifest_path)?;
    let mut manifest: DocumentMut = original.parse()?;
    let mut edits = Vec::new();
    for target in targets(&options.manifest_path)?.iter().filter(|target| target.test) {
        let (kind, name, source) = (&target.kind[0], &target.name, read(&target.src_path)?);
        let mut changed = manifest.clone();
        match move_target(target, &source, table_of(&mut changed, target)?) {
            Move::Blocked(obstacle) => {
                writeln!(out, "not moved: {kind} {name}: {obstacle}")?;
                continue;
            }
            Move::Needless => {}
            Move::Made { source } => {
                let verb = if options.dry_run { "would move" } else { "moved" };
                writeln!(out, "{verb}: {kind} {name}")?;
                edits.push((target.src_path.clone(), source));
                manifest = changed;
            }
        }
        left_behind(target).iter().try_for_each(|what| writeln!(out, "not moved: {what}"))?;
    }
    add_dependency(&mut manifest, options)?;
    edits.push((options.manifest_path.clone(), like(&original, &manifest.to_string())));
    for (path, text) in edits.iter().filter(|_| !options.dry_run) {
        fs::write(path, text)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}

enum Move {
    Made { source: String },
    Needless,
    Blocked(&'static str),
}

/// `source` is the target's root file, and `table` its part of the manifest.
fn move_target(target: &Target, source: &str, table: &mut Table) -> Move {
    let is_test = target.kind[0] == "test";
    let root = Root::of(source);
    let has_harness = table.get("harness").and_then(Item::as_bool) != Some(false);
    let features = root.required_features().filter(|features| is_test || features.is_empty());
    match (root.has_our_main, has_harness) {
        (true, false) => return Move::Needless,
        (false, false) => return Move::Blocked("it has a harness of its own"),
        (false, true) if root.has_own_main => {
            return Move::Blocked(
                "its `main` needs `#[cfg(not(test))]`; add that, and run this again",
            );
        }
        (false, true) if features.is_none() => {
            return Move::Blocked("its `#![cfg]` would remove `main`; put the tests in a module");
        }
        (_, true) => {}
    }
    table.insert("harness", value(false));
    // Where the crate is configured out it has no `main`, so cargo must not build it.
    if let Some(features) = features.filter(|features| !features.is_empty()) {
        table.entry("required-features").or_insert(value(Array::from_iter(features)));
    }
    let gate = if is_test { "" } else { "#[cfg(test)]\n" };
    let lines: String = LINES.iter().map(|line| format!("\n{gate}{line}")).collect();
    let gap = if source.is_empty() || source.ends_with('\n') { "" } else { "\n" };
    let added = if root.has_our_main { String::new() } else { format!("{gap}{lines}\n") };
    Move::Made { source: source.to_owned() + &like(source, &added) }
}

/// The tests of a target that has moved which hwtest will not run.
fn left_behind(target: &Target) -> Vec<String> {
    let build = lost::Build { includes: &|_| true, has_macro_use: true };
    let mut left = Vec::new();
    for (file, text) in sources(target) {
        left.extend(lost::suspects(&text, &build).iter().map(|test| test.warning(&file)));
    }
    let doctests = format!(
        "the doctests of {}; they refuse hwtest's flags, so use its variables",
        target.name
    );
    left.extend(target.doctest.then_some(doctests));
    left
}

/// The target's root, and where that has a directory to itself, the files beside and below it.
fn sources(target: &Target) -> Vec<(PathBuf, String)> {
    let has_directory = target.src_path.ends_with("lib.rs") || target.src_path.ends_with("main.rs");
    let start = target.src_path.parent().filter(|_| has_directory).unwrap_or(&target.src_path);
    let (mut unvisited, mut files) = (vec![start.to_owned()], Vec::new());
    while let Some(path) = unvisited.pop() {
        if path.extension().is_some_and(|end| end == "rs") {
            files.extend(fs::read_to_string(&path).map(|text| (path, text)));
        } else if !path.is_symlink() {
            unvisited.extend(
                fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
    files.sort();
    files
}

/// `text` with the line ends of `model`.
fn like(model: &str, text: &str) -> String {
    if model.contains("\r\n") {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}

fn targets(manifest: &Path) -> Result<Vec<Target>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["metadata", "--no-deps", "--format-version=1", "--manifest-path"]).arg(manifest);
    let output = cargo.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("cargo cannot read {}", manifest.display()).into());
    }
    let manifest = manifest.canonicalize()?;
    let mut packages =
        json::parse::<Metadata>(str::from_utf8(&output.stdout)?)?.packages.into_iter();
    let package =
        packages.find(|package| package.manifest_path.canonicalize().is_ok_and(|p| p == manifest));
    Ok(package
        .ok_or("this manifest has no package; run the command for each member of the workspace")?
        .targets)
}

/// The target's table in the manifest, made if cargo found the target by itself.
fn table_of<'a>(manifest: &'a mut DocumentMut, target: &Target) -> Result<&'a mut Table> {
    let kind = target.kind[0].as_str();
    let name = &target.name;
    let inline = || {
        Box::from(format!(
            "the {kind} {name} is declared inline in the manifest; give it a table of its own"
        ))
    };
    if !["test", "bin", "example", "bench"].contains(&kind) {
        return manifest
            .entry("lib")
            .or_insert(Table::new().into())
            .as_table_mut()
            .ok_or_else(inline);
    }
    let tables = manifest.entry(kind).or_insert(ArrayOfTables::new().into());
    let tables = tables.as_array_of_tables_mut().ok_or_else(inline)?;
    let is_it = |table: &Table| table.get("name").and_then(Item::as_str) == Some(&target.name);
    if !tables.iter().any(is_it) {
        tables.push(Table::from_iter([("name", &target.name)]));
    }
    tables.iter_mut().find(|table| is_it(table)).ok_or_else(inline)
}

fn add_dependency(manifest: &mut DocumentMut, options: &Options) -> Result<()> {
    let source = match (&options.path, &options.git) {
        (Some(path), _) => value(InlineTable::from_iter([(
            "path",
            &*std::path::absolute(path)?.to_string_lossy(),
        )])),
        (None, Some(url)) => value(InlineTable::from_iter([("git", url)])),
        (None, None) => value(env!("CARGO_PKG_VERSION")),
    };
    let dependencies = manifest.entry("dev-dependencies").or_insert(Table::new().into());
    dependencies
        .as_table_like_mut()
        .ok_or("`dev-dependencies` is not a table")?
        .entry("hwtest")
        .or_insert(source);
    Ok(())
}
