//! Groups failures by cause, and finds what the tests of each group have in common.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::section::{Group, Row, Section, sorted};
use super::{Merged, TestRecord};
use hwtest_engine::model::{Attempt, Failure, Outcome, Panic};
use hwtest_engine::text::{shortened, some_of};

/// Why an attempt failed: its message and source location.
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
                // A test that returns `Err` prints the error with this prefix.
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

    /// Returns the key by which causes are grouped. It ignores numbers, addresses and the names of
    /// the tests' temporary directories in the message.
    pub(super) fn key(&self) -> (Option<String>, String) {
        static VARYING: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"hwtest-[\w.-]+|-?(0x)?[0-9a-f]*[0-9][0-9a-f.]*"));
        (self.place.clone(), VARYING.replace_all(self.first_line(), "#").into_owned())
    }
}

/// Parses the last panic message in a test's output. This is needed for binaries of other
/// harnesses, and for old journals without the `panic` field.
fn printed_panic(output: &str) -> Option<Panic> {
    static PANIC: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?mR)^thread '.* panicked at (.+):\s(.*)"));
    let (_, [place, message]) = PANIC.captures_iter(output).last()?.extract();
    Some(Panic::new(message, Some(place.to_owned())))
}

/// A property that failed tests may have in common, such as their device or host.
struct Property {
    /// The property's name in the report, as in "only host ci-3".
    label: &'static str,
    values: fn(TestRecord) -> Vec<String>,
    /// Returns the set of tests within which the property is compared. A shared value is worth
    /// reporting only if it varies there: "only host A" says nothing if there is one host.
    scope: fn(TestRecord<'_>) -> &str,
}

const PROPERTIES: [Property; 6] = [
    Property {
        label: "variant",
        values: |it| {
            let variant = it.record.variant.as_deref().unwrap_or("default");
            Vec::from_iter((!it.record.is_agreement()).then(|| variant.into()))
        },
        scope: |it| &it.record.module,
    },
    Property {
        label: "device",
        values: |it| it.devices().to_vec(),
        scope: |it| &it.header.machine,
    },
    Property {
        label: "host",
        values: |it| vec![it.header.host.clone()],
        scope: |it| &it.header.machine,
    },
    Property {
        label: "shard",
        values: |it| vec![it.header.shard.to_string()],
        scope: |it| &it.header.binary,
    },
    Property { label: "binary", values: |it| vec![it.header.binary.clone()], scope: |_| "" },
    Property {
        label: "module",
        values: |it| vec![it.record.module.clone()],
        scope: |it| &it.header.binary,
    },
];

impl Property {
    /// Returns the scopes in which the tests that ran differ in this property.
    fn varying_scopes<'a>(&self, merged: &'a Merged) -> HashSet<&'a str> {
        let (mut firsts, mut varying_scopes) = (HashMap::new(), HashSet::new());
        for test in merged.tests().filter(|test| test.last().ran.is_some()) {
            let scope = (self.scope)(test);
            if !varying_scopes.contains(scope)
                && (self.values)(test)
                    .into_iter()
                    .any(|value| *firsts.entry(scope).or_insert(value.clone()) != value)
            {
                varying_scopes.insert(scope);
            }
        }
        varying_scopes
    }

    /// Returns a note such as "only device 0" if all `tests` share a value, and the property varies
    /// in the scope of one of them.
    fn in_common(&self, tests: &[TestRecord], varying_scopes: &HashSet<&str>) -> Option<String> {
        let mut common = tests
            .iter()
            .find(|&&test| varying_scopes.contains((self.scope)(test)))
            .map(|&test| (self.values)(test))?;
        for &test in tests {
            let own = (self.values)(test);
            common.retain(|value| own.contains(value));
        }
        common
            .into_iter()
            .find(|value| !value.is_empty())
            .map(|value| format!("only {} {value}", self.label))
    }
}

/// Builds the "Failures" section, with a group for each cause and the largest group first.
pub(super) fn failures(merged: &Merged) -> Section {
    let mut causes = BTreeMap::<_, Vec<TestRecord>>::new();
    for test in sorted(merged.tests().filter(|test| test.has_failed())) {
        causes.entry(Cause::of(test.last()).key()).or_default().push(test);
    }
    let mut causes = Vec::from_iter(causes.into_values());
    causes.sort_by_key(|tests| Reverse(tests.len()));
    let properties = Vec::from_iter(
        PROPERTIES.iter().filter(|_| !causes.is_empty()).map(|it| (it, it.varying_scopes(merged))),
    );
    let kinds = HashSet::<_>::from_iter(merged.journals.iter().map(|it| &it.header.machine));
    let has_several_kinds = kinds.len() > 1;
    let group = |tests: &Vec<TestRecord>| {
        let cause = Cause::of(tests[0].last());
        let common = properties
            .iter()
            .filter(|_| tests.len() > 1)
            .filter_map(|(it, varying_scopes)| it.in_common(tests, varying_scopes));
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
    let columns = [&Row::TEST_COLUMNS[..], &["host", "shard", "device", "seconds"]].concat();
    Section { title: "Failures", columns, groups: causes.iter().map(group).collect() }
}

fn row(test: TestRecord) -> Row {
    let (devices, seconds) = (test.devices().join(", "), format!("{:.2}", test.seconds()));
    let cells = [&*test.header.host, &test.header.shard.to_string(), &devices, &seconds];
    Row::of(test, &cells.map(|cell| if cell.is_empty() { "-" } else { cell }))
}
