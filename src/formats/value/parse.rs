//! Plain text to Arrow values.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, ListArray, MapArray, NullArray, NullBufferBuilder,
    PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, FieldRef, Float64Type, Int64Type,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit, validate_decimal_precision_and_scale,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;

pub use super::cast::cast;
use super::digits::{decimal, fixed_point, integer, sixteen_digits};
use super::interval::Parts;
use super::plain::{self, Moment};
use super::ticks::{Tick, infinity_sign, unit_nanos};
use super::{date, json};
use crate::formats::lines::{self, Grid};
use crate::model::error::quoted;
use crate::model::limits::DECIMAL_DIGITS;
use crate::model::{Code, Error, Kind, Result};

/// The values that an array of text spells.
pub fn parse_text(text: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    if *data == DataType::Utf8 {
        Ok(text.clone())
    } else {
        parse(text.as_string::<i32>().iter(), data)
    }
}

/// The values in one column of a block.
pub fn column(grid: &Grid, column: usize, data: &DataType) -> Result<ArrayRef> {
    let quickly = match *data {
        DataType::Int64 => numbers::<Int64Type>(grid, column, data, sixteen_digits, integer),
        DataType::Decimal128(precision @ ..=DECIMAL_DIGITS, scale @ 1..) => {
            let bound = 10_u128.pow(precision.into());
            let fitting = |value: Option<i128>| value.filter(|value| value.unsigned_abs() < bound);
            let in_words = |bytes: &[u8], count| fitting(fixed_point(bytes, count, scale as usize));
            numbers::<Decimal128Type>(grid, column, data, in_words, |cell| fitting(decimal(cell, scale)))
        }
        DataType::Date32 => numbers::<Date32Type>(grid, column, data, whole_date, |_| None),
        DataType::Utf8 => return text_column(grid, column),
        _ => None,
    };
    quickly.map_or_else(|| stored_cells(grid.column(column), data), Ok)
}

#[inline(always)]
fn whole_date(bytes: &[u8], length: usize) -> Option<i32> {
    match bytes[..length] {
        [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] => date::days([y1, y2, y3, y4], [m1, m2], [d1, d2]),
        _ => None,
    }
}

fn text_column(grid: &Grid, column: usize) -> Result<ArrayRef> {
    let bytes = grid.bytes();
    let cell_bytes: usize = grid.spans(column, 1).map(|span| span.len()).sum();
    let mut values = Vec::with_capacity(cell_bytes + lines::STRIDE);
    let mut offsets = vec![0; grid.rows() + 1];
    let mut has_nulls = false;
    for (end, span) in offsets[1..].iter_mut().zip(grid.spans(column, 1)) {
        has_nulls |= span.is_empty();
        match &bytes[span.start..] {
            [b'"', ..] => values.extend_from_slice(&lines::text(&bytes[span]).unwrap_or_default()),
            onwards => lines::push_first(&mut values, onwards, span.len()),
        }
        *end = values.len() as i32;
    }
    let nulls = has_nulls.then(|| filled_cells(grid, column));
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::new(offsets.into()),
        Buffer::from_vec(values),
        nulls,
    )?))
}

fn filled_cells(grid: &Grid, column: usize) -> NullBuffer {
    NullBuffer::new(BooleanBuffer::collect_bool(grid.rows(), |row| {
        !grid.span(row, column, 1).is_empty()
    }))
}

/// The values of stored text, in its column's type.
pub fn stored_text(text: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    if *data == DataType::Utf8 {
        Ok(text.clone())
    } else {
        stored_cells(text.as_string::<i32>().iter(), data)
    }
}

/// A column of microseconds may have text with finer digits, where no type holds those. Its upload warned of that.
fn stored_cells<C: AsRef<[u8]>>(cells: impl ExactSizeIterator<Item = Option<C>>, data: &DataType) -> Result<ArrayRef> {
    match data {
        DataType::Timestamp(TimeUnit::Microsecond, _) => moments::<true, C>(cells, data, TimeUnit::Microsecond),
        _ => parse(cells, data),
    }
}

