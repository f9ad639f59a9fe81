//! Makes one row of all rows with a key, at any size: the first, with the states of aggregates reduced.
//!
//! Each chunk is reduced on the thread that read it, which leaves little where groups are few. What is left is
//! partitioned by key, and reduced again.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Producer, Push};
use crate::engine::exec::spill;
use crate::engine::keys::KeySet;
use crate::expression::{Accumulator, Grouping};
use crate::formats::batch::{self, Batch, Vector};
use crate::model::Result;

/// While rows are reduced, they are held as they came and as one batch, beside their keys and the result.
const COPIES: usize = 4;
/// A row's part of the hash table, and its group.
const ROW_OVERHEAD: usize = 8;
/// Into how many parts a partition is split, of which it is known only that its groups do not fit.
const PARTS: usize = 16;
/// Reducing a chunk pays where it leaves no more than this share of the rows.
const PAYING_SHARE: f64 = 0.75;
/// After one for which it did not, so many chunks go on as they are.
const UNREDUCED_CHUNKS: usize = 15;

/// Its input has the vectors that it hands on, and then the key.
pub struct Group {
    pub partials: Accumulators,
    /// What it gives where the input has no rows.
    pub of_no_rows: Batch,
    pub keeps_order: bool,
    pub input_bytes: usize,
}

/// For each vector before the key. One without an accumulator is taken from a group's first row.
#[derive(Clone)]
pub struct Accumulators(pub Arc<[Option<PlacedAccumulator>]>);

pub struct PlacedAccumulator {
    pub accumulator: Accumulator,
    /// Where its aggregate stands in the job's body.
    pub pointer: String,
}

impl Accumulators {
    /// The position of the key.
    pub fn key(&self) -> usize {
        self.0.len()
    }

    /// Reduces chunks for as long as that pays.
    pub fn combiner(&self) -> impl Fn(Vec<Batch>) -> Result<Vec<Batch>> + Sync {
        let unreduced = AtomicUsize::new(0);
        move |chunk| {
            if unreduced
                .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1))
                .is_ok()
            {
                return Ok(chunk);
            }
            let rows = Batch::concat(chunk)?;
            let reduced = self.reduce(&rows)?;
            if reduced.rows() as f64 > rows.rows() as f64 * PAYING_SHARE {
                unreduced.store(UNREDUCED_CHUNKS, Relaxed);
            }
            Ok(vec![reduced])
        }
    }

    fn reduce(&self, rows: &Batch) -> Result<Batch> {
        let (of_rows, first_rows) = KeySet::default().insert_noting_new(rows.array(self.key()));
        if first_rows.len() == rows.rows() {
            return Ok(rows.clone());
        }
        let groups = Grouping {
            of_rows: &of_rows,
            count: first_rows.len(),
        };
        let reduced = |(position, vector): (usize, &Vector)| match self.0.get(position) {
            Some(Some(PlacedAccumulator { accumulator, pointer })) => {
                let states = accumulator.reduce(vector.array(), groups);
                states.map(Vector::Array).map_err(|error| error.at(pointer))
            }
            _ => vector.take(&first_rows),
        };
        let vectors = rows.vectors().iter().enumerate().map(reduced).collect::<Result<_>>()?;
        Ok(Batch::new(vectors, groups.count))
    }
}

impl Group {
    fn key(&self) -> usize {
        self.partials.key()
    }

    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        let combine = self.partials.combiner();
        let keyed = Keyed {
            combine: Some(&combine),
            ..Keyed::grouped(input, self.key())
        };
        let partitioner = Partitioner::new(cx, self.input_bytes);
        let count = partitioner.count_for(COPIES * self.input_bytes);
        let partitions = partitioner.split(&[keyed], count, self.keeps_order)?;
        if partitions.iter().all(|partition| partition.input(0).is_empty()) {
            return consumer(Pipeline::of_batches(vec![self.of_no_rows.clone()]));
        }
        // The ordinals follow the key, and so take its position once that is dropped.
        let ordinal = self.keeps_order.then_some(self.key());
        let room = partitioner.worker().memory / COPIES;
        let work = |partition: &Partition, push: Push| self.reduce_partition(partition, room, push);
        partitioner.produce(partitions, ordinal, &work, consumer)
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
