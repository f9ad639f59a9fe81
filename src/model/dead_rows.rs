//! The rows of a segment's file that writes by key have replaced or deleted: its deletion vector.
//!
//! A *stored* position counts all rows of the file, and a *live* position those that are not dead. Both count from 0.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const WORD_ROWS: u64 = u64::BITS as u64;
/// In the stored form: a word's bits follow in full. A smaller code is the one bit that it has.
const WHOLE_WORD: u8 = 64;

/// 64 rows, of which one or more are dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Word {
    /// The stored position of its first row.
    start: u64,
    bits: u64,
    dead_before: u64,
}

/// A set of stored positions. It is cheap to clone, and takes at most three bits for each row of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeadRows(Arc<[Word]>);

fn set_bits(mut bits: u64) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| u64::from(bits.trailing_zeros()))?;
        bits &= bits - 1;
        Some(lowest)
    })
}

fn positions(words: &[Word]) -> impl Iterator<Item = u64> {
    (words.iter()).flat_map(|word| set_bits(word.bits).map(move |bit| word.start + bit))
}

impl DeadRows {
    /// Each word is its start and its bits, in their order.
    fn of_words(words: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut count = 0;
        let counted = words.into_iter().map(|(start, bits)| {
            let dead_before = count;
            count += u64::from(bits.count_ones());
            Word {
                start,
                bits,
                dead_before,
            }
        });
        Self(counted.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u64 {
        (self.0.last()).map_or(0, |word| word.dead_before + u64::from(word.bits.count_ones()))
    }

    /// In their order.
    pub fn iter(&self) -> impl Iterator<Item = u64> {
        positions(&self.0)
    }

    /// The words from the one that would have this stored position on.
    fn words_from(&self, stored: u64) -> &[Word] {
        &self.0[self.0.partition_point(|word| word.start + WORD_ROWS <= stored)..]
    }

    pub fn contains(&self, stored: u64) -> bool {
        let word = self.words_from(stored).first();
        word.is_some_and(|word| word.start <= stored && (word.bits >> (stored - word.start)) & 1 == 1)
    }

    /// The count of live rows before this stored position, which for a live row is its live position.
    pub fn live_position(&self, stored: u64) -> u64 {
        let dead = self.words_from(stored).first().map_or(self.len(), |word| {
            let earlier = word.bits & ((1 << stored.saturating_sub(word.start)) - 1);
            word.dead_before + u64::from(earlier.count_ones())
        });
        stored - dead
    }

    pub fn stored_position(&self, live: u64) -> u64 {
        let begun = self.0.partition_point(|word| word.start - word.dead_before <= live);
        let Some(word) = self.0[..begun].last() else {
            return live;
        };
        let skip = |stored: u64, bit: u64| stored + u64::from(word.start + bit <= stored);
        set_bits(word.bits).fold(live + word.dead_before, skip)
    }

    /// Those among these stored positions, in their order.
    pub fn within(&self, stored: Range<u64>) -> impl Iterator<Item = u64> {
        let Range { start, end } = stored;
        let later = positions(self.words_from(start)).skip_while(move |row| *row < start);
        later.take_while(move |row| *row < end)
    }

    /// The live rows among these stored ones, counted from the first of those. Nothing where all are live.
    pub fn live_among(&self, stored: Range<u64>) -> Option<Vec<u32>> {
        let mut dead = self.within(stored.clone()).peekable();
        dead.peek()?;
        let start = stored.start;
        let live = stored.filter(|row| dead.next_if_eq(row).is_none());
        Some(live.map(|row| (row - start) as u32).collect())
    }

    /// What it costs to store and to change it grows with this, and not with its rows.
    pub fn words(&self) -> usize {
        self.0.len()
    }

    pub fn with(&self, more: impl IntoIterator<Item = u64>) -> Self {
        let mut builder = DeadRowsBuilder(self.0.iter().map(|word| (word.start, word.bits)).collect());
        builder.add(more);
        builder.finish()
    }
}

impl FromIterator<u64> for DeadRows {
    fn from_iter<I: IntoIterator<Item = u64>>(positions: I) -> Self {
        Self::default().with(positions)
    }
}

/// Takes positions in any order. They may repeat.
#[derive(Default)]
pub struct DeadRowsBuilder(BTreeMap<u64, u64>);

impl DeadRowsBuilder {
    pub fn add(&mut self, positions: impl IntoIterator<Item = u64>) {
        let mut positions = positions.into_iter().peekable();
        while let Some(first) = positions.peek() {
            let start = first - first % WORD_ROWS;
            let bits = self.0.entry(start).or_default();
            while let Some(position) = positions.next_if(|position| (start..start + WORD_ROWS).contains(position)) {
                *bits |= 1 << (position - start);
            }
        }
    }

    pub fn finish(self) -> DeadRows {
        DeadRows::of_words(self.0)
    }
}

/// Base64 of the words. Each has the count of empty words before it as LEB128, and then a code for its bits.
impl Serialize for DeadRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        let mut next = 0;
        for word in self.0.iter() {
            let mut gap = (word.start - next) / WORD_ROWS;
            while gap >= 0x80 {
                bytes.push(gap as u8 | 0x80);
                gap >>= 7;
            }
            bytes.push(gap as u8);
            if word.bits.is_power_of_two() {
                bytes.push(word.bits.trailing_zeros() as u8);
            } else {
                bytes.push(WHOLE_WORD);
                bytes.extend(word.bits.to_le_bytes());
            }
            next = word.start + WORD_ROWS;
        }
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

fn decode(mut bytes: &[u8]) -> Option<DeadRows> {
    let mut words = Vec::new();
    let mut next = 0u64;
    while !bytes.is_empty() {
        let (gap, rest) = bytes.split_at(bytes.iter().take(8).position(|byte| *byte < 0x80)? + 1);
        let gap = gap.iter().rfold(0u64, |gap, byte| (gap << 7) | u64::from(byte & 0x7f));
        let (bits, rest) = match rest.split_first()? {
            (&WHOLE_WORD, rest) => {
                let (bits, rest) = rest.split_first_chunk::<8>()?;
                (u64::from_le_bytes(*bits), rest)
            }
            (bit, rest) => (1u64.checked_shl((*bit).into())?, rest),
        };
        next = next.checked_add((gap + 1) * WORD_ROWS)?;
        words.push((next - WORD_ROWS, bits));
        bytes = rest;
    }
    Some(DeadRows::of_words(words))
}

impl<'de> Deserialize<'de> for DeadRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).ok();
        let dead = bytes.and_then(|bytes| decode(&bytes));
        dead.ok_or_else(|| de::Error::custom("a list of dead rows cannot be read"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_agree_with_a_plain_list_also_once_stored() {
        let mut random = fastrand::Rng::with_seed(1);
        for (rows, one_in) in [(0, 1), (130, 1), (700, 2), (700, 40), (60_000, 15_000)] {
            let (dead, live): (Vec<u64>, Vec<u64>) = (0..rows).partition(|_| random.u32(..one_in) == 0);
            let text = serde_json::to_string(&DeadRows::from_iter(dead.iter().rev().copied())).unwrap();
            let set: DeadRows = serde_json::from_str(&text).unwrap();
            assert_eq!(Vec::from_iter(set.iter()), dead);
            assert_eq!(set.len(), dead.len() as u64);
            assert!(dead.iter().all(|stored| set.contains(*stored)));
            for (position, stored) in (0..).zip(&live) {
                assert!(!set.contains(*stored));
                assert_eq!(set.live_position(*stored), position);
                assert_eq!(set.stored_position(position), *stored);
            }
            for start in (0..rows).step_by(100) {
                let end = rows.min(start + 100);
                let expected = (start..end).filter(|row| dead.binary_search(row).is_err());
                let all = || (0..(end - start) as u32).collect();
                assert_eq!(
                    set.live_among(start..end).unwrap_or_else(all),
                    Vec::from_iter(expected.map(|row| (row - start) as u32))
                );
            }
        }
    }
}
