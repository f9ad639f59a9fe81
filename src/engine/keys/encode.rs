//! Makes a join's key into an integer or into bytes, which are equal exactly where the keys match.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, NullArray, UInt32Array, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};

use super::normalize::normalized;
use super::sort_key::interval_nanos;
use crate::engine::exec::layout::Slot;
use crate::formats::value::identity;
use crate::formats::value::parse::cast;
use crate::formats::value::plain::{self, Number};
use crate::formats::value::ticks::Tick;
use crate::model::Result;
use crate::model::join::{Equality, Key, KeyPart};
use crate::model::side::{Side, Sides};
use crate::model::spec::Normalize;

/// Whether the key is one plain integer.
pub fn is_integer(key: &Key) -> bool {
    matches!(
        key.parts[..],
        [KeyPart {
            equality: Equality::Integer,
            ..
        }]
    ) && !key.nulls_match
}

/// Where nulls match, a key's first byte says whether it has one.
pub fn has_null_part(key: &Key, encoded: &[u8]) -> bool {
    key.nulls_match && encoded[0] == 1
}

/// What is compared of one side's expression.
pub fn compared_slot(part: &KeyPart, side: Side) -> Slot {
    match part.equality {
        // A number's text has all of its digits, whatever its type.
        Equality::Text | Equality::Number | Equality::Nested => Slot::text(&part.exprs[side]),
        Equality::Integer | Equality::Moment | Equality::Boolean => Slot::value(&part.exprs[side]),
    }
}

/// The rows in which two arrays of [`compared_slot`]s would not match, where null matches null.
pub fn differing_rows(part: &KeyPart, arrays: Sides<&ArrayRef>) -> Result<Vec<usize>> {
    let data = arrays.left.data_type();
    let suspects = if data == arrays.right.data_type() && !data.is_null() {
        UInt32Array::from_iter_values(distinct(arrays.left, arrays.right)?.values().set_indices_u32())
    } else {
        UInt32Array::from_iter_values(0..arrays.left.len() as u32)
    };
    let key = Key {
        parts: vec![part.clone()],
        nulls_match: true,
        normalize: Vec::new(),
    };
    let keys = Sides::try_from_fn(|side| to_bytes(&key, &[take(arrays[side], &suspects, None)?], suspects.len()))?;
    let differs = distinct(&keys.left, &keys.right)?;
    Ok(differs
        .values()
        .set_indices()
        .map(|suspect| suspects.value(suspect) as usize)
        .collect())
}

/// The key of one side. It is null where it matches nothing. A key without parts has Arrow's null type instead.
pub fn join_key(key: &Key, side: Side) -> Slot {
    let arguments = key.parts.iter().map(|part| compared_slot(part, side)).collect();
    if key.parts.is_empty() {
        Slot::hidden("key", DataType::Null, arguments, |_, rows| {
            Ok(Arc::new(NullArray::new(rows)))
        })
    } else if is_integer(key) {
        Slot::hidden("key", DataType::Int64, arguments, |parts, _| integers(&parts[0]))
    } else {
        let key = key.clone();
        Slot::hidden("key", DataType::Binary, arguments, move |parts, rows| {
            to_bytes(&key, parts, rows)
        })
    }
}

/// A column without values may be of any type.
fn has_no_values(array: &ArrayRef) -> bool {
    array.logical_null_count() == array.len()
}

fn integers(array: &ArrayRef) -> Result<ArrayRef> {
    if has_no_values(array) {
        Ok(new_null_array(&DataType::Int64, array.len()))
    } else {
        cast(array, &DataType::Int64)
    }
}

/// Days, times of day, instants and intervals, in nanoseconds.
pub fn nanos(array: &ArrayRef) -> Result<Vec<Option<i128>>> {
    if matches!(array.data_type(), DataType::Interval(_)) {
        return Ok(interval_nanos(array)?.iter().collect());
    }
    // A column of nulls may have any type.
    let tick = Tick::of(array.data_type());
    Ok(integers(array)?
        .as_primitive::<Int64Type>()
        .iter()
        .map(|ticks| Some(tick?.total_nanos(ticks?)))
        .collect())
}

fn steps<'a>(key: &'a Key, part: &KeyPart) -> &'a [Normalize] {
    if part.has_text() { &key.normalize } else { &[] }
}

/// ASCII has only one canonical form, so without `normalize` it is its own key.
fn is_own_key(texts: &ArrayRef, steps: &[Normalize]) -> bool {
    steps.is_empty() && texts.as_string::<i32>().values().is_ascii()
}

