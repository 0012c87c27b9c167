//! Writing an archive. It is made beside its place and then renamed, so a failure leaves an earlier one as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempDir};
use walkdir::WalkDir;

use super::Result;
use super::contents::Contents;
use super::index::{self, Index, Inside, Stamp};
use super::layout::Layout;
use super::secrets::Secrets;
use hwtest_engine::options::{Config, Roots};
use hwtest_engine::text::{cannot_write, some_of};
use hwtest_runtime::sys;

pub(super) const ENGINE: &str = "run";
pub(super) const TOOLCHAIN: &str = "lib";

pub(super) struct Folder<'a> {
    place: &'a Path,
    /// Holds the new archive, and at the end the old one.
    scratch: TempDir,
    secrets: &'a Secrets,
    engine: String,
    files: BTreeMap<Inside, Stamp>,
}

/// Refuses a place that holds anything but an archive, such as the reports of its runs.
pub(super) fn check_replaceable(place: &Path) -> Result<()> {
    if !place.exists() {
        return Ok(());
    }
    let index = Index::read(place).ok();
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
    Err(format!("{place} has files that are no part of an archive, and would be lost: {others}")
        .into())
}

impl<'a> Folder<'a> {
    pub(super) fn beside(place: &'a Path, secrets: &'a Secrets) -> Result<Self> {
        let parent = place.parent().unwrap_or(place);
        // Its name is fixed, so that the next attempt removes what a killed one has left.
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
        self.engine = format!("{ENGINE}{suffix}");
        self.copy(program, Inside(self.engine.clone()), &[]).map(drop)
    }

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
            self.copy(toolchain[name], Inside(format!("{TOOLCHAIN}/{name}")), &[])?;
        }
        Ok(())
    }

    /// Gives those of `words` that the file holds.
    fn copy<'w>(&mut self, from: &Path, to: Inside, words: &[&'w str]) -> Result<Vec<&'w str>> {
        let path = to.under(&self.path());
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::copy(from, &path))
            .map_err(|error| format!("cannot copy {}: {error}", from.display()))?;
        self.stamp(to, from, words)
    }

    /// Enters a file of the new archive in the index, unless it holds a secret. `name` is what the user knows it as.
    fn stamp<'w>(&mut self, file: Inside, name: &Path, words: &[&'w str]) -> Result<Vec<&'w str>> {
        let secrets = self.secrets.values().map(|(value, _)| value);
        let mut search = Search::new(secrets.chain(words.iter().copied()).collect());
        let stamp = Stamp::of(&file.under(&self.path()), |bytes| search.look(bytes))?;
        if let Some((_, variable)) = self.secrets.values().find(|(it, _)| search.found.contains(it))
        {
            let name = name.display();
            return Err(format!(
                "{name} holds the value of {variable}, which looks secret; build without that variable, and let the \
                 tests read it when they run"
            )
            .into());
        }
        self.files.insert(file, stamp);
        Ok(words.iter().copied().filter(|word| search.found.contains(word)).collect())
    }

    /// Writes the index, with the files in it, and puts the archive in its place. Gives the name of its `run`.
    pub(super) fn finish(mut self, index: &mut Index) -> Result<String> {
        let path = self.path();
        index.files = std::mem::take(&mut self.files);
        index.write(&path).map_err(cannot_write(&path))?;
        self.stamp(Inside(index::NAME.into()), "a command line of the build".as_ref(), &[])?;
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

/// Reads the archive's copy of a configuration, which must need nothing outside.
fn check_includes(file: &Path, archive: &Path) -> Result<()> {
    let config = Config::load(Roots::find(Some(file), None), &[])
        .map_err(|error| format!("the archive's configuration cannot be read: {error}"))?;
    match config.paths().find(|path| !path.starts_with(archive)) {
        Some(path) => {
            let path = path.display();
            Err(format!("{path} is included by its absolute path, which an archive cannot move")
                .into())
        }
        None => Ok(()),
    }
}

/// Finds words in bytes that come in pieces.
struct Search<'a> {
    words: Vec<&'a str>,
    found: BTreeSet<&'a str>,
    /// The end of the last piece, since a word may lie across two.
    window: Vec<u8>,
}

impl<'a> Search<'a> {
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
            let mut search = Search::new(vec!["needle", "absent"]);
            b"a haystack with a needle in it".chunks(size).for_each(|piece| search.look(piece));
            assert_eq!(Vec::from_iter(search.found), ["needle"], "pieces of {size}");
        }
    }
}
