//! Makes one key of several parts.
//!
//! A key is its parts in turn: a number as its bytes, and other bytes after their length. A null is written as 0 or
//! as no bytes, and only a key that has one ends with a byte for each part that says whether it is null.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Decimal128Type, Int64Type};

use super::short_keys::uniform_length;
use crate::formats::short_copy::copy_first;
use crate::model::{Code, Result};

/// A smaller length takes one byte. Any other is this byte, and then 32 bits.
const LONG: u8 = u8::MAX;
/// A value up to this long is copied along with what follows it.
const SHORT: usize = 32;
/// Flags, and the codes of countries and currencies, are no longer.
const LONGEST_CODE: i32 = 3;

/// The rows in which any part is null.
pub fn any_null(parts: &[ArrayRef]) -> Option<NullBuffer> {
    NullBuffer::union_many(parts.iter().map(|part| part.nulls()))
}

/// Each part is of `Int64`, `Decimal128` or `Binary`. Unless `nulls_match`, a key with a null part is null.
pub fn composite(parts: &[ArrayRef], rows: usize, nulls_match: bool) -> Result<ArrayRef> {
    let (marked_rows, nulls) = match any_null(parts) {
        Some(nulls) if nulls_match => (Vec::from_iter((!nulls.inner()).set_indices()), None),
        nulls => (Vec::new(), nulls),
    };
    let parts_of_rows = Vec::from_iter(parts.iter().map(|part| (Part::of(part), part.nulls())));
    // The parts of one width that come first have the same place in each key, so they are written a part at a time.
    let widths = Vec::from_iter(parts.iter().map_while(fixed_width));
    let (leading, others) = parts_of_rows.split_at(widths.len());
    let leading_width: usize = widths.iter().sum();
    let offsets = if others.is_empty() && marked_rows.is_empty() {
        check_size(leading_width * rows)?;
        OffsetBuffer::from_repeated_length(leading_width, rows)
    } else {
        offsets(parts, rows, &marked_rows)?
    };
    let starts = &offsets[..rows];
    let size = offsets[rows] as usize;
    let mut bytes = vec![0; size + SHORT];
    if !others.is_empty() {
        for (row, start) in starts.iter().enumerate() {
            let mut end = *start as usize + leading_width;
            for (part, nulls) in others {
                end += part.write(row, nulls.is_some_and(|nulls| nulls.is_null(row)), &mut bytes[end..]);
            }
        }
    }
    // They are written last, since the other parts of the row before may have overwritten their place.
    let mut place = 0;
    for ((part, nulls), width) in leading.iter().zip(widths) {
        let places = starts.iter().map(|start| *start as usize + place);
        match part {
            Part::Integers(values) => put_each(
                &mut bytes,
                places,
                values.iter().map(|value| value.to_le_bytes()),
                *nulls,
            ),
            Part::Decimals(values) => put_each(
                &mut bytes,
                places,
                values.iter().map(|value| value.to_le_bytes()),
                *nulls,
            ),
            Part::Bytes { offsets, data } => {
                let codes = &data[offsets[0] as usize..];
                match width - 1 {
                    1 => put_codes::<1>(&mut bytes, places, codes),
                    2 => put_codes::<2>(&mut bytes, places, codes),
                    _ => put_codes::<{ LONGEST_CODE as usize }>(&mut bytes, places, codes),
                }
            }
        }
        place += width;
    }
    for row in marked_rows {
        let marks = bytes[offsets[row + 1] as usize - parts.len()..].iter_mut();
        for (mark, part) in marks.zip(parts) {
            *mark = u8::from(part.is_null(row));
        }
    }
    bytes.truncate(size);
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes.into(), nulls)?))
}

/// What a part takes of each key, where it is numbers, or short codes that all have one length.
fn fixed_width(part: &ArrayRef) -> Option<usize> {
    let Some(values) = part.as_binary_opt::<i32>() else {
        return part.data_type().primitive_width();
    };
    uniform_length(values, LONGEST_CODE).map(|length| 1 + length)
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > i32::MAX as usize {
        return Err(Code::TooLarge.because("A key is larger than 2 GiB. Use fewer or shorter columns."));
    }
    Ok(())
}

fn offsets(parts: &[ArrayRef], rows: usize, marked_rows: &[usize]) -> Result<OffsetBuffer<i32>> {
    let width: usize = parts.iter().filter_map(|part| part.data_type().primitive_width()).sum();
    let mut lengths = vec![width; rows];
    for values in parts.iter().filter_map(|part| part.as_binary_opt::<i32>()) {
        for (length, value) in lengths.iter_mut().zip(values.iter()) {
            let own = value.unwrap_or_default().len();
            *length += 1 + own + if own < usize::from(LONG) { 0 } else { size_of::<u32>() };
        }
    }
    for row in marked_rows {
        lengths[*row] += parts.len();
    }
    check_size(lengths.iter().sum())?;
    Ok(OffsetBuffer::from_lengths(lengths))
}

