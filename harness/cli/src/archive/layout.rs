//! Maps paths on the build machine to paths in the archive.

use std::path::{Component, Path, PathBuf};

use super::Result;
use super::index::{ArchivePath, PathTemplate};

const FILES: &str = "files";

pub(super) struct Layout {
    /// The deepest directory that contains every archived file. It becomes the archive's `files/`.
    base: PathBuf,
    /// The workspace root and cargo's build directories. Where an environment variable has a path
    /// within one of these, the path is rewritten to point into the archive.
    movable_roots: Vec<PathBuf>,
}

/// Removes `.` and `..` from a path. Symbolic links are not resolved, since the archive has plain
/// files in their place.
pub(super) fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut result, part| {
        match part {
            Component::ParentDir => _ = result.pop(),
            part => result.push(part),
        }
        result
    })
}

impl Layout {
    pub(super) fn new<'a>(
        movable_roots: Vec<PathBuf>,
        files: impl Iterator<Item = &'a Path>,
    ) -> Self {
        let shared = |base: PathBuf, path: &Path| {
            let pairs = base.components().zip(path.components());
            pairs.take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
        };
        let base = movable_roots.iter().map(|home| &**home).fold(movable_roots[0].clone(), shared);
        Self { base: files.fold(base, shared), movable_roots }
    }

    /// Returns where a path of the build machine is in the archive.
    pub(super) fn place(&self, path: &Path) -> Result<ArchivePath> {
        let path = normalize(path);
        let rest = path.strip_prefix(&self.base).map_err(|_| {
            format!("{} is outside the directories that are archived", path.display())
        })?;
        // Drop the root and the drive letter. They are left only if the files are on two Windows
        // drives, and so have no common base.
        let names = rest.components().filter(|part| matches!(part, Component::Normal(_)));
        let names = names.map(|name| name.as_os_str().to_str());
        let parts: Option<Vec<_>> = [Some(FILES)].into_iter().chain(names).collect();
        let parts = parts.ok_or_else(|| format!("the name of {} is not UTF-8", path.display()))?;
        Ok(ArchivePath(parts.join("/")))
    }

    /// Replaces the workspace's and the build's paths in `text` with paths in the archive.
    pub(super) fn template(&self, text: &str) -> Result<PathTemplate> {
        let (mut pieces, mut at) = (vec![String::new()], 0);
        while let Some(character) = text[at..].chars().next() {
            match self
                .movable_roots
                .iter()
                .find(|home| path_starts_at(text, at, &home.to_string_lossy()))
            {
                Some(home) => {
                    pieces.push(format!("/{}", self.place(home)?.0));
                    at += home.as_os_str().len();
                }
                None => {
                    pieces.last_mut().expect("it starts with one").push(character);
                    at += character.len_utf8();
                }
            }
        }
        Ok(PathTemplate(pieces))
    }
}

/// Whether a path that begins with `directory` starts at the offset `at` of `text`. For example,
/// `/app` starts a path in `-L/app/lib`, but not in `/opt/app`.
fn path_starts_at(text: &str, at: usize, directory: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let Some(after) = text[at..].strip_prefix(directory) else { return false };
    let before = text[..at].rsplit(|c| !is_in_name(c) && c != '/').next().unwrap_or_default();
    let is_flag = before.starts_with('-') && !before.contains('/');
    (before.is_empty() || is_flag) && !after.starts_with(is_in_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_keep_their_places_under_the_directory_that_holds_them_all() {
        let movable_roots = vec!["/home/ci/app".into(), "/home/ci/app/target".into()];
        let place = |others: &[&str], path: &str| {
            let layout = Layout::new(movable_roots.clone(), others.iter().map(Path::new));
            layout.place(path.as_ref()).unwrap().0
        };
        assert_eq!(place(&[], "/home/ci/app/ops/../hwtest.toml"), "files/hwtest.toml");
        assert_eq!(place(&["/home/ci/rules.toml"], "/home/ci/app/ops"), "files/app/ops");
    }

    #[test]
    fn only_paths_of_the_workspace_and_the_build_move() {
        let layout = Layout::new(vec!["/app".into(), "/tmp/build".into()], [].into_iter());
        for (text, expected) in [
            ("/app", "@/files/app"),
            ("/app/a:/tmp/build/é", "@/files/app/a:@/files/tmp/build/é"),
            ("-L/app/lib --data=/app", "-L@/files/app/lib --data=@/files/app"),
            ("/opt/app /apple /tmp/x https://host/app", "/opt/app /apple /tmp/x https://host/app"),
        ] {
            assert_eq!(layout.template(text).unwrap().under("@".as_ref()), expected);
        }
    }
}
