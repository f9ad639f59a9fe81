//! Checks a job's body, and queues it.

use std::sync::Arc;

use super::Jobs;
use super::inputs::{PinnedInputs, has_imports};
use crate::access;
use crate::catalog::IdempotencyKey;
use crate::engine::Checked;
use crate::files::Pinned;
use crate::model::dataset::Snapshot;
use crate::model::inputs::{InputSource, StoredInput};
use crate::model::job::Job;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Code, Result, request};
use crate::runtime::memory::Need;
use crate::runtime::parallel::{detached, off_thread};
use crate::runtime::stop::Stop;
use crate::storage::Durability;

/// A checked job, whose inputs stay while this does.
pub(super) struct Prepared {
    pub checked: Checked,
    pub _inputs: PinnedInputs,
}

fn has_rows(inputs: &[StoredInput]) -> bool {
    inputs.iter().any(|input| matches!(input.source, InputSource::Rows(_)))
}

impl Jobs {
    /// Checks what needs no columns, and finds all inputs but those of connections.
    async fn accept(
        &self,
        workspace: &str,
        spec: &JobSpec,
        given: &[Arc<Pinned<Snapshot>>],
        durability: Durability,
    ) -> Result<PinnedInputs> {
        let stored_inputs = spec.stored_inputs()?;
        if spec.engine == EngineChoice::Cluster && self.engine.cluster_settings().is_none() {
            return Err(Code::InvalidJob
                .because("This server has no cluster. Leave engine out, or start joind with --cluster.")
                .at("/engine"));
        }
        if spec.keep_inputs == Some(true) && has_imports(&stored_inputs) {
            return Err(Code::InvalidJob
                .because("What a job reads of a connection is not kept. Store it first, with save_as, and join that.")
                .at("/keep_inputs"));
        }
        if let Some(url) = &spec.webhook {
            self.webhooks.check(url).map_err(|error| error.at("/webhook"))?;
        }
        if let Some(send) = &spec.send_to {
            self.check_sending(workspace, spec, send).await?;
        }
        let mut inputs = self.find_inputs(workspace, &stored_inputs, given).await?;
        if !has_rows(&stored_inputs) {
            return Ok(inputs);
        }
        let store = self.files.store().clone();
        off_thread(move || inputs.add_rows(&store, &stored_inputs, durability).map(|()| inputs)).await
    }

    /// Checks all that can be checked without reading rows, once every input is there.
    pub(super) async fn check(&self, workspace: &str, spec: &JobSpec, inputs: &PinnedInputs) -> Result<Checked> {
        let own_spec = spec.clone();
        let snapshots = inputs.snapshots();
        let engine = self.engine.clone();
        let checked = off_thread(move || engine.check(&own_spec, &snapshots)).await?;
        self.check_saving(workspace, spec, Some(&checked.plan)).await?;
        Ok(checked)
    }

    /// For a job that is not queued. `given` are tables that go before stored ones.
    pub(super) async fn prepare(
        &self,
        workspace: &str,
        spec: &JobSpec,
        given: &[Arc<Pinned<Snapshot>>],
    ) -> Result<Prepared> {
        let mut inputs = self.accept(workspace, spec, given, Durability::Transient).await?;
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        let stored_inputs = spec.stored_inputs()?;
        let warnings = tokio::select! {
            warnings = self.add_imports(workspace, &stored_inputs, &mut inputs, EngineChoice::Embedded, &stop) => warnings?,
            never = self.stop_when_overdue(&stop) => match never {},
        };
        let mut checked = self.check(workspace, spec, &inputs).await?;
        checked.plan.warnings.splice(..0, warnings);
        Ok(Prepared {
            checked,
            _inputs: inputs,
        })
    }

    pub async fn plan(&self, workspace: &str, body: &[u8]) -> Result<Checked> {
        request::json(body)?;
        Ok(self.prepare(workspace, &request::typed_text(body)?, &[]).await?.checked)
    }

    /// A job that reads a connection is checked against its columns, and gets its memory, once it has read them.
    async fn queued(
        &self,
        workspace: &str,
        spec: &JobSpec,
        body: serde_json::Value,
    ) -> Result<(Job, PinnedInputs, Need)> {
        let inputs = self.accept(workspace, spec, &[], Durability::Durable).await?;
        if has_imports(&spec.stored_inputs()?) {
            spec.output.check()?;
            self.check_saving(workspace, spec, None).await?;
            return Ok((Job::queued(body, Vec::new(), Vec::new()), inputs, Need::exactly(0)));
        }
        let Checked { plan, need, .. } = self.check(workspace, spec, &inputs).await?;
        Ok((Job::queued(body, plan.datasets(), plan.warnings), inputs, need))
    }

    pub async fn submit(
        self: &Arc<Self>,
        workspace: String,
        text: &[u8],
        idempotency_key: Option<String>,
    ) -> Result<Job> {
        let body = request::json(text)?;
        let spec = request::typed_text::<JobSpec>(text);
        let key = idempotency_key.map(|key| {
            let mut sorted = body.clone();
            sorted.sort_all_objects();
            let mut request = sorted.to_string();
            // Two rows may differ in digits that a JSON number does not keep.
            for input in spec.iter().flat_map(JobSpec::stored_inputs).flatten() {
                if let InputSource::Rows(rows) = input.source {
                    request += rows.get();
                }
            }
            IdempotencyKey {
                key,
                digest: access::digest(request.as_bytes()),
            }
        });
        let queued = async { self.queued(&workspace, &spec?, body).await }.await;
        // A repeat gets the first job, although that may have made its own conditions fail.
        if let Some(key) = &key
            && let Some(job) = self.catalog.earlier_job(&workspace, key).await?
        {
            return Ok(self.with_live_figures(job));
        }
        let (job, inputs, need) = queued?;
        let this = self.clone();
        // The inputs must stay held until the job names them, whatever the client does.
        detached(async move {
            let max_queued = this.settings.max_queued;
            let job = this
                .catalog
                .enqueue(&workspace, job, &inputs.snapshots(), need, key.as_ref(), max_queued)
                .await?;
            tracing::info!(job = %job.id, "job accepted");
            this.queue_changed.notify_one();
            Ok(job)
        })
        .await
    }
}
