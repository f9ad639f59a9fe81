//! A hash table of integers that span no more than 32 bits. No two have one tag, so a search reads no key.

use std::ops::Range;

use arrow::array::{Array, Int64Array};

use super::hash_table::{HashTable, STRIDE};
use crate::formats::spans::NO_ROW;

pub struct ExactTagTable {
    least: i64,
    seed: u32,
    table: HashTable,
}

impl ExactTagTable {
    /// An empty one with room for these keys. Nothing where they lie too far apart.
    pub fn for_keys(keys: &Int64Array) -> Option<Self> {
        let least = arrow::compute::min(keys)?;
        u32::try_from(arrow::compute::max(keys)?.abs_diff(least)).ok()?;
        let table = HashTable::with_capacity(keys.len());
        let seed = table.tag(least);
        Some(Self { least, seed, table })
    }

    /// The last steps of MurmurHash3, each of which can be undone.
    #[inline]
    fn tag(&self, key: i64) -> u32 {
        let mut bits = key.wrapping_sub(self.least) as u32 ^ self.seed;
        bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
        bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
        bits ^ (bits >> 16)
    }

    /// Calls `visit` with each of `rows` whose value could be a key, and with its tag.
    #[inline]
    fn for_each_tag(&self, keys: &Int64Array, rows: Range<usize>, mut visit: impl FnMut(usize, u32)) {
        let nulls = keys.nulls();
        let mut tags = [0; STRIDE];
        for (start, values) in rows.clone().step_by(STRIDE).zip(keys.values()[rows].chunks(STRIDE)) {
            for (tag, value) in tags.iter_mut().zip(values) {
                *tag = self.tag(*value);
            }
            self.table.fetch_tags(&tags[..values.len()]);
            for ((row, value), tag) in (start..).zip(values).zip(&tags) {
                let is_within = u32::try_from(value.wrapping_sub(self.least)).is_ok();
                if is_within && nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                    visit(row, *tag);
                }
            }
        }
    }

    /// Adds some rows of its keys, and notes the group of each in `groups`.
    pub fn insert(&self, keys: &Int64Array, rows: Range<usize>, groups: &mut [u32]) {
        let start = rows.start;
        self.for_each_tag(keys, rows, |row, tag| {
            groups[row - start] = self.table.find_or_insert(tag, row as u32, |_| true);
        });
    }

    /// The group of each key, or [`NO_ROW`].
    pub fn find(&self, keys: &Int64Array) -> Vec<u32> {
        let mut found = vec![NO_ROW; keys.len()];
        self.for_each_tag(keys, 0..keys.len(), |row, tag| {
            found[row] = self.table.find(tag, |_| true)
        });
        found
    }
}
