//! The group of each integer key, where the keys lie so close together that they need no hash.

use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, Int64Array};

use super::hash_table::STRIDE;
use super::range::KeyRange;
use super::ranks::KeyRanks;
use crate::formats::spans::NO_ROW;

/// With up to so many integers for each row, an entry for each takes no more than a hash table.
const MOST_ENTRIES_PER_ROW: u64 = 4;
/// The same for two bits for each, and an entry for each key.
const MOST_RANKED_PER_ROW: u64 = 64;

/// Which entry a key has.
enum Addressing {
    /// Its distance from this least key.
    Offset(i64),
    /// Its rank. A last entry stays empty, for all other values.
    Rank(KeyRanks),
}

pub struct DirectTable {
    addressing: Addressing,
    /// Several threads may fill them at once.
    groups: Vec<AtomicU32>,
}

impl DirectTable {
    /// An empty one with room for these keys. Nothing where they lie too far apart.
    pub fn for_keys(keys: &Int64Array, range: KeyRange) -> Option<Self> {
        let (least, span) = (range.least, range.span());
        let rows = keys.len() as u64;
        let (last_entry, addressing) = if span < rows * MOST_ENTRIES_PER_ROW + 1024 {
            (span as usize, Addressing::Offset(least))
        } else if span < rows * MOST_RANKED_PER_ROW {
            let ranks = KeyRanks::new(keys, least, span);
            (ranks.count(), Addressing::Rank(ranks))
        } else {
            return None;
        };
        let groups = (0..=last_entry).map(|_| AtomicU32::new(NO_ROW)).collect();
        Some(Self { addressing, groups })
    }

    /// Adds some rows of its keys. Where a key is known already, it notes the row's group in `groups`.
    pub fn insert(&self, keys: &Int64Array, rows: Range<usize>, groups: &mut [u32]) {
        match &self.addressing {
            Addressing::Offset(least) => self.insert_at(keys, rows, groups, |key| key.wrapping_sub(*least) as usize),
            Addressing::Rank(ranks) => self.insert_at(keys, rows, groups, |key| ranks.rank(key) as usize),
        }
    }

    fn insert_at(&self, keys: &Int64Array, rows: Range<usize>, groups: &mut [u32], place: impl Fn(i64) -> usize) {
        // The value under a null may be outside the table.
        let entry = |row: usize| self.groups.get(place(keys.value(row)));
        for (start, groups) in rows.step_by(STRIDE).zip(groups.chunks_mut(STRIDE)) {
            // An atomic write waits for its memory alone, so the entries are asked for together first.
            black_box(
                (start..start + groups.len())
                    .filter_map(entry)
                    .fold(0, |touched, entry| touched ^ entry.load(Relaxed)),
            );
            for (row, group) in (start..).zip(groups).filter(|(row, _)| keys.is_valid(*row)) {
                let claimed = entry(row)
                    .map(|entry| entry.try_update(Relaxed, Relaxed, |known| (known == NO_ROW).then_some(row as u32)));
                if let Some(Err(known)) = claimed {
                    *group = known;
                }
            }
        }
    }

    /// The group of each key, or [`NO_ROW`].
    pub fn find(&self, keys: &[i64]) -> Vec<u32> {
        let group = |place: usize| self.groups.get(place).map_or(NO_ROW, |group| group.load(Relaxed));
        match &self.addressing {
            Addressing::Offset(least) => keys
                .iter()
                .map(|key| group(key.wrapping_sub(*least) as usize))
                .collect(),
            Addressing::Rank(ranks) => {
                // In a loop of their own, more of the waits for the entries overlap.
                let mut found = ranks.ranks(keys);
                found.iter_mut().for_each(|rank| *rank = group(*rank as usize));
                found
            }
        }
    }
}
