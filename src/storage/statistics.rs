//! Estimates the statistics of a segment that has been written, from a sample of its rows.
//!
//! The sample is a few *runs*, each the first rows of a block. It is so small a share of the cells that an upload
//! does not feel it, so a small segment has no statistics.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use super::segment::SegmentReader;
use crate::formats::lines::Grid;
use crate::formats::read::PACKED_BLOCK_BYTES;
use crate::formats::value::{magnitude, parse};
use crate::formats::{arrays, packed};
use crate::model::dataset::BlockFormat;
use crate::model::statistics::ColumnStatistics;
use crate::model::{Column, Result};

const BLOCKS_PER_RUN: usize = 32;
const MAX_RUNS: usize = 8;
/// At most one row in so many is sampled.
const ROWS_PER_SAMPLED_ROW: u64 = 1024;
/// Shorter runs say little more than a guess.
const MIN_RUN_ROWS: usize = 32;
/// Later columns have none, so that a wide table adds little to the catalog.
const MAX_COLUMNS: usize = 64;

/// For each of the first columns. `unpacked_bytes` is the size of its blocks, where they are packed.
pub fn sample(
    reader: &SegmentReader,
    format: BlockFormat,
    columns: &[Column],
    unpacked_bytes: Option<u64>,
) -> Result<Vec<Option<ColumnStatistics>>> {
    let blocks = reader.blocks();
    let rows: u64 = blocks.iter().map(|block| u64::from(block.rows)).sum();
    // A long block counts as several, so that the size of the blocks does not make the estimates worse.
    let usual_blocks = unpacked_bytes.unwrap_or(0) as usize / PACKED_BLOCK_BYTES;
    let runs = (blocks.len().max(usual_blocks) / BLOCKS_PER_RUN).min(MAX_RUNS);
    // By the birthday bound, more rows than the first figure would say little more of whether values repeat.
    let run_rows = (3 * rows.isqrt()).min(rows / ROWS_PER_SAMPLED_ROW) as usize / runs.max(1);
    if runs < 2 || run_rows < MIN_RUN_ROWS {
        return Ok(Vec::new());
    }
    let columns = &columns[..columns.len().min(MAX_COLUMNS)];
    let mut samples = vec![Sample::default(); columns.len()];
    for run in 0..runs {
        let block = blocks[run * (blocks.len() - 1) / (runs - 1)];
        let bytes = Buffer::from(reader.read(block)?);
        let values = first_rows(&bytes, format, columns, block.rows as usize, run_rows)?;
        for (sample, values) in samples.iter_mut().zip(values) {
            if let Some(values) = values {
                sample.add(&values)?;
            }
        }
    }
    Ok(samples.into_iter().map(|sample| sample.statistics(rows)).collect())
}

/// The first `count` lines of a block.
fn first_lines(block: &[u8], count: usize) -> &[u8] {
    let mut is_quoted = false;
    let ends = memchr::memchr2_iter(b'"', b'\n', block).filter(|position| {
        is_quoted ^= block[*position] == b'"';
        block[*position] == b'\n' && !is_quoted
    });
    &block[..ends.take(count).last().map_or(0, |end| end + 1)]
}

/// The values of each column in up to `wanted` rows. Nothing for a column that is nested, or that was not stored.
fn first_rows(
    block: &Buffer,
    format: BlockFormat,
    columns: &[Column],
    block_rows: usize,
    wanted: usize,
) -> Result<Vec<Option<ArrayRef>>> {
    let rows = wanted.min(block_rows);
    let each_column = |read: &dyn Fn(usize, &DataType) -> Option<ArrayRef>| {
        let values = |(position, column): (usize, &Column)| {
            let data = Some(&column.ty.data).filter(|data| !data.is_nested())?;
            let stored = read(position, data)?.slice(0, rows);
            if *stored.data_type() == DataType::Utf8 {
                parse::stored_text(&stored, data).ok()
            } else {
                Some(stored)
            }
        };
        Vec::from_iter(columns.iter().enumerate().map(values))
    };
    Ok(match format {
        BlockFormat::Lines => {
            let grid = Grid::new(first_lines(block, rows), rows)?;
            each_column(&|column, data| (column < grid.width()).then(|| parse::column(&grid, column, data).ok())?)
        }
        BlockFormat::Arrays => {
            let batch = arrays::decode(block.clone())?;
            each_column(&|column, _| batch.columns().get(column).cloned())
        }
        BlockFormat::Packed => each_column(&|column, data| packed::unpack(block, column, data, block_rows).ok()),
    })
}

