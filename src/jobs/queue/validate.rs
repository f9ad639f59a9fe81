//! Refuses a job that cannot run, before it takes a place in the queue or any memory.

use std::sync::Arc;

use super::webhooks::Webhooks;
use crate::engine::{Checked, Engine};
use crate::jobs::sinks::{ConnectionSink, DatasetSink};
use crate::jobs::sources::{PinnedInputs, PinnedSnapshot, Resolver, has_imports, stored_inputs};
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Code, Result};
use crate::runtime::parallel::off_thread;
use crate::storage::Durability;

pub struct Validator {
    pub resolver: Arc<Resolver>,
    pub engine: Arc<Engine>,
    pub dataset_sink: Arc<DatasetSink>,
    pub connection_sink: Arc<ConnectionSink>,
    pub webhooks: Arc<Webhooks>,
}

impl Validator {
    /// Checks what needs no columns, and finds all inputs but those of connections.
    pub async fn accept(
        &self,
        workspace: &str,
        spec: &JobSpec,
        given: &[PinnedSnapshot],
        durability: Durability,
    ) -> Result<PinnedInputs> {
        let stored_inputs = stored_inputs(spec).await?;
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
            self.connection_sink.check(workspace, spec, send).await?;
        }
        let scans = self
            .resolver
            .resolve(workspace, &stored_inputs, given, durability)
            .await?;
        scans.run().await
    }

    /// Checks where the rows go, for a job whose columns are not known yet.
    pub async fn check_output(&self, workspace: &str, spec: &JobSpec) -> Result<()> {
        spec.output.check()?;
        self.dataset_sink.check(workspace, spec, None).await
    }

    /// Checks all that can be checked without reading rows, once every input is there.
    pub async fn check(&self, workspace: &str, spec: &JobSpec, inputs: &PinnedInputs) -> Result<Checked> {
        let own_spec = spec.clone();
        let snapshots = inputs.snapshots();
        let engine = self.engine.clone();
        let checked = off_thread(move || engine.check(&own_spec, &snapshots)).await?;
        self.dataset_sink.check(workspace, spec, Some(&checked.plan)).await?;
        Ok(checked)
    }
}
