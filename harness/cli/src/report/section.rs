//! A report's content, independent of its format. Text, Markdown and HTML are rendered from these
//! types.

use serde::Serialize;

use super::numbers::{DifferingValues, Picture};
use super::{TestRecord, natural_cmp};
use hwtest_engine::text::fixed_hash;

#[derive(Serialize)]
pub(super) struct ReportSections {
    pub(super) passed: bool,
    pub(super) headline: String,
    /// When the run took place, as text.
    pub(super) date: String,
    /// Why the run as a whole cannot be trusted.
    pub(super) problems: Vec<String>,
    /// The failures by cause. This section has no groups if nothing failed.
    pub(super) failures: Section,
    /// The other sections, none of which is empty.
    pub(super) sections: Vec<Section>,
}

#[derive(Serialize)]
pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) columns: Vec<&'static str>,
    pub(super) groups: Vec<Group>,
}

/// Rows that have something in common, such as a cause. A plain table is one group without a
/// heading.
#[derive(Default, Serialize)]
pub(super) struct Group {
    pub(super) heading: String,
    pub(super) notes: Vec<String>,
    /// The full message, if the heading shows only its start.
    pub(super) quote: Option<String>,
    /// The command that reruns the group's first test.
    pub(super) command: Option<String>,
    pub(super) rows: Vec<Row>,
    pub(super) total: Option<Vec<String>>,
    /// The differing values that the heading describes. The HTML report draws `picture` from them.
    #[serde(skip)]
    pub(super) subject: Option<DifferingValues>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) picture: Option<Picture>,
}

#[derive(Default, Serialize)]
pub(super) struct Row {
    pub(super) cells: Vec<String>,
    /// The HTML anchor of the row's test, if the test has failed at least once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) anchor: Option<String>,
    /// Whether the row shows nothing wrong. Such rows are dropped first when a table is truncated.
    #[serde(skip)]
    pub(super) is_uneventful: bool,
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

    /// The names of the columns that [`Row::of`] starts with.
    pub(super) const TEST_COLUMNS: [&str; 3] = ["test", "binary", "machine"];

    /// Creates a row with the test's name, binary and machine, followed by the cells in `more`.
    pub(super) fn of(test: TestRecord, more: &[&str]) -> Self {
        let [binary, name, machine] = test.key();
        let cells = [name, binary, machine]
            .into_iter()
            .chain(more.iter().copied())
            .map(str::to_owned)
            .collect();
        let has_page = test.has_failed() || test.record.result.is_flaky();
        Self { cells, anchor: has_page.then(|| anchor(test)), is_uneventful: false }
    }
}

/// Returns a test's HTML anchor. It depends only on binary, name and machine, so a link still works
/// when the report is written again.
pub(super) fn anchor(test: TestRecord) -> String {
    format!("t{:014x}", fixed_hash(&test.key().join("\n")))
}

pub(super) fn sorted<'a>(tests: impl IntoIterator<Item = TestRecord<'a>>) -> Vec<TestRecord<'a>> {
    let mut tests = Vec::from_iter(tests);
    tests.sort_by(|a, b| natural_cmp(a.key(), b.key()));
    tests
}
