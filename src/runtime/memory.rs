//! Admits work by the memory that it needs. Work waits its turn here, before it has a thread.
//!
//! A pool has two lanes, each first come, first served. Any work may use the main lane. Small work may use the
//! express lane too, so that it never waits behind large work.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{Code, Error, Result};

/// The express lane has one part in this many.
const EXPRESS_SHARE: usize = 8;
/// Work that waits for its client may hold one part in this many of the main lane.
const CLIENT_SHARE: usize = 3;
/// A semaphore counts in 32 bits, so a permit stands for this many bytes.
const PERMIT_BYTES: usize = 4096;

/// The machine's memory, or what a container or a systemd unit allows this process.
pub fn machine_bytes() -> Result<u64> {
    let own = sysinfo::get_current_pid().map_err(Error::internal)?;
    let mut system = sysinfo::System::new().map_err(Error::internal)?;
    system.refresh_memory();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    let limits = [
        system.process(own).and_then(sysinfo::Process::cgroup_limits),
        system.cgroup_limits(),
    ];
    Ok(limits
        .into_iter()
        .flatten()
        .map(|limits| limits.total_memory)
        .fold(system.total_memory(), u64::min))
}

/// The memory that work asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    /// It waits for this much.
    pub least: usize,
    /// It takes up to this much, where that is free.
    pub wanted: usize,
}

impl Need {
    pub fn exactly(bytes: usize) -> Self {
        Self {
            least: bytes,
            wanted: bytes,
        }
    }
}

#[derive(Clone)]
struct Lane {
    size: usize,
    free: Arc<Semaphore>,
}

fn permits(bytes: usize) -> u32 {
    bytes.div_ceil(PERMIT_BYTES).try_into().unwrap_or(u32::MAX)
}

impl Lane {
    fn new(size: usize) -> Self {
        let size = size - size % PERMIT_BYTES;
        Self {
            size,
            free: Arc::new(Semaphore::new(permits(size) as usize)),
        }
    }

    fn free_bytes(&self) -> usize {
        self.free.available_permits() * PERMIT_BYTES
    }

    fn used(&self) -> usize {
        self.size - self.free_bytes()
    }

    async fn take(&self, bytes: usize) -> OwnedSemaphorePermit {
        self.free
            .clone()
            .acquire_many_owned(permits(bytes))
            .await
            .expect("a lane is never closed")
    }

    /// Nothing is free while anything waits, so this overtakes no one.
    fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(permits(bytes)).ok()
    }
}

/// Holds memory of a pool only until other work needs that.
pub trait Cache: Send + Sync {
    fn bytes(&self) -> usize;
    /// Lets go of one thing. Returns false where it has none.
    fn evict(&self) -> bool;
}

#[derive(Clone)]
pub struct Pool {
    cache: Arc<OnceLock<Weak<dyn Cache>>>,
    main: Lane,
    express: Lane,
    /// Counts the part of the main lane that work holds while it waits for a client.
    for_clients: Lane,
    /// How long a request waits for its turn.
    timeout: Duration,
}

/// Memory that is given back when this is dropped.
pub struct Grant {
    memory: OwnedSemaphorePermit,
    /// For a grant of the main lane, that lane and the count of its memory that waits for clients.
    lanes: Option<(Lane, Lane)>,
    waits_for_client: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub fn new(size: usize, timeout: Duration) -> Self {
        let express = Lane::new(size / EXPRESS_SHARE);
        let main = Lane::new(size - express.size);
        Self {
            cache: Arc::default(),
            for_clients: Lane::new(main.size / CLIENT_SHARE),
            main,
            express,
            timeout,
        }
    }

    pub fn set_cache(&self, cache: Weak<dyn Cache>) {
        _ = self.cache.set(cache);
    }

    fn cache(&self) -> Option<Arc<dyn Cache>> {
        self.cache.get()?.upgrade()
    }

    fn cached_bytes(&self) -> usize {
        self.cache().map_or(0, |cache| cache.bytes())
    }

    fn make_room(&self, bytes: usize) {
        while self.main.free_bytes() < bytes && self.cache().is_some_and(|cache| cache.evict()) {}
    }

    pub fn size(&self) -> usize {
        self.main.size + self.express.size
    }

    /// What work holds, without the cache.
    pub fn used(&self) -> usize {
        (self.main.used() + self.express.used()).saturating_sub(self.cached_bytes())
    }

    /// The most that one piece of work gets.
    pub fn largest_grant(&self) -> usize {
        self.main.size
    }

    /// The most that work in the express lane may want.
    pub fn largest_express_grant(&self) -> usize {
        self.express.size
    }

