//! Splits rows by key, so that work on equal keys can be done a part at a time. Joins, groups, `distinct` and the
//! report all do so. A partition that turns out too large is split again, by another hash.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Chunking, Consumer, Flow, Pipeline, Producer, Push, Schedule};
use crate::engine::exec::spill::{self, Spill, Spilled};
use crate::engine::sort::merge::{Runs, SortColumn};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::runtime::parallel;

/// With more, each chunk gives batches too small to be worth a write.
const MAX_PARTITIONS: usize = 512;
/// Where a partition's part of a chunk is smaller, writing it costs more than splitting its rows twice.
const LEAST_PART_BYTES: usize = 8 << 10;
/// So many are allowed however small the chunks are, so that few splits are needed.
const ALLOWED_PARTITIONS: usize = 16;
/// Each split divides by two at the least, and mostly by far more. What is still too large after so many is one key.
const MAX_DEPTH: u64 = 6;
/// A partition of this size is still quick to index, so none is planned larger.
const TARGET_BYTES: usize = 32 << 20;
/// An array has 31 bits for its offsets, and a partition becomes one batch.
const MAX_BYTES: usize = 1 << 30;

/// One input of a partitioned operator.
#[derive(Clone, Copy)]
pub struct Keyed<'p> {
    pub rows: Producer<'p>,
    /// The position of the vector by which they are split.
    pub key: usize,
    /// Makes fewer rows of a chunk before it is split, in their order.
    pub combine: Option<Combine<'p>>,
    /// Whether the rows whose key is null must stay together.
    pub groups_nulls: bool,
}

pub type Combine<'p> = &'p (dyn Fn(Vec<Batch>) -> Result<Vec<Batch>> + Sync);

impl<'p> Keyed<'p> {
    pub fn new(rows: Producer<'p>, key: usize) -> Self {
        Self {
            rows,
            key,
            combine: None,
            groups_nulls: false,
        }
    }

    /// For a key of which null is a value as any other.
    pub fn grouped(rows: Producer<'p>, key: usize) -> Self {
        Self {
            groups_nulls: true,
            ..Self::new(rows, key)
        }
    }
}

/// All rows with some of the keys, from each input, in the order that they had.
pub struct Partition<'a> {
    spill: Arc<Spill<'a>>,
    inputs: Vec<Vec<Spilled>>,
    keys: Vec<usize>,
    groups_nulls: bool,
    /// How often these rows were split.
    depth: u64,
    /// The size of each input in the partition that this is a part of.
    bytes_before: Option<Vec<usize>>,
}

/// What came of work on a partition.
pub enum PartitionOutcome {
    Done,
    /// Nothing was pushed. The partition is to be split into this many, by the vectors at these positions if given.
    TooLarge {
        parts: usize,
        keys: Option<Vec<usize>>,
    },
}

/// How an operator's memory is divided.
#[derive(Clone, Copy)]
pub struct Partitioner<'a> {
    cx: Context<'a>,
    /// For partitioned rows, and as much again for results that wait for their turn.
    room: usize,
}

impl<'a> Partitioner<'a> {
    /// `bytes` is the expected size of all inputs.
    pub fn new(cx: Context<'a>, bytes: usize) -> Self {
        // Where most rows must go to disk anyway, the memory is better spent on large partitions.
        Self {
            cx,
            room: if bytes < cx.memory / 2 { cx.memory / 3 } else { 0 },
        }
    }

