//! The state of each stored job: it is queued, claimed, followed, and finished or cancelled here.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::webhooks::Webhooks;
use crate::catalog::{Catalog, Claim, DueRefresh, Ending, Finished, IdempotencyKey, Page, Queued};
use crate::engine::Control;
use crate::files::Files;
use crate::model::dataset::{Snapshot, now};
use crate::model::error::quoted;
use crate::model::job::{Job, Status};
use crate::model::plan::Plan;
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, names};
use crate::runtime::memory::Need;
use crate::runtime::parallel::detached;

/// Jobs that have ended, by status.
pub type Outcomes = Family<[(&'static str, String); 1], Counter>;

/// A job as it was parsed and bound when it was checked.
pub(super) struct BoundJob {
    pub spec: JobSpec,
    pub plan: Plan,
}

pub struct Queue {
    catalog: Arc<Catalog>,
    files: Arc<Files>,
    webhooks: Arc<Webhooks>,
    closing: CancellationToken,
    max_queued: u32,
    result_ttl: Duration,
    running: parking_lot::Mutex<HashMap<Uuid, Arc<Control>>>,
    /// Held from claiming a job until it is in `running`, so that a cancel cannot fall between the two.
    claiming: tokio::sync::Mutex<()>,
    /// Signalled when a job joins or leaves the queue.
    changed: Notify,
    ended: broadcast::Sender<Uuid>,
    outcomes: Outcomes,
    /// Only the newest job's is kept, so that jobs that wait take no memory.
    newest: parking_lot::Mutex<Option<(Uuid, BoundJob)>>,
}

pub fn queued_again(job: Job) -> Job {
    Job {
        status: Status::Queued,
        started_at: None,
        ..job
    }
}

impl Queue {
    pub fn new(
        catalog: Arc<Catalog>,
        files: Arc<Files>,
        webhooks: Arc<Webhooks>,
        closing: CancellationToken,
        max_queued: u32,
        result_ttl: Duration,
    ) -> Arc<Self> {
        /// A waiter that falls this far behind looks its job up again, which is harmless.
        const ENDINGS_KEPT: usize = 1024;
        Arc::new(Self {
            catalog,
            files,
            webhooks,
            closing,
            max_queued,
            result_ttl,
            running: Default::default(),
            claiming: Default::default(),
            changed: Notify::new(),
            ended: broadcast::Sender::new(ENDINGS_KEPT),
            outcomes: Outcomes::default(),
            newest: Default::default(),
        })
    }

    pub fn count_running(&self) -> usize {
        self.running.lock().len()
    }

    pub async fn count_queued(&self) -> Result<i64> {
        self.catalog.count_queued().await
    }

    pub fn outcomes(&self) -> Outcomes {
        self.outcomes.clone()
    }

    /// Adds the figures that only the running process has.
    fn with_live_figures(&self, mut job: Job) -> Job {
        if job.status == Status::Running
            && let Some(control) = self.running.lock().get(&job.id)
        {
            job.progress = control.progress();
            job.spilled_bytes = control.spilled_bytes();
        }
        job
    }

    /// The job, once it has ended or `wait` has passed.
    pub async fn get(&self, workspace: &str, id: &str, wait: Duration) -> Result<Job> {
        let missing = || Code::NotFound.because(format!("There is no job {}. GET /v1/jobs lists them.", quoted(id)));
        let id = names::as_id(id).ok_or_else(missing)?;
        let deadline = tokio::time::Instant::now() + wait;
        loop {
            let mut ended = self.ended.subscribe();
            let job = self.catalog.job(workspace, id).await?.ok_or_else(missing)?;
            if job.status.is_final() || tokio::time::Instant::now() >= deadline || self.closing.is_cancelled() {
                return Ok(self.with_live_figures(job));
            }
            let its_end = async { while ended.recv().await.is_ok_and(|other| other != id) {} };
            _ = tokio::time::timeout_at(deadline, self.closing.run_until_cancelled(its_end)).await;
        }
    }

    pub async fn list(
        &self,
        workspace: &str,
        status: Option<Status>,
        cursor: Option<u64>,
        limit: u32,
    ) -> Result<Page<Job>> {
        let page = self.catalog.jobs(workspace, status, cursor, limit).await?;
        Ok(Page {
            items: page.items.into_iter().map(|job| self.with_live_figures(job)).collect(),
            ..page
        })
    }

    /// The job that was submitted with this key before.
    pub(super) async fn earlier_job(&self, workspace: &str, key: &IdempotencyKey) -> Result<Option<Job>> {
        let job = self.catalog.earlier_job(workspace, key).await?;
        Ok(job.map(|job| self.with_live_figures(job)))
    }

    /// Spares a job that starts before the next is submitted from being parsed and bound again.
    pub(super) fn keep_bound(&self, id: Uuid, bound: BoundJob) {
        *self.newest.lock() = Some((id, bound));
    }

    pub(super) fn take_bound(&self, id: Uuid) -> Option<BoundJob> {
        let (_, bound) = self.newest.lock().take_if(|(newest, _)| *newest == id)?;
        Some(bound)
    }

    pub(super) async fn enqueue(
        &self,
        workspace: &str,
        job: Job,
        inputs: &[Snapshot],
        need: Need,
        key: Option<&IdempotencyKey>,
    ) -> Result<Job> {
        let job = self
            .catalog
            .enqueue(workspace, job, inputs, need, key, self.max_queued)
            .await?;
        tracing::info!(job = %job.id, "job accepted");
        self.changed.notify_one();
        Ok(job)
    }

    /// `job` may have failed already.
    pub(super) async fn enqueue_refresh(
        &self,
        due: &DueRefresh,
        next_run: Option<DateTime<Utc>>,
        job: &Job,
        inputs: &[Snapshot],
        need: Need,
    ) -> Result<()> {
        let enqueue = (self.catalog).enqueue_refresh(due, next_run, job, inputs, need, self.max_queued);
        if enqueue.await? {
            tracing::info!(job = %job.id, view = %due.view_name, "job accepted");
            self.changed.notify_one();
            if job.status.is_final() {
                self.announce(job);
            }
        }
        Ok(())
    }

    /// Waits until a job joins or leaves the queue. It is for one waiter, who then misses no change.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Marks a job as running, until its control is [released](Self::release). Nothing where it has left the queue.
    pub(super) async fn claim(&self, queued: &Queued) -> Result<Option<(Claim, Arc<Control>)>> {
        let _claiming = self.claiming.lock().await;
        let Some(claim) = self.catalog.claim(queued).await? else {
            return Ok(None);
        };
        let control = Arc::<Control>::default();
        self.running.lock().insert(claim.job.id, control.clone());
        Ok(Some((claim, control)))
    }

    pub(super) fn release(&self, control: &Arc<Control>) {
        // A job that was queued again may have been started again already.
        self.running.lock().retain(|_, other| !Arc::ptr_eq(other, control));
    }

    pub(super) fn stop_running(&self, reason: &Error) {
        for control in self.running.lock().values() {
            control.stop().request(reason.clone());
        }
    }

    fn finished(&self, job: Job, status: Status) -> Job {
        Job {
            status,
            finished_at: Some(now()),
            expires_at: Some(now() + self.result_ttl),
            ..job
        }
    }

    pub(super) fn failed(&self, job: Job, error: Error) -> Job {
        Job {
            error: Some(*error.0),
            ..self.finished(job, Status::Failed)
        }
    }

    /// Stores a job's success, together with all that it leaves behind.
    pub(super) async fn finish(&self, workspace: &str, job: Job, ending: &Ending) -> Result<Finished> {
        let job = self.finished(job, Status::Succeeded);
        let finished = self.catalog.finish(workspace, &job, ending).await?;
        if finished == Finished::Stored {
            self.announce(&job);
        }
        Ok(finished)
    }

    /// Stores a status other than success, which must work on a full disk too.
    pub(super) async fn finish_without_result(&self, workspace: &str, job: &Job) -> Result<()> {
        let nothing = Ending::default();
        let finished = self
            .catalog
            .even_if_full(|| self.catalog.finish(workspace, job, &nothing))
            .await?;
        if finished == Finished::Stored && job.status.is_final() {
            self.announce(job);
        }
        self.changed.notify_one();
        Ok(())
    }

    fn announce(&self, job: &Job) {
        self.outcomes
            .get_or_create(&[("status", names::word(job.status))])
            .inc();
        let code = job.error.as_ref().map(|error| names::word(error.code));
        tracing::info!(job = %job.id, status = names::word(job.status), code, "job ended");
        _ = self.ended.send(job.id);
        if job.webhook().is_some() {
            self.webhooks.note_due();
        }
    }

    /// It takes effect also where its client hangs up.
    pub async fn cancel(self: &Arc<Self>, workspace: String, id: String) -> Result<Job> {
        let this = self.clone();
        detached(async move {
            let _claiming = this.claiming.lock().await;
            let job = this.get(&workspace, &id, Duration::ZERO).await?;
            if !job.status.is_final() {
                this.finish_without_result(&workspace, &this.finished(job.clone(), Status::Cancelled))
                    .await?;
            }
            if let Some(control) = this.running.lock().get(&job.id) {
                control.stop().request(Code::NoResult.because("The job was cancelled."));
            }
            this.get(&workspace, &id, Duration::ZERO).await
        })
        .await
    }

    pub async fn delete(self: &Arc<Self>, workspace: String, id: String) -> Result<()> {
        let job = self.cancel(workspace, id).await?;
        self.catalog.even_if_full(|| self.catalog.delete_job(job.id)).await?;
        self.files.collect_now().await;
        Ok(())
    }
}
