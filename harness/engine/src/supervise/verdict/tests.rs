//! Table tests of the verdict: each row describes an attempt, and the start of the expected
//! outcome.

use super::*;
use crate::model::JobId;
use crate::pattern::Pattern;
use crate::protocol;

/// What happened, and what was expected.
#[derive(Default)]
struct Scenario {
    worker: Account,
    ranks: Vec<Account>,
    stop: Option<StopReason>,
    dying_thread: Option<ThreadOrigin>,
    follows_another: bool,
    follows_skip: bool,
    is_repeat: bool,
    should_panic: Option<ShouldPanic>,
    xfails: Vec<PlannedXfail>,
    output: &'static str,
    too_slow: bool,
}

fn began() -> Account {
    Account { phase: Phase::Running, ..Account::default() }
}

fn ended(end: End) -> Account {
    Account { body: Some(end.into()), ..began() }
}

fn panicked(message: &str) -> Account {
    ended(End::Panicked(Payload::Text(message.into())))
}

fn exit(code: i32) -> Option<Exit> {
    Some(Exit { success: code == 0, how: format!("exited with {code}") })
}

/// Builder methods that derive one account from another.
trait AccountBuilder: Sized {
    fn account(self) -> Account;

    fn exiting(self, code: i32) -> Account {
        Account { exit: exit(code), ..self.account() }
    }

    fn skipping(self, by_own_thread: bool) -> Account {
        let mut account = self.account();
        let skip =
            protocol::SkipCall { reason: Some("why".into()), by_own_thread, is_after_body: false };
        account.body.as_mut().unwrap().skip = Some(skip);
        account
    }

    /// Marks the body as ended by another thread's panic, as happens under `panic=abort`.
    fn by_other_thread(self) -> Account {
        let mut account = self.account();
        let body = account.body.as_mut().unwrap();
        (body.ended_by_other_thread, body.panic) = (true, Some(Panic::new("no", None).into()));
        account
    }

    fn skipping_late(self) -> Account {
        let mut account = self.skipping(true).after_body();
        account.body.as_mut().unwrap().skip.as_mut().unwrap().is_after_body = true;
        account
    }

    fn after_body(self) -> Account {
        Account { is_after_body: true, ..self.account() }
    }

    fn disturbed(self) -> Account {
        Account { was_disturbed: true, ..self.account() }
    }

    fn with_thread_panic(self) -> Account {
        Account { thread_panics: vec![Panic::new("in a helper", None)], ..self.account() }
    }

    fn with_subtest(self, subtest: Account) -> Account {
        let mut account = self.account();
        account.subtests.push(("part".into(), subtest.body.unwrap()));
        account
    }

    fn preparing(self) -> Account {
        Account { phase: Phase::Preparing, ..self.account() }
    }
}

impl AccountBuilder for Account {
    fn account(self) -> Account {
        self
    }
}

fn one(worker: Account) -> Scenario {
    Scenario { worker, ..Scenario::default() }
}

fn mpi<const N: usize>(launcher: Option<Exit>, ranks: [Account; N]) -> Scenario {
    Scenario { ranks: ranks.into(), ..one(ended(End::Launched(launcher)).preparing()) }
}

impl Scenario {
    fn stopped(self, stop: StopReason) -> Self {
        Self { stop: Some(stop), ..self }
    }

    fn xfail(self) -> Self {
        Self { xfails: vec![PlannedXfail::default()], ..self }
    }

    fn xfail_matching(mut self, pattern: &str) -> Self {
        self.xfails.push(PlannedXfail {
            matches: Some(Pattern::new(pattern).unwrap().into()),
            ..PlannedXfail::default()
        });
        self
    }

    fn should_panic(self, expected: Option<&'static str>) -> Self {
        Self { should_panic: Some(ShouldPanic { expected: expected.map(Into::into) }), ..self }
    }

    fn on_a_used_worker(self) -> Self {
        Self { follows_another: true, ..self }
    }

    fn dying_in(self, thread: ThreadOrigin) -> Self {
        Self { dying_thread: Some(thread), ..self.on_a_used_worker() }
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence {
            worker: &self.worker,
            ranks: &self.ranks,
            stop: self.stop.as_ref(),
            duration: SECOND,
            output: self.output,
            dying_thread: self.dying_thread,
            frame: None,
            follows_another: self.follows_another,
            follows_skip: self.follows_skip,
            is_repeat: self.is_repeat,
        }
    }

