//! The queue in which jobs wait.

use chrono::{DateTime, Utc};

use super::idempotency::{self, IdempotencyKey};
use super::jobs::{self, Ending};
use super::refreshes::{self, DueRefresh};
use super::stored::{self, StoredJob};
use super::{Catalog, Transaction, files};
use crate::model::dataset::{Snapshot, now};
use crate::model::job::{Job, Status};
use crate::model::{Code, Result};
use crate::runtime::memory::Need;

/// The oldest job that waits in a workspace.
#[derive(Clone, sqlx::FromRow)]
pub struct Queued {
    pub seq: i64,
    pub workspace: String,
    /// How many jobs of its workspace are running.
    pub running: i64,
    least_memory: Option<i64>,
    wanted_memory: Option<i64>,
}

impl Queued {
    /// Format 1 did not note it, so such a job asks for all that there is.
    pub fn need(&self) -> Need {
        let bytes = |noted: Option<i64>| noted.map_or(usize::MAX, |bytes| bytes as usize);
        Need {
            least: bytes(self.least_memory),
            wanted: bytes(self.wanted_memory),
        }
    }
}

/// A job that has been marked as running.
pub struct Claim {
    pub workspace: String,
    pub job: Job,
    /// The datasets as they were when it was accepted, or why the job cannot run.
    pub inputs: Result<Vec<Snapshot>>,
}

fn as_stored(bytes: usize) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

async fn insert(
    tx: &mut Transaction,
    workspace: &str,
    job: &Job,
    inputs: &[Snapshot],
    need: Need,
    max_queued: u32,
) -> Result<()> {
    let count = sqlx::query_scalar::<_, u32>("SELECT count(*) FROM jobs WHERE status = 'queued' AND workspace = ?");
    if count.bind(workspace).fetch_one(&mut **tx).await? >= max_queued {
        return Err(Code::QueueFull.because(format!(
            "{max_queued} jobs are waiting already. Try again shortly, or raise --max-queued."
        )));
    }
    let id = job.id.to_string();
    sqlx::query(
        "INSERT INTO jobs (id, workspace, status, body, inputs, least_memory, wanted_memory, view_name)
         VALUES (?, ?, 'queued', ?, ?, ?, ?, ?)",
    )
    .bind(&id)
    .bind(workspace)
    .bind(stored::encode(&StoredJob(job.clone()))?)
    .bind(stored::encode(&inputs)?)
    .bind(as_stored(need.least))
    .bind(as_stored(need.wanted))
    .bind(&job.view)
    .execute(&mut **tx)
    .await?;
    let needed: Vec<_> = inputs.iter().flat_map(|input| input.table.files()).collect();
    files::name(tx, &id, &needed).await
}

impl Catalog {
    /// Returns the job, or the one that `key` gave before.
    pub async fn enqueue(
        &self,
        workspace: &str,
        job: Job,
        inputs: &[Snapshot],
        need: Need,
        key: Option<&IdempotencyKey>,
        max_queued: u32,
    ) -> Result<Job> {
        let mut tx = self.begin().await?;
        if let Some(key) = key {
            if let Some(earlier) = idempotency::find_job(&mut *tx, workspace, key).await? {
                return Ok(earlier);
            }
            idempotency::insert_job(&mut tx, workspace, key, &job).await?;
        }
        insert(&mut tx, workspace, &job, inputs, need, max_queued).await?;
        tx.commit().await?;
        Ok(job)
    }

    /// Stores the job of a refresh, which may have failed already. Returns false where its view has changed since it
    /// was due.
    pub async fn enqueue_refresh(
        &self,
        due: &DueRefresh,
        next_run: Option<DateTime<Utc>>,
        job: &Job,
        inputs: &[Snapshot],
        need: Need,
        max_queued: u32,
    ) -> Result<bool> {
        let mut tx = self.begin().await?;
        if !refreshes::note_queued(&mut tx, due, job, next_run).await? {
            return Ok(false);
        }
        insert(&mut tx, &due.workspace, job, inputs, need, max_queued).await?;
        if job.status.is_final() {
            jobs::update(&mut tx, &due.workspace, job, &Ending::default()).await?;
        }
        tx.commit().await?;
        Ok(true)
    }

    /// For each workspace, its oldest job that waits and wants at most `memory`.
    pub async fn first_queued(&self, memory: usize) -> Result<Vec<Queued>> {
        // With min(), SQLite takes the other columns from the row that has the minimum.
        let query = sqlx::query_as(
            "SELECT min(seq) AS seq, workspace, least_memory, wanted_memory,
                 (SELECT count(*) FROM jobs WHERE status = 'running' AND workspace = waiting.workspace) AS running
             FROM jobs waiting WHERE status = 'queued' AND coalesce(wanted_memory, ?1) <= ?2 GROUP BY workspace",
        );
        Ok(query
            .bind(i64::MAX)
            .bind(as_stored(memory))
            .fetch_all(&self.reader)
            .await?)
    }

    pub async fn is_queued(&self, job: &Queued) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM jobs WHERE seq = ? AND status = 'queued')");
        Ok(query.bind(job.seq).fetch_one(&self.reader).await?)
    }

    /// What a job that has not ended will read.
    pub async fn inputs(&self, job: &Job) -> Result<Vec<Snapshot>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT coalesce(inputs, '[]') FROM jobs WHERE id = ?");
        stored::decode(&query.bind(job.id.to_string()).fetch_one(&self.reader).await?)
            .map_err(|error| error.within(job.label()))
    }

    pub async fn count_queued(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT count(*) FROM jobs WHERE status = 'queued'")
            .fetch_one(&self.reader)
            .await?)
    }

    /// Marks a job as running, unless it no longer waits.
    pub async fn claim(&self, queued: &Queued) -> Result<Option<Claim>> {
        let mut tx = self.begin().await?;
        let query =
            sqlx::query_as("SELECT id, body, coalesce(inputs, '') FROM jobs WHERE seq = ? AND status = 'queued'");
        let found: Option<(String, Vec<u8>, Vec<u8>)> = query.bind(queued.seq).fetch_optional(&mut *tx).await?;
        let Some((id, body, inputs)) = found else {
            return Ok(None);
        };
        let mut job = stored::decode_job(&id, &body);
        let inputs = match job.error.take() {
            Some(unreadable) => Err(unreadable.into()),
            None => stored::decode(&inputs).map(Snapshot::labelled),
        };
        let job = Job {
            status: Status::Running,
            attempts: job.attempts + 1,
            started_at: Some(now()),
            finished_at: None,
            ..job
        };
        jobs::update(&mut tx, &queued.workspace, &job, &Ending::default()).await?;
        tx.commit().await?;
        Ok(Some(Claim {
            workspace: queued.workspace.clone(),
            job,
            inputs,
        }))
    }
}
