//! Finds the conditions that only compare a column with constants or with another, so that a scan can test the stored
//! integers.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, TimeUnit};

use super::Compiled;
use super::kernel::MemoryGrant;
use super::rows::Rows;
use super::tree::{Comparison, Connective, ExpressionNode, Operation};
use super::types::SqlType;
use super::values::numeric::Numeric;
use crate::formats::value::ticks::Tick;
use crate::model::limits;
use crate::runtime::stop::Stop;

impl Compiled {
    /// Where it is true just if its one argument lies in a range: that range, in the units in which the argument is
    /// stored. An end of `i64` stands for no bound, so it also takes in the decimals beyond it.
    pub fn range(&self) -> Option<RangeInclusive<i64>> {
        if self.read.len() != 1 {
            return None;
        }
        let mut range = i64::MIN..=i64::MAX;
        for conjunct in self.node.connected(Connective::And) {
            let (Operation::Compare(comparison, _), [left, right]) = (&conjunct.operation, &*conjunct.operands) else {
                return None;
            };
            let own = passing(left, *comparison, right).or_else(|| passing(right, comparison.mirrored(), left))?;
            range = *range.start().max(own.start())..=*range.end().min(own.end());
        }
        Some(range)
    }

    /// Where it only compares its two arguments, and those compare as the integers that they are stored as: how the
    /// first must stand to the second.
    pub fn comparison(&self) -> Option<Comparison> {
        let (Operation::Compare(comparison, _), [left, right]) = (&self.node.operation, &*self.node.operands) else {
            return None;
        };
        let data = stored_type(left)?;
        let is_in_order = match data {
            DataType::Date32 | DataType::Decimal128(_, 0..) => true,
            // The least count of nanoseconds is a time, and so after the count that stands for `-infinity`.
            DataType::Timestamp(unit, _) => *unit != TimeUnit::Nanosecond,
            _ => data.is_signed_integer(),
        };
        // Arguments are numbered in the order in which they are first met.
        (is_in_order && stored_type(right) == Some(data) && left.columns() < right.columns()).then_some(*comparison)
    }
}

/// The stored type of the column whose values a node gives as they are.
fn stored_type(node: &ExpressionNode) -> Option<&DataType> {
    let (Operation::Call(_), [stored]) = (&node.operation, &*node.operands) else {
        return None;
    };
    match (&stored.operation, &stored.ty) {
        (Operation::Column(_), SqlType::Stored(data)) => Some(data),
        _ => None,
    }
}

/// The one value of a node that reads no column.
fn folded(node: &ExpressionNode) -> Option<ExpressionNode> {
    if !node.columns().is_empty() {
        return None;
    }
    let stop = Stop::default();
    let grant = MemoryGrant::new(limits::RECORD_BYTES, &stop);
    let value = node.evaluate(&Rows::all(&[], 1, &grant)).ok()?;
    Some(ExpressionNode::of_value(value, node.ty.clone()))
}

/// A constant in the units of the type `data`, as a dividend and a divisor.
fn in_units(constant: &ExpressionNode, data: &DataType) -> Option<(i128, i128)> {
    match (&constant.ty, data) {
        (SqlType::Integer { .. }, _) if data.is_integer() => Some((constant.value::<i64>()?.into(), 1)),
        (SqlType::Moment { .. }, _) => Some((constant.value::<i128>()?, Tick::of(data)?.nanos)),
        (SqlType::Numeric(_), &DataType::Decimal128(_, own_scale @ 0..)) => {
            let Numeric { units, scale } = constant.value::<Numeric>()?;
            let dividend = units.checked_mul(10_i128.checked_pow(own_scale.unsigned_abs().into())?)?;
            Some((dividend, 10_i128.checked_pow(scale)?))
        }
        _ => None,
    }
}

fn passing(column: &ExpressionNode, comparison: Comparison, constant: &ExpressionNode) -> Option<RangeInclusive<i64>> {
    let data = stored_type(column)?;
    let (dividend, divisor) = in_units(&folded(constant)?, data)?;
    let floor = i64::try_from(dividend.div_euclid(divisor)).ok()?;
    // Only against a constant that lies well between the infinities do those compare as their counts do.
    let infinity = Tick::of(data).and_then(|tick| tick.infinity).unwrap_or(i64::MAX);
    if floor.unsigned_abs() >= infinity.unsigned_abs() - 1 {
        return None;
    }
    let ceiling = floor + i64::from(dividend % divisor != 0);
    Some(match comparison {
        Comparison::Equal => ceiling..=floor,
        Comparison::NotEqual => return None,
        Comparison::Less => i64::MIN..=ceiling - 1,
        Comparison::LessOrEqual => i64::MIN..=floor,
        Comparison::Greater => floor + 1..=i64::MAX,
        Comparison::GreaterOrEqual => ceiling..=i64::MAX,
    })
}
