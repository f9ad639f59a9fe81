//! A result whose rows come from several arrays.

use arrow::array::ArrayRef;
use arrow::compute::interleave;

use super::kernel::{MemoryGrant, nulls};
use super::types::SqlType;
use crate::formats::arrays;
use crate::model::Result;

/// Rows that come from no array are null.
pub struct Pieces {
    arrays: Vec<ArrayRef>,
    /// For each row, its array and its position in that.
    sources: Vec<(usize, usize)>,
}

impl Pieces {
    pub fn new(ty: &SqlType, rows: usize) -> Self {
        Self {
            arrays: vec![nulls(ty, 1)],
            sources: vec![(0, 0); rows],
        }
    }

    /// `values` has a value for each of `rows`, or one for all. It replaces what those rows had.
    pub fn add(&mut self, values: ArrayRef, rows: &[u32]) {
        let stride = usize::from(values.len() > 1);
        for (position, row) in rows.iter().enumerate() {
            self.sources[*row as usize] = (self.arrays.len(), position * stride);
        }
        self.arrays.push(values);
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.arrays.len() == 1
    }

    pub fn assemble(self, grant: &MemoryGrant) -> Result<ArrayRef> {
        gather(&self.arrays, &self.sources, grant)
    }
}

/// The values at `sources`, each of which is an array's position and a position in that array.
pub fn gather(arrays: &[ArrayRef], sources: &[(usize, usize)], grant: &MemoryGrant) -> Result<ArrayRef> {
    if !arrays[0].data_type().is_primitive() {
        // One large constant may be taken many times.
        let bytes = |(array, row): &(usize, usize)| arrays::bytes(&arrays[*array], *row..row + 1);
        grant.afford(sources.iter().map(bytes).sum())?;
    }
    Ok(interleave(
        &arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        sources,
    )?)
}
