//! The rows that a job needs of a file which it alone reads. A reader may give more: only Parquet can skip any.

use std::ops::RangeInclusive;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub enum WantedRows {
    #[default]
    All,
    /// None yet. The file is read again once its columns are known, unless this read has given all rows anyway.
    Later,
    /// Those that are in all of these ranges.
    Within(Vec<ColumnRange>),
}

/// Null is in no range.
#[derive(Clone, Debug)]
pub struct ColumnRange {
    pub column: String,
    /// In the units in which the column is stored, such as days.
    pub range: RangeInclusive<i64>,
    /// Where only some values of the range are wanted.
    pub keys: Option<Arc<KeyFilter>>,
}

impl ColumnRange {
    #[inline]
    pub fn may_contain(&self, value: i64) -> bool {
        // Without branches, since the rows of a file pass in no pattern.
        let is_within = (*self.range.start() <= value) & (value <= *self.range.end());
        is_within & self.keys.as_ref().is_none_or(|keys| keys.may_contain(value))
    }
}

/// A Bloom filter whose one hash is an integer's lowest bits, so it is exact for keys that lie close together.
#[derive(Debug)]
pub struct KeyFilter {
    /// Their count is a power of two.
    words: Vec<u64>,
}

impl KeyFilter {
    /// It then stays in the processor's cache.
    const MOST_WORDS: u64 = 1 << 16;
    const LEAST_WORDS: u64 = 1 << 10;
    /// One in a thousand other values then passes, so that a reader can pass over long runs of rows.
    const WORDS_PER_KEY: u64 = 16;

    pub fn with_capacity(keys: u64) -> Self {
        let words = keys.saturating_mul(Self::WORDS_PER_KEY);
        Self {
            words: vec![0; words.clamp(Self::LEAST_WORDS, Self::MOST_WORDS).next_power_of_two() as usize],
        }
    }

    /// The position of its word, and its bit there.
    #[inline]
    fn place(&self, key: i64) -> (usize, u64) {
        ((key >> 6) as usize & (self.words.len() - 1), 1 << (key & 63))
    }

    pub fn insert(&mut self, key: i64) {
        let (word, bit) = self.place(key);
        self.words[word] |= bit;
    }

    #[inline]
    fn may_contain(&self, key: i64) -> bool {
        let (word, bit) = self.place(key);
        self.words[word] & bit != 0
    }
}
