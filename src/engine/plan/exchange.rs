//! The nodes at which rows move between the tasks of a cluster.

#![cfg_attr(not(feature = "cluster"), expect(dead_code))]

use crate::engine::operators::Accumulators;

/// Rows go from the tasks that run the node's input to those that run its parent. So it parts two stages.
pub struct Exchange {
    pub routing: Routing,
    pub receivers: usize,
    pub purpose: Purpose,
}

/// What the tasks that receive the rows do with them.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Join,
    Group,
    Distinct,
    Window,
    Count,
    Merge,
    Range,
    Sort,
    Deliver,
}

/// Each number is the position of a vector.
pub enum Routing {
    /// By the hash of a key.
    ByKey(usize, HotKeys),
    /// By the hash of a group's key, of which null is a value as any other.
    ByGroup(usize),
    /// The same, once the rows of a chunk that have one key are reduced to one.
    Aggregated(Accumulators),
    /// Each task has its rows in the order of their ordinals, which so many tasks gave. The receivers merge them, and
    /// drop that vector.
    ByOrdinal { ordinal: usize, numbering_tasks: usize },
    /// Into the shared storage, with a sample of a sort key. Each receiver then reads what one sender wrote.
    Sampled(usize),
    /// By the ranges of that key which the service has made of the samples. Its input is the exchange that took them.
    ByRange(usize),
    /// To the service, by way of the shared storage.
    ToService,
}

/// What becomes of the rows of a key that is more than one task's share. Each number is the id of a node that
/// samples the keys.
#[derive(Clone, Copy)]
pub enum HotKeys {
    Together,
    /// They go to several receivers.
    Distributed(usize),
    /// They go to every receiver, to meet those that were spread.
    Copied(usize),
}
