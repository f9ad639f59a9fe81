//! The distinct keys of many batches, numbered from 0 in the order in which they first came.

use std::hash::Hash;
use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Int64Type};

use super::hash_table::{HashTable, STRIDE};
use super::perfect_hash::PerfectHashTable;
use super::range::KeyRange;
use super::short_keys::{FEW_KEYS, SHORT_KEY_BYTES, number_by_cache};
use super::sorted_runs::SortedRuns;
use crate::formats::spans::NO_ROW;

/// So many keys stay in the processor's cache.
const CACHED_KEYS: usize = 1 << 14;
/// With up to so many entries for each key, a perfect hash table takes no more than the other may.
const ENTRIES_PER_KEY: usize = 6;

/// Its keys are all integers or all bytes.
pub struct KeySet {
    table: HashTable,
    /// For as long as integers come in order. Neither table has a key until then.
    runs: Option<SortedRuns>,
    /// Where the keys are integers that lie close together. `table` is then empty.
    perfect: Option<PerfectHashTable>,
    /// The most entries that `perfect` may have for each key.
    entries_per_key: usize,
    /// The least integer and the greatest.
    ends: Option<(i64, i64)>,
    integers: Vec<i64>,
    bytes: Vec<u8>,
    /// Where each key starts in `bytes`, and then where the last ends.
    offsets: Vec<usize>,
    /// The number of the null key. It stands among the others as 0 or as no bytes, and is not in the table.
    null: Option<u32>,
}

impl Default for KeySet {
    fn default() -> Self {
        Self {
            table: HashTable::with_capacity(0),
            runs: Some(SortedRuns::default()),
            perfect: None,
            entries_per_key: ENTRIES_PER_KEY,
            ends: None,
            integers: Vec::new(),
            bytes: Vec::new(),
            offsets: vec![0],
            null: None,
        }
    }
}

