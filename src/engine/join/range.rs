//! Narrows a condition's candidates to the right rows within its bounds, without comparing every pair.
//!
//! Each group is sorted by the value that must be at most the left row's, which makes those rows a prefix.
//! A tree of maxima then finds the ones in it whose other value is at least the left row's. Values are cut
//! to 128 bits, so this gives a few rows too many and never too few; the condition itself has the last word.

use std::ops::Range;

use super::index::Index;
use crate::engine::terms::{Computed, Slots};
use crate::formats::batch::Batch;

const SLICE_ROWS: usize = 1 << 16;

/// For each bound, what the left and the right side compute.
pub type Bounds = [Option<[Computed; 2]>; 2];

/// For each row, its value for each bound, or nothing where one is null.
pub type Values = Vec<Option<[u128; 2]>>;

/// Nothing where they cannot be computed: another part of the condition may guard against that.
pub fn values(bounds: &Bounds, side: usize, slots: &Slots, batch: &Batch) -> Option<Values> {
    let mut values = vec![Some([0; 2]); batch.rows];
    for (n, bound) in bounds.iter().enumerate().filter_map(|(n, bound)| Some((n, bound.as_ref()?))) {
        for start in (0..batch.rows).step_by(SLICE_ROWS) {
            let slice = batch.slice(start, (batch.rows - start).min(SLICE_ROWS));
            let columns = bound[side].columns(slots, &slice).ok()?;
            for (value, rank) in values[start..].iter_mut().zip(bound[side].compiled.ranks(&columns, slice.rows).ok()?)
            {
                *value = value.zip(rank).map(|(mut ranks, rank)| {
                    ranks[n] = rank;
                    ranks
                });
            }
        }
    }
    Some(values)
}

pub struct Ranges {
    /// The index's members, each group sorted by its first value, and that value of each.
    members: Vec<u32>,
    lows: Vec<u128>,
    /// A binary tree whose leaves are the members' second values.
    highs: Vec<u128>,
}

impl Ranges {
    pub fn new(index: &mut Index, values: &Values) -> Self {
        let value = |row: &u32| values[*row as usize].unwrap_or([u128::MAX, 0]);
        let in_order = index.members.clone();
        index.each_group(|members| members.sort_unstable_by_key(value));
        let members = std::mem::replace(&mut index.members, in_order);
        let mut highs = vec![0; members.len()];
        highs.extend(members.iter().map(|row| value(row)[1]));
        (1..members.len()).rev().for_each(|node| highs[node] = highs[2 * node].max(highs[2 * node + 1]));
        Self { lows: members.iter().map(|row| value(row)[0]).collect(), members, highs }
    }

    /// Adds up to `limit` rows of a group that are within a left row's bounds, in no order.
    pub fn within(&self, group: Range<usize>, [most, least]: [u128; 2], limit: usize, out: &mut Vec<u32>) {
        let mut low = group.start + self.members.len();
        let mut high = low + self.lows[group].partition_point(|value| *value <= most);
        while low < high {
            for node in [(low % 2 == 1).then_some(low), (high % 2 == 1).then_some(high - 1)].into_iter().flatten() {
                self.descend(node, least, limit, out);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
    }

    fn descend(&self, node: usize, least: u128, limit: usize, out: &mut Vec<u32>) {
        match node.checked_sub(self.members.len()) {
            _ if self.highs[node] < least || out.len() >= limit => {}
            Some(leaf) => out.push(self.members[leaf]),
            None => (0..2).for_each(|child| self.descend(2 * node + child, least, limit, out)),
        }
    }
}
