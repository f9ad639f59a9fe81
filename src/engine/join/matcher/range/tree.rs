//! Finds the intervals of a group whose low is at most one value, and whose high is at least another.
//!
//! Each group is sorted by its lows, which makes the first part of that a prefix. Over all members stands a segment
//! tree: node 1 is the root, node `n` has the children `2n` and `2n + 1`, and the leaves start at the count of members.
//! A node knows the greatest high below it, and the most preferred row.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::Preference;
use crate::engine::join::matcher::prefixes::SortedGroups;
use crate::engine::keys::Groups;
use crate::model::Result;

/// So many members at the end of a prefix are looked at one by one. For intervals that seldom overlap, that is all.
const NEAR_MEMBERS: usize = 8;
/// What so many queries read stays in the processor's cache.
const QUERIES_AT_ONCE: usize = 256;
/// The priority of a row that cannot be found.
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub low: i128,
    pub high: i128,
}

pub struct Query {
    /// The members whose lows are small enough.
    members: Range<u32>,
    least_high: i128,
    /// Where no member but the last can be found: its priority, or [`ABSENT`] if it is not found either.
    only: Option<u32>,
}

pub struct IntervalTree {
    groups: Groups,
    preference: Preference,
    /// By member.
    lows: SortedGroups,
    /// By member: the greatest high of its group up to and with it.
    running_highs: Vec<i128>,
    /// By node.
    highs: Vec<i128>,
    /// By node: the least priority. A row's priority is its place in the order of preference.
    priorities: Vec<u32>,
}

/// Fills in the inner nodes of a segment tree from its leaves.
fn segment_tree<T: Copy>(leaves: impl ExactSizeIterator<Item = T>, blank: T, combine: impl Fn(T, T) -> T) -> Vec<T> {
    let count = leaves.len();
    let mut nodes = Vec::with_capacity(2 * count);
    nodes.resize(count, blank);
    nodes.extend(leaves);
    for node in (1..count).rev() {
        nodes[node] = combine(nodes[2 * node], nodes[2 * node + 1]);
    }
    nodes
}

impl Preference {
    /// A row's priority, and also the row of a priority.
    fn flip(self, number: u32) -> u32 {
        match self {
            Self::Earlier => number,
            Self::Later => ABSENT - 1 - number,
        }
    }
}

impl IntervalTree {
    /// The lows, three highs, four numbers more while it is built, and the priorities twice where rows are removed.
    pub const BYTES_PER_ROW: usize = SortedGroups::BYTES_PER_VALUE + 7 * size_of::<i128>() + 7 * size_of::<u32>();

    /// A row without an interval is never found.
    pub(super) fn new(
        mut groups: Groups,
        interval: impl Fn(u32) -> Option<Bounds> + Sync,
        preference: Preference,
        threads: usize,
    ) -> Result<Self> {
        let low = |row: &u32| interval(*row).map_or(i128::MAX, |interval| interval.low);
        let high = |row: &u32| interval(*row).map_or(i128::MIN, |interval| interval.high);
        let priority = |row: &u32| interval(*row).map_or(ABSENT, |_| preference.flip(*row));
        groups.reorder(threads, |members| members.sort_by_cached_key(low))?;
        let members = groups.members();
        let highs = segment_tree(members.iter().map(high), i128::MIN, i128::max);
        let mut running_highs = highs[members.len()..].to_vec();
        for member in groups.ranges().flat_map(|group| group.skip(1)) {
            running_highs[member] = running_highs[member].max(running_highs[member - 1]);
        }
        let priorities = segment_tree(members.iter().map(priority), ABSENT, u32::min);
        Ok(Self {
            lows: SortedGroups::new(members.iter().map(low).collect(), groups.ranges()),
            running_highs,
            highs,
            priorities,
            groups,
            preference,
        })
    }

    fn first_leaf(&self) -> usize {
        self.running_highs.len()
    }

