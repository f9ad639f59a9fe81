//! The values that counts with `DISTINCT` have met, shared by all threads, for as many as there is room.
//!
//! Any one row of a value may count for it, so a row that is settled here goes straight to its group.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use parking_lot::Mutex;

use crate::engine::keys::KeySet;
use crate::engine::operators::partition::by_hash;
use crate::formats::batch::Vector;
use crate::model::Result;

/// With so many sets for each thread, two seldom want the same.
const SHARDS_PER_THREAD: usize = 4;
/// With more, each gets too few rows of a batch.
const MOST_SHARDS: usize = 64;
/// Keys are numbered with 32 bits.
const MOST_SHARD_BYTES: usize = 1 << 30;

pub struct SeenValues {
    /// A key's hash says which of them it belongs to.
    shards: Vec<Mutex<KeySet>>,
    /// A shard that is larger takes no more keys, so a key that was left unsettled once always is.
    room: usize,
}

pub struct Settled {
    /// The states, which are null but in the rows whose key has just been taken.
    pub counts: Int64Array,
    /// The rows that may count, for whose key there is no room.
    pub unsettled: Vec<u32>,
}

impl SeenValues {
    pub fn new(threads: usize, memory: usize) -> Self {
        let count = (SHARDS_PER_THREAD * threads).min(MOST_SHARDS);
        Self {
            shards: (0..count).map(|_| Mutex::default()).collect(),
            room: (memory / count).min(MOST_SHARD_BYTES),
        }
    }

    /// `counts` are the states of one count. Rows in which they are null are passed over.
    pub fn settle(&self, keys: &ArrayRef, counts: &ArrayRef) -> Result<Settled> {
        let counts = counts.as_primitive::<Int64Type>();
        let count = self.shards.len();
        let mut rows_by_shard = Vec::from_iter((0..count).map(|_| Vec::with_capacity(2 * keys.len() / count)));
        for (row, shard) in (0_u32..).zip(by_hash(keys, count, 0, |_| 0)) {
            if counts.is_valid(row as usize) {
                rows_by_shard[shard as usize].push(row);
            }
        }
        let all_keys = Vector::Array(keys.clone());
        let mut is_new = vec![false; keys.len()];
        let mut unsettled = Vec::new();
        for (shard, rows) in self.shards.iter().zip(rows_by_shard) {
            if rows.is_empty() {
                continue;
            }
            let keys = all_keys.take(&rows)?;
            let mut seen = shard.lock();
            if seen.memory() > self.room {
                unsettled.extend(seen.absent(keys.array()).into_iter().map(|own| rows[own as usize]));
                continue;
            }
            for own in seen.insert_noting_new(keys.array()).1 {
                is_new[rows[own as usize] as usize] = true;
            }
        }
        Ok(Settled {
            counts: Int64Array::new(counts.values().clone(), Some(NullBuffer::from(is_new))),
            unsettled,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_value_counts_once_or_is_always_left_unsettled() {
        let mut rng = fastrand::Rng::with_seed(1);
        let seen = SeenValues::new(2, 16 << 10);
        let (mut all, mut counted, mut unsettled) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for _ in 0..20 {
            let values = Int64Array::from_iter((0..200).map(|_| (rng.u8(..10) > 0).then(|| rng.i64(0..2000))));
            let ones: ArrayRef = Arc::new(values.unary::<_, Int64Type>(|_| 1));
            let keys: ArrayRef = Arc::new(values.clone());
            let settled = seen.settle(&keys, &ones).unwrap();
            all.extend(values.iter().flatten());
            unsettled.extend(settled.unsettled.iter().map(|row| values.value(*row as usize)));
            for row in (0..values.len()).filter(|row| settled.counts.is_valid(*row)) {
                assert!(counted.insert(values.value(row)));
            }
        }
        assert!(!counted.is_empty() && !unsettled.is_empty() && counted.is_disjoint(&unsettled));
        assert_eq!(&counted | &unsettled, all);
    }
}
