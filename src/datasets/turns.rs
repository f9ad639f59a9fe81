//! Has the writes to one dataset wait for one another, first come, first served.
//!
//! No write needs its turn to be right, since each names the version that it was worked out from. But without turns, a
//! long write beside many short ones would be worked out again for ever. Work that has the turn may wait for the memory
//! of requests, and never for that of jobs, which a job keeps while it waits to save.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Datasets;
use crate::model::Result;

/// By the dataset's id.
#[derive(Default)]
pub struct Turns(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

/// The next write goes on when this is dropped.
pub struct Turn {
    _guard: OwnedMutexGuard<()>,
}

impl Turns {
    fn queue_of(&self, id: String) -> Arc<Mutex<()>> {
        let mut queues = self.0.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(id, Arc::downgrade(&queue));
        queue
    }
}

impl Datasets {
    /// Nothing where there is no such dataset.
    pub async fn wait_for_turn(&self, workspace: &str, reference: &str) -> Result<Option<Turn>> {
        let Some(row) = self.catalog.dataset(workspace, reference).await? else {
            return Ok(None);
        };
        let _guard = self.turns.queue_of(row.version.id).lock_owned().await;
        Ok(Some(Turn { _guard }))
    }
}
