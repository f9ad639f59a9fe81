//! Plans joins.

use super::node::{Node, Operator};
use super::planner::{Planner, Wishes};
use crate::engine::estimate::{Certainty, Estimate};
use crate::engine::join::{Draft, JoinOperator, Keeping, Numbers, PassesDraft};
use crate::engine::layout::{Layout, Slot};
use crate::model::join::Join;
use crate::model::plan::JoinedRelations;
use crate::model::side::{Side, Sides};
use crate::model::{Result, limits};

impl Node {
    /// A lookup gives about as many rows as it is given, and reads nothing of a right side whose index is kept.
    fn sized_for_lookup(mut self) -> Self {
        if self.operator.keeping().is_some_and(|keeping| keeping.is_lookup) {
            let left = self.inputs[0].estimate;
            self.estimate.rows = left.rows;
            self.estimate.stored_bytes = left.stored_bytes;
        }
        self
    }
}

impl Planner<'_> {
    pub(super) fn join(&mut self, joined: &JoinedRelations, layout: Layout, wishes: Wishes) -> Result<Node> {
        let JoinedRelations { sides, join } = joined;
        if join.takes_passes() {
            return self.join_in_passes(joined, layout, wishes);
        }
        let draft = Draft::new(join, layout, self.stop)?;
        // `pair` goes by the order of the left rows, and every choice among right rows by theirs.
        let left_wishes = wishes.in_order_if(join.is_pairing());
        let left = self.relation(&sides.left, &draft.input_layout(Side::Left), left_wishes)?;
        let right_bytes = sides
            .right
            .scanned_inputs()
            .map(|input| self.inputs[input].table.unpacked_bytes())
            .sum();
        let shuffled_in = wishes
            .task_size
            .filter(|size| left.tasks.is_some() && size.is_shuffled(join, right_bytes));
        let right_wishes = Wishes {
            keeps_order: true,
            task_size: shuffled_in,
        };
        let right = self.relation(&sides.right, &draft.input_layout(Side::Right), right_wishes)?;
        if shuffled_in.is_some() && right.tasks.is_some() {
            return self.shuffled_join(joined, draft, Sides { left, right }, wishes);
        }
        // A right side that only the service can make is joined there.
        let left = if shuffled_in.is_some() {
            self.gathered(left)
        } else {
            left
        };
        let right_layout = right.layout.clone();
        let mut node = self.join_node(draft, Sides { left, right }, wishes.keeps_order);
        if let Operator::Join(operator) = node.operator {
            let keeping = Keeping::of(joined, self.inputs, &right_layout, operator.searches());
            node.operator = Operator::Join(Box::new(operator.with_keeping(keeping)));
        }
        Ok(node.sized_for_lookup())
    }

    fn join_in_passes(&mut self, joined: &JoinedRelations, layout: Layout, wishes: Wishes) -> Result<Node> {
        let JoinedRelations { sides, join } = joined;
        let numbers = Numbers {
            rows: Sides::from_fn(|_| Slot::Ordinal(self.new_id())),
            fuzzy_key: Slot::Ordinal(self.new_id()),
        };
        let draft = PassesDraft::new(join, layout.clone(), numbers, self.stop)?;
        let wishes = wishes.in_order_if(true);
        let inputs = Sides::try_from_fn(|side| self.in_one_process(&sides[side], &draft.input_layout(side), wishes))?;
        let keeping = Keeping::of(joined, self.inputs, &inputs.right.layout, true).filter(|keeping| keeping.is_lookup);
        let estimate = |side: Side, layout: &Layout| Estimate {
            row_bytes: self.row_bytes(layout),
            ..inputs[side].estimate
        };
        let operator = draft.wire(&estimate, keeping)?;
        Ok(self
            .above_both(join, inputs, Operator::Passes(Box::new(operator)), layout)
            .sized_for_lookup())
    }

    pub(super) fn join_node(&mut self, draft: Draft, inputs: Sides<Node>, keeps_order: bool) -> Node {
        let layout = draft.output().clone();
        let estimates = Sides::from_fn(|side| inputs[side].estimate);
        let operator = JoinOperator::new(
            draft.wire(Sides::from_fn(|side| inputs[side].layout.clone())),
            estimates,
            keeps_order,
        );
        self.above_both(
            &operator.join().clone(),
            inputs,
            Operator::Join(Box::new(operator)),
            layout,
        )
    }

    fn above_both(&mut self, join: &Join, inputs: Sides<Node>, operator: Operator, layout: Layout) -> Node {
        let Sides { left, right } = Sides::from_fn(|side| inputs[side].estimate);
        let is_cross = join.key.parts.is_empty() && join.is_decided_by_keys() && !join.kind.only_filters();
        let estimate = Estimate {
            // Mostly one side's keys are unique, and each row of the other has one match.
            rows: if is_cross {
                left.rows * right.rows
            } else {
                left.rows.max(right.rows)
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
            layout,
            estimate,
            tasks,
        }
    }
}