    /// Returns the verdict as text: the kind of outcome, and its message.
    fn verdict(&self) -> String {
        let expected = Expectations {
            should_panic: self.should_panic.as_ref(),
            place: &Place::default(),
            xfails: self.xfails.iter().collect(),
            too_slow: self.too_slow.then_some(SECOND),
        };
        let outcome = match verdict(&self.evidence(), &expected) {
            Verdict::Final { outcome, .. } => outcome,
            Verdict::Repeat(Repeat::Disturbed) => return "again".into(),
            Verdict::Repeat(Repeat::Poisoned) => return "poisoned".into(),
            Verdict::Repeat(Repeat::Excused) => return "excused".into(),
            Verdict::Repeat(Repeat::Died(it)) => {
                return format!("suspects {:?}: {}", it.left_by, it.death.how);
            }
        };
        let kind = match &outcome {
            Outcome::Passed => "pass".into(),
            Outcome::Xfailed { .. } => "xfail".into(),
            Outcome::Skipped { .. } => "skip".into(),
            Outcome::Failed { cause, .. } => format!("{cause:?}").to_lowercase(),
        };
        outcome.message().map_or(kind.clone(), |message| format!("{kind}: {message}"))
    }
}

const SECOND: Duration = Duration::from_secs(1);
const TIMED_OUT: StopReason = StopReason::TimedOut(SECOND);

fn check<const N: usize>(table: [(Scenario, &str); N]) {
    for (row, (case, expected)) in table.iter().enumerate() {
        let verdict = case.verdict();
        assert!(verdict.starts_with(expected), "row {row}: expected {expected:?}, got {verdict:?}");
    }
}

#[test]
fn a_pass_needs_a_body_that_began_and_returned() {
    check([
        (one(ended(End::Returned)), "pass"),
        (one(ended(End::Returned).exiting(0)), "pass"),
        (one(ended(End::Returned).preparing()), "harness"),
        (one(ended(End::Erred(None))), "assert"),
        (one(panicked("no")), "assert"),
        (one(began().exiting(0)), "crash: the test's process exited with 0 before the test ended"),
        (one(ended(End::Returned)).stopped(TIMED_OUT), "timeout: the test timed out after 1s"),
        (one(ended(End::Returned)).stopped(StopReason::Interrupted("SIGINT")), "interrupted"),
        (
            one(began()).stopped(StopReason::Breach(protocol::Garbled.into())),
            "crash: the test's process was ended: something else wrote",
        ),
        (
            one(ended(End::Returned).with_subtest(panicked("no"))),
            "assert: 1 of 1 subtests failed: part",
        ),
        (one(ended(End::Returned).with_subtest(ended(End::Skipped).skipping(true))), "pass"),
        (one(began().exiting(1).with_subtest(panicked("no"))), "crash"),
        (Scenario { too_slow: true, ..one(ended(End::Returned)) }, "slow"),
    ]);
}

#[test]
fn a_failure_keeps_the_words_of_its_panics() {
    let case = one(ended(End::Returned).with_subtest(panicked("no")).with_thread_panic());
    assert_eq!(subtests(&case.evidence())[0].outcome, Outcome::failed(Failure::Assert, "no"));
    assert_eq!(case.evidence().panic().unwrap().message, "in a helper");
    let case = one(panicked("no").by_other_thread().with_thread_panic());
    assert_eq!(case.evidence().panic().unwrap().message, "no");
}

#[test]
fn should_panic_goes_by_libtests_rules() {
    check([
        (one(panicked("no room")).should_panic(None), "pass"),
        (one(panicked("no room")).should_panic(Some("room")), "pass"),
        (one(panicked("no room")).should_panic(Some("time")), "assert: panic did not contain"),
        (
            one(ended(End::Panicked(Payload::Other("u8".into())))).should_panic(Some("8")),
            "assert: expected panic with string",
        ),
        (one(ended(End::Returned)).should_panic(None), "assert: test did not panic"),
        (one(began().exiting(1)).should_panic(None), "crash"),
        (one(panicked("in a parameter").preparing()).should_panic(None), "harness"),
        (one(ended(End::Skipped).skipping(true)).should_panic(None), "skip: why"),
    ]);
}

