//! Numbers some integers from 0, in their order, with a bit for each integer from the least to the greatest.

use std::hint::select_unpredictable;

use arrow::array::Int64Array;

use crate::runtime::cpu;

const WORD_BITS: u64 = u32::BITS as u64;

#[derive(Clone, Copy, Default)]
struct Word {
    bits: u32,
    /// The count of the keys in all earlier words.
    earlier: u32,
}

pub struct KeyRanks {
    least: i64,
    words: Vec<Word>,
    count: u32,
}

impl KeyRanks {
    /// No key is less than `least`, nor more than `span` above it.
    pub fn new(keys: &Int64Array, least: i64, span: u64) -> Self {
        let mut words = vec![Word::default(); (span / WORD_BITS + 1) as usize];
        for bit in keys.iter().flatten().map(|key| key.abs_diff(least)) {
            words[(bit / WORD_BITS) as usize].bits |= 1 << (bit % WORD_BITS);
        }
        let mut count = 0;
        cpu::dispatch(
            words.as_mut_slice(),
            #[inline(always)]
            |words| {
                for word in words {
                    word.earlier = count;
                    count += word.bits.count_ones();
                }
            },
        );
        Self { least, words, count }
    }

    /// Of the distinct keys.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// How many keys are less than a key. It is [`Self::count`] for any other value.
    #[inline]
    pub fn rank(&self, value: i64) -> u32 {
        let bit = value.wrapping_sub(self.least) as u64;
        let word = self.words.get((bit / WORD_BITS) as usize).copied().unwrap_or_default();
        let own = 1_u32 << (bit % WORD_BITS);
        let rank = word.earlier + (word.bits & (own - 1)).count_ones();
        select_unpredictable(word.bits & own != 0, rank, self.count)
    }

    /// The [`Self::rank`] of each value.
    pub fn ranks(&self, values: &[i64]) -> Vec<u32> {
        let mut ranks = vec![0_u32; values.len()];
        cpu::dispatch(
            ranks.as_mut_slice(),
            #[inline(always)]
            |ranks| {
                for (rank, value) in ranks.iter_mut().zip(values) {
                    *rank = self.rank(*value);
                }
            },
        );
        ranks
    }
}
