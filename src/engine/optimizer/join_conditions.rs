//! Makes the conjuncts of a join's condition that read one side into filters of that side, unless its rows are output
//! also without a match.

use std::sync::Arc;

use super::conjuncts;
use super::context::Context;
use super::filter_pushdown::filtered_sides;
use crate::engine::join::is_lookup;
use crate::model::Result;
use crate::model::join::{Join, Matching, Predicate};
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::Side;

pub fn apply(relation: &Relation, cx: &Context) -> Result<Option<Arc<Relation>>> {
    let Relation::Join(joined @ JoinedRelations { sides, join }) = relation else {
        return Ok(None);
    };
    let (Matching::Single { multiple, .. }, Some(condition)) = (&join.matching, join.condition()) else {
        return Ok(None);
    };
    if join.is_multi_rule() || is_lookup(joined, &cx.plan.inputs) {
        return Ok(None);
    }
    let may_filter = |side: Side| {
        // The filter would move on below an earlier join, and hide its failure.
        let cannot_fail = |earlier: &JoinedRelations| conjuncts::cannot_fail(&earlier.join.exprs());
        !join.outputs_alone(side, false) && sides[side].joins().into_iter().all(cannot_fail)
    };
    let mut staying = conjuncts::split(condition)?;
    let Some(sides) = filtered_sides(joined, &mut staying, &may_filter)? else {
        return Ok(None);
    };
    let matching = Matching::Single {
        predicate: Predicate {
            key: join.key().clone(),
            condition: conjuncts::all(staying),
        },
        multiple: *multiple,
    };
    let join = Arc::new(Join {
        matching,
        ..Join::clone(join)
    });
    Ok(Some(Arc::new(Relation::Join(JoinedRelations { sides, join }))))
}
