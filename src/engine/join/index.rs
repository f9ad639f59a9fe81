//! Finds the rows of the build side that have a key. A group of such rows is named by its first.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use foldhash::quality::RandomState;

use crate::formats::spans::NO_ROW;

/// Keys are hashed this many at a time, so that the waits for their slots overlap.
const STRIDE: usize = 512;

enum Lookup {
    /// There are no keys, so all rows are one group.
    All,
    /// Integers that lie close together: the group of each, from `least` on.
    Dense { least: i64, groups: Vec<u32> },
    /// Open addressing. A slot has part of the hash and the group, or is [`EMPTY`].
    Hashed { hasher: RandomState, slots: Vec<u64> },
    /// The groups in the order of their keys.
    Sorted(Vec<u32>),
}

const EMPTY: u64 = u64::MAX;

pub struct Index {
    keys: ArrayRef,
    lookup: Lookup,
    /// Where each group's rows start in `members`. Both are empty where no key repeats.
    starts: Vec<u32>,
    pub members: Vec<u32>,
}

fn present(keys: &impl Array) -> impl Iterator<Item = u32> + Clone {
    let nulls = keys.nulls().cloned();
    (0..keys.len() as u32).filter(move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row as usize)))
}

/// Calls `visit` with each row whose key is not null, and the key's hash, once its slot is on its way from memory.
fn each_hash<K: ArrayAccessor<Item: Hash>, S: AsRef<[u64]>>(
    keys: &K,
    hasher: &RandomState,
    slots: &mut S,
    mut visit: impl FnMut(&mut S, u32, u64),
) {
    let (mut rows, mut hashes) = (present(keys).peekable(), Vec::with_capacity(STRIDE));
    while rows.peek().is_some() {
        hashes.extend(rows.by_ref().take(STRIDE).map(|row| (row, hasher.hash_one(keys.value(row as usize)))));
        let table = slots.as_ref();
        black_box(hashes.iter().fold(0, |touched, (_, hash)| touched ^ table[*hash as usize & (table.len() - 1)]));
        hashes.drain(..).for_each(|(row, hash)| visit(slots, row, hash));
    }
}

/// The slot that holds a key, or else the empty one where it belongs.
#[inline]
fn slot_of(slots: &[u64], hash: u64, is_key: impl Fn(usize) -> bool) -> usize {
    let mut at = hash as usize & (slots.len() - 1);
    while slots[at] != EMPTY && !(slots[at] >> 32 == hash >> 32 && is_key(slots[at] as u32 as usize)) {
        at = (at + 1) & (slots.len() - 1);
    }
    at
}

fn sorted<K: ArrayAccessor<Item: Ord>>(keys: &K) -> Vec<(K::Item, u32)> {
    let mut rows: Vec<_> = present(keys).map(|row| (keys.value(row as usize), row)).collect();
    rows.sort_unstable();
    rows
}

/// `repeat` is told of each row whose key an earlier row has, and of that row.
fn build<K: ArrayAccessor<Item: Ord + Hash>>(keys: K, merge: bool, mut repeat: impl FnMut(u32, u32)) -> Lookup {
    if merge {
        let rows = sorted(&keys);
        let groups = rows
            .chunk_by(|a, b| a.0 == b.0)
            .inspect(|group| group[1..].iter().for_each(|(_, row)| repeat(*row, group[0].1)));
        return Lookup::Sorted(groups.map(|group| group[0].1).collect());
    }
    let size = (keys.len() * if keys.len() < 1 << 16 { 8 } else { 3 } / 2 + 1).next_power_of_two();
    let (hasher, mut slots) = (RandomState::default(), vec![EMPTY; size]);
    each_hash(&keys, &hasher, &mut slots, |slots, row, hash| {
        let at = slot_of(slots, hash, |other| keys.value(other) == keys.value(row as usize));
        match slots[at] {
            EMPTY => slots[at] = hash >> 32 << 32 | u64::from(row),
            taken => repeat(row, taken as u32),
        }
    });
    Lookup::Hashed { hasher, slots }
}

