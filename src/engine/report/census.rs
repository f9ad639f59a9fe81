//! Counts each key on both sides of a join, a partition at a time, in bounded memory.

use std::sync::Arc;

use super::counts::{Counts, Positions};
use super::suggest;
use super::summary::Summary;
use crate::engine::context::Context;
use crate::engine::keys;
use crate::engine::keys::shown;
use crate::engine::layout::Layout;
use crate::engine::partition::{Keyed, Partition, PartitionOutcome, Partitioner};
use crate::engine::pipeline::{self, Flow, Producer, Push};
use crate::engine::plan::{Demand, Execution, Node, Planner};
use crate::engine::spill;
use crate::model::Result;
use crate::model::join::Join;
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Relationship;

/// In the budget. No node has it.
const ID: usize = 0;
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

pub struct Census {
    join: Arc<Join>,
    sides: Sides<Node>,
    positions: Positions,
}

impl Census {
    pub fn new(plan: &Plan, JoinedRelations { sides, join }: &JoinedRelations, planner: &mut Planner) -> Result<Self> {
        let key = &join.key;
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
        let sides = Sides::try_from_fn(|side| planner.embedded(&sides[side], &layouts[side], plan.keep_order))?;
        Ok(Self {
            join: join.clone(),
            sides,
            positions,
        })
    }

    fn bytes_with(&self, row_overhead: usize) -> usize {
        Side::BOTH
            .iter()
            .map(|side| self.sides[*side].estimate().bytes_with(row_overhead))
            .sum()
    }

    pub fn progress(&self) -> u64 {
        self.sides.left.progress() + self.sides.right.progress()
    }

    pub fn demand(&self) -> Demand {
        let wanted = LEAST_WANTED_BYTES + PARTITIONED_COPIES * self.bytes_with(ROW_OVERHEAD);
        Demand::new(&[&self.sides.left, &self.sides.right], 0).with(ID, wanted)
    }

    pub fn run(&self, execution: Execution) -> Flow<Summary> {
        let cx = execution.context(ID);
        let producers = Sides::from_fn(|side| execution.producer(&self.sides[side]));
        if self.join.key.parts.is_empty() {
            let rows = Sides::try_from_fn(|side| count_rows(cx, &producers[side]))?;
            return Ok(Summary::without_key(&self.join, rows));
        }
        // The keys of a family must meet for the suggestions.
        let by = self.positions.family.unwrap_or(self.positions.key);
        let inputs = Sides::from_fn(|side| Keyed::new(&producers[side], by));
        let partitioner = Partitioner::new(cx, self.bytes_with(ROW_OVERHEAD));
        let partitions = partitioner.split(
            &inputs.into_array(),
            partitioner.count_for(self.bytes_with(KEY_BYTES)),
            true,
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
                counts.add(&self.join.key, side, &partition.spill().get(spilled)?, self.positions);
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
