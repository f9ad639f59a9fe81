//! The pairs of row numbers that the rules have made, and which rows are in any.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;

use super::held::Held;
use crate::engine::context::Context;
use crate::engine::merge::{Runs, SortColumn};
use crate::engine::pipeline::{self, BATCH_BYTES, Consumer, Flow, Producer, Push};
use crate::engine::spill::{self, Spill, Spilled};
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;
use crate::model::side::{Side, Sides};

/// The positions in a batch of matches. A left row that stands alone has nulls for the first two.
const RIGHT: usize = 0;
const RULE: usize = 1;
const LEFT: usize = 2;
/// The left number once more, which the merge takes away.
const SORTED_BY: SortColumn = SortColumn {
    position: 3,
    limit: None,
};

/// What a pair takes while it waits, is sorted and is made a batch.
const PENDING_PAIR_BYTES: usize = 256;
const PENDING_PAIRS: (usize, usize) = (256, 1 << 16);
/// Runs are cut so small that some hundreds can be merged at once.
const BATCHES_IN_MEMORY: usize = 256;

pub struct Matches<'a> {
    cx: Context<'a>,
    spill: &'a Spill<'a>,
    is_matched: Sides<BooleanBufferBuilder>,
    /// The last is of the rule that runs.
    rows_by_rule: Vec<u64>,
    pending: Vec<Sides<i64>>,
    runs: Runs,
}

fn numbers(numbers: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers))
}

impl<'a> Matches<'a> {
    pub fn new(cx: Context<'a>, spill: &'a Spill<'a>, rows: Sides<u64>) -> Self {
        let none = |side: Side| {
            let mut bits = BooleanBufferBuilder::new(0);
            bits.append_n(rows[side] as usize, false);
            bits
        };
        Self {
            cx,
            spill,
            is_matched: Sides::from_fn(none),
            rows_by_rule: Vec::new(),
            pending: Vec::new(),
            runs: Runs::default(),
        }
    }

    pub fn start_rule(&mut self) -> Result<()> {
        self.flush()?;
        self.rows_by_rule.push(0);
        Ok(())
    }

    pub fn rows_by_rule(&self) -> &[u64] {
        &self.rows_by_rule
    }

    pub fn matched(&self, side: Side) -> BooleanBuffer {
        self.is_matched[side].finish_cloned()
    }

    pub fn are_free(&self, pair: Sides<i64>) -> bool {
        Side::BOTH
            .iter()
            .all(|side| !self.is_matched[*side].get_bit(pair[*side] as usize))
    }

    /// The pairs of one left row keep the order in which they are added.
    #[inline]
    pub fn add(&mut self, pair: Sides<i64>) -> Result<()> {
        if let Some(rows) = self.rows_by_rule.last_mut() {
            *rows += u64::from(!self.is_matched.left.get_bit(pair.left as usize));
        }
        for side in Side::BOTH {
            self.is_matched[side].set_bit(pair[side] as usize, true);
        }
        self.pending.push(pair);
        if self.pending.len() < self.most_pending() {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn most_pending(&self) -> usize {
        (self.cx.memory / PENDING_PAIR_BYTES).clamp(PENDING_PAIRS.0, PENDING_PAIRS.1)
    }

    fn flush(&mut self) -> Result<()> {
        self.pending.sort_by_key(|pair| pair.left);
        let Sides { left, right } = Sides::from_fn(|side| numbers(self.pending.iter().map(|pair| pair[side])));
        self.pending.clear();
        let rule = Int64Array::from_value(self.rows_by_rule.len() as i64, left.len());
        self.put_aside([right, Arc::new(rule), left.clone(), left])
    }

    fn put_aside(&mut self, arrays: [ArrayRef; 4]) -> Result<()> {
        let rows = arrays[LEFT].len();
        let batch = Batch::new(arrays.map(Vector::Array).into(), rows);
        let batch_bytes = (self.cx.memory / BATCHES_IN_MEMORY).clamp(1024, BATCH_BYTES);
        self.runs
            .push_numbered(&batch, SORTED_BY.position, self.spill, batch_bytes)
    }

    /// With `keeps_unmatched`, each left row without a match is among them.
    pub fn in_order(mut self, keeps_unmatched: bool) -> Flow<OrderedMatches<'a>> {
        self.flush()?;
        let is_unmatched = !&self.matched(Side::Left);
        let mut unmatched = is_unmatched.set_indices().map(|number| number as i64).peekable();
        while keeps_unmatched && unmatched.peek().is_some() {
            let left = numbers(unmatched.by_ref().take(self.most_pending()));
            let nulls: ArrayRef = Arc::new(Int64Array::new_null(left.len()));
            self.put_aside([nulls.clone(), nulls, left.clone(), left])?;
        }
        let Self { cx, spill, runs, .. } = self;
        // The last join may read them twice, and a merge runs only once.
        let runs = parking_lot::Mutex::new(runs);
        let merged: Producer = &|consumer| std::mem::take(&mut *runs.lock()).merge(cx, spill, SORTED_BY, consumer);
        let mut batches = Vec::new();
        let keep = |spilled| {
            batches.push(spilled);
            Ok(())
        };
        pipeline::run(cx, merged, |batch, push| push(spill.put(batch)?), keep)?;
        Ok(OrderedMatches { spill, batches })
    }
}

/// In the order of their left rows.
pub struct OrderedMatches<'a> {
    spill: &'a Spill<'a>,
    batches: Vec<Spilled>,
}

impl OrderedMatches<'_> {
    pub fn rows(&self) -> u64 {
        spill::total_rows(&self.batches) as u64
    }

    /// Hands on, for each match, the carried vectors of its left row, the number of its right row, and its rule.
    pub fn produce(&self, left: &Held, consumer: Consumer) -> Flow {
        let add_left_rows = |matches: Batch, push: Push| {
            let numbers = matches.array(LEFT).as_primitive::<Int64Type>().values();
            let mut start = 0;
            while start < numbers.len() {
                let (carried, held) = left.carried_around(numbers[start])?;
                let within = numbers[start..].iter().take_while(|number| held.contains(number));
                let rows = Vec::from_iter(within.map(|number| (number - held.start) as u32));
                for taken in carried.take_in_runs(&rows, &carried.row_bytes(), 2 * BATCH_BYTES) {
                    let (taken, run) = taken?;
                    let own = |position| matches.array(position).slice(start + run.start, run.len());
                    push(taken.with(own(RIGHT)).with(own(RULE)))?;
                }
                start += rows.len();
            }
            Ok(())
        };
        self.spill
            .produce(&self.batches, &mut |pipeline| consumer(pipeline.then(&add_left_rows)))
    }
}
