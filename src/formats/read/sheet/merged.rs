//! Merged cells. A file has their value in the first alone, and a spreadsheet shows it beside every row of the range.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use calamine::Dimensions;

use super::cells::{CellKind, SheetCell, SheetRow};

pub struct MergedCells {
    /// The ranges below the rows so far. The next one is last.
    ahead: Vec<Dimensions>,
    /// By column: the label of the range that it is in, and that range's last line.
    labels: BTreeMap<usize, (SheetCell, u64)>,
    /// The last line of each range that leaves some of its cells null.
    pub unfilled: Vec<u64>,
}

impl MergedCells {
    pub fn new(mut ranges: Vec<Dimensions>) -> Self {
        ranges.sort_unstable_by_key(|range| Reverse(range.start));
        Self {
            ahead: ranges,
            labels: BTreeMap::new(),
            unfilled: Vec::new(),
        }
    }

    /// Takes the labels of the ranges that start in this row. A number is none: in each row, it would be summed again.
    pub fn note(&mut self, row: &SheetRow) {
        let line = |(row, _): (u32, u32)| u64::from(row) + 1;
        while let Some(Dimensions { start, end }) = self.ahead.pop_if(|range| line(range.start) <= row.line) {
            let column = start.1 as usize;
            let Some(cell) = row.cell(column).filter(|_| line(start) == row.line) else {
                continue;
            };
            let is_amount = matches!(cell.kind, CellKind::Number | CellKind::Duration);
            if end.0 > start.0 && !is_amount {
                self.labels.insert(column, (cell.clone(), line(end)));
            }
            if end.1 > start.1 || end.0 > start.0 && is_amount {
                self.unfilled.push(line(end));
            }
        }
    }

    pub fn fill(&mut self, row: &mut SheetRow) {
        self.labels.retain(|_, (_, last_line)| *last_line >= row.line);
        for (column, (label, _)) in &self.labels {
            row.slot(*column).get_or_insert_with(|| label.clone());
        }
    }
}
