//! How many rows a join adds by matching one row with several. That is work which the size of its inputs does not show.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::side::{Side, Sides};

#[derive(Default)]
pub struct Fanout {
    expected_rows: Sides<AtomicU64>,
    probed_rows: Sides<AtomicU64>,
    /// Pairs beyond the first of each probing row.
    extra_pairs: AtomicU64,
    /// Known beforehand where a report has counted them.
    counted_extra_pairs: AtomicU64,
}

impl Fanout {
    pub fn expect_rows(&self, side: Side, rows: u64) {
        self.expected_rows[side].store(rows, Relaxed);
    }

    pub fn expect_extra_pairs(&self, pairs: u64) {
        self.counted_extra_pairs.store(pairs, Relaxed);
    }

    pub fn note(&self, side: Side, rows: usize, extra_pairs: usize) {
        self.probed_rows[side].fetch_add(rows as u64, Relaxed);
        self.extra_pairs.fetch_add(extra_pairs as u64, Relaxed);
    }

    pub fn has_begun(&self) -> bool {
        Side::BOTH.iter().any(|side| self.probed_rows[*side].load(Relaxed) > 0)
    }

    pub fn extra_pairs(&self) -> f64 {
        self.extra_pairs.load(Relaxed) as f64
    }

    /// At its end, if the rows to come are like those so far.
    pub fn expected_extra_pairs(&self) -> f64 {
        let growth = |side: Side| match self.probed_rows[side].load(Relaxed) {
            0 => 1.0,
            probed => self.expected_rows[side].load(Relaxed) as f64 / probed as f64,
        };
        let growth = Side::BOTH.into_iter().map(growth).fold(1.0, f64::max);
        (self.extra_pairs() * growth).max(self.counted_extra_pairs.load(Relaxed) as f64)
    }
}
