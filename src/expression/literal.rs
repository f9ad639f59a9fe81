//! The values that are written in an expression.

use sqlparser::ast::{self, DateTimeField, Expr, UnaryOperator, Value};

use super::kernel::constant;
use super::tree::ExpressionNode;
use super::types::{Digits, SqlType, invalid};
use super::values::numeric::{Excess, Numeric};
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::operator::Literal;

/// The text of a number, with the minus before it. PostgreSQL reads the two as one, so -2^63 is a `bigint`.
pub fn signed_number(expr: &Expr) -> Option<String> {
    let (sign, unsigned) = match expr {
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => ("-", &**expr),
        _ => ("", expr),
    };
    match unsigned {
        Expr::Value(ast::ValueWithSpan {
            value: Value::Number(digits, false),
            ..
        }) => Some(format!("{sign}{}", digits.replace('_', ""))),
        _ => None,
    }
}

pub fn number(text: &str) -> Result<ExpressionNode> {
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(ExpressionNode::of_value(constant(integer), SqlType::BIGINT));
    }
    let numeric = Numeric::parse(text, Excess::Refuse).map_err(|_| {
        invalid(format_args!(
            "{text:.50} has more than 38 digits. Write ::float after it."
        ))
    })?;
    Ok(ExpressionNode::constant(numeric, SqlType::Numeric(Digits::of(numeric))))
}

pub fn text(text: &str) -> ExpressionNode {
    ExpressionNode::constant(text, SqlType::Literal)
}

pub fn node(literal: &Literal) -> Result<ExpressionNode> {
    match literal {
        Literal::Null => Ok(ExpressionNode::null(SqlType::Null)),
        Literal::Boolean(truth) => Ok(ExpressionNode::constant(*truth, SqlType::Boolean)),
        Literal::Number(digits) => number(digits),
        Literal::Text(string) => Ok(text(string)),
    }
}

pub fn of_value(value: &Value) -> Result<Literal> {
    match value {
        Value::Null => Ok(Literal::Null),
        Value::Boolean(truth) => Ok(Literal::Boolean(*truth)),
        Value::SingleQuotedString(string)
        | Value::EscapedStringLiteral(string)
        | Value::UnicodeStringLiteral(string) => Ok(Literal::Text(string.clone())),
        Value::DollarQuotedString(string) => Ok(Literal::Text(string.value.clone())),
        Value::Placeholder(name) => Err(invalid(format_args!(
            "{} is no parameter here. Write $x, and give x in params.",
            quoted(name)
        ))),
        other => Err(invalid(format_args!(
            "{} is not a value. Write a number, or text in single quotes.",
            quoted(other.to_string())
        ))),
    }
}

/// The text of `INTERVAL '2 days'`, `INTERVAL '2' day` or `INTERVAL 2 day`.
pub fn of_interval(interval: &ast::Interval) -> Result<Literal> {
    let refusal = || invalid("Write an interval as INTERVAL '2 days 3 hours', or as n * INTERVAL '1 day'.");
    let amount = match &*interval.value {
        Expr::Value(ast::ValueWithSpan {
            value: Value::SingleQuotedString(amount),
            ..
        }) => amount.clone(),
        other => signed_number(other).ok_or_else(refusal)?,
    };
    // The 3 of `day (3)` only makes room for digits, but that of `second (3)` rounds.
    let has_fraction = interval.leading_precision.is_some() && interval.leading_field == Some(DateTimeField::Second);
    let has_options = interval.last_field.is_some() || has_fraction || interval.fractional_seconds_precision.is_some();
    let spelled = match &interval.leading_field {
        _ if has_options => return Err(refusal()),
        None => amount,
        // PostgreSQL cuts off what is less than a unit that stands outside the quotes, except for seconds.
        Some(unit) if amount.trim().parse::<i64>().is_ok() || *unit == DateTimeField::Second => {
            format!("{amount} {unit}")
        }
        Some(_) => return Err(refusal()),
    };
    Ok(Literal::Text(spelled))
}
