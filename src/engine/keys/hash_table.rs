//! The one hash table on keys. It holds numbers that stand for keys, and its user keeps the keys themselves.
//!
//! It uses open addressing. An entry has a key's *tag*, which is 32 bits of its hash, and then its number. The tag
//! also gives the entry's place, so the table can grow without a look at any key.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::ArrayAccessor;
use arrow::buffer::NullBuffer;
use foldhash::quality::RandomState;

use crate::formats::spans::NO_ROW;

/// Its number is [`NO_ROW`].
const EMPTY: u64 = u64::MAX;
/// Keys are hashed so many at a time, and their entries asked for together, so that the waits for memory overlap.
pub const STRIDE: usize = 512;
/// Up to so many keys the table fits in the processor's cache even when it is mostly empty, which saves collisions.
const FEW_KEYS: usize = 1 << 16;

pub struct HashTable {
    hasher: RandomState,
    /// Their count is a power of two, and at least one is empty. Several threads may fill them at once.
    entries: Vec<AtomicU64>,
}

fn entry_count(keys: usize) -> usize {
    let least = if keys < FEW_KEYS { keys * 4 } else { keys + keys / 2 };
    (least + 1).next_power_of_two()
}

fn tag_of(entry: u64) -> u32 {
    (entry >> 32) as u32
}

impl HashTable {
    pub fn with_capacity(keys: usize) -> Self {
        Self {
            hasher: RandomState::default(),
            entries: (0..entry_count(keys)).map(|_| AtomicU64::new(EMPTY)).collect(),
        }
    }

    pub fn memory(&self) -> usize {
        size_of_val(self.entries.as_slice())
    }

    /// That of a table with room for so many keys.
    pub fn memory_for(keys: usize) -> usize {
        entry_count(keys) * size_of::<AtomicU64>()
    }

    /// Makes room for so many keys in all.
    pub fn reserve(&mut self, keys: usize) {
        if entry_count(keys) <= self.entries.len() {
            return;
        }
        let old = std::mem::replace(&mut self.entries, Self::with_capacity(keys).entries);
        for entry in old
            .into_iter()
            .map(AtomicU64::into_inner)
            .filter(|entry| *entry != EMPTY)
        {
            let (place, _) = self.search(tag_of(entry), |_| false);
            *self.entries[place].get_mut() = entry;
        }
    }

    #[inline]
    pub fn tag(&self, key: impl Hash) -> u32 {
        tag_of(self.hasher.hash_one(key))
    }

    #[inline]
    fn first_place(&self, tag: u32) -> usize {
        tag as usize & (self.entries.len() - 1)
    }

