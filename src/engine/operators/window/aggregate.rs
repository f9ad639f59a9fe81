//! The states of a partial aggregate over frames of any length. A frame is the end of one block, some whole blocks and
//! the start of another. Only those two are read, since the totals of the whole ones are in a tree of their own.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};

use super::gather::{self, Gather};
use super::segment_tree::SegmentTree;
use super::sorted_rows::SortedRows;
use crate::engine::exec::context::Context;
use crate::expression::{Accumulator, Grouping};
use crate::formats::arrays;
use crate::model::{Code, Result, limits};
use crate::runtime::parallel::{self, Emit};

/// The totals are held as they came, as leaves, as the nodes above those, and as the tree's copy of both.
const TOTAL_COPIES: usize = 5;
/// Each partial aggregate may hold so much beside its window's room, so that only large values can fail.
const LEAST_TOTAL_BYTES: usize = 1 << 20;

pub struct Partial {
    /// The column with the state of each row.
    pub states: usize,
    pub accumulator: Accumulator,
}

/// Of the blocks in which no partition starts. Only those can be in the middle of a frame.
pub struct BlockTotals {
    blocks: Vec<usize>,
    tree: SegmentTree,
}

impl Partial {
    /// One state of these, of which there is at least one.
    fn total(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let of_rows = vec![0; states.len()];
        let all = Grouping::new(&of_rows, 1);
        self.accumulator.reduce(states, all)
    }

    /// Nothing where there is no such block, or the totals would be as large as the blocks. It takes from `room`.
    pub fn block_totals(&self, cx: Context, sorted: &SortedRows, room: &mut usize) -> Result<Option<BlockTotals>> {
        let is_inner = |block: &usize| !sorted.has_values(sorted.partition_starts(), *block);
        let blocks = Vec::from_iter((0..sorted.blocks()).filter(is_inner));
        if blocks.is_empty() || self.accumulator.collects() {
            return Ok(None);
        }
        let (mut totals, mut bytes) = (Vec::new(), 0);
        let of_block = |block: usize, emit: Emit<ArrayRef>| -> Result<()> {
            emit(self.total(&sorted.array(self.states, block)?)?)
        };
        parallel::in_order(
            cx.threads,
            blocks.iter().copied().map(Ok),
            of_block,
            |total: ArrayRef| {
                bytes += TOTAL_COPIES * arrays::bytes(&total, 0..1);
                if bytes > *room + LEAST_TOTAL_BYTES {
                    return Err(Code::OutOfMemory.because(
                        "The values that a window aggregates are too large for partitions of this size. Shorten them, \
                     make smaller partitions, or raise --memory-limit.",
                    ));
                }
                totals.push(total);
                Ok(())
            },
        )?;
        *room = room.saturating_sub(bytes);
        let tree = SegmentTree::new(&self.accumulator, gather::concat(&totals)?, blocks.len())?;
        Ok(Some(BlockTotals { blocks, tree }))
    }

    /// The state of each frame.
    pub fn reduce(
        &self,
        sorted: &SortedRows,
        totals: Option<&BlockTotals>,
        mut frames: &[Range<usize>],
    ) -> Result<ArrayRef> {
        let mut states = Gather::default();
        while !frames.is_empty() {
            // The next frames that start in one block and end in one: the rows that any of them has, and that all have.
            let first = frames.iter().find(|frame| !frame.is_empty()).cloned().unwrap_or(0..1);
            let [head, tail] = [first.start, first.end - 1].map(|row| sorted.rows_of(sorted.block_of(row)));
            let (mut any, mut all) = (first.clone(), first);
            let (mut count, mut longest) = (0, 0);
            for frame in frames {
                if !frame.is_empty() {
                    if !head.contains(&frame.start) || !tail.contains(&(frame.end - 1)) {
                        break;
                    }
                    any = any.start.min(frame.start)..any.end.max(frame.end);
                    all = all.start.max(frame.start)..all.end.min(frame.end);
                    longest = longest.max(frame.len());
                }
                count += 1;
            }
            let (leaves, folded) = match head == tail {
                true => (sorted.slice(self.states, &any)?, 0),
                false => (self.leaves_around(sorted, totals, &any, &all)?, all.len() - 1),
            };
            let among_leaves = |frame: &Range<usize>| match frame.is_empty() {
                true => 0..0,
                false => frame.start - any.start..frame.end - any.start - folded,
            };
            let ranges = Vec::from_iter(frames[..count].iter().map(among_leaves));
            SegmentTree::new(&self.accumulator, leaves, longest - folded)?.reduce(&ranges, &mut states)?;
            frames = &frames[count..];
        }
        states.finish()
    }

    /// The states of `rows`, with a single one for those of `core`. Both start in one block, and end in a later one.
    fn leaves_around(
        &self,
        sorted: &SortedRows,
        totals: Option<&BlockTotals>,
        rows: &Range<usize>,
        core: &Range<usize>,
    ) -> Result<ArrayRef> {
        let between = sorted.block_of(rows.start) + 1..sorted.block_of(rows.end - 1);
        let head = sorted.slice(self.states, &(rows.start..sorted.rows_of(between.start).start))?;
        let tail = sorted.slice(self.states, &(sorted.rows_of(between.end).start..rows.end))?;
        let (before, after) = (core.start - rows.start, rows.end - core.end);
        let mut pieces = vec![self.total(&head.slice(before, head.len() - before))?];
        match totals {
            _ if between.is_empty() => {}
            Some(BlockTotals { blocks, tree }) => {
                let first = blocks.partition_point(|block| *block < between.start);
                let (leaves, mut state) = (first..first + between.len(), Gather::default());
                tree.reduce(std::slice::from_ref(&leaves), &mut state)?;
                pieces.push(state.finish()?);
            }
            None => {
                let mut bytes = 0;
                for block in between.filter(|block| sorted.has_values(self.states, *block)) {
                    let total = self.total(&sorted.array(self.states, block)?)?;
                    bytes += arrays::bytes(&total, 0..1);
                    pieces.push(total);
                    // The accumulator refuses what is too large, before more of it is held.
                    if bytes > limits::RECORD_BYTES {
                        (pieces, bytes) = (vec![self.total(&gather::concat(&pieces)?)?], 0);
                    }
                }
            }
        }
        pieces.push(self.total(&tail.slice(0, tail.len() - after))?);
        let core = self.total(&gather::concat(&pieces)?)?;
        gather::concat(&[head.slice(0, before), core, tail.slice(tail.len() - after, after)])
    }
}
