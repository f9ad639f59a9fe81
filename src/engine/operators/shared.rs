//! Keeps rows that several parts of a plan read: in memory while there is room, and then in a spill file.
//!
//! They are computed whole when the first reader asks for them. So a reader never waits for a slower one, and rows that
//! none asks for are never computed.

use std::sync::OnceLock;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Interrupt, Pipeline, Producer, Push, Schedule};
use crate::engine::exec::spill::{self, Spill, Spilled};
use crate::formats::batch::Batch;
use crate::model::Result;

/// What a row is taken to add to a batch, however narrow it is.
const ROW_OVERHEAD: usize = 8;

/// Hands on the vectors at these positions, of all rows in their order.
pub type SharedRows<'a> = &'a (dyn Fn(&[usize], Consumer) -> Flow + Sync);

/// `body` may read the rows of `input` any number of times. They are freed when it ends.
pub fn with_shared(cx: Context, input: Producer, body: impl FnOnce(SharedRows) -> Flow) -> Flow {
    let spill = Spill::new(cx, cx.memory);
    let kept = OnceLock::<Result<Vec<Spilled>>>::new();
    let rows: SharedRows = &|positions, consumer| {
        let batches = kept.get_or_init(|| keep(cx, input, &spill));
        produce(&spill, batches.as_deref().map_err(Clone::clone)?, positions, consumer)
    };
    body(rows)
}

fn keep(cx: Context, input: Producer, spill: &Spill) -> Result<Vec<Spilled>> {
    pipeline::collect(cx, input, |batch, push| push(spill.put(batch)?)).map_err(Interrupt::into_error)
}

/// Small batches are put together.
fn produce(spill: &Spill, batches: &[Spilled], positions: &[usize], consumer: Consumer) -> Flow {
    let selected = |spilled: &Spilled| spill.get(spilled).map(|batch| batch.select(positions));
    let read = |slice: &[Spilled], push: Push| -> Flow {
        let batches = slice.iter().map(selected).collect::<Result<_>>()?;
        push(Batch::concat(batches)?)
    };
    let slices = spill::slices(batches, BATCH_BYTES, ROW_OVERHEAD).into_iter().map(Ok);
    consumer(Pipeline::new(slices, Schedule::Ordered, &read))
}