    /// Writes the tags of up to a stride of `rows`, and returns them.
    #[inline]
    pub fn tags<'a, K: ArrayAccessor<Item: Hash>>(
        &self,
        keys: &K,
        rows: Range<usize>,
        tags: &'a mut [u32; STRIDE],
    ) -> &'a [u32] {
        let tags = &mut tags[..rows.len()];
        for (tag, row) in tags.iter_mut().zip(rows) {
            *tag = self.tag(keys.value(row));
        }
        tags
    }

    /// Writes the tags of up to a stride of `rows`, and brings their entries into the processor's cache.
    #[inline]
    pub fn fetch<K: ArrayAccessor<Item: Hash>>(&self, keys: &K, rows: Range<usize>, tags: &mut [u32; STRIDE]) {
        self.fetch_tags(self.tags(keys, rows, tags));
    }

    /// Calls `visit` with each of `rows` whose key is not null, and with the key's tag.
    #[inline]
    pub fn for_each_tag<K: ArrayAccessor<Item: Hash>>(
        &self,
        keys: &K,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, u32),
    ) {
        let nulls = keys.nulls();
        let mut tags = [0; STRIDE];
        for start in rows.clone().step_by(STRIDE) {
            let stride = start..rows.end.min(start + STRIDE);
            self.fetch(keys, stride.clone(), &mut tags);
            for (tag, row) in tags.iter().zip(stride) {
                if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                    visit(row, *tag);
                }
            }
        }
    }

    /// Brings the entries of up to a stride of tags into the processor's cache.
    #[inline]
    pub fn fetch_tags(&self, tags: &[u32]) {
        let entries = tags
            .iter()
            .map(|tag| self.entries[self.first_place(*tag)].load(Relaxed));
        black_box(entries.fold(0, |touched, entry| touched ^ entry));
    }

    /// Takes up to a stride of searches to the first entry that has their tag or is empty. At each step, `visit` is
    /// given a search's position among the tags, and the place and the number of its entry.
    ///
    /// All take a step before any takes the next. So no branch depends on an entry, and the waits for memory overlap.
    #[inline]
    fn probe_together(&self, tags: &[u32], mut visit: impl FnMut(usize, usize, u32)) {
        let mut open: [usize; STRIDE] = std::array::from_fn(|search| search);
        let mut entries = [EMPTY; STRIDE];
        let mut open_count = tags.len();
        let mut distance = 0;
        while open_count > 0 {
            let place = |search: usize| self.first_place(tags[search].wrapping_add(distance));
            let entries = &mut entries[..open_count];
            for (entry, search) in entries.iter_mut().zip(&open) {
                *entry = self.entries[place(*search)].load(Relaxed);
            }
            open_count = 0;
            for (position, entry) in entries.iter().enumerate() {
                let search = open[position];
                visit(search, place(search), *entry as u32);
                open[open_count] = search;
                open_count += usize::from((*entry != EMPTY) & (tag_of(*entry) != tags[search]));
            }
            distance += 1;
        }
    }

    /// For each of up to a stride of tags, writes the number of the first key that has it, or [`NO_ROW`].
    pub fn find_tags(&self, tags: &[u32], numbers: &mut [u32]) {
        self.probe_together(tags, |search, _, number| numbers[search] = number);
    }

    /// Adds up to a stride of rows from `first_row` on, and writes for each the row that stands for its key.
    /// `are_equal` compares the keys of two rows. Rows that are null are passed over.
    #[inline]
    pub fn insert_rows(
        &self,
        first_row: usize,
        tags: &[u32],
        nulls: Option<&NullBuffer>,
        groups: &mut [u32],
        are_equal: impl Fn(usize, usize) -> bool,
    ) {
        let mut places = [0; STRIDE];
        self.probe_together(tags, |search, place, _| places[search] = place);
        // An entry never changes once it is filled, so a search can go on from where it stopped.
        for ((row, group), (tag, place)) in (first_row..).zip(groups).zip(tags.iter().zip(&places)) {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                *group = self.find_or_insert(*place, *tag, row as u32, |other| are_equal(other as usize, row));
            }
        }
    }

    /// The place and the number of the entry for which `is_key` holds, or else of the empty one where it belongs.
    #[inline]
    fn search(&self, tag: u32, is_key: impl Fn(u32) -> bool) -> (usize, u32) {
        self.search_from(self.first_place(tag), tag, is_key)
    }

    #[inline]
    fn search_from(&self, mut place: usize, tag: u32, is_key: impl Fn(u32) -> bool) -> (usize, u32) {
        loop {
            let entry = self.entries[place].load(Relaxed);
            if entry == EMPTY || tag_of(entry) == tag && is_key(entry as u32) {
                return (place, entry as u32);
            }
            place = (place + 1) & (self.entries.len() - 1);
        }
    }

    /// The number of a key, or [`NO_ROW`].
    #[inline]
    pub fn find(&self, tag: u32, is_key: impl Fn(u32) -> bool) -> u32 {
        self.search(tag, is_key).1
    }

    /// The number of a key, where no other thread inserts. Where it has none yet, it gets `number`.
    #[inline]
    pub fn find_or_insert_alone(&self, tag: u32, number: u32, is_key: impl Fn(u32) -> bool) -> u32 {
        let (place, known) = self.search(tag, is_key);
        if known != NO_ROW {
            return known;
        }
        self.entries[place].store(u64::from(tag) << 32 | u64::from(number), Relaxed);
        number
    }

    /// The number of a key that is not before the place `start`. Where it has none yet, it gets `number`.
    #[inline]
    fn find_or_insert(&self, start: usize, tag: u32, number: u32, is_key: impl Fn(u32) -> bool) -> u32 {
        loop {
            let (place, known) = self.search_from(start, tag, &is_key);
            if known != NO_ROW {
                return known;
            }
            // Another thread may take the place first, and then the search is repeated.
            let entry = u64::from(tag) << 32 | u64::from(number);
            if self.entries[place]
                .compare_exchange(EMPTY, entry, Relaxed, Relaxed)
                .is_ok()
            {
                return number;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_that_collide_go_on_past_the_last_entry() {
        // All of these tags have the last place, and the keys 1 and 2 share one.
        let tags = [u32::MAX, u32::MAX >> 1, u32::MAX >> 1, u32::MAX >> 2];
        let table = HashTable::with_capacity(2 * tags.len());
        for first_row in [0, tags.len()] {
            let mut groups = [NO_ROW; 4];
            table.insert_rows(first_row, &tags, None, &mut groups, |row, other| row % 4 == other % 4);
            assert_eq!(groups, [0, 1, 2, 3]);
        }
        let mut numbers = [7; 5];
        table.find_tags(&[tags[3], u32::MAX >> 3, tags[2], 0, tags[0]], &mut numbers);
        assert_eq!(numbers, [3, NO_ROW, 1, NO_ROW, 0]);
    }
}
