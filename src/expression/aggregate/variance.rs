//! Variances and standard deviations. They come of the exact sums of the values and of their squares, so the
//! subtraction of these loses nothing.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::datatypes::i256;
use dashu_float::DBig;

use super::{Partials, WIDE};
use crate::expression::accumulator::Accumulator;
use crate::expression::call::Call;
use crate::expression::functions::powers::narrowed;
use crate::expression::tree::ExpressionNode;
use crate::expression::types::{Digits, SqlType, invalid};
use crate::expression::values::failure;
use crate::expression::values::float_sum::FloatSum;
use crate::expression::values::numeric::{Excess, GROUP_DIGITS, MAX_DIGITS, Numeric, SIGNIFICANT_DIGITS, power_of_ten};
use crate::model::Result;

/// A square may not fit in 256 bits, so a number is cut into limbs. Sums of the products of two of those do fit.
const LIMB_BITS: u8 = 100;
/// So many digits fit in a limb.
const LIMB_DIGITS: u32 = 30;
/// Room for the square of a number of 76 digits, times two counts.
const WORKING_DIGITS: usize = 200;
/// The square of a sum of smaller floats is finite, however many they are.
const LARGE_FLOAT: f64 = 1e130;

#[derive(Clone, Copy)]
struct Statistic {
    is_of_population: bool,
    is_deviation: bool,
}

impl Statistic {
    /// The variance is `count × Σx² − (Σx)²` over this. A sample of one value has none.
    fn denominator(self, count: i64) -> Option<i128> {
        let others = count - i64::from(!self.is_of_population);
        (others > 0).then(|| i128::from(count) * i128::from(others))
    }

    /// As PostgreSQL's `numeric_stddev_internal`. The values have up to `scale` decimals.
    fn of_numerics(self, count: i64, sum: DBig, squares: DBig, scale: i64) -> Result<Option<Numeric>> {
        let Some(denominator) = self.denominator(count).map(exact) else {
            return Ok(None);
        };
        let numerator = exact(count.into()) * squares - &sum * &sum;
        if numerator.repr().significand().is_zero() {
            return Ok(Some(Numeric::from(0)));
        }
        let ((weight, group), (below_weight, below_group)) = (leading_group(&numerator), leading_group(&denominator));
        let weight = weight - below_weight - isize::from(group <= below_group);
        let decimals = (SIGNIFICANT_DIGITS as isize - weight * GROUP_DIGITS as isize).max(2 * scale as isize);
        let rounded = ((numerator / denominator) << decimals).round() >> decimals;
        let variance = rounded.with_precision(WORKING_DIGITS).value();
        let value = if self.is_deviation { variance.sqrt() } else { variance };
        narrowed(value, decimals as u32).map(Some)
    }

    /// As [`Self::of_numerics`], of the sums of units. Nothing where that needs more than 128 bits, or has no value.
    fn of_narrow_units(self, count: i64, sum: i256, squares: i256, scale: u32) -> Option<Numeric> {
        let (sum, squares) = (sum.to_i128()?, squares.to_i128()?);
        let denominator = Numeric::checked(self.denominator(count)?, 0)?;
        let numerator = squares.checked_mul(count.into())?.checked_sub(sum.checked_mul(sum)?)?;
        if numerator == 0 {
            return Some(Numeric::from(0));
        }
        let variance = Numeric::checked(numerator, 2 * scale)?.divided_by(denominator).ok()?;
        // It may have lost decimals for want of room.
        if variance.digits().max(variance.scale) >= MAX_DIGITS {
            return None;
        }
        if !self.is_deviation {
            return Some(variance);
        }
        let square = variance.units.checked_mul(power_of_ten(variance.scale))?;
        let root = square.checked_isqrt()?;
        Numeric::checked(root + i128::from(square - root * root > root), variance.scale)
    }

