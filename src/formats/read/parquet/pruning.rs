//! Skips the rows that a job does not need: row groups by their statistics, pages by the page index, and the ends of
//! the first and the last group that remain, where the library passes over whole pages. A row filter does the rest.
//!
//! A file is read whole unless its footer proves what those rows would have told: that none of their values is refused,
//! and which columns have only nulls. One row is always kept, since a join's warnings ask whether a side has any.

use std::ops::{Range, RangeInclusive};

use arrow::datatypes::{DataType, Schema};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::pages::{PageMemory, SharedFile};
use super::{RowGroup, all_rows, page_index};
use crate::formats::read::periods::Periods;
use crate::formats::read::{SkippedRows, ranges};
use crate::formats::value::ticks;
use crate::model::wanted_rows::{ColumnRange, WantedRows};
use crate::model::{Result, limits};

/// A smaller file is read in less time than a second look at it takes, and one that states more rows is damaged.
const PRUNED_ROWS: Range<u64> = (1 << 16)..(1 << 48);
/// The values of fixed width in a row are less than the rest of a record.
const MOST_TEXT_BYTES: u64 = limits::RECORD_BYTES as u64 / 16 * 15;

/// A flat column that the job may use.
#[derive(Clone, Copy)]
struct UsedColumn {
    /// Among the top-level columns.
    position: usize,
    leaf: usize,
}

pub struct Pruning {
    conditions: Vec<(UsedColumn, ColumnRange)>,
    /// For each row group.
    is_read: Vec<bool>,
    rows: u64,
    empty_columns: Vec<usize>,
}

fn has_only_nulls(chunk: &ColumnChunkMetaData) -> bool {
    let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
    nulls.unwrap_or(0) == chunk.num_values().unsigned_abs()
}

/// Without statistics, neither this nor [`has_only_nulls`] may hold.
fn has_a_value(chunk: &ColumnChunkMetaData) -> bool {
    let tells = |own: &Statistics| own.null_count_opt().is_some() || own.min_bytes_opt().is_some();
    let is_known = chunk.column_descr().max_def_level() == 0 || chunk.statistics().is_some_and(tells);
    is_known && !has_only_nulls(chunk)
}

/// For signed integers, which every writer has put in the right order.
fn extremes(chunk: &ColumnChunkMetaData) -> Option<RangeInclusive<i64>> {
    match chunk.statistics()? {
        Statistics::Int32(own) => Some(i64::from(*own.min_opt()?)..=i64::from(*own.max_opt()?)),
        Statistics::Int64(own) => Some(*own.min_opt()?..=*own.max_opt()?),
        _ => None,
    }
}

fn lies_within(chunk: &ColumnChunkMetaData, range: &RangeInclusive<i64>) -> bool {
    extremes(chunk).is_some_and(|own| range.contains(own.start()) && range.contains(own.end()))
}

fn lies_outside(chunk: &ColumnChunkMetaData, range: &RangeInclusive<i64>) -> bool {
    extremes(chunk).is_some_and(|own| own.end() < range.start() || range.end() < own.start())
}

fn has_no_refused_value(chunk: &ColumnChunkMetaData, data: &DataType) -> bool {
    use DataType::*;
    match data {
        Null | Boolean | Utf8View | BinaryView | FixedSizeBinary(_) | Decimal128(..) => true,
        Dictionary(_, values) => matches!(**values, Utf8 | LargeUtf8),
        Date32 | Timestamp(..) | Time32(_) | Time64(_) => {
            has_only_nulls(chunk) || ranges::finite(data).is_some_and(|finite| lies_within(chunk, &finite))
        }
        _ => data.is_integer() || data.is_floating(),
    }
}

/// No value is longer than its page.
fn has_no_large_record(file: &SharedFile, group: &RowGroupMetaData, texts: &[UsedColumn], is_text: &[bool]) -> bool {
    let chunk_bytes = |column: &UsedColumn| group.column(column.leaf).uncompressed_size().unsigned_abs();
    texts.iter().map(chunk_bytes).fold(0, u64::saturating_add) <= MOST_TEXT_BYTES
        || PageMemory::of_columns(file, group, is_text)
            .is_ok_and(|pages| PageMemory::side_by_side(&pages).held_bytes() <= MOST_TEXT_BYTES)
}

/// The columns that the job may use, and the positions of those that have only nulls. Nothing where the footer does
/// not prove all that reading them would tell.
fn proven_columns(
    file: &SharedFile,
    metadata: &ParquetMetaData,
    schema: &Schema,
    is_used: &[bool],
) -> Option<(Vec<UsedColumn>, Vec<usize>)> {
    let leaves = metadata.file_metadata().schema_descr();
    let groups = metadata.row_groups();
    let without_periods = Periods::of(schema).ok()?.schema;
    let (mut columns, mut texts, mut empty_columns) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_text = vec![false; is_used.len()];
    for (leaf, stored) in leaves.columns().iter().enumerate() {
        let position = leaves.get_column_root_idx(leaf);
        if !is_used[position] {
            continue;
        }
        let data = schema.field(position).data_type();
        let chunks = || groups.iter().map(|group| group.column(leaf));
        if data != without_periods.field(position).data_type()
            || !chunks().all(|chunk| has_no_refused_value(chunk, data))
        {
            return None;
        }
        if chunks().all(has_only_nulls) {
            empty_columns.push(position);
        } else if !chunks().any(has_a_value) {
            return None;
        }
        let column = UsedColumn { position, leaf };
        if matches!(
            stored.physical_type(),
            PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY
        ) {
            texts.push(column);
            is_text[position] = true;
        }
        columns.push(column);
    }
    let fits = |group: &RowGroupMetaData| has_no_large_record(file, group, &texts, &is_text);
    groups.iter().all(fits).then_some((columns, empty_columns))
}

