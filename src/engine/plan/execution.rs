//! Runs a tree of nodes.

use std::collections::BTreeMap;
use std::iter::successors;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::node::{Node, Operator, TASK_SHIFT};
use super::profile::Profile;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Consumer, Flow, Pipeline, Producer, Push};
use crate::engine::exec::spill::Spill;
use crate::engine::exec::subplan::{Subplan, WorkTables};
use crate::engine::join::{Matches, Materialized, MultiRuleJoin, Observed, Piece};
use crate::engine::operators::{self, SharedRows};
use crate::formats::batch::Batch;
use crate::model::Error;
use crate::model::join::{Join, JoinType};
use crate::model::plan::Plan;
use crate::model::report::FuzzyReport;
use crate::model::side::Sides;

/// What each of a plan's joins met, by its place in the job.
#[derive(Default, Serialize, Deserialize)]
pub struct Observations(BTreeMap<String, Observed>);

impl Observations {
    pub fn new(plan: &Plan) -> Self {
        Self(
            plan.root
                .joins()
                .iter()
                .map(|joined| (joined.join.pointer.clone(), Observed::default()))
                .collect(),
        )
    }

    pub fn of(&self, join: &Join) -> &Observed {
        &self.0[&join.pointer]
    }

    /// An anti join notes no match, and is left out.
    pub fn have_all_matched(&self, plan: &Plan) -> bool {
        let has_matched = |join: &Join| join.kind == JoinType::Anti || self.of(join).has_match();
        plan.root.joins().iter().all(|joined| has_matched(&joined.join))
    }

    #[cfg(feature = "cluster")]
    pub fn add(&self, other: &Self) {
        self.0
            .values()
            .zip(other.0.values())
            .for_each(|(own, other)| own.add(other));
    }
}

/// A process's place in a cluster.
pub trait Placement: Sync {
    /// Which of its stage's tasks this is.
    fn task(&self) -> usize;

    /// Hands on the rows that have come for it through an exchange, in order. It adds what the tasks
    /// before it saw to `observations`.
    fn receive(&self, exchange: &Node, cx: Context, observations: &Observations, consumer: Consumer) -> Flow;
}

#[derive(Clone, Copy)]
pub struct Execution<'a> {
    cx: Context<'a>,
    budget: &'a Budget,
    observations: &'a Observations,
    placement: Option<&'a dyn Placement>,
    profile: Option<&'a Profile>,
    /// Set in a subplan, whose memory is that of `cx`, and no share of the budget.
    subplan: Option<SubplanRun<'a>>,
    /// That of the nearest `With` above.
    with: Option<&'a WithRun<'a>>,
    /// The position of the row with which its scans start.
    first_row: u64,
}

struct WithRun<'a> {
    id: usize,
    rows: SharedRows<'a>,
    outer: Option<&'a WithRun<'a>>,
}

#[derive(Clone, Copy)]
struct SubplanRun<'a> {
    tables: WorkTables<'a>,
    /// Where its join notes what it meets.
    observed: &'a Observed,
}

fn misplaced() -> Error {
    Error::internal("a node is not where its operator can run")
}

impl<'a> Execution<'a> {
    /// It uses the budget's threads, but no more than those of `cx`.
    pub fn new(cx: Context<'a>, budget: &'a Budget, observations: &'a Observations) -> Self {
        Self {
            cx: Context {
                threads: cx.threads.min(budget.threads()),
                ..cx
            },
            budget,
            observations,
            placement: None,
            profile: None,
            subplan: None,
            with: None,
            first_row: 0,
        }
    }

    pub fn at(self, placement: Option<&'a dyn Placement>) -> Self {
        Self { placement, ..self }
    }

    pub fn profiled(self, profile: Option<&'a Profile>) -> Self {
        Self { profile, ..self }
    }

