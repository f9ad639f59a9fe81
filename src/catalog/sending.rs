//! The result of a job with `send_to`, from the moment that it is made until the job ends.

use serde::{Deserialize, Serialize};

use super::stored::{self, StoredJob, StoredOutputs};
use super::{Catalog, files};
use crate::model::Result;
use crate::model::dataset::Table;
use crate::model::job::{Job, JobOutputs};
use crate::model::report::Report;

/// What a run has made.
#[derive(Clone)]
pub struct StagedResult {
    /// With all that is known of its result.
    pub job: Job,
    pub outputs: JobOutputs,
    pub report: Option<Report>,
    /// All rows, where they are to be saved or sent to a table.
    pub table: Option<Table>,
    /// PostgreSQL's id of the last transaction that was about to commit them.
    pub transaction: Option<String>,
    /// An attempt has put all parts into a folder, and was about to make them count.
    pub is_committing: bool,
}

/// `jobs.sending`.
#[derive(Serialize, Deserialize)]
struct StoredStagedResult {
    job: StoredJob,
    #[serde(rename = "products")]
    outputs: StoredOutputs,
    report: Option<Report>,
    table: Option<Table>,
    transaction: Option<String>,
    #[serde(default)]
    is_committing: bool,
}

impl Catalog {
    /// Returns false where the job has been cancelled.
    pub async fn note_sending(&self, staged: &StagedResult) -> Result<bool> {
        let body = stored::encode(&StoredStagedResult {
            job: StoredJob(staged.job.clone()),
            outputs: StoredOutputs::of(&staged.outputs),
            report: staged.report.clone(),
            table: staged.table.clone(),
            transaction: staged.transaction.clone(),
            is_committing: staged.is_committing,
        })?;
        let id = staged.job.id.to_string();
        let mut tx = self.begin().await?;
        let update = sqlx::query("UPDATE jobs SET sending = ? WHERE id = ? AND status = 'running'");
        if update.bind(body).bind(&id).execute(&mut *tx).await?.rows_affected() == 0 {
            return Ok(false);
        }
        files::name(&mut tx, &id, &staged.files()).await?;
        tx.commit().await?;
        Ok(true)
    }

    /// What an earlier attempt has made, if it came so far.
    pub async fn sending(&self, job: &Job) -> Result<Option<StagedResult>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT sending FROM jobs WHERE id = ? AND sending IS NOT NULL");
        let Some(body) = query.bind(job.id.to_string()).fetch_optional(&self.reader).await? else {
            return Ok(None);
        };
        let staged: StoredStagedResult = stored::decode(&body)?;
        let job = Job {
            attempts: job.attempts,
            ..stored::with_current_names(staged.job.0)
        };
        Ok(Some(StagedResult {
            outputs: staged.outputs.into_outputs(&job),
            job,
            report: staged.report,
            table: staged.table,
            transaction: staged.transaction,
            is_committing: staged.is_committing,
        }))
    }
}

impl StagedResult {
    /// Whether the target may have the rows already, so that a new job would send them twice.
    pub fn may_be_sent(&self) -> bool {
        self.is_committing || self.transaction.is_some()
    }

    pub fn files(&self) -> Vec<uuid::Uuid> {
        self.outputs
            .stored_files()
            .chain(self.table.iter().flat_map(Table::files))
            .collect()
    }
}
