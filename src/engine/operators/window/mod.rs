//! Window functions, over partitions of any size.
//!
//! The rows are sorted by partition and order, and put aside in blocks. Each block is then a morsel, which reads from
//! the others what its frames need. So all threads share one large partition as they share many small ones. Where the
//! input's order is kept, only the arguments are sorted, and the results are sorted back.

mod aggregate;
mod frames;
mod function;
mod gather;
mod segment_tree;
mod sorted_rows;
mod top_rows;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use parking_lot::Mutex;

pub use self::aggregate::Partial;
use self::frames::Frames;
pub use self::function::{Function, Kind};
use self::sorted_rows::SortedRows;
use self::top_rows::TopRows;
use super::project::row_too_large;
use super::sort::Sort;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Consumer, Flow, Pipeline, Producer, Push, Schedule};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::formats::arrays;
use crate::formats::batch::Batch;
use crate::model::window::RankLimit;
use crate::model::{Result, limits};

/// A sort has half of the memory. One part in so many goes to each of: the carried vectors, the sorted rows, and first
/// the top rows and then the totals of blocks.
const PARTS: usize = 6;

/// It hands on the first vectors of its input, and then one for each function.
pub struct Window {
    /// The count of those first vectors.
    pub carried: usize,
    /// The positions of the vectors that the functions read. They know each by its position in this list.
    pub arguments: Vec<usize>,
    /// The position of the window key.
    pub key: usize,
    pub functions: Vec<Function>,
    /// Whether the keys may differ.
    pub sorts: bool,
    pub keeps_order: bool,
    pub limit: Option<RankLimit>,
}

/// The ordinal of a batch's first row, and its carried vectors. The other rows have the ordinals after that.
type Carried = (i64, Spilled);

fn for_sort(cx: Context) -> Context {
    Context {
        memory: cx.memory / 2,
        ..cx
    }
}

impl Window {
    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        if !(self.sorts && self.keeps_order) {
            let sorted = self.sorted_rows(cx, input, &|batch, _| {
                Ok(batch.select(&Vec::from_iter(self.own_positions().chain(0..self.carried))))
            })?;
            return self.evaluate(cx, &sorted, consumer);
        }
        let spill = Spill::new(cx, cx.memory / PARTS);
        let carried = Mutex::new(Vec::<Carried>::new());
        let sorted = self.sorted_rows(cx, input, &|batch, first_ordinal| {
            let spilled = spill.put(batch.select(&Vec::from_iter(0..self.carried)))?;
            carried.lock().push((first_ordinal, spilled));
            let ordinals = Int64Array::from_iter_values(first_ordinal..first_ordinal + batch.rows() as i64);
            Ok(batch
                .select(&Vec::from_iter(self.own_positions()))
                .with(Arc::new(ordinals)))
        })?;
        let mut carried = carried.into_inner();
        carried.sort_unstable_by_key(|(first_ordinal, _)| *first_ordinal);
        let results: Producer = &|consumer| self.evaluate(cx, &sorted, consumer);
        let rejoin = |results: Batch, push: Push| with_carried(&results, &carried, &spill, push);
        let by_ordinal = Sort::new(0, None).keeping_key();
        by_ordinal.run(for_sort(cx), results, &mut |pipeline| consumer(pipeline.then(&rejoin)))
    }

    fn own_positions(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().copied().chain([self.key])
    }

    /// `narrow` gets each batch with an ordinal for its first row, after which there is room for those of its others. It
    /// gives the arguments, the key, and the vectors that go before the results.
    fn sorted_rows<'a>(
        &self,
        cx: Context<'a>,
        input: Producer,
        narrow: &(dyn Fn(Batch, i64) -> Result<Batch> + Sync),
    ) -> Flow<SortedRows<'a>> {
        let top_rows = (self.limit).map(|limit| TopRows::new(limit, cx.threads, cx.memory / PARTS));
        let prepare = |mut batch: Batch, push: Push| -> Flow {
            let last = batch.vectors().len() - 1;
            let ordinals = batch.array(last).as_primitive::<Int64Type>().values().clone();
            if let Some(top_rows) = &top_rows {
                let kept = top_rows.kept_rows(batch.array(self.key).as_binary::<i32>(), &ordinals);
                if kept.len() < batch.rows() {
                    batch = batch.take(&kept)?;
                }
            }
            if batch.rows() == 0 {
                return Ok(());
            }
            push(narrow(batch, ordinals[0])?)
        };
        let morsels = AtomicI64::new(0);
        let prepared: Producer =
            &|consumer| input(&mut |pipeline| consumer(pipeline.numbered(&morsels).then(&prepare)));
        let key = self.arguments.len();
        let sort = Sort::new(key, None).keeping_key();
        let sorted: Producer = &|consumer| sort.run(for_sort(cx), prepared, consumer);
        SortedRows::collect(cx, if self.sorts { sorted } else { prepared }, key, cx.memory / PARTS)
    }

    fn evaluate(&self, cx: Context, sorted: &SortedRows, consumer: Consumer) -> Flow {
        let mut room = cx.memory / PARTS;
        let totals = (self.functions.iter()).map(|function| function.block_totals(cx, sorted, &mut room));
        let totals = totals.collect::<Result<Vec<_>>>()?;
        let evaluate_block = |block: usize, push: Push| -> Flow {
            let with_results = |rows: &Batch, start: usize| -> Result<Batch> {
                let first = sorted.rows_of(block).start + start;
                let frames = Frames::new(sorted, first..first + rows.rows())?;
                let (mut batch, mut bytes) = (rows.clone(), 0);
                for (function, totals) in self.functions.iter().zip(&totals) {
                    let values = function.evaluate(sorted, &frames, totals)?;
                    bytes += arrays::bytes(&values, 0..values.len());
                    if bytes > limits::RECORD_BYTES + arrays::OFFSET_BYTES * self.functions.len() {
                        return Err(row_too_large());
                    }
                    batch = batch.with(values);
                }
                Ok(batch)
            };
            pipeline::in_halves(&sorted.carried(block)?, &with_results, push)
        };
        consumer(Pipeline::new(
            (0..sorted.blocks()).map(Ok),
            Schedule::Ordered,
            &evaluate_block,
        ))
    }
}

/// Puts the carried vectors in the place of the ordinals, by which `results` are sorted and of which they lack none.
fn with_carried(results: &Batch, carried: &[Carried], spill: &Spill, push: Push) -> Flow {
    let ordinals = results.array(0).as_primitive::<Int64Type>();
    let mut start = 0;
    while start < results.rows() {
        let ordinal = ordinals.value(start);
        let (first_ordinal, spilled) = &carried[carried.partition_point(|(first, _)| *first <= ordinal) - 1];
        let offset = (ordinal - first_ordinal) as usize;
        let rows = (spilled.rows() - offset).min(results.rows() - start);
        let own = results.vectors()[1..]
            .iter()
            .map(|vector| vector.array().slice(start, rows));
        push(own.fold(spill.get(spilled)?.slice(offset, rows), Batch::with))?;
        start += rows;
    }
    Ok(())
}
