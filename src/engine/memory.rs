//! Shares a memory limit out. Work asks before it starts, and waits while too little is free.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Control;
use crate::model::Result;

/// What one thread needs for the batches in its hands.
pub const THREAD_BYTES: usize = 8 << 20;

pub struct Pool {
    pub size: usize,
    free: Mutex<usize>,
    freed: Condvar,
}

pub struct Grant<'a> {
    pool: &'a Pool,
    pub bytes: usize,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { size, free: Mutex::new(size), freed: Condvar::new() }
    }

    pub fn used(&self) -> usize {
        self.size - *self.free.lock()
    }

    /// The most that one piece of work gets. The rest keeps small jobs moving beside a large one.
    pub fn most(&self) -> usize {
        self.size / 8 * 7
    }

    /// Takes `wanted` bytes. Work that `can_spill` settles for less where that is all there is.
    pub fn take(&self, wanted: usize, can_spill: bool, control: &Control) -> Result<Grant<'_>> {
        let wanted = wanted.min(self.most());
        let least = if can_spill { wanted.min(self.size / 8 * 3) } else { wanted };
        let mut free = self.free.lock();
        while *free < least {
            control.check()?;
            self.freed.wait_for(&mut free, Duration::from_millis(100));
        }
        let bytes = wanted.min(*free);
        *free -= bytes;
        Ok(Grant { pool: self, bytes })
    }
}

impl Grant<'_> {
    pub fn threads(&self) -> usize {
        (self.bytes / (2 * THREAD_BYTES)).clamp(1, crate::parallel::cores())
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        *self.pool.free.lock() += self.bytes;
        self.pool.freed.notify_all();
    }
}

/// Divides `total` so that small needs are met in full, and large ones share the rest evenly.
pub fn shares(needs: &[usize], mut total: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..needs.len()).collect();
    order.sort_by_key(|n| needs[*n]);
    let mut shares = vec![0; needs.len()];
    for (done, n) in order.into_iter().enumerate() {
        shares[n] = needs[n].min(total / (needs.len() - done));
        total -= shares[n];
    }
    shares.iter().map(|share| share + total / needs.len()).collect()
}
