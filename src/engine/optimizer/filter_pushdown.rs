//! Drops rows before the joins, where a filter above them would drop all that those rows give.
//!
//! Each application moves conjuncts down by one relation, so each ends above the lowest that has all of its inputs.
//! A conjunct that has moved is true in every row that reaches the filter, which therefore does without it.

use std::sync::Arc;

use super::conjuncts::{self, Conjunct};
use crate::engine::evaluate::infallible::cannot_fail;
use crate::engine::exec::layout::Slot;
use crate::engine::join::is_lookup;
use crate::model::Result;
use crate::model::expr::{Call, Expr, ExprKind};
use crate::model::plan::{Derived, Input, JoinedRelations, Plan, Relation};
use crate::model::side::{Side, Sides};

pub fn apply(relation: &Relation, plan: &Plan) -> Result<Option<Relation>> {
    let Relation::Filter { rows, predicate } = relation else {
        return Ok(None);
    };
    if !may_pass(rows, plan)? {
        return Ok(None);
    }
    let mut staying = conjuncts::split(predicate)?;
    let count = staying.len();
    let moves_costly = match &**rows {
        Relation::Join(joined) => (joined.join.exprs().into_iter()).all(|expr| cannot_fail(&Slot::value(expr))),
        _ => true,
    };
    let mut take = |is_there: &dyn Fn(usize) -> bool| {
        conjuncts::all(staying.extract_if(.., |conjunct| {
            conjunct.may_move_to(is_there) || moves_costly && conjunct.costly_input.is_some_and(is_there)
        }))
    };
    let below = match &**rows {
        Relation::Join(joined @ JoinedRelations { sides, join }) => Relation::Join(JoinedRelations {
            sides: Sides::from_fn(|side| {
                let may_filter = may_filter(joined, side, &plan.inputs);
                let own = take(&|input| may_filter && join.side_of(input) == side);
                sides[side].clone().filtered(own)
            }),
            join: join.clone(),
        }),
        Relation::Derived(derived) => {
            let inner = take(&|_| true).map(|outer| substituted(&outer, derived));
            Relation::Derived(Derived {
                rows: derived.rows.clone().filtered(inner),
                ..derived.clone()
            })
        }
        Relation::Filter { rows, predicate } => {
            let merged = Relation::Filter {
                rows: rows.clone(),
                predicate: take(&|_| true).map_or_else(|| predicate.clone(), |more| predicate.and(&more)),
            };
            apply(&merged, plan)?.unwrap_or(merged)
        }
        _ => return Ok(None),
    };
    if staying.len() == count {
        return Ok(None);
    }
    Ok(Some(match conjuncts::all(staying) {
        Some(predicate) => Relation::Filter {
            rows: Arc::new(below),
            predicate,
        },
        None => below,
    }))
}

/// Whether a filter on these rows may have anywhere to go below them.
fn may_pass(rows: &Relation, plan: &Plan) -> Result<bool> {
    Ok(match rows {
        Relation::Join(_) => true,
        Relation::Derived(derived) => {
            let is_column = |expr: &Expr| matches!(expr.kind, ExprKind::Column { .. });
            let row_number = Expr::row_number(derived.input);
            // Rows that are dropped early would not be counted.
            matches!(
                *derived.rows,
                Relation::Scan(_) | Relation::Join(_) | Relation::Filter { .. } | Relation::Derived(_)
            ) && derived.columns.iter().all(is_column)
                && !plan.has_expr(|expr| *expr == row_number)
        }
        Relation::Filter { rows, predicate } => {
            may_pass(rows, plan)? && conjuncts::split(predicate)?.iter().all(Conjunct::is_movable)
        }
        _ => false,
    })
}

/// Whether dropping rows of this side changes nothing in what the other rows give.
fn may_filter(joined: &JoinedRelations, side: Side, inputs: &[Input]) -> bool {
    let join = &joined.join;
    let needs_all_rows = match side {
        Side::Left => join.is_pairing(),
        // One index of all rows serves lookups with any filter.
        Side::Right => join.picks_one() || join.is_multi_rule() || is_lookup(joined, inputs),
    };
    !needs_all_rows && !join.outputs_alone(side.other(), false)
}

/// An expression on the columns of a derived input, as one on the rows that those are made of.
#[recursive::recursive]
fn substituted(expr: &Expr, derived: &Derived) -> Expr {
    match &expr.kind {
        ExprKind::Column { input, column } if *input == derived.input => derived.columns[*column].clone(),
        ExprKind::Expression(expression) => Expr::computed(
            substituted(&expression.body, derived),
            expr.ty.clone(),
            &expression.written,
        ),
        ExprKind::Call(call) => {
            let operands = call.operands.iter().map(|operand| substituted(operand, derived));
            let call = Call {
                operator: call.operator.clone(),
                operands: operands.collect(),
            };
            Expr {
                kind: ExprKind::Call(Arc::new(call)),
                ty: expr.ty.clone(),
            }
        }
        _ => expr.clone(),
    }
}
