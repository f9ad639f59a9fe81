//! The rows of a block that are to be decoded.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;

use crate::model::Result;

#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub block_rows: usize,
    /// Their positions, which rise. None where all rows are meant.
    pub rows: Option<&'a [u32]>,
}

impl Selection<'_> {
    pub fn all(block_rows: usize) -> Self {
        Self { block_rows, rows: None }
    }

    pub fn count(self) -> usize {
        self.rows.map_or(self.block_rows, <[u32]>::len)
    }

    /// Those rows of an array that has all of the block's.
    pub fn take(self, array: &ArrayRef) -> Result<ArrayRef> {
        match self.rows {
            Some(rows) => Ok(take(array, &UInt32Array::from(rows.to_vec()), None)?),
            None => Ok(array.clone()),
        }
    }
}
