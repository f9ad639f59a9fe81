//! Makes a relation of a graph and a tree of joins.

use std::sync::Arc;

use super::cost::JoinTree;
use super::graph::{Condition, JoinGraph, KeyColumn, LeafSet};
use crate::model::expr::Expr;
use crate::model::join::{Join, JoinType, Key, KeyPart, Matching, Predicate};
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::{Multiple, Strategy};

pub fn relation(graph: &JoinGraph, tree: &JoinTree) -> Arc<Relation> {
    let builder = Builder {
        graph,
        classes: graph.classes(|_| true),
        first_leaf: tree.order()[0],
    };
    builder.relation(tree)
}

struct Builder<'a> {
    graph: &'a JoinGraph,
    classes: Vec<Vec<usize>>,
    /// The leaf whose rows probe all the way up.
    first_leaf: usize,
}

impl Builder<'_> {
    /// Those of which `tree` is the lowest that has all the leaves, and for which `is_meant` holds.
    fn conditions(&self, tree: &JoinTree, is_meant: impl Fn(&Condition) -> bool) -> Option<Expr> {
        let is_own = |condition: &&Condition| {
            let is_in = |tree: &JoinTree| condition.leaves & !tree.leaves == 0;
            let is_below = (tree.sides.as_ref()).is_some_and(|sides| is_in(&sides.left) || is_in(&sides.right));
            is_in(tree) && !is_below && is_meant(condition)
        };
        let own = self.graph.conditions.iter().filter(is_own);
        (own.map(|condition| condition.expr.clone())).reduce(|earlier, next| earlier.and(&next))
    }

    /// The columns of a class that must be compared for these leaves. A join has made all equal that two leaves have.
    fn compared(&self, class: &[usize], leaves: LeafSet) -> Vec<&KeyColumn> {
        let columns = class.iter().map(|column| &self.graph.columns[*column]);
        let mut columns = Vec::from_iter(columns.filter(|column| leaves & (1 << column.leaf) != 0));
        if columns.iter().any(|column| column.leaf != columns[0].leaf) {
            columns.truncate(1);
        }
        columns
    }

    fn key(&self, leaves: Sides<LeafSet>) -> Key {
        let part = |left: &KeyColumn, right: &KeyColumn| KeyPart {
            exprs: Sides {
                left: left.expr.clone(),
                right: right.expr.clone(),
            },
            equality: left.equality,
        };
        let mut key = Key::default();
        for class in &self.classes {
            let Sides { left, right } = Sides::from_fn(|side| self.compared(class, leaves[side]));
            if let ([first_left, ..], [first_right, other_right @ ..]) = (&left[..], &right[..]) {
                key.parts.extend(left.iter().map(|left| part(left, first_right)));
                key.parts
                    .extend(other_right.iter().map(|right| part(first_left, right)));
            }
        }
        key
    }

    fn relation(&self, tree: &JoinTree) -> Arc<Relation> {
        let Some(sides) = &tree.sides else {
            let leaf = &self.graph.leaves[tree.leaves.trailing_zeros() as usize];
            return leaf.rows.clone().filtered(self.conditions(tree, |_| true));
        };
        let predicate = Predicate {
            key: self.key(Sides::from_fn(|side| sides[side].leaves)),
            condition: self.conditions(tree, |condition| condition.is_of_join),
        };
        let orders = Sides::from_fn(|side| sides[side].order());
        let leaves = |side: Side| orders[side].iter().map(|leaf| &self.graph.leaves[*leaf]);
        // Every leaf but one starts the right side of a join, which stands for the written join of that leaf.
        let written = match orders.right[0] {
            0 => self.first_leaf,
            leaf => leaf,
        };
        let join = Join {
            pointer: self.graph.joins[written - 1].pointer.clone(),
            origin: self.graph.joins[written - 1].origin,
            names: Sides::from_fn(|side| Vec::from_iter(leaves(side).map(|leaf| leaf.name.as_str())).join(" + ")),
            inputs: Sides::from_fn(|side| leaves(side).flat_map(|leaf| &leaf.inputs).copied().collect()),
            kind: JoinType::Inner,
            matching: if predicate.key.parts.is_empty() && predicate.condition.is_none() {
                Matching::Cross
            } else {
                Matching::Single {
                    predicate,
                    multiple: Multiple::All,
                }
            },
            shows_rule: false,
            changes: None,
            strategy: Strategy::Auto,
            expect: None,
            min_match: None,
            estimated_pairs: Some(tree.pairs),
            build_side: Some(Side::Right),
        };
        let joined = Arc::new(Relation::Join(JoinedRelations {
            sides: Sides::from_fn(|side| self.relation(&sides[side])),
            join: Arc::new(join),
        }));
        joined.filtered(self.conditions(tree, |condition| !condition.is_of_join))
    }
}
