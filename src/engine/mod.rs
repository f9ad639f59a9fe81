//! Runs plans: a checked plan in, rows and counts out. `docs/architecture.md` follows one job through it.

#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
pub mod cluster;
mod evaluate;
mod exec;
mod fuzzy;
mod incremental;
mod join;
mod keys;
mod operators;
mod optimizer;
mod physical_plan;
mod plan;
mod prepared;
pub mod remote;
mod report;
mod result;
mod sort;
mod tables;
mod warnings;

use std::sync::Arc;

use self::exec::context::Context;
pub use self::exec::context::Control;
pub use self::exec::index_cache;
use self::exec::index_cache::IndexCache;
pub use self::incremental::appendable_input;
pub use self::physical_plan::Outcome;
use self::physical_plan::PhysicalPlan;
pub use self::plan::MAX_TASKS;
pub use self::prepared::{PreparedOutcome, PreparedPlan, Supplied};
use self::remote::{ClusterSettings, RemoteTasks};
pub use self::result::Targets;
pub use self::tables::keyed::KeyedFile;
pub use self::tables::union_times::coarser_times;
use crate::binder::{bind, bind_unmatched};
use crate::formats::write::WriterResources;
use crate::model::dataset::Snapshot;
use crate::model::job::{JoinRun, Step};
use crate::model::plan::{Plan, Relation};
use crate::model::report::Unmatched;
use crate::model::spec::JobSpec;
use crate::model::{Error, Result};
use crate::runtime::memory::{Need, Pool};
use crate::runtime::parallel;
use crate::runtime::stop::Stop;
use crate::storage::{FilePin, Store};

pub struct Engine {
    store: Arc<Store>,
    pool: Pool,
    index_cache: Option<Arc<IndexCache>>,
    cluster: Option<cluster::Cluster>,
    optimizes: bool,
}

/// A job that has been checked as far as that can be done without reading rows.
pub struct Checked {
    pub plan: Plan,
    pub need: Need,
    /// The strategies that it would start with on an idle server.
    pub joins: Vec<JoinRun>,
    /// It may use a cached index, whose memory must not wait for a client.
    pub may_cache: bool,
}

impl Engine {
    pub fn new(
        store: Arc<Store>,
        pool: Pool,
        index_cache: Option<Arc<IndexCache>>,
        cluster: Option<cluster::Cluster>,
    ) -> Self {
        Self {
            store,
            pool,
            index_cache,
            cluster,
            optimizes: true,
        }
    }

    /// Without the optimizer, every job runs as it was written.
    pub fn optimizing(self, optimizes: bool) -> Self {
        Self { optimizes, ..self }
    }

    /// The memory of jobs, and of other large work.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Nothing where it has no cluster.
    pub fn cluster_settings(&self) -> Option<ClusterSettings> {
        self.cluster.as_ref().map(cluster::Cluster::settings)
    }

    /// Has the cluster's executors run them. Returns the answer to each, and a hold on all that they published.
    pub fn run_remote_tasks(
        &self,
        remote_tasks: RemoteTasks,
        secret: &str,
        stop: &Stop,
    ) -> Result<(Vec<serde_json::Value>, FilePin)> {
        let cluster = self
            .cluster
            .as_ref()
            .ok_or_else(|| Error::internal("there is no cluster"))?;
        cluster.run_remote_tasks(self.context(0, &Control::with_stop(stop)), remote_tasks, secret)
    }

    fn physical<'a>(&self, plan: &'a Plan, stop: &Stop) -> Result<PhysicalPlan<'a>> {
        self.physical_of(plan, &self.optimized(plan)?, stop)
    }

    fn optimized(&self, plan: &Plan) -> Result<Arc<Relation>> {
        if self.optimizes {
            optimizer::optimize(plan)
        } else {
            Ok(plan.root.clone())
        }
    }

    fn physical_of<'a>(&self, plan: &'a Plan, root: &Arc<Relation>, stop: &Stop) -> Result<PhysicalPlan<'a>> {
        let writer = WriterResources::new(self.pool.largest_grant(), plan.select.len(), self.store.temp_folder());
        PhysicalPlan::new(plan, root, self.optimizes, writer, stop)
    }

    fn context<'a>(&'a self, memory: usize, control: &'a Control) -> Context<'a> {
        Context {
            store: &self.store,
            control,
            threads: parallel::cores(),
            memory,
            spare: None,
            index_cache: self.index_cache.as_deref(),
        }
    }

    pub fn check(&self, spec: &JobSpec, datasets: &[Snapshot]) -> Result<Checked> {
        self.check_plan(bind(spec, datasets)?)
    }

    pub fn check_unmatched(&self, spec: &JobSpec, datasets: &[Snapshot], unmatched: Unmatched) -> Result<Checked> {
        self.check_plan(bind_unmatched(spec, datasets, unmatched)?)
    }

    fn check_plan(&self, plan: Plan) -> Result<Checked> {
        let physical = self.physical(&plan, &Stop::default())?;
        let need = physical.need(self.pool.largest_grant());
        let joins = physical.planned_joins(self.pool.largest_grant());
        let warnings = physical.warnings();
        let may_cache = physical.may_cache();
        Ok(Checked {
            plan: Plan { warnings, ..plan },
            need,
            joins,
            may_cache,
        })
    }

    /// The steps by which a plan would run, with their estimates.
    pub fn steps(&self, plan: &Plan) -> Result<Vec<Step>> {
        Ok(self.physical(plan, &Stop::default())?.steps())
    }

    /// Runs a plan in this process, within `memory`.
    pub fn run(&self, plan: &Plan, memory: usize, control: &Control, targets: Targets) -> Result<Outcome> {
        let physical = self.physical(plan, control.stop())?;
        let cx = Context {
            spare: physical.may_cache().then_some(&self.pool),
            ..self.context(memory, control)
        };
        physical.run(cx, targets)
    }

    /// Runs a lookup on this thread alone. Nothing where it would have to wait for memory, or is not small.
    pub fn run_at_once(&self, plan: &Plan, control: &Control, targets: Targets) -> Result<Option<Outcome>> {
        const SMALL_BYTES: usize = 16 << 20;
        let physical = self.physical(plan, control.stop())?;
        let need = physical.need(self.pool.largest_grant());
        let Some(grant) = (need.wanted <= SMALL_BYTES)
            .then(|| self.pool.try_grant_small(need))
            .flatten()
        else {
            return Ok(None);
        };
        let cx = Context {
            threads: 1,
            spare: Some(&self.pool),
            ..self.context(grant.bytes(), control)
        };
        physical.run(cx, targets).map(Some)
    }

    /// Runs a job here or on the cluster. `plan` is what [`bind`] makes of `job`.
    ///
    /// It never waits for a client, so it may also use memory that is free beyond its own.
    pub fn run_job(
        &self,
        job: (&JobSpec, &[Snapshot]),
        plan: &Plan,
        memory: usize,
        control: &Control,
        targets: Targets,
    ) -> Result<Outcome> {
        let cx = Context {
            spare: Some(&self.pool),
            ..self.context(memory, control)
        };
        let physical = self.physical(plan, control.stop())?.profiled();
        match &self.cluster {
            Some(cluster) => cluster.run_job(job, &physical, cx, targets),
            None => physical.run(cx, targets),
        }
    }
}
