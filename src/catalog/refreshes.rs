//! The state of each view's refresh. It changes only in the transaction of a write, or of a job that is queued or ends.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{Catalog, Transaction, lineage, now_millis};
use crate::model::Result;
use crate::model::job::Job;
use crate::model::spec::SaveMode;
use crate::model::view::{Refresh, View, Watermark};

/// A refresh that is owed, as it was before its inputs were looked up.
#[derive(sqlx::FromRow)]
pub struct DueRefresh {
    pub workspace: String,
    pub view_name: String,
    view_etag: String,
    changes: i64,
}

#[derive(sqlx::FromRow)]
pub struct RefreshState {
    /// A run is owed that has no job yet.
    pub is_due: bool,
    /// Its last job has not ended.
    pub is_open: bool,
    /// Counts the changes to what it reads.
    pub changes: i64,
    /// Its last job has seen so many of them.
    pub queued_changes: i64,
    /// The dataset that it saves is gone, or is not as its last successful job left it.
    is_target_changed: bool,
    has_succeeded: bool,
    last_job: Option<String>,
    next_run: Option<i64>,
}

impl RefreshState {
    /// A dataset that the view only adds to may have other writers.
    pub fn is_stale(&self, view: &View) -> bool {
        let replaces_target = view.spec.save().is_some_and(|save| save.mode == SaveMode::Replace);
        let has_lost_rows = replaces_target && self.is_target_changed;
        self.is_due || !self.has_succeeded || self.queued_changes != self.changes || has_lost_rows
    }

    /// Nothing before the first, or once it has been deleted.
    pub fn last_job(&self) -> Option<Uuid> {
        self.last_job.as_ref()?.parse().ok()
    }

    pub fn next_run(&self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_millis(self.next_run?)
    }
}

/// Follows the removal of a view.
pub(super) async fn remove(tx: &mut Transaction, workspace: &str, name: &str) -> Result<()> {
    delete(tx, workspace, name).await?;
    lineage::note_view(tx, workspace, name, None).await
}

async fn delete(tx: &mut Transaction, workspace: &str, name: &str) -> Result<()> {
    let delete = sqlx::query("DELETE FROM refreshes WHERE workspace = ? AND view_name = ?");
    delete.bind(workspace).bind(name).execute(&mut **tx).await?;
    Ok(())
}

/// Follows the PUT of a view, whose first run is then due. It fails where any refresh would feed itself through it.
pub(super) async fn put(tx: &mut Transaction, workspace: &str, view: &View) -> Result<()> {
    delete(tx, workspace, &view.name).await?;
    lineage::note_view(tx, workspace, &view.name, Some(&view.spec)).await?;
    if let Some(refresh) = &view.refresh {
        sqlx::query(
            "INSERT INTO refreshes (workspace, view_name, view_etag, follows_writes, target, next_run)
             VALUES (?, ?, ?, ?, ?, ?)",
        )
        .bind(workspace)
        .bind(&view.name)
        .bind(&view.etag)
        .bind(matches!(refresh, Refresh::OnWrite(_)))
        .bind(view.spec.save().map(|save| save.name))
        .bind(refresh.next_run()?.map(|time| time.timestamp_millis()))
        .execute(&mut **tx)
        .await?;
    }
    let checked = lineage::check_no_feedback(&mut **tx, workspace, &view.name).await;
    checked.map_err(|error| error.at("/job"))
}

/// Returns false where the view has been replaced or removed since it was due.
pub(super) async fn note_queued(
    tx: &mut Transaction,
    due: &DueRefresh,
    job: &Job,
    next_run: Option<DateTime<Utc>>,
) -> Result<bool> {
    let updated = sqlx::query(
        "UPDATE refreshes SET last_job = ?1, has_succeeded = 0, next_run = ?2, queued_changes = ?3,
             is_due = follows_writes AND changes != ?3
         WHERE workspace = ?4 AND view_name = ?5 AND view_etag = ?6",
    )
    .bind(job.id.to_string())
    .bind(next_run.map(|time| time.timestamp_millis()))
    .bind(due.changes)
    .bind(&due.workspace)
    .bind(&due.view_name)
    .bind(&due.view_etag)
    .execute(&mut **tx)
    .await?;
    Ok(updated.rows_affected() > 0)
}

