//! What can be done with jobs, free of HTTP. This file follows and cancels them.

mod dispatch;
mod distributed_read;
mod exports;
mod imports;
mod inputs;
mod lookup;
pub mod one_call;
mod pruning;
#[cfg(feature = "cluster")]
mod remote_tasks;
mod results;
mod run;
mod saving;
mod sending;
mod streaming;
mod submit;
mod table_files;
pub mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::inputs::inline_table;
#[cfg(feature = "cluster")]
pub use self::remote_tasks::run_remote_task;
pub use self::results::Download;
pub use self::streaming::Streamed;
use self::webhooks::Webhooks;
use crate::catalog::{Catalog, Ending, Finished, Page};
use crate::connections::Connections;
use crate::datasets::Datasets;
use crate::engine::{Control, Engine};
use crate::files::Files;
use crate::model::dataset::now;
use crate::model::error::quoted;
use crate::model::job::{Job, Status};
use crate::model::{Code, Result, names};
use crate::runtime::memory::Pool;
use crate::runtime::parallel::detached;

pub struct Settings {
    pub workers: usize,
    pub max_queued: u32,
    pub max_result: u64,
    pub timeout: Duration,
    pub result_ttl: Duration,
}

/// What jobs work with.
pub struct Resources {
    pub catalog: Arc<Catalog>,
    pub files: Arc<Files>,
    pub datasets: Arc<Datasets>,
    pub connections: Arc<Connections>,
    pub engine: Arc<Engine>,
    pub webhooks: Arc<Webhooks>,
    pub pool: Pool,
    /// Cancelled when the server begins to stop.
    pub closing: CancellationToken,
}

/// Jobs that have ended, by status.
pub type Outcomes = Family<[(&'static str, String); 1], Counter>;

pub struct Jobs {
    catalog: Arc<Catalog>,
    files: Arc<Files>,
    datasets: Arc<Datasets>,
    connections: Arc<Connections>,
    engine: Arc<Engine>,
    webhooks: Arc<Webhooks>,
    pool: Pool,
    closing: CancellationToken,
    settings: Settings,
    running: parking_lot::Mutex<HashMap<Uuid, Arc<Control>>>,
    /// Held from claiming a job until it is in `running`, so that a cancel cannot fall between the two.
    claiming: tokio::sync::Mutex<()>,
    /// Signalled when a job joins or leaves the queue.
    queue_changed: Notify,
    ended: broadcast::Sender<Uuid>,
    outcomes: Outcomes,
}

impl Jobs {
    pub fn new(resources: Resources, settings: Settings) -> Arc<Self> {
        /// A waiter that falls this far behind looks its job up again, which is harmless.
        const ENDINGS_KEPT: usize = 1024;
        let Resources {
            catalog,
            files,
            datasets,
            connections,
            engine,
            webhooks,
            pool,
            closing,
        } = resources;
        Arc::new(Self {
            catalog,
            files,
            datasets,
            connections,
            engine,
            webhooks,
            pool,
            closing,
            settings,
            running: Default::default(),
            claiming: Default::default(),
            queue_changed: Notify::new(),
            ended: broadcast::Sender::new(ENDINGS_KEPT),
            outcomes: Outcomes::default(),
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

    fn finished(&self, job: Job, status: Status) -> Job {
        Job {
            status,
            finished_at: Some(now()),
            expires_at: Some(now() + self.settings.result_ttl),
            ..job
        }
    }

    /// Stores a status other than success, which must work on a full disk too.
    async fn finish_without_result(&self, workspace: &str, job: &Job) -> Result<()> {
        let nothing = Ending::default();
        let finished = self
            .catalog
            .even_if_full(|| self.catalog.finish(workspace, job, &nothing))
            .await?;
        if finished == Finished::Stored && job.status.is_final() {
            self.announce(job);
        }
        self.queue_changed.notify_one();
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
