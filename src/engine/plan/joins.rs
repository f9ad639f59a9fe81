//! Plans joins.

use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::estimate::{Certainty, Estimate};
use crate::engine::exec::layout::Layout;
use crate::engine::join::{IndexCaching, JoinOperator, JoinPlan, row_numbers_for_deltas};
use crate::model::join::Join;
use crate::model::plan::JoinedRelations;
use crate::model::side::Sides;
use crate::model::{Result, limits};

impl Node {
    /// A lookup gives about as many rows as it is given, and reads nothing of a right side whose index is cached.
    pub(super) fn sized_for_lookup(mut self) -> Self {
        if self.operator.caching().is_some_and(|caching| caching.is_lookup) {
            let left = self.inputs[0].estimate;
            self.estimate.rows = left.rows;
            self.estimate.stored_bytes = left.stored_bytes;
        }
        self
    }
}

impl Planner<'_> {
    pub(super) fn join(
        &mut self,
        joined: &JoinedRelations,
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let JoinedRelations { sides, join } = joined;
        if join.is_multi_rule() {
            return self.multi_rule_join(joined, layout, required);
        }
        let join_plan = JoinPlan::new(join, layout, self.stop)?;
        let layouts = Sides::from_fn(|side| join_plan.input_layout(side).with(self.filter_sources(joined, side)));
        // `pair` goes by the order of the left rows.
        let left_required = required.in_order_if(join.is_pairing());
        let left = self.relation(&sides.left, &layouts.left, left_required)?;
        let right_bytes = sides
            .right
            .scanned_inputs()
            .map(|input| self.inputs[input].table.unpacked_bytes())
            .sum();
        let shuffled_in = required
            .task_size
            .filter(|size| left.tasks.is_some() && size.is_shuffled(join, right_bytes));
        let right_required = RequiredProperties {
            keeps_order: join.needs_right_order(required.keeps_order),
            task_size: shuffled_in,
        };
        let right_layout = layouts.right.with(row_numbers_for_deltas(joined, self.inputs));
        let right = self.relation(&sides.right, &right_layout, right_required)?;
        if shuffled_in.is_some() && right.tasks.is_some() {
            return self.shuffled_join(joined, join_plan, Sides { left, right }, required);
        }
        // A right side that only the service can make is joined there.
        let left = if shuffled_in.is_some() {
            self.gathered(left)
        } else {
            left
        };
        let caching = IndexCaching::of(joined, self.inputs, &right.layout, join_plan.searches());
        let node = self.join_node(join_plan, Sides { left, right }, required.keeps_order, caching);
        Ok(node.sized_for_lookup())
    }

    pub(super) fn join_node(
        &mut self,
        join_plan: JoinPlan,
        inputs: Sides<Node>,
        keeps_order: bool,
        caching: Option<IndexCaching>,
    ) -> Node {
        let layout = join_plan.output().clone();
        let estimates = Sides::from_fn(|side| inputs[side].estimate);
        let operator = JoinOperator::new(
            join_plan.map_columns(Sides::from_fn(|side| inputs[side].layout.clone())),
            estimates,
            keeps_order,
            caching,
        );
        self.above_both(
            &operator.join().clone(),
            inputs,
            Operator::Join(Box::new(operator)),
            layout,
        )
    }

    pub(super) fn above_both(&mut self, join: &Join, inputs: Sides<Node>, operator: Operator, layout: Layout) -> Node {
        let Sides { left, right } = Sides::from_fn(|side| inputs[side].estimate);
        let is_cross = join.key().parts.is_empty() && join.is_decided_by_keys() && !join.kind.only_filters();
        let estimate = Estimate {
            // Mostly one side's keys are unique, and each row of the other has one match.
            rows: if is_cross {
                left.rows * right.rows
            } else {
                left.rows.max(right.rows).max(join.estimated_pairs.unwrap_or(0.0))
            },
            row_bytes: self.row_bytes(&layout),
            // A row with doubled quotes may be stored at twice the size of a record.
            largest_batch: (left.largest_batch + right.largest_batch).min(2 * limits::RECORD_BYTES),
            stored_bytes: left.stored_bytes + right.stored_bytes,
            certainty: Certainty::Guess,
        };
        let tasks = inputs.left.tasks;
        Node {
            id: self.new_id(),
            operator,
            inputs: inputs.into_array().into(),
            subplans: Vec::new(),
            layout,
            estimate,
            tasks,
        }
    }
}
