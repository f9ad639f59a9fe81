//! What a tree of joins is expected to give and to cost. The unit of cost is one probe with an integer key.

use std::rc::Rc;

use super::graph::{Condition, Edge, JoinGraph, KeyColumn, LeafSet, members};
use crate::engine::optimizer::cardinality::{Estimator, distinct_keys};
use crate::engine::optimizer::selectivity;
use crate::model::join::Equality;
use crate::model::side::Sides;

/// For each row of a build side.
const BUILD: f64 = 4.0;
/// For each pair of rows with equal keys.
const PAIR: f64 = 1.5;
/// For each row that is put back in order.
pub const SORT: f64 = 12.0;
/// Building and probing cost so many times as much with any other key than one integer.
const ENCODED_KEY: f64 = 2.0;

pub struct JoinTree {
    pub leaves: LeafSet,
    /// Nothing for a leaf. The right side is built.
    pub sides: Option<Sides<Rc<JoinTree>>>,
    /// Those with equal keys, before the conditions of its last join.
    pub pairs: f64,
    pub rows: f64,
    /// Of all conditions on its leaves.
    selectivity: f64,
    pub cost: f64,
}

impl JoinTree {
    /// Its leaves from left to right. Its rows are in the order of the first, then of the second, and so on.
    pub fn order(&self) -> Vec<usize> {
        match &self.sides {
            Some(Sides { left, right }) => [left.order(), right.order()].concat(),
            None => members(self.leaves).collect(),
        }
    }
}

/// Columns that are all equal in the joined rows.
#[derive(Clone)]
struct Class {
    leaves: LeafSet,
    columns: Vec<usize>,
    is_integer: bool,
}

#[derive(Clone)]
pub struct CostModel<'a> {
    graph: &'a JoinGraph,
    /// For each leaf, after its filters.
    rows: Vec<f64>,
    /// For each leaf, those of the table that has its keys.
    table_rows: Vec<f64>,
    /// For each key column.
    distinct: Vec<f64>,
    /// For each condition.
    selectivities: Vec<f64>,
    classes: Vec<Class>,
}

impl<'a> CostModel<'a> {
    pub fn new(graph: &'a JoinGraph, estimator: &Estimator) -> Self {
        let statistics = &estimator.statistics;
        let rows = Vec::from_iter((graph.leaves.iter()).map(|leaf| estimator.rows(&leaf.rows).max(1.0)));
        let mut table_rows = rows.clone();
        let mut keys = Vec::new();
        for KeyColumn { expr, leaf, .. } in &graph.columns {
            table_rows[*leaf] = statistics.rows_with(expr, rows[*leaf]);
            keys.push((expr, rows[*leaf]));
        }
        let mut distinct = vec![1.0; graph.columns.len()];
        for class in graph.classes(|_| true) {
            let keys = Vec::from_iter(class.iter().map(|column| keys[*column]));
            for (column, count) in class.iter().zip(statistics.distinct_values(&keys)) {
                distinct[*column] = count;
            }
        }
        let selectivities = (graph.conditions.iter()).map(|condition| selectivity::of(&condition.expr, statistics));
        let without_keys = Self {
            graph,
            rows,
            table_rows,
            distinct,
            selectivities: selectivities.collect(),
            classes: Vec::new(),
        };
        without_keys.with_edges(|_| true)
    }

    fn with_edges(&self, is_applied: impl Fn(&Edge) -> bool) -> Self {
        let all = &self.graph.columns;
        let class = |columns: Vec<usize>| Class {
            leaves: columns.iter().fold(0, |set, column| set | (1 << all[*column].leaf)),
            is_integer: all[columns[0]].equality == Equality::Integer,
            columns,
        };
        Self {
            classes: self.graph.classes(is_applied).into_iter().map(class).collect(),
            ..self.clone()
        }
    }

    pub fn leaf_count(&self) -> usize {
        self.rows.len()
    }

    /// Those that give a join of these two sets its key.
    fn shared_classes(&self, one: LeafSet, other: LeafSet) -> impl Iterator<Item = &Class> {
        let classes = self.classes.iter();
        classes.filter(move |class| class.leaves & one != 0 && class.leaves & other != 0)
    }

    /// Whether they have a key, or no key leads out of either, so that a cross product cannot be avoided. Or one
    /// is a single row, by which a condition filters the other.
    pub fn may_join(&self, left: LeafSet, right: LeafSet) -> bool {
        let have_key = |one: LeafSet, other: LeafSet| self.shared_classes(one, other).next().is_some();
        have_key(left, right)
            || !(have_key(left, !left) || have_key(right, !right))
            || self.is_filtered_by_one_row(left, right)
            || self.is_filtered_by_one_row(right, left)
    }