fn moments<const DROPS_FINER_DIGITS: bool, C: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<C>>,
    data: &DataType,
    unit: TimeUnit,
) -> Result<ArrayRef> {
    let tick_nanos = unit_nanos(unit) as i64;
    let day_ticks = plain::DAY_NANOS / unit_nanos(unit);
    let ticks = |cell: &[u8]| {
        let Some(moment) = Moment::read(cell) else {
            return Tick::of(data)?.infinite_count(infinity_sign(cell)?.into());
        };
        // Whole days are whole ticks, so only the rest is divided, and that fits 64 bits.
        let days = i128::from(moment.days.unwrap_or(0));
        let nanos = Moment { days: None, ..moment }.total_nanos() as i64;
        if !DROPS_FINER_DIGITS && nanos % tick_nanos != 0 {
            return None;
        }
        (days * day_ticks + i128::from(nanos.div_euclid(tick_nanos)))
            .try_into()
            .ok()
    };
    cast(&primitive::<Int64Type, C>(cells, &DataType::Int64, ticks)?, data)
}

/// Nothing where a cell is neither such a number nor empty. `in_words` is given the rest of the block and the cell's
/// length, and leaves to `alone` what it cannot read.
fn numbers<T: ArrowPrimitiveType>(
    grid: &Grid,
    column: usize,
    data: &DataType,
    in_words: impl Fn(&[u8], usize) -> Option<T::Native>,
    alone: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut values = vec![T::Native::default(); grid.rows()];
    let mut has_nulls = false;
    for (value, span) in values.iter_mut().zip(grid.spans(column, 1)) {
        match in_words(&grid.bytes()[span.start..], span.len()) {
            Some(short) => *value = short,
            None if span.is_empty() => has_nulls = true,
            None => *value = alone(&grid.bytes()[span])?,
        }
    }
    let numbers = PrimitiveArray::<T>::new(values.into(), has_nulls.then(|| filled_cells(grid, column)));
    Some(Arc::new(numbers.with_data_type(data.clone())))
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
        Date32 => primitive::<Date32Type, C>(cells, data, |cell| match Moment::read(cell) {
            Some(moment) => moment.days,
            None => infinity_sign(cell).map(|sign| sign * i32::MAX),
        }),
        Date64 => moments::<false, C>(cells, data, TimeUnit::Millisecond),
        Time64(unit) | Timestamp(unit, _) => moments::<false, C>(cells, data, *unit),
        Interval(IntervalUnit::MonthDayNano) => {
            primitive::<IntervalMonthDayNanoType, C>(cells, data, |cell| Parts::read(cell)?.to_arrow())
        }
        Boolean => Ok(Arc::new(
            each(cells, data, plain::boolean).collect::<Result<BooleanArray>>()?,
        )),
        _ if Kind::of(data) == Kind::Binary => {
            let bytes = each(cells, data, |cell| BASE64_STANDARD.decode(cell).ok()).collect::<Result<BinaryArray>>()?;
            cast(&(Arc::new(bytes) as ArrayRef), data)
        }
        _ if Kind::of(data).is_nested() => {
            parse_json(&text(cells)?.as_string::<i32>().iter().collect::<Vec<_>>(), data)
        }
        _ => cast(&text(cells)?, data),
    }
}

fn text<C: AsRef<[u8]>>(cells: impl ExactSizeIterator<Item = Option<C>>) -> Result<ArrayRef> {
    let mut builder = BinaryBuilder::with_capacity(cells.len(), cells.len() * 8);
    for cell in cells {
        builder.append_option(cell);
    }
    Ok(Arc::new(StringArray::try_from_binary(builder.finish())?))
}

#[cold]
fn misfit(cell: &[u8], data: &DataType) -> Error {
    Code::BadValue.because(format!(
        "{} does not fit the type {data}. Convert its column to text.",
        quoted(cell)
    ))
}

fn each<C: AsRef<[u8]>, T>(
    cells: impl Iterator<Item = Option<C>>,
    data: &DataType,
    value: impl Fn(&[u8]) -> Option<T>,
) -> impl Iterator<Item = Result<Option<T>>> {
    cells.map(move |cell| {
        cell.map(|cell| value(cell.as_ref()).ok_or_else(|| misfit(cell.as_ref(), data)))
            .transpose()
    })
}

