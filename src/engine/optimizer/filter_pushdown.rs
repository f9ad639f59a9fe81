//! Drops rows before joins, groups and sorts, where a filter above them would drop all that those rows give.
//!
//! Each application moves conjuncts down by one relation, so each ends above the lowest that has all of its inputs.
//! A conjunct that has moved is true in every row that reaches the filter, which therefore does without it.
//! Nothing moves into shared rows, which have other uses. `shared_filters` gives them what all uses ask.

use std::cell::LazyCell;
use std::sync::Arc;

use sqlparser::ast::BinaryOperator;

use super::conjuncts::{self, Conjunct};
use super::context::Context;
use super::implied_filters;
use crate::engine::join::is_lookup;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::Operator;
use crate::model::plan::{Derived, Input, JoinedRelations, Relation, Window};
use crate::model::side::{Side, Sides};
use crate::model::{Result, Type};

pub fn apply(relation: &Relation, cx: &Context) -> Result<Option<Arc<Relation>>> {
    let Relation::Filter { rows, predicate } = relation else {
        return Ok(None);
    };
    if matches!(**rows, Relation::Scan(_)) {
        return Ok(None);
    }
    let mut staying = conjuncts::split(predicate)?;
    let below = match &**rows {
        Relation::Join(joined) => {
            let sides = filtered_sides(joined, &mut staying, &|side| may_filter(joined, side, &cx.plan.inputs))?;
            let join = joined.join.clone();
            sides.map(|sides| Relation::Join(JoinedRelations { sides, join }))
        }
        Relation::Derived(derived) => {
            take(&mut staying, |test| may_enter(test, derived, cx)).map(|moving| entered(derived, &moving))
        }
        Relation::Union(parts) => {
            let parts = Vec::from_iter(parts.iter().filter_map(|part| match &**part {
                Relation::Derived(derived) => Some(derived),
                _ => None,
            }));
            let moving = take(&mut staying, |test| parts.iter().all(|part| may_enter(test, part, cx)));
            moving.map(|moving| Relation::Union(parts.iter().map(|part| Arc::new(entered(part, &moving))).collect()))
        }
        Relation::Group { keys, .. }
        | Relation::Distinct { keys, .. }
        | Relation::Window(Window { partition: keys, .. }) => {
            take(&mut staying, |test| compares_only(test, keys)).map(|moving| with_filtered_input(rows, moving))
        }
        Relation::Sort { .. } => take(&mut staying, |_| true).map(|moving| with_filtered_input(rows, moving)),
        _ => None,
    };
    Ok(below.map(|below| Arc::new(below).filtered(conjuncts::all(staying))))
}

/// Takes out those that cannot fail, and for which `may_move` holds.
fn take(staying: &mut Vec<Conjunct>, may_move: impl Fn(&Expr) -> bool) -> Option<Expr> {
    conjuncts::all(staying.extract_if(.., |conjunct| conjunct.is_infallible() && may_move(&conjunct.expr)))
}

/// The sides of a join, of which those that are `allowed` are filtered by what the conjuncts say of them alone.
/// The conjuncts that have moved are taken out of `staying`. Nothing where neither side gets a filter.
pub fn filtered_sides(
    JoinedRelations { sides, join }: &JoinedRelations,
    staying: &mut Vec<Conjunct>,
    allowed: &dyn Fn(Side) -> bool,
) -> Result<Option<Sides<Arc<Relation>>>> {
    let is_allowed = Sides::from_fn(|side| LazyCell::new(move || allowed(side)));
    let moves_costly = LazyCell::new(|| conjuncts::cannot_fail(&join.exprs()));
    let take_own = |all: &mut Vec<Conjunct>, side: Side| {
        let is_there = |input: usize| join.side_of(input) == side;
        Vec::from_iter(all.extract_if(.., |conjunct| {
            let is_own = conjunct.may_move_to(is_there) || conjunct.costly_input.is_some_and(is_there) && *moves_costly;
            is_own && *is_allowed[side]
        }))
    };
    let mut moving = Sides::from_fn(|side| take_own(staying, side));
    for conjunct in staying.iter() {
        let mut implied = implied_filters::of(conjunct)?;
        for side in Side::BOTH {
            moving[side].extend(take_own(&mut implied, side));
        }
    }
    if moving.left.is_empty() && moving.right.is_empty() {
        return Ok(None);
    }
    Ok(Some(Sides {
        left: sides.left.clone().filtered(conjuncts::all(moving.left)),
        right: sides.right.clone().filtered(conjuncts::all(moving.right)),
    }))
}

/// Whether dropping rows of this side changes nothing in what the other rows give.
pub fn may_filter(joined: &JoinedRelations, side: Side, inputs: &[Input]) -> bool {
    let join = &joined.join;
    let needs_all_rows = match side {
        Side::Left => join.is_pairing(),
        // One index of all rows serves lookups with any filter.
        Side::Right => join.picks_one() || join.is_multi_rule() || is_lookup(joined, inputs),
    };
    !needs_all_rows && !join.outputs_alone(side.other(), false)
}

/// What a column of a derived input is made of. Nothing for any other expression.
fn definition<'a>(expr: &Expr, derived: &'a Derived) -> Option<&'a Expr> {
    match expr.kind {
        ExprKind::Column { input, column } if input == derived.input => derived.columns.get(column),
        _ => None,
    }
}

/// Whether a test reads only columns that a derived input hands on as they are.
fn may_enter(test: &Expr, derived: &Derived, cx: &Context) -> bool {
    // A union's column may lack a reading or a doubt that a part's has, with which the test would mean something else.
    let is_handed_on = |outer: &Expr, inner: &Expr| {
        let widened = Type {
            spelled: outer.ty.spelled,
            digits: outer.ty.digits,
            ..inner.ty.clone()
        };
        matches!(inner.kind, ExprKind::Column { .. }) && widened == outer.ty
    };
    // Rows that are dropped early would not be counted.
    !cx.counted.contains(&derived.input)
        && !matches!(*derived.rows, Relation::Unnest(_))
        && (test.nodes()).all(|node| definition(node, derived).is_none_or(|inner| is_handed_on(node, inner)))
}

fn entered(derived: &Derived, test: &Expr) -> Relation {
    let inner = test.replaced(&|part| definition(part, derived).cloned());
    Relation::Derived(Derived {
        rows: derived.rows.clone().filtered(Some(inner)),
        ..derived.clone()
    })
}

/// Whether a test gives the same for all rows with equal keys. A pattern may tell two forms of one text apart.
fn compares_only(test: &Expr, keys: &[Expr]) -> bool {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    test.body().nodes().all(|node| match &node.kind {
        ExprKind::Literal(_) => true,
        ExprKind::Call(call) => match call.operator {
            Operator::Binary(And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
            | Operator::Not
            | Operator::IsNull
            | Operator::Between
            | Operator::In => true,
            _ => !node.reads(&|_| true),
        },
        _ => keys.contains(node),
    })
}

/// For a relation with one child.
fn with_filtered_input(relation: &Relation, test: Expr) -> Relation {
    let mut relation = relation.clone();
    if let Some(rows) = relation.children_mut().pop() {
        *rows = rows.clone().filtered(Some(test));
    }
    relation
}
