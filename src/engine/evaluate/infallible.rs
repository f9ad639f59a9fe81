//! What cannot fail on any row. Only then does it not show on which rows it is evaluated.

use arrow::datatypes::DataType;

use crate::engine::exec::layout::Slot;
use crate::expression::Compiled;
use crate::model::expr::{Call, Expr, ExprKind};
use crate::model::operator::Operator;
use crate::runtime::stop::Stop;

/// No count of rows takes the sum or the mean of numbers with so many digits past those of a decimal.
const SUMMED_DIGITS: u8 = 20;

fn is_stored(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Column { .. } | ExprKind::RowNumber { .. })
}

/// Whether nothing is computed before it. That would be done for all rows, whatever guards it has.
pub fn reads_only_stored(expr: &Expr) -> bool {
    let is_plain = |node: &Expr| is_stored(node) || matches!(node.kind, ExprKind::Call(_) | ExprKind::Literal(_));
    match &expr.kind {
        ExprKind::Expression(expression) => expression.body.nodes().all(is_plain),
        _ => is_stored(expr),
    }
}

pub fn is_safe_condition(expr: &Expr) -> bool {
    let is_infallible = || match &expr.kind {
        ExprKind::Expression(expression) => {
            Compiled::new(expression, &Stop::default()).is_ok_and(|compiled| !compiled.may_fail())
        }
        _ => true,
    };
    expr.ty.data == DataType::Boolean && reads_only_stored(expr) && is_infallible()
}

/// Whether it is a bare aggregate of columns, which any rows give a value.
pub fn is_safe_aggregate(expr: &Expr) -> bool {
    let Some(Call {
        operator: Operator::Aggregate { name, .. },
        operands,
    }) = expr.call()
    else {
        return false;
    };
    let is_plain = |operand: &Expr| is_stored(operand) && !operand.ty.has_readings();
    let is_short = |operand: &Expr| {
        (operand.ty.exact_digits()).is_some_and(|digits| digits.whole.saturating_add(digits.scale) <= SUMMED_DIGITS)
    };
    operands.iter().all(is_plain)
        && match name.as_str() {
            "count" | "min" | "max" => true,
            "sum" | "avg" => operands.iter().all(is_short),
            _ => false,
        }
}

/// Whether a slot is only handed on, or surely computed.
pub fn cannot_fail(slot: &Slot) -> bool {
    match slot {
        Slot::Cells { .. } | Slot::State(_) | Slot::Ordinal(_) => true,
        Slot::Value(expr) => is_stored(expr) || is_safe_condition(expr),
        Slot::Text(expr) => is_stored(expr) && (expr.ty.spelled || expr.ty.data.is_primitive()),
        Slot::Hidden(hidden) => hidden.is_infallible() && hidden.arguments().iter().all(cannot_fail),
    }
}
