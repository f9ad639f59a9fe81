//! A job's physical plan: its counting, its tree, and its delivery. It says what memory those need, and runs them.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::context::Context;
use super::layout::Layout;
use super::pipeline::{self, Flow, Interrupt};
use super::plan::{self, Demand, Execution, Node, Observations, Planner};
use super::report::Counting;
use super::result::{self, Delivered, Delivery, Targets};
use crate::formats::write::WriterResources;
use crate::memory::Need;
use crate::model::job::{JoinRun, Step};
use crate::model::join::Join;
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::report::Report;
use crate::model::side::Side;
use crate::model::spec::{EngineChoice, JoinKind, Strategy};
use crate::model::{Result, Warning, WarningCode};
use crate::stop::Stop;

/// A job starts with a little under half of the memory, so that two large ones run side by side, and a small one too.
const STARTING_PERCENT: usize = 43;

pub struct Outcome {
    pub delivered: Delivered,
    pub joins: Vec<JoinRun>,
    pub report: Option<Report>,
    pub warnings: Vec<Warning>,
    pub engine: EngineChoice,
    pub engine_reason: String,
}

pub struct PhysicalPlan<'a> {
    plan: &'a Plan,
    counting: Counting,
    tree: Node,
    /// The joins of `tree` see only those rows of their inputs that pass a later filter.
    is_prefiltered: bool,
    delivery: Delivery,
    writer: WriterResources,
}

impl<'a> PhysicalPlan<'a> {
    pub fn new(plan: &'a Plan, writer: WriterResources, stop: &Stop) -> Result<Self> {
        let delivery = Delivery::new(plan)?;
        let mut planner = Planner::new(&plan.inputs, stop).with_pushdown();
        let tree = planner.embedded(&plan.root, delivery.layout(), plan.keep_order)?;
        Ok(Self {
            plan,
            is_prefiltered: planner.has_pushed_down(),
            counting: Counting::new(plan, &mut planner)?,
            tree,
            delivery,
            writer,
        })
    }

    fn demand(&self, tree: &Node) -> Demand {
        Demand::new(&[tree], self.writer.thread_bytes(self.plan.output.format))
    }

    /// `largest_grant` is the most that any work gets.
    pub fn need(&self, largest_grant: usize) -> Need {
        let demands: Vec<_> = self.counting.demands().chain([self.demand(&self.tree)]).collect();
        let wanted = demands.iter().map(Demand::total).max().unwrap_or(0).min(largest_grant);
        let forces_broadcast = self
            .plan
            .root
            .joins()
            .iter()
            .any(|joined| joined.join.strategy == Strategy::Broadcast);
        if forces_broadcast || demands.iter().any(Demand::has_large_rows) {
            return Need::exactly(wanted);
        }
        Need {
            least: wanted.min(largest_grant / 100 * STARTING_PERCENT),
            wanted,
        }
    }

    /// The strategies with which the joins would start, given `memory`.
    pub fn planned_joins(&self, memory: usize) -> Vec<JoinRun> {
        plan::planned_joins(&self.tree, &self.demand(&self.tree).budget(memory))
    }

    pub fn may_keep(&self) -> bool {
        self.tree.may_keep()
    }

    pub fn steps(&self) -> Vec<Step> {
        plan::steps(&self.tree, &self.plan.inputs)
    }

    /// Those that are known before any row is read.
    pub fn warnings(&self) -> Vec<Warning> {
        [self.plan.warnings.clone(), plan::slow_joins(&self.tree)].concat()
    }

    /// Whether the report's counts say all that is wanted, so that no row has to be made.
    pub fn needs_only_counts(&self, targets: &Targets) -> bool {
        self.plan.report && self.plan.root.rows_after_joins(0).is_some() && targets.file.is_none() && !targets.save
    }

    pub fn count(&self, cx: Context) -> Result<Report> {
        cx.control.expect(self.counting.progress());
        self.counting.run(self.plan, cx)
    }

    /// Runs it in this process, with all of `cx.memory`.
    pub fn run(&self, cx: Context, targets: Targets) -> Result<Outcome> {
        let needs_only_counts = self.needs_only_counts(&targets);
        if !needs_only_counts {
            cx.control.expect(self.plan.input_bytes() + self.tree.search_progress());
        }
        let report = self.count(cx)?;
        let observations = Observations::new(self.plan);
        let counted_rows = report
            .joins
            .last()
            .and_then(|last| self.plan.root.rows_after_joins(last.output_rows));
        let delivered = match counted_rows {
            Some(rows) if needs_only_counts => {
                result::check_rows(self.plan, rows)?;
                Delivered {
                    rows,
                    ..Delivered::default()
                }
            }
            _ => {
                let budget = self.demand(&self.tree).budget(cx.memory);
                self.deliver(Execution::new(cx, &budget, &observations), &self.tree, targets)?
            }
        };
        let ran = self
            .plan
            .root
            .joins()
            .into_iter()
            .filter(|joined| joined.join.is_listed())
            .map(|joined| observations.of(&joined.join).run());
        let joins = ran
            .zip(self.planned_joins(cx.memory))
            .map(|(ran, planned)| ran.unwrap_or(planned))
            .collect();
        if self.is_prefiltered && !needs_only_counts {
            self.observe_without_filters(cx, &observations)
                .map_err(Interrupt::into_error)?;
        }
        Ok(self.outcome(delivered, joins, &observations, report))
    }

