//! Plans the rows that a tree reads several times, so that they are computed once.
//!
//! ```text
//! With                      right above the lowest node that has all uses below it
//!   inputs:  Shared(the rows)
//!            that node, with a SharedScan for each use
//! ```
//!
//! On a cluster each use computes the rows itself, since the tasks of two stages have no memory in common.

use std::collections::HashMap;

use super::node::{Node, Operator};
use super::planner::{PlannedShare, Planner, RequiredProperties};
use crate::engine::evaluate::infallible::is_safe_condition;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::Layout;
use crate::engine::optimizer;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::plan::{Input, Relation};

/// By id. A use within shared rows counts once, however often those are used.
fn count_uses(roots: &[&Relation]) -> HashMap<usize, usize> {
    let mut uses = HashMap::new();
    let mut pending = roots.to_vec();
    while let Some(relation) = pending.pop() {
        if let Relation::Shared { id, .. } = relation {
            let count = uses.entry(*id).or_insert(0);
            *count += 1;
            if *count > 1 {
                continue;
            }
        }
        pending.extend(relation.children());
    }
    uses
}

/// Whether they are most of a stored table as it is. To read that again costs no more than to read a copy, and lets
/// each use have runtime filters.
fn is_cheaper_to_scan(rows: &Relation, inputs: &[Input]) -> bool {
    let is_column = |expr: &Expr| matches!(expr.kind, ExprKind::Column { .. });
    let mut below = rows;
    loop {
        below = match below {
            Relation::Derived(derived) if derived.columns.iter().all(is_column) => derived.rows.as_ref(),
            Relation::Filter { rows, predicate } if is_safe_condition(predicate) => rows.as_ref(),
            Relation::Scan(input) => {
                return 2.0 * optimizer::estimated_rows(rows, inputs) > inputs[*input].table.rows() as f64;
            }
            _ => return false,
        };
    }
}

/// The positions of the inputs that lead to the lowest node with all uses below it, the last first.
fn path_to_uses(node: &Node, share: usize) -> Option<Vec<usize>> {
    if matches!(node.operator, Operator::SharedScan { id, .. } if id == share) {
        return Some(Vec::new());
    }
    let inputs = node.inputs.iter().enumerate();
    let mut found = inputs.filter_map(|(position, input)| Some((position, path_to_uses(input, share)?)));
    let (position, mut path) = found.next()?;
    path.push(position);
    Some(if found.next().is_some() { Vec::new() } else { path })
}

impl Planner<'_> {
    /// The whole tree that `plan` makes of `roots`.
    pub(super) fn sharing(
        &mut self,
        roots: &[&Relation],
        plan: impl FnOnce(&mut Self) -> Result<Node>,
    ) -> Result<Node> {
        if self.task_size.is_none() {
            self.shared_uses = count_uses(roots);
        }
        let mut tree = plan(self)?;
        // Shared rows may read earlier ones, whose uses are all in the tree only once the later are.
        while let Some((id, PlannedShare { rows, .. })) = self.shares.pop() {
            let Some(path) = path_to_uses(&tree, id) else { continue };
            let mut lowest = &mut tree;
            for position in path.into_iter().rev() {
                lowest = &mut lowest.inputs[position];
            }
            let layout = rows.layout.clone();
            let shared = self.above(rows, Operator::Shared, layout);
            let with = self.leaf(Operator::With(id), lowest.layout.clone(), lowest.estimate);
            let body = std::mem::replace(lowest, with);
            lowest.inputs = vec![shared, body];
        }
        Ok(tree)
    }

    /// One use. Only what `rows` give is kept, such as a query's columns. Each use computes its own slots of that.
    pub(super) fn shared(
        &mut self,
        id: usize,
        rows: &Relation,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        if self.shared_uses.get(&id).is_none_or(|uses| *uses == 1) || is_cheaper_to_scan(rows, self.inputs) {
            return self.relation(rows, layout, required);
        }
        self.computing(layout, |this, stored| this.shared_scan(id, rows, stored, required))
    }

    /// The rows are planned again only where this use asks for more than the earlier ones. Their slots then keep their
    /// positions.
    fn shared_scan(
        &mut self,
        id: usize,
        rows: &Relation,
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let earlier = self.shares.get(&id);
        let kept = earlier.map_or_else(|| layout.clone(), |own| own.rows.layout.with(layout.slots().cloned()));
        let required = required.in_order_if(earlier.is_some_and(|own| own.keeps_order));
        if earlier.is_none_or(|own| own.rows.layout != kept || own.keeps_order != required.keeps_order) {
            let planned = PlannedShare {
                rows: self.relation(rows, &kept, required)?,
                keeps_order: required.keeps_order,
            };
            debug_assert!(planned.rows.layout == kept);
            self.shares.insert(id, planned);
        }
        let estimate = Estimate {
            row_bytes: self.row_bytes(&layout),
            ..self.shares[&id].rows.estimate
        };
        let positions = kept.positions(layout.slots());
        Ok(self.leaf(Operator::SharedScan { id, positions }, layout, estimate))
    }
}
