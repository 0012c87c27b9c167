//! Describes a generated suite as data. The fixture `generated` reads a [`Suite`] from a file and
//! behaves as that suite, so nothing is compiled for a case.

use serde::{Deserialize, Serialize};

/// The most tests in a suite. The fixture has a body and a hook compiled in for each position.
pub const MAX_TESTS: usize = 6;

/// The ids of the provider's devices. Each id is also the device's `backend` fact. Both devices are
/// named `card`.
pub const ADAPTERS: [&str; 2] = ["gl", "vk"];

/// A condition that holds on the first GPU and on the first adapter, and on no other device.
pub const ON_FIRST_DEVICE: &str = "arch == sm_80 or backend == gl";

pub fn is_first_device(id: &str) -> bool {
    id == "GPU-0" || id == ADAPTERS[0]
}

/// Whether the instance with this id has the second variant, or runs on the second adapter.
pub fn is_second(id: &str) -> bool {
    id.contains("::b") || id.contains("_vk")
}

/// The password in a URL that the set-up exports. No output or journal may show it.
pub const PASSWORD: &str = "hunter2";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suite {
    pub tests: Vec<Test>,
    /// How the set-up or teardown fails in the first run, the second and so on. Runs beyond the end
    /// of the list have no such fault.
    pub set_up_faults: Vec<Option<SetUpFault>>,
    /// Whether every body that has leased `GPU-0` panics.
    pub has_sick_gpu: bool,
    /// How many of [`ADAPTERS`] the provider finds.
    pub adapters: usize,
    /// Whether the configuration has an entry that matches no test.
    pub has_stale_entry: bool,
    /// If set, the binary acts as a `harness = false` target with source files for hwtest to scan.
    /// Otherwise it acts as a target on the stand-in, with no sources at hand.
    pub sources: Option<Sources>,
}

/// Whether a suite's source files have a lost test, which is one that the compiler has dropped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sources {
    /// No test is lost.
    Whole,
    /// A test is lost, which is an error.
    LoseTest,
    /// A test is lost, but `allow-lost-tests` is set.
    MayLoseTest,
}

/// One test function: its attributes, and what it does on each attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    pub attrs: Vec<Attr>,
    /// The configuration file whose entries give the test its attributes, as far as entries can.
    /// With `None`, the attributes are in the source.
    pub file: Option<RulesFile>,
    /// What each instance does on its first attempt, its second and so on, counted over all runs.
    /// The last item is used for all further attempts.
    pub attempts: Vec<(Act, Option<Hook>)>,
}

/// A configuration file: the one that `--config` names, one that it includes, or
/// `hwtest.local.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RulesFile {
    Main,
    Included,
    Local,
}

/// An attribute or other property of a generated test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Attr {
    Generic,
    Slow,
    Env,
    Variants,
    Params,
    Types,
    Trial,
    Gpus(u32),
    SharedGpu,
    AllGpus,
    /// `#[gpu(none)]`, which overrides a `#[gpu]` in the source.
    NoGpu,
    /// `#[gpu(from = adapters, each)]`: one instance for each of the provider's devices.
    EachAdapter,
    /// Sets the environment variable `FIRST` where [`ON_FIRST_DEVICE`] holds.
    EnvOnFirstGpu,
    Quarantine,
    QuarantineOnFirstGpu,
    Cpus,
    /// `#[requires]`, with a condition that is met (`true`) or not.
    Requires(bool),
    Xfail(Xfail),
    ShouldPanic,
    /// `#[should_panic(expected = "bug")]`.
    ShouldPanicWithBug,
    Ignore,
    Retries(u32),
    Exclusive,
    Lock,
    /// The test is in a file that declares a static lock. If the suite has no [`Sources`],
    /// `[static-locks]` names that file instead.
    StaticLock,
    Isolated,
    MainThread,
    /// Depends on an earlier test, whose position is this number modulo the test's own position.
    DependsOn(usize),
    Mpi,
    Preserve,
    Wrap,
    /// A wrapper that runs its command twice.
    WrapTwice,
    Agree,
    /// The body calls `hwtest::seed()`. Under `Agree`, the seed is among the values that it
    /// returns.
    Seeded,
}

