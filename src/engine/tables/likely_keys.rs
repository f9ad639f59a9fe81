//! Finds the columns by which two tables would join, from a sample of their values.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use foldhash::{HashMap, HashSet};

use crate::engine::evaluate::compiled::CompiledExpr;
use crate::engine::exec::context::{Context, Control};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{self, Flow, Interrupt, Push};
use crate::engine::operators::Scan;
use crate::engine::{Engine, keys, plan};
use crate::formats::batch::Batch;
use crate::formats::value::plain::Number;
use crate::model::dataset::Table;
use crate::model::expr::Named;
use crate::model::join::Equality;
use crate::model::report::{LikelyKey, LikelyKeys};
use crate::model::side::Sides;
use crate::model::spec::Relationship;
use crate::model::{Kind, Result};
use crate::runtime::memory::Need;
use crate::runtime::stop::Stop;

/// A set of columns, with a bit for each. So only so many of each table are looked at.
type ColumnSet = u128;
const COLUMNS: usize = ColumnSet::BITS as usize;
/// The left values are held, and the right ones only looked up, so far more of those can be read.
const LEFT_CELLS: u64 = 400_000;
const RIGHT_CELLS: u64 = 80_000_000;
/// A held value is in three hash tables.
const HELD_CELL_BYTES: u64 = 120;
/// A longer cell counts as several, so that the time is bounded too.
const USUAL_CELL_BYTES: u64 = 32;
const ITEMS: usize = 20;

/// A hash of a value, and the position of its column.
type HashedCell = (u64, usize);

/// What a left and a right column have in common.
#[derive(Clone, Default)]
struct Intersection {
    left_rows: u64,
    values: u64,
    /// Whether any of those values is in several rows.
    repeats: Sides<bool>,
}

#[derive(Clone, Copy, Default)]
struct RightColumns {
    once: ColumnSet,
    twice: ColumnSet,
}

impl Engine {
    pub fn need_for_likely_keys(left: &Table, right: &Table) -> Need {
        let cells = (left.rows() * left.columns.len() as u64).min(LEFT_CELLS);
        let reading = Self::need_to_read(left).wanted.max(Self::need_to_read(right).wanted);
        Need::exactly((cells * HELD_CELL_BYTES) as usize + reading)
    }

    pub fn likely_keys(&self, left: &Table, right: &Table, memory: usize, stop: &Stop) -> Result<LikelyKeys> {
        let control = Control::with_stop(stop);
        let cx = self.context(memory, &control);
        let threads =
            (memory / plan::thread_bytes(left.largest_block().max(right.largest_block()))).clamp(1, cx.threads);
        likely_keys(Context { threads, ..cx }, left, right).map_err(Interrupt::into_error)
    }
}

/// Calls `visit` for each wanted value among about `cells` of a table's cells, which are evenly spread.
/// Returns how many rows that was.
fn sample(
    cx: Context,
    table: &Table,
    cells: u64,
    is_wanted: &(dyn Fn(u64) -> bool + Sync),
    mut visit: impl FnMut(HashedCell) + Send,
) -> Flow<u64> {
    let columns = Named::all_of(0, &table.columns[..table.columns.len().min(COLUMNS)]);
    let compiled_exprs = columns
        .iter()
        .map(|column| CompiledExpr::of(&Slot::text(&column.expr), cx.control.stop()));
    let compiled_exprs = compiled_exprs.collect::<Result<Vec<_>>>()?;
    let layout: Layout = compiled_exprs.iter().flat_map(CompiledExpr::leaves).collect();
    let evaluators: Vec<_> = compiled_exprs.iter().map(|compiled| compiled.over(&layout)).collect();
    let all_cells = (table.rows() * columns.len() as u64).max(table.unpacked_bytes() / USUAL_CELL_BYTES);
    let share = cells as f64 / all_cells.max(1) as f64;
    // A block is read if it holds a multiple of the step at which blocks of its size make up that share.
    let is_picked = |rows: Range<u64>| {
        let step = (rows.end - rows.start) as f64 / share;
        share >= 1.0 || rows.start == 0 || (rows.start as f64 / step).floor() < (rows.end as f64 / step).floor()
    };
    let hash_cells = |batch: Batch, push: Push<(usize, Vec<HashedCell>)>| {
        let mut hashed = Vec::new();
        for (position, (evaluator, column)) in evaluators.iter().zip(&columns).enumerate() {
            let texts = evaluator.vector(&batch)?;
            let hashes = texts
                .array()
                .as_string::<i32>()
                .iter()
                .flatten()
                .map(|text| hash(text, column.expr.ty.kind()));
            hashed.extend(hashes.filter(|hash| is_wanted(*hash)).map(|hash| (hash, position)));
        }
        push((batch.rows(), hashed))
    };
    let mut row_count = 0;
    let scan = Scan::new(Arc::new(table.clone()), layout);
    pipeline::run(
        cx,
        &|consumer| scan.run(cx, &is_picked, consumer),
        hash_cells,
        |(rows, hashed)| {
            row_count += rows as u64;
            hashed.into_iter().for_each(&mut visit);
            Ok(())
        },
    )?;
    Ok(row_count)
}

