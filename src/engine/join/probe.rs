//! One pass of the probe side over a built table.
//!
//! Rows come out in the order of the probe side, and for each of its rows in the order of the build side. Build rows
//! that stand alone come last, since only then is it known which they are.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;

use super::assemble::{Assembler, BATCH_PAIRS, Pairs, Setting};
use super::matcher::{Rank, Search};
use super::select;
use crate::engine::exec::pipeline::{Flow, Push};
use crate::formats::batch::Batch;
use crate::formats::spans::NO_ROW;
use crate::model::join::Join;
use crate::model::side::Side;

pub struct Probe<'a> {
    setting: Setting<'a>,
    /// Which build rows have matched. It is empty where that makes no difference.
    is_matched: Vec<AtomicBool>,
    /// For a semi or anti join with a condition whose left side is built. By the first row of each group: how many
    /// rows at its start are known to have matched.
    matched_prefixes: Vec<AtomicU32>,
    /// For `pair`: the one search, which knows the build rows that are used up.
    pairing: Option<Mutex<Box<dyn Search + 'a>>>,
}

/// How much of the build side a table holds.
pub enum Extent<'a> {
    Whole,
    /// Only a slice. This says which rows of the batch have a match in any slice so far, and is kept up to date.
    /// Rows that stand alone are left to [`Probe::finish_batch`].
    Slice(&'a mut [bool]),
}

impl<'a> Probe<'a> {
    pub fn new(setting: Setting<'a>) -> Self {
        let Setting { mapping, table, .. } = setting;
        let join = mapping.join();
        let matters = join.outputs_alone(table.side(), true) || join.outputs_alone(table.side(), false);
        debug_assert!(!matters || setting.delta.is_none());
        let is_matched = (0..if matters { table.rows().rows() } else { 0 })
            .map(|_| AtomicBool::new(false))
            .collect();
        let marks_by_condition = matters && join.kind.only_filters() && mapping.condition().is_some();
        let matched_prefixes = (0..if marks_by_condition { table.rows().rows() } else { 0 })
            .map(|_| AtomicU32::new(0))
            .collect();
        Self {
            setting,
            is_matched,
            matched_prefixes,
            pairing: if join.is_pairing() {
                setting.search().map(Mutex::new)
            } else {
                None
            },
        }
    }

    fn join(&self) -> &Join {
        self.setting.mapping.join()
    }

    fn probe_side(&self) -> Side {
        self.setting.table.side().other()
    }

    /// Whether a probing row is done with its first match.
    fn wants_one_partner(&self) -> bool {
        let is_filtered = self.join().kind.only_filters() && self.probe_side() == Side::Left;
        is_filtered || self.join().picks_one()
    }

    #[inline]
    fn note_match(&self, build_row: u32) {
        if let Some(is_matched) = self.is_matched.get(build_row as usize) {
            is_matched.store(true, Relaxed);
        }
    }

    fn note_fanout(&self, rows: usize, extra_pairs: usize) {
        self.setting.observed.fanout.note(self.probe_side(), rows, extra_pairs);
    }

    fn load(&self, search: &mut dyn Search, groups: Vec<u32>, batch: &Batch) {
        search.load(groups, &self.setting.mapping.matcher_columns(self.probe_side(), batch));
    }

