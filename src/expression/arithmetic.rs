//! `+ - * / %` and the operators on bits, for numbers, dates, times and intervals.

use arrow::datatypes::{DataType, TimeUnit};

use super::call::kernel;
use super::fixed_point::{FixedOperator, FixedPoint};
use super::tree::ExpressionNode;
use super::types::{Clock, Digits, SqlType, invalid};
use super::values::calendar::{self, DAY, finite};
use super::values::float::Width;
use super::values::interval::Interval;
use super::values::numeric::Numeric;
use super::values::{division_by_zero, out_of_range};
use super::{readings, shortcuts};
use crate::model::doubt::Use;
use crate::model::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    fn digits(self, left: Digits, right: Digits) -> Digits {
        match self {
            Self::Add | Self::Subtract | Self::Remainder => left.sum(right),
            Self::Multiply => left.product(right),
            Self::Divide => left.quotient(right),
        }
    }

    fn on_fixed_points(self) -> Option<FixedOperator> {
        match self {
            Self::Add => Some(FixedOperator::Add),
            Self::Subtract => Some(FixedOperator::Subtract),
            Self::Multiply => Some(FixedOperator::Multiply),
            Self::Divide | Self::Remainder => None,
        }
    }

    fn mismatch(self, left: &SqlType, right: &SqlType) -> Error {
        let symbol = match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        };
        let hint = match (left, right) {
            (SqlType::Text, _) | (_, SqlType::Text) => "Cast the text to a number or a date, or join texts with ||.",
            (SqlType::Moment { .. }, number) if number.is_number() => "Give the number a unit: n * INTERVAL '1 day'.",
            _ => "Cast an operand to another type.",
        };
        invalid(format_args!("There is no {left} {symbol} {right}. {hint}"))
    }
}

/// The type that `NULL` or a literal takes beside `other`.
fn assumed_type(operator: Arithmetic, untyped: &ExpressionNode, other: &SqlType) -> SqlType {
    match (other, operator) {
        (SqlType::Null | SqlType::Literal, _) => SqlType::BIGINT,
        (SqlType::Interval { .. }, Arithmetic::Multiply | Arithmetic::Divide) => SqlType::DOUBLE,
        (SqlType::Moment { clock: Clock::Date, .. }, Arithmetic::Add) if untyped.ty == SqlType::Null => SqlType::BIGINT,
        (SqlType::Moment { .. }, Arithmetic::Add) => SqlType::INTERVAL,
        _ => other.clone(),
    }
}

pub fn apply(left: ExpressionNode, operator: Arithmetic, right: ExpressionNode) -> Result<ExpressionNode> {
    use Arithmetic::*;
    use SqlType as T;
    let (mut left, mut right) = readings::addends(left, right, matches!(operator, Multiply | Divide))?;
    if left.ty == T::Null && matches!(right.ty, T::Null | T::Interval { .. }) {
        // A column without values could be of several types here, and the result is null whichever it is.
        return Ok(ExpressionNode::null(T::Null));
    }
    if left.ty.is_untyped() {
        let assumed = assumed_type(operator, &left, &right.ty);
        left = left.cast(&assumed)?;
    }
    if right.ty.is_untyped() {
        let assumed = assumed_type(operator, &right, &left.ty);
        right = right.cast(&assumed)?;
    }
    let is_count = |ty: &T| ty.is_number() && ty.digits().scale == 0;
    match (&left.ty, operator, &right.ty) {
        (T::Integer { .. }, _, T::Integer { .. }) => Ok(integers(left, operator, right)),
        (T::Float(Width::Single), _, T::Float(Width::Single)) => floats(left, operator, right, Width::Single),
        (T::Float(_), _, other) | (other, _, T::Float(_)) if other.is_number() => {
            floats(left, operator, right, Width::Double)
        }
        (a, _, b) if a.is_number() && b.is_number() => numerics(left, operator, right),
        (T::Moment { clock: Clock::Date, .. }, Add | Subtract, days) if is_count(days) => {
            let sign = if operator == Add { 1 } else { -1 };
            let shift = move |date: i128, days: i64| {
                if calendar::is_infinite(date) {
                    return Ok(date);
                }
                calendar::checked(date + sign * i128::from(days) * DAY)
            };
            Ok(ExpressionNode::call(
                vec![left, right.whole_number()?],
                T::DATE,
                move |call| call.map2(shift),
            ))
        }
        (T::Moment { .. } | T::Interval { .. }, Subtract, T::Interval { .. }) => apply(left, Add, negate(right)?),
        (T::Moment { .. }, Add, T::Interval { .. }) => Ok(shifted(left, right)),
        (T::Moment { clock, .. }, Add | Subtract, T::Moment { clock: Clock::Time, .. }) if *clock != Clock::Time => {
            let has_nanos = left.ty.has_nanos() || right.ty.has_nanos();
            let timestamp = left.clone().cast(&T::Moment {
                clock: Clock::Timestamp.max(*clock),
                has_nanos,
            })?;
            apply(timestamp, operator, right.cast(&T::INTERVAL)?)
        }
        (T::Moment { .. }, Subtract, T::Moment { .. }) if left.ty.either(&right.ty).is_some() => {
            Ok(elapsed(left, right))
        }
        (&T::Interval { is_whole_days: a }, Add, &T::Interval { is_whole_days: b }) => Ok(ExpressionNode::call(
            vec![left, right],
            T::Interval { is_whole_days: a && b },
            |call| call.map2(Interval::plus),
        )),
        (T::Interval { .. }, Multiply | Divide, factor) if factor.is_number() => scaled(left, operator, right),
        (factor, Multiply, T::Interval { .. }) if factor.is_number() => scaled(right, operator, left),
        (T::Interval { .. }, Add, T::Moment { .. }) => apply(right, Add, left),
        (first, Add, T::Moment { clock, .. })
            if *clock == Clock::Date && is_count(first)
                || *clock != Clock::Time && first.clock() == Some(Clock::Time) =>
        {
            apply(right, Add, left)
        }
        (a, _, b) => Err(operator.mismatch(a, b)),
    }
}

