//! What the sources of a connection share. They read into segments that last as long as the job's attempt.

use std::sync::Arc;

use super::Statistics;
use super::scan::ScanRequest;
use crate::connections::Connection;
use crate::datasets::Datasets;
use crate::engine::Engine;
use crate::engine::remote::ClusterSettings;
use crate::model::read_options::ReadOptions;
use crate::model::spec::EngineChoice;
use crate::storage::{Durability, Store};

pub struct Import {
    pub connection: Connection,
    /// The input's `read`.
    pub options: ReadOptions,
    /// What the job asks for.
    pub choice: EngineChoice,
    pub store: Arc<Store>,
    pub datasets: Arc<Datasets>,
    pub engine: Arc<Engine>,
}

impl Import {
    pub fn read_options(&self, request: &ScanRequest) -> ReadOptions {
        ReadOptions {
            projection: request.projection.clone(),
            ..self.options.clone()
        }
    }

    /// Nothing where the job is sure to run in this process.
    fn cluster(&self) -> Option<ClusterSettings> {
        self.engine
            .cluster_settings()
            .filter(|_| self.choice != EngineChoice::Embedded)
    }

    pub fn durability(&self) -> Durability {
        match self.cluster() {
            Some(_) => Durability::Part,
            None => Durability::Transient,
        }
    }

    /// The cluster, if its executors should read a source of this size.
    pub fn cluster_for(&self, statistics: Statistics) -> Option<ClusterSettings> {
        let cluster = self.cluster()?;
        let is_large = statistics.bytes.is_some_and(|bytes| bytes > cluster.above);
        (is_large || self.choice == EngineChoice::Cluster).then_some(cluster)
    }
}
