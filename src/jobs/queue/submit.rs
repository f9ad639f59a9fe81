//! Checks a job's body, and queues it.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::state::{BoundJob, Queue};
use super::validate::Validator;
use crate::access;
use crate::catalog::{DueRefresh, IdempotencyKey};
use crate::engine::Checked;
use crate::jobs::sources::{PinnedInputs, expand_job, has_imports, stored_inputs};
use crate::model::inputs::InputSource;
use crate::model::job::Job;
use crate::model::spec::JobSpec;
use crate::model::view::Expanded;
use crate::model::{Code, Result, WarningCode, request};
use crate::runtime::memory::Need;
use crate::runtime::parallel::detached;
use crate::storage::Durability;

#[derive(Clone)]
pub struct Submitter {
    pub validator: Arc<Validator>,
    pub queue: Arc<Queue>,
}

impl Submitter {
    /// A job that reads a connection is checked against its columns, and gets its memory, once it has read them.
    async fn queued(
        &self,
        workspace: &str,
        spec: &JobSpec,
        body: serde_json::Value,
    ) -> Result<(Job, PinnedInputs, Need)> {
        let inputs = self.validator.accept(workspace, spec, &[], Durability::Durable).await?;
        if has_imports(&spec.stored_inputs()?) {
            self.validator.check_output(workspace, spec).await?;
            return Ok((Job::queued(body, Vec::new(), Vec::new()), inputs, Need::exactly(0)));
        }
        let Checked { mut plan, need, .. } = self.validator.check(workspace, spec, &inputs).await?;
        let job = Job::queued(body, plan.datasets(), plan.warnings.clone());
        // The planner adds these to the binder's, and does so again for the run.
        plan.warnings.retain(|warning| warning.code != WarningCode::SlowJoin);
        let spec = spec.clone();
        self.queue.keep_bound(job.id, BoundJob { spec, plan });
        Ok((job, inputs, need))
    }

    pub async fn submit(&self, workspace: String, text: &[u8], idempotency_key: Option<String>) -> Result<Job> {
        let body = request::json(text)?;
        let spec = request::typed_text::<JobSpec>(text);
        let stored = match (&spec, &idempotency_key) {
            (Ok(spec), Some(_)) => stored_inputs(spec).await.unwrap_or_default(),
            _ => Vec::new(),
        };
        let key = idempotency_key.map(|key| {
            let mut sorted = body.clone();
            sorted.sort_all_objects();
            let mut request = sorted.to_string();
            // Two rows may differ in digits that a JSON number does not keep.
            for input in stored {
                if let InputSource::Rows(rows) = input.source {
                    request += rows.get();
                }
            }
            IdempotencyKey {
                key,
                digest: access::digest(request.as_bytes()),
            }
        });
        let queued = async {
            let job = expand_job(&self.validator.resolver.catalog, &workspace, spec?).await?;
            let body = if job.views.is_empty() { body } else { job.body()? };
            let queued = self.queued(&workspace, &job.spec, body).await;
            queued.map_err(|error| job.blame(error))
        }
        .await;
        self.enqueue(workspace, queued, key).await
    }

    /// `job` is that of a view, or why there is none.
    pub async fn submit_view(
        &self,
        workspace: String,
        job: Result<Expanded>,
        key: Option<IdempotencyKey>,
    ) -> Result<Job> {
        let queued = self.queued_view(&workspace, job).await;
        self.enqueue(workspace, queued, key).await
    }

    async fn queued_view(&self, workspace: &str, job: Result<Expanded>) -> Result<(Job, PinnedInputs, Need)> {
        let job = job?;
        let queued = self.queued(workspace, &job.spec, job.body()?).await;
        queued.map_err(|error| job.blame(error))
    }

    /// No client hears a refusal, so a refresh that cannot run is stored as a job that failed, with the body `as_sent`.
    pub async fn submit_refresh(
        &self,
        due: DueRefresh,
        job: Result<Expanded>,
        as_sent: serde_json::Value,
        next_run: Option<DateTime<Utc>>,
    ) -> Result<()> {
        let (mut job, inputs, need) = match self.queued_view(&due.workspace, job).await {
            Ok(queued) => queued,
            Err(error) if matches!(error.code(), Code::Busy | Code::Unavailable | Code::StorageFull) => {
                return Err(error);
            }
            Err(error) => {
                let failed = self.queue.failed(Job::queued(as_sent, Vec::new(), Vec::new()), error);
                (failed, PinnedInputs(Vec::new()), Need::exactly(0))
            }
        };
        job.view = Some(due.view_name.clone());
        let queue = self.queue.clone();
        // The inputs must stay pinned until the job names them, also where the server stops.
        detached(async move {
            let snapshots = inputs.snapshots();
            queue.enqueue_refresh(&due, next_run, &job, &snapshots, need).await
        })
        .await
    }

    async fn enqueue(
        &self,
        workspace: String,
        queued: Result<(Job, PinnedInputs, Need)>,
        key: Option<IdempotencyKey>,
    ) -> Result<Job> {
        // A repeat gets the first job, although that may have made its own conditions fail.
        if let Some(key) = &key
            && let Some(job) = self.queue.earlier_job(&workspace, key).await?
        {
            return Ok(job);
        }
        let (job, inputs, need) = queued?;
        let queue = self.queue.clone();
        // The inputs must stay pinned until the job names them, whatever the client does.
        detached(async move {
            let snapshots = inputs.snapshots();
            queue.enqueue(&workspace, job, &snapshots, need, key.as_ref()).await
        })
        .await
    }
}
