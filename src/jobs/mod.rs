//! What can be done with jobs, free of HTTP. This file submits, follows and cancels them.

mod dispatch;
mod inputs;
pub mod one_call;
mod results;
mod run;
mod saving;
mod streaming;
pub mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde_json::Value;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::inputs::HeldInputs;
pub use self::results::Download;
pub use self::streaming::Streamed;
use self::webhooks::Webhooks;
use crate::access;
use crate::catalog::{Catalog, Ending, IdempotencyKey, Page, Settled};
use crate::datasets::Datasets;
use crate::engine::{Checked, Control, Engine};
use crate::files::{Files, Held};
use crate::memory::Pool;
use crate::model::dataset::{Snapshot, now};
use crate::model::error::quoted;
use crate::model::job::{Job, JobInput, Status};
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Code, Result, names, request};
use crate::parallel::{detached, off_thread};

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

/// A checked job, whose inputs stay while this does.
struct Prepared {
    checked: Checked,
    inputs: HeldInputs,
}

impl Jobs {
    pub fn new(resources: Resources, settings: Settings) -> Arc<Self> {
        /// A waiter that falls this far behind looks its job up again, which is harmless.
        const ENDINGS_KEPT: usize = 1024;
        let Resources {
            catalog,
            files,
            datasets,
            engine,
            webhooks,
            pool,
            closing,
        } = resources;
        Arc::new(Self {
            catalog,
            files,
            datasets,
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

    /// Checks all that can be checked without reading rows. `given` are tables that go before stored ones.
    async fn prepare(&self, workspace: &str, spec: &JobSpec, given: &[Arc<Held<Snapshot>>]) -> Result<Prepared> {
        let stored_inputs = spec.stored_inputs()?;
        if spec.engine == EngineChoice::Cluster && !self.engine.has_cluster() {
            return Err(Code::InvalidJob
                .because("This server has no cluster. Leave engine out, or start joind with --cluster.")
                .at("/engine"));
        }
        if let Some(url) = &spec.webhook {
            self.webhooks.check(url).map_err(|error| error.at("/webhook"))?;
        }
        let inputs = self.find_inputs(workspace, &stored_inputs, given).await?;
        let own_spec = spec.clone();
        let own_inputs = inputs.snapshots();
        let engine = self.engine.clone();
        let checked = off_thread(move || engine.check(&own_spec, &own_inputs)).await?;
        if let Some(save) = spec.save() {
            self.check_saving(workspace, &save, &checked.plan)
                .await
                .map_err(|error| error.at("/save_as"))?;
        }
        Ok(Prepared { checked, inputs })
    }

    pub async fn plan(&self, workspace: &str, body: Value) -> Result<Checked> {
        Ok(self.prepare(workspace, &request::typed(body)?, &[]).await?.checked)
    }

    pub async fn submit(
        self: &Arc<Self>,
        workspace: String,
        body: Value,
        idempotency_key: Option<String>,
    ) -> Result<Job> {
        let key = idempotency_key.map(|key| {
            let mut sorted = body.clone();
            sorted.sort_all_objects();
            IdempotencyKey {
                key,
                digest: access::digest(sorted.to_string().as_bytes()),
            }
        });
        let prepared = async { self.prepare(&workspace, &request::typed(&body)?, &[]).await }.await;
        // A repeat gets the first job, although that may have made its own conditions fail.
        if let Some(key) = &key
            && let Some(job) = self.catalog.earlier_job(&workspace, key).await?
        {
            return Ok(self.with_live_figures(job));
        }
        let Prepared {
            checked: Checked { plan, need, .. },
            inputs,
        } = prepared?;
        let listed = plan.inputs.iter().flat_map(|input| {
            input.members.iter().map(|member| JobInput {
                alias: input.alias.clone(),
                dataset_id: member.id,
                rows: member.rows,
            })
        });
        let job = Job::queued(body, listed.collect(), plan.warnings);
        let this = self.clone();
        // The inputs must stay held until the job names them, whatever the client does.
        detached(async move {
            let max_queued = this.settings.max_queued;
            let job = this
                .catalog
                .enqueue(&workspace, job, &inputs.snapshots(), need, key.as_ref(), max_queued)
                .await?;
            tracing::info!(job = %job.id, "job accepted");
            this.queue_changed.notify_one();
            Ok(job)
        })
        .await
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
    async fn settle_without_result(&self, workspace: &str, job: &Job) -> Result<()> {
        let nothing = Ending::default();
        let settled = self
            .catalog
            .even_if_full(|| self.catalog.settle(workspace, job, &nothing))
            .await?;
        if settled == Settled::Stored && job.status.is_final() {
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
                this.settle_without_result(&workspace, &this.finished(job.clone(), Status::Cancelled))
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
