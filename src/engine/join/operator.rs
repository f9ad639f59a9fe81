//! Runs one join, by the strategy that suits the size of its inputs.

use std::sync::Arc;

use super::observed::Observed;
use super::strategy::{self, Choice};
use super::wiring::{Condition, Wiring};
use super::{broadcast, partitioned};
use crate::engine::context::Context;
use crate::engine::estimate::{Certainty, Estimate};
use crate::engine::pipeline::{Consumer, Flow, Producer, Push};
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
}

impl JoinOperator {
    pub fn new(wiring: Wiring, inputs: Sides<Estimate>, keeps_order: bool) -> Self {
        Self {
            wiring: Arc::new(wiring),
            inputs,
            keeps_order,
        }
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
        strategy::wanted_memory(&self.wiring, &self.inputs)
    }

    /// How it starts out, given its memory.
    pub fn planned(&self, memory: usize) -> JoinRun {
        self.choose(memory).run
    }

    fn choose(&self, memory: usize) -> Choice {
        strategy::choose(&self.wiring, &self.inputs, memory, self.keeps_order)
    }

    pub fn run(&self, cx: Context, inputs: Sides<Producer>, observed: &Observed, consumer: Consumer) -> Flow {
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
        let Choice { build_side, mut run } = self.choose(cx.memory);
        if let Some(side) = build_side {
            let broadcast = broadcast::Broadcast::new(cx, &self.wiring, side, self.keeps_order);
            if let Some(table) = broadcast.build(inputs[side])? {
                observed.note_run(run);
                return broadcast.probe(&table, inputs[side.other()], observed, consumer);
            }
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
