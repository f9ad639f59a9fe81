//! Files that never change once they are published: the segments of datasets, and results.
//!
//! A file is staged, synced and published, and only then does a row in the catalog name it. A file that no
//! row names and no one holds is removed.

mod bucket;
mod holds;
#[cfg(feature = "cluster")]
pub mod parts;
mod quota;
pub mod segment;
mod staged;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use self::bucket::{Bucket, Object};
pub use self::holds::{Hold, Holds};
pub use self::quota::{Charge, Quota};
pub use self::staged::Staged;
use crate::model::{Error, Result};

pub struct Store {
    /// Where published files are, unless they are in the bucket.
    files: PathBuf,
    /// Spill files and uploads on their way. Emptied at start.
    pub temp: PathBuf,
    bucket: Option<Bucket>,
    pub quota: Arc<Quota>,
    pub holds: Arc<Holds>,
}

/// A published file, open for reading.
pub enum Blob {
    File(File),
    Object(Object),
}

impl Blob {
    pub fn len(&self) -> Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Object(object) => object.len(),
        }
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        match self {
            Self::File(file) => Ok(read_at(file, offset, length)?.into()),
            Self::Object(object) => object.read(offset, length),
        }
    }
}

/// Reads into fresh memory without clearing it first.
pub fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let at = offset + bytes.len() as u64;
        if rustix::io::retry_on_intr(|| rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), at))? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}

impl Store {
    /// `shared` is a directory or an `s3://` address that takes the place of `data_dir` for published files.
    pub fn open(data_dir: &Path, shared: Option<&str>, limit: Option<u64>) -> Result<Arc<Self>> {
        let (bucket, files) = match shared {
            Some(url) if url.starts_with("s3://") => (Some(Bucket::open(url)?), data_dir.join("files")),
            Some(path) => (None, path.into()),
            None => (None, data_dir.join("files")),
        };
        let temp = data_dir.join("temp");
        for folder in [&files, &temp] {
            fs::create_dir_all(folder)?;
            folder.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())?;
        }
        Ok(Arc::new(Self { files, temp, bucket, quota: Quota::new(limit), holds: Arc::default() }))
    }

    /// A new file. One that is not `durable` is never synced, and lasts only while it is held.
    pub fn stage(self: &Arc<Self>, durable: bool) -> Result<Staged> {
        Staged::new(self.clone(), durable)
    }

    /// A file without a name, which is gone once it is closed, however the process ends.
    pub fn scratch(&self) -> Result<(File, Charge)> {
        Ok((tempfile::tempfile_in(&self.temp)?, self.quota.charge()))
    }

    pub fn read(&self, file: Uuid) -> Result<Blob> {
        match (
            File::open(self.files.join(file.to_string())).or_else(|_| File::open(self.temp.join(file.to_string()))),
            &self.bucket,
        ) {
            (Ok(file), _) => Ok(Blob::File(file)),
            (Err(_), Some(bucket)) => Ok(Blob::Object(bucket.object(file))),
            (Err(error), None) => {
                Err(Error::internal(format_args!("the stored file {file} cannot be opened ({error})")))
            }
        }
    }

    pub fn remove(&self, file: Uuid) -> Result<()> {
        for path in [&self.files, &self.temp].map(|folder| folder.join(file.to_string())) {
            if let Ok(metadata) = fs::metadata(&path) {
                fs::remove_file(path)?;
                self.quota.refund(metadata.len());
                return Ok(());
            }
        }
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.remove(file).map(|size| self.quota.refund(size)))
    }

    /// Removes all files but those `named`, and counts the rest against the quota. Returns how many are left.
    pub fn sweep(&self, named: &HashSet<Uuid>) -> Result<usize> {
        fs::remove_dir_all(&self.temp)?;
        fs::create_dir(&self.temp)?;
        let mut found = self.bucket.as_ref().map_or(Ok(Vec::new()), Bucket::list)?;
        for entry in fs::read_dir(&self.files)? {
            let entry = entry?;
            found.extend(
                entry
                    .file_name()
                    .to_str()
                    .and_then(|name| name.parse::<Uuid>().ok())
                    .zip(Some(entry.metadata()?.len())),
            );
        }
        self.quota.count(found.iter().map(|(_, size)| size).sum());
        let (kept, stray): (Vec<_>, Vec<_>) = found.into_iter().partition(|(file, _)| named.contains(file));
        stray.into_iter().try_for_each(|(file, _)| self.remove(file))?;
        Ok(kept.len())
    }
}
