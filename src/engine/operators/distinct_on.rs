//! Keeps the row of each key that a stable sort would put first, at any size. Only those are then left to be sorted.

use arrow::array::AsArray;

use super::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Consumer, Flow, Producer, Push};
use crate::engine::keys::KeySet;
use crate::formats::batch::Batch;
use crate::model::Result;

/// Into how many parts a partition is split, of which it is known only that its keys do not fit.
const PARTS: usize = 16;

/// Its input has the vectors that it hands on, of which the last is the sort key, and then the key.
pub struct DistinctOn {
    /// The position of the sort key.
    pub rank: usize,
    pub input_bytes: usize,
}

/// The best row of one key so far.
#[derive(Default)]
struct Best {
    rank: Vec<u8>,
    /// The position of its batch in the partition, and its own in that batch.
    place: (u32, u32),
}

impl DistinctOn {
    fn key(&self) -> usize {
        self.rank + 1
    }

    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        // Where keys repeat much, few rows are left to be partitioned.
        let thin_out = |batch: Batch, push: Push| push(self.best_of_batch(batch)?);
        let thinned: Producer = &|consumer| input(&mut |pipeline| consumer(pipeline.then(&thin_out)));
        let partitioner = Partitioner::new(cx, self.input_bytes);
        let count = partitioner.count_for(self.input_bytes);
        let partitions = partitioner.split(&[Keyed::grouped(thinned, self.key())], count, true)?;
        let memory = partitioner.worker().memory;
        let work = |partition: &Partition, push: Push| self.keep_best_rows(partition, memory, push);
        // The ordinals follow the key, and so take its position once that is dropped.
        partitioner.produce(partitions, Some(self.key()), &work, consumer)
    }

    fn best_of_batch(&self, batch: Batch) -> Result<Batch> {
        let (ids, mut best_rows) = KeySet::default().insert_noting_new(batch.array(self.key()));
        if best_rows.len() == batch.rows() {
            return Ok(batch);
        }
        let ranks = batch.array(self.rank).as_binary::<i32>();
        for (row, id) in ids.into_iter().enumerate() {
            let best = &mut best_rows[id as usize];
            if ranks.value(row) < ranks.value(*best as usize) {
                *best = row as u32;
            }
        }
        best_rows.sort_unstable();
        batch.take(&best_rows)
    }

    fn keep_best_rows(&self, partition: &Partition, memory: usize, push: Push) -> Flow<PartitionOutcome> {
        let mut seen = KeySet::default();
        let mut by_key = Vec::<Best>::new();
        let mut rank_bytes = 0;
        for (position, spilled) in partition.input(0).iter().enumerate() {
            let batch = partition.spill().get(spilled)?;
            let ranks = batch.array(self.rank).as_binary::<i32>();
            let (ids, _) = seen.insert_noting_new(batch.array(self.key()));
            for (row, id) in ids.into_iter().enumerate() {
                let is_new = id as usize == by_key.len();
                if is_new {
                    by_key.push(Best::default());
                }
                let best = &mut by_key[id as usize];
                if is_new || ranks.value(row) < best.rank.as_slice() {
                    rank_bytes -= best.rank.capacity();
                    ranks.value(row).clone_into(&mut best.rank);
                    rank_bytes += best.rank.capacity();
                    best.place = (position as u32, row as u32);
                }
            }
            // The list has room to double once more.
            let held_bytes = seen.memory() + rank_bytes + 2 * size_of_val(by_key.as_slice());
            if held_bytes > memory && by_key.len() > 1 && partition.can_be_split() {
                return Ok(PartitionOutcome::TooLarge {
                    parts: PARTS,
                    keys: None,
                });
            }
        }
        drop(seen);
        let mut places = Vec::from_iter(by_key.into_iter().map(|best| best.place));
        places.sort_unstable();
        for of_batch in places.chunk_by(|place, next| place.0 == next.0) {
            let spilled = &partition.input(0)[of_batch[0].0 as usize];
            let batch = partition.spill().get(spilled)?.without(self.key());
            let rows = Vec::from_iter(of_batch.iter().map(|(_, row)| *row));
            push(if rows.len() == batch.rows() {
                batch
            } else {
                batch.take(&rows)?
            })?;
        }
        Ok(PartitionOutcome::Done)
    }
}
