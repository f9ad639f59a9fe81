//! JSON text, taken apart without passing its numbers through floats.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashMapExt};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::parse;
use crate::model::{Code, Error, Result};

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's names and the JSON of their values, in order and with any repeats.
pub fn members(json: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &str)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(Cow<'de, str>, &'de str)>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let entries = std::iter::from_fn(|| map.next_entry::<Text, &RawValue>().transpose());
            entries.map(|entry| entry.map(|(name, value)| (name.0, value.get()))).collect()
        }
    }
    let mut source = serde_json::Deserializer::from_str(json);
    let members = source.deserialize_map(Members)?;
    source.end().map(|()| members)
}

/// The JSON of an array's items.
pub fn items(json: &str) -> serde_json::Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(RawValue::get).collect())
}

/// A value as a cell shows it: a string's content, nothing for null, and else compact JSON.
pub fn cell(json: &str) -> serde_json::Result<Option<Cow<'_, str>>> {
    Ok(match json.as_bytes().first() {
        Some(b'n') | None => None,
        Some(b'"') => Some(serde_json::from_str::<Text>(json)?.0),
        Some(b'[' | b'{') => Some(Cow::Owned(compact(json)?)),
        Some(_) => Some(Cow::Borrowed(json)),
    })
}

/// Drops white space, and spells every string in one way.
fn compact(mut json: &str) -> serde_json::Result<String> {
    let mut out = String::with_capacity(json.len());
    loop {
        let (between, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
        out.extend(between.split_ascii_whitespace());
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<Text>();
        let Some(string) = strings.next() else { return Ok(out) };
        out.push_str(&serde_json::to_string(&string?.0)?);
        json = &rest[strings.byte_offset()..];
    }
}

pub fn push_string(out: &mut Vec<u8>, text: &[u8]) {
    if text.iter().fold(false, |found, &b| found | (b < b' ') | (b == b'"') | (b == b'\\')) {
        serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("memory takes any text");
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}

fn misfit(error: serde_json::Error) -> Error {
    Code::BadValue.because(format!("A nested value does not fit its column's type: {error}."))
}

/// JSON values as an array of the type `data`.
pub fn parse(values: &[Option<&str>], data: &DataType) -> Result<ArrayRef> {
    let values: Vec<_> = values.iter().map(|value| value.filter(|json| *json != "null")).collect();
    let nulls = Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    let objects =
        || values.iter().map(|json| members(json.unwrap_or("{}")).map_err(misfit)).collect::<Result<Vec<_>>>();
    Ok(match data {
        DataType::List(item) | DataType::FixedSizeList(item, _) => {
            let lists =
                values.iter().map(|json| items(json.unwrap_or("[]")).map_err(misfit)).collect::<Result<Vec<_>>>()?;
            let all = parse(&lists.iter().flatten().copied().map(Some).collect::<Vec<_>>(), item.data_type())?;
            let list =
                ListArray::try_new(item.clone(), OffsetBuffer::from_lengths(lists.iter().map(Vec::len)), all, nulls)?;
            parse::cast(&(Arc::new(list) as ArrayRef), data)?
        }
        DataType::Struct(fields) => {
            let mut by_name = HashMap::new();
            for (row, object) in objects()?.into_iter().enumerate() {
                for (name, json) in object {
                    by_name.entry(name).or_insert_with(|| vec![None; values.len()])[row] = Some(json);
                }
            }
            let absent = vec![None; values.len()];
            let children =
                fields.iter().map(|f| parse(by_name.get(f.name().as_str()).unwrap_or(&absent), f.data_type()));
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children.collect::<Result<_>>()?,
                nulls,
                values.len(),
            )?)
        }
        DataType::Map(entry, sorted) => {
            let (DataType::Struct(fields), objects) = (entry.data_type(), objects()?) else {
                return Err(Error::internal("a map without entries"));
            };
            let (keys, items): (Vec<_>, Vec<_>) =
                objects.iter().flatten().map(|(k, v)| (Some(k.as_bytes()), Some(*v))).unzip();
            let children =
                vec![parse::parse(keys.into_iter(), fields[0].data_type())?, parse(&items, fields[1].data_type())?];
            let offsets = OffsetBuffer::from_lengths(objects.iter().map(Vec::len));
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                StructArray::try_new(fields.clone(), children, None)?,
                nulls,
                *sorted,
            )?)
        }
        _ => {
            let cells =
                values.iter().map(|json| cell(json.unwrap_or("null")).map_err(misfit)).collect::<Result<Vec<_>>>()?;
            parse::parse(cells.iter().map(|cell| cell.as_deref()), data)?
        }
    })
}
