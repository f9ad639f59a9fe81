//! Splits both sides by key, and joins the parts one to a thread. A part that is still too large is split
//! again, or where one key makes it so, joined a slice of its right rows at a time.

use arrow::buffer::BooleanBuffer;

use super::asof::Rank;
use super::kernel::Kernel;
use super::recipe::{LEFT, RIGHT, Recipe};
use crate::engine::Context;
use crate::engine::flow::{BATCH_BYTES, Drive, Pace, Phase, Rows};
use crate::engine::sort::{Keep, Runs};
use crate::engine::spool::{self, Piece, Split, Spool};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::spec::Multiple;
use crate::parallel::{self, Emit};

const MOST_PARTITIONS: usize = 512;

/// How good a row's best match is, and the slice that holds it.
type Best = Option<(Rank, usize)>;

pub struct Parts<'a> {
    pub cx: Context<'a>,
    pub recipe: &'a Recipe<'a>,
    /// A batch of each side, without rows.
    pub blanks: [Batch; 2],
    /// Whether the rows are numbered, so that the output can be put in order.
    pub ordered: bool,
}

/// `sizes` is what each side is expected to take in memory.
pub fn join(parts: Parts, sides: [Rows; 2], sizes: [usize; 2], drive: Drive) -> Result<()> {
    let (cx, recipe, ordered) = (parts.cx, parts.recipe, parts.ordered);
    let room = if sizes[LEFT].saturating_add(sizes[RIGHT]) < cx.memory / 2 { cx.memory / 3 } else { 0 };
    let parts = Parts {
        cx: Context { threads: 1, memory: ((cx.memory - 2 * room) / (cx.threads + 1)).min(1 << 30), ..cx },
        ..parts
    };
    let count = (sizes[RIGHT] / parts.cx.memory.clamp(1, 32 << 20) + 1).clamp(2 * cx.threads, MOST_PARTITIONS);
    let count = if recipe.join.keys.is_empty() { 1 } else { count };
    let spool = Spool::new(cx, room);
    let shuffle = |side: usize| {
        spool::shuffle(
            cx,
            sides[side],
            Split { by: recipe.sides[side].key_part(), count, depth: 0, numbered: ordered },
            &spool,
        )
    };
    let (right, left) = (shuffle(RIGHT)?, shuffle(LEFT)?);
    let pairs = left.into_iter().zip(right).map(Ok);
    if !ordered {
        return drive(Phase::of(pairs, Pace::Free, &|(left, right), emit| {
            parts.join(&spool, [&left, &right], 1, emit)
        }));
    }
    let (results, mut all) = (Spool::new(cx, room), Runs::default());
    let piece_bytes = (cx.memory / (4 * count)).clamp(1024, BATCH_BYTES);
    let join = |(left, right): (Vec<Piece>, Vec<Piece>), emit: Emit<Runs>| {
        let mut runs = Runs::default();
        parts.join(&spool, [&left, &right], 1, &mut |batch| runs.push(&batch, &results, piece_bytes))?;
        emit(runs)
    };
    parallel::in_any_order(cx.threads, pairs, join, |runs| {
        all.append(runs);
        Ok(())
    })?;
    drop(spool);
    all.merge(cx, &results, Keep::default(), drive)
}

