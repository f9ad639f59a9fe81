//! Decides whether a job scans a Parquet file in place, and then describes its table from the footer alone.
//!
//! A scan may skip rows, so the footer must prove what reading them would tell: that none of their values is refused,
//! and which columns have only nulls. A morsel for each thread must also fit in a small share of the memory.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, Schema};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::Length;

use super::morsels::MorselSize;
use super::pages::{PageMemory, SharedFile};
use super::statistics::{self, extremes, has_a_value, has_only_nulls, null_count, value_bytes};
use crate::formats::read::periods::Periods;
use crate::formats::read::{Limits, UnpackedSize, ranges};
use crate::model::dataset::InPlace;
use crate::model::limits;
use crate::model::statistics::ColumnStatistics;
use crate::runtime::parallel;

/// A smaller file is imported in less time than a second look at it takes, and one that states more rows is damaged.
const ROWS: Range<u64> = (1 << 16)..(1 << 48);
/// The values of fixed width in a row are less than the rest of a record.
const MOST_TEXT_BYTES: u64 = limits::RECORD_BYTES as u64 / 16 * 15;
/// The morsels of all threads take at most one part in this many of the memory.
const MORSELS_SHARE: u64 = 8;

/// A file of which no row has been read.
pub struct InPlaceFile {
    pub file: Arc<File>,
    pub bytes: u64,
    pub rows: u64,
    pub scan: InPlace,
    /// For each column.
    pub statistics: Vec<Option<ColumnStatistics>>,
}

pub struct Outline {
    pub file: InPlaceFile,
    /// For each column. It is the count of rows just where all are null, and else may be too low.
    pub nulls: Vec<u64>,
    /// An estimate.
    pub unpacked: UnpackedSize,
}

fn has_no_refused_value(chunk: &ColumnChunkMetaData, data: &DataType) -> bool {
    use DataType::*;
    match data {
        Null | Boolean | Utf8View | BinaryView | FixedSizeBinary(_) | Decimal128(..) => true,
        Dictionary(_, values) => matches!(**values, Utf8 | LargeUtf8),
        Date32 | Timestamp(..) | Time32(_) | Time64(_) => {
            let mut known = ranges::finite(data).into_iter().zip(extremes(chunk, data));
            has_only_nulls(chunk)
                || known.any(|(finite, own)| finite.contains(own.start()) && finite.contains(own.end()))
        }
        _ => data.is_integer() || data.is_floating(),
    }
}

/// Texts that share their prefixes may take any multiple of their pages once they are decoded.
fn has_known_size(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_type() != PhysicalType::BYTE_ARRAY
        || !chunk.encodings_mask().is_set(Encoding::DELTA_BYTE_ARRAY)
        || chunk.unencoded_byte_array_data_bytes().is_some()
}

/// No value is longer than its page.
fn has_no_large_record(file: &SharedFile, group: &RowGroupMetaData, is_text: &[bool]) -> bool {
    let chunks = group.columns().iter().enumerate();
    let texts = chunks.filter(|(leaf, _)| is_text[group.schema_descr().get_column_root_idx(*leaf)]);
    let chunk_bytes = texts.map(|(_, chunk)| chunk.uncompressed_size().unsigned_abs());
    chunk_bytes.fold(0, u64::saturating_add) <= MOST_TEXT_BYTES
        || PageMemory::of_columns(file, group, is_text)
            .is_ok_and(|pages| PageMemory::side_by_side(&pages).held_bytes() <= MOST_TEXT_BYTES)
}

impl Outline {
    /// Nothing where the file has to be imported. `schema` and `is_used` are of the top-level columns and the index.
    pub fn of(
        name: &str,
        file: &SharedFile,
        metadata: &ParquetMetaData,
        schema: &Schema,
        is_used: &[bool],
        limits: Limits,
    ) -> Option<Self> {
        let (leaves, groups) = (metadata.file_metadata().schema_descr(), metadata.row_groups());
        let group_rows = groups.iter().map(|group| group.num_rows().unsigned_abs());
        let rows = group_rows.fold(0, u64::saturating_add);
        let uses_index = is_used[leaves.root_schema().get_fields().len()..].contains(&true);
        if !ROWS.contains(&rows) || uses_index {
            return None;
        }

        let without_periods = Periods::of(schema).ok()?.schema;
        let mut nulls = vec![0; is_used.len()];
        let mut statistics = vec![None; is_used.len()];
        let mut is_text = vec![false; is_used.len()];
        let mut unpacked = UnpackedSize::default();
        for (leaf, stored) in leaves.columns().iter().enumerate() {
            let column = leaves.get_column_root_idx(leaf);
            if !is_used[column] {
                continue;
            }
            let data = schema.field(column).data_type();
            let chunks = Vec::from_iter(groups.iter().map(|group| group.column(leaf)));
            let each = || chunks.iter().copied();
            let is_proven = data == without_periods.field(column).data_type()
                && each().all(|chunk| has_no_refused_value(chunk, data) && has_known_size(chunk))
                && ranges::check(&new_empty_array(data)).is_ok();
            nulls[column] = if is_proven && each().all(has_only_nulls) {
                rows
            } else if is_proven && each().any(has_a_value) {
                each().filter_map(null_count).fold(0, u64::saturating_add).min(rows - 1)
            } else {
                return None;
            };
            statistics[column] = statistics::estimate(&chunks, data, rows);
            is_text[column] = matches!(
                stored.physical_type(),
                PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY
            );
            let chunk_bytes = each().map(|chunk| value_bytes(chunk, data));
            unpacked.bytes = chunk_bytes.fold(unpacked.bytes, u64::saturating_add);
        }

        let mut morsel_bytes = 0_u64;
        for group in groups {
            let size = MorselSize::of(file, group, schema, is_used).ok()?;
            morsel_bytes = morsel_bytes.max(size.bytes);
            unpacked.largest_block = size.batch_bytes as u32;
        }
        let fits = morsel_bytes <= limits.memory / MORSELS_SHARE / parallel::cores() as u64
            && unpacked.bytes <= limits.upload
            && groups.iter().all(|group| has_no_large_record(file, group, &is_text));
        fits.then(|| Self {
            file: InPlaceFile {
                file: file.handle(),
                bytes: file.len(),
                rows,
                scan: InPlace {
                    name: name.to_owned(),
                    morsel_bytes: morsel_bytes as usize,
                },
                statistics,
            },
            nulls,
            unpacked,
        })
    }
}
