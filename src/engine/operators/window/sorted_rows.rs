//! The sorted rows of a window, put aside so that any column of any block can be read by itself. A row is known by its
//! position among them all.
//!
//! Two more columns have a value only where a partition starts, or a group of peers. So one pair of searches finds
//! these and the values that are not null: how many there are before a row, and where the nth is.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::gather::Gather;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Flow, Producer, Push};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::engine::keys::split_window_key;
use crate::formats::batch::Batch;
use crate::formats::spans::NO_ROW;
use crate::model::Result;

/// A morsel holds several positions for each row of its block.
const BLOCK_ROWS: usize = 16_384;

/// What a row is the first of.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Start {
    Nothing,
    Peers,
    Partition,
}

impl Start {
    fn between(earlier: &[u8], key: &[u8]) -> Self {
        if !earlier.starts_with(split_window_key(key).0) {
            Self::Partition
        } else if earlier == key {
            Self::Nothing
        } else {
            Self::Peers
        }
    }
}

/// One column of one block, and the count of its values that are not null.
type Piece = (Spilled, usize);

fn put(spill: &Spill, array: ArrayRef) -> Result<Piece> {
    let present = array.len() - array.logical_null_count();
    Ok((spill.put(Batch::new(Vec::new(), array.len()).with(array))?, present))
}

/// A block whose first row is yet to be compared with the row before it.
struct NewBlock {
    carried: Spilled,
    pieces: Vec<Piece>,
    keys: BinaryArray,
    starts: Vec<Start>,
}

impl NewBlock {
    fn of(batch: &Batch, key: usize, spill: &Spill) -> Result<Self> {
        let keys = batch.array(key).as_binary::<i32>().clone();
        let later = (1..batch.rows()).map(|row| Start::between(keys.value(row - 1), keys.value(row)));
        let pieces = (0..key).map(|position| put(spill, batch.array(position).clone()));
        Ok(Self {
            carried: spill.put(batch.select(&Vec::from_iter(key + 1..batch.vectors().len())))?,
            pieces: pieces.collect::<Result<_>>()?,
            starts: [Start::Partition].into_iter().chain(later).collect(),
            keys,
        })
    }
}

#[derive(Clone)]
struct Column {
    blocks: Vec<Spilled>,
    /// The count of values that are not null before each block, and last that of all.
    present_before: Vec<usize>,
}

pub struct SortedRows<'a> {
    spill: Spill<'a>,
    /// The first row of each block, and last the count of all rows.
    first_rows: Vec<usize>,
    carried: Vec<Spilled>,
    columns: Vec<Column>,
}

impl<'a> SortedRows<'a> {
    /// The vectors before the window key at `key` become its first columns. Those after it are carried.
    pub fn collect(cx: Context<'a>, input: Producer, key: usize, room: usize) -> Flow<Self> {
        let spill = Spill::new(cx, room);
        let empty = Column {
            blocks: Vec::new(),
            present_before: vec![0],
        };
        let mut columns = vec![empty; key + 2];
        let (mut first_rows, mut carried) = (vec![0], Vec::new());
        let mut last_key = Vec::<u8>::new();
        let cut = |batch: Batch, push: Push<NewBlock>| -> Flow {
            let block_rows = batch.rows().div_ceil(batch.rows().div_ceil(BLOCK_ROWS));
            for start in (0..batch.rows()).step_by(block_rows) {
                let rows = batch.slice(start, block_rows.min(batch.rows() - start));
                push(NewBlock::of(&rows, key, &spill)?)?;
            }
            Ok(())
        };
        pipeline::run(cx, input, cut, |mut block: NewBlock| {
            let rows = block.starts.len();
            block.starts[0] = Start::between(&last_key, block.keys.value(0));
            block.keys.value(rows - 1).clone_into(&mut last_key);
            for least in [Start::Partition, Start::Peers] {
                let marks = BooleanBuffer::collect_bool(rows, |row| block.starts[row] >= least);
                let marks = BooleanArray::new(marks.clone(), Some(NullBuffer::new(marks)));
                block.pieces.push(put(&spill, Arc::new(marks))?);
            }
            for (column, (spilled, present)) in columns.iter_mut().zip(block.pieces) {
                let before = column.present_before[column.blocks.len()];
                column.present_before.push(before + present);
                column.blocks.push(spilled);
            }
            first_rows.push(first_rows[carried.len()] + rows);
            carried.push(block.carried);
            Ok(())
        })?;
        Ok(Self {
            spill,
            first_rows,
            carried,
            columns,
        })
    }

