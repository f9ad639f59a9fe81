//! Has an outer join leave out its rows without a match, where the filter or the inner join above it rejects the nulls
//! that those have. The filter can then move to either side, and an inner join can be reordered.

use std::sync::Arc;

use sqlparser::ast::BinaryOperator;

use super::conjuncts;
use super::context::Context;
use crate::engine::join::is_lookup;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Join, JoinType};
use crate::model::operator::Operator;
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::Side;

/// Whether a row is dropped in which all columns are null of the inputs for which its argument holds.
type RejectsNulls<'a> = &'a dyn Fn(&dyn Fn(usize) -> bool) -> bool;

pub fn apply(relation: &Relation, cx: &Context) -> Result<Option<Arc<Relation>>> {
    match relation {
        Relation::Filter { rows, predicate } => {
            let Some(outer) = as_outer_join(rows, cx) else {
                return Ok(None);
            };
            let tests = conjuncts::split(predicate)?;
            let rejects = |is_absent: &dyn Fn(usize) -> bool| {
                (tests.iter()).any(|test| test.is_movable() && is_never_true(test.expr.body(), is_absent))
            };
            Ok(narrowed(outer, &rejects).map(|rows| rows.filtered(Some(predicate.clone()))))
        }
        Relation::Join(joined) => Ok(with_narrowed_left_side(joined, cx)),
        _ => Ok(None),
    }
}

/// An inner join drops the rows that have a null in their key.
fn with_narrowed_left_side(joined: &JoinedRelations, cx: &Context) -> Option<Arc<Relation>> {
    let outer = as_outer_join(&joined.sides.left, cx)?;
    let (join, key) = (&joined.join, joined.join.key());
    let drops_nulls = join.kind == JoinType::Inner && join.may_multiply() && !key.nulls_match;
    if !drops_nulls || !conjuncts::cannot_fail(&join.exprs()) {
        return None;
    }
    let rejects = |is_absent: &dyn Fn(usize) -> bool| key.parts.iter().any(|part| is_null(&part.exprs.left, is_absent));
    let mut joined = joined.clone();
    joined.sides.left = narrowed(outer, &rejects)?;
    Some(Arc::new(Relation::Join(joined)))
}

fn as_outer_join<'a>(relation: &'a Relation, cx: &Context) -> Option<&'a JoinedRelations> {
    let Relation::Join(joined) = relation else {
        return None;
    };
    let is_outer = matches!(joined.join.kind, JoinType::Left | JoinType::Right | JoinType::Full);
    (is_outer && !joined.join.is_multi_rule() && !is_lookup(joined, &cx.plan.inputs)).then_some(joined)
}

/// Nothing where it keeps its kind.
fn narrowed(JoinedRelations { sides, join }: &JoinedRelations, rejects: RejectsNulls) -> Option<Arc<Relation>> {
    let keeps_unmatched =
        |side: Side| join.outputs_alone(side, false) && !rejects(&|input| join.side_of(input) != side);
    let kind = match Side::BOTH.map(keeps_unmatched) {
        [true, true] => JoinType::Full,
        [true, false] => JoinType::Left,
        [false, true] => JoinType::Right,
        [false, false] => JoinType::Inner,
    };
    (kind != join.kind).then(|| {
        Arc::new(Relation::Join(JoinedRelations {
            sides: sides.clone(),
            join: Arc::new(Join {
                kind,
                ..Join::clone(join)
            }),
        }))
    })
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
