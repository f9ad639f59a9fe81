//! Integers: the count of values in a dictionary (32 bits), and then those values and each row's code. With a count
//! of 0, each row's value follows instead.
//!
//! Each of those lists is its least value (64 bits), a width (8 bits), and every value's distance from the least in
//! that many bits.
//!
//! Last comes the greatest of the rows' values (64 bits). Older blocks lack it, and only [`bounds`] reads it.

use std::ops::RangeInclusive;

use arrow::buffer::Buffer;
use bytes::BufMut;
use tantivy_bitpacker::{BitUnpacker, compute_num_bits};

use super::bytes::Cursor;
use super::dictionary::Dictionary;
use super::{Packing, bit_packing, damaged};
use crate::formats::selection::Selection;
use crate::model::Result;
use crate::runtime::cpu;

/// Narrower values gain too little from a dictionary.
const LEAST_DICTIONARY_BITS: u8 = 25;

/// The ends of some values, and the bits that any value's distance from the least takes.
struct Frame {
    least: i64,
    greatest: i64,
    bits: u8,
}

impl Frame {
    fn of(values: &[i64]) -> Self {
        let first = values.first().copied().unwrap_or(0);
        let widen = |(least, most): (i64, i64), value: &i64| (least.min(*value), most.max(*value));
        let (least, most) = values.iter().fold((first, first), widen);
        Self {
            least,
            greatest: most,
            bits: compute_num_bits(most.abs_diff(least)),
        }
    }

    fn pack(&self, values: &[i64], out: &mut Vec<u8>) -> Result<()> {
        out.put_i64_le(self.least);
        out.push(self.bits);
        Ok(bit_packing::pack(values, self.least, self.bits, out)?)
    }
}

pub fn pack_list(values: &[i64], out: &mut Vec<u8>) -> Result<()> {
    Frame::of(values).pack(values, out)
}

/// Its least value, and the distances with what unpacks them.
fn take_list(cursor: &mut Cursor, count: usize) -> Result<(i64, Buffer, BitUnpacker)> {
    let least = i64::from_le_bytes(cursor.array()?);
    let bits = cursor.byte()?;
    let packed = cursor.take((count * usize::from(bits)).div_ceil(8))?;
    Ok((least, packed, BitUnpacker::new(bits)))
}

/// Of a list that has a value for each row of a block.
pub fn unpack_selected(cursor: &mut Cursor, selection: Selection) -> Result<Vec<i64>> {
    let Some(rows) = selection.rows else {
        return unpack_list(cursor, selection.block_rows);
    };
    let (least, packed, unpacker) = take_list(cursor, selection.block_rows)?;
    let packed = packed.as_slice();
    let mut values = vec![0_i64; rows.len()];
    cpu::dispatch(
        values.as_mut_slice(),
        #[inline(always)]
        |values| {
            for (value, row) in values.iter_mut().zip(rows) {
                *value = least.wrapping_add_unsigned(unpacker.get(*row, packed));
            }
        },
    );
    Ok(values)
}

pub fn unpack_list(cursor: &mut Cursor, count: usize) -> Result<Vec<i64>> {
    let (least, packed, unpacker) = take_list(cursor, count)?;
    Ok(bit_packing::unpack(&packed, least, unpacker, count))
}

pub fn pack(values: &[i64], packing: Packing, out: &mut Vec<u8>) -> Result<()> {
    let frame = Frame::of(values);
    if packing == Packing::Small
        && frame.bits >= LEAST_DICTIONARY_BITS
        && let Some(dictionary) = Dictionary::of(values.iter().copied())
    {
        out.put_u32_le(dictionary.values.len() as u32);
        frame.pack(&dictionary.values, out)?;
        pack_list(&dictionary.codes, out)?;
    } else {
        out.put_u32_le(0);
        frame.pack(values, out)?;
    }
    out.put_i64_le(frame.greatest);
    Ok(())
}

/// The least and the greatest value, of all that [`pack`] has just written.
pub fn bounds(packed: &[u8]) -> Option<RangeInclusive<i64>> {
    let least = packed.get(size_of::<u32>()..)?.first_chunk()?;
    Some(i64::from_le_bytes(*least)..=i64::from_le_bytes(*packed.last_chunk()?))
}

pub fn unpack(cursor: &mut Cursor, selection: Selection) -> Result<Vec<i64>> {
    let value_count = cursor.count()?;
    if value_count == 0 {
        return unpack_selected(cursor, selection);
    }
    let values = unpack_list(cursor, value_count)?;
    let mut column = unpack_selected(cursor, selection)?;
    for code in &mut column {
        *code = *values.get(*code as usize).ok_or_else(damaged)?;
    }
    Ok(column)
}