fn to_bytes(key: &Key, arrays: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
    if let ([part], [texts]) = (&key.parts[..], arrays)
        && part.equality == Equality::Text
        && !key.nulls_match
        && is_own_key(texts, steps(key, part))
    {
        return Ok(Arc::new(BinaryArray::from(texts.as_string::<i32>().clone())));
    }
    let writers = key
        .parts
        .iter()
        .zip(arrays)
        .map(|(part, array)| part_writer(array, part.equality, steps(key, part)));
    let writers = writers.collect::<Result<Vec<_>>>()?;
    // Each part is followed by its length, so that ("ab", "c") is not ("a", "bc"), nor a null empty text.
    let needs_lengths = writers.len() > 1 || key.nulls_match;
    let mut keys = BinaryBuilder::with_capacity(rows, rows * size_of::<i128>());
    let mut encoded = Vec::new();
    for row in 0..rows {
        encoded.clear();
        encoded.resize(usize::from(key.nulls_match), 0);
        let mut has_null = false;
        for write in &writers {
            let start = encoded.len();
            let is_present = write(row, &mut encoded).is_some();
            has_null |= !is_present;
            if needs_lengths {
                let length = if is_present {
                    (encoded.len() - start) as u32
                } else {
                    u32::MAX
                };
                encoded.extend_from_slice(&length.to_le_bytes());
            }
        }
        if key.nulls_match {
            encoded[0] = has_null.into();
        }
        keys.append_option((key.nulls_match || !has_null).then_some(&encoded));
    }
    Ok(Arc::new(keys.finish()))
}

/// Writes one part of a row's key. It writes and returns nothing where that is null.
type PartWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Option<()> + 'a>;

fn part_writer<'a>(array: &'a ArrayRef, equality: Equality, steps: &'a [Normalize]) -> Result<PartWriter<'a>> {
    let texts = array.as_string_opt::<i32>();
    let text = move |row| texts.filter(|texts| texts.is_valid(row)).map(|texts| texts.value(row));
    Ok(match equality {
        Equality::Text if is_own_key(array, steps) => {
            Box::new(move |row, out| text(row).map(|text| out.extend_from_slice(text.as_bytes())))
        }
        Equality::Text => {
            Box::new(move |row, out| normalized(text(row)?, steps).map(|text| out.extend_from_slice(text.as_bytes())))
        }
        Equality::Number => Box::new(move |row, out| text(row).map(|text| push_number(text.as_bytes(), out))),
        Equality::Nested => Box::new(move |row, out| identity::push_json(text(row)?, out).ok()),
        Equality::Moment => {
            let nanos = nanos(array)?;
            Box::new(move |row, out| nanos[row].map(|nanos| out.extend_from_slice(&nanos.to_le_bytes())))
        }
        Equality::Integer | Equality::Boolean => {
            let values = integers(array)?.as_primitive::<Int64Type>().clone();
            Box::new(move |row, out| {
                values
                    .is_valid(row)
                    .then(|| out.extend_from_slice(&values.value(row).to_le_bytes()))
            })
        }
    })
}

fn push_number(text: &[u8], out: &mut Vec<u8>) {
    match (Number::read(text), plain::special_float(text)) {
        (Some(number), _) => number.push_identity(out),
        (None, Some(f64::INFINITY)) => out.push(b'>'),
        (None, Some(f64::NEG_INFINITY)) => out.push(b'<'),
        (None, _) => out.push(b'?'),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;
    use crate::model::Type;
    use crate::model::expr::Expr;

    fn encoded(equality: Equality, nulls_match: bool, parts: &[Option<&str>]) -> Option<Vec<u8>> {
        let part = KeyPart {
            exprs: Sides::from_fn(|_| Expr::column(0, 0, &Type::spelled(DataType::Utf8))),
            equality,
        };
        let key = Key {
            parts: vec![part; parts.len()],
            nulls_match,
            normalize: Vec::new(),
        };
        let arrays: Vec<_> = parts
            .iter()
            .map(|text| Arc::new(StringArray::from(vec![*text])) as ArrayRef)
            .collect();
        to_bytes(&key, &arrays, 1)
            .unwrap()
            .as_binary::<i32>()
            .iter()
            .next()
            .unwrap()
            .map(Vec::from)
    }

    #[test]
    fn numbers_are_equal_exactly_where_their_values_are() {
        let classes: [&[&str]; 8] = [
            &["12", "12.00", "1.2e+1"],
            &["-12"],
            &["120", "1.2e+2"],
            &["0", "-0.0", "0e+5"],
            &["9007199254740993"],
            &["9007199254740992"],
            &["NaN", "nan"],
            &["inf", "Infinity"],
        ];
        let all = || {
            classes
                .iter()
                .enumerate()
                .flat_map(|(class, texts)| texts.iter().map(move |text| (class, *text)))
        };
        let key = |text| encoded(Equality::Number, false, &[Some(text)]);
        for ((class, text), (other_class, other)) in all().flat_map(|one| all().map(move |other| (one, other))) {
            assert_eq!(key(text) == key(other), class == other_class, "{text} and {other}");
        }
    }

    #[test]
    fn parts_do_not_run_into_each_other_and_nulls_match_only_if_asked_to() {
        let keys = [
            [Some("ab"), Some("c")],
            [Some("a"), Some("bc")],
            [Some("abc"), Some("")],
            [Some("abc"), None],
        ];
        let distinct: std::collections::HashSet<_> = keys
            .iter()
            .map(|key| encoded(Equality::Text, true, key).unwrap())
            .collect();
        assert_eq!(distinct.len(), keys.len());
        assert_eq!(encoded(Equality::Text, false, &keys[3]), None);
    }
}
