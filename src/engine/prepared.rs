//! A lookup that is bound once and run many times, each time with other `rows` or other keys.
//!
//! A plan of cheap steps keeps its physical form too, and may run *bounded*: it reads only supplied rows and cached
//! indexes, waits for nothing, and gives up once its joins have made [`BOUNDED_PAIR_BYTES`]. That takes well under a
//! millisecond, so any thread may do it.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::exec::context::{Context, Control};
use super::join::is_lookup;
use super::optimizer::{self, key_lookup};
use super::plan::{Budget, Execution, MemoryEstimate, Node, Observations, Planner};
use super::result::{Sink, Targets};
use super::{Engine, warnings};
use crate::expression::Compiled;
use crate::formats::lines;
use crate::formats::write::WriterResources;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::Literal;
use crate::model::plan::{Input, JoinedRelations, Plan, Relation};
use crate::model::{Result, Warning};
use crate::runtime::stop::Stop;

/// That is 512 pairs of narrow rows.
const BOUNDED_PAIR_BYTES: usize = 128 << 10;
/// Of all expressions of a bounded plan together.
const MAX_BOUNDED_NODES: usize = 256;
/// What an index takes for a row, beside the row.
const INDEX_BYTES_PER_ROW: u64 = 64;

pub struct PreparedPlan {
    pub plan: Plan,
    /// Its runs leave out any `no_matches` of the joins that were written before the filter by its keys.
    pub hides_warnings: bool,
    bounded: Option<BoundedPlan>,
}

struct BoundedPlan {
    tree: Node,
    sink: Sink,
    budget: Budget,
    writer: WriterResources,
    is_optimized: bool,
}

/// The blocks of lines that one run reads, each in the place of a file that was there when the plan was bound.
#[derive(Clone, Default)]
pub struct Supplied(Vec<(Uuid, Bytes)>);

impl Supplied {
    /// They have the columns, the count of rows and the nulls of that file.
    pub fn add_rows(&mut self, file: Uuid, lines: Bytes) {
        self.0.push((file, lines));
    }

    /// In the order of the literals that stood for them.
    pub fn add_keys(&mut self, keys: &[impl AsRef<str>]) {
        let mut line = Vec::new();
        for key in keys {
            lines::push_cell(&mut line, key.as_ref().as_bytes());
            line.push(b',');
        }
        lines::end_row(&mut line);
        self.add_rows(key_lookup::PARAMETERS_FILE, line.into());
    }
}

pub struct PreparedOutcome {
    pub warnings: Vec<Warning>,
    pub have_all_joins_matched: bool,
}

/// Whether its work goes with the rows that it is given and the pairs that it makes, and is little for each.
fn has_only_cheap_steps(plan: &Plan) -> bool {
    let relations = plan.root.all();
    let is_cheap_step = |relation: &&Relation| match relation {
        Relation::Join(joined @ JoinedRelations { join, .. }) => {
            let is_counted = join.expect.is_some() || join.min_match.is_some();
            is_lookup(joined, &plan.inputs) && !join.key().parts.is_empty() && !join.is_multi_rule() && !is_counted
        }
        Relation::Scan(_) | Relation::Filter { .. } | Relation::Derived(_) | Relation::Limit { .. } => true,
        _ => false,
    };
    let is_cheap = |node: &&Expr| match &node.kind {
        ExprKind::Expression(expression) => {
            Compiled::new(expression, &Stop::default()).is_ok_and(|compiled| compiled.is_cheap())
        }
        _ => true,
    };
    let of_relations = relations.iter().flat_map(|relation| relation.exprs());
    let exprs = of_relations.chain(plan.select.iter().map(|named| &named.expr));
    let nodes = Vec::from_iter(exprs.flat_map(Expr::nodes));
    let output = &plan.output;
    output.is_text()
        && output.compression.is_none()
        && relations.iter().all(is_cheap_step)
        && nodes.len() <= MAX_BOUNDED_NODES
        && nodes.iter().all(is_cheap)
}

