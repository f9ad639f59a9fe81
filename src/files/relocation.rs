//! Brings the files that the catalog names into a server's folder in shared storage, before it serves.

use std::collections::HashSet;
use std::sync::Arc;

use uuid::Uuid;

use crate::catalog::Catalog;
use crate::model::Result;
use crate::runtime::parallel::off_thread;
use crate::storage::Store;

async fn named_files(catalog: &Catalog) -> Result<HashSet<Uuid>> {
    Ok(HashSet::from_iter(catalog.some_named_files(u32::MAX).await?))
}

/// From a folder that another server owns, and which stays as it is.
pub async fn copy_in(catalog: &Catalog, source: Arc<Store>, own: Arc<Store>) -> Result<()> {
    let named = named_files(catalog).await?;
    off_thread(move || {
        let missing = named.len().saturating_sub(own.fill_from(&source, &named)?.len());
        if missing > 0 {
            tracing::warn!(
                missing,
                "some files were gone already; joind check names whose they were"
            );
        }
        Ok(())
    })
    .await
}

/// From the data directory itself, where a backup has them, and so does a server that had no shared storage.
pub async fn move_in(catalog: &Catalog, local: Arc<Store>, own: Arc<Store>) -> Result<()> {
    let named = named_files(catalog).await?;
    off_thread(move || {
        let has_any = local.list()?.iter().any(|listed| named.contains(&listed.file));
        if !has_any || own.publishes_into(&local)? {
            return Ok(());
        }
        tracing::info!("the data directory's files are being moved to the storage");
        for file in own.fill_from(&local, &named)? {
            local.remove(file)?;
        }
        Ok(())
    })
    .await
}
