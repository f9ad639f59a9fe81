//! Finds the rows of a join's build side that have a key. Those rows are a *group*, which is named by one of them.

use std::hash::Hash;
use std::hint::{black_box, select_unpredictable};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;

use super::bitmap::KeyBitmap;
use super::direct::DirectTable;
use super::exact_tags::ExactTagTable;
use super::hash_table::{HashTable, STRIDE};
use super::narrowing::Narrowing;
use super::range::KeyRange;
use crate::formats::spans::NO_ROW;
use crate::model::Result;
use crate::runtime::parallel;

/// A thread indexes so many rows at a time.
const MORSEL_ROWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Hash,
    /// Sorts the keys, and merges them with each batch of sorted ones that is looked for.
    Merge,
}

pub struct KeyIndex {
    keys: ArrayRef,
    lookup: Lookup,
}

enum Lookup {
    /// The key has no parts, so all rows are one group.
    All,
    Direct(DirectTable),
    Tagged(ExactTagTable),
    Hashed(HashTable),
    /// Integers that are what a filter left of close ones. Most that are sought are absent, which one bit tells.
    Filtered(KeyBitmap, ExactTagTable),
    /// Bytes that become integers, and the index of those.
    Narrowed(Narrowing, Box<KeyIndex>),
    /// The groups in the order of their keys.
    Sorted(Vec<u32>),
}

impl KeyIndex {
    /// The index, and the group of each row.
    pub fn new(keys: ArrayRef, method: Method, threads: usize) -> Result<(Self, Vec<u32>)> {
        let bytes = keys.as_binary_opt::<i32>().filter(|_| method == Method::Hash);
        if let Some(narrowing) = bytes.and_then(Narrowing::of) {
            let (index, groups) = Self::new(Arc::new(narrowing.apply(keys.as_binary())), method, threads)?;
            let lookup = Lookup::Narrowed(narrowing, Box::new(index));
            return Ok((Self { keys, lookup }, groups));
        }
        // A row whose key is null stays a group of its own, which nothing finds.
        let mut group_of_row: Vec<u32> = (0..keys.len() as u32).collect();
        let integers = keys.as_primitive_opt::<Int64Type>();
        let lookup = match (integers, keys.as_binary_opt::<i32>(), method) {
            (Some(keys), _, Method::Merge) => sorted(keys, &mut group_of_row),
            (_, Some(keys), Method::Merge) => sorted(keys, &mut group_of_row),
            (Some(keys), _, Method::Hash) => of_integers(keys, &mut group_of_row, threads)?,
            (_, Some(keys), Method::Hash) => Lookup::Hashed(hashed(keys, &mut group_of_row, threads)?),
            (None, None, _) => {
                group_of_row.fill(0);
                Lookup::All
            }
        };
        Ok((Self { keys, lookup }, group_of_row))
    }

    /// The group of each key, or [`NO_ROW`].
    pub fn find(&self, keys: &ArrayRef) -> Vec<u32> {
        if self.keys.is_empty() {
            return vec![NO_ROW; keys.len()];
        }
        match (&self.lookup, keys.as_primitive_opt::<Int64Type>()) {
            (Lookup::All, _) => vec![0; keys.len()],
            (Lookup::Direct(table), _) => find_integers(keys.as_primitive(), |values| table.find(values)),
            (Lookup::Tagged(table), _) => find_integers(keys.as_primitive(), |values| table.find(values)),
            (Lookup::Filtered(bitmap, table), _) => {
                let (rows, present) = bitmap.pass(keys.as_primitive());
                let mut found = vec![NO_ROW; keys.len()];
                for (row, group) in rows.into_iter().zip(table.find(present.values())) {
                    found[row as usize] = group;
                }
                found
            }
            (Lookup::Hashed(table), Some(keys)) => {
                find_hashed(table, self.keys.as_primitive::<Int64Type>(), keys, |key| key as u8)
            }
            (Lookup::Hashed(table), None) => {
                let both_ends = |key: &[u8]| key.first().unwrap_or(&0) ^ key.last().unwrap_or(&0);
                find_hashed(table, self.keys.as_binary::<i32>(), keys.as_binary(), both_ends)
            }
            (Lookup::Narrowed(narrowing, index), _) => {
                let integers: ArrayRef = Arc::new(narrowing.apply(keys.as_binary()));
                index.find(&integers)
            }
            (Lookup::Sorted(groups), Some(keys)) => find_sorted(groups, self.keys.as_primitive::<Int64Type>(), keys),
            (Lookup::Sorted(groups), None) => find_sorted(groups, self.keys.as_binary::<i32>(), keys.as_binary()),
        }
    }
}

