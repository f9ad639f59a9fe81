//! How a backup, which is another process, keeps the server from removing the files that it is about to copy.
//!
//! The backup locks first, and then reads the catalog. The server picks unneeded files first, and then looks at the
//! lock. So whatever the server removes was named by nothing before the backup read.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use crate::model::Result;

const FILE_NAME: &str = "backup.lock";

/// The server's side.
pub(super) struct BackupLock(File);

impl BackupLock {
    pub fn create(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join(FILE_NAME);
        Ok(Self(File::options().append(true).create(true).open(path)?))
    }

    pub fn is_taken(&self) -> Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(self.0.unlock().map(|()| false)?),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

/// Removal goes on once the file is closed, however this process ends. There is none where no server has made it.
pub fn pause_removal(data_dir: &Path) -> Result<Option<File>> {
    let file = match File::open(data_dir.join(FILE_NAME)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    file.lock_shared()?;
    Ok(Some(file))
}
