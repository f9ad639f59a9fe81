//! Datasets. One that has expired is gone, whether or not its row has been removed yet.
//!
//! Every write names the version that it was worked out from, and is stored only if that is still there.

use sqlx::{SqliteExecutor, SqlitePool};

use super::idempotency::{self, IdempotencyKey, IdempotencyRecord};
use super::segments::{self, Part, SegmentChange};
use super::stored::{self, DatasetWithSegments, StoredDataset};
use super::{Catalog, Page, Transaction, before, lineage, now_millis};
use crate::model::dataset::{Dataset, Table};
use crate::model::{Result, names};

/// A dataset as one write left it.
#[derive(Clone, PartialEq, sqlx::FromRow)]
pub struct Version {
    pub id: String,
    pub etag: String,
}

#[derive(sqlx::FromRow)]
pub struct DatasetRow {
    seq: i64,
    #[sqlx(flatten)]
    pub version: Version,
    pub name: Option<String>,
    body: Vec<u8>,
}

impl DatasetRow {
    /// What messages call it.
    pub fn label(&self) -> String {
        format!("The dataset {}", self.name.as_ref().unwrap_or(&self.version.id))
    }

    pub fn decode(&self) -> Result<Dataset> {
        stored::decode(&self.body)
            .map(|StoredDataset(dataset)| dataset)
            .map_err(|error| error.within(self.label()))
    }
}

pub struct DatasetWrite {
    pub dataset: Dataset,
    /// An earlier version of the same dataset, or another dataset that goes.
    pub replaces: Option<Version>,
    pub segments: SegmentChange,
}

async fn find(executor: impl SqliteExecutor<'_>, workspace: &str, reference: &str) -> Result<Option<DatasetRow>> {
    let query = match names::as_id(reference) {
        Some(id) => {
            sqlx::query_as("SELECT * FROM datasets WHERE id = ? AND workspace = ? AND coalesce(expires_at > ?, 1)")
                .bind(id.to_string())
        }
        None => {
            sqlx::query_as("SELECT * FROM datasets WHERE name = ? AND workspace = ? AND coalesce(expires_at > ?, 1)")
                .bind(reference)
        }
    };
    Ok(query
        .bind(workspace)
        .bind(now_millis())
        .fetch_optional(executor)
        .await?)
}

async fn remove(tx: &mut Transaction, id: &str) -> Result<()> {
    lineage::note_write(tx, id, false).await?;
    sqlx::query("DELETE FROM datasets WHERE id = ?")
        .bind(id)
        .execute(&mut **tx)
        .await?;
    segments::delete_all(tx, id).await
}

async fn is_current(tx: &mut Transaction, version: &Version) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM datasets WHERE id = ? AND etag = ?)");
    Ok(query.bind(&version.id).bind(&version.etag).fetch_one(&mut **tx).await?)
}

/// Returns false where another write came first. The transaction must then be dropped.
pub(super) async fn write(tx: &mut Transaction, workspace: &str, write: &DatasetWrite) -> Result<bool> {
    let DatasetWrite {
        dataset,
        replaces,
        segments,
    } = write;
    let id = dataset.id.to_string();
    // A review keeps the etag, and the rows.
    let is_change = replaces.as_ref().is_none_or(|version| version.etag != dataset.etag);
    let is_append = segments.only_appends() && replaces.as_ref().is_some_and(|version| version.id == id);
    match replaces {
        Some(version) if !is_current(tx, version).await? => return Ok(false),
        Some(version) if version.id != id => remove(tx, &version.id).await?,
        // Views may read it by a name that it is about to lose.
        Some(_) if is_change => lineage::note_write(tx, &id, is_append).await?,
        _ => {}
    }
    let namesake: Option<(String, bool)> = sqlx::query_as(
        "SELECT id, coalesce(expires_at <= ?, 0) FROM datasets WHERE workspace = ? AND name = ? AND id != ?",
    )
    .bind(now_millis())
    .bind(workspace)
    .bind(&dataset.name)
    .bind(&id)
    .fetch_optional(&mut **tx)
    .await?;
    match namesake {
        Some((expired, true)) => remove(tx, &expired).await?,
        Some(_) => return Ok(false),
        None => {}
    }
    sqlx::query(
        "INSERT INTO datasets (id, workspace, name, etag, expires_at, body, body_version) VALUES (?1, ?2, ?3, ?4, ?5, ?6, 2)
         ON CONFLICT (id) DO UPDATE SET name = ?3, etag = ?4, expires_at = ?5, body = ?6, body_version = 2",
    )
    .bind(&id)
    .bind(workspace)
    .bind(&dataset.name)
    .bind(&dataset.etag)
    .bind(dataset.expires_at.map(|time| time.timestamp_millis()))
    .bind(stored::encode(&StoredDataset(dataset.clone()))?)
    .execute(&mut **tx)
    .await?;
    if is_change {
        lineage::note_write(tx, &id, is_append).await?;
    }
    segments::change(tx, &id, segments).await
}

pub(super) async fn expire(tx: &mut Transaction) -> Result<()> {
    let query = sqlx::query_scalar::<_, String>("SELECT id FROM datasets WHERE expires_at <= ?").bind(now_millis());
    for id in query.fetch_all(&mut **tx).await? {
        remove(tx, &id).await?;
    }
    Ok(())
}

