//! A job as it is kept and shown.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::dataset::{Snapshot, Table};
use super::error::{Problem, Question};
use super::output::Format;
use super::spec::{EngineChoice, Strategy};
use super::{Column, Error, Kind, Warning};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Job {
    pub id: Uuid,
    pub status: Status,
    /// From 0 to 1.
    pub progress: f64,
    pub attempts: u32,
    /// The body that was submitted.
    pub spec: serde_json::Value,
    /// The view that it refreshes.
    pub view: Option<String>,
    pub error: Option<Problem>,
    pub warnings: Vec<Warning>,
    pub created_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    /// When the result is removed.
    pub expires_at: Option<DateTime<Utc>>,
    /// The datasets that it reads. One that is named twice is listed twice, each time under its alias.
    pub inputs: Vec<JobInput>,
    /// Once it has succeeded: by alias, the rows of each input that it ran on. A refresh may need only the new ones.
    pub rows_read: BTreeMap<String, u64>,
    /// The engine that ran it.
    pub engine: Option<EngineChoice>,
    /// Why that engine ran it.
    pub engine_reason: Option<String>,
    /// What really ran; empty until then.
    pub joins: Vec<JoinRun>,
    /// The operators that ran, each after those that feed it. It is empty until then, and for a job on the cluster.
    pub steps: Vec<Step>,
    /// Bytes written to disk because they did not fit in memory.
    pub spilled_bytes: u64,
    pub result: Option<JobResult>,
}

impl Job {
    pub fn queued(spec: serde_json::Value, inputs: Vec<JobInput>, warnings: Vec<Warning>) -> Self {
        Self {
            id: Uuid::new_v4(),
            status: Status::Queued,
            progress: 0.0,
            attempts: 0,
            spec,
            view: None,
            error: None,
            warnings,
            created_at: super::dataset::now(),
            started_at: None,
            finished_at: None,
            expires_at: None,
            inputs,
            rows_read: BTreeMap::new(),
            engine: None,
            engine_reason: None,
            joins: Vec::new(),
            steps: Vec::new(),
            spilled_bytes: 0,
            result: None,
        }
    }

    /// What stands for a job whose stored form cannot be read.
    pub fn unreadable(id: Uuid, cause: Error) -> Self {
        let blank = Self {
            id,
            ..Self::queued(serde_json::Value::Null, Vec::new(), Vec::new())
        };
        let error = Some(*cause.within(blank.label()).0);
        let unknown_time = DateTime::UNIX_EPOCH;
        Self {
            status: Status::Failed,
            error,
            created_at: unknown_time,
            finished_at: Some(unknown_time),
            ..blank
        }
    }

    /// What messages call it.
    pub fn label(&self) -> String {
        format!("The job {}", self.id)
    }

    pub fn webhook(&self) -> Option<&str> {
        self.spec["webhook"].as_str()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobInput {
    pub alias: String,
    pub dataset_id: Uuid,
    pub rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JoinRun {
    pub strategy: Strategy,
    pub reason: String,
}

/// One operator of a plan.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    /// `scan`, `union`, `unnest`, `filter`, `join`, `match_by_rules`, `fuzzy_join`, `restore_order`, `group`,
    /// `window`, `distinct`, `sort`, `limit`, `offset` or `shared`.
    pub operator: String,
    /// The input that it reads, or those on the right side of its join.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Of a scan: the sides of joins by whose keys it may drop rows that would find no match, and `order_by` where
    /// it may drop those that sort past the `limit`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runtime_filters: Vec<String>,
    /// The rows that it was expected to hand on.
    pub estimated_rows: u64,
    /// In a job: the rows that it handed on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// In a job: its own part of the time that the job ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobResult {
    pub rows: u64,
    pub bytes: u64,
    pub format: Format,
    pub columns: Vec<ColumnInfo>,
    /// Null where no file was written.
    pub url: Option<String>,
    /// The dataset that `save_as` wrote.
    pub dataset_id: Option<Uuid>,
    /// Whether `/unmatched` can give its unmatched rows, and `/content` a result of any size.
    #[serde(default)]
    #[schema(required = false)]
    pub inputs_kept: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ColumnInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Known for datasets only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nulls: Option<u64>,
    /// For text whose cells all spell values: the type by which it is ordered, compared and summed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads_as: Option<Kind>,
    /// Its cells fit two readings. A job that depends on the choice is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Question>,
}

impl ColumnInfo {
    pub fn list(columns: &[Column]) -> Vec<Self> {
        columns
            .iter()
            .map(|column| Self {
                name: column.name.clone(),
                kind: column.ty.kind(),
                nulls: None,
                reads_as: column.ty.reads_as.as_ref().map(|reading| reading.ty.kind()),
                doubt: (column.ty.doubts.iter().find(|doubt| doubt.is_shown()))
                    .map(|doubt| doubt.question(&column.name)),
            })
            .collect()
    }
}

/// One file of a result: all of the stored file, or an entry of its zip.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultFile {
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub offset: u64,
    /// The stored file that it is in, where each task of a cluster wrote one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<StoredResult>,
}

/// The stored file that is downloaded as a job's result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredResult {
    pub file: Uuid,
    pub bytes: u64,
    pub has_checksums: bool,
}

/// What a job that succeeded left in storage.
#[derive(Clone, Debug, Default)]
pub struct JobOutputs {
    pub result: Option<StoredResult>,
    pub files: Vec<ResultFile>,
    /// The first rows, for paging.
    pub preview: Option<Table>,
    /// What it read, where it keeps that.
    pub inputs: Vec<Snapshot>,
}

impl JobOutputs {
    pub fn stored_files(&self) -> impl Iterator<Item = Uuid> {
        let results = self.files.iter().filter_map(|file| file.stored).chain(self.result);
        let tables = self.preview.iter().chain(self.inputs.iter().map(|input| &input.table));
        let files = results.map(|result| result.file).chain(tables.flat_map(Table::files));
        std::collections::BTreeSet::from_iter(files).into_iter()
    }
}
