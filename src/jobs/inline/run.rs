//! Plans, reports and joins that are answered at once, without the queue.

use std::sync::Arc;

use super::streaming::{JOINED, Prepared, Streamed, Streamer};
use crate::engine::{Checked, Control, Engine, Targets};
use crate::jobs::queue::Validator;
use crate::jobs::sources::{PinnedInputs, PinnedSnapshot, Resolver, expand_job};
use crate::jobs::timeout::Timeout;
use crate::model::job::Step;
use crate::model::output::Format;
use crate::model::report::Report;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Code, Error, Result, request};
use crate::runtime::memory::Pool;
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Durability;

pub struct InlineRunner {
    pub resolver: Arc<Resolver>,
    pub validator: Arc<Validator>,
    pub streamer: Arc<Streamer>,
    pub engine: Arc<Engine>,
    pub pool: Pool,
    pub max_result: u64,
    pub timeout: Timeout,
}

pub(super) fn unused_file(alias: &str) -> Error {
    Code::InvalidJob.because(format!(
        "The job does not use the file {alias}. Name it as a table in sql or as a dataset in spec, or leave it out."
    ))
}

/// Which table a name in SQL means is known only once the datasets' names are.
fn check_all_are_read(given: &[PinnedSnapshot], inputs: &PinnedInputs) -> Result<()> {
    for name in given.iter().filter_map(|file| file.name.as_ref()) {
        if !(inputs.0.iter().flatten()).any(|table| table.name.as_ref() == Some(name)) {
            return Err(unused_file(name));
        }
    }
    Ok(())
}

impl InlineRunner {
    /// `given` are tables that go before stored ones.
    async fn accept(&self, workspace: &str, spec: &JobSpec, given: &[PinnedSnapshot]) -> Result<PinnedInputs> {
        let inputs = self
            .validator
            .accept(workspace, spec, given, Durability::Transient)
            .await?;
        if spec.has_sql() {
            check_all_are_read(given, &inputs)?;
        }
        Ok(inputs)
    }

    /// For a job that may name views.
    async fn expand_and_prepare(&self, workspace: &str, spec: JobSpec) -> Result<Prepared> {
        let job = expand_job(&self.resolver.catalog, workspace, spec).await?;
        let prepared = async {
            let inputs = self.accept(workspace, &job.spec, &[]).await?;
            self.prepare(workspace, &job.spec, inputs).await
        };
        prepared.await.map_err(|error| job.blame(error))
    }

    async fn prepare(&self, workspace: &str, spec: &JobSpec, mut inputs: PinnedInputs) -> Result<Prepared> {
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        let stored_inputs = spec.stored_inputs()?;
        let imports = self
            .resolver
            .scan_imports(workspace, &stored_inputs, &mut inputs, EngineChoice::Embedded, &stop);
        let warnings = tokio::select! {
            warnings = imports => warnings?,
            never = self.timeout.enforce(&stop) => match never {},
        };
        let mut checked = self.validator.check(workspace, spec, &inputs).await?;
        checked.plan.warnings.splice(..0, warnings);
        Ok(Prepared {
            checked,
            _inputs: inputs,
        })
    }

    pub async fn plan(&self, workspace: &str, body: &[u8]) -> Result<(Checked, Vec<Step>)> {
        request::json(body)?;
        let spec = request::typed_text(body)?;
        let checked = self.expand_and_prepare(workspace, spec).await?.checked;
        let engine = self.engine.clone();
        off_thread(move || {
            let steps = engine.steps(&checked.plan)?;
            Ok((checked, steps))
        })
        .await
    }

    /// The answer of `POST /v1/reports`. Of the body, only the inputs and the joins count, or the SQL.
    /// Dropping it stops the work.
    pub async fn report(&self, workspace: &str, body: &[u8]) -> Result<Report> {
        request::json(body)?;
        let JobSpec {
            sql,
            inputs,
            from,
            joins,
            params,
            ..
        } = request::typed_text(body)?;
        let mut spec = JobSpec {
            sql,
            inputs,
            from,
            joins,
            params,
            report: true,
            ..JobSpec::default()
        };
        spec.output.format = Format::None;
        let prepared = self.expand_and_prepare(workspace, spec).await?;
        if !(prepared.checked.plan.root.joins().iter()).any(|joined| joined.join.is_listed()) {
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
            never = self.timeout.enforce(&stop) => match never {},
        }
    }

    /// The answer of `POST /v1/join`. `given` is as for [`Self::accept`].
    pub(super) async fn join(&self, workspace: &str, spec: &JobSpec, given: &[PinnedSnapshot]) -> Result<Streamed> {
        let inputs = self.accept(workspace, spec, given).await?;
        self.join_accepted(workspace, spec, inputs).await
    }

    /// The same, for inputs that the validator has accepted.
    pub async fn join_accepted(&self, workspace: &str, spec: &JobSpec, inputs: PinnedInputs) -> Result<Streamed> {
        let prepared = self.prepare(workspace, spec, inputs).await?;
        self.streamer
            .stream(prepared, JOINED.into(), self.max_result)
            .await
            .map_err(|mut error| {
                // What is found while running is a fault of the job, and not of the request's size.
                if error.code() == Code::TooLarge {
                    error.0.status = 422;
                }
                error
            })
    }
}
