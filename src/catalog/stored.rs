//! The JSON that the catalog's rows hold. It is apart from what the API sends, so that each can change alone.
//! A field that is added needs a default, since the rows of every released version must still decode.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::model::conventions::Conventions;
use crate::model::dataset::{Dataset, Snapshot, Table};
use crate::model::error::Problem;
use crate::model::job::{Job, JobInput, JobOutputs, JobResult, JoinRun, ResultFile, Status, Step, StoredResult};
use crate::model::read_options::ReadUsed;
use crate::model::spec::EngineChoice;
use crate::model::view::{LackingFields, Refresh};
use crate::model::{Code, Column, Error, Result, Warning};

pub fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// Bodies are fetched as bytes, since damage may have left them no text.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        Code::StorageDamaged.because(format!(
            "Its entry in the catalog cannot be read ({cause}). Restore a backup, or delete it."
        ))
    })
}

/// Version 2 of `datasets.body`.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Dataset")]
struct DatasetBody {
    id: Uuid,
    name: Option<String>,
    #[serde(default)]
    title: Option<String>,
    etag: String,
    created_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
    columns: Vec<Column>,
    nulls: Vec<u64>,
    rows: u64,
    bytes: u64,
    rejected_rows: u64,
    read: ReadUsed,
    #[serde(default)]
    conventions: Conventions,
    warnings: Vec<Warning>,
    #[serde(default)]
    is_reviewed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StoredDataset(#[serde(with = "DatasetBody")] pub Dataset);

/// Version 1 of `datasets.body`.
#[derive(Deserialize)]
pub struct DatasetWithSegments {
    pub id: Uuid,
    pub name: Option<String>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub table: Table,
    pub rejects: Table,
    pub read: ReadUsed,
    pub warnings: Vec<Warning>,
}

/// `views.body`.
#[derive(Serialize, Deserialize)]
pub struct StoredView {
    pub created_at: DateTime<Utc>,
    pub job: Arc<RawValue>,
    pub lacking_fields: LackingFields,
    pub refresh: Option<Refresh>,
}

/// `jobs.body`.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Job")]
struct JobBody {
    id: Uuid,
    status: Status,
    progress: f64,
    attempts: u32,
    spec: serde_json::Value,
    #[serde(default)]
    view: Option<String>,
    error: Option<Problem>,
    warnings: Vec<Warning>,
    created_at: DateTime<Utc>,
    started_at: Option<DateTime<Utc>>,
    finished_at: Option<DateTime<Utc>>,
    expires_at: Option<DateTime<Utc>>,
    inputs: Vec<JobInput>,
    #[serde(default)]
    rows_read: BTreeMap<String, u64>,
    engine: Option<EngineChoice>,
    engine_reason: Option<String>,
    joins: Vec<JoinRun>,
    #[serde(default)]
    steps: Vec<Step>,
    spilled_bytes: u64,
    result: Option<JobResult>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredJob(#[serde(with = "JobBody")] pub Job);

/// `jobs.products`.
#[derive(Serialize, Deserialize)]
pub struct StoredOutputs {
    file: Option<Uuid>,
    /// The bytes of the file before its checksums. Version 1 has neither.
    #[serde(default)]
    checksummed_bytes: Option<u64>,
    files: Vec<ResultFile>,
    preview: Option<Table>,
    #[serde(default)]
    inputs: Vec<Snapshot>,
}

impl StoredOutputs {
    pub fn of(outputs: &JobOutputs) -> Self {
        Self {
            file: outputs.result.map(|result| result.file),
            checksummed_bytes: outputs
                .result
                .filter(|result| result.has_checksums)
                .map(|result| result.bytes),
            files: outputs.files.clone(),
            preview: outputs.preview.clone(),
            inputs: outputs.inputs.clone(),
        }
    }

    pub fn into_outputs(self, job: &Job) -> JobOutputs {
        let bytes = self
            .checksummed_bytes
            .or(job.result.as_ref().map(|result| result.bytes))
            .unwrap_or(0);
        let has_checksums = self.checksummed_bytes.is_some();
        let result = self.file.map(|file| StoredResult {
            file,
            bytes,
            has_checksums,
        });
        JobOutputs {
            result,
            files: self.files,
            preview: self.preview,
            inputs: Snapshot::labelled(self.inputs),
        }
    }
}

/// Formats 1 to 3 took other names for two compressions. A job's body is parsed again to run it and to download it.
pub fn with_current_names(mut job: Job) -> Job {
    if let Some(compression) = job.spec.pointer_mut("/output/compression") {
        match compression.as_str() {
            Some("null" | "uncompressed") => *compression = "none".into(),
            Some("zstandard") => *compression = "zstd".into(),
            _ => {}
        }
    }
    job
}

/// A job whose row cannot be read is shown as one that failed for that.
pub fn decode_job(id: &str, body: &[u8]) -> Job {
    match decode(body) {
        Ok(StoredJob(job)) => with_current_names(job),
        Err(error) => Job::unreadable(id.parse().unwrap_or_default(), error),
    }
}
