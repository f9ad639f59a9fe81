//! What every task of a job is told.

use serde::{Deserialize, Serialize};

use crate::model::dataset::Snapshot;
use crate::model::spec::JobSpec;

/// A task binds and plans the job again, and so gets the same tree as the service.
#[derive(Clone, Serialize, Deserialize)]
pub struct SubmittedJob {
    pub build: String,
    pub spec: JobSpec,
    pub inputs: Vec<Snapshot>,
    pub storage: String,
    pub parts_folder: String,
    pub max_bytes: u64,
}

/// Tasks agree on the tree, and on where a key belongs, only if they are of one build.
pub fn build_name() -> String {
    format!("{} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)
}
