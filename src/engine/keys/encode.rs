//! Makes a join's key into an integer or into bytes, which are equal exactly where the keys match.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, Decimal128Array, Int64Array, NullArray, UInt32Array,
    new_null_array,
};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Int64Type};

use super::composite::{any_null, composite};
use super::normalize::normalized;
use super::sort_key::interval_nanos;
use crate::engine::exec::layout::Slot;
use crate::formats::value::identity;
use crate::formats::value::parse::cast;
use crate::formats::value::plain::{self, Number};
use crate::formats::value::ticks::{self, Tick};
use crate::model::join::{Equality, Key, KeyPart, Unit};
use crate::model::side::{Side, Sides};
use crate::model::spec::Normalize;
use crate::model::{Result, limits};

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
    let keys =
        Sides::try_from_fn(|side| to_bytes(&key, &[None], &[take(arrays[side], &suspects, None)?], suspects.len()))?;
    let differs = distinct(&keys.left, &keys.right)?;
    Ok(differs
        .values()
        .set_indices()
        .map(|suspect| suspects.value(suspect) as usize)
        .collect())
}

/// The key of one side. It is null where it matches nothing. A key without parts has Arrow's null type instead.
pub fn join_key(key: &Key, side: Side) -> Slot {
    let units = Vec::from_iter(key.parts.iter().map(KeyPart::common_unit));
    let argument = |(part, unit): (&KeyPart, &Option<Unit>)| match unit {
        Some(_) => Slot::value(&part.exprs[side]),
        None => compared_slot(part, side),
    };
    let arguments = key.parts.iter().zip(&units).map(argument).collect();
    let encoded = if key.parts.is_empty() {
        Slot::hidden("key", DataType::Null, arguments, |_, rows| {
            Ok(Arc::new(NullArray::new(rows)))
        })
    } else if units == [Some(Unit::Stored)] && !key.nulls_match {
        Slot::hidden("key", DataType::Int64, arguments, |parts, _| integers(&parts[0]))
    } else {
        let key = key.clone();
        Slot::hidden("key", DataType::Binary, arguments, move |parts, rows| {
            to_bytes(&key, &units, parts, rows)
        })
    };
    // Any values can be encoded.
    encoded.infallible_if(true)
}

/// A column without values may be of any type.
fn has_no_values(array: &ArrayRef) -> bool {
    array.logical_null_count() == array.len()
}

fn integers(array: &ArrayRef) -> Result<ArrayRef> {
    if has_no_values(array) {
        Ok(new_null_array(&DataType::Int64, array.len()))
    } else if Tick::of(array.data_type()).is_some() {
        Ok(Arc::new(ticks::counts(array)?))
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

/// `arrays` has the values of each part that has one of `units`, and else its [`compared_slot`].
fn to_bytes(key: &Key, units: &[Option<Unit>], arrays: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
    let mut parts = Vec::new();
    for ((part, unit), array) in key.parts.iter().zip(units).zip(arrays) {
        parts.push(match unit {
            Some(Unit::Stored) => integers(array)?,
            Some(Unit::Decimals(scale)) => decimals(array, *scale)?,
            None => identities(array, part.equality, steps(key, part))?,
        });
    }
    if key.nulls_match {
        let nulls = any_null(&parts);
        let has_null = |row: usize| i64::from(nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)));
        parts.insert(0, Arc::new(Int64Array::from_iter_values((0..rows).map(has_null))));
    }
    match &parts[..] {
        [only] if *only.data_type() == DataType::Binary => Ok(only.clone()),
        _ => composite(&parts, rows, key.nulls_match),
    }
}

