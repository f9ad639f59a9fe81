//! The values of a flat column that are not null, as Parquet stores them: plain, as a dictionary, and as statistics.

use std::hash::Hash;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type};
use arrow::error::ArrowError;
use bytes::BufMut;
use foldhash::HashMap;
use parquet::basic::Type as PhysicalType;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// A column with more distinct values than fit here is stored plain. Giving up early saves time on unique ones.
/// A value takes four bytes at least, so a code has at most 15 bits.
pub const DICTIONARY_BYTES: usize = 128 << 10;
/// A longer text would make the footer large, and is no help in skipping row groups.
const LONGEST_STATISTIC: usize = 256;

pub enum Values {
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Double(ScalarBuffer<f64>),
    Text(StringArray),
}

pub struct Dictionary {
    /// In the order in which they first occur.
    pub values: Values,
    pub codes: Vec<u16>,
}

fn native<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn narrowed<T: ArrowNativeType>(decimals: &dyn Array, narrow: impl Fn(i128) -> T) -> ScalarBuffer<T> {
    let wide = decimals.as_primitive::<Decimal128Type>().values();
    wide.iter().copied().map(narrow).collect()
}

impl Values {
    /// Nothing for a type that is left to the library.
    pub fn of(array: &ArrayRef, physical: PhysicalType) -> Result<Option<Self>, ArrowError> {
        use DataType::{Date32, Decimal128, Float64, Int32, Int64, Timestamp, Utf8};
        let convert: fn(&dyn Array) -> Self = match (array.data_type(), physical) {
            (Int32 | Date32, PhysicalType::INT32) => |array| Self::Int32(native(array)),
            (Int64 | Timestamp(..), PhysicalType::INT64) => |array| Self::Int64(native(array)),
            (Decimal128(..), PhysicalType::INT32) => |array| Self::Int32(narrowed(array, |wide| wide as i32)),
            (Decimal128(..), PhysicalType::INT64) => |array| Self::Int64(narrowed(array, |wide| wide as i64)),
            (Float64, PhysicalType::DOUBLE) => |array| Self::Double(native(array)),
            (Utf8, PhysicalType::BYTE_ARRAY) => |array| Self::Text(array.as_string::<i32>().clone()),
            _ => return Ok(None),
        };
        let dense = match array.nulls() {
            Some(nulls) => arrow::compute::filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
            None => array.clone(),
        };
        Ok(Some(convert(dense.as_ref())))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Int32(values) => values.len(),
            Self::Int64(values) => values.len(),
            Self::Double(values) => values.len(),
            Self::Text(texts) => texts.len(),
        }
    }

    pub fn plain_bytes(&self, range: Range<usize>) -> usize {
        match self {
            Self::Int32(_) => range.len() * size_of::<i32>(),
            Self::Int64(_) | Self::Double(_) => range.len() * size_of::<i64>(),
            Self::Text(texts) => {
                let offsets = texts.value_offsets();
                range.len() * size_of::<u32>() + (offsets[range.end] - offsets[range.start]) as usize
            }
        }
    }

    pub fn push_plain(&self, range: Range<usize>, out: &mut Vec<u8>) {
        match self {
            Self::Int32(values) => out.extend_from_slice(bytemuck::cast_slice(&values[range])),
            Self::Int64(values) => out.extend_from_slice(bytemuck::cast_slice(&values[range])),
            Self::Double(values) => out.extend_from_slice(bytemuck::cast_slice(&values[range])),
            Self::Text(texts) => {
                for text in range.map(|position| texts.value(position)) {
                    out.put_u32_le(text.len() as u32);
                    out.extend_from_slice(text.as_bytes());
                }
            }
        }
    }

    /// Nothing where too few values repeat.
    pub fn dictionary(&self) -> Option<Dictionary> {
        let count = self.count();
        let value_bytes = self.plain_bytes(0..count).checked_div(count)?;
        let most = (DICTIONARY_BYTES / value_bytes).min(count / 2);
        let Interned { firsts, codes } = match self {
            Self::Int32(values) => intern_integers(&values[..], most),
            Self::Int64(values) => intern_integers(&values[..], most),
            Self::Double(values) => intern_by_hash(values.iter().map(|value| value.to_bits()), most),
            Self::Text(texts) => intern_texts(texts, most),
        }?;
        let firsts = firsts.into_iter();
        let values = match self {
            Self::Int32(values) => Self::Int32(firsts.map(|first| values[first]).collect()),
            Self::Int64(values) => Self::Int64(firsts.map(|first| values[first]).collect()),
            Self::Double(values) => Self::Double(firsts.map(|first| values[first]).collect()),
            Self::Text(texts) => Self::Text(StringArray::from_iter_values(firsts.map(|first| texts.value(first)))),
        };
        // The rare texts may be far longer than the usual one.
        let fits = values.plain_bytes(0..values.count()) <= 2 * DICTIONARY_BYTES;
        fits.then_some(Dictionary { values, codes })
    }

    pub fn statistics(&self, nulls: u64) -> Statistics {
        /// Old readers know only the fields that numbers have always had.
        fn of_numbers<T>(ends: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (least, greatest) = ends.unzip();
            ValueStatistics::new(least, greatest, None, Some(nulls), false).with_backwards_compatible_min_max(true)
        }
        match self {
            Self::Int32(values) => Statistics::Int32(of_numbers(extremes(values.iter().copied()), nulls)),
            Self::Int64(values) => Statistics::Int64(of_numbers(extremes(values.iter().copied()), nulls)),
            Self::Double(values) => {
                // The format leaves NaN out, and wants a zero with the sign that takes in both.
                let signed = |end: f64, zero: f64| if end == 0.0 { zero } else { end };
                let ends = extremes(values.iter().copied().filter(|value| !value.is_nan()));
                let ends = ends.map(|(least, greatest)| (signed(least, -0.0), signed(greatest, 0.0)));
                Statistics::Double(of_numbers(ends, nulls))
            }
            Self::Text(texts) => text_statistics(texts, nulls),
        }
    }
}