/// `find` is also given what stands in the place of a null.
fn find_integers(keys: &Int64Array, find: impl FnOnce(&[i64]) -> Vec<u32>) -> Vec<u32> {
    let mut found = find(keys.values());
    if let Some(nulls) = keys.nulls() {
        for row in (!nulls.inner()).set_indices() {
            found[row] = NO_ROW;
        }
    }
    found
}

/// Gives `work` the rows of each morsel, and the groups of those rows to fill in.
fn on_all_threads(
    group_of_row: &mut [u32],
    threads: usize,
    work: impl Fn(Range<usize>, &mut [u32]) + Sync,
) -> Result<()> {
    parallel::for_each(
        threads,
        group_of_row.chunks_mut(MORSEL_ROWS).enumerate(),
        |(morsel, groups)| {
            let start = morsel * MORSEL_ROWS;
            work(start..start + groups.len(), groups);
            Ok(())
        },
    )
}

fn of_integers(keys: &Int64Array, group_of_row: &mut [u32], threads: usize) -> Result<Lookup> {
    let range = KeyRange::of(keys);
    if let Some(table) = range.and_then(|range| DirectTable::for_keys(keys, range)) {
        on_all_threads(group_of_row, threads, |rows, groups| table.insert(keys, rows, groups))?;
        return Ok(Lookup::Direct(table));
    }
    let Some(table) = range.and_then(|range| ExactTagTable::for_keys(keys, range)) else {
        return hashed(keys, group_of_row, threads).map(Lookup::Hashed);
    };
    on_all_threads(group_of_row, threads, |rows, groups| table.insert(keys, rows, groups))?;
    Ok(match range.and_then(|range| KeyBitmap::of(keys, range)) {
        Some(bitmap) => Lookup::Filtered(bitmap, table),
        None => Lookup::Tagged(table),
    })
}

fn hashed<K: ArrayAccessor<Item: Eq + Hash> + Sync>(
    keys: K,
    group_of_row: &mut [u32],
    threads: usize,
) -> Result<HashTable> {
    let table = HashTable::with_capacity(keys.len());
    on_all_threads(group_of_row, threads, |rows, groups| {
        let mut tags = [0; STRIDE];
        for (start, groups) in rows.step_by(STRIDE).zip(groups.chunks_mut(STRIDE)) {
            let tags = table.tags(&keys, start..start + groups.len(), &mut tags);
            table.insert_rows(start, tags, keys.nulls(), groups, |row, other| {
                keys.value(row) == keys.value(other)
            });
        }
    })?;
    Ok(table)
}

/// `touch` reads enough of a key to bring all of it into the cache.
fn find_hashed<K: ArrayAccessor<Item: Copy + Eq + Hash>>(
    table: &HashTable,
    own: K,
    keys: K,
    touch: impl Fn(K::Item) -> u8,
) -> Vec<u32> {
    let mut found = vec![NO_ROW; keys.len()];
    let mut tags = [0; STRIDE];
    let mut hits = [0; STRIDE];
    let mut likely = Vec::<K::Item>::with_capacity(STRIDE);
    for (start, found) in (0..keys.len()).step_by(STRIDE).zip(found.chunks_mut(STRIDE)) {
        // First by the tag alone and then by the key, so that the waits for the keys overlap too.
        let tags = table.tags(&keys, start..start + found.len(), &mut tags);
        table.find_tags(tags, found);
        if let Some(nulls) = keys.nulls() {
            for (row, group) in (start..).zip(found.iter_mut()) {
                *group = select_unpredictable(nulls.is_valid(row), *group, NO_ROW);
            }
        }
        // Every position is written, and those without a hit are overwritten, which is quicker than a branch.
        let mut hit_count = 0;
        for (position, group) in found.iter().enumerate() {
            hits[hit_count] = position;
            hit_count += usize::from(*group != NO_ROW);
        }
        likely.extend(hits[..hit_count].iter().map(|hit| own.value(found[*hit] as usize)));
        black_box(likely.iter().fold(0, |touched, key| touched ^ touch(*key)));
        for (own_key, &hit) in likely.drain(..).zip(&hits) {
            let key = keys.value(start + hit);
            if own_key != key {
                found[hit] = table.find(tags[hit], |other| own.value(other as usize) == key);
            }
        }
    }
    found
}

