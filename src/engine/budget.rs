//! How much memory a plan asks for, and how that is divided among its operators.

use super::join::strategy;
use super::memory::{self, THREAD_BYTES};
use super::{Context, Control, Engine, report, shape};
use crate::model::Result;
use crate::model::job::JoinRun;
use crate::model::output::Format;
use crate::model::plan::Plan;
use crate::model::spec::Strategy;
use crate::parallel;

/// The memory of a plan's operators.
pub struct Budget<'a> {
    pub joins: &'a [usize],
    /// Has the memory of one sort.
    pub sorting: Context<'a>,
    pub counting: Context<'a>,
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
    let bytes = plan.input_bytes() as usize;
    let groups = if plan.output.format == Format::Parquet { group_bytes * 3 } else { 0 };
    (bytes * 8 + (1 << 20)).min((2 * THREAD_BYTES + groups) * parallel::cores())
}

impl Engine {
    pub(super) fn group_bytes(&self) -> usize {
        (self.largest_grant / 28 / parallel::cores()).clamp(1 << 20, 32 << 20)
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
    pub fn explain(&self, plan: &Plan) -> Result<Vec<JoinRun>> {
        Ok(strategy::planned(plan, &self.shares(plan, self.largest_grant)))
    }

    pub fn need(&self, plan: &Plan) -> Result<crate::memory::Need> {
        let can_spill = plan.joins.iter().all(|join| join.strategy != Strategy::Broadcast);
        let wanted = (needs(plan).iter().sum::<usize>() + working(plan, self.group_bytes())).min(self.largest_grant);
        Ok(crate::memory::Need {
            least: if can_spill { wanted.min(self.largest_grant / 7 * 3) } else { wanted },
            wanted,
        })
    }

    pub(super) fn with_budget<T>(
        &self,
        plan: &Plan,
        memory: usize,
        control: &Control,
        work: impl FnOnce(Budget) -> Result<T>,
    ) -> Result<T> {
        let (shares, joins) = (self.shares(plan, memory), plan.joins.len());
        let ample = memory < self.largest_grant / 7 * 3;
        let threads = if ample { parallel::cores() } else { (memory / (2 * THREAD_BYTES)).clamp(1, parallel::cores()) };
        let with = |memory| Context { store: &self.store, control, threads, memory };
        let sorting = with(shares[joins] / shape::sorts(plan).max(1));
        work(Budget { joins: &shares[..joins], sorting, counting: with(shares[joins + 1]) })
    }
}
