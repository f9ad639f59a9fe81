//! Counts what an operator holds against its share of memory.

use crate::runtime::memory::{Grant, Need, Pool};

/// Memory is borrowed in steps that grow to this size, so that few grants are needed.
const STEP_BYTES: usize = 4 << 20;

pub struct Reservation<'a> {
    used: usize,
    limit: usize,
    spare: Option<&'a Pool>,
    borrowed: Vec<Grant>,
}

impl<'a> Reservation<'a> {
    pub fn new(limit: usize, spare: Option<&'a Pool>) -> Self {
        Self {
            used: 0,
            limit,
            spare,
            borrowed: Vec::new(),
        }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn into_borrowed(self) -> Vec<Grant> {
        self.borrowed
    }

    /// Past its limit it borrows what is free. It never waits, so no two operators can wait for each other.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let lacking = (self.used + bytes).saturating_sub(self.limit);
        if lacking > 0 {
            let need = Need {
                least: lacking,
                wanted: lacking.max(STEP_BYTES.min(self.used)),
            };
            let Some(grant) = self
                .spare
                .and_then(|pool| pool.try_grant(need))
                .filter(|grant| grant.bytes() >= lacking)
            else {
                return false;
            };
            self.limit += grant.bytes();
            self.borrowed.push(grant);
        }
        self.used += bytes;
        true
    }
}