    /// A join that met no match may have had some among the rows that were dropped early. It runs again on all rows,
    /// up to its first match, so that `no_matches` does not depend on where a filter was applied.
    fn observe_without_filters(&self, cx: Context, observations: &Observations) -> Flow {
        for JoinedRelations { sides, join } in self.plan.root.joins() {
            if join.kind == JoinKind::Anti || !observations.of(join).ended_without_a_match() {
                continue;
            }
            let matches = Relation::Join(JoinedRelations {
                sides: sides.clone(),
                join: Arc::new(Join {
                    kind: JoinKind::Inner,
                    strategy: Strategy::Auto,
                    ..Join::clone(join)
                }),
            });
            let tree =
                Planner::new(&self.plan.inputs, cx.control.stop()).embedded(&matches, &Layout::default(), false)?;
            let budget = Demand::new(&[&tree], 0).budget(cx.memory);
            let own = Observations::new(self.plan);
            let execution = Execution::new(cx, &budget, &own);
            let rows = execution.producer(&tree);
            let at_first_row = |()| Ok(ControlFlow::Break(()));
            _ = pipeline::run_while(execution.context(tree.id()), &rows, |_, push| push(()), at_first_row)?;
            observations.of(join).add(own.of(join));
        }
        Ok(())
    }

    fn deliver(&self, execution: Execution, tree: &Node, targets: Targets) -> Result<Delivered> {
        let cx = execution.context(tree.id());
        let writer = WriterResources {
            threads: cx.threads,
            ..self.writer.clone()
        };
        self.delivery
            .run(cx, self.plan, &execution.producer(tree), targets, writer)
    }

    pub fn outcome(
        &self,
        delivered: Delivered,
        joins: Vec<JoinRun>,
        observations: &Observations,
        report: Report,
    ) -> Outcome {
        let report = self.plan.report.then_some(report);
        let mut warnings = self.warnings();
        warnings.extend(no_matches(self.plan, observations, report.as_ref()));
        warnings.extend(rows_multiplied(self.plan, delivered.rows));
        Outcome {
            delivered,
            joins,
            report,
            warnings,
            engine: EngineChoice::Embedded,
            engine_reason: "the server has no cluster".into(),
        }
    }
}

#[cfg(feature = "cluster")]
impl PhysicalPlan<'_> {
    /// The tree that takes the place of its own on the cluster.
    pub fn cluster_tree(plan: &Plan, stop: &Stop) -> Result<Node> {
        Planner::new(&plan.inputs, stop).on_cluster(&plan.root, Delivery::new(plan)?.layout(), plan.keep_order)
    }

    /// Runs the service's part of such a tree.
    pub fn deliver_from(
        &self,
        cx: Context,
        tree: &Node,
        site: &dyn super::plan::Site,
        observations: &Observations,
        targets: Targets,
    ) -> Result<Delivered> {
        let budget = self.demand(tree).budget(cx.memory);
        self.deliver(Execution::new(cx, &budget, observations).at(site), tree, targets)
    }
}

fn no_matches(plan: &Plan, observations: &Observations, report: Option<&Report>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut reports = report.into_iter().flat_map(|report| &report.joins);
    for JoinedRelations { join, .. } in plan.root.joins() {
        let is_fruitless = match join.is_listed().then(|| reports.next()).flatten() {
            Some(counted) => counted.left.rows > 0 && counted.right.rows > 0 && counted.left.matched_rows == 0,
            None => observations.of(join).saw_rows_but_no_match(),
        };
        if is_fruitless && join.kind != JoinKind::Anti {
            warnings.push(WarningCode::NoMatches.because(format!(
                "No row of {} matched. Check the keys and the condition: \"report\": true shows the unmatched keys, \
                 and what normalize would gain.",
                join.names[Side::Right]
            )));
        }
    }
    warnings
}

fn rows_multiplied(plan: &Plan, rows: u64) -> Option<Warning> {
    let input_rows: u64 = plan.inputs.iter().map(|input| input.table.rows()).sum();
    (rows > input_rows.max(1) && !plan.root.multiplies_on_purpose()).then(|| {
        WarningCode::RowsMultiplied.because(format!(
            "The result has {rows} rows, and its inputs {input_rows} together, so keys repeat on both sides. \
             \"report\": true names them, and \"multiple\" or \"expect\" guards against them."
        ))
    })
}
