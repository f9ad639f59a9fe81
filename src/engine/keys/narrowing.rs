//! Makes one integer of keys that are a few words of 64 bits, where the ranges of those words allow it.
//!
//! The ranges are those of the keys themselves, since a type says too little: all integers of a CSV file have 64 bits.

use arrow::array::{Array, BinaryArray, Int64Array, NullBufferBuilder};

const WORD_BYTES: usize = size_of::<i64>();
const MOST_WORDS: usize = 8;

/// Each word is a digit of the integer.
pub struct Narrowing(Vec<Digit>);

struct Digit {
    least: i64,
    /// The count of integers from there to the greatest.
    base: u64,
}

fn words(key: &[u8]) -> impl Iterator<Item = i64> {
    key.as_chunks::<WORD_BYTES>()
        .0
        .iter()
        .map(|word| i64::from_le_bytes(*word))
}

impl Narrowing {
    /// Nothing unless all keys have one length, and 64 bits can number all that lie within their ranges.
    pub fn of(keys: &BinaryArray) -> Option<Self> {
        let width = keys.iter().flatten().next()?.len();
        if !width.is_multiple_of(WORD_BYTES) || width > MOST_WORDS * WORD_BYTES {
            return None;
        }
        let mut ranges = vec![(i64::MAX, i64::MIN); width / WORD_BYTES];
        for key in keys.iter().flatten() {
            if key.len() != width {
                return None;
            }
            for ((least, greatest), word) in ranges.iter_mut().zip(words(key)) {
                *least = word.min(*least);
                *greatest = word.max(*greatest);
            }
        }
        let mut digits = Vec::new();
        let mut count = 1_u64;
        for (least, greatest) in ranges {
            let base = greatest.abs_diff(least).checked_add(1)?;
            count = count.checked_mul(base)?;
            digits.push(Digit { least, base });
        }
        Some(Self(digits))
    }

    /// A key that lies outside the ranges becomes null.
    pub fn apply(&self, keys: &BinaryArray) -> Int64Array {
        let mut numbers = Vec::with_capacity(keys.len());
        let mut nulls = NullBufferBuilder::new(keys.len());
        for key in keys.iter() {
            let number = key.and_then(|key| self.number(key));
            numbers.push(number.unwrap_or(0).cast_signed());
            nulls.append(number.is_some());
        }
        Int64Array::new(numbers.into(), nulls.finish())
    }

    #[inline]
    fn number(&self, key: &[u8]) -> Option<u64> {
        if key.len() != self.0.len() * WORD_BYTES {
            return None;
        }
        self.0.iter().zip(words(key)).try_fold(0_u64, |number, (digit, word)| {
            let distance = word.wrapping_sub(digit.least).cast_unsigned();
            (distance < digit.base).then(|| number * digit.base + distance)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;

    fn word() -> impl Strategy<Value = i64> {
        prop_oneof![20 => -3_i64..3, 2 => Just(1_i64 << 31), 1 => Just(i64::MIN), 1 => Just(i64::MAX)]
    }

    fn keys(rows: &[Option<Vec<i64>>]) -> BinaryArray {
        let bytes = |words: &Vec<i64>| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        rows.iter().map(|words| words.as_ref().map(bytes)).collect()
    }

    proptest! {
        #[test]
        fn a_key_has_the_number_of_a_built_one_just_where_it_is_that(
            built in vec(of(vec(word(), 2)), 0..12),
            sought in vec(of(vec(word(), 1..4)), 0..40),
        ) {
            if let Some(narrowing) = Narrowing::of(&keys(&built)) {
                let all = [built.clone(), sought].concat();
                let numbers = Vec::from_iter(narrowing.apply(&keys(&all)).iter());
                for (key, number) in built.iter().zip(&numbers).filter(|(key, _)| key.is_some()) {
                    prop_assert!(number.is_some());
                    for (other, other_number) in all.iter().zip(&numbers) {
                        prop_assert_eq!(number == other_number, key == other);
                    }
                }
            }
        }
    }

    #[test]
    fn two_close_integers_become_close_numbers() {
        let keys = keys(&[Some(vec![1 << 40, -1]), Some(vec![(1 << 40) + 1, 1])]);
        assert_eq!(Narrowing::of(&keys).unwrap().apply(&keys), Int64Array::from(vec![0, 5]));
    }
}
