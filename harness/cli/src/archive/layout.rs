//! Where each of the builder's paths is in the archive.

use std::path::{Component, Path, PathBuf};

use super::Result;
use super::index::{Inside, Template};

const FILES: &str = "files";

pub(super) struct Layout {
    /// The deepest directory that holds all that is carried. It becomes `files`.
    base: PathBuf,
    /// The workspace's and the build's directories. In a variable, a path within one of them moves with the archive.
    homes: Vec<PathBuf>,
}

/// Without `.` and `..`. Links stay as they are, since the archive has files in their place.
pub(super) fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, part| {
        match part {
            Component::ParentDir => _ = normal.pop(),
            part => normal.push(part),
        }
        normal
    })
}

impl Layout {
    pub(super) fn new<'a>(homes: Vec<PathBuf>, files: impl Iterator<Item = &'a Path>) -> Self {
        let shared = |base: PathBuf, path: &Path| {
            let pairs = base.components().zip(path.components());
            pairs.take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
        };
        let base = homes.iter().map(|home| &**home).fold(homes[0].clone(), shared);
        Self { base: files.fold(base, shared), homes }
    }

    pub(super) fn place(&self, path: &Path) -> Result<Inside> {
        let path = normal(path);
        let rest = path.strip_prefix(&self.base).map_err(|_| {
            format!("{} is outside of all that the archive carries", path.display())
        })?;
        // Only paths on two drives of Windows have no base.
        let names = rest.components().filter(|part| matches!(part, Component::Normal(_)));
        let names = names.map(|name| name.as_os_str().to_str());
        let parts: Option<Vec<_>> = [Some(FILES)].into_iter().chain(names).collect();
        let parts = parts.ok_or_else(|| format!("the name of {} is not UTF-8", path.display()))?;
        Ok(Inside(parts.join("/")))
    }

    /// The text, with the archive's paths in the place of the builder's.
    pub(super) fn template(&self, text: &str) -> Result<Template> {
        let (mut pieces, mut at) = (vec![String::new()], 0);
        while let Some(character) = text[at..].chars().next() {
            match self.homes.iter().find(|home| stands_at(text, at, &home.to_string_lossy())) {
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
        Ok(Template(pieces))
    }
}

/// Whether a path in `text` starts with this directory at this offset. `-L/app/lib` has `/app`, and `/opt/app` has not.
fn stands_at(text: &str, at: usize, directory: &str) -> bool {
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
        let homes = vec!["/home/ci/app".into(), "/home/ci/app/target".into()];
        let place = |others: &[&str], path: &str| {
            let layout = Layout::new(homes.clone(), others.iter().map(Path::new));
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