impl Pruning {
    /// Nothing where all rows are read. `schema`, `names` and `is_used` are of the top-level columns.
    pub fn of(
        file: &SharedFile,
        metadata: &ParquetMetaData,
        schema: &Schema,
        names: &[String],
        is_used: &[bool],
        wanted: &WantedRows,
    ) -> Option<Self> {
        let groups = metadata.row_groups();
        let group_rows = groups.iter().map(|group| group.num_rows().unsigned_abs());
        let rows = group_rows.fold(0, u64::saturating_add);
        if matches!(wanted, WantedRows::All) || !PRUNED_ROWS.contains(&rows) {
            return None;
        }
        let (columns, empty_columns) = proven_columns(file, metadata, schema, is_used)?;
        let mut pruning = Self {
            conditions: Vec::new(),
            is_read: vec![false; groups.len()],
            rows,
            empty_columns,
        };
        let WantedRows::Within(wanted) = wanted else {
            return Some(pruning);
        };
        let condition = |wanted: &ColumnRange| {
            let column = columns.iter().find(|column| names[column.position] == wanted.column)?;
            let data = schema.field(column.position).data_type();
            let is_count = data.is_signed_integer() || matches!(data, DataType::Date32 | DataType::Timestamp(..));
            is_count.then(|| (*column, wanted.clone()))
        };
        pruning.conditions = wanted.iter().filter_map(condition).collect();
        for (group, is_read) in groups.iter().zip(&mut pruning.is_read) {
            let mut conditions = pruning.conditions.iter();
            *is_read = group.num_rows() > 0
                && !conditions.any(|(column, wanted)| lies_outside(group.column(column.leaf), &wanted.range));
        }
        if !pruning.is_read.contains(&true) {
            pruning.is_read[groups.iter().position(|group| group.num_rows() > 0)?] = true;
        }
        Some(pruning)
    }

    pub fn reads(&self, group: usize) -> bool {
        self.is_read[group]
    }

    /// `groups` are those that it [reads](Self::reads). Only the first and the last are decoded here. In a file that is
    /// in a column's order the others lie within its range, and in any other they would be decoded for nothing.
    pub(super) fn narrow(self, groups: &mut [RowGroup]) -> Result<SkippedRows> {
        let count = groups.len();
        for (position, group) in groups.iter_mut().enumerate() {
            for (column, wanted) in &self.conditions {
                group.narrow_to_pages(*column, &wanted.range);
            }
            for (column, wanted) in &self.conditions {
                if position == 0 || position + 1 == count {
                    group.narrow_to(*column, &wanted.range)?;
                }
                if wanted.keys.is_some() || !lies_within(group.stated().column(column.leaf), &wanted.range) {
                    group.conditions.push((column.position, wanted.clone()));
                }
            }
        }
        let kept: u64 = groups.iter().map(|group| group.rows() as u64).sum();
        Ok(SkippedRows {
            count: self.rows.saturating_sub(kept),
            empty_columns: self.empty_columns,
        })
    }
}

impl RowGroup<'_> {
    /// Keeps these rows of its span, or else one.
    fn keep(&mut self, rows: Option<Range<usize>>) {
        let kept = rows.filter(|rows| !rows.is_empty());
        let kept = kept.unwrap_or(self.span.start..self.span.start + 1);
        self.first_row += (kept.start - self.span.start) as u64;
        self.span = kept;
    }

    fn narrow_to_pages(&mut self, column: UsedColumn, range: &RangeInclusive<i64>) {
        let (chunk, rows) = (self.stated().column(column.leaf), all_rows(self.stated()).len());
        if !lies_within(chunk, range)
            && let Some(extremes) = extremes(chunk)
            && let Some(pages) = page_index::rows_within(self.file, chunk, rows, &extremes, range)
        {
            self.keep(Some(pages.start.max(self.span.start)..pages.end.min(self.span.end)));
        }
    }

    /// Keeps the rows from the first to the last that is in the range, or else one.
    fn narrow_to(&mut self, column: UsedColumn, range: &RangeInclusive<i64>) -> Result<()> {
        if lies_within(self.stated().column(column.leaf), range) {
            return Ok(());
        }
        let mut kept = None::<Range<usize>>;
        let mut start = self.span.start;
        for batch in self.decode(column.position..column.position + 1) {
            // What stands in the place of a null can only keep more rows.
            let counts = ticks::counts(batch?.column(0))?;
            let counts = counts.values();
            let first = counts.iter().position(|count| range.contains(count));
            let last = counts.iter().rposition(|count| range.contains(count));
            if let Some((first, last)) = first.zip(last) {
                kept = Some(kept.map_or(start + first, |kept| kept.start)..start + last + 1);
            }
            start += counts.len();
        }
        self.keep(kept);
        Ok(())
    }
}
