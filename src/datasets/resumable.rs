//! Resumable uploads: files that arrive in any number of requests, and outlive a restart.
//!
//! The catalog has the count of bytes that are synced. What a file has past that, after a crash, is cut off.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use uuid::Uuid;

use crate::catalog::{Catalog, UploadRow};
use crate::formats::read::BLOCK_BYTES;
use crate::model::dataset::now;
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};
use crate::runtime::parallel::{detached, disk_io};
use crate::storage::Quota;
use crate::transfer::Chunks;

pub const FOLDER: &str = "uploads";
/// From the last bytes that came.
const LIFE: TimeDelta = TimeDelta::hours(24);
/// A long request is synced after each so many bytes, which is the most that a crash takes of it.
const SYNC_BYTES: i64 = 32 << 20;

pub struct Uploads {
    catalog: Arc<Catalog>,
    folder: PathBuf,
    quota: Arc<Quota>,
    max_bytes: u64,
    turns: parking_lot::Mutex<HashMap<String, Weak<Turns>>>,
}

/// One request at a time has an upload. A later one ends the one before, whose link may have dropped unseen.
#[derive(Default)]
struct Turns {
    lock: Arc<Mutex<()>>,
    /// The count of requests that have asked for a turn.
    asked: watch::Sender<u64>,
}

struct Turn {
    turns: Arc<Turns>,
    number: u64,
    _guard: OwnedMutexGuard<()>,
}

impl Turn {
    async fn is_wanted_by_another(&self) {
        _ = self
            .turns
            .asked
            .subscribe()
            .wait_for(|asked| *asked != self.number)
            .await;
    }
}

fn expiry() -> i64 {
    (now() + LIFE).timestamp_millis()
}

impl Uploads {
    /// Counts the files against the quota, and removes those that the catalog does not name.
    pub async fn open(catalog: Arc<Catalog>, data_dir: &Path, quota: Arc<Quota>, max_bytes: u64) -> Result<Arc<Self>> {
        let folder = data_dir.join(FOLDER);
        let known = catalog.uploads_until(i64::MAX).await?;
        for entry in fs::read_dir(&folder).into_iter().flatten() {
            let entry = entry?;
            match known.iter().any(|id| entry.file_name() == id.as_str()) {
                true => quota.count(entry.metadata()?.len()),
                false => fs::remove_file(entry.path())?,
            }
        }
        Ok(Arc::new(Self {
            catalog,
            folder,
            quota,
            max_bytes,
            turns: Default::default(),
        }))
    }

    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    async fn turn(&self, id: &str) -> Turn {
        let turns = {
            let mut all = self.turns.lock();
            all.retain(|_, turns| turns.strong_count() > 0);
            let turns = all.get(id).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(id.into(), Arc::downgrade(&turns));
            turns
        };
        let mut number = 0;
        turns.asked.send_modify(|asked| {
            *asked += 1;
            number = *asked;
        });
        Turn {
            _guard: turns.lock.clone().lock_owned().await,
            turns,
            number,
        }
    }

    async fn row(&self, workspace: &str, id: &str) -> Result<UploadRow> {
        let missing = || {
            Code::NotFound.because(format!(
                "There is no upload {}. It may have expired: start another.",
                quoted(id)
            ))
        };
        self.catalog.upload(workspace, id).await?.ok_or_else(missing)
    }

    /// The upload, once no other request is writing to it.
    async fn take(&self, workspace: &str, id: &str) -> Result<(UploadRow, Turn)> {
        self.row(workspace, id).await?;
        let turn = self.turn(id).await;
        Ok((self.row(workspace, id).await?, turn))
    }

    pub async fn get(&self, workspace: &str, id: &str) -> Result<UploadRow> {
        Ok(self.take(workspace, id).await?.0)
    }

    pub async fn create(&self, workspace: &str, length: u64, metadata: Option<String>) -> Result<UploadRow> {
        if length > self.max_bytes {
            return Err(Error::upload_too_large(self.max_bytes));
        }
        let row = UploadRow {
            id: Uuid::new_v4().to_string(),
            workspace: workspace.into(),
            length: length.try_into().map_err(|_| Error::upload_too_large(self.max_bytes))?,
            received: 0,
            metadata,
            expires_at: expiry(),
        };
        self.catalog.add_upload(&row).await.map(|()| row)
    }

