//! What can be done with jobs, free of HTTP: submitting, following and ending them, and getting at their results.

mod direct;
mod pool;
mod results;
mod saving;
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

pub use self::direct::Streamed;
pub use self::results::Download;
use self::webhooks::Webhooks;
use crate::access;
use crate::catalog::{Catalog, Ending, Idempotency, Page};
use crate::datasets::{Datasets, Held};
use crate::engine::{self, Control};
use crate::model::dataset::now;
use crate::model::error::quoted;
use crate::model::job::{Job, JobInput, JoinRun, Status};
use crate::model::plan::Plan;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Code, Result, limits, names, request};
use crate::parallel::off_thread;

pub struct Settings {
    pub workers: usize,
    pub max_queued: u32,
    pub max_result: u64,
    pub timeout: Duration,
    pub result_ttl: Duration,
}

pub struct Jobs {
    pub datasets: Arc<Datasets>,
    catalog: Arc<Catalog>,
    pub webhooks: Webhooks,
    settings: Settings,
    running: parking_lot::Mutex<HashMap<Uuid, Arc<Control>>>,
    /// Held from claiming a job until it is in `running`, so that a cancel cannot fall between the two.
    claiming: tokio::sync::Mutex<()>,
    queued: Notify,
    ended: broadcast::Sender<Uuid>,
    pub closing: CancellationToken,
    /// Jobs that have ended, by status.
    pub outcomes: Family<[(&'static str, String); 1], Counter>,
}

/// A checked job, whose inputs stay while this does.
pub struct Prepared {
    pub plan: Plan,
    pub inputs: Vec<Arc<Held>>,
}

impl Jobs {
    pub fn new(datasets: Arc<Datasets>, webhooks: Webhooks, settings: Settings) -> Arc<Self> {
        let (catalog, ended) = (datasets.catalog.clone(), broadcast::Sender::new(1024));
        let (running, claiming, queued, closing, outcomes) = Default::default();
        Arc::new(Self { datasets, catalog, webhooks, settings, running, claiming, queued, ended, closing, outcomes })
    }

    pub fn running(&self) -> usize {
        self.running.lock().len()
    }

    /// Checks all that can be checked without reading rows. `given` are datasets that go before stored ones.
    pub async fn prepare(&self, workspace: &str, spec: &JobSpec, given: &[Arc<Held>]) -> Result<Prepared> {
        if spec.joins.len() >= limits::INPUTS {
            return Err(Code::TooLarge
                .because("A job has at most 32 inputs. Join some first, with save_as.")
                .at("/joins"));
        }
        if spec.engine == EngineChoice::Cluster && self.datasets.engine.cluster.is_none() {
            return Err(Code::InvalidJob
                .because("This server has no cluster. Leave engine out, or start joind with --cluster.")
                .at("/engine"));
        }
        spec.webhook.iter().try_for_each(|url| self.webhooks.check(url).map(drop).map_err(|e| e.at("/webhook")))?;
        let mut inputs: Vec<Arc<Held>> = Vec::new();
        for (input, pointer) in spec.inputs() {
            let known =
                given.iter().chain(&inputs).find(|held| held.dataset.name.as_ref() == Some(&input.dataset)).cloned();
            inputs.push(match known {
                Some(held) => held,
                None => self
                    .datasets
                    .require(workspace, &input.dataset, Code::UnknownDataset)
                    .await
                    .map_err(|e| e.at(pointer))?
                    .into(),
            });
        }
        let (own, datasets) = (spec.clone(), inputs.iter().map(|held| held.dataset.clone()).collect::<Vec<_>>());
        let plan = off_thread(move || engine::bind(&own, &datasets)).await?;
        if let Some(save) = spec.save() {
            self.check_saving(workspace, &save, &plan).await.map_err(|e| e.at("/save_as"))?;
        }
        Ok(Prepared { plan, inputs })
    }

    pub async fn plan(&self, workspace: &str, body: Value) -> Result<(Plan, Vec<JoinRun>)> {
        let plan = self.prepare(workspace, &request::typed(body)?, &[]).await?.plan;
        let joins = self.datasets.engine.explain(&plan);
        Ok((plan, joins))
    }

    pub async fn submit(&self, workspace: &str, body: Value, idempotency_key: Option<String>) -> Result<Job> {
        let sent = idempotency_key.map(|key| {
            let mut sorted = body.clone();
            sorted.sort_all_objects();
            Idempotency { key, digest: access::digest(sorted.to_string().as_bytes()) }
        });
        if let Some(sent) = &sent
            && let Some(job) = self.catalog.earlier_job(workspace, sent).await?
        {
            return Ok(self.live(job));
        }
        let Prepared { plan, inputs } = self.prepare(workspace, &request::typed(&body)?, &[]).await?;
        let listed = plan.inputs.iter().map(|input| JobInput {
            alias: input.alias.clone(),
            dataset_id: input.dataset_id,
            rows: input.table.rows(),
        });
        let job = Job::queued(body, listed.collect(), plan.warnings);
        let datasets: Vec<_> = inputs.iter().map(|held| held.dataset.clone()).collect();
        let job = self.catalog.enqueue(workspace, job, &datasets, sent.as_ref(), self.settings.max_queued).await?;
        tracing::info!(job = %job.id, "job accepted");
        self.queued.notify_one();
        Ok(job)
    }

    /// A job with the figures that only the running process has.
    fn live(&self, mut job: Job) -> Job {
        if let Some(control) = self.running.lock().get(&job.id).filter(|_| job.status == Status::Running) {
            (job.progress, job.spilled_bytes) = (control.progress(), control.spilled());
        }
        job
    }

    /// The job, once it has ended or `wait` has passed.
    pub async fn get(&self, workspace: &str, id: &str, wait: Duration) -> Result<Job> {
        let missing = || Code::NotFound.because(format!("There is no job {}. GET /v1/jobs lists them.", quoted(id)));
        let (id, deadline) = (names::as_id(id).ok_or_else(missing)?, tokio::time::Instant::now() + wait);
        loop {
            let mut ended = self.ended.subscribe();
            let job = self.catalog.job(workspace, id).await?.ok_or_else(missing)?;
            if job.status.is_final() || tokio::time::Instant::now() >= deadline || self.closing.is_cancelled() {
                return Ok(self.live(job));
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
        Ok(Page { items: page.items.into_iter().map(|job| self.live(job)).collect(), ..page })
    }

    fn finished(&self, job: Job, status: Status) -> Job {
        Job { status, finished_at: Some(now()), expires_at: Some(now() + self.settings.result_ttl), ..job }
    }

    fn announce(&self, job: &Job) {
        self.outcomes.get_or_create(&[("status", names::word(job.status))]).inc();
        tracing::info!(job = %job.id, status = names::word(job.status), code = job.error.as_ref().map(|e| names::word(e.code)), "job ended");
        _ = self.ended.send(job.id);
        if job.spec["webhook"].is_string() {
            self.webhooks.due.notify_one();
        }
    }

    pub async fn cancel(&self, workspace: &str, id: &str) -> Result<Job> {
        let _claiming = self.claiming.lock().await;
        let job = self.get(workspace, id, Duration::ZERO).await?;
        if job.status.is_final() {
            return Ok(job);
        }
        let job = self.finished(job, Status::Cancelled);
        self.catalog.settle(workspace, &job, &Ending::default()).await?;
        self.running
            .lock()
            .get(&job.id)
            .inspect(|control| control.stop(Code::NoResult.because("The job was cancelled.")));
        let job = self.get(workspace, id, Duration::ZERO).await?;
        if job.status == Status::Cancelled {
            self.announce(&job);
        }
        Ok(job)
    }

    pub async fn delete(&self, workspace: &str, id: &str) -> Result<()> {
        self.catalog.delete_job(self.cancel(workspace, id).await?.id).await?;
        self.datasets.collect().await;
        Ok(())
    }
}