/// It follows the write of the job's dataset, whose etag it notes.
pub(super) async fn note_success(tx: &mut Transaction, job: &Job, watermark: Option<&Watermark>) -> Result<()> {
    sqlx::query(
        "UPDATE refreshes SET has_succeeded = 1, saved_changes = queued_changes,
             watermark_digest = ?, watermark_rows = ?,
             target_etag = (SELECT etag FROM datasets WHERE workspace = refreshes.workspace AND name = refreshes.target)
         WHERE last_job = ?",
    )
    .bind(watermark.map(|watermark| watermark.digest.clone()))
    .bind(watermark.map(|watermark| watermark.rows as i64))
    .bind(job.id.to_string())
    .execute(&mut **tx)
    .await?;
    Ok(())
}

impl Catalog {
    /// Nothing for a view without a refresh.
    pub async fn refresh_state(&self, workspace: &str, view: &str) -> Result<Option<RefreshState>> {
        let query = sqlx::query_as(
            "SELECT is_due OR coalesce(next_run <= ?1, 0) AS is_due, changes, queued_changes, has_succeeded, next_run,
                 coalesce(status IN ('queued', 'running'), 0) AS is_open, jobs.id AS last_job,
                 NOT EXISTS (SELECT 1 FROM datasets WHERE datasets.workspace = ?2 AND datasets.name = refreshes.target
                     AND datasets.etag = refreshes.target_etag AND coalesce(datasets.expires_at > ?1, 1))
                     AS is_target_changed
             FROM refreshes LEFT JOIN jobs ON jobs.id = refreshes.last_job
             WHERE refreshes.workspace = ?2 AND refreshes.view_name = ?3",
        );
        let query = query.bind(now_millis()).bind(workspace).bind(view);
        Ok(query.fetch_optional(&self.reader).await?)
    }

    /// Those that may be queued now: their views have no job that has not ended, and their queues have room. The one
    /// whose last job is oldest comes first, so that all get their turn in a queue that is nearly full.
    pub async fn due_refreshes(&self, max_queued: u32) -> Result<Vec<DueRefresh>> {
        let query = sqlx::query_as(
            "SELECT workspace, view_name, view_etag, changes FROM refreshes due WHERE (is_due OR next_run <= ?)
             AND NOT EXISTS (SELECT 1 FROM jobs WHERE status IN ('queued', 'running')
                 AND jobs.workspace = due.workspace AND jobs.view_name = due.view_name)
             AND (SELECT count(*) FROM jobs WHERE status = 'queued' AND jobs.workspace = due.workspace) < ?
             ORDER BY (SELECT seq FROM jobs WHERE id = due.last_job)",
        );
        let due: Vec<DueRefresh> = query
            .bind(now_millis())
            .bind(max_queued)
            .fetch_all(&self.reader)
            .await?;
        if !due.is_empty() {
            // A write whose caller has gone may be counted here, while its dataset is remembered as it was before.
            drop(self.recent.writing());
        }
        Ok(due)
    }

    /// The workspace and id of each refresh that has not ended, and whose view has been replaced or removed.
    pub async fn outdated_refreshes(&self) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as(
            "SELECT workspace, id FROM jobs WHERE status IN ('queued', 'running') AND view_name IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM refreshes WHERE last_job = jobs.id)",
        );
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// For a job that refreshes a view: the rows of the first input that the target was made of, and the etag that it
    /// got then. Nothing unless that run had this digest, and all changes since were appends.
    pub async fn watermark(&self, job: &Job, digest: &str) -> Result<Option<(i64, String)>> {
        let query = sqlx::query_as(
            "SELECT watermark_rows, target_etag FROM refreshes
             WHERE last_job = ? AND watermark_digest = ? AND last_rewrite <= saved_changes",
        );
        let query = query.bind(job.id.to_string()).bind(digest);
        Ok(query.fetch_optional(&self.reader).await?)
    }
}
