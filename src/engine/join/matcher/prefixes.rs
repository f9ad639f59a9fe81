//! Binary searches for a whole batch of rows. They take their steps together, so that their waits for memory overlap.

use std::hint::select_unpredictable;
use std::ops::Range;

const SEARCHES_AT_ONCE: usize = 32;

/// For each search, the end of those values within its range that are at most its bound. Each range is sorted.
pub fn ends(sorted: &[i128], searches: &[(Range<usize>, i128)]) -> Vec<usize> {
    let Some(last) = sorted.len().checked_sub(1) else {
        return vec![0; searches.len()];
    };
    let mut ends = Vec::with_capacity(searches.len());
    for searches in searches.chunks(SEARCHES_AT_ONCE) {
        // Each end lies from its base up to and with its base plus its length.
        let mut open = [(0, 0); SEARCHES_AT_ONCE];
        for (open, (range, _)) in open.iter_mut().zip(searches) {
            *open = (range.start, range.len());
        }
        let longest = searches.iter().map(|(range, _)| range.len()).max().unwrap_or(0);
        for _ in 0..longest.next_power_of_two().ilog2() {
            for ((base, length), (_, bound)) in open.iter_mut().zip(searches) {
                let half = *length / 2;
                let middle = *base + half;
                *base = select_unpredictable(sorted[middle.min(last)] <= *bound, middle, *base);
                *length -= half;
            }
        }
        let end = |((base, length), (_, bound)): (&(usize, usize), &(Range<usize>, i128))| {
            base + length * usize::from(sorted[last.min(*base)] <= *bound)
        };
        ends.extend(open.iter().zip(searches).map(end));
    }
    ends
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_end_is_that_of_a_search_of_its_own(
            mut sorted in vec(-20_i128..20, 0..70),
            searches in vec((0_usize..=70, 0_usize..=70, -22_i128..22), 0..80),
        ) {
            sorted.sort_unstable();
            let within = |a: usize, b: usize| a.min(b).min(sorted.len())..a.max(b).min(sorted.len());
            let searches = Vec::from_iter(searches.into_iter().map(|(a, b, bound)| (within(a, b), bound)));
            let alone = |(range, bound): &(Range<usize>, i128)| {
                range.start + sorted[range.clone()].partition_point(|value| value <= bound)
            };
            prop_assert_eq!(ends(&sorted, &searches), Vec::from_iter(searches.iter().map(alone)));
        }
    }
}
