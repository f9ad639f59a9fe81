//! A job's physical plan: its counting, its tree, and its sink. It says what memory those need, and runs them.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::exec::context::Context;
use super::exec::layout::Layout;
use super::exec::pipeline::{self, Flow, Interrupt, Producer};
use super::plan::{self, Execution, MemoryEstimate, Node, Observations, Placement, Planner, Profile, Sources};
use super::report::Counting;
use super::result::{self, Sink, SinkOutput, Targets};
use super::warnings::of_run;
use crate::formats::batch::Batch;
use crate::formats::write::WriterResources;
use crate::model::job::{JoinRun, Step};
use crate::model::join::{Join, JoinType};
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::report::Report;
use crate::model::spec::{EngineChoice, Strategy};
use crate::model::{Result, Warning};
use crate::runtime::memory::Need;
use crate::runtime::stop::Stop;

/// A job starts with a little under half of the memory, so that two large ones run side by side, and a small one too.
const STARTING_PERCENT: usize = 43;

pub struct Outcome {
    pub delivered: SinkOutput,
    pub joins: Vec<JoinRun>,
    /// It is empty unless a [profiled](PhysicalPlan::profiled) tree ran in this process.
    pub steps: Vec<Step>,
    pub report: Option<Report>,
    pub warnings: Vec<Warning>,
    pub have_all_joins_matched: bool,
    pub engine: EngineChoice,
    pub engine_reason: String,
}

pub struct PhysicalPlan<'a> {
    plan: &'a Plan,
    counting: Counting,
    tree: Node,
    sources: Sources,
    profile: Option<Profile>,
    /// The joins of `tree` may see other rows than those that the report counts.
    is_optimized: bool,
    /// The pointers of the written joins for which `tree` has others.
    reordered: Vec<String>,
    /// Of the joins as they were written.
    slow_joins: Vec<Warning>,
    sink: Sink,
    writer: WriterResources,
}

/// No other relation can be a slow join, so a job that has none need not be planned as written too.
fn may_try_all_pairs(relation: &Relation) -> bool {
    let Relation::Join(JoinedRelations { join, .. }) = relation else {
        return false;
    };
    join.is_multi_rule() || (join.key().parts.is_empty() && join.condition().is_some())
}

impl<'a> PhysicalPlan<'a> {
    /// `root` gives the rows of the plan's own, which the report counts.
    pub fn new(
        plan: &'a Plan,
        root: &Arc<Relation>,
        filters_scans: bool,
        writer: WriterResources,
        stop: &Stop,
    ) -> Result<Self> {
        Self::planned_by(Planner::new(&plan.inputs, stop), plan, root, filters_scans, writer)
    }

    fn planned_by(
        mut planner: Planner,
        plan: &'a Plan,
        root: &Arc<Relation>,
        filters_scans: bool,
        writer: WriterResources,
    ) -> Result<Self> {
        let sink = Sink::new(plan)?;
        let tree = if filters_scans {
            planner.with_scan_filters(root, sink.layout(), plan.keep_order)?
        } else {
            planner.tree(root, sink.layout(), plan.keep_order)?
        };
        let reordered = root.joins().into_iter().filter(|joined| joined.join.is_reordered());
        let reordered = Vec::from_iter(reordered.map(|joined| joined.join.pointer.clone()));
        let slow_joins = if Arc::ptr_eq(root, &plan.root) {
            plan::slow_joins(&tree)
        } else if plan.root.all().into_iter().any(may_try_all_pairs) {
            plan::slow_joins(&planner.tree(&plan.root, &Layout::default(), false)?)
        } else {
            Vec::new()
        };
        Ok(Self {
            plan,
            is_optimized: !Arc::ptr_eq(root, &plan.root) || tree.has_runtime_filters(),
            reordered,
            slow_joins,
            sources: planner.take_sources(),
            profile: None,
            counting: Counting::new(plan, &mut planner)?,
            tree,
            sink,
            writer,
        })
    }

    /// Its run measures each step.
    pub fn profiled(self) -> Self {
        Self {
            profile: Some(Profile::new(&self.tree)),
            ..self
        }
    }

    fn memory_estimate(&self) -> MemoryEstimate {
        MemoryEstimate::new(&self.tree, self.writer.thread_bytes(self.plan.output.format))
    }

    /// `largest_grant` is the most that any work gets.
    pub fn need(&self, largest_grant: usize) -> Need {
        let memory_estimates: Vec<_> = self
            .counting
            .memory_estimates()
            .chain([self.memory_estimate()])
            .collect();
        let wanted = memory_estimates
            .iter()
            .map(MemoryEstimate::total)
            .max()
            .unwrap_or(0)
            .min(largest_grant);
        let forces_broadcast = self
            .plan
            .root
            .joins()
            .iter()
            .any(|joined| joined.join.strategy == Strategy::Broadcast);
        // The size of a file that is scanned in place is a guess, and a forced broadcast fails if that is too low.
        let mut tables = self.plan.inputs.iter().map(|input| &input.table);
        if forces_broadcast && tables.any(|table| table.morsel_bytes().is_some()) {
            return Need::exactly(largest_grant);
        }
        if forces_broadcast || memory_estimates.iter().any(MemoryEstimate::has_large_rows) {
            return Need::exactly(wanted);
        }
        Need {
            least: wanted.min(largest_grant / 100 * STARTING_PERCENT),
            wanted,
        }
    }