/// `12.50` has the hash of `12.5`, and `12.00` that of `12`.
fn hash(text: &str, kind: Kind) -> u64 {
    let has_plain_fraction = kind.is_number()
        && text.contains('.')
        && Number::read(text.as_bytes()).is_some_and(|number| number.exponent.is_none());
    let text = if has_plain_fraction {
        text.trim_end_matches('0').trim_end_matches('.')
    } else {
        text
    };
    foldhash::quality::FixedState::default().hash_one(keys::normalized(text, &[]))
}

fn likely_keys(cx: Context, left: &Table, right: &Table) -> Flow<LikelyKeys> {
    let mut left_counts = HashMap::<HashedCell, u64>::default();
    let left_cells = (cx.memory as u64 / HELD_CELL_BYTES).min(LEFT_CELLS);
    let left_rows = sample(cx, left, left_cells, &|_| true, |cell| {
        *left_counts.entry(cell).or_default() += 1
    })?;
    let left_values: HashSet<_> = left_counts.keys().map(|(hash, _)| *hash).collect();
    let mut right_columns = HashMap::<u64, RightColumns>::default();
    let right_rows = sample(
        cx,
        right,
        RIGHT_CELLS,
        &|hash| left_values.contains(&hash),
        |(hash, column)| {
            let columns = right_columns.entry(hash).or_default();
            columns.twice |= columns.once & 1 << column;
            columns.once |= 1 << column;
        },
    )?;

    let mut intersections = std::collections::BTreeMap::<(usize, usize), Intersection>::new();
    for ((hash, left_column), rows) in left_counts {
        let RightColumns { once, twice } = right_columns.get(&hash).copied().unwrap_or_default();
        for right_column in (0..right.columns.len().min(COLUMNS)).filter(|column| once >> column & 1 == 1) {
            let overlap = intersections.entry((left_column, right_column)).or_default();
            overlap.left_rows += rows;
            overlap.values += 1;
            overlap.repeats.left |= rows > 1;
            overlap.repeats.right |= twice >> right_column & 1 == 1;
        }
    }
    let mut ranked = Vec::new();
    for ((left_column, right_column), overlap) in intersections {
        let own = &left.columns[left_column];
        let other = &right.columns[right_column];
        if Equality::of(&own.ty, &other.ty).is_none() {
            continue;
        }
        // A sample of a column without repeats holds only its share of the values.
        let unseen = if overlap.repeats.right {
            1.0
        } else {
            right.rows() as f64 / right_rows as f64
        };
        let key = LikelyKey {
            left: own.name.clone(),
            right: other.name.clone(),
            match_rate: (overlap.left_rows as f64 / left_rows as f64 * unseen).min(1.0),
            matched_values: overlap.values,
            relationship: Relationship::of(overlap.repeats.left, overlap.repeats.right),
        };
        ranked.push((likelihood(&key, &overlap, own.ty.kind(), right_rows), key));
    }
    ranked.sort_by(|(likelihood, _), (other, _)| other.total_cmp(likelihood));
    let sampled =
        left_rows < left.rows() || right_rows < right.rows() || left.columns.len().max(right.columns.len()) > COLUMNS;
    Ok(LikelyKeys {
        items: ranked.into_iter().take(ITEMS).map(|(_, key)| key).collect(),
        sampled,
    })
}

/// How likely a person is to pick a pair. Only the order of these numbers means anything.
///
/// A few small numbers are found in any column of ids, so a match counts for more the more values take part in it.
fn likelihood(key: &LikelyKey, overlap: &Intersection, kind: Kind, right_rows: u64) -> f64 {
    let evidence = key.match_rate * (overlap.values as f64).ln_1p();
    let uniqueness = match overlap.repeats {
        Sides { right: false, .. } => 1.0,
        Sides {
            left: false,
            right: true,
        } => 0.8,
        Sides {
            left: true,
            right: true,
        } => 0.5,
    };
    let share_of_right = if overlap.repeats.right {
        1.0
    } else {
        overlap.values as f64 / right_rows as f64
    };
    // Amounts, times and flags are seldom keys.
    let kind = if matches!(kind, Kind::Text | Kind::Integer | Kind::Date | Kind::Binary) {
        1.0
    } else {
        0.6
    };
    evidence * uniqueness * (1.0 + share_of_right.sqrt()) * kind * name_likeness(&key.left, &key.right)
}

fn name_likeness(left: &str, right: &str) -> f64 {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|character: char| !character.is_alphanumeric(), "")
    };
    match (letters(left), letters(right)) {
        // Each table may have an id of its own.
        (left, right) if left == "id" && right == "id" => 1.1,
        (left, right) if left == right => 2.0,
        (left, right) if left.len().min(right.len()) > 1 && (left.ends_with(&right) || right.ends_with(&left)) => 1.6,
        _ => 1.0,
    }
}
