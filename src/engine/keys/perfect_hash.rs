//! Numbers for integer keys that lie so close together that their low bits tell them apart.

use arrow::array::{Array, Int64Array};

use crate::formats::spans::NO_ROW;

/// Any keys that are less far apart than its count of entries have different ones, so it serves a range that grows
/// at either end.
pub struct PerfectHashTable {
    /// Their count is a power of two.
    ids: Vec<u32>,
}

impl PerfectHashTable {
    /// The entries for keys that are at most `span` apart.
    pub fn entry_count(span: u64) -> Option<usize> {
        usize::try_from(span).ok()?.checked_add(1)?.checked_next_power_of_two()
    }

    /// `known` are keys, each after its number.
    pub fn new(entry_count: usize, known: impl Iterator<Item = (u32, i64)>) -> Self {
        debug_assert!(entry_count.is_power_of_two());
        let mut ids = vec![NO_ROW; entry_count];
        for (id, key) in known {
            ids[key as usize & (entry_count - 1)] = id;
        }
        Self { ids }
    }

    pub fn covers(&self, span: u64) -> bool {
        span < self.ids.len() as u64
    }

    pub fn memory(&self) -> usize {
        size_of_val(self.ids.as_slice())
    }

    /// The number of the key with the same low bits, or [`NO_ROW`].
    #[inline]
    pub fn find(&self, key: i64) -> u32 {
        self.ids[key as usize & (self.ids.len() - 1)]
    }

    /// The position of each key in `known`, to which it adds the new ones, or [`NO_ROW`] for a null. It covers them all.
    pub fn insert(&mut self, keys: &Int64Array, known: &mut Vec<i64>) -> Vec<u32> {
        let values: &[i64] = keys.values();
        // The waits for memory overlap in a loop without branches.
        let mut ids = Vec::from_iter(values.iter().map(|key| self.find(*key)));
        let (nulls, mask) = (keys.nulls(), self.ids.len() - 1);
        for (row, (id, key)) in ids.iter_mut().zip(values).enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                *id = NO_ROW;
            } else if *id == NO_ROW {
                let entry = &mut self.ids[*key as usize & mask];
                if *entry == NO_ROW {
                    *entry = known.len() as u32;
                    known.push(*key);
                }
                *id = *entry;
            }
        }
        ids
    }
}
