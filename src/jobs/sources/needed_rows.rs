//! The ranges of a file's columns outside which a job cannot tell whether a row was read.
//!
//! They come from the filters right above the file's scan, or else from the keys of the join there. Those of a filter
//! that the optimizer moves below a join are kept apart, since `no_matches` asks whether any row matched, also one
//! that is filtered out later.

use std::sync::Arc;

use uuid::Uuid;

use crate::binder;
use crate::engine::Engine;
use crate::expression::{Argument, Compiled};
use crate::model::dataset::Snapshot;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Equality, Join, KeyPart};
use crate::model::plan::{Input, JoinedRelations, Plan, Relation};
use crate::model::side::Side;
use crate::model::spec::{JobSpec, Strategy};
use crate::model::wanted_rows::ColumnRange;
use crate::runtime::stop::Stop;

/// The other side of a join is scanned for the range of its keys only if the file has this many times its rows.
const LEAST_ROW_RATIO: u64 = 8;

#[derive(Default)]
pub struct NeededRows {
    pub certain: Vec<ColumnRange>,
    /// The job can do without the rows outside these only if each of its joins has a match among the others.
    pub pushed: Vec<ColumnRange>,
}

/// `file` is the id of one of `inputs`, none of whose rows is read yet. What goes wrong here is left to the job.
pub fn ranges(spec: &JobSpec, inputs: &[Snapshot], file: Uuid, engine: &Engine, stop: &Stop) -> Option<NeededRows> {
    let plan = binder::bind(spec, inputs).ok()?;
    let is_file = |input: &Input| input.members.iter().any(|member| member.id == file);
    let readers = Vec::from_iter((0..plan.inputs.len()).filter(|input| is_file(&plan.inputs[*input])));
    let &[own] = readers.as_slice() else { return None };
    let has_counts = plan.root.joins().iter().any(|joined| depends_on_counts(&joined.join));
    if plan.report || has_counts || binder::may_number_rows(spec) {
        return None;
    }
    let of_highest_filter = |root: &Relation| {
        let mut from_the_top = root.all().into_iter().rev();
        from_the_top.find_map(|relation| of_filters(relation, own, &plan, stop))
    };
    let mut certain = of_highest_filter(&plan.root)?;
    let mut pushed = Vec::new();
    if plan.root.joins().into_iter().all(is_quick_to_match) {
        let root = engine.pushed_filters(&plan).ok()?;
        // The written filters stay lowest.
        pushed.extend(of_highest_filter(&root)?.into_iter().skip(certain.len()));
    }
    let is_own = |relation: &Relation| matches!(relation, Relation::Scan(input) if *input == own);
    let of_join = plan
        .root
        .joins()
        .into_iter()
        .find_map(|JoinedRelations { sides, join }| {
            let side = Side::BOTH.into_iter().find(|side| is_own(&sides[*side]))?;
            of_keys(join, side, &plan.inputs[own], &plan, engine, stop)
        });
    certain.extend(of_join.unwrap_or_default());
    Some(NeededRows { certain, pushed })
}

/// Whether a run up to its first match takes little more than an index of its keys, and fails in no row.
fn is_quick_to_match(JoinedRelations { sides, join }: &JoinedRelations) -> bool {
    let streams = |relation: &Relation| {
        matches!(
            relation,
            Relation::Scan(_) | Relation::Filter { .. } | Relation::Derived(_) | Relation::Join(_)
        )
    };
    join.is_decided_by_keys()
        && join.exprs().into_iter().all(|expr| as_column(expr).is_some())
        && Side::BOTH.iter().flat_map(|side| sides[*side].all()).all(streams)
}

/// Whether it may fail or warn by how many rows its sides have.
fn depends_on_counts(join: &Join) -> bool {
    let rules = join.rules();
    let may_try_all_pairs = rules
        .iter()
        .any(|(predicate, _)| predicate.key.parts.is_empty() && predicate.condition.is_some());
    may_try_all_pairs || join.expect.is_some() || join.min_match.is_some() || join.strategy == Strategy::Broadcast
}

/// The input and the position of an expression that is just a column.
fn as_column(expr: &Expr) -> Option<(usize, usize)> {
    match expr.kind {
        ExprKind::Column { input, column } => Some((input, column)),
        _ => None,
    }
}

/// For a condition that cannot fail: its compiled form, and the positions of the columns that it reads.
fn infallible(condition: &Expr, stop: &Stop) -> Option<(Compiled, Vec<usize>)> {
    let ExprKind::Expression(expression) = &condition.kind else {
        return None;
    };
    let compiled = Compiled::new(expression, stop).ok().filter(Compiled::is_cheap)?;
    let columns = compiled.arguments().map(|argument| match argument {
        Argument::Expr(expr) => as_column(expr).map(|(_, column)| column),
        Argument::State(_) => None,
    });
    let columns = columns.collect::<Option<Vec<_>>>()?;
    Some((compiled, columns))
}

/// The lowest filter's come first. Nothing unless `relation` is the scan of `own`, under filters that cannot fail.
fn of_filters(relation: &Relation, own: usize, plan: &Plan, stop: &Stop) -> Option<Vec<ColumnRange>> {
    match relation {
        Relation::Scan(input) if *input == own => Some(Vec::new()),
        Relation::Filter { rows, predicate } => {
            let mut ranges = of_filters(rows, own, plan, stop)?;
            ranges.extend(of_filter(predicate, &plan.inputs[own], stop)?);
            Some(ranges)
        }
        _ => None,
    }
}

fn of_filter(predicate: &Expr, own: &Input, stop: &Stop) -> Option<Vec<ColumnRange>> {
    // Any part that can fail might have done so in a row that is skipped.
    infallible(predicate, stop)?;
    let range = |conjunct: &Expr| {
        let (compiled, columns) = infallible(conjunct, stop)?;
        Some(ColumnRange {
            range: compiled.range()?,
            keys: None,
            column: own.table.columns[*columns.first()?].name.clone(),
        })
    };
    Some(predicate.conjuncts().iter().filter_map(range).collect())
}

fn of_keys(
    join: &Join,
    side: Side,
    own: &Input,
    plan: &Plan,
    engine: &Engine,
    stop: &Stop,
) -> Option<Vec<ColumnRange>> {
    let key = join.key();
    let is_stored = key.parts.iter().all(|part| as_column(&part.exprs[side]).is_some());
    if !is_stored || !join.is_decided_by_keys() || key.nulls_match || join.outputs_alone(side, false) {
        return None;
    }
    let range = |part: &KeyPart| {
        let (_, own_column) = as_column(&part.exprs[side])?;
        let other = &part.exprs[side.other()];
        let (input, column) = as_column(other)?;
        // An input that is derived has no place there, and one that is not read yet has no rows.
        let table = &plan.inputs.get(input)?.table;
        let is_small = (1..=own.table.skipped_rows / LEAST_ROW_RATIO).contains(&table.rows());
        if !is_small || part.equality != Equality::Integer || !other.ty.data.is_signed_integer() {
            return None;
        }
        let (range, keys) = engine.integer_keys(table, column, stop).ok()??;
        Some(ColumnRange {
            range,
            keys: Some(Arc::new(keys)),
            column: own.table.columns[own_column].name.clone(),
        })
    };
    Some(key.parts.iter().filter_map(range).collect())
}
