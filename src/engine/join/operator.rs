//! Runs one join, by the strategy that suits the size of its inputs.

use std::sync::Arc;

use super::broadcast::Broadcast;
use super::caching::IndexCaching;
use super::mapping::ColumnMapping;
use super::observed::Observed;
use super::partitioned;
use super::runtime_filters::{FilterSource, with_filters};
use super::strategy::{self, Choice};
use super::table::BuildTable;
use crate::engine::exec::context::Context;
use crate::engine::exec::estimate::{Certainty, Estimate};
use crate::engine::exec::index_cache::Cached;
use crate::engine::exec::pipeline::{Consumer, Flow, Producer, Push};
use crate::engine::exec::reservation::Reservation;
use crate::formats::batch::Batch;
use crate::model::Code;
use crate::model::job::JoinRun;
use crate::model::join::Join;
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;

pub struct JoinOperator {
    mapping: Arc<ColumnMapping>,
    inputs: Sides<Estimate>,
    /// Whether its rows must come in the order of the left side, and then of the right.
    keeps_order: bool,
    caching: Option<IndexCaching>,
    /// By the side that is built.
    filter_sources: Sides<Vec<FilterSource>>,
}

impl JoinOperator {
    pub fn new(
        mapping: ColumnMapping,
        inputs: Sides<Estimate>,
        keeps_order: bool,
        caching: Option<IndexCaching>,
    ) -> Self {
        Self {
            mapping: Arc::new(mapping),
            inputs,
            keeps_order,
            caching,
            filter_sources: Sides::default(),
        }
    }

    /// The position of its key among the vectors of one side.
    pub fn key(&self, side: Side) -> usize {
        self.mapping.key(side)
    }

    pub fn add_filter_source(&mut self, built: Side, source: FilterSource) {
        self.filter_sources[built].push(source);
    }

    pub fn caching(&self) -> Option<&IndexCaching> {
        self.caching.as_ref()
    }

    fn as_lookup(&self) -> Option<&IndexCaching> {
        let may_build_right = matches!(self.join().strategy, Strategy::Auto | Strategy::Broadcast);
        self.caching().filter(|caching| caching.is_lookup && may_build_right)
    }

    pub fn join(&self) -> &Arc<Join> {
        self.mapping.join()
    }

    /// The same join, once it is known how many rows its inputs have.
    pub fn for_rows(&self, rows: Sides<u64>) -> Self {
        let counted = |side: Side| Estimate {
            rows: rows[side] as f64,
            certainty: Certainty::AtMost,
            ..self.inputs[side]
        };
        Self {
            mapping: self.mapping.clone(),
            inputs: Sides::from_fn(counted),
            keeps_order: self.keeps_order,
            caching: self.caching.clone(),
            filter_sources: Sides::default(),
        }
    }

    /// The pairs that it compares, where it has neither a key nor a bound to search by.
    pub fn pairs_tried(&self) -> Option<Sides<f64>> {
        let join = self.join();
        let tries_all = join.key().parts.is_empty() && join.condition().is_some() && !self.mapping.matcher().searches();
        tries_all.then(|| Sides::from_fn(|side| self.inputs[side].rows))
    }

    /// The memory with which it would surely not spill.
    pub fn wanted_memory(&self) -> usize {
        match self.as_lookup() {
            Some(_) => strategy::wanted_for_lookup(&self.mapping, &self.inputs),
            None => strategy::wanted_memory(&self.mapping, &self.inputs),
        }
    }

    /// How it starts out, given its memory.
    pub fn planned(&self, memory: usize) -> JoinRun {
        match self.as_lookup() {
            Some(_) => self.with_cached_index(),
            None => self.choose(memory).run,
        }
    }

    fn with_cached_index(&self) -> JoinRun {
        JoinRun {
            strategy: Strategy::Broadcast,
            reason: format!("the index of {} is kept", self.join().names.right),
        }
    }

    fn cached_table(&self, cx: Context, right: Producer) -> Flow<Option<Arc<Cached<BuildTable>>>> {
        if let Some(caching) = self.as_lookup() {
            let bytes = strategy::held_bytes(&self.mapping, &self.inputs.right);
            let build = |cx: Context, memory: &mut Reservation| {
                Broadcast::new(cx, &self.mapping, Side::Right, false).build(right, memory)
            };
            // The estimate counts whole rows, of which a lookup may want little.
            return caching.get_or_build(cx, bytes / 2, build);
        }
        Ok(self
            .caching()
            .zip(cx.index_cache)
            .and_then(|(caching, cache)| cache.get(&caching.key)))
    }

    fn choose(&self, memory: usize) -> Choice {
        strategy::choose(&self.mapping, &self.inputs, memory, self.keeps_order)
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
        if let Some(table) = self.cached_table(cx, inputs.right)? {
            observed.note_run(self.with_cached_index());
            observed.note_rows(Side::Right, table.rows().rows());
            cx.control.advance(self.inputs.right.stored_bytes);
            let broadcast = Broadcast::new(cx, &self.mapping, Side::Right, self.keeps_order);
            let mut memory = Reservation::new(cx.memory, cx.spare);
            return with_filters(&self.filter_sources.right, &table, &mut memory, || {
                broadcast.probe(&table, inputs.left, observed, consumer)
            });
        }
        let Choice { build_side, mut run } = self.choose(cx.memory);
        if let Some(side) = build_side {
            let broadcast = Broadcast::new(cx, &self.mapping, side, self.keeps_order);
            let mut memory = Reservation::new(broadcast.memory(), cx.spare);
            if let Some(table) = broadcast.build(inputs[side], &mut memory)? {
                observed.note_run(run);
                let table = match self.caching().zip(cx.index_cache) {
                    Some((caching, cache)) if side == Side::Right => cache.offer(&caching.key, table, memory.used()),
                    _ => Arc::new(Cached::new(table, Vec::new())),
                };
                return with_filters(&self.filter_sources[side], &table, &mut memory, || {
                    broadcast.probe(&table, inputs[side.other()], observed, consumer)
                });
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
        let sizes = Sides::from_fn(|side| strategy::held_bytes(&self.mapping, &self.inputs[side]));
        partitioned::run(cx, &self.mapping, inputs, sizes, self.keeps_order, observed, consumer)
    }
}