    fn is_filtered_by_one_row(&self, rows: LeafSet, single: LeafSet) -> bool {
        let compares = |condition: &Condition| condition.leaves & !rows == single && condition.leaves != single;
        single.is_power_of_two()
            && self.graph.leaves[single.trailing_zeros() as usize].is_single_row
            && self.graph.conditions.iter().any(compares)
    }

    /// A row of `leaf` matches one in so many of the joined rows of `others`.
    fn key_count(&self, leaf: usize, others: LeafSet) -> f64 {
        let values = |class: &Class, set: LeafSet| {
            let is_within = |column: &&usize| set & (1 << self.graph.columns[**column].leaf) != 0;
            let counts = class.columns.iter().filter(is_within);
            counts.map(|column| self.distinct[*column]).fold(f64::MAX, f64::min)
        };
        let count = |class: &&Class| values(class, 1 << leaf).max(values(class, others));
        let shared = Vec::from_iter(self.shared_classes(1 << leaf, others));
        // The parts of a key that two leaves have are not independent.
        let has = |class: &Class, other: usize| class.leaves & (1 << other) != 0;
        let parts = |other: &usize| shared.iter().filter(|class| has(class, *other)).count();
        let Some(partner) = (shared.len() > 1).then(|| members(others).max_by_key(parts)).flatten() else {
            return shared.iter().map(count).product();
        };
        let together = Vec::from_iter(shared.iter().filter(|class| has(class, partner)).map(count));
        let apart = shared.iter().filter(|class| !has(class, partner)).map(count);
        distinct_keys(&together, self.table_rows[leaf].min(self.table_rows[partner])) * apart.product::<f64>()
    }

    /// The combinations of these leaves' rows in which all keys are equal. It is the same for every tree of them.
    pub fn matches(&self, set: LeafSet) -> f64 {
        let factor = |leaf: usize| self.rows[leaf] / self.key_count(leaf, set & ((1 << leaf) - 1));
        members(set).map(factor).product()
    }

    fn selectivity(&self, set: LeafSet) -> f64 {
        let conditions = self.graph.conditions.iter().zip(&self.selectivities);
        let applied = conditions.filter(|(condition, _)| condition.leaves & !set == 0);
        applied.map(|(_, share)| share).product()
    }

    pub fn leaf(&self, leaf: usize) -> Rc<JoinTree> {
        let selectivity = self.selectivity(1 << leaf);
        Rc::new(JoinTree {
            leaves: 1 << leaf,
            sides: None,
            pairs: self.rows[leaf],
            rows: (self.rows[leaf] * selectivity).max(1.0),
            selectivity,
            cost: 0.0,
        })
    }

    /// Of both sides and their join. `matches` are those of all their leaves.
    pub fn cost(&self, Sides { left, right }: Sides<&Rc<JoinTree>>, matches: f64) -> f64 {
        let mut classes = self.shared_classes(left.leaves, right.leaves);
        let is_encoded = classes.next().is_some_and(|class| !class.is_integer) || classes.next().is_some();
        let for_key = if is_encoded { ENCODED_KEY } else { 1.0 };
        let pairs = matches * left.selectivity * right.selectivity;
        left.cost + right.cost + for_key * (left.rows + BUILD * right.rows) + PAIR * pairs
    }

    pub fn join(&self, sides: Sides<&Rc<JoinTree>>) -> JoinTree {
        let leaves = sides.left.leaves | sides.right.leaves;
        let (matches, selectivity) = (self.matches(leaves), self.selectivity(leaves));
        JoinTree {
            leaves,
            sides: Some(Sides::from_fn(|side| Rc::clone(sides[side]))),
            pairs: matches * sides.left.selectivity * sides.right.selectivity,
            rows: (matches * selectivity).max(1.0),
            selectivity,
            cost: self.cost(sides, matches),
        }
    }

    /// That of the joins as they were written, each with only its own keys.
    pub fn written_cost(&self) -> f64 {
        let mut tree = self.leaf(0);
        for leaf in 1..self.leaf_count() {
            let keyed = self.with_edges(|edge| edge.leaf < leaf || (edge.leaf == leaf && edge.is_key));
            let mut joined = keyed.join(Sides {
                left: &tree,
                right: &self.leaf(leaf),
            });
            let matches = self.with_edges(|edge| edge.leaf <= leaf).matches(joined.leaves);
            joined.rows = (matches * joined.selectivity).max(1.0);
            tree = Rc::new(joined);
        }
        tree.cost
    }
}
