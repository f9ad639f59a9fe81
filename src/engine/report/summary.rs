//! What a join's key counts say. Summaries of partitions add up to that of the whole.

use std::cmp::Reverse;

use super::census::Counts;
use super::suggest::Gains;
use crate::model::plan::Join;
use crate::model::spec::Multiple;

const SHOWN: usize = 10;

/// The few items with the least ranks.
pub struct Top<R, T>(pub Vec<(R, T)>);

impl<R, T> Default for Top<R, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R: Ord, T> Top<R, T> {
    #[inline]
    pub fn offer(&mut self, rank: R, item: impl FnOnce() -> T) {
        if self.0.get(SHOWN - 1).is_none_or(|(worst, _)| rank < *worst) {
            self.0.insert(self.0.partition_point(|(other, _)| *other <= rank), (rank, item()));
            self.0.truncate(SHOWN);
        }
    }

    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(rank, item)| self.offer(rank, || item));
    }
}

/// Ranks keys by their rows, and then by where the first of those stands.
type MostRows = (Reverse<u64>, i64);

/// Keys are canonical lines.
#[derive(Default)]
pub struct SideSummary {
    pub rows: u64,
    pub matched: u64,
    pub nulls: u64,
    pub distinct: u64,
    pub duplicates: u64,
    /// Where nulls match, they repeat as other keys do. Only `expect` counts that.
    pub duplicates_with_null: u64,
    /// Whether a key that matches repeats.
    pub repeats: bool,
    pub unmatched: Top<i64, Vec<u8>>,
    pub repeated: Top<MostRows, Vec<u8>>,
}

#[derive(Default)]
pub struct Summary {
    pub sides: [SideSummary; 2],
    pub pairs: u64,
    pub largest: Top<MostRows, (Vec<u8>, [u64; 2])>,
    pub gains: Gains,
}

/// The pairs that a key with these rows on each side gives, and the rows of each side in them.
pub fn matches(multiple: Multiple, [left, right]: [u64; 2]) -> (u64, [u64; 2]) {
    match multiple {
        _ if left == 0 || right == 0 => (0, [0, 0]),
        Multiple::All => (left.saturating_mul(right), [left, right]),
        Multiple::First | Multiple::Last => (left, [left, 1]),
        Multiple::Pair => (left.min(right), [left.min(right); 2]),
    }
}

impl Summary {
    pub fn of(counts: &Counts, join: &Join, suggests: bool) -> Self {
        let mut summary =
            Self { gains: if suggests { Gains::of(counts, join) } else { Gains::default() }, ..Self::default() };
        for (n, entry) in counts.entries.iter().enumerate() {
            let (pairs, matched) = matches(join.multiple, entry.rows);
            summary.pairs = summary.pairs.saturating_add(pairs);
            if pairs > 0 {
                summary.largest.offer((Reverse(entry.rows[0].saturating_mul(entry.rows[1])), entry.first[0]), || {
                    (counts.shown(n, 0), entry.rows)
                });
            }
            for (side, own) in summary.sides.iter_mut().enumerate().filter(|(side, _)| entry.rows[*side] > 0) {
                let rows = entry.rows[side];
                (own.rows, own.matched) = (own.rows + rows, own.matched + matched[side]);
                own.repeats |= pairs > 0 && rows > 1;
                if rows > 1 {
                    own.repeated.offer((Reverse(rows), entry.first[side]), || counts.shown(n, side));
                }
                if entry.has_null {
                    own.duplicates_with_null += u64::from(rows > 1);
                    own.nulls += rows;
                    continue;
                }
                own.distinct += 1;
                own.duplicates += u64::from(rows > 1);
                if matched[side] < rows {
                    own.unmatched.offer(entry.first[side], || counts.shown(n, side));
                }
            }
        }
        for (own, nulls) in summary.sides.iter_mut().zip(counts.nulls) {
            (own.rows, own.nulls) = (own.rows + nulls, own.nulls + nulls);
        }
        summary
    }

    pub fn merge(&mut self, other: Self) {
        self.pairs = self.pairs.saturating_add(other.pairs);
        self.largest.merge(other.largest);
        self.gains.merge(other.gains);
        for (own, other) in self.sides.iter_mut().zip(other.sides) {
            own.rows += other.rows;
            own.matched += other.matched;
            own.nulls += other.nulls;
            own.distinct += other.distinct;
            own.duplicates += other.duplicates;
            own.duplicates_with_null += other.duplicates_with_null;
            own.repeats |= other.repeats;
            own.unmatched.merge(other.unmatched);
            own.repeated.merge(other.repeated);
        }
    }
}
