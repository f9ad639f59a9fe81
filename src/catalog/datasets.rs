//! Datasets. One that has expired is gone, whether or not its row has been removed yet.

use sqlx::types::Json;

use super::{Catalog, Page, Transaction, before, files, millis};
use crate::model::dataset::Dataset;
use crate::model::{Code, Result, names};

/// What a dataset may take the place of.
#[derive(Clone, Copy)]
pub enum Expect {
    Nothing,
    /// Nothing, or else the change is to be worked out again.
    StillNothing,
    Anything,
    /// This revision of itself.
    Revision(i64),
}

/// A dataset to store.
pub struct Saving {
    pub dataset: Dataset,
    pub expect: Expect,
}

/// Returns whether it took another's place, or nothing where the expected revision is no longer there.
pub(super) async fn save(
    tx: &mut Transaction,
    workspace: &str,
    Saving { dataset, expect }: &Saving,
) -> Result<Option<bool>> {
    let (id, expires_at) = (dataset.id.to_string(), dataset.expires_at.map(|time| time.timestamp_millis()));
    let mut replaced = true;
    if let Expect::Revision(revision) = expect {
        let update = sqlx::query(
            "UPDATE datasets SET body = ?, expires_at = ?, revision = revision + 1 WHERE id = ? AND revision = ?",
        );
        if update
            .bind(Json(dataset))
            .bind(expires_at)
            .bind(&id)
            .bind(revision)
            .execute(&mut **tx)
            .await?
            .rows_affected()
            == 0
        {
            return Ok(None);
        }
    } else {
        let delete = sqlx::query_scalar(
            "DELETE FROM datasets WHERE workspace = ? AND name = ? RETURNING coalesce(expires_at > ?, 1)",
        );
        replaced =
            delete.bind(workspace).bind(&dataset.name).bind(millis()).fetch_optional(&mut **tx).await?.unwrap_or(false);
        if let (true, Expect::Nothing, Some(name)) = (replaced, expect, &dataset.name) {
            return Err(Catalog::name_taken(name));
        }
        if replaced && matches!(expect, Expect::StillNothing) {
            return Ok(None);
        }
        let insert = sqlx::query(
            "INSERT INTO datasets (id, workspace, name, revision, expires_at, body) VALUES (?, ?, ?, 1, ?, ?)",
        );
        insert
            .bind(&id)
            .bind(workspace)
            .bind(&dataset.name)
            .bind(expires_at)
            .bind(Json(dataset))
            .execute(&mut **tx)
            .await?;
    }
    files::set_refs(tx, dataset.id, dataset.files()).await?;
    Ok(Some(replaced))
}

impl Catalog {
    pub fn name_taken(name: &str) -> crate::model::Error {
        Code::NameTaken.because(format!(
            "A dataset is called {name} already. Choose another name, or replace it: PUT, or the mode replace."
        ))
    }

    /// The dataset with this id or name, and its revision.
    pub async fn dataset(&self, workspace: &str, reference: &str) -> Result<Option<(Dataset, i64)>> {
        let query = match names::as_id(reference) {
            Some(id) => sqlx::query_as(
                "SELECT body, revision FROM datasets WHERE id = ? AND workspace = ? AND coalesce(expires_at > ?, 1)",
            )
            .bind(id.to_string()),
            None => sqlx::query_as(
                "SELECT body, revision FROM datasets WHERE name = ? AND workspace = ? AND coalesce(expires_at > ?, 1)",
            )
            .bind(reference),
        };
        let row: Option<(Json<Dataset>, i64)> =
            query.bind(workspace).bind(millis()).fetch_optional(&self.reader).await?;
        Ok(row.map(|(dataset, revision)| (dataset.0, revision)))
    }

    pub async fn datasets(&self, workspace: &str, cursor: Option<u64>, limit: u32) -> Result<Page<Dataset>> {
        let query = sqlx::query_as(
            "SELECT seq, body FROM datasets WHERE workspace = ? AND seq < ? AND coalesce(expires_at > ?, 1) ORDER BY seq DESC LIMIT ?",
        );
        Ok(Page::of(
            query.bind(workspace).bind(before(cursor)).bind(millis()).bind(limit + 1).fetch_all(&self.reader).await?,
            limit,
        ))
    }

    /// The newest names, to offer in place of a misspelt one.
    pub async fn dataset_names(&self, workspace: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT name FROM datasets WHERE workspace = ? AND name IS NOT NULL ORDER BY seq DESC LIMIT 1000",
        );
        Ok(query.bind(workspace).fetch_all(&self.reader).await?)
    }

    /// Returns whether it took another's place, or nothing where the expected revision is no longer there.
    pub async fn save_dataset(&self, workspace: &str, saving: &Saving) -> Result<Option<bool>> {
        let mut tx = self.begin().await?;
        let saved = save(&mut tx, workspace, saving).await?;
        if saved.is_some() {
            tx.commit().await?;
        }
        Ok(saved)
    }

    pub async fn delete_dataset(&self, id: uuid::Uuid) -> Result<()> {
        sqlx::query("DELETE FROM datasets WHERE id = ?").bind(id.to_string()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn expire_datasets(&self) -> Result<()> {
        sqlx::query("DELETE FROM datasets WHERE expires_at <= ?").bind(millis()).execute(&self.writer).await?;
        Ok(())
    }
}
