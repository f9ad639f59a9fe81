//! What an executor gives its tasks, and what it keeps from one to the next.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use uuid::Uuid;

use super::work::{self, Reference, Work};
use crate::engine::remote::RemoteTask;
use crate::model::{Code, Error, Result};
use crate::runtime::stop::Stop;
use crate::storage::Store;
use crate::storage::segment::SegmentReader;

/// The work of so many submissions is kept.
const KEPT_WORKS: usize = 4;

pub struct TaskResources {
    /// By which the others reach the executor.
    pub address: String,
    pub work_dir: PathBuf,
    /// Of one task.
    pub memory: usize,
    pub run_remote_task: fn(RemoteTask) -> Result<Value>,
    pub loaded: Mutex<VecDeque<Arc<LoadedWork>>>,
}

pub struct LoadedWork {
    file: Uuid,
    pub store: Arc<Store>,
    pub work: Work,
}

impl TaskResources {
    pub fn check_build(&self, service_build: &str) -> Result<()> {
        let own_build = work::build_name()?;
        if own_build == service_build {
            return Ok(());
        }
        Err(Code::Unavailable.because(format!(
            "The executor at {} is joind {own_build}, and the service {service_build}. Run one build on all.",
            self.address
        )))
    }

    pub fn load(&self, reference: &Reference, stop: &Stop) -> Result<Arc<LoadedWork>> {
        let file = reference.work.file;
        if let Some(loaded) = self.loaded.lock().iter().find(|loaded| loaded.file == file) {
            return Ok(loaded.clone());
        }
        let store = Store::open(&self.work_dir, Some(&reference.storage), None)?;
        let reader = SegmentReader::open(&store, &reference.work, stop).map_err(|error| match error.code() {
            Code::StorageDamaged => Code::Unavailable.because(format!(
                "The executor at {} does not find the job in {}. Give it the same storage as the service.",
                self.address, reference.storage
            )),
            _ => error,
        })?;
        let work = serde_json::from_slice(&reader.read(reader.blocks()[0])?).map_err(Error::internal)?;
        let loaded = Arc::new(LoadedWork { file, store, work });
        let mut kept = self.loaded.lock();
        kept.push_front(loaded.clone());
        kept.truncate(KEPT_WORKS);
        Ok(loaded)
    }
}
