//! Tests of which results, gaps and errors still stand after several runs.

use super::*;
use crate::model::{AttemptRun, INTERRUPTED, Identity, Shard, TestResult};

/// Builds a journal from each line. The runs start 10 s apart and take 5 s.
///
/// A word is a test with its result and device, as in `a:fail:gpu0`; a bare test name, which gets
/// no result; a header field as `key=value`; or one of the events `rerun`, `error`, `signal`,
/// `kill` and `refused`.
pub(in crate::report) fn journals(lines: &[&'static str]) -> Vec<Journal> {
    let journal = |(position, line): (usize, &&'static str)| {
        let (started, run) = (10.0 * (position + 1) as f64, Some(Identity::default()));
        let mut journal = Journal::new(Header {
            binary: "b".into(),
            machine: "m".into(),
            started,
            run,
            ..Header::default()
        });
        (journal.seconds, journal.is_cut_off) = (Some(5.0), false);
        line.split_whitespace().for_each(|word| add(&mut journal, word));
        journal
    };
    lines.iter().enumerate().map(journal).collect()
}

fn add(journal: &mut Journal, word: &'static str) {
    let header = &mut journal.header;
    let run = header.run.as_mut().unwrap();
    match word.split_once('=').unwrap_or((word, "")) {
        ("at", time) => header.started = time.parse().unwrap(),
        ("binary", id) => header.binary = id.into(),
        ("machine", name) => header.machine = name.into(),
        ("build", hash) => header.build = hash.into(),
        ("cargo", flag) => header.command = vec![flag.into(), "--".into()],
        ("digest", digest) => header.digest = digest.into(),
        ("out", name) => header.left_out.push(name.into()),
        ("shard", parts) => {
            let [first, last, total] = [0, 1, 2].map(|at| parts[at..=at].parse().unwrap());
            header.shard = Shard::new(first, last, total).unwrap();
        }
        ("filter", filter) => run.selection = filter.into(),
        ("id", id) => run.id = Some(id.into()),
        ("require", condition) => run.require.push(condition.into()),
        ("rerun", _) => run.is_rerun = true,
        ("error", _) => journal.errors.push("it broke".into()),
        ("refused", _) => {
            (journal.stop, journal.errors) = (Some(EarlyEnd::Require), vec!["unfit".into()])
        }
        ("signal", _) => {
            (journal.is_cut_off, journal.interruption) = (true, Some(INTERRUPTED.into()))
        }
        ("kill", _) => (journal.is_cut_off, journal.seconds) = (true, None),
        _ => {
            let parts = Vec::from_iter(word.split(':'));
            header.tests.push(parts[0].into());
            journal
                .records
                .extend(parts.get(1).map(|result| record(parts[0], result, &parts[2..])));
        }
    }
}

fn record(name: &'static str, word: &str, devices: &[&str]) -> Record {
    let attempt = |word| {
        let mut attempt = TestResult::without_running(match word {
            "fail" => Outcome::failed(Failure::Assert, ""),
            "cut" => Outcome::failed(Failure::Interrupted, ""),
            "xfail" => Outcome::Xfailed { reason: None },
            "skip" | "blocked" => Outcome::unable(""),
            _ => Outcome::Passed,
        })
        .last;
        let devices = devices.iter().map(|&device| device.into()).collect();
        attempt.ran = Some(AttemptRun { start: 0.0, seconds: 0.0, worker: 0, devices });
        attempt
    };
    let own = word.trim_start_matches("part-");
    let retried = Vec::from_iter((own == "flaky").then(|| attempt("fail")));
    Record {
        name: name.into(),
        module: String::new(),
        class: "".into(),
        variant: None,
        each_of: None,
        case: None,
        is_filtered: own != word,
        result: TestResult {
            is_blocked: own == "blocked",
            ..TestResult::after(retried, attempt(own))
        },
    }
}

/// Resolves the journals and describes what is left of each. A `!` after a result is an earlier
/// failure, and `-` is a journal that was fully superseded.
fn standing(lines: &[&'static str]) -> String {
    let mut journals = journals(lines);
    let conflicts = resolve(&mut journals);
    journals.sort_by(|a, b| a.header.started.total_cmp(&b.header.started));
    let describe = |journal: &Journal| {
        let result = |Record { name, result, .. }: &Record| {
            let word = format!("{:?}", result.last.outcome)[..4].to_lowercase();
            format!("{name}:{word}{}", "!".repeat(result.retried.len()))
        };
        let mut words =
            Vec::from_iter(Some(format!("[{}]", journal.header.machine)).filter(|it| it != "[m]"));
        words.extend(journal.records.iter().map(result));
        words.extend(journal.without_result().into_iter().map(Into::into));
        words.extend(journal.blocked.iter().map(|name| format!("blocked({name})")));
        words.extend(
            journal.errors.iter().map(|_| format!("error({})", journal.owed_for_errors.concat())),
        );
        words.extend(journal.cleared_errors.iter().map(|_| "mended".into()));
        words.extend(journal.is_cut_off.then(|| "cut".into()));
        words.extend(journal.is_replaced.then(|| "-".into()));
        words.join(" ")
    };
    Vec::from_iter(journals.iter().map(describe).chain(conflicts)).join(" | ")
}

fn check(table: &[(&[&'static str], &str)]) {
    for (lines, expected) in table {
        assert_eq!(standing(lines), *expected, "{lines:?}");
    }
}

#[test]
fn a_failure_stands_until_the_same_instance_passes_later() {
    check(&[
        (&["a:fail b:pass", "a:pass"], "b:pass | a:pass!"),
        (&["a:pass", "a:fail", "a:flaky", "a:pass"], "- | - | - | a:pass!!"),
        (&["a:pass b:pass c:skip", "a:fail b:skip c:skip"], "b:pass | a:fail c:skip"),
        (&["a:fail", "a:fail", "a:skip"], "- | a:fail! | -"),
        (&["a:fail:0 b:fail:0", "a:xfail:0 b:xfail:1"], "b:fail | a:xfai!"),
        (&["a:fail:0", "a:fail:1", "a:xfail:1"], "- | - | a:xfai!!"),
        (&["a:cut", "a:pass"], "- | a:pass"),
        (&["a:fail", "a:pass at=15"], "a:fail | -"),
        (&["a:fail", "a:pass at=16"], "- | a:pass!"),
        (&["a:fail", "a:part-pass filter=x"], "a:fail | -"),
        (&["a:part-fail filter=x", "a:part-pass filter=x"], "- | a:pass!"),
        (&["a:fail", "a:pass filter=x"], "- | a:pass!"),
    ]);
}

#[test]
fn another_machine_binary_or_build_has_other_instances() {
    check(&[
        (&["a:fail", "a:pass machine=n"], "a:fail | [n] a:pass"),
        (&["a:fail build=1", "a:pass binary=c build=2"], "a:fail | a:pass"),
        (&["a:fail build=1", "a:pass build=2"], "[m build 1] a:fail | [m build 2] a:pass"),
        (&["a:fail build=1", "a:pass build=2 cargo=--release"], "a:fail | [m --release] a:pass"),
        // The second is a copy of the first, from before its end.
        (&["a:fail", "a:fail at=10 kill", "a:pass at=10 machine=n"], "a:fail | [n] a:pass"),
    ]);
}

#[test]
fn a_gap_stands_until_a_later_run_fills_it() {
    check(&[
        (&["a:pass b kill"], "a:pass b cut"),
        (&["a:pass b c kill", "b:skip"], "a:pass c cut | b:skip"),
        (&["a:pass b signal", "b:pass"], "a:pass | b:pass"),
        (&["a:pass", "a kill"], "a:pass | a cut"),
        (&["a kill", "a kill"], "cut - | a cut"),
        (&["a", "a:part-pass filter=x"], "a | a:pass"),
        (&["a:fail b:blocked", "a:pass"], "b:skip blocked(b) | a:pass!"),
        (&["a:fail b:blocked", "a:pass b:pass"], "- | a:pass! b:pass"),
        (&["a:pass kill shard=112", "b:pass shard=222"], "a:pass cut | b:pass"),
        (&["a:pass kill shard=112", "shard=222 rerun"], "a:pass | "),
        (&["a:pass kill shard=123", "shard=233"], "a:pass | "),
        (&["a:pass kill shard=112", "shard=223"], "a:pass | "),
        (&["a:pass signal", "rerun at=12"], "a:pass cut | "),
    ]);
}

#[test]
fn an_error_stands_until_all_its_tests_have_run_again_without_one() {
    check(&[
        (&["a:pass b:pass error", "a:pass"], "b:pass error(b) | a:pass"),
        (&["a:pass b:pass error", "a:pass", "b:fail"], "mended - | a:pass | b:fail"),
        (&["a:pass", "a:pass error"], "- | a:pass error(a)"),
        (&["a:pass error", "a:pass error"], "error(a) - | a:pass error(a)"),
        (&["a:pass error", "a:pass signal"], "error(a) - | a:pass cut"),
        (&["a:pass error", "a:part-pass filter=x"], "error(a) - | a:pass"),
        (&["a:pass error shard=112", "a:pass shard=222"], "mended - | a:pass"),
        (&["error shard=112", "shard=222"], "error() | "),
        (&["error", "rerun"], "mended | "),
    ]);
}

#[test]
fn a_refused_shard_belongs_to_the_machine_that_then_ran_it() {
    let refused = "a require=gpu refused machine=unfit";
    check(&[
        (&[refused, "a:pass require=gpu"], "mended - | a:pass"),
        (
            &[refused, "a require=gpu refused machine=n", "a:pass require=gpu"],
            "mended - | mended - | a:pass",
        ),
        (&[refused, "a:pass require=gpu at=12"], "[unfit] a error(a) | a:pass"),
        (&[refused, "a:pass require=gpu binary=c"], "[unfit] a error(a) | a:pass"),
        (&[refused, "a:pass"], "[unfit] a error(a) | a:pass"),
        (&["a refused machine=named", "a:pass"], "[named] a error(a) | a:pass"),
        (&["a:fail require=gpu machine=n", "a:pass require=gpu"], "[n] a:fail | a:pass"),
    ]);
}

#[test]
fn only_the_newest_named_run_and_what_follows_it_counts() {
    let complaint =
        |run| format!("there are journals of {run}, which do not count beside the newer `y`");
    let expected = [
        "c:pass | d:pass | e:pass".into(),
        complaint("a run without an id"),
        complaint("the run `x`"),
    ];
    assert_eq!(
        standing(&["a:fail id=x", "b:fail", "c:pass id=y", "d:pass id=y", "e:pass"]),
        expected.join(" | ")
    );
}