fn find<K: ArrayAccessor<Item: Ord + Hash>>(lookup: &Lookup, own: K, keys: K) -> Vec<u32> {
    let mut found = vec![NO_ROW; keys.len()];
    match lookup {
        Lookup::Hashed { hasher, slots } => {
            // First by the hash alone and then by the key, so that the waits for the keys overlap too.
            each_hash(&keys, hasher, &mut &slots[..], |slots, row, hash| {
                found[row as usize] = slots[slot_of(slots, hash, |_| true)] as u32
            });
            for (row, group) in found.iter_mut().enumerate().filter(|(_, group)| **group != NO_ROW) {
                let is_key = |other| own.value(other) == keys.value(row);
                if !is_key(*group as usize) {
                    *group = slots[slot_of(slots, hasher.hash_one(keys.value(row)), is_key)] as u32;
                }
            }
        }
        Lookup::Sorted(groups) => {
            let mut rest = &groups[..];
            for (key, row) in sorted(&keys) {
                let is_before = |group: &u32| own.value(*group as usize) < key;
                let reach = (0..).map(|n| 1 << n).find(|step| !rest.get(*step).is_some_and(is_before)).unwrap_or(0);
                rest = &rest[rest[..rest.len().min(reach)].partition_point(is_before)..];
                found[row as usize] =
                    rest.first().copied().filter(|group| own.value(*group as usize) == key).unwrap_or(NO_ROW);
            }
        }
        Lookup::All | Lookup::Dense { .. } => unreachable!("these need no comparing"),
    }
    found
}

impl Index {
    /// Where `merge` is set, keys are sorted and later merged with those that are looked for.
    pub fn new(keys: ArrayRef, merge: bool) -> Self {
        let (rows, mut firsts) = (keys.len(), Vec::new());
        let mut repeat = |row: u32, first: u32| {
            if firsts.is_empty() {
                firsts.extend(0..rows as u32);
            }
            firsts[row as usize] = first;
        };
        let lookup = if let Some(numbers) = keys.as_primitive_opt::<Int64Type>() {
            let (least, most) = arrow::compute::min(numbers).zip(arrow::compute::max(numbers)).unwrap_or_default();
            if !merge && most.abs_diff(least) < rows as u64 * 4 + 1024 {
                let mut groups = vec![NO_ROW; most.abs_diff(least) as usize + 1];
                for row in present(numbers) {
                    match &mut groups[(numbers.value(row as usize) - least) as usize] {
                        free @ &mut NO_ROW => *free = row,
                        first => repeat(row, *first),
                    }
                }
                Lookup::Dense { least, groups }
            } else {
                build(numbers, merge, repeat)
            }
        } else if let Some(bytes) = keys.as_binary_opt::<i32>() {
            build(bytes, merge, repeat)
        } else {
            (0..rows as u32).for_each(|row| repeat(row, 0));
            Lookup::All
        };
        let (mut starts, mut members) =
            (vec![0; firsts.len() + usize::from(!firsts.is_empty())], vec![0; firsts.len()]);
        firsts.iter().for_each(|first| starts[*first as usize] += 1);
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        for (row, first) in firsts.iter().enumerate().rev() {
            starts[*first as usize] -= 1;
            members[starts[*first as usize] as usize] = row as u32;
        }
        Self { keys, lookup, starts, members }
    }

    pub fn is_unique(&self) -> bool {
        self.starts.is_empty()
    }

    /// Lists the members of every group, even where each has just one.
    pub fn list_members(&mut self) {
        if self.is_unique() {
            (self.starts, self.members) =
                ((0..=self.keys.len() as u32).collect(), (0..self.keys.len() as u32).collect());
        }
    }

    /// Where a group's rows are in `members`.
    pub fn range(&self, group: u32) -> std::ops::Range<usize> {
        self.starts
            .get(group as usize..)
            .and_then(<[u32]>::first_chunk)
            .map_or(0..0, |[start, end]| *start as usize..*end as usize)
    }

    pub fn each_group(&mut self, mut visit: impl FnMut(&mut [u32])) {
        self.starts
            .windows(2)
            .filter(|ends| ends[1] > ends[0] + 1)
            .for_each(|ends| visit(&mut self.members[ends[0] as usize..ends[1] as usize]));
    }

    /// The group of each key, or [`NO_ROW`].
    pub fn find(&self, keys: &ArrayRef) -> Vec<u32> {
        match (&self.lookup, keys.as_primitive_opt::<Int64Type>()) {
            _ if self.keys.is_empty() => vec![NO_ROW; keys.len()],
            (Lookup::All, _) => vec![0; keys.len()],
            (Lookup::Dense { least, groups }, Some(numbers)) => {
                let group = |key: &i64| groups.get(key.wrapping_sub(*least) as usize).copied().unwrap_or(NO_ROW);
                let mut found: Vec<_> = numbers.values().iter().map(group).collect();
                numbers
                    .nulls()
                    .into_iter()
                    .flatten()
                    .zip(&mut found)
                    .filter(|(valid, _)| !valid)
                    .for_each(|(_, group)| *group = NO_ROW);
                found
            }
            (lookup, Some(numbers)) => find(lookup, self.keys.as_primitive::<Int64Type>(), numbers),
            (lookup, None) => find(lookup, self.keys.as_binary::<i32>(), keys.as_binary::<i32>()),
        }
    }
}
