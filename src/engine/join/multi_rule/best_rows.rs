//! Drops the right rows that no left row can choose, as they are read: of each key, only the best is a candidate.
//!
//! The keys are divided among *shards* by their hash. Each takes its rows in their order, on a thread of its own.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanBufferBuilder, UInt32Array};
use arrow::compute::take;

use crate::engine::keys::KeySet;
use crate::engine::operators::partition;
use crate::engine::sort::prefix::{is_whole_head, short_head};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::runtime::parallel::{self, Emit};

/// The losers are dropped once so many rows are held for each key, which keeps the cost of that linear.
const HELD_ROWS_PER_KEY: usize = 3;
/// With so many keys, it gives up unless one row in [`ROWS_PER_REPEAT`] has repeated one.
const MANY_KEYS: usize = 1 << 19;
const ROWS_PER_REPEAT: usize = 32;
/// The rivals of so many rows stay in the processor's cache until they are compared.
const FETCHED_ROWS: usize = 256;
/// Rows wait until each shard has about so many, so that its thread is seldom woken.
const PENDING_ROWS_PER_SHARD: usize = 1 << 16;
/// Fewer are not worth a thread.
const ROWS_PER_THREAD: usize = 1 << 12;
/// What a row with a new key adds to a shard, beside that key.
const NEW_KEY_BYTES: usize = 96;

/// How a rule chooses among the rows of a key.
#[derive(Clone, Copy)]
pub struct RowChoice {
    /// The position of the join's key.
    pub key: usize,
    /// That of the sort key.
    pub rank: usize,
    /// Whether it is the row that a stable sort puts last, and not first.
    pub wants_last: bool,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Best {
    /// That of its sort key.
    head: u128,
    /// Among all rows that are held.
    row: u32,
}

/// A compact batch that has rows, and those of each shard.
pub struct Candidates {
    pub batch: Batch,
    by_shard: Vec<ShardRows>,
}

struct ShardRows {
    /// In their batch.
    rows: UInt32Array,
    keys: ArrayRef,
}

impl Candidates {
    pub fn new(batch: Batch, choice: RowChoice, shards: usize) -> Result<Self> {
        let batch = batch.compact()?;
        let keys = batch.array(choice.key).as_ref();
        let mut rows = Vec::from_iter((0..shards).map(|_| Vec::with_capacity(batch.rows() / shards * 9 / 8)));
        for (row, shard) in (0_u32..).zip(partition::by_hash(keys, shards, 0, |_| 0)) {
            rows[shard as usize].push(row);
        }
        let with_keys = |rows: Vec<u32>| -> Result<ShardRows> {
            let rows = UInt32Array::from(rows);
            let keys = take(keys, &rows, None)?;
            Ok(ShardRows { rows, keys })
        };
        let by_shard = rows.into_iter().map(with_keys).collect::<Result<_>>()?;
        Ok(Self { batch, by_shard })
    }
}

struct HeldBatch {
    /// The number of its first row.
    start: usize,
    batch: Batch,
    ranks: BinaryArray,
}

fn rank_of(held: &[HeldBatch], row: usize) -> &[u8] {
    let own = &held[held.partition_point(|batch| batch.start <= row) - 1];
    own.ranks.value(row - own.start)
}

/// Threads write to neighbours at once, so no two share a line of the cache.
#[repr(align(128))]
struct Shard {
    keys: KeySet,
    /// By the number of a key.
    best: Vec<Best>,
    /// Its rows of the last batches that are held, which it has yet to compare.
    pending: Vec<ShardRows>,
}

impl Shard {
    /// Brings the best rows of some keys into the cache, in a loop whose waits overlap. One may lie across two lines
    /// of the cache, so both of its ends are read.
    fn fetch(&self, ids: &[u32]) {
        let known = ids.iter().filter_map(|id| self.best.get(*id as usize));
        std::hint::black_box(known.fold(0, |touched, best| touched ^ best.head ^ u128::from(best.row)));
    }

