//! A block of typed columns, each packed on its own, so that a reader unpacks only those that it needs.
//!
//! A block starts with its count of columns and the end of each, counted from the end of that list (32 bits each,
//! little-endian). A column is one byte for its [`Encoding`], and then:
//!
//! | encoding | then |
//! | --- | --- |
//! | `Omitted` | nothing |
//! | `Numbers` | its nulls, and each value's bits as [`integers`] |
//! | `Text` | its nulls, and its values as [`text`] |
//! | `Arrow` | an IPC stream of that one column, as [`bytes`] |
//!
//! Nulls are a byte that says whether there are any, and if so Arrow's bitmap.

mod bit_packing;
mod bytes;
mod dictionary;
mod integers;
mod text;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use ::bytes::BufMut;
use arrow::array::{Array, ArrayData, ArrayRef, AsArray, PrimitiveArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type,
};

use self::bytes::Cursor;
pub use self::text::DictionaryColumn;
use super::arrays;
use super::selection::Selection;
use crate::model::{Error, Result};

/// How much time packing may take to save space.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// For a table that is read once: no dictionary and no compression.
    Quick,
    Small,
}

struct Encoding;

impl Encoding {
    /// No job that reads the block names the column.
    const OMITTED: u8 = 0;
    const NUMBERS: u8 = 1;
    const TEXT: u8 = 2;
    const ARROW: u8 = 3;
}

const END_BYTES: usize = size_of::<u32>();

fn damaged() -> Error {
    Error::internal("a stored block is damaged")
}

/// A column that is `None` is omitted.
pub fn pack(columns: &[Option<ArrayRef>], packing: Packing) -> Result<Vec<u8>> {
    let header_bytes = END_BYTES * (1 + columns.len());
    let value_bytes = columns
        .iter()
        .flatten()
        .map(|array| arrays::bytes(array, 0..array.len()));
    let mut block = Vec::with_capacity(header_bytes + value_bytes.sum::<usize>());
    block.put_u32_le(columns.len() as u32);
    block.resize(header_bytes, 0);
    for (position, column) in columns.iter().enumerate() {
        match column {
            Some(array) => pack_column(array, packing, &mut block)?,
            None => block.push(Encoding::OMITTED),
        }
        let end = u32::try_from(block.len() - header_bytes).map_err(Error::internal)?;
        block[END_BYTES * (1 + position)..][..END_BYTES].copy_from_slice(&end.to_le_bytes());
    }
    Ok(block)
}

fn pack_column(array: &ArrayRef, packing: Packing, out: &mut Vec<u8>) -> Result<()> {
    if let Some(text) = array.as_string_opt::<i32>() {
        out.push(Encoding::TEXT);
        pack_nulls(array, out);
        text::pack(text, packing, out)
    } else if let Some(views) = array.as_string_view_opt() {
        out.push(Encoding::TEXT);
        pack_nulls(array, out);
        text::pack_views(views, packing, out)
    } else if let Some(values) = bits_of(array) {
        out.push(Encoding::NUMBERS);
        pack_nulls(array, out);
        integers::pack(&values, packing, out)
    } else {
        out.push(Encoding::ARROW);
        let alone = arrays::record_batch([(String::new(), array.clone())].into_iter(), array.len())?;
        bytes::pack(&arrays::encode(&alone)?, packing, out)
    }
}

fn pack_nulls(array: &dyn Array, out: &mut Vec<u8>) {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    out.push(nulls.is_some().into());
    if let Some(nulls) = nulls {
        out.extend_from_slice(&nulls.inner().sliced()[..array.len().div_ceil(8)]);
    }
}

/// The bits of each value as an integer. Nothing where they are not of one width, or do not fit.
fn bits_of(array: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn values<T: ArrowNativeType>(data: &ArrayData) -> ScalarBuffer<T> {
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    }
    fn widened<T: ArrowNativeType + Into<i64>>(data: &ArrayData) -> ScalarBuffer<i64> {
        values::<T>(data).iter().map(|value| (*value).into()).collect()
    }
    let data = array.to_data();
    let bits = match (array.data_type(), array.data_type().primitive_width()?) {
        // Their parts are aligned more loosely than an integer of their whole width.
        (DataType::Interval(_), _) => return None,
        (_, 1) => widened::<i8>(&data),
        (_, 2) => widened::<i16>(&data),
        (_, 4) => widened::<i32>(&data),
        (_, 8) => values(&data),
        (_, 16) => {
            // A value fits where its high half only repeats the sign of its low one.
            let mut lost_bits = 0;
            let narrow = |wide: &i128| {
                lost_bits |= (*wide >> 64) as i64 ^ (*wide as i64 >> 63);
                *wide as i64
            };
            let narrowed = Vec::from_iter(values::<i128>(&data).iter().map(narrow));
            (lost_bits == 0).then(|| narrowed.into())?
        }
        _ => return None,
    };
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Some(bits);
    };
    // What stands under a null would widen the range of the values.
    let filler = nulls.valid_indices().next().map_or(0, |row| bits[row]);
    let filled = bits
        .iter()
        .zip(nulls)
        .map(|(bits, is_valid)| if is_valid { *bits } else { filler });
    Some(filled.collect())
}

