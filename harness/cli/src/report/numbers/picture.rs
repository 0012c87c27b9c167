//! Computes the data from which the HTML report draws a difference: a map of where the arrays
//! differ, and a histogram of the errors.

use std::collections::BTreeMap;

use hwtest_engine::model::Values;
use hwtest_numbers::Exact;
use hwtest_numbers::rule::ToleranceRule;
use hwtest_numbers::stored::{self, ChunkVisitor, Unreadable};
use serde::Serialize;

use crate::report::section::ReportSections;

/// The most pictures in a report. Each needs a pass over two files, and up to 8 KiB of the page.
const MAX_PICTURES: usize = 200;
const MAX_COLUMNS: usize = 128;
const MAX_ROWS: usize = 64;

/// Two arrays of values that differ, and the rule by which they were compared.
pub(in crate::report) struct DifferingValues {
    pub(super) got: Values,
    pub(super) want: Values,
    pub(super) rule: ToleranceRule,
}

/// The data for drawing one difference. The array is shown as a matrix, with its last axis across
/// and all other axes down.
#[derive(Serialize)]
pub(in crate::report) struct Picture {
    shape: Vec<usize>,
    /// How many values a cell covers, across and down.
    cell: [usize; 2],
    /// One string per row, with a digit per cell: the [`PairState`] of the cell's worst value.
    rows: Vec<String>,
    /// How many pairs are in each state.
    totals: [usize; 4],
    /// The histogram: for each power of ten, how many errors of that magnitude are within the
    /// tolerance, and how many beyond.
    spread: Vec<(i32, [usize; 2])>,
}

/// How two values compare. `STATES` in `page/difference.js` has the colours and labels in the same
/// order.
#[derive(Clone, Copy)]
enum PairState {
    Equal,
    Within,
    Beyond,
    NotFinite,
}

/// Builds a [`Picture`] from pairs of values, visited in row-major order.
struct Painter {
    rule: ToleranceRule,
    width: usize,
    cell: [usize; 2],
    index: usize,
    rows: Vec<Vec<u8>>,
    totals: [usize; 4],
    spread: BTreeMap<i32, [usize; 2]>,
}

impl ChunkVisitor for Painter {
    fn visit<E: Exact>(&mut self, got: &[E], want: &[E]) {
        for (&got, &want) in got.iter().zip(want) {
            self.paint(got.distance(want), self.rule.used(got, want) > 1.0);
        }
    }
}

impl Painter {
    fn paint(&mut self, error: f64, differs: bool) {
        let state = match (error > 0.0 && error.is_finite(), differs) {
            (false, false) => PairState::Equal,
            (true, false) => PairState::Within,
            (true, true) => PairState::Beyond,
            (false, true) => PairState::NotFinite,
        };
        if let PairState::Within | PairState::Beyond = state {
            self.spread.entry(error.log10().floor() as i32).or_default()[usize::from(differs)] += 1;
        }
        let (column, row) = (self.index % self.width, self.index / self.width);
        let cell = &mut self.rows[row / self.cell[1]][column / self.cell[0]];
        *cell = (*cell).max(state as u8);
        self.totals[state as usize] += 1;
        self.index += 1;
    }
}

fn draw(DifferingValues { got, want, rule }: &DifferingValues) -> Result<Picture, Unreadable> {
    let shape = if got.shape.is_empty() { vec![got.count] } else { got.shape.clone() };
    // Arrays that differ are not empty, so no length is zero.
    let (width, height) = (shape[shape.len() - 1], got.count / shape[shape.len() - 1]);
    let cell = [width.div_ceil(MAX_COLUMNS), height.div_ceil(MAX_ROWS)];
    let rows = vec![vec![0; width.div_ceil(cell[0])]; height.div_ceil(cell[1])];
    let mut painter = Painter {
        rule: *rule,
        width,
        cell,
        index: 0,
        rows,
        totals: [0; 4],
        spread: BTreeMap::new(),
    };
    stored::visit(got, want, &mut painter)?;
    let digits = |row: &Vec<u8>| row.iter().map(|state| char::from(b'0' + state)).collect();
    let rows = painter.rows.iter().map(digits).collect();
    Ok(Picture {
        shape,
        cell,
        rows,
        totals: painter.totals,
        spread: painter.spread.into_iter().collect(),
    })
}

pub(in crate::report) fn draw_pictures(report: &mut ReportSections) -> Result<(), Unreadable> {
    let groups = report.sections.iter_mut().flat_map(|section| &mut section.groups);
    for group in groups.filter(|group| group.subject.is_some()).take(MAX_PICTURES) {
        group.picture = group.subject.as_ref().map(draw).transpose()?;
    }
    Ok(())
}