    /// What the work on one partition may use. One more share is left for the batches on their way.
    pub fn worker(&self) -> Context<'a> {
        self.cx
            .for_one_thread(((self.cx.memory - 2 * self.room) / (self.cx.threads + 1)).min(MAX_BYTES))
    }

    fn spill(&self) -> Spill<'a> {
        if self.room == 0 {
            Spill::on_disk(self.cx)
        } else {
            Spill::new(self.cx, self.room)
        }
    }

    /// How many partitions it takes, where the work on all rows at once would hold `held_bytes`.
    pub fn count_for(&self, held_bytes: usize) -> usize {
        let needed = held_bytes / self.worker().memory.clamp(1, TARGET_BYTES) + 1;
        let worth_writing = (chunk_bytes(self.cx, usize::MAX) / LEAST_PART_BYTES).max(ALLOWED_PARTITIONS);
        needed.min(worth_writing).max(2 * self.cx.threads).min(MAX_PARTITIONS)
    }

    pub fn split(&self, inputs: &[Keyed], count: usize, adds_ordinals: bool) -> Flow<Vec<Partition<'a>>> {
        split(
            self.cx,
            inputs,
            Split {
                count,
                depth: 0,
                adds_ordinals,
            },
            self.spill(),
        )
    }

    /// Gives each partition to `work` on some thread, and what that pushes to `sink`, in no order.
    pub fn for_each<T: Send>(
        &self,
        partitions: Vec<Partition<'a>>,
        work: impl Fn(&Partition, Push<T>) -> Flow<PartitionOutcome> + Sync,
        sink: impl FnMut(T) -> Flow + Send,
    ) -> Flow {
        let process =
            |partition: Partition<'a>, push: Push<T>| partition.process(self.worker(), &mut |part| work(part, push));
        parallel::in_any_order(self.cx.threads, partitions.into_iter().map(Ok), process, sink)
    }

    /// Hands on the batches that `work` makes of all partitions. With `ordinal`, the position of a vector by which
    /// each of those is sorted, they come in that order and without that vector.
    pub fn produce(
        &self,
        partitions: Vec<Partition<'a>>,
        ordinal: Option<usize>,
        work: &(dyn Fn(&Partition, Push) -> Flow<PartitionOutcome> + Sync),
        consumer: Consumer,
    ) -> Flow {
        let process =
            |partition: Partition<'a>, push: Push| partition.process(self.worker(), &mut |part| work(part, push));
        let count = partitions.len();
        let partitions = partitions.into_iter().map(Ok);
        let Some(ordinal) = ordinal else {
            return consumer(Pipeline::new(partitions, Schedule::Unordered, &process));
        };

        let results = self.spill();
        // The merge has a batch of each partition in hand, and a few copies of them.
        let batch_bytes = (self.cx.memory / (4 * count)).clamp(1024, BATCH_BYTES);
        let to_runs = |partition, push: Push<Runs>| {
            let mut runs = Runs::default();
            process(partition, &mut |batch| {
                Ok(runs.push_numbered(&batch, ordinal, &results, batch_bytes)?)
            })?;
            push(runs)
        };
        let mut all = Runs::default();
        parallel::in_any_order(self.cx.threads, partitions, to_runs, |runs| {
            all.append(runs);
            Ok(())
        })?;
        all.merge(
            self.cx,
            &results,
            SortColumn {
                position: ordinal,
                limit: None,
            },
            consumer,
        )
    }
}

