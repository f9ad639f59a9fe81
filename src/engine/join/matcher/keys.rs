//! Every build row with the same key is a candidate.

use arrow::array::ArrayRef;

use super::{Index, Matcher, Preference, Search};
use crate::engine::exec::layout::Slot;
use crate::engine::keys::Groups;
use crate::model::Result;
use crate::model::side::Side;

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

impl Search for KeySearch<'_> {
    fn load(&mut self, groups: Vec<u32>, _: &[ArrayRef]) {
        self.groups = groups;
    }

    #[inline]
    fn candidates(&mut self, row: usize, limit: usize) -> &[u32] {
        let group = self.index.range(self.groups[row]);
        let members = self.index.members();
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