/// The form of a test's `#[xfail]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Xfail {
    Always,
    /// With `matches = "known"`.
    Known,
    /// With `strict = false`.
    MayPass,
    /// With [`ON_FIRST_DEVICE`] as its `when`.
    OnFirstGpu,
}

/// What a test's body does on one attempt. The body joins every thread that it starts, except under
/// `Leave`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    Pass,
    /// Panics with the message "known bug".
    PanicKnown,
    Panic,
    Err,
    FailSubtest,
    Crash,
    Exit,
    Hang,
    Skip,
    /// Skips while it holds a mutex, which poisons the mutex for later bodies in the process.
    SkipUnderLock,
    /// Never generated. A body does this in place of its own act if it finds that mutex poisoned.
    MeetPoison,
    CatchPanic,
    CatchPanicThenSkip,
    IgnoreThreadPanic,
    PassOnThreadPanic,
    ThreadPanicThenPanicKnown,
    ThreadPanicThenSkip,
    SkipInThread,
    CrashInThread,
    /// Leaves a thread running, which acts when the next body in the same process begins.
    Leave(LeftoverAct),
    /// Leaves a child process running.
    LeaveProcess,
    /// Changes the state of the process, by setting an alarm.
    ChangeProcess,
    /// Registers an exit handler that exits with code 23, as a leak checker does.
    FailAtExit,
    /// Replaces the binary with a build that has its tests in another order.
    Rebuild,
    /// Returns values that differ from the usual ones. Without `#[agree]`, every `Return*` act just
    /// passes.
    ReturnOdd,
    /// Like `ReturnOdd`, but only in an instance for which [`is_second`] holds.
    ReturnOddIfSecond,
    ReturnNothing,
    /// Returns values that do not fit the test's declared shape.
    ReturnUnfit,
}

/// What a thread that an earlier test has left running does during a later test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LeftoverAct {
    PanicKnown,
    Skip,
    Crash,
    Exit,
}

/// What an `#[around_each]` function does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hook {
    CallTest,
    SkipBefore,
    SkipAfter,
    PanicBefore,
    PanicAfter,
    CrashBefore,
    CrashAfter,
    HangAfter,
    OmitTest,
}

/// How the run's set-up or teardown fails.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SetUpFault {
    SetUpPanics,
    SetUpCrashes,
    TeardownPanics,
    TeardownCrashes,
}

impl Test {
    /// Whether the test gets `attr` from an entry in a configuration file, and not from the source.
    pub fn has_by_entry(&self, attr: Attr) -> bool {
        use Attr::*;
        match attr {
            Quarantine | QuarantineOnFirstGpu => true,
            Params | Types | Trial | ShouldPanic | ShouldPanicWithBug | Ignore | StaticLock
            | Agree | Seeded => false,
            _ => self.file.is_some(),
        }
    }

    pub fn has(&self, attr: Attr) -> bool {
        self.attrs.contains(&attr)
    }

    pub fn has_hook(&self) -> bool {
        self.attempts.iter().any(|(_, hook)| hook.is_some())
    }

    pub fn may_hang(&self) -> bool {
        self.attempts.iter().any(|&(act, hook)| act == Act::Hang || hook == Some(Hook::HangAfter))
    }
}

impl Suite {
    /// Returns the suffix that `#[gpu(each)]` adds to a test's name for this adapter.
    pub fn model(&self, adapter: &str) -> String {
        if self.adapters == 1 { "::card".into() } else { format!("::card_{adapter}") }
    }

    /// Returns the path of the test function at `position`. A test with a hook gets a module of its
    /// own, since a hook applies to a whole module.
    pub fn path(&self, position: usize) -> String {
        match self.tests[position].has_hook() {
            true => format!("t{position}::hooked"),
            false => format!("t{position}"),
        }
    }

    /// Returns the positions of the tests that the test at `position` depends on.
    pub fn dependencies(&self, position: usize) -> impl Iterator<Item = usize> {
        self.tests[position].attrs.iter().filter_map(move |attr| match attr {
            Attr::DependsOn(number) => number.checked_rem(position),
            _ => None,
        })
    }
}
