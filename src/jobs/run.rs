//! One attempt at a job, from its claim to its stored end, and what follows an attempt that was cut short.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use super::Jobs;
use super::inputs::{PinnedInputs, has_imports};
use super::saving::Saving;
use crate::catalog::{Claim, Ending, Finished, StagedResult};
use crate::engine::{Checked, Control, Engine, Outcome, Targets};
use crate::files::Pinned;
use crate::formats::write::PartName;
use crate::model::connection::{Location, SendTo};
use crate::model::dataset::Snapshot;
use crate::model::job::{ColumnInfo, Job, JobOutputs, JobResult, Status, StoredResult};
use crate::model::output::Format;
use crate::model::spec::JobSpec;
use crate::model::{Code, Column, Error, Result, limits, request};
use crate::runtime::memory::{Grant, Need};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Store;
use crate::storage::result::ResultWriter;

pub const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What a run made, in files that nothing names yet.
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
            result: published.map(|(stored, hold)| Pinned::new(stored, vec![hold])),
        })
    }
}

/// What is read of a connection is only what the job needs, and lasts only while it runs.
fn keeps_inputs(spec: &JobSpec) -> Result<bool> {
    Ok(spec.keeps_inputs() && !has_imports(&spec.stored_inputs()?))
}

fn queued_again(job: Job) -> Job {
    Job {
        status: Status::Queued,
        started_at: None,
        ..job
    }
}

impl Jobs {
    /// Queues again the jobs that were running when the process died.
    pub async fn recover(&self) -> Result<()> {
        for (workspace, job) in self.catalog.running_jobs().await? {
            let sending = self.catalog.sending(&job).await;
            let may_be_sent = sending.ok().flatten().is_some_and(|made| made.may_be_sent());
            let job = match job.error.clone() {
                Some(unreadable) => self.failed(job, unreadable.into()),
                None if job.attempts < limits::ATTEMPTS => queued_again(job),
                // Only this job can end its write without repeating it, and little is left to do.
                None if may_be_sent && job.attempts < 2 * limits::ATTEMPTS => queued_again(job),
                None if may_be_sent => {
                    let detail = "The server stopped six times while it ran this job, and its result may have been \
                                  sent. Check the log, and look at the target before you submit it again.";
                    self.failed(job, Code::Internal.because(detail))
                }
                None => {
                    let detail = "The server stopped three times while it ran this job. Check its log and its memory, \
                                  and submit it again.";
                    self.failed(job, Code::Internal.because(detail))
                }
            };
            self.finish_without_result(&workspace, &job).await?;
        }
        Ok(())
    }

    fn failed(&self, job: Job, error: Error) -> Job {
        Job {
            error: Some(*error.0),
            ..self.finished(job, Status::Failed)
        }
    }

    /// Requests a stop once a job has run for longer than it may. It never returns.
    pub(super) async fn stop_when_overdue(&self, stop: &Stop) -> std::convert::Infallible {
        tokio::time::sleep(self.settings.timeout).await;
        let limit = humantime::format_duration(self.settings.timeout);
        stop.request(Code::TimedOut.because(format!(
            "The job ran longer than {limit}. Check its keys with \"report\": true, or raise --job-timeout."
        )));
        std::future::pending().await
    }

