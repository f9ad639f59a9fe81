//! Splits both sides by key, and joins each partition on one thread. Where one key makes a partition too large, its
//! right rows are built a slice at a time, and its left rows meet every slice.

use arrow::buffer::BooleanBuffer;

use super::assemble::{Numbering, Setting};
use super::mapping::ColumnMapping;
use super::matcher::Rank;
use super::observed::Observed;
use super::probe::{Extent, Probe};
use super::table::{self, BuildTable};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Producer, Push};
use crate::engine::exec::spill::{self, Spill, Spilled};
use crate::engine::operators::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::model::side::{Side, Sides};
use crate::model::spec::Multiple;

/// The positions of the sides among a partition's inputs.
const LEFT: usize = 0;
const RIGHT: usize = 1;
/// Splitting reads both sides, writes them, and reads them again.
const PASSES_OF_A_SPLIT: usize = 3;

/// How good a left row's best match is, and the slice that holds it.
type Best = Option<(Rank, usize)>;

/// `sizes` is what each side would take as a build side.
pub fn run(
    cx: Context,
    mapping: &ColumnMapping,
    inputs: Sides<Producer>,
    sizes: Sides<usize>,
    keeps_order: bool,
    observed: &Observed,
    consumer: Consumer,
) -> Flow {
    let partitioner = Partitioner::new(cx, sizes.left + sizes.right);
    let count = if mapping.join().key().parts.is_empty() {
        1
    } else {
        partitioner.count_for(sizes.right)
    };
    let keyed = Sides::from_fn(|side| Keyed::new(inputs[side], mapping.key(side)));
    let partitions = partitioner.split(&keyed.into_array(), count, keeps_order)?;
    let numbering = if keeps_order {
        Numbering::ByOrdinals
    } else {
        Numbering::None
    };
    let worker = Worker {
        cx: partitioner.worker(),
        mapping,
        numbering,
        observed,
    };
    let ordinal = keeps_order.then(|| mapping.output_ordinal());
    partitioner.produce(
        partitions,
        ordinal,
        &|partition, push| worker.join(partition, push),
        consumer,
    )
}

struct Worker<'a> {
    cx: Context<'a>,
    mapping: &'a ColumnMapping,
    numbering: Numbering,
    observed: &'a Observed,
}

impl Worker<'_> {
    /// Builds some right rows, and gives `work` a probe of them.
    fn with_probe<T>(&self, spill: &Spill, right: &[Spilled], work: impl FnOnce(&Probe) -> Flow<T>) -> Flow<T> {
        let Self {
            cx,
            mapping,
            numbering,
            observed,
        } = *self;
        let rows = if right.is_empty() {
            mapping.layout(Side::Right).empty_batch()
        } else {
            spill.get_together(right)?
        };
        let table = BuildTable::new(mapping, Side::Right, rows, cx.threads)?;
        work(&Probe::new(Setting {
            mapping,
            table: &table,
            delta: None,
            numbering,
            observed,
            control: cx.control,
        }))
    }

    fn join(&self, partition: &Partition, push: Push) -> Flow<PartitionOutcome> {
        let spill = partition.spill();
        let left = partition.input(LEFT);
        let right = partition.input(RIGHT);
        let mut slices = spill::slices(right, self.cx.memory, table::index_bytes_per_row(self.mapping));
        if slices.len() <= 1 {
            self.with_probe(spill, right, |probe| {
                for batches in spill::slices(left, BATCH_BYTES, 0) {
                    probe.join_batch(&spill.get_together(batches)?, Extent::Whole, push)?;
                }
                probe
                    .build_morsels()
                    .try_for_each(|start| probe.finish_build_rows(start, push))
            })?;
            return Ok(PartitionOutcome::Done);
        }
        let join = self.mapping.join();
        let left_bytes = spill::total_bytes(left);
        let split_is_cheaper = PASSES_OF_A_SPLIT * (left_bytes + spill::total_bytes(right)) < slices.len() * left_bytes;
        if split_is_cheaper
            && partition.can_be_split()
            && !join.key().parts.is_empty()
            && !partition.has_one_hot_key(RIGHT)
        {
            // Twice as many as needed, since they are never quite even.
            return Ok(PartitionOutcome::TooLarge {
                parts: 2 * slices.len(),
                keys: None,
            });
        }
        if join.multiple() == Multiple::Last {
            slices.reverse();
        }
        // A rank is kept for each left row, so only so many are taken at a time. Where the right rows without a match
        // are wanted, all left rows must meet a slice at once.
        if self.mapping.matcher().ranks() && !join.outputs_alone(Side::Right, false) {
            for left in spill::slices(left, self.cx.memory, size_of::<Best>()) {
                self.join_in_slices(spill, left, &slices, push)?;
            }
        } else {
            self.join_in_slices(spill, left, &slices, push)?;
        }
        Ok(PartitionOutcome::Done)
    }

    fn join_in_slices(&self, spill: &Spill, left: &[Spilled], slices: &[&[Spilled]], push: Push) -> Flow {
        let batches = spill::slices(left, BATCH_BYTES, 0);
        let best = self
            .mapping
            .matcher()
            .ranks()
            .then(|| self.best_slices(spill, &batches, slices))
            .transpose()?;
        // One bit for each left row.
        let mut has_match: Vec<_> = match &best {
            Some(best) => best
                .iter()
                .map(|best| best.iter().map(Option::is_some).collect())
                .collect(),
            None => batches
                .iter()
                .map(|batch| BooleanBuffer::new_unset(spill::total_rows(batch)))
                .collect(),
        };
        for (slice, right) in slices.iter().enumerate() {
            self.with_probe(spill, right, |probe| {
                for (position, batch) in batches.iter().enumerate() {
                    let mut is_done: Vec<_> = match &best {
                        // A row meets only the slice that has its best match.
                        Some(best) => best[position]
                            .iter()
                            .map(|best| best.is_none_or(|(_, own)| own != slice))
                            .collect(),
                        None => has_match[position].iter().collect(),
                    };
                    probe.join_batch(&spill.get_together(batch)?, Extent::Slice(&mut is_done), push)?;
                    if best.is_none() {
                        has_match[position] = is_done.into();
                    }
                }
                probe
                    .build_morsels()
                    .try_for_each(|start| probe.finish_build_rows(start, push))
            })?;
        }
        self.with_probe(spill, &[], |probe| {
            for (batch, has_match) in batches.iter().zip(&has_match) {
                probe.finish_batch(&spill.get_together(batch)?, has_match.iter(), push)?;
            }
            Ok(())
        })
    }

    /// For each row of each left batch, the slice that holds its best match. Of equals, the later wins.
    fn best_slices(&self, spill: &Spill, batches: &[&[Spilled]], slices: &[&[Spilled]]) -> Flow<Vec<Vec<Best>>> {
        let mut best: Vec<_> = batches
            .iter()
            .map(|batch| vec![Best::None; spill::total_rows(batch)])
            .collect();
        for (slice, right) in slices.iter().enumerate() {
            self.with_probe(spill, right, |probe| {
                for (batch, best) in batches.iter().zip(&mut best) {
                    for (best, rank) in best.iter_mut().zip(probe.ranks(&spill.get_together(batch)?)?) {
                        if let Some(rank) = rank.filter(|rank| best.is_none_or(|(so_far, _)| *rank <= so_far)) {
                            *best = Some((rank, slice));
                        }
                    }
                }
                Ok(())
            })?;
        }
        Ok(best)
    }
}
