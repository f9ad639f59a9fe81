//! Arrow values to plain text, and plain text to JSON.

use std::io::Write;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float16Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Offset, SecondsFormat};

use super::ticks::{self, Tick};
use super::{date, json, plain};
use crate::model::{Code, Kind, Result};

const DATE_BYTES: usize = "2024-01-31".len();

/// Writes the value of a row that is not null.
pub type Speller<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

fn always<'a>(spell: impl Fn(usize, &mut Vec<u8>) + 'a) -> Speller<'a> {
    Box::new(move |row, out| {
        spell(row, out);
        Ok(())
    })
}

/// An array's values as CSV output shows them, before any quoting.
pub fn spell(array: &ArrayRef) -> Result<ArrayRef> {
    if *array.data_type() == DataType::Utf8 {
        return Ok(array.clone());
    }
    let speller = speller(array)?;
    let nulls = array.logical_nulls();
    let mut builder = BinaryBuilder::with_capacity(array.len(), array.len() * 8);
    let mut text = Vec::new();
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            builder.append_null();
        } else {
            text.clear();
            speller(row, &mut text)?;
            builder.append_value(&text);
        }
    }
    Ok(Arc::new(StringArray::try_from_binary(builder.finish())?))
}

pub fn speller(array: &dyn Array) -> Result<Speller<'_>> {
    fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
        out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }
    let base64 = |bytes: &[u8], out: &mut Vec<u8>| out.extend_from_slice(BASE64_STANDARD.encode(bytes).as_bytes());
    macro_rules! values {
        ($array:expr, $spell:expr) => {{
            let values = $array;
            always(move |row, out| $spell(values.value(row), out))
        }};
    }
    Ok(match array.data_type() {
        DataType::Utf8 => {
            values!(array.as_string::<i32>(), |text: &str, out: &mut Vec<u8>| out
                .extend_from_slice(text.as_bytes()))
        }
        DataType::Int32 => values!(array.as_primitive::<Int32Type>(), integer),
        DataType::Int64 => values!(array.as_primitive::<Int64Type>(), integer),
        DataType::Float16 => values!(array.as_primitive::<Float16Type>(), |half, out| float(
            f32::from(half),
            out
        )),
        DataType::Float32 => values!(array.as_primitive::<Float32Type>(), float),
        DataType::Float64 => values!(array.as_primitive::<Float64Type>(), float),
        &DataType::Decimal128(_, scale @ 0..) => {
            values!(array.as_primitive::<Decimal128Type>(), |v, out| decimal(v, scale, out))
        }
        DataType::Date32 if date::have_four_digit_years(array.as_primitive::<Date32Type>().values()) => {
            values!(array.as_primitive::<Date32Type>(), date::push)
        }
        DataType::Binary => values!(array.as_binary::<i32>(), base64),
        DataType::FixedSizeBinary(_) => values!(array.as_fixed_size_binary(), base64),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let item = json_speller(array.as_list::<i32>().values())?;
            Box::new(move |row, out| joined(b"[]", between(list.offsets(), row), &item, out))
        }
        &DataType::FixedSizeList(_, size) => {
            let item = json_speller(array.as_fixed_size_list().values())?;
            let size = size as usize;
            Box::new(move |row, out| joined(b"[]", row * size..(row + 1) * size, &item, out))
        }
        DataType::Struct(fields) => {
            let children = array
                .as_struct()
                .columns()
                .iter()
                .map(|child| json_speller(child))
                .collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                let member = |n: usize, out: &mut Vec<u8>| {
                    json::push_string(out, fields[n].name().as_bytes());
                    out.push(b':');
                    children[n](row, out)
                };
                joined(b"{}", 0..fields.len(), &member, out)
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let keys = spell(array.as_map().keys())?;
            let value = json_speller(array.as_map().values())?;
            let member = move |n: usize, out: &mut Vec<u8>| {
                json::push_string(out, keys.as_string::<i32>().value(n).as_bytes());
                out.push(b':');
                value(n, out)
            };
            Box::new(move |row, out| joined(b"{}", between(map.offsets(), row), &member, out))
        }
        data => match Tick::of(data) {
            Some(tick) => temporal_speller(array, tick)?,
            None => library_speller(array)?,
        },
    })
}

fn library_speller(array: &dyn Array) -> Result<Speller<'_>> {
    const OPTIONS: FormatOptions = FormatOptions::new()
        .with_display_error(false)
        .with_datetime_format(Some("%Y-%m-%d"));
    let formatter = ArrayFormatter::try_new(array, &OPTIONS)?;
    Ok(Box::new(move |row, out| {
        let text = formatter.value(row).try_to_string().map_err(|e| {
            Code::BadValue.because(format!(
                "A value has no spelling as text: {e}. Ask for Parquet or Arrow instead."
            ))
        })?;
        Ok(out.write_all(text.as_bytes())?)
    }))
}

