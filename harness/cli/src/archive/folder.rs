//! Writes an archive to disk. It is built in a temporary directory beside the destination and then
//! renamed, so a failure leaves an earlier archive intact.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempDir};
use walkdir::WalkDir;

use super::Result;
use super::contents::Contents;
use super::index::{self, ArchiveIndex, ArchivePath, Fingerprint};
use super::layout::Layout;
use super::secrets::Secrets;
use hwtest_engine::options::{Config, Roots};
use hwtest_engine::text::{cannot_write, some_of};
use hwtest_runtime::sys;

/// The file name of the archive's copy of `cargo-hwtest`, without `.exe`.
pub(super) const RUN_PROGRAM: &str = "run";
/// The archive's directory for the Rust toolchain's dynamic libraries.
pub(super) const TOOLCHAIN_DIRECTORY: &str = "lib";

/// An archive that is being written.
pub(super) struct ArchiveWriter<'a> {
    place: &'a Path,
    /// A temporary directory that holds the new archive. At the end the old archive is moved here,
    /// to be deleted with it.
    scratch: TempDir,
    secrets: &'a Secrets,
    /// The file name of the archive's `run`, with `.exe` on Windows.
    engine: String,
    files: BTreeMap<ArchivePath, Fingerprint>,
}

/// Fails if replacing the directory `place` would delete files that do not belong to an archive,
/// such as the reports of its runs.
pub(super) fn check_replaceable(place: &Path) -> Result<()> {
    if !place.exists() {
        return Ok(());
    }
    let index = ArchiveIndex::read(place).ok();
    let own = index.iter().flat_map(|index| index.files.keys()).map(|file| file.under(place));
    let own = BTreeSet::from_iter(own.chain(index.iter().map(|_| place.join(index::NAME))));
    let mut others = Vec::new();
    for entry in WalkDir::new(place) {
        let entry = entry?;
        let is_record = index.is_some() && entry.file_name().to_string_lossy().contains(".hwtest-");
        if !entry.path().is_dir() && !is_record && !own.contains(entry.path()) {
            others.push(entry.path().display().to_string());
        }
    }
    if others.is_empty() {
        return Ok(());
    }
    let (place, others) = (place.display(), some_of(&others));
    Err(format!(
        "{place} has files that are not part of an archive, and would be lost: {others}; move \
         them, or choose another folder with `-o`"
    )
    .into())
}

impl<'a> ArchiveWriter<'a> {
    /// Starts a new archive in a temporary directory beside `place`.
    pub(super) fn beside(place: &'a Path, secrets: &'a Secrets) -> Result<Self> {
        let parent = place.parent().unwrap_or(place);
        // The temporary directory has a fixed name, so that the next attempt can remove what a
        // killed attempt has left.
        let name = format!(".{}.hwtest-partial", place.file_name().unwrap_or_default().display());
        let _ = fs::remove_dir_all(parent.join(&name));
        let scratch = fs::create_dir_all(parent)
            .and_then(|()| Builder::new().prefix(&name).rand_bytes(0).tempdir_in(parent))
            .map_err(cannot_write(parent))?;
        Ok(Self { place, scratch, secrets, engine: String::new(), files: BTreeMap::new() })
    }

    fn path(&self) -> PathBuf {
        self.scratch.path().join("new")
    }

    pub(super) fn add_engine(&mut self, program: &Path) -> Result<()> {
        let suffix = if program.extension().is_some_and(|it| it == "exe") { ".exe" } else { "" };
        self.engine = format!("{RUN_PROGRAM}{suffix}");
        self.copy(program, ArchivePath(self.engine.clone()), &[]).map(drop)
    }

    /// Copies the collected files, and the toolchain's libraries that they refer to.
    pub(super) fn add_contents(&mut self, contents: &Contents, layout: &Layout) -> Result<()> {
        let toolchain: BTreeMap<&str, &PathBuf> = contents
            .toolchain
            .iter()
            .filter_map(|it| Some((it.file_name()?.to_str()?, it)))
            .collect();
        let (names, mut needed) = (Vec::from_iter(toolchain.keys().copied()), BTreeSet::new());
        for file in &contents.files {
            needed.extend(self.copy(file, layout.place(file)?, &names)?);
        }
        for name in needed {
            self.copy(toolchain[name], ArchivePath(format!("{TOOLCHAIN_DIRECTORY}/{name}")), &[])?;
        }
        Ok(())
    }

