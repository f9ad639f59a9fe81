//! Drops most rows that cannot be within a limit on their rank, on the thread that made them, in little memory.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, BinaryArray};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::engine::keys::split_window_key;
use crate::model::window::{RankLimit, Ranking};

/// A thread's keys that take more wait for memory about as long as sorting takes.
const MOST_THREAD_BYTES: usize = 64 << 20;
/// What a partition and a row take beside their keys, with room for their table and list to double.
const PARTITION_BYTES: usize = 256;
const ROW_BYTES: usize = 64;
/// After keys that filled their memory and dropped less than half of their rows, so many times those rows are kept
/// without a look.
const BYPASS_FACTOR: usize = 15;

/// The order's key and the ordinal of a partition's best rows so far, the best first.
type Best = VecDeque<(Box<[u8]>, i64)>;

#[derive(Default)]
struct Seen {
    partitions: HashMap<Box<[u8]>, Best>,
    bytes: usize,
    rows: usize,
    kept_rows: usize,
}

impl Seen {
    /// Returns whether the row may be within the limit.
    fn offer(&mut self, key: &[u8], ordinal: i64, limit: RankLimit) -> bool {
        let (partition, order) = split_window_key(key);
        // All peers take one place in a dense rank.
        let ordinal = if limit.ranking == Ranking::DenseRank {
            0
        } else {
            ordinal
        };
        let Some(best) = self.partitions.get_mut(partition) else {
            self.bytes += PARTITION_BYTES + key.len();
            self.partitions
                .insert(partition.into(), Best::from([(order.into(), ordinal)]));
            return true;
        };
        let against = |(own, own_ordinal): &(Box<[u8]>, i64)| (&own[..], *own_ordinal).cmp(&(order, ordinal));
        if let Some(worst) = best.get(limit.count - 1)
            && against(worst).is_lt()
        {
            return limit.ranking == Ranking::Rank && worst.0[..] == *order;
        }
        if let Err(position) = best.binary_search_by(against) {
            best.insert(position, (order.into(), ordinal));
            self.bytes += ROW_BYTES + order.len();
            if best.len() > limit.count {
                self.bytes -= best.pop_back().map_or(0, |(worst, _)| ROW_BYTES + worst.len());
            }
        }
        true
    }
}

pub struct TopRows {
    limit: RankLimit,
    /// A thread takes one for each batch, so there are no more of them than threads.
    idle: Mutex<Vec<Seen>>,
    /// The memory of each.
    room: usize,
    bypassed_rows: AtomicUsize,
}

impl TopRows {
    pub fn new(limit: RankLimit, threads: usize, memory: usize) -> Self {
        Self {
            limit,
            idle: Mutex::default(),
            room: (memory / threads).min(MOST_THREAD_BYTES),
            bypassed_rows: AtomicUsize::new(0),
        }
    }

    /// The rows that may be within the limit, by their window keys. Batches may come in any order.
    pub fn kept_rows(&self, keys: &BinaryArray, ordinals: &[i64]) -> Vec<u32> {
        let all = 0..keys.len() as u32;
        let bypass = |rows: usize| rows.checked_sub(keys.len());
        if self.bypassed_rows.try_update(Relaxed, Relaxed, bypass).is_ok() {
            return all.collect();
        }
        let mut seen = self.idle.lock().pop().unwrap_or_default();
        let may_be_within = |row: &u32| seen.offer(keys.value(*row as usize), ordinals[*row as usize], self.limit);
        let kept = Vec::from_iter(all.filter(may_be_within));
        seen.rows += keys.len();
        seen.kept_rows += kept.len();
        if seen.bytes <= self.room {
            self.idle.lock().push(seen);
        } else if 2 * seen.kept_rows > seen.rows {
            self.bypassed_rows.store(BYPASS_FACTOR * seen.rows, Relaxed);
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_for_the_last_place_stay_unless_rows_are_numbered() {
        let keys = BinaryArray::from_iter_values([5, 5, 5, 7, 9, 1].map(|order: u8| [0, 0, 0, 0, order]));
        let kept = |ranking: Ranking| {
            TopRows::new(RankLimit { ranking, count: 2 }, 1, 1 << 20).kept_rows(&keys, &[0, 1, 2, 3, 4, 5])
        };
        assert_eq!(kept(Ranking::RowNumber), [0, 1, 5]);
        assert_eq!(kept(Ranking::Rank), [0, 1, 2, 5]);
        assert_eq!(kept(Ranking::DenseRank), [0, 1, 2, 3, 5]);
    }
}
