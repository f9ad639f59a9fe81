//! Limits both sides of a cross join below a limit. Its first rows are made of as many of each side at most.
//!
//! A join that spills makes all its rows before it can put them in order, so the limit alone would not stop it.

use std::sync::Arc;

use super::context::Context;
use crate::model::Result;
use crate::model::join::Matching;
use crate::model::plan::Relation;

pub fn apply(relation: &Relation, _: &Context) -> Result<Option<Arc<Relation>>> {
    let Relation::Limit {
        rows,
        count: count @ 1..,
    } = relation
    else {
        return Ok(None);
    };
    Ok(with_limited_sides(rows, *count).map(|rows| Arc::new(Relation::Limit { rows, count: *count })))
}

fn with_limited_sides(relation: &Relation, count: u64) -> Option<Arc<Relation>> {
    let mut relation = relation.clone();
    match &mut relation {
        Relation::Derived(derived) => derived.rows = with_limited_sides(&derived.rows, count)?,
        Relation::Join(joined) if matches!(joined.join.matching, Matching::Cross) => {
            for side in [&mut joined.sides.left, &mut joined.sides.right] {
                let rows = side.clone();
                *side = Arc::new(Relation::Limit { rows, count });
            }
        }
        _ => return None,
    }
    Some(Arc::new(relation))
}
