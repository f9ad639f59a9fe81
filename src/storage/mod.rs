//! Files that never change once they are published: the segments of datasets, and results.
//!
//! This module writes, reads and removes files. When a file is to be removed is for `files` to say.

mod blob;
mod bucket;
mod copy;
pub mod directory;
mod owner;
pub mod packed_block;
mod pins;
mod quota;
pub mod repack;
pub mod result;
#[cfg(feature = "cluster")]
pub mod runs;
pub mod s3;
mod scratch;
pub mod segment;
mod staged;
pub mod statistics;
mod temporary;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

use self::blob::Blob;
use self::bucket::Bucket;
pub use self::owner::OWNER_FILE;
pub use self::pins::{FilePin, Pins};
pub use self::quota::Quota;
pub use self::scratch::Scratch;
use self::staged::STAGED_EXTENSION;
pub use self::staged::{Durability, Staged};
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;

/// The folder of the data directory that holds published files, unless other storage does.
const FILES_FOLDER: &str = "files";
/// The folder of files without a name, which are gone once they are closed, however the process ends.
const TEMP_FOLDER: &str = "temp";

pub struct Store {
    /// Where published files are, unless they are in the bucket.
    folder: PathBuf,
    temp: PathBuf,
    bucket: Option<Bucket>,
    quota: Arc<Quota>,
    pins: Arc<Pins>,
    /// On an executor, how the ids of new files start.
    run: Option<[u8; 6]>,
}

/// A published file, as a listing shows it.
pub struct Listed {
    pub file: Uuid,
    pub bytes: u64,
}

/// The checksum of some stored bytes. `seed` ties it to their place, so that bytes from elsewhere do not pass.
pub fn checksum(seed: u64, bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(seed, bytes)
}

fn seed_of(file: Uuid) -> u64 {
    let (high, low) = file.as_u64_pair();
    high ^ low
}

/// Whether a file was written as a [part](Durability::Part), which its id says.
pub fn is_part(file: Uuid) -> bool {
    file.get_version() == Some(uuid::Version::Custom)
}

fn published_in(folder: &Path, prefix: &str) -> Result<Vec<Listed>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_str().filter(|name| name.starts_with(prefix));
        let Some(file) = name.and_then(crate::model::names::as_id) else {
            continue;
        };
        let bytes = match entry.metadata() {
            // It has been removed meanwhile.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            metadata => metadata?.len(),
        };
        found.push(Listed { file, bytes });
    }
    Ok(found)
}

/// Whether a data directory holds any dataset's or result's file.
pub fn has_published_files(data_dir: &Path) -> bool {
    published_in(&data_dir.join(FILES_FOLDER), "").is_ok_and(|files| !files.is_empty())
}

impl Store {
    /// `shared` is a directory or an `s3://` address that takes the place of `data_dir` for published files.
    pub fn open(data_dir: &Path, shared: Option<&str>, limit: Option<u64>) -> Result<Arc<Self>> {
        let (bucket, folder) = match shared {
            Some(url) if url.starts_with("s3://") => (Some(Bucket::open(url)?), data_dir.join(FILES_FOLDER)),
            Some(path) => (None, path.into()),
            None => (None, data_dir.join(FILES_FOLDER)),
        };
        let temp = data_dir.join(TEMP_FOLDER);
        for missing in [&folder, &temp].into_iter().filter(|path| !path.exists()) {
            fs::create_dir_all(missing)?;
            if let Some(parent) = missing.parent() {
                File::open(parent)?.sync_all()?;
            }
        }
        Ok(Arc::new(Self {
            folder,
            temp,
            bucket,
            quota: Quota::new(limit),
            pins: Arc::default(),
            run: None,
        }))
    }

    /// For a process that publishes nothing, and so needs no folder of its own.
    pub fn transient(temp: &Path) -> Arc<Self> {
        Arc::new(Self {
            folder: temp.into(),
            temp: temp.into(),
            bucket: None,
            quota: Quota::new(None),
            pins: Arc::default(),
            run: None,
        })
    }

    pub fn temp_folder(&self) -> &Path {
        &self.temp
    }

    pub fn is_remote(&self) -> bool {
        self.bucket.is_some()
    }

    pub fn quota(&self) -> &Arc<Quota> {
        &self.quota
    }

    pub fn pins(&self) -> &Arc<Pins> {
        &self.pins
    }

    pub fn scratch(&self) -> Result<Scratch> {
        // An executor's own disk is no part of the storage.
        let charge = match self.run {
            Some(_) => Quota::new(None).charge(),
            None => self.quota.charge(),
        };
        Ok(Scratch::new(tempfile::tempfile_in(&self.temp)?, charge))
    }

    fn new_id(&self, durability: Durability) -> Uuid {
        let mut bytes = Uuid::new_v4().into_bytes();
        if let Some(run) = self.run {
            bytes[..run.len()].copy_from_slice(&run);
        }
        match durability {
            Durability::Part => uuid::Builder::from_custom_bytes(bytes).into_uuid(),
            _ => Uuid::from_bytes(bytes),
        }
    }

    fn path(&self, file: Uuid) -> PathBuf {
        self.folder.join(file.to_string())
    }

    /// A read that waits for the bucket ends once `stop` is requested.
    fn blob(&self, file: Uuid, stop: &Stop) -> Result<Blob> {
        if let Some(transient) = self.pins.transient_blob(file) {
            return Ok(transient);
        }
        match (File::open(self.path(file)), &self.bucket) {
            (Ok(opened), _) => Ok(Blob::of_file(file, Arc::new(opened))),
            (Err(error), _) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            (Err(_), Some(bucket)) => Ok(Blob::of_object(file, bucket.object(file, stop))),
            (Err(_), None) => Err(Error::damaged_file(file, "is missing")),
        }
    }

    /// That of a segment which is scanned in place.
    pub fn transient_file(&self, file: Uuid) -> Result<Arc<File>> {
        let found = self.pins.transient_file(file);
        found.ok_or_else(|| Error::internal("a file that is scanned in place is not pinned"))
    }

    pub fn exists(&self, file: Uuid, stop: &Stop) -> Result<bool> {
        match self.blob(file, stop).and_then(|blob| blob.len()) {
            Err(error) if error.code() == crate::model::Code::StorageDamaged => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Returns the size that the file had, which is 0 if it was gone already.
    pub fn remove(&self, file: Uuid) -> Result<u64> {
        match fs::metadata(self.path(file)) {
            Ok(metadata) => {
                fs::remove_file(self.path(file))?;
                Ok(metadata.len())
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            Err(_) => self.bucket.as_ref().map_or(Ok(0), |bucket| bucket.remove(file)),
        }
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        self.list_starting("")
    }

    fn list_starting(&self, prefix: &str) -> Result<Vec<Listed>> {
        let mut found = published_in(&self.folder, prefix)?;
        if let Some(bucket) = &self.bucket {
            found.extend(bucket.list(prefix)?);
        }
        Ok(found)
    }

    /// Removes the files that an earlier process was still writing. Nothing may be staged meanwhile.
    pub fn remove_staged(&self) -> Result<()> {
        self.remove_staged_starting("")
    }

    fn remove_staged_starting(&self, prefix: &str) -> Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
            let is_meant = stem.starts_with(prefix) && crate::model::names::as_id(stem).is_some();
            if is_meant && path.extension().is_some_and(|extension| extension == STAGED_EXTENSION) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
