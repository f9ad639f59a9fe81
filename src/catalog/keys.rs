//! API keys, of which only hashes are kept.

use chrono::{DateTime, Utc};

use super::{Catalog, now_millis, stored};
use crate::model::Result;
use crate::model::view::ViewKey;

#[derive(sqlx::FromRow)]
pub struct ApiKey {
    pub id: String,
    pub workspace: String,
    pub read_only: bool,
    created_at: i64,
    pub revoked: bool,
    views: Option<Vec<u8>>,
}

impl ApiKey {
    /// Nothing for a key that reaches its whole workspace.
    pub fn view_key(&self) -> Result<Option<ViewKey>> {
        let decoded = self.views.as_deref().map(stored::decode).transpose();
        decoded.map_err(|error| error.within(format_args!("The key {}", self.id)))
    }

    pub fn created_at(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.created_at).unwrap_or_default()
    }
}

impl Catalog {
    pub async fn add_key(
        &self,
        id: &str,
        hash: &str,
        workspace: &str,
        read_only: bool,
        view_key: Option<&ViewKey>,
    ) -> Result<()> {
        let insert = sqlx::query("INSERT INTO keys VALUES (?, ?, ?, ?, ?, NULL, ?)");
        insert
            .bind(id)
            .bind(hash)
            .bind(workspace)
            .bind(read_only)
            .bind(now_millis())
            .bind(view_key.map(stored::encode).transpose()?)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    pub async fn keys(&self) -> Result<Vec<ApiKey>> {
        Ok(
            sqlx::query_as("SELECT *, revoked_at IS NOT NULL AS revoked FROM keys ORDER BY created_at")
                .fetch_all(&self.reader)
                .await?,
        )
    }

    /// Whether a key was ever made. Revoking the last one does not open the server.
    pub async fn has_keys(&self) -> Result<bool> {
        Ok(sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM keys)")
            .fetch_one(&self.reader)
            .await?)
    }

    pub async fn key_by_hash(&self, hash: &str) -> Result<Option<ApiKey>> {
        let query = sqlx::query_as("SELECT *, 0 AS revoked FROM keys WHERE hash = ? AND revoked_at IS NULL");
        Ok(query.bind(hash).fetch_optional(&self.reader).await?)
    }

    pub async fn key_by_id(&self, id: &str) -> Result<Option<ApiKey>> {
        let query = sqlx::query_as("SELECT *, 0 AS revoked FROM keys WHERE id = ? AND revoked_at IS NULL");
        Ok(query.bind(id).fetch_optional(&self.reader).await?)
    }

    /// Returns whether there is such a key.
    pub async fn revoke_key(&self, id: &str) -> Result<bool> {
        let update = sqlx::query("UPDATE keys SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?");
        Ok(update
            .bind(now_millis())
            .bind(id)
            .execute(&self.writer)
            .await?
            .rows_affected()
            > 0)
    }
}
