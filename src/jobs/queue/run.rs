//! One attempt at a job, from its claim to its stored end, and what follows an attempt that was cut short.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::state::{Queue, queued_again};
use super::validate::Validator;
use crate::catalog::{Catalog, Claim, Ending, Finished, StagedResult};
use crate::engine::{Checked, Control, Engine, Outcome, Targets};
use crate::files::{Files, Pinned};
use crate::formats::write::PartName;
use crate::jobs::sinks::{ConnectionSink, DatasetSink, Saving};
use crate::jobs::sources::{PinnedInputs, Resolver, has_imports, stored_inputs};
use crate::jobs::timeout::Timeout;
use crate::model::connection::{Location, SendTo};
use crate::model::dataset::Snapshot;
use crate::model::job::{ColumnInfo, Job, JobOutputs, JobResult, StoredResult};
use crate::model::output::Format;
use crate::model::spec::JobSpec;
use crate::model::{Code, Column, Result, limits, request};
use crate::runtime::memory::{Grant, Need, Pool};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Store;
use crate::storage::result::ResultWriter;

pub const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What a run gave, in files that nothing names yet.
struct Ran {
    columns: Vec<Column>,
    outcome: Outcome,
    result: Option<Pinned<StoredResult>>,
}

struct Attempt {
    engine: Arc<Engine>,
    store: Arc<Store>,
    id: uuid::Uuid,
    spec: JobSpec,
    inputs: Vec<Snapshot>,
    memory: usize,
    max_bytes: u64,
    control: Arc<Control>,
}

impl Attempt {
    fn run(self) -> Result<Ran> {
        let plan = crate::binder::bind(&self.spec, &self.inputs)?;
        let mut writer = (self.spec.output.format != Format::None)
            .then(|| ResultWriter::new(&self.store))
            .transpose()?;
        let targets = Targets {
            preview: writer.is_some(),
            file: writer.as_mut().map(|writer| Box::new(writer) as Box<dyn Write + Send>),
            part: PartName::of_job(self.id),
            allows_parts: matches!(
                self.spec.send_to.as_ref().map(SendTo::location),
                Some(Ok(Location::Folder(_)))
            ),
            save: self.spec.save_as.is_some() || self.spec.send_to.as_ref().is_some_and(|send| send.table.is_some()),
            max_bytes: self.max_bytes,
        };
        let outcome = self
            .engine
            .run_job((&self.spec, &self.inputs), &plan, self.memory, &self.control, targets)?;
        let writer = writer.filter(|_| !outcome.delivered.is_in_parts());
        let published = writer.map(|writer| writer.publish(self.control.stop())).transpose()?;
        Ok(Ran {
            columns: plan.columns(),
            outcome,
            result: published.map(|(stored, pin)| Pinned::new(stored, vec![pin])),
        })
    }
}

/// What is read of a connection is only what the job needs, and lasts only while it runs.
fn keeps_inputs(spec: &JobSpec) -> Result<bool> {
    Ok(spec.keeps_inputs() && !has_imports(&spec.stored_inputs()?))
}

pub struct Runner {
    pub queue: Arc<Queue>,
    pub resolver: Arc<Resolver>,
    pub validator: Arc<Validator>,
    pub dataset_sink: Arc<DatasetSink>,
    pub connection_sink: Arc<ConnectionSink>,
    pub catalog: Arc<Catalog>,
    pub files: Arc<Files>,
    pub engine: Arc<Engine>,
    pub pool: Pool,
    pub closing: CancellationToken,
    pub max_result: u64,
    pub timeout: Timeout,
}

