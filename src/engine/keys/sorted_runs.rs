//! Numbers for integer keys that come in long ascending runs, as those of a sorted table do. Such keys need no table:
//! one that lies between the known runs is new.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::formats::spans::NO_ROW;

/// A search among the runs pays where it serves so many keys.
const KEYS_PER_SEARCH: usize = 32;
/// So many searches are made however few keys there are.
const FREE_SEARCHES: usize = 16;

/// Its user keeps the known keys, by their numbers.
#[derive(Default)]
pub struct SortedRuns {
    /// The numbers of each run, by its least key. Their keys ascend, and no two runs overlap.
    runs: BTreeMap<i64, Range<usize>>,
    searches: usize,
}

impl SortedRuns {
    /// The least key and the greatest.
    pub fn ends(&self, known: &[i64]) -> Option<(i64, i64)> {
        let (least, _) = self.runs.first_key_value()?;
        let (_, last) = self.runs.last_key_value()?;
        Some((*least, known[last.end - 1]))
    }

    /// The number of a key, or [`NO_ROW`].
    pub fn find(&self, key: i64, known: &[i64]) -> u32 {
        let Some((_, run)) = self.runs.range(..=key).next_back() else {
            return NO_ROW;
        };
        let position = known[run.clone()].binary_search(&key);
        position.map_or(NO_ROW, |position| (run.start + position) as u32)
    }

    /// The position of each key in `known`, to which it adds the new ones. Nothing where the runs have turned out too
    /// short. It has then added those of some first rows.
    pub fn insert(&mut self, keys: &[i64], known: &mut Vec<i64>) -> Option<Vec<u32>> {
        let mut ids = vec![0; keys.len()];
        let mut row = 0;
        while row < keys.len() {
            self.searches += 1;
            if self.searches > FREE_SEARCHES + known.len() / KEYS_PER_SEARCH {
                return None;
            }
            row += self.insert_first(&keys[row..], &mut ids[row..], known);
        }
        Some(ids)
    }

    /// Numbers as many of the first rows as one search serves, and returns their count.
    fn insert_first(&mut self, keys: &[i64], ids: &mut [u32], known: &mut Vec<i64>) -> usize {
        let first = keys[0];
        if let Some((_, run)) = self.runs.range_mut(..=first).next_back() {
            match known[run.clone()].binary_search(&first) {
                Ok(position) => {
                    let rows = keys.iter().take_while(|key| **key == first).count();
                    ids[..rows].fill((run.start + position) as u32);
                    return rows;
                }
                Err(position) if position < run.len() => {
                    let greater = run.start + position..run.end;
                    run.end = greater.start;
                    self.runs.insert(known[greater.start], greater);
                }
                Err(_) => {}
            }
        }
        let most = self.runs.range(first..).next().map_or(i64::MAX, |(least, _)| least - 1);
        let goes_on = |pair: &&[i64]| pair[0] <= pair[1] && pair[1] <= most;
        let rows = 1 + keys.windows(2).take_while(goes_on).count();
        let start = known.len();
        known.resize(start + rows, 0);
        let places = known.as_mut_slice();
        let (mut id, mut previous) = (start, first);
        // A branch on whether a key is new would often be mispredicted.
        for (own, key) in ids.iter_mut().zip(&keys[..rows]) {
            id += usize::from(*key != previous);
            previous = *key;
            places[id] = *key;
            *own = id as u32;
        }
        known.truncate(id + 1);
        self.runs.insert(first, start..id + 1);
        rows
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_in_any_order_are_numbered_as_they_first_came(keys in vec(-6_i64..6, 1..=FREE_SEARCHES)) {
            let (mut runs, mut known, mut seen) = (SortedRuns::default(), Vec::new(), IndexSet::new());
            let expected = Vec::from_iter(keys.iter().map(|key| seen.insert_full(*key).0 as u32));
            prop_assert_eq!(runs.insert(&keys, &mut known), Some(expected));
            for key in -7_i64..7 {
                prop_assert_eq!(runs.find(key, &known), seen.get_index_of(&key).map_or(NO_ROW, |id| id as u32));
            }
            prop_assert_eq!(runs.ends(&known), keys.iter().copied().min().zip(keys.iter().copied().max()));
        }
    }
}
