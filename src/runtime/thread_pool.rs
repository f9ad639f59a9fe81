//! Threads that are kept from one piece of work to the next.
//!
//! Work blocks, nests and waits for slow clients, so it never queues for a thread. It has each one to itself, and
//! where none is idle it starts another.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon_core::ThreadPoolBuilder;

/// It has one thread, to which it can give work that borrows from the caller.
type Worker = rayon_core::ThreadPool;

pub struct ThreadPool {
    stack_bytes: usize,
    max_idle: usize,
    /// Each with the time at which its work ended. The latest comes last, and is taken first.
    idle: Mutex<Vec<(Worker, Instant)>>,
}

impl ThreadPool {
    pub fn new(stack_bytes: usize, max_idle: usize) -> Self {
        Self {
            stack_bytes,
            max_idle,
            idle: Mutex::default(),
        }
    }

    /// Runs `work` on so many threads at once, of which the caller's is one, or on fewer where no more can be had.
    pub fn run(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        let Some(worker) = (threads > 1).then(|| self.take()).flatten() else {
            return work();
        };
        worker.in_place_scope(|scope| {
            scope.spawn(|_| {
                work();
                // The allocator keeps freed memory for the thread that took it, where no other can use it.
                mimalloc::collect(false);
            });
            self.run(threads - 1, work);
        });
        let mut idle = self.idle.lock();
        if idle.len() < self.max_idle {
            idle.push((worker, Instant::now()));
        }
    }

    fn take(&self) -> Option<Worker> {
        let idle = self.idle.lock().pop();
        idle.map(|(worker, _)| worker).or_else(|| {
            let builder = ThreadPoolBuilder::new().num_threads(1);
            builder.stack_size(self.stack_bytes).build().ok()
        })
    }

    /// Ends the threads that have been idle for so long, which frees their stacks and their part of the heap.
    pub fn end_idle(&self, keep_alive: Duration) {
        self.idle.lock().retain(|(_, since)| since.elapsed() < keep_alive);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::thread::{self, ThreadId};

    use super::*;

    fn threads_of_a_run(pool: &ThreadPool) -> HashSet<ThreadId> {
        let ids = Mutex::new(HashSet::new());
        pool.run(3, &|| _ = ids.lock().insert(thread::current().id()));
        ids.into_inner()
    }

    #[test]
    fn threads_are_reused_until_they_are_ended() {
        let pool = ThreadPool::new(1 << 20, 2);
        let first = threads_of_a_run(&pool);
        assert_eq!(first.len(), 3);
        pool.end_idle(Duration::MAX);
        assert_eq!(threads_of_a_run(&pool), first);
        pool.end_idle(Duration::ZERO);
        assert_eq!(threads_of_a_run(&pool).intersection(&first).count(), 1);
    }

    #[test]
    fn nested_work_never_waits_for_a_thread_and_leaves_few_idle() {
        let pool = ThreadPool::new(1 << 20, 2);
        let all_have_begun = Barrier::new(9);
        pool.run(3, &|| pool.run(3, &|| _ = all_have_begun.wait()));
        assert_eq!(pool.idle.lock().len(), 2);
    }
}
