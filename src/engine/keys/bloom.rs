//! A blocked Bloom filter of integers. All bits of a key are in one word, so a test reads memory once. The crates
//! with such filters hash bytes and spread a key over a cache line, which takes as long as the join's own lookup.

use std::hash::BuildHasher;

use arrow::array::Int64Array;
use foldhash::quality::FixedState;

/// With 16 bits or more for each key, about one in 200 of the other values passes, or fewer.
const KEYS_PER_WORD: usize = 4;

pub struct BloomFilter {
    /// Their count is a power of two.
    words: Vec<u64>,
}

fn word_count(keys: usize) -> usize {
    keys.div_ceil(KEYS_PER_WORD).next_power_of_two()
}

/// The word of a key among `words`, and its four bits there.
#[inline]
fn place(key: i64, words: usize) -> (usize, u64) {
    let hash = FixedState::with_seed(0).hash_one(key);
    let bit = |shift: u32| 1_u64 << ((hash >> shift) % 64);
    ((hash >> 24) as usize & (words - 1), bit(0) | bit(6) | bit(12) | bit(18))
}

impl BloomFilter {
    pub fn bytes(keys: usize) -> usize {
        word_count(keys) * size_of::<u64>()
    }

    pub fn of(keys: &Int64Array) -> Self {
        let mut words = vec![0; word_count(keys.len())];
        for key in keys.iter().flatten() {
            let (word, bits) = place(key, words.len());
            words[word] |= bits;
        }
        Self { words }
    }

    #[inline]
    pub fn may_contain(&self, value: i64) -> bool {
        let (word, bits) = place(value, self.words.len());
        self.words[word] & bits == bits
    }
}
