//! The least and the greatest of some integer keys, by which a table or a filter is chosen for them.

use arrow::array::{Array, Int64Array};

use crate::runtime::cpu;

#[derive(Clone, Copy)]
pub struct KeyRange {
    pub least: i64,
    pub greatest: i64,
}

impl KeyRange {
    /// Nothing where all keys are null.
    pub fn of(keys: &Int64Array) -> Option<Self> {
        if keys.null_count() > 0 {
            let (least, greatest) = arrow::compute::min(keys).zip(arrow::compute::max(keys))?;
            return Some(Self { least, greatest });
        }
        let values: &[i64] = keys.values();
        let first = *values.first()?;
        let mut range = Self {
            least: first,
            greatest: first,
        };
        cpu::dispatch(
            &mut range,
            #[inline(always)]
            |range| {
                for value in values {
                    range.least = range.least.min(*value);
                    range.greatest = range.greatest.max(*value);
                }
            },
        );
        Some(range)
    }

    /// How far its ends are apart.
    pub fn span(self) -> u64 {
        self.greatest.abs_diff(self.least)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::weighted;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn its_ends_are_those_of_the_keys_that_are_not_null(keys in vec(weighted(0.98, any::<i64>()), 0..70)) {
            let present = keys.iter().flatten().copied();
            let range = KeyRange::of(&Int64Array::from(keys.clone()));
            prop_assert_eq!(range.map(|range| (range.least, range.greatest)), present.clone().min().zip(present.max()));
        }
    }
}
