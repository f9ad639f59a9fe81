//! The least and the greatest of some integer keys, by which a table or a filter is chosen for them.

use arrow::array::Int64Array;

#[derive(Clone, Copy)]
pub struct KeyRange {
    pub least: i64,
    pub greatest: i64,
}

impl KeyRange {
    /// Nothing where all keys are null.
    pub fn of(keys: &Int64Array) -> Option<Self> {
        Some(Self {
            least: arrow::compute::min(keys)?,
            greatest: arrow::compute::max(keys)?,
        })
    }

    /// How far its ends are apart.
    pub fn span(self) -> u64 {
        self.greatest.abs_diff(self.least)
    }
}
