//! The closest right rows of an as-of join, by binary search among rows that are sorted along its axis.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, new_null_array};
use arrow::datatypes::{DataType, Decimal128Type};

use super::prefixes::SortedGroups;
use super::{Index, Matcher, Rank, Search};
use crate::engine::exec::layout::Slot;
use crate::engine::keys::{self, Groups};
use crate::formats::value::{parse, spell};
use crate::model::Result;
use crate::model::join::{Asof, Axis};
use crate::model::limits::DECIMAL_DIGITS;
use crate::model::side::{Side, Sides};
use crate::model::spec::Direction;

pub struct AsofMatcher {
    measure: Measure,
    positions: Sides<Slot>,
}

/// How far two positions are apart, and whether that is allowed.
#[derive(Clone, Copy)]
struct Measure {
    direction: Direction,
    axis: Axis,
    tolerance: Option<u128>,
}

impl AsofMatcher {
    pub fn new(asof: &Asof) -> Self {
        let axis = asof.axis;
        let position = |side| {
            let arguments = vec![Slot::value(&asof.exprs[side])];
            Slot::hidden("position", position_type(axis), arguments, move |values, _| {
                positions(&values[0], axis)
            })
        };
        Self {
            measure: Measure {
                direction: asof.direction,
                axis,
                tolerance: asof.tolerance,
            },
            positions: Sides::from_fn(position),
        }
    }
}

/// Every position is a 128-bit integer.
fn position_type(axis: Axis) -> DataType {
    DataType::Decimal128(
        DECIMAL_DIGITS,
        if let Axis::Exact(scale) = axis { scale as i8 } else { 0 },
    )
}

/// Turns a float's bits into an integer that sorts as the float does, and back. Only negative ones need it: their
/// bits rise as they fall.
fn flip_if_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn positions(values: &ArrayRef, axis: Axis) -> Result<ArrayRef> {
    let positions: Decimal128Array = match axis {
        _ if values.logical_null_count() == values.len() => {
            return Ok(new_null_array(&position_type(axis), values.len()));
        }
        Axis::Exact(_) => return parse::cast(values, &position_type(axis)),
        Axis::Nanoseconds => keys::nanos(values)?.into(),
        // By way of text, so that a 32-bit float counts as its digits. NaN has no place, and -0 that of 0.
        Axis::Float => {
            let position = |text: &str| {
                let value = text.parse::<f64>().ok().filter(|value| !value.is_nan())?;
                Some(i128::from(flip_if_negative((value + 0.0).to_bits().cast_signed())))
            };
            spell::spell(values)?
                .as_string::<i32>()
                .iter()
                .map(|text| position(text?))
                .collect()
        }
    };
    Ok(Arc::new(positions.with_data_type(position_type(axis))))
}

impl Measure {
    /// The distance, and then whether the right row lies ahead, since `nearest` prefers one behind.
    fn rank(self, left: i128, right: i128) -> Rank {
        let float = |position: i128| f64::from_bits(flip_if_negative(position as i64).cast_unsigned());
        let distance = match self.axis {
            // Two equal infinities are not apart, though their difference is NaN.
            Axis::Float if left != right => (float(left) - float(right)).abs().to_bits().into(),
            _ => left.abs_diff(right),
        };
        (distance, right > left)
    }
}

impl Matcher for AsofMatcher {
    fn slots(&self, side: Side) -> Vec<Slot> {
        vec![self.positions[side].clone()]
    }

    /// A sorted position, and one more with its row while a group is sorted.
    fn bytes_per_row(&self) -> usize {
        SortedGroups::BYTES_PER_VALUE + 2 * size_of::<i128>()
    }

    fn ranks(&self) -> bool {
        true
    }

    fn index(&self, mut groups: Groups, columns: &[ArrayRef], threads: usize) -> Result<Box<dyn Index>> {
        let by_row = columns[0].as_primitive::<Decimal128Type>().clone();
        let position = |row: &u32| {
            if by_row.is_valid(*row as usize) {
                by_row.value(*row as usize)
            } else {
                NOWHERE
            }
        };
        groups.reorder(threads, |members| members.sort_by_cached_key(position))?;
        let sorted = SortedGroups::new(groups.members().iter().map(position).collect(), groups.ranges());
        Ok(Box::new(AsofIndex {
            measure: self.measure,
            groups,
            sorted,
            by_row,
        }))
    }
}

/// Stands for a null. It is before every position, which has at most 38 digits.
const NOWHERE: i128 = i128::MIN;

struct AsofIndex {
    measure: Measure,
    /// Each is sorted by position, and then by row.
    groups: Groups,
    /// The position of each member.
    sorted: SortedGroups,
    by_row: Decimal128Array,
}

impl Index for AsofIndex {
    fn search(&self) -> Box<dyn Search + '_> {
        Box::new(AsofSearch {
            index: self,
            groups: Vec::new(),
            splits: Vec::new(),
            positions: Decimal128Array::new_null(0),
            found: Vec::new(),
        })
    }
}

