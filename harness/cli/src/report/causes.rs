//! Failures grouped by cause, with what the tests of each group have in common.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::section::{Group, Row, Section, sorted};
use super::{Merged, Test};
use hwtest_engine::model::{Attempt, Failure, Outcome, Panic};
use hwtest_engine::text::{shortened, some_of};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Cause {
    pub(super) message: String,
    /// Such as "at src/ops.rs:7:5".
    pub(super) place: Option<String>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

impl Cause {
    pub(super) fn of(attempt: &Attempt) -> Self {
        let note = attempt.outcome.message();
        let is_assertion =
            matches!(attempt.outcome, Outcome::Failed { cause: Failure::Assert, .. });
        let printed = || printed_panic(&attempt.output).filter(|_| note.is_none());
        match attempt.panic.as_deref().cloned().or_else(printed).filter(|_| is_assertion) {
            Some(Panic { message, place }) => {
                Self { message, place: place.map(|place| format!("at {place}")) }
            }
            None => {
                // What a test returns as its error is printed like this.
                let error = || attempt.output.lines().rfind(|line| line.starts_with("Error: "));
                let message =
                    shortened(note.or_else(error).unwrap_or("it failed, and gave no reason"), 2000)
                        .into();
                Self { message, place: attempt.frame.as_ref().map(|frame| format!("in {frame}")) }
            }
        }
    }

    pub(super) fn first_line(&self) -> &str {
        self.message.lines().find(|line| !line.trim().is_empty()).unwrap_or_default()
    }

    /// Equal for messages that differ only in numbers, addresses and the tests' directories.
    pub(super) fn key(&self) -> (Option<String>, String) {
        static VARYING: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"hwtest-[\w.-]+|-?(0x)?[0-9a-f]*[0-9][0-9a-f.]*"));
        (self.place.clone(), VARYING.replace_all(self.first_line(), "#").into_owned())
    }
}

/// For a binary of another harness, and for a journal that is older than its field `panic`.
fn printed_panic(output: &str) -> Option<Panic> {
    static PANIC: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?mR)^thread '.* panicked at (.+):\s(.*)"));
    let (_, [place, message]) = PANIC.captures_iter(output).last()?.extract();
    Some(Panic::new(message, Some(place.to_owned())))
}

/// Something that tests may have in common.
struct Trait {
    words: &'static str,
    values: fn(Test) -> Vec<String>,
    /// It explains something only where the tests with the same scope differ in it.
    scope: fn(Test<'_>) -> &str,
}

const TRAITS: [Trait; 6] = [
    Trait {
        words: "variant",
        values: |it| {
            let variant = it.record.variant.as_deref().unwrap_or("default");
            Vec::from_iter((!it.record.is_agreement()).then(|| variant.into()))
        },
        scope: |it| &it.record.module,
    },
    Trait { words: "device", values: |it| it.devices().to_vec(), scope: |it| &it.header.machine },
    Trait {
        words: "host",
        values: |it| vec![it.header.host.clone()],
        scope: |it| &it.header.machine,
    },
    Trait {
        words: "shard",
        values: |it| vec![it.header.shard.to_string()],
        scope: |it| &it.header.binary,
    },
    Trait { words: "binary", values: |it| vec![it.header.binary.clone()], scope: |_| "" },
    Trait {
        words: "module",
        values: |it| vec![it.record.module.clone()],
        scope: |it| &it.header.binary,
    },
];

impl Trait {
    /// The scopes in which it varies.
    fn telling<'a>(&self, merged: &'a Merged) -> HashSet<&'a str> {
        let (mut firsts, mut telling) = (HashMap::new(), HashSet::new());
        for test in merged.tests().filter(|test| test.last().ran.is_some()) {
            let scope = (self.scope)(test);
            if !telling.contains(scope)
                && (self.values)(test)
                    .into_iter()
                    .any(|value| *firsts.entry(scope).or_insert(value.clone()) != value)
            {
                telling.insert(scope);
            }
        }
        telling
    }

    fn in_common(&self, tests: &[Test], telling: &HashSet<&str>) -> Option<String> {
        let mut common = tests
            .iter()
            .find(|&&test| telling.contains((self.scope)(test)))
            .map(|&test| (self.values)(test))?;
        for &test in tests {
            let own = (self.values)(test);
            common.retain(|value| own.contains(value));
        }
        common
            .into_iter()
            .find(|value| !value.is_empty())
            .map(|value| format!("only {} {value}", self.words))
    }
}

/// The largest group is first.
pub(super) fn failures(merged: &Merged) -> Section {
    let mut causes = BTreeMap::<_, Vec<Test>>::new();
    for test in sorted(merged.tests().filter(|test| test.has_failed())) {
        causes.entry(Cause::of(test.last()).key()).or_default().push(test);
    }
    let mut causes = Vec::from_iter(causes.into_values());
    causes.sort_by_key(|tests| Reverse(tests.len()));
    let traits = Vec::from_iter(
        TRAITS.iter().filter(|_| !causes.is_empty()).map(|it| (it, it.telling(merged))),
    );
    let kinds = HashSet::<_>::from_iter(merged.journals.iter().map(|it| &it.header.machine));
    let has_several_kinds = kinds.len() > 1;
    let group = |tests: &Vec<Test>| {
        let cause = Cause::of(tests[0].last());
        let common = traits
            .iter()
            .filter(|_| tests.len() > 1)
            .filter_map(|(it, telling)| it.in_common(tests, telling));
        let machines = BTreeSet::from_iter(tests.iter().map(|test| &test.header.machine));
        let only = if machines.len() == 1 && has_several_kinds { "only " } else { "" };
        let machines = format!("{only}on {}", some_of(&Vec::from_iter(machines)));
        let common = Some(Vec::from_iter(common).join(", ")).filter(|text| !text.is_empty());
        let line = shortened(cause.first_line(), 160);
        Group {
            heading: format!("{} × {line}", tests.len()),
            notes: cause.place.iter().cloned().chain([machines]).chain(common).collect(),
            quote: (cause.message.trim() != line).then(|| cause.message.trim().to_owned()),
            command: Some(tests[0].command()),
            rows: tests.iter().copied().map(row).collect(),
            ..Group::default()
        }
    };
    let columns = [&Row::PLACE[..], &["host", "shard", "device", "seconds"]].concat();
    Section { title: "Failures", columns, groups: causes.iter().map(group).collect() }
}

fn row(test: Test) -> Row {
    let (devices, seconds) = (test.devices().join(", "), format!("{:.2}", test.seconds()));
    let cells = [&*test.header.host, &test.header.shard.to_string(), &devices, &seconds];
    Row::of(test, &cells.map(|cell| if cell.is_empty() { "-" } else { cell }))
}
