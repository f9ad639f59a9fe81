//! Parquet files, a row group to a thread.

mod pages;
mod slices;

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit, TimestampMillisecondType};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;

use self::pages::{PageMemory, SharedFile};
use super::TableReader;
use super::errors::{damaged, damaged_because, piece_too_large};
use crate::formats::{arrays, batch};
use crate::model::{Result, names};
use crate::parallel::Emit;

/// The size that a decoded batch aims for.
const BATCH_BYTES: u64 = 2 << 20;
const MAX_BATCH_ROWS: u64 = 32_768;
/// Columns are decoded side by side only within one part in this many of the memory. The batches take the rest.
const DECODERS_SHARE: u64 = 2;

fn with_type(field: &FieldRef, data: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(data))
}

/// As views, the repeats of a dictionary's value take no memory until the batch is cut to size.
fn with_views(field: &FieldRef) -> FieldRef {
    let data = match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::LargeList(item) => DataType::LargeList(with_views(item)),
        DataType::Map(entries, sorted) => DataType::Map(with_views(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    };
    with_type(field, data)
}

/// The same file, read as other types.
fn retyped(metadata: &ArrowReaderMetadata, fields: Vec<FieldRef>) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(damaged)
}

/// Whether an INT96 column has a time that nanoseconds cannot count, such as Spark's year 9999.
fn exceeds_nanoseconds(file: &SharedFile, metadata: &ArrowReaderMetadata, column: usize) -> Result<bool> {
    /// One more than the nanoseconds in a millisecond, which leaves room for the digits that are not read here.
    const FACTOR: i64 = 1_000_001;
    let mut fields = metadata.schema().fields().to_vec();
    fields[column] = with_type(&fields[column], DataType::Timestamp(TimeUnit::Millisecond, None));
    let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), retyped(metadata, fields)?)
        .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [column]));
    for batch in batches.build().map_err(damaged)? {
        let batch = batch.map_err(damaged)?;
        let millis = batch.column(0).as_primitive::<TimestampMillisecondType>();
        if millis
            .iter()
            .flatten()
            .any(|millis| millis.checked_mul(FACTOR).is_none())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The file's metadata, with the types in which its columns are decoded.
fn with_decoded_types(file: &SharedFile, metadata: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let stored_columns = metadata.parquet_schema().root_schema().get_fields();
    let mut fields = Vec::new();
    for (column, (field, stored)) in metadata.schema().fields().iter().zip(stored_columns).enumerate() {
        let is_int96 = stored.is_primitive() && stored.get_physical_type() == PhysicalType::INT96;
        fields.push(match field.data_type() {
            DataType::Timestamp(_, zone) if is_int96 && exceeds_nanoseconds(file, metadata, column)? => {
                with_type(field, DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            _ => with_views(field),
        });
    }
    retyped(metadata, fields)
}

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
    position: usize,
    /// For each top-level column.
    columns: Vec<PageMemory>,
    /// Whether the job may use each. The others are not decoded, and stand in the batches as nulls.
    is_used: &'a [bool],
}

impl RowGroup<'_> {
    fn schema(&self) -> &Schema {
        self.metadata.schema()
    }

    fn rows(&self) -> usize {
        self.metadata
            .metadata()
            .row_group(self.position)
            .num_rows()
            .unsigned_abs() as usize
    }

    fn all_columns(&self) -> Range<usize> {
        0..self.columns.len()
    }

    fn memory(&self, columns: Range<usize>) -> PageMemory {
        PageMemory::side_by_side(&self.columns[columns])
    }

    fn batch_rows(&self) -> usize {
        (BATCH_BYTES / self.memory(self.all_columns()).row_bytes()).clamp(1, MAX_BATCH_ROWS) as usize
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
        let mut rows = 0;
        for batch in self.decode(self.all_columns()) {
            let batch = batch?;
            rows += batch.num_rows();
            emit(batch)?;
        }
        if rows != self.rows() {
            return Err(damaged_because("a row group has fewer rows than it states"));
        }
        Ok(())
    }
}

impl TableReader<'_> {
    pub(super) fn read_parquet(&mut self, file: File) -> Result<()> {
        let file = SharedFile::new(file)?;
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(damaged)?;
        let metadata = with_decoded_types(&file, &metadata)?;
        let names = names::unique(&Vec::from_iter(
            metadata.schema().fields().iter().map(|field| field.name()),
        ));
        let is_used = Vec::from_iter(names.iter().map(|name| self.options.may_use(name)));
        let mut groups = Vec::new();
        for (position, group) in metadata.metadata().row_groups().iter().enumerate() {
            let columns = PageMemory::of_columns(&file, group, &is_used)?;
            groups.push(RowGroup {
                file: &file,
                metadata: &metadata,
                position,
                columns,
                is_used: &is_used,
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
            return self.store_batches(
                metadata.schema(),
                threads,
                groups.iter().map(Ok),
                RowGroup::decode_whole,
            );
        }
        groups
            .iter()
            .try_for_each(|group| self.read_in_slices(group, &group.slices(slice_bytes)))
    }
}
