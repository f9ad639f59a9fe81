//! Where a file's row groups lie, so that several tasks can each read those of one range of its bytes.

use std::ops::Range;

use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use crate::model::read_options::ReadOptions;

pub fn chunk_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk
        .dictionary_page_offset()
        .unwrap_or(chunk.data_page_offset())
        .unsigned_abs();
    start..start.saturating_add(chunk.compressed_size().unsigned_abs())
}

/// The row groups that are read, each with its position. Where the file stores one before an earlier one, it goes with
/// that one, so that the splits of a file give its rows in order.
pub fn groups_in_split<'a>(
    groups: &'a [RowGroupMetaData],
    options: &ReadOptions,
) -> impl Iterator<Item = (usize, &'a RowGroupMetaData)> + use<'a> {
    let split = options.split.clone();
    let mut start = 0;
    groups.iter().enumerate().filter(move |(_, group)| {
        start = start.max(group.columns().first().map_or(0, |chunk| chunk_range(chunk).start));
        split.as_ref().is_none_or(|split| split.contains(&start))
    })
}