    /// Opens the file, at the length that the catalog has.
    async fn open_file(&self, row: &UploadRow) -> Result<Arc<File>> {
        let folder = self.folder.clone();
        let quota = self.quota.clone();
        let path = folder.join(&row.id);
        let received = row.received as u64;
        disk_io(move || {
            fs::create_dir_all(&folder)?;
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?;
            let lost = || {
                Code::StorageDamaged.because("The upload's file is cut short. Delete the upload, and start another.")
            };
            let unsynced = file.metadata()?.len().checked_sub(received).ok_or_else(lost)?;
            file.set_len(received)?;
            quota.refund(unsynced);
            if received == 0 {
                folder
                    .ancestors()
                    .take(2)
                    .try_for_each(|parent| File::open(parent.join("."))?.sync_all())?;
            }
            Ok(Arc::new(file))
        })
        .await
    }

    async fn sync(&self, file: &Arc<File>, row: &mut UploadRow) -> Result<()> {
        let file = file.clone();
        disk_io(move || Ok(file.sync_data()?)).await?;
        row.expires_at = expiry();
        self.catalog.note_received(row).await
    }

    async fn write(&self, file: &Arc<File>, row: &mut UploadRow, chunk: Bytes) -> Result<()> {
        let end = row.received + chunk.len() as i64;
        if end > row.length {
            let detail = format!(
                "The bytes go past the upload's length of {}. Start another, with the right Upload-Length.",
                row.length
            );
            return Err(Code::TooLarge.because(detail));
        }
        let charge = self.quota.charge();
        charge.add(chunk.len() as u64)?;
        let (own_file, offset) = (file.clone(), row.received as u64);
        disk_io(move || Ok(own_file.write_all_at(&chunk, offset)?)).await?;
        charge.keep();
        let is_sync_due = row.received / SYNC_BYTES < end / SYNC_BYTES;
        row.received = end;
        if is_sync_due {
            self.sync(file, row).await
        } else {
            Ok(())
        }
    }

    /// Keeps what has come, also where the request breaks off. One with a digest is kept only whole.
    pub async fn append(
        self: &Arc<Self>,
        workspace: &str,
        id: &str,
        offset: u64,
        mut chunks: Chunks,
        has_digest: bool,
    ) -> Result<UploadRow> {
        let (mut row, turn) = self.take(workspace, id).await?;
        let conflict = |received| {
            Code::UploadConflict.because(format!(
                "The upload has {received} bytes. Ask with HEAD, and go on from there."
            ))
        };
        if offset != row.received as u64 {
            return Err(conflict(row.received));
        }
        let this = self.clone();
        detached(async move {
            let before = row.clone();
            let file = this.open_file(&row).await?;
            let ended = loop {
                let next = tokio::select! {
                    next = chunks.try_next() => next,
                    () = turn.is_wanted_by_another() => Err(conflict(row.received)),
                };
                let written = match next {
                    Ok(Some(chunk)) => this.write(&file, &mut row, chunk).await,
                    other => break other.map(drop),
                };
                if written.is_err() {
                    break written;
                }
            };
            if ended
                .as_ref()
                .is_err_and(|error| has_digest || error.code() == Code::TooLarge)
            {
                row = before;
            }
            this.sync(&file, &mut row).await?;
            ended.map(|()| row)
        })
        .await
    }

    /// The bytes of one that is whole.
    pub async fn read(&self, workspace: &str, id: &str) -> Result<Chunks> {
        let row = self.row(workspace, id).await?;
        if row.received < row.length {
            let detail = format!(
                "The upload has {} of its {} bytes. Send the rest first.",
                row.received, row.length
            );
            return Err(Code::UploadConflict.because(detail));
        }
        let file = self.open_file(&row).await?;
        let length = row.length as u64;
        let read = move |offset: u64| {
            let file = file.clone();
            disk_io(move || {
                let mut chunk = vec![0; BLOCK_BYTES.min((length - offset) as usize)];
                file.read_exact_at(&mut chunk, offset)?;
                Ok(chunk.into())
            })
        };
        Ok(futures::stream::iter((0..length).step_by(BLOCK_BYTES))
            .then(read)
            .boxed())
    }

    async fn remove(&self, id: &str) -> Result<()> {
        self.catalog.even_if_full(|| self.catalog.remove_upload(id)).await?;
        let path = self.folder.join(id);
        let quota = self.quota.clone();
        disk_io(move || match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => {
                fs::remove_file(&path)?;
                quota.refund(file?.len());
                Ok(())
            }
        })
        .await
    }

    pub async fn delete(&self, workspace: &str, id: &str) -> Result<()> {
        let (row, _turn) = self.take(workspace, id).await?;
        self.remove(&row.id).await
    }

    pub async fn expire(&self) -> Result<()> {
        for id in self.catalog.uploads_until(now().timestamp_millis()).await? {
            let _turn = self.turn(&id).await;
            self.remove(&id).await?;
        }
        Ok(())
    }
}
