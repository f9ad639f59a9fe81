//! A test of integers, dates, times or decimals, on the integers that they are stored as. It is of a range, or of the
//! keys that a join has built. Keys of text are tested by their hashes.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};
use foldhash::fast::FixedState;
use parking_lot::Mutex;

use super::bitmap::KeyBitmap;
use super::bloom::BloomFilter;
use super::normalize::normalized;
use super::range::KeyRange;
use crate::formats::selection::test_values;
use crate::formats::value::parse::cast;
use crate::model::Result;
use crate::runtime::cpu;

/// A Bloom filter of more keys is too far from the processor's cache to be quicker than the join.
const MOST_BLOOM_KEYS: usize = 1 << 22;
/// Up to so many keys are also kept in order, since whole blocks may lie between them.
const MOST_SORTED_KEYS: usize = 4096;

pub struct KeyFilter {
    /// It may be empty.
    range: RangeInclusive<i64>,
    members: Members,
    sorted: Option<Vec<i64>>,
}

/// Which values of the range pass.
enum Members {
    All,
    Bitmap(KeyBitmap),
    Bloom(BloomFilter),
}

/// Where a join leaves a filter of its build side's keys for the scans below it, while its other side runs.
/// A sort with a limit leaves one of the values that may still be within that.
pub struct RuntimeFilter {
    /// What messages call the build side.
    pub source: String,
    /// Whether it may be set, and set again, while the scans run.
    pub tightens: bool,
    /// Nulls pass it, since they sort before all values.
    pub keeps_nulls: bool,
    keys: Mutex<Option<Arc<KeyFilter>>>,
}

impl RuntimeFilter {
    pub fn new(source: String) -> Self {
        Self {
            source,
            tightens: false,
            keeps_nulls: false,
            keys: Mutex::default(),
        }
    }

    pub fn of_limit(nulls_first: bool) -> Self {
        Self {
            tightens: true,
            keeps_nulls: nulls_first,
            ..Self::new("order_by".to_owned())
        }
    }

    pub fn set(&self, keys: Option<KeyFilter>) {
        *self.keys.lock() = keys.map(Arc::new);
    }

    pub fn get(&self) -> Option<Arc<KeyFilter>> {
        self.keys.lock().clone()
    }
}

/// Text has the hash of its canonical form, which is what a join's key of bytes holds.
fn hashes(array: &ArrayRef) -> Int64Array {
    let hash = |bytes: &[u8]| FixedState::with_seed(0).hash_one(bytes).cast_signed();
    let Some(texts) = array.as_string_opt::<i32>() else {
        return Int64Array::from_unary(array.as_binary::<i32>(), hash);
    };
    Int64Array::from_unary(texts, |text: &str| match text.is_ascii() {
        true => hash(text.as_bytes()),
        false => hash(normalized(text, &[]).unwrap_or_default().as_bytes()),
    })
}

