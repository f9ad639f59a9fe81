//! Tables that are read as one. The binder stacks their columns, and this gives their timestamps a unit that fits all.

use std::sync::Arc;

use super::TableSource;
use super::pinned::{PinnedSnapshot, pin};
use super::scan::{Scan, ScanRequest, Scanned};
use crate::datasets::{Datasets, Ingestion};
use crate::engine::{Engine, coarser_times};
use crate::model::Result;
use crate::model::dataset::Snapshot;
use crate::storage::{Durability, Store};

pub struct UnionSource {
    pub members: Vec<PinnedSnapshot>,
    pub store: Arc<Store>,
    pub engine: Arc<Engine>,
    /// On a server, it grants the memory to read with. The command shares its memory with nothing.
    pub datasets: Option<Arc<Datasets>>,
}

impl TableSource for UnionSource {
    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        let Self {
            members,
            store,
            engine,
            datasets,
        } = *self;
        if members.len() == 1 {
            return Scan::ready(Scanned::of(members));
        }
        let mut parts = Vec::from_iter(members.iter().map(|member| Snapshot::clone(member)));
        if coarser_times(&parts).is_empty() {
            return Scan::ready(Scanned::of(members));
        }
        let fit = move || -> Result<Scanned> {
            engine.fit_union_times(&mut parts, &request.stop)?;
            let fitted = Vec::from_iter(parts.into_iter().map(|part| pin(&store, part)));
            // They have kept the files until now.
            drop(members);
            Ok(Scanned::of(fitted))
        };
        let Some(datasets) = datasets else {
            return Scan::blocking(fit);
        };
        Scan::future(async move { datasets.import(Durability::Transient, move |_: &Ingestion| fit()).await })
    }
}
