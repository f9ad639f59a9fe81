//! The data directory: making it, locking it, and opening what it holds.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use crate::catalog::{self, Catalog, Opening};
use crate::model::{Code, Result};
use crate::storage;

/// It is written once the catalog is whole. Where it is and the catalog is not, the catalog has been lost.
pub const MARKER: &str = "JOIND";
const LOCK: &str = "lock";

#[derive(Args)]
pub struct DataDir {
    /// Where the catalog, datasets and results are kept
    #[arg(
        long,
        global = true,
        env = "JOIND_DATA_DIR",
        value_name = "DIR",
        default_value = "./joind-data"
    )]
    data_dir: PathBuf,
}

#[derive(Args)]
pub struct SharedStorage {
    /// A directory or s3://bucket/prefix for datasets and results [default: the data directory]
    #[arg(long, env = "JOIND_STORAGE", value_name = "URL")]
    storage: Option<String>,
}

/// Makes a directory, for its owner alone, where it is missing.
pub fn create_private(path: &Path, flag: &str) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|error| {
            Code::Unavailable.because(format!(
                "{} cannot be made: {error}. Choose another {flag}.",
                path.display()
            ))
        })
}

/// Keeps other processes out of a directory, for as long as the file is open.
pub fn lock(directory: &Path, flag: &str) -> Result<File> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(directory.join(LOCK))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(_) => Err(Code::Unavailable.because(format!(
            "Another joind is using {}. Stop it, or choose another {flag}.",
            directory.display()
        ))),
    }
}

pub fn mark(directory: &Path) -> Result<()> {
    let text = format!(
        "joind keeps its data here. Without {} it does not start.\n",
        catalog::FILE_NAME
    );
    Ok(std::fs::write(directory.join(MARKER), text)?)
}

impl DataDir {
    pub fn path(&self) -> &Path {
        &self.data_dir
    }

    /// Waits until no other process is making or upgrading the catalog, and keeps others from that meanwhile.
    fn lock_for_setup(&self) -> Result<File> {
        create_private(self.path(), "--data-dir")?;
        let directory = File::open(self.path())?;
        directory.lock()?;
        Ok(directory)
    }

    async fn open_catalog(&self, directory: &File, may_upgrade: bool) -> Result<Arc<Catalog>> {
        let marker = self.path().join(MARKER);
        let may_create = !marker.exists() && !storage::has_published_files(self.path());
        let catalog = Catalog::open(
            self.path(),
            Opening {
                may_create,
                may_upgrade,
            },
        )
        .await?;
        if !marker.exists() {
            mark(self.path())?;
            directory.sync_all()?;
        }
        Ok(Arc::new(catalog))
    }

    /// For the server, which has the directory to itself for as long as it keeps the file.
    pub async fn take_over(&self) -> Result<(Arc<Catalog>, File)> {
        let directory = self.lock_for_setup()?;
        let lock = lock(self.path(), "--data-dir")?;
        Ok((self.open_catalog(&directory, true).await?, lock))
    }

    /// For a command that may run beside the server.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        let directory = self.lock_for_setup()?;
        let is_served = lock(self.path(), "--data-dir").is_err();
        self.open_catalog(&directory, !is_served).await
    }
}

/// The name of a data directory's folder in shared storage.
pub async fn instance(catalog: &Catalog) -> Result<String> {
    catalog
        .setting(catalog::INSTANCE_SETTING, &uuid::Uuid::new_v4().to_string())
        .await
}

impl SharedStorage {
    /// Each data directory has a folder of its own there, so that none takes another's files for strays.
    pub fn folder(&self, instance: &str) -> Result<Option<String>> {
        let Some(storage) = &self.storage else { return Ok(None) };
        Ok(Some(match storage.trim_end_matches('/') {
            url if url.starts_with("s3://") => format!("{url}/{instance}"),
            url if url.contains("://") && !url.starts_with("file://") => {
                return Err(Code::Unavailable.because("--storage is a directory or s3://bucket/prefix."));
            }
            path => std::path::absolute(path.trim_start_matches("file://"))?
                .join(instance)
                .to_string_lossy()
                .into(),
        }))
    }
}
