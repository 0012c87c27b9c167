//! The proptest strategies that generate a [`Case`]. They shrink towards one passing test in one
//! run without flags.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::{bool as chance, option};
use support::script::{
    Act, Attr, Hook, LeftoverAct, MAX_TESTS, RulesFile, SetUpFault, Sources, Suite, Test, Xfail,
};

/// A generated suite, the machine that it runs on, and the commands that run it.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) suite: Suite,
    /// If set, the suite runs under `cargo hwtest run` together with these other binaries. With
    /// `None`, the suite's binary is started directly, as under `cargo test`.
    pub(crate) workspace: Option<Vec<ForeignBinary>>,
    /// The number of GPUs in the machine file. The first is an `sm_80`, and the others are
    /// `sm_90`s.
    pub(crate) gpus: u32,
    pub(crate) filter: Option<Filter>,
    /// Whether the steps get their retries and `--deny` from a tier instead of flags.
    pub(crate) has_tier: bool,
    pub(crate) steps: Vec<Step>,
    /// Whether one more command runs at the end, under a tier that sets an environment variable.
    /// The report must keep its results apart, as if from another kind of machine.
    pub(crate) has_other_kind: bool,
}

/// A test binary that is not on hwtest.
#[derive(Clone, Debug)]
pub(crate) struct ForeignBinary {
    pub(crate) harness: Harness,
    /// The attributes that a configuration entry gives to all tests of this binary.
    pub(crate) attrs: Vec<Attr>,
    /// For each test, the act of each attempt.
    pub(crate) scripts: [Vec<Act>; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Harness {
    Libtest,
    /// libtest-mimic.
    Mimic,
    /// A program that cannot list its tests, so it runs as one job.
    Opaque,
}

/// A filter that all steps have: `--hw-classification GENERIC` or `--tag 'not slow'`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Filter {
    Generic,
    NotSlow,
}

/// One run of the suite, with these flags. A sharded step has one command for each shard. All
/// commands write their journals to one folder.
#[derive(Clone, Debug)]
pub(crate) struct Step(pub(crate) Vec<Flag>);

/// A flag of a step, or an event around it. A `usize` in a variant is a test's position, modulo the
/// number of tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flag {
    Threads(u32),
    Retries(u32),
    Repeat,
    IsolateProcess,
    IsolateNone,
    FailFast,
    Shuffle(u8),
    /// `--seed`, where `None` stands for `random`.
    Seed(Option<u64>),
    NoCapture,
    /// Sets `LLVM_PROFILE_FILE`, as cargo-llvm-cov does.
    Coverage,
    IncludeIgnored,
    DenyFlaky,
    DenySkipped,
    DenyStale,
    /// Selects only this test, by name.
    Only(usize),
    Shards(u32),
    /// The last shard is never started.
    LoseShard,
    RerunFailed,
    FailedIn,
    /// This test sends SIGTERM to the run.
    Terminate(usize),
    /// This test sends SIGKILL to the run.
    Kill(usize),
    /// Before the step, the binary is replaced by another build.
    RebuildFirst,
    /// Before the step, the same command runs with `--explain`.
    ExplainFirst,
    /// Before the step, another command runs under a tier that requires the second adapter.
    RequireFirst,
}

impl Harness {
    pub(crate) fn binary(self) -> &'static str {
        match self {
            Self::Libtest => "libtest",
            Self::Mimic => "mimic",
            Self::Opaque => "opaque",
        }
    }

    /// Returns the ids of the tests in this harness's binary.
    pub(crate) fn ids(self) -> impl Iterator<Item = String> {
        let names: &[&str] = match self {
            Self::Libtest => &["tests::f0", "tests::f1", "tests::f2"],
            Self::Mimic => &["-h", "plain"],
            Self::Opaque => &["main"],
        };
        names.iter().map(move |name| format!("{} {name}", self.binary()))
    }
}

impl ForeignBinary {
    pub(crate) fn may_hang(&self) -> bool {
        self.scripts.iter().flatten().any(|&act| act == Act::Hang)
    }
}

