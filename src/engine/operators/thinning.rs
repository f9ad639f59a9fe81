//! Drops most rows whose key an earlier row has, on the thread that made them, in little memory.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::Array;
use parking_lot::Mutex;

use crate::engine::keys::KeySet;

/// A thread's keys that take more wait for memory about as long as partitioning takes.
const MOST_THREAD_BYTES: usize = 64 << 20;
/// Keys pay where they leave no more than this share of their rows.
const PAYING_SHARE: f64 = 0.75;
/// After keys that did not, so many times their rows are kept without a look.
const BYPASS_FACTOR: usize = 15;

#[derive(Default)]
struct RecentKeys {
    keys: KeySet,
    /// For each key, the least ordinal that came with it.
    ordinals: Vec<i64>,
    rows: usize,
}

pub struct Thinning {
    /// A thread takes one for each batch, so there are no more of them than threads.
    idle: Mutex<Vec<RecentKeys>>,
    /// The memory of each.
    room: usize,
    bypassed_rows: AtomicUsize,
}

impl Thinning {
    pub fn new(threads: usize, memory: usize) -> Self {
        Self {
            idle: Mutex::default(),
            room: (memory / threads).min(MOST_THREAD_BYTES),
            bypassed_rows: AtomicUsize::new(0),
        }
    }

    /// The rows that may be the first with their key. Batches may come in any order.
    pub fn kept_rows(&self, keys: &dyn Array, ordinals: &[i64]) -> Vec<u32> {
        let bypass = |rows: usize| rows.checked_sub(keys.len());
        if self.bypassed_rows.try_update(Relaxed, Relaxed, bypass).is_ok() {
            return (0..keys.len() as u32).collect();
        }
        let mut recent = self.idle.lock().pop().unwrap_or_default();
        let ids = recent.keys.insert_with_null(keys);
        recent.ordinals.resize(recent.keys.len(), i64::MAX);
        recent.rows += keys.len();
        let mut kept = Vec::new();
        for ((row, id), ordinal) in (0..).zip(ids).zip(ordinals) {
            if *ordinal < recent.ordinals[id as usize] {
                recent.ordinals[id as usize] = *ordinal;
                kept.push(row);
            }
        }
        if recent.keys.memory() + 2 * size_of_val(recent.ordinals.as_slice()) <= self.room {
            self.idle.lock().push(recent);
        } else if recent.keys.len() as f64 > recent.rows as f64 * PAYING_SHARE {
            self.bypassed_rows.store(BYPASS_FACTOR * recent.rows, Relaxed);
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn a_row_is_dropped_only_for_an_earlier_one() {
        let thinning = Thinning::new(1, 1 << 20);
        let keys = Int64Array::from(vec![Some(7), None, Some(7)]);
        assert_eq!(thinning.kept_rows(&keys, &[3, 4, 5]), [0, 1]);
        assert!(thinning.kept_rows(&keys, &[6, 7, 8]).is_empty());
        assert_eq!(thinning.kept_rows(&keys, &[0, 1, 2]), [0, 1]);
    }
}