#[test]
fn a_skip_never_hides_a_failure() {
    check([
        (one(ended(End::Skipped).skipping(true)), "skip: why"),
        (one(ended(End::Returned).skipping(false)), "skip: why"),
        (one(panicked("no").skipping(false)), "assert"),
        (one(ended(End::Erred(None)).skipping(true)), "assert"),
        (one(ended(End::Skipped).skipping(true)).stopped(TIMED_OUT), "timeout"),
        (
            one(ended(End::Skipped).skipping(true).exiting(23)),
            "crash: the test's process exited with 23 after",
        ),
        (one(ended(End::Skipped).skipping(true).with_subtest(panicked("no"))), "assert"),
    ]);
}

#[test]
fn nothing_excuses_a_hook_and_its_skip_replaces_only_a_pass() {
    let hook_panicked = || ended(End::HookPanicked("a leak".into())).after_body();
    let late = || ended(End::Returned).skipping_late();
    check([
        (one(hook_panicked()).xfail(), "assert: a leak"),
        (one(hook_panicked()).should_panic(None), "assert: a leak"),
        (
            one(began().after_body().exiting(1)).xfail(),
            "crash: the test's process exited with 1 before the test ended, in a hook",
        ),
        (
            one(began().after_body()).stopped(TIMED_OUT).xfail(),
            "timeout: the test timed out after 1s, in a hook",
        ),
        (one(panicked("no").after_body()).xfail(), "xfail"),
        (mpi(None, [began().after_body(), panicked("no")]).xfail(), "xfail"),
        (one(late()), "skip: why"),
        (mpi(exit(0), [late().exiting(0)]), "skip: why"),
        (one(late()).xfail(), "assert: the test passed, but"),
        (one(late()).should_panic(None), "assert: test did not panic"),
        (one(panicked("no").skipping_late()).xfail(), "xfail"),
    ]);
}

#[test]
fn only_a_pass_excuses_a_panic_in_a_thread_that_the_body_has_not_passed_on() {
    let beside = |account: Account| one(account.with_thread_panic());
    let skipped = || ended(End::Skipped).skipping(true);
    check([
        (beside(ended(End::Returned)), "pass"),
        (beside(panicked("no")).should_panic(None), "pass"),
        (beside(skipped()), "assert: a thread of the test panicked: in a helper; a skip"),
        (beside(skipped()).xfail_matching("helper"), "assert"),
        (
            beside(panicked("no")).xfail(),
            "assert: a thread of the test panicked: in a helper; `#[xfail]`",
        ),
        (beside(panicked("no")).xfail_matching("no"), "assert"),
        (beside(panicked("no")).xfail_matching("no|helper"), "xfail"),
        (beside(panicked("in a helper")).xfail(), "xfail"),
        (beside(panicked("a scoped thread panicked")).xfail(), "xfail"),
    ]);
}

#[test]
fn a_leftover_thread_costs_the_running_test_nothing() {
    let (crashed, leftover) = (|| one(began().exiting(1)), ThreadOrigin::Leftover(JobId(7)));
    let skipped_by_other = || ended(End::Returned).skipping(false).disturbed();
    check([
        (crashed().dying_in(leftover), "suspects Some(JobId(7)): exited with 1"),
        (crashed().dying_in(leftover).stopped(TIMED_OUT).xfail(), "suspects Some"),
        (crashed().dying_in(leftover).stopped(StopReason::Interrupted("SIGINT")), "interrupted"),
        (crashed().dying_in(ThreadOrigin::Own).xfail(), "xfail"),
        (crashed().dying_in(ThreadOrigin::Started).xfail(), "xfail"),
        (crashed().dying_in(ThreadOrigin::Unknown).xfail(), "suspects None"),
        (crashed().dying_in(ThreadOrigin::Unknown), "crash"),
        (crashed().on_a_used_worker().stopped(TIMED_OUT).xfail(), "xfail"),
        (
            one(panicked("no").by_other_thread()).should_panic(None).dying_in(leftover),
            "suspects Some",
        ),
        (one(panicked("no").by_other_thread()).should_panic(None), "pass"),
        (one(skipped_by_other()), "again"),
        (Scenario { is_repeat: true, ..one(skipped_by_other()) }, "skip"),
        (one(skipped_by_other().with_thread_panic()), "again"),
        (one(ended(End::Skipped).skipping(true).disturbed().with_thread_panic()), "assert"),
        (one(ended(End::Returned).skipping(false)).on_a_used_worker(), "skip"),
        (one(ended(End::Returned).disturbed()), "pass"),
        (one(ended(End::Returned).disturbed().with_subtest(skipped_by_other())), "again"),
        (one(panicked("no").disturbed()).xfail(), "again"),
        (one(panicked("no").skipping(false).disturbed()), "assert"),
    ]);
    let is_suspect = |thread| crashed().dying_in(thread).evidence().death().is_some();
    assert!(is_suspect(leftover) && !is_suspect(ThreadOrigin::Own));
}

