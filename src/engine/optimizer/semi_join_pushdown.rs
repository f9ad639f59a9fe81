//! Moves the semi or anti join of a subquery below the joins of its query, to the table whose columns it reads, unless
//! those joins leave it far fewer rows to test.
//!
//! A written one stays, since it warns where it meets no match among just the rows that it was written for.

use std::sync::Arc;

use super::conjuncts::cannot_fail;
use super::context::Context;
use super::filter_pushdown::may_filter;
use crate::model::join::{Join, JoinOrigin};
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};

/// It may test so many times as many rows there, since it also spares the joins some.
const MOST_GROWTH: f64 = 2.0;

#[recursive::recursive]
pub fn apply(relation: &Relation, cx: &Context) -> Option<Arc<Relation>> {
    let Relation::Join(JoinedRelations { sides, join }) = relation else {
        return None;
    };
    if !join.kind.only_filters() || join.origin != JoinOrigin::Implied || !cannot_fail(&join.exprs()) {
        return None;
    }
    let mut path = Vec::new();
    let mut leaf = &sides.left;
    while let Some((position, child)) = way_down(leaf, join, cx) {
        path.push((&**leaf, position));
        leaf = child;
    }
    let passes_a_join =
        (path.iter()).any(|(above, _)| matches!(above, Relation::Join(joined) if !joined.join.kind.only_filters()));
    // Between two joins it would keep them from being reordered.
    if !passes_a_join
        || matches!(**leaf, Relation::Join(_))
        || cx.estimator.rows(leaf) > MOST_GROWTH * cx.estimator.rows(&sides.left)
    {
        return None;
    }
    let mut moved = Join::clone(join);
    moved.inputs.left = leaf.inputs();
    let mut rows = Arc::new(Relation::Join(JoinedRelations {
        sides: Sides {
            left: leaf.clone(),
            right: sides.right.clone(),
        },
        join: Arc::new(moved),
    }));
    for (above, position) in path.into_iter().rev() {
        let mut above = Relation::clone(above);
        *above.children_mut().swap_remove(position) = rows;
        rows = Arc::new(above);
    }
    // That of an earlier subquery may now be on top.
    apply(&rows, cx).or(Some(rows))
}

/// The child of `rows` that `semi` can move to, after its position.
fn way_down<'a>(rows: &'a Relation, semi: &Join, cx: &Context) -> Option<(usize, &'a Arc<Relation>)> {
    let way = match rows {
        Relation::Filter { rows, .. } if matches!(**rows, Relation::Join(_)) => (0, rows),
        Relation::Join(joined) => {
            let has_its_columns = |side: Side| {
                let is_elsewhere =
                    |input: usize| semi.side_of(input) == Side::Left && joined.join.side_of(input) != side;
                !semi.exprs().iter().any(|expr| expr.reads(&is_elsewhere))
            };
            let is_way = |side: Side| has_its_columns(side) && may_filter(joined, side, &cx.plan.inputs);
            let position = Side::BOTH.into_iter().position(is_way)?;
            (position, &joined.sides[Side::BOTH[position]])
        }
        _ => return None,
    };
    // Whether it moves depends on sizes, so it must not hide a failure.
    cannot_fail(&rows.exprs()).then_some(way)
}
