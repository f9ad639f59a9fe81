//! Parquet files. One is imported, a row group to a thread, unless a job can scan it in place.

mod file;
mod in_place;
mod morsels;
mod page_index;
mod pages;
mod slices;
mod splits;
mod statistics;
mod types;

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::datatypes::Schema;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::ParquetMetaDataReader;

pub use self::file::ParquetFile;
pub use self::in_place::InPlaceFile;
use self::in_place::Outline;
pub use self::morsels::MorselSize;
use self::pages::{PageMemory, SharedFile};
use self::splits::{chunk_range, groups_in_split};
use self::types::FileTypes;
use super::errors::{damaged, damaged_because, piece_too_large};
use super::pandas::NamedIndex;
use super::{LONG_BLOCK_FACTOR, Limits, PACKED_BLOCK_BYTES, TableReader};
use crate::formats::packed::Packing;
use crate::formats::{arrays, batch};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Result, WarningCode, names};
use crate::runtime::parallel::Emit;

/// The size that a decoded batch aims for.
const BATCH_BYTES: u64 = 2 << 20;
const MAX_BATCH_ROWS: u64 = 32_768;
/// The most rows of a long block. The columns that a scan unpacks of them still fit in a core's cache.
const LONG_BLOCK_ROWS: u64 = 8_192;
/// Columns are decoded side by side only within one part in this many of the memory. The batches take the rest.
const DECODERS_SHARE: u64 = 2;

/// Puts nulls in the places of the columns that were not decoded.
fn with_unused(batch: RecordBatch, is_used: &[bool]) -> Result<RecordBatch> {
    if batch.num_columns() == is_used.len() {
        return Ok(batch);
    }
    let nulls: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
    let mut decoded = batch.columns().iter();
    let columns = is_used.iter().map(|is_used| {
        let array = is_used.then(|| decoded.next()).flatten().unwrap_or(&nulls);
        (String::new(), array.clone())
    });
    arrays::record_batch(columns, batch.num_rows())
}

struct RowGroup<'a> {
    file: &'a SharedFile,
    metadata: &'a ArrowReaderMetadata,
    /// The columns as they are stored, with the index.
    schema: &'a Schema,
    index: &'a NamedIndex,
    position: usize,
    /// The position of its first row in the file.
    first_row: u64,
    /// For each top-level column.
    columns: Vec<PageMemory>,
    /// Whether the job may use each. The others are not decoded, and stand in the batches as nulls.
    is_used: &'a [bool],
    most_batch_rows: u64,
}

impl RowGroup<'_> {
    fn rows(&self) -> usize {
        let stated = self.metadata.metadata().row_group(self.position);
        stated.num_rows().unsigned_abs() as usize
    }

    fn all_columns(&self) -> Range<usize> {
        0..self.columns.len()
    }

    fn memory(&self, columns: Range<usize>) -> PageMemory {
        PageMemory::side_by_side(&self.columns[columns])
    }

    fn batch_rows(&self) -> usize {
        (BATCH_BYTES / self.memory(self.all_columns()).row_bytes()).clamp(1, self.most_batch_rows) as usize
    }

    /// An estimate. The pages do not tell how long the values are that a dictionary's codes stand for.
    fn decoded_bytes(&self) -> u64 {
        const MARGIN: u64 = 2;
        let row_bytes = self.memory(self.all_columns()).row_bytes();
        row_bytes.saturating_mul(self.rows() as u64).saturating_mul(MARGIN)
    }

    /// Cuts the columns into runs that take at most `most_bytes` each, or that are one column.
    fn slices(&self, most_bytes: u64) -> Vec<Range<usize>> {
        batch::runs(
            self.columns.iter().map(|column| column.held_bytes() as usize),
            most_bytes as usize,
        )
    }

    /// Every batch but the last has [`Self::batch_rows`] rows.
    fn decode(&self, columns: Range<usize>) -> Box<dyn Iterator<Item = Result<RecordBatch>>> {
        let is_used = self.is_used[columns.clone()].to_vec();
        let used = columns.filter(|column| self.is_used[*column]);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
            .with_row_groups(vec![self.position])
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), used))
            .with_batch_size(self.batch_rows());
        match batches.build() {
            Ok(batches) => Box::new(batches.map(move |batch| with_unused(batch.map_err(damaged)?, &is_used))),
            Err(error) => Box::new(std::iter::once(Err(damaged(error)))),
        }
    }

    fn decode_whole(&self, emit: Emit<RecordBatch>) -> Result<()> {
        let mut next_row = self.first_row;
        for batch in self.decode(self.all_columns()) {
            emit(self.index.add_values(batch?, &mut next_row)?)?;
        }
        if next_row - self.first_row != self.rows() as u64 {
            return Err(damaged_because("a row group has fewer rows than it states"));
        }
        Ok(())
    }
}