pub struct ColumnSummary {
    /// Within its block.
    pub extent: Range<usize>,
    /// For numbers: the least and the greatest of their bits, as signed integers. Nulls do not count.
    pub bounds: Option<RangeInclusive<i64>>,
}

/// For a block that [`pack`] has just made. It reads no value.
pub fn summarize(block: &[u8], rows: usize) -> Result<Vec<ColumnSummary>> {
    let mut numbers = block
        .as_chunks::<END_BYTES>()
        .0
        .iter()
        .map(|number| u32::from_le_bytes(*number) as usize);
    let count = numbers.next().ok_or_else(damaged)?;
    let header_bytes = END_BYTES * (1 + count);
    let mut start = header_bytes;
    let mut columns = Vec::new();
    for end in numbers.take(count).map(|end| header_bytes + end) {
        let values = match block.get(start..end).ok_or_else(damaged)? {
            [Encoding::NUMBERS, 0, values @ ..] => Some(values),
            [Encoding::NUMBERS, _, with_nulls @ ..] => with_nulls.get(rows.div_ceil(8)..),
            _ => None,
        };
        columns.push(ColumnSummary {
            extent: start..end,
            bounds: values.and_then(integers::bounds),
        });
        start = end;
    }
    Ok(columns)
}

/// One column of a block. Text comes as text, whatever the column's type `data` is.
pub fn unpack(block: &Buffer, column: usize, data: &DataType, rows: usize) -> Result<ArrayRef> {
    unpack_rows(find_column(block, column)?, data, Selection::all(rows))
}

/// As [`unpack`], for some rows of a column that has been [found](find_column).
pub fn unpack_rows(column: Buffer, data: &DataType, selection: Selection) -> Result<ArrayRef> {
    let mut cursor = Cursor::new(column);
    match cursor.byte()? {
        Encoding::TEXT => {
            let nulls = unpack_nulls(&mut cursor, selection)?;
            Ok(Arc::new(text::unpack(&mut cursor, selection, nulls)?))
        }
        Encoding::NUMBERS => {
            let nulls = unpack_nulls(&mut cursor, selection)?;
            from_bits(integers::unpack(&mut cursor, selection)?, nulls, data)
        }
        Encoding::ARROW => selection.take(arrays::decode(bytes::unpack(&mut cursor)?)?.column(0)),
        Encoding::OMITTED => Err(Error::internal("a column that was left out is read")),
        _ => Err(damaged()),
    }
}

/// The bits of each value, as signed integers. Nothing where the column is not of numbers, or has nulls.
pub fn unpack_integers(column: Buffer, selection: Selection) -> Result<Option<Vec<i64>>> {
    let mut cursor = Cursor::new(column);
    if cursor.byte()? != Encoding::NUMBERS || unpack_nulls(&mut cursor, selection)?.is_some() {
        return Ok(None);
    }
    integers::unpack(&mut cursor, selection).map(Some)
}

/// Nothing where the column is not text with a dictionary.
pub fn unpack_dictionary(column: Buffer, selection: Selection) -> Result<Option<DictionaryColumn>> {
    let mut cursor = Cursor::new(column);
    if cursor.byte()? != Encoding::TEXT {
        return Ok(None);
    }
    let nulls = unpack_nulls(&mut cursor, selection)?;
    text::unpack_dictionary(&mut cursor, selection, nulls)
}

