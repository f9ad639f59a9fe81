//! Decides which queued job starts next. A job starts once there are both a worker and memory for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::Jobs;
use super::run::RETRY_PAUSE;
use crate::catalog::Queued;
use crate::engine::Control;
use crate::model::{Code, Result};
use crate::runtime::memory::Grant;

/// How long jobs that were told to stop get to store that.
const STOPPING_TIME: Duration = Duration::from_secs(3);

struct Dispatcher<'a> {
    jobs: &'a Arc<Jobs>,
    /// For each workspace, how many jobs had started when its last one did.
    last_turns: HashMap<String, u64>,
    turn: u64,
    /// The job whose turn it is, and its place in the queue for memory. It keeps that while small jobs pass it.
    next: Option<(Queued, BoxFuture<'a, Grant>)>,
}

impl Dispatcher<'_> {
    /// Of the jobs that want at most `memory`, the oldest of the workspace that has fewest running, and of those,
    /// has waited longest for a turn.
    async fn fairest(&self, memory: usize) -> Result<Option<Queued>> {
        let firsts = self.jobs.catalog.first_queued(memory).await?;
        Ok(firsts
            .into_iter()
            .min_by_key(|job| (job.running, self.last_turns.get(&job.workspace).copied(), job.seq)))
    }

    async fn admit(&mut self) -> Result<(Queued, Grant)> {
        let jobs = self.jobs;
        loop {
            let (job, mut memory) = match self.next.take() {
                Some((job, memory)) if jobs.catalog.is_queued(&job).await? => (job, memory),
                _ => {
                    let Some(job) = self.fairest(usize::MAX).await? else {
                        jobs.queue_changed.notified().await;
                        continue;
                    };
                    let memory = jobs.pool.grant(job.need()).boxed();
                    (job, memory)
                }
            };
            if let Some(grant) = (&mut memory).now_or_never() {
                return Ok((job, grant));
            }
            let small = self
                .fairest(jobs.pool.largest_express_grant())
                .await?
                .filter(|small| small.seq != job.seq);
            let small_admitted = async {
                match small {
                    Some(small) => (jobs.pool.grant(small.need()).await, small),
                    None => std::future::pending().await,
                }
            };
            let passing = tokio::select! {
                biased;
                grant = &mut memory => return Ok((job, grant)),
                (grant, small) = small_admitted => Some((small, grant)),
                () = jobs.queue_changed.notified() => None,
            };
            self.next = Some((job, memory));
            if let Some(passing) = passing {
                return Ok(passing);
            }
        }
    }

    async fn start(&mut self, queued: Queued, grant: Grant, worker: OwnedSemaphorePermit) -> Result<()> {
        let jobs = self.jobs.clone();
        let _claiming = self.jobs.claiming.lock().await;
        let Some(claim) = jobs.catalog.claim(&queued).await? else {
            return Ok(());
        };
        self.turn += 1;
        self.last_turns.insert(queued.workspace, self.turn);
        let control = Arc::<Control>::default();
        let id = claim.job.id;
        jobs.running.lock().insert(id, control.clone());
        let work = async move {
            jobs.run_job(claim, grant, &control).await;
            // A job that was queued again may have been started again already.
            jobs.running.lock().retain(|_, other| !Arc::ptr_eq(other, &control));
            drop(worker);
        };
        tokio::spawn(work.instrument(tracing::info_span!("job", job = %id)));
        Ok(())
    }
}

impl Jobs {
    /// Runs jobs until the server closes. Those that do not end within `grace` after that are queued again.
    pub async fn work(self: Arc<Self>, grace: Duration) {
        let workers = Arc::new(Semaphore::new(self.settings.workers));
        let mut dispatcher = Dispatcher {
            jobs: &self,
            last_turns: HashMap::new(),
            turn: 0,
            next: None,
        };
        loop {
            let ready = async { (workers.clone().acquire_owned().await, dispatcher.admit().await) };
            let Some((Ok(worker), admitted)) = self.closing.run_until_cancelled(ready).await else {
                break;
            };
            let started = match admitted {
                Ok((queued, grant)) => dispatcher.start(queued, grant, worker).await,
                Err(error) => Err(error),
            };
            if let Err(error) = started {
                tracing::error!(%error, "no job could be started");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        drop(dispatcher);
        let all_idle = || workers.acquire_many(self.settings.workers as u32);
        if tokio::time::timeout(grace, all_idle()).await.is_err() {
            for control in self.running.lock().values() {
                control
                    .stop()
                    .request(Code::Unavailable.because("The server is stopping."));
            }
            _ = tokio::time::timeout(STOPPING_TIME, all_idle()).await;
        }
    }
}
