//! The calls that have PostgreSQL's own type in a statement, and another in a job's fields. It shows in a division.

use arrow::datatypes::DataType as Stored;
use sqlparser::ast::{BinaryOperator, DataType, ExactNumberInfo};

use super::Typed;
use crate::expression::types::SqlType;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::{Literal, Operator};
use crate::model::window::WindowFunction;

/// What a call is cast to. Nothing for one that has that type already.
pub fn of(bound: &Typed) -> Option<DataType> {
    let call = bound.expr.call()?;
    let aggregate = match &call.operator {
        Operator::Aggregate { name, .. } => Some(name),
        Operator::Window(window) => match &window.function {
            WindowFunction::Aggregate { name, .. } => Some(name),
            _ => None,
        },
        _ => None,
    };
    match bound.node.ty {
        SqlType::Numeric(_) if aggregate.is_some_and(|name| name == "sum") && has_32_bits(&call.operands[0]) => {
            Some(DataType::BigInt(None))
        }
        // A field of a date is stored as an integer, and would be divided as one once it is a column.
        _ if bound.node.stored_as.is_none() => None,
        SqlType::Numeric(_) => Some(DataType::Numeric(ExactNumberInfo::None)),
        SqlType::Float(_) => Some(DataType::DoublePrecision),
        _ => None,
    }
}

/// Whether PostgreSQL takes it for an `integer` or less, whose sum is a `bigint`.
#[recursive::recursive]
fn has_32_bits(expr: &Expr) -> bool {
    use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
    let call = match &expr.kind {
        ExprKind::Literal(Literal::Number(digits)) => return digits.parse::<i32>().is_ok(),
        ExprKind::Literal(literal) => return *literal == Literal::Null,
        ExprKind::Call(call) => call,
        _ => {
            return matches!(
                expr.ty.data,
                Stored::Int8 | Stored::Int16 | Stored::Int32 | Stored::UInt8 | Stored::UInt16
            );
        }
    };
    match &call.operator {
        Operator::Cast { to, .. } => matches!(
            to,
            DataType::Int(_) | DataType::Integer(_) | DataType::Int4(_) | DataType::SmallInt(_) | DataType::Int2(_)
        ),
        Operator::Negate | Operator::Binary(Plus | Minus | Multiply | Divide | Modulo) => {
            call.operands.iter().all(has_32_bits)
        }
        Operator::Case { has_subject } => {
            let branches = call.operands[usize::from(*has_subject)..].chunks(2);
            branches.filter_map(<[_]>::last).all(has_32_bits)
        }
        Operator::Function(name) => match name.as_str() {
            "length" | "char_length" | "octet_length" | "strpos" | "cardinality" | "array_length" => true,
            "abs" | "coalesce" | "nullif" | "greatest" | "least" | "mod" => call.operands.iter().all(has_32_bits),
            _ => false,
        },
        _ => false,
    }
}