/// An instant as the clocks of `zone` showed it. RFC 3339 has no offset with seconds, as most zones had before 1900
/// and Liberia until 1972. The library would round that, and so move the instant. Such a one is written in UTC.
fn in_zone(nanos: i128, zone: &Tz) -> Option<String> {
    let second = ticks::unit_nanos(TimeUnit::Second);
    let seconds = i64::try_from(nanos.div_euclid(second)).ok()?;
    let utc = DateTime::from_timestamp(seconds, nanos.rem_euclid(second) as u32)?;
    let local = utc.with_timezone(zone);
    Some(match local.offset().fix().local_minus_utc() % 60 {
        0 => local.to_rfc3339_opts(SecondsFormat::AutoSi, true),
        _ => utc.to_rfc3339_opts(SecondsFormat::AutoSi, true),
    })
}

/// The library has no spelling for the infinities, or for the end of a day, which DuckDB and PostgreSQL have.
fn temporal_speller(array: &dyn Array, tick: Tick) -> Result<Speller<'_>> {
    let counts = ticks::counts(array)?;
    let is_time = Kind::of(array.data_type()) == Kind::Time;
    let zone = match array.data_type() {
        DataType::Timestamp(_, Some(zone)) => Some(zone.parse::<Tz>()?),
        _ => None,
    };
    let usual = library_speller(array)?;
    Ok(Box::new(move |row, out| {
        let text = match tick.total_nanos(counts.value(row)) {
            ticks::INFINITE_NANOS => "infinity",
            nanos if nanos == -ticks::INFINITE_NANOS => "-infinity",
            plain::DAY_NANOS if is_time => "24:00:00",
            nanos => {
                return match zone.as_ref().and_then(|zone| in_zone(nanos, zone)) {
                    Some(text) => Ok(out.write_all(text.as_bytes())?),
                    None => usual(row, out),
                };
            }
        };
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }))
}

fn between(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn joined(
    brackets: &[u8; 2],
    items: std::ops::Range<usize>,
    item: &dyn Fn(usize, &mut Vec<u8>) -> Result<()>,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.push(brackets[0]);
    for n in items.clone() {
        if n > items.start {
            out.push(b',');
        }
        item(n, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}

/// The shortest digits. An exponent gets its sign, so that the text is read as a number again.
fn float(value: impl std::fmt::Debug, out: &mut Vec<u8>) {
    let start = out.len();
    write!(out, "{value:?}").expect("memory takes any text");
    if let Some(e) = out[start..]
        .iter()
        .position(|b| *b == b'e')
        .filter(|e| out[start + e + 1] != b'-')
    {
        out.insert(start + e + 1, b'+');
    }
}

fn decimal(value: i128, scale: i8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(short) => buffer.format(short).as_bytes(),
        Err(_) => buffer.format(value.unsigned_abs()).as_bytes(),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
    out.extend_from_slice(if value < 0 { b"-" } else { b"" });
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale as usize - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Writes any row as JSON.
fn json_speller(array: &dyn Array) -> Result<Speller<'_>> {
    let speller = speller(array)?;
    let nulls = array.logical_nulls();
    let kind = Kind::of(array.data_type());
    Ok(Box::new(move |row, out| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            push_json(out, None, kind);
        } else {
            let mut text = Vec::new();
            speller(row, &mut text)?;
            push_json(out, Some(&text), kind);
        }
        Ok(())
    }))
}

/// Writes the plain spelling of a value of this kind as JSON.
pub fn push_json(out: &mut Vec<u8>, text: Option<&[u8]>, kind: Kind) {
    let Some(text) = text else {
        return out.extend_from_slice(b"null");
    };
    match kind {
        Kind::Integer | Kind::Decimal | Kind::Float => match (text, plain::special_float(text)) {
            (_, Some(special)) if special.is_nan() => out.extend_from_slice(b"\"NaN\""),
            (_, Some(special)) => out.extend_from_slice(if special < 0.0 {
                b"\"-Infinity\""
            } else {
                b"\"Infinity\""
            }),
            ([b'.', ..], _) => out.extend(b"0".iter().chain(text)),
            ([b'-', b'.', ..], _) => out.extend(b"-0".iter().chain(&text[1..])),
            _ => out.extend_from_slice(text),
        },
        Kind::Boolean => out.extend(text.iter().map(u8::to_ascii_lowercase)),
        Kind::List | Kind::Struct | Kind::Map => out.extend_from_slice(text),
        Kind::Timestamp | Kind::Timestamptz if text.get(DATE_BYTES) == Some(&b' ') => {
            json::push_string(out, &[&text[..DATE_BYTES], b"T", &text[DATE_BYTES + 1..]].concat());
        }
        _ => json::push_string(out, text),
    }
}