    /// The query of each probe row. `asked` gives its greatest low and its least high, unless one is null.
    pub fn queries(&self, groups: &[u32], asked: impl Fn(usize) -> Option<Bounds>) -> Vec<Query> {
        let mut queries = Vec::with_capacity(groups.len());
        let mut searches = Vec::with_capacity(QUERIES_AT_ONCE);
        let mut least_highs = Vec::with_capacity(QUERIES_AT_ONCE);
        for groups in groups.chunks(QUERIES_AT_ONCE) {
            for (row, group) in (queries.len()..).zip(groups) {
                let (search, least_high) = match asked(row) {
                    Some(asked) => ((self.groups.range(*group), asked.low), asked.high),
                    None => ((0..0, 0), 0),
                };
                searches.push(search);
                least_highs.push(least_high);
            }
            let ends = self.lows.ends(&searches);
            self.fetch_before(&ends);
            let query = |(((group, _), end), least_high): (((Range<usize>, i128), usize), i128)| Query {
                members: group.start as u32..end as u32,
                least_high,
                only: self.only_match(group.start..end, least_high),
            };
            queries.extend(searches.drain(..).zip(ends).zip(least_highs.drain(..)).map(query));
        }
        queries
    }

    /// Brings what [`Self::only_match`] reads into the processor's cache, in a loop so short that the waits overlap.
    fn fetch_before(&self, ends: &[usize]) {
        let leaves = &self.priorities[self.first_leaf()..];
        let touch =
            |last: usize| (self.running_highs[last.saturating_sub(1)] ^ self.running_highs[last]) as u32 ^ leaves[last];
        let lasts = ends.iter().filter_map(|end| end.checked_sub(1));
        std::hint::black_box(lasts.fold(0, |touched, last| touched ^ touch(last)));
    }

    /// Settles a query among intervals that do not overlap. No branch waits for memory, so many are under way at once.
    #[inline]
    fn only_match(&self, members: Range<usize>, least_high: i128) -> Option<u32> {
        if members.is_empty() {
            return Some(ABSENT);
        }
        let last = members.end - 1;
        let has_earlier = (members.len() > 1) & (self.running_highs[last.saturating_sub(1)] >= least_high);
        let priority = self.priorities[self.first_leaf() + last];
        let only = std::hint::select_unpredictable(self.running_highs[last] >= least_high, priority, ABSENT);
        (!has_earlier).then_some(only)
    }

    pub fn remaining(&self) -> Remaining<'_> {
        Remaining {
            tree: self,
            priorities: Cow::Borrowed(&self.priorities),
            leaves: Vec::new(),
            open: BinaryHeap::new(),
        }
    }
}

/// A tree without the rows that have been removed.
pub struct Remaining<'a> {
    tree: &'a IntervalTree,
    priorities: Cow<'a, [u32]>,
    /// The leaf of each row. It is empty until one is removed.
    leaves: Vec<u32>,
    /// The nodes still to be visited, each with its priority.
    open: BinaryHeap<Reverse<(u32, usize)>>,
}