    /// The column that marks the first row of each partition.
    pub fn partition_starts(&self) -> usize {
        self.columns.len() - 2
    }

    /// The column that marks the first row of each group of peers.
    pub fn peer_starts(&self) -> usize {
        self.columns.len() - 1
    }

    pub fn blocks(&self) -> usize {
        self.carried.len()
    }

    pub fn block_of(&self, row: usize) -> usize {
        self.first_rows.partition_point(|first| *first <= row) - 1
    }

    pub fn rows_of(&self, block: usize) -> Range<usize> {
        self.first_rows[block]..self.first_rows[block + 1]
    }

    pub fn carried(&self, block: usize) -> Result<Batch> {
        self.spill.get(&self.carried[block])
    }

    pub fn array(&self, column: usize, block: usize) -> Result<ArrayRef> {
        Ok(self.spill.get(&self.columns[column].blocks[block])?.array(0).clone())
    }

    /// For some rows of one block.
    pub fn slice(&self, column: usize, rows: &Range<usize>) -> Result<ArrayRef> {
        let block = self.block_of(rows.start);
        Ok(self
            .array(column, block)?
            .slice(rows.start - self.first_rows[block], rows.len()))
    }

    pub fn has_values(&self, column: usize, block: usize) -> bool {
        let before = &self.columns[column].present_before;
        before[block] < before[block + 1]
    }

    fn presence(&self, column: usize, block: usize) -> Result<BooleanBuffer> {
        let array = self.array(column, block)?;
        let nulls = array.logical_nulls();
        Ok(nulls.map_or_else(|| BooleanBuffer::new_set(array.len()), NullBuffer::into_inner))
    }

    /// The count of values before each of these rows. Here and below, a block is read once for each run of them that
    /// it has, so they had better rise.
    pub fn counts_before(&self, column: usize, rows: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
        let (mut first, mut counts) = (0, Vec::new());
        let mut found = Vec::with_capacity(rows.size_hint().0);
        for row in rows {
            if !(first..first + counts.len()).contains(&row) {
                let block = self.block_of(row.saturating_sub(1));
                let mut count = self.columns[column].present_before[block];
                (first, counts) = (self.first_rows[block], vec![count]);
                counts.extend(self.presence(column, block)?.iter().map(|is_present| {
                    count += usize::from(is_present);
                    count
                }));
            }
            found.push(counts[row - first]);
        }
        Ok(found)
    }

    /// The row of each value that has so many before it. Where there is none, it is the count of all rows.
    pub fn rows_of_values(&self, column: usize, counts: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
        let before = &self.columns[column].present_before;
        let (mut first, mut rows) = (0, Vec::new());
        let mut found = Vec::with_capacity(counts.size_hint().0);
        for count in counts {
            if count >= before[self.blocks()] {
                found.push(self.first_rows[self.blocks()]);
                continue;
            }
            if !(first..first + rows.len()).contains(&count) {
                let block = before.partition_point(|earlier| *earlier <= count) - 1;
                let presence = self.presence(column, block)?;
                rows = Vec::from_iter(presence.set_indices().map(|row| self.first_rows[block] + row));
                first = before[block];
            }
            found.push(rows[count - first]);
        }
        Ok(found)
    }

    /// A column's values in these rows, and null where there is no row.
    pub fn take(&self, column: usize, mut rows: &[Option<usize>]) -> Result<ArrayRef> {
        let mut gather = Gather::default();
        while !rows.is_empty() {
            let block = rows.iter().flatten().next().map_or(0, |row| self.block_of(*row));
            let own = self.rows_of(block);
            let within = rows.iter().map_while(|row| match row {
                Some(row) => own.contains(row).then(|| (row - own.start) as u32),
                None => Some(NO_ROW),
            });
            let within = Vec::from_iter(within);
            gather.add(&self.array(column, block)?, &within)?;
            rows = &rows[within.len()..];
        }
        gather.finish()
    }
}
