//! Runs one join, by the strategy that suits the size of its inputs.

use std::sync::Arc;

use super::broadcast::Broadcast;
use super::caching::{CachedTable, IndexCaching};
use super::mapping::ColumnMapping;
use super::match_counts;
use super::observed::Observed;
use super::partitioned;
use super::runtime_filters::{FilterSource, with_filters};
use super::strategy::{self, Choice};
use crate::engine::exec::context::Context;
use crate::engine::exec::estimate::{Certainty, Estimate};
use crate::engine::exec::index_cache::Cached;
use crate::engine::exec::pipeline::{Consumer, Flow, Producer, ProducerFrom, Push};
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

    fn cached_table(&self, cx: Context, right: Producer, right_from: ProducerFrom) -> Flow<Option<CachedTable>> {
        let cached = self.caching().zip(cx.index_cache);
        if let Some(table) = cached.and_then(|(caching, cache)| cache.get(&caching.key)) {
            return Ok(Some((table, None)));
        }
        let Some(caching) = self.as_lookup() else {
            return Ok(None);
        };
        let build = |rows: Producer, cx: Context, memory: &mut Reservation| {
            Broadcast::new(cx, &self.mapping, Side::Right, false).build(rows, memory)
        };
        let build_from = |first_row: u64, cx: Context, memory: &mut Reservation| {
            let rows: Producer = &|consumer| right_from(first_row, consumer);
            build(rows, cx, memory)
        };
        let counts_matches = match_counts::position(self.mapping.layout(Side::Right)).is_some();
        // A join that outputs every right row takes as long as a build anyway.
        if !counts_matches
            && !self.join().outputs_alone(Side::Right, false)
            && let Some(updated) = caching.updated(cx, build_from)?
        {
            return Ok(Some(updated));
        }
        cx.control.check_unbounded()?;
        // The estimate counts whole rows, of which a lookup may want little.
        let bytes = strategy::held_bytes(&self.mapping, &self.inputs.right) / 2;
        let table = caching.get_or_build(cx, bytes, |cx, memory| build(right, cx, memory))?;
        Ok(table.map(|table| (table, None)))
    }

    /// Whether a probe takes no longer than its rows and pairs do, however many rows the right side has.
    fn probes_briefly(&self, (table, update): &CachedTable) -> bool {
        let join = self.join();
        // A delta's search goes through all rows that have a key.
        let has_single_matches =
            (update.iter()).all(|update| table.has_single_matches() && update.delta.added().has_single_matches());
        has_single_matches
            && !join.is_pairing()
            && !join.outputs_alone(Side::Right, false)
            && !self.mapping.matcher().searches()
    }

    fn choose(&self, memory: usize) -> Choice {
        strategy::choose(&self.mapping, &self.inputs, memory, self.keeps_order)
    }

    /// `right_from` is asked only of a right side that is one stored table.
    pub fn run(
        &self,
        cx: Context,
        inputs: Sides<Producer>,
        right_from: ProducerFrom,
        observed: &Observed,
        consumer: Consumer,
    ) -> Flow {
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
            right_from,
            observed,
            consumer,
        );
        if ran.is_err() {
            observed.note_cut_short();
        }
        ran
    }

    fn run_strategy(
        &self,
        cx: Context,
        inputs: Sides<Producer>,
        right_from: ProducerFrom,
        observed: &Observed,
        consumer: Consumer,
    ) -> Flow {
        let join = self.join();
        if let Some(cached) = self.cached_table(cx, inputs.right, right_from)? {
            if !self.probes_briefly(&cached) {
                cx.control.check_unbounded()?;
            }
            let (table, update) = cached;
            let delta = update.as_ref().map(|update| &update.delta);
            observed.note_run(self.with_cached_index());
            observed.note_rows(
                Side::Right,
                delta.map_or(table.rows().rows(), |delta| delta.has_rows().into()),
            );
            cx.control.advance(self.inputs.right.stored_bytes);
            let broadcast = Broadcast::new(cx, &self.mapping, Side::Right, self.keeps_order);
            let mut memory = Reservation::new(cx.memory, cx.spare);
            // The keys of an outdated table would drop rows that match.
            let sources = if delta.is_some() {
                &[][..]
            } else {
                &self.filter_sources.right[..]
            };
            return with_filters(sources, &table, &mut memory, || {
                broadcast.probe(&table, delta, inputs.left, observed, consumer)
            });
        }
        cx.control.check_unbounded()?;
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
                    broadcast.probe(&table, None, inputs[side.other()], observed, consumer)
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