/// Long blocks pay in a table that is kept, has enough of them for all threads, and has rows so wide that a usual block
/// holds few. Where memory is short, it is better spent on more threads.
fn gets_long_blocks(groups: &[RowGroup], limits: Limits) -> bool {
    const LEAST_BLOCKS: u64 = 64;
    const LEAST_ROW_BYTES: u64 = 96;
    const LEAST_MEMORY: u64 = 512 << 20;
    let is_wide = |group: &&RowGroup| group.memory(group.all_columns()).row_bytes() >= LEAST_ROW_BYTES;
    let wide_rows = groups.iter().filter(is_wide).map(|group| group.rows() as u64);
    limits.packing == Packing::Small
        && limits.memory >= LEAST_MEMORY
        && wide_rows.fold(0, u64::saturating_add) >= LEAST_BLOCKS * LONG_BLOCK_ROWS
}

/// Where the columns that a job may use are, in a file of which `footer` is the metadata.
pub fn used_ranges(footer: &[u8], options: &ReadOptions) -> Result<Vec<Range<u64>>> {
    let metadata = ParquetMetaDataReader::decode_metadata(footer).map_err(damaged)?;
    let schema = metadata.file_metadata().schema_descr();
    let names = names::unique(&Vec::from_iter(
        schema.root_schema().get_fields().iter().map(|field| field.name()),
    ));
    let is_used = |leaf: usize| options.may_use(&names[schema.get_column_root_idx(leaf)]);
    let groups = groups_in_split(metadata.row_groups(), options);
    let chunks = groups.flat_map(|(_, group)| group.columns().iter().enumerate());
    Ok(chunks
        .filter(|(leaf, _)| is_used(*leaf))
        .map(|(_, chunk)| chunk_range(chunk))
        .collect())
}

impl TableReader<'_> {
    pub(super) fn read_parquet(&mut self, file: File) -> Result<()> {
        let file = SharedFile::new(Arc::new(file))?;
        let FileTypes {
            metadata,
            schema,
            cut_columns,
        } = FileTypes::of(&file, self.options)?;
        for name in cut_columns {
            let message = format!(
                "{} has times with digits past the microsecond, and times outside the years 1678 to 2261. No type \
                 holds both, so those digits are dropped. To keep them, export the column as text.",
                quoted(&name)
            );
            self.warn(WarningCode::Converted.because(message).in_column(&name));
        }
        let rows = metadata.metadata().file_metadata().num_rows().unsigned_abs();
        let index = NamedIndex::of(types::key_value(metadata.metadata(), "pandas"), &schema, rows);
        let schema = index.add_field(&schema);
        let names = names::unique(&Vec::from_iter(schema.fields().iter().map(|field| field.name())));
        let is_used = Vec::from_iter(names.iter().map(|name| self.options.may_use(name)));
        // The footer of one part tells nothing of the whole table.
        if let Some(name) = self.options.in_place.as_ref().filter(|_| !self.is_in_parts)
            && let Some(outline) = Outline::of(name, &file, metadata.metadata(), &schema, &is_used, self.limits)
        {
            self.describe(&schema, outline.file.rows, outline.nulls, outline.unpacked)?;
            self.in_place = Some(outline.file);
            return Ok(());
        }
        let all_groups = metadata.metadata().row_groups();
        let mut first_rows = vec![0_u64];
        for (position, group) in all_groups.iter().enumerate() {
            first_rows.push(first_rows[position].saturating_add(group.num_rows().unsigned_abs()));
        }
        let mut groups = Vec::new();
        for (position, group) in groups_in_split(all_groups, self.options) {
            groups.push(RowGroup {
                file: &file,
                metadata: &metadata,
                schema: &schema,
                index: &index,
                position,
                first_row: first_rows[position],
                columns: PageMemory::of_columns(&file, group, &is_used)?,
                is_used: &is_used,
                most_batch_rows: MAX_BATCH_ROWS,
            });
        }

        let slice_bytes = self.limits.memory / DECODERS_SHARE;
        let slice_peaks = |group: &RowGroup| {
            group
                .slices(slice_bytes)
                .into_iter()
                .map(|slice| group.memory(slice).peak_bytes())
                .max()
        };
        let thread_bytes = groups.iter().filter_map(slice_peaks).max().unwrap_or(0);
        if thread_bytes > self.limits.memory {
            return Err(piece_too_large(
                "One page of the file",
                self.limits.memory,
                "Write it with smaller pages or row groups",
            ));
        }
        let threads = self.reserve_threads(thread_bytes)?;
        if groups.iter().all(|group| group.slices(slice_bytes).len() <= 1) {
            let mut uncut_bytes = 0;
            if gets_long_blocks(&groups, self.limits) {
                uncut_bytes = LONG_BLOCK_FACTOR * PACKED_BLOCK_BYTES;
                for group in &mut groups {
                    group.most_batch_rows = LONG_BLOCK_ROWS;
                }
            }
            // The first group never waits.
            let group_bytes = groups.iter().skip(1).map(RowGroup::decoded_bytes).max().unwrap_or(0);
            let pieces = groups.iter().map(Ok);
            return self.store_long_pieces(
                &schema,
                threads,
                group_bytes,
                uncut_bytes,
                pieces,
                RowGroup::decode_whole,
            );
        }
        groups
            .iter()
            .try_for_each(|group| self.read_in_slices(group, &group.slices(slice_bytes)))
    }
}
