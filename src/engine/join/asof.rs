//! The closest right rows of an as-of join, by binary search among rows sorted along its axis.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type};

use crate::engine::keys;
use crate::formats::value::{parse, spell};
use crate::model::Result;
use crate::model::plan::{Asof, Axis};
use crate::model::spec::Direction;

/// Swaps between a float's bits and an integer that sorts as the float does.
fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The place of each value on the axis, as a 128-bit integer.
pub fn positions(values: &ArrayRef, axis: Axis) -> Result<ArrayRef> {
    match axis {
        Axis::Nanoseconds => Ok(Arc::new(Decimal128Array::from(keys::nanos(values)?))),
        Axis::Exact(scale) if values.data_type().is_numeric() => {
            parse::cast(values, &DataType::Decimal128(38, scale as i8))
        }
        Axis::Exact(scale) => Ok(arrow::array::new_null_array(&DataType::Decimal128(38, scale as i8), values.len())),
        // By way of text, so that a short float counts as its digits.
        Axis::Float => {
            let place = |text: &str| {
                text.parse()
                    .ok()
                    .filter(|value: &f64| !value.is_nan())
                    .map(|value| sortable((value + 0.0).to_bits() as i64).into())
            };
            Ok(Arc::new(
                spell::spell(values)?.as_string::<i32>().iter().map(|text| place(text?)).collect::<Decimal128Array>(),
            ))
        }
    }
}

/// How good a match is. Less is better: the distance, and then whether it lies ahead.
pub type Rank = (u128, bool);

pub fn rank(asof: &Asof, left: i128, right: i128) -> Rank {
    let float = |place: i128| f64::from_bits(sortable(place as i64) as u64);
    let distance = if asof.axis == Axis::Float && left != right {
        (float(left) - float(right)).abs().to_bits().into()
    } else {
        left.abs_diff(right)
    };
    (distance, right > left)
}

pub fn place(positions: &ArrayRef) -> impl Fn(u32) -> Option<i128> + use<> {
    use arrow::array::Array;
    let positions = positions.as_primitive::<Decimal128Type>().clone();
    move |row| positions.is_valid(row as usize).then(|| positions.value(row as usize))
}

/// Puts the best `limit` of `members` into `out`, the best first. `members` is sorted by place and row.
pub fn closest(
    asof: &Asof,
    members: &[u32],
    place: impl Fn(u32) -> Option<i128>,
    left: i128,
    limit: usize,
    out: &mut Vec<u32>,
) {
    let members = &members[members.partition_point(|row| place(*row).is_none())..];
    let is_behind =
        |row: &u32| place(*row) < Some(left) || place(*row) == Some(left) && asof.direction != Direction::Forward;
    let (behind, mut ahead) = members.split_at(members.partition_point(is_behind));
    // Among equal right rows the last wins, so each run of them ahead is taken from its end.
    let runs = std::iter::from_fn(|| {
        let first = place(*ahead.first()?);
        ahead.split_off(..ahead.partition_point(|row| place(*row) == first))
    });
    let ranked = |row: &u32| place(*row).map(|right| (rank(asof, left, right), *row));
    let near = |(rank, _): &(Rank, u32)| asof.tolerance.is_none_or(|most| rank.0 <= most as u128);
    let count = |direction| if asof.direction == direction { 0 } else { limit };
    let mut behind = behind.iter().rev().take(count(Direction::Forward)).map_while(ranked).take_while(near).peekable();
    let mut ahead = runs
        .flat_map(|run| run.iter().rev())
        .take(count(Direction::Backward))
        .map_while(ranked)
        .take_while(near)
        .peekable();
    let best = || behind.next_if(|behind| ahead.peek().is_none_or(|ahead| behind.0 < ahead.0)).or_else(|| ahead.next());
    out.extend(std::iter::from_fn(best).take(limit).map(|(_, row)| row));
}