impl<'a> Partition<'a> {
    pub fn spill(&self) -> &Spill<'a> {
        &self.spill
    }

    pub fn input(&self, input: usize) -> &[Spilled] {
        &self.inputs[input]
    }

    pub fn key(&self, input: usize) -> usize {
        self.keys[input]
    }

    pub fn can_be_split(&self) -> bool {
        self.depth < MAX_DEPTH
    }

    /// Whether the last split left this input nearly whole. Then it is mostly one key, and another would not help.
    pub fn has_one_hot_key(&self, input: usize) -> bool {
        self.bytes_before
            .as_ref()
            .is_some_and(|before| spill::total_bytes(&self.inputs[input]) > before[input] * 3 / 4)
    }

    fn process(self, cx: Context<'a>, work: &mut dyn FnMut(&Partition) -> Flow<PartitionOutcome>) -> Flow {
        let PartitionOutcome::TooLarge { parts, keys } = work(&self)? else {
            return Ok(());
        };
        debug_assert!(self.can_be_split() || keys.is_some());
        let depth = if keys.is_some() { 0 } else { self.depth + 1 };
        let spill = &*self.spill;
        let producer = |batches| move |consumer: Consumer| spill.produce(batches, consumer);
        let producers: Vec<_> = self.inputs.iter().map(Vec::as_slice).map(producer).collect();
        let keys = keys.as_ref().unwrap_or(&self.keys);
        let inputs: Vec<_> = producers
            .iter()
            .zip(keys)
            .map(|(rows, key)| Keyed {
                groups_nulls: self.groups_nulls,
                ..Keyed::new(rows, *key)
            })
            .collect();
        let how = Split {
            count: parts.clamp(2, MAX_PARTITIONS),
            depth,
            adds_ordinals: false,
        };
        let bytes_before: Vec<_> = self.inputs.iter().map(|batches| spill::total_bytes(batches)).collect();
        for part in split(cx, &inputs, how, Spill::on_disk(cx))? {
            Partition {
                bytes_before: Some(bytes_before.clone()),
                ..part
            }
            .process(cx, work)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Split {
    count: usize,
    depth: u64,
    adds_ordinals: bool,
}

/// The size of the chunks that are scattered.
pub fn chunk_bytes(cx: Context, at_most: usize) -> usize {
    /// A thread has its chunk, the positions of its rows, and the copy. As much again may wait for the sink.
    const COPIES: usize = 6;
    (cx.memory / (cx.threads * COPIES)).clamp(4096, at_most)
}

fn split<'a>(cx: Context<'a>, inputs: &[Keyed], how: Split, spill: Spill<'a>) -> Flow<Vec<Partition<'a>>> {
    /// Each partition's share of a chunk is best about this size, as long as the chunk stays in the processor's cache.
    const PART_BYTES: usize = 64 << 10;
    let spill = Arc::new(spill);
    let empty = |_| Partition {
        spill: spill.clone(),
        inputs: inputs.iter().map(|_| Vec::new()).collect(),
        keys: inputs.iter().map(|input| input.key).collect(),
        groups_nulls: inputs.iter().any(|input| input.groups_nulls),
        depth: how.depth,
        bytes_before: None,
    };
    let mut partitions: Vec<_> = (0..how.count).map(empty).collect();
    let bytes = chunk_bytes(cx, (how.count * PART_BYTES).clamp(2 << 20, 12 << 20));
    for (position, input) in inputs.iter().enumerate() {
        let scatter_chunk = |chunk: Vec<Batch>| {
            let chunk = input.combine.unwrap_or(&Ok)(chunk)?;
            // Null keys that match nothing may go anywhere, and are spread evenly.
            let of_null = |row: usize| if input.groups_nulls { 0 } else { row % how.count };
            let of_rows = |batch: &Batch| by_hash(batch.array(input.key), how.count, how.depth, of_null);
            let parts = scatter(&chunk, how.count, of_rows);
            let put_aside = |(partition, rows): (usize, Vec<_>)| Ok((partition, spill.put_gathered(&chunk, &rows)?));
            parts.map(put_aside).collect::<Flow<Vec<_>>>()
        };
        let chunking = Chunking {
            bytes,
            min_row_bytes: size_of::<(usize, usize)>(),
            adds_ordinals: how.adds_ordinals,
        };
        pipeline::run_in_chunks(cx, input.rows, chunking, scatter_chunk, |parts| {
            for (partition, spilled) in parts {
                partitions[partition].inputs[position].push(spilled);
            }
            Ok(())
        })?;
    }
    Ok(partitions)
}

/// What `pick` makes of each row's position, and of the hash of its key unless that is null. The same key and seed give
/// the same hash in every process of one build.
pub fn map_hashes<T>(keys: &dyn Array, seed: u64, pick: impl Fn(usize, Option<u64>) -> T) -> Vec<T> {
    let hasher = foldhash::quality::FixedState::with_seed(seed);
    if let Some(keys) = keys.as_primitive_opt::<Int64Type>() {
        keys.iter()
            .enumerate()
            .map(|(row, key)| pick(row, key.map(|key| hasher.hash_one(key))))
            .collect()
    } else if let Some(keys) = keys.as_binary_opt::<i32>() {
        keys.iter()
            .enumerate()
            .map(|(row, key)| pick(row, key.map(|key| hasher.hash_one(key))))
            .collect()
    } else {
        // A key without parts is equal in all rows.
        (0..keys.len()).map(|row| pick(row, Some(0))).collect()
    }
}

/// Multiplying and shifting maps 32 bits evenly onto the count, without a division.
#[inline]
pub fn of_hash(hash: u64, count: usize) -> u32 {
    (((hash >> 32) * count as u64) >> 32) as u32
}

/// The partition of each row, among `count`.
pub fn by_hash(keys: &dyn Array, count: usize, seed: u64, of_null: impl Fn(usize) -> usize) -> Vec<u32> {
    map_hashes(keys, seed, |row, hash| match hash {
        Some(hash) => of_hash(hash, count),
        None => of_null(row) as u32,
    })
}

/// For each partition that has any, its rows in their order, as [`Batch::gather`] takes them.
pub fn scatter<F: Fn(&Batch) -> Vec<u32>>(
    chunk: &[Batch],
    count: usize,
    partitions_of: F,
) -> impl Iterator<Item = (usize, Vec<(usize, usize)>)> + use<F> {
    let usual_rows = chunk.iter().map(Batch::rows).sum::<usize>() / count;
    let mut rows_by_partition: Vec<_> = (0..count)
        .map(|_| Vec::with_capacity(usual_rows + usual_rows / 8))
        .collect();
    for (position, batch) in chunk.iter().enumerate() {
        for (row, partition) in partitions_of(batch).into_iter().enumerate() {
            rows_by_partition[partition as usize].push((position, row));
        }
    }
    let parts = rows_by_partition.into_iter().enumerate();
    parts.filter(|(_, rows)| !rows.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_of_partitions_is_bounded_on_any_machine() {
        let folder = tempfile::tempdir().unwrap();
        let store = crate::storage::Store::open(folder.path(), None, None).unwrap();
        for threads in [1, 2, 256, 257, 4096] {
            let cx = Context {
                store: &store,
                control: &Default::default(),
                threads,
                memory: 1 << 20,
                spare: None,
                index_cache: None,
            };
            for bytes in [0, 1 << 20, usize::MAX / 2] {
                assert!((2..=MAX_PARTITIONS).contains(&Partitioner::new(cx, bytes).count_for(bytes)));
            }
        }
    }
}