fn extremes<T: Copy + PartialOrd>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(least, greatest), value| {
        let least = if value < least { value } else { least };
        (least, if value > greatest { value } else { greatest })
    }))
}

struct Interned {
    /// For each code, the position at which its value first occurs.
    firsts: Vec<usize>,
    codes: Vec<u16>,
}

/// `code_of` is given a key and the next free code, which it notes and returns if the key is new. Nothing where there
/// are more than `most` different keys.
fn intern<K>(
    keys: impl ExactSizeIterator<Item = K>,
    most: usize,
    mut code_of: impl FnMut(K, u16) -> u16,
) -> Option<Interned> {
    let mut firsts = Vec::new();
    let mut codes = Vec::with_capacity(keys.len());
    for key in keys {
        let free = firsts.len() as u16;
        let code = code_of(key, free);
        if code == free {
            if firsts.len() == most {
                return None;
            }
            firsts.push(codes.len());
        }
        codes.push(code);
    }
    Some(Interned { firsts, codes })
}

fn intern_by_hash<K: Eq + Hash>(keys: impl ExactSizeIterator<Item = K>, most: usize) -> Option<Interned> {
    let mut known = HashMap::<K, u16>::default();
    intern(keys, most, |key, free| *known.entry(key).or_insert(free))
}

fn intern_integers<T: Copy + Into<i64>>(values: &[T], most: usize) -> Option<Interned> {
    let keys = values.iter().map(|value| -> i64 { (*value).into() });
    let (least, greatest) = extremes(keys.clone())?;
    if greatest.abs_diff(least) >= values.len() as u64 {
        return intern_by_hash(keys, most);
    }
    let mut known = vec![u16::MAX; greatest.abs_diff(least) as usize + 1];
    intern(keys, most, |key, free| {
        let code = &mut known[(key - least) as usize];
        *code = free.min(*code);
        *code
    })
}

/// Short texts are hashed and compared as integers, whose lowest byte is their length.
fn intern_texts(texts: &StringArray, most: usize) -> Option<Interned> {
    let bytes = texts.value_data();
    let as_integer = |ends: &[i32]| {
        let rest = &bytes[ends[0] as usize..];
        let padded = || std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0));
        let length = (ends[1] - ends[0]) as u32;
        let head = u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
        ((head & !(u128::MAX << (8 * length))) << 8) | u128::from(length)
    };
    let integers = texts.value_offsets().windows(2).map(as_integer);
    match texts.offsets().lengths().max()? {
        0..8 => intern_by_hash(integers.map(|integer| integer as u64), most),
        8..16 => intern_by_hash(integers, most),
        _ => intern_by_hash((0..texts.len()).map(|position| texts.value(position)), most),
    }
}

/// The least and the greatest text, by which readers skip row groups. The library compares every value whole,
/// which takes a seventh of a job's time; this compares only those whose first eight bytes are in the running.
pub fn text_statistics(texts: &StringArray, nulls: u64) -> Statistics {
    // The first eight bytes, as a number that sorts as they do. Those past the text's end are masked out.
    let head = |ends: &[i32]| {
        let rest = &texts.value_data()[ends[0] as usize..];
        let padded = || std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0));
        let length = (ends[1] - ends[0]).min(8) as u32;
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) & !u64::MAX.unbounded_shr(8 * length)
    };
    let mut least = None::<(u64, &str)>;
    let mut greatest = None::<(u64, &str)>;
    for (row, head) in texts
        .value_offsets()
        .windows(2)
        .map(head)
        .enumerate()
        .filter(|(row, _)| texts.is_valid(*row))
    {
        if least.is_none_or(|least| head <= least.0 && (head, texts.value(row)) < least) {
            least = Some((head, texts.value(row)));
        }
        if greatest.is_none_or(|greatest| head >= greatest.0 && (head, texts.value(row)) > greatest) {
            greatest = Some((head, texts.value(row)));
        }
    }
    let ends = least.zip(greatest).map(|((_, least), (_, greatest))| (least, greatest));
    let short_ends = ends.filter(|(least, greatest)| least.len().max(greatest.len()) <= LONGEST_STATISTIC);
    let (least, greatest) = short_ends
        .map(|(least, greatest)| (least.into(), greatest.into()))
        .unzip();
    Statistics::byte_array(least, greatest, None, Some(nulls), false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn statistics_hold_the_least_and_the_greatest_text(
            texts in prop::collection::vec(prop::option::of("(aaaaaaa)?[\0aé]{0,4}"), 0..12),
        ) {
            let found = text_statistics(&texts.clone().into(), 0);
            let bytes = texts.iter().flatten().map(String::as_bytes);
            prop_assert_eq!((found.min_bytes_opt(), found.max_bytes_opt()), (bytes.clone().min(), bytes.max()));
        }
    }
}
