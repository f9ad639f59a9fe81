//! Drops rows before the joins, where a filter above them would drop all that those rows give.
//!
//! Only conditions that cannot fail are applied early, since they then meet rows that no join would have kept. The
//! filter itself stays where it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::expression::Compiled;
use crate::engine::join::is_lookup;
use crate::model::Result;
use crate::model::join::Selection;
use crate::model::plan::{Input, JoinedRelations, Relation};
use crate::model::side::Side;
use crate::model::term::{Expression, Source, Term};
use crate::stop::Stop;

/// `rows` with parts of `predicate` applied to their inputs. Nothing where no part can be.
pub fn prefiltered(
    rows: &Arc<Relation>,
    predicate: &Term,
    inputs: &[Input],
    stop: &Stop,
) -> Result<Option<Arc<Relation>>> {
    let (Relation::Join(_), Source::Expression(expression)) = (&**rows, &predicate.source) else {
        return Ok(None);
    };
    let mut by_input = BTreeMap::<usize, Vec<usize>>::new();
    for (position, terms) in Compiled::new(expression, stop)?.cheap_conjuncts() {
        if let Some(input) = only_input(&terms) {
            by_input.entry(input).or_default().push(position);
        }
    }
    let mut changed = None;
    for (input, conjuncts) in by_input {
        let part = Expression {
            conjuncts: Some(conjuncts),
            ..Expression::clone(expression)
        };
        let part = Term {
            source: Source::Expression(Arc::new(part)),
            ty: predicate.ty.clone(),
        };
        changed = with_filter(changed.as_ref().unwrap_or(rows), input, part, inputs).or(changed);
    }
    Ok(changed)
}

/// The input of which all these terms are columns.
fn only_input(terms: &[&Term]) -> Option<usize> {
    let input_of = |term: &&Term| match term.source {
        Source::Column { input, .. } => Some(input),
        _ => None,
    };
    input_of(terms.first()?).filter(|input| terms.iter().all(|term| input_of(term) == Some(*input)))
}

/// Nothing where the rows that are dropped could change what other rows give.
fn with_filter(rows: &Arc<Relation>, input: usize, predicate: Term, inputs: &[Input]) -> Option<Arc<Relation>> {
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
        Side::Right => !matches!(join.selection, Selection::Every) || join.takes_passes(),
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
