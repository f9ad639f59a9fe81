//! Has an outer join leave out its rows without a match, where the filter above it rejects the nulls that those have.
//! The filter can then move to either side, and an inner join can be reordered.

use std::sync::Arc;

use sqlparser::ast::BinaryOperator;

use super::conjuncts::{self, Conjunct};
use super::context::Context;
use crate::engine::join::is_lookup;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Join, JoinType};
use crate::model::operator::Operator;
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::Side;

pub fn apply(relation: &Relation, cx: &Context) -> Result<Option<Arc<Relation>>> {
    let Relation::Filter { rows, predicate } = relation else {
        return Ok(None);
    };
    let Relation::Join(joined @ JoinedRelations { sides, join }) = &**rows else {
        return Ok(None);
    };
    let is_outer = matches!(join.kind, JoinType::Left | JoinType::Right | JoinType::Full);
    if !is_outer || join.is_multi_rule() || is_lookup(joined, &cx.plan.inputs) {
        return Ok(None);
    }
    let tests = conjuncts::split(predicate)?;
    let keeps_unmatched = |side: Side| {
        let is_absent = |input: usize| join.side_of(input) != side;
        let rejects = |test: &Conjunct| test.is_movable() && is_never_true(test.expr.body(), &is_absent);
        join.outputs_alone(side, false) && !tests.iter().any(rejects)
    };
    let kind = match Side::BOTH.map(keeps_unmatched) {
        [true, true] => JoinType::Full,
        [true, false] => JoinType::Left,
        [false, true] => JoinType::Right,
        [false, false] => JoinType::Inner,
    };
    if kind == join.kind {
        return Ok(None);
    }
    let narrowed = Arc::new(Relation::Join(JoinedRelations {
        sides: sides.clone(),
        join: Arc::new(Join {
            kind,
            ..Join::clone(join)
        }),
    }));
    Ok(Some(narrowed.filtered(Some(predicate.clone()))))
}

/// In a row in which all columns are null of the inputs for which `is_absent` holds.
#[recursive::recursive]
fn is_never_true(test: &Expr, is_absent: &dyn Fn(usize) -> bool) -> bool {
    let ExprKind::Call(call) = &test.kind else {
        return is_null(test, is_absent);
    };
    let mut operands = call.operands.iter();
    match &call.operator {
        Operator::Binary(BinaryOperator::And) => operands.any(|operand| is_never_true(operand, is_absent)),
        Operator::Binary(BinaryOperator::Or) => operands.all(|operand| is_never_true(operand, is_absent)),
        Operator::Not => match call.operands[0].call() {
            Some(negated) if negated.operator == Operator::IsNull => is_null(&negated.operands[0], is_absent),
            _ => is_null(test, is_absent),
        },
        _ => is_null(test, is_absent),
    }
}

/// In such a row, whatever its other columns are.
#[recursive::recursive]
fn is_null(expr: &Expr, is_absent: &dyn Fn(usize) -> bool) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match &expr.kind {
        ExprKind::Column { input, .. } => is_absent(*input),
        ExprKind::Call(call) => match call.operator {
            Operator::Binary(Eq | NotEq | Lt | LtEq | Gt | GtEq)
            | Operator::Not
            | Operator::Like { .. }
            | Operator::Cast { .. } => call.operands.iter().any(|operand| is_null(operand, is_absent)),
            Operator::Between | Operator::In => is_null(&call.operands[0], is_absent),
            _ => false,
        },
        _ => false,
    }
}
