//! A stable sort of any size: chunks are sorted and put aside as runs, and then merged. Under a limit, each batch and
//! each chunk is first cut down to the rows that could be within it.

use arrow::array::AsArray;

use super::partition;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Chunking, Consumer, Flow, Producer, Push};
use crate::engine::exec::spill::Spill;
use crate::engine::sort::cutoff::Cutoff;
use crate::engine::sort::merge::{self, Runs, SortColumn};
use crate::formats::batch::Batch;
use crate::model::Result;

/// Larger chunks would be sorted outside the processor's caches.
const MAX_CHUNK_BYTES: usize = 32 << 20;
/// A run is cut into batches so small that some hundreds of runs can be merged at once.
const BATCHES_IN_MEMORY: usize = 512;

/// It hands on its input without the vector that it sorts by.
pub struct Sort {
    by: SortColumn,
}

impl Sort {
    pub fn new(key: usize, limit: Option<u64>) -> Self {
        Self {
            by: SortColumn { position: key, limit },
        }
    }

    /// The rows of a batch that could be within the limit.
    fn thinned(&self, mut batch: Batch, cutoff: Option<&Cutoff>) -> Result<Vec<Batch>> {
        let key = self.by.position;
        let Some((cutoff, keys)) = cutoff.zip(batch.array(key).as_binary_opt::<i32>()) else {
            return merge::within_limit(vec![batch], self.by);
        };
        if let Some(rows) = cutoff.passing_rows(keys).filter(|rows| rows.len() <= batch.rows() / 2) {
            batch = batch.take(&rows)?;
        }
        let batches = merge::within_limit(vec![batch], self.by)?;
        for batch in &batches {
            cutoff.offer(batch.array(key).as_binary());
        }
        Ok(batches)
    }

    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        // A third of the memory keeps runs. The rest is for the chunks, and later for the merge.
        let spill = Spill::new(cx, cx.memory / 3);
        let batch_bytes = (cx.memory / BATCHES_IN_MEMORY).clamp(1024, BATCH_BYTES);
        let cutoff = self.by.limit.and_then(Cutoff::for_limit);
        let thin_out = |batch: Batch, push: Push| self.thinned(batch, cutoff.as_ref())?.into_iter().try_for_each(push);
        let thinned: Producer = &|consumer| input(&mut |pipeline| consumer(pipeline.then(&thin_out)));
        let to_run = |chunk| {
            let chunk = merge::within_limit(chunk, self.by)?;
            let mut run = Vec::new();
            merge::push_sorted(chunk, self.by, batch_bytes, &mut |batch| {
                run.push(spill.put(batch)?);
                Ok(())
            })?;
            Ok(run)
        };
        let mut runs = Runs::default();
        let chunking = Chunking {
            bytes: partition::chunk_bytes(cx, MAX_CHUNK_BYTES),
            adds_ordinals: false,
        };
        pipeline::run_in_chunks(cx, thinned, chunking, to_run, |run| {
            runs.push_run(run);
            Ok(())
        })?;
        runs.merge(
            Context {
                memory: cx.memory / 2,
                ..cx
            },
            &spill,
            self.by,
            consumer,
        )
    }
}
