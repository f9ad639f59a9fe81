//! Finds the partition and the frame of each of some rows of one block.

use std::ops::Range;

use arrow::array::AsArray;

use super::sorted_rows::SortedRows;
use crate::model::Result;
use crate::model::window::{Frame, FrameBound};

pub struct Frames {
    pub rows: Range<usize>,
    /// The rows of each row's partition.
    pub partitions: Vec<Range<usize>>,
}

/// For each row: the first row of the group that comes `offset` groups after its own, as the column `starts` marks them.
fn group_starts(sorted: &SortedRows, starts: usize, rows: &Range<usize>, offset: isize) -> Result<Vec<usize>> {
    let numbers = sorted.counts_before(starts, rows.clone().map(|row| row + 1))?;
    let wanted = numbers
        .into_iter()
        .map(|number| (number - 1).saturating_add_signed(offset));
    sorted.rows_of_values(starts, wanted)
}

impl Frames {
    pub fn new(sorted: &SortedRows, rows: Range<usize>) -> Result<Self> {
        let starts = group_starts(sorted, sorted.partition_starts(), &rows, 0)?;
        let ends = group_starts(sorted, sorted.partition_starts(), &rows, 1)?;
        let partitions = starts.into_iter().zip(ends).map(|(start, end)| start..end).collect();
        Ok(Self { rows, partitions })
    }

    /// The rows of each row's frame. `range` has the columns for the bounds that go by values.
    pub fn of(&self, sorted: &SortedRows, frame: Frame, range: &[usize]) -> Result<Vec<Range<usize>>> {
        let starts = self.bound(sorted, frame.start, false, range)?;
        let ends = self.bound(sorted, frame.end, true, range)?;
        Ok(starts
            .into_iter()
            .zip(ends)
            .map(|(start, end)| start..end.max(start))
            .collect())
    }

    /// The first row of each frame, or where it `is_end`, the row after its last.
    pub fn bound(&self, sorted: &SortedRows, bound: FrameBound, is_end: bool, range: &[usize]) -> Result<Vec<usize>> {
        let past = |offset: isize| offset.saturating_add(isize::from(is_end));
        let mut found = match bound {
            FrameBound::Unbounded => vec![if is_end { usize::MAX } else { 0 }; self.rows.len()],
            FrameBound::Rows(offset) => (self.rows.clone())
                .map(|row| row.saturating_add_signed(past(offset)))
                .collect(),
            FrameBound::Groups(offset) => group_starts(sorted, sorted.peer_starts(), &self.rows, past(offset))?,
            FrameBound::Range { .. } => {
                let values = if is_end { range[range.len() - 1] } else { range[1] };
                self.by_value(sorted, range[0], values, is_end)?
            }
        };
        for (row, partition) in found.iter_mut().zip(&self.partitions) {
            *row = (*row).clamp(partition.start, partition.end);
        }
        Ok(found)
    }

    /// For each row: the first of its partition whose key is not before the row's value, or where it `is_end`, after it.
    fn by_value(&self, sorted: &SortedRows, keys: usize, values: usize, is_end: bool) -> Result<Vec<usize>> {
        let values = sorted.slice(values, &self.rows)?;
        let values = values.as_binary::<i32>();
        let (mut held_rows, mut held_keys) = (0..0, values.clone());
        let mut is_passed = |row: usize, value: &[u8]| -> Result<bool> {
            if !held_rows.contains(&row) {
                let block = sorted.block_of(row);
                held_keys = sorted.array(keys, block)?.as_binary::<i32>().clone();
                held_rows = sorted.rows_of(block);
            }
            let key = held_keys.value(row - held_rows.start);
            Ok(if is_end { key <= value } else { key < value })
        };
        let mut found: Vec<usize> = Vec::with_capacity(self.rows.len());
        for (position, partition) in self.partitions.iter().enumerate() {
            let value = values.value(position);
            let mut row = partition.start;
            // Values rise with their rows, but for a month before or after the last days of a long one.
            if position > 0 && self.partitions[position - 1] == *partition && values.value(position - 1) <= value {
                row = found[position - 1];
                while row < partition.end && is_passed(row, value)? {
                    row += 1;
                }
            } else {
                let mut end = partition.end;
                while row < end {
                    let middle = row.midpoint(end);
                    if is_passed(middle, value)? {
                        row = middle + 1;
                    } else {
                        end = middle;
                    }
                }
            }
            found.push(row);
        }
        Ok(found)
    }
}
