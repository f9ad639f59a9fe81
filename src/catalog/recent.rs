//! Spares lookups the catalog: a dataset that was just read is remembered until any dataset is written.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Catalog;
use super::segments::Part;
use crate::model::Result;
use crate::model::dataset::{Snapshot, now};

/// SQLite ends a commit whose caller has gone, and then nothing tells when. So nothing is remembered for longer.
const LIFE: Duration = Duration::from_secs(1);
const MAX_ENTRIES: usize = 256;

#[derive(Default)]
pub struct RecentDatasets(Mutex<State>);

#[derive(Default)]
struct State {
    /// By workspace and reference, each with the end of its life.
    snapshots: HashMap<(String, String), (Arc<Snapshot>, Instant)>,
    open_writes: usize,
    started_writes: u64,
}

/// Nothing is remembered while one of these lives.
pub struct Writing<'a>(&'a RecentDatasets);

impl RecentDatasets {
    pub fn writing(&self) -> Writing<'_> {
        let mut state = self.0.lock();
        state.open_writes += 1;
        state.started_writes += 1;
        state.snapshots.clear();
        Writing(self)
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.0.lock().open_writes -= 1;
    }
}

impl Catalog {
    /// The rows of the dataset with this id or name, as they are now.
    pub async fn snapshot(&self, workspace: &str, reference: &str) -> Result<Option<Snapshot>> {
        let key = (workspace.to_owned(), reference.to_owned());
        let start = Instant::now();
        let (known, writes_before) = {
            let state = self.recent.0.lock();
            let known = state.snapshots.get(&key).filter(|(_, end)| start < *end);
            (
                known.map(|(snapshot, _)| snapshot.clone()),
                (state.open_writes == 0).then_some(state.started_writes),
            )
        };
        if let Some(snapshot) = known {
            return Ok(Some(Snapshot::clone(&snapshot)));
        }
        let Some((dataset, table)) = self.table(workspace, reference, Part::Rows).await? else {
            return Ok(None);
        };
        let outlives_it = dataset.expires_at.is_none_or(|time| time > now() + LIFE);
        let snapshot = Snapshot::of(dataset, table);
        let mut state = self.recent.0.lock();
        if outlives_it && writes_before == Some(state.started_writes) {
            if state.snapshots.len() == MAX_ENTRIES {
                state.snapshots.clear();
            }
            state.snapshots.insert(key, (Arc::new(snapshot.clone()), start + LIFE));
        }
        Ok(Some(snapshot))
    }
}