#[test]
fn xfail_excuses_only_a_body_that_ran() {
    let unstarted = || [Account::default(), Account::default()];
    check([
        (one(panicked("no")).xfail(), "xfail"),
        (one(began().exiting(1)).xfail(), "xfail"),
        (one(began().exiting(1)).xfail().on_a_used_worker(), "suspects None"),
        (one(panicked("no")).stopped(StopReason::Breach(Breach::StartedTwice)).xfail(), "harness"),
        (one(began()).stopped(TIMED_OUT).xfail(), "xfail"),
        (one(ended(End::Returned)).xfail(), "assert: the test passed, but"),
        (one(ended(End::Skipped).skipping(true)).xfail(), "skip"),
        (one(panicked("no").exiting(23)).xfail(), "crash"),
        (one(panicked("no").preparing()).xfail(), "harness"),
        (
            one(began().preparing().exiting(1)).xfail(),
            "harness: the test's process exited with 1 before the test began",
        ),
        (one(began().preparing()).stopped(StopReason::NeverBegan(SECOND)).xfail(), "harness"),
        (
            one(ended(End::Refused("no launcher".into())).preparing()).xfail(),
            "harness: no launcher",
        ),
        (one(began()).stopped(StopReason::Interrupted("SIGINT")).xfail(), "interrupted"),
        (mpi(exit(1), unstarted()).xfail(), "harness: no result came from rank 0, rank 1"),
        (mpi(None, [began(), Account::default()]).stopped(TIMED_OUT).xfail(), "harness"),
        (mpi(None, [began(), Account::default().exiting(127)]).xfail(), "harness: rank 1 exited"),
        (mpi(None, [began(), panicked("no")]).xfail(), "xfail"),
    ]);
}

#[test]
fn an_mpi_pass_needs_every_rank_and_the_launcher() {
    let passed = || ended(End::Returned).exiting(0);
    let skipped = || ended(End::Skipped).skipping(true);
    check([
        (mpi(exit(0), [passed(), passed()]), "pass"),
        (
            mpi(exit(1), [passed(), passed()]),
            "harness: every rank passed, but the launcher exited with 1",
        ),
        (mpi(exit(0), [passed(), began()]), "crash: no result came from rank 1"),
        (mpi(exit(0), [passed(), ended(End::Returned)]), "crash: no result came from rank 1"),
        (
            mpi(exit(0), [passed(), ended(End::Returned).exiting(23)]),
            "crash: rank 1 exited with 23 after",
        ),
        (mpi(None, [began(), began().exiting(0)]), "crash: rank 1 exited with 0"),
        (mpi(None, [panicked("no"), skipped()]), "assert: rank 0 failed"),
        (mpi(None, [began(), skipped()]), "skip: why (rank 0 did not finish)"),
        (mpi(exit(0), [passed(), skipped().exiting(23)]), "crash"),
        (Scenario { worker: began().preparing().exiting(1), ..mpi(None, [began()]) }, "crash"),
        (Scenario { worker: began().exiting(1), ..mpi(None, [Account::default()]) }, "harness"),
        (
            mpi(None, [passed(), began()]).stopped(TIMED_OUT),
            "timeout: the test timed out after 1s, waiting for rank 1",
        ),
        (
            mpi(exit(0), [passed(), passed().with_subtest(panicked("no"))]),
            "assert: 1 of 1 subtests failed: rank 1/part",
        ),
    ]);
    assert_eq!(mpi(exit(0), [passed(), skipped().exiting(0)]).verdict(), "skip: why");
}

