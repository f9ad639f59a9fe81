//! Searches in sorted groups, for a whole batch of rows. A directory narrows each search to a few values. The searches
//! then take their steps together, so that their waits for memory overlap.

use std::hint::{black_box, select_unpredictable};
use std::ops::Range;

/// What so many searches read is asked for at once.
const FETCHED_SEARCHES: usize = 256;
/// So many take their steps together, which are as many as the longest of them needs.
const SEARCHES_AT_ONCE: usize = 16;
/// A smaller group is searched as quickly without a directory.
const LEAST_DIRECTED: usize = 16;
const NO_ENTRY: usize = usize::MAX;

/// A group's place among the values, and the bound that is sought in it.
pub type PrefixSearch = (Range<usize>, i128);

/// Values that are sorted within each group.
pub struct SortedGroups {
    values: Vec<i128>,
    /// A group's span is cut into even buckets. At the group's start plus a bucket's number stands the position of
    /// the first value that is in that bucket or a later one.
    directory: Vec<u32>,
}

/// The buckets of a group: fewer than it has values, each 2^`shift` wide.
struct Buckets {
    least: i128,
    greatest: i128,
    shift: u32,
}

impl Buckets {
    #[inline]
    fn of(group: &[i128]) -> Self {
        let least = group[0];
        let greatest = group[group.len() - 1];
        let span_bits = i128::BITS - greatest.abs_diff(least).leading_zeros();
        Self {
            least,
            greatest,
            shift: span_bits.saturating_sub((group.len() - 1).ilog2()),
        }
    }

    #[inline]
    fn number(&self, value: i128) -> usize {
        (value.max(self.least).min(self.greatest).abs_diff(self.least) >> self.shift) as usize
    }
}

impl SortedGroups {
    pub const BYTES_PER_VALUE: usize = size_of::<i128>() + size_of::<u32>();

    pub fn new(values: Vec<i128>, groups: impl Iterator<Item = Range<usize>>) -> Self {
        let mut directory = vec![0; values.len()];
        for group in groups.filter(|group| group.len() >= LEAST_DIRECTED) {
            let buckets = Buckets::of(&values[group.clone()]);
            let mut filled = group.start;
            for position in group.clone() {
                let end = group.start + buckets.number(values[position]) + 1;
                directory[filled..end].fill(position as u32);
                filled = end;
            }
            directory[filled..group.end].fill(group.end as u32);
        }
        Self { values, directory }
    }

    pub fn values(&self) -> &[i128] {
        &self.values
    }

    /// Writes where each search's bucket is in the directory. In a small group it is [`NO_ENTRY`].
    fn find_entries(&self, searches: &[PrefixSearch], entries: &mut [usize]) {
        let mut rest = entries;
        for run in searches.chunk_by(|(group, _), (next, _)| group == next) {
            let (entries, later) = rest.split_at_mut(run.len());
            rest = later;
            let (group, _) = &run[0];
            if group.len() < LEAST_DIRECTED {
                entries.fill(NO_ENTRY);
                continue;
            }
            let buckets = Buckets::of(&self.values[group.clone()]);
            for (entry, (_, bound)) in entries.iter_mut().zip(run) {
                *entry = group.start + buckets.number(*bound);
            }
        }
    }

    /// The start and the length of the part of a group in which a search ends.
    #[inline]
    fn narrowed(&self, group: &Range<usize>, entry: usize) -> (usize, usize) {
        match self.directory.get(entry..) {
            Some([start, end, ..]) => (*start as usize, (end - start) as usize),
            _ => (group.start, group.len()),
        }
    }

    /// For each search, the end of those values of its group that are at most its bound.
    pub fn ends(&self, searches: &[PrefixSearch]) -> Vec<usize> {
        let sorted = &self.values[..];
        let Some(last) = sorted.len().checked_sub(1) else {
            return vec![0; searches.len()];
        };
        let mut ends = Vec::with_capacity(searches.len());
        let mut entries = [NO_ENTRY; FETCHED_SEARCHES];
        // Each end lies from its base up to and with its base plus its length.
        let mut open = [(0, 0); FETCHED_SEARCHES];
        for searches in searches.chunks(FETCHED_SEARCHES) {
            let entries = &mut entries[..searches.len()];
            let open = &mut open[..searches.len()];
            self.find_entries(searches, entries);
            // The processor looks only so far ahead, so the loops that wait for memory do nothing else.
            for ((open, (group, _)), entry) in open.iter_mut().zip(searches).zip(entries.iter()) {
                *open = self.narrowed(group, *entry);
            }
            let both_ends = |&(base, length): &(usize, usize)| {
                (sorted[last.min(base)] ^ sorted[last.min(base + length.saturating_sub(1))]) as u64
            };
            black_box(open.iter().map(both_ends).fold(0, |touched, value| touched ^ value));
            for (open, searches) in open.chunks_mut(SEARCHES_AT_ONCE).zip(searches.chunks(SEARCHES_AT_ONCE)) {
                let longest = open.iter().map(|(_, length)| *length).max().unwrap_or(0);
                // A step leaves half of a length, rounded down, so the last one leaves none.
                for _ in 0..usize::BITS - longest.leading_zeros() {
                    for ((base, length), (_, bound)) in open.iter_mut().zip(searches) {
                        let half = *length / 2;
                        let is_before = sorted[last.min(*base + half)] <= *bound;
                        *base += select_unpredictable(is_before, *length - half, 0);
                        *length = half;
                    }
                }
            }
            ends.extend(open.iter().map(|(base, _)| *base));
        }
        ends
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = i128> {
        prop_oneof![60 => -20_i128..20, 20 => -2000_i128..2000, 1 => Just(i128::MIN), 1 => Just(i128::MAX)]
    }

    proptest! {
        #[test]
        fn each_end_is_that_of_a_search_of_its_own(
            mut groups in vec(vec(value(), 0..70), 3),
            searches in vec((0_usize..3, value()), 0..600),
        ) {
            let mut ranges = Vec::<Range<usize>>::new();
            for group in &mut groups {
                group.sort_unstable();
                let start = ranges.last().map_or(0, |earlier| earlier.end);
                ranges.push(start..start + group.len());
            }
            let sorted = SortedGroups::new(groups.concat(), ranges.iter().cloned());
            let searches = Vec::from_iter(searches.into_iter().map(|(group, bound)| (ranges[group].clone(), bound)));
            let alone = |(range, bound): &PrefixSearch| {
                range.start + sorted.values()[range.clone()].partition_point(|value| value <= bound)
            };
            prop_assert_eq!(sorted.ends(&searches), Vec::from_iter(searches.iter().map(alone)));
        }
    }
}
