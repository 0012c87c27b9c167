//! Parses what a run has left behind: the log in which the tests say what they really did, and the
//! journals in which hwtest reports on them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use support::script::{Act, Hook, LeftoverAct, SetUpFault};

/// Identifies a test instance as `binary name`, for example `ours t0::a`.
pub(crate) type Id = String;

pub(crate) fn binary_of(id: &str) -> &str {
    id.split(' ').next().unwrap()
}

/// What really happened in one attempt, according to the test's own log.
#[derive(Clone, Debug, Default)]
pub(crate) struct LoggedAttempt {
    /// The id of the process that ran the attempt.
    pub(crate) process: i32,
    pub(crate) devices: Vec<String>,
    /// Whether the environment variable `FIRST` was set. Only tests on the first device may have
    /// it.
    pub(crate) has_first_variable: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) body: Option<Act>,
    pub(crate) hook: Option<Hook>,
    /// What threads left by earlier tests did during this attempt.
    pub(crate) leftovers: Vec<LeftoverAct>,
    /// Whether an earlier attempt in the same process skipped.
    pub(crate) follows_skip: bool,
    /// Whether this was the last attempt in a process whose exit handler then failed.
    pub(crate) exit_failed: bool,
}

impl LoggedAttempt {
    fn has_skip(&self) -> bool {
        use Act::*;
        matches!(self.body, Some(Skip | SkipUnderLock | CatchPanicThenSkip | SkipInThread))
            || matches!(self.hook, Some(Hook::SkipBefore | Hook::SkipAfter))
            || self.leftovers.contains(&LeftoverAct::Skip)
    }
}

/// All that the fixtures logged during one command.
#[derive(Debug, Default)]
pub(crate) struct Log {
    pub(crate) attempts: BTreeMap<Id, Vec<LoggedAttempt>>,
    pub(crate) set_up_faults: Vec<SetUpFault>,
    /// Whether a test sent a signal to the run.
    pub(crate) was_signalled: bool,
    /// Whether two tests with a static lock ran at the same time.
    pub(crate) has_overlap: bool,
    pub(crate) processes: BTreeSet<i32>,
}

impl Log {
    pub(crate) fn parse(text: &str) -> Self {
        let (mut log, mut last_in) = (Self::default(), BTreeMap::new());
        for line in text.lines() {
            let [process, id, event] = Vec::from_iter(line.split('\t'))[..] else {
                panic!("{line}")
            };
            let (process, (kind, value)) =
                (process.parse().unwrap(), event.split_once(' ').unwrap_or((event, "")));
            log.processes.insert(process);
            match kind {
                "begin" => {
                    let follows_skip =
                        log.all().any(|(_, it)| it.process == process && it.has_skip());
                    let attempts = log.attempts.entry(id.into()).or_default();
                    attempts.push(LoggedAttempt {
                        process,
                        follows_skip,
                        ..LoggedAttempt::default()
                    });
                    last_in.insert(process, (id, attempts.len() - 1));
                }
                "devices" => log.last(id).devices = json(value),
                "first" => log.last(id).has_first_variable = json(value),
                "seed" => log.last(id).seed = json(value),
                "body" => log.last(id).body = json(value),
                "hook" => log.last(id).hook = json(value),
                "leftover" => log.last(id).leftovers.push(json(value)),
                "failing-exit" => {
                    let (id, attempt) = last_in[&process];
                    log.attempts.get_mut(id).unwrap()[attempt].exit_failed = true;
                }
                "trouble" => log.set_up_faults.push(json(value)),
                "child" => _ = log.processes.insert(json(value)),
                "overlap" => log.has_overlap = true,
                "stop" => log.was_signalled = true,
                _ => panic!("{line}"),
            }
        }
        log
    }

    fn last(&mut self, id: &str) -> &mut LoggedAttempt {
        self.attempts.get_mut(id).unwrap().last_mut().unwrap()
    }

