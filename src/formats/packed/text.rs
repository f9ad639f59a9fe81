//! Text: the count of values in a dictionary (32 bits), and then those values and each row's code. With a count of 0,
//! each row's value follows instead. Values are a list of their lengths, and then all their bytes as one run.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ByteView, MAX_INLINE_VIEW_LEN, StringArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use bytes::BufMut;

use super::bytes::{
    Cursor, {self as run},
};
use super::dictionary::Dictionary;
use super::integers::{pack_list, unpack_list, unpack_selected};
use super::{Packing, damaged};
use crate::formats::selection::Selection;
use crate::formats::short_copy::copy_first;
use crate::model::Result;

/// A value up to this long is copied with one instruction, along with what follows it.
const STRIDE: usize = 32;

pub struct DictionaryColumn {
    offsets: OffsetBuffer<i32>,
    bytes: Buffer,
    /// Each row's position among the entries. That of a null is their count.
    pub codes: Vec<i64>,
}

impl DictionaryColumn {
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let bytes = self.bytes.as_slice();
        (self.offsets.windows(2)).map(move |ends| &bytes[ends[0] as usize..ends[1] as usize])
    }

    /// The entries, and then a null.
    pub fn values(&self) -> Result<ArrayRef> {
        let count = self.entries().len();
        let offsets = OffsetBuffer::<i32>::from_lengths(self.offsets.lengths().chain([0]));
        let present = NullBuffer::new(BooleanBuffer::collect_bool(count + 1, |code| code < count));
        Ok(Arc::new(StringArray::try_new(
            offsets,
            self.bytes.clone(),
            Some(present),
        )?))
    }
}

pub fn pack(text: &StringArray, packing: Packing, out: &mut Vec<u8>) -> Result<()> {
    let dictionary = (packing == Packing::Small && !text.is_empty())
        .then(|| Dictionary::of((0..text.len()).map(|row| text.value(row).as_bytes())))
        .flatten();
    let Some(dictionary) = dictionary else {
        let offsets = text.offsets();
        out.put_u32_le(0);
        pack_list(&Vec::from_iter(offsets.lengths().map(|length| length as i64)), out)?;
        let bytes = &text.value_data()[offsets[0] as usize..offsets[text.len()] as usize];
        return run::pack(bytes, packing, out);
    };
    pack_dictionary(dictionary, packing, out)
}

/// As [`pack`], without a copy of the text in an array of its own.
pub fn pack_views(text: &StringViewArray, packing: Packing, out: &mut Vec<u8>) -> Result<()> {
    if packing == Packing::Small
        && !text.is_empty()
        && let Some(dictionary) = Dictionary::of(text.iter().map(|value| value.unwrap_or_default().as_bytes()))
    {
        return pack_dictionary(dictionary, packing, out);
    }
    // A view's low 32 bits are its length. That of a null may have any.
    let mut lengths = Vec::from_iter(text.views().iter().map(|view| i64::from(*view as u32)));
    if let Some(nulls) = text.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| lengths[row] = 0);
    }
    out.put_u32_le(0);
    pack_list(&lengths, out)?;
    let total = lengths.iter().sum::<i64>() as usize;
    let append = |out: &mut Vec<u8>| append_views(text, &lengths, total, out);
    run::pack_appended(total, append, packing, out)
}

/// `lengths` add up to `total`.
fn append_views(text: &StringViewArray, lengths: &[i64], total: usize, out: &mut Vec<u8>) {
    let buffers = Vec::from_iter(text.data_buffers().iter().map(Buffer::as_slice));
    let mut end = out.len();
    out.resize(end + total + STRIDE, 0);
    let bytes = out.as_mut_slice();
    for (view, length) in text.views().iter().zip(lengths) {
        let (to, length) = (&mut bytes[end..], *length as usize);
        end += length;
        if length <= MAX_INLINE_VIEW_LEN as usize {
            to[..size_of::<u128>()].copy_from_slice(&(view >> u32::BITS).to_le_bytes());
            continue;
        }
        let place = ByteView::from(*view);
        let from = &buffers[place.buffer_index as usize][place.offset as usize..];
        copy_first::<STRIDE>(to, from, length);
    }
    out.truncate(end);
}