/// A decimal that does not fit becomes the nearest that does.
fn integers(array: &ArrayRef) -> Result<Int64Array> {
    let nearest = |units: i128| units.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    Ok(match array.data_type() {
        DataType::Int32 => array.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from),
        DataType::Date32 => array.as_primitive::<Date32Type>().unary::<_, Int64Type>(i64::from),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(nearest),
        DataType::Utf8 | DataType::Binary => hashes(array),
        _ => cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

/// For a test that reads memory. It goes a byte at a time, so that the loop is unrolled.
fn test_each(values: &[i64], passes: impl Fn(i64) -> bool) -> BooleanBuffer {
    let with_bit = |byte: u8, value: &i64| (byte << 1) | u8::from(passes(*value));
    let (groups, rest) = values.as_chunks::<8>();
    let mut bytes = vec![0_u8; groups.len() + 1];
    cpu::dispatch(
        bytes.as_mut_slice(),
        #[inline(always)]
        |bytes| {
            for (byte, group) in bytes.iter_mut().zip(groups) {
                let mut bits = 0;
                for value in group.iter().rev() {
                    bits = with_bit(bits, value);
                }
                *byte = bits;
            }
        },
    );
    bytes[groups.len()] = rest.iter().rfold(0, with_bit);
    BooleanBuffer::new(Buffer::from_vec(bytes), 0, values.len())
}

impl KeyFilter {
    /// Just the values in `range` pass.
    pub fn within(range: RangeInclusive<i64>) -> Self {
        Self {
            range,
            members: Members::All,
            sorted: None,
        }
    }

    /// The values pass that do not sort after the one in `worst`. Nothing where that is null.
    pub fn up_to(worst: &ArrayRef, is_descending: bool) -> Result<Option<Self>> {
        let range = |worst| {
            if is_descending {
                worst..=i64::MAX
            } else {
                i64::MIN..=worst
            }
        };
        Ok(integers(worst)?.iter().flatten().next().map(range).map(Self::within))
    }

    /// Every key passes, and some other values may.
    pub fn of(keys: &ArrayRef) -> Result<Self> {
        let keys = integers(keys)?;
        let range = KeyRange::of(&keys);
        let (least, greatest) = range.map_or((i64::MAX, i64::MIN), |range| (range.least, range.greatest));
        let members = match range.and_then(|range| KeyBitmap::of(&keys, range)) {
            Some(bitmap) => Members::Bitmap(bitmap),
            None if keys.len() <= MOST_BLOOM_KEYS => Members::Bloom(BloomFilter::of(&keys)),
            None => Members::All,
        };
        let sorted = (keys.len() <= MOST_SORTED_KEYS).then(|| {
            let mut sorted = Vec::from_iter(keys.iter().flatten());
            sorted.sort_unstable();
            sorted
        });
        Ok(Self {
            range: least..=greatest,
            members,
            sorted,
        })
    }

    /// The most memory that one of so many keys takes.
    pub fn most_bytes(keys: usize) -> usize {
        let of_members = KeyBitmap::most_bytes(keys).max(BloomFilter::bytes(keys.min(MOST_BLOOM_KEYS)));
        of_members + MOST_SORTED_KEYS * size_of::<i64>()
    }

    /// It is false only where no value in `bounds` is a key, or in the range.
    pub fn may_match(&self, bounds: &RangeInclusive<i64>) -> bool {
        let least = *self.range.start().max(bounds.start());
        let greatest = *self.range.end().min(bounds.end());
        let has_one = |sorted: &Vec<i64>| {
            let next = sorted.get(sorted.partition_point(|key| *key < least));
            next.is_some_and(|key| *key <= greatest)
        };
        least <= greatest && self.sorted.as_ref().is_none_or(has_one)
    }

    /// Whether each value passes. It is null where the value is.
    pub fn test(&self, values: &ArrayRef) -> Result<BooleanArray> {
        let values = integers(values)?;
        Ok(BooleanArray::new(
            self.test_integers(values.values()),
            values.nulls().cloned(),
        ))
    }

    /// As [`Self::test`], of the integers that the values are stored as.
    pub fn test_integers(&self, values: &[i64]) -> BooleanBuffer {
        let least = *self.range.start();
        let span = self.range.end().abs_diff(least);
        match &self.members {
            _ if self.range.is_empty() => BooleanBuffer::new_unset(values.len()),
            // One comparison, and so no branch.
            Members::All => test_values(values, move |value| value.wrapping_sub(least) as u64 <= span),
            Members::Bitmap(bitmap) => test_each(values, |value| bitmap.contains(value)),
            Members::Bloom(bloom) => test_each(values, |value| bloom.may_contain(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BinaryArray, StringArray};
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;

    fn array(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
        Arc::new(Int64Array::from_iter(values))
    }

    proptest! {
        #[test]
        fn just_the_values_in_a_range_pass(values in vec(of(-9_i64..9), 0..200), least in -9_i64..9, most in -9_i64..9) {
            let passes = KeyFilter::within(least..=most).test(&array(values.clone())).unwrap();
            let expected = values.iter().map(|value| value.map(|value| (least..=most).contains(&value)));
            prop_assert_eq!(Vec::from_iter(passes.iter()), Vec::from_iter(expected));
        }

        #[test]
        fn every_key_passes(bits in vec(of(any::<i64>()), 0..60), shift in 0..64) {
            let keys = array(bits.iter().map(|bits| bits.map(|bits| bits >> shift)));
            let passes = KeyFilter::of(&keys).unwrap().test(&keys).unwrap();
            prop_assert_eq!(passes.true_count(), keys.len() - keys.null_count());
        }
    }

    #[test]
    fn text_passes_in_any_form_of_a_key_and_other_text_does_not() {
        let keys: ArrayRef = Arc::new(BinaryArray::from_iter_values(["caf\u{e9}", "", "tea"]));
        let filter = KeyFilter::of(&keys).unwrap();
        let passing = |texts: StringArray| filter.test(&(Arc::new(texts) as ArrayRef)).unwrap().true_count();
        assert_eq!(passing(vec!["cafe\u{301}", "caf\u{e9}", "", "tea"].into()), 4);
        assert!(
            passing(StringArray::from_iter_values(
                (0..1_000).map(|number| number.to_string())
            )) < 50
        );
    }

    #[test]
    fn few_other_values_pass_however_far_apart_the_keys_are() {
        for step in [2, 5_000, 1 << 40] {
            let filter = KeyFilter::of(&array((0..4_096).map(|key| Some(key * step)))).unwrap();
            let others = array((0..4_096).map(|key| Some(key * step + step / 2)));
            assert!(filter.test(&others).unwrap().true_count() < 100, "{step}");
        }
    }
}
