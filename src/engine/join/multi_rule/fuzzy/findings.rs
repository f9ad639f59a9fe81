//! What the report says of a fuzzy rule's scores.

use std::cmp::Reverse;

use crate::engine::fuzzy::Best;
use crate::engine::join::multi_rule::matches::Pair;
use crate::engine::sort::top::{SHOWN, Top};
use crate::model::Result;
use crate::model::join::Fuzzy;
use crate::model::report::{FuzzyReport, ScoredPair};
use crate::model::side::Sides;

const HISTOGRAM_STEPS: usize = 20;

/// The highest score first, and then the first left row. The bits of scores sort as the scores do.
type HighestFirst = Top<(Reverse<u64>, i64), Pair>;

#[derive(Default)]
pub struct Findings {
    histogram: [u64; HISTOGRAM_STEPS],
    ambiguous_rows: u64,
    ambiguous: HighestFirst,
    near_misses: HighestFirst,
}

impl Findings {
    /// `best` is all that was found for the left row with this number.
    pub fn add(&mut self, rule: &Fuzzy, left: i64, best: &Best) {
        let Some(first) = best.candidates().first() else {
            self.histogram[0] += 1;
            return;
        };
        self.histogram[((first.score * HISTOGRAM_STEPS as f64) as usize).min(HISTOGRAM_STEPS - 1)] += 1;
        let rank = (Reverse(first.score.to_bits()), left);
        let pair = || Pair {
            rows: Sides { left, right: first.key },
            score: Some(first.score),
        };
        if first.score < rule.threshold {
            self.near_misses.offer(rank, pair);
        } else if !best.leads_by(rule.margin) {
            self.ambiguous_rows += 1;
            self.ambiguous.offer(rank, pair);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.histogram
            .iter_mut()
            .zip(other.histogram)
            .for_each(|(rows, more)| *rows += more);
        self.ambiguous_rows += other.ambiguous_rows;
        self.ambiguous.merge(other.ambiguous);
        self.near_misses.merge(other.near_misses);
    }

    pub fn report<'a>(
        &self,
        weakest: impl Iterator<Item = &'a Pair>,
        show: impl Fn(&Pair) -> Result<ScoredPair>,
    ) -> Result<FuzzyReport> {
        Ok(FuzzyReport {
            histogram: self.histogram.into(),
            ambiguous_rows: self.ambiguous_rows,
            weakest: weakest.map(&show).collect::<Result<_>>()?,
            ambiguous: self.ambiguous.items().map(&show).collect::<Result<_>>()?,
            near_misses: self.near_misses.items().map(&show).collect::<Result<_>>()?,
        })
    }
}

/// The report of two rules together.
pub fn together(mut report: FuzzyReport, later: FuzzyReport) -> FuzzyReport {
    report
        .histogram
        .iter_mut()
        .zip(later.histogram)
        .for_each(|(rows, more)| *rows += more);
    report.ambiguous_rows += later.ambiguous_rows;
    let samples = [
        (&mut report.weakest, later.weakest, 1.0),
        (&mut report.ambiguous, later.ambiguous, -1.0),
        (&mut report.near_misses, later.near_misses, -1.0),
    ];
    for (sample, more, sign) in samples {
        sample.extend(more);
        sample.sort_by(|one, other| (sign * one.score).total_cmp(&(sign * other.score)));
        sample.truncate(SHOWN);
    }
    report
}