    /// The strategies with which the job's own joins would start, given `memory`, in their written order.
    pub fn planned_joins(&self, memory: usize) -> Vec<JoinRun> {
        let mut planned = plan::planned_joins(&self.tree, &self.memory_estimate().budget(memory));
        let joins = self.plan.root.joins();
        let listed = joins.iter().filter(|joined| joined.join.is_listed());
        listed
            .filter_map(|joined| planned.remove(&joined.join.pointer))
            .collect()
    }

    pub fn may_cache(&self) -> bool {
        self.tree.may_cache()
    }

    pub fn steps(&self) -> Vec<Step> {
        plan::steps(&self.tree, &self.sources, &self.plan.inputs, self.profile.as_ref())
    }

    /// Those that are known before any row is read.
    pub fn warnings(&self) -> Vec<Warning> {
        [self.plan.warnings.clone(), self.slow_joins.clone()].concat()
    }

    /// Whether the report's counts say all that is wanted, so that no row has to be made.
    pub fn needs_only_counts(&self, targets: &Targets) -> bool {
        self.plan.report && self.plan.root.rows_after_joins(0).is_some() && targets.file.is_none() && !targets.save
    }

    pub fn count(&self, cx: Context, placement: Option<&dyn Placement>) -> Result<Report> {
        cx.control.expect(self.counting.progress());
        self.counting.run(self.plan, cx, placement)
    }

    /// For a job that [needs only counts](Self::needs_only_counts).
    pub fn counted(&self, report: &Report) -> Result<SinkOutput> {
        let joined_rows = report.joins.last().map_or(0, |last| last.output_rows);
        let rows = self.plan.root.rows_after_joins(joined_rows).unwrap_or(0);
        result::check_rows(self.plan, rows)?;
        Ok(SinkOutput {
            rows,
            ..SinkOutput::default()
        })
    }

    /// Runs it in this process, with all of `cx.memory`.
    pub fn run(&self, cx: Context, targets: Targets) -> Result<Outcome> {
        let needs_only_counts = self.needs_only_counts(&targets);
        let observations = Observations::new(self.plan);
        let joins = self.plan.root.joins();
        if !needs_only_counts {
            cx.control.expect(self.plan.input_bytes() + self.tree.search_progress());
            let multiplying = joins.iter().filter(|joined| joined.join.may_multiply());
            let fanouts = multiplying.map(|joined| observations.of(&joined.join).fanout.clone());
            cx.control.follow(fanouts.collect());
        }
        let report = self.count(cx, None)?;
        let listed = || joins.iter().filter(|joined| joined.join.is_listed());
        if self.plan.report && !self.is_optimized {
            for (joined, counted) in listed().zip(&report.joins) {
                let extra_pairs = counted
                    .output_rows
                    .saturating_sub(counted.left.rows + counted.right.rows);
                observations.of(&joined.join).fanout.expect_extra_pairs(extra_pairs);
            }
        }
        let delivered = if needs_only_counts {
            self.counted(&report)?
        } else {
            self.deliver(cx, None, &observations, targets)?
        };
        let joins = listed()
            .map(|joined| observations.of(&joined.join).run())
            .zip(self.planned_joins(cx.memory))
            .map(|(ran, planned)| ran.unwrap_or(planned))
            .collect();
        let observations = if self.is_optimized && !needs_only_counts {
            self.observe_without_filters(cx, observations)
                .map_err(Interrupt::into_error)?
        } else {
            observations
        };
        let mut outcome = self.outcome(delivered, joins, &observations, report);
        if self.profile.is_some() && !needs_only_counts {
            outcome.steps = self.steps();
        }
        Ok(outcome)
    }

    /// A join that met no match may have had some among the rows that were dropped early, and a reordered one says
    /// nothing of the written one. So once any ended without a match, these run again as written, on all rows, up to
    /// their first match. Then `no_matches` does not depend on the optimizer.
    fn observe_without_filters(&self, cx: Context, ran: Observations) -> Flow<Observations> {
        let (joins, unread) = (self.plan.root.joins(), self.plan.root.unread_joins());
        let may_warn = |join: &Join| {
            let is_unread = unread.iter().any(|joined| joined.join.pointer == join.pointer);
            // A limit may have been reached before the part of a union that has it.
            let has_run = ran.of(join).run().is_some() || join.is_multi_rule();
            join.should_match() && !self.plan.reports_on(join) && !is_unread && has_run
        };
        let is_fruitless = |join: &Join| may_warn(join) && ran.of(join).ended_without_a_match();
        // A join that may warn can have been reordered with one that does not, such as a subquery's.
        let raises_doubt = |join: &Join| {
            is_fruitless(join) || self.reordered.contains(&join.pointer) && ran.of(join).ended_without_a_match()
        };
        if !joins.iter().any(|joined| raises_doubt(&joined.join)) {
            return Ok(ran);
        }
        let is_in_doubt =
            |join: &Join| is_fruitless(join) || (may_warn(join) && self.reordered.contains(&join.pointer));
        let is_settled = |seen: &Observations, join: &Join| {
            let seen = seen.of(join);
            seen.has_match() || seen.run().is_some() && seen.ended_without_a_match() && is_in_doubt(join)
        };
        let fresh = Observations::new(self.plan);
        let mut settled = HashSet::new();
        // The last comes first, since its run also shows of those that feed it whether they match.
        for joined in joins.iter().rev() {
            let join = &joined.join;
            if !is_in_doubt(join) {
                fresh.of(join).add(ran.of(join));
            } else if !settled.contains(&join.pointer) {
                let seen = self.run_to_first_match(cx, joined)?;
                for other in joins.iter().map(|other| &other.join) {
                    if Arc::ptr_eq(other, join) || is_settled(&seen, other) {
                        settled.insert(&other.pointer);
                        fresh.of(other).add(seen.of(other));
                    }
                }
            }
        }
        Ok(fresh)
    }

