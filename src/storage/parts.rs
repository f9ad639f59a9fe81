//! Where a cluster's executors leave the parts of a result: beside the published files, a folder for each run.
//! No row names a part, so a folder is removed whole, with whatever a lost executor left in it.

use std::io::ErrorKind;
use std::sync::Arc;

use uuid::Uuid;

use super::Store;
use super::bucket::Bucket;
use crate::model::Result;

/// The folder that holds those of all runs.
pub fn root(storage: &str) -> String {
    format!("{storage}.parts")
}

pub fn new_folder(storage: &str) -> String {
    format!("{}/{}", root(storage), Uuid::new_v4())
}

impl Store {
    /// A store that publishes to a run's folder.
    pub fn elsewhere(&self, folder: &str) -> Result<Arc<Self>> {
        Self::open(self.temp.parent().unwrap_or(&self.temp), Some(folder), None)
    }
}

pub fn erase(folder: &str) -> Result<()> {
    if folder.starts_with("s3://") {
        return Bucket::open(folder)?.erase();
    }
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
