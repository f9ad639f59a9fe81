//! Plans sorts, limits and offsets.

use super::exchange::{Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::evaluate::infallible::cannot_fail;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::{group_key, sort_key};
use crate::engine::operators::{DistinctOn, Relabel, Relabelled, Sort};
use crate::model::expr::{Expr, ExprKind, SortExpr};
use crate::model::plan::Relation;
use crate::model::{Result, operator};

/// Up to this limit, the service sorts the first rows of all tasks.
const FEW_ROWS: u64 = 10_000;

/// Whether it is a column or a bare aggregate. The error of another expression may name the first group that it fails on.
fn is_plain(slot: &Slot) -> bool {
    if let Slot::Value(expr) | Slot::Text(expr) = slot
        && let ExprKind::Expression(expression) = &expr.kind
        && let ExprKind::Call(call) = &expression.body.kind
        && let operator::Operator::Aggregate { .. } = call.operator
    {
        return true;
    }
    cannot_fail(slot)
}

impl Planner<'_> {
    pub(super) fn sort(
        &mut self,
        rows: &Relation,
        order: &[SortExpr],
        limit: Option<u64>,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let key = layout.width();
        let groups = match limit {
            Some(_) => self.groups_with_tiebreak(rows, order, layout, required)?,
            None => None,
        };
        let mut input = groups.map_or_else(|| self.relation(rows, &layout.with([sort_key(order)]), required), Ok)?;
        if let Some(senders) = input.tasks {
            input = match limit {
                Some(count @ ..=FEW_ROWS) => self.first_of_each_task(input, order, count),
                _ => {
                    let receivers = required.receivers(&[&input]);
                    let sampled = self.exchange(input, Routing::Sampled(key), senders, Purpose::Range);
                    self.exchange(sampled, Routing::ByRange(key), receivers, Purpose::Sort)
                }
            };
        }
        Ok(self.above(
            input,
            Operator::Sort(Sort::new(key, limit).of_order(order)),
            layout.clone(),
        ))
    }

    /// For groups of reordered joins: the groups with a sort key that ends in their first rows' numbers. That saves
    /// restoring the order of all of them, where a limit wants few. Nothing for any other relation, nor on the cluster.
    fn groups_with_tiebreak(
        &mut self,
        groups: &Relation,
        order: &[SortExpr],
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Option<Node>> {
        let Relation::Group { rows, keys } = groups else {
            return Ok(None);
        };
        let Relation::RestoreOrder { inputs, .. } = &**rows else {
            return Ok(None);
        };
        let wanted = layout.with(order.iter().map(|part| Slot::value(&part.expr)));
        if !required.keeps_order || required.task_size.is_some() || keys.is_empty() || !wanted.slots().all(is_plain) {
            return Ok(None);
        }
        let numbers = inputs.iter().map(|input| SortExpr::ascending(Expr::row_number(*input)));
        let key = sort_key(&Vec::from_iter(order.iter().cloned().chain(numbers)));
        let node = self.computing(&layout.with([key]), |this, stored| {
            this.group(rows, keys, true, stored, required)
        })?;
        self.note_source(&node, groups);
        Ok(Some(node))
    }

    /// `input` ends in its sort key, as the rows that come to the service do.
    fn first_of_each_task(&mut self, input: Node, order: &[SortExpr], count: u64) -> Node {
        let layout = input.layout.clone();
        // A sort drops its key, so this one gets a copy.
        let vectors = (0..layout.width()).chain([layout.width() - 1]);
        let copy = Relabel(vectors.map(Relabelled::Same).collect());
        let copied = self.above(input, Operator::Relabel(copy), layout.with([sort_key(order)]));
        let sort = Sort::new(layout.width(), Some(count));
        let sorted = self.above(copied, Operator::Sort(sort), layout);
        let limited = self.limited(sorted, count);
        self.gathered(limited)
    }

    /// For the first row of each key after a sort, which is picked before the sort. Nothing for any other relation,
    /// nor on the cluster.
    pub(super) fn distinct_on(
        &mut self,
        relation: &Relation,
        limit: Option<u64>,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Option<Node>> {
        let Relation::Distinct { rows, keys, .. } = relation else {
            return Ok(None);
        };
        let (Relation::Sort { rows, order }, None) = (&**rows, required.task_size) else {
            return Ok(None);
        };
        let rank = layout.width();
        let ranked = layout.with([sort_key(order)]);
        let key = group_key(keys.iter().map(Slot::value).collect());
        let input = self.relation(rows, &ranked.with([key]), required.in_order_if(true))?;
        let input_bytes = input.estimate.bytes();
        let mut best = self.above(input, Operator::DistinctOn(DistinctOn { rank, input_bytes }), ranked);
        best.estimate = best.estimate.thinned();
        Ok(Some(self.above(
            best,
            Operator::Sort(Sort::new(rank, limit)),
            layout.clone(),
        )))
    }

    pub(super) fn limit(
        &mut self,
        rows: &Relation,
        count: u64,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let mut input = match rows {
            Relation::Sort { rows, order } => self.sort(rows, order, Some(count), layout, required)?,
            _ => match self.distinct_on(rows, Some(count), layout, required)? {
                Some(sorted) => sorted,
                None => self.relation(rows, layout, required)?,
            },
        };
        if input.tasks.is_some() && count > 0 {
            // No task need make more rows than are wanted of all.
            let limited = self.limited(input, count);
            input = self.gathered(limited);
        }
        Ok(self.limited(input, count))
    }

    pub(super) fn offset(
        &mut self,
        rows: &Relation,
        count: u64,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let input = self.in_one_process(rows, layout, required)?;
        let mut node = self.above(input, Operator::Offset(count), layout.clone());
        node.estimate = node.estimate.thinned();
        Ok(node)
    }

    fn limited(&mut self, input: Node, count: u64) -> Node {
        let layout = input.layout.clone();
        let mut node = self.above(input, Operator::Limit(count), layout);
        node.estimate.rows = node.estimate.rows.min(count as f64);
        node
    }
}