    fn run_to_first_match(&self, cx: Context, JoinedRelations { sides, join }: &JoinedRelations) -> Flow<Observations> {
        let matches = Relation::Join(JoinedRelations {
            sides: sides.clone(),
            join: Arc::new(Join {
                kind: JoinType::Inner,
                strategy: Strategy::Auto,
                ..Join::clone(join)
            }),
        });
        let tree = Planner::new(&self.plan.inputs, cx.control.stop()).embedded(&matches, &Layout::default(), false)?;
        let budget = MemoryEstimate::new(&tree, 0).budget(cx.memory);
        let observations = Observations::new(self.plan);
        {
            let execution = Execution::new(cx, &budget, &observations);
            let rows = execution.producer(&tree);
            let at_first_row = |()| Ok(ControlFlow::Break(()));
            _ = pipeline::run_while(execution.context(tree.id()), &rows, |_, push| push(()), at_first_row)?;
        }
        Ok(observations)
    }

    /// Runs this process's part of the tree.
    pub fn deliver(
        &self,
        cx: Context,
        placement: Option<&dyn Placement>,
        observations: &Observations,
        targets: Targets,
    ) -> Result<SinkOutput> {
        let budget = self.memory_estimate().budget(cx.memory);
        let execution = Execution::new(cx, &budget, observations)
            .at(placement)
            .profiled(self.profile.as_ref());
        let rows = execution.producer(&self.tree);
        self.deliver_rows(execution.context(self.tree.id()), &rows, targets)
    }

    /// Gives `take` the result's batches, and neither counts nor warns.
    pub fn for_each_batch(&self, cx: Context, mut take: impl FnMut(Batch) + Send) -> Result<()> {
        let budget = self.memory_estimate().budget(cx.memory);
        let observations = Observations::new(self.plan);
        let execution = Execution::new(cx, &budget, &observations);
        let rows = execution.producer(&self.tree);
        let sink = |batch: Batch| {
            take(batch);
            Ok(())
        };
        pipeline::run(
            execution.context(self.tree.id()),
            &rows,
            |batch, push| push(batch),
            sink,
        )
        .map_err(Interrupt::into_error)
    }

    /// `rows` are some of the tree's.
    pub fn deliver_rows(&self, cx: Context, rows: Producer, targets: Targets) -> Result<SinkOutput> {
        let writer = WriterResources {
            threads: cx.threads,
            ..self.writer.clone()
        };
        self.sink.run(cx, self.plan, rows, targets, writer)
    }

    pub fn outcome(
        &self,
        delivered: SinkOutput,
        joins: Vec<JoinRun>,
        observations: &Observations,
        report: Report,
    ) -> Outcome {
        let report = self.plan.report.then_some(report);
        let mut warnings = self.warnings();
        warnings.extend(of_run(self.plan, observations, report.as_ref(), delivered.rows));
        Outcome {
            delivered,
            joins,
            steps: Vec::new(),
            report,
            warnings,
            have_all_joins_matched: observations.have_all_matched(self.plan),
            engine: EngineChoice::Embedded,
            engine_reason: "the server has no cluster".into(),
        }
    }
}

#[cfg(feature = "cluster")]
impl<'a> PhysicalPlan<'a> {
    /// Every process of one build makes the same of the same job.
    pub fn for_cluster(plan: &'a Plan, size: plan::TaskSize, writer: WriterResources, stop: &Stop) -> Result<Self> {
        Self::planned_by(
            Planner::new(&plan.inputs, stop).for_cluster(size),
            plan,
            &plan.root,
            false,
            writer,
        )
    }

    pub fn plan(&self) -> &Plan {
        self.plan
    }

    pub fn writer(&self) -> WriterResources {
        self.writer.clone()
    }

    pub fn tree(&self) -> &Node {
        &self.tree
    }

    /// The node with this id, in its tree or in one that counts.
    pub fn node(&self, id: usize) -> Option<&Node> {
        let trees = self.counting.trees().chain([&self.tree]);
        trees.flat_map(Node::all_nodes).find(|node| node.id() == id)
    }
}
