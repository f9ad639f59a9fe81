//! Drops rows before the joins, where a filter above them would drop all that those rows give.
//!
//! Only conditions that cannot fail are applied early, since they then meet rows that no join would have kept. The
//! filter itself stays where it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::join::is_lookup;
use crate::expression::{Argument, Compiled};
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::plan::{Input, JoinedRelations, Relation};
use crate::model::side::Side;
use crate::runtime::stop::Stop;

pub fn apply(relation: &Relation, inputs: &[Input]) -> Result<Option<Relation>> {
    let Relation::Filter { rows, predicate } = relation else {
        return Ok(None);
    };
    if !matches!(**rows, Relation::Join(_)) {
        return Ok(None);
    }
    let mut by_input = BTreeMap::<usize, Expr>::new();
    for conjunct in predicate.conjuncts() {
        if let Some(input) = only_input(&conjunct)? {
            by_input
                .entry(input)
                .and_modify(|all| *all = all.and(&conjunct))
                .or_insert(conjunct);
        }
    }
    let mut changed = None;
    for (input, conjuncts) in by_input {
        changed = with_filter(changed.as_ref().unwrap_or(rows), input, conjuncts, inputs).or(changed);
    }
    Ok(changed.map(|rows| Relation::Filter {
        rows,
        predicate: predicate.clone(),
    }))
}

/// For a condition that cannot fail: the input of which all that it reads are columns.
fn only_input(condition: &Expr) -> Result<Option<usize>> {
    let ExprKind::Expression(expression) = &condition.kind else {
        return Ok(None);
    };
    let compiled = Compiled::new(expression, &Stop::default())?;
    let mut inputs = compiled.arguments().map(|argument| match argument {
        Argument::Expr(Expr {
            kind: ExprKind::Column { input, .. },
            ..
        }) => Some(*input),
        _ => None,
    });
    let first = inputs.next().flatten();
    Ok(first.filter(|_| compiled.is_cheap() && inputs.all(|input| input == first)))
}

/// Nothing where the rows that are dropped could change what other rows give.
fn with_filter(rows: &Arc<Relation>, input: usize, predicate: Expr, inputs: &[Input]) -> Option<Arc<Relation>> {
    let Relation::Join(joined @ JoinedRelations { sides, join }) = &**rows else {
        return Some(rows.clone().filtered(Some(predicate)));
    };
    let side = join.side_of(input);
    // One index of all rows serves lookups with any filter.
    if side == Side::Right && is_lookup(joined, inputs) {
        return None;
    }
    let is_chosen_among_others = match side {
        Side::Left => join.is_pairing(),
        Side::Right => join.picks_one() || join.is_multi_rule(),
    };
    if is_chosen_among_others || join.outputs_alone(side.other(), false) {
        return None;
    }
    let mut sides = sides.clone();
    sides[side] = with_filter(&sides[side], input, predicate, inputs)?;
    Some(Arc::new(Relation::Join(JoinedRelations {
        sides,
        join: join.clone(),
    })))
}
