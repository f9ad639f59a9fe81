//! Runs plans: a checked plan in, rows and counts out.

mod budget;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
pub mod cluster;
mod context;
mod deliver;
mod expression;
mod flow;
mod join;
mod keys;
mod likely_keys;
mod memory;
mod report;
mod scan;
mod shape;
mod sort;
mod spool;
mod tables;
mod terms;

use std::sync::Arc;

use uuid::Uuid;

use self::context::Context;
pub use self::context::Control;
pub use self::deliver::Delivered;
use self::flow::Rows;
use self::join::Chain;
use self::join::witness::Witness;
use self::memory::THREAD_BYTES;
use self::scan::Supply;
use crate::formats::write::{Means, Out};
use crate::model::dataset::Snapshot;
use crate::model::job::JoinRun;
use crate::model::plan::Plan;
use crate::model::report::Report;
use crate::model::spec::{EngineChoice, JobSpec, JoinKind};
use crate::model::{Result, Warning, WarningCode};
use crate::storage::Store;

pub struct Engine {
    store: Arc<Store>,
    largest_grant: usize,
    cluster: Option<cluster::Cluster>,
}

/// Where a run's rows go.
pub struct Targets<'a> {
    pub file: Option<Out<'a>>,
    /// Names the parts of a partitioned file.
    pub id: Uuid,
    /// Keep the first rows, for paging.
    pub preview: bool,
    /// Keep all rows, as a table.
    pub save: bool,
    pub max_bytes: u64,
}

pub struct Outcome {
    pub delivered: Delivered,
    pub joins: Vec<JoinRun>,
    pub report: Option<Report>,
    pub warnings: Vec<Warning>,
    pub engine: EngineChoice,
    pub engine_reason: String,
}

/// Checks a job against its datasets, as far as that can be done without reading rows.
pub fn bind(spec: &JobSpec, datasets: &[Snapshot]) -> Result<Plan> {
    let plan = crate::model::bind(spec, datasets, &expression::Sql)?;
    deliver::encoder(&plan).map(|_| plan)
}

impl Targets<'_> {
    /// Whether the report's counts say all that is wanted, so that no row has to be made.
    fn need_only_counts(&self, plan: &Plan) -> bool {
        let counted = plan.report && !plan.joins.is_empty() && plan.filter.is_none() && !plan.distinct;
        counted && self.file.is_none() && !self.save
    }
}

impl Outcome {
    fn new(plan: &Plan, delivered: Delivered, joins: Vec<JoinRun>, witnesses: &[Witness], report: Report) -> Self {
        let found = no_matches(plan, witnesses, &report).chain(multiplied(plan, delivered.rows));
        Self {
            warnings: plan.warnings.iter().cloned().chain(found).collect(),
            delivered,
            joins,
            report: plan.report.then_some(report),
            engine: EngineChoice::Embedded,
            engine_reason: "the server has no cluster".into(),
        }
    }
}

impl Engine {
    pub fn new(store: Arc<Store>, largest_grant: usize, cluster: Option<cluster::Cluster>) -> Self {
        Self { store, largest_grant, cluster }
    }

    pub fn has_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Runs a plan in this process.
    pub fn run(&self, plan: &Plan, memory: usize, control: &Control, targets: Targets) -> Result<Outcome> {
        self.with_budget(plan, memory, control, |budget| {
            let (chain, only_counts) = (Chain::new(budget.sorting, plan, budget.joins), targets.need_only_counts(plan));
            control.expect(if only_counts { 0 } else { plan.input_bytes() });
            let report = report::count(budget.counting, &chain)?;
            let delivered = match report.joins.last().filter(|_| only_counts) {
                Some(last) => {
                    let rows = last.output_rows.min(plan.limit.unwrap_or(u64::MAX));
                    deliver::check_rows(plan, rows).map(|()| Delivered { rows, ..Delivered::default() })?
                }
                None => {
                    let joined: Supply = &|slots, drive| chain.rows(plan.joins.len(), slots, plan.keep_order, drive);
                    self.finish(
                        budget.sorting,
                        plan,
                        &|drive| shape::project(plan, &control.stop, joined, drive),
                        targets,
                    )?
                }
            };
            Ok(Outcome::new(plan, delivered, chain.ran.into_inner(), &chain.witnesses, report))
        })
    }

    /// Runs a job here or on the cluster. `plan` is what [`bind`] makes of `job`.
    pub fn run_job(
        &self,
        job: (&JobSpec, &[Snapshot]),
        plan: &Plan,
        memory: usize,
        control: &Control,
        targets: Targets,
    ) -> Result<Outcome> {
        match &self.cluster {
            Some(cluster) => cluster.run_job(self, job, plan, memory, control, targets),
            None => self.run(plan, memory, control, targets),
        }
    }

    /// Puts projected rows in their final order, and delivers them.
    fn finish(&self, cx: Context, plan: &Plan, projected: Rows, targets: Targets) -> Result<Delivered> {
        let means =
            Means { threads: cx.threads, group_bytes: self.group_bytes(), temp: self.store.temp_folder().into() };
        deliver::deliver(cx, plan, &|drive| shape::arrange(cx, plan, projected, drive), targets, means)
    }

    /// Runs short work on one table.
    fn with_context<T>(&self, stop: &context::Stop, work: impl FnOnce(Context) -> Result<T>) -> Result<T> {
        work(Context { store: &self.store, control: &Control::with_stop(stop), threads: 1, memory: THREAD_BYTES })
    }
}

fn no_matches(plan: &Plan, witnesses: &[Witness], report: &Report) -> impl Iterator<Item = Warning> {
    let is_fruitless = move |n: &usize| match report.joins.get(*n).filter(|_| plan.report) {
        Some(counted) => counted.left.rows > 0 && counted.right.rows > 0 && counted.left.matched_rows == 0,
        None => witnesses[*n].saw_rows_but_no_match(),
    };
    (0..plan.joins.len()).filter(|n| plan.joins[*n].kind != JoinKind::Anti).filter(is_fruitless).map(|n| {
        let alias = &plan.inputs[n + 1].alias;
        WarningCode::NoMatches.because(format!(
            "No row of {alias} matched. Check the keys and the condition: \"report\": true shows the unmatched keys, \
             and what normalize would gain."
        ))
    })
}

fn multiplied(plan: &Plan, rows: u64) -> Option<Warning> {
    let inputs: u64 = plan.inputs.iter().map(|input| input.table.rows()).sum();
    (rows > inputs && plan.joins.iter().all(|join| join.kind != JoinKind::Cross)).then(|| {
        WarningCode::RowsMultiplied.because(format!(
            "The result has {rows} rows, and its inputs {inputs} together, so keys repeat on both sides. \
             \"report\": true names them, and \"multiple\" or \"expect\" guards against them."
        ))
    })
}