impl Case {
    pub(crate) fn foreign(&self) -> &[ForeignBinary] {
        self.workspace.as_deref().unwrap_or_default()
    }

    pub(crate) fn has_time_limit(&self) -> bool {
        self.suite.tests.iter().any(Test::may_hang)
            || self.foreign().iter().any(ForeignBinary::may_hang)
    }
}

/// Finds the first item of a list that matches a pattern, and returns `Some(value)` for it.
macro_rules! find {
    ($list:expr, $pattern:pat => $value:expr) => {
        $list.iter().find_map(|&item| if let $pattern = item { Some($value) } else { None })
    };
}
pub(crate) use find;

impl Step {
    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.0.contains(&flag)
    }

    pub(crate) fn is_rerun(&self) -> bool {
        self.has(Flag::RerunFailed) || self.has(Flag::FailedIn)
    }

    pub(crate) fn shards(&self) -> u32 {
        find!(self.0, Flag::Shards(total) => total).unwrap_or(1)
    }

    pub(crate) fn loses_shard(&self) -> bool {
        self.has(Flag::LoseShard) && self.shards() > 1
    }
}

/// Drops each item that shares a group with an earlier item that was kept. `groups` returns an
/// item's groups as a bit mask.
fn without_conflicts<T: Copy>(mut items: Vec<T>, groups: impl Fn(T) -> u32) -> Vec<T> {
    let mut taken = 0;
    items.retain(|&item| {
        let is_free = taken & groups(item) == 0;
        taken |= if is_free { groups(item) } else { 0 };
        is_free
    });
    items
}

/// Generates a test's attributes, with no two in conflict. The attributes in `first` win over the
/// random ones.
fn attrs(first: Vec<Attr>) -> impl Strategy<Value = Vec<Attr>> {
    use self::Xfail::{Always, Known, MayPass, OnFirstGpu};
    use Attr::*;
    let common = vec![
        Xfail(Always),
        Xfail(Known),
        Xfail(MayPass),
        ShouldPanic,
        Retries(1),
        Retries(2),
        DependsOn(0),
        DependsOn(1),
        DependsOn(2),
        DependsOn(3),
        Generic,
        StaticLock,
        StaticLock,
        Params,
        Gpus(1),
        EachAdapter,
        EnvOnFirstGpu,
        QuarantineOnFirstGpu,
        Xfail(OnFirstGpu),
        Seeded,
        Seeded,
    ];
    let rare = vec![
        Slow,
        Env,
        Variants,
        Types,
        Trial,
        Gpus(2),
        SharedGpu,
        Requires(true),
        Requires(false),
        AllGpus,
        NoGpu,
        Cpus,
        Quarantine,
        ShouldPanicWithBug,
        Ignore,
        Exclusive,
        Lock,
        Isolated,
        MainThread,
        Mpi,
        Preserve,
        Wrap,
        WrapTwice,
    ];
    let [gpu, xfail, panic, retries, wrap, thread, form] = std::array::from_fn(|bit| 1 << bit);
    let groups = move |attr| match attr {
        Gpus(_) | SharedGpu | AllGpus | NoGpu | EachAdapter => gpu,
        Xfail(_) => xfail,
        ShouldPanic | ShouldPanicWithBug | Agree => panic,
        Retries(_) => retries,
        Wrap | WrapTwice => wrap,
        MainThread | Mpi => thread,
        // The fixture reads a parameter from the name of the test's thread.
        Params => thread | form,
        Trial => form | panic,
        _ => 0,
    };
    vec(prop_oneof![3 => select(common), 2 => select(rare)], 0..5)
        .prop_map(move |attrs| without_conflicts([first.clone(), attrs].concat(), groups))
}

fn act() -> impl Strategy<Value = Act> {
    use Act::*;
    let others = vec![
        Err,
        FailSubtest,
        Crash,
        Exit,
        Hang,
        CatchPanic,
        CatchPanicThenSkip,
        IgnoreThreadPanic,
        PassOnThreadPanic,
        ThreadPanicThenPanicKnown,
        ThreadPanicThenSkip,
        SkipInThread,
        CrashInThread,
        LeaveProcess,
        ChangeProcess,
        FailAtExit,
        Rebuild,
    ];
    prop_oneof![
        6 => Just(Pass),
        4 => select(vec![Panic, PanicKnown, Skip, SkipUnderLock]),
        2 => select(vec![LeftoverAct::PanicKnown, LeftoverAct::Skip, LeftoverAct::Crash, LeftoverAct::Exit]).prop_map(Leave),
        4 => select(others),
    ]
}