fn integers(left: ExpressionNode, operator: Arithmetic, right: ExpressionNode) -> ExpressionNode {
    let digits = operator
        .digits(left.ty.digits(), right.ty.digits())
        .whole
        .min(SqlType::BIGINT.digits().whole);
    let fitted = |value: Option<i64>| value.ok_or_else(|| out_of_range("bigint"));
    let divisor = |value: i64| if value == 0 { Err(division_by_zero()) } else { Ok(value) };
    let node = ExpressionNode::call(
        vec![left, right],
        SqlType::Integer { digits },
        move |call| match operator {
            Arithmetic::Add => call.map2(|a: i64, b| fitted(a.checked_add(b))),
            Arithmetic::Subtract => call.map2(|a: i64, b| fitted(a.checked_sub(b))),
            Arithmetic::Multiply => call.map2(|a: i64, b| fitted(a.checked_mul(b))),
            Arithmetic::Divide => call.map2(|a: i64, b| fitted(a.checked_div(divisor(b)?))),
            Arithmetic::Remainder => call.map2(|a: i64, b| Ok(a.wrapping_rem(divisor(b)?))),
        },
    );
    with_shortcut(node, operator, digits < SqlType::BIGINT.digits().whole)
}

/// A sum or a product whose digits `surely_fit` cannot fail.
fn with_shortcut(node: ExpressionNode, operator: Arithmetic, surely_fit: bool) -> ExpressionNode {
    let operator = operator.on_fixed_points();
    let node = shortcuts::arithmetic(node, operator);
    if surely_fit && operator.is_some() {
        node.cheap()
    } else {
        node
    }
}

fn numerics(left: ExpressionNode, operator: Arithmetic, right: ExpressionNode) -> Result<ExpressionNode> {
    let digits = operator.digits(left.ty.digits(), right.ty.digits());
    let ty = SqlType::Numeric(digits);
    let excess = digits.excess();
    let node = ExpressionNode::call(
        vec![left.cast(&ty)?, right.cast(&ty)?],
        ty,
        move |call| match operator {
            Arithmetic::Add => call.map2(|a: Numeric, b| a.plus(b, excess)),
            Arithmetic::Subtract => call.map2(|a: Numeric, b: Numeric| a.plus(b.negated(), excess)),
            Arithmetic::Multiply => call.map2(|a: Numeric, b| a.times(b, excess)),
            Arithmetic::Divide => call.map2(Numeric::divided_by),
            Arithmetic::Remainder => call.map2(Numeric::remainder),
        },
    );
    Ok(with_shortcut(node, operator, digits.surely_fit()))
}

