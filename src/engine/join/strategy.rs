//! Picks a join's strategy, and says how much memory it would like.

use bytesize::ByteSize;

use super::mapping::ColumnMapping;
use super::table;
use crate::engine::exec::estimate::{Certainty, Estimate};
use crate::model::job::JoinRun;
use crate::model::join::Join;
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;

/// An expression can make keys far larger than their columns, and with a small table it costs little to allow for
/// that. This is the least and the most that is added.
const SLACK_BYTES: (usize, usize) = (1 << 20, 16 << 20);
/// Partitioned rows stay in memory only while they take less than a quarter: see `Partitioner`.
const PARTITIONED_COPIES: usize = 4;
/// Building the left side means sorting the output. That pays where the right side is so many times as large.
const SORT_PAYS_FROM: usize = 16;

pub struct Choice {
    /// The side to build whole. None for a partitioned join.
    pub build_side: Option<Side>,
    pub run: JoinRun,
}

/// What an input would take as a build side.
pub fn held_bytes(mapping: &ColumnMapping, input: &Estimate) -> usize {
    input.bytes_with(table::index_bytes_per_row(mapping))
}

pub fn wanted_memory(mapping: &ColumnMapping, inputs: &Sides<Estimate>) -> usize {
    let Sides { left, right } = Sides::from_fn(|side| held_bytes(mapping, &inputs[side]));
    let slack = (SLACK_BYTES.0 + 8 * right).min(SLACK_BYTES.1);
    match mapping.join().strategy {
        // The batches of a build side are put together one vector at a time, which takes up to a quarter more.
        Strategy::Auto | Strategy::Broadcast => slack + right + right / 4,
        Strategy::Partitioned | Strategy::SortMerge => slack + PARTITIONED_COPIES * (left + right),
    }
}

/// A lookup's index has memory of its own. Where there is none for it, the left side is built.
pub fn wanted_for_lookup(mapping: &ColumnMapping, inputs: &Sides<Estimate>) -> usize {
    SLACK_BYTES.0 + PARTITIONED_COPIES * held_bytes(mapping, &inputs.left)
}

/// Whether the same rows match if the left side is built and the right one probes.
fn is_symmetric(join: &Join) -> bool {
    !join.picks_one() && join.condition().is_none()
}

pub fn choose(mapping: &ColumnMapping, inputs: &Sides<Estimate>, memory: usize, keeps_order: bool) -> Choice {
    let join = mapping.join();
    let sizes = Sides::from_fn(|side| held_bytes(mapping, &inputs[side]));
    // The left side gets half the memory, and the sort of the output the other half.
    let left_is_small =
        inputs.left.certainty != Certainty::Guess && sizes.left < sizes.right / 2 && sizes.left <= memory / 2;
    let needs_sort = keeps_order && !join.kind.only_filters();
    let left_pays = !needs_sort || sizes.right > memory || sizes.left < sizes.right / SORT_PAYS_FROM;
    // These sizes allow for every row that a filter or a join may drop, which the optimizer has estimated.
    let is_chosen = |side: Side| join.build_side == Some(side);
    let is_exact = |side: Side| inputs[side].certainty == Certainty::Exact;
    let right_is_chosen = is_chosen(Side::Right) && !is_exact(Side::Right);
    // Only right rows can be searched by a condition.
    let left_is_chosen =
        is_chosen(Side::Left) && (!is_exact(Side::Left) || sizes.left <= memory / 2) && !mapping.matcher().searches();
    let side = if left_is_chosen || is_symmetric(join) && left_is_small && left_pays && !right_is_chosen {
        Side::Left
    } else {
        Side::Right
    };
    // A filter or a narrow select may well make it fit, and a wrong guess costs only one short read.
    let may_fit = sizes[side] <= 2 * memory || !is_exact(side);
    let size = format!("{} is {}", join.names[side], ByteSize(inputs[side].stored_bytes));
    let (strategy, reason) = match join.strategy {
        Strategy::Auto if may_fit => (Strategy::Broadcast, size),
        Strategy::Auto => (
            Strategy::Partitioned,
            format!("{size}, too large to hold in {}", ByteSize(memory as u64)),
        ),
        asked => (asked, format!("the job asked for it; {size}")),
    };
    Choice {
        build_side: (strategy == Strategy::Broadcast).then_some(side),
        run: JoinRun { strategy, reason },
    }
}
