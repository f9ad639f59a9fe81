//! What requests with an `Idempotency-Key` gave, so that a repeat gives the same and changes nothing.

use sqlx::SqliteExecutor;

use super::stored::{self, StoredDataset};
use super::{Catalog, DAY_MILLIS, Transaction, now_millis};
use crate::model::dataset::Dataset;
use crate::model::job::Job;
use crate::model::{Code, Error, Result};

const KEPT_MILLIS: i64 = 7 * DAY_MILLIS;

pub struct IdempotencyKey {
    pub key: String,
    /// Of all in the request that bears on what it does.
    pub digest: String,
}

/// What a write to a dataset gave.
pub struct IdempotencyRecord {
    pub dataset: Dataset,
    /// It took no other's place.
    pub is_new: bool,
}

fn conflict(earlier_use: &str) -> Error {
    Code::IdempotencyConflict.because(format!(
        "This Idempotency-Key was used for {earlier_use}. Send a new key."
    ))
}

pub(super) async fn find(
    executor: impl SqliteExecutor<'_>,
    workspace: &str,
    sent: &IdempotencyKey,
) -> Result<Option<IdempotencyRecord>> {
    let query =
        sqlx::query_as("SELECT digest, body FROM upload_receipts WHERE workspace = ? AND key = ? AND expires_at > ?");
    let found: Option<(String, Vec<u8>)> = query
        .bind(workspace)
        .bind(&sent.key)
        .bind(now_millis())
        .fetch_optional(executor)
        .await?;
    let Some((digest, body)) = found else { return Ok(None) };
    if digest != sent.digest {
        return Err(conflict("another file, dataset or option"));
    }
    let (StoredDataset(dataset), is_new) = stored::decode(&body)?;
    Ok(Some(IdempotencyRecord { dataset, is_new }))
}

pub(super) async fn insert(
    tx: &mut Transaction,
    workspace: &str,
    sent: &IdempotencyKey,
    record: &IdempotencyRecord,
) -> Result<()> {
    sqlx::query("INSERT OR REPLACE INTO upload_receipts VALUES (?, ?, ?, ?, ?)")
        .bind(workspace)
        .bind(&sent.key)
        .bind(&sent.digest)
        .bind(now_millis() + KEPT_MILLIS)
        .bind(stored::encode(&(StoredDataset(record.dataset.clone()), record.is_new))?)
        .execute(&mut **tx)
        .await?;
    Ok(())
}

pub(super) async fn find_job(
    executor: impl SqliteExecutor<'_>,
    workspace: &str,
    sent: &IdempotencyKey,
) -> Result<Option<Job>> {
    let query = sqlx::query_as(
        "SELECT digest, job, body FROM idempotency LEFT JOIN jobs ON jobs.id = job
         WHERE idempotency.workspace = ? AND key = ? AND expires_at > ?",
    );
    let found: Option<(String, String, Option<Vec<u8>>)> = query
        .bind(workspace)
        .bind(&sent.key)
        .bind(now_millis())
        .fetch_optional(executor)
        .await?;
    match found {
        None => Ok(None),
        Some((digest, ..)) if digest != sent.digest => Err(conflict("another body")),
        Some((_, _, None)) => Err(conflict("a job that has since been deleted")),
        Some((_, id, Some(body))) => Ok(Some(stored::decode_job(&id, &body))),
    }
}

pub(super) async fn insert_job(tx: &mut Transaction, workspace: &str, sent: &IdempotencyKey, job: &Job) -> Result<()> {
    sqlx::query("INSERT OR REPLACE INTO idempotency VALUES (?, ?, ?, ?, ?)")
        .bind(workspace)
        .bind(&sent.key)
        .bind(&sent.digest)
        .bind(job.id.to_string())
        .bind(now_millis() + KEPT_MILLIS)
        .execute(&mut **tx)
        .await?;
    Ok(())
}

pub(super) async fn expire(tx: &mut Transaction) -> Result<()> {
    for statement in [
        "DELETE FROM idempotency WHERE expires_at <= ?",
        "DELETE FROM upload_receipts WHERE expires_at <= ?",
    ] {
        sqlx::query(statement).bind(now_millis()).execute(&mut **tx).await?;
    }
    Ok(())
}

impl Catalog {
    pub async fn has_idempotency_record(&self, workspace: &str, key: &str) -> Result<bool> {
        let query = sqlx::query_scalar(
            "SELECT EXISTS (SELECT 1 FROM upload_receipts WHERE workspace = ? AND key = ? AND expires_at > ?)",
        );
        Ok(query
            .bind(workspace)
            .bind(key)
            .bind(now_millis())
            .fetch_one(&self.reader)
            .await?)
    }

    pub async fn idempotency_record(
        &self,
        workspace: &str,
        sent: &IdempotencyKey,
    ) -> Result<Option<IdempotencyRecord>> {
        find(&self.reader, workspace, sent).await
    }

    /// The job that this key and body gave before.
    pub async fn earlier_job(&self, workspace: &str, sent: &IdempotencyKey) -> Result<Option<Job>> {
        find_job(&self.reader, workspace, sent).await
    }
}
