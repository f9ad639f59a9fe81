//! Decodes the columns that a row group's conditions test first, and the others only for the few rows that pass.

use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter};

use super::{RowGroup, row_filter};
use crate::formats::arrays;
use crate::formats::read::errors::damaged_because;
use crate::model::Result;
use crate::runtime::parallel::Emit;

/// Passing over the rows between them pays only where at most one row in this many passes.
const LEAST_ROW_RATIO: usize = 64;
/// So many may pass whatever the ratio, since the first rows tell little of the rest.
const FEW_ROWS: usize = 64;
/// The selection then takes less memory than a batch.
const MOST_ROWS: usize = 1 << 14;
/// A batch costs about as much as decoding this many rows.
const ROWS_PER_BATCH: usize = 1024;

/// The rows of a row group that pass its conditions.
pub struct Selection {
    /// Their positions in the group. There is at least one.
    rows: Vec<usize>,
    /// Their values in the tested columns and in the index, each with its position.
    columns: Vec<(usize, ArrayRef)>,
    /// For each top-level column, whether it is still to be decoded.
    is_late: Vec<bool>,
    batch_rows: usize,
}

impl RowGroup<'_> {
    /// Nothing where decoding all rows is quicker.
    pub(super) fn select(&self) -> Result<Option<Selection>> {
        if self.conditions.is_empty() || self.has_dense_group.load(Relaxed) {
            return Ok(None);
        }
        let is_tested = |column: usize| self.conditions.iter().any(|(own, _)| *own == column);
        let is_late = Vec::from_iter(
            self.all_columns()
                .map(|column| self.is_used[column] && !is_tested(column)),
        );
        if !is_late.contains(&true) {
            return Ok(None);
        }
        let selection = self.select_by(&Vec::from_iter(self.all_columns().map(is_tested)), is_late)?;
        self.has_dense_group.fetch_or(selection.is_none(), Relaxed);
        Ok(selection)
    }

    fn select_by(&self, is_tested: &[bool], is_late: Vec<bool>) -> Result<Option<Selection>> {
        let early = (0..self.schema.fields().len()).filter(|column| is_tested.get(*column) != Some(&false));
        let mut pieces = Vec::from_iter(early.map(|column| (column, Vec::<ArrayRef>::new())));
        let mut rows = Vec::new();
        let (mut start, mut next_row) = (self.span.start, self.first_row);
        let span = slice::from_ref(&self.span);
        for batch in self.decode_rows(self.all_columns(), is_tested, span, self.batch_rows()) {
            let batch = self.index.add_values(batch?, &mut next_row)?;
            let end = start + batch.num_rows();
            let mut passing = row_filter::passing(&self.conditions, &batch)?;
            if end == self.span.end && rows.is_empty() && passing.count_set_bits() == 0 {
                // So the table keeps a row, and each group gives a block, at which a cancelled read stops.
                passing = BooleanBuffer::collect_bool(batch.num_rows(), |row| row == 0);
            }
            let count = passing.count_set_bits();
            if rows.len() + count > ((end - self.span.start) / LEAST_ROW_RATIO).clamp(FEW_ROWS, MOST_ROWS) {
                return Ok(None);
            }
            if count > 0 {
                rows.extend(passing.set_indices().map(|row| start + row));
                let passing = BooleanArray::new(passing, None);
                for (column, own) in &mut pieces {
                    own.push(filter(batch.column(*column), &passing)?);
                }
            }
            start = end;
        }
        if start != self.span.end || rows.is_empty() {
            return Ok(None);
        }

        // A batch keeps alive the pages of its text, so it must reach over no more rows than a whole one.
        let (mut batch_rows, reach) = (rows.len(), self.batch_rows());
        while rows.chunks(batch_rows).any(|own| own[own.len() - 1] - own[0] >= reach) {
            batch_rows /= 2;
        }
        if rows.len().div_ceil(batch_rows) > self.rows().div_ceil(ROWS_PER_BATCH) {
            return Ok(None);
        }
        let mut columns = Vec::new();
        for (column, own) in pieces {
            let own: Vec<&dyn Array> = own.iter().map(|array| array.as_ref()).collect();
            columns.push((column, concat(&own)?));
        }
        Ok(Some(Selection {
            rows,
            columns,
            is_late,
            batch_rows,
        }))
    }

    pub(super) fn decode_selected(&self, selection: &Selection, emit: Emit<RecordBatch>) -> Result<()> {
        let rows = Vec::from_iter(selection.rows.iter().map(|row| *row..*row + 1));
        let mut done = 0;
        for batch in self.decode_rows(self.all_columns(), &selection.is_late, &rows, selection.batch_rows) {
            let (_, mut columns, count) = batch?.into_parts();
            for (column, values) in &selection.columns {
                let values = values.slice(done, count);
                match columns.get_mut(*column) {
                    Some(own) => *own = values,
                    None => columns.push(values),
                }
            }
            done += count;
            emit(arrays::record_batch(
                columns.into_iter().map(|array| (String::new(), array)),
                count,
            )?)?;
        }
        if done != rows.len() {
            return Err(damaged_because("a row group has fewer rows than it states"));
        }
        Ok(())
    }
}