    /// Returns the attempts of one instance, in order.
    pub(crate) fn of(&self, id: &str) -> &[LoggedAttempt] {
        self.attempts.get(id).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Id, &LoggedAttempt)> {
        self.attempts.iter().flat_map(|(id, all)| all.iter().map(move |logged| (id, logged)))
    }
}

fn json<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Pass,
    Xfail,
    Skip,
    Fail,
}

/// One test's result, as hwtest has reported it.
#[derive(Clone, Debug)]
pub(crate) struct Reported {
    pub(crate) verdict: Verdict,
    /// Whether attempts before the last one failed.
    pub(crate) was_retried: bool,
    pub(crate) was_interrupted: bool,
    /// Whether the test did not run only because of another failure.
    pub(crate) is_blocked: bool,
    pub(crate) devices: Value,
    /// The run's seed and the test's own, if the result depends on a seed.
    pub(crate) seed: Option<(u64, u64)>,
    /// For an agreement, the names of the instances whose values it compared.
    pub(crate) compared: BTreeSet<String>,
}

impl Reported {
    pub(crate) fn is_flaky(&self) -> bool {
        self.was_retried && self.verdict != Verdict::Fail
    }
}

/// The contents of all journals that one command wrote.
#[derive(Debug, Default)]
pub(crate) struct Journals {
    pub(crate) binaries: BTreeSet<String>,
    pub(crate) planned: BTreeSet<Id>,
    pub(crate) results: BTreeMap<Id, Reported>,
    /// The binaries whose journals have an error other than a signal.
    pub(crate) errors: BTreeSet<String>,
    /// Whether a journal has its final record, which a run that died does not write.
    pub(crate) has_ended: bool,
    /// The devices that the run stopped using.
    pub(crate) sick: Vec<String>,
}

impl Journals {
    pub(crate) fn add(&mut self, text: &str) {
        let mut lines = text.lines().map(json::<Value>);
        let header = lines.next().unwrap();
        let binary = header["binary"].as_str().unwrap();
        let id = |name: &Value| format!("{binary} {}", name.as_str().unwrap());
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        self.binaries.insert(binary.into());
        self.planned.extend(list(&header["tests"]).iter().map(id));
        for line in lines {
            let (finished, ended) = (&line["finished"], &line["ended"]);
            if finished.is_object() {
                let earlier =
                    self.results.insert(id(&finished["name"]), reported(&finished["result"]));
                assert!(earlier.is_none(), "a second result: {line}");
            }
            let errors = [list(&ended["errors"]), vec![line["error"].clone()]].concat();
            if errors
                .iter()
                .flat_map(Value::as_str)
                .any(|it| !it.starts_with("the run was interrupted"))
            {
                self.errors.insert(binary.into());
            }
            self.has_ended |= ended.is_object();
            self.sick
                .extend(list(&ended["sick_devices"]).iter().map(|it| it["device"].to_string()));
        }
    }
}

fn reported(result: &Value) -> Reported {
    let (outcome, seed) = (&result["last"]["outcome"], &result["last"]["seed"]);
    let kinds =
        [("xfailed", Verdict::Xfail), ("skipped", Verdict::Skip), ("failed", Verdict::Fail)];
    Reported {
        verdict: kinds
            .iter()
            .find(|(key, _)| outcome[key].is_object())
            .map_or(Verdict::Pass, |it| it.1),
        was_retried: result["retried"].is_array(),
        was_interrupted: outcome["failed"]["cause"] == "interrupted",
        is_blocked: result["is_blocked"] == true,
        devices: result["last"]["ran"]["devices"].clone(),
        seed: seed["run"].as_u64().zip(seed["value"].as_u64()),
        compared: serde_json::from_value(result["last"]["compared"].clone()).unwrap_or_default(),
    }
}

/// All that is known about one finished command.
pub(crate) struct Evidence {
    pub(crate) process: i32,
    pub(crate) code: Option<i32>,
    pub(crate) log: Log,
    pub(crate) journals: Journals,
}
