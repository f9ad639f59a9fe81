//! Which stored files are needed, which no longer are, and which the catalog never knew.

use std::collections::HashSet;
use std::time::Duration;

use sqlx::types::Json;
use uuid::Uuid;

use super::{Catalog, Transaction, now_millis};
use crate::model::Result;

/// Notes that a dataset or job needs these files too.
pub(super) async fn name(tx: &mut Transaction, owner: &str, files: &[Uuid]) -> Result<()> {
    let insert = sqlx::query("INSERT OR IGNORE INTO refs SELECT ?, value FROM json_each(?)");
    insert.bind(owner).bind(Json(files)).execute(&mut **tx).await?;
    Ok(())
}

/// Notes that a dataset or job needs no files but `kept`. Others may still need those that it lets go of.
pub(super) async fn release(tx: &mut Transaction, owner: &str, kept: &[Uuid]) -> Result<()> {
    for statement in [
        "INSERT OR IGNORE INTO released
         SELECT file FROM refs WHERE owner = ?1 AND file NOT IN (SELECT value FROM json_each(?2))
         AND NOT EXISTS (SELECT 1 FROM refs other WHERE other.file = refs.file AND other.owner != ?1)",
        "DELETE FROM refs WHERE owner = ?1 AND file NOT IN (SELECT value FROM json_each(?2))",
    ] {
        sqlx::query(statement)
            .bind(owner)
            .bind(Json(kept))
            .execute(&mut **tx)
            .await?;
    }
    Ok(())
}

pub(super) fn ids<C: FromIterator<Uuid>>(texts: Vec<String>) -> C {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

impl Catalog {
    pub async fn some_named_files(&self, count: u32) -> Result<Vec<Uuid>> {
        Ok(ids(sqlx::query_scalar("SELECT DISTINCT file FROM refs LIMIT ?")
            .bind(count)
            .fetch_all(&self.reader)
            .await?))
    }

    /// The files that are named, or that were until they were released.
    pub async fn known_files(&self) -> Result<HashSet<Uuid>> {
        let query = sqlx::query_scalar("SELECT file FROM refs UNION SELECT file FROM released");
        Ok(ids(query.fetch_all(&self.reader).await?))
    }

    pub async fn released_files(&self) -> Result<Vec<Uuid>> {
        Ok(ids(sqlx::query_scalar("SELECT file FROM released")
            .fetch_all(&self.reader)
            .await?))
    }

    /// Those of `files` that nothing needs.
    pub async fn unnamed(&self, files: &[Uuid]) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar(
            "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM refs WHERE file = value)",
        );
        Ok(ids(query.bind(Json(files)).fetch_all(&self.reader).await?))
    }

    /// Forgets that files were released or found stray: those that are `removed`, and any that are named again.
    pub async fn forget_files(&self, removed: &[Uuid]) -> Result<()> {
        let mut tx = self.begin().await?;
        for statement in [
            "DELETE FROM released WHERE file IN (SELECT value FROM json_each(?))
             OR EXISTS (SELECT 1 FROM refs WHERE refs.file = released.file)",
            "DELETE FROM strays WHERE file IN (SELECT value FROM json_each(?))",
        ] {
            sqlx::query(statement).bind(Json(removed)).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Makes these the strays. One that was a stray before keeps the time at which it was found.
    pub async fn set_strays(&self, files: &[Uuid]) -> Result<()> {
        let mut tx = self.begin().await?;
        let delete = sqlx::query("DELETE FROM strays WHERE file NOT IN (SELECT value FROM json_each(?))");
        delete.bind(Json(files)).execute(&mut *tx).await?;
        let insert = sqlx::query("INSERT OR IGNORE INTO strays SELECT value, ? FROM json_each(?)");
        insert.bind(now_millis()).bind(Json(files)).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    pub async fn strays_older_than(&self, age: Duration) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar("SELECT file FROM strays WHERE found_at <= ?");
        Ok(ids(query
            .bind(now_millis() - age.as_millis() as i64)
            .fetch_all(&self.reader)
            .await?))
    }
}
