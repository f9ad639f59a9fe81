//! Joins each run of inner joins in a cheaper order, where there clearly is one.
//!
//! The rows of a tree of such joins are in the order of its first leaf, then of its second, and so on. So a tree with
//! the leaves in their written order gives the written rows as it is, and any other does after a sort by row numbers.

mod cost;
mod graph;
mod rebuild;
mod search;

use std::rc::Rc;
use std::sync::Arc;

use self::cost::{CostModel, JoinTree};
use self::graph::{JoinGraph, Leaf};
use self::search::Space;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::Operator;
use crate::model::plan::{InputKind, Plan, Relation};
use crate::model::{Kind, Result};

/// A job whose inputs have fewer rows together is not looked at, unless it has a cross join.
const MIN_ROWS: u64 = 2_000;
/// Joins that cost less each are done before a search would pay.
const MIN_COST: f64 = 30_000.0;
/// Estimates are rough, so a tree must cost less than this share of the written one.
const CLEARLY_CHEAPER: f64 = 0.75;

/// How the rows of a relation are used.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The planner is expected to ask for their order. This only decides whether a sort counts in the cost.
    keeps_order: bool,
    /// A limit may end them early, which a sort would prevent.
    may_stop_early: bool,
    /// Their order cannot show, whatever the planner asks.
    hides_order: bool,
}

pub fn apply(root: &Arc<Relation>, plan: &Plan) -> Result<Arc<Relation>> {
    let rows: u64 = plan.inputs.iter().map(|input| input.table.rows()).sum();
    let is_small = plan.inputs.len() < 2 || (rows < MIN_ROWS && !root.multiplies_on_purpose());
    // A lookup's indexes are cached for the joins as they are written.
    if is_small || plan.inputs[0].kind == InputKind::Rows {
        return Ok(root.clone());
    }
    let demand = Demand {
        keeps_order: plan.keep_order,
        may_stop_early: plan.max_rows.is_some(),
        hides_order: false,
    };
    let mut rewriter = Rewriter {
        plan,
        last_input: usize::MAX,
    };
    rewriter.rewrite(root, demand)
}

/// Whether it is an aggregate that may depend on the order of its rows, if only for which of two spellings it has.
fn shows_order(expr: &Expr) -> bool {
    let ExprKind::Call(call) = &expr.kind else {
        return false;
    };
    let Operator::Aggregate { name, is_distinct, .. } = &call.operator else {
        return false;
    };
    match name.as_str() {
        "count" | "bool_and" | "every" | "bool_or" => false,
        "sum" | "avg" | "variance" | "var_samp" | "var_pop" | "stddev" | "stddev_samp" | "stddev_pop" => *is_distinct,
        "min" | "max" => !matches!(expr.ty.kind(), Kind::Integer | Kind::Date),
        _ => true,
    }
}

/// How many of the written leaves a stable sort must go by, for rows in the order of these. The rest are in order.
fn sorted_leaves(order: &[usize]) -> usize {
    let is_enough = |count: &usize| order.iter().filter(|leaf| *leaf >= count).is_sorted();
    (0..order.len()).find(is_enough).unwrap_or(order.len())
}

/// The stored input of which a relation has some rows.
fn scanned(relation: &Relation) -> Option<usize> {
    match relation {
        Relation::Scan(input) => Some(*input),
        Relation::Filter { rows, .. } => scanned(rows),
        _ => None,
    }
}

