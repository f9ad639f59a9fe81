//! A job whose result goes straight to its client, and of which nothing is kept.

use std::sync::Arc;

use super::Jobs;
use super::submit::Prepared;
use crate::engine::{Control, Targets};
use crate::files::Held;
use crate::model::dataset::Snapshot;
use crate::model::output::{Format, OutputSpec};
use crate::model::spec::JobSpec;
use crate::model::{Code, Result, Warning};
use crate::transfer::Chunks;
use crate::transfer::outbox::{self, Outgoing};

/// The name of a download that is no dataset.
pub(super) const JOINED: &str = "joined";

pub struct Streamed {
    /// The name for a download, without an extension.
    pub stem: String,
    pub output: OutputSpec,
    /// Those that are known when the answer starts.
    pub warnings: Vec<Warning>,
    /// Known where the result is small.
    pub length: Option<u64>,
    /// Ends with an error where the job fails on the way. Dropping it stops the job.
    pub chunks: Chunks,
}

impl Jobs {
    /// A dataset as a file.
    pub async fn export(self: &Arc<Self>, workspace: &str, reference: &str, output: OutputSpec) -> Result<Streamed> {
        const ALIAS: &str = "dataset";
        let held = self.datasets.snapshot(workspace, reference, Code::NotFound).await?;
        let stem = held.name.clone().unwrap_or_else(|| held.id.to_string());
        let input = Arc::new(held.map(|snapshot| Snapshot {
            name: Some(ALIAS.into()),
            ..snapshot
        }));
        let prepared = self
            .prepare(
                workspace,
                &JobSpec {
                    output,
                    ..JobSpec::reading(ALIAS)
                },
                &[input],
            )
            .await?;
        self.stream(prepared, stem, u64::MAX).await
    }

    /// The answer of `POST /v1/join`. `given` are tables that go before stored ones.
    pub(super) async fn join_once(
        self: &Arc<Self>,
        workspace: &str,
        spec: &JobSpec,
        given: &[Arc<Held<Snapshot>>],
    ) -> Result<Streamed> {
        let prepared = self.prepare(workspace, spec, given).await?;
        self.stream(prepared, JOINED.into(), self.settings.max_result)
            .await
            .map_err(|mut error| {
                // What is found while running is a fault of the job, and not of the request's size.
                if error.code() == Code::TooLarge {
                    error.0.status = 422;
                }
                error
            })
    }

    async fn stream(self: &Arc<Self>, prepared: Prepared, stem: String, max_bytes: u64) -> Result<Streamed> {
        let output = prepared.checked.plan.output.clone();
        if output.format == Format::None {
            return Err(Code::InvalidRequest
                .because("The answer is the file itself, so format cannot be none. Submit a job for that."));
        }
        let planned_warnings = prepared.checked.plan.warnings.clone();
        let mut grant = self.pool.grant_in_time(prepared.checked.need).await?;
        if prepared.checked.may_keep {
            grant.never_wait_for_client();
        }
        let memory = grant.bytes();
        let control = Control::default();
        let stop = control.stop().clone();
        let this = self.clone();
        let overdue = stop.clone();
        let timer = tokio::spawn(async move { this.stop_when_overdue(&overdue).await });
        let engine = self.engine.clone();
        let work = outbox::send(self.files.store().clone(), grant, stop, move |out| {
            let prepared = prepared;
            let outcome = engine.run(&prepared.checked.plan, memory, &control, Targets::file(out, max_bytes));
            timer.abort();
            Ok(outcome?.warnings)
        });
        let Outgoing { whole, chunks } = work.await?;
        let (warnings, length) = whole.map_or((planned_warnings, None), |(warnings, length)| (warnings, Some(length)));
        Ok(Streamed {
            stem,
            output,
            warnings,
            length,
            chunks,
        })
    }
}