    /// For whatever has this id in the budget.
    pub fn context(&self, id: usize) -> Context<'a> {
        Context {
            memory: self.budget.share(id),
            ..self.cx
        }
    }

    pub fn producer(self, node: &'a Node) -> impl Fn(Consumer) -> Flow + Sync {
        move |consumer| {
            if !cfg!(debug_assertions) {
                return self.run_measured(node, consumer);
            }
            let check = |batch: Batch, push: Push| {
                assert!(
                    node.layout.describes(&batch),
                    "a batch is not as {:?} says",
                    node.layout
                );
                push(batch)
            };
            self.run_measured(node, &mut |pipeline| consumer(pipeline.then(&check)))
        }
    }

    /// The values that a tree gives whose last operator is a `Summarize`.
    pub fn summaries<T: DeserializeOwned + Send>(self, tree: &'a Node) -> Flow<Vec<T>> {
        operators::summaries(self.context(tree.id), &self.producer(tree))
    }

    fn task(&self) -> usize {
        self.placement.map_or(0, Placement::task)
    }

    fn run_measured(self, node: &'a Node, consumer: Consumer) -> Flow {
        match self.profile.and_then(|profile| profile.of(node)) {
            Some(meter) => meter.run(self.cx.threads, &|consumer| self.run(node, consumer), consumer),
            None => self.run(node, consumer),
        }
    }

    fn run(self, node: &'a Node, consumer: Consumer) -> Flow {
        let cx = match (self.subplan, &node.operator) {
            (None, _) => self.context(node.id),
            // Each side of the subplan's join may have a sort.
            (Some(_), Operator::Sort(_)) => Context {
                memory: self.cx.memory / 2,
                ..self.cx
            },
            (Some(_), _) => self.cx,
        };
        let producers: Vec<_> = node.inputs.iter().map(|input| self.producer(input)).collect();
        let input = |position: usize| &producers[position] as Producer;
        let all_inputs = || Vec::from_iter((0..producers.len()).map(input));
        let sides = || Sides {
            left: input(0),
            right: input(1),
        };
        let right_from =
            |first_row: u64, consumer: Consumer| Self { first_row, ..self }.producer(&node.inputs[1])(consumer);
        match &node.operator {
            Operator::Scan(scan, _) => match node.tasks {
                Some(tasks) => scan.run_share(cx, self.task(), tasks, consumer),
                None => scan.run_from(cx, self.first_row, consumer),
            },
            Operator::SingleRow => consumer(Pipeline::of_batches(vec![Batch::new(Vec::new(), 1)])),
            Operator::Union(union) => union.run(cx, &all_inputs(), consumer),
            Operator::With(id) => {
                operators::with_shared(cx, input(0), |rows| self.run_with(*id, rows, &node.inputs[1], consumer))
            }
            Operator::Shared => input(0)(consumer),
            Operator::SharedScan { id, positions } => {
                let found = successors(self.with, |with| with.outer).find(|with| with.id == *id);
                (found.ok_or_else(misplaced)?.rows)(positions, consumer)
            }
            Operator::Filter(filter) => filter.run(input(0), consumer),
            Operator::Project(project) => project.run(input(0), consumer),
            Operator::Join(join) => match self.subplan {
                None => join.run(cx, sides(), &right_from, self.observations.of(join.join()), consumer),
                Some(run) => join
                    .for_rows(run.tables.counts)
                    .run(cx, sides(), &right_from, run.observed, consumer),
            },
            Operator::MultiRule(multi_rule) => self.run_multi_rule(node, multi_rule, consumer),
            Operator::Materialize(_) | Operator::RulePass(_) | Operator::FuzzyPass(_) => Err(misplaced().into()),
            Operator::WorkTable(side) => {
                let rows = self.subplan.ok_or_else(misplaced)?.tables.rows[*side];
                rows(consumer)
            }
            Operator::Relabel(relabel) => relabel.run(input(0), consumer),
            Operator::Unnest(unnest) => unnest.run(cx, input(0), consumer),
            Operator::Group(group) => group.run(cx, input(0), consumer),
            Operator::AtMost { count, pointer } => operators::at_most(input(0), *count, pointer, consumer),
            Operator::RowNumbers => operators::number(cx, input(0), 1, consumer),
            Operator::Distinct(distinct) => distinct.run(cx, input(0), consumer),
            Operator::DistinctOn(distinct) => distinct.run(cx, input(0), consumer),
            Operator::Sort(sort) => sort.run(cx, input(0), consumer),
            Operator::Window(window) => window.run(cx, input(0), consumer),
            Operator::Limit(count) => operators::limit(cx, input(0), *count, consumer),
            Operator::Offset(count) => operators::offset(cx, input(0), *count, consumer),
            Operator::Number { first_task } => operators::number(
                cx,
                input(0),
                ((first_task + self.task()) as i64) << TASK_SHIFT,
                consumer,
            ),
            Operator::Summarize(summarize) => summarize.run(cx, &all_inputs(), consumer),
            Operator::Exchange(_) => self
                .placement
                .ok_or_else(|| Error::internal("rows cannot be exchanged here"))?
                .receive(node, cx, self.observations, consumer),
        }
    }

    fn run_with(self, id: usize, rows: SharedRows, body: &Node, consumer: Consumer) -> Flow {
        let outer = self.with;
        let with = WithRun { id, rows, outer };
        let execution = Execution {
            with: Some(&with),
            ..self
        };
        execution.producer(body)(consumer)
    }

    fn run_subplan(self, root: &Node, cx: Context, run: SubplanRun, consumer: Consumer) -> Flow {
        let execution = Execution {
            cx,
            subplan: Some(run),
            ..self
        };
        execution.producer(root)(consumer)
    }

    fn run_multi_rule(self, node: &'a Node, multi_rule: &MultiRuleJoin, consumer: Consumer) -> Flow {
        let (last_join, passes) = node.subplans.split_last().ok_or_else(misplaced)?;
        let observed = self.observations.of(&multi_rule.join);
        let cx = Context {
            memory: MultiRuleJoin::share_of(self.budget.share(node.id)),
            ..self.cx
        };
        let spill = Spill::new(cx, cx.memory);
        let materialize_left = || self.materialize(node.sides().left, cx, &spill);
        let materialize_right = || self.materialize(node.sides().right, cx, &spill);
        let sides = Sides {
            left: Materialized::new(&spill, &materialize_left),
            right: Materialized::new(&spill, &materialize_right),
        };
        let mut matches = multi_rule.start(cx, &spill, &sides)?;
        let mut reports = Vec::new();
        for (position, pass) in passes.iter().enumerate() {
            // The job's answer names the strategy of the join's own rule.
            let of_later_rule = Observed::default();
            let of_rule = if position == 0 { observed } else { &of_later_rule };
            reports.extend(self.run_pass(pass, cx, &sides, &mut matches, of_rule)?);
            observed.add(&of_later_rule);
        }
        multi_rule.finish(&sides, matches, reports, observed, |tables| {
            let observed = &Observed::default();
            // No sort runs beside the last join, so it has that share too.
            let cx = Context {
                memory: 2 * cx.memory,
                ..cx
            };
            self.run_subplan(last_join, cx, SubplanRun { tables, observed }, consumer)
        })
    }

    fn materialize(self, node: &'a Node, cx: Context, spill: &Spill) -> Flow<Vec<Piece>> {
        let Operator::Materialize(materialize) = &node.operator else {
            return Err(misplaced().into());
        };
        materialize.run(cx, spill, &self.producer(&node.inputs[0]))
    }

    /// Returns the report of a fuzzy rule that explains its scores.
    fn run_pass(
        self,
        node: &Node,
        cx: Context,
        sides: &Sides<Materialized>,
        matches: &mut Matches,
        observed: &Observed,
    ) -> Flow<Option<FuzzyReport>> {
        let subplan: Subplan =
            &|cx, tables, consumer| self.run_subplan(&node.subplans[0], cx, SubplanRun { tables, observed }, consumer);
        matches.start_rule()?;
        match &node.operator {
            Operator::RulePass(pass) => pass.run(cx, sides, subplan, matches).map(|()| None),
            Operator::FuzzyPass(pass) => pass.run(cx, sides, subplan, matches, observed),
            _ => Err(misplaced().into()),
        }
    }
}
