//! Plans the exchanges by which a cluster's tasks hand rows on.
//!
//! The rows of a distributed node are in order if its tasks are taken one after another. A join with a small right side
//! keeps that, since every task reads all of that side. Any other join, a group and a `distinct` have their rows
//! shuffled by key. Where the order is kept, those are numbered first, and merged by their numbers afterwards.

use arrow::datatypes::DataType;

use super::exchange::{Exchange, HotKeys, Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use super::tasks::{self, TaskSize};
use crate::engine::evaluate::compiled;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::BATCH_BYTES;
use crate::engine::join::JoinPlan;
use crate::engine::operators::{Relabel, Relabelled};
use crate::model::Result;
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};

/// The ordinals of some rows.
pub(super) struct Numbering {
    pub slot: Slot,
    /// How many tasks gave them.
    tasks: usize,
}

impl RequiredProperties {
    /// How many tasks take the rows of these nodes, once they are shuffled.
    pub fn receivers(self, senders: &[&Node]) -> usize {
        let bytes = senders.iter().map(|node| node.estimate.stored_bytes).sum();
        let most_tasks = senders.iter().filter_map(|node| node.tasks).max().unwrap_or(1);
        self.task_size.map_or(1, |size| size.receivers(bytes, most_tasks))
    }
}

impl Planner<'_> {
    pub(super) fn exchange(&mut self, input: Node, routing: Routing, receivers: usize, purpose: Purpose) -> Node {
        let estimate = Estimate {
            rows: input.estimate.rows * input.tasks.unwrap_or(1) as f64 / receivers as f64,
            ..input.estimate
        };
        Node {
            id: self.new_id(),
            tasks: (!matches!(routing, Routing::ToService)).then_some(receivers),
            operator: Operator::Exchange(Exchange {
                routing,
                receivers,
                purpose,
            }),
            layout: input.layout.clone(),
            estimate,
            inputs: vec![input],
            subplans: Vec::new(),
        }
    }

    /// The same rows, all in the service.
    pub(super) fn gathered(&mut self, node: Node) -> Node {
        if node.tasks.is_some() {
            self.exchange(node, Routing::ToService, 1, Purpose::Deliver)
        } else {
            node
        }
    }

    /// Adds ordinals as the last vector.
    pub(super) fn numbered(&mut self, input: Node, first_task: usize) -> (Node, Numbering) {
        let numbering = Numbering {
            slot: Slot::Ordinal(self.new_id()),
            tasks: first_task + input.tasks.unwrap_or(1),
        };
        let layout = input.layout.with([numbering.slot.clone()]);
        (self.above(input, Operator::Number { first_task }, layout), numbering)
    }

    /// Adds ordinals before the vector at `key`, where the rows are spread and their order `is_kept`.
    pub(super) fn numbered_before(&mut self, input: Node, key: usize, is_kept: bool) -> (Node, Option<Numbering>) {
        if input.tasks.is_none() || !is_kept {
            return (input, None);
        }
        let mut slots = Vec::from_iter(input.layout.slots().cloned());
        let (numbered, numbering) = self.numbered(input, 0);
        slots.insert(key, numbering.slot.clone());
        let positions = numbered.layout.positions(&slots).into_iter();
        let relabel = Operator::Relabel(Relabel(positions.map(Relabelled::Same).collect()));
        (
            self.above(numbered, relabel, slots.into_iter().collect()),
            Some(numbering),
        )
    }

    /// The rows in the order of their ordinals, and without those. Each task has its own rows in that order.
    pub(super) fn merged(&mut self, input: Node, numbering: Option<Numbering>) -> Node {
        let senders = input.tasks.unwrap_or(1);
        match numbering {
            Some(numbering) => self.merged_among(input, numbering, senders),
            None => input,
        }
    }

    /// As [`Self::merged`], where so many `senders` have the same receivers.
    fn merged_among(&mut self, input: Node, Numbering { slot, tasks }: Numbering, senders: usize) -> Node {
        let routing = Routing::ByOrdinal {
            ordinal: input.layout.position(&slot),
            numbering_tasks: tasks,
        };
        let receivers = tasks.min(tasks::most_receivers(senders)).clamp(1, tasks::MAX_TASKS);
        let layout = input.layout.slots().filter(|own| **own != slot).cloned().collect();
        Node {
            layout,
            ..self.exchange(input, routing, receivers, Purpose::Merge)
        }
    }

    /// Brings the parts of a union to the same tasks, or else to the service. Their tasks are counted through, and each
    /// receiver gets the rows of a run of those, so all rows are in order if it takes its parts in turn.
    pub(super) fn in_the_same_tasks(&mut self, parts: Vec<Node>) -> Vec<Node> {
        let Some(tasks) = parts.iter().map(|part| part.tasks).sum::<Option<usize>>() else {
            return parts.into_iter().map(|part| self.gathered(part)).collect();
        };
        let mut first_task = 0;
        let send = |part: Node| {
            let (numbered, numbering) = self.numbered(part, first_task);
            first_task = numbering.tasks;
            self.merged_among(numbered, Numbering { tasks, ..numbering }, tasks)
        };
        parts.into_iter().map(send).collect()
    }

    /// Where a key is made of one stored input alone: those keys, with a task for about each block.
    fn key_sample(&mut self, rows: &Relation, key: &Slot) -> Result<Option<Node>> {
        let mut inputs = rows.scanned_inputs();
        let Some(input) = inputs.find(|input| !key.reads(&|read| read != *input)) else {
            return Ok(None);
        };
        let required = RequiredProperties {
            keeps_order: false,
            task_size: Some(TaskSize(BATCH_BYTES as u64)),
        };
        self.relation(&Relation::Scan(input), &Layout::from_iter([key.clone()]), required)
            .map(Some)
    }

    pub(super) fn shuffled_join(
        &mut self,
        JoinedRelations { sides, join }: &JoinedRelations,
        mut join_plan: JoinPlan,
        inputs: Sides<Node>,
        required: RequiredProperties,
    ) -> Result<Node> {
        let output = join_plan.output().clone();
        let Sides { mut left, mut right } = inputs;
        let mut ordinals = Vec::new();
        let mut numbering_tasks = 0;
        let mut number = |input: Node| {
            let (numbered, numbering) = self.numbered(input, numbering_tasks);
            numbering_tasks = numbering.tasks;
            ordinals.push(numbering.slot);
            numbered
        };
        if required.keeps_order {
            left = number(left);
        }
        if required.keeps_order && join.outputs_alone(Side::Right, false) {
            // Right rows without a match come last, so the right side's tasks are counted after the left side's.
            right = number(right);
        }
        ordinals
            .iter()
            .for_each(|ordinal| join_plan.also_output(ordinal.clone()));

        let has_key = !join.key().parts.is_empty();
        let receivers = if has_key {
            required.receivers(&[&left, &right])
        } else {
            1
        };
        let sample = match has_key && !tasks::needs_whole_keys(join) {
            true => self.key_sample(&sides.left, join_plan.key(Side::Left))?,
            false => None,
        };
        let mut by_key = |input: Node, side, hot_keys: fn(usize) -> HotKeys| {
            let hot_keys = sample.as_ref().map_or(HotKeys::Together, |sample| hot_keys(sample.id));
            let routing = Routing::ByKey(input.layout.position(join_plan.key(side)), hot_keys);
            self.exchange(input, routing, receivers, Purpose::Join)
        };
        let mut inputs = Sides {
            left: by_key(left, Side::Left, HotKeys::Distributed),
            right: by_key(right, Side::Right, HotKeys::Copied),
        };
        inputs.left.inputs.extend(sample);
        let joined = self.join_node(join_plan, inputs, required.keeps_order, None);
        let slot = match &ordinals[..] {
            [] => return Ok(joined),
            [left] => left.clone(),
            _ => Slot::hidden("ordinal", DataType::Int64, ordinals, compiled::first_present),
        };
        let joined = self.computing(&output.with([slot.clone()]), |_, _| Ok(joined))?;
        let tasks = numbering_tasks;
        Ok(self.merged(joined, Some(Numbering { slot, tasks })))
    }
}
