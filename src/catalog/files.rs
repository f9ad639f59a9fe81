//! Which stored files are still needed.

use std::collections::HashSet;

use sqlx::types::Json;
use uuid::Uuid;

use super::{Catalog, Transaction};
use crate::model::Result;

/// Makes these the files that a dataset or job needs.
pub(super) async fn set_refs(tx: &mut Transaction, owner: Uuid, files: impl Iterator<Item = Uuid>) -> Result<()> {
    let (owner, files) = (owner.to_string(), Json(files.collect::<Vec<_>>()));
    for statement in [
        "DELETE FROM refs WHERE owner = ? AND file NOT IN (SELECT value FROM json_each(?))",
        "INSERT OR IGNORE INTO refs SELECT ?, value FROM json_each(?)",
    ] {
        sqlx::query(statement).bind(&owner).bind(&files).execute(&mut **tx).await?;
    }
    Ok(())
}

fn ids<C: FromIterator<Uuid>>(texts: Vec<String>) -> C {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

impl Catalog {
    pub async fn named_files(&self) -> Result<HashSet<Uuid>> {
        Ok(ids(sqlx::query_scalar("SELECT DISTINCT file FROM refs").fetch_all(&self.reader).await?))
    }

    /// Takes the files that have lost their last owner.
    pub async fn take_released(&self) -> Result<Vec<Uuid>> {
        Ok(ids(sqlx::query_scalar("DELETE FROM released RETURNING file").fetch_all(&self.writer).await?))
    }

    /// Those of `files` that nothing needs. It asks the writer, so that a commit under way is counted.
    pub async fn unnamed(&self, files: &[Uuid]) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar(
            "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM refs WHERE file = value)",
        );
        Ok(ids(query.bind(Json(files)).fetch_all(&self.writer).await?))
    }
}
