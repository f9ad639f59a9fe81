//! Narrows a condition's candidates to the right rows within its bounds, without comparing every pair.
//!
//! Each right row is an interval, from its *low* to its *high*. A left row asks for those whose low is at most one of
//! its values, and whose high is at least another. A condition with `OR` has such bounds for each alternative.
//! They may give a few rows too many, and never too few: the condition itself has the last word.

mod scale;
mod tree;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use self::scale::Scale;
use self::tree::{Bounds, IntervalTree, Query, Remaining};
use super::{Index, Matcher, Preference, Search};
use crate::engine::exec::layout::Slot;
use crate::engine::keys::Groups;
use crate::expression::{Alternative, Bound};
use crate::model::Result;
use crate::model::side::{Side, Sides};

pub struct RangeMatcher {
    /// For each alternative, the positions among the slots of its bound on the low, and of that on the high.
    alternatives: Vec<[Option<usize>; 2]>,
    slots: Sides<Vec<Slot>>,
    preference: Preference,
}

impl RangeMatcher {
    pub(super) fn new(alternatives: Vec<Alternative>, preference: Preference) -> Self {
        let mut slots = Sides::<Vec<Slot>>::default();
        let mut add = |bound: Bound| {
            for (side, end) in Side::BOTH.into_iter().zip(bound.into_array()) {
                let arguments = end.arguments().map(Slot::value).collect();
                slots[side].push(Slot::hidden(
                    "bound",
                    end.data_type(),
                    arguments,
                    move |values, rows| end.evaluate(values, rows),
                ));
            }
            slots.left.len() - 1
        };
        let alternatives = alternatives
            .into_iter()
            .map(|bounds| [bounds.low.map(&mut add), bounds.high.map(&mut add)])
            .collect();
        Self {
            alternatives,
            slots,
            preference,
        }
    }
}

impl Matcher for RangeMatcher {
    fn slots(&self, side: Side) -> Vec<Slot> {
        self.slots[side].clone()
    }

    fn bytes_per_row(&self) -> usize {
        let is_text = |slot: &&Slot| slot.data_type() == Some(DataType::Binary);
        self.alternatives.len() * IntervalTree::BYTES_PER_ROW
            + self.slots.right.iter().filter(is_text).count() * Scale::TEXT_BYTES_PER_ROW
    }

    fn index(&self, groups: Groups, columns: &[ArrayRef], threads: usize) -> Result<Box<dyn Index>> {
        let mut scales = Vec::new();
        let mut trees = Vec::new();
        for &[low, high] in &self.alternatives {
            // The bounds are numbered in this order, so each scale has the position of its own.
            let mut ends = |bound: Option<usize>| {
                let (scale, places) = Scale::new(&columns[bound?]);
                scales.push(scale);
                Some(places)
            };
            let lows = ends(low);
            let highs = ends(high);
            let interval = |row: u32| {
                let low = lows.as_ref().map_or(Some(i128::MIN), |lows| lows[row as usize])?;
                let high = highs.as_ref().map_or(Some(i128::MAX), |highs| highs[row as usize])?;
                Some(Bounds { low, high })
            };
            trees.push(IntervalTree::new(groups.clone(), interval, self.preference, threads)?);
        }
        Ok(Box::new(RangeIndex {
            alternatives: self.alternatives.clone(),
            scales,
            trees,
            preference: self.preference,
        }))
    }
}

struct RangeIndex {
    alternatives: Vec<[Option<usize>; 2]>,
    scales: Vec<Scale>,
    trees: Vec<IntervalTree>,
    preference: Preference,
}

impl Index for RangeIndex {
    fn search(&self) -> Box<dyn Search + '_> {
        let remaining = self.trees.iter().map(IntervalTree::remaining).collect();
        Box::new(RangeSearch {
            index: self,
            remaining,
            queries: Vec::new(),
            found: Vec::new(),
        })
    }
}

struct RangeSearch<'a> {
    index: &'a RangeIndex,
    remaining: Vec<Remaining<'a>>,
    /// For each alternative, the query of each row.
    queries: Vec<Vec<Query>>,
    found: Vec<u32>,
}

impl Search for RangeSearch<'_> {
    fn load(&mut self, groups: Vec<u32>, columns: &[ArrayRef]) {
        let RangeIndex {
            alternatives,
            scales,
            trees,
            ..
        } = self.index;
        self.queries.clear();
        for (&[low, high], tree) in alternatives.iter().zip(trees) {
            let limits = |bound: Option<usize>| bound.map(|bound| scales[bound].places(&columns[bound]));
            let greatest_lows = limits(low);
            let least_highs = limits(high);
            let asked = |row: usize| {
                let low = greatest_lows.as_ref().map_or(Some(i128::MAX), |lows| lows[row])?;
                let high = least_highs.as_ref().map_or(Some(i128::MIN), |highs| highs[row])?;
                Some(Bounds { low, high })
            };
            self.queries.push(tree.queries(&groups, asked));
        }
    }

    fn candidates(&mut self, row: usize, limit: usize) -> &[u32] {
        self.found.clear();
        for (remaining, queries) in self.remaining.iter_mut().zip(&self.queries) {
            remaining.collect(&queries[row], limit, &mut self.found);
        }
        if self.found.len() > 1 {
            self.found.sort_unstable();
            self.found.dedup();
            if self.index.preference == Preference::Later {
                self.found.reverse();
            }
            self.found.truncate(limit);
        }
        &self.found
    }

    fn remove(&mut self, build_row: u32) {
        for remaining in &mut self.remaining {
            remaining.remove(build_row);
        }
    }
}
