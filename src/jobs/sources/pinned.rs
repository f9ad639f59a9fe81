//! The tables that a job reads, pinned as they were when their sources were scanned.

use std::sync::Arc;

use crate::files::Pinned;
use crate::model::dataset::Snapshot;
use crate::storage::Store;

pub type PinnedSnapshot = Arc<Pinned<Snapshot>>;

/// Something else must keep its files until this returns.
pub fn pin(store: &Store, snapshot: Snapshot) -> PinnedSnapshot {
    let pin = store.pins().pin(snapshot.table.files());
    Arc::new(Pinned::new(snapshot, vec![pin]))
}

/// For each stored input, its datasets, or its one table.
pub struct PinnedInputs(pub Vec<Vec<PinnedSnapshot>>);

impl PinnedInputs {
    /// Those of a job that was stored.
    pub fn of_snapshots(store: &Store, snapshots: &[Snapshot]) -> Self {
        Self(
            snapshots
                .chunk_by(|_, next| next.is_stacked)
                .map(|datasets| datasets.iter().map(|dataset| pin(store, dataset.clone())).collect())
                .collect(),
        )
    }

    pub fn snapshots(&self) -> Vec<Snapshot> {
        let snapshot = |(position, pinned): (usize, &PinnedSnapshot)| Snapshot {
            is_stacked: position > 0,
            ..Snapshot::clone(pinned)
        };
        self.0
            .iter()
            .flat_map(|datasets| datasets.iter().enumerate().map(snapshot))
            .collect()
    }
}
