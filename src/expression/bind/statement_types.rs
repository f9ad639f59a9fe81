//! The calls that have PostgreSQL's own type in a statement, and another in a job's fields. It shows in a division.

use sqlparser::ast::{ArrayElemTypeDef, BinaryOperator, DataType, ExactNumberInfo};

use super::Typed;
use crate::expression::types::SqlType;
use crate::model::Kind;
use crate::model::expr::{Call, Expr, ExprKind};
use crate::model::operator::{Literal, Operator};
use crate::model::window::{Ranking, WindowFunction};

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

/// What [`Type::is_int4`](crate::model::Type::is_int4) is for the column of an expression that has the type `ty`.
pub fn is_int4(expr: &Expr, ty: &SqlType) -> bool {
    matches!(ty.innermost(), SqlType::Integer { .. }) && has_32_bits(expr)
}

fn names_32_bits(name: &DataType) -> bool {
    match name {
        DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => names_32_bits(item),
        DataType::Int(_) | DataType::Integer(_) | DataType::Int4(_) | DataType::SmallInt(_) | DataType::Int2(_) => true,
        _ => false,
    }
}

/// Whether an aggregate gives values of its operand.
fn picks_values(name: &str) -> bool {
    matches!(
        name,
        "min" | "max" | "any_value" | "array_agg" | "collect_list" | "collect_set"
    )
}

/// Whether PostgreSQL takes it, or its items, for an `integer` or less, whose sum is a `bigint`.
#[recursive::recursive]
fn has_32_bits(expr: &Expr) -> bool {
    use BinaryOperator as Op;
    let Call { operator, operands } = match &expr.kind {
        ExprKind::Literal(Literal::Number(digits)) => return digits.parse::<i32>().is_ok(),
        // These take the type of what they meet.
        ExprKind::Literal(literal) => return matches!(literal, Literal::Null | Literal::Text(_)),
        ExprKind::Call(call) => &**call,
        _ => return expr.ty.has_32_bits(),
    };
    let all = |exprs: &[Expr]| exprs.iter().all(has_32_bits);
    match operator {
        Operator::Cast { to, .. } => names_32_bits(to),
        Operator::Binary(Op::Minus) if operands.iter().any(|operand| operand.ty.kind() == Kind::Date) => true,
        Operator::Negate
        | Operator::List
        | Operator::Binary(Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo | Op::StringConcat)
        | Operator::Binary(Op::BitwiseAnd | Op::BitwiseOr | Op::PGBitwiseXor) => all(operands),
        Operator::Subscript | Operator::Slice | Operator::Binary(Op::PGBitwiseShiftLeft | Op::PGBitwiseShiftRight) => {
            has_32_bits(&operands[0])
        }
        Operator::Case { has_subject } => {
            let branches = operands[usize::from(*has_subject)..].chunks(2);
            branches.filter_map(<[_]>::last).all(has_32_bits)
        }
        Operator::Function(name) => match name.as_str() {
            "length" | "char_length" | "octet_length" | "strpos" | "ascii" | "levenshtein" => true,
            "cardinality" | "array_length" | "json_array_length" | "jsonb_array_length" => true,
            "abs" | "coalesce" | "nullif" | "greatest" | "least" | "mod" | "generate_series" => all(operands),
            _ => false,
        },
        Operator::Aggregate { name, has_filter, .. } => match name.as_str() {
            // Their key is their last operand, but for a filter.
            "mode" | "percentile_disc" => operands
                .iter()
                .rev()
                .nth(usize::from(*has_filter))
                .is_some_and(has_32_bits),
            name => picks_values(name) && has_32_bits(&operands[0]),
        },
        Operator::Window(window) => match &window.function {
            WindowFunction::Ranking(ranking) => matches!(ranking, Ranking::Ntile(_)),
            WindowFunction::Value { .. } => all(&operands[..window.arguments]),
            WindowFunction::Aggregate { name, .. } => picks_values(name) && has_32_bits(&operands[0]),
        },
        _ => false,
    }
}