/// Integers or decimals in units of `scale` decimals, of which they have no more.
fn decimals(array: &ArrayRef, scale: u8) -> Result<ArrayRef> {
    let (units, own_scale) = match array.data_type() {
        _ if has_no_values(array) => return Ok(new_null_array(&Decimal128Type::DATA_TYPE, array.len())),
        DataType::Decimal128(_, own_scale) => (array.clone(), own_scale.unsigned_abs()),
        _ => (cast(array, &DataType::Decimal128(limits::DECIMAL_DIGITS, 0))?, 0),
    };
    if own_scale == scale {
        return Ok(units);
    }
    let factor = 10_i128.pow(u32::from(scale - own_scale));
    let units = units.as_primitive::<Decimal128Type>();
    // Only what stands in the place of a null can overflow.
    Ok(Arc::new(
        units.unary::<_, Decimal128Type>(|units| units.saturating_mul(factor)),
    ))
}

/// What is equal exactly where a [`compared_slot`] matches, in a form that [`composite`] takes.
fn identities(array: &ArrayRef, equality: Equality, steps: &[Normalize]) -> Result<ArrayRef> {
    Ok(match equality {
        Equality::Text if is_own_key(array, steps) => Arc::new(BinaryArray::from(array.as_string::<i32>().clone())),
        Equality::Text => written(array, |text, out| {
            normalized(text, steps).map(|text| out.extend_from_slice(text.as_bytes()))
        }),
        Equality::Number => written(array, |text, out| {
            push_number(text.as_bytes(), out);
            Some(())
        }),
        Equality::Nested => written(array, |text, out| identity::push_json(text, out).ok()),
        Equality::Moment => Arc::new(Decimal128Array::from(nanos(array)?)),
        Equality::Integer | Equality::Boolean => integers(array)?,
    })
}

/// What `write` writes of each text. It is null where that returns nothing.
fn written(array: &ArrayRef, write: impl Fn(&str, &mut Vec<u8>) -> Option<()>) -> ArrayRef {
    let Some(texts) = array.as_string_opt::<i32>() else {
        return new_null_array(&DataType::Binary, array.len());
    };
    let mut keys = BinaryBuilder::with_capacity(texts.len(), texts.len() * size_of::<i128>());
    let mut key = Vec::new();
    for text in texts.iter() {
        key.clear();
        let is_present = text.and_then(|text| write(text, &mut key)).is_some();
        keys.append_option(is_present.then_some(&key));
    }
    Arc::new(keys.finish())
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
    use crate::formats::value::parse::parse_text;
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
        to_bytes(&key, &vec![None; parts.len()], &arrays, 1)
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

    /// Whether two cells match, as values of these types and as their texts.
    fn matches(cells: Sides<(&str, DataType)>) -> [bool; 2] {
        let part = KeyPart {
            exprs: Sides::from_fn(|side| Expr::column(0, 0, &Type::spelled(cells[side].1.clone()))),
            equality: Equality::Number,
        };
        let unit = part.common_unit();
        assert!(unit.is_some());
        let key = Key {
            parts: vec![part],
            ..Key::default()
        };
        [unit, None].map(|unit| {
            let keys = Sides::from_fn(|side| {
                let (text, data) = &cells[side];
                let text: ArrayRef = Arc::new(StringArray::from(vec![*text]));
                let array = parse_text(&text, if unit.is_some() { data } else { &DataType::Utf8 }).unwrap();
                to_bytes(&key, &[unit], &[array], 1).unwrap().to_data()
            });
            keys.left == keys.right
        })
    }

    #[test]
    fn decimals_of_any_scale_match_as_their_texts_do() {
        let cells = [
            ("12", DataType::Int64),
            ("-12", DataType::Int64),
            ("0", DataType::Int64),
            ("12.00", DataType::Decimal128(4, 2)),
            ("1.2e+1", DataType::Decimal128(9, 1)),
            ("1.2", DataType::Decimal128(9, 1)),
            ("-0.0", DataType::Decimal128(9, 1)),
            ("-12", DataType::Decimal128(30, 15)),
            ("12.000000000000001", DataType::Decimal128(30, 15)),
        ];
        for left in &cells {
            for right in &cells {
                let (left, right) = (left.clone(), right.clone());
                let shown = format!("{} and {}", left.0, right.0);
                let [by_value, by_text] = matches(Sides { left, right });
                assert_eq!(by_value, by_text, "{shown}");
            }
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
