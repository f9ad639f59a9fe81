//! Resumable uploads. One that has expired is gone, whether or not its row has been removed yet.

use super::{Catalog, now_millis};
use crate::model::Result;

#[derive(Clone, sqlx::FromRow)]
pub struct UploadRow {
    pub id: String,
    pub workspace: String,
    pub length: i64,
    pub received: i64,
    pub metadata: Option<String>,
    /// Milliseconds since 1970.
    pub expires_at: i64,
}

impl Catalog {
    pub async fn add_upload(&self, row: &UploadRow) -> Result<()> {
        sqlx::query("INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?)")
            .bind(&row.id)
            .bind(&row.workspace)
            .bind(row.length)
            .bind(row.received)
            .bind(&row.metadata)
            .bind(row.expires_at)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    pub async fn upload(&self, workspace: &str, id: &str) -> Result<Option<UploadRow>> {
        let query = sqlx::query_as("SELECT * FROM uploads WHERE id = ? AND workspace = ? AND expires_at > ?");
        Ok(query
            .bind(id)
            .bind(workspace)
            .bind(now_millis())
            .fetch_optional(&self.reader)
            .await?)
    }

    pub async fn note_received(&self, row: &UploadRow) -> Result<()> {
        let update = sqlx::query("UPDATE uploads SET received = ?, expires_at = ? WHERE id = ?");
        update
            .bind(row.received)
            .bind(row.expires_at)
            .bind(&row.id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// The ids of those that expire up to this time.
    pub async fn uploads_until(&self, millis: i64) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT id FROM uploads WHERE expires_at <= ?")
            .bind(millis)
            .fetch_all(&self.reader)
            .await?)
    }

    pub async fn remove_upload(&self, id: &str) -> Result<()> {
        sqlx::query("DELETE FROM uploads WHERE id = ?")
            .bind(id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}
