//! Builds one whole side, and probes it with the other as that is read.

use std::ops::ControlFlow;

use super::assemble::{Numbering, Setting};
use super::delta::Delta;
use super::mapping::ColumnMapping;
use super::observed::Observed;
use super::probe::{Extent, Probe};
use super::table::{self, BuildTable};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Consumer, Flow, Pipeline, Producer, Push, Schedule};
use crate::engine::exec::reservation::Reservation;
use crate::engine::operators::Sort;
use crate::formats::batch::{Batch, Vector};
use crate::model::side::Side;

/// An array's offsets and a row's number have 31 bits.
const MAX_LENGTH: usize = i32::MAX as usize;

pub struct Broadcast<'a> {
    cx: Context<'a>,
    mapping: &'a ColumnMapping,
    side: Side,
    /// The output comes in the order of the right side, and must be put in that of the left.
    needs_sort: bool,
}

impl<'a> Broadcast<'a> {
    pub fn new(cx: Context<'a>, mapping: &'a ColumnMapping, side: Side, keeps_order: bool) -> Self {
        // A semi or anti join outputs a built left side at the end, in its own order.
        let needs_sort = side == Side::Left && keeps_order && !mapping.join().kind.only_filters();
        let memory = if needs_sort { cx.memory / 2 } else { cx.memory };
        Self {
            cx: Context { memory, ..cx },
            mapping,
            side,
            needs_sort,
        }
    }

    pub fn memory(&self) -> usize {
        self.cx.memory
    }

    /// Nothing where the side does not fit.
    pub fn build(&self, input: Producer, memory: &mut Reservation) -> Flow<Option<BuildTable>> {
        let layout = self.mapping.layout(self.side);
        let row_overhead = table::index_bytes_per_row(self.mapping);
        let mut batches = vec![layout.empty_batch()];
        let mut row_count = 0;
        let mut array_bytes = vec![0; layout.width()];
        let mut largest_array = 0;
        let keep = |batch: Batch| {
            for (bytes, vector) in array_bytes.iter_mut().zip(batch.vectors()) {
                if let Vector::Array(array) = vector {
                    *bytes += array.get_buffer_memory_size();
                }
            }
            // The batches are put together one array at a time, so there must be room for a copy of the largest.
            let now_largest = array_bytes.iter().copied().max().unwrap_or(0);
            let fits = memory.try_grow(batch.memory() + batch.rows() * row_overhead + now_largest - largest_array);
            largest_array = now_largest;
            row_count += batch.rows();
            batches.push(batch);
            let may_go_on = fits && largest_array.max(row_count) < MAX_LENGTH;
            Ok(if may_go_on {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        };
        if pipeline::run_while(self.cx, input, |batch, push| push(batch.compact()?), keep)?.is_break() {
            return Ok(None);
        }
        let table = BuildTable::new(self.mapping, self.side, Batch::concat(batches)?, self.cx.threads)?;
        Ok(Some(table))
    }

    pub fn probe(
        &self,
        table: &BuildTable,
        delta: Option<&Delta>,
        input: Producer,
        observed: &Observed,
        consumer: Consumer,
    ) -> Flow {
        let numbering = if self.needs_sort {
            Numbering::ByBuildRow
        } else {
            Numbering::None
        };
        let probe = Probe::new(Setting {
            mapping: self.mapping,
            table,
            delta,
            numbering,
            observed,
            control: self.cx.control,
        });
        let step = |batch: Batch, push: Push| probe.join_batch(&batch, Extent::Whole, push);
        let joined: Producer = &|consumer| {
            input(&mut |pipeline| {
                let pipeline = if self.mapping.join().is_pairing() {
                    pipeline.serial()
                } else {
                    pipeline
                };
                consumer(pipeline.then(&step))
            })?;
            let finish = |start, push: Push| probe.finish_build_rows(start, push);
            consumer(Pipeline::new(probe.build_morsels().map(Ok), Schedule::Ordered, &finish))
        };
        if self.needs_sort {
            Sort::new(self.mapping.output_ordinal(), None).run(self.cx, joined, consumer)
        } else {
            joined(consumer)
        }
    }
}
