//! Counts a fuzzy rule's work, and ends a search that has become one of all pairs.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::{Code, Result};

/// A step is a look at one posting or gram, which takes a nanosecond or two. Any rule may take so many.
const FREE_STEPS: i64 = 2_000_000_000;
/// And each left row so many more, with so many for each right key. Ordinary names take a small part of that.
const STEPS_PER_ROW: i64 = 50_000;
const STEPS_PER_ROW_AND_KEY: i64 = 2;
/// What it counts as to test a condition on a pair of rows, or to rank one.
pub const PAIR_STEPS: u64 = 30;

pub struct Effort<'a> {
    steps_left: AtomicI64,
    /// Where the rule stands in the job's body.
    pointer: &'a str,
}

impl<'a> Effort<'a> {
    pub fn new(pointer: &'a str) -> Self {
        Self {
            steps_left: FREE_STEPS.into(),
            pointer,
        }
    }

    /// Allows for one search among so many keys, which are this share of all.
    pub fn allow_search(&self, keys: usize, share: f64) {
        let steps = (STEPS_PER_ROW as f64 * share) as i64 + STEPS_PER_ROW_AND_KEY * keys as i64;
        self.steps_left.fetch_add(steps, Relaxed);
    }

    pub fn charge(&self, steps: u64) -> Result<()> {
        if self.steps_left.fetch_sub(steps as i64, Relaxed) >= steps as i64 {
            return Ok(());
        }
        let detail = "The fuzzy keys are so alike, or the condition holds so seldom, that nearly every pair of rows must \
            be compared. Add an exact key with on, cut off what all keys share, or raise the threshold.";
        Err(Code::TooLarge.because(detail).at(self.pointer))
    }
}
