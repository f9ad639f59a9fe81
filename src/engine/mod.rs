//! Runs plans: a checked plan in, rows and counts out. The only user of DataFusion and Ballista.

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
use self::join::{Chain, strategy};
pub use self::memory::{Pool, THREAD_BYTES};
use self::shape::Projection;
pub use self::tables::PageOfRows;
use crate::formats::write::{Means, Out};
use crate::model::dataset::Dataset;
use crate::model::job::JoinRun;
use crate::model::output::Format;
use crate::model::plan::Plan;
use crate::model::report::Report;
use crate::model::spec::{EngineChoice, JobSpec, JoinKind, Strategy};
use crate::model::{Result, Warning, WarningCode};
use crate::parallel;
use crate::storage::Store;

pub struct Engine {
    pub store: Arc<Store>,
    pub pool: Pool,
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
    pub most_bytes: u64,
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
pub fn bind(spec: &JobSpec, datasets: &[Dataset]) -> Result<Plan> {
    let plan = crate::model::bind(spec, datasets, &expression::Sql)?;
    deliver::encoder(&plan).map(|_| plan)
}

/// The memory that each join of a plan would like, then its sorts together, then its counting.
fn needs(plan: &Plan) -> Vec<usize> {
    let whole: usize = plan.inputs.iter().map(|input| (input.table.bytes() + input.table.rows() * 48) as usize).sum();
    let ample = whole * 6 + (4 << 20);
    let joins = (0..plan.joins.len()).map(|n| strategy::wanted(plan, n));
    joins.chain([ample * shape::sorts(plan), if report::is_needed(plan) { ample } else { 0 }]).collect()
}

/// What the threads and the writer need, beside the operators.
fn working(plan: &Plan, group_bytes: usize) -> usize {
    let bytes = plan.inputs.iter().map(|input| input.table.bytes() as usize).sum::<usize>();
    let groups = if plan.output.format == Format::Parquet { group_bytes * 3 } else { 0 };
    (bytes * 8 + (1 << 20)).min((2 * THREAD_BYTES + groups) * parallel::cores())
}

impl Engine {
    pub fn new(store: Arc<Store>, pool: Pool) -> Self {
        Self { store, pool }
    }

    fn group_bytes(&self) -> usize {
        (self.pool.size / 32 / parallel::cores()).clamp(1 << 20, 32 << 20)
    }

    /// The memory of each operator, out of `granted`.
    fn shares(&self, plan: &Plan, granted: usize) -> Vec<usize> {
        let mut needs = needs(plan);
        let counting = needs.pop().unwrap_or(0);
        let total = granted - working(plan, self.group_bytes()).min(granted / 3);
        // The counting is done before the joins are run, and runs only the joins before the one that it counts.
        let alone =
            plan.joins.len() == 1 && plan.joins.iter().all(|join| join.condition.is_none() && join.asof.is_none());
        let mut shares = memory::shares(&[&needs[..], &[if alone { 0 } else { counting }]].concat(), total);
        if alone {
            shares[needs.len()] = total;
        }
        shares
    }

    /// The strategies that a plan would start with on an idle server.
    pub fn explain(&self, plan: &Plan) -> Vec<JoinRun> {
        strategy::planned(plan, &self.shares(plan, self.pool.most()))
    }

    /// Runs a plan, once there is memory for it.
    pub fn run(&self, plan: &Plan, control: &Control, targets: Targets) -> Result<Outcome> {
        let can_spill = plan.joins.iter().all(|join| join.strategy != Strategy::Broadcast);
        let grant = self.pool.take(
            needs(plan).iter().sum::<usize>() + working(plan, self.group_bytes()),
            can_spill,
            control,
        )?;
        let (shares, joins) = (self.shares(plan, grant.bytes), plan.joins.len());
        let ample = grant.bytes < self.pool.size / 8 * 3;
        let threads = if ample { parallel::cores() } else { grant.threads() };
        let cx = Context { store: &self.store, control, threads, memory: shares[joins] / shape::sorts(plan).max(1) };
        let chain = Chain::new(cx, plan, &shares);

        let only_counts = targets.file.is_none()
            && !targets.save
            && plan.report
            && plan.filter.is_none()
            && !plan.distinct
            && joins > 0;
        control.expect(plan.inputs.iter().map(|input| input.table.bytes()).filter(|_| !only_counts).sum());
        let report = report::count(Context { memory: shares[joins + 1], ..cx }, &chain)?;
        let delivered = match report.joins.last().filter(|_| only_counts) {
            Some(last) => {
                let rows = last.output_rows.min(plan.limit.unwrap_or(u64::MAX));
                deliver::check_rows(plan, rows).map(|()| Delivered { rows, ..Delivered::default() })?
            }
            None => {
                let projection = Projection::new(&plan.select, &plan.partition_by)?;
                let rows: Rows = &|drive| {
                    shape::shape(
                        cx,
                        plan,
                        &projection,
                        &|slots, drive| chain.rows(joins, slots, plan.keep_order, drive),
                        drive,
                    )
                };
                let means = Means { threads, group_bytes: self.group_bytes(), temp: self.store.temp.clone() };
                deliver::deliver(cx, plan, &projection, rows, targets, means)?
            }
        };
        let warnings = plan.warnings.iter().cloned().chain(multiplied(plan, delivered.rows)).collect();
        Ok(Outcome {
            delivered,
            joins: chain.ran.into_inner(),
            report: plan.report.then_some(report),
            warnings,
            engine: EngineChoice::Embedded,
            engine_reason: "the server has no cluster".into(),
        })
    }

    pub fn has_cluster(&self) -> bool {
        false
    }

    pub fn run_job(
        &self,
        _spec: &JobSpec,
        _inputs: &[Dataset],
        plan: &Plan,
        control: &Control,
        targets: Targets,
    ) -> Result<Outcome> {
        self.run(plan, control, targets)
    }

    /// Runs short work on one table.
    fn with_context<T>(&self, work: impl FnOnce(Context) -> Result<T>) -> Result<T> {
        work(Context { store: &self.store, control: &Control::default(), threads: 1, memory: THREAD_BYTES })
    }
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