impl Engine {
    /// `keys` are the literals that stand for parameters which are to be supplied. Nothing where the plan is no lookup
    /// by these, or where there are none, by its `rows`.
    pub fn prepare(&self, plan: Plan, keys: &[Literal]) -> Result<Option<PreparedPlan>> {
        if !self.optimizes || self.index_cache.is_none() {
            return Ok(None);
        }
        let (plan, hides_warnings) = if keys.is_empty() {
            (plan, false)
        } else {
            let index_bytes = |input: &Input| input.table.unpacked_bytes() + INDEX_BYTES_PER_ROW * input.table.rows();
            let fits = plan.inputs.iter().map(index_bytes).sum::<u64>() <= self.pool.largest_grant() as u64;
            let Some(lookup) = key_lookup::rewrite(&plan, keys).filter(|_| fits) else {
                return Ok(None);
            };
            // No join would be called slow for the rows of one key.
            if self.physical(&plan, &Stop::default())?.warnings().len() > plan.warnings.len() {
                return Ok(None);
            }
            (lookup.plan, lookup.hides_warnings)
        };
        if !(plan.root.joins().into_iter()).any(|joined| is_lookup(joined, &plan.inputs)) {
            return Ok(None);
        }
        let bounded = has_only_cheap_steps(&plan).then(|| self.bounded_plan(&plan));
        Ok(Some(PreparedPlan {
            bounded: bounded.transpose()?,
            plan,
            hides_warnings,
        }))
    }

    fn bounded_plan(&self, plan: &Plan) -> Result<BoundedPlan> {
        let root = optimizer::optimize(plan)?;
        let sink = Sink::new(plan)?;
        let tree = Planner::new(&plan.inputs, &Stop::default()).embedded(&root, sink.layout(), plan.keep_order)?;
        Ok(BoundedPlan {
            budget: MemoryEstimate::new(&tree, 0).budget(0),
            writer: WriterResources {
                threads: 1,
                ..WriterResources::new(0, plan.select.len(), self.store.temp_folder())
            },
            is_optimized: !Arc::ptr_eq(&root, &plan.root),
            tree,
            sink,
        })
    }

    /// Needs no pins. Nothing where the run would pass its bounds, or fails.
    pub fn run_bounded(
        &self,
        prepared: &PreparedPlan,
        supplied: Supplied,
        out: impl Write + Send,
        max_bytes: u64,
    ) -> Option<PreparedOutcome> {
        let (plan, bounded) = (&prepared.plan, prepared.bounded.as_ref()?);
        let control = Control::bounded(BOUNDED_PAIR_BYTES).supplying(supplied.0);
        let cx = Context {
            threads: 1,
            ..self.context(0, &control)
        };
        let observations = Observations::new(plan);
        let rows = Execution::new(cx, &bounded.budget, &observations).producer(&bounded.tree);
        let targets = Targets::unnamed_file(out, max_bytes);
        let delivered = (bounded.sink.run(cx, plan, &rows, targets, bounded.writer.clone())).ok()?;
        let have_all_joins_matched = observations.have_all_matched(plan);
        // The rows that an optimized plan drops early may have matched, which takes another run to tell.
        let may_warn = || plan.root.joins().iter().any(|joined| joined.join.should_match());
        if bounded.is_optimized && !have_all_joins_matched && may_warn() {
            return None;
        }
        let mut all_warnings = plan.warnings.clone();
        all_warnings.extend(warnings::of_run(plan, &observations, None, delivered.rows));
        Some(PreparedOutcome {
            warnings: all_warnings,
            have_all_joins_matched,
        })
    }

    /// As [`Self::run_at_once`]. The plan's datasets must be pinned.
    pub fn run_prepared(
        &self,
        prepared: &PreparedPlan,
        supplied: Supplied,
        control: Control,
        targets: Targets,
    ) -> Result<Option<PreparedOutcome>> {
        let outcome = self.run_at_once(&prepared.plan, &control.supplying(supplied.0), targets)?;
        Ok(outcome.map(|outcome| PreparedOutcome {
            warnings: outcome.warnings,
            have_all_joins_matched: outcome.have_all_joins_matched,
        }))
    }
}
