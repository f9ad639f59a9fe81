//! The free rows of both sides, put aside as a search reads them.
//!
//! Each has its number and what the rule reads. Then come its exact key and its folded text, and on the right the
//! number of its *fuzzy key*: that of the first row with the same two.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::Int64Type;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Flow, Producer, Push};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::engine::join::multi_rule::rule::RulePass;
use crate::engine::operators::Sort;
use crate::formats::batch::{self, Batch};
use crate::model::Result;
use crate::model::side::Side;

/// Left rows are searched for so many at a time, and right rows join a slice of the index so many at a time.
const MORSEL_ROWS: usize = 512;
const MORSEL_BYTES: usize = 64 << 10;

/// Where the vectors of one side's rows are.
#[derive(Clone, Copy)]
pub struct Positions {
    /// The count of those that the rule's join gets: the number, and what the rule reads.
    pub joined: usize,
}

impl Positions {
    pub fn of(rule: &RulePass, side: Side) -> Self {
        Self {
            joined: 1 + rule.reads(side).len(),
        }
    }

    pub fn numbers(batch: &Batch) -> &[i64] {
        batch.array(0).as_primitive::<Int64Type>().values()
    }

    pub fn exact_keys(self, batch: &Batch) -> &ArrayRef {
        batch.array(self.joined)
    }

    pub fn texts(self, batch: &Batch) -> &StringArray {
        batch.array(self.joined + 1).as_string()
    }

    pub fn fuzzy_keys(self, batch: &Batch) -> &ArrayRef {
        batch.array(self.joined + 2)
    }

    pub fn for_join(self, batch: &Batch) -> Batch {
        batch.select(&Vec::from_iter(0..self.joined))
    }
}

fn morsels(batch: &Batch) -> Vec<Range<usize>> {
    let sizes = batch
        .row_bytes()
        .into_iter()
        .map(|bytes| (bytes as usize).max(MORSEL_BYTES / MORSEL_ROWS));
    batch::runs(sizes, MORSEL_BYTES)
}

pub fn in_morsels(batch: &Batch) -> impl Iterator<Item = Batch> {
    morsels(batch).into_iter().map(|run| batch.slice(run.start, run.len()))
}

pub fn together(spill: &Spill, pieces: &[RightRows]) -> Result<Batch> {
    Batch::concat(
        pieces
            .iter()
            .map(|piece| spill.get(&piece.rows))
            .collect::<Result<_>>()?,
    )
}

pub fn left(cx: Context, spill: &Spill, rows: Producer) -> Flow<Vec<Spilled>> {
    pipeline::collect(cx, rows, |batch, push| {
        in_morsels(&batch).try_for_each(|morsel| push(spill.put(morsel)?))
    })
}

/// Some right rows, and the size of their texts.
pub struct RightRows {
    pub rows: Spilled,
    pub text_bytes: usize,
}

/// The rows that can match, sorted by fuzzy key. `rows` has a sort key of the exact key and the text, twice, in the
/// place of the fuzzy key.
pub fn right(cx: Context, spill: &Spill, rows: Producer, at: Positions) -> Flow<Vec<RightRows>> {
    let identity = at.joined + 2;
    let drop_nulls = |batch: Batch, push: Push| {
        // A key without parts has the null type, and no nulls of its own.
        let can_match =
            |row: &u32| at.exact_keys(&batch).is_valid(*row as usize) && at.texts(&batch).is_valid(*row as usize);
        push(batch.take(&Vec::from_iter((0..batch.rows() as u32).filter(can_match)))?)
    };
    let matchable: Producer = &|consumer| rows(&mut |pipeline| consumer(pipeline.then(&drop_nulls)));
    let sorted: Producer = &|consumer| Sort::new(identity + 1, None).run(cx, matchable, consumer);
    let mut pieces = Vec::new();
    let mut last_identity = Vec::new();
    let mut key = 0;
    let mut number_keys = |batch: Batch| -> Result<()> {
        let identities = batch.array(identity).as_binary::<i32>().iter().flatten();
        let keys =
            Int64Array::from_iter_values(identities.zip(Positions::numbers(&batch)).map(|(identity, number)| {
                if *identity != *last_identity {
                    identity.clone_into(&mut last_identity);
                    key = *number;
                }
                key
            }));
        let batch = batch.without(identity).with(Arc::new(keys));
        for morsel in in_morsels(&batch) {
            pieces.push(RightRows {
                text_bytes: at.texts(&morsel).offsets().lengths().sum(),
                rows: spill.put(morsel)?,
            });
        }
        Ok(())
    };
    pipeline::run(cx, sorted, |batch, push| push(batch), |batch| Ok(number_keys(batch)?))?;
    Ok(pieces)
}
