//! Jobs, and the queue that they wait in.

use std::collections::HashMap;

use sqlx::types::Json;
use uuid::Uuid;

use super::datasets::{self, Saving};
use super::{Catalog, Page, Transaction, before, files, millis};
use crate::model::dataset::{Dataset, now};
use crate::model::job::{Job, Products, Status};
use crate::model::report::Report;
use crate::model::{Code, Result, names};

const DAY_MILLIS: i64 = 86_400_000;
/// How long a job is listed after its result has expired.
const KEPT_DAYS: i64 = 30;

pub struct Idempotency {
    pub key: String,
    /// Of the job's body.
    pub digest: String,
}

/// A job that a worker has taken.
pub struct Claim {
    pub workspace: String,
    pub job: Job,
    pub inputs: Vec<Dataset>,
}

/// What is stored together with a job's last status.
#[derive(Default)]
pub struct Ending {
    pub products: Products,
    pub report: Option<Report>,
    pub saving: Option<Saving>,
}

async fn earlier(executor: impl sqlx::SqliteExecutor<'_>, workspace: &str, sent: &Idempotency) -> Result<Option<Job>> {
    let query = sqlx::query_as(
        "SELECT digest, body FROM idempotency i LEFT JOIN jobs ON jobs.id = job WHERE i.workspace = ? AND key = ? AND expires_at > ?",
    );
    let found: Option<(String, Option<Json<Job>>)> =
        query.bind(workspace).bind(&sent.key).bind(millis()).fetch_optional(executor).await?;
    let conflict = |why: &str| {
        Code::IdempotencyConflict.because(format!("This Idempotency-Key was used for {why}. Send a new key."))
    };
    match found {
        None => Ok(None),
        Some((digest, _)) if digest != sent.digest => Err(conflict("another body")),
        Some((_, job)) => job.map(|job| Some(job.0)).ok_or_else(|| conflict("a job that has since been deleted")),
    }
}

async fn update(tx: &mut Transaction, job: &Job) -> Result<()> {
    let update =
        sqlx::query("UPDATE jobs SET status = ?, due_at = ?, body = ? WHERE id = ?").bind(names::word(job.status));
    update
        .bind(job.expires_at.map(|time| time.timestamp_millis()))
        .bind(Json(job))
        .bind(job.id.to_string())
        .execute(&mut **tx)
        .await?;
    Ok(())
}

impl Catalog {
    /// The job that this key and body gave before.
    pub async fn earlier_job(&self, workspace: &str, sent: &Idempotency) -> Result<Option<Job>> {
        earlier(&self.reader, workspace, sent).await
    }

    /// Queues a job. Returns it, or the one that its idempotency key gave before.
    pub async fn enqueue(
        &self,
        workspace: &str,
        job: Job,
        inputs: &[Dataset],
        sent: Option<&Idempotency>,
        most: u32,
    ) -> Result<Job> {
        let mut tx = self.begin().await?;
        if let Some(sent) = sent {
            if let Some(job) = earlier(&mut *tx, workspace, sent).await? {
                return Ok(job);
            }
            let insert = sqlx::query("INSERT OR REPLACE INTO idempotency VALUES (?, ?, ?, ?, ?)")
                .bind(workspace)
                .bind(&sent.key);
            insert
                .bind(&sent.digest)
                .bind(job.id.to_string())
                .bind(millis() + 7 * DAY_MILLIS)
                .execute(&mut *tx)
                .await?;
        }
        let count = sqlx::query_scalar::<_, u32>("SELECT count(*) FROM jobs WHERE status = 'queued' AND workspace = ?");
        if count.bind(workspace).fetch_one(&mut *tx).await? >= most {
            return Err(Code::QueueFull
                .because(format!("{most} jobs are waiting already. Try again shortly, or raise --max-queued.")));
        }
        let insert =
            sqlx::query("INSERT INTO jobs (id, workspace, status, body, inputs) VALUES (?, ?, 'queued', ?, ?)");
        insert.bind(job.id.to_string()).bind(workspace).bind(Json(&job)).bind(Json(inputs)).execute(&mut *tx).await?;
        files::set_refs(&mut tx, job.id, inputs.iter().flat_map(|dataset| dataset.table.files())).await?;
        tx.commit().await?;
        Ok(job)
    }

    /// Starts the oldest job of the workspace that has fewest running, and of those, waited longest for a turn.
    pub async fn claim(&self, last_turn: &HashMap<String, u64>) -> Result<Option<Claim>> {
        let mut tx = self.begin().await?;
        let waiting: Vec<(String, i64, i64)> = sqlx::query_as(
            "SELECT workspace, min(seq), (SELECT count(*) FROM jobs WHERE status = 'running' AND workspace = waiting.workspace)
             FROM jobs waiting WHERE status = 'queued' GROUP BY workspace",
        )
        .fetch_all(&mut *tx)
        .await?;
        let next = waiting
            .into_iter()
            .min_by_key(|(workspace, seq, running)| (*running, last_turn.get(workspace).copied(), *seq));
        let Some((workspace, seq, _)) = next else { return Ok(None) };
        let (Json(job), Json(inputs)): (Json<Job>, _) =
            sqlx::query_as("SELECT body, inputs FROM jobs WHERE seq = ?").bind(seq).fetch_one(&mut *tx).await?;
        let job = Job { status: Status::Running, attempts: job.attempts + 1, started_at: Some(now()), ..job };
        update(&mut tx, &job).await?;
        tx.commit().await?;
        Ok(Some(Claim { workspace, job, inputs }))
    }

