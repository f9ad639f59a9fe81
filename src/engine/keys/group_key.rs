//! Makes the values that rows are grouped by into an integer or into bytes, which are equal exactly where those are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::datatypes::DataType;

use super::composite::composite;
use super::sort_key::sort_key_of;
use crate::engine::exec::layout::Slot;
use crate::formats::value::parse::cast;
use crate::formats::value::ticks::{self, Tick};
use crate::formats::value::{identity, spell};
use crate::model::{Kind, Result};

/// The key of one value is null where that is, and such keys are equal. That of several values is always bytes.
pub fn group_key(values: Vec<Slot>) -> Slot {
    let parts = Vec::from_iter(values.into_iter().map(part));
    match &parts[..] {
        [] => constant_key(0),
        [only] if matches!(only.data_type(), Some(DataType::Int64 | DataType::Binary)) => only.clone(),
        _ => Slot::hidden("group key", DataType::Binary, parts, |parts, rows| {
            composite(parts, rows, true)
        }),
    }
}

pub fn constant_key(key: i64) -> Slot {
    Slot::hidden("constant key", DataType::Int64, Vec::new(), move |_, rows| {
        Ok(Arc::new(Int64Array::from_value(key, rows)))
    })
}

/// The values in a form that [`composite`] takes.
fn part(values: Slot) -> Slot {
    let data = values.data_type().unwrap_or(DataType::Binary);
    match (&data, Kind::of(&data)) {
        (DataType::Decimal128(..), _) => values,
        (DataType::Utf8, _) => converted(values, DataType::Binary, |texts| {
            let composed = identity::of_texts(texts);
            Ok(Arc::new(BinaryArray::from(composed.as_string::<i32>().clone())))
        }),
        (_, Kind::Integer | Kind::Boolean) => {
            converted(values, DataType::Int64, |integers| cast(integers, &DataType::Int64))
        }
        _ if Tick::of(&data).is_some() => {
            converted(values, DataType::Int64, |moments| Ok(Arc::new(ticks::counts(moments)?)))
        }
        (_, kind) if kind.is_nested() => converted(values, DataType::Binary, |nested| {
            identity::of_json(&spell::spell(nested)?)
        }),
        _ => sort_key_of(&[], vec![values]),
    }
}

fn converted(values: Slot, data: DataType, convert: fn(&ArrayRef) -> Result<ArrayRef>) -> Slot {
    Slot::hidden("group key", data, vec![values], move |values, _| convert(&values[0]))
}
