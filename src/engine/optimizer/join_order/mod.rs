//! Joins each run of inner joins in a cheaper order, where there clearly is one.
//!
//! The rows of a tree of such joins are in the order of its first leaf, then of its second, and so on. So a tree with
//! the leaves in their written order gives the written rows as it is, and any other does after a sort by row numbers.

mod cost;
mod graph;
mod rebuild;
mod search;

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use self::cost::{CostModel, JoinTree};
use self::graph::{JoinGraph, Leaf, filtered_join};
use self::search::{MAX_EXHAUSTIVE_LEAVES, Space};
use super::context::Context;
use super::demand::Demand;
use crate::model::Result;
use crate::model::plan::{JoinedRelations, Relation};

/// Joins that cost less each are done before a search would pay.
const MIN_COST: f64 = 30_000.0;
/// Estimates are rough, so a tree must cost less than this share of the written one.
const CLEARLY_CHEAPER: f64 = 0.75;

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
        Relation::Join(JoinedRelations { sides, join }) if join.kind.only_filters() && !join.is_multi_rule() => {
            scanned(&sides.left)
        }
        _ => None,
    }
}

pub struct JoinOrder<'a> {
    cx: &'a Context<'a>,
    /// New inputs are numbered downwards, away from the plan's own.
    last_input: usize,
    /// The pointers of the joins in long runs that stay as they are. Of a short one, each beginning is tried too.
    settled: HashSet<String>,
}

impl<'a> JoinOrder<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            last_input: usize::MAX,
            settled: HashSet::new(),
        }
    }

    pub fn apply(&mut self, relation: &Arc<Relation>, demand: Demand) -> Result<Option<Arc<Relation>>> {
        if filtered_join(relation).is_none_or(|(joined, _)| self.settled.contains(&joined.join.pointer)) {
            return Ok(None);
        }
        let Some(graph) = JoinGraph::of(relation, &self.cx.plan.inputs)? else {
            return Ok(None);
        };
        if let Some(tree) = self.cheaper_tree(&graph, demand) {
            return Ok(Some(self.reordered(graph, &tree, demand)));
        }
        if graph.leaves.len() > MAX_EXHAUSTIVE_LEAVES {
            self.settled.extend(graph.joins.iter().map(|join| join.pointer.clone()));
        }
        Ok(None)
    }

    fn cheaper_tree(&self, graph: &JoinGraph, demand: Demand) -> Option<Rc<JoinTree>> {
        let model = CostModel::new(graph, &self.cx.estimator);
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

    fn reordered(&mut self, mut graph: JoinGraph, tree: &JoinTree, demand: Demand) -> Arc<Relation> {
        let order = tree.order();
        let sorted = if demand.hides_order { 0 } else { sorted_leaves(&order) };
        let inputs = Vec::from_iter(graph.leaves[..sorted].iter_mut().map(|leaf| self.numbered(leaf)));
        let mut rows = rebuild::relation(&graph, tree);
        if !inputs.is_empty() {
            rows = Arc::new(Relation::RestoreOrder { rows, inputs });
        }
        rows.filtered(graph.remainder)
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
