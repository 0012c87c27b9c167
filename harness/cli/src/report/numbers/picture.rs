//! The data from which the page draws a difference: where in the array it is, and the spread of the errors.

use std::collections::BTreeMap;

use hwtest_engine::model::Values;
use hwtest_numbers::Exact;
use hwtest_numbers::rule::Rule;
use hwtest_numbers::stored::{self, Unreadable, Visitor};
use serde::Serialize;

use crate::report::section::Report;

/// Each takes a pass over two files, and up to 8 KiB of the page.
const MOST_PICTURES: usize = 200;
const MOST_COLUMNS: usize = 128;
const MOST_ROWS: usize = 64;

/// Two lists of values that differ.
pub(in crate::report) struct Subject {
    pub(super) got: Values,
    pub(super) want: Values,
    pub(super) rule: Rule,
}

/// The array is drawn as a matrix, with its last axis across and all others down.
#[derive(Serialize)]
pub(in crate::report) struct Picture {
    shape: Vec<usize>,
    /// How many values a cell covers, across and down.
    cell: [usize; 2],
    /// A row of digits, each the [`State`] of the worst value in its cell.
    rows: Vec<String>,
    /// How many pairs are in each state.
    totals: [usize; 4],
    /// For each power of ten, how many errors of that order are within the tolerance, and how many beyond.
    spread: Vec<(i32, [usize; 2])>,
}

/// The page's script has their colours and words, in this order.
#[derive(Clone, Copy)]
enum State {
    Equal,
    Within,
    Beyond,
    NotFinite,
}

struct Painter {
    rule: Rule,
    width: usize,
    cell: [usize; 2],
    index: usize,
    rows: Vec<Vec<u8>>,
    totals: [usize; 4],
    spread: BTreeMap<i32, [usize; 2]>,
}

impl Visitor for Painter {
    fn visit<E: Exact>(&mut self, got: &[E], want: &[E]) {
        for (&got, &want) in got.iter().zip(want) {
            self.paint(got.distance(want), self.rule.used(got, want) > 1.0);
        }
    }
}

impl Painter {
    fn paint(&mut self, error: f64, differs: bool) {
        let state = match (error > 0.0 && error.is_finite(), differs) {
            (false, false) => State::Equal,
            (true, false) => State::Within,
            (true, true) => State::Beyond,
            (false, true) => State::NotFinite,
        };
        if let State::Within | State::Beyond = state {
            self.spread.entry(error.log10().floor() as i32).or_default()[usize::from(differs)] += 1;
        }
        let (column, row) = (self.index % self.width, self.index / self.width);
        let cell = &mut self.rows[row / self.cell[1]][column / self.cell[0]];
        *cell = (*cell).max(state as u8);
        self.totals[state as usize] += 1;
        self.index += 1;
    }
}

fn draw(Subject { got, want, rule }: &Subject) -> Result<Picture, Unreadable> {
    let shape = if got.shape.is_empty() { vec![got.count] } else { got.shape.clone() };
    // Lists that differ are not empty.
    let (width, height) = (shape[shape.len() - 1], got.count / shape[shape.len() - 1]);
    let cell = [width.div_ceil(MOST_COLUMNS), height.div_ceil(MOST_ROWS)];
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

pub(in crate::report) fn draw_pictures(report: &mut Report) -> Result<(), Unreadable> {
    let groups = report.sections.iter_mut().flat_map(|section| &mut section.groups);
    for group in groups.filter(|group| group.subject.is_some()).take(MOST_PICTURES) {
        group.picture = group.subject.as_ref().map(draw).transpose()?;
    }
    Ok(())
}
