//! The places that the operator has named.

use super::Catalog;
use crate::model::Result;

#[derive(sqlx::FromRow)]
pub struct ConnectionRow {
    pub workspace: String,
    pub name: String,
    pub url: String,
    pub may_write: bool,
}

impl Catalog {
    /// Returns false where the name is taken.
    pub async fn add_connection(&self, row: &ConnectionRow) -> Result<bool> {
        let insert = sqlx::query("INSERT OR IGNORE INTO connections VALUES (?, ?, ?, ?)")
            .bind(&row.workspace)
            .bind(&row.name)
            .bind(&row.url)
            .bind(row.may_write);
        Ok(insert.execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Those of one workspace, or of all.
    pub async fn connections(&self, workspace: Option<&str>) -> Result<Vec<ConnectionRow>> {
        let query =
            sqlx::query_as("SELECT * FROM connections WHERE coalesce(workspace = ?, 1) ORDER BY workspace, name");
        Ok(query.bind(workspace).fetch_all(&self.reader).await?)
    }

    /// Returns whether there was one.
    pub async fn remove_connection(&self, workspace: &str, name: &str) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM connections WHERE workspace = ? AND name = ?");
        Ok(delete
            .bind(workspace)
            .bind(name)
            .execute(&self.writer)
            .await?
            .rows_affected()
            > 0)
    }
}