impl Runner {
    pub(super) async fn run_job(&self, Claim { workspace, job, inputs }: Claim, grant: Grant, control: &Arc<Control>) {
        tracing::info!(attempt = job.attempts, "job started");
        let done = tokio::select! {
            done = self.attempt(&workspace, job.clone(), inputs, grant, control) => done,
            never = self.timeout.enforce(control.stop()) => match never {},
        };
        let Err(error) = done else { return };
        let job = match error.code() {
            Code::Unavailable if self.closing.is_cancelled() => Job {
                attempts: job.attempts - 1,
                ..queued_again(job)
            },
            // The bucket or the cluster may come back.
            Code::Unavailable if job.attempts < limits::ATTEMPTS => {
                tracing::warn!(%error, "the job is queued again");
                tokio::time::sleep(RETRY_PAUSE).await;
                queued_again(job)
            }
            code => {
                if matches!(code, Code::Internal | Code::StorageDamaged) {
                    tracing::error!(%error, "job failed");
                }
                Job {
                    progress: control.progress(),
                    spilled_bytes: control.spilled_bytes(),
                    ..self.queue.failed(job, error)
                }
            }
        };
        while let Err(error) = self.queue.finish_without_result(&workspace, &job).await {
            tracing::error!(%error, "the job's end could not be stored");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn attempt(
        &self,
        workspace: &str,
        mut job: Job,
        inputs: Result<Vec<Snapshot>>,
        mut grant: Grant,
        control: &Arc<Control>,
    ) -> Result<()> {
        let store = self.files.store();
        let stop = control.stop();
        // A cancel lets go of the inputs a moment before the run has ended.
        let mut inputs = PinnedInputs::of_snapshots(store, &inputs?);
        let spec: JobSpec = request::typed(&job.spec)?;
        let earlier = match spec.send_to {
            Some(_) => {
                self.files
                    .look_up(self.catalog.sending(&job), StagedResult::files)
                    .await?
            }
            None => None,
        };
        let is_resumed = earlier.is_some();
        let stored_inputs = stored_inputs(&spec).await?;
        let mut read_warnings = Vec::new();
        if has_imports(&stored_inputs) && !is_resumed {
            drop(grant);
            read_warnings = self
                .resolver
                .scan_imports(workspace, &stored_inputs, &mut inputs, spec.engine, stop)
                .await?;
            let Checked { plan, need, .. } = self.validator.check(workspace, &spec, &inputs).await?;
            job.inputs = plan.datasets();
            grant = stop.until_requested(async { Ok(self.pool.grant(need).await) }).await?;
        }
        let (mut staged, _pins) = match earlier {
            Some(staged) => staged.into_parts(),
            None => self
                .execute(job, &spec, inputs.snapshots(), grant.bytes(), control)
                .await?
                .into_parts(),
        };
        staged.job.warnings.splice(..0, read_warnings);
        if spec.send_to.is_some() {
            // No memory is held while the network is waited for.
            let need = Need::exactly(if spec.save_as.is_some() { grant.bytes() } else { 0 });
            drop(grant);
            self.connection_sink
                .send(workspace, &spec, &staged, is_resumed, stop)
                .await?;
            grant = stop.until_requested(async { Ok(self.pool.grant(need).await) }).await?;
        }
        let saving = spec.save().zip(staged.table).map(|(save, table)| Saving {
            save,
            table,
            inputs: inputs.snapshots(),
            grant,
            control: control.clone(),
        });
        let ending = Ending {
            outputs: staged.outputs,
            report: staged.report,
            saved: None,
        };
        self.succeed(workspace, staged.job, ending, saving, stop).await
    }

    /// Runs the job, into files that nothing names yet.
    async fn execute(
        &self,
        job: Job,
        spec: &JobSpec,
        inputs: Vec<Snapshot>,
        memory: usize,
        control: &Arc<Control>,
    ) -> Result<Pinned<StagedResult>> {
        let inputs_kept = keeps_inputs(spec)?;
        let kept_inputs = if inputs_kept { inputs.clone() } else { Vec::new() };
        let attempt = Attempt {
            engine: self.engine.clone(),
            store: self.files.store().clone(),
            id: job.id,
            spec: spec.clone(),
            inputs,
            memory,
            max_bytes: self.max_result,
            control: control.clone(),
        };
        let Ran {
            columns,
            outcome,
            result,
        } = off_thread(move || attempt.run()).await?;
        let Outcome {
            delivered,
            joins,
            steps,
            report,
            warnings,
            engine,
            engine_reason,
        } = outcome;
        let shown = JobResult {
            rows: delivered.rows,
            bytes: delivered.bytes,
            format: spec.output.format,
            columns: ColumnInfo::list(&columns),
            url: result.is_some().then(|| format!("/v1/jobs/{}/result", job.id)),
            dataset_id: None,
            inputs_kept,
        };
        let job = Job {
            progress: 1.0,
            joins,
            steps,
            warnings,
            spilled_bytes: control.spilled_bytes(),
            engine: Some(engine),
            engine_reason: Some(engine_reason),
            result: Some(shown),
            ..job
        };
        let outputs = JobOutputs {
            result: result.as_deref().copied(),
            files: delivered.files,
            preview: delivered.preview,
            inputs: kept_inputs,
        };
        let staged = StagedResult {
            job,
            outputs,
            report,
            table: delivered.saved,
            transaction: None,
            is_committing: false,
        };
        let result_pins = result.into_iter().flat_map(|result| result.into_parts().1);
        Ok(Pinned::new(staged, result_pins.chain(delivered.holds).collect()))
    }

    /// Stores the job's success and the dataset that it saves, in one step.
    async fn succeed(
        &self,
        workspace: &str,
        job: Job,
        mut ending: Ending,
        saving: Option<Saving>,
        stop: &Stop,
    ) -> Result<()> {
        let _turn = match &saving {
            Some(saving) => self.dataset_sink.wait_for_turn(workspace, saving).await?,
            None => None,
        };
        loop {
            let mut job = job.clone();
            let mut _pins = Vec::new();
            if let Some(saving) = &saving {
                let (write, pins) = self
                    .dataset_sink
                    .prepare_write(workspace, saving, &mut job.warnings)
                    .await
                    .map_err(|error| error.at("/save_as"))?
                    .into_parts();
                job.result = job.result.map(|result| JobResult {
                    dataset_id: Some(write.dataset.id),
                    ..result
                });
                ending.saved = Some(write);
                _pins = pins;
            }
            stop.check()?;
            match self.queue.finish(workspace, job, &ending).await? {
                Finished::DatasetChanged => {}
                Finished::TooLate => return Ok(()),
                Finished::Stored => {
                    if saving.is_some() {
                        self.dataset_sink.note_commit();
                    }
                    return Ok(());
                }
            }
        }
    }
}
