//! A report's content, in a form that text, Markdown and the page all show.

use serde::Serialize;

use super::numbers::{Picture, Subject};
use super::{Test, naturally};
use hwtest_engine::text::fixed_hash;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) passed: bool,
    pub(super) headline: String,
    /// When it ran.
    pub(super) date: String,
    /// Why the run as a whole cannot be trusted.
    pub(super) problems: Vec<String>,
    /// It has no groups if nothing failed.
    pub(super) failures: Section,
    /// Each of these has a row.
    pub(super) sections: Vec<Section>,
}

#[derive(Serialize)]
pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) columns: Vec<&'static str>,
    pub(super) groups: Vec<Group>,
}

/// Rows with what they have in common. A plain table is one group without a heading.
#[derive(Default, Serialize)]
pub(super) struct Group {
    pub(super) heading: String,
    pub(super) notes: Vec<String>,
    /// A message in full, where the heading is only its start.
    pub(super) quote: Option<String>,
    pub(super) command: Option<String>,
    pub(super) rows: Vec<Row>,
    pub(super) total: Option<Vec<String>>,
    /// The values that its heading is about, of which the page has a picture.
    #[serde(skip)]
    pub(super) subject: Option<Subject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) picture: Option<Picture>,
}

#[derive(Default, Serialize)]
pub(super) struct Row {
    pub(super) cells: Vec<String>,
    /// That of a test which has failed, at least once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) anchor: Option<String>,
    /// Whether it shows nothing wrong, and so is the first to go when a table is cut.
    #[serde(skip)]
    pub(super) is_quiet: bool,
}

impl Section {
    pub(super) fn table(
        title: &'static str,
        columns: &[&'static str],
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let rows = Vec::from_iter(rows);
        let groups = Vec::from_iter((!rows.is_empty()).then(|| Group { rows, ..Group::default() }));
        Self { title, columns: columns.into(), groups }
    }
}

impl Row {
    pub(super) fn new<const N: usize>(cells: [&str; N]) -> Self {
        Self { cells: cells.map(str::to_owned).into(), ..Self::default() }
    }

    /// The columns of [`Row::of`].
    pub(super) const PLACE: [&str; 3] = ["test", "binary", "machine"];

    pub(super) fn of(test: Test, more: &[&str]) -> Self {
        let [binary, name, machine] = test.key();
        let cells = [name, binary, machine]
            .into_iter()
            .chain(more.iter().copied())
            .map(str::to_owned)
            .collect();
        let has_page = test.has_failed() || test.record.result.is_flaky();
        Self { cells, anchor: has_page.then(|| anchor(test)), is_quiet: false }
    }
}

/// It depends on nothing but which test this is, so a link outlives the report.
pub(super) fn anchor(test: Test) -> String {
    format!("t{:014x}", fixed_hash(&test.key().join("\n")))
}

pub(super) fn sorted<'a>(tests: impl IntoIterator<Item = Test<'a>>) -> Vec<Test<'a>> {
    let mut tests = Vec::from_iter(tests);
    tests.sort_by(|a, b| naturally(a.key(), b.key()));
    tests
}
