//! Picks one partner for each probing row, or none: the first of its candidates that meets the condition.

use super::assemble::{Assembler, BATCH_PAIRS, Pairs};
use super::matcher::Search;
use crate::engine::exec::pipeline::Flow;
use crate::formats::spans::NO_ROW;

/// A row that has no partner yet tries so many times as many candidates in its next round.
const GROWTH: usize = 4;
/// With up to so many candidates, a row that is being paired waits to be tested along with other rows.
const FEW: usize = 64;

/// The partner of each of `row_count` rows. The candidates of all open rows are tested together, round by round.
pub fn first(assembler: &Assembler, search: &mut dyn Search, row_count: usize) -> Flow<Vec<u32>> {
    let mut partners = vec![NO_ROW; row_count];
    let mut pairs = Pairs::default();
    let test = |pairs: &mut Pairs, partners: &mut [u32]| {
        assembler.test(pairs, |row, candidate| {
            if partners[row as usize] == NO_ROW {
                partners[row as usize] = candidate;
            }
            Ok(())
        })
    };
    let mut open: Vec<_> = (0..row_count).collect();
    let mut tried = 0;
    while !open.is_empty() {
        let limit = (tried * GROWTH).max(1);
        for row in std::mem::take(&mut open) {
            let candidates = search.candidates(row, limit);
            if candidates.len() == limit {
                open.push(row);
            }
            for untried in candidates.get(tried..).unwrap_or_default().chunks(BATCH_PAIRS) {
                pairs.extend(row, untried);
                if pairs.is_full() {
                    test(&mut pairs, &mut partners)?;
                }
            }
        }
        test(&mut pairs, &mut partners)?;
        open.retain(|row| partners[*row] == NO_ROW);
        tried = limit;
    }
    Ok(partners)
}

/// As [`first`], where no condition is to be met and a partner is used up.
pub fn pair_in_order(search: &mut dyn Search, row_count: usize) -> Vec<u32> {
    let take_first = |row| {
        let Some(&partner) = search.candidates(row, 1).first() else {
            return NO_ROW;
        };
        search.remove(partner);
        partner
    };
    (0..row_count).map(take_first).collect()
}

/// As [`first`], where a partner is used up. Rows get theirs strictly in order, though they are tested together.
pub fn pair_by_condition(assembler: &Assembler, search: &mut dyn Search, row_count: usize) -> Flow<Vec<u32>> {
    let mut pairing = Pairing {
        assembler,
        search,
        pairs: Pairs::default(),
        partners: vec![NO_ROW; row_count],
    };
    // Listing many candidates costs more than testing one, so the rows after one that has many are not asked.
    let mut alone_until = 0;
    for row in 0..row_count {
        if row < alone_until {
            pairing.pair_alone(row)?;
            continue;
        }
        let candidates = pairing.search.candidates(row, FEW + 1);
        if candidates.len() > FEW {
            alone_until = row + FEW;
            // Earlier rows may still take some of these, so those are settled first.
            pairing.settle()?;
            pairing.pair_alone(row)?;
            continue;
        }
        pairing.pairs.extend(row, candidates);
        if pairing.pairs.is_full() {
            pairing.settle()?;
        }
    }
    pairing.settle()?;
    Ok(pairing.partners)
}

struct Pairing<'a, 'b> {
    assembler: &'a Assembler<'a>,
    search: &'a mut (dyn Search + 'b),
    /// Candidates that were free when they were listed.
    pairs: Pairs,
    partners: Vec<u32>,
}

impl Pairing<'_, '_> {
    fn settle(&mut self) -> Flow {
        let mut taken = foldhash::HashSet::default();
        self.assembler.test(&mut self.pairs, |row, candidate| {
            if self.partners[row as usize] == NO_ROW && taken.insert(candidate) {
                self.partners[row as usize] = candidate;
                self.search.remove(candidate);
            }
            Ok(())
        })
    }

    fn pair_alone(&mut self, row: usize) -> Flow {
        let mut tried = 0;
        while self.partners[row] == NO_ROW {
            let limit = (tried * GROWTH).max(1);
            let candidates = self.search.candidates(row, limit);
            if candidates.len() <= tried {
                break;
            }
            self.pairs.extend(row, &candidates[tried..]);
            self.settle()?;
            tried = limit;
        }
        Ok(())
    }
}
