//! Picks each join's strategy, and says how much memory it would like, from the sizes in the catalog.

use bytesize::ByteSize;

use super::recipe::{LEFT, RIGHT, Recipe};
use crate::model::job::JoinRun;
use crate::model::plan::{Compare, Input, Join, Plan};
use crate::model::spec::Strategy;

/// What finding a held row takes, beside the row itself.
pub fn index_bytes(join: &Join) -> usize {
    let searched = join.condition.is_some() || join.asof.is_some();
    32 + if searched { 96 } else { 0 } + if join.strategy == Strategy::SortMerge { 24 } else { 0 }
}

/// What an input would take in memory, were all of it held for this join.
fn held_bytes(input: &Input, join: &Join) -> usize {
    let (bytes, rows) = (input.table.bytes() as usize, input.table.rows() as usize);
    let key = |compare| if compare == Compare::Integer { 16 } else { 48 };
    bytes + bytes / 8 + rows * (index_bytes(join) + 12 + join.keys.iter().map(|k| key(k.compare)).sum::<usize>())
}

fn sizes(plan: &Plan, n: usize) -> [usize; 2] {
    let join = &plan.joins[n];
    [plan.inputs[..=n].iter().map(|input| held_bytes(input, join)).sum(), held_bytes(&plan.inputs[n + 1], join)]
}

/// The memory with which join `n` would surely not spill.
pub fn wanted(plan: &Plan, n: usize) -> usize {
    let [left, right] = sizes(plan, n);
    // An expression can make keys far larger than their columns, and a small table costs little to be generous with.
    let slack = (right * 8 + (1 << 20)).min(16 << 20);
    slack
        + if matches!(plan.joins[n].strategy, Strategy::Auto | Strategy::Broadcast) {
            right * 5 / 4
        } else {
            (left + right) * 4
        }
}

pub struct Choice {
    /// The side to hold in memory, if any.
    pub held: Option<usize>,
    pub run: JoinRun,
    /// What each side is expected to take in memory.
    pub sizes: [usize; 2],
}

/// Both sides are divided among `tasks`.
pub fn choose(plan: &Plan, n: usize, tasks: usize, memory: usize, ordered: bool) -> Choice {
    let (join, sizes, input) =
        (&plan.joins[n], sizes(plan, n).map(|size| size / tasks), |side: usize| &plan.inputs[n + side]);
    // Only the size of the first join's left side is known.
    let can_flip = n == 0 && Recipe::is_symmetric(join) && sizes[LEFT] < sizes[RIGHT] / 2;
    // Holding the left side means sorting the output, which pays where the right side is far larger.
    let pays = !ordered || join.kind.filters() || sizes[RIGHT] > memory || sizes[LEFT] < sizes[RIGHT] / 16;
    let side = if can_flip && pays && sizes[LEFT] <= memory / 2 { LEFT } else { RIGHT };
    // A filter or a narrow select may well make it fit, and a wrong guess costs one short read.
    let may_fit = sizes[side] <= memory * 2 || input(side).filter.is_some();
    let size = format!("{} is {}", input(side).alias, ByteSize(input(side).table.bytes()));
    let (strategy, reason) = match join.strategy {
        Strategy::Auto if may_fit => (Strategy::Broadcast, size),
        Strategy::Auto => (Strategy::Partitioned, format!("{size}, too large to hold in {}", ByteSize(memory as u64))),
        asked => (asked, format!("the job asked for it; {size}")),
    };
    let held = (strategy == Strategy::Broadcast).then_some(side);
    Choice { held, run: JoinRun { strategy, reason }, sizes }
}

pub fn planned(plan: &Plan, shares: &[usize]) -> Vec<JoinRun> {
    (0..plan.joins.len()).map(|n| choose(plan, n, 1, shares[n], plan.keep_order).run).collect()
}
