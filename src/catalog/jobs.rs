//! Jobs, from their status to what they leave behind.

use uuid::Uuid;

use super::datasets::{self, DatasetWrite};
use super::stored::{self, StoredJob, StoredOutputs};
use super::{Catalog, DAY_MILLIS, Page, Transaction, before, files, now_millis, refreshes};
use crate::model::job::{Job, JobOutputs, Status};
use crate::model::report::Report;
use crate::model::view::Watermark;
use crate::model::{Result, names};

/// How long a job is listed after its result has expired.
const KEPT_MILLIS: i64 = 30 * DAY_MILLIS;

/// What is stored together with a job's last status.
#[derive(Default)]
pub struct Ending {
    pub outputs: JobOutputs,
    pub report: Option<Report>,
    pub saved: Option<DatasetWrite>,
    /// Of a refresh whose next run need not be whole.
    pub watermark: Option<Watermark>,
}

#[derive(PartialEq)]
pub enum Finished {
    Stored,
    /// The job had ended already, or is gone.
    TooLate,
    /// Another write to the dataset that it saves came first. Nothing was stored.
    DatasetChanged,
}

/// Stores a job's status. One that has ended needs no files but those of its `ending`.
pub(super) async fn update(tx: &mut Transaction, workspace: &str, job: &Job, ending: &Ending) -> Result<()> {
    let id = job.id.to_string();
    sqlx::query("UPDATE jobs SET status = ?, due_at = ?, body = ? WHERE id = ?")
        .bind(names::word(job.status))
        .bind(job.expires_at.map(|time| time.timestamp_millis()))
        .bind(stored::encode(&StoredJob(job.clone()))?)
        .bind(&id)
        .execute(&mut **tx)
        .await?;
    if !job.status.is_final() {
        return Ok(());
    }
    sqlx::query("UPDATE jobs SET inputs = NULL, sending = NULL, products = ?, report = ? WHERE id = ?")
        .bind(stored::encode(&StoredOutputs::of(&ending.outputs))?)
        .bind(ending.report.as_ref().map(stored::encode).transpose()?)
        .bind(&id)
        .execute(&mut **tx)
        .await?;
    let needed: Vec<_> = ending.outputs.stored_files().collect();
    files::name(tx, &id, &needed).await?;
    files::release(tx, &id, &needed).await?;
    if let Some(url) = job.webhook() {
        let insert = sqlx::query("INSERT INTO deliveries VALUES (?, ?, ?, 0, 0, ?)");
        insert
            .bind(&id)
            .bind(workspace)
            .bind(url)
            .bind(stored::encode(job)?)
            .execute(&mut **tx)
            .await?;
    }
    Ok(())
}

/// Lets go of results that have expired, and forgets old jobs.
pub(super) async fn expire(tx: &mut Transaction) -> Result<()> {
    let now = now_millis();
    let due = sqlx::query_scalar::<_, String>("SELECT id FROM jobs WHERE due_at <= ?").bind(now);
    for id in due.fetch_all(&mut **tx).await? {
        files::release(tx, &id, &[]).await?;
    }
    sqlx::query("DELETE FROM jobs WHERE due_at <= ? AND products IS NULL")
        .bind(now)
        .execute(&mut **tx)
        .await?;
    let update = sqlx::query("UPDATE jobs SET products = NULL, report = NULL, due_at = ? WHERE due_at <= ?");
    update.bind(now + KEPT_MILLIS).bind(now).execute(&mut **tx).await?;
    Ok(())
}

impl Catalog {
    /// Stores a job's new status, and in the same step the dataset that it saves.
    pub async fn finish(&self, workspace: &str, job: &Job, ending: &Ending) -> Result<Finished> {
        let _writing = ending.saved.is_some().then(|| self.recent.writing());
        let mut tx = self.begin().await?;
        let open = sqlx::query("SELECT 1 FROM jobs WHERE id = ? AND status IN ('queued', 'running')");
        if open.bind(job.id.to_string()).fetch_optional(&mut *tx).await?.is_none() {
            return Ok(Finished::TooLate);
        }
        if let Some(saved) = &ending.saved
            && !datasets::write(&mut tx, workspace, saved).await?
        {
            return Ok(Finished::DatasetChanged);
        }
        update(&mut tx, workspace, job, ending).await?;
        if job.view.is_some() && job.status == Status::Succeeded {
            refreshes::note_success(&mut tx, job, ending.watermark.as_ref()).await?;
        }
        tx.commit().await?;
        Ok(Finished::Stored)
    }

    pub async fn job(&self, workspace: &str, id: Uuid) -> Result<Option<Job>> {
        let id = id.to_string();
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT body FROM jobs WHERE id = ? AND workspace = ?");
        Ok(query
            .bind(&id)
            .bind(workspace)
            .fetch_optional(&self.reader)
            .await?
            .map(|body| stored::decode_job(&id, &body)))
    }

    /// Nothing once they have expired.
    pub async fn outputs(&self, job: &Job) -> Result<Option<JobOutputs>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT products FROM jobs WHERE id = ? AND products IS NOT NULL");
        let Some(body) = query.bind(job.id.to_string()).fetch_optional(&self.reader).await? else {
            return Ok(None);
        };
        let stored: StoredOutputs = stored::decode(&body).map_err(|error| error.within(job.label()))?;
        let mut outputs = stored.into_outputs(job);
        if let Some(preview) = &mut outputs.preview {
            preview.label = job.label();
        }
        Ok(Some(outputs))
    }

    pub async fn report(&self, job: &Job) -> Result<Option<Report>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT report FROM jobs WHERE id = ? AND report IS NOT NULL");
        let body = query.bind(job.id.to_string()).fetch_optional(&self.reader).await?;
        body.map(|body| stored::decode(&body).map_err(|error| error.within(job.label())))
            .transpose()
    }

    pub async fn jobs(
        &self,
        workspace: &str,
        status: Option<Status>,
        cursor: Option<u64>,
        limit: u32,
    ) -> Result<Page<Job>> {
        let query = match status {
            None => sqlx::query_as("SELECT seq, id, body FROM jobs WHERE workspace = ? AND seq < ? ORDER BY seq DESC LIMIT ?"),
            Some(status) => sqlx::query_as(
                "SELECT seq, id, body FROM jobs WHERE status = ? AND workspace = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
            )
            .bind(names::word(status)),
        };
        let rows: Vec<(i64, String, Vec<u8>)> = query
            .bind(workspace)
            .bind(before(cursor))
            .bind(limit + 1)
            .fetch_all(&self.reader)
            .await?;
        Ok(Page::of(
            rows.iter().map(|(seq, id, body)| (*seq, stored::decode_job(id, body))),
            limit,
        ))
    }

    /// The jobs that are marked as running, each with its workspace.
    pub async fn running_jobs(&self) -> Result<Vec<(String, Job)>> {
        let query = sqlx::query_as("SELECT workspace, id, body FROM jobs WHERE status = 'running'");
        let rows: Vec<(String, String, Vec<u8>)> = query.fetch_all(&self.reader).await?;
        Ok(rows
            .into_iter()
            .map(|(workspace, id, body)| (workspace, stored::decode_job(&id, &body)))
            .collect())
    }

    pub async fn delete_job(&self, id: Uuid) -> Result<()> {
        let id = id.to_string();
        let mut tx = self.begin().await?;
        sqlx::query("DELETE FROM jobs WHERE id = ?")
            .bind(&id)
            .execute(&mut *tx)
            .await?;
        files::release(&mut tx, &id, &[]).await?;
        Ok(tx.commit().await?)
    }
}
