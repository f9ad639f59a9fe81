//! Readies each task on an executor: its node gets the executor's resources, and a way to be stopped.
//!
//! Ballista cancels a task by dropping it, but the Tokio tasks that read its node's stream run on.

use std::fmt;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::serde::protobuf::{ShuffleWritePartition, TaskColumnStats};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

use super::node;
use super::resources::TaskResources;
use crate::engine::exec::context::Control;

pub struct Launcher(pub Arc<TaskResources>);

impl ExecutionEngine for Launcher {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let control = Arc::<Control>::default();
        let plan = node::equip(plan, (self.0.clone(), control.clone()))?;
        let inner = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, partitions, plan, work_dir, config)?;
        Ok(Arc::new(Stoppable { inner, control }))
    }
}

struct Stoppable {
    inner: Arc<dyn QueryStageExecutor>,
    control: Arc<Control>,
}

impl Drop for Stoppable {
    fn drop(&mut self) {
        self.control.stop().request(node::cancelled());
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for Stoppable {
    async fn execute_query_stage(&self, task: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        self.inner.execute_query_stage(task, context).await
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}

impl fmt::Debug for Stoppable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.inner, f)
    }
}

impl fmt::Display for Stoppable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}
