//! The places of a sheet's formulas whose values were never computed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// By column: runs of lines, in order. A formula that is filled down a column is one run.
#[derive(Default)]
pub struct Uncomputed(BTreeMap<usize, Vec<RangeInclusive<u64>>>);

impl Uncomputed {
    pub fn add(&mut self, column: usize, line: u64) {
        let runs = self.0.entry(column).or_default();
        match runs.last_mut() {
            Some(run) if *run.end() + 1 == line => *run = *run.start()..=line,
            _ => runs.push(line..=line),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes out what a writer stored in the place of their values.
    pub fn clear<Cell>(&self, line: u64, cells: &mut [Option<Cell>]) {
        for (column, runs) in self.0.range(..cells.len()) {
            let next = runs.partition_point(|run| *run.end() < line);
            if runs.get(next).is_some_and(|run| run.contains(&line)) {
                cells[*column] = None;
            }
        }
    }

    /// The parts of the runs that are within `lines`, each with its column.
    pub fn within(&self, lines: RangeInclusive<u64>) -> impl Iterator<Item = (usize, RangeInclusive<u64>)> {
        let (first, last) = lines.into_inner();
        self.0
            .iter()
            .flat_map(|(column, runs)| runs.iter().map(move |run| (*column, run)))
            .map(move |(column, run)| (column, first.max(*run.start())..=last.min(*run.end())))
            .filter(|(_, run)| !run.is_empty())
    }
}