/// The keys that are not null, in order, each with its row.
fn in_order<K: ArrayAccessor<Item: Ord>>(keys: &K) -> Vec<(K::Item, u32)> {
    let mut rows: Vec<_> = (0..keys.len())
        .filter(|row| keys.is_valid(*row))
        .map(|row| (keys.value(row), row as u32))
        .collect();
    rows.sort_unstable();
    rows
}

fn sorted<K: ArrayAccessor<Item: Ord>>(keys: K, group_of_row: &mut [u32]) -> Lookup {
    let mut groups = Vec::new();
    for equal in in_order(&keys).chunk_by(|(key, _), (next, _)| key == next) {
        let (_, first) = equal[0];
        groups.push(first);
        for (_, row) in equal {
            group_of_row[*row as usize] = first;
        }
    }
    Lookup::Sorted(groups)
}

fn find_sorted<K: ArrayAccessor<Item: Ord>>(mut groups: &[u32], own: K, keys: K) -> Vec<u32> {
    let mut found = vec![NO_ROW; keys.len()];
    for (key, row) in in_order(&keys) {
        groups = &groups[gallop(groups, |group| own.value(*group as usize) < key)..];
        if let Some(group) = groups.first().filter(|group| own.value(**group as usize) == key) {
            found[row as usize] = *group;
        }
    }
    found
}

/// As `partition_point`, in a time that grows with the answer and not with the list.
fn gallop<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while items.get(reach).is_some_and(&is_before) {
        reach *= 2;
    }
    items[..reach.min(items.len())].partition_point(is_before)
}

/// The rows of each group.
#[derive(Clone)]
pub struct Groups {
    row_count: usize,
    /// For each row, where the group that it names starts in `members`. Both are empty while no key repeats.
    starts: Vec<u32>,
    members: Vec<u32>,
}

impl Groups {
    /// The members of each group are in the order of their rows.
    pub fn new(group_of_row: &[u32]) -> Self {
        let row_count = group_of_row.len();
        if group_of_row.iter().zip(0..).all(|(group, row)| *group == row) {
            return Self {
                row_count,
                starts: Vec::new(),
                members: Vec::new(),
            };
        }
        // A counting sort: count each group, add the counts up to where each ends, and fill each from its end.
        let mut starts = vec![0; row_count + 1];
        for group in group_of_row {
            starts[*group as usize] += 1;
        }
        for group in 1..starts.len() {
            starts[group] += starts[group - 1];
        }
        let mut members = vec![0; row_count];
        for (row, group) in group_of_row.iter().enumerate().rev() {
            starts[*group as usize] -= 1;
            members[starts[*group as usize] as usize] = row as u32;
        }
        Self {
            row_count,
            starts,
            members,
        }
    }

    /// Whether each group has only the row that names it.
    pub fn are_single_rows(&self) -> bool {
        self.starts.is_empty()
    }

    /// The same groups, with their members listed even where each has only one.
    pub fn listed(self) -> Self {
        if !self.are_single_rows() {
            return self;
        }
        let count = self.row_count as u32;
        Self {
            starts: (0..=count).collect(),
            members: (0..count).collect(),
            ..self
        }
    }