    /// Waits for as long as it takes. To drop the future is to leave the queue.
    pub async fn grant(&self, need: Need) -> Grant {
        if self.main.free_bytes() < need.wanted
            && let Some(grant) = self.try_express(need)
        {
            return grant;
        }
        self.make_room(need.wanted);
        // Memory that waits for a client may never come back, so no work waits for it.
        let least = need.least.min(self.main.size - self.for_clients.used());
        tokio::select! {
            biased;
            memory = self.main.take(least) => self.topped_up(memory, need),
            memory = self.express.take(need.wanted), if need.wanted <= self.express.size => {
                Grant { memory, lanes: None, waits_for_client: None }
            }
        }
    }

    /// For a request, whose client gets `busy` in the place of an endless wait.
    pub async fn grant_in_time(&self, need: Need) -> Result<Grant> {
        tokio::time::timeout(self.timeout, self.grant(need)).await.map_err(|_| {
            Code::Busy.because(format!(
                "Other work kept the memory for {}. Try again shortly, or raise --memory-limit or --busy-timeout.",
                humantime::format_duration(self.timeout)
            ))
        })
    }

    fn try_express(&self, need: Need) -> Option<Grant> {
        let memory = self.express.try_take(need.wanted)?;
        Some(Grant {
            memory,
            lanes: None,
            waits_for_client: None,
        })
    }

    /// For small work that does not wait, and takes nothing from the cache.
    pub fn try_grant_small(&self, need: Need) -> Option<Grant> {
        self.try_express(need)
            .or_else(|| self.try_grant_free(Need::exactly(need.wanted)))
    }

    pub fn try_grant(&self, need: Need) -> Option<Grant> {
        if self.main.free_bytes() + self.cached_bytes() >= need.least {
            self.make_room(need.least);
        }
        self.try_grant_free(need)
    }

    /// It takes nothing from the cache.
    pub fn try_grant_free(&self, need: Need) -> Option<Grant> {
        Some(self.topped_up(self.main.try_take(need.least.min(self.main.size))?, need))
    }

    fn topped_up(&self, mut memory: OwnedSemaphorePermit, need: Need) -> Grant {
        let lacking = need.wanted.saturating_sub(memory.num_permits() * PERMIT_BYTES);
        if let Some(more) = self.main.try_take(lacking.min(self.main.free_bytes())) {
            memory.merge(more);
        }
        Grant {
            memory,
            lanes: Some((self.main.clone(), self.for_clients.clone())),
            waits_for_client: None,
        }
    }
}

impl Grant {
    pub fn bytes(&self) -> usize {
        self.memory.num_permits() * PERMIT_BYTES
    }

    /// For work that uses memory beside this, which others may be waiting for.
    pub fn never_wait_for_client(&mut self) {
        self.lanes = None;
    }

    /// Whether the work may keep this memory while it waits for its client. Only a share of a pool is ever held
    /// so, and none is added to that while other work waits. Work that may not must use the disk.
    pub fn may_wait_for_client(&mut self) -> bool {
        if let (None, Some((main, for_clients))) = (&self.waits_for_client, &self.lanes)
            && main.free_bytes() > 0
        {
            self.waits_for_client = for_clients.try_take(self.bytes());
        }
        self.waits_for_client.is_some()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    fn pool() -> Pool {
        Pool::new(96 * MIB, Duration::from_millis(1))
    }

    #[tokio::test]
    async fn small_work_passes_large_work_that_waits_and_other_work_does_not() {
        let pool = pool();
        let running = pool.grant(Need::exactly(60 * MIB)).await;
        let mut waiting = Box::pin(pool.grant(Need::exactly(60 * MIB)));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(pool.grant(Need::exactly(MIB)).now_or_never().is_some());
        assert_eq!(
            pool.grant_in_time(Need::exactly(20 * MIB)).await.err().unwrap().code(),
            Code::Busy
        );
        drop(running);
        assert_eq!(waiting.await.bytes(), 60 * MIB);
        assert_eq!(pool.used(), 0);
    }

    #[tokio::test]
    async fn work_takes_what_is_free_between_its_least_and_what_it_wants() {
        let pool = pool();
        let _running = pool.grant(Need::exactly(50 * MIB)).await;
        assert_eq!(
            pool.grant(Need {
                least: 10 * MIB,
                wanted: usize::MAX
            })
            .await
            .bytes(),
            34 * MIB
        );
    }

    #[tokio::test]
    async fn clients_hold_a_third_at_most_and_no_work_waits_for_that() {
        let pool = pool();
        let mut first = pool.grant(Need::exactly(20 * MIB)).await;
        let mut second = pool.grant(Need::exactly(20 * MIB)).await;
        assert!(first.may_wait_for_client() && !second.may_wait_for_client());
        drop(second);
        assert_eq!(pool.grant(Need::exactly(usize::MAX)).await.bytes(), 64 * MIB);
    }
}
