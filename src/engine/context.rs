//! What one run of the engine works with, and how it is watched and stopped from outside.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::Result;
pub use crate::stop::Stop;
use crate::storage::Store;

#[derive(Default)]
pub struct Control {
    pub(super) stop: Stop,
    /// Bytes to read, from datasets and back from spill files, and bytes read.
    expected: AtomicU64,
    done: AtomicU64,
    /// The most that was ever shown, in millionths.
    shown: AtomicU64,
    pub(super) spilled: AtomicU64,
}

impl Control {
    pub fn with_stop(stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..Self::default() }
    }

    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    pub fn check(&self) -> Result<()> {
        self.stop.check()
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    pub fn expect(&self, bytes: u64) {
        self.expected.fetch_add(bytes, Relaxed);
    }

    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    /// From 0 to just under 1. It never goes back, though spilling adds work.
    pub fn progress(&self) -> f64 {
        let share = (self.done.load(Relaxed) as f64 / self.expected.load(Relaxed).max(1) as f64).min(1.0);
        let now = (share * 990_000.0) as u64;
        self.shown.fetch_max(now, Relaxed).max(now) as f64 / 1e6
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub store: &'a Arc<Store>,
    pub control: &'a Control,
    pub threads: usize,
    /// What the operator at hand may hold.
    pub memory: usize,
}
