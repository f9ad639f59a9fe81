//! The life of a stored file. Nothing else removes a published one.
//!
//! 1. It is **staged** under a name that marks it as unfinished. A crash leaves it to be removed at the next start.
//! 2. It is **published**, and pinned by the work that made it until that has stored the row that names it.
//! 3. It is **named** by datasets and jobs. Whoever reads it pins it, from the moment of looking it up.
//! 4. It is **released** when the last of those goes, and removed once it is neither named nor pinned.
//!
//! A finished file that the catalog never knew is a **stray**. It may be all that is left of a commit whose log was
//! lost, so it is set aside: it stays where it is for a stated time, and the log says so.
//!
//! Nothing is removed while a backup is made, or from a folder in shared storage that another server owns.

mod backup_lock;
mod claim;
mod relocation;

use std::collections::HashSet;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, RwLock};
use uuid::Uuid;

use self::backup_lock::BackupLock;
pub use self::backup_lock::pause_removal;
pub use self::claim::Claim;
pub use self::relocation::{copy_in, move_in};
use crate::catalog::Catalog;
use crate::model::Result;
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::{FilePin, Store, is_part};

/// So many missing files, and none that is there, mean that the storage is the wrong one.
const SAMPLED_FILES: u32 = 100;

/// Is told of the files that were removed, so that nothing made of them stays in memory.
pub type OnRemoved = Box<dyn Fn(&[Uuid]) + Send + Sync>;

pub struct Files {
    catalog: Arc<Catalog>,
    store: Arc<Store>,
    on_removed: OnRemoved,
    stray_ttl: Duration,
    /// On its folder in shared storage.
    claim: Option<Claim>,
    backup_lock: BackupLock,
    /// Shared from looking a row up until its files are pinned. Exclusive while files are picked for removal, so
    /// that "neither named nor pinned" is true of one moment.
    gate: RwLock<()>,
    /// Whether the storage has been listed. Locked while files are removed.
    is_surveyed: Mutex<bool>,
}

/// Something whose files stay for as long as it does.
pub struct Pinned<T> {
    value: T,
    pins: Vec<FilePin>,
}

