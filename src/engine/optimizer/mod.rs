//! Rewrites a logical plan into one that gives the same rows, in the same order, with less work.
//!
//! Each rule is a module. None makes an expression fail that is guarded, and the report counts the plan as it
//! was written.

mod build_side;
mod cardinality;
mod conjuncts;
mod context;
mod demand;
mod filter_merge;
mod filter_pushdown;
mod implied_filters;
mod join_conditions;
mod join_order;
pub mod key_lookup;
mod limit_pushdown;
mod outer_joins;
mod rank_limit;
mod selectivity;
mod semi_join_pushdown;
mod shared_filters;
mod statistics;
mod traversal;

use std::sync::Arc;

pub use self::cardinality::estimated_rows;
use self::context::Context;
use self::join_order::JoinOrder;
use self::shared_filters::SharedFilters;
use self::traversal::top_down;
use crate::model::Result;
use crate::model::plan::{InputKind, Plan, Relation};

/// With fewer rows in all inputs together, nothing is estimated, unless the job multiplies them.
const MIN_ROWS: u64 = 2_000;

/// Gives what takes the place of one relation, or nothing where the rule does not apply to it.
type Rule = fn(&Relation, &Context) -> Result<Option<Arc<Relation>>>;

/// Those that need no estimates. Each gets what the one before has made of a relation.
const RULES: [Rule; 6] = [
    filter_merge::apply,
    outer_joins::apply,
    filter_pushdown::apply,
    join_conditions::apply,
    rank_limit::apply,
    limit_pushdown::apply,
];

/// The plan's root after all rules. It is the same `Arc` where none applied.
pub fn optimize(plan: &Plan) -> Result<Arc<Relation>> {
    let cx = &Context::new(plan);
    let mut root = top_down(&plan.root, cx, |relation, _| apply_rules(relation, cx))?;
    if let Some(filters) = SharedFilters::of(&root)? {
        // It starts from the written plan again, since a second pass would add each implied filter twice.
        let filtered = top_down(&plan.root, cx, |relation, _| Ok(filters.apply(relation)))?;
        root = top_down(&filtered, cx, |relation, _| apply_rules(relation, cx))?;
    }
    if !is_worth_estimating(plan) {
        return Ok(root);
    }
    // Each goes by the sizes that those before it leave.
    let root = top_down(&root, cx, |relation, _| Ok(semi_join_pushdown::apply(relation, cx)))?;
    let mut join_order = JoinOrder::new(cx);
    let root = top_down(&root, cx, |relation, demand| join_order.apply(relation, demand))?;
    top_down(&root, cx, |relation, demand| {
        Ok(build_side::apply(relation, demand, cx))
    })
}

fn apply_rules(relation: &Relation, cx: &Context) -> Result<Option<Arc<Relation>>> {
    let mut rewritten: Option<Arc<Relation>> = None;
    for rule in RULES {
        let next = rule(rewritten.as_deref().unwrap_or(relation), cx)?;
        rewritten = next.or(rewritten);
    }
    Ok(rewritten)
}

fn is_worth_estimating(plan: &Plan) -> bool {
    let rows: u64 = plan.inputs.iter().map(|input| input.table.rows()).sum();
    // A lookup's indexes are cached for the joins as they are written.
    let is_lookup = plan.inputs.first().is_some_and(|input| input.kind == InputKind::Rows);
    let is_lookup = is_lookup || plan.inputs.iter().any(|input| input.kind == InputKind::Parameters);
    !is_lookup && (rows >= MIN_ROWS || plan.root.multiplies_on_purpose())
}
