//! Plans the operators that make one row of all rows with a key: groups, and `distinct`.

use std::sync::Arc;

use arrow::array::new_null_array;

use super::exchange::{Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::evaluate::compiled::arguments_of;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::{constant_key, group_key};
use crate::engine::operators::{Accumulators, Distinct, Group, GroupMethod, PlacedAccumulator, Repeats};
use crate::expression::{Compiled, CompiledPartial, State};
use crate::formats::batch::Batch;
use crate::model::expr::Expr;
use crate::model::plan::Relation;
use crate::model::{Code, Result, limits};

/// A larger batch has a row of megabytes, of which a table of groups would hold too many copies.
const LARGEST_COPIED_BATCH: usize = 8 << 20;

/// A partial aggregate, as slots of the rows that are grouped.
struct PlannedPartial {
    start: Slot,
    accumulator: PlacedAccumulator,
    /// Of a group's rows in which these are equal, only the first counts. It is empty without `DISTINCT`.
    distinct_by: Vec<Slot>,
    counts_rows: bool,
    ignores_repeats: bool,
}

fn value_slot(compiled: Compiled) -> Result<Slot> {
    let (data, arguments) = (compiled.data_type()?, arguments_of(&compiled));
    Ok(Slot::hidden(
        "distinct value",
        data,
        arguments,
        move |arguments, rows| compiled.values(arguments, rows),
    ))
}

impl Planner<'_> {
    fn partial(&self, state: &State) -> Result<PlannedPartial> {
        let partial = Compiled::new(&state.expression, self.stop)?.partial(state);
        let (counts_rows, ignores_repeats) = (partial.counts_rows(), partial.ignores_repeats());
        let CompiledPartial {
            start,
            accumulator,
            distinct_by,
        } = partial;
        let distinct_by = distinct_by.into_iter().map(value_slot).collect::<Result<Vec<_>>>()?;
        let arguments = arguments_of(&start);
        Ok(PlannedPartial {
            start: Slot::hidden("state", state.data.clone(), arguments, move |arguments, rows| {
                start.states(arguments, rows)
            }),
            accumulator: PlacedAccumulator {
                accumulator,
                data: state.data.clone(),
                pointer: state.expression.written.pointer.clone(),
            },
            distinct_by,
            counts_rows,
            ignores_repeats,
        })
    }

    /// With `is_sorted_above`, the groups need not be sorted by the row numbers of reordered joins.
    pub(super) fn group(
        &mut self,
        rows: &Relation,
        keys: &[Expr],
        is_sorted_above: bool,
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let key_exprs = keys;
        let keys = Vec::from_iter(keys.iter().map(Slot::value));
        let mut slots = Vec::new();
        let mut partials = Vec::new();
        // The position of a state, and the values by which its repeats are found.
        let mut distinct_states = Vec::new();
        let (mut row_counts, mut needs_each_row) = (Vec::new(), false);
        for (position, slot) in layout.slots().enumerate() {
            let Slot::State(state) = slot else {
                slots.push(slot.clone());
                partials.push(None);
                continue;
            };
            let PlannedPartial {
                start,
                accumulator,
                distinct_by,
                counts_rows,
                ignores_repeats,
            } = self.partial(state)?;
            row_counts.extend(counts_rows.then_some(position));
            needs_each_row |= !counts_rows && !ignores_repeats;
            distinct_states.extend((!distinct_by.is_empty()).then_some((position, distinct_by)));
            if distinct_states.len() > limits::DISTINCT_AGGREGATES {
                let detail = "A job has at most 64 aggregates with DISTINCT, and some, such as avg, count several times. \
                              Compute some in another query.";
                return Err(Code::TooLarge.because(detail).at(&accumulator.pointer));
            }
            slots.push(start);
            partials.push(Some(accumulator));
        }
        let collects = partials.iter().flatten().any(|partial| partial.accumulator.collects());
        let has_keys = !keys.is_empty();
        let keeps_order = required.keeps_order && has_keys;
        let ignores_order = |partial: &PlacedAccumulator| partial.in_place().is_some_and(|own| own.picked().is_none());
        // Where only a group's first row shows the order, the groups are sorted in place of the rows.
        let ranked = self.ranked(rows).filter(|_| {
            keeps_order
                && required.task_size.is_none()
                && distinct_states.is_empty()
                && partials.iter().flatten().all(ignores_order)
        });
        let (unsorted, mut rank) = ranked.map_or((rows, None), |(unsorted, rank)| (unsorted, Some(rank)));
        slots.extend(rank.clone());
        slots.push(group_key(keys.clone()));
        for (position, values) in &distinct_states {
            // The values of several states meet in one table, where this tells them apart.
            let tag = (distinct_states.len() > 1).then(|| constant_key(*position as i64));
            let parts = tag.into_iter().chain(keys.iter().chain(values).cloned());
            slots.push(group_key(parts.collect()));
        }
        let distinct_states = Vec::from_iter(distinct_states.into_iter().map(|(position, _)| position));
        let keeps_row_order = collects || keeps_order;
        let of_rows = required.in_order_if(collects);
        let counted = match needs_each_row {
            true => None,
            false => self.counted_join(rows, &slots, &row_counts, of_rows)?,
        };
        let mut input = counted.map_or_else(|| self.relation(unsorted, &slots.into_iter().collect(), of_rows), Ok)?;
        // Rows that are too large for a table are reduced in their order.
        if let Some(rank) = rank.take_if(|_| input.estimate.largest_batch > LARGEST_COPIED_BATCH) {
            input = self.sorted_by_rank(input, &rank, rows);
        }
        let layout = layout.with(rank.clone());
        let (mut input, numbering) = self.numbered_before(input, partials.len(), keeps_order);
        // A group has the ordinal of its first row.
        let layout = layout.with(numbering.iter().map(|numbering| numbering.slot.clone()));
        partials.resize_with(layout.width(), || None);
        let partials = Accumulators(partials.into());
        if input.tasks.is_some() {
            // A state cannot be reduced before it is known whether its value is a repeat.
            let routing = match distinct_states.is_empty() {
                true => Routing::Aggregated(partials.clone()),
                false => Routing::ByGroup(partials.key()),
            };
            let receivers = if has_keys { required.receivers(&[&input]) } else { 1 };
            input = self.exchange(input, routing, receivers, Purpose::Group);
        }
        let is_in_place = input.estimate.largest_batch <= LARGEST_COPIED_BATCH
            && partials.0.iter().flatten().all(|partial| partial.in_place().is_some());
        let method = if is_in_place {
            GroupMethod::InPlace {
                has_keys,
                rank: rank.as_ref().map(|rank| layout.position(rank)),
                distinct_states,
            }
        } else {
            input = self.without_repeats(input, &distinct_states, keeps_row_order);
            GroupMethod::ByChunks
        };
        let null_state = |row: Batch, slot: &Slot| {
            slot.data_type()
                .into_iter()
                .fold(row, |row, data| row.with(new_null_array(&data, 1)))
        };
        let input_bytes = input.estimate.bytes();
        let group = Group {
            partials,
            of_no_rows: match has_keys {
                true => layout.empty_batch(),
                false => layout.slots().fold(Batch::new(Vec::new(), 1), null_state),
            },
            keeps_order,
            input_bytes,
            method,
        };
        let mut node = self.above(input, Operator::Group(group), layout);
        node.estimate = node.estimate.thinned();
        if collects {
            node.estimate.largest_batch = node.estimate.largest_batch.max(input_bytes.min(limits::RECORD_BYTES));
        } else if !key_exprs.iter().any(|key| key.reads(&|_| true)) {
            node.estimate.rows = 1.0;
        }
        if let (Some(rank), Relation::RestoreOrder { rows, inputs }) = (rank, rows)
            && !is_sorted_above
        {
            let groups = Arc::new(Relation::Group {
                rows: rows.clone(),
                keys: key_exprs.to_vec(),
            });
            self.note_source(&node, &groups);
            let restored = Relation::RestoreOrder {
                rows: groups,
                inputs: inputs.clone(),
            };
            node = self.sorted_by_rank(node, &rank, &restored);
        }
        Ok(self.merged(node, numbering))
    }

    /// Makes the states at these positions null in repeats. The last slots of `input` are their keys.
    fn without_repeats(&mut self, mut input: Node, states: &[usize], keeps_order: bool) -> Node {
        let mut slots = Vec::from_iter(input.layout.slots().cloned());
        for position in states.iter().rev() {
            slots.pop();
            let bytes = input.estimate.bytes();
            let distinct = Distinct::new(slots.len(), Repeats::Nulled(*position), keeps_order, bytes);
            input = self.above(input, Operator::Distinct(distinct), slots.iter().cloned().collect());
        }
        input
    }

    pub(super) fn distinct(
        &mut self,
        rows: &Relation,
        keys: &[Expr],
        picks_by_order: bool,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let key = group_key(keys.iter().map(Slot::value).collect());
        let input = self.relation(rows, &layout.with([key.clone()]), required.in_order_if(picks_by_order))?;
        let keeps_order = required.keeps_order || rows.is_sorted();
        let (mut input, numbering) = self.numbered_before(input, layout.width(), keeps_order);
        let layout = layout.with(numbering.iter().map(|numbering| numbering.slot.clone()));
        if input.tasks.is_some() {
            let first_rows = Accumulators(layout.slots().map(|_| None).collect());
            let receivers = required.receivers(&[&input]);
            input = self.exchange(input, Routing::Aggregated(first_rows), receivers, Purpose::Distinct);
        }
        // The key may be a second copy of the row.
        let distinct = Distinct::new(
            input.layout.position(&key),
            Repeats::Dropped,
            keeps_order,
            2 * input.estimate.bytes(),
        );
        let mut node = self.above(input, Operator::Distinct(distinct), layout);
        node.estimate = node.estimate.thinned();
        Ok(self.merged(node, numbering))
    }
}
