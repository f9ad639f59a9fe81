//! Brings typed values to another type without changing them: to the few layouts that joind stores, or to
//! the types of a user's schema.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, FixedSizeListArray, ListArray, MapArray, StringArray, StructArray,
    new_null_array,
};
use arrow::datatypes::{DataType, Field, Fields};
use arrow::error::ArrowError;
use uuid::Uuid;

use super::parse::{self, cast};
use super::spell;
use crate::model::error::quoted;
use crate::model::{Code, Error, Kind, Result, limits};

pub fn is_uuid(field: &Field) -> bool {
    let is_labelled = field.extension_type_name() == Some("arrow.uuid")
        || field.metadata().get("logicalType").is_some_and(|t| t == "uuid");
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
            let text = |bytes| Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
            Arc::new(
                array
                    .as_fixed_size_binary()
                    .iter()
                    .map(|bytes| bytes.and_then(text))
                    .collect::<StringArray>(),
            )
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
        (Utf8, _) => parse::parse_text(array, data)?,
        // Through its digits, a decimal becomes the nearest float. Arrow's cast divides, and can miss it.
        (from, _) if Kind::of(from).is_nested() || data.is_floating() && !from.is_floating() => {
            parse::parse_text(&spell::spell(array)?, data)?
        }
        (from, _) => {
            // Arrow's cast rounds in silence, so the value must come back from it unchanged.
            let changed = cast(array, data)?;
            if !data.is_floating() && cast(&changed, from)?.as_ref() != array.as_ref() {
                return Err(Code::BadValue.because(format!(
                    "A value of {from} would lose digits as {data}. Choose a wider type."
                )));
            }
            changed
        }
    })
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
