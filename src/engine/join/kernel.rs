//! Joins batches of one side, the probe side, with rows of the other that are held in memory.
//!
//! Every strategy ends here, which is why they all give the same rows. Rows come out in the order of the
//! probe side, and for each of its rows in the order of the build side.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use parking_lot::Mutex;

use super::asof::{self, Rank};
use super::index::Index;
use super::range::{self, Ranges};
use super::recipe::{LEFT, RIGHT, Recipe};
use crate::engine::Control;
use crate::formats::batch::{self, Batch};
use crate::formats::spans::NO_ROW;
use crate::model::Result;
use crate::model::spec::{JoinKind, Multiple, Strategy};
use crate::parallel::Emit;

pub const BATCH_ROWS: usize = 8192;
/// Rows wider than this make it worth measuring each batch that is put together.
const WIDE_ROW: u32 = 256;
/// Numbers from here on are those of right rows without a match, which come last.
const LONE_RIGHT: i64 = 1 << 62;

pub struct Kernel<'a> {
    pub(super) recipe: &'a Recipe<'a>,
    pub(super) control: &'a Control,
    /// Which side is held.
    pub(super) held: usize,
    /// Whether the output gets a last part of numbers by which it can be put in order.
    numbered: bool,
    pub(super) build: Batch,
    build_sizes: Option<Vec<u32>>,
    pub(super) index: Index,
    pub(super) ranges: Option<Ranges>,
    /// Which held rows have matched, where that matters.
    pub(super) matched: Vec<AtomicBool>,
    /// For `pair`: how many rows at the start of each group are used up.
    pub(super) used: Mutex<Vec<u32>>,
}

/// Rows of the probe side and of the build side, one of which may be [`NO_ROW`].
#[derive(Default)]
pub(super) struct Pairs {
    pub probe: Vec<u32>,
    pub build: Vec<u32>,
}

impl Pairs {
    pub fn push(&mut self, probe: u32, build: u32) {
        self.probe.push(probe);
        self.build.push(build);
    }
}

/// A batch of the probe side.
pub(super) struct Probe<'a> {
    pub batch: &'a Batch,
    sizes: Option<Vec<u32>>,
    pub groups: Vec<u32>,
    pub bounds: Option<range::Values>,
}

fn wide_sizes(batch: &Batch) -> Option<Vec<u32>> {
    Some(batch.row_bytes()).filter(|sizes| sizes.iter().fold(0, |most, size| most.max(*size)) > WIDE_ROW)
}

impl<'a> Kernel<'a> {
    pub fn new(recipe: &'a Recipe, control: &'a Control, held: usize, build: Batch, numbered: bool) -> Self {
        let (join, key) = (recipe.join, recipe.sides[held].key_part());
        let mut index = Index::new(build.parts[key].array().clone(), join.strategy == Strategy::SortMerge);
        if !Recipe::is_symmetric(join) || join.kind.filters() && held == LEFT {
            index.list_members();
        }
        let bounds = recipe
            .condition
            .as_ref()
            .map(|condition| &condition.bounds)
            .filter(|bounds| bounds.iter().any(Option::is_some));
        let values = bounds.and_then(|bounds| range::values(bounds, RIGHT, &recipe.sides[RIGHT].carried, &build));
        let ranges = values.map(|values| Ranges::new(&mut index, &values));
        if join.asof.is_some() {
            let place = asof::place(build.parts[key + 1].array());
            index.each_group(|members| members.sort_by_cached_key(|row| place(*row)));
        } else if join.multiple == Multiple::Last {
            index.each_group(<[u32]>::reverse);
        }
        let pairs = join.multiple == Multiple::Pair;
        let marks = pairs || recipe.keeps_lone(held) || join.kind.filters() && held == LEFT;
        let matched = (0..if marks { build.rows } else { 0 }).map(|_| AtomicBool::new(false)).collect();
        let used = Mutex::new(vec![0; if pairs { build.rows } else { 0 }]);
        Self { recipe, control, held, numbered, build_sizes: wide_sizes(&build), build, index, ranges, matched, used }
    }