    /// Stores a job's new status, unless it has ended or is gone. Returns false where the dataset that it
    /// saves has changed meanwhile, and then stores nothing.
    pub async fn settle(&self, workspace: &str, job: &Job, ending: &Ending) -> Result<bool> {
        let (mut tx, id) = (self.begin().await?, job.id.to_string());
        let open = sqlx::query("SELECT 1 FROM jobs WHERE id = ? AND status IN ('queued', 'running')").bind(&id);
        if open.fetch_optional(&mut *tx).await?.is_none() {
            return Ok(true);
        }
        if let Some(saving) = &ending.saving
            && datasets::save(&mut tx, workspace, saving).await?.is_none()
        {
            return Ok(false);
        }
        update(&mut tx, job).await?;
        if job.status.is_final() {
            let Ending { products, report, .. } = ending;
            let update = sqlx::query("UPDATE jobs SET inputs = NULL, products = ?, report = ? WHERE id = ?")
                .bind(Json(products));
            update.bind(report.as_ref().map(Json)).bind(&id).execute(&mut *tx).await?;
            files::set_refs(&mut tx, job.id, products.stored_files()).await?;
            if let Some(url) = job.spec["webhook"].as_str() {
                let insert = sqlx::query("INSERT INTO deliveries VALUES (?, ?, ?, 0, 0, ?)");
                insert.bind(&id).bind(workspace).bind(url).bind(Json(job)).execute(&mut *tx).await?;
            }
        }
        tx.commit().await?;
        Ok(true)
    }

    pub async fn job(&self, workspace: &str, id: Uuid) -> Result<Option<Job>> {
        let query = sqlx::query_scalar::<_, Json<Job>>("SELECT body FROM jobs WHERE id = ? AND workspace = ?");
        Ok(query.bind(id.to_string()).bind(workspace).fetch_optional(&self.reader).await?.map(|job| job.0))
    }

    /// Nothing once they have expired.
    pub async fn products(&self, id: Uuid) -> Result<Option<Products>> {
        let query =
            sqlx::query_scalar::<_, Json<Products>>("SELECT products FROM jobs WHERE id = ? AND products IS NOT NULL");
        Ok(query.bind(id.to_string()).fetch_optional(&self.reader).await?.map(|products| products.0))
    }

    pub async fn report(&self, id: Uuid) -> Result<Option<Report>> {
        let query =
            sqlx::query_scalar::<_, Json<Report>>("SELECT report FROM jobs WHERE id = ? AND report IS NOT NULL");
        Ok(query.bind(id.to_string()).fetch_optional(&self.reader).await?.map(|report| report.0))
    }

    pub async fn jobs(
        &self,
        workspace: &str,
        status: Option<Status>,
        cursor: Option<u64>,
        limit: u32,
    ) -> Result<Page<Job>> {
        let query = match status {
            None => {
                sqlx::query_as("SELECT seq, body FROM jobs WHERE workspace = ? AND seq < ? ORDER BY seq DESC LIMIT ?")
            }
            Some(status) => sqlx::query_as(
                "SELECT seq, body FROM jobs WHERE status = ? AND workspace = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
            )
            .bind(names::word(status)),
        };
        Ok(Page::of(query.bind(workspace).bind(before(cursor)).bind(limit + 1).fetch_all(&self.reader).await?, limit))
    }

    /// The jobs that are marked as running, each with its workspace.
    pub async fn running_jobs(&self) -> Result<Vec<(String, Job)>> {
        let query =
            sqlx::query_as::<_, (String, Json<Job>)>("SELECT workspace, body FROM jobs WHERE status = 'running'");
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(|(workspace, job)| (workspace, job.0)).collect())
    }

    pub async fn count_queued(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT count(*) FROM jobs WHERE status = 'queued'").fetch_one(&self.reader).await?)
    }

    pub async fn delete_job(&self, id: Uuid) -> Result<()> {
        sqlx::query("DELETE FROM jobs WHERE id = ?").bind(id.to_string()).execute(&self.writer).await?;
        Ok(())
    }

    /// Lets go of results that have expired, and forgets old jobs and idempotency keys.
    pub async fn expire_jobs(&self) -> Result<()> {
        let (mut tx, now) = (self.begin().await?, millis());
        for statement in [
            "DELETE FROM idempotency WHERE expires_at <= ?",
            "DELETE FROM jobs WHERE due_at <= ? AND products IS NULL",
            "DELETE FROM refs WHERE owner IN (SELECT id FROM jobs WHERE due_at <= ?)",
        ] {
            sqlx::query(statement).bind(now).execute(&mut *tx).await?;
        }
        let update = sqlx::query("UPDATE jobs SET products = NULL, report = NULL, due_at = ? WHERE due_at <= ?");
        update.bind(now + KEPT_DAYS * DAY_MILLIS).bind(now).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}
