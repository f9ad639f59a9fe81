//! The files that a cluster's executors publish for the service. Their ids start with that of the run, so the service
//! finds them all, whatever became of the task that wrote each.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{FilePin, Quota, Store};
use crate::model::Result;

/// The bytes of an id before its version.
type RunId = [u8; 6];

/// What a task needs to publish files for a run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RunSettings {
    id: RunId,
    limit: Option<u64>,
    used: u64,
}

/// The service's account of one run's files. Those that nothing else pins or names are removed once it is dropped.
pub struct RunFiles {
    store: Arc<Store>,
    id: RunId,
    /// Those that it has abandoned have no pin.
    adopted: Mutex<HashMap<Uuid, Option<FilePin>>>,
}

impl Store {
    /// The same storage, for one task.
    pub fn for_run(&self, settings: RunSettings) -> Arc<Self> {
        let quota = Quota::new(settings.limit);
        quota.count(settings.used);
        Arc::new(Self {
            folder: self.folder.clone(),
            temp: self.temp.clone(),
            bucket: self.bucket.clone(),
            quota,
            pins: Arc::default(),
            run: Some(settings.id),
        })
    }
}

impl RunFiles {
    pub fn new(store: &Arc<Store>) -> Self {
        let mut id = RunId::default();
        id.copy_from_slice(&Uuid::new_v4().as_bytes()[..size_of::<RunId>()]);
        Self {
            store: store.clone(),
            id,
            adopted: Mutex::default(),
        }
    }

    pub fn settings(&self) -> RunSettings {
        RunSettings {
            id: self.id,
            limit: self.store.quota.limit(),
            used: self.store.quota.used(),
        }
    }

    /// How the names of its files start.
    fn prefix(&self) -> String {
        let mut bytes = uuid::Bytes::default();
        bytes[..self.id.len()].copy_from_slice(&self.id);
        Uuid::from_bytes(bytes).to_string()[.."00000000-0000".len()].to_owned()
    }

    /// On all that it has adopted.
    pub fn pin(&self) -> FilePin {
        self.store.pins.pin(self.adopted.lock().keys().copied())
    }

    /// Pins and counts the files that have been published so far. Fails where they pass the quota.
    pub fn adopt(&self) -> Result<()> {
        let mut adopted = self.adopted.lock();
        let count_before = adopted.len();
        for listed in self.store.list_starting(&self.prefix())? {
            adopted.entry(listed.file).or_insert_with(|| {
                self.store.quota.count(listed.bytes);
                Some(self.store.pins.pin_fresh(listed.file))
            });
        }
        if adopted.len() == count_before {
            return Ok(());
        }
        self.store.quota.check()
    }

    /// Lets go of all that has been published so far. What comes later goes when it is dropped.
    pub fn abandon(&self) {
        _ = self.adopt();
        self.adopted.lock().values_mut().for_each(|pin| *pin = None);
    }
}

impl Drop for RunFiles {
    fn drop(&mut self) {
        // What is missed here is found at the next start.
        _ = self.adopt();
        _ = self.store.remove_staged_starting(&self.prefix());
    }
}