    pub fn join_batch(&self, batch: &Batch, extent: Extent, push: Push) -> Flow {
        let mapping = self.setting.mapping;
        let assembler = Assembler::new(self.setting, batch);
        let mut groups = self.setting.groups(batch);
        if let Extent::Slice(has_match) = &extent
            && self.wants_one_partner()
        {
            for (group, _) in groups
                .iter_mut()
                .zip(has_match.iter())
                .filter(|(_, has_match)| **has_match)
            {
                *group = NO_ROW;
            }
        }
        let partners = if let Some(pairing) = &self.pairing {
            let search = &mut **pairing.lock();
            self.load(search, groups, batch);
            match mapping.condition() {
                None => select::pair_in_order(search, batch.rows()),
                Some(_) => select::pair_by_condition(&assembler, search, batch.rows())?,
            }
        } else if let Some(mut search) = self.setting.search() {
            self.load(&mut *search, groups, batch);
            if self.wants_one_partner() {
                select::first(&assembler, &mut *search, batch.rows())?
            } else if self.join().kind.only_filters() && mapping.condition().is_some() {
                return self.mark_passing_build_rows(&assembler, &mut *search, batch.rows());
            } else if self.join().kind.only_filters() {
                self.mark_build_rows(&mut *search, batch.rows());
                return Ok(());
            } else {
                return self.output_all(&assembler, &mut *search, batch.rows(), extent, push);
            }
        } else {
            groups
        };
        self.note_fanout(batch.rows(), 0);
        self.output_partners(&assembler, partners, extent, push)
    }

    /// For a semi or anti join whose left side is built. It has no condition.
    fn mark_build_rows(&self, search: &mut dyn Search, row_count: usize) {
        for row in 0..row_count {
            let members = search.candidates(row, usize::MAX);
            // A group is marked once, however many right rows have its key.
            if members
                .first()
                .is_some_and(|first| !self.is_matched[*first as usize].load(Relaxed))
            {
                members.iter().for_each(|member| self.note_match(*member));
            }
        }
    }

    /// The same with a condition, which is tested only for the build rows that have no match yet.
    fn mark_passing_build_rows(&self, assembler: &Assembler, search: &mut dyn Search, row_count: usize) -> Flow {
        let is_matched = |member: u32| self.is_matched[member as usize].load(Relaxed);
        let passed = |_: u32, member: u32| -> Flow {
            self.note_match(member);
            Ok(())
        };
        let mut untested = Pairs::default();
        for row in 0..row_count {
            let members = search.candidates(row, usize::MAX);
            let Some(first) = members.first() else { continue };
            let prefix = &self.matched_prefixes[*first as usize];
            let known = prefix.load(Relaxed) as usize;
            let start = known
                + members[known..]
                    .iter()
                    .take_while(|member| is_matched(**member))
                    .count();
            if start > known {
                prefix.store(start as u32, Relaxed);
            }
            for member in members[start..].iter().filter(|member| !is_matched(**member)) {
                untested.push(row as u32, *member);
                if untested.is_full() {
                    assembler.test(&mut untested, passed)?;
                }
            }
        }
        assembler.test(&mut untested, passed)
    }

    /// Outputs each row with its one partner, or alone.
    fn output_partners(&self, assembler: &Assembler, mut partners: Vec<u32>, extent: Extent, push: Push) -> Flow {
        if !self.is_matched.is_empty() {
            partners.iter().for_each(|partner| self.note_match(*partner));
        }
        let is_whole = matches!(extent, Extent::Whole);
        let outputs_alone = |has_match| is_whole && self.join().outputs_alone(self.probe_side(), has_match);
        // By whether a row has a partner.
        let is_output = [
            outputs_alone(false),
            outputs_alone(true) || !self.join().kind.only_filters(),
        ];
        if let Extent::Slice(has_match) = extent {
            for (has_match, partner) in has_match.iter_mut().zip(&partners) {
                *has_match |= *partner != NO_ROW;
            }
        }
        if is_output[1] && (is_output[0] || !partners.contains(&NO_ROW)) {
            let rows = Vec::from_iter(0..partners.len() as u32);
            return assembler.output(&mut Pairs::new(rows, partners), push);
        }
        // Every row is written, and those that are not output are overwritten, which is quicker than a branch.
        let mut rows = vec![0; partners.len()];
        let mut count = 0;
        for row in 0..partners.len() {
            let partner = partners[row];
            rows[count] = row as u32;
            partners[count] = partner;
            count += usize::from(is_output[usize::from(partner != NO_ROW)]);
        }
        rows.truncate(count);
        partners.truncate(count);
        assembler.output(&mut Pairs::new(rows, partners), push)
    }

