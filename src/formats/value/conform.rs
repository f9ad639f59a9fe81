//! Brings typed values to another type without changing them: to the few layouts that joind stores, or to
//! the types of a user's schema.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, FixedSizeListArray, Int32Array, IntervalMonthDayNanoArray,
    ListArray, MapArray, StringArray, StringBuilder, StructArray, new_null_array,
};
use arrow::datatypes::{DataType, Field, Fields, IntervalMonthDayNano};
use arrow::error::ArrowError;
use bytes::Buf;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::parse::{self, cast};
use super::plain::Number;
use super::{spell, ticks};
use crate::model::error::quoted;
use crate::model::{Code, Error, Kind, Result, limits, names};

/// Parquet's interval is months, days and milliseconds, each in 32 bits.
pub const INTERVAL_BYTES: i32 = 12;
/// An attribute of joind's own in an Avro schema: the 16 bytes of a UUID.
pub const UUID_BYTES: &str = "uuid-bytes";
/// A logical type of joind's own: a symbol's position among those that follow this, with commas between them.
pub const ENUM_OF: &str = "enum:";

fn logical_type(field: &Field) -> &str {
    field.metadata().get("logicalType").map_or("", String::as_str)
}

pub fn is_uuid(field: &Field) -> bool {
    let is_labelled = field.extension_type_name() == Some("arrow.uuid")
        || logical_type(field) == "uuid"
        || field.metadata().contains_key(UUID_BYTES);
    is_labelled && *field.data_type() == DataType::FixedSizeBinary(16)
}

/// The type in which a file's column is stored. `depth` is the nesting above it.
pub fn stored_type(field: &Field, depth: usize) -> Result<DataType> {
    use DataType::*;
    if depth > limits::NESTING {
        return Err(Code::TooLarge.because("The data is nested more than 64 levels deep. Flatten it."));
    }
    let child = |field: &Field, name: &str| Ok::<_, Error>(Field::new(name, stored_type(field, depth + 1)?, true));
    Ok(match field.data_type() {
        _ if is_uuid(field) => Utf8,
        LargeUtf8 | Utf8View | Union(..) => Utf8,
        LargeBinary | BinaryView => Binary,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => stored_type(&Field::new("", (**values).clone(), true), depth)?,
        RunEndEncoded(_, values) => stored_type(values, depth)?,
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => List(child(item, "item")?.into()),
        FixedSizeList(item, size) => FixedSizeList(child(item, "item")?.into(), *size),
        Struct(fields) => Struct(
            fields
                .iter()
                .map(|field| child(field, field.name()))
                .collect::<Result<_>>()?,
        ),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                let pair = vec![child(&pair[0], "key")?.with_nullable(false), child(&pair[1], "value")?];
                Map(Field::new_struct("entries", pair, false).into(), false)
            }
            _ => return Err(Code::BadFile.because("A map has no keys and values. Write the file again.")),
        },
        other => other.clone(),
    })
}

fn misfit(error: ArrowError) -> Error {
    Code::BadValue.because(format!(
        "A nested value does not fit: {error}. Allow null in the schema, or fill it in."
    ))
}

/// `array` as the type of `target`. A value that would change, or a null that has no place, is an error.
pub fn conform(array: &ArrayRef, target: &Field) -> Result<ArrayRef> {
    use DataType::*;
    let data = target.data_type();
    if let Some(symbols) = logical_type(target).strip_prefix(ENUM_OF) {
        return enum_positions(array, symbols);
    }
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), data) {
        (from, to) if from == to => array.clone(),
        _ if array.logical_null_count() == array.len() => new_null_array(data, array.len()),
        (Dictionary(_, values), _) => conform(&cast(array, values)?, target)?,
        (RunEndEncoded(_, values), _) => conform(&cast(array, values.data_type())?, target)?,
        (FixedSizeList(..), FixedSizeList(item, size)) => {
            let values = conform(array.as_fixed_size_list().values(), item)?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *size, values, nulls).map_err(misfit)?)
        }
        (LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _), List(_)) => {
            conform(&cast(array, &List(item.clone()))?, target)?
        }
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            Arc::new(
                ListArray::try_new(
                    item.clone(),
                    list.offsets().clone(),
                    conform(list.values(), item)?,
                    nulls,
                )
                .map_err(misfit)?,
            )
        }
        (Struct(_), Struct(fields)) => conform_struct(array.as_struct(), fields)?,
        (Map(..), Map(entry, sorted)) => {
            let Struct(pair) = entry.data_type() else {
                return cast(array, data);
            };
            let map = array.as_map();
            let entries = vec![conform(map.keys(), &pair[0])?, conform(map.values(), &pair[1])?];
            let entries = StructArray::try_new(pair.clone(), entries, None).map_err(misfit)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, *sorted).map_err(misfit)?)
        }
        (Union(..), Utf8) => {
            let union = array.as_union();
            let text = |row| {
                let value = union.value(row);
                let stored = stored_type(&Field::new("", value.data_type().clone(), true), 0)?;
                let text = spell::spell(&conform(&value, &Field::new("", stored, true))?)?;
                Ok(text.as_string::<i32>().iter().next().flatten().map(String::from))
            };
            Arc::new((0..array.len()).map(text).collect::<Result<StringArray>>()?)
        }
        (FixedSizeBinary(16), Utf8) => {
            let mut texts = StringBuilder::with_capacity(array.len(), array.len() * Hyphenated::LENGTH);
            let mut text = [0; Hyphenated::LENGTH];
            for bytes in array.as_fixed_size_binary() {
                match bytes.and_then(|bytes| Uuid::from_slice(bytes).ok()) {
                    Some(uuid) => texts.append_value(uuid.hyphenated().encode_lower(&mut text)),
                    None => texts.append_null(),
                }
            }
            Arc::new(texts.finish())
        }
        (FixedSizeBinary(INTERVAL_BYTES), Interval(_)) => {
            let intervals = array
                .as_fixed_size_binary()
                .iter()
                .map(|bytes| bytes.map(parquet_interval));
            Arc::new(IntervalMonthDayNanoArray::from_iter(intervals))
        }
        (Utf8, _) if is_uuid(target) => {
            let bytes = |text| {
                Uuid::parse_str(text).map_err(|_| Code::BadValue.because(format!("{} is no UUID.", quoted(text))))
            };
            let uuids = array
                .as_string::<i32>()
                .iter()
                .map(|text| text.map(bytes).transpose())
                .collect::<Result<Vec<_>>>()?;
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                uuids.into_iter(),
                16,
            )?)
        }
        (LargeUtf8 | Utf8View | LargeBinary | BinaryView, _) | (Utf8, Binary) => cast(array, data)?,
        (_, Utf8) => spell::spell(array)?,
        (_, Dictionary(_, values)) => cast(&conform(array, &Field::new("", (**values).clone(), true))?, data)?,
        (Float16 | Float32, Float64) => cast(array, data)?,
        (_, Float32 | Float64) => floats(array, data)?,
        (Utf8, _) => parse::parse_text(array, data)?,
        (from, _) if Kind::of(from).is_nested() => parse::parse_text(&spell::spell(array)?, data)?,
        _ => ticks::keeping_infinities(array, data, |finite| cast_exactly(finite, data))?,
    })
}