    pub(super) async fn run_job(
        self: &Arc<Self>,
        Claim { workspace, job, inputs }: Claim,
        grant: Grant,
        control: &Arc<Control>,
    ) {
        tracing::info!(attempt = job.attempts, "job started");
        let done = tokio::select! {
            done = self.attempt(&workspace, job.clone(), inputs, grant, control) => done,
            never = self.stop_when_overdue(control.stop()) => match never {},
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
                    ..self.failed(job, error)
                }
            }
        };
        while let Err(error) = self.finish_without_result(&workspace, &job).await {
            tracing::error!(%error, "the job's end could not be stored");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn attempt(
        self: &Arc<Self>,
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
        let stored_inputs = spec.stored_inputs()?;
        let mut read_warnings = Vec::new();
        if has_imports(&stored_inputs) && !is_resumed {
            drop(grant);
            read_warnings = self
                .add_imports(workspace, &stored_inputs, &mut inputs, spec.engine, stop)
                .await?;
            let Checked { plan, need, .. } = self.check(workspace, &spec, &inputs).await?;
            job.inputs = plan.datasets();
            grant = stop.until_requested(async { Ok(self.pool.grant(need).await) }).await?;
        }
        let (mut made, _holds) = match earlier {
            Some(made) => made.into_parts(),
            None => self
                .make(job, &spec, inputs.snapshots(), grant.bytes(), control)
                .await?
                .into_parts(),
        };
        made.job.warnings.splice(..0, read_warnings);
        if spec.send_to.is_some() {
            // No memory is held while the network is waited for.
            let need = Need::exactly(if spec.save_as.is_some() { grant.bytes() } else { 0 });
            drop(grant);
            self.send(workspace, &spec, &made, is_resumed, stop).await?;
            grant = stop.until_requested(async { Ok(self.pool.grant(need).await) }).await?;
        }
        let saving = spec.save().zip(made.table).map(|(save, table)| Saving {
            save,
            table,
            inputs: inputs.snapshots(),
            grant,
            control: control.clone(),
        });
        let ending = Ending {
            products: made.products,
            report: made.report,
            saved: None,
        };
        self.succeed(workspace, made.job, ending, saving, stop).await
    }

    /// Runs the job, into files that nothing names yet.
    async fn make(
        &self,
        job: Job,
        spec: &JobSpec,
        inputs: Vec<Snapshot>,
        memory: usize,
        control: &Arc<Control>,
    ) -> Result<Pinned<StagedResult>> {
        let kept_inputs = if keeps_inputs(spec)? {
            inputs.clone()
        } else {
            Vec::new()
        };
        let attempt = Attempt {
            engine: self.engine.clone(),
            store: self.files.store().clone(),
            id: job.id,
            spec: spec.clone(),
            inputs,
            memory,
            max_bytes: self.settings.max_result,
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
            inputs_kept: !kept_inputs.is_empty(),
        };
        let job = Job {
            progress: 1.0,
            joins,
            warnings,
            spilled_bytes: control.spilled_bytes(),
            engine: Some(engine),
            engine_reason: Some(engine_reason),
            result: Some(shown),
            ..job
        };
        let products = JobOutputs {
            result: result.as_deref().copied(),
            files: delivered.files,
            preview: delivered.preview,
            inputs: kept_inputs,
        };
        let made = StagedResult {
            job,
            products,
            report,
            table: delivered.saved,
            transaction: None,
            is_committing: false,
        };
        let result_holds = result.into_iter().flat_map(|result| result.into_parts().1);
        Ok(Pinned::new(made, result_holds.chain(delivered.holds).collect()))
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
        loop {
            let mut job = job.clone();
            let mut _holds = Vec::new();
            if let Some(saving) = &saving {
                let (write, holds) = self
                    .work_out_saving(workspace, saving, &mut job.warnings)
                    .await
                    .map_err(|error| error.at("/save_as"))?
                    .into_parts();
                job.result = job.result.map(|result| JobResult {
                    dataset_id: Some(write.dataset.id),
                    ..result
                });
                ending.saved = Some(write);
                _holds = holds;
            }
            stop.check()?;
            let job = self.finished(job, Status::Succeeded);
            match self.catalog.finish(workspace, &job, &ending).await? {
                Finished::DatasetChanged => {}
                Finished::TooLate => return Ok(()),
                Finished::Stored => {
                    if saving.is_some() {
                        self.datasets.note_append();
                    }
                    self.announce(&job);
                    return Ok(());
                }
            }
        }
    }
}