impl Remaining<'_> {
    fn may_hold(&self, node: usize, query: &Query) -> bool {
        self.tree.highs[node] >= query.least_high && self.priorities[node] != ABSENT
    }

    fn row_of(&self, leaf: usize) -> u32 {
        self.tree.preference.flip(self.priorities[leaf])
    }

    /// Adds the rows that a query finds to `found`, in no order. Past the `limit` most preferred it may leave some out.
    pub fn collect(&mut self, query: &Query, limit: usize, found: &mut Vec<u32>) {
        if let Some(only) = query.only.filter(|_| self.leaves.is_empty()) {
            found.extend((only != ABSENT).then(|| self.tree.preference.flip(only)));
            return;
        }
        let first_leaf = self.tree.first_leaf();
        let start = query.members.start as usize;
        let mut end = query.members.end as usize;
        for _ in 0..=NEAR_MEMBERS {
            if end == start || self.tree.running_highs[end - 1] < query.least_high {
                return;
            }
            end -= 1;
            if self.may_hold(first_leaf + end, query) {
                found.push(self.row_of(first_leaf + end));
            }
        }
        let nodes = covering_nodes(first_leaf + start..first_leaf + end);
        if limit >= end - start {
            nodes.into_iter().for_each(|node| self.collect_all(node, query, found));
        } else {
            self.collect_best(nodes, query, limit, found);
        }
    }

    fn collect_all(&self, node: usize, query: &Query, found: &mut Vec<u32>) {
        if !self.may_hold(node, query) {
            return;
        }
        if node >= self.tree.first_leaf() {
            found.push(self.row_of(node));
        } else {
            self.collect_all(2 * node, query, found);
            self.collect_all(2 * node + 1, query, found);
        }
    }

    /// A best-first search: no row below a node is preferred to the node's own priority, so leaves come in order.
    fn collect_best(&mut self, nodes: Vec<usize>, query: &Query, mut wanted: usize, found: &mut Vec<u32>) {
        self.open.clear();
        nodes.into_iter().for_each(|node| self.offer(node, query));
        while wanted > 0
            && let Some(Reverse((_, node))) = self.open.pop()
        {
            if node >= self.tree.first_leaf() {
                found.push(self.row_of(node));
                wanted -= 1;
            } else {
                self.offer(2 * node, query);
                self.offer(2 * node + 1, query);
            }
        }
    }

    fn offer(&mut self, node: usize, query: &Query) {
        if self.may_hold(node, query) {
            self.open.push(Reverse((self.priorities[node], node)));
        }
    }

    pub fn remove(&mut self, row: u32) {
        let members = self.tree.groups.members();
        if self.leaves.is_empty() {
            self.leaves = vec![0; members.len()];
            for (member, row) in members.iter().enumerate() {
                self.leaves[*row as usize] = (members.len() + member) as u32;
            }
        }
        let priorities = self.priorities.to_mut();
        let mut node = self.leaves[row as usize] as usize;
        priorities[node] = ABSENT;
        while node > 1 {
            node /= 2;
            priorities[node] = priorities[2 * node].min(priorities[2 * node + 1]);
        }
    }
}

/// The few nodes that have just these leaves below them.
fn covering_nodes(Range { mut start, mut end }: Range<usize>) -> Vec<usize> {
    let mut nodes = Vec::new();
    while start < end {
        // A right child at the start and a left child at the end have parents that reach outside.
        if start % 2 == 1 {
            nodes.push(start);
        }
        if end % 2 == 1 {
            nodes.push(end - 1);
        }
        start = start.div_ceil(2);
        end /= 2;
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_finds_the_most_preferred_of_the_rows_that_a_plain_loop_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in (1..60).chain([300, 1000]) {
            let longest = rng.i128(1..100);
            let mut interval = |_| {
                let low = rng.i128(0..100);
                (rng.u8(..9) > 0).then(|| Bounds {
                    low,
                    high: low + rng.i128(0..longest),
                })
            };
            let mut intervals: Vec<_> = (0..count).map(&mut interval).collect();
            let group_of_row: Vec<_> = (0..count).map(|row| row % 2).collect();
            let preference = rng.choice([Preference::Earlier, Preference::Later]).unwrap();
            let tree = IntervalTree::new(
                Groups::new(&group_of_row).listed(),
                |row| intervals[row as usize],
                preference,
                1,
            )
            .unwrap();
            let mut remaining = tree.remaining();
            for _ in 0..50 {
                let asked = Bounds {
                    low: rng.i128(0..110),
                    high: rng.i128(0..110),
                };
                let limit = rng.choice([1, 4, usize::MAX]).unwrap();
                let best = |mut rows: Vec<u32>| {
                    rows.sort_by_key(|row| preference.flip(*row));
                    rows.truncate(limit);
                    rows
                };
                let fits = |row: &u32| {
                    intervals[*row as usize].is_some_and(|own| own.low <= asked.low && own.high >= asked.high)
                };
                let expected = best((0..count).step_by(2).filter(fits).collect());
                let mut found = Vec::new();
                remaining.collect(&tree.queries(&[0], |_| Some(asked))[0], limit, &mut found);
                assert_eq!(best(found), expected);
                if let Some(first) = expected.first() {
                    remaining.remove(*first);
                    intervals[*first as usize] = None;
                }
            }
        }
    }
}