fn primitive<T: ArrowPrimitiveType, C: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<C>>,
    data: &DataType,
    value: impl Fn(&[u8]) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(cells.len());
    let mut nulls = NullBufferBuilder::new(cells.len());
    for cell in cells {
        nulls.append(cell.is_some());
        values.push(match cell {
            Some(cell) => value(cell.as_ref()).ok_or_else(|| misfit(cell.as_ref(), data))?,
            None => T::Native::default(),
        });
    }
    Ok(Arc::new(
        PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(data.clone()),
    ))
}

fn nested_misfit(error: serde_json::Error) -> Error {
    Code::BadValue.because(format!("A nested value does not fit its column's type: {error}."))
}

/// JSON values as an array of the type `data`.
fn parse_json(values: &[Option<&str>], data: &DataType) -> Result<ArrayRef> {
    let values: Vec<_> = values
        .iter()
        .map(|value| value.filter(|json| *json != "null"))
        .collect();
    let nulls = Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    let objects = || {
        values
            .iter()
            .map(|value| json::members(value.unwrap_or("{}")).map_err(nested_misfit))
    };
    match data {
        DataType::List(item) | DataType::FixedSizeList(item, _) => {
            let lists = values
                .iter()
                .map(|value| json::items(value.unwrap_or("[]")).map_err(nested_misfit));
            let lists = lists.collect::<Result<Vec<_>>>()?;
            let items = parse_json(
                &lists.iter().flatten().copied().map(Some).collect::<Vec<_>>(),
                item.data_type(),
            )?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            let list: ArrayRef = Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?);
            cast(&list, data)
        }
        DataType::Struct(fields) => {
            let absent = vec![None; values.len()];
            let mut by_name = HashMap::default();
            for (row, object) in objects().enumerate() {
                for (name, member) in object? {
                    by_name.entry(name).or_insert_with(|| absent.clone())[row] = Some(member);
                }
            }
            let child =
                |field: &FieldRef| parse_json(by_name.get(field.name().as_str()).unwrap_or(&absent), field.data_type());
            let children = fields.iter().map(child).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                values.len(),
            )?))
        }
        DataType::Map(entry, is_sorted) => {
            let DataType::Struct(pair) = entry.data_type() else {
                return Err(Error::internal("a map without entries"));
            };
            let objects = objects().collect::<Result<Vec<_>>>()?;
            let (keys, items): (Vec<_>, Vec<_>) = objects
                .iter()
                .flatten()
                .map(|(key, item)| (Some(key.as_bytes()), Some(*item)))
                .unzip();
            let keys = parse(keys.into_iter(), pair[0].data_type())?;
            let items = parse_json(&items, pair[1].data_type())?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, items], None)?;
            let offsets = OffsetBuffer::from_lengths(objects.iter().map(Vec::len));
            Ok(Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries,
                nulls,
                *is_sorted,
            )?))
        }
        _ => {
            let cells = values
                .iter()
                .map(|value| json::cell(value.unwrap_or("null")).map_err(nested_misfit));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            parse(cells.iter().map(|cell| cell.as_deref()), data)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_column_of_a_block_has_the_values_that_its_cells_have_alone() {
        let text = ["a", "", "\"\"", "\"b,\"\"c\"", "longer than one stride of bytes", "é"];
        for (cells, data) in [
            (&text[..], DataType::Utf8),
            (&["2024-02-29", "", "0001-01-01"], DataType::Date32),
            (&["2024-02-29", "infinity"], DataType::Date32),
        ] {
            let lines = cells.join("\n") + "\n";
            let grid = Grid::new(lines.as_bytes(), cells.len()).unwrap();
            assert_eq!(
                &column(&grid, 0, &data).unwrap(),
                &parse(grid.column(0), &data).unwrap()
            );
        }
    }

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
                let values = read(&cells).unwrap();
    let expected = PrimitiveArray::<Int64Type>::from_iter(cells.iter().map(|cell| cell.parse().ok()));
                prop_assert_eq!(values.as_primitive::<Int64Type>(), &expected);
                prop_assert!(read(&[vec![stray], cells].concat()).is_err());
            }
        }
}
