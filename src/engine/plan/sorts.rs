//! Plans sorts and limits.

use super::exchange::{Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::{group_key, sort_key};
use crate::engine::operators::{DistinctOn, Relabel, Relabelled, Sort};
use crate::model::Result;
use crate::model::expr::SortExpr;
use crate::model::plan::Relation;

/// Up to this limit, the service sorts the first rows of all tasks.
const FEW_ROWS: u64 = 10_000;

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
        let mut input = self.relation(rows, &layout.with([sort_key(order)]), required)?;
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

    fn limited(&mut self, input: Node, count: u64) -> Node {
        let layout = input.layout.clone();
        let mut node = self.above(input, Operator::Limit(count), layout);
        node.estimate.rows = node.estimate.rows.min(count as f64);
        node
    }
}
