//! Notes whether a join met any rows and any match, for the warning `no_matches`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

/// A fact that any thread may establish.
#[derive(Default, Serialize, Deserialize)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// `holds` is not asked once the flag is set.
    pub fn set_if(&self, holds: impl FnOnce() -> bool) {
        if !self.is_set() && holds() {
            self.0.store(true, Relaxed);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Witness {
    pub has_rows: [Flag; 2],
    pub has_match: Flag,
    /// A limit ended the join before it had seen all rows.
    pub was_cut_short: Flag,
}

impl Witness {
    fn flags(&self) -> [&Flag; 4] {
        [&self.has_rows[0], &self.has_rows[1], &self.has_match, &self.was_cut_short]
    }

    /// Adds what another run or task of the same join saw.
    pub fn add(&self, other: &Self) {
        for (own, other) in self.flags().into_iter().zip(other.flags()) {
            own.set_if(|| other.is_set());
        }
    }

    pub fn saw_rows_but_no_match(&self) -> bool {
        self.has_rows.iter().all(Flag::is_set) && !self.has_match.is_set() && !self.was_cut_short.is_set()
    }
}
