//! Where a backup lies until it is whole. It is removed on a failure, and after `kill -9` by the next backup.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::catalog;
use crate::cli::data_dir::{self, MARKER};
use crate::model::{Code, Result};

const SUFFIX: &str = ".joind-unfinished";
/// The root of a new file system has this.
const LOST_AND_FOUND: &str = "lost+found";

pub struct Staging {
    root: PathBuf,
    target: PathBuf,
    _lock: File,
}

/// Beside a folder that is yet to be made, and inside one that is there, since that may be a disk of its own.
fn root_for(target: &Path) -> Result<PathBuf> {
    let refuse =
        |cause: String| Code::Unavailable.because(format!("{} {cause}. Name a new or empty folder.", target.display()));
    let entries = match fs::read_dir(target) {
        Ok(entries) => entries,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let name = target.file_name().unwrap_or_default().display();
            return Ok(target.with_file_name(format!(".{name}{SUFFIX}")));
        }
        Err(error) => return Err(refuse(format!("cannot be used: {error}"))),
    };
    for entry in entries {
        let name = entry?.file_name();
        if name != SUFFIX && name != LOST_AND_FOUND {
            return Err(refuse("is not empty".into()));
        }
    }
    Ok(target.join(SUFFIX))
}

impl Staging {
    pub fn new(target: &Path) -> Result<Self> {
        let target = std::path::absolute(target)?;
        let root = root_for(&target)?;
        data_dir::create_private(&root, "folder")?;
        let staging = Self {
            _lock: data_dir::lock(&root, "folder")?,
            root,
            target,
        };
        for folder in [staging.data(), staging.scratch()] {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(folder)?;
        }
        // With the marker and no catalog, no server starts on it.
        data_dir::mark(&staging.data())?;
        Ok(staging)
    }

    /// What becomes the backup.
    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    /// Moves the marker first and the catalog last, so that no server starts on a part of it.
    pub fn publish(self) -> Result<()> {
        let mut names: Vec<OsString> = Vec::new();
        for entry in fs::read_dir(self.data())? {
            names.push(entry?.file_name());
        }
        names.sort_by_key(|name| (*name != MARKER, *name == catalog::FILE_NAME));
        data_dir::create_private(&self.target, "folder")?;
        for name in names {
            let path = self.data().join(&name);
            // A folder that was there may be open to all. Some file systems have no modes.
            let mode = if path.is_dir() { 0o700 } else { 0o600 };
            _ = fs::set_permissions(&path, Permissions::from_mode(mode));
            File::open(&path)?.sync_all()?;
            fs::rename(&path, self.target.join(&name))?;
            File::open(&self.target)?.sync_all()?;
        }
        // A folder that is new needs its own name synced too.
        if let Some(parent) = self.root.parent() {
            File::open(parent)?.sync_all()?;
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.root);
    }
}