/// The bytes of one column of a block.
pub fn find_column(block: &Buffer, column: usize) -> Result<Buffer> {
    let mut cursor = Cursor::new(block.clone());
    let columns = cursor.count()?;
    let ends = cursor.take(END_BYTES * columns)?;
    let end_of = |column: usize| {
        let end = ends.as_chunks::<END_BYTES>().0.get(column).ok_or_else(damaged)?;
        Ok::<_, Error>(u32::from_le_bytes(*end) as usize)
    };
    let start = column.checked_sub(1).map_or(Ok(0), end_of)?;
    cursor.take(start)?;
    cursor.take(end_of(column)?.checked_sub(start).ok_or_else(damaged)?)
}

fn unpack_nulls(cursor: &mut Cursor, selection: Selection) -> Result<Option<NullBuffer>> {
    if cursor.byte()? == 0 {
        return Ok(None);
    }
    // A copy, so that the array does not hold on to the whole block.
    let bitmap = Buffer::from(cursor.take(selection.block_rows.div_ceil(8))?.as_slice());
    let present = BooleanBuffer::new(bitmap, 0, selection.block_rows);
    Ok(Some(NullBuffer::new(match selection.rows {
        Some(rows) => BooleanBuffer::collect_bool(rows.len(), |row| present.value(rows[row] as usize)),
        None => present,
    })))
}

