//! This program, and the tool that hosts its process, if one does: valgrind, an emulator or the loader,
//! as cargo's runner, say. Such a tool does not follow an `exec`, so we start it again ourselves.
//! Runners that only start a program, such as `sudo` and `srun`, are not seen here, and not repeated.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::sys;

#[derive(Debug, PartialEq)]
struct Host {
    /// The tool and its flags.
    words: Vec<OsString>,
    program: PathBuf,
}

static HOST: LazyLock<Option<Host>> = LazyLock::new(|| {
    let host = Host::find(sys::real_arguments(), std::env::args_os().len())?;
    // The kernel itself starts an emulator that is registered with binfmt_misc. Then its file may be
    // outside our container, and it may have our path as one more argument.
    let is_program =
        |word: &OsString| Path::new(word).canonicalize().ok() == std::env::current_exe().ok();
    let tool = Path::new(&host.words[0]);
    let is_kernels =
        (tool.is_absolute() && !tool.exists()) || host.words[1..].last().is_some_and(is_program);
    // Under the loader, the system takes that for our program.
    let program = host.program.canonicalize().or_else(|_| std::env::current_exe()).ok()?;
    (!is_kernels).then_some(Host { program, ..host })
});

impl Host {
    /// `own` is how many arguments the program sees, with its name.
    fn find(mut real: Vec<OsString>, own: usize) -> Option<Self> {
        let length = real.len().checked_sub(own).filter(|&length| length > 0)?;
        let program = real.drain(length..).next()?.into();
        Some(Self { program, words: real })
    }

    fn follows_exec(&self, valgrind_options: &str) -> bool {
        let words = self.words.iter().filter_map(|word| word.to_str());
        let mut options = valgrind_options.split_whitespace().chain(words);
        options.rfind(|word| word.starts_with("--trace-children=")) == Some("--trace-children=yes")
    }

    /// Emulators and the loader only run a program.
    fn may_report(&self) -> bool {
        let name = Path::new(&self.words[0]).file_name().unwrap_or_default().to_string_lossy();
        !["qemu-", "ld-", "ld.so", "rosetta"].iter().any(|start| name.starts_with(start))
    }
}

pub fn path() -> io::Result<PathBuf> {
    HOST.as_ref().map_or_else(std::env::current_exe, |host| Ok(host.program.clone()))
}

/// A program, as a supervisor starts it.
#[derive(Clone, Debug, Default)]
// Only there does serde know `OsString`.
#[cfg_attr(any(unix, windows), derive(Serialize, Deserialize))]
pub struct Program {
    /// The tool that hosts it, with its flags.
    tool: Vec<OsString>,
    path: OsString,
    /// The file that a running process has, which outlasts a build that replaces `path`.
    image: Option<OsString>,
}

impl Program {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// This program, as it runs now.
    pub fn own() -> Self {
        let own = Self::at(&path().unwrap_or_default());
        match &*HOST {
            None => Self { image: sys::own_image().map(Into::into), ..own },
            Some(host)
                if host.follows_exec(&std::env::var("VALGRIND_OPTS").unwrap_or_default()) =>
            {
                own
            }
            Some(host) => Self { tool: host.words.clone(), ..own },
        }
    }

    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// The words that start it. There is at least one.
    pub fn command(&self) -> Vec<OsString> {
        let is_replaced = |image: &&OsString| {
            Build::of(image.as_ref()).is_ok_and(|build| Build::of(self.path()).ok() != Some(build))
        };
        let file = self.image.as_ref().filter(is_replaced).unwrap_or(&self.path);
        self.tool.iter().chain([file]).cloned().collect()
    }
}

/// Tells one build of a program from the next, by the size and the times of its file. So it stands for the manifest
/// and for the tests' bodies too, and costs the same for any number of tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build(pub u64);

impl Build {
    pub fn of(program: &Path) -> io::Result<Self> {
        let (file, mut hasher) = (program.metadata()?, DefaultHasher::new());
        (file.len(), file.modified().ok(), file.created().ok()).hash(&mut hasher);
        Ok(Self(hasher.finish()))
    }

    /// The build that this process runs, even if another has since taken its path.
    pub fn own() -> Self {
        let image = sys::own_image().filter(|_| HOST.is_none()).and_then(|it| Self::of(&it).ok());
        image.or_else(|| Self::of(&path().ok()?).ok()).unwrap_or_default()
    }
}

/// Whether a tool may find fault with a process as a whole, and tell by its exit.
pub fn is_checked() -> bool {
    hwtest_macros::sanitizer_fails_exit!() || HOST.as_ref().is_some_and(Host::may_report)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(line: &str, own: usize) -> Option<Host> {
        Host::find(line.split(' ').map(OsString::from).collect(), own)
    }

    #[test]
    fn the_host_is_what_stands_before_our_own_arguments() {
        let qemu = host("qemu-arm -L /sysroot ./ops --exact add", 3).unwrap();
        assert_eq!(
            (&qemu.words[..], &*qemu.program),
            (&["qemu-arm", "-L", "/sysroot"].map(OsString::from)[..], "./ops".as_ref())
        );
        assert!(!qemu.may_report() && host("/usr/bin/valgrind.bin ./ops", 1).unwrap().may_report());
        assert_eq!([host("./ops add", 2), host("", 2)], [None, None]);
    }

    #[test]
    fn valgrinds_last_word_on_children_counts() {
        let follows = |line, options| host(line, 1).unwrap().follows_exec(options);
        assert!(follows("valgrind --trace-children=yes ./ops", ""));
        assert!(follows("valgrind ./ops", "-q --trace-children=yes"));
        assert!(!follows("valgrind --trace-children=no ./ops", "--trace-children=yes"));
    }
}
