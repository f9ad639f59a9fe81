//! Gathers what cannot fail of several filters on top of each other in the lowest, from where it can move on, or be
//! left to a scan.
//!
//! A filter that may fail is passed only by conjuncts of the same field of the job, such as its `sql`. So an input's
//! own `where` meets all its rows.

use std::sync::Arc;

use super::conjuncts::{self, Conjunct};
use super::context::Context;
use crate::model::Result;
use crate::model::plan::Relation;

pub fn apply(relation: &Relation, _: &Context) -> Result<Option<Arc<Relation>>> {
    let Relation::Filter { rows, predicate: top } = relation else {
        return Ok(None);
    };
    if !matches!(**rows, Relation::Filter { .. }) {
        return Ok(None);
    }
    let mut rows = rows;
    let mut stack = vec![conjuncts::split(top)?];
    while let Relation::Filter { rows: below, predicate } = &**rows {
        let own = conjuncts::split(predicate)?;
        if !own.iter().all(Conjunct::is_infallible) && predicate.written().pointer != top.written().pointer {
            break;
        }
        stack.push(own);
        rows = below;
    }
    stack.reverse();
    if !stack[1..].iter().flatten().any(Conjunct::is_infallible) {
        return Ok(None);
    }
    let mut lowest = Vec::<Conjunct>::new();
    for own in &mut stack {
        lowest.extend(own.extract_if(.., |conjunct| conjunct.is_infallible()));
    }
    // After one that takes time, a conjunct of two inputs would not be movable.
    lowest.sort_by_key(|conjunct| !conjunct.is_movable());
    let predicates = [lowest].into_iter().chain(stack).map(conjuncts::all);
    Ok(Some(predicates.fold(rows.clone(), Relation::filtered)))
}
