//! Plans unions, and the one row of which each part of `VALUES` is made.

use std::sync::Arc;

use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::estimate::{Certainty, Estimate};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::operators::Union;
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::plan::Relation;

impl Planner<'_> {
    /// `layout` is empty, since that row has no columns.
    pub(super) fn single_row(&mut self, layout: Layout) -> Node {
        let estimate = Estimate {
            rows: 1.0,
            row_bytes: 0.0,
            largest_batch: 0,
            stored_bytes: 0,
            certainty: Certainty::Exact,
        };
        self.leaf(Operator::SingleRow, layout, estimate)
    }

    /// Each of the `parts` of `whole` is asked for the same slots, which it makes of its own columns.
    pub(super) fn union(
        &mut self,
        whole: &Relation,
        parts: &[Arc<Relation>],
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let input = whole.inputs()[0];
        // The parts would each count from 1.
        if layout.find(&Slot::Value(Expr::row_number(input))).is_some() {
            return self.with_row_numbers(whole, input, layout, required);
        }
        let mut planned = Vec::new();
        let mut text_bytes: f64 = 0.0;
        for part in parts {
            planned.push(self.relation(part, &layout, required)?);
            text_bytes = text_bytes.max(self.text_bytes.get(&input).copied().unwrap_or(0.0));
        }
        self.text_bytes.insert(input, text_bytes);
        let inputs = self.in_the_same_tasks(planned);
        let estimates = inputs[1..].iter().map(Node::estimate);
        let estimate = Estimate {
            row_bytes: self.row_bytes(&layout),
            ..estimates.fold(inputs[0].estimate, Estimate::followed_by)
        };
        let coalesces = inputs.iter().all(|part| part.estimate.rows <= 1.0);
        Ok(Node {
            id: self.new_id(),
            operator: Operator::Union(Union { coalesces }),
            tasks: inputs[0].tasks,
            inputs,
            subplans: Vec::new(),
            layout,
            estimate,
        })
    }
}