    fn compare_pending(&mut self, held: &[HeldBatch], wants_last: bool) {
        let batches = &held[held.len() - self.pending.len()..];
        for (pending, batch) in std::mem::take(&mut self.pending).into_iter().zip(batches) {
            let ids = self.keys.insert_with_null(pending.keys.as_ref());
            for (ids, rows) in ids.chunks(FETCHED_ROWS).zip(pending.rows.values().chunks(FETCHED_ROWS)) {
                self.fetch(ids);
                for (&id, &row) in ids.iter().zip(rows) {
                    let rank = batch.ranks.value(row as usize);
                    let head = short_head(rank);
                    let own = Best {
                        head,
                        row: batch.start as u32 + row,
                    };
                    let Some(&Best {
                        head: known,
                        row: rival,
                    }) = self.best.get(id as usize)
                    else {
                        self.best.push(own);
                        continue;
                    };
                    let order = match head.cmp(&known) {
                        Ordering::Equal if !is_whole_head(head) => rank.cmp(rank_of(held, rival as usize)),
                        order => order,
                    };
                    if order.is_lt() != wants_last {
                        self.best[id as usize] = own;
                    }
                }
            }
        }
    }
}

pub struct BestRows {
    choice: RowChoice,
    shards: Vec<Shard>,
    /// In their order.
    held: Vec<HeldBatch>,
    held_rows: usize,
    held_bytes: usize,
    pending_rows: usize,
    /// What the pending rows take, with all that they may add to the shards.
    pending_bytes: usize,
    seen_rows: usize,
}

impl BestRows {
    /// It works on a thread for each shard.
    pub fn new(choice: RowChoice, shards: usize) -> Self {
        let empty = |_| Shard {
            keys: KeySet::roomy(),
            best: Vec::new(),
            pending: Vec::new(),
        };
        Self {
            choice,
            shards: (0..shards).map(empty).collect(),
            held: Vec::new(),
            held_rows: 0,
            held_bytes: 0,
            pending_rows: 0,
            pending_bytes: 0,
            seen_rows: 0,
        }
    }

    fn hold(&mut self, batch: Batch) {
        let start = self.held_rows;
        self.held_rows += batch.rows();
        self.held_bytes += batch.memory();
        let ranks = batch.array(self.choice.rank).as_binary::<i32>().clone();
        self.held.push(HeldBatch { start, batch, ranks });
    }

    /// With room for each list to double once more, and for the new numbers of the rows.
    fn memory(&self) -> usize {
        let of_shard = |shard: &Shard| shard.keys.memory() + 2 * size_of_val(shard.best.as_slice());
        let of_shards: usize = self.shards.iter().map(of_shard).sum();
        self.held_bytes + self.pending_bytes + of_shards + self.held_rows * size_of::<u32>()
    }

    fn is_full(&self, memory: usize) -> bool {
        self.memory() > memory || self.held_rows > i32::MAX as usize
    }

    /// Returns whether more fit in `memory`, and are worth adding.
    pub fn add(&mut self, Candidates { batch, by_shard }: Candidates, memory: usize) -> Result<bool> {
        debug_assert_eq!(by_shard.len(), self.shards.len());
        for (shard, rows) in self.shards.iter_mut().zip(by_shard) {
            // A new key is held here, and in a list that may double.
            self.pending_bytes += 3 * rows.keys.get_array_memory_size() + rows.rows.len() * NEW_KEY_BYTES;
            shard.pending.push(rows);
        }
        self.pending_rows += batch.rows();
        self.seen_rows += batch.rows();
        self.hold(batch);
        if self.pending_rows < self.shards.len() * PENDING_ROWS_PER_SHARD && !self.is_full(memory) {
            return Ok(true);
        }
        self.compare_pending()?;
        let keys: usize = self.shards.iter().map(|shard| shard.best.len()).sum();
        let is_full = self.is_full(memory);
        if is_full || self.held_rows >= HELD_ROWS_PER_KEY * keys {
            self.drop_losers()?;
        }
        // With little room, the losers would be dropped after every batch.
        let has_room = !is_full || self.memory() < memory / 4 * 3 && keys < i32::MAX as usize / 2;
        let pays = keys < MANY_KEYS || (self.seen_rows - keys) * ROWS_PER_REPEAT >= self.seen_rows;
        Ok(has_room && pays)
    }

    fn compare_pending(&mut self) -> Result<()> {
        let threads = self.pending_rows.div_ceil(ROWS_PER_THREAD);
        (self.pending_rows, self.pending_bytes) = (0, 0);
        let (held, wants_last) = (&self.held, self.choice.wants_last);
        parallel::for_each(threads, self.shards.iter_mut(), |shard| {
            shard.compare_pending(held, wants_last);
            Ok(())
        })
    }

