//! Runs plans: a checked plan in, rows and counts out. `docs/architecture.md` follows one job through it.

mod abbreviation;
mod changes;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
pub mod cluster;
mod context;
pub mod errands;
mod estimate;
mod fanout;
mod formula;
mod fuzzy;
mod job;
mod join;
pub mod kept;
mod keys;
mod layout;
mod likely_keys;
mod merge;
mod operators;
mod optimizer;
mod pages;
mod partition;
mod pipeline;
mod plan;
mod report;
mod reservation;
mod respell;
mod result;
mod rewrite;
mod spill;
mod top;
mod union_times;

use std::sync::Arc;

use self::context::Context;
pub use self::context::Control;
use self::errands::{ClusterSettings, Errands};
pub use self::job::Outcome;
use self::job::PhysicalPlan;
use self::kept::KeptIndexes;
pub use self::plan::MAX_TASKS;
pub use self::result::Targets;
pub use self::union_times::coarser_times;
use crate::binder::{bind, bind_unmatched};
use crate::formats::write::WriterResources;
use crate::memory::{Need, Pool};
use crate::model::dataset::Snapshot;
use crate::model::job::{JoinRun, Step};
use crate::model::plan::Plan;
use crate::model::report::Unmatched;
use crate::model::spec::JobSpec;
use crate::model::{Error, Result};
use crate::parallel;
use crate::stop::Stop;
use crate::storage::{Hold, Store};

pub struct Engine {
    store: Arc<Store>,
    pool: Pool,
    kept: Option<Arc<KeptIndexes>>,
    cluster: Option<cluster::Cluster>,
    optimizes: bool,
}

/// A job that has been checked as far as that can be done without reading rows.
pub struct Checked {
    pub plan: Plan,
    pub need: Need,
    /// The strategies that it would start with on an idle server.
    pub joins: Vec<JoinRun>,
    pub steps: Vec<Step>,
    /// It may use a kept index, whose memory must not wait for a client.
    pub may_keep: bool,
}

impl Engine {
    pub fn new(
        store: Arc<Store>,
        pool: Pool,
        kept: Option<Arc<KeptIndexes>>,
        cluster: Option<cluster::Cluster>,
    ) -> Self {
        Self {
            store,
            pool,
            kept,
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
    pub fn run_errands(&self, errands: Errands, secret: &str, stop: &Stop) -> Result<(Vec<serde_json::Value>, Hold)> {
        let cluster = self
            .cluster
            .as_ref()
            .ok_or_else(|| Error::internal("there is no cluster"))?;
        cluster.run_errands(self.context(0, &Control::with_stop(stop)), errands, secret)
    }

    fn physical<'a>(&self, plan: &'a Plan, stop: &Stop) -> Result<PhysicalPlan<'a>> {
        let writer = WriterResources::new(self.pool.largest_grant(), plan.select.len(), self.store.temp_folder());
        let root = if self.optimizes {
            optimizer::optimize(plan)?
        } else {
            plan.root.clone()
        };
        PhysicalPlan::new(plan, &root, writer, stop)
    }

    fn context<'a>(&'a self, memory: usize, control: &'a Control) -> Context<'a> {
        Context {
            store: &self.store,
            control,
            threads: parallel::cores(),
            memory,
            spare: None,
            kept: self.kept.as_deref(),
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
        let steps = physical.steps();
        let warnings = physical.warnings();
        let may_keep = physical.may_keep();
        Ok(Checked {
            plan: Plan { warnings, ..plan },
            need,
            joins,
            steps,
            may_keep,
        })
    }

    /// Runs a plan in this process, within `memory`.
    pub fn run(&self, plan: &Plan, memory: usize, control: &Control, targets: Targets) -> Result<Outcome> {
        let physical = self.physical(plan, control.stop())?;
        let cx = Context {
            spare: physical.may_keep().then_some(&self.pool),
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
        let physical = self.physical(plan, control.stop())?;
        match &self.cluster {
            Some(cluster) => cluster.run_job(job, &physical, cx, targets),
            None => physical.run(cx, targets),
        }
    }
}
