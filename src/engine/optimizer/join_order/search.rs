//! Finds a cheap tree of joins: the cheapest, by dynamic programming, or else one by greedy choices.

use std::cell::LazyCell;
use std::rc::Rc;

use super::cost::{CostModel, JoinTree};
use super::graph::LeafSet;
use crate::model::side::Sides;

pub const MAX_EXHAUSTIVE_LEAVES: usize = 12;
/// What trying one way to split a set of leaves costs, in the cost model's unit.
const SPLIT_COST: f64 = 4.0;

/// The trees that are tried.
#[derive(Clone, Copy)]
pub enum Space {
    Any,
    /// Those with the leaves in their written order, whose rows need no sort.
    InOrder,
}

impl Space {
    fn allows(self, model: &CostModel, Sides { left, right }: Sides<&Rc<JoinTree>>) -> bool {
        let is_in_space = match self {
            Self::Any => left.leaves != right.leaves,
            Self::InOrder => left.leaves.ilog2() + 1 == right.leaves.trailing_zeros(),
        };
        is_in_space && model.may_join(left.leaves, right.leaves)
    }
}

/// The search is exhaustive where that costs less than `effort`. Nothing where `space` has only trees with a needless
/// cross product.
pub fn cheapest(model: &CostModel, space: Space, effort: f64) -> Option<Rc<JoinTree>> {
    let leaves = model.leaf_count();
    if leaves <= MAX_EXHAUSTIVE_LEAVES && SPLIT_COST * 3_f64.powi(leaves as i32) <= effort {
        exhaustive(model, space)
    } else {
        greedy(model, space)
    }
}

fn exhaustive(model: &CostModel, space: Space) -> Option<Rc<JoinTree>> {
    // By the set of its leaves.
    let mut best: Vec<Option<Rc<JoinTree>>> = vec![None; 1 << model.leaf_count()];
    for set in 1..best.len() {
        let tree = if set.is_power_of_two() {
            Some(model.leaf(set.trailing_zeros() as usize))
        } else {
            let matches = LazyCell::new(|| model.matches(set as LeafSet));
            let subsets = std::iter::successors(Some(set), |subset| Some(subset.checked_sub(1)? & set));
            let split = |left: usize| {
                let sides = Sides {
                    left: best[left].as_ref()?,
                    right: best[set ^ left].as_ref()?,
                };
                space.allows(model, sides).then(|| (model.cost(sides, *matches), sides))
            };
            let cheapest = subsets.filter_map(split).min_by(|one, other| one.0.total_cmp(&other.0));
            cheapest.map(|(_, sides)| Rc::new(model.join(sides)))
        };
        best[set] = tree;
    }
    best.pop().flatten()
}

/// Each step makes the join that gives the fewest rows.
fn greedy(model: &CostModel, space: Space) -> Option<Rc<JoinTree>> {
    let mut new_trees = Vec::from_iter((0..model.leaf_count()).map(|leaf| model.leaf(leaf)));
    let mut trees = Vec::<Rc<JoinTree>>::new();
    // Of each two of `trees`. They are kept from step to step.
    let mut joins = Vec::<Rc<JoinTree>>::new();
    loop {
        for tree in new_trees {
            let pairs = trees.iter().flat_map(|other| [(other, &tree), (&tree, other)]);
            let allowed =
                (pairs.map(|(left, right)| Sides { left, right })).filter(|sides| space.allows(model, *sides));
            joins.extend(allowed.map(|sides| Rc::new(model.join(sides))));
            trees.push(tree);
        }
        if trees.len() == 1 {
            return trees.pop();
        }
        let next = (joins.iter().cloned())
            .min_by(|one, other| one.rows.total_cmp(&other.rows).then(one.cost.total_cmp(&other.cost)))?;
        trees.retain(|tree| tree.leaves & next.leaves == 0);
        joins.retain(|join| join.leaves & next.leaves == 0);
        new_trees = vec![next];
    }
}
