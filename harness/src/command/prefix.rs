//! Wrappers and launchers: the tools that come before the program on a command line.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::Command;

fn words(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<OsString> {
    words.into_iter().map(|word| word.as_ref().into()).collect()
}

/// How to run a program: directly, under a tool, or after a tool has rewritten the executable. Pass
/// it to [`Command::wrapper`].
///
/// ```
/// use hwtest::command::Wrapper;
///
/// let modes = [
///     Wrapper::none(),
///     Wrapper::prefix(["sampler", "--rate", "100", "--"]),
///     Wrapper::rewrite(hwtest::command("instrument").args(["-o", "app.inst", "--"]), "app.inst"),
/// ];
/// ```
#[derive(Clone, Debug)]
pub struct Wrapper {
    pub(super) prefix: Vec<OsString>,
    pub(super) rewrite: Option<(Box<Command>, PathBuf)>,
}

impl Wrapper {
    /// Runs the program directly.
    ///
    /// ```
    /// hwtest::command("true").wrapper(hwtest::command::Wrapper::none()).run();
    /// ```
    pub fn none() -> Self {
        Self { prefix: Vec::new(), rewrite: None }
    }

    /// Runs the program under a tool. The command line is `prefix`, followed by the program and its
    /// arguments.
    ///
    /// ```
    /// let traced = hwtest::command::Wrapper::prefix(["strace", "-f"]);
    /// ```
    pub fn prefix(prefix: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { prefix: words(prefix), rewrite: None }
    }

    /// First runs `step` with the program's path as its last argument, then runs the executable
    /// `result` instead of the program.
    ///
    /// `step` runs in the program's working directory, unless it sets its own. A relative `result`
    /// is resolved against the step's directory.
    ///
    /// ```
    /// let step = hwtest::command("strip").args(["-o", "stripped"]);
    /// let stripped = hwtest::command::Wrapper::rewrite(step, "stripped");
    /// ```
    pub fn rewrite(step: Command, result: impl Into<PathBuf>) -> Self {
        Self { prefix: Vec::new(), rewrite: Some((Box::new(step), result.into())) }
    }

    /// Adds an outer tool: `prefix` goes before this wrapper's own prefix, or before the rewritten
    /// program.
    ///
    /// ```
    /// let both = hwtest::command::Wrapper::prefix(["tracer"]).under(["nice"]);
    /// ```
    pub fn under(self, prefix: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { prefix: [words(prefix), self.prefix].concat(), ..self }
    }
}

/// A tool that starts a program on several ranks, such as `mpiexec`. Pass it to
/// [`Command::launcher`].
///
/// ```
/// use hwtest::command::Launcher;
///
/// let on_two_nodes = Launcher::srun(16).args(["--nodes", "2"]);
/// let any_other = Launcher::prefix(["torchrun", "--nproc-per-node", "2", "--no-python"]);
/// ```
#[derive(Clone, Debug)]
pub struct Launcher {
    pub(super) words: Vec<OsString>,
}

impl Launcher {
    fn counted(program: &OsStr, ranks: usize) -> Self {
        Self::prefix([program]).args(["-n", &ranks.to_string()])
    }

    /// Uses the same launcher as [`#[mpi]`](macro@crate::mpi): the program that the environment
    /// variable `HWTEST_MPIEXEC` names, or else `mpiexec`.
    ///
    /// ```
    /// let two_ranks = hwtest::command::Launcher::mpiexec(2);
    /// ```
    pub fn mpiexec(ranks: usize) -> Self {
        let found = hwtest_runtime::facts::mpi_launcher().ok().flatten().map(OsString::from);
        let named = || {
            hwtest_runtime::environment::setting("HWTEST_MPIEXEC")
                .unwrap_or("mpiexec".into())
                .into()
        };
        Self::counted(&found.unwrap_or_else(named), ranks)
    }

    /// Uses OpenSHMEM's launcher, `oshrun`.
    ///
    /// ```
    /// let two_pes = hwtest::command::Launcher::oshrun(2);
    /// ```
    pub fn oshrun(ranks: usize) -> Self {
        Self::counted("oshrun".as_ref(), ranks)
    }

    /// Uses Slurm's launcher, `srun`.
    ///
    /// ```
    /// let two_tasks = hwtest::command::Launcher::srun(2);
    /// ```
    pub fn srun(ranks: usize) -> Self {
        Self::counted("srun".as_ref(), ranks)
    }

    /// Uses any other launcher. `prefix` is the launcher's program and its arguments.
    ///
    /// ```
    /// let flux = hwtest::command::Launcher::prefix(["flux", "run", "-n", "2"]);
    /// ```
    pub fn prefix(prefix: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self { words: words(prefix) }
    }

    /// Adds arguments for the launcher itself.
    ///
    /// ```
    /// let bound = hwtest::command::Launcher::mpiexec(2).args(["--bind-to", "core"]);
    /// ```
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(words(args));
        self
    }
}
