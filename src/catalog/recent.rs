//! Spares lookups the catalog: a dataset or a view that was just read is remembered until any is written.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Catalog;
use super::segments::Part;
use crate::model::Result;
use crate::model::dataset::{Snapshot, now};
use crate::model::view::View;

/// SQLite ends a commit whose caller has gone, and then nothing tells when. So nothing is remembered for longer.
const LIFE: Duration = Duration::from_secs(1);
const MAX_ENTRIES: usize = 256;
/// Of the job of a view that is remembered.
const MAX_JOB_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct Recent(Mutex<State>);

/// By workspace and reference, each with the end of its life.
type Remembered<T> = HashMap<(String, String), (Arc<T>, Instant)>;

#[derive(Default)]
struct State {
    snapshots: Remembered<Snapshot>,
    views: Remembered<View>,
    open_writes: usize,
    started_writes: u64,
}

/// Nothing is remembered while one of these lives.
pub struct Writing<'a>(&'a Recent);

/// What is needed to remember something once it has been read.
struct Miss {
    key: (String, String),
    start: Instant,
    writes_before: Option<u64>,
}

impl Recent {
    pub fn writing(&self) -> Writing<'_> {
        let mut state = self.0.lock();
        state.open_writes += 1;
        state.started_writes += 1;
        state.snapshots.clear();
        state.views.clear();
        Writing(self)
    }

    fn recall<T>(&self, of: fn(&mut State) -> &mut Remembered<T>, workspace: &str, name: &str) -> Result<Arc<T>, Miss> {
        let key = (workspace.to_owned(), name.to_owned());
        let start = Instant::now();
        let mut state = self.0.lock();
        if let Some((known, _)) = of(&mut state).get(&key).filter(|(_, end)| start < *end) {
            return Ok(known.clone());
        }
        Err(Miss {
            key,
            start,
            writes_before: (state.open_writes == 0).then_some(state.started_writes),
        })
    }

    fn remember<T>(&self, of: fn(&mut State) -> &mut Remembered<T>, miss: Miss, read: &Arc<T>) {
        let mut state = self.0.lock();
        if miss.writes_before == Some(state.started_writes) {
            let all = of(&mut state);
            if all.len() == MAX_ENTRIES {
                all.clear();
            }
            all.insert(miss.key, (read.clone(), miss.start + LIFE));
        }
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
        let shared = self.shared_snapshot(workspace, reference).await?;
        Ok(shared.map(Arc::unwrap_or_clone))
    }

    pub async fn shared_snapshot(&self, workspace: &str, reference: &str) -> Result<Option<Arc<Snapshot>>> {
        let miss = match self.recent.recall(|state| &mut state.snapshots, workspace, reference) {
            Ok(known) => return Ok(Some(known)),
            Err(miss) => miss,
        };
        let Some((dataset, table)) = self.table(workspace, reference, Part::Rows).await? else {
            return Ok(None);
        };
        let outlives_it = dataset.expires_at.is_none_or(|time| time > now() + LIFE);
        let snapshot = Arc::new(Snapshot::of(dataset, table));
        if outlives_it {
            self.recent.remember(|state| &mut state.snapshots, miss, &snapshot);
        }
        Ok(Some(snapshot))
    }

    pub async fn current_view(&self, workspace: &str, name: &str) -> Result<Option<Arc<View>>> {
        let miss = match self.recent.recall(|state| &mut state.views, workspace, name) {
            Ok(known) => return Ok(Some(known)),
            Err(miss) => miss,
        };
        let Some(row) = self.view(workspace, name).await? else {
            return Ok(None);
        };
        let view = Arc::new(row.decode()?);
        if view.job.get().len() <= MAX_JOB_BYTES {
            self.recent.remember(|state| &mut state.views, miss, &view);
        }
        Ok(Some(view))
    }
}
