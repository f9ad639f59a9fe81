//! A stable sort of any size: chunks are sorted and put aside as runs, and then merged. Under a limit, each batch and
//! each chunk is first cut down to the rows that could be within it.

use std::sync::Arc;

use arrow::array::AsArray;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Chunking, Consumer, Flow, Producer, Push};
use crate::engine::exec::spill::Spill;
use crate::engine::keys::{KeyFilter, RuntimeFilter, first_value};
use crate::engine::sort::cutoff::Cutoff;
use crate::engine::sort::merge::{self, Runs, SortColumn};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::expr::SortExpr;

/// Larger chunks would be sorted outside the processor's caches.
const MAX_CHUNK_BYTES: usize = 32 << 20;
const MIN_CHUNK_BYTES: usize = 8 << 10;
/// Sorting a row takes up to twice as much, for its prefix and its place.
const MIN_ROW_BYTES: usize = 32;
/// A thread has its chunk and what it takes to sort that. No copy waits, since a run is put aside batch by batch.
const CHUNK_COPIES: usize = 3;
/// A run is cut into batches so small that some hundreds of runs can be merged at once.
const BATCHES_IN_MEMORY: usize = 512;

/// It hands on its input without the vector that it sorts by, unless it is [told to keep that](Self::keeping_key).
pub struct Sort {
    by: SortColumn,
    keeps_key: bool,
    /// The first part of its key, where the plan has told it that.
    first: Option<SortExpr>,
    /// By which scans drop the rows whose first part is past the cutoff.
    filter: Option<Arc<RuntimeFilter>>,
}

impl Sort {
    pub fn new(key: usize, limit: Option<u64>) -> Self {
        Self {
            by: SortColumn { position: key, limit },
            keeps_key: false,
            first: None,
            filter: None,
        }
    }

    pub fn keeping_key(self) -> Self {
        Self {
            keeps_key: true,
            ..self
        }
    }

    /// `order` is what its key was made of.
    pub fn of_order(self, order: &[SortExpr]) -> Self {
        Self {
            first: order.first().cloned(),
            ..self
        }
    }

    /// The first part of its key and its limit, where it will have a cutoff.
    pub fn cut_off_by(&self) -> Option<(&SortExpr, u64)> {
        self.first
            .as_ref()
            .zip(self.by.limit.filter(|limit| Cutoff::applies_to(*limit)))
    }

    pub fn set_filter(&mut self, filter: Arc<RuntimeFilter>) {
        self.filter = Some(filter);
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
            let worst = cutoff.offer(batch.array(key).as_binary());
            if let (Some(worst), Some(first), Some(filter)) = (worst, &self.first, &self.filter) {
                // Another thread may have set a tighter one meanwhile, but this one holds too.
                filter.set(KeyFilter::up_to(&first_value(&worst, first)?, first.is_descending)?);
            }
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
            bytes: (cx.memory / (cx.threads * CHUNK_COPIES)).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES),
            min_row_bytes: MIN_ROW_BYTES,
            adds_ordinals: false,
        };
        let ran = pipeline::run_in_chunks(cx, thinned, chunking, to_run, |run| {
            runs.push_run(run);
            Ok(())
        });
        if let Some(filter) = &self.filter {
            filter.set(None);
        }
        ran?;
        let cx = Context {
            memory: cx.memory / 3 * 2,
            ..cx
        };
        if self.keeps_key {
            runs.merge_with_key(cx, &spill, self.by, consumer)
        } else {
            runs.merge(cx, &spill, self.by, consumer)
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;

    use super::*;
    use crate::engine::exec::pipeline::{Interrupt, Pipeline};

    #[test]
    fn the_runs_of_many_morsels_are_merged_in_one_pass() {
        let folder = tempfile::tempdir().unwrap();
        let cx = Context {
            store: &crate::storage::Store::open(folder.path(), None, None).unwrap(),
            control: &Default::default(),
            threads: 1,
            memory: 12 << 20,
            spare: None,
            index_cache: None,
        };
        let numbers = Arc::new(Int64Array::from_iter_values(0..512));
        let batches = vec![Batch::new(Vec::new(), 512).with(numbers.clone()).with(numbers); 1400];
        let input: Producer = &|consumer| consumer(Pipeline::of_batches(batches.clone()));
        let sorted: Producer = &|consumer| Sort::new(1, None).run(cx, input, consumer);
        let rows = pipeline::collect(cx, sorted, |batch, push| push(batch.rows()));
        let rows: usize = rows.map_err(Interrupt::into_error).unwrap().into_iter().sum();
        assert_eq!(rows, 1400 * 512);
        let input_bytes: usize = batches.iter().map(Batch::bytes).sum();
        assert!((1..input_bytes as u64).contains(&cx.control.spilled_bytes()));
    }
}