/// Arrow's cast rounds in silence, so the value must come back from it unchanged.
fn cast_exactly(array: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    let changed = cast(array, data)?;
    if cast(&changed, from)?.as_ref() != array.as_ref() {
        return Err(Code::BadValue.because(format!(
            "A value of {from} would lose digits as {data}. Choose a wider type."
        )));
    }
    Ok(changed)
}

fn parquet_interval(mut bytes: &[u8]) -> IntervalMonthDayNano {
    const MILLISECOND_NANOS: i64 = 1_000_000;
    let months = bytes.get_i32_le();
    let days = bytes.get_i32_le();
    IntervalMonthDayNano::new(months, days, i64::from(bytes.get_u32_le()) * MILLISECOND_NANOS)
}

fn enum_positions(array: &ArrayRef, symbols: &str) -> Result<ArrayRef> {
    let positions: HashMap<_, _> = symbols.split(',').zip(0..).collect();
    let position = |text: &str| {
        positions.get(text).copied().ok_or_else(|| {
            let known = names::list(symbols.split(','));
            Code::BadValue.because(format!(
                "{} is none of the enum's symbols, {known}. Add it to them.",
                quoted(text)
            ))
        })
    };
    let text = conform(array, &Field::new("", DataType::Utf8, true))?;
    let positions = text
        .as_string::<i32>()
        .iter()
        .map(|text| text.map(position).transpose());
    Ok(Arc::new(positions.collect::<Result<Int32Array>>()?))
}

/// Through its digits, a number becomes the nearest float. Arrow's cast divides a decimal, and can miss it.
fn floats(array: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    let text = spell::spell(array)?;
    let floats = parse::parse_text(&text, data)?;
    let shortest = spell::spell(&floats)?;
    let widened = spell::spell(&cast(&floats, &DataType::Float64)?)?;
    let identity = |text: &ArrayRef, row| {
        let mut identity = Vec::new();
        Number::read(text.as_string::<i32>().value(row).as_bytes())?.push_identity(&mut identity);
        Some(identity)
    };
    for row in (0..text.len()).filter(|row| text.is_valid(*row)) {
        let given = identity(&text, row);
        if given.is_some() && given != identity(&shortest, row) && given != identity(&widened, row) {
            let name = if *data == DataType::Float32 { "float" } else { "double" };
            return Err(Code::BadValue.because(format!(
                "{} would lose digits as a {name}. Choose a wider type, such as a decimal, or round it.",
                text.as_string::<i32>().value(row)
            )));
        }
    }
    Ok(floats)
}

/// Fields meet by name. Where both have as many, one that the target does not name meets by its position.
fn conform_struct(array: &StructArray, target: &Fields) -> Result<ArrayRef> {
    let is_unnamed = |field: &Field| target.find(field.name()).is_none();
    if array.num_columns() != target.len()
        && let Some(extra) = array.fields().iter().find(|field| is_unnamed(field))
    {
        return Err(Code::BadValue.because(format!("The schema has no field {}. Add it.", quoted(extra.name()))));
    }
    let mut children = Vec::new();
    for (position, field) in target.iter().enumerate() {
        children.push(match array.column_by_name(field.name()) {
            Some(child) => conform(child, field)?,
            None if array.fields().get(position).is_some_and(|own| is_unnamed(own)) => {
                conform(array.column(position), field)?
            }
            None => new_null_array(field.data_type(), array.len()),
        });
    }
    let conformed = StructArray::try_new_with_length(target.clone(), children, array.nulls().cloned(), array.len());
    Ok(Arc::new(conformed.map_err(misfit)?))
}