    /// Where a group's rows are among the members. Nowhere for [`NO_ROW`].
    #[inline]
    pub fn range(&self, group: u32) -> Range<usize> {
        debug_assert!(!self.are_single_rows(), "the members are not listed");
        match self.starts.get(group as usize..) {
            Some([start, end, ..]) => *start as usize..*end as usize,
            _ => 0..0,
        }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts
            .windows(2)
            .map(|ends| ends[0] as usize..ends[1] as usize)
            .filter(|range| !range.is_empty())
    }

    pub fn members(&self) -> &[u32] {
        &self.members
    }

    /// Lets `reorder` change the order within each group that has several rows.
    pub fn reorder(&mut self, threads: usize, reorder: impl Fn(&mut [u32]) + Sync) -> Result<()> {
        let Self { starts, members, .. } = self;
        let mut rest = members.as_mut_slice();
        let mut groups = starts
            .windows(2)
            .filter_map(move |ends| rest.split_off_mut(..(ends[1] - ends[0]) as usize));
        let next_morsel = move || {
            let mut morsel = Vec::new();
            let mut rows = 0;
            while rows < MORSEL_ROWS
                && let Some(group) = groups.find(|group| group.len() > 1)
            {
                rows += group.len();
                morsel.push(group);
            }
            (rows > 0).then_some(morsel)
        };
        let most_morsels = self.row_count.div_ceil(MORSEL_ROWS);
        parallel::for_each(threads, std::iter::from_fn(next_morsel).take(most_morsels), |morsel| {
            morsel.into_iter().for_each(&reorder);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::array::BinaryArray;

    use super::*;

    #[test]
    fn every_kind_of_index_finds_the_rows_of_each_key_in_order() {
        let as_integers = |keys: &[Option<i64>]| Arc::new(Int64Array::from(keys.to_vec())) as ArrayRef;
        let as_bytes = |keys: &[Option<i64>]| {
            Arc::new(
                keys.iter()
                    .map(|key| key.map(i64::to_be_bytes))
                    .collect::<BinaryArray>(),
            ) as ArrayRef
        };
        let as_texts = |keys: &[Option<i64>]| {
            let texts = keys.iter().map(|key| key.map(|key| key.to_string()));
            Arc::new(texts.collect::<BinaryArray>()) as ArrayRef
        };
        let mut rng = fastrand::Rng::with_seed(1);
        for (rows, spread) in [
            (0, 1),
            (1, 1),
            (300, 1),
            (300, 7),
            (300, 100),
            (300, i64::MAX / 400),
            (2 * MORSEL_ROWS + 1, 1),
            (2 * MORSEL_ROWS, 1000),
        ] {
            let mut keys = |count| {
                Vec::from_iter(
                    (0..count).map(|_| (rng.u8(..9) > 0).then(|| rng.i64(-(rows as i64)..=rows as i64) * spread)),
                )
            };
            let built = keys(rows);
            let mut sought = keys(2 * STRIDE + 1);
            // Between two keys, with the low bits of one, and far outside them all.
            let near = |key: &i64| [key + 1, key ^ (1 << 32), i64::MIN, i64::MAX].map(Some);
            sought.extend(built.iter().flatten().take(50).flat_map(near));
            let mut expected = HashMap::<i64, Vec<u32>>::new();
            for (row, key) in (0..).zip(&built) {
                key.iter().for_each(|key| expected.entry(*key).or_default().push(row));
            }
            for (to_array, method) in [as_integers, as_bytes, as_texts]
                .into_iter()
                .flat_map(|to| [(to, Method::Hash), (to, Method::Merge)])
            {
                let (index, groups) = KeyIndex::new(to_array(&built), method, 3).unwrap();
                let groups = Groups::new(&groups).listed();
                for (key, group) in sought.iter().zip(index.find(&to_array(&sought))) {
                    let rows = key.and_then(|key| expected.get(&key)).map_or(&[][..], Vec::as_slice);
                    assert_eq!(&groups.members()[groups.range(group)], rows);
                }
            }
        }
    }

    #[test]
    fn galloping_finds_every_boundary() {
        for length in 0..20 {
            let items = Vec::from_iter(0..length);
            assert!((0..=length).all(|boundary| gallop(&items, |item| *item < boundary) == boundary));
        }
    }
}
