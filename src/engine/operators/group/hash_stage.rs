//! One grouping of rows that have the layout of a [`GroupTable`], at any size.
//!
//! Each thread adds its batches to a table. Where all tables stay within their share, they are merged at the end.
//! Otherwise their groups are partitioned by key, and each partition goes into a table of its own.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::accumulators::{Accumulators, PAYING_SHARE};
use super::table::{GroupTable, ordinals_at};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Producer, Push, Schedule};
use crate::engine::exec::reservation::Reservation;
use crate::engine::exec::spill;
use crate::engine::keys::KeySet;
use crate::engine::operators::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::formats::batch::{self, Batch};
use crate::model::Result;

/// A table in which every row is a group takes up to so many times their size.
const COPIES: usize = 4;
/// What a row is taken to add to a batch, however narrow it is.
const ROW_OVERHEAD: usize = 8;
/// Into how many parts a partition is split, of which it is known only that its groups do not fit.
const PARTS: usize = 16;
/// A thread's table that is larger waits for memory about as long as partitioning takes.
const MOST_THREAD_BYTES: usize = 128 << 20;
/// An array has 31 bits for its offsets, and a table becomes one batch.
const MOST_TABLE_BYTES: usize = 1 << 30;
/// One thread merges the tables where that adds no more groups than these to the largest.
const MOST_MERGED_GROUPS: usize = 1 << 20;
/// After a table that did not pay, so many times its rows are partitioned as they are.
const BYPASS_FACTOR: usize = 15;

pub struct Stage<'a> {
    pub accumulators: &'a Accumulators,
    pub has_keys: bool,
    /// As [`GroupTable::new`] takes it.
    pub rank: Option<usize>,
    /// The position of the vector by which rows are partitioned: the key, or one that is equal wherever that is.
    pub split_by: usize,
    /// The positions of the vectors that are handed on.
    pub output: Vec<usize>,
    /// Whether the groups are handed on in the order of their first rows.
    pub is_sorted: bool,
    /// The expected size of the rows, and how often each of them comes.
    pub input_bytes: usize,
    pub repeats: usize,
}

impl Stage<'_> {
    fn table(&self) -> GroupTable<'_> {
        GroupTable::new(self.accumulators, self.has_keys, self.rank)
    }

    /// Returns whether there were any rows.
    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow<bool> {
        let tables_bytes = cx.memory / 3;
        let tables = ThreadTables {
            stage: self,
            room: (tables_bytes / cx.threads).min(MOST_THREAD_BYTES),
            idle: Mutex::new(Vec::new()),
            bypassed_rows: AtomicUsize::new(0),
            has_flushed: AtomicBool::new(false),
        };
        let flushed: Producer = &|consumer| tables.run(input, consumer);
        let splitting = Context {
            memory: cx.memory - tables_bytes,
            ..cx
        };
        let splitter = Partitioner::new(splitting, self.input_bytes);
        let count = splitter.count_for(COPIES * self.repeats * self.input_bytes);
        let partitions = splitter.split(&[Keyed::grouped(flushed, self.split_by)], count, false)?;
        if tables.has_flushed.load(Relaxed) {
            // The tables are gone, and their memory is free.
            let partitioner = Partitioner::new(cx, self.input_bytes);
            let room = partitioner.worker().memory;
            let work = |partition: &Partition, push: Push| {
                self.reduce_partition(partition, Reservation::new(room, cx.spare), push)
            };
            let ordinal = self.is_sorted.then_some(self.output.len());
            return partitioner.produce(partitions, ordinal, &work, consumer).map(|()| true);
        }
        let idle = std::mem::take(&mut *tables.idle.lock());
        let Some(merged) = merge(cx, idle)? else {
            return Ok(false);
        };
        let mut groups = self.finish(merged)?;
        if self.is_sorted {
            groups = groups.without(self.output.len());
        }
        let hand_on = |run: Range<usize>, push: Push| push(groups.slice(run.start, run.len()));
        let morsels = runs(&groups).into_iter().map(Ok);
        consumer(Pipeline::new(morsels, Schedule::Ordered, &hand_on))?;
        Ok(true)
    }

    fn reduce_partition(&self, partition: &Partition, mut memory: Reservation, push: Push) -> Flow<PartitionOutcome> {
        let mut table = self.table();
        for slice in spill::slices(partition.input(0), BATCH_BYTES, 0) {
            let rows = partition.spill().get_together(slice)?;
            table.add(&rows)?;
            let bytes = table.memory();
            let fits = bytes <= MOST_TABLE_BYTES && memory.try_grow(bytes.saturating_sub(memory.used()));
            // A split would leave a table of few rows about as large.
            if !fits && bytes > BATCH_BYTES && table.groups() > 1 && partition.can_be_split() {
                let (key, split_by) = (self.accumulators.key(), partition.key(0));
                let count_values = || KeySet::default().insert_noting_new(rows.array(split_by)).1.len();
                return Ok(PartitionOutcome::TooLarge {
                    parts: PARTS,
                    // Few values would not divide the rows evenly.
                    keys: (split_by != key && count_values() < 4 * PARTS).then(|| vec![key]),
                });
            }
        }
        if table.groups() > 0 {
            push_in_runs(&self.finish(table)?, push)?;
        }
        Ok(PartitionOutcome::Done)
    }

    /// The vectors of the output. Where that is sorted, the ordinals follow them.
    fn finish(&self, table: GroupTable) -> Result<Batch> {
        let groups = table.into_batch()?;
        if !self.is_sorted {
            return Ok(groups.select(&self.output));
        }
        let ordinal = self.accumulators.key() + 1;
        let groups = groups.select(&self.output).with(groups.array(ordinal).clone());
        let ordinals = ordinals_at(&groups, self.output.len());
        if ordinals.is_sorted() {
            return Ok(groups);
        }
        let mut order = Vec::from_iter(ordinals.iter().copied().zip(0_u32..));
        // They are a few sorted runs, which this sort makes use of.
        order.sort_by_key(|(ordinal, _)| *ordinal);
        groups.take(&Vec::from_iter(order.into_iter().map(|(_, row)| row)))
    }
}

