//! Every build row with the same key is a candidate.

use arrow::array::ArrayRef;

use super::{Index, Matcher, Preference, Search};
use crate::engine::exec::layout::Slot;
use crate::engine::keys::Groups;
use crate::model::Result;
use crate::model::side::Side;

/// The groups of so many rows are asked for at once, so that the waits for memory overlap.
const FETCHED_ROWS: usize = 256;
/// The groups of up to so many build rows stay in the processor's cache.
const CACHED_ROWS: usize = 1 << 16;

pub struct KeyMatcher {
    preference: Preference,
}

impl KeyMatcher {
    pub(super) fn new(preference: Preference) -> Self {
        Self { preference }
    }
}

impl Matcher for KeyMatcher {
    fn slots(&self, _: Side) -> Vec<Slot> {
        Vec::new()
    }

    fn bytes_per_row(&self) -> usize {
        size_of::<bool>() + size_of::<u32>()
    }

    fn index(&self, mut groups: Groups, _: &[ArrayRef], threads: usize) -> Result<Box<dyn Index>> {
        if self.preference == Preference::Later {
            groups.reorder(threads, <[u32]>::reverse)?;
        }
        Ok(Box::new(groups))
    }
}

impl Index for Groups {
    fn search(&self) -> Box<dyn Search + '_> {
        Box::new(KeySearch {
            index: self,
            groups: Vec::new(),
            is_removed: Vec::new(),
            skips: Vec::new(),
            found: Vec::new(),
        })
    }
}

struct KeySearch<'a> {
    index: &'a Groups,
    groups: Vec<u32>,
    /// By row. It is empty until a row is removed, and so is `skips`.
    is_removed: Vec<bool>,
    /// For each position among the members, how many from there on are known to be removed.
    skips: Vec<u32>,
    found: Vec<u32>,
}

impl KeySearch<'_> {
    /// Brings the first members of the next rows' groups into the processor's cache.
    fn fetch(&self, first_row: usize) {
        let mut starts = [0; FETCHED_ROWS];
        for (start, group) in starts.iter_mut().zip(&self.groups[first_row..]) {
            *start = self.index.range(*group).start;
        }
        let firsts = starts.iter().filter_map(|start| self.index.members().get(*start));
        std::hint::black_box(firsts.fold(0, |touched, first| touched ^ first));
    }
}

impl Search for KeySearch<'_> {
    fn load(&mut self, groups: Vec<u32>, _: &[ArrayRef]) {
        self.groups = groups;
    }

    #[inline]
    fn candidates(&mut self, row: usize, limit: usize) -> &[u32] {
        let members = self.index.members();
        if row.is_multiple_of(FETCHED_ROWS) && members.len() > CACHED_ROWS {
            self.fetch(row);
        }
        let group = self.index.range(self.groups[row]);
        if self.is_removed.is_empty() {
            return &members[group.start..group.start + group.len().min(limit)];
        }
        self.found.clear();
        let mut position = group.start;
        while position < group.end && self.found.len() < limit {
            let gap_start = position;
            while position < group.end && self.is_removed[members[position] as usize] {
                position += self.skips[position].max(1) as usize;
            }
            // So no run of removed rows is walked twice, and pairing takes linear time.
            self.skips[gap_start] = (position - gap_start) as u32;
            if position < group.end {
                self.found.push(members[position]);
                position += 1;
            }
        }
        &self.found
    }

    fn remove(&mut self, build_row: u32) {
        if self.is_removed.is_empty() {
            self.is_removed = vec![false; self.index.members().len()];
            self.skips = vec![0; self.index.members().len()];
        }
        self.is_removed[build_row as usize] = true;
    }
}
