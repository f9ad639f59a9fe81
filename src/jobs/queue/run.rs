//! One attempt at a job, from its claim to its stored end, and what follows an attempt that was cut short.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::incremental::{self, Baseline};
use super::state::{BoundJob, Queue, queued_again};
use super::validate::Validator;
use crate::catalog::{Catalog, Claim, Ending, Finished, StagedResult};
use crate::engine::{Checked, Control, Engine, Outcome, Targets, appendable_input};
use crate::files::{Files, Pinned};
use crate::formats::write::PartName;
use crate::jobs::sinks::{ConnectionSink, DatasetSink, Saving};
use crate::jobs::sources::{PinnedInputs, Resolver, has_imports, stored_inputs};
use crate::jobs::timeout::Timeout;
use crate::model::connection::{Location, SendTo};
use crate::model::dataset::Snapshot;
use crate::model::job::{ColumnInfo, Job, JobOutputs, JobResult, StoredResult};
use crate::model::output::Format;
use crate::model::plan::Plan;
use crate::model::spec::JobSpec;
use crate::model::view::View;
use crate::model::{Code, Column, Error, Result, limits, request};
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
    rows_read: BTreeMap<String, u64>,
    result: Option<StoredResult>,
}

/// As the fields of an [`Attempt`].
struct RunInputs {
    inputs: Vec<Snapshot>,
    plan: Option<Plan>,
    old_rows: Option<u64>,
}

struct Attempt {
    engine: Arc<Engine>,
    store: Arc<Store>,
    id: uuid::Uuid,
    spec: JobSpec,
    /// Where it is bound already.
    plan: Option<Plan>,
    inputs: Vec<Snapshot>,
    /// It keeps no result beside what it saves or sends, since every write would leave one more copy of the rows.
    is_refresh: bool,
    /// So many rows of the first input have been joined before.
    old_rows: Option<u64>,
    memory: usize,
    max_bytes: u64,
    control: Arc<Control>,
}

impl Attempt {
    fn run(self) -> Result<Ran> {
        let plan = match self.plan {
            Some(plan) => plan,
            None => crate::binder::bind(&self.spec, &self.inputs)?,
        };
        let sends_files = self.spec.send_to.as_ref().is_some_and(|send| send.path.is_some());
        let mut writer = (self.spec.output.format != Format::None && (!self.is_refresh || sends_files))
            .then(|| ResultWriter::new(&self.store))
            .transpose()?;
        let targets = Targets {
            preview: writer.is_some() && !self.is_refresh,
            file: writer.as_mut().map(|writer| Box::new(writer) as Box<dyn Write + Send>),
            part: PartName::of_job(self.id),
            allows_parts: matches!(
                self.spec.send_to.as_ref().map(SendTo::location),
                Some(Ok(Location::Folder(_)))
            ),
            save: self.spec.save_as.is_some() || self.spec.send_to.as_ref().is_some_and(|send| send.table.is_some()),
            max_bytes: self.max_bytes,
        };
        let (engine, memory, control) = (&self.engine, self.memory, &self.control);
        let first = || appendable_input(&plan).ok_or_else(|| Error::internal("a run that must be whole is not"));
        let skipped = match self.old_rows {
            Some(rows) => Some((first()?, rows)),
            None => None,
        };
        let mut outcome = match skipped {
            Some(skipped) => engine.run_incrementally(&plan, skipped, memory, control, targets)?,
            None => engine.run_job((&self.spec, &self.inputs), &plan, memory, control, targets)?,
        };
        let mut rows_read = BTreeMap::<String, u64>::new();
        for (position, input) in plan.inputs.iter().enumerate() {
            let old_rows = skipped
                .filter(|(first, _)| *first == position)
                .map_or(0, |(_, rows)| rows);
            *rows_read.entry(input.alias.clone()).or_default() += input.table.rows() - old_rows;
        }
        let writer = writer.filter(|_| !outcome.delivered.is_in_parts());
        let result = outcome.delivered.publish(writer, self.control.stop())?;
        Ok(Ran {
            columns: plan.columns(),
            outcome,
            rows_read,
            result,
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
                let error = match &job.view {
                    Some(view) => error.within(View::label(view)),
                    None => error,
                };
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
        let (spec, mut plan) = match self.queue.take_bound(job.id) {
            Some(BoundJob { spec, plan }) => (spec, Some(plan)),
            None => (request::typed(&job.spec)?, None),
        };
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
        let after = |old_rows, plan| RunInputs {
            inputs: inputs.snapshots(),
            plan,
            old_rows,
        };
        let watermark = match job.view {
            Some(_) => incremental::watermark(&spec, inputs.snapshots()).await?,
            None => None,
        };
        if let Some(watermark) = &watermark
            && let Some(baseline) = Baseline::find(&self.catalog, workspace, &job, &spec, watermark).await?
        {
            let run = self.execute(
                job.clone(),
                &spec,
                after(Some(baseline.old_rows), plan.take()),
                grant.bytes(),
                control,
            );
            let (staged, _pins) = run.await?.into_parts();
            stop.check()?;
            // Where someone else has written the dataset meanwhile, a whole run follows.
            if let Some((job, ending)) = baseline.extend(staged, &spec, self.max_result)
                && self.queue.finish(workspace, job, &ending).await? != Finished::DatasetChanged
            {
                self.dataset_sink.note_commit();
                return Ok(());
            }
        }
        let (mut staged, _pins) = match earlier {
            Some(staged) => staged.into_parts(),
            None => self
                .execute(job, &spec, after(None, plan), grant.bytes(), control)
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
        if staged.job.view.is_some() {
            staged.outputs.result = None;
            staged.outputs.files.clear();
        }
        let ending = Ending {
            outputs: staged.outputs,
            report: staged.report,
            saved: None,
            watermark,
        };
        self.succeed(workspace, staged.job, ending, saving, stop).await
    }

    /// Runs the job, into files that nothing names yet.
    async fn execute(
        &self,
        job: Job,
        spec: &JobSpec,
        RunInputs { inputs, plan, old_rows }: RunInputs,
        memory: usize,
        control: &Arc<Control>,
    ) -> Result<Pinned<StagedResult>> {
        let inputs_kept = keeps_inputs(spec)?;
        let kept_inputs = if inputs_kept { inputs.clone() } else { Vec::new() };
        let is_refresh = job.view.is_some();
        let attempt = Attempt {
            engine: self.engine.clone(),
            store: self.files.store().clone(),
            id: job.id,
            spec: spec.clone(),
            plan,
            inputs,
            is_refresh,
            old_rows,
            memory,
            max_bytes: self.max_result,
            control: control.clone(),
        };
        let Ran {
            columns,
            outcome,
            rows_read,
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
            ..
        } = outcome;
        let shown = JobResult {
            rows: delivered.rows,
            bytes: delivered.bytes,
            format: if is_refresh { Format::None } else { spec.output.format },
            columns: ColumnInfo::list(&columns),
            url: (result.is_some() && !is_refresh).then(|| format!("/v1/jobs/{}/result", job.id)),
            dataset_id: None,
            inputs_kept,
        };
        let job = Job {
            progress: 1.0,
            rows_read,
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
            result,
            files: delivered.files,
            preview: delivered.preview.filter(|_| !is_refresh),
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
        Ok(Pinned::new(staged, delivered.holds))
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
