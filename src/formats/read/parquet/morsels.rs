//! How a scan cuts a row group: into morsels, of which a thread reads one at a time, and those into batches.

use arrow::datatypes::Schema;
use parquet::file::metadata::RowGroupMetaData;

use super::pages::{PageMemory, SharedFile, decoder_bytes};
use super::statistics::value_bytes;
use crate::formats::read::BLOCK_BYTES;
use crate::formats::read::arrays_table::block_bytes;
use crate::model::Result;

/// A row group up to this size is one morsel, and the headers of its pages are not read to measure it.
const MORSEL_BYTES: u64 = 16 << 20;
/// Two morsels both decompress the pages that they share, so one is at least so many times the size of those.
const LEAST_PAGES_PER_MORSEL: u64 = 3;
/// A scan notes the position of each row that passes its filters.
const POSITION_BYTES: u64 = 4;
const MAX_BATCH_ROWS: u64 = 32_768;

#[derive(Clone, Copy)]
pub struct MorselSize {
    pub rows: usize,
    /// The memory that reading it takes.
    pub bytes: u64,
    pub batch_rows: usize,
    /// What a batch aims for. Its text may turn out far longer.
    pub batch_bytes: usize,
}

impl MorselSize {
    /// `schema` and `is_used` are of the top-level columns.
    pub(super) fn of(file: &SharedFile, group: &RowGroupMetaData, schema: &Schema, is_used: &[bool]) -> Result<Self> {
        let rows = group.num_rows().unsigned_abs().max(1);
        let (mut row_bytes, mut decoders, mut columns) = (POSITION_BYTES, 0, 0);
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let column = group.schema_descr().get_column_root_idx(leaf);
            if is_used[column] {
                let pages = chunk.uncompressed_size().unsigned_abs();
                let bytes = value_bytes(chunk, schema.field(column).data_type()).max(pages);
                row_bytes = row_bytes.saturating_add(bytes.div_ceil(rows));
                decoders += decoder_bytes(chunk);
                columns += 1;
            }
        }
        let (mut morsel_rows, mut beside_rows) = (rows, decoders);
        if rows.saturating_mul(row_bytes) > MORSEL_BYTES {
            let pages = PageMemory::side_by_side(&PageMemory::of_columns(file, group, is_used)?);
            let most_bytes = MORSEL_BYTES.max(pages.held_bytes().saturating_mul(LEAST_PAGES_PER_MORSEL));
            row_bytes = row_bytes.max(pages.row_bytes());
            morsel_rows = rows.div_ceil(rows.div_ceil((most_bytes / row_bytes).max(1)));
            beside_rows = pages.peak_bytes();
        }
        let batch_bytes = block_bytes(BLOCK_BYTES, columns);
        Ok(Self {
            rows: morsel_rows as usize,
            bytes: morsel_rows.saturating_mul(row_bytes).saturating_add(beside_rows),
            batch_rows: (batch_bytes as u64 / row_bytes).clamp(1, MAX_BATCH_ROWS) as usize,
            batch_bytes,
        })
    }
}
