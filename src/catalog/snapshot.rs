//! The catalog as of one moment, for a backup. It keeps its format, so that the joind which wrote it opens it too.

use std::path::Path;

use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;
use uuid::Uuid;

use super::open::{self, FILE_NAME};
use super::{CLAIM_SETTING, INSTANCE_SETTING, files};
use crate::model::{Code, Result};

/// The first format that has resumable uploads.
const UPLOADS_VERSION: i64 = 3;

pub struct Snapshot(SqlitePool);

impl Snapshot {
    /// Writes it to `path`. The server goes on writing meanwhile.
    pub async fn take(data_dir: &Path, path: &Path) -> Result<Self> {
        if let Some(fault) = open::copy(data_dir, path).await?.first() {
            return Err(Code::StorageDamaged.because(format!(
                "The catalog, {FILE_NAME}, is damaged ({fault}). Restore the data directory from an earlier backup."
            )));
        }
        let options = SqliteConnectOptions::new().filename(path);
        Ok(Self(open::pool(1).connect_with(options).await?))
    }

    pub async fn files(&self) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar("SELECT DISTINCT file FROM refs");
        Ok(files::ids(query.fetch_all(&self.0).await?))
    }

    /// The id of each resumable upload that has any bytes, and their count.
    pub async fn uploads(&self) -> Result<Vec<(String, i64)>> {
        if open::format_version(&self.0).await? < UPLOADS_VERSION {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as("SELECT id, received FROM uploads WHERE received > 0");
        Ok(query.fetch_all(&self.0).await?)
    }

    pub async fn remove_upload(&self, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM uploads WHERE id = ?").bind(id);
        delete.execute(&self.0).await?;
        Ok(())
    }

    /// Cuts its ties to the server's folder in shared storage, and returns the name of that.
    pub async fn detach(&self) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT value FROM settings WHERE name = ?").bind(INSTANCE_SETTING);
        let instance: Option<String> = query.fetch_optional(&self.0).await?;
        sqlx::query("DELETE FROM settings WHERE name IN (?, ?)")
            .bind(INSTANCE_SETTING)
            .bind(CLAIM_SETTING)
            .execute(&self.0)
            .await?;
        Ok(instance)
    }

    pub async fn close(self) {
        self.0.close().await;
    }
}
