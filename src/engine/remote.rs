//! Work for a cluster's executors that is no part of a plan, such as reading a connection's files. The engine only
//! carries it there.

#![cfg_attr(not(feature = "cluster"), expect(dead_code))]

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::runtime::stop::Stop;
use crate::storage::Store;

/// How much work goes to a cluster, and in what pieces.
#[derive(Clone, Copy)]
pub struct ClusterSettings {
    /// The size of inputs from which on `auto` picks the cluster.
    pub above: u64,
    /// What one task scans.
    pub task_bytes: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RemoteTaskKind {
    Read,
    Send,
}

/// A task for each item.
#[derive(Serialize, Deserialize)]
pub struct RemoteTasks {
    pub kind: RemoteTaskKind,
    /// What holds for all items.
    pub shared: Value,
    pub items: Vec<Value>,
}

/// One of them, on its executor.
pub struct RemoteTask<'a> {
    pub kind: RemoteTaskKind,
    pub shared: &'a Value,
    pub item: &'a Value,
    /// It went to the executor, and never into the storage.
    pub secret: &'a str,
    /// What is published here, the service holds.
    pub store: &'a Arc<Store>,
    pub memory: usize,
    pub stop: &'a Stop,
}
