//! Roots, powers and logarithms of `numeric` values. Each result has the decimals that PostgreSQL's `numeric.c`
//! gives it: enough for 16 significant digits by an estimate of its size, and no fewer than an argument has.

use std::f64::consts::{LN_10, LOG10_E};

use arrow::datatypes::i256;
use dashu_float::DBig;

use crate::expression::values::numeric::{
    Excess, GROUP_DIGITS, MAX_DIGITS, Numeric, SIGNIFICANT_DIGITS, too_many_digits,
};
use crate::expression::values::{division_by_zero, failure};
use crate::model::{Error, Result};

/// The digits with which a result is computed before it is rounded to at most 38.
const WORKING_DIGITS: usize = 60;
const ZERO: Numeric = Numeric { units: 0, scale: 0 };
const ONE: Numeric = Numeric { units: 1, scale: 0 };

pub fn negative_root() -> Error {
    failure("a negative number has no root")
}

pub fn no_logarithm() -> Error {
    failure("only a positive number has a logarithm")
}

fn widened(value: Numeric) -> DBig {
    DBig::from_parts(value.units.into(), -(value.scale as isize))
        .with_precision(WORKING_DIGITS)
        .value()
}

/// The decimals of a result whose first digit stands for about `10^magnitude`.
fn decimals(magnitude: i32, least: u32) -> u32 {
    SIGNIFICANT_DIGITS
        .saturating_sub(magnitude)
        .max(least as i32)
        .unsigned_abs()
}

/// `value` with that many decimals, or with as many as 38 digits leave room for.
pub fn narrowed(value: DBig, decimals: u32) -> Result<Numeric> {
    let whole_digits = (value.repr().digits() as isize + value.repr().exponent()).max(0) as u32;
    let scale = decimals.min(MAX_DIGITS.checked_sub(whole_digits).ok_or_else(too_many_digits)?);
    let units = i128::try_from((value << scale as isize).round().to_int().value()).map_err(|_| too_many_digits())?;
    Numeric::fit(i256::from_i128(units), scale.into(), Excess::Round)
}

/// `compute` is called only where a result of about `10^magnitude` is neither too large nor rounded to zero.
fn within_range(magnitude: f64, least_decimals: u32, compute: impl FnOnce() -> DBig) -> Result<Numeric> {
    let limit = f64::from(MAX_DIGITS + 1);
    if magnitude > limit {
        return Err(too_many_digits());
    }
    if magnitude < -limit {
        return Ok(Numeric {
            units: 0,
            scale: MAX_DIGITS,
        });
    }
    narrowed(compute(), decimals(magnitude as i32, least_decimals))
}

pub fn sqrt(value: Numeric) -> Result<Numeric> {
    if value.units < 0 {
        return Err(negative_root());
    }
    let (weight, _) = value.leading_group();
    narrowed(
        widened(value).sqrt(),
        decimals(weight * GROUP_DIGITS / 2 + 1, value.scale),
    )
}

pub fn exp(value: Numeric) -> Result<Numeric> {
    within_range(value.to_f64() * LOG10_E, value.scale, || widened(value).exp())
}

/// The power of ten of the first digit of `ln(value)`, as `estimate_ln_dweight` has it.
fn ln_magnitude(value: Numeric) -> Result<i32> {
    if value.units <= 0 {
        return Err(no_logarithm());
    }
    let from_one = value.plus(ONE.negated(), Excess::Round)?;
    Ok(match from_one.to_f64().abs() {
        0.0 => 0,
        ..=0.1 => from_one.digits() as i32 - from_one.scale as i32 - 1,
        _ => {
            // PostgreSQL goes by the first two groups of digits alone.
            let exponent = (value.leading_group().0 - 1) * GROUP_DIGITS;
            let digits = match value.scale as i32 + exponent {
                cut @ 0.. => value.units / 10_i128.pow(cut.unsigned_abs()),
                lacking => value.units * 10_i128.pow(lacking.unsigned_abs()),
            };
            ((digits as f64).ln() + f64::from(exponent) * LN_10).abs().log10() as i32
        }
    })
}

pub fn ln(value: Numeric) -> Result<Numeric> {
    let magnitude = ln_magnitude(value)?;
    narrowed(widened(value).ln(), decimals(magnitude, value.scale))
}

pub fn log10(value: Numeric) -> Result<Numeric> {
    let magnitude = ln_magnitude(value)?;
    narrowed(widened(value).log10(), decimals(magnitude, value.scale))
}

pub fn log(base: Numeric, value: Numeric) -> Result<Numeric> {
    let magnitude = ln_magnitude(value)? - ln_magnitude(base)?;
    if base.compare(ONE).is_eq() {
        return Err(division_by_zero());
    }
    let quotient = widened(value).ln() / widened(base).ln();
    narrowed(quotient, decimals(magnitude, value.scale.max(base.scale)))
}

pub fn power(base: Numeric, exponent: Numeric) -> Result<Numeric> {
    let least_decimals = base.scale.max(exponent.scale);
    let whole_exponent = exponent.rescaled(0, Excess::Refuse).ok().map(|whole| whole.units);
    match (base.units.signum(), whole_exponent) {
        (0, _) if exponent.units < 0 => return Err(failure("zero has no negative power")),
        (0, None) => return narrowed(widened(ZERO), decimals(0, 0)),
        (0, Some(1..)) => return narrowed(widened(ZERO), decimals(0, least_decimals)),
        (_, Some(0)) => return narrowed(widened(ONE), decimals(0, least_decimals)),
        (-1, None) => return Err(negative_root()),
        _ => {}
    }
    let size = Numeric {
        units: base.units.abs(),
        ..base
    };
    // Near 1 a float has too few digits for the base, but enough for its distance from 1.
    let from_one = size.plus(ONE.negated(), Excess::Round)?.to_f64();
    let log10 = if from_one.abs() < 0.1 {
        from_one.ln_1p() * LOG10_E
    } else {
        size.to_f64().log10()
    };
    within_range(exponent.to_f64() * log10, least_decimals, || match whole_exponent {
        Some(exponent) => widened(base).powi(exponent.into()),
        None => widened(base).powf(&widened(exponent)),
    })
}
