//! Drops the right rows that no left row can choose, as they are read: of each key, only the best is a candidate.

use std::cmp::Ordering;

use arrow::array::{AsArray, BooleanBufferBuilder};

use crate::engine::keys::KeySet;
use crate::engine::sort::prefix::{is_whole_head, short_head};
use crate::formats::batch::Batch;
use crate::model::Result;

/// The losers are dropped once so many rows are held for each key, which keeps the cost of that linear.
const HELD_ROWS_PER_KEY: usize = 3;
/// With so many keys, it gives up unless one row in [`ROWS_PER_REPEAT`] has repeated one.
const MANY_KEYS: usize = 1 << 19;
const ROWS_PER_REPEAT: usize = 32;
/// The rivals of so many rows stay in the processor's cache until they are compared.
const FETCHED_ROWS: usize = 256;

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

pub struct BestRows {
    choice: RowChoice,
    keys: KeySet,
    /// By the number of a key.
    best: Vec<Best>,
    /// In their order, each with the number of its first row.
    held: Vec<(usize, Batch)>,
    held_rows: usize,
    held_bytes: usize,
    seen_rows: usize,
}

impl BestRows {
    pub fn new(choice: RowChoice) -> Self {
        Self {
            choice,
            keys: KeySet::roomy(),
            best: Vec::new(),
            held: Vec::new(),
            held_rows: 0,
            held_bytes: 0,
            seen_rows: 0,
        }
    }

    fn rank(&self, row: usize) -> &[u8] {
        let (start, batch) = &self.held[self.held.partition_point(|(start, _)| *start <= row) - 1];
        batch.array(self.choice.rank).as_binary::<i32>().value(row - start)
    }

    fn hold(&mut self, batch: Batch) {
        let start = self.held_rows;
        self.held_rows += batch.rows();
        self.held_bytes += batch.memory();
        self.held.push((start, batch));
    }

    /// With room for its list to double once more, and for the new numbers of the rows.
    fn memory(&self) -> usize {
        self.held_bytes + self.keys.memory() + 2 * size_of_val(self.best.as_slice()) + self.held_rows * size_of::<u32>()
    }

    /// Brings the best rows of some keys into the cache, in a loop whose waits overlap. One may lie across two lines
    /// of the cache, so both of its ends are read.
    fn fetch(&self, ids: &[u32]) {
        let known = ids.iter().filter_map(|id| self.best.get(*id as usize));
        std::hint::black_box(known.fold(0, |touched, best| touched ^ best.head ^ u128::from(best.row)));
    }

    /// Adds a compact batch that has rows. Returns whether more fit in `memory`, and are worth adding.
    pub fn add(&mut self, batch: Batch, memory: usize) -> Result<bool> {
        let ids = self.keys.insert_with_null(batch.array(self.choice.key));
        let ranks = batch.array(self.choice.rank).as_binary::<i32>().clone();
        let start = self.held_rows;
        self.seen_rows += batch.rows();
        self.hold(batch);
        for (row, &id) in ids.iter().enumerate() {
            if row.is_multiple_of(FETCHED_ROWS) {
                self.fetch(&ids[row..ids.len().min(row + FETCHED_ROWS)]);
            }
            let head = short_head(ranks.value(row));
            let own = Best {
                head,
                row: (start + row) as u32,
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
                Ordering::Equal if !is_whole_head(head) => ranks.value(row).cmp(self.rank(rival as usize)),
                order => order,
            };
            if order.is_lt() != self.choice.wants_last {
                self.best[id as usize] = own;
            }
        }
        let keys = self.best.len();
        let is_full = self.memory() > memory || self.held_rows > i32::MAX as usize;
        if is_full || self.held_rows >= HELD_ROWS_PER_KEY * keys {
            self.drop_losers()?;
        }
        // With little room, the losers would be dropped after every batch.
        let has_room = !is_full || self.memory() < memory / 4 * 3 && keys < i32::MAX as usize / 2;
        let pays = keys < MANY_KEYS || (self.seen_rows - keys) * ROWS_PER_REPEAT >= self.seen_rows;
        Ok(has_room && pays)
    }

    fn drop_losers(&mut self) -> Result<()> {
        let mut is_best = BooleanBufferBuilder::new(self.held_rows);
        is_best.append_n(self.held_rows, false);
        self.best
            .iter()
            .for_each(|best| is_best.set_bit(best.row as usize, true));
        let is_best = is_best.finish();
        let mut new_numbers = vec![0; self.held_rows];
        for (number, row) in (0..).zip(is_best.set_indices()) {
            new_numbers[row] = number;
        }
        for best in &mut self.best {
            best.row = new_numbers[best.row as usize];
        }
        (self.held_rows, self.held_bytes) = (0, 0);
        for (start, batch) in std::mem::take(&mut self.held) {
            let rows = Vec::from_iter(is_best.slice(start, batch.rows()).set_indices_u32());
            if rows.len() == batch.rows() {
                self.hold(batch);
            } else if !rows.is_empty() {
                self.hold(batch.take(&rows)?.compact()?);
            }
        }
        Ok(())
    }

    /// The best row of each key, in the order in which they came.
    pub fn finish(mut self) -> Result<Vec<Batch>> {
        self.drop_losers()?;
        Ok(self.held.into_iter().map(|(_, batch)| batch).collect())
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
            let mut best = BestRows::new(RowChoice {
                key: 0,
                rank: 1,
                wants_last: false,
            });
            (0..20_000_i64).step_by(100).all(|start| {
                let rows = start..start + 100;
                let ranks = Vec::from_iter(rows.clone().map(i64::to_be_bytes));
                let batch = Batch::new(Vec::new(), 100)
                    .with(Arc::new(Int64Array::from_iter_values(rows.map(|row| row % keys))))
                    .with(Arc::new(BinaryArray::from_iter_values(ranks)));
                best.add(batch, 64 << 10).unwrap()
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
        ) {
            let all = Batch::new(Vec::new(), rows.len())
                .with(Arc::new(Int64Array::from_iter(rows.iter().map(|(key, _)| *key))))
                .with(Arc::new(BinaryArray::from_iter_values(rows.iter().map(|(_, rank)| rank))))
                .with(Arc::new(Int64Array::from_iter_values(0..rows.len() as i64)));
            let mut best = BestRows::new(RowChoice { key: 0, rank: 1, wants_last });
            for start in (0..rows.len()).step_by(batch_rows) {
                prop_assert!(best.add(all.slice(start, batch_rows.min(rows.len() - start)), 1 << 30).unwrap());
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
