//! An archive's `run`: checks the folder, and hands its targets to the code of `cargo hwtest run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Result;
use super::folder::{ENGINE, TOOLCHAIN};
use super::index::{self, Entry, Index, Inside, Stamp};
use super::variables::LIBRARY_PATH;
use crate::run::identify::Target;
use crate::run::{end_on_signals, in_parallel, perform};
use hwtest_engine::model::{Archived, Binary, Foreign, Source, TargetKind};
use hwtest_engine::options;
use hwtest_engine::run::Code;
use hwtest_engine::text::{count, some_of};
use hwtest_runtime::environment::Changes;
use hwtest_runtime::program::{self, Program};

/// The archive, if this program is the `run` of one.
pub(crate) fn around_this_program() -> Option<PathBuf> {
    let path =
        program::path().ok().filter(|path| path.file_stem().is_some_and(|it| it == ENGINE))?;
    Some(path.parent()?.into())
}

pub(crate) fn run(archive: &Path, mut arguments: Vec<OsString>) -> Code {
    // After the `--` of `cargo hwtest run --`, every flag would be taken for a name, and no test would run.
    if arguments.first().is_some_and(|first| first == "--") {
        arguments.remove(0);
    }
    let (flags, _) = options::parse(arguments.clone())?;
    if flags.ctest_export.is_some() {
        return Err("CTest would start the tests without the archive's variables, so an archive has no `--ctest-export`".into());
    }
    end_on_signals()?;
    let index = Index::read(archive)
        .map_err(|error| format!("cannot read {}: {error}", archive.join(index::NAME).display()))?;
    check_files(&index, archive)?;
    check_builders_programs(&index)?;
    index.notes().for_each(|note| eprintln!("note: {note}"));

    let Index { targets, filter, is_whole_workspace, .. } = index;
    let targets = targets.into_iter().map(|entry| target(entry, archive));
    arguments.splice(..0, filter.map(OsString::from));
    perform(targets.collect::<Result<_>>()?, arguments, || is_whole_workspace)
}

fn check_files(index: &Index, archive: &Path) -> Result<()> {
    let fault = |(file, known): (&Inside, &Stamp)| {
        let fault = match Stamp::of(&file.under(archive), |_| {}) {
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

/// A test that has the builder's path compiled in starts whatever is at that path here, and could pass on another build.
fn check_builders_programs(index: &Index) -> Result<()> {
    for Entry { id, compiled_in, .. } in &index.targets {
        for (path, copy) in compiled_in {
            let found = Stamp::of(path.as_ref(), |_| {}).ok();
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

fn target(entry: Entry, archive: &Path) -> Result<Target> {
    let env = variables(&entry, archive)?;
    let Entry { id, package, selector, command, root, absence, findings, .. } = entry;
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
            (None, _) => Source::Foreign(Foreign::Doctests),
            (Some(_), Some(_)) => Source::Foreign(Foreign::Opaque),
            (Some(_), None) => Source::default(),
        },
        program: entry.program.under(archive),
        command,
        archived: Some(Arc::new(Archived { run, config, findings })),
        ..Binary::default()
    };
    let runner = entry.runner.iter().map(|word| word.under(archive));
    let words = runner.chain(emulator()).collect();
    Ok(Target {
        binary,
        words,
        directory: Some(directory),
        env,
        root,
        absence,
        needs_argfile: false,
    })
}

/// The tool that hosts this program, such as `qemu-aarch64`. The tests need it too.
fn emulator() -> Vec<String> {
    let mut words = Program::own().command();
    words.pop();
    words.iter().map(|word| word.to_string_lossy().into()).collect()
}

fn variables(entry: &Entry, archive: &Path) -> Result<Changes> {
    let mut env = Changes::default();
    for (name, variable) in &entry.variables {
        if variable.is_forced || std::env::var_os(name).is_none() {
            env.set(name, variable.value.under(archive));
        }
    }
    let own =
        entry.library_path.iter().map(|it| it.under(archive)).chain([archive.join(TOOLCHAIN)]);
    let inherited = std::env::var_os(LIBRARY_PATH).filter(|list| !list.is_empty());
    let all = std::env::join_paths(own.chain(inherited.iter().flat_map(std::env::split_paths)))
        .map_err(|error| format!("{LIBRARY_PATH} cannot hold {}: {error}", archive.display()))?;
    env.set(LIBRARY_PATH, all.to_string_lossy());
    Ok(env)
}
