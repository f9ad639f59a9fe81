//! Rewrites a logical plan into one that gives the same rows, in the same order, with less work.
//!
//! Each rule is a module. None makes an expression fail that is guarded, and the report counts the plan as it
//! was written.

mod cardinality;
mod conjuncts;
mod filter_pushdown;
mod join_order;
mod rank_limit;
mod selectivity;

use std::sync::Arc;

pub use self::cardinality::estimated_rows;
use crate::model::Result;
use crate::model::plan::{Plan, Relation};

/// Gives what takes the place of one relation, or nothing where the rule does not apply to it.
type Rule = fn(&Relation, &Plan) -> Result<Option<Relation>>;

/// In the order in which they run.
const RULES: [Rule; 2] = [filter_pushdown::apply, rank_limit::apply];

/// The plan's root after all rules. It is the same `Arc` where none applied.
pub fn optimize(plan: &Plan) -> Result<Arc<Relation>> {
    let root = RULES
        .into_iter()
        .try_fold(plan.root.clone(), |root, rule| top_down(&root, rule, plan))?;
    // It goes by the sizes that the other rules leave, and by what is above each join.
    join_order::apply(&root, plan)
}

fn top_down(relation: &Arc<Relation>, rule: Rule, plan: &Plan) -> Result<Arc<Relation>> {
    let rewritten = rule(relation, plan)?;
    let mut is_changed = rewritten.is_some();
    let mut rewritten = rewritten.unwrap_or_else(|| Relation::clone(relation));
    for child in rewritten.children_mut() {
        let new = top_down(child, rule, plan)?;
        is_changed |= !Arc::ptr_eq(&new, child);
        *child = new;
    }
    Ok(if is_changed {
        Arc::new(rewritten)
    } else {
        relation.clone()
    })
}
