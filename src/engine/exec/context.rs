//! What one run of the engine works with, and how it is watched and stopped from outside.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytes::Bytes;
use parking_lot::Mutex;
use uuid::Uuid;

use super::fanout::Fanout;
use super::index_cache::IndexCache;
use crate::model::{Code, Error, Result};
use crate::runtime::memory::Pool;
use crate::runtime::stop::Stop;
use crate::storage::Store;

/// Progress is kept in millionths.
const WHOLE: f64 = 1e6;
/// What is shown until the result is stored.
const MAX_PROGRESS: f64 = 0.99;
/// Making one more pair of rows takes about as long as reading so many bytes.
const PAIR_BYTES: f64 = 32.0;
/// Until a join has shown how much it multiplies, reading is taken for no more than this share of the work.
const SHARE_OF_READING: f64 = 0.1;

#[derive(Default)]
pub struct Control {
    stop: Stop,
    /// Bytes to read, from datasets and back from spill files.
    expected_bytes: AtomicU64,
    read_bytes: AtomicU64,
    /// Of the joins that may multiply rows.
    fanouts: Mutex<Vec<Arc<Fanout>>>,
    shown_progress: AtomicU64,
    spilled_bytes: AtomicU64,
    /// For a prepared plan: blocks of lines that are read in the place of the files with these ids.
    supplied: Vec<(Uuid, Bytes)>,
    /// Set for a *bounded* run, which opens no file, builds no index, and waits for nothing. These are the bytes of
    /// pairs that its joins may still make.
    allowance: Option<AtomicUsize>,
}

fn out_of_bounds() -> Error {
    Code::Busy.because("The job needs a thread of its own.")
}

impl Control {
    pub fn with_stop(stop: &Stop) -> Self {
        Self {
            stop: stop.clone(),
            ..Self::default()
        }
    }

    pub(in crate::engine) fn supplying(self, supplied: Vec<(Uuid, Bytes)>) -> Self {
        Self { supplied, ..self }
    }

    pub(in crate::engine) fn bounded(allowance: usize) -> Self {
        Self {
            allowance: Some(allowance.into()),
            ..Self::default()
        }
    }

    pub(in crate::engine) fn supplied(&self, file: Uuid) -> Option<&Bytes> {
        self.supplied
            .iter()
            .find(|(own, _)| *own == file)
            .map(|(_, lines)| lines)
    }

    /// Ends a bounded run, before work that may take long.
    pub(in crate::engine) fn check_unbounded(&self) -> Result<()> {
        self.allowance.as_ref().map_or(Ok(()), |_| Err(out_of_bounds()))
    }

    /// Ends a bounded run that has no allowance for so many more bytes of pairs.
    pub(in crate::engine) fn spend(&self, bytes: impl FnOnce() -> usize) -> Result<()> {
        let Some(allowance) = &self.allowance else {
            return Ok(());
        };
        let left = allowance.load(Relaxed).checked_sub(bytes()).ok_or_else(out_of_bounds)?;
        allowance.store(left, Relaxed);
        Ok(())
    }

    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled_bytes.load(Relaxed)
    }

    /// From 0 to just under 1. It never goes back, though spilling adds work.
    pub fn progress(&self) -> f64 {
        let fanouts = self.fanouts.lock();
        let with_pairs = |bytes: &AtomicU64, pairs: fn(&Fanout) -> f64| {
            bytes.load(Relaxed) as f64 + PAIR_BYTES * fanouts.iter().map(|fanout| pairs(fanout)).sum::<f64>()
        };
        let expected = with_pairs(&self.expected_bytes, Fanout::expected_extra_pairs);
        let mut share = with_pairs(&self.read_bytes, Fanout::extra_pairs) / expected.max(1.0);
        if fanouts.first().is_some_and(|fanout| !fanout.has_begun()) {
            share *= SHARE_OF_READING;
        }
        let now = (share.min(1.0) * MAX_PROGRESS * WHOLE) as u64;
        self.shown_progress.fetch_max(now, Relaxed).max(now) as f64 / WHOLE
    }

    pub(in crate::engine) fn expect(&self, bytes: u64) {
        self.expected_bytes.fetch_add(bytes, Relaxed);
    }

    /// `fanouts` are in the order in which their joins apply.
    pub(in crate::engine) fn follow(&self, fanouts: Vec<Arc<Fanout>>) {
        *self.fanouts.lock() = fanouts;
    }

    pub(in crate::engine) fn advance(&self, bytes: u64) {
        self.read_bytes.fetch_add(bytes, Relaxed);
    }

    pub(in crate::engine) fn count_spilled(&self, bytes: u64) {
        self.spilled_bytes.fetch_add(bytes, Relaxed);
    }
}

/// What an operator is given to run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub store: &'a Arc<Store>,
    pub control: &'a Control,
    pub threads: usize,
    /// The bytes that the operator may hold, beside the batches that its threads have in hand.
    pub memory: usize,
    /// Where it may find more, for as long as nothing else wants that.
    pub spare: Option<&'a Pool>,
    /// Where joins find and leave their indexes.
    pub index_cache: Option<&'a IndexCache>,
}

impl Context<'_> {
    pub fn check_stop(&self) -> Result<()> {
        self.control.stop.check()
    }

    /// For work that is one of several on all threads.
    pub fn for_one_thread(self, memory: usize) -> Self {
        Self {
            threads: 1,
            memory,
            spare: None,
            ..self
        }
    }
}
