//! Makes one key of several parts, a column at a time.
//!
//! A key is its parts in turn: a number as its bytes, and other bytes after their length. A null is written as 0 or
//! as no bytes, and only a key that has one ends with a byte for each part that says whether it is null.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Decimal128Type, Int64Type};

use crate::model::{Code, Result};

/// A smaller length takes one byte. Any other is this byte, and then 32 bits.
const LONG: u8 = u8::MAX;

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
    let offsets = offsets(parts, rows, &marked_rows)?;
    let mut keys = Writer {
        bytes: vec![0; offsets[rows] as usize],
        ends: offsets[..rows].iter().map(|start| *start as usize).collect(),
    };
    for part in parts {
        if let Some(integers) = part.as_primitive_opt::<Int64Type>() {
            keys.write_numbers(integers.iter().map(|value| value.unwrap_or(0).to_le_bytes()));
        } else if let Some(decimals) = part.as_primitive_opt::<Decimal128Type>() {
            keys.write_numbers(decimals.iter().map(|value| value.unwrap_or(0).to_le_bytes()));
        } else {
            keys.write_bytes(part.as_binary::<i32>());
        }
    }
    for row in marked_rows {
        for part in parts {
            keys.write(row, &[u8::from(part.is_null(row))]);
        }
    }
    Ok(Arc::new(BinaryArray::try_new(offsets, keys.bytes.into(), nulls)?))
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
    if lengths.iter().sum::<usize>() > i32::MAX as usize {
        return Err(Code::TooLarge.because("A key is larger than 2 GiB. Use fewer or shorter columns."));
    }
    Ok(OffsetBuffer::from_lengths(lengths))
}

struct Writer {
    bytes: Vec<u8>,
    /// Where each row's key goes on.
    ends: Vec<usize>,
}

impl Writer {
    #[inline]
    fn write(&mut self, row: usize, more: &[u8]) {
        let start = self.ends[row];
        self.bytes[start..start + more.len()].copy_from_slice(more);
        self.ends[row] = start + more.len();
    }

    fn write_numbers<const N: usize>(&mut self, numbers: impl Iterator<Item = [u8; N]>) {
        for (row, number) in numbers.enumerate() {
            self.write(row, &number);
        }
    }

    fn write_bytes(&mut self, values: &BinaryArray) {
        for (row, value) in values.iter().map(Option::unwrap_or_default).enumerate() {
            if value.len() < usize::from(LONG) {
                self.write(row, &[value.len() as u8]);
            } else {
                self.write(row, &[LONG]);
                self.write(row, &(value.len() as u32).to_le_bytes());
            }
            self.write(row, value);
        }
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
        ) {
            let bytes = |length: Option<usize>| length.map(|length| vec![0_u8; [0, 1, 254, 255][length]]);
            let parts: [ArrayRef; 4] = [
                Arc::new(rows.iter().map(|row| bytes(row.0)).collect::<BinaryArray>()),
                Arc::new(rows.iter().map(|row| bytes(row.1)).collect::<BinaryArray>()),
                Arc::new(rows.iter().map(|row| row.2).collect::<Int64Array>()),
                Arc::new(rows.iter().map(|row| row.3).collect::<Decimal128Array>()),
            ];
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
}
