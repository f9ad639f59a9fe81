//! A folder in shared storage has one owner, which alone may remove files there.
//!
//! A copy of a data directory has the same catalog, and so names the same folder. Two things tell it from the owner:
//! - It is another directory than the one that made the claim. That shows a plain copy at once.
//! - The owner keeps putting new tokens into the folder, and its catalog has each before the folder does. That shows
//!   a snapshot of a disk, whose directory looks the same, from the owner's next renewal on.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::catalog::{CLAIM_SETTING, Catalog};
use crate::model::{Error, Result};
use crate::runtime::parallel::off_thread;
use crate::storage::{Store, checksum};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);
/// A write that was given up may yet arrive, after later ones. So a few earlier tokens count too.
const KEPT_TOKENS: usize = 8;

/// What the catalog knows of its claim.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The data directory that made it. It is empty once the claim is lost.
    directory: String,
    /// The latest to be written or seen comes first.
    tokens: Vec<String>,
    /// A token has reached the folder. Until then, a folder without one is not known to be free.
    #[serde(default)]
    is_placed: bool,
}

pub struct Claim {
    catalog: Arc<Catalog>,
    store: Arc<Store>,
    directory: String,
    lost: CancellationToken,
}

/// What a copy of a directory does not share with it. The device's number is left out, since a reboot may change that.
fn fingerprint(directory: &Path) -> Result<String> {
    let metadata = std::fs::metadata(directory)?;
    let born = metadata.created().ok();
    let born = born.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Ok(format!(
        "{} {} {}",
        directory.canonicalize()?.display(),
        metadata.ino(),
        born.unwrap_or_default().as_nanos()
    ))
}

impl Claim {
    pub fn new(catalog: Arc<Catalog>, store: Arc<Store>, data_dir: &Path) -> Result<Self> {
        Ok(Self {
            catalog,
            store,
            directory: fingerprint(data_dir)?,
            lost: CancellationToken::new(),
        })
    }

    async fn record(&self) -> Result<Option<Record>> {
        let text = self.catalog.find_setting(CLAIM_SETTING).await?;
        Ok(text.map(|text| serde_json::from_str(&text).unwrap_or_default()))
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let text = serde_json::to_string(record).map_err(Error::internal)?;
        self.catalog.set_setting(CLAIM_SETTING, &text).await
    }

    /// Notes a first claim in the catalog alone, so that a copy knows of it even if the storage is slow to take it.
    pub async fn reserve(&self) -> Result<()> {
        if self.record().await?.is_some() {
            return Ok(());
        }
        self.save(&Record {
            directory: self.directory.clone(),
            tokens: vec![Uuid::new_v4().to_string()],
            is_placed: false,
        })
        .await
    }

    async fn place(&self, token: String) -> Result<()> {
        let store = self.store.clone();
        off_thread(move || store.set_owner(token)).await
    }

    /// Whether the catalog alone shows that the folder may be another's.
    pub async fn is_in_doubt(&self) -> Result<bool> {
        let record = self.record().await?;
        Ok(record.is_some_and(|record| record.directory != self.directory))
    }

    /// The record, with the folder's token first. Nothing where the folder is another's.
    async fn confirm(&self) -> Result<Option<Record>> {
        let store = self.store.clone();
        let mut owner = off_thread(move || store.owner()).await?;
        let mut record = self.record().await?.unwrap_or_default();
        let is_anothers = !record.directory.is_empty() && record.directory != self.directory;
        if owner.is_none()
            && is_anothers
            && !record.is_placed
            && let Some(token) = record.tokens.first()
        {
            // The original has yet to place this token, so its copy does that for it.
            self.place(token.clone()).await?;
            owner = Some(token.clone());
        }
        let Some(owner) = owner else { return Ok(Some(record)) };
        if record.directory == self.directory
            && let Some(at) = record.tokens.iter().position(|token| *token == owner)
        {
            record.tokens[..=at].rotate_right(1);
            return Ok(Some(record));
        }
        record.directory.clear();
        record.is_placed = false;
        self.save(&record).await?;
        self.lost.cancel();
        Ok(None)
    }

    /// Whether the folder is this data directory's, or nobody's.
    pub async fn holds(&self) -> Result<bool> {
        Ok(self.confirm().await?.is_some())
    }

    /// Puts a new token into the folder, unless that is another's.
    pub async fn renew(&self) -> Result<()> {
        let Some(mut record) = self.confirm().await? else {
            return Ok(());
        };
        let token = Uuid::new_v4().to_string();
        record.directory.clone_from(&self.directory);
        record.tokens.insert(0, token.clone());
        record.tokens.truncate(KEPT_TOKENS);
        self.save(&record).await?;
        self.place(token).await?;
        if !record.is_placed {
            record.is_placed = true;
            self.save(&record).await?;
        }
        Ok(())
    }

    /// The name of a new folder for a claim that is lost. It stays the same, so that copying goes on after a crash.
    pub async fn successor(&self, instance: &str) -> Result<Uuid> {
        let tokens = self.record().await?.unwrap_or_default().tokens.concat();
        let seed = format!("{instance} {} {tokens}", self.directory);
        let [high, low] = [0, 1].map(|half| checksum(half, seed.as_bytes()));
        Ok(Uuid::from_u64_pair(high, low))
    }

    /// Renews it until it is lost.
    pub async fn keep(&self) {
        let pause = || self.lost.run_until_cancelled(tokio::time::sleep(RENEWAL_INTERVAL));
        while pause().await.is_some() {
            if let Err(error) = self.renew().await {
                tracing::warn!(%error, "the claim on the storage could not be renewed");
            }
        }
    }
}