    /// The sums are given as their parts.
    fn of_floats(self, count: i64, sum: &[u8], squares: &[u8]) -> Result<Option<f64>> {
        let Some(denominator) = self.denominator(count) else {
            return Ok(None);
        };
        if !parts(sum).all(f64::is_finite) {
            return Ok(Some(f64::NAN));
        }
        let mut numerator = FloatSum::default();
        for part in parts(squares) {
            numerator.add_parts(product(part, count as f64).as_flattened());
        }
        for one in parts(sum) {
            parts(sum).for_each(|other| numerator.add_parts(product(-one, other).as_flattened()));
        }
        let variance = match numerator.divided_by(1)? {
            positive if positive > 0.0 => positive / denominator as f64,
            // It is negative only where products have underflowed.
            _ => 0.0,
        };
        Ok(Some(if self.is_deviation { variance.sqrt() } else { variance }))
    }
}

fn exact(integer: i128) -> DBig {
    DBig::from_parts(integer.into(), 0)
        .with_precision(WORKING_DIGITS)
        .value()
}

/// The number whose limbs these are, from the least. Each may have any size.
fn of_limbs(limbs: impl DoubleEndedIterator<Item = i256>) -> DBig {
    let base = exact(1 << LIMB_BITS);
    limbs.rev().fold(exact(0), |higher, wide| {
        let own = |position: u8| exact(limb(wide, position, 3).as_i128());
        ((own(2) * &base + own(1) + higher) * &base) + own(0)
    })
}

/// One of the `count` limbs of a number. The last has its sign, and all its further bits.
fn limb(number: i256, position: u8, count: u8) -> i256 {
    let shifted = number >> (position * LIMB_BITS);
    match position + 1 < count {
        true => shifted & i256::from_i128((1 << LIMB_BITS) - 1),
        false => shifted,
    }
}

/// One of the `2 × count − 1` limbs of the square of a number of `count` limbs, with nothing carried.
fn limb_of_square(number: i256, position: u8, count: u8) -> i256 {
    let factors = (0..=position).filter(|one| *one < count && position - one < count);
    factors.fold(i256::ZERO, |sum, one| {
        sum + limb(number, one, count) * limb(number, position - one, count)
    })
}

/// As [`Numeric::leading_group`], of a positive number.
fn leading_group(value: &DBig) -> (isize, DBig) {
    let magnitude = value.repr().digits() as isize + value.repr().exponent() - 1;
    let weight = magnitude.div_euclid(GROUP_DIGITS as isize);
    (weight, (value.clone() >> (weight * GROUP_DIGITS as isize)).trunc())
}

/// The parts of an exact product: the rounded one, and what the rounding lost.
fn product(one: f64, other: f64) -> [[u8; 8]; 2] {
    let rounded = one * other;
    [rounded, one.mul_add(other, -rounded)].map(f64::to_ne_bytes)
}

/// Those of a sum that is far from overflow, and so has nothing else.
fn parts(sum: &[u8]) -> impl Iterator<Item = f64> {
    sum.as_chunks::<8>().0.iter().map(|part| f64::from_ne_bytes(*part))
}

fn float_squares(call: &Call) -> Result<ArrayRef> {
    let read = call.nullable_reader::<f64>(0);
    let square = |row: usize| match read(row) {
        Some(value) if value.is_finite() && value.abs() > LARGE_FLOAT => Err(failure(
            "a value past 1e130 is too large for a variance; divide the values first",
        )),
        value => Ok(value.map(|value| product(value, value))),
    };
    let squares = (0..call.rows()).map(square).collect::<Result<Vec<_>>>()?;
    let states = squares.iter().map(|parts| Some(parts.as_ref()?.as_flattened()));
    Ok(Arc::new(states.collect::<BinaryArray>()))
}