/// Generates an `#[agree]` test. It usually has several instances, most of which pass, since
/// otherwise the agreement has nothing to compare.
fn agreeing_test() -> impl Strategy<Value = Test> {
    use Act::*;
    let instances = [
        &[Attr::Variants][..],
        &[Attr::EachAdapter],
        &[Attr::Variants, Attr::Seeded],
        &[Attr::Variants, Attr::EachAdapter],
        &[],
    ];
    let attrs =
        select(instances.to_vec()).prop_flat_map(|more| attrs([&[Attr::Agree], more].concat()));
    let act = prop_oneof![
        4 => Just(Pass),
        5 => select(vec![ReturnOdd, ReturnOddIfSecond, ReturnOddIfSecond]),
        1 => select(vec![ReturnNothing, ReturnUnfit]),
        3 => act(),
    ];
    test(attrs, act)
}

fn test(
    attrs: impl Strategy<Value = Vec<Attr>>,
    act: impl Strategy<Value = Act>,
) -> impl Strategy<Value = Test> {
    use Hook::*;
    let hook = select(vec![
        CallTest,
        SkipBefore,
        SkipAfter,
        PanicBefore,
        PanicAfter,
        CrashBefore,
        CrashAfter,
        HangAfter,
        OmitTest,
    ]);
    let file = option::of(select(vec![RulesFile::Main, RulesFile::Included, RulesFile::Local]));
    (attrs, file, vec((act, option::weighted(0.12, hook)), 1..4))
        .prop_map(|(attrs, file, attempts)| Test { attrs, file, attempts })
}

fn suite() -> impl Strategy<Value = Suite> {
    use SetUpFault::*;
    let fault = select(vec![TeardownPanics, TeardownCrashes, SetUpPanics, SetUpCrashes]);
    let sources = select(vec![Sources::Whole, Sources::LoseTest, Sources::MayLoseTest]);
    (
        vec(prop_oneof![3 => test(attrs(Vec::new()), act()), 1 => agreeing_test()], 1..=MAX_TESTS),
        vec(option::weighted(0.12, fault), 0..3),
        chance::weighted(0.1),
        select(vec![0, 1, 2, 2]),
        chance::weighted(0.3),
        option::weighted(0.25, sources),
    )
        .prop_map(
            |(tests, set_up_faults, has_sick_gpu, adapters, has_stale_entry, sources)| Suite {
                adapters,
                has_stale_entry,
                tests,
                set_up_faults,
                has_sick_gpu,
                sources,
            },
        )
}

fn workspace() -> impl Strategy<Value = Vec<ForeignBinary>> {
    use Act::*;
    let script = || {
        vec(prop_oneof![5 => Just(Pass), 2 => select(vec![Panic, Panic, Crash, Exit, Hang])], 1..3)
    };
    let harness = select(vec![Harness::Libtest, Harness::Libtest, Harness::Mimic, Harness::Opaque]);
    let attrs = vec![
        Attr::Xfail(Xfail::Always),
        Attr::Gpus(1),
        Attr::Retries(1),
        Attr::Lock,
        Attr::Cpus,
        Attr::QuarantineOnFirstGpu,
    ];
    let foreign = (harness, subsequence(attrs, 0..3), [script(), script(), script()])
        .prop_map(|(harness, attrs, scripts)| ForeignBinary { harness, attrs, scripts });
    vec(foreign, 0..3).prop_map(|mut binaries| {
        binaries.dedup_by_key(|binary| binary.harness);
        binaries
    })
}

