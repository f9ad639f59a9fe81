//! Plain text to Arrow values.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, Int64Array, NullArray, NullBufferBuilder,
    PrimitiveArray, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    validate_decimal_precision_and_scale,
};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::json;
use super::plain::{self, Moment, Number};
use crate::formats::lines::Grid;
use crate::model::error::quoted;
use crate::model::{Code, Error, Kind, Result};

/// A cast that fails where a value does not fit.
pub fn cast(array: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, data, &options)
        .map_err(|e| Code::BadValue.because(format!("A value does not fit {data}: {e}.")))
}

/// The values that an array of text spells.
pub fn parse_text(text: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    if *data == DataType::Utf8 { Ok(text.clone()) } else { parse(text.as_string::<i32>().iter(), data) }
}

/// The values in one column of a block.
pub fn column(grid: &Grid, column: usize, data: &DataType) -> Result<ArrayRef> {
    let quick = (*data == DataType::Int64).then(|| integers(grid, column)).flatten();
    quick.map_or_else(|| parse(grid.column(column), data), |values| Ok(Arc::new(values)))
}

/// Nothing where a cell is neither an integer nor empty.
fn integers(grid: &Grid, column: usize) -> Option<Int64Array> {
    let (mut values, mut has_nulls) = (vec![0; grid.rows], false);
    for (value, span) in values.iter_mut().zip(grid.spans(column, 1)) {
        match eight_digits(&grid.bytes[span.start..], span.len()) {
            Some(short) => *value = short,
            None if span.is_empty() => has_nulls = true,
            None => *value = integer(&grid.bytes[span])?,
        }
    }
    let present = || BooleanBuffer::collect_bool(grid.rows, |row| !grid.span(row, column, 1).is_empty());
    Some(Int64Array::new(values.into(), has_nulls.then(|| NullBuffer::new(present()))))
}

/// The value of the first `count` bytes, where those are one to eight digits. All are converted at once.
#[inline]
fn eight_digits(bytes: &[u8], count: usize) -> Option<i64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let word = u64::from_le_bytes(*bytes.first_chunk().filter(|_| (1..=8).contains(&count))?);
    let digits = (word ^ (0x30 * EACH)) << (64 - 8 * count);
    let twos = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = twos.wrapping_mul(100).wrapping_add(twos >> 16) & 0x0000_ffff_0000_ffff;
    let all = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32;
    ((digits | digits.wrapping_add(6 * EACH)) & (0xf0 * EACH) == 0).then_some(all.into())
}

pub fn parse<C: AsRef<[u8]>>(cells: impl ExactSizeIterator<Item = Option<C>>, data: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    match data {
        Null => Ok(Arc::new(NullArray::new(cells.len()))),
        Utf8 => text(cells),
        Int64 => primitive::<Int64Type, C>(cells, data, integer),
        Float64 => primitive::<Float64Type, C>(cells, data, |cell| std::str::from_utf8(cell).ok()?.parse().ok()),
        Decimal128(precision, scale) => {
            validate_decimal_precision_and_scale::<Decimal128Type>(*precision, *scale)?;
            let bound = 10_u128.pow((*precision).into());
            let value = |cell: &[u8]| decimal(cell, *scale).filter(|value| value.unsigned_abs() < bound);
            primitive::<Decimal128Type, C>(cells, data, value)
        }
        Date32 => primitive::<Date32Type, C>(cells, data, |cell| Moment::read(cell)?.days),
        Time64(unit) | Timestamp(unit, _) => {
            let ticks = |cell: &[u8]| {
                let nanos = Moment::read(cell)?.total_nanos();
                (nanos % unit_nanos(*unit) == 0).then(|| (nanos / unit_nanos(*unit)).try_into().ok())?
            };
            cast(&primitive::<Int64Type, C>(cells, &Int64, ticks)?, data)
        }
        Boolean => Ok(Arc::new(each(cells, data, plain::boolean).collect::<Result<BooleanArray>>()?)),
        _ if Kind::of(data) == Kind::Binary => {
            let bytes = each(cells, data, |cell| BASE64_STANDARD.decode(cell).ok()).collect::<Result<BinaryArray>>()?;
            cast(&(Arc::new(bytes) as ArrayRef), data)
        }
        _ if Kind::of(data).is_nested() => {
            json::parse(&text(cells)?.as_string::<i32>().iter().collect::<Vec<_>>(), data)
        }
        _ => cast(&text(cells)?, data),
    }
}