impl KeySet {
    /// It takes up to twice the memory for a table, where that spares hashing the keys.
    pub fn roomy() -> Self {
        Self {
            entries_per_key: 2 * ENTRIES_PER_KEY,
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.integers.len() + self.offsets.len() - 1
    }

    /// With room for its lists to double once more, and for the table that one key out of order may call for.
    pub fn memory(&self) -> usize {
        let of_perfect = self.perfect.as_ref().map_or(0, PerfectHashTable::memory);
        let of_runs = self.ends_of_runs().map_or(0, |(least, most)| {
            match self.perfect_entries(most.abs_diff(least), self.len()) {
                Some(entries) => entries * size_of::<u32>(),
                None => HashTable::memory_for(self.len()),
            }
        });
        self.table.memory().max(of_runs) + of_perfect + 2 * (self.bytes.len() + self.len() * size_of::<i64>())
    }

    pub fn reserve(&mut self, keys: usize) {
        if self.perfect.is_none() {
            self.table.reserve(self.len() + keys);
        }
    }

    pub fn integer(&self, id: usize) -> Option<i64> {
        self.integers.get(id).copied()
    }

    /// The keys by their numbers. There is at least one.
    pub fn into_array(self) -> ArrayRef {
        let count = self.len();
        let all_but = |null: u32| NullBuffer::new(BooleanBuffer::collect_bool(count, |id| id != null as usize));
        let nulls = self.null.map(all_but);
        if !self.integers.is_empty() {
            return Arc::new(Int64Array::new(self.integers.into(), nulls));
        }
        let offsets = OffsetBuffer::from_lengths(self.offsets.windows(2).map(|ends| ends[1] - ends[0]));
        Arc::new(BinaryArray::new(offsets, self.bytes.into(), nulls))
    }

    /// As [`Self::insert_with_null`], and also returns the rows whose key is new.
    pub fn insert_noting_new(&mut self, keys: &dyn Array) -> (Vec<u32>, Vec<u32>) {
        let known = self.len();
        let ids = self.insert_with_null(keys);
        let mut new_rows = Vec::with_capacity(self.len() - known);
        for (row, id) in (0..).zip(&ids) {
            if *id as usize == known + new_rows.len() {
                new_rows.push(row);
            }
        }
        (ids, new_rows)
    }

    /// The number of each key. Null is a key as any other.
    pub fn insert_with_null(&mut self, keys: &dyn Array) -> Vec<u32> {
        let null_rows = keys
            .nulls()
            .map_or_else(Vec::new, |nulls| (!nulls.inner()).set_indices().collect());
        let Some(&first) = null_rows.first() else {
            return self.insert(keys);
        };
        let mut ids = self.insert(&keys.slice(0, first));
        let null = self.null.unwrap_or(self.len() as u32);
        if self.null.replace(null).is_none() {
            match keys.data_type() {
                DataType::Int64 => self.integers.push(0),
                _ => self.offsets.push(self.bytes.len()),
            }
        }
        ids.extend(self.insert(&keys.slice(first, keys.len() - first)));
        for row in null_rows {
            ids[row] = null;
        }
        ids
    }

    /// The rows whose key it does not have, in no order. Null is a key as any other.
    pub fn absent(&self, keys: &dyn Array) -> Vec<u32> {
        let mut rows = Vec::new();
        if let (Some(nulls), None) = (keys.nulls(), self.null) {
            rows.extend((!nulls.inner()).set_indices().map(|row| row as u32));
        }
        let mut note = |row: usize, id: u32| rows.extend((id == NO_ROW).then_some(row as u32));
        if let (Some(runs), Some(keys)) = (&self.runs, keys.as_primitive_opt::<Int64Type>()) {
            for (row, key) in keys.iter().enumerate() {
                let Some(key) = key else { continue };
                note(row, runs.find(key, &self.integers));
            }
        } else if let Some(perfect) = &self.perfect {
            for (row, key) in keys.as_primitive::<Int64Type>().iter().enumerate() {
                let Some(key) = key else { continue };
                let id = perfect.find(key);
                note(
                    row,
                    if self.integer(id as usize) == Some(key) {
                        id
                    } else {
                        NO_ROW
                    },
                );
            }
        } else if let Some(keys) = keys.as_primitive_opt::<Int64Type>() {
            self.table.for_each_tag(&keys, 0..keys.len(), |row, tag| {
                note(row, self.table.find(tag, |id| self.has_integer(id, keys.value(row))));
            });
        } else {
            let keys = keys.as_binary::<i32>();
            self.table.for_each_tag(&keys, 0..keys.len(), |row, tag| {
                note(row, self.table.find(tag, |id| self.has_bytes(id, keys.value(row))));
            });
        }
        rows
    }

    /// The number of each key, or [`NO_ROW`] for a null.
    pub fn insert(&mut self, keys: &dyn Array) -> Vec<u32> {
        if let Some(keys) = keys.as_primitive_opt::<Int64Type>() {
            if let Some(runs) = &mut self.runs {
                if keys.null_count() == 0
                    && let Some(ids) = runs.insert(keys.values(), &mut self.integers)
                {
                    return ids;
                }
                self.leave_runs(keys.len());
            }
            self.choose_table(keys);
            if let Some(perfect) = &mut self.perfect {
                return perfect.insert(keys, &mut self.integers);
            }
            return self.number(
                &keys,
                |set, key| set.integers.push(key),
                Self::has_integer,
                Self::fetch_integers,
            );
        }
        let keys = keys.as_binary::<i32>();
        let has_few_short_keys = (1..=FEW_KEYS).contains(&self.len())
            && self.offsets.windows(2).all(|ends| ends[1] - ends[0] <= SHORT_KEY_BYTES);
        if has_few_short_keys && keys.null_count() == 0 {
            self.reserve(keys.len());
            return number_by_cache(keys, |key| self.number_one(key));
        }
        self.number(&keys, Self::push_bytes, Self::has_bytes, Self::fetch_bytes)
    }

    /// The table has room for it.
    #[cold]
    fn number_one(&mut self, key: &[u8]) -> u32 {
        let (tag, next_id) = (self.table.tag(key), self.len() as u32);
        let id = self
            .table
            .find_or_insert_alone(tag, next_id, |id| self.has_bytes(id, key));
        if id == next_id {
            self.push_bytes(key);
        }
        id
    }

    #[inline]
    fn push_bytes(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.offsets.push(self.bytes.len());
    }

    fn ends_of_runs(&self) -> Option<(i64, i64)> {
        self.runs.as_ref()?.ends(&self.integers)
    }

    /// Puts the known keys into a table, with room for so many more.
    fn leave_runs(&mut self, more: usize) {
        self.ends = self.ends_of_runs();
        self.runs = None;
        if let Some((least, most)) = self.ends {
            self.fill_table(most.abs_diff(least), self.len() + more);
        }
    }

    /// Moves the known keys to the table that suits them together with `keys`. It leaves a perfect one only when their
    /// span has outgrown that, so the moves are few.
    fn choose_table(&mut self, keys: &Int64Array) {
        // No count of keys makes up for such a span.
        if self
            .ends
            .is_some_and(|(least, most)| most.abs_diff(least) > u64::from(u32::MAX))
        {
            return;
        }
        let Some(own) = KeyRange::of(keys).map(|range| (range.least, range.greatest)) else {
            return;
        };
        let (least, most) = self
            .ends
            .map_or(own, |(least, most)| (least.min(own.0), most.max(own.1)));
        self.ends = Some((least, most));
        let span = most.abs_diff(least);
        if self.perfect.as_ref().is_some_and(|perfect| perfect.covers(span)) {
            return;
        }
        let count = self.len() + keys.len();
        if self.perfect.take().is_some() || self.perfect_entries(span, count).is_some() {
            self.fill_table(span, count);
        }
    }

    /// Nothing where a perfect hash table would be too large for so many keys.
    fn perfect_entries(&self, span: u64, count: usize) -> Option<usize> {
        let most_entries = count.saturating_mul(self.entries_per_key).min(u32::MAX as usize);
        PerfectHashTable::entry_count(span).filter(|entries| *entries <= most_entries)
    }

    /// Puts the known integers into the table that suits `count` keys. Unless that is a perfect one, `table` is empty.
    fn fill_table(&mut self, span: u64, count: usize) {
        let null = self.null;
        let known = (0_u32..)
            .zip(self.integers.iter().copied())
            .filter(|(id, _)| Some(*id) != null);
        if let Some(entries) = self.perfect_entries(span, count) {
            self.table = HashTable::with_capacity(0);
            self.perfect = Some(PerfectHashTable::new(entries, known));
        } else {
            self.table.reserve(count);
            for (id, key) in known {
                self.table.find_or_insert_alone(self.table.tag(key), id, |_| false);
            }
        }
    }

    /// `fetch` brings the keys with some numbers into the cache, so that the waits for them overlap.
    #[inline]
    fn number<K: ArrayAccessor<Item: Hash + Copy>>(
        &mut self,
        keys: &K,
        push: impl Fn(&mut Self, K::Item),
        has: impl Fn(&Self, u32, K::Item) -> bool,
        fetch: impl Fn(&Self, &[u32]),
    ) -> Vec<u32> {
        self.reserve(keys.len());
        let nulls = keys.nulls();
        let mut ids = vec![NO_ROW; keys.len()];
        let mut tags = [0; STRIDE];
        let mut next_id = self.len() as u32;
        for (start, ids) in (0..).step_by(STRIDE).zip(ids.chunks_mut(STRIDE)) {
            self.table.fetch(keys, start..start + ids.len(), &mut tags);
            if self.len() > CACHED_KEYS {
                // A key with the same tag is nearly always the same key.
                for (id, tag) in ids.iter_mut().zip(&tags) {
                    *id = self.table.find(*tag, |_| true);
                }
                fetch(self, ids);
            }
            for ((id, tag), row) in ids.iter_mut().zip(&tags).zip(start..) {
                let key = keys.value(row);
                if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                    *id = NO_ROW;
                } else if *id == NO_ROW || !has(self, *id, key) {
                    *id = self.table.find_or_insert_alone(*tag, next_id, |id| has(self, id, key));
                    if *id == next_id {
                        push(self, key);
                        next_id += 1;
                    }
                }
            }
        }
        ids
    }