#[test]
fn an_xfail_with_a_pattern_excuses_only_what_matches() {
    const PANIC: &str = "thread 'overflow' (7) panicked at overflow.rs:1:1:\nno\nstack backtrace:\n   0: t::overflow\n      at overflow.rs:1:1\nlater";
    const OVERFLOW: &str = "thread 'deep' (7) has overflowed its stack";
    let printing = |output, case: Scenario| Scenario { output, ..case };
    let lenient = |case: Scenario| Scenario {
        xfails: vec![PlannedXfail { may_pass: true, ..PlannedXfail::default() }],
        ..case
    };
    check([
        (one(panicked("off by 1e-7")).xfail_matching("1e-[0-9]"), "xfail"),
        (printing("off by 1e-7", one(began().exiting(1))).xfail_matching("off by"), "xfail"),
        (one(began().exiting(1)).xfail_matching("exited with"), "xfail"),
        (one(began().exiting(1)).xfail_matching("off by"), "crash: the test's process exited"),
        (
            one(panicked("no")).xfail_matching("off by"),
            "assert: `#[xfail]` expects a failure that matches `off by`",
        ),
        (one(panicked("a")).xfail_matching("^a").xfail_matching("^b"), "xfail"),
        (mpi(None, [began(), panicked("halo")]).xfail_matching("halo"), "xfail"),
        (printing(PANIC, one(panicked("no"))).xfail_matching("overflow"), "assert"),
        (printing(PANIC, one(panicked("no"))).xfail_matching("later"), "xfail"),
        (printing(OVERFLOW, one(began().exiting(1))).xfail_matching("deep"), "crash"),
        (printing(OVERFLOW, one(began().exiting(1))).xfail_matching("has overflowed"), "xfail"),
        (lenient(one(ended(End::Returned))), "pass"),
        (lenient(one(panicked("no"))), "xfail"),
    ]);
}

#[test]
fn poison_after_a_skip_decides_no_verdict() {
    let after_skip = |account| Scenario { follows_skip: true, ..one(account).on_a_used_worker() };
    let poisoned = |account| Account { has_met_poison: true, ..account };
    let printing =
        |account| Scenario { output: "Error: PoisonError { .. }", ..after_skip(account) };
    let mut skipped = ended(End::Skipped).skipping(true);
    skipped.body.as_mut().unwrap().skip.as_mut().unwrap().reason = Some("PoisonError".into());
    let should_panic = || Some(ShouldPanic { expected: None });
    let thread_panics = vec![Panic::new("no", None)];
    check([
        (after_skip(poisoned(panicked("no"))), "poisoned"),
        (after_skip(poisoned(began().exiting(1))), "poisoned"),
        (after_skip(poisoned(panicked("no"))).xfail_matching("no"), "poisoned"),
        (Scenario { should_panic: should_panic(), ..after_skip(panicked("busy")) }, "excused"),
        (after_skip(panicked("busy")).xfail_matching("busy"), "excused"),
        (after_skip(skipped), "poisoned"),
        (printing(ended(End::Erred(None))), "poisoned"),
        (after_skip(ended(End::Erred(None))), "assert"),
        (printing(Account { thread_panics, ..ended(End::Erred(None)) }), "assert"),
        (printing(ended(End::Returned)), "pass"),
        (printing(panicked("no")), "assert"),
        (one(poisoned(panicked("no"))).on_a_used_worker(), "assert"),
    ]);
    assert!(
        one(ended(End::Returned).with_subtest(ended(End::Skipped).skipping(true)))
            .evidence()
            .has_skip()
    );
    assert!(one(ended(End::Skipped).skipping(true)).evidence().has_skip());
    assert!(!one(panicked("no")).evidence().has_skip());
}

#[test]
fn xfail_covers_a_threads_panic_only_if_the_body_repeats_its_message() {
    let failing = |own, of_thread| {
        let thread_panics = vec![Panic::new(of_thread, None)];
        one(Account { thread_panics, ..panicked(own) }).xfail_matching("^known")
    };
    let long = "long ".repeat(1000);
    check([
        (failing("known: lost", "lost"), "xfail"),
        (failing(&format!("known: {long}"), &long), "xfail"),
        (failing("known bug", ""), "assert"),
        (failing("known bug", "no"), "assert"),
        (failing("known bug", "bug"), "assert"),
    ]);
}