/// What the runs show of one column.
#[derive(Clone, Default)]
struct Sample {
    runs: usize,
    rows: usize,
    /// Of its values, each once for every run that has it.
    hashes: Vec<u64>,
    range: Option<[f64; 2]>,
}

impl Sample {
    fn add(&mut self, run: &ArrayRef) -> Result<()> {
        let converter = RowConverter::new(vec![SortField::new(run.data_type().clone())])?;
        let encoded = converter.convert_columns(std::slice::from_ref(run))?;
        let hasher = foldhash::quality::FixedState::default();
        let mut hashes = Vec::from_iter(encoded.iter().map(|value| hasher.hash_one(value)));
        hashes.sort_unstable();
        hashes.dedup();
        self.hashes.append(&mut hashes);
        self.runs += 1;
        self.rows += run.len();
        for value in magnitude::finite(run) {
            let [least, greatest] = self.range.unwrap_or([value; 2]);
            self.range = Some([least.min(value), greatest.max(value)]);
        }
        Ok(())
    }

    /// Neighbouring rows often share a value, so only one that is in several runs counts as a repeat. The count of
    /// values that were not seen is that of Chao's second estimator.
    fn statistics(mut self, segment_rows: u64) -> Option<ColumnStatistics> {
        if self.rows == 0 {
            return None;
        }
        self.hashes.sort_unstable();
        let values = || self.hashes.chunk_by(PartialEq::eq);
        let in_runs = |runs: usize| values().filter(|value| value.len() == runs).count() as f64;
        let (seen, once, twice) = (values().count() as f64, in_runs(1), in_runs(2));
        let at_most = once * (segment_rows as f64 / self.rows as f64 - 1.0);
        let unseen = (1.0 - 1.0 / self.runs as f64) * once * (once - 1.0) / (2.0 * (twice + 1.0));
        Some(ColumnStatistics {
            distinct: (seen + unseen.min(at_most)) as u64,
            is_lower_bound: once >= seen,
            range: self.range,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn distinct_values_are_counted_within_a_factor_of_two_sorted_or_not() {
        const ROWS: i64 = 4_000_000;
        type Values = fn(i64) -> i64;
        let columns: [(Values, u64); 5] = [
            (|row| row, 4_000_000),
            (|row| row / 4, 1_000_000),
            (|row| fastrand::Rng::with_seed(row as u64).i64(0..100_000), 100_000),
            (|row| row % 25, 25),
            (|row| if row == 0 { -1 } else { row % 3 }, 4),
        ];
        for (value, distinct) in columns {
            let mut sample = Sample::default();
            for start in (0..ROWS).step_by(500_000) {
                let run: ArrayRef = Arc::new(Int64Array::from_iter_values((start..start + 750).map(value)));
                sample.add(&run).unwrap();
            }
            let estimate = sample.statistics(ROWS as u64).unwrap().distinct;
            assert!(
                (distinct / 2..=distinct * 2).contains(&estimate),
                "{estimate} for {distinct}"
            );
        }
    }

    #[test]
    fn a_line_break_in_quotes_ends_no_line() {
        assert_eq!(first_lines(b"\"a\"\"\nb\",1\nc,2\nd,3\n", 2), b"\"a\"\"\nb\",1\nc,2\n");
    }
}
