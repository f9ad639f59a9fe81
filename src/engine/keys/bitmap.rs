//! A bit for each integer from the least key to the greatest, which says whether it is a key.

use arrow::array::{Array, Int64Array};

use super::range::KeyRange;

/// It then stays in the processor's cache.
const MOST_BITS: u64 = 1 << 23;
const MOST_BITS_PER_KEY: u64 = 1024;

pub struct KeyBitmap {
    least: i64,
    words: Vec<u64>,
}

impl KeyBitmap {
    /// Nothing where the keys lie too far apart.
    pub fn of(keys: &Int64Array, range: KeyRange) -> Option<Self> {
        let (least, span) = (range.least, range.span());
        (span < MOST_BITS.min(keys.len() as u64 * MOST_BITS_PER_KEY)).then(|| {
            let mut words = vec![0; (span / 64 + 1) as usize];
            for bit in keys.iter().flatten().map(|key| key.abs_diff(least)) {
                words[(bit / 64) as usize] |= 1 << (bit % 64);
            }
            Self { least, words }
        })
    }

    /// The most memory that one of so many keys takes.
    pub fn most_bytes(keys: usize) -> usize {
        (MOST_BITS.min(keys as u64 * MOST_BITS_PER_KEY) / 8) as usize
    }

    #[inline]
    pub fn contains(&self, value: i64) -> bool {
        let bit = value.wrapping_sub(self.least) as u64;
        self.words.get((bit / 64) as usize).unwrap_or(&0) >> (bit % 64) & 1 == 1
    }

    /// The rows whose value is a key, and those values.
    pub fn pass(&self, values: &Int64Array) -> (Vec<u32>, Int64Array) {
        // Every row is written, and those that do not pass are overwritten, which is quicker than a branch.
        let mut rows = vec![0; values.len()];
        let mut count = 0;
        for (row, value) in (0..).zip(values.values()) {
            rows[count] = row;
            count += usize::from(self.contains(*value));
        }
        rows.truncate(count);
        rows.retain(|row| values.is_valid(*row as usize));
        let passed = Int64Array::from_iter_values(rows.iter().map(|row| values.value(*row as usize)));
        (rows, passed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn just_the_keys_pass(
            base in prop_oneof![Just(i64::MIN), Just(-100), Just(i64::MAX - 200)],
            keys in vec(of(0_i64..200), 0..40),
            values in vec(of(-100_i64..300), 0..80),
        ) {
            let placed = |offsets: &[Option<i64>]| Int64Array::from_iter(offsets.iter().map(|offset| Some(base.wrapping_add((*offset)?))));
            let expected = Vec::from_iter((0..).zip(&values).filter(|(_, value)| value.is_some() && keys.contains(value)).map(|(row, _)| row));
            let built = placed(&keys);
            let bitmap = KeyRange::of(&built).and_then(|range| KeyBitmap::of(&built, range));
            let passed = bitmap.map(|bitmap| bitmap.pass(&placed(&values)).0);
            prop_assert_eq!(passed.unwrap_or_default(), expected);
        }
    }
}
