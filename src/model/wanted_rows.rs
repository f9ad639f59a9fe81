//! The rows that a job needs of a file which it alone reads. A reader may give more: only Parquet can skip any.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, Default)]
pub enum WantedRows {
    #[default]
    All,
    /// None yet. The file is read again once its columns are known, unless this read has given all rows anyway.
    Later,
    /// Those that are in all of these ranges.
    Within(Vec<ColumnRange>),
}

/// Null is in no range.
#[derive(Clone, Debug)]
pub struct ColumnRange {
    pub column: String,
    /// In the units in which the column is stored, such as days.
    pub range: RangeInclusive<i64>,
}
