//! Makes one row of all rows with a key, at any size: the first, with the states of aggregates reduced.
//!
//! Most groups are left to a [`HashAggregate`]. For the others, each chunk is reduced on the thread that read it, which
//! leaves little where groups are few. What is left is partitioned by key, and reduced again, all in the rows' order.

mod accumulators;
mod hash_aggregate;
mod hash_stage;
mod seen_values;
mod subtotals;
mod table;

pub use self::accumulators::{Accumulators, PlacedAccumulator};
use self::hash_aggregate::HashAggregate;
use super::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Producer, Push};
use crate::engine::exec::spill;
use crate::formats::batch::{self, Batch};
use crate::model::Result;

/// While rows are reduced, they are held as they came and as one batch, beside their keys and the result.
const COPIES: usize = 4;
/// A row's part of the hash table, and its group.
const ROW_OVERHEAD: usize = 8;
/// Into how many parts a partition is split, of which it is known only that its groups do not fit.
const PARTS: usize = 16;

/// Its input has the vectors that it hands on, and then the key.
pub struct Group {
    pub partials: Accumulators,
    /// What it gives where the input has no rows.
    pub of_no_rows: Batch,
    pub keeps_order: bool,
    pub input_bytes: usize,
    pub method: GroupMethod,
}

pub enum GroupMethod {
    /// As [`HashAggregate`] has these. With distinct states, the input has their keys too.
    InPlace {
        has_keys: bool,
        rank: Option<usize>,
        distinct_states: Vec<usize>,
    },
    /// For accumulators that do not work in place, and for rows too large to be copied into a table.
    ByChunks,
}

impl Group {
    fn key(&self) -> usize {
        self.partials.key()
    }

    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        let has_rows = match &self.method {
            GroupMethod::InPlace {
                has_keys,
                rank,
                distinct_states,
            } => {
                let aggregate = HashAggregate {
                    accumulators: &self.partials,
                    has_keys: *has_keys,
                    rank: *rank,
                    distinct_states,
                    keeps_order: self.keeps_order,
                    input_bytes: self.input_bytes,
                };
                aggregate.run(cx, input, consumer)?
            }
            GroupMethod::ByChunks => self.run_by_chunks(cx, input, consumer)?,
        };
        if has_rows {
            return Ok(());
        }
        consumer(Pipeline::of_batches(vec![self.of_no_rows.clone()]))
    }

    /// Returns whether there were any rows.
    fn run_by_chunks(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow<bool> {
        let combine = self.partials.combiner();
        let keyed = Keyed {
            combine: Some(&combine),
            ..Keyed::grouped(input, self.key())
        };
        let partitioner = Partitioner::new(cx, self.input_bytes);
        let count = partitioner.count_for(COPIES * self.input_bytes);
        let partitions = partitioner.split(&[keyed], count, self.keeps_order)?;
        if partitions.iter().all(|partition| partition.input(0).is_empty()) {
            return Ok(false);
        }
        // The ordinals follow the key, and so take its position once that is dropped.
        let ordinal = self.keeps_order.then_some(self.key());
        let room = partitioner.worker().memory / COPIES;
        let work = |partition: &Partition, push: Push| self.reduce_partition(partition, room, push);
        partitioner.produce(partitions, ordinal, &work, consumer).map(|()| true)
    }

    /// `room` is the size of the rows that are reduced at once, and of the groups so far.
    fn reduce_partition(&self, partition: &Partition, room: usize, push: Push) -> Flow<PartitionOutcome> {
        let mut so_far = None::<Batch>;
        for slice in spill::slices(partition.input(0), room, ROW_OVERHEAD) {
            let held = so_far.take().map(Batch::compact).transpose()?;
            if held.as_ref().is_some_and(|held| held.bytes() > room && held.rows() > 1) && partition.can_be_split() {
                return Ok(PartitionOutcome::TooLarge {
                    parts: PARTS,
                    keys: None,
                });
            }
            let more = slice.iter().map(|spilled| partition.spill().get(spilled));
            so_far = Some(self.partials.reduce(&Batch::concat(
                held.map(Ok).into_iter().chain(more).collect::<Result<_>>()?,
            )?)?);
        }
        if let Some(groups) = so_far.map(|groups| groups.without(self.key())) {
            let sizes = groups
                .row_bytes()
                .into_iter()
                .map(|bytes| bytes as usize + ROW_OVERHEAD);
            for run in batch::runs(sizes, BATCH_BYTES) {
                push(groups.slice(run.start, run.len()))?;
            }
        }
        Ok(PartitionOutcome::Done)
    }
}
