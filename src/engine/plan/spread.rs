//! Plans the exchanges by which a cluster's tasks hand rows on.
//!
//! The rows of a spread node are in order if its tasks are taken one after another. A join with a small right side
//! keeps that, since every task reads all of that side. Any other join has both sides shuffled by key. Where the
//! order is kept, their rows are numbered first, and sent back to the task of their number afterwards.

use arrow::datatypes::DataType;

use super::node::{Exchange, Node, Operator, Routing};
use super::planner::Planner;
use super::tasks;
use crate::engine::estimate::Estimate;
use crate::engine::formula;
use crate::engine::join::Draft;
use crate::engine::layout::Slot;
use crate::engine::operators::Sort;
use crate::model::Result;
use crate::model::join::Join;
use crate::model::side::{Side, Sides};

impl Planner<'_> {
    fn exchange(&mut self, input: Node, routing: Routing, receivers: usize) -> Node {
        let rows = input.estimate.rows * input.tasks.unwrap_or(1) as f64 / receivers as f64;
        let layout = input.layout.clone();
        let node = self.above(input, Operator::Exchange(Exchange { routing, receivers }), layout);
        let tasks = (!matches!(routing, Routing::ToService)).then_some(receivers);
        Node {
            estimate: Estimate { rows, ..node.estimate },
            tasks,
            ..node
        }
    }

    /// The same rows, all in the service.
    pub(super) fn gathered(&mut self, node: Node) -> Node {
        if node.tasks.is_some() {
            self.exchange(node, Routing::ToService, 1)
        } else {
            node
        }
    }

    fn numbered(&mut self, input: Node, first_task: usize) -> (Node, Slot) {
        let ordinal = Slot::Ordinal(self.new_id());
        let layout = input.layout.with([ordinal.clone()]);
        (self.above(input, Operator::Number { first_task }, layout), ordinal)
    }

    pub(super) fn shuffled_join(
        &mut self,
        join: &Join,
        mut draft: Draft,
        inputs: Sides<Node>,
        keeps_order: bool,
    ) -> Result<Node> {
        let output = draft.output().clone();
        let Sides { mut left, mut right } = inputs;
        let mut ordinals = Vec::new();
        let mut numbering_tasks = left.tasks.unwrap_or(1);
        if keeps_order {
            let ordinal;
            (left, ordinal) = self.numbered(left, 0);
            ordinals.push(ordinal);
        }
        if keeps_order && join.outputs_alone(Side::Right, false) {
            // Right rows without a match come last, so the right side's tasks are counted after the left side's.
            let ordinal;
            (right, ordinal) = self.numbered(right, numbering_tasks);
            ordinals.push(ordinal);
            numbering_tasks += right.tasks.unwrap_or(1);
        }
        ordinals.iter().for_each(|ordinal| draft.also_output(ordinal.clone()));

        let bytes = left.estimate.stored_bytes + right.estimate.stored_bytes;
        let tasks = if join.key.parts.is_empty() {
            1
        } else {
            tasks::join_tasks(bytes)
        };
        let mut by_key = |input: Node, side| {
            let key = input.layout.position(draft.key(side));
            self.exchange(input, Routing::ByKey(key), tasks)
        };
        let inputs = Sides {
            left: by_key(left, Side::Left),
            right: by_key(right, Side::Right),
        };
        let joined = self.join_node(draft, inputs, keeps_order);
        let ordinal = match &ordinals[..] {
            [] => return Ok(joined),
            [left] => left.clone(),
            _ => Slot::hidden("ordinal", DataType::Int64, ordinals, formula::first_present),
        };
        let joined = self.computing(&output.with([ordinal.clone()]), |_, _| Ok(joined))?;
        let position = joined.layout.position(&ordinal);
        let returned = self.exchange(joined, Routing::ByOrdinal(position), numbering_tasks);
        Ok(self.above(returned, Operator::Sort(Sort::new(position, None)), output))
    }
}
