//! Plans sorts and limits.

use super::exchange::{Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::layout::Layout;
use crate::engine::keys::sort_key;
use crate::engine::operators::{Relabel, Relabelled, Sort};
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
        Ok(self.above(input, Operator::Sort(Sort::new(key, limit)), layout.clone()))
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

    pub(super) fn limit(
        &mut self,
        rows: &Relation,
        count: u64,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let mut input = match rows {
            Relation::Sort { rows, order } => self.sort(rows, order, Some(count), layout, required)?,
            _ => self.relation(rows, layout, required)?,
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