    /// Copies a file into the archive, and returns the `words` that occur in the file.
    fn copy<'w>(
        &mut self,
        from: &Path,
        to: ArchivePath,
        words: &[&'w str],
    ) -> Result<Vec<&'w str>> {
        let path = to.under(&self.path());
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::copy(from, &path))
            .map_err(|error| format!("cannot copy {}: {error}", from.display()))?;
        self.add_fingerprint(to, from, words)
    }

    /// Records the checksum of a file of the new archive, and returns the `words` that occur in the
    /// file. Fails if the file contains a secret; `name` names the file in that error.
    fn add_fingerprint<'w>(
        &mut self,
        file: ArchivePath,
        name: &Path,
        words: &[&'w str],
    ) -> Result<Vec<&'w str>> {
        let secrets = self.secrets.values().map(|(value, _)| value);
        let mut search = StreamSearch::new(secrets.chain(words.iter().copied()).collect());
        let fingerprint = Fingerprint::of(&file.under(&self.path()), |bytes| search.look(bytes))?;
        if let Some((_, variable)) = self.secrets.values().find(|(it, _)| search.found.contains(it))
        {
            let name = name.display();
            return Err(format!(
                "{name} holds the value of {variable}, which looks secret; build without that variable, and let the \
                 tests read it when they run"
            )
            .into());
        }
        self.files.insert(file, fingerprint);
        Ok(words.iter().copied().filter(|word| search.found.contains(word)).collect())
    }

    /// Writes the index and moves the archive to its destination. Returns the file name of the
    /// archive's `run`.
    pub(super) fn finish(mut self, index: &mut ArchiveIndex) -> Result<String> {
        let path = self.path();
        index.files = std::mem::take(&mut self.files);
        index.write(&path).map_err(cannot_write(&path))?;
        self.add_fingerprint(
            ArchivePath(index::NAME.into()),
            "a command line of the build".as_ref(),
            &[],
        )?;
        for config in BTreeSet::from_iter(index.targets.iter().flat_map(|it| &it.config)) {
            check_includes(&config.under(&path), &path)?;
        }
        check_replaceable(self.place)?;
        if self.place.exists() {
            fs::rename(self.place, self.scratch.path().join("old"))
                .map_err(cannot_write(self.place))?;
        }
        fs::rename(&path, self.place).map_err(cannot_write(self.place))?;
        Ok(self.engine)
    }
}

/// Fails if the archive's copy of a `hwtest.toml` includes a file outside the archive.
fn check_includes(file: &Path, archive: &Path) -> Result<()> {
    let config = Config::load(Roots::find(Some(file), None), &[])
        .map_err(|error| format!("the archive's configuration cannot be read: {error}"))?;
    match config.paths().find(|path| !path.starts_with(archive)) {
        Some(path) => {
            let path = path.display();
            Err(format!(
                "{path} is included by its absolute path, which will not work on another machine; \
                 use a relative path in `include`"
            )
            .into())
        }
        None => Ok(()),
    }
}

/// Searches a stream of byte chunks for several strings.
struct StreamSearch<'a> {
    words: Vec<&'a str>,
    found: BTreeSet<&'a str>,
    /// The end of the previous chunk, since a match may span two chunks.
    window: Vec<u8>,
}

impl<'a> StreamSearch<'a> {
    fn new(words: Vec<&'a str>) -> Self {
        Self { words, found: BTreeSet::new(), window: Vec::new() }
    }

    fn look(&mut self, piece: &[u8]) {
        self.window.extend_from_slice(piece);
        let is_there = |word: &&&str| sys::find(&self.window, word.as_bytes()).is_some();
        self.found.extend(self.words.iter().filter(is_there));
        let longest = self.words.iter().map(|word| word.len()).fold(0, usize::max);
        self.window.drain(..self.window.len().saturating_sub(longest));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_wherever_the_pieces_end() {
        for size in 1..20 {
            let mut search = StreamSearch::new(vec!["needle", "absent"]);
            b"a haystack with a needle in it".chunks(size).for_each(|piece| search.look(piece));
            assert_eq!(Vec::from_iter(search.found), ["needle"], "pieces of {size}");
        }
    }
}
