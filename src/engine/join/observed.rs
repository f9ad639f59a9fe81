//! What a join met while it ran: its strategy, and whether it saw any rows and any match.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::engine::exec::fanout::Fanout;
use crate::model::job::JoinRun;
use crate::model::report::FuzzyReport;
use crate::model::side::{Side, Sides};

#[derive(Default, Serialize, Deserialize)]
pub struct Observed {
    has_rows: Sides<AtomicBool>,
    has_match: AtomicBool,
    /// A limit ended the join before it had seen all rows.
    was_cut_short: AtomicBool,
    #[serde(skip)]
    run: Mutex<Option<JoinRun>>,
    /// For a multi-rule join: the left rows that each rule matched.
    #[serde(skip)]
    rows_by_rule: Mutex<Vec<u64>>,
    /// Where its fuzzy rules explain their scores.
    #[serde(skip)]
    fuzzy: Mutex<Option<FuzzyReport>>,
    #[serde(skip)]
    pub fanout: Arc<Fanout>,
}

/// Writing only once keeps the flag's cache line shared among the cores.
fn raise(flag: &AtomicBool, holds: impl FnOnce() -> bool) {
    if !flag.load(Relaxed) && holds() {
        flag.store(true, Relaxed);
    }
}

impl Observed {
    pub(super) fn note_rows(&self, side: Side, rows: usize) {
        raise(&self.has_rows[side], || rows > 0);
    }

    /// `has_match` is not asked once a match has been seen.
    pub(super) fn note_match(&self, has_match: impl FnOnce() -> bool) {
        raise(&self.has_match, has_match);
    }

    pub(super) fn note_cut_short(&self) {
        raise(&self.was_cut_short, || true);
    }

    pub(super) fn note_run(&self, run: JoinRun) {
        *self.run.lock() = Some(run);
    }

    pub(super) fn note_rows_by_rule(&self, rows: Vec<u64>) {
        *self.rows_by_rule.lock() = rows;
    }

    pub(super) fn note_fuzzy(&self, report: Option<FuzzyReport>) {
        *self.fuzzy.lock() = report;
    }

    pub fn fuzzy(&self) -> Option<FuzzyReport> {
        self.fuzzy.lock().clone()
    }

    pub fn rows_by_rule(&self) -> Vec<u64> {
        self.rows_by_rule.lock().clone()
    }

    /// Nothing where it did not run in this process.
    pub fn run(&self) -> Option<JoinRun> {
        self.run.lock().clone()
    }

    /// Adds what another run of the same join saw.
    pub fn add(&self, other: &Self) {
        for side in Side::BOTH {
            raise(&self.has_rows[side], || other.has_rows[side].load(Relaxed));
        }
        raise(&self.has_match, || other.has_match.load(Relaxed));
        raise(&self.was_cut_short, || other.was_cut_short.load(Relaxed));
    }

    pub fn has_match(&self) -> bool {
        self.has_match.load(Relaxed)
    }

    pub fn ended_without_a_match(&self) -> bool {
        !self.has_match.load(Relaxed) && !self.was_cut_short.load(Relaxed)
    }

    pub fn saw_rows_but_no_match(&self) -> bool {
        Side::BOTH.iter().all(|side| self.has_rows[*side].load(Relaxed)) && self.ended_without_a_match()
    }
}