impl Parts<'_> {
    fn hold(&self, spool: &Spool, right: &[Piece]) -> Result<Kernel<'_>> {
        let build = if right.is_empty() { self.blanks[RIGHT].clone() } else { spool.get_all(right)? };
        Ok(Kernel::new(self.recipe, self.cx.control, RIGHT, build, self.ordered))
    }

    fn finish(&self, kernel: &Kernel, emit: Emit<Batch>) -> Result<()> {
        kernel.held_runs().try_for_each(|start| kernel.finish_held(start, &self.blanks[LEFT], emit))
    }

    pub fn join(&self, spool: &Spool, [left, right]: [&[Piece]; 2], depth: u64, emit: Emit<Batch>) -> Result<()> {
        let per_row = super::index_bytes(self.recipe.join);
        let mut slices = spool::groups(right, self.cx.memory, per_row as u32);
        if slices.len() <= 1 {
            let kernel = self.hold(spool, right)?;
            spool::groups(left, BATCH_BYTES, 0)
                .into_iter()
                .try_for_each(|group| kernel.probe(&spool.get_all(group)?, None, emit))?;
            return self.finish(&kernel, emit);
        }
        let (left_size, right_size) = (spool::size(left, 0), spool::size(right, 0));
        if depth > 3 || self.recipe.join.keys.is_empty() || slices.len() * left_size <= 3 * (left_size + right_size) {
            if self.recipe.join.multiple == Multiple::Last {
                slices.reverse();
            }
            // An as-of join remembers a rank for each left row, so it takes only so many at a time.
            let ranks = self.recipe.join.asof.is_some() && !self.recipe.keeps_lone(RIGHT);
            let slabs = if ranks { spool::groups(left, self.cx.memory, 32) } else { vec![left] };
            return slabs.into_iter().try_for_each(|left| self.join_in_slices(spool, left, &slices, emit));
        }
        let (again, count) = (Spool::new(self.cx, 0), (slices.len() * 2).min(MOST_PARTITIONS));
        let shuffle = |side: usize, pieces| {
            let split = Split { by: self.recipe.sides[side].key_part(), count, depth, numbered: false };
            spool::shuffle(self.cx, &|drive| spool.feed(pieces, drive), split, &again)
        };
        for (left, right) in shuffle(LEFT, left)?.iter().zip(&shuffle(RIGHT, right)?) {
            // What a split hardly shrinks is one key, and another would not help.
            let depth = if spool::size(right, 0) > right_size * 3 / 4 { u64::MAX } else { depth + 1 };
            self.join(&again, [left, right], depth, emit)?;
        }
        Ok(())
    }

    fn join_in_slices(&self, spool: &Spool, left: &[Piece], slices: &[&[Piece]], emit: Emit<Batch>) -> Result<()> {
        let groups = spool::groups(left, BATCH_BYTES, 0);
        let rows = |group: &[Piece]| group.iter().map(|piece| piece.rows as usize).sum();
        let best = if self.recipe.join.asof.is_some() { Some(self.best_slices(spool, &groups, slices)?) } else { None };
        let mut matched: Vec<_> = groups.iter().map(|group| BooleanBuffer::new_unset(rows(group))).collect();
        for (slice, right) in slices.iter().enumerate() {
            let kernel = self.hold(spool, right)?;
            for (n, group) in groups.iter().enumerate() {
                let mut so_far: Vec<_> = match &best {
                    Some(best) => best[n].iter().map(|best| best.is_none_or(|(_, best)| best != slice)).collect(),
                    None => matched[n].iter().collect(),
                };
                kernel.probe(&spool.get_all(group)?, Some(&mut so_far), emit)?;
                matched[n] =
                    best.as_ref().map_or_else(|| so_far.into(), |best| best[n].iter().map(Option::is_some).collect());
            }
            self.finish(&kernel, emit)?;
        }
        let kernel = self.hold(spool, &[])?;
        groups.iter().zip(matched).try_for_each(|(group, matched)| {
            kernel.finish_batch(&spool.get_all(group)?, &Vec::from_iter(&matched), emit)
        })
    }

    /// For each left row of an as-of join, the slice that holds its best match. Of equals, the later wins.
    fn best_slices(&self, spool: &Spool, groups: &[&[Piece]], slices: &[&[Piece]]) -> Result<Vec<Vec<Best>>> {
        let mut best = vec![Vec::new(); groups.len()];
        for (slice, right) in slices.iter().enumerate() {
            let kernel = self.hold(spool, right)?;
            for (group, best) in groups.iter().zip(&mut best) {
                let ranks = kernel.ranks(&spool.get_all(group)?)?;
                best.resize(ranks.len(), Best::None);
                for (best, rank) in best.iter_mut().zip(ranks) {
                    *best =
                        rank.filter(|rank| best.is_none_or(|best| *rank <= best.0)).map(|rank| (rank, slice)).or(*best);
                }
            }
        }
        Ok(best)
    }
}
