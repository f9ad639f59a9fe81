//! The worst sort key that may still be within a limit, going by the rows that any thread has seen so far.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use arrow::array::{Array, BinaryArray};
use parking_lot::Mutex;

use super::prefix::short_head;

/// Only so many first bytes of a key are kept. Keys that tie in those all pass.
const KEPT_BYTES: usize = 32;
/// A greater limit would take memory that counts, and drop fewer rows.
const MOST_ROWS: u64 = 10_000;

fn kept(key: &[u8]) -> &[u8] {
    &key[..key.len().min(KEPT_BYTES)]
}

pub struct Cutoff {
    limit: usize,
    /// No more than the limit.
    least: Mutex<BinaryHeap<Vec<u8>>>,
}

impl Cutoff {
    pub fn applies_to(limit: u64) -> bool {
        (1..=MOST_ROWS).contains(&limit)
    }

    pub fn for_limit(limit: u64) -> Option<Self> {
        Self::applies_to(limit).then(|| Self {
            limit: limit as usize,
            least: Mutex::default(),
        })
    }

    fn worst<'a>(&self, least: &'a BinaryHeap<Vec<u8>>) -> Option<&'a Vec<u8>> {
        least.peek().filter(|_| least.len() == self.limit)
    }

    /// The rows that may be within the limit. Nothing while too few have been offered to tell.
    pub fn passing_rows(&self, keys: &BinaryArray) -> Option<Vec<u32>> {
        let worst = self.worst(&self.least.lock())?.clone();
        let worst_head = short_head(&worst);
        let passes = |row: &u32| {
            let key = keys.value(*row as usize);
            match short_head(key).cmp(&worst_head) {
                Ordering::Equal => kept(key) <= worst.as_slice(),
                order => order.is_lt(),
            }
        };
        Some((0..keys.len() as u32).filter(passes).collect())
    }

    /// No row may be offered twice. Returns the first bytes of the worst key, where that has changed.
    pub fn offer(&self, keys: &BinaryArray) -> Option<Vec<u8>> {
        let mut least = self.least.lock();
        let mut has_changed = false;
        for key in keys.iter().flatten().map(kept) {
            if least.len() < self.limit {
                least.push(key.to_vec());
                has_changed = true;
            } else if let Some(mut worst) = least.peek_mut().filter(|worst| key < worst.as_slice()) {
                key.clone_into(&mut *worst);
                has_changed = true;
            }
        }
        self.worst(&least).filter(|_| has_changed).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_dropped_only_behind_a_full_limit_and_ties_pass() {
        for prefix in ["", "a prefix of some length"] {
            let keys =
                |tails: &[&str]| BinaryArray::from_iter_values(tails.iter().map(|tail| format!("{prefix}{tail}")));
            let cutoff = Cutoff::for_limit(2).unwrap();
            assert_eq!(cutoff.offer(&keys(&["c"])), None);
            assert_eq!(cutoff.passing_rows(&keys(&["z"])), None);
            assert_eq!(
                cutoff.offer(&keys(&["x", "d"])),
                Some(format!("{prefix}d").into_bytes())
            );
            assert_eq!(cutoff.passing_rows(&keys(&["e", "d", "da", "a"])), Some(vec![1, 3]));
        }
    }
}
