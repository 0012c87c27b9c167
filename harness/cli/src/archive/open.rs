//! The main function of an archive's `run`: verifies the archive's files, and then runs its targets
//! with the code of `cargo hwtest run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Result;
use super::folder::{RUN_PROGRAM, TOOLCHAIN_DIRECTORY};
use super::index::{self, ArchiveIndex, ArchivePath, ArchivedTarget, Fingerprint};
use super::variables::LIBRARY_PATH;
use crate::run::identify::RunTarget;
use crate::run::{end_on_signals, in_parallel, perform};
use hwtest_engine::model::{Archived, Binary, Foreign, TargetKind, TestSource};
use hwtest_engine::options;
use hwtest_engine::run::ExitResult;
use hwtest_engine::text::{count, some_of};
use hwtest_runtime::environment::Changes;
use hwtest_runtime::program::{self, Program};

/// Returns the archive's directory if this program is an archive's `run`, going by its file name.
pub(crate) fn enclosing_archive() -> Option<PathBuf> {
    let path =
        program::path().ok().filter(|path| path.file_stem().is_some_and(|it| it == RUN_PROGRAM))?;
    Some(path.parent()?.into())
}

/// Runs the tests in `archive`. `arguments` are hwtest's flags and name filters.
pub(crate) fn run(archive: &Path, mut arguments: Vec<OsString>) -> ExitResult {
    // Drop a leading `--`, as typed after `cargo hwtest run`. Otherwise every flag would be taken
    // for a name filter, and no test would run.
    if arguments.first().is_some_and(|first| first == "--") {
        arguments.remove(0);
    }
    let (flags, _) = options::parse(arguments.clone())?;
    if flags.ctest_export.is_some() {
        return Err("CTest would start the tests without the archive's variables, so an archive has no `--ctest-export`".into());
    }
    end_on_signals()?;
    let index = ArchiveIndex::read(archive)
        .map_err(|error| format!("cannot read {}: {error}", archive.join(index::NAME).display()))?;
    check_files(&index, archive)?;
    check_builders_programs(&index)?;
    index.notes().for_each(|note| eprintln!("note: {note}"));

    let ArchiveIndex { targets, filter, is_whole_workspace, .. } = index;
    let targets = targets.into_iter().map(|entry| target(entry, archive));
    arguments.splice(..0, filter.map(OsString::from));
    perform(targets.collect::<Result<_>>()?, arguments, || is_whole_workspace)
}

/// Fails if a file of the archive is missing, has changed, or has lost its executable bit.
fn check_files(index: &ArchiveIndex, archive: &Path) -> Result<()> {
    let fault = |(file, known): (&ArchivePath, &Fingerprint)| {
        let fault = match Fingerprint::of(&file.under(archive), |_| {}) {
            Err(error) if error.kind() == ErrorKind::NotFound => "is missing".into(),
            Err(error) => format!("cannot be read ({error})"),
            Ok(found) if !found.has_content_of(*known) => "has changed".into(),
            Ok(found) if known.is_executable && !found.is_executable => {
                "is no longer executable (tar keeps that, and zip may not)".into()
            }
            Ok(_) => return None,
        };
        Some(format!("{} {fault}", file.0))
    };
    let faults =
        Vec::from_iter(in_parallel(index.files.iter().collect(), fault).into_iter().flatten());
    if faults.is_empty() {
        return Ok(());
    }
    let (archive, files) = (archive.display(), count(faults.len(), "file"));
    Err(format!("the archive {archive} is damaged in {files}: {}", some_of(&faults)).into())
}

/// Fails if a program's path that is compiled into a test leads to a different build on this
/// machine. The test would start that build and not the archive's, and could pass wrongly.
fn check_builders_programs(index: &ArchiveIndex) -> Result<()> {
    for ArchivedTarget { id, compiled_in, .. } in &index.targets {
        for (path, copy) in compiled_in {
            let found = Fingerprint::of(path.as_ref(), |_| {}).ok();
            if found.zip(index.files.get(copy)).is_some_and(|(it, own)| !it.has_content_of(*own)) {
                return Err(format!(
                    "{id} would test {path}, which is not the build in the archive. It has that path from \
                     `env!(\"CARGO_BIN_EXE_..\")`; `hwtest::program(\"..\")` gives the archive's program"
                )
                .into());
            }
        }
    }
    Ok(())
}

/// Turns an entry of the index into a target that can run on this machine.
fn target(entry: ArchivedTarget, archive: &Path) -> Result<RunTarget> {
    let env = variables(&entry, archive)?;
    let ArchivedTarget { id, package, selector, command, root, absence, findings, .. } = entry;
    let directory = entry.directory.under(archive);
    let run = std::env::args_os().next().unwrap_or_default().to_string_lossy().into();
    let config = entry.config.map(|file| file.under(archive));
    let binary = Binary {
        id: id.into(),
        kind: root.as_ref().map_or_else(TargetKind::default, |it| TargetKind::of(it.file.as_ref())),
        package,
        selector,
        directory: Some(directory.clone()),
        source: match (&root, &absence) {
            (None, _) => TestSource::Foreign(Foreign::Doctests),
            (Some(_), Some(_)) => TestSource::Foreign(Foreign::Opaque),
            (Some(_), None) => TestSource::default(),
        },
        program: entry.program.under(archive),
        command,
        archived: Some(Arc::new(Archived { run, config, findings })),
        ..Binary::default()
    };
    let runner = entry.runner.iter().map(|word| word.under(archive));
    let words = runner.chain(emulator()).collect();
    Ok(RunTarget {
        binary,
        words,
        directory: Some(directory),
        env,
        root,
        absence,
        needs_argfile: false,
    })
}

/// Returns the command of the tool that this program runs under, such as `qemu-aarch64`. The test
/// binaries need the same tool.
fn emulator() -> Vec<String> {
    let mut words = Program::own().command();
    words.pop();
    words.iter().map(|word| word.to_string_lossy().into()).collect()
}

/// Returns the environment variables for a target, including its library search path.
fn variables(entry: &ArchivedTarget, archive: &Path) -> Result<Changes> {
    let mut env = Changes::default();
    for (name, variable) in &entry.variables {
        if variable.is_forced || std::env::var_os(name).is_none() {
            env.set(name, variable.value.under(archive));
        }
    }
    let own = entry
        .library_path
        .iter()
        .map(|it| it.under(archive))
        .chain([archive.join(TOOLCHAIN_DIRECTORY)]);
    let inherited = std::env::var_os(LIBRARY_PATH).filter(|list| !list.is_empty());
    let all = std::env::join_paths(own.chain(inherited.iter().flat_map(std::env::split_paths)))
        .map_err(|error| format!("{LIBRARY_PATH} cannot hold {}: {error}", archive.display()))?;
    env.set(LIBRARY_PATH, all.to_string_lossy());
    Ok(env)
}
