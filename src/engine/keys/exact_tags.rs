//! A hash table of integers that span no more than 32 bits. No two have one tag, so a search reads no key.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::{Array, Int64Array};

use super::hash_table::{HashTable, STRIDE};
use super::range::KeyRange;
use crate::formats::spans::NO_ROW;
use crate::runtime::cpu;

pub struct ExactTagTable {
    least: i64,
    seed: u32,
    table: HashTable,
}

impl ExactTagTable {
    /// An empty one with room for these keys. Nothing where they lie too far apart.
    pub fn for_keys(keys: &Int64Array, range: KeyRange) -> Option<Self> {
        u32::try_from(range.span()).ok()?;
        let least = range.least;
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

    /// Writes the tags of up to a stride of values, and returns them.
    #[inline]
    fn tags<'a>(&self, values: &[i64], tags: &'a mut [u32; STRIDE]) -> &'a [u32] {
        cpu::dispatch(
            tags.as_mut_slice(),
            #[inline(always)]
            |tags| {
                for (tag, value) in tags.iter_mut().zip(values) {
                    *tag = self.tag(*value);
                }
            },
        );
        &tags[..values.len()]
    }

    /// Adds some rows of its keys, and notes the group of each in `groups`.
    pub fn insert(&self, keys: &Int64Array, rows: Range<usize>, groups: &mut [u32]) {
        let mut tags = [0; STRIDE];
        for (start, groups) in rows.step_by(STRIDE).zip(groups.chunks_mut(STRIDE)) {
            let tags = self.tags(&keys.values()[start..start + groups.len()], &mut tags);
            self.table.insert_rows(start, tags, keys.nulls(), groups, |_, _| true);
        }
    }

    /// The group of each key, or [`NO_ROW`].
    pub fn find(&self, keys: &[i64]) -> Vec<u32> {
        let mut found = vec![NO_ROW; keys.len()];
        let mut tags = [0; STRIDE];
        for (values, found) in keys.chunks(STRIDE).zip(found.chunks_mut(STRIDE)) {
            self.table.find_tags(self.tags(values, &mut tags), found);
            // A value outside the span has the tag of one within it.
            for (group, value) in found.iter_mut().zip(values) {
                let is_within = u32::try_from(value.wrapping_sub(self.least)).is_ok();
                *group = select_unpredictable(is_within, *group, NO_ROW);
            }
        }
        found
    }
}
