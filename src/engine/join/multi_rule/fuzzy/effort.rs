//! Counts a fuzzy rule's work, and ends a search that has become one of all pairs.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::{Code, Result};

/// A step is a look at one posting or gram, which takes a few nanoseconds. Any rule may take so many.
const FREE_STEPS: i64 = 2_000_000_000;
/// And each left row so many more, with one for every so many right keys. Ordinary names take a small part of that.
const STEPS_PER_ROW: i64 = 50_000;
const KEYS_PER_STEP: usize = 2;
/// What it counts as to test a condition on a pair of rows, to rank a pair, and to index a byte of text once more.
pub const TEST_STEPS: u64 = 10;
pub const RANK_STEPS: u64 = 150;
pub const INDEX_STEPS: u64 = 30;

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
        let steps = (STEPS_PER_ROW as f64 * share) as i64 + (keys / KEYS_PER_STEP) as i64;
        self.steps_left.fetch_add(steps, Relaxed);
    }

    pub fn charge(&self, steps: u64) -> Result<()> {
        if self.steps_left.fetch_sub(steps as i64, Relaxed) >= steps as i64 {
            return Ok(());
        }
        let detail = "The fuzzy keys are so alike or so long, or the condition holds so seldom, that nearly every pair of \
            rows must be compared. Add an exact key with on, compare only the part that differs, or raise the threshold.";
        Err(Code::TooLarge.because(detail).at(self.pointer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_after_the_last_that_is_allowed_is_refused() {
        let effort = Effort::new("/joins/0/fuzzy");
        effort.allow_search(1000, 1.0);
        effort.charge(2_000_050_500).unwrap();
        assert_eq!(effort.charge(1).unwrap_err().code(), Code::TooLarge);
    }
}
