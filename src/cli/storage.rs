//! Finds the folder in which a server keeps its files. In shared storage, that is one which it alone owns.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::data_dir::{self, SharedStorage};
use crate::catalog::{Catalog, INSTANCE_SETTING};
use crate::files::{self, Claim};
use crate::model::{Code, Result};
use crate::storage::{self, OWNER_FILE, Store};

/// A storage that takes longer gets the benefit of the doubt, so that it does not hold up the start. The claim is
/// checked again before any file is removed.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct OwnFolder {
    /// The directory, or the address in S3.
    pub address: String,
    pub claim: Claim,
}

async fn check_files(catalog: &Catalog, store: &Arc<Store>, way_out: &str) -> Result<()> {
    if files::are_all_missing(catalog, store).await? {
        return Err(Code::Unavailable.because(format!(
            "None of the catalog's files is in the storage. Start with the --storage used before, \
             or copy them to {way_out}."
        )));
    }
    Ok(())
}

/// Returns false where the folder is another's.
async fn take(catalog: &Catalog, data_dir: &Path, folder: &OwnFolder, store: &Arc<Store>) -> Result<bool> {
    if let Err(error) = folder.claim.reserve().await {
        tracing::warn!(%error, "the claim on the storage could not be noted");
    }
    let has_local_files = storage::has_published_files(data_dir);
    let probe = async {
        if !folder.claim.holds().await? {
            return Ok(false);
        }
        if has_local_files {
            files::move_in(catalog, Store::open(data_dir, None, None)?, store.clone()).await?;
        }
        check_files(catalog, store, &folder.address).await?;
        // On a full disk the server must still start, so that something can be deleted.
        if let Err(error) = folder.claim.renew().await {
            tracing::warn!(%error, "the claim on the storage could not be renewed");
        }
        Ok(true)
    };
    if has_local_files || folder.claim.is_in_doubt().await? {
        return probe.await;
    }
    tokio::time::timeout(PROBE_TIMEOUT, probe).await.unwrap_or(Ok(true))
}

/// Nothing where the files are in the data directory.
pub async fn own_folder(catalog: &Arc<Catalog>, data_dir: &Path, shared: &SharedStorage) -> Result<Option<OwnFolder>> {
    loop {
        let instance = data_dir::instance(catalog).await?;
        let Some(address) = shared.folder(&instance)? else {
            let store = Store::open(data_dir, None, None)?;
            check_files(catalog, &store, "files/ in the data directory").await?;
            return Ok(None);
        };
        let store = Store::open(data_dir, Some(&address), None)?;
        let claim = Claim::new(catalog.clone(), store.clone(), data_dir)?;
        let folder = OwnFolder { address, claim };
        if take(catalog, data_dir, &folder, &store).await? {
            return Ok(Some(folder));
        }
        let next = folder.claim.successor(&instance).await?.to_string();
        let next_address = shared.folder(&next)?;
        let advice = format!(
            "If no other server uses the old folder, delete it once this one listens. \
             To keep that folder instead, stop now, and delete its file {OWNER_FILE}."
        );
        tracing::warn!(
            old = folder.address.as_str(),
            new = next_address.as_deref(),
            advice,
            "this data directory is a copy, so its files are copied to a folder of its own"
        );
        let own = Store::open(data_dir, next_address.as_deref(), None)?;
        files::copy_in(catalog, store, own).await?;
        catalog.set_setting(INSTANCE_SETTING, &next).await?;
    }
}
