//! Counts each key on both sides of a join, a partition at a time, in bounded memory.

use std::sync::Arc;

use super::counts::{Counts, Positions};
use super::suggest;
use super::summary::Summary;
use crate::engine::exec::context::Context;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::Layout;
use crate::engine::exec::pipeline::{self, Flow, Producer, Push};
use crate::engine::exec::spill;
use crate::engine::keys;
use crate::engine::keys::shown;
use crate::engine::operators::Summarize;
use crate::engine::operators::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::engine::plan::{KeyedRows, Node, Planner};
use crate::model::Result;
use crate::model::join::Join;
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Relationship;

/// The partitioned keys stay in memory while they take less than a quarter of it: see `Partitioner`.
const PARTITIONED_COPIES: usize = 4;
const LEAST_WANTED_BYTES: usize = 2 << 20;
/// What a distinct key takes while it is counted, at the most.
const KEY_BYTES: usize = 512;
/// A row's ordinal, and its part of a batch's bookkeeping.
const ROW_OVERHEAD: usize = 16;
/// Into how many parts a partition is split, of which it is known only that its keys do not fit.
const PARTS: usize = 16;
/// Keys that take so little are always counted together, whatever the memory.
const FEW_KEYS_BYTES: usize = 256 * KEY_BYTES;

pub struct KeyCounter {
    join: Arc<Join>,
    positions: Positions,
    inputs: Sides<Estimate>,
    /// Its rows come with ordinals, since it counts only a share of them.
    has_ordinals: bool,
}

impl KeyCounter {
    /// A tree that gives [summaries](Summary), which add up to the join's.
    pub fn tree(plan: &Plan, JoinedRelations { sides, join }: &JoinedRelations, planner: &mut Planner) -> Result<Node> {
        let key = join.key();
        let is_shown = !key.parts.is_empty() && !keys::is_integer(key);
        let suggests =
            plan.reports_on(join) && join.is_decided_by_keys() && key.parts.iter().any(|part| part.has_text());
        let shown = Sides::from_fn(|side| is_shown.then(|| shown::slot(key, side)));
        let families = Sides::from_fn(|side| suggests.then(|| suggest::family_slot(key, side)));
        let keys = Sides::from_fn(|side| keys::join_key(key, side));
        let layouts: Sides<Layout> = Sides::from_fn(|side| {
            [keys[side].clone()]
                .into_iter()
                .chain(shown[side].clone())
                .chain(families[side].clone())
                .collect()
        });
        let positions = Positions {
            key: layouts.left.position(&keys.left),
            shown: shown.left.map(|slot| layouts.left.position(&slot)),
            family: families.left.map(|slot| layouts.left.position(&slot)),
            ordinal: layouts.left.width(),
        };
        let mut sides = sides.clone();
        if !plan.reports_on(join) && join.min_match.is_none() && join.expect == Some(Relationship::ManyToOne) {
            // Nothing is asked of the left side.
            sides.left = Arc::new(Relation::Limit {
                rows: sides.left,
                count: 0,
            });
        }
        let rows = KeyedRows {
            relations: Sides::from_fn(|side| &*sides[side]),
            layouts,
            key: (!key.parts.is_empty()).then_some(positions.split_by()),
            keeps_order: plan.keep_order,
        };
        planner.summarized_by_key(rows, |inputs, has_ordinals| {
            let counter = Self {
                join: join.clone(),
                positions,
                inputs,
                has_ordinals,
            };
            let wanted_memory = LEAST_WANTED_BYTES + PARTITIONED_COPIES * counter.bytes_with(ROW_OVERHEAD);
            Summarize::new(wanted_memory, move |cx, rows| {
                let (left, right) = (rows[0], rows[1]);
                counter.run(cx, Sides { left, right })
            })
        })
    }

    fn bytes_with(&self, row_overhead: usize) -> usize {
        self.inputs.left.bytes_with(row_overhead) + self.inputs.right.bytes_with(row_overhead)
    }

    fn run(&self, cx: Context, producers: Sides<Producer>) -> Flow<Summary> {
        if self.join.key().parts.is_empty() {
            let rows = Sides::try_from_fn(|side| count_rows(cx, producers[side]))?;
            return Ok(Summary::without_key(&self.join, rows));
        }
        let inputs = Sides::from_fn(|side| Keyed::new(producers[side], self.positions.split_by()));
        let partitioner = Partitioner::new(cx, self.bytes_with(ROW_OVERHEAD));
        let partitions = partitioner.split(
            &inputs.into_array(),
            partitioner.count_for(self.bytes_with(KEY_BYTES)),
            !self.has_ordinals,
        )?;
        let mut summary = Summary::default();
        let add = |part| {
            summary.merge(part);
            Ok(())
        };
        partitioner.for_each(
            partitions,
            |partition, push| self.count(partitioner.worker(), partition, push),
            add,
        )?;
        Ok(summary)
    }

    fn count(&self, cx: Context, partition: &Partition, push: Push<Summary>) -> Flow<PartitionOutcome> {
        let has_whole_families = Some(partition.key(0)) == self.positions.family;
        let inputs = Sides {
            left: partition.input(0),
            right: partition.input(1),
        };
        let mut counts = Counts::default();
        // The right side's keys are mostly distinct, so this saves growing.
        counts.reserve(spill::total_rows(inputs.right).min(cx.memory / KEY_BYTES));
        for side in Side::BOTH {
            for spilled in inputs[side] {
                counts.add(self.join.key(), side, &partition.spill().get(spilled)?, self.positions);
                if counts.memory() <= cx.memory.max(FEW_KEYS_BYTES) || counts.tallies().len() == 1 {
                    continue;
                }
                if has_whole_families && suggest::is_mostly_one_family(&counts) {
                    // No split by family would help. The counts stay exact, and the suggestions are given up.
                    return Ok(PartitionOutcome::TooLarge {
                        parts: PARTS,
                        keys: Some(vec![self.positions.key; 2]),
                    });
                }
                if partition.can_be_split() {
                    return Ok(PartitionOutcome::TooLarge {
                        parts: PARTS,
                        keys: None,
                    });
                }
            }
        }
        let gains = if has_whole_families {
            suggest::Gains::of(&counts, &self.join, cx.control.stop())?
        } else {
            None
        };
        push(Summary::of(&counts, &self.join, gains))?;
        Ok(PartitionOutcome::Done)
    }
}

fn count_rows(cx: Context, producer: Producer) -> Flow<u64> {
    let mut count = 0;
    let add = |rows: usize| {
        count += rows as u64;
        Ok(())
    };
    pipeline::run(cx, producer, |batch, push| push(batch.rows()), add)?;
    Ok(count)
}