fn pack_dictionary(Dictionary { values, codes }: Dictionary<&[u8]>, packing: Packing, out: &mut Vec<u8>) -> Result<()> {
    out.put_u32_le(values.len() as u32);
    pack_list(&Vec::from_iter(values.iter().map(|value| value.len() as i64)), out)?;
    run::pack(&values.concat(), packing, out)?;
    pack_list(&codes, out)
}

/// `nulls` are those of the selected rows.
pub fn unpack(cursor: &mut Cursor, selection: Selection, nulls: Option<NullBuffer>) -> Result<StringArray> {
    let (offsets, bytes) = match (cursor.count()?, selection.rows) {
        (0, None) => (unpack_offsets(cursor, selection.block_rows)?, run::unpack(cursor)?),
        (0, Some(rows)) => {
            let offsets = unpack_offsets(cursor, selection.block_rows)?;
            let bytes = run::unpack_in_place(cursor)?;
            let rows = Vec::from_iter(rows.iter().copied().map(i64::from));
            look_up(&offsets, &bytes, &rows)?
        }
        (value_count, _) => {
            let offsets = unpack_offsets(cursor, value_count)?;
            // The last values of a dictionary may be those of most rows, so a stride must follow them too.
            let padded = [run::unpack_in_place(cursor)?.as_slice(), &[0; STRIDE]].concat();
            look_up(&offsets, &padded, &unpack_selected(cursor, selection)?)?
        }
    };
    Ok(StringArray::try_new(offsets, bytes, nulls)?)
}

/// As [`unpack`], without a copy of the text for each row. Nothing where it has no dictionary.
pub fn unpack_dictionary(
    cursor: &mut Cursor,
    selection: Selection,
    nulls: Option<NullBuffer>,
) -> Result<Option<DictionaryColumn>> {
    let value_count = cursor.count()?;
    if value_count == 0 {
        return Ok(None);
    }
    let (offsets, bytes) = (unpack_offsets(cursor, value_count)?, run::unpack_in_place(cursor)?);
    let mut codes = unpack_selected(cursor, selection)?;
    if !are_below(&codes, value_count) || offsets[value_count] as usize > bytes.len() {
        return Err(damaged());
    }
    if let Some(nulls) = nulls {
        for row in (!nulls.inner()).set_indices() {
            codes[row] = value_count as i64;
        }
    }
    Ok(Some(DictionaryColumn { offsets, bytes, codes }))
}

/// It gathers signs and has no branch, so it is vectorized.
fn are_below(codes: &[i64], count: usize) -> bool {
    let last = count as i64 - 1;
    let with_signs = |signs: i64, code: &i64| signs | *code | last.wrapping_sub(*code);
    codes.iter().fold(0, with_signs) >= 0
}

fn unpack_offsets(cursor: &mut Cursor, count: usize) -> Result<OffsetBuffer<i32>> {
    let lengths = unpack_list(cursor, count)?;
    Ok(OffsetBuffer::from_lengths(
        lengths.iter().map(|length| *length as usize),
    ))
}

fn look_up(offsets: &[i32], bytes: &[u8], codes: &[i64]) -> Result<(OffsetBuffer<i32>, Buffer)> {
    if !are_below(codes, offsets.len() - 1) {
        return Err(damaged());
    }
    // Flags have one byte each, so their offsets need no sums.
    if offsets
        .iter()
        .zip(0_i32..)
        .all(|(offset, position)| *offset == position)
    {
        let values = Vec::from_iter(codes.iter().map(|code| bytes[*code as usize]));
        return Ok((
            OffsetBuffer::from_repeated_length(1, codes.len()),
            Buffer::from_vec(values),
        ));
    }
    let place = |code: &i64| offsets[*code as usize] as usize..offsets[*code as usize + 1] as usize;
    let row_offsets = OffsetBuffer::<i32>::from_lengths(codes.iter().map(|code| place(code).len()));
    let total = row_offsets[codes.len()] as usize;
    let mut values = vec![0; total + STRIDE];
    for (code, start) in codes.iter().zip(row_offsets.iter()) {
        let (from, to) = (place(code), &mut values[*start as usize..]);
        copy_first::<STRIDE>(to, &bytes[from.start..], from.len());
    }
    values.truncate(total);
    Ok((row_offsets, Buffer::from_vec(values)))
}
