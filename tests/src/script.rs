//! A generated suite as data. The fixture `generated` reads one and becomes that suite, so no case is compiled.

use serde::{Deserialize, Serialize};

/// The fixture has a function and a hook for each position.
pub const MOST_TESTS: usize = 6;

/// The ids of the provider's devices, which are also their facts `backend`. They have one name.
pub const ADAPTERS: [&str; 2] = ["gl", "vk"];

/// Holds on the first GPU and on the first adapter.
pub const ON_FIRST_DEVICE: &str = "arch == sm_80 or backend == gl";

pub fn is_first_device(id: &str) -> bool {
    id == "GPU-0" || id == ADAPTERS[0]
}

/// Whether an instance is of the second variant, or on the second adapter.
pub fn is_second(id: &str) -> bool {
    id.contains("::b") || id.contains("_vk")
}

/// The set-up exports a URL with this password.
pub const PASSWORD: &str = "hunter2";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suite {
    pub tests: Vec<Test>,
    /// The faults of the set-up and the teardown in each run. Later runs have none.
    pub troubles: Vec<Option<Trouble>>,
    /// Every body that has leased `GPU-0` panics.
    pub has_sick_gpu: bool,
    /// How many of [`ADAPTERS`] the provider finds.
    pub adapters: usize,
    /// The configuration has an entry that matches no test.
    pub has_stale_entry: bool,
    /// With these the binary is one with `harness = false`, which runs beside its sources.
    pub sources: Option<Sources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sources {
    Whole,
    /// They have a test that the compiler has dropped.
    LoseTest,
    /// The same, with `allow-lost-tests`.
    MayLoseTest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    pub attrs: Vec<Attr>,
    /// The file whose entries give it those attributes that entries can. Without one, they are in the source.
    pub file: Option<RulesFile>,
    /// What each instance does on its first attempt, its second and so on, counted over all runs. The last repeats.
    pub attempts: Vec<(Act, Option<Hook>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RulesFile {
    Main,
    Included,
    Local,
}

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
    /// `#[gpu(none)]`, over a `#[gpu]` in the source.
    NoGpu,
    EachAdapter,
    /// It sets `FIRST` where [`ON_FIRST_DEVICE`] holds.
    EnvOnFirstGpu,
    Quarantine,
    QuarantineOnFirstGpu,
    Cpus,
    Requires(bool),
    Xfail(Xfail),
    ShouldPanic,
    /// With `expected = "bug"`.
    ShouldPanicWithBug,
    Ignore,
    Retries(u32),
    Exclusive,
    Lock,
    /// It is in a file that declares a static lock or, away from the sources, that `[static-locks]` names.
    StaticLock,
    Isolated,
    MainThread,
    /// The number is taken modulo the test's own position.
    DependsOn(usize),
    Mpi,
    Preserve,
    Wrap,
    /// A wrapper that runs its command twice.
    WrapTwice,
    Agree,
    /// Its body asks for its seed, and under `Agree` returns that too.
    Seeded,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Xfail {
    Always,
    /// With `matches = "known"`.
    Known,
    /// With `strict = false`.
    MayPass,
    OnFirstGpu,
}

/// What a body does. The threads in these are the test's own, except under `Leave`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    Pass,
    /// With the message "known bug".
    PanicKnown,
    Panic,
    Err,
    FailSubtest,
    Crash,
    Exit,
    Hang,
    Skip,
    /// Poisons a lock that every body takes first.
    SkipUnderLock,
    /// No script has this. It is what a body does in place of its act, if that lock is poisoned.
    MeetPoison,
    CatchPanic,
    CatchPanicThenSkip,
    IgnoreThreadPanic,
    PassOnThreadPanic,
    ThreadPanicThenPanicKnown,
    ThreadPanicThenSkip,
    SkipInThread,
    CrashInThread,
    /// Leaves a thread, which acts when the next body in its process begins.
    Leave(Late),
    LeaveProcess,
    ChangeProcess,
    /// Makes its process exit with 23, as a leak checker does.
    FailAtExit,
    /// Replaces the binary with a build that has its tests in another order.
    Rebuild,
    /// Without `#[agree]`, this and the next three just pass.
    ReturnOdd,
    /// Only in an instance for which [`is_second`] holds.
    ReturnOddIfSecond,
    ReturnNothing,
    /// The values do not fit the test's shape.
    ReturnUnfit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Late {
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trouble {
    SetUpPanics,
    SetUpCrashes,
    TeardownPanics,
    TeardownCrashes,
}

impl Test {
    /// Whether an entry gives it this attribute, and not the source.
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
    /// What `#[gpu(each)]` adds to a name for this adapter.
    pub fn model(&self, adapter: &str) -> String {
        if self.adapters == 1 { "::card".into() } else { format!("::card_{adapter}") }
    }

    /// The path of the test's function. Each hook has a module to itself.
    pub fn path(&self, position: usize) -> String {
        match self.tests[position].has_hook() {
            true => format!("t{position}::hooked"),
            false => format!("t{position}"),
        }
    }

    /// The positions of the tests that this one depends on.
    pub fn dependencies(&self, position: usize) -> impl Iterator<Item = usize> {
        self.tests[position].attrs.iter().filter_map(move |attr| match attr {
            Attr::DependsOn(number) => number.checked_rem(position),
            _ => None,
        })
    }
}