/// Rewrites the bodies of version 1. One that cannot be decoded stays as it is, and keeps its files.
pub(super) async fn upgrade_bodies(writer: &SqlitePool) -> Result<()> {
    let outdated: Vec<i64> = sqlx::query_scalar("SELECT seq FROM datasets WHERE body_version = 1")
        .fetch_all(writer)
        .await?;
    if outdated.is_empty() {
        return Ok(());
    }
    let mut tx = writer.begin_with("BEGIN IMMEDIATE").await?;
    for seq in outdated {
        let query = sqlx::query_as("SELECT workspace, etag, body FROM datasets WHERE seq = ?").bind(seq);
        let (workspace, etag, body): (String, String, Vec<u8>) = query.fetch_one(&mut *tx).await?;
        let Ok(old) = stored::decode::<DatasetWithSegments>(&body) else {
            continue;
        };
        let DatasetWithSegments {
            id,
            name,
            created_at,
            expires_at,
            table,
            rejects,
            read,
            warnings,
        } = old;
        let rejected_rows = rejects.rows();
        let dataset = Dataset {
            id,
            etag,
            created_at,
            expires_at,
            rejected_rows,
            read,
            warnings,
            is_reviewed: false,
            ..Dataset::new(name, &table)
        };
        let segments = SegmentChange {
            rows: table.segments,
            rejects: rejects.segments,
            ..SegmentChange::default()
        };
        write(
            &mut tx,
            &workspace,
            &DatasetWrite {
                dataset,
                replaces: None,
                segments,
            },
        )
        .await?;
    }
    Ok(tx.commit().await?)
}

impl Catalog {
    /// The dataset with this id or name.
    pub async fn dataset(&self, workspace: &str, reference: &str) -> Result<Option<DatasetRow>> {
        find(&self.reader, workspace, reference).await
    }

    /// The same together with one of its tables, as they were at one moment.
    pub async fn table(&self, workspace: &str, reference: &str, part: Part) -> Result<Option<(Dataset, Table)>> {
        let mut tx = self.reader.begin().await?;
        let Some(row) = find(&mut *tx, workspace, reference).await? else {
            return Ok(None);
        };
        let dataset = row.decode()?;
        let segments = segments::read(&mut tx, &row.version.id, part)
            .await
            .map_err(|error| error.within(row.label()))?;
        let (columns, rows) = match part {
            Part::Rows => (dataset.columns.clone(), dataset.rows),
            Part::Rejects => (Table::columns_of_rejects(), dataset.rejected_rows),
        };
        let table = Table {
            label: row.label(),
            columns,
            segments,
        };
        if table.rows() != rows {
            let detail = "Its entries in the catalog do not agree on its rows. Restore a backup, or delete it.";
            return Err(crate::model::Code::StorageDamaged.because(detail).within(row.label()));
        }
        Ok(Some((dataset, table)))
    }

    pub async fn datasets(&self, workspace: &str, cursor: Option<u64>, limit: u32) -> Result<Page<DatasetRow>> {
        let rows: Vec<DatasetRow> = sqlx::query_as(
            "SELECT * FROM datasets WHERE workspace = ? AND seq < ? AND coalesce(expires_at > ?, 1) ORDER BY seq DESC LIMIT ?",
        )
        .bind(workspace)
        .bind(before(cursor))
        .bind(now_millis())
        .bind(limit + 1)
        .fetch_all(&self.reader)
        .await?;
        Ok(Page::of(rows.into_iter().map(|row| (row.seq, row)), limit))
    }

    pub async fn all_dataset_names(&self, workspace: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT name FROM datasets WHERE workspace = ? AND name IS NOT NULL AND coalesce(expires_at > ?, 1)",
        );
        Ok(query.bind(workspace).bind(now_millis()).fetch_all(&self.reader).await?)
    }

    /// The newest names, to offer in place of a misspelt one.
    pub async fn dataset_names(&self, workspace: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT name FROM datasets WHERE workspace = ? AND name IS NOT NULL ORDER BY seq DESC LIMIT 1000",
        );
        Ok(query.bind(workspace).fetch_all(&self.reader).await?)
    }

    /// Returns nothing where another write came first. Where `key` was used before, it returns what that gave.
    pub async fn write_dataset(
        &self,
        workspace: &str,
        change: DatasetWrite,
        key: Option<&IdempotencyKey>,
    ) -> Result<Option<IdempotencyRecord>> {
        let _writing = self.recent.writing();
        let mut tx = self.begin().await?;
        if let Some(key) = key
            && let Some(earlier) = idempotency::find(&mut *tx, workspace, key).await?
        {
            return Ok(Some(earlier));
        }
        if !write(&mut tx, workspace, &change).await? {
            return Ok(None);
        }
        let record = IdempotencyRecord {
            is_new: change.replaces.is_none(),
            dataset: change.dataset,
        };
        if let Some(key) = key {
            idempotency::insert(&mut tx, workspace, key, &record).await?;
        }
        tx.commit().await?;
        Ok(Some(record))
    }

    /// Returns false where another write came first.
    pub async fn delete_dataset(&self, version: &Version) -> Result<bool> {
        let _writing = self.recent.writing();
        let mut tx = self.begin().await?;
        if !is_current(&mut tx, version).await? {
            return Ok(false);
        }
        remove(&mut tx, &version.id).await?;
        tx.commit().await?;
        Ok(true)
    }
}
