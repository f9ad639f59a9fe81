//! Says which side of a join is to be built. The physical plan knows only the sizes of whole tables, and not what
//! filters, joins and groups leave of them. For inner joins that were reordered it follows from their order.

use std::sync::Arc;

use super::conjuncts::cannot_fail;
use super::context::Context;
use super::demand::Demand;
use crate::engine::join::is_lookup;
use crate::model::join::{Join, JoinType};
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;

/// With fewer rows on both sides, either is built in no time.
const MIN_ROWS: f64 = 10_000.0;
/// The left side is built where the right has so many times as many rows, or so many if the output must then be sorted.
const LEFT_PAYS_FROM: f64 = 4.0;
const SORT_PAYS_FROM: f64 = 16.0;
/// Up to this ratio the right side is built. In between, the sizes of the rows decide.
const RIGHT_PAYS_UP_TO: f64 = 2.0;
/// An inner join builds what is left of a large right table, where the left side has so many times as many rows.
const CLEARLY_FEWER: f64 = 4.0;

pub fn apply(relation: &Relation, demand: Demand, cx: &Context) -> Option<Arc<Relation>> {
    let Relation::Join(joined @ JoinedRelations { sides, join }) = relation else {
        return None;
    };
    let has_choice = !join.is_reordered()
        && join.strategy == Strategy::Auto
        && !(join.picks_one() || join.is_multi_rule() || join.key().parts.is_empty());
    if !has_choice || is_lookup(joined, &cx.plan.inputs) {
        return None;
    }
    let rows = Sides::from_fn(|side| cx.estimator.rows(&sides[side]));
    if rows.left.max(rows.right) < MIN_ROWS {
        return None;
    }
    let is_table = Sides::from_fn(|side| matches!(*sides[side], Relation::Scan(_)));
    let needs_sort = demand.keeps_order && !join.kind.only_filters();
    let pays_from = if needs_sort { SORT_PAYS_FROM } else { LEFT_PAYS_FROM };
    let side = if join.kind == JoinType::Inner {
        // Under a limit, the side that is built decides which rows are read, and so which may fail.
        let may_choose = !demand.may_stop_early && !is_table.right;
        (may_choose && rows.right * CLEARLY_FEWER <= rows.left).then_some(Side::Right)
    } else if rows.right >= rows.left * pays_from {
        // It reads all left rows, where a limit would not, and tests other pairs.
        let is_safe = !demand.may_stop_early && cannot_fail(&Vec::from_iter(join.condition()));
        (is_safe && !(is_table.left && is_table.right)).then_some(Side::Left)
    } else {
        (rows.right < rows.left * RIGHT_PAYS_UP_TO && !is_table.right).then_some(Side::Right)
    };
    let join = Arc::new(Join {
        build_side: Some(side?),
        ..Join::clone(join)
    });
    let sides = sides.clone();
    Some(Arc::new(Relation::Join(JoinedRelations { sides, join })))
}