struct AsofSearch<'a> {
    index: &'a AsofIndex,
    groups: Vec<u32>,
    /// For each row, the first member that is not behind it.
    splits: Vec<usize>,
    positions: Decimal128Array,
    found: Vec<u32>,
}

impl Search for AsofSearch<'_> {
    fn load(&mut self, groups: Vec<u32>, columns: &[ArrayRef]) {
        self.positions = columns[0].as_primitive().clone();
        // An equal position counts as behind, except where only those ahead are wanted.
        let excluded = i128::from(self.index.measure.direction == Direction::Forward);
        let search = |(group, left): (&u32, &i128)| (self.index.groups.range(*group), left.saturating_sub(excluded));
        let searches = Vec::from_iter(groups.iter().zip(self.positions.values()).map(search));
        self.splits = self.index.sorted.ends(&searches);
        self.groups = groups;
    }

    fn candidates(&mut self, row: usize, limit: usize) -> &[u32] {
        self.found.clear();
        if self.positions.is_null(row) {
            return &self.found;
        }
        let AsofIndex {
            measure,
            groups,
            sorted,
            ..
        } = self.index;
        let group = groups.range(self.groups[row]);
        let positions = &sorted.values()[group.clone()];
        let left = self.positions.value(row);
        let split = self.splits[row] - group.start;
        let behind = if measure.direction == Direction::Forward {
            0..0
        } else {
            0..split
        };
        let mut ahead = if measure.direction == Direction::Backward {
            0..0
        } else {
            split..positions.len()
        };
        // Among equal right rows the last wins, so each run of them ahead is taken from its end.
        let equal_runs = std::iter::from_fn(|| {
            let start = ahead.clone().next()?;
            ahead.start += positions[ahead.clone()].partition_point(|right| *right == positions[start]);
            Some(start..ahead.start)
        });
        let ranked = |member: usize| {
            let rank = measure.rank(left, positions[member]);
            (positions[member] != NOWHERE && measure.tolerance.is_none_or(|most| rank.0 <= most))
                .then_some((rank, member))
        };
        let mut behind = behind.rev().map_while(ranked).fuse().peekable();
        let mut ahead = equal_runs.flat_map(Iterator::rev).map_while(ranked).fuse().peekable();
        while self.found.len() < limit {
            let nearer = behind.next_if(|(rank, _)| ahead.peek().is_none_or(|(other, _)| rank < other));
            let Some((_, member)) = nearer.or_else(|| ahead.next()) else {
                break;
            };
            self.found.push(groups.members()[group.start + member]);
        }
        &self.found
    }

    fn rank(&self, row: usize, build_row: u32) -> Rank {
        self.index
            .measure
            .rank(self.positions.value(row), self.index.by_row.value(build_row as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::expr::Expr;
    use crate::model::side::Sides;

    #[test]
    fn candidates_come_in_the_order_of_a_plain_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let direction = rng
                .choice([Direction::Backward, Direction::Forward, Direction::Nearest])
                .unwrap();
            let tolerance = rng.bool().then(|| rng.u128(..4));
            let asof = Asof {
                exprs: Sides::from_fn(|_| Expr::row_number(0)),
                direction,
                axis: Axis::Exact(0),
                tolerance,
            };
            let right: Vec<_> = (0..12).map(|_| (rng.u8(..5) > 0).then(|| rng.i128(-5..5))).collect();
            let column = |values: &[Option<i128>]| [Arc::new(Decimal128Array::from(values.to_vec())) as ArrayRef];
            let index = AsofMatcher::new(&asof)
                .index(Groups::new(&[0; 12]), &column(&right), 1)
                .unwrap();
            let left = rng.i128(-7..7);
            let mut expected: Vec<_> = (0..)
                .zip(&right)
                .filter_map(|(row, right)| Some((row, (*right)? - left)))
                .collect();
            expected.retain(|(_, ahead)| {
                let is_allowed = direction
                    != if *ahead > 0 {
                        Direction::Backward
                    } else {
                        Direction::Forward
                    };
                (is_allowed || *ahead == 0) && tolerance.is_none_or(|most| ahead.unsigned_abs() <= most)
            });
            expected.sort_by_key(|(row, ahead)| (ahead.abs(), *ahead > 0, std::cmp::Reverse(*row)));
            let mut search = index.search();
            search.load(vec![0], &column(&[Some(left)]));
            assert_eq!(
                search.candidates(0, usize::MAX),
                expected.iter().map(|(row, _)| *row).collect::<Vec<u32>>()
            );
        }
    }

    #[test]
    fn floats_keep_their_order_and_their_distance() {
        let values = arrow::array::Float64Array::from(vec![f64::NEG_INFINITY, -2.5, -0.0, 0.25, f64::INFINITY]);
        let positions = positions(&(Arc::new(values) as ArrayRef), Axis::Float).unwrap();
        let positions = positions.as_primitive::<Decimal128Type>().values();
        assert!(positions.is_sorted() && positions[2] == 0);
        let measure = Measure {
            direction: Direction::Nearest,
            axis: Axis::Float,
            tolerance: None,
        };
        assert_eq!(
            measure.rank(positions[1], positions[3]),
            (2.75_f64.to_bits().into(), true)
        );
    }
}