    fn drop_losers(&mut self) -> Result<()> {
        let mut is_best = BooleanBufferBuilder::new(self.held_rows);
        is_best.append_n(self.held_rows, false);
        for best in self.shards.iter().flat_map(|shard| &shard.best) {
            is_best.set_bit(best.row as usize, true);
        }
        let is_best = is_best.finish();
        let mut new_numbers = vec![0; self.held_rows];
        for (number, row) in (0..).zip(is_best.set_indices()) {
            new_numbers[row] = number;
        }
        for best in self.shards.iter_mut().flat_map(|shard| &mut shard.best) {
            best.row = new_numbers[best.row as usize];
        }
        let threads = self.held_rows.div_ceil(ROWS_PER_THREAD).min(self.shards.len());
        (self.held_rows, self.held_bytes) = (0, 0);
        let winners = |HeldBatch { start, batch, .. }: HeldBatch, emit: Emit<Batch>| -> Result<()> {
            let rows = Vec::from_iter(is_best.slice(start, batch.rows()).set_indices_u32());
            match rows.len() {
                0 => Ok(()),
                count if count == batch.rows() => emit(batch),
                _ => emit(batch.take(&rows)?.compact()?),
            }
        };
        let held = std::mem::take(&mut self.held).into_iter().map(Ok);
        parallel::in_order(threads, held, winners, |batch| {
            self.hold(batch);
            Ok(())
        })
    }

    /// The best row of each key, in the order in which they came.
    pub fn finish(mut self) -> Result<Vec<Batch>> {
        self.compare_pending()?;
        self.drop_losers()?;
        Ok(self.held.into_iter().map(|held| held.batch).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use arrow::array::{BinaryArray, Int64Array};
    use arrow::datatypes::Int64Type;
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn it_gives_up_only_where_the_best_rows_outgrow_its_memory() {
        let fits = |keys: i64| {
            let choice = RowChoice {
                key: 0,
                rank: 1,
                wants_last: false,
            };
            let mut best = BestRows::new(choice, 2);
            (0..20_000_i64).step_by(100).all(|start| {
                let rows = start..start + 100;
                let ranks = Vec::from_iter(rows.clone().map(i64::to_be_bytes));
                let batch = Batch::new(Vec::new(), 100)
                    .with(Arc::new(Int64Array::from_iter_values(rows.map(|row| row % keys))))
                    .with(Arc::new(BinaryArray::from_iter_values(ranks)));
                best.add(Candidates::new(batch, choice, 2).unwrap(), 64 << 10).unwrap()
            })
        };
        assert!(fits(10));
        assert!(!fits(20_000));
    }

    proptest! {
        #[test]
        fn each_key_keeps_the_row_that_a_stable_sort_picks(
            rows in vec((of(0_i64..8), "(0{14})?[01]{0,3}"), 0..120),
            batch_rows in 1_usize..30,
            wants_last: bool,
            shards in 1_usize..5,
            memory in prop_oneof![Just(0_usize), Just(16_usize << 10), Just(1_usize << 30)],
        ) {
            let all = Batch::new(Vec::new(), rows.len())
                .with(Arc::new(Int64Array::from_iter(rows.iter().map(|(key, _)| *key))))
                .with(Arc::new(BinaryArray::from_iter_values(rows.iter().map(|(_, rank)| rank))))
                .with(Arc::new(Int64Array::from_iter_values(0..rows.len() as i64)));
            let choice = RowChoice { key: 0, rank: 1, wants_last };
            let mut best = BestRows::new(choice, shards);
            for start in (0..rows.len()).step_by(batch_rows) {
                let batch = all.slice(start, batch_rows.min(rows.len() - start));
                best.add(Candidates::new(batch, choice, shards).unwrap(), memory).unwrap();
            }
            let mut sorted = Vec::from_iter(rows.iter().zip(0_i64..));
            sorted.sort_by_key(|(row, _)| *row);
            if !wants_last {
                sorted.reverse();
            }
            let mut by_key = BTreeMap::new();
            for ((key, _), number) in sorted {
                by_key.insert(*key, number);
            }
            let mut expected = Vec::from_iter(by_key.into_values());
            expected.sort_unstable();
            let numbers = |batch: &Batch| batch.array(2).as_primitive::<Int64Type>().values().to_vec();
            prop_assert_eq!(Vec::from_iter(best.finish().unwrap().iter().flat_map(numbers)), expected);
        }
    }
}
