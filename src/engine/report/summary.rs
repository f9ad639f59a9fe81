//! What a join's key counts say. The summaries of partitions add up to that of the whole.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::counts::{Counts, KeyTally, Matches};
use super::suggest::Gains;
use crate::engine::sort::top::Top;
use crate::model::join::Join;
use crate::model::side::{Side, Sides};

/// Ranks keys by a count, and then by where their first row stands.
type MostFirst = (Reverse<u64>, i64);

#[derive(Default, Serialize, Deserialize)]
pub struct SideSummary {
    pub rows: u64,
    pub matched_rows: u64,
    pub null_key_rows: u64,
    pub distinct_keys: u64,
    pub duplicate_keys: u64,
    /// Where nulls match, they repeat as other keys do. Only `expect` counts that.
    pub duplicate_null_keys: u64,
    pub repeats_a_matching_key: bool,
    pub unmatched: Top<i64, Vec<u8>>,
    /// Each with its rows.
    pub repeated: Top<MostFirst, (Vec<u8>, u64)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub sides: Sides<SideSummary>,
    pub pairs: u64,
    /// The keys that give the most pairs, each with its rows.
    pub largest: Top<MostFirst, (Vec<u8>, Sides<u64>)>,
    gains: Gains,
    /// The gains of some partition are not known, so no suggestion would be exact.
    lacks_gains: bool,
}

impl Summary {
    pub fn of(counts: &Counts, join: &Join, gains: Option<Gains>) -> Self {
        let mut summary = Self {
            lacks_gains: gains.is_none(),
            gains: gains.unwrap_or_default(),
            ..Self::default()
        };
        let multiple = join.multiple();
        for (id, tally) in counts.tallies().iter().enumerate() {
            let matches = Matches::of(multiple, tally.rows);
            summary.pairs = summary.pairs.saturating_add(matches.pairs);
            if matches.pairs > 0 {
                let rank = (
                    Reverse(tally.rows.left.saturating_mul(tally.rows.right)),
                    tally.first_ordinal.left,
                );
                summary
                    .largest
                    .offer(rank, || (counts.shown(id, Side::Left), tally.rows));
            }
            for side in Side::BOTH.into_iter().filter(|side| tally.rows[*side] > 0) {
                summary.sides[side].add_key(side, tally, &matches, || counts.shown(id, side));
            }
        }
        for side in Side::BOTH {
            summary.sides[side].rows += counts.null_rows()[side];
            summary.sides[side].null_key_rows += counts.null_rows()[side];
        }
        summary
    }

    /// All rows of a join without a key are as those of one key.
    pub fn without_key(join: &Join, rows: Sides<u64>) -> Self {
        let matches = Matches::of(join.multiple(), rows);
        let side = |side| SideSummary {
            rows: rows[side],
            matched_rows: matches.rows[side],
            repeats_a_matching_key: matches.rows[side] > 1,
            ..SideSummary::default()
        };
        Self {
            sides: Sides::from_fn(side),
            pairs: matches.pairs,
            ..Self::default()
        }
    }

    pub fn gains(&self) -> Option<&Gains> {
        (!self.lacks_gains).then_some(&self.gains)
    }

    pub fn merge(&mut self, other: Self) {
        self.pairs = self.pairs.saturating_add(other.pairs);
        self.largest.merge(other.largest);
        self.gains.merge(other.gains);
        self.lacks_gains |= other.lacks_gains;
        self.sides.left.merge(other.sides.left);
        self.sides.right.merge(other.sides.right);
    }
}

impl SideSummary {
    #[inline]
    fn add_key(&mut self, side: Side, tally: &KeyTally, matches: &Matches, shown: impl Fn() -> Vec<u8>) {
        let rows = tally.rows[side];
        let is_repeated = rows > 1;
        self.rows += rows;
        self.matched_rows += matches.rows[side];
        self.repeats_a_matching_key |= is_repeated && matches.pairs > 0;
        if is_repeated {
            self.repeated
                .offer((Reverse(rows), tally.first_ordinal[side]), || (shown(), rows));
        }
        if tally.has_null {
            self.null_key_rows += rows;
            self.duplicate_null_keys += u64::from(is_repeated);
            return;
        }
        self.distinct_keys += 1;
        self.duplicate_keys += u64::from(is_repeated);
        if matches.rows[side] < rows {
            self.unmatched.offer(tally.first_ordinal[side], shown);
        }
    }

    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.matched_rows += other.matched_rows;
        self.null_key_rows += other.null_key_rows;
        self.distinct_keys += other.distinct_keys;
        self.duplicate_keys += other.duplicate_keys;
        self.duplicate_null_keys += other.duplicate_null_keys;
        self.repeats_a_matching_key |= other.repeats_a_matching_key;
        self.unmatched.merge(other.unmatched);
        self.repeated.merge(other.repeated);
    }
}