fn flags() -> impl Strategy<Value = Vec<Flag>> {
    use Flag::*;
    let plain = vec![
        Threads(2),
        Threads(3),
        Retries(1),
        Retries(2),
        Repeat,
        IsolateProcess,
        IsolateNone,
        FailFast,
        NoCapture,
        Coverage,
        IncludeIgnored,
        DenyFlaky,
        DenySkipped,
        DenyStale,
        RequireFirst,
        Shards(2),
        Shards(3),
        LoseShard,
        RebuildFirst,
        ExplainFirst,
    ];
    let position = || 0..MAX_TESTS;
    let flag = prop_oneof![
        19 => select(plain),
        1 => any::<u8>().prop_map(Shuffle),
        3 => option::weighted(0.7, 1..3u64).prop_map(Seed),
        2 => position().prop_map(Only),
        1 => position().prop_map(Terminate),
        1 => position().prop_map(Kill),
    ];
    vec(flag, 0..4)
}

fn step(may_rerun: bool) -> impl Strategy<Value = Step> {
    use Flag::*;
    let [threads, retries, isolation, shuffle, seed, only, split, signal] =
        std::array::from_fn(|bit| 1 << bit);
    let groups = move |flag| match flag {
        Threads(_) => threads,
        Retries(_) => retries,
        IsolateProcess | IsolateNone => isolation,
        Shuffle(_) => shuffle,
        Seed(_) => seed,
        Only(_) => only,
        Shards(_) | RerunFailed | FailedIn => split,
        Terminate(_) | Kill(_) => signal,
        _ => 0,
    };
    (option::weighted(0.7, select(vec![FailedIn, RerunFailed])), flags()).prop_map(
        move |(rerun, flags)| {
            let rerun = rerun.filter(|_| may_rerun);
            Step(without_conflicts(rerun.into_iter().chain(flags).collect(), groups))
        },
    )
}

pub(crate) fn cases() -> impl Strategy<Value = Case> {
    let filter = option::weighted(0.12, select(vec![Filter::Generic, Filter::NotSlow]));
    let steps = (step(false), vec(step(true), 0..3))
        .prop_map(|(first, later)| [vec![first], later].concat());
    let tiers = (chance::weighted(0.3), chance::weighted(0.15));
    (suite(), option::weighted(0.35, workspace()), 0..4u32, filter, tiers, steps).prop_map(
        |(suite, workspace, gpus, filter, (has_tier, has_other_kind), steps)| Case {
            suite,
            workspace,
            gpus,
            filter,
            has_tier,
            steps,
            has_other_kind,
        },
    )
}

/// Generates cases in which one `#[agree]` test runs several times, with different seeds and
/// values. In [`cases`], some other fault nearly always fails the report, which hides how the
/// report judges the values.
pub(crate) fn cases_of_values() -> impl Strategy<Value = Case> {
    use Act::*;
    use Attr::{EachAdapter, Seeded, Variants};
    let attrs = select(vec![
        vec![Seeded],
        vec![Seeded, Variants],
        vec![Seeded, EachAdapter],
        vec![Variants, EachAdapter],
    ]);
    let act = select(vec![Pass, Pass, Pass, ReturnOdd, ReturnOdd, ReturnOddIfSecond, Panic]);
    let rerun = option::weighted(0.3, select(vec![Flag::FailedIn, Flag::RerunFailed]));
    let steps = vec((rerun, 0..2u64), 2..4).prop_map(|mut steps| {
        steps[0].0 = None;
        let step = |(rerun, seed): (Option<Flag>, _)| {
            Step(rerun.into_iter().chain([Flag::Seed(Some(seed))]).collect())
        };
        steps.into_iter().map(step).collect()
    });
    (attrs, vec((act, Just(None)), 2..5), steps, chance::weighted(0.6)).prop_map(
        |(attrs, attempts, steps, has_other_kind)| {
            let test = Test { attrs: [vec![Attr::Agree], attrs].concat(), file: None, attempts };
            let suite = Suite {
                tests: vec![test],
                adapters: 2,
                has_stale_entry: false,
                set_up_faults: Vec::new(),
                has_sick_gpu: false,
                sources: None,
            };
            Case {
                suite,
                workspace: None,
                gpus: 0,
                filter: None,
                has_tier: false,
                steps,
                has_other_kind,
            }
        },
    )
}
