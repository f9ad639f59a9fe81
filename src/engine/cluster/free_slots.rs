//! Keeps the scheduler's count of each executor's free slots true.
//!
//! Ballista 55 gives a slot back only if it can still find the task in a running stage. So a task whose stage was
//! rolled back, or whose job was cancelled, takes its slot for good, and in time no job gets any. Here a slot is free
//! whenever no running task has it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::ExecutorHeartbeat;
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_scheduler::cluster::{BallistaCluster, BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::Mutex;

struct Recounting {
    inner: Arc<dyn ClusterState>,
    /// For each executor, the slots that `inner` takes to be in use. Each of our tasks takes one.
    taken: Mutex<HashMap<String, u32>>,
}

pub fn recounted(cluster: &BallistaCluster) -> BallistaCluster {
    let state = Recounting {
        inner: cluster.cluster_state(),
        taken: Mutex::default(),
    };
    BallistaCluster::new(Arc::new(state), cluster.job_state())
}

#[async_trait::async_trait]
impl ClusterState for Recounting {
    async fn bind_schedulable_tasks(
        &self,
        distribution: TaskDistributionPolicy,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
        executors: Option<HashSet<String>>,
    ) -> Result<Vec<BoundTask>> {
        let mut taken = self.taken.lock().await;
        let mut running = HashMap::<String, u32>::new();
        for job in jobs.values() {
            for task in job.execution_graph.read().await.running_tasks() {
                *running.entry(task.executor_id).or_default() += 1;
            }
        }
        let mut freed = Vec::new();
        for (executor, slots) in taken.iter_mut() {
            let idle = slots.saturating_sub(running.get(executor).copied().unwrap_or(0));
            *slots -= idle;
            freed.push((executor.clone(), idle));
        }
        self.inner.unbind_tasks(freed).await?;
        let bound = self.inner.bind_schedulable_tasks(distribution, jobs, executors).await?;
        for (executor, _) in &bound {
            *taken.entry(executor.clone()).or_default() += 1;
        }
        Ok(bound)
    }

    /// The slots are given back when the next tasks are bound.
    async fn unbind_tasks(&self, _: Vec<ExecutorSlot>) -> Result<()> {
        Ok(())
    }

    async fn remove_executor(&self, executor: &str) -> Result<()> {
        self.taken.lock().await.remove(executor);
        self.inner.remove_executor(executor).await
    }

    async fn init(&self) -> Result<()> {
        self.inner.init().await
    }

    async fn register_executor(&self, metadata: ExecutorMetadata, data: ExecutorData) -> Result<()> {
        self.inner.register_executor(metadata, data).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Result<()> {
        self.inner.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, executor: &str) -> Result<ExecutorMetadata> {
        self.inner.get_executor_metadata(executor).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.inner.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.inner.save_executor_heartbeat(heartbeat).await
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.inner.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, executor: &str) -> Option<ExecutorHeartbeat> {
        self.inner.get_executor_heartbeat(executor)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.inner.cluster_state_events().await
    }
}
