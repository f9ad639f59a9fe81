//! Keeps the first row of each key, at any size.

use crate::engine::context::Context;
use crate::engine::keys::KeySet;
use crate::engine::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::engine::pipeline::{Consumer, Flow, Producer, Push};
use crate::formats::batch::Batch;

/// Into how many parts a partition is split, of which it is known only that its keys do not fit.
const PARTS: usize = 16;

/// Its input has the vectors that it hands on, and then the key.
pub struct Distinct {
    key: usize,
    keeps_order: bool,
    input_bytes: usize,
}

/// Adds a batch's keys, and returns the rows whose key is new.
fn first_rows(seen: &mut KeySet, batch: &Batch, key: usize) -> Vec<u32> {
    let mut next_id = seen.len() as u32;
    let mut rows = Vec::new();
    for (row, id) in (0..).zip(seen.insert(batch.array(key))) {
        if id == next_id {
            rows.push(row);
            next_id += 1;
        }
    }
    rows
}

impl Distinct {
    pub fn new(key: usize, keeps_order: bool, input_bytes: usize) -> Self {
        Self {
            key,
            keeps_order,
            input_bytes,
        }
    }

    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        // Where keys repeat much, few rows are left to be partitioned.
        let thin_out = |batch: Batch, push: Push| {
            let rows = first_rows(&mut KeySet::default(), &batch, self.key);
            push(if rows.len() == batch.rows() {
                batch
            } else {
                batch.take(&rows)?
            })
        };
        let thinned: Producer = &|consumer| input(&mut |pipeline| consumer(pipeline.then(&thin_out)));
        let partitioner = Partitioner::new(cx, self.input_bytes);
        let count = partitioner.count_for(self.input_bytes);
        let partitions = partitioner.split(
            &[Keyed {
                rows: thinned,
                key: self.key,
            }],
            count,
            self.keeps_order,
        )?;
        // The ordinals follow the key, and so take its position once that is dropped.
        let ordinal = self.keeps_order.then_some(self.key);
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
        for spilled in partition.input(0) {
            kept.push(first_rows(&mut seen, &partition.spill().get(spilled)?, self.key));
            if seen.memory() > memory && seen.len() > 1 && partition.can_be_split() {
                return Ok(PartitionOutcome::TooLarge {
                    parts: PARTS,
                    keys: None,
                });
            }
        }
        drop(seen);
        for (spilled, rows) in partition.input(0).iter().zip(kept).filter(|(_, rows)| !rows.is_empty()) {
            let batch = partition.spill().get(spilled)?.without(self.key);
            push(if rows.len() == batch.rows() {
                batch
            } else {
                batch.take(&rows)?
            })?;
        }
        Ok(PartitionOutcome::Done)
    }
}