struct Rewriter<'a> {
    plan: &'a Plan,
    /// New inputs are numbered downwards, away from the plan's own.
    last_input: usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, relation: &Arc<Relation>, demand: Demand) -> Result<Arc<Relation>> {
        if let Some(graph) = JoinGraph::of(relation, &self.plan.inputs)?
            && let Some(tree) = self.cheaper_tree(&graph, demand)
        {
            return self.reordered(graph, &tree, demand);
        }
        let mut rewritten = Relation::clone(relation);
        let mut is_changed = false;
        for (position, child) in rewritten.children_mut().into_iter().enumerate() {
            let below = self.demand_below(relation, position, demand);
            let new = self.rewrite(child, below)?;
            is_changed |= !Arc::ptr_eq(&new, child);
            *child = new;
        }
        Ok(if is_changed {
            Arc::new(rewritten)
        } else {
            relation.clone()
        })
    }

    /// That on the child at `position`.
    fn demand_below(&self, relation: &Relation, position: usize, demand: Demand) -> Demand {
        let of_all_rows = |needs_order: bool| Demand {
            keeps_order: demand.keeps_order || needs_order,
            ..Demand::default()
        };
        match relation {
            Relation::Join(joined) if position > 0 || joined.join.is_multi_rule() => of_all_rows(true),
            Relation::Join(joined) if joined.join.is_pairing() => Demand {
                may_stop_early: demand.may_stop_early,
                ..of_all_rows(true)
            },
            Relation::Join(_) | Relation::Filter { .. } => demand,
            Relation::Group { keys, .. } => Demand {
                hides_order: keys.is_empty() && !self.plan.has_expr(shows_order),
                ..of_all_rows(false)
            },
            Relation::Distinct { picks_by_order, .. } => of_all_rows(*picks_by_order),
            Relation::Sort { .. } => of_all_rows(false),
            Relation::Limit { .. } | Relation::AtMost { .. } => Demand {
                may_stop_early: true,
                ..of_all_rows(false)
            },
            Relation::Derived(derived) => Demand {
                keeps_order: derived.order.is_kept(demand.keeps_order),
                may_stop_early: demand.may_stop_early,
                hides_order: false,
            },
            _ => Demand {
                may_stop_early: demand.may_stop_early,
                ..of_all_rows(false)
            },
        }
    }

    fn cheaper_tree(&self, graph: &JoinGraph, demand: Demand) -> Option<Rc<JoinTree>> {
        let model = CostModel::new(graph, &self.plan.inputs);
        let written = model.written_cost();
        if written < MIN_COST * graph.joins.len() as f64 {
            return None;
        }
        let sorts = demand.keeps_order && !demand.hides_order;
        let best_in = |space: Space, cost_per_row: f64| {
            let tree = search::cheapest(&model, space, written)?;
            Some((tree.cost + cost_per_row * tree.rows, tree))
        };
        let candidates = [
            best_in(Space::InOrder, 0.0),
            match (sorts, demand.may_stop_early) {
                (false, _) => best_in(Space::Any, 0.0),
                (true, false) => best_in(Space::Any, cost::SORT),
                (true, true) => None,
            },
        ];
        let (cost, tree) = (candidates.into_iter().flatten()).min_by(|one, other| one.0.total_cmp(&other.0))?;
        (cost < CLEARLY_CHEAPER * written).then_some(tree)
    }

    fn reordered(&mut self, mut graph: JoinGraph, tree: &JoinTree, demand: Demand) -> Result<Arc<Relation>> {
        let order = tree.order();
        let sorted = if demand.hides_order { 0 } else { sorted_leaves(&order) };
        for (position, leaf) in graph.leaves.iter_mut().enumerate() {
            let below = Demand {
                keeps_order: demand.keeps_order,
                may_stop_early: demand.may_stop_early && position == order[0],
                hides_order: false,
            };
            leaf.rows = self.rewrite(&leaf.rows, below)?;
        }
        let inputs = Vec::from_iter(graph.leaves[..sorted].iter_mut().map(|leaf| self.numbered(leaf)));
        let mut rows = rebuild::relation(&graph, tree);
        if !inputs.is_empty() {
            rows = Arc::new(Relation::RestoreOrder { rows, inputs });
        }
        Ok(rows.filtered(graph.remainder))
    }

    /// An input whose row numbers rise with the leaf's rows. It adds one where the leaf has none.
    fn numbered(&mut self, leaf: &mut Leaf) -> usize {
        if let Some(input) = scanned(&leaf.rows) {
            return input;
        }
        self.last_input -= 1;
        let input = self.last_input;
        leaf.inputs.push(input);
        leaf.rows = Arc::new(Relation::Numbered {
            rows: leaf.rows.clone(),
            input,
        });
        input
    }
}