fn floats(left: ExpressionNode, operator: Arithmetic, right: ExpressionNode, width: Width) -> Result<ExpressionNode> {
    let ty = SqlType::Float(width);
    let compute = move |a: f64, b: f64| {
        let has_infinity = a.is_infinite() || b.is_infinite();
        match operator {
            Arithmetic::Add => width.checked(a + b, has_infinity, true),
            Arithmetic::Subtract => width.checked(a - b, has_infinity, true),
            Arithmetic::Multiply => width.checked(a * b, has_infinity, a == 0.0 || b == 0.0),
            _ if b == 0.0 && !a.is_nan() => Err(division_by_zero()),
            Arithmetic::Divide => width.checked(a / b, a.is_infinite(), a == 0.0 || b.is_infinite()),
            Arithmetic::Remainder => Ok(a % b),
        }
    };
    Ok(ExpressionNode::call(
        vec![left.cast(&ty)?, right.cast(&ty)?],
        ty,
        move |call| call.map2(compute),
    ))
}

fn shifted(moment: ExpressionNode, interval: ExpressionNode) -> ExpressionNode {
    let ty = match (&moment.ty, &interval.ty) {
        (&SqlType::DATE, &SqlType::INTERVAL) => SqlType::TIMESTAMP,
        (same, _) => same.clone(),
    };
    let is_time = ty.clock() == Some(Clock::Time);
    ExpressionNode::call(vec![moment, interval], ty, move |call| {
        if is_time {
            return call.map2(|time: i128, interval: Interval| Ok((time + interval.nanos).rem_euclid(DAY)));
        }
        call.map2(|timestamp: i128, interval: Interval| interval.added_to(timestamp))
    })
}

fn elapsed(later: ExpressionNode, earlier: ExpressionNode) -> ExpressionNode {
    if later.ty == SqlType::DATE && earlier.ty == SqlType::DATE {
        let days = |later: i128, earlier: i128| Ok(((finite(later)? - finite(earlier)?) / DAY) as i64);
        return ExpressionNode::call(vec![later, earlier], SqlType::Integer { digits: 10 }, move |call| {
            call.map2(days)
        });
    }
    let unit = if later.ty.has_nanos() || earlier.ty.has_nanos() {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    let between = |later: i128, earlier: i128| Interval::elapsed(finite(later)? - finite(earlier)?);
    ExpressionNode::call(vec![later, earlier], SqlType::INTERVAL, move |call| call.map2(between))
        .stored_as(DataType::Duration(unit))
}

fn scaled(interval: ExpressionNode, operator: Arithmetic, factor: ExpressionNode) -> Result<ExpressionNode> {
    let is_whole_days =
        interval.ty != SqlType::INTERVAL && operator == Arithmetic::Multiply && factor.ty.digits().scale == 0;
    let scale = move |interval: Interval, factor: f64| match operator {
        Arithmetic::Divide if factor == 0.0 => Err(division_by_zero()),
        Arithmetic::Divide => interval.scaled(|part| part / factor),
        _ => interval.scaled(|part| part * factor),
    };
    let operands = vec![interval, factor.cast(&SqlType::DOUBLE)?];
    Ok(ExpressionNode::call(
        operands,
        SqlType::Interval { is_whole_days },
        move |call| call.map2(scale),
    ))
}

pub fn negate(operand: ExpressionNode) -> Result<ExpressionNode> {
    let operand = operand.valued(Use::Arithmetic)?;
    let negation = match &operand.ty {
        SqlType::Null => return Ok(operand),
        SqlType::Integer { .. } => {
            kernel(|call| call.map(|value: i64| value.checked_neg().ok_or_else(|| out_of_range("bigint"))))
        }
        SqlType::Numeric(_) => kernel(|call| call.map(|value: Numeric| Ok(value.negated()))),
        SqlType::Float(_) => kernel(|call| call.map(|value: f64| Ok(-value))),
        SqlType::Interval { .. } => kernel(|call| call.map(Interval::negated)),
        other => {
            return Err(invalid(format_args!(
                "A value of type {other} has no sign. Cast it to a number."
            )));
        }
    };
    let ty = operand.ty.clone();
    let is_integer = matches!(ty, SqlType::Integer { .. });
    let number = operand
        .fixed_point()
        .filter(|_| operand.plain.is_some())
        .and_then(|number| {
            let zero = FixedPoint::constant(0, number.scale())?;
            FixedPoint::arithmetic(FixedOperator::Subtract, [zero, number], is_integer)
        });
    Ok(operand.converted(negation, ty)?.computed_as(number))
}

pub fn on_bits(left: ExpressionNode, right: ExpressionNode, operation: fn(i64, i64) -> i64) -> Result<ExpressionNode> {
    let operands = vec![left.whole_number()?, right.whole_number()?];
    Ok(ExpressionNode::call(operands, SqlType::BIGINT, move |call| {
        call.map2(|a, b| Ok(operation(a, b)))
    }))
}
