//! Runs a plan on the rows that were appended to its first input, where they only add rows to the end of its result.

use std::collections::HashSet;
use std::sync::Arc;

use super::exec::context::{Context, Control};
use super::physical_plan::Outcome;
use super::{Engine, Targets};
use crate::model::dataset::Segment;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Join, JoinType};
use crate::model::plan::{Input, InputKind, JoinedRelations, Plan, Relation, RowOrder};
use crate::model::{Result, WarningCode};

/// Whether what it makes of a left row depends on no other left row.
fn goes_row_by_row(join: &Join) -> bool {
    !matches!(join.kind, JoinType::Right | JoinType::Full)
        && !join.is_pairing()
        && !join.has_fuzzy_rule()
        && join.expect.is_none()
        && join.min_match.is_none()
}

fn reads_row_numbers(plan: &Plan, inputs: &HashSet<usize>) -> bool {
    let relations = plan.root.all().into_iter();
    let exprs = relations.flat_map(|relation| match relation {
        // Its `row_number` shows only where that of the derived input is read.
        Relation::Derived(derived) => Vec::from_iter(&derived.columns),
        other => other.exprs(),
    });
    let mut nodes = exprs
        .chain(plan.select.iter().map(|named| &named.expr))
        .flat_map(Expr::nodes);
    nodes.any(|node| matches!(node.kind, ExprKind::RowNumber { input } if inputs.contains(&input)))
}

/// The input for which the result is that of its earlier rows, followed by that of its later ones.
pub fn appendable_input(plan: &Plan) -> Option<usize> {
    if !plan.keep_order || plan.report {
        return None;
    }
    // The inputs whose row numbers would start again, and the stored ones on the right of a join.
    let (mut renumbered, mut joined) = (HashSet::new(), HashSet::new());
    let mut rows: &Relation = &plan.root;
    let first = loop {
        rows = match rows {
            Relation::Scan(input) => break *input,
            Relation::Filter { rows, .. } | Relation::Shared { rows, .. } => rows.as_ref(),
            Relation::Unnest(unnest) => unnest.rows.as_ref(),
            Relation::Derived(derived) if derived.order != RowOrder::Any => {
                renumbered.insert(derived.input);
                derived.rows.as_ref()
            }
            Relation::Join(JoinedRelations { sides, join }) if goes_row_by_row(join) => {
                joined.extend(sides.right.scanned_inputs());
                sides.left.as_ref()
            }
            _ => return None,
        };
    };
    renumbered.insert(first);
    let is_appendable = plan.inputs[first].kind == InputKind::Datasets
        && !joined.contains(&first)
        && !reads_row_numbers(plan, &renumbered);
    is_appendable.then_some(first)
}

/// Takes from `rows` as many as are left to `skip`, and returns how many that is.
fn skip_rows(rows: &mut u64, skip: &mut u64) -> u64 {
    let skipped = (*skip).min(*rows);
    *rows -= skipped;
    *skip -= skipped;
    skipped
}

fn without_first_rows(input: &Input, count: u64) -> Input {
    let mut members = input.members.clone();
    let mut skip = count;
    for member in &mut members {
        skip_rows(&mut member.rows, &mut skip);
    }
    let mut skip = count;
    let rest = |segment: &Segment| {
        let mut rows = segment.rows;
        let skipped = skip_rows(&mut rows, &mut skip);
        (rows > 0).then(|| match skipped {
            0 => segment.clone(),
            // Compaction has merged earlier rows with later ones.
            _ => Segment {
                rows,
                dead: segment.dead.with(0..segment.dead.stored_position(skipped)),
                // A scan asks only whether there may be any.
                nulls: segment.nulls.iter().map(|nulls| rows.min(*nulls)).collect(),
                ..segment.clone()
            },
        })
    };
    let segments = input.table.segments.iter().filter_map(rest).collect();
    Input {
        table: Arc::new(input.table.with_segments(segments)),
        members,
        // No index of these rows may be cached as that of their dataset.
        kind: InputKind::File,
        ..input.clone()
    }
}

impl Engine {
    /// Gives what follows the result for the first `old_rows` of the [appendable](appendable_input) input `first`. It
    /// runs in this process.
    pub fn run_incrementally(
        &self,
        plan: &Plan,
        (first, old_rows): (usize, u64),
        memory: usize,
        control: &Control,
        targets: Targets,
    ) -> Result<Outcome> {
        let mut increment = plan.clone();
        increment.inputs[first] = without_first_rows(&plan.inputs[first], old_rows);
        // Optimized for all rows, it has the joins of a whole run, and so finds the indexes that one has cached.
        let physical = self.physical_of(&increment, &self.optimized(plan)?, control.stop())?;
        let cx = Context {
            spare: Some(&self.pool),
            ..self.context(memory, control)
        };
        let mut outcome = physical.profiled().run(cx, targets)?;
        // These would speak of the new rows as if they were all.
        let is_of_all_rows = |code| matches!(code, WarningCode::NoMatches | WarningCode::RowsMultiplied);
        outcome.warnings.retain(|warning| !is_of_all_rows(warning.code));
        outcome.engine_reason = format!("only the new rows of {} were joined", plan.inputs[first].alias);
        Ok(outcome)
    }
}
