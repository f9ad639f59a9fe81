//! The match report, `expect` and `min_match`. They come from a pass over the keys alone, before any row is
//! written, so a job that asks for none of them pays nothing.

mod changes;
mod checks;
mod counts;
mod describe;
mod key_counts;
mod nearest;
mod rerun;
mod suggest;
mod summary;

use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::changes::ChangeCount;
use self::key_counts::KeyCounter;
use self::nearest::Nearest;
use self::rerun::Rerun;
use self::summary::Summary;
use super::exec::context::Context;
use super::exec::pipeline::{Flow, Interrupt};
use super::plan::{Execution, MemoryEstimate, Node, Observations, Placement, Planner};
use crate::model::Result;
use crate::model::join::Join;
use crate::model::plan::{JoinedRelations, Plan};
use crate::model::report::{JoinReport, Report, RuleReport};

/// The counting for all of a plan's joins that need any.
pub struct Counting {
    joins: Vec<CountedJoin>,
}

struct CountedJoin {
    join: Arc<Join>,
    counter: Node,
    /// Where more than the keys decides which rows match, and that is asked about.
    rerun: Option<Node>,
    changes: Option<ChangeCount>,
    nearest: Option<Nearest>,
}

impl Counting {
    pub fn new(plan: &Plan, planner: &mut Planner) -> Result<Self> {
        let is_counted = |join: &Join| plan.reports_on(join) || join.expect.is_some() || join.min_match.is_some();
        let counted = plan.root.joins().into_iter().filter(|joined| is_counted(&joined.join));
        Ok(Self {
            joins: counted
                .map(|joined| CountedJoin::new(plan, joined, planner))
                .collect::<Result<_>>()?,
        })
    }

    /// The trees that count. They run one after another.
    pub fn trees(&self) -> impl Iterator<Item = &Node> {
        self.joins.iter().flat_map(|join| {
            let changes = join.changes.as_ref().map(ChangeCount::tree);
            [&join.counter].into_iter().chain(&join.rerun).chain(changes)
        })
    }

    /// One for each pass.
    pub fn memory_estimates(&self) -> impl Iterator<Item = MemoryEstimate> {
        let nearest = self
            .joins
            .iter()
            .flat_map(|join| &join.nearest)
            .map(Nearest::memory_estimate);
        self.trees().map(|tree| MemoryEstimate::new(tree, 0)).chain(nearest)
    }

    /// What it adds to a job's progress: mostly the bytes that it reads of datasets.
    pub fn progress(&self) -> u64 {
        self.trees().map(Node::progress).sum()
    }

    /// Checks every join's expectations, in order, and reports on those that it counted. It has all of `cx.memory`.
    pub fn run(&self, plan: &Plan, cx: Context, placement: Option<&dyn Placement>) -> Result<Report> {
        let mut joins = Vec::new();
        for counted in &self.joins {
            let report = counted.run(plan, cx, placement).map_err(Interrupt::into_error)?;
            joins.extend(counted.join.is_listed().then_some(report));
        }
        Ok(Report { joins })
    }
}

impl CountedJoin {
    fn new(plan: &Plan, joined: &JoinedRelations, planner: &mut Planner) -> Result<Self> {
        let join = &joined.join;
        let needs_rerun = !join.is_decided_by_keys() && (plan.reports_on(join) || join.min_match.is_some());
        Ok(Self {
            join: join.clone(),
            changes: ChangeCount::new(plan, joined, planner)?,
            nearest: Nearest::new(plan, joined, planner)?,
            counter: KeyCounter::tree(plan, joined, planner)?,
            rerun: needs_rerun.then(|| Rerun::tree(plan, joined, planner)).transpose()?,
        })
    }

    fn run(&self, plan: &Plan, cx: Context, placement: Option<&dyn Placement>) -> Flow<JoinReport> {
        let join = &self.join;
        // What these passes see of the joins says nothing of how the job itself runs them.
        let observations = Observations::new(plan);
        let pass = Pass {
            cx,
            placement,
            observations: &observations,
        };
        let mut summary = Summary::default();
        pass.run(&self.counter)?
            .into_iter()
            .for_each(|part| summary.merge(part));
        checks::expect(join, &summary)?;
        if let Some(tree) = &self.rerun {
            rerun::correct(&mut summary, join, &pass.run(tree)?);
        }
        checks::min_match(join, &summary)?;
        let mut report = describe::report(join, &summary)?;
        if join.numbers_rules() {
            let rows = observations.of(join).rows_by_rule().into_iter();
            report.rules = Some(rows.map(|matched_rows| RuleReport { matched_rows }).collect());
        }
        report.fuzzy = observations.of(join).fuzzy();
        if let Some(nearest) = &self.nearest {
            let budget = nearest.memory_estimate().budget(cx.memory);
            let unmatched = summary.sides.left.unmatched.items().map(Vec::as_slice);
            report.nearest = Some(nearest.run(Execution::new(cx, &budget, &observations), unmatched)?);
        }
        if let Some(changes) = &self.changes {
            report.changes = Some(changes.report(&pass.run(changes.tree())?));
        }
        Ok(report)
    }
}

/// Where the trees of one join run.
struct Pass<'a> {
    cx: Context<'a>,
    placement: Option<&'a dyn Placement>,
    observations: &'a Observations,
}

impl Pass<'_> {
    fn run<T: DeserializeOwned + Send>(&self, tree: &Node) -> Flow<Vec<T>> {
        let budget = MemoryEstimate::new(tree, 0).budget(self.cx.memory);
        let execution = Execution::new(self.cx, &budget, self.observations).at(self.placement);
        execution.summaries(tree)
    }
}
