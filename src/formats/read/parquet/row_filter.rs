//! Drops the decoded rows that a job does not need, before they are converted and stored.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;

use crate::formats::value::ticks;
use crate::model::Result;
use crate::model::wanted_rows::ColumnRange;

/// Copying the rows that pass pays only where they are at most one in this many.
const LEAST_ROW_RATIO: usize = 2;

/// Each condition comes with the position of its column.
pub fn passing(conditions: &[(usize, ColumnRange)], batch: &RecordBatch) -> Result<BooleanBuffer> {
    let rows = batch.num_rows();
    let mut passing = BooleanBuffer::new_set(rows);
    for (column, wanted) in conditions {
        // What stands in the place of a null can only keep more rows.
        let counts = ticks::counts(batch.column(*column))?;
        let counts: &[i64] = counts.values();
        passing &= &BooleanBuffer::collect_bool(rows, |row| wanted.may_contain(counts[row]));
    }
    Ok(passing)
}

/// For the batches of one row group, in their order.
pub struct RowFilter<'a> {
    /// Each with the position of its column.
    conditions: &'a [(usize, ColumnRange)],
}

impl<'a> RowFilter<'a> {
    pub fn new(conditions: &'a [(usize, ColumnRange)]) -> Self {
        Self { conditions }
    }

    /// Once a batch has too few rows to drop, it and all later ones stay whole.
    pub fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.conditions.is_empty() {
            return Ok(batch);
        }
        let rows = batch.num_rows();
        let mut passing = passing(self.conditions, &batch)?;
        // So the table keeps a row, and each batch gives a block, at which a cancelled read stops.
        passing |= &BooleanBuffer::collect_bool(rows, |row| row == 0);
        if passing.count_set_bits() * LEAST_ROW_RATIO > rows {
            self.conditions = &[];
            return Ok(batch);
        }
        Ok(filter_record_batch(&batch, &BooleanArray::new(passing, None))?)
    }
}
