//! Keeps the first row of each key, at any size.

use std::sync::atomic::AtomicI64;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use super::thinning::Thinning;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Consumer, Flow, Producer, Push};
use crate::engine::exec::spill;
use crate::engine::keys::KeySet;
use crate::formats::batch::Batch;
use crate::formats::spans::NO_ROW;
use crate::model::Result;

/// Into how many parts a partition is split, of which it is known only that its keys do not fit.
const PARTS: usize = 16;
/// Smaller batches of a partition are put together, since each that is handed on may cost a write and a read.
const SLICE_BYTES: usize = 64 << 10;

/// Its input has the vectors that it hands on, and then the key.
pub struct Distinct {
    key: usize,
    repeats: Repeats,
    keeps_order: bool,
    input_bytes: usize,
}

/// What becomes of a row whose key an earlier one has.
#[derive(Clone, Copy)]
pub enum Repeats {
    Dropped,
    /// It stays, with a null in the vector at this position.
    Nulled(usize),
}

/// Adds a batch's keys, and returns the rows whose key is new.
fn first_rows(seen: &mut KeySet, batch: &Batch, key: usize) -> Vec<u32> {
    seen.insert_noting_new(batch.array(key)).1
}

impl Distinct {
    pub fn new(key: usize, repeats: Repeats, keeps_order: bool, input_bytes: usize) -> Self {
        Self {
            key,
            repeats,
            keeps_order,
            input_bytes,
        }
    }

    fn without_repeats(&self, batch: Batch, first_rows: &[u32]) -> Result<Batch> {
        match self.repeats {
            _ if first_rows.len() == batch.rows() => Ok(batch),
            Repeats::Dropped => batch.take(first_rows),
            Repeats::Nulled(position) => {
                let mut rows = vec![NO_ROW; batch.rows()];
                first_rows.iter().for_each(|row| rows[*row as usize] = *row);
                let mut vectors = batch.vectors().to_vec();
                vectors[position] = vectors[position].take(&rows)?;
                Ok(Batch::new(vectors, batch.rows()))
            }
        }
    }

    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        // Where keys repeat much, few rows are left to be partitioned.
        let drops_rows = matches!(self.repeats, Repeats::Dropped);
        let thinning_bytes = if drops_rows { cx.memory / 4 } else { 0 };
        let thinned: Producer = &|consumer| {
            let (thinning, morsels) = (Thinning::new(cx.threads, thinning_bytes), AtomicI64::new(0));
            let thin_out = |batch: Batch, push: Push| {
                let ordinal = batch.vectors().len() - 1;
                let ordinals = batch.array(ordinal).as_primitive::<Int64Type>().values();
                let rows = thinning.kept_rows(batch.array(self.key), ordinals);
                push(self.without_repeats(batch.without(ordinal), &rows)?)
            };
            input(&mut |pipeline| consumer(pipeline.numbered(&morsels).then(&thin_out)))
        };
        let splitting = Context {
            memory: cx.memory - thinning_bytes,
            ..cx
        };
        let splitter = Partitioner::new(splitting, self.input_bytes);
        let count = splitter.count_for(self.input_bytes);
        let partitions = splitter.split(
            &[Keyed::grouped(if drops_rows { thinned } else { input }, self.key)],
            count,
            self.keeps_order,
        )?;
        // The ordinals follow the key, and so take its position once that is dropped.
        let ordinal = self.keeps_order.then_some(self.key);
        let partitioner = Partitioner::new(cx, self.input_bytes);
        let memory = partitioner.worker().memory;
        partitioner.produce(
            partitions,
            ordinal,
            &|partition, push| self.keep_first_rows(partition, memory, push),
            consumer,
        )
    }

    fn keep_first_rows(&self, partition: &Partition, memory: usize, push: Push) -> Flow<PartitionOutcome> {
        // No row is pushed until it is certain that all keys fit.
        let mut seen = KeySet::default();
        let mut kept = Vec::new();
        let slices = spill::slices(partition.input(0), SLICE_BYTES, 0);
        for slice in &slices {
            kept.push(first_rows(&mut seen, &partition.spill().get_together(slice)?, self.key));
            if seen.memory() > memory && seen.len() > 1 && partition.can_be_split() {
                return Ok(PartitionOutcome::TooLarge {
                    parts: PARTS,
                    keys: None,
                });
            }
        }
        drop(seen);
        for (slice, rows) in slices.into_iter().zip(kept) {
            if !rows.is_empty() || matches!(self.repeats, Repeats::Nulled(_)) {
                let batch = partition.spill().get_together(slice)?;
                push(self.without_repeats(batch.without(self.key), &rows)?)?;
            }
        }
        Ok(PartitionOutcome::Done)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;
    use crate::engine::exec::pipeline::{self, Interrupt, Pipeline};

    #[test]
    fn the_small_batches_of_a_partition_are_handed_on_together() {
        let folder = tempfile::tempdir().unwrap();
        let cx = Context {
            store: &crate::storage::Store::open(folder.path(), None, None).unwrap(),
            control: &Default::default(),
            threads: 2,
            memory: 64 << 20,
            spare: None,
            index_cache: None,
        };
        let batch = |start: i64| {
            let keys = Arc::new(Int64Array::from_iter_values(start..start + 100));
            Batch::new(Vec::new(), 100).with(keys.clone()).with(keys)
        };
        let input: Producer = &|consumer| consumer(Pipeline::of_batches((0..20_000).step_by(100).map(batch).collect()));
        let distinct: Producer = &|consumer| Distinct::new(1, Repeats::Dropped, false, 0).run(cx, input, consumer);
        let rows = pipeline::collect(cx, distinct, |batch, push| push(batch.rows()));
        let rows = rows.map_err(Interrupt::into_error).unwrap();
        assert_eq!(rows.iter().sum::<usize>(), 20_000);
        assert!(rows.len() < 40, "{rows:?}");
    }
}