    #[inline]
    fn has_integer(&self, id: u32, key: i64) -> bool {
        self.integers[id as usize] == key
    }

    #[inline]
    fn has_bytes(&self, id: u32, key: &[u8]) -> bool {
        are_equal(
            &self.bytes[self.offsets[id as usize]..self.offsets[id as usize + 1]],
            key,
        )
    }

    fn fetch_integers(&self, ids: &[u32]) {
        let keys = ids.iter().filter_map(|id| self.integers.get(*id as usize));
        black_box(keys.fold(0, |touched, key| touched ^ key));
    }

    fn fetch_bytes(&self, ids: &[u32]) {
        let starts = || ids.iter().filter_map(|id| self.offsets.get(*id as usize));
        black_box(starts().fold(0, |touched, start| touched ^ start));
        let keys = starts().filter_map(|start| self.bytes.get(*start));
        black_box(keys.fold(0, |touched, byte| touched ^ byte));
    }
}

/// Most keys are so short that calling `memcmp` takes longer than comparing both of their ends.
#[inline]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    fn have_equal_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk::<N>() && one.last_chunk::<N>() == other.last_chunk::<N>()
    }
    match one.len() {
        length if length != other.len() => false,
        4..8 => have_equal_ends::<4>(one, other),
        8..16 => have_equal_ends::<8>(one, other),
        16..=32 => have_equal_ends::<16>(one, other),
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;

    use super::*;

    #[test]
    fn null_is_numbered_where_it_first_came_and_is_not_zero() {
        let mut keys = KeySet::default();
        let first = Int64Array::from(vec![Some(7), None, Some(0), None]);
        assert_eq!(keys.insert_noting_new(&first), (vec![0, 1, 2, 1], vec![0, 1, 2]));
        assert_eq!(keys.insert_with_null(&Int64Array::from(vec![None, Some(0)])), [1, 2]);
    }

    #[test]
    fn integers_keep_their_numbers_as_they_come_to_lie_close_together_or_far_apart() {
        let mut set = KeySet::default();
        let mut seen = IndexSet::<Option<i64>>::new();
        let steps = [
            (5..40, true),
            (-70..10, true),
            (9_000..9_010, false),
            (0..9_000, true),
            (i64::MIN..i64::MIN + 3, false),
            (i64::MAX - 3..i64::MAX, false),
            (-80..80, false),
        ];
        for (range, is_perfect) in steps {
            let keys = Vec::from_iter(range.clone().rev().map(Some).chain([None]).chain(range.map(Some)));
            let array = Int64Array::from(keys.clone());
            let mut absent = set.absent(&array);
            absent.sort_unstable();
            let unseen = (0..keys.len() as u32).filter(|row| !seen.contains(&keys[*row as usize]));
            assert_eq!(absent, Vec::from_iter(unseen));
            let expected = Vec::from_iter(keys.iter().map(|key| seen.insert_full(*key).0 as u32));
            assert_eq!(set.insert_with_null(&array), expected);
            assert_eq!(set.perfect.is_some(), is_perfect);
        }
    }

    #[test]
    fn every_byte_of_a_key_counts() {
        for length in 1..40 {
            let key = vec![0; length];
            assert!(are_equal(&key, &key) && !are_equal(&key, &key[1..]));
            for position in 0..length {
                let mut other = key.clone();
                other[position] = 1;
                assert!(!are_equal(&key, &other));
            }
        }
    }

    #[test]
    fn keys_are_numbered_in_the_order_in_which_they_first_came() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut integers = KeySet::default();
        let mut bytes = KeySet::default();
        let mut seen = IndexSet::new();
        for size in [0, 1, 3, 700, 50_000, 20] {
            let keys: Vec<_> = (0..size)
                .map(|_| (rng.u8(..10) > 0).then(|| rng.i64(-20_000..20_000)))
                .collect();
            let expected: Vec<_> = keys
                .iter()
                .map(|key| key.map_or(NO_ROW, |key| seen.insert_full(key).0 as u32))
                .collect();
            assert_eq!(
                bytes.insert(
                    &keys
                        .iter()
                        .map(|key| key.map(|key| key.to_string()))
                        .collect::<BinaryArray>()
                ),
                expected
            );
            assert_eq!(integers.insert(&Int64Array::from(keys)), expected);
        }
    }

    #[test]
    fn sorted_batches_need_no_table_until_keys_come_out_of_order() {
        for gap in [1, 1000, 1 << 40] {
            let (mut set, mut seen) = (KeySet::default(), IndexSet::new());
            let sorted = |batch: i64| Vec::from_iter((batch * 500..(batch + 1) * 500).map(|row| row / 3 * gap));
            let descending = Vec::from_iter((-9..2000).rev().map(|key| key * gap));
            for keys in [0, 4, 2, 1, 3].map(sorted).into_iter().chain([descending]) {
                let expected = Vec::from_iter(keys.iter().map(|key| seen.insert_full(*key).0 as u32));
                let is_sorted = keys.is_sorted();
                assert_eq!(set.insert(&Int64Array::from(keys)), expected);
                assert_eq!(set.runs.is_some(), is_sorted);
                assert_eq!(set.absent(&Int64Array::from(vec![0, -10 * gap])), [1]);
            }
        }
    }
}
