//! Decides which queued job starts next. A job starts once there are both a worker and memory for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::recovery;
use super::run::{RETRY_PAUSE, Runner};
use super::state::Queue;
use crate::catalog::{Catalog, Queued};
use crate::model::{Code, Result};
use crate::runtime::memory::{Grant, Pool};

/// How long jobs that were told to stop get to store that.
const STOPPING_TIME: Duration = Duration::from_secs(3);

pub struct Dispatcher {
    pub catalog: Arc<Catalog>,
    pub queue: Arc<Queue>,
    pub runner: Arc<Runner>,
    pub pool: Pool,
    pub closing: CancellationToken,
    pub workers: usize,
}

/// Keeps the turns of the workspaces.
struct Scheduler<'a> {
    dispatcher: &'a Dispatcher,
    /// For each workspace, how many jobs had started when its last one did.
    last_turns: HashMap<String, u64>,
    turn: u64,
    /// The job whose turn it is, and its place in the queue for memory. It keeps that while small jobs pass it.
    next: Option<(Queued, BoxFuture<'a, Grant>)>,
}

impl Scheduler<'_> {
    /// Of the jobs that want at most `memory`, the oldest of the workspace that has fewest running, and of those,
    /// has waited longest for a turn.
    async fn fairest(&self, memory: usize) -> Result<Option<Queued>> {
        let firsts = self.dispatcher.catalog.first_queued(memory).await?;
        Ok(firsts
            .into_iter()
            .min_by_key(|job| (job.running, self.last_turns.get(&job.workspace).copied(), job.seq)))
    }

    async fn admit(&mut self) -> Result<(Queued, Grant)> {
        let Dispatcher {
            catalog, queue, pool, ..
        } = self.dispatcher;
        loop {
            let (job, mut memory) = match self.next.take() {
                Some((job, memory)) if catalog.is_queued(&job).await? => (job, memory),
                _ => {
                    let Some(job) = self.fairest(usize::MAX).await? else {
                        queue.changed().await;
                        continue;
                    };
                    let memory = pool.grant(job.need()).boxed();
                    (job, memory)
                }
            };
            if let Some(grant) = (&mut memory).now_or_never() {
                return Ok((job, grant));
            }
            let small = self
                .fairest(pool.largest_express_grant())
                .await?
                .filter(|small| small.seq != job.seq);
            let small_admitted = async {
                match small {
                    Some(small) => (pool.grant(small.need()).await, small),
                    None => std::future::pending().await,
                }
            };
            let passing = tokio::select! {
                biased;
                grant = &mut memory => return Ok((job, grant)),
                (grant, small) = small_admitted => Some((small, grant)),
                () = queue.changed() => None,
            };
            self.next = Some((job, memory));
            if let Some(passing) = passing {
                return Ok(passing);
            }
        }
    }

    async fn start(&mut self, queued: Queued, grant: Grant, worker: OwnedSemaphorePermit) -> Result<()> {
        let Some((claim, control)) = self.dispatcher.queue.claim(&queued).await? else {
            return Ok(());
        };
        self.turn += 1;
        self.last_turns.insert(queued.workspace, self.turn);
        let id = claim.job.id;
        let queue = self.dispatcher.queue.clone();
        let runner = self.dispatcher.runner.clone();
        let work = async move {
            runner.run_job(claim, grant, &control).await;
            queue.release(&control);
            drop(worker);
        };
        tokio::spawn(work.instrument(tracing::info_span!("job", job = %id)));
        Ok(())
    }
}

impl Dispatcher {
    /// It must end before [`Self::work`] starts, since it takes every running job for one of an earlier process.
    pub async fn recover(&self) -> Result<()> {
        recovery::recover(&self.catalog, &self.queue).await
    }

    /// Runs jobs until the server closes. Those that do not end within `grace` after that are queued again.
    pub async fn work(&self, grace: Duration) {
        let workers = Arc::new(Semaphore::new(self.workers));
        let mut scheduler = Scheduler {
            dispatcher: self,
            last_turns: HashMap::new(),
            turn: 0,
            next: None,
        };
        loop {
            let ready = async { (workers.clone().acquire_owned().await, scheduler.admit().await) };
            let Some((Ok(worker), admitted)) = self.closing.run_until_cancelled(ready).await else {
                break;
            };
            let started = match admitted {
                Ok((queued, grant)) => scheduler.start(queued, grant, worker).await,
                Err(error) => Err(error),
            };
            if let Err(error) = started {
                tracing::error!(%error, "no job could be started");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        drop(scheduler);
        let all_idle = || workers.acquire_many(self.workers as u32);
        if tokio::time::timeout(grace, all_idle()).await.is_err() {
            self.queue
                .stop_running(&Code::Unavailable.because("The server is stopping."));
            _ = tokio::time::timeout(STOPPING_TIME, all_idle()).await;
        }
    }
}