impl Partials<'_> {
    pub(super) fn variance(&mut self) -> Result<ExpressionNode> {
        let statistic = Statistic {
            is_of_population: self.call.name.ends_with("_pop"),
            is_deviation: self.call.name.starts_with("stddev"),
        };
        match self.operand.ty {
            SqlType::Null => self.extreme(self.operand.clone(), Ordering::Less),
            SqlType::Integer { .. } | SqlType::Numeric(_) => self.numeric_variance(statistic),
            SqlType::Float(_) => {
                let squares = self.partial_of(SqlType::Binary, Accumulator::AddFloats, float_squares)?;
                let states = vec![self.count()?, self.float_sum()?, squares];
                Ok(ExpressionNode::call(states, SqlType::DOUBLE, move |call| {
                    call.map3(|count: i64, sum: &[u8], squares: &[u8]| statistic.of_floats(count, sum, squares))
                }))
            }
            ref other => Err(invalid(format_args!(
                "Values of type {other} have no variance. Make numbers of them, as with TRY_CAST(x AS numeric)."
            ))),
        }
    }

    fn numeric_variance(&mut self, statistic: Statistic) -> Result<ExpressionNode> {
        let digits = self.operand.ty.digits();
        let number = self.operand.clone().cast(&SqlType::Numeric(digits))?;
        // Numbers with decimals of their own are taken in the finest units that any could have.
        let (unit_scale, unit_digits, scale) = match digits.is_uniform {
            true => {
                let scale = ExpressionNode::constant(i64::from(digits.scale), SqlType::BIGINT);
                (digits.scale, digits.precision(), scale)
            }
            false => (MAX_DIGITS, 2 * MAX_DIGITS, self.most_decimals()?),
        };
        let units = move |value: Numeric| match unit_scale.checked_sub(value.scale) {
            Some(0) => Ok(i256::from_i128(value.units)),
            Some(lacking) => Ok(i256::from_i128(value.units) * i256::from_i128(power_of_ten(lacking))),
            None => (value.units_in(MAX_DIGITS, unit_scale, Excess::Refuse)).map(i256::from_i128),
        };
        let limbs = unit_digits.div_ceil(LIMB_DIGITS) as u8;
        let addend = ExpressionNode::call(vec![number], WIDE, move |call| call.map(units));
        let mut states = vec![self.count()?, scale, self.partial(addend.clone(), Accumulator::Add)?];
        for position in 0..2 * limbs - 1 {
            let start = ExpressionNode::call(vec![addend.clone()], WIDE, move |call| {
                call.map(|units: i256| Ok(limb_of_square(units, position, limbs)))
            });
            states.push(self.partial(start, Accumulator::Add)?);
        }
        let whole = digits.whole * if statistic.is_deviation { 1 } else { 2 } + 1;
        let ty = SqlType::Numeric(Digits::rounded(whole));
        Ok(ExpressionNode::call(states, ty, move |call| {
            let (count, scale) = (call.reader::<i64>(0), call.reader::<i64>(1));
            let sums = Vec::from_iter((2..call.arguments.len()).map(|position| call.reader::<i256>(position)));
            call.each_whole_row(|row| {
                if let [sum, squares] = &sums[..]
                    && let Some(value) = statistic.of_narrow_units(count(row), sum(row), squares(row), unit_scale)
                {
                    return Ok(Some(value));
                }
                let sum = of_limbs(std::iter::once(sums[0](row))) >> unit_scale as isize;
                let squares = of_limbs(sums[1..].iter().map(|read| read(row))) >> (2 * unit_scale as isize);
                statistic.of_numerics(count(row), sum, squares, scale(row))
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn narrow_arithmetic_gives_the_digits_that_wide_arithmetic_does(
            values in vec(-999_i128..999, 2..9),
            zeros in 0_u32..15,
            scale in 0_u32..12,
            is_of_population in any::<bool>(),
            is_deviation in any::<bool>(),
        ) {
            let statistic = Statistic { is_of_population, is_deviation };
            let units = values.iter().map(|value| value * power_of_ten(zeros));
            let (sum, squares) = (units.clone().sum::<i128>(), units.map(|units| units * units).sum::<i128>());
            let count = values.len() as i64;
            let narrow = statistic.of_narrow_units(count, i256::from_i128(sum), i256::from_i128(squares), scale);
            prop_assert!(narrow.is_some() || is_deviation || zeros > 3 || scale > 3);
            if let Some(narrow) = narrow {
                let (sum, squares) = (exact(sum) >> scale as isize, exact(squares) >> (2 * scale as isize));
                let wide = statistic.of_numerics(count, sum, squares, scale.into()).unwrap().unwrap();
                prop_assert_eq!(narrow.to_string(), wide.to_string());
            }
        }
    }
}
