//! Finds out how to start this program again, and identifies its build.
//!
//! The process may run inside a tool such as valgrind, an emulator or the dynamic loader, for
//! example as cargo's runner. Such a tool does not follow an `exec`, so we put it in front of each
//! worker's command. Runners that only launch a program, such as `sudo` and `srun`, are not visible
//! here and are not repeated.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::sys;

/// A tool that runs this program inside the tool's own process, such as valgrind or QEMU.
#[derive(Debug, PartialEq)]
struct HostingTool {
    /// The tool and its flags.
    words: Vec<OsString>,
    program: PathBuf,
}

static HOSTING_TOOL: LazyLock<Option<HostingTool>> = LazyLock::new(|| {
    let host = HostingTool::find(sys::real_arguments(), std::env::args_os().len())?;
    // Ignore an emulator that is registered with binfmt_misc, since the kernel starts it by itself.
    // There are two signs: its file is outside our container, or it has our path as an extra
    // argument.
    let is_program =
        |word: &OsString| Path::new(word).canonicalize().ok() == std::env::current_exe().ok();
    let tool = Path::new(&host.words[0]);
    let is_binfmt_emulator =
        (tool.is_absolute() && !tool.exists()) || host.words[1..].last().is_some_and(is_program);
    // Prefer the path from the command line: under the dynamic loader, `current_exe` is the loader.
    let program = host.program.canonicalize().or_else(|_| std::env::current_exe()).ok()?;
    (!is_binfmt_emulator).then_some(HostingTool { program, ..host })
});

impl HostingTool {
    /// Finds the tool at the start of `real`, the command line as the kernel has it. `own` is the
    /// number of arguments that the program sees, including its name.
    fn find(mut real: Vec<OsString>, own: usize) -> Option<Self> {
        let length = real.len().checked_sub(own).filter(|&length| length > 0)?;
        let program = real.drain(length..).next()?.into();
        Some(Self { program, words: real })
    }

    /// Returns whether the tool is valgrind with `--trace-children=yes`. The last such option wins.
    fn follows_exec(&self, valgrind_options: &str) -> bool {
        let words = self.words.iter().filter_map(|word| word.to_str());
        let mut options = valgrind_options.split_whitespace().chain(words);
        options.rfind(|word| word.starts_with("--trace-children=")) == Some("--trace-children=yes")
    }

    /// Returns whether the tool may report errors in the program. Emulators and the loader do not.
    fn may_report(&self) -> bool {
        let name = Path::new(&self.words[0]).file_name().unwrap_or_default().to_string_lossy();
        !["qemu-", "ld-", "ld.so", "rosetta"].iter().any(|start| name.starts_with(start))
    }
}

/// Returns the path of this program, even if it runs inside a tool.
pub fn path() -> io::Result<PathBuf> {
    HOSTING_TOOL.as_ref().map_or_else(std::env::current_exe, |host| Ok(host.program.clone()))
}

/// What a supervisor needs to know to start a program.
#[derive(Clone, Debug, Default)]
// serde supports `OsString` only on Unix and Windows.
#[cfg_attr(any(unix, windows), derive(Serialize, Deserialize))]
pub struct Program {
    /// The tool that the program runs inside, with its flags. Empty if there is none.
    tool: Vec<OsString>,
    path: OsString,
    /// A path to the executable of a running process, such as `/proc/PID/exe`. It stays valid when
    /// a rebuild replaces `path`.
    image: Option<OsString>,
}

impl Program {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Describes this program, with the tool that it currently runs inside.
    pub fn own() -> Self {
        let own = Self::at(&path().unwrap_or_default());
        match &*HOSTING_TOOL {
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

    /// Returns the command line that starts the program. It is never empty.
    pub fn command(&self) -> Vec<OsString> {
        let is_replaced = |image: &&OsString| {
            Build::of(image.as_ref()).is_ok_and(|build| Build::of(self.path()).ok() != Some(build))
        };
        let file = self.image.as_ref().filter(is_replaced).unwrap_or(&self.path);
        self.tool.iter().chain([file]).cloned().collect()
    }
}

/// Identifies a build of a program by a hash of its file's size and timestamps. That covers the
/// test bodies as well as the manifest, and costs the same for any number of tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build(pub u64);

impl Build {
    pub fn of(program: &Path) -> io::Result<Self> {
        let (file, mut hasher) = (program.metadata()?, DefaultHasher::new());
        (file.len(), file.modified().ok(), file.created().ok()).hash(&mut hasher);
        Ok(Self(hasher.finish()))
    }

    /// Returns the build that this process runs, even if a rebuild has since replaced the file.
    pub fn own() -> Self {
        let image =
            sys::own_image().filter(|_| HOSTING_TOOL.is_none()).and_then(|it| Self::of(&it).ok());
        image.or_else(|| Self::of(&path().ok()?).ok()).unwrap_or_default()
    }
}

/// Returns whether a tool such as valgrind or a sanitizer checks this process as a whole, and may
/// report errors through the exit code.
pub fn is_checked() -> bool {
    hwtest_macros::sanitizer_fails_exit!()
        || HOSTING_TOOL.as_ref().is_some_and(HostingTool::may_report)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(line: &str, own: usize) -> Option<HostingTool> {
        HostingTool::find(line.split(' ').map(OsString::from).collect(), own)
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
