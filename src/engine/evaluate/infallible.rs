//! What cannot fail on any row. Only then does it not show on which rows it is evaluated.

use arrow::datatypes::DataType;

use crate::engine::exec::layout::Slot;
use crate::expression::Compiled;
use crate::model::expr::{Expr, ExprKind};
use crate::runtime::stop::Stop;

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

/// Whether a slot is only handed on, or surely computed.
pub fn cannot_fail(slot: &Slot) -> bool {
    match slot {
        Slot::Cells { .. } | Slot::State(_) | Slot::Ordinal(_) => true,
        Slot::Value(expr) => is_stored(expr) || is_safe_condition(expr),
        Slot::Text(expr) => is_stored(expr) && (expr.ty.spelled || expr.ty.data.is_primitive()),
        Slot::Hidden(hidden) => hidden.is_infallible() && hidden.arguments().iter().all(cannot_fail),
    }
}
