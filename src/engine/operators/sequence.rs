//! The operators that must know how many rows came before each.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::Int64Array;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Pipeline, Producer, Push};
use crate::formats::batch::Batch;
use crate::model::Code;
use crate::model::error::counted;

/// Batches are handed on once there are so many for each thread.
const BATCHES_PER_THREAD: usize = 4;

/// Gives `change` the batches one by one, in order, until it breaks. What it makes goes on to all threads again.
fn in_sequence(
    cx: Context,
    input: Producer,
    mut change: impl FnMut(Batch) -> ControlFlow<Batch, Batch> + Send,
    consumer: Consumer,
) -> Flow {
    let most_batches = BATCHES_PER_THREAD * cx.threads;
    let mut held = Vec::new();
    let mut held_bytes = 0;
    let take = |batch: Batch| {
        held_bytes += batch.bytes();
        match change(batch) {
            ControlFlow::Continue(batch) => held.extend((batch.rows() > 0).then_some(batch)),
            ControlFlow::Break(last) => {
                held.push(last);
                return Ok(ControlFlow::Break(()));
            }
        }
        if held.len() == most_batches || held_bytes > 2 * most_batches * BATCH_BYTES {
            held_bytes = 0;
            consumer(Pipeline::of_batches(std::mem::take(&mut held)))?;
        }
        Ok(ControlFlow::Continue(()))
    };
    _ = pipeline::run_while(cx, input, |batch, push| push(batch), take)?;
    consumer(Pipeline::of_batches(held))
}

/// The first `count` rows. The input is not run further than that.
pub fn limit(cx: Context, input: Producer, count: u64, consumer: Consumer) -> Flow {
    if count == 0 {
        return Ok(());
    }
    let mut wanted = count;
    let cut = |batch: Batch| {
        if wanted <= batch.rows() as u64 {
            return ControlFlow::Break(batch.slice(0, wanted as usize));
        }
        wanted -= batch.rows() as u64;
        ControlFlow::Continue(batch)
    };
    in_sequence(cx, input, cut, consumer)
}

/// All rows after the first `count`.
pub fn offset(cx: Context, input: Producer, count: u64, consumer: Consumer) -> Flow {
    let mut to_skip = count;
    let cut = |batch: Batch| {
        let skipped = to_skip.min(batch.rows() as u64) as usize;
        to_skip -= skipped as u64;
        ControlFlow::Continue(batch.slice(skipped, batch.rows() - skipped))
    };
    in_sequence(cx, input, cut, consumer)
}

/// The same rows. More than `count` are an error at `pointer`.
pub fn at_most(input: Producer, count: u64, pointer: &str, consumer: Consumer) -> Flow {
    let seen = AtomicU64::new(0);
    let check = |batch: Batch, push: Push| {
        let rows = batch.rows() as u64;
        if seen.fetch_add(rows, Relaxed) + rows > count {
            let most = counted(count, ["row", "rows"]);
            let detail = format!("The query has more than {most}. Check its keys, or raise max_rows.");
            return Err(Code::TooManyRows.because(detail).at(pointer).into());
        }
        push(batch)
    };
    input(&mut |pipeline| consumer(pipeline.then(&check)))
}

/// Adds a vector that counts the rows, from `first` on.
pub fn number(cx: Context, input: Producer, first: i64, consumer: Consumer) -> Flow {
    let mut next = first;
    let add_numbers = |batch: Batch| {
        let numbers = next..next + batch.rows() as i64;
        next = numbers.end;
        ControlFlow::Continue(batch.with(Arc::new(Int64Array::from_iter_values(numbers))))
    };
    in_sequence(cx, input, add_numbers, consumer)
}