pub fn unit_nanos(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

fn text<C: AsRef<[u8]>>(cells: impl ExactSizeIterator<Item = Option<C>>) -> Result<ArrayRef> {
    let mut builder = BinaryBuilder::with_capacity(cells.len(), cells.len() * 8);
    cells.for_each(|cell| builder.append_option(cell));
    Ok(Arc::new(StringArray::try_from_binary(builder.finish())?))
}

#[cold]
fn misfit(cell: &[u8], data: &DataType) -> Error {
    Code::BadValue.because(format!("{} does not fit the type {data}. Convert its column to text.", quoted(cell)))
}

fn each<C: AsRef<[u8]>, T>(
    cells: impl Iterator<Item = Option<C>>,
    data: &DataType,
    value: impl Fn(&[u8]) -> Option<T>,
) -> impl Iterator<Item = Result<Option<T>>> {
    cells.map(move |cell| cell.map(|cell| value(cell.as_ref()).ok_or_else(|| misfit(cell.as_ref(), data))).transpose())
}

fn primitive<T: ArrowPrimitiveType, C: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<C>>,
    data: &DataType,
    value: impl Fn(&[u8]) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let (mut values, mut nulls) = (Vec::with_capacity(cells.len()), NullBufferBuilder::new(cells.len()));
    for cell in cells {
        nulls.append(cell.is_some());
        values.push(match cell {
            Some(cell) => value(cell.as_ref()).ok_or_else(|| misfit(cell.as_ref(), data))?,
            None => T::Native::default(),
        });
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(data.clone())))
}

/// The value of at most 18 digits, with a minus or without.
#[inline]
fn short_integer(cell: &[u8]) -> Option<i64> {
    let digits = cell.strip_prefix(b"-").unwrap_or(cell);
    let (mut value, mut stray) = (0_i64, !(1..=18).contains(&digits.len()));
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        stray |= digit > 9;
        value = value.wrapping_mul(10).wrapping_add(digit.into());
    }
    (!stray).then(|| if digits.len() < cell.len() { -value } else { value })
}

#[inline]
fn integer(cell: &[u8]) -> Option<i64> {
    short_integer(cell).or_else(|| Number::read(cell)?.scaled(0)?.try_into().ok())
}

fn decimal(cell: &[u8], scale: i8) -> Option<i128> {
    let short = || {
        let point = cell.iter().position(|b| *b == b'.').filter(|_| cell.len() <= 18)?;
        let (whole, fraction) = (short_integer(&cell[..point])?.abs(), &cell[point + 1..]);
        let value = whole * 10_i64.pow(fraction.len() as u32) + short_integer(fraction).filter(|part| *part >= 0)?;
        let unit = 10_i64.checked_pow(u32::try_from(scale).ok()?.checked_sub(fraction.len() as u32)?)?;
        Some(i128::from(if cell[0] == b'-' { -value } else { value }) * i128::from(unit))
    };
    short().or_else(|| Number::read(cell)?.scaled(scale.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_column_of_integers_has_the_values_of_its_cells(
            cells in prop::collection::vec("|-?[1-9][0-9]{0,17}|[1-9][0-9]{0,7}|0", 1..20),
            stray in "[1-9]{0,4}[/:aé][0-9]{0,3}",
        ) {
            let read = |cells: &[String]| {
                let lines = cells.join("\n") + "\n";
                column(&Grid::new(lines.as_bytes(), cells.len()).unwrap(), 0, &DataType::Int64)
            };
            let (values, expected) = (read(&cells).unwrap(), Int64Array::from_iter(cells.iter().map(|cell| cell.parse().ok())));
            prop_assert_eq!(values.as_primitive::<Int64Type>(), &expected);
            prop_assert!(read(&[vec![stray], cells].concat()).is_err());
        }
    }
}
