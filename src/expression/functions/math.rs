//! Functions of numbers. As in PostgreSQL, a `numeric` gives a `numeric`, and an integer is mostly taken as a float.

use super::{Function, exactly, function, powers};
use crate::expression::arithmetic::{self, Arithmetic};
use crate::expression::call::Call;
use crate::expression::literal;
use crate::expression::tree::{Difference, ExpressionNode};
use crate::expression::types::{Digits, SqlType, invalid};
use crate::expression::values::float::Width;
use crate::expression::values::numeric::{Excess, MAX_DIGITS, Numeric};
use crate::expression::values::{failure, out_of_range};
use crate::model::Result;

pub const FUNCTIONS: &[Function] = &[
    function("abs", 1..=1, abs),
    function("round", 1..=2, |arguments| to_decimals(arguments, Excess::Round)),
    function("trunc", 1..=2, |arguments| to_decimals(arguments, Excess::Truncate)),
    function("sign", 1..=1, sign),
    function("mod", 2..=2, |arguments| {
        let [dividend, divisor] = exactly(arguments);
        arithmetic::apply(dividend, Arithmetic::Remainder, divisor)
    }),
    function("ceil", 1..=1, ceil),
    function("ceiling", 1..=1, ceil),
    function("floor", 1..=1, |arguments| {
        to_whole(arguments, f64::floor, Numeric::floor)
    }),
    function("power", 2..=2, power),
    function("pow", 2..=2, power),
    function("sqrt", 1..=1, |arguments| {
        inexact(arguments, float_sqrt, powers::sqrt, |whole| whole.div_ceil(2) + 1)
    }),
    function("exp", 1..=1, |arguments| {
        inexact(arguments, float_exp, powers::exp, |_| MAX_DIGITS)
    }),
    function("ln", 1..=1, |arguments| {
        inexact(arguments, |x| positive(x).map(f64::ln), powers::ln, |_| 2)
    }),
    function("log10", 1..=1, log),
    function("log", 1..=2, log),
    function("isnan", 1..=1, |arguments| {
        Ok(ExpressionNode::call(as_floats(arguments)?, SqlType::Boolean, |call| {
            call.map(|value: f64| Ok(value.is_nan()))
        }))
    }),
];

fn as_floats(numbers: Vec<ExpressionNode>) -> Result<Vec<ExpressionNode>> {
    let as_float = |number: ExpressionNode| match &number.ty {
        ty if ty.is_number() || ty.is_untyped() => number.cast(&SqlType::DOUBLE),
        other => Err(invalid(format_args!(
            "A value of type {other} is not a number. Cast it to numeric."
        ))),
    };
    numbers.into_iter().map(as_float).collect()
}

fn as_numerics(numbers: Vec<ExpressionNode>) -> Result<Vec<ExpressionNode>> {
    let numeric = SqlType::Numeric(Digits::UNKNOWN);
    numbers.into_iter().map(|number| number.cast(&numeric)).collect()
}

fn of_float(
    arguments: Vec<ExpressionNode>,
    function: impl Fn(f64) -> Result<f64> + Send + Sync + 'static,
) -> Result<ExpressionNode> {
    Ok(ExpressionNode::call(
        as_floats(arguments)?,
        SqlType::DOUBLE,
        move |call| call.map(&function),
    ))
}

fn abs(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let ty = arguments[0].ty.clone();
    let absolute = |difference: &Difference| {
        Difference {
            is_absolute: true,
            ..difference.clone()
        }
        .into()
    };
    let difference = arguments[0].difference.as_deref().map(absolute);
    let node = match ty {
        SqlType::Integer { .. } => ExpressionNode::call(arguments, ty, |call| {
            call.map(|value: i64| value.checked_abs().ok_or_else(|| out_of_range("bigint")))
        }),
        SqlType::Numeric(_) => ExpressionNode::call(arguments, ty, |call| {
            call.map(|value: Numeric| {
                Ok(Numeric {
                    units: value.units.abs(),
                    ..value
                })
            })
        }),
        SqlType::Float(_) => ExpressionNode::call(arguments, ty, |call| call.map(|value: f64| Ok(value.abs()))),
        _ => of_float(arguments, |value| Ok(value.abs()))?,
    };
    Ok(ExpressionNode { difference, ..node })
}

fn sign(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let float = |value: f64| f64::from(i8::from(value > 0.0) - i8::from(value < 0.0));
    to_whole(arguments, float, |value| Numeric::from(value.units.signum() as i64))
}

fn ceil(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    to_whole(arguments, f64::ceil, |value| value.negated().floor().negated())
}

fn to_whole(
    arguments: Vec<ExpressionNode>,
    float: fn(f64) -> f64,
    exact: fn(Numeric) -> Numeric,
) -> Result<ExpressionNode> {
    let SqlType::Numeric(digits) = arguments[0].ty else {
        return of_float(arguments, move |value| Ok(float(value)));
    };
    let ty = SqlType::Numeric(Digits::uniform(digits.whole + 1, 0));
    Ok(ExpressionNode::call(arguments, ty, move |call| {
        call.map(|value| Ok(exact(value)))
    }))
}