enum Part<'a> {
    Integers(&'a [i64]),
    Decimals(&'a [i128]),
    Bytes { offsets: &'a [i32], data: &'a [u8] },
}

impl<'a> Part<'a> {
    fn of(part: &'a ArrayRef) -> Self {
        if let Some(integers) = part.as_primitive_opt::<Int64Type>() {
            return Self::Integers(integers.values());
        }
        if let Some(decimals) = part.as_primitive_opt::<Decimal128Type>() {
            return Self::Decimals(decimals.values());
        }
        let values = part.as_binary::<i32>();
        Self::Bytes {
            offsets: values.value_offsets(),
            data: values.value_data(),
        }
    }

    /// Returns the size of the value. Up to [`SHORT`] bytes after that may be overwritten.
    #[inline]
    fn write(&self, row: usize, is_null: bool, out: &mut [u8]) -> usize {
        match *self {
            Self::Integers(values) => put(out, if is_null { 0 } else { values[row] }.to_le_bytes()),
            Self::Decimals(values) => put(out, if is_null { 0 } else { values[row] }.to_le_bytes()),
            Self::Bytes { offsets, data } => {
                let from = &data[offsets[row] as usize..];
                let length = if is_null {
                    0
                } else {
                    (offsets[row + 1] - offsets[row]) as usize
                };
                let start = match length < usize::from(LONG) {
                    true => put(out, [length as u8]),
                    false => put(out, [LONG]) + put(&mut out[1..], (length as u32).to_le_bytes()),
                };
                copy_first::<SHORT>(&mut out[start..], from, length);
                start + length
            }
        }
    }
}

#[inline]
fn put<const N: usize>(out: &mut [u8], bytes: [u8; N]) -> usize {
    out[..N].copy_from_slice(&bytes);
    N
}

fn put_each<const N: usize>(
    out: &mut [u8],
    places: impl Iterator<Item = usize>,
    values: impl Iterator<Item = [u8; N]>,
    nulls: Option<&NullBuffer>,
) {
    for (row, (place, value)) in places.zip(values).enumerate() {
        let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
        put(&mut out[place..], if is_null { [0; N] } else { value });
    }
}

fn put_codes<const N: usize>(out: &mut [u8], places: impl Iterator<Item = usize>, codes: &[u8]) {
    for (place, code) in places.zip(codes.as_chunks::<N>().0) {
        let to = &mut out[place..][..=N];
        to[0] = N as u8;
        to[1..].copy_from_slice(code);
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Int64Array};
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_are_equal_exactly_where_all_parts_are(
            rows in vec((of(0_usize..4), of(0_usize..4), of(0_i64..2), of(-1_i128..1)), 0..40),
            nulls_match in any::<bool>(),
            turn in 0_usize..4,
        ) {
            let bytes = |length: Option<usize>| length.map(|length| vec![7_u8; [0, 1, 254, 255][length]]);
            let mut parts: [ArrayRef; 4] = [
                Arc::new(rows.iter().map(|row| bytes(row.0)).collect::<BinaryArray>()),
                Arc::new(rows.iter().map(|row| bytes(row.1)).collect::<BinaryArray>()),
                Arc::new(rows.iter().map(|row| row.2).collect::<Int64Array>()),
                Arc::new(rows.iter().map(|row| row.3).collect::<Decimal128Array>()),
            ];
            parts.rotate_left(turn);
            let keys = composite(&parts, rows.len(), nulls_match).unwrap();
            let keys = Vec::from_iter(keys.as_binary::<i32>().iter());
            for (row, key) in rows.iter().zip(&keys) {
                let is_whole = matches!(row, (Some(_), Some(_), Some(_), Some(_)));
                prop_assert_eq!(key.is_some(), is_whole || nulls_match);
                for (other, other_key) in rows.iter().zip(&keys).filter(|_| key.is_some()) {
                    prop_assert_eq!(key == other_key, row == other);
                }
            }
        }
    }

    #[test]
    fn codes_have_the_same_key_whether_or_not_the_others_have_their_length() {
        for codes in [["", "A", "B", "long"], ["x", "DE", "FR", "x"], ["x", "EUR", "USD", ""]] {
            let codes: ArrayRef = Arc::new(BinaryArray::from_iter_values(codes));
            let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), Some(2), None, Some(3)]));
            assert!(fixed_width(&codes.slice(1, 2)).is_some() && fixed_width(&codes.slice(1, 3)).is_none());
            let parts = [codes.clone(), numbers, codes];
            let all = composite(&parts, 4, true).unwrap();
            for rows in 1..=3 {
                let some = composite(&parts.each_ref().map(|part| part.slice(1, rows)), rows, true).unwrap();
                assert_eq!(some.to_data(), all.slice(1, rows).to_data());
            }
        }
    }
}
