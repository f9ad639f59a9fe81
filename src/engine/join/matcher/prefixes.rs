//! Searches in sorted groups, for a whole batch of rows. A directory narrows each search to a few values. The searches
//! then take their steps together, so that their waits for memory overlap.

use std::hint::{black_box, select_unpredictable};
use std::ops::Range;

const SEARCHES_AT_ONCE: usize = 32;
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

    /// Where a search's bucket is in the directory. It is [`NO_ENTRY`] in a small group.
    #[inline]
    fn entry(&self, (group, bound): &PrefixSearch) -> usize {
        if group.len() < LEAST_DIRECTED {
            return NO_ENTRY;
        }
        group.start + Buckets::of(&self.values[group.clone()]).number(*bound)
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
        for searches in searches.chunks(SEARCHES_AT_ONCE) {
            let mut entries = [NO_ENTRY; SEARCHES_AT_ONCE];
            for (entry, search) in entries.iter_mut().zip(searches) {
                *entry = self.entry(search);
            }
            // The processor looks only so far ahead, so the loops that wait for memory do nothing else.
            let starts = entries.iter().filter_map(|entry| self.directory.get(*entry));
            black_box(starts.fold(0, |touched, start| touched ^ start));
            // Each end lies from its base up to and with its base plus its length.
            let mut open = [(0, 0); SEARCHES_AT_ONCE];
            for ((open, (group, _)), entry) in open.iter_mut().zip(searches).zip(entries) {
                *open = self.narrowed(group, entry);
            }
            let middles = open
                .iter()
                .map(|(base, length)| sorted[last.min(base + length / 2)] as u64);
            black_box(middles.fold(0, |touched, middle| touched ^ middle));
            let longest = open.iter().map(|(_, length)| *length).max().unwrap_or(0);
            for _ in 0..longest.next_power_of_two().ilog2() {
                for ((base, length), (_, bound)) in open.iter_mut().zip(searches) {
                    let half = *length / 2;
                    let middle = *base + half;
                    *base = select_unpredictable(sorted[middle.min(last)] <= *bound, middle, *base);
                    *length -= half;
                }
            }
            let end = |((base, length), (_, bound)): (&(usize, usize), &PrefixSearch)| {
                base + length * usize::from(sorted[last.min(*base)] <= *bound)
            };
            ends.extend(open.iter().zip(searches).map(end));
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
            searches in vec((0_usize..3, value()), 0..80),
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