/// A float that is halfway goes to the even number, and a `numeric` away from zero.
fn to_decimals(mut arguments: Vec<ExpressionNode>, excess: Excess) -> Result<ExpressionNode> {
    let rounds = matches!(excess, Excess::Round);
    if arguments.len() == 1 && !matches!(arguments[0].ty, SqlType::Numeric(_)) {
        return of_float(arguments, move |value| {
            Ok(if rounds { value.round_ties_even() } else { value.trunc() })
        });
    }
    arguments.resize(2, literal::number("0")?);
    let [number, decimals] = exactly(arguments);
    let decimals = decimals.whole_number()?;
    if !matches!(
        number.ty,
        SqlType::Integer { .. } | SqlType::Numeric(_) | SqlType::Null | SqlType::Literal
    ) {
        let mut operands = as_floats(vec![number])?;
        operands.push(decimals);
        return Ok(ExpressionNode::call(operands, SqlType::DOUBLE, move |call| {
            call.map2(|value, decimals| Ok(float_to_decimals(value, decimals, rounds)))
        }));
    }
    let number = number.cast(&SqlType::Numeric(Digits::UNKNOWN))?;
    let before = number.ty.digits();
    let whole = (before.whole + 1).min(MAX_DIGITS);
    let room = before.scale.max(MAX_DIGITS - whole);
    let digits = match decimals.value::<i64>().map(|decimals| decimals.max(0)) {
        Some(decimals) if decimals <= room.into() => Digits::uniform(whole, decimals as u32),
        _ => Digits {
            whole,
            scale: room,
            is_uniform: false,
            ..before
        },
    };
    Ok(ExpressionNode::call(
        vec![number, decimals],
        SqlType::Numeric(digits),
        move |call| call.map2(|value: Numeric, decimals| value.rescaled(decimals, excess)),
    ))
}

/// PostgreSQL has this for `numeric` alone, whose rule for halves it follows.
fn float_to_decimals(value: f64, decimals: i64, rounds: bool) -> f64 {
    let whole = if rounds { f64::round } else { f64::trunc };
    let factor = 10_f64.powi(decimals.saturating_abs().min(f64::MAX_10_EXP.into()) as i32);
    let result = if decimals >= 0 {
        whole(value * factor) / factor
    } else {
        whole(value / factor) * factor
    };
    if result.is_finite() { result } else { value }
}

/// `whole_digits` gives the most digits before the point in a result, from those in the argument.
fn inexact(
    arguments: Vec<ExpressionNode>,
    float: fn(f64) -> Result<f64>,
    numeric: fn(Numeric) -> Result<Numeric>,
    whole_digits: fn(u32) -> u32,
) -> Result<ExpressionNode> {
    let SqlType::Numeric(digits) = arguments[0].ty else {
        return of_float(arguments, float);
    };
    let body = move |call: &Call| call.map(|value| call.grant.check_stop().and_then(|()| numeric(value)));
    Ok(ExpressionNode::call(
        arguments,
        SqlType::Numeric(Digits::rounded(whole_digits(digits.whole))),
        body,
    ))
}

/// The base is 10, or the first of two arguments.
fn log(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    if arguments.len() == 1 {
        return inexact(arguments, |x| positive(x).map(f64::log10), powers::log10, |_| 2);
    }
    Ok(ExpressionNode::call(
        as_numerics(arguments)?,
        SqlType::Numeric(Digits::rounded(MAX_DIGITS)),
        |call| call.map2(|base, value| call.grant.check_stop().and_then(|()| powers::log(base, value))),
    ))
}

fn float_sqrt(value: f64) -> Result<f64> {
    if value < 0.0 {
        Err(powers::negative_root())
    } else {
        Ok(value.sqrt())
    }
}

fn float_exp(value: f64) -> Result<f64> {
    Width::Double.checked(value.exp(), value.is_infinite(), value.is_infinite())
}

fn positive(value: f64) -> Result<f64> {
    if value <= 0.0 {
        Err(powers::no_logarithm())
    } else {
        Ok(value)
    }
}

fn power(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let is_exact = |number: &ExpressionNode| {
        matches!(number.ty, SqlType::Integer { .. } | SqlType::Numeric(_)) || number.ty.is_untyped()
    };
    if !arguments.iter().all(is_exact) || !arguments.iter().any(|number| matches!(number.ty, SqlType::Numeric(_))) {
        return Ok(ExpressionNode::call(as_floats(arguments)?, SqlType::DOUBLE, |call| {
            call.map2(float_power)
        }));
    }
    let operands = as_numerics(arguments)?;
    let whole = match operands[1].value::<Numeric>().map(Numeric::to_f64) {
        Some(exponent) if exponent >= 0.0 => (f64::from(operands[0].ty.digits().whole) * exponent).ceil() as u32,
        _ => MAX_DIGITS,
    };
    Ok(ExpressionNode::call(
        operands,
        SqlType::Numeric(Digits::rounded(whole)),
        |call| call.map2(|base, exponent| call.grant.check_stop().and_then(|()| powers::power(base, exponent))),
    ))
}

fn float_power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(failure("zero has no negative power"));
    }
    if base < 0.0 && !exponent.is_nan() && exponent.floor() != exponent {
        return Err(powers::negative_root());
    }
    let has_infinity = base.is_infinite() || exponent.is_infinite();
    Width::Double.checked(base.powf(exponent), has_infinity, has_infinity || base == 0.0)
}