impl<T> Pinned<T> {
    pub fn new(value: T, pins: Vec<FilePin>) -> Self {
        Self { value, pins }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Pinned<U> {
        Pinned {
            value: change(self.value),
            pins: self.pins,
        }
    }

    pub fn into_parts(self) -> (T, Vec<FilePin>) {
        (self.value, self.pins)
    }
}

impl<T> Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Whether the catalog names files, of which the storage has none.
pub async fn are_all_missing(catalog: &Catalog, store: &Arc<Store>) -> Result<bool> {
    let named = catalog.some_named_files(SAMPLED_FILES).await?;
    let store = store.clone();
    let stop = Stop::default();
    let _stop_on_drop = stop.on_drop();
    off_thread(move || {
        for file in &named {
            if store.exists(*file, &stop)? {
                return Ok(false);
            }
        }
        Ok(!named.is_empty())
    })
    .await
}

impl Files {
    /// Only the process that has locked the data directory may call this.
    pub fn open(
        data_dir: &Path,
        catalog: Arc<Catalog>,
        store: Arc<Store>,
        claim: Option<Claim>,
        on_removed: OnRemoved,
        stray_ttl: Duration,
    ) -> Result<Self> {
        store.remove_staged()?;
        Ok(Self {
            catalog,
            store,
            on_removed,
            stray_ttl,
            claim,
            backup_lock: BackupLock::create(data_dir)?,
            gate: RwLock::default(),
            is_surveyed: Mutex::default(),
        })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Runs a lookup in the catalog, and pins the files that `files_of` finds in its answer.
    pub async fn look_up<T>(
        &self,
        lookup: impl Future<Output = Result<Option<T>>>,
        files_of: impl FnOnce(&T) -> Vec<Uuid>,
    ) -> Result<Option<Pinned<T>>> {
        let _gate = self.gate.read().await;
        let Some(value) = lookup.await? else { return Ok(None) };
        let pin = self.store.pins().pin(files_of(&value));
        Ok(Some(Pinned::new(value, vec![pin])))
    }

    async fn owns_storage(&self) -> Result<bool> {
        match &self.claim {
            Some(claim) => claim.holds().await,
            None => Ok(true),
        }
    }

    /// Keeps the claim on shared storage. It ends only if another server takes that over.
    pub async fn keep_claim(&self) {
        match &self.claim {
            Some(claim) => claim.keep().await,
            None => std::future::pending().await,
        }
    }

    /// Removes the parts that an earlier process left on a cluster. No job may have started.
    pub async fn remove_parts(&self) -> Result<()> {
        if !self.owns_storage().await? {
            return Ok(());
        }
        let store = self.store.clone();
        off_thread(move || {
            let mut parts = store.list()?.into_iter().filter(|listed| is_part(listed.file));
            parts.try_for_each(|part| store.remove(part.file).map(drop))
        })
        .await
    }

    /// Counts the stored files against the quota, and sets strays aside. Nothing is removed until this is done.
    async fn survey(&self) -> Result<()> {
        let store = self.store.clone();
        let mut listed = off_thread(move || store.list()).await?;
        // What this process has published is counted already.
        let fresh: HashSet<_> = self.store.pins().fresh_files().into_iter().collect();
        listed.retain(|listed| !fresh.contains(&listed.file));
        let known = self.catalog.known_files().await?;
        let (kept, strays): (Vec<_>, Vec<_>) = listed.into_iter().partition(|listed| known.contains(&listed.file));
        let stray_files: Vec<_> = strays.iter().map(|stray| stray.file).collect();
        self.catalog
            .even_if_full(|| self.catalog.set_strays(&stray_files))
            .await?;
        let kept_for = humantime::format_duration(self.stray_ttl).to_string();
        for stray in strays {
            tracing::warn!(file = %stray.file, bytes = stray.bytes, kept_for, "a file that the catalog does not name is set aside");
        }
        self.store.quota().count(kept.iter().map(|listed| listed.bytes).sum());
        Ok(())
    }

    /// Removes the files that nothing needs. What it cannot remove now, a later call does.
    pub async fn collect(&self) {
        let mut is_surveyed = self.is_surveyed.lock().await;
        let collected = async {
            if !*is_surveyed {
                self.survey().await?;
                *is_surveyed = true;
            }
            self.remove_unneeded().await
        };
        if let Err(error) = collected.await {
            tracing::warn!(%error, "unneeded files could not be removed");
        }
        self.catalog.refill_reserve().await;
    }

    /// For a request that has just let go of files. It waits for a disk, and not for a bucket.
    pub async fn collect_now(&self) {
        if !self.store.is_remote() {
            self.collect().await;
        }
    }

    async fn remove_unneeded(&self) -> Result<()> {
        let pins = self.store.pins();
        let released = self.catalog.released_files().await?;
        let strays = self.catalog.strays_older_than(self.stray_ttl).await?;
        let mut candidates = [released.as_slice(), &strays, &pins.fresh_files()].concat();
        candidates.retain(|file| !pins.is_pinned(*file));
        if candidates.is_empty() {
            return Ok(());
        }
        let unneeded = {
            let _gate = self.gate.write().await;
            // Only work that pins a file can name it, so one that is not pinned stays unnamed if it is so now.
            candidates.retain(|file| !pins.is_pinned(*file));
            self.catalog.unnamed(&candidates).await?
        };
        if !unneeded.is_empty() && (self.backup_lock.is_taken()? || !self.owns_storage().await?) {
            return Ok(());
        }
        let store = self.store.clone();
        let strays = HashSet::<Uuid>::from_iter(strays);
        let removed = off_thread(move || {
            for file in &unneeded {
                let bytes = store.remove(*file)?;
                if strays.contains(file) {
                    tracing::warn!(%file, bytes, "a file that was set aside is removed");
                } else {
                    store.quota().refund(bytes);
                }
            }
            Ok(unneeded)
        })
        .await?;
        (self.on_removed)(&removed);
        pins.forget_fresh(&candidates);
        self.catalog.even_if_full(|| self.catalog.forget_files(&removed)).await
    }
}