fn from_bits(bits: Vec<i64>, nulls: Option<NullBuffer>, data: &DataType) -> Result<ArrayRef> {
    fn converted<T: ArrowNativeType>(bits: &[i64], convert: impl Fn(i64) -> T) -> Buffer {
        Buffer::from_vec(bits.iter().copied().map(convert).collect())
    }
    fn typed<T: ArrowPrimitiveType>(values: Buffer, nulls: Option<NullBuffer>, data: &DataType) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data.clone()))
    }
    let rows = bits.len();
    let values = match data.primitive_width() {
        Some(1) => converted(&bits, |bits| bits as i8),
        Some(2) => converted(&bits, |bits| bits as i16),
        Some(4) => converted(&bits, |bits| bits as i32),
        Some(8) => Buffer::from_vec(bits),
        Some(16) => converted(&bits, i128::from),
        _ => return Err(damaged()),
    };
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    // For the few rows that a filter leaves, to build and check an `ArrayData` takes longer than to unpack them.
    Ok(match data {
        DataType::Int32 => typed::<Int32Type>(values, nulls, data),
        DataType::Int64 => typed::<Int64Type>(values, nulls, data),
        DataType::Float64 => typed::<Float64Type>(values, nulls, data),
        DataType::Date32 => typed::<Date32Type>(values, nulls, data),
        DataType::Decimal128(..) => typed::<Decimal128Type>(values, nulls, data),
        _ => {
            let array = ArrayData::builder(data.clone()).len(rows).nulls(nulls);
            make_array(array.add_buffer(values).build()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, Decimal128Array, Float64Array, Int8Array, Int64Array, StringArray, UInt32Array};
    use proptest::collection::vec;
    use proptest::option::weighted;
    use proptest::prelude::*;

    use super::*;

    /// Values from a small or a large pool, so that some columns get a dictionary.
    fn cells<T: Clone + std::fmt::Debug>(value: impl Strategy<Value = T>) -> impl Strategy<Value = Vec<Option<T>>> {
        let picks = vec(weighted(0.9, any::<prop::sample::Index>()), 0..600);
        (vec(value, 1..400), prop_oneof![Just(3), Just(400)], picks).prop_map(|(pool, most, picks)| {
            let pool = &pool[..pool.len().min(most)];
            Vec::from_iter(picks.iter().map(|pick| pick.map(|pick| pick.get(pool).clone())))
        })
    }

    fn arrays() -> impl Strategy<Value = ArrayRef> {
        fn array<A: Array + From<Vec<Option<T>>> + 'static, T>(cells: Vec<Option<T>>) -> ArrayRef {
            Arc::new(A::from(cells))
        }
        let integers = (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
        prop_oneof![
            cells(integers).prop_map(array::<Int64Array, _>),
            cells(-5_i64..90).prop_map(array::<Int64Array, _>),
            cells(any::<i8>()).prop_map(array::<Int8Array, _>),
            cells(any::<u32>()).prop_map(array::<UInt32Array, _>),
            cells(any::<u64>().prop_map(f64::from_bits)).prop_map(array::<Float64Array, _>),
            cells(any::<i64>().prop_map(i128::from)).prop_map(array::<Decimal128Array, _>),
            cells(any::<i128>()).prop_map(array::<Decimal128Array, _>),
            cells(any::<bool>()).prop_map(array::<BooleanArray, _>),
            cells("[ab é😀]{0,40}").prop_map(array::<StringArray, _>),
            vec("[a-d]", 0..600).prop_map(|flags| Arc::new(StringArray::from(flags)) as ArrayRef),
        ]
    }

    proptest! {
        #[test]
        fn every_column_unpacks_to_what_was_packed(array in arrays(), skipped in 0_usize..20, is_quick: bool) {
            let skipped = skipped.min(array.len());
            let array = array.slice(skipped, array.len() - skipped);
            let packing = if is_quick { Packing::Quick } else { Packing::Small };
            let block = Buffer::from_vec(pack(&[Some(array.clone()), None, Some(array.clone())], packing).unwrap());
            for column in [0, 2] {
                prop_assert_eq!(&unpack(&block, column, array.data_type(), array.len()).unwrap(), &array);
            }
            prop_assert!(unpack(&block, 1, array.data_type(), array.len()).is_err());
        }

        #[test]
        fn views_pack_to_the_bytes_of_their_text(texts in cells("[ab é😀]{0,20}"), skipped in 0_usize..20, is_quick: bool) {
            let skipped = skipped.min(texts.len());
            let packing = if is_quick { Packing::Quick } else { Packing::Small };
            let packed = |array: &dyn Array| pack(&[Some(array.slice(skipped, array.len() - skipped))], packing).unwrap();
            let views = arrow::array::StringViewArray::from(texts.clone());
            prop_assert_eq!(packed(&views), packed(&StringArray::from(texts)));
        }

        #[test]
        fn selected_rows_unpack_to_those_of_the_whole_column(array in arrays(), step in 1_usize..40) {
            let block = Buffer::from_vec(pack(&[None, Some(array.clone())], Packing::Small).unwrap());
            let column = find_column(&block, 1).unwrap();
            let rows = Vec::from_iter((0..array.len() as u32).skip(step / 2).step_by(step));
            let selection = Selection { block_rows: array.len(), rows: Some(&rows) };
            let expected = selection.take(&array).unwrap();
            prop_assert_eq!(&unpack_rows(column.clone(), array.data_type(), selection).unwrap(), &expected);
            if let Some(integers) = expected.as_primitive_opt::<Int64Type>() {
                let without_nulls = (array.null_count() == 0).then(|| integers.values().to_vec());
                prop_assert_eq!(unpack_integers(column.clone(), selection).unwrap(), without_nulls);
            }
            if let Some(dictionary) = unpack_dictionary(column, selection).unwrap() {
                let (values, codes) = (dictionary.values().unwrap(), dictionary.codes);
                let looked_up = arrow::compute::take(&values, &Int64Array::from(codes), None).unwrap();
                prop_assert_eq!(&looked_up, &expected);
            }
        }

        #[test]
        fn a_summary_has_each_column_and_the_ends_of_its_integers(array in arrays()) {
            let block = Buffer::from_vec(pack(&[Some(array.clone()), None], Packing::Small).unwrap());
            let columns = summarize(&block, array.len()).unwrap();
            for (position, column) in columns.iter().enumerate() {
                let found = find_column(&block, position).unwrap();
                prop_assert_eq!(&block[column.extent.clone()], found.as_slice());
            }
            prop_assert!(columns[1].bounds.is_none());
            if let Some(integers) = array.as_primitive_opt::<Int64Type>()
                && let Some((least, greatest)) = arrow::compute::min(integers).zip(arrow::compute::max(integers))
            {
                prop_assert_eq!(columns[0].bounds.clone(), Some(least..=greatest));
            }
        }
    }

    #[test]
    fn repeated_and_close_values_take_few_bits() {
        const ROWS: usize = 8_000;
        let days = Int64Array::from_iter((0..ROWS as i64).map(|row| (row % 9 > 0).then_some(20_000 + row % 200)));
        let modes = StringArray::from_iter_values((0..ROWS).map(|row| ["by rail", "by air", "by ship"][row * row % 3]));
        let prices = Float64Array::from_iter_values((0..ROWS).map(|row| (row % 16) as f64 / 10.0));
        let columns: [(ArrayRef, usize); 3] = [(Arc::new(days), 9), (Arc::new(modes), 2), (Arc::new(prices), 4)];
        for (array, bits) in columns {
            let block = pack(&[Some(array)], Packing::Small).unwrap();
            assert!(block.len() < ROWS * bits / 8 + 200, "{} bytes", block.len());
        }
    }
}
