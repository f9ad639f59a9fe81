//! Measures the rows and the time of each node of a tree while it runs. It reads the clock twice for each batch.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::node::Node;
use crate::engine::exec::pipeline::{Consumer, Flow, Producer};

/// By the id of each node. Those of subplans count as the node that runs them.
pub struct Profile(HashMap<usize, Meter>);

impl Profile {
    pub fn new(tree: &Node) -> Self {
        let nodes = tree.local_nodes().into_iter();
        Self(nodes.map(|node| (node.id, Meter::default())).collect())
    }

    pub(super) fn of(&self, node: &Node) -> Option<&Meter> {
        self.0.get(&node.id)
    }
}

#[derive(Default)]
pub(super) struct Meter {
    rows: AtomicU64,
    nanos: AtomicU64,
}

impl Meter {
    /// Those that the node handed on when it last ran.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// What the node and all below it took.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }

    fn add(&self, time: Duration) {
        self.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Between its pipelines, all time is the producer's. Within one, so many `threads` share the work, and each is the
    /// producer's until it pushes a batch.
    pub fn run(&self, threads: usize, producer: Producer, consumer: Consumer) -> Flow {
        self.rows.store(0, Relaxed);
        let note = |rows: usize, time: Duration| {
            self.rows.fetch_add(rows as u64, Relaxed);
            self.add(time / threads.max(1) as u32);
        };
        let mut since = Instant::now();
        let ran = producer(&mut |pipeline| {
            self.add(since.elapsed());
            let consumed = consumer(pipeline.timed(&note));
            since = Instant::now();
            consumed
        });
        self.add(since.elapsed());
        ran
    }
}
