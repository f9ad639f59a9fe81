//! Runs one join, by the strategy that suits the size of its inputs.

use std::sync::Arc;

use super::broadcast::Broadcast;
use super::keeping::Keeping;
use super::observed::Observed;
use super::partitioned;
use super::strategy::{self, Choice};
use super::table::BuildTable;
use super::wiring::{Condition, Wiring};
use crate::engine::context::Context;
use crate::engine::estimate::{Certainty, Estimate};
use crate::engine::kept::Kept;
use crate::engine::pipeline::{Consumer, Flow, Producer, Push};
use crate::engine::reservation::Reservation;
use crate::formats::batch::Batch;
use crate::model::Code;
use crate::model::job::JoinRun;
use crate::model::join::Join;
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;

pub struct JoinOperator {
    wiring: Arc<Wiring>,
    inputs: Sides<Estimate>,
    /// Whether its rows must come in the order of the left side, and then of the right.
    keeps_order: bool,
    keeping: Option<Keeping>,
}

impl JoinOperator {
    pub fn new(wiring: Wiring, inputs: Sides<Estimate>, keeps_order: bool) -> Self {
        Self {
            wiring: Arc::new(wiring),
            inputs,
            keeps_order,
            keeping: None,
        }
    }

    pub fn with_keeping(self, keeping: Option<Keeping>) -> Self {
        Self { keeping, ..self }
    }

    pub fn keeping(&self) -> Option<&Keeping> {
        self.keeping.as_ref()
    }

    /// Whether its index is made for its condition, or for the axis of an as-of join.
    pub fn searches(&self) -> bool {
        self.wiring.matcher().searches()
    }

    fn as_lookup(&self) -> Option<&Keeping> {
        let may_build_right = matches!(self.join().strategy, Strategy::Auto | Strategy::Broadcast);
        self.keeping().filter(|keeping| keeping.is_lookup && may_build_right)
    }

    pub fn join(&self) -> &Arc<Join> {
        self.wiring.join()
    }

    pub(super) fn condition(&self) -> Option<&Condition> {
        self.wiring.condition()
    }

    /// The same join, once it is known how many rows its inputs have.
    pub(super) fn for_rows(&self, rows: Sides<u64>) -> Self {
        let counted = |side: Side| Estimate {
            rows: rows[side] as f64,
            certainty: Certainty::AtMost,
            ..self.inputs[side]
        };
        Self {
            wiring: self.wiring.clone(),
            inputs: Sides::from_fn(counted),
            keeps_order: self.keeps_order,
            keeping: self.keeping.clone(),
        }
    }

    /// The pairs that it compares, where it has neither a key nor a bound to search by.
    pub fn pairs_tried(&self) -> Option<Sides<f64>> {
        let join = self.join();
        let tries_all = join.key.parts.is_empty() && join.condition.is_some() && !self.wiring.matcher().searches();
        tries_all.then(|| Sides::from_fn(|side| self.inputs[side].rows))
    }

    /// The memory with which it would surely not spill.
    pub fn wanted_memory(&self) -> usize {
        match self.as_lookup() {
            Some(_) => strategy::wanted_for_lookup(&self.wiring, &self.inputs),
            None => strategy::wanted_memory(&self.wiring, &self.inputs),
        }
    }

    /// How it starts out, given its memory.
    pub fn planned(&self, memory: usize) -> JoinRun {
        match self.as_lookup() {
            Some(_) => self.with_kept_index(),
            None => self.choose(memory).run,
        }
    }

    fn with_kept_index(&self) -> JoinRun {
        JoinRun {
            strategy: Strategy::Broadcast,
            reason: format!("the index of {} is kept", self.join().names.right),
        }
    }

    fn kept_table(&self, cx: Context, right: Producer) -> Flow<Option<Arc<Kept<BuildTable>>>> {
        if let Some(keeping) = self.as_lookup() {
            let bytes = strategy::held_bytes(&self.wiring, &self.inputs.right);
            let build = |cx: Context, memory: &mut Reservation| {
                Broadcast::new(cx, &self.wiring, Side::Right, false).build(right, memory)
            };
            // The estimate counts whole rows, of which a lookup may want little.
            return keeping.get_or_build(cx, bytes / 2, build);
        }
        Ok(self
            .keeping()
            .zip(cx.kept)
            .and_then(|(keeping, kept)| kept.get(&keeping.key)))
    }

    fn choose(&self, memory: usize) -> Choice {
        strategy::choose(&self.wiring, &self.inputs, memory, self.keeps_order)
    }

    pub fn run(&self, cx: Context, inputs: Sides<Producer>, observed: &Observed, consumer: Consumer) -> Flow {
        for side in Side::BOTH {
            observed.fanout.expect_rows(side, self.inputs[side].rows as u64);
        }
        let watched = |side: Side| {
            move |consumer: Consumer| {
                let note = |batch: Batch, push: Push| {
                    observed.note_rows(side, batch.rows());
                    push(batch)
                };
                inputs[side](&mut |pipeline| consumer(pipeline.then(&note)))
            }
        };
        let ran = self.run_strategy(
            cx,
            Sides {
                left: &watched(Side::Left),
                right: &watched(Side::Right),
            },
            observed,
            consumer,
        );
        if ran.is_err() {
            observed.note_cut_short();
        }
        ran
    }

    fn run_strategy(&self, cx: Context, inputs: Sides<Producer>, observed: &Observed, consumer: Consumer) -> Flow {
        let join = self.join();
        if let Some(table) = self.kept_table(cx, inputs.right)? {
            observed.note_run(self.with_kept_index());
            observed.note_rows(Side::Right, table.rows().rows());
            cx.control.advance(self.inputs.right.stored_bytes);
            return Broadcast::new(cx, &self.wiring, Side::Right, self.keeps_order).probe(
                &table,
                inputs.left,
                observed,
                consumer,
            );
        }
        let Choice { build_side, mut run } = self.choose(cx.memory);
        if let Some(side) = build_side {
            let broadcast = Broadcast::new(cx, &self.wiring, side, self.keeps_order);
            let mut memory = Reservation::new(broadcast.memory(), cx.spare);
            if let Some(table) = broadcast.build(inputs[side], &mut memory)? {
                observed.note_run(run);
                let table = match self.keeping().zip(cx.kept) {
                    Some((keeping, kept)) if side == Side::Right => kept.offer(&keeping.key, table, memory.used()),
                    _ => Arc::new(Kept::new(table, Vec::new())),
                };
                return broadcast.probe(&table, inputs[side.other()], observed, consumer);
            }
            drop(memory);
            let name = &join.names[side];
            let memory = bytesize::ByteSize(broadcast.memory() as u64);
            if join.strategy == Strategy::Broadcast {
                let detail = format!(
                    "{name} does not fit in the {memory} that broadcast has. Use auto or partitioned, or raise --memory-limit."
                );
                return Err(Code::OutOfMemory
                    .because(detail)
                    .at(format!("{}/strategy", join.pointer))
                    .into());
            }
            cx.control.expect(self.inputs[side].stored_bytes);
            run = JoinRun {
                strategy: Strategy::Partitioned,
                reason: format!("{name} turned out not to fit in {memory}"),
            };
        }
        observed.note_run(run);
        let sizes = Sides::from_fn(|side| strategy::held_bytes(&self.wiring, &self.inputs[side]));
        partitioned::run(cx, &self.wiring, inputs, sizes, self.keeps_order, observed, consumer)
    }
}