    fn look_up<'b>(&self, batch: &'b Batch) -> Probe<'b> {
        let (side, condition) =
            (&self.recipe.sides[1 - self.held], self.recipe.condition.as_ref().filter(|_| self.ranges.is_some()));
        let bounds = condition.and_then(|condition| range::values(&condition.bounds, LEFT, &side.carried, batch));
        Probe { batch, sizes: wide_sizes(batch), groups: self.index.find(batch.parts[side.key_part()].array()), bounds }
    }

    /// Calls `each` with the given parts of some pairs, a bounded number of bytes at a time, and with their place.
    pub(super) fn assemble(
        &self,
        probe: &Probe,
        pairs: &Pairs,
        parts: &[(usize, usize)],
        each: Emit<(usize, Batch)>,
    ) -> Result<()> {
        self.control.check()?;
        let size = |sizes: &Option<Vec<u32>>, row: &u32| {
            sizes.as_ref().and_then(|sizes| sizes.get(*row as usize)).copied().unwrap_or(0)
        };
        let sizes =
            pairs.probe.iter().zip(&pairs.build).map(|(a, b)| size(&probe.sizes, a) + size(&self.build_sizes, b));
        let runs = if probe.sizes.is_some() || self.build_sizes.is_some() {
            batch::runs(sizes, 1 << 20)
        } else {
            Vec::from_iter(Some(0..pairs.probe.len()))
        };
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            let whole =
                run.len() == probe.batch.rows && pairs.probe[run.clone()].iter().zip(0..).all(|(row, n)| *row == n);
            let part = |(side, part): &(usize, usize)| match *side == self.held {
                true => self.build.parts[*part].take(&pairs.build[run.clone()]),
                false if whole => Ok(probe.batch.parts[*part].clone()),
                false => probe.batch.parts[*part].take(&pairs.probe[run.clone()]),
            };
            each((run.start, Batch { parts: parts.iter().map(part).collect::<Result<_>>()?, rows: run.len() }))?;
        }
        Ok(())
    }

    fn number(&self, probe: &Probe, pairs: &Pairs, rows: std::ops::Range<usize>) -> Int64Array {
        let pairs = pairs.probe[rows.clone()].iter().zip(&pairs.build[rows]);
        if self.held == LEFT {
            return pairs
                .map(|(_, left)| if *left == NO_ROW { LONE_RIGHT } else { i64::from(*left) })
                .collect::<Vec<_>>()
                .into();
        }
        let [left, right] = [probe.batch, &self.build]
            .map(|side| side.last().as_primitive_opt::<Int64Type>().map_or(&[][..], |numbers| numbers.values()));
        pairs
            .map(|(l, r)| left.get(*l as usize).copied().unwrap_or_else(|| LONE_RIGHT + right[*r as usize]))
            .collect::<Vec<_>>()
            .into()
    }

    /// Emits these pairs, and leaves the list empty.
    pub(super) fn output(&self, probe: &Probe, pairs: &mut Pairs, emit: Emit<Batch>) -> Result<()> {
        let is_semi = self.recipe.join.kind == JoinKind::Semi;
        let is_match = |(probe, build): (&u32, &u32)| is_semi || *probe != NO_ROW && *build != NO_ROW;
        self.recipe.witness.has_match.set_if(|| pairs.probe.iter().zip(&pairs.build).any(is_match));
        self.assemble(probe, pairs, &self.recipe.outputs, &mut |(start, batch)| {
            let rows = start..start + batch.rows;
            emit(if self.numbered { batch.with(Arc::new(self.number(probe, pairs, rows))) } else { batch })
        })?;
        pairs.probe.clear();
        pairs.build.clear();
        Ok(())
    }

    pub(super) fn mark(&self, row: u32) {
        self.matched.get(row as usize).inspect(|matched| matched.store(true, Relaxed));
    }

    /// Whether a row of this side is output by itself, given whether it has a match.
    pub(super) fn stands_alone(&self, side: usize, matched: bool) -> bool {
        if matched { side == LEFT && self.recipe.join.kind == JoinKind::Semi } else { self.recipe.keeps_lone(side) }
    }

    /// Joins a batch. Where the held rows are only some of their side, `so_far` says which of the batch's rows
    /// have matched, and rows that stand alone are left to [`Kernel::finish_batch`].
    pub fn probe(&self, batch: &Batch, so_far: Option<&mut [bool]>, emit: Emit<Batch>) -> Result<()> {
        let (mut probe, join) = (self.look_up(batch), self.recipe.join);
        let picks_one =
            join.multiple != Multiple::All || join.asof.is_some() || join.kind.filters() && self.held == RIGHT;
        if let Some(so_far) = so_far.as_deref().filter(|_| picks_one) {
            probe.groups.iter_mut().zip(so_far).filter(|(_, done)| **done).for_each(|(group, _)| *group = NO_ROW);
        }
        let chosen = match join.multiple {
            _ if self.index.is_unique() => std::mem::take(&mut probe.groups),
            Multiple::Pair => self.pair_off(&probe)?,
            _ if picks_one => self.choose(&probe)?,
            _ => return self.match_all(&probe, so_far, emit),
        };
        if !self.matched.is_empty() {
            chosen.iter().for_each(|row| self.mark(*row));
        }
        let alone = [false, true].map(|matched| so_far.is_none() && self.stands_alone(1 - self.held, matched));
        let wanted = [alone[0], alone[1] || !join.kind.filters()];
        so_far.into_iter().flatten().zip(&chosen).for_each(|(matched, row)| *matched |= *row != NO_ROW);
        let (mut pairs, mut count) = (Pairs { probe: vec![0; batch.rows], build: chosen }, 0);
        for row in 0..batch.rows {
            let partner = pairs.build[row];
            (pairs.probe[count], pairs.build[count]) = (row as u32, partner);
            count += usize::from(wanted[usize::from(partner != NO_ROW)]);
        }
        pairs.probe.truncate(count);
        pairs.build.truncate(count);
        self.output(&probe, &mut pairs, emit)
    }

    /// For an as-of join: how good each row's match among the held rows is.
    pub fn ranks(&self, batch: &Batch) -> Result<Vec<Option<Rank>>> {
        let [left, right] = [(batch, LEFT), (&self.build, RIGHT)]
            .map(|(rows, side)| asof::place(rows.parts[self.recipe.sides[side].key_part() + 1].array()));
        let rank = |(row, chosen): (u32, u32)| {
            Some(asof::rank(self.recipe.join.asof.as_ref().filter(|_| chosen != NO_ROW)?, left(row)?, right(chosen)?))
        };
        Ok((0..).zip(self.choose(&self.look_up(batch))?).map(rank).collect())
    }

    /// Emits the rows of a batch that stand alone, once it has met all of the other side.
    pub fn finish_batch(&self, batch: &Batch, matched: &[bool], emit: Emit<Batch>) -> Result<()> {
        let probe: Vec<_> = (0..)
            .zip(matched)
            .filter(|(_, matched)| self.stands_alone(1 - self.held, **matched))
            .map(|(row, _)| row)
            .collect();
        let mut pairs = Pairs { build: vec![NO_ROW; probe.len()], probe };
        self.output(&Probe { batch, sizes: None, groups: Vec::new(), bounds: None }, &mut pairs, emit)
    }

    /// Where the runs of held rows start that [`Kernel::finish_held`] must be called for.
    pub fn held_runs(&self) -> impl Iterator<Item = usize> + Send + use<> {
        let any = self.stands_alone(self.held, true) || self.stands_alone(self.held, false);
        (0..if any { self.build.rows } else { 0 }).step_by(BATCH_ROWS)
    }

    /// Emits the held rows of one run that stand alone. `blank` is a batch of the probe side.
    pub fn finish_held(&self, start: usize, blank: &Batch, emit: Emit<Batch>) -> Result<()> {
        let rows = (start..self.build.rows.min(start + BATCH_ROWS))
            .filter(|row| self.stands_alone(self.held, self.matched[*row].load(Relaxed)));
        let build: Vec<_> = rows.map(|row| row as u32).collect();
        let mut pairs = Pairs { probe: vec![NO_ROW; build.len()], build };
        self.output(&Probe { batch: blank, sizes: None, groups: Vec::new(), bounds: None }, &mut pairs, emit)
    }
}
