//! The match report, `expect` and `min_match`. They come from a pass over the keys alone, before any row is
//! written, so a job that asks for none of them pays nothing.

mod census;
mod checks;
mod counts;
mod describe;
mod rerun;
mod shown;
mod suggest;
mod summary;
mod top;

use std::sync::Arc;

use self::census::Census;
use self::rerun::Rerun;
use super::context::Context;
use super::pipeline::{Flow, Interrupt};
use super::plan::{Demand, Execution, Observations, Planner};
use crate::model::Result;
use crate::model::join::Join;
use crate::model::plan::{JoinedRelations, Plan};
use crate::model::report::{JoinReport, Report};

/// The counting for all of a plan's joins that need any.
pub struct Counting {
    joins: Vec<CountedJoin>,
}

struct CountedJoin {
    join: Arc<Join>,
    census: Census,
    /// Where more than the keys decides which rows match, and that is asked about.
    rerun: Option<Rerun>,
}

impl Counting {
    pub fn new(plan: &Plan, planner: &mut Planner) -> Result<Self> {
        let is_counted = |join: &Join| plan.report || join.expect.is_some() || join.min_match.is_some();
        let counted = plan.root.joins().into_iter().filter(|joined| is_counted(&joined.join));
        Ok(Self {
            joins: counted
                .map(|joined| CountedJoin::new(plan, joined, planner))
                .collect::<Result<_>>()?,
        })
    }

    /// One for each pass. The passes run one after another.
    pub fn demands(&self) -> impl Iterator<Item = Demand> {
        self.joins
            .iter()
            .flat_map(|join| std::iter::once(join.census.demand()).chain(join.rerun.as_ref().map(Rerun::demand)))
    }

    /// The bytes that it reads of datasets.
    pub fn stored_bytes(&self) -> u64 {
        self.joins
            .iter()
            .map(|join| join.census.stored_bytes() * if join.rerun.is_some() { 2 } else { 1 })
            .sum()
    }

    /// Checks every join's expectations, in order, and reports on those that it counted. It has all of `cx.memory`.
    pub fn run(&self, plan: &Plan, cx: Context) -> Result<Report> {
        let joins = self
            .joins
            .iter()
            .map(|join| join.run(plan, cx).map_err(Interrupt::into_error));
        Ok(Report {
            joins: joins.collect::<Result<_>>()?,
        })
    }
}

impl CountedJoin {
    fn new(plan: &Plan, joined: &JoinedRelations, planner: &mut Planner) -> Result<Self> {
        let join = &joined.join;
        let needs_rerun = !join.is_decided_by_keys() && (plan.report || join.min_match.is_some());
        Ok(Self {
            join: join.clone(),
            census: Census::new(plan, joined, planner)?,
            rerun: needs_rerun.then(|| Rerun::new(plan, joined, planner)).transpose()?,
        })
    }

    fn run(&self, plan: &Plan, cx: Context) -> Flow<JoinReport> {
        let join = &self.join;
        // What these passes see of the joins says nothing of how the job itself runs them.
        let observations = Observations::new(plan);
        let budget = self.census.demand().budget(cx.memory);
        let mut summary = self.census.run(Execution::new(cx, &budget, &observations))?;
        checks::expect(join, &summary)?;
        if let Some(rerun) = &self.rerun {
            let budget = rerun.demand().budget(cx.memory);
            rerun.correct(&mut summary, Execution::new(cx, &budget, &observations))?;
        }
        checks::min_match(join, &summary)?;
        Ok(describe::report(join, &summary)?)
    }
}