    /// Outputs every matching pair, with each row that stands alone in its place among them.
    fn output_all(
        &self,
        assembler: &Assembler,
        search: &mut dyn Search,
        row_count: usize,
        mut extent: Extent,
        push: Push,
    ) -> Flow {
        let keeps_unmatched = matches!(extent, Extent::Whole) && self.join().outputs_alone(self.probe_side(), false);
        let add_unmatched = |output: &mut Pairs, rows: std::ops::Range<u32>| {
            if keeps_unmatched {
                rows.for_each(|row| output.push(row, NO_ROW));
            }
        };
        let mut output = Pairs::default();
        // Pairs pass in the order of their rows, so a row that is passed over has no match.
        let mut next_row = 0;
        let mut passed = |row: u32, partner: u32| {
            add_unmatched(&mut output, next_row..row);
            next_row = row + 1;
            self.note_match(partner);
            if let Extent::Slice(has_match) = &mut extent {
                has_match[row as usize] = true;
            }
            output.push(row, partner);
            if output.is_full() {
                assembler.output(&mut output, push)
            } else {
                Ok(())
            }
        };
        let mut untested = Pairs::default();
        let (mut noted_rows, mut extra_pairs) = (0, 0);
        for row in 0..row_count {
            let candidates = search.candidates(row, usize::MAX);
            extra_pairs += candidates.len().saturating_sub(1);
            for candidates in candidates.chunks(BATCH_PAIRS) {
                untested.extend(row, candidates);
                if untested.is_full() {
                    self.note_fanout(row + 1 - noted_rows, extra_pairs);
                    (noted_rows, extra_pairs) = (row + 1, 0);
                    assembler.test(&mut untested, &mut passed)?;
                }
            }
        }
        self.note_fanout(row_count - noted_rows, extra_pairs);
        assembler.test(&mut untested, &mut passed)?;
        add_unmatched(&mut output, next_row..row_count as u32);
        assembler.output(&mut output, push)
    }

    /// For a matcher that ranks: how good each row's match in this table is.
    pub fn ranks(&self, batch: &Batch) -> Flow<Vec<Option<Rank>>> {
        let Some(mut search) = self.setting.search() else {
            return Ok(vec![None; batch.rows()]);
        };
        self.load(&mut *search, self.setting.groups(batch), batch);
        let partners = select::first(&Assembler::new(self.setting, batch), &mut *search, batch.rows())?;
        let rank = |(row, partner)| (partner != NO_ROW).then(|| search.rank(row, partner));
        Ok(partners.into_iter().enumerate().map(rank).collect())
    }

    /// Outputs the rows of a batch that stand alone, once it has met every slice.
    pub fn finish_batch(&self, batch: &Batch, has_match: impl Iterator<Item = bool>, push: Push) -> Flow {
        let mut alone = Pairs::default();
        for (row, has_match) in (0..).zip(has_match) {
            if self.join().outputs_alone(self.probe_side(), has_match) {
                alone.push(row, NO_ROW);
            }
        }
        Assembler::new(self.setting, batch).output(&mut alone, push)
    }

    /// Where the morsels of build rows start that [`Self::finish_build_rows`] is to be called for, after all batches.
    pub fn build_morsels(&self) -> impl Iterator<Item = usize> + Send + use<> {
        (0..self.is_matched.len()).step_by(BATCH_PAIRS)
    }

    pub fn finish_build_rows(&self, start: usize, push: Push) -> Flow {
        let mut alone = Pairs::default();
        for (row, is_matched) in self.is_matched.iter().enumerate().skip(start).take(BATCH_PAIRS) {
            if self
                .join()
                .outputs_alone(self.setting.table.side(), is_matched.load(Relaxed))
            {
                alone.push(NO_ROW, row as u32);
            }
        }
        let no_rows = self.setting.mapping.layout(self.probe_side()).empty_batch();
        Assembler::new(self.setting, &no_rows).output(&mut alone, push)
    }
}
