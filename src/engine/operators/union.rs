//! Hands on the rows of several inputs, one input after another.

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Pipeline, Producer};
use crate::formats::batch::Batch;

pub struct Union {
    /// Set where each part has a row or so, as those of `VALUES` do, since each later step has a cost for each batch.
    pub coalesces: bool,
}

impl Union {
    pub fn run(&self, cx: Context, parts: &[Producer], consumer: Consumer) -> Flow {
        let in_turn: Producer = &|consumer| {
            for part in parts {
                part(consumer)?;
            }
            Ok(())
        };
        if self.coalesces {
            coalesced(cx, in_turn, consumer)
        } else {
            in_turn(consumer)
        }
    }
}

fn coalesced(cx: Context, input: Producer, consumer: Consumer) -> Flow {
    let mut hand_on = |batches: Vec<Batch>| -> Flow { consumer(Pipeline::of_batches(vec![Batch::concat(batches)?])) };
    let mut held = Vec::new();
    let mut held_bytes = 0;
    let take = |batch: Batch| {
        held_bytes += batch.bytes();
        held.push(batch);
        if held_bytes < BATCH_BYTES {
            return Ok(());
        }
        held_bytes = 0;
        hand_on(std::mem::take(&mut held))
    };
    // A row that a filter has left may keep a whole block in memory.
    pipeline::run(cx, input, |batch, push| push(batch.compact()?), take)?;
    if held.is_empty() { Ok(()) } else { hand_on(held) }
}
