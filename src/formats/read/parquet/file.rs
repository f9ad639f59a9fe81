//! A Parquet file that a scan has opened: the bounds of its row groups and pages, and decoders for some of their rows.
//!
//! Columns are top-level ones, by their positions. Those that are asked for are flat.

use std::fs::File;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};
use parquet::basic::Encoding;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::morsels::MorselSize;
use super::page_index;
use super::pages::SharedFile;
use super::statistics::{extremes, null_count};
use super::types::FileTypes;
use crate::formats::read::errors::{blaming_the_file, damaged, damaged_because};
use crate::formats::read::ranges;
use crate::formats::value::conform::conform;
use crate::model::error::quoted;
use crate::model::projection::Projection;
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Error, Result};

pub struct ParquetFile {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// For each column, the position of its chunks.
    leaves: Vec<usize>,
}

/// Whether all its pages have codes, and its dictionary is small beside its rows.
fn has_small_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    /// What a plain text takes at least.
    const LENGTH_BYTES: i64 = 4;
    let is_of_codes = |encoding: Encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let of_pages = chunk.page_encoding_stats_mask();
    chunk.encodings().any(is_of_codes)
        && of_pages.is_none_or(|mask| mask.encodings().all(is_of_codes))
        && chunk.uncompressed_size() / LENGTH_BYTES < chunk.num_values()
}

impl ParquetFile {
    /// It had `rows` when its table was described.
    pub fn open(file: Arc<File>, rows: u64) -> Result<Self> {
        // No column that is read has a type that only its rows tell.
        let without_rows = ReadOptions {
            projection: Some(Projection::of(std::iter::empty())),
            ..ReadOptions::default()
        };
        let file = SharedFile::new(file)?;
        let metadata = blaming_the_file(|| FileTypes::of(&file, &without_rows))?.metadata;
        let stored = metadata.parquet_schema();
        let mut leaves = vec![0; metadata.schema().fields().len()];
        for leaf in 0..stored.num_columns() {
            leaves[stored.get_column_root_idx(leaf)] = leaf;
        }
        let opened = Self { file, metadata, leaves };
        let group_rows = (0..opened.groups()).map(|group| opened.rows(group) as u64);
        if group_rows.fold(0, u64::saturating_add) != rows {
            return Err(damaged_because("it has changed while it was read"));
        }
        Ok(opened)
    }

    /// Has those of `columns` decoded as dictionaries that are texts, and are stored as small ones.
    pub fn keep_dictionaries(&mut self, columns: &[usize]) -> Result<()> {
        let mut fields = self.metadata.schema().fields().to_vec();
        for &column in columns {
            let is_text = match self.data_type(column) {
                DataType::Dictionary(_, values) => matches!(**values, DataType::Utf8 | DataType::LargeUtf8),
                data => *data == DataType::Utf8View,
            };
            if is_text && (0..self.groups()).all(|group| has_small_dictionary(self.chunk(group, column))) {
                let data = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
                fields[column] = Arc::new(fields[column].as_ref().clone().with_data_type(data));
            }
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        self.metadata = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options).map_err(damaged)?;
        Ok(())
    }

    fn group(&self, group: usize) -> &RowGroupMetaData {
        self.metadata.metadata().row_group(group)
    }

    fn chunk(&self, group: usize, column: usize) -> &ColumnChunkMetaData {
        self.group(group).column(self.leaves[column])
    }

    fn data_type(&self, column: usize) -> &DataType {
        self.metadata.schema().field(column).data_type()
    }

    /// The count of its row groups.
    pub fn groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    pub fn rows(&self, group: usize) -> usize {
        self.group(group).num_rows().unsigned_abs() as usize
    }

    /// Of the integers that the values are stored as.
    pub fn extremes(&self, group: usize, column: usize) -> Option<RangeInclusive<i64>> {
        extremes(self.chunk(group, column), self.data_type(column))
    }

    pub fn may_be_null(&self, group: usize, column: usize) -> bool {
        null_count(self.chunk(group, column)) != Some(0)
    }

    /// The rows from the first to the last page for whose bounds `may_pass` holds. Nothing without a page index.
    pub fn rows_within(
        &self,
        group: usize,
        column: usize,
        may_pass: impl Fn(RangeInclusive<i64>) -> bool,
    ) -> Option<Range<usize>> {
        let (chunk, extremes) = (self.chunk(group, column), self.extremes(group, column)?);
        let rows = || {
            Ok(page_index::rows_within(
                &self.file,
                chunk,
                self.rows(group),
                &extremes,
                may_pass,
            ))
        };
        blaming_the_file(rows).ok()?
    }

    pub fn morsel_size(&self, group: usize, columns: &[usize]) -> Result<MorselSize> {
        let mut is_used = vec![false; self.leaves.len()];
        for &column in columns {
            is_used[column] = true;
        }
        blaming_the_file(|| MorselSize::of(&self.file, self.group(group), self.metadata.schema(), &is_used))
    }

    /// `columns` and `rows` are in order. The pages that have none of those rows are not decompressed.
    pub fn decoder(
        &self,
        group: usize,
        columns: &[usize],
        rows: impl Iterator<Item = Range<usize>>,
        batch_rows: usize,
    ) -> Result<Decoder> {
        if columns.is_empty() {
            return Ok(Decoder(None));
        }
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(projection)
            .with_row_selection(RowSelection::from_consecutive_ranges(rows, self.rows(group)))
            .with_row_selection_policy(RowSelectionPolicy::Selectors)
            .with_batch_size(batch_rows);
        Ok(Decoder(Some(blaming_the_file(|| builder.build().map_err(damaged))?)))
    }

    /// What a [`Decoder`] gave, as the type that an import would have stored.
    pub fn stored(decoded: &ArrayRef, column: &Column) -> Result<ArrayRef> {
        let in_column = |error: Error| error.within(quoted(&column.name));
        let stored = conform(decoded, &Field::new("", column.ty.data.clone(), true)).map_err(in_column)?;
        ranges::check(&stored).map_err(in_column)?;
        Ok(stored)
    }
}

/// Decodes some rows of some columns. Their text stays where it is, in its page or its dictionary.
pub struct Decoder(Option<ParquetRecordBatchReader>);

impl Decoder {
    /// An array for each column. `rows` is the size of its batches, or else all that are left.
    pub fn next_batch(&mut self, rows: usize) -> Result<Vec<ArrayRef>> {
        let Some(batches) = &mut self.0 else {
            return Ok(Vec::new());
        };
        match blaming_the_file(|| batches.next().transpose().map_err(damaged))? {
            Some(batch) if batch.num_rows() == rows => Ok(batch.into_parts().1),
            _ => Err(damaged_because("a row group has fewer rows than it states")),
        }
    }
}
