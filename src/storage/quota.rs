//! The count of stored bytes that `--max-storage` caps.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::{Code, Result};

pub struct Quota {
    used: AtomicU64,
    limit: Option<u64>,
}

/// The bytes of one file, which are given back when this is dropped.
pub struct Charge {
    quota: Arc<Quota>,
    bytes: AtomicU64,
}

impl Quota {
    pub fn new(limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            used: AtomicU64::new(0),
            limit,
        })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    #[cfg(feature = "cluster")]
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.limit.filter(|limit| self.used() > *limit) {
            None => Ok(()),
            Some(limit) => Err(Code::StorageFull.because(format!(
                "Datasets, results and spill files would pass {}. Delete datasets or jobs, or raise --max-storage.",
                bytesize::ByteSize(limit)
            ))),
        }
    }

    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge {
            quota: self.clone(),
            bytes: AtomicU64::new(0),
        }
    }

    /// Counts bytes that are stored already.
    pub fn count(&self, bytes: u64) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub fn refund(&self, bytes: u64) {
        self.used.update(Relaxed, Relaxed, |used| used.saturating_sub(bytes));
    }
}

impl Charge {
    /// Charges for more bytes, and returns how many were charged before.
    pub fn add(&self, bytes: u64) -> Result<u64> {
        let before = self.bytes.fetch_add(bytes, Relaxed);
        self.quota.count(bytes);
        self.quota.check().map(|()| before)
    }

    /// The bytes stay counted, until their file is removed.
    pub fn keep(&self) {
        self.bytes.store(0, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.refund(*self.bytes.get_mut());
    }
}
