//! The pairs of row numbers that the rules have made, and which rows are in any.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, Float64Array, Int64Array, NullArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;

use super::materialized::Materialized;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Producer, Push};
use crate::engine::exec::spill::{self, Spill, Spilled};
use crate::engine::sort::merge::{Runs, SortColumn};
use crate::engine::sort::top::Top;
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;
use crate::model::side::{Side, Sides};

/// The positions in a batch of matches. A left row that stands alone has nulls for all but its own number.
const RIGHT: usize = 0;
const RULE: usize = 1;
const SCORE: usize = 2;
const LEFT: usize = 3;
/// The left number once more, which the merge takes away.
const SORTED_BY: SortColumn = SortColumn {
    position: 4,
    limit: None,
};

/// What a pair takes while it waits, is sorted and is made a batch.
const PENDING_PAIR_BYTES: usize = 256;
const PENDING_PAIRS: (usize, usize) = (256, 1 << 16);
/// Runs are cut so small that some hundreds can be merged at once.
const BATCHES_IN_MEMORY: usize = 256;

#[derive(Clone, Copy)]
pub struct Pair {
    pub rows: Sides<i64>,
    /// Under a fuzzy rule.
    pub score: Option<f64>,
}

pub struct Matches<'a> {
    cx: Context<'a>,
    spill: &'a Spill<'a>,
    is_matched: Sides<BooleanBufferBuilder>,
    /// The last is of the rule that runs.
    rows_by_rule: Vec<u64>,
    pending: Vec<Pair>,
    /// Whether the scores are kept. Without them, their vector has Arrow's null type.
    keeps_scores: bool,
    /// Of the rule that runs, the first pairs of left rows that have the lowest scores.
    weakest: Top<(u64, i64), Pair>,
    runs: Runs,
}

fn numbers(numbers: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers))
}

impl<'a> Matches<'a> {
    pub fn new(cx: Context<'a>, spill: &'a Spill<'a>, rows: Sides<u64>, keeps_scores: bool) -> Self {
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
            keeps_scores,
            weakest: Top::default(),
            runs: Runs::default(),
        }
    }

    pub fn start_rule(&mut self) -> Result<()> {
        self.flush()?;
        self.rows_by_rule.push(0);
        self.weakest = Top::default();
        Ok(())
    }

    pub fn rows_by_rule(&self) -> &[u64] {
        &self.rows_by_rule
    }

    pub fn weakest(&self) -> &Top<(u64, i64), Pair> {
        &self.weakest
    }

    /// The count of one side's rows, with a match or without.
    pub fn side_rows(&self, side: Side) -> u64 {
        self.is_matched[side].len() as u64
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
    pub fn add(&mut self, pair: Pair) -> Result<()> {
        let is_first = !self.is_matched.left.get_bit(pair.rows.left as usize);
        if let Some(rows) = self.rows_by_rule.last_mut() {
            *rows += u64::from(is_first);
        }
        if let Some(score) = pair.score.filter(|_| is_first) {
            self.weakest.offer((score.to_bits(), pair.rows.left), || pair);
        }
        for side in Side::BOTH {
            self.is_matched[side].set_bit(pair.rows[side] as usize, true);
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
        self.pending.sort_by_key(|pair| pair.rows.left);
        let Sides { left, right } = Sides::from_fn(|side| numbers(self.pending.iter().map(|pair| pair.rows[side])));
        let scores = self.scores(self.pending.iter().map(|pair| pair.score));
        self.pending.clear();
        let rule = Int64Array::from_value(self.rows_by_rule.len() as i64, left.len());
        self.put_aside([right, Arc::new(rule), scores, left.clone(), left])
    }

    fn scores(&self, scores: impl ExactSizeIterator<Item = Option<f64>>) -> ArrayRef {
        match self.keeps_scores {
            true => Arc::new(Float64Array::from_iter(scores)),
            false => Arc::new(NullArray::new(scores.len())),
        }
    }

    fn put_aside(&mut self, arrays: [ArrayRef; 5]) -> Result<()> {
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
            let scores = self.scores(std::iter::repeat_n(None, left.len()));
            self.put_aside([nulls.clone(), nulls, scores, left.clone(), left])?;
        }
        let Self {
            cx,
            spill,
            runs,
            keeps_scores,
            ..
        } = self;
        // The last join may read them twice, and a merge runs only once.
        let runs = parking_lot::Mutex::new(runs);
        let merged: Producer = &|consumer| std::mem::take(&mut *runs.lock()).merge(cx, spill, SORTED_BY, consumer);
        let batches = pipeline::collect(cx, merged, |batch, push| push(spill.put(batch)?))?;
        Ok(OrderedMatches {
            spill,
            batches,
            keeps_scores,
        })
    }
}

/// In the order of their left rows.
pub struct OrderedMatches<'a> {
    spill: &'a Spill<'a>,
    batches: Vec<Spilled>,
    keeps_scores: bool,
}

impl OrderedMatches<'_> {
    pub fn rows(&self) -> u64 {
        spill::total_rows(&self.batches) as u64
    }

    /// Hands on, for each match, the carried vectors of its left row, the number of its right row, its rule and
    /// any score that is kept.
    pub fn produce(&self, left: &Materialized, consumer: Consumer) -> Flow {
        let add_left_rows = |matches: Batch, push: Push| {
            let numbers = matches.array(LEFT).as_primitive::<Int64Type>().values();
            let mut start = 0;
            while start < numbers.len() {
                let (carried, piece) = left.carried_around(numbers[start])?;
                let within = numbers[start..].iter().take_while(|number| piece.contains(number));
                let rows = Vec::from_iter(within.map(|number| (number - piece.start) as u32));
                for taken in carried.take_in_runs(&rows, &carried.row_bytes(), 2 * BATCH_BYTES) {
                    let (taken, run) = taken?;
                    let own = |position| matches.array(position).slice(start + run.start, run.len());
                    push(
                        [RIGHT, RULE]
                            .into_iter()
                            .chain(self.keeps_scores.then_some(SCORE))
                            .map(own)
                            .fold(taken, Batch::with),
                    )?;
                }
                start += rows.len();
            }
            Ok(())
        };
        self.spill
            .produce(&self.batches, &mut |pipeline| consumer(pipeline.then(&add_left_rows)))
    }
}