/// A thread takes one for each batch, so there are no more tables than threads.
struct ThreadTables<'a> {
    stage: &'a Stage<'a>,
    /// The memory of each.
    room: usize,
    idle: Mutex<Vec<GroupTable<'a>>>,
    /// How many rows are yet to go into no table.
    bypassed_rows: AtomicUsize,
    has_flushed: AtomicBool,
}

impl<'a> ThreadTables<'a> {
    /// Hands on what is to be partitioned. If that is anything, no table is left.
    fn run(&self, input: Producer, consumer: Consumer) -> Flow {
        let add = |batch: Batch, push: Push| self.add(batch, push);
        input(&mut |pipeline| consumer(pipeline.then(&add)))?;
        let sizes = Vec::from_iter(self.idle.lock().iter().map(GroupTable::groups));
        let merged_groups = sizes.iter().sum::<usize>() - sizes.iter().copied().max().unwrap_or(0);
        if !self.has_flushed.load(Relaxed) && merged_groups <= MOST_MERGED_GROUPS {
            return Ok(());
        }
        let tables = std::mem::take(&mut *self.idle.lock()).into_iter().map(Ok);
        let flush = |table: GroupTable<'a>, push: Push| self.flush(table, push);
        consumer(Pipeline::new(tables, Schedule::Unordered, &flush))
    }

    fn add(&self, batch: Batch, push: Push) -> Flow {
        if batch.rows() == 0 {
            return Ok(());
        }
        let bypass = |rows: usize| rows.checked_sub(batch.rows());
        if self.bypassed_rows.try_update(Relaxed, Relaxed, bypass).is_ok() {
            return push(batch);
        }
        let idle = self.idle.lock().pop();
        let mut table = idle.unwrap_or_else(|| self.stage.table());
        table.add(&batch)?;
        if table.memory() <= self.room || table.groups() == 1 {
            self.idle.lock().push(table);
            return Ok(());
        }
        if table.groups() as f64 > table.added_rows() as f64 * PAYING_SHARE {
            self.bypassed_rows.store(BYPASS_FACTOR * table.added_rows(), Relaxed);
        }
        self.flush(table, push)
    }

    fn flush(&self, table: GroupTable, push: Push) -> Flow {
        self.has_flushed.store(true, Relaxed);
        push_in_runs(&table.into_batch()?, push)
    }
}

/// Adds the others to the largest table.
fn merge<'a>(cx: Context, mut tables: Vec<GroupTable<'a>>) -> Result<Option<GroupTable<'a>>> {
    tables.sort_by_key(GroupTable::groups);
    let Some(mut merged) = tables.pop() else {
        return Ok(None);
    };
    for table in tables {
        let groups = table.into_batch()?;
        for run in runs(&groups) {
            cx.check_stop()?;
            merged.add(&groups.slice(run.start, run.len()))?;
        }
    }
    Ok(Some(merged))
}

/// Cuts rows into runs of the size that batches aim for.
fn runs(rows: &Batch) -> Vec<Range<usize>> {
    let sizes = rows.row_bytes().into_iter();
    batch::runs(sizes.map(|bytes| bytes as usize + ROW_OVERHEAD), BATCH_BYTES)
}

fn push_in_runs(rows: &Batch, push: Push) -> Flow {
    for run in runs(rows) {
        push(rows.slice(run.start, run.len()))?;
    }
    Ok(())
}
