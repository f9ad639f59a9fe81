//! Puts a column of results together. A large value may be taken for many rows, so the size is checked before the copy.

use arrow::array::{Array, ArrayRef};

use crate::engine::exec::pipeline::BATCH_BYTES;
use crate::engine::operators::project::row_too_large;
use crate::formats::arrays;
use crate::formats::batch::Vector;
use crate::formats::spans::NO_ROW;
use crate::model::Result;

const MOST_BYTES: usize = 8 * BATCH_BYTES;

#[derive(Default)]
pub struct Gather {
    pieces: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
}

impl Gather {
    /// Adds the values in these rows, and null for [`NO_ROW`]. Fails with `too_large` where fewer are to be asked for.
    pub fn add(&mut self, values: &ArrayRef, rows: &[u32]) -> Result<()> {
        self.rows += rows.len();
        if !values.data_type().is_primitive() {
            let present = rows.iter().filter(|row| **row != NO_ROW).map(|row| *row as usize);
            self.bytes += present.map(|row| arrays::bytes(values, row..row + 1)).sum::<usize>();
        }
        if self.bytes > MOST_BYTES && self.rows > 1 {
            return Err(row_too_large());
        }
        self.pieces.push(take(values, rows)?);
        Ok(())
    }

    /// Something was added.
    pub fn finish(self) -> Result<ArrayRef> {
        concat(&self.pieces)
    }
}

/// [`NO_ROW`] gives null.
pub fn take(values: &ArrayRef, rows: &[u32]) -> Result<ArrayRef> {
    Ok(Vector::Array(values.clone()).take(rows)?.array().clone())
}

/// There is at least one.
pub fn concat(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let pieces: Vec<&dyn Array> = pieces.iter().map(|piece| piece.as_ref()).collect();
    Ok(arrow::compute::concat(&pieces)?)
}
