//! A job whose result goes straight to its client, and of which nothing is kept.

use std::sync::Arc;

use super::Jobs;
use super::inputs::PinnedInputs;
use super::submit::Prepared;
use crate::engine::{Control, Targets};
use crate::files::Pinned;
use crate::model::dataset::Snapshot;
use crate::model::output::{Format, OutputSpec};
use crate::model::report::Report;
use crate::model::spec::JobSpec;
use crate::model::{Code, Result, Warning, request};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::transfer::Chunks;
use crate::transfer::outbox::{
    Outgoing, {self},
};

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
    /// A dataset as a file, and its etag.
    pub async fn export(
        self: &Arc<Self>,
        workspace: &str,
        reference: &str,
        output: OutputSpec,
    ) -> Result<(Streamed, Option<String>)> {
        let held = self.datasets.snapshot(workspace, reference, Code::NotFound).await?;
        let stem = held.name.clone().unwrap_or_else(|| held.id.to_string());
        let etag = held.etag.clone();
        Ok((self.export_table(held, stem, output).await?, etag))
    }

    pub(super) async fn export_table(
        self: &Arc<Self>,
        table: Pinned<Snapshot>,
        stem: String,
        output: OutputSpec,
    ) -> Result<Streamed> {
        const ALIAS: &str = "dataset";
        let snapshots = [Snapshot {
            name: Some(ALIAS.into()),
            ..Snapshot::clone(&table)
        }];
        let spec = JobSpec {
            output,
            ..JobSpec::reading(ALIAS)
        };
        let inputs = PinnedInputs::of_snapshots(self.files.store(), &snapshots);
        let engine = self.engine.clone();
        let prepared = Prepared {
            checked: off_thread(move || engine.check(&spec, &snapshots)).await?,
            _inputs: inputs,
        };
        self.stream(prepared, stem, u64::MAX).await
    }

    /// The answer of `POST /v1/reports`. Of the body, only the inputs and the joins count. Dropping it stops the work.
    pub async fn report_once(self: &Arc<Self>, workspace: &str, body: &[u8]) -> Result<Report> {
        request::json(body)?;
        let JobSpec {
            from, joins, params, ..
        } = request::typed_text(body)?;
        let mut spec = JobSpec {
            from,
            joins,
            params,
            report: true,
            ..JobSpec::reading("")
        };
        spec.output.format = Format::None;
        let prepared = self.prepare(workspace, &spec, &[]).await?;
        if spec.joins.is_empty() {
            return Ok(Report::default());
        }
        let grant = self.pool.grant_in_time(prepared.checked.need).await?;
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        let control = Control::with_stop(&stop);
        let engine = self.engine.clone();
        let counted = off_thread(move || {
            let (prepared, grant) = (prepared, grant);
            let no_file = Targets {
                file: None,
                ..Targets::file(std::io::sink(), 0)
            };
            engine.run(&prepared.checked.plan, grant.bytes(), &control, no_file)
        });
        tokio::select! {
            outcome = counted => Ok(outcome?.report.unwrap_or_default()),
            never = self.stop_when_overdue(&stop) => match never {},
        }
    }

    /// The answer of `POST /v1/join`. `given` are tables that go before stored ones.
    pub(super) async fn join_once(
        self: &Arc<Self>,
        workspace: &str,
        spec: &JobSpec,
        given: &[Arc<Pinned<Snapshot>>],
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

    pub(super) async fn stream(self: &Arc<Self>, prepared: Prepared, stem: String, max_bytes: u64) -> Result<Streamed> {
        let output = prepared.checked.plan.output.clone();
        if output.format == Format::None {
            return Err(Code::InvalidRequest
                .because("The answer is the file itself, so format cannot be none. Submit a job for that."));
        }
        let planned_warnings = prepared.checked.plan.warnings.clone();
        let mut grant = self.pool.grant_in_time(prepared.checked.need).await?;
        if prepared.checked.may_cache {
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
