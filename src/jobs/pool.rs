//! The workers that run queued jobs, what happens to jobs that a crash or a shutdown cuts short, and expiry.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tracing::Instrument;

use super::Jobs;
use crate::catalog::{Claim, Ending};
use crate::engine::{self, Control, Outcome, Targets};
use crate::model::job::{ColumnInfo, Job, JobResult, Products, Status};
use crate::model::output::Format;
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, limits, request};
use crate::parallel::off_thread;

const RETRY: Duration = Duration::from_millis(500);

impl Jobs {
    /// Queues again the jobs that were running when the process died.
    pub async fn recover(&self) -> Result<()> {
        for (workspace, job) in self.catalog.running_jobs().await? {
            let job = if job.attempts < limits::ATTEMPTS {
                Job { status: Status::Queued, started_at: None, ..job }
            } else {
                let error = Code::Internal.because("The server stopped three times while it ran this job. Check its log and its memory, and submit it again.");
                Job { error: Some(*error.0), ..self.finished(job, Status::Failed) }
            };
            self.catalog.settle(&workspace, &job, &Ending::default()).await?;
        }
        Ok(())
    }

    /// Runs jobs until the server closes. Those that do not end within `grace` after that are queued again.
    pub async fn work(self: Arc<Self>, grace: Duration) {
        let (workers, mut turns) = (Arc::new(Semaphore::new(self.settings.workers)), HashMap::new());
        for turn in 0.. {
            let Some(Ok(worker)) = self.closing.run_until_cancelled(workers.clone().acquire_owned()).await else {
                break;
            };
            let claiming = self.claiming.lock().await;
            match self.catalog.claim(&turns).await {
                Ok(Some(claim)) => {
                    turns.insert(claim.workspace.clone(), turn);
                    let (control, span) = (Arc::<Control>::default(), tracing::info_span!("job", job = %claim.job.id));
                    self.running.lock().insert(claim.job.id, control.clone());
                    let this = self.clone();
                    tokio::spawn(async move { (this.attend(claim, control).await, drop(worker)) }.instrument(span));
                }
                Ok(None) => {
                    drop(claiming);
                    self.closing.run_until_cancelled(self.queued.notified()).await;
                }
                Err(error) => {
                    drop(claiming);
                    tracing::error!(%error, "no job could be started");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
        let idle = || workers.acquire_many(self.settings.workers as u32);
        if tokio::time::timeout(grace, idle()).await.is_err() {
            self.running
                .lock()
                .values()
                .for_each(|control| control.stop(Code::Unavailable.because("The server is stopping.")));
            _ = tokio::time::timeout(Duration::from_secs(3), idle()).await;
        }
    }

    pub(super) fn timed_out(&self) -> Error {
        let limit = humantime::format_duration(self.settings.timeout);
        Code::TimedOut.because(format!(
            "The job ran longer than {limit}. Check its keys with \"report\": true, or raise --job-timeout."
        ))
    }

    /// Runs `work`, and stops it once it has taken longer than a job may.
    pub(super) async fn within_time<T>(&self, control: &Control, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Ok(done) = tokio::time::timeout(self.settings.timeout, &mut work).await {
            return done;
        }
        control.stop(self.timed_out());
        work.await
    }

    async fn attend(&self, claim: Claim, control: Arc<Control>) {
        let (workspace, job) = (claim.workspace.clone(), claim.job.clone());
        let _inputs =
            self.datasets.engine.store.holds.hold(claim.inputs.iter().flat_map(|dataset| dataset.table.files()));
        tracing::info!(attempt = job.attempts, "job started");
        if let Err(error) = self.within_time(&control, self.execute(claim, &control)).await {
            let job = if error.code() == Code::Unavailable && self.closing.is_cancelled() {
                Job { status: Status::Queued, attempts: job.attempts - 1, started_at: None, ..job.clone() }
            } else {
                if error.code() == Code::Internal {
                    tracing::error!(%error, "job failed");
                }
                Job {
                    error: Some(*error.0),
                    progress: control.progress(),
                    spilled_bytes: control.spilled(),
                    ..self.finished(job.clone(), Status::Failed)
                }
            };
            // A full disk may keep even a failure from being stored, until room is made.
            while let Err(error) = self.catalog.settle(&workspace, &job, &Ending::default()).await {
                tracing::error!(%error, "the job's end could not be stored");
                tokio::time::sleep(RETRY).await;
            }
            if job.error.as_ref().is_some_and(|error| error.code != Code::NoResult) {
                self.announce(&job);
            }
        }
        self.running.lock().remove(&job.id);
    }

    async fn execute(&self, Claim { workspace, job, inputs }: Claim, control: &Arc<Control>) -> Result<()> {
        let spec: JobSpec = request::typed(&job.spec)?;
        let (save, format, id, most_bytes) = (spec.save(), spec.output.format, job.id, self.settings.max_result);
        let (engine, own, saves) = (self.datasets.engine.clone(), control.clone(), save.is_some());
        let (columns, outcome, file) = off_thread(move || {
            let plan = engine::bind(&spec, &inputs)?;
            let mut staged = (format != Format::None).then(|| engine.store.stage(true)).transpose()?;
            let file = staged.as_mut().map(|staged| Box::new(staged) as Box<dyn Write + Send>);
            let outcome = engine.run_job(
                (&spec, &inputs),
                &plan,
                &own,
                Targets { preview: file.is_some(), file, id, save: saves, most_bytes },
            )?;
            Ok((
                plan.columns(),
                outcome,
                staged.map(|staged| Ok::<_, Error>((staged.id, staged.publish()?))).transpose()?,
            ))
        })
        .await?;
        let Outcome { delivered, joins, report, warnings, engine, engine_reason } = outcome;
        let url = file.as_ref().map(|_| format!("/v1/jobs/{id}/result"));
        let result = JobResult {
            rows: delivered.rows,
            bytes: delivered.bytes,
            format,
            columns: ColumnInfo::list(&columns),
            url,
            dataset_id: None,
        };
        let job = Job {
            progress: 1.0,
            joins,
            warnings,
            spilled_bytes: control.spilled(),
            engine: Some(engine),
            engine_reason: Some(engine_reason),
            ..job
        };
        let products =
            Products { file: file.as_ref().map(|(file, _)| *file), files: delivered.files, preview: delivered.preview };
        let mut ending = Ending { products, report, saving: None };
        loop {
            let (mut job, mut _holds) = (job.clone(), None);
            if let Some((save, table)) = save.as_ref().zip(delivered.saved.as_ref()) {
                let (saving, holds) =
                    self.saving(&workspace, save, table, control).await.map_err(|e| e.at("/save_as"))?;
                job.warnings.extend_from_slice(&saving.dataset.warnings);
                (ending.saving, _holds) = (Some(saving), Some(holds));
            }
            job.result = Some(JobResult {
                dataset_id: ending.saving.as_ref().map(|saving| saving.dataset.id),
                ..result.clone()
            });
            let job = self.finished(job, Status::Succeeded);
            control.check()?;
            if self.catalog.settle(&workspace, &job, &ending).await? {
                self.announce(&job);
                return Ok(());
            }
        }
    }

    /// Removes what has expired or is no longer needed, until the server closes.
    pub async fn keep_house(self: Arc<Self>) {
        let released = &self.datasets.engine.store.holds.released;
        let mut tick = tokio::time::interval(Duration::from_secs(1));
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.closing.cancelled() => return,
                () = released.notified() => tokio::time::sleep(Duration::from_millis(20)).await,
                _ = tick.tick() => {
                    if let Err(error) = self.catalog.expire_datasets().await.and(self.catalog.expire_jobs().await) {
                        tracing::warn!(%error, "expiry failed");
                    }
                }
            }
            self.datasets.collect().await;
        }
    }
}
