//! Which held rows each probing row matches, where keys repeat or more than the keys decides.

use std::sync::atomic::Ordering::Relaxed;

use super::asof;
use super::kernel::{BATCH_ROWS, Kernel, Pairs, Probe};
use super::recipe::{LEFT, RIGHT};
use crate::formats::batch::Batch;
use crate::formats::spans::NO_ROW;
use crate::model::Result;
use crate::model::spec::Multiple;
use crate::parallel::Emit;

/// How many rows within a condition's bounds are collected before it is cheaper to try the whole group in order.
const FEW: usize = 256;

impl Kernel<'_> {
    /// The held rows that a row may match, the preferred first.
    fn candidates<'s>(&'s self, probe: &Probe, row: usize, wants_one: bool, scratch: &'s mut Vec<u32>) -> &'s [u32] {
        let group = self.index.range(probe.groups[row]);
        let (Some(ranges), Some(bounds)) = (&self.ranges, &probe.bounds) else { return &self.index.members[group] };
        let limit = if wants_one { FEW.max(group.len().isqrt()) } else { usize::MAX };
        scratch.clear();
        bounds[row].inspect(|bounds| ranges.within(group.clone(), *bounds, limit, scratch));
        if scratch.len() == limit {
            return &self.index.members[group];
        }
        scratch.sort_unstable();
        if self.recipe.join.multiple == Multiple::Last {
            scratch.reverse();
        }
        scratch
    }

    /// Calls `passed` for each of the pairs that meets the condition, in order, and leaves the list empty.
    fn test(&self, probe: &Probe, pairs: &mut Pairs, mut passed: impl FnMut(u32, u32) -> Result<()>) -> Result<()> {
        match &self.recipe.condition {
            None => pairs.probe.iter().zip(&pairs.build).try_for_each(|(row, partner)| passed(*row, *partner))?,
            Some(condition) => self.assemble(probe, pairs, &condition.parts, &mut |(start, batch)| {
                let mut passing =
                    condition.test.passing(&condition.slots, &batch)?.into_iter().map(|n| start + n as usize);
                passing.try_for_each(|n| passed(pairs.probe[n], pairs.build[n]))
            })?,
        }
        pairs.probe.clear();
        pairs.build.clear();
        Ok(())
    }

    /// The first candidate of each row that meets the condition. Each round tries four times as many as the
    /// last, for the rows that have none yet.
    pub(super) fn choose(&self, probe: &Probe) -> Result<Vec<u32>> {
        let (mut chosen, mut pairs, mut scratch) = (vec![NO_ROW; probe.batch.rows], Pairs::default(), Vec::new());
        let place =
            |batch: &Batch, side: usize| asof::place(batch.parts[self.recipe.sides[side].key_part() + 1].array());
        let axis =
            self.recipe.join.asof.as_ref().map(|asof| (asof, place(probe.batch, LEFT), place(&self.build, RIGHT)));
        let mut open: Vec<_> = (0..probe.batch.rows).filter(|row| probe.groups[*row] != NO_ROW).collect();
        let (mut tried, mut limit) = (0, 1);
        while !open.is_empty() {
            for row in std::mem::take(&mut open) {
                let candidates = if let Some((asof, left, right)) = &axis {
                    scratch.clear();
                    let members = &self.index.members[self.index.range(probe.groups[row])];
                    left(row as u32).inspect(|left| asof::closest(asof, members, right, *left, limit, &mut scratch));
                    &scratch
                } else {
                    self.candidates(probe, row, true, &mut scratch)
                };
                open.extend((candidates.len() >= limit).then_some(row));
                for candidate in candidates.iter().take(limit).skip(tried) {
                    pairs.push(row as u32, *candidate);
                    if pairs.probe.len() == BATCH_ROWS {
                        self.take_first(probe, &mut pairs, &mut chosen)?;
                    }
                }
            }
            self.take_first(probe, &mut pairs, &mut chosen)?;
            open.retain(|row| chosen[*row] == NO_ROW);
            (tried, limit) = (limit, limit * 4);
        }
        Ok(chosen)
    }

    /// Gives each row that has no partner yet the first that passes, and for `pair`, is still free.
    fn take_first(&self, probe: &Probe, pairs: &mut Pairs, chosen: &mut [u32]) -> Result<()> {
        let once = self.recipe.join.multiple == Multiple::Pair;
        self.test(probe, pairs, |row, partner| {
            if chosen[row as usize] == NO_ROW && !(once && self.matched[partner as usize].swap(true, Relaxed)) {
                chosen[row as usize] = partner;
            }
            Ok(())
        })
    }

    /// Gives each row, in order, the first held row that it matches and that no earlier row has taken.
    pub(super) fn pair_off(&self, probe: &Probe) -> Result<Vec<u32>> {
        let (mut chosen, mut pairs, mut scratch) = (vec![NO_ROW; probe.batch.rows], Pairs::default(), Vec::new());
        let (mut used, is_free) = (self.used.lock(), |row: &&u32| !self.matched[**row as usize].load(Relaxed));
        for (row, group) in probe.groups.iter().enumerate().filter(|(_, group)| **group != NO_ROW) {
            let (members, used) = (&self.index.members[self.index.range(*group)], &mut used[*group as usize]);
            *used += members[*used as usize..].iter().take_while(|row| !is_free(row)).count() as u32;
            let candidates = if probe.bounds.is_some() {
                self.candidates(probe, row, false, &mut scratch)
            } else {
                &members[*used as usize..]
            };
            for (tried, candidate) in candidates.iter().filter(is_free).enumerate() {
                pairs.push(row as u32, *candidate);
                if pairs.probe.len() == BATCH_ROWS || self.recipe.condition.is_none() || tried == FEW {
                    self.take_first(probe, &mut pairs, &mut chosen)?;
                }
                if chosen[row] != NO_ROW {
                    break;
                }
            }
        }
        self.take_first(probe, &mut pairs, &mut chosen)?;
        Ok(chosen)
    }

    /// Emits every matching pair, with each row that stands alone in its place among them.
    pub(super) fn match_all(&self, probe: &Probe, mut so_far: Option<&mut [bool]>, emit: Emit<Batch>) -> Result<()> {
        let (mut pairs, mut out, mut scratch) = (Pairs::default(), Pairs::default(), Vec::new());
        if self.recipe.join.kind.filters() {
            // The left side is held, and its rows only have to be marked.
            let unseen = probe
                .groups
                .iter()
                .filter(|group| self.matched.get(**group as usize).is_some_and(|seen| !seen.load(Relaxed)));
            unseen
                .for_each(|group| self.index.members[self.index.range(*group)].iter().for_each(|row| self.mark(*row)));
            return Ok(());
        }
        let keeps_lone = so_far.is_none() && self.stands_alone(1 - self.held, false);
        let mut next = 0;
        let mut passed = |row: u32, partner: u32| {
            (next..row).filter(|_| keeps_lone).for_each(|lone| out.push(lone, NO_ROW));
            next = row + 1;
            if partner != NO_ROW {
                self.mark(partner);
                so_far.iter_mut().for_each(|matched| matched[row as usize] = true);
                out.push(row, partner);
            }
            if out.probe.len() >= BATCH_ROWS || partner == NO_ROW { self.output(probe, &mut out, emit) } else { Ok(()) }
        };
        for row in 0..probe.batch.rows {
            for candidates in self.candidates(probe, row, false, &mut scratch).chunks(BATCH_ROWS) {
                pairs.probe.extend(std::iter::repeat_n(row as u32, candidates.len()));
                pairs.build.extend_from_slice(candidates);
                if pairs.probe.len() >= BATCH_ROWS {
                    self.test(probe, &mut pairs, &mut passed)?;
                }
            }
        }
        self.test(probe, &mut pairs, &mut passed)?;
        passed(probe.batch.rows as u32, NO_ROW)
    }
}
