//! The values of one window function, for some rows of one block.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow::compute::kernels::zip::zip;

use super::aggregate::{BlockTotals, Partial};
use super::frames::Frames;
use super::sorted_rows::SortedRows;
use crate::engine::evaluate::compiled::Evaluator;
use crate::engine::exec::context::Context;
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::expr::Written;
use crate::model::window::{Frame, FrameBound, Ranking};

/// It reads columns of the sorted rows, each known by its position.
pub struct Function {
    pub kind: Kind,
    pub frame: Frame,
    /// Where a bound goes by values, the columns of sort keys: that of the rows, and then that of each such bound.
    pub range: Vec<usize>,
}

/// What the plan's `WindowFunction` computes, with the columns that it reads.
pub enum Kind {
    Ranking(Ranking),
    Value {
        nth: isize,
        ignores_nulls: bool,
        values: usize,
        defaults: Option<usize>,
    },
    Aggregate {
        partials: Vec<Partial>,
        /// Over a vector of states for each of those.
        finish: Evaluator,
        written: Written,
    },
}

impl Function {
    /// Whether its values may be as large as their frames.
    pub fn collects(&self) -> bool {
        match &self.kind {
            Kind::Aggregate { partials, .. } => partials.iter().any(|partial| partial.accumulator.collects()),
            _ => false,
        }
    }

    /// Whether its values depend on the order of peers.
    pub fn shows_row_order(&self) -> bool {
        let counts_rows = |bound: FrameBound| matches!(bound, FrameBound::Rows(_));
        match self.kind {
            Kind::Ranking(ranking) => matches!(ranking, Ranking::RowNumber | Ranking::Ntile(_)),
            Kind::Value { .. } => true,
            Kind::Aggregate { .. } => self.collects() || self.frame.bounds().into_iter().any(counts_rows),
        }
    }

    /// For each of its partial aggregates.
    pub(super) fn block_totals(
        &self,
        cx: Context,
        sorted: &SortedRows,
        room: &mut usize,
    ) -> Result<Vec<Option<BlockTotals>>> {
        let Kind::Aggregate { partials, written, .. } = &self.kind else {
            return Ok(Vec::new());
        };
        let totals = partials.iter().map(|partial| partial.block_totals(cx, sorted, room));
        totals.collect::<Result<_>>().map_err(|error| written.place(error))
    }

    pub(super) fn evaluate(
        &self,
        sorted: &SortedRows,
        frames: &Frames,
        totals: &[Option<BlockTotals>],
    ) -> Result<ArrayRef> {
        match &self.kind {
            Kind::Ranking(ranking) => ranks(*ranking, sorted, frames),
            &Kind::Value {
                nth,
                ignores_nulls,
                values,
                defaults,
            } => {
                let own = frames.of(sorted, self.frame, &self.range)?;
                let rows = match ignores_nulls {
                    true => nth_present_rows(sorted, values, &own, nth)?,
                    false => own.into_iter().map(|frame| nth_of(frame, nth)).collect(),
                };
                let found = sorted.take(values, &rows)?;
                let Some(defaults) = defaults else { return Ok(found) };
                let has_row = BooleanArray::from(Vec::from_iter(rows.iter().map(Option::is_some)));
                Ok(zip(&has_row, &found, &sorted.slice(defaults, &frames.rows)?)?)
            }
            Kind::Aggregate {
                partials,
                finish,
                written,
            } => {
                let own = frames.of(sorted, self.frame, &self.range)?;
                let mut states = Batch::new(Vec::new(), own.len());
                for (partial, totals) in partials.iter().zip(totals) {
                    let reduced = partial.reduce(sorted, totals.as_ref(), &own);
                    states = states.with(reduced.map_err(|error| written.place(error))?);
                }
                Ok(finish.vector(&states)?.array().clone())
            }
        }
    }
}

/// From 1 for the first, and from -1 for the last.
fn nth_of(range: Range<usize>, nth: isize) -> Option<usize> {
    let found = match nth {
        1.. => range.start.checked_add_signed(nth - 1),
        _ => range.end.checked_add_signed(nth),
    };
    found.filter(|found| range.contains(found))
}

/// The nth row of each frame, among those in which a column is not null.
fn nth_present_rows(
    sorted: &SortedRows,
    column: usize,
    frames: &[Range<usize>],
    nth: isize,
) -> Result<Vec<Option<usize>>> {
    let starts = sorted.counts_before(column, frames.iter().map(|frame| frame.start))?;
    let ends = sorted.counts_before(column, frames.iter().map(|frame| frame.end))?;
    let counts = Vec::from_iter(starts.into_iter().zip(ends).map(|(start, end)| nth_of(start..end, nth)));
    let mut rows = sorted
        .rows_of_values(column, counts.iter().flatten().copied())?
        .into_iter();
    Ok(counts.iter().map(|count| count.and_then(|_| rows.next())).collect())
}

/// The bucket of the row that has so many before it, from 0. The first buckets take the rows that are left over.
fn bucket(before: usize, rows: usize, buckets: usize) -> usize {
    let (size, larger) = (rows / buckets, rows % buckets);
    match before.checked_sub(larger * (size + 1)) {
        Some(past_larger) => larger + past_larger / size,
        None => before / (size + 1),
    }
}

fn ranks(ranking: Ranking, sorted: &SortedRows, frames: &Frames) -> Result<ArrayRef> {
    let partitions = &frames.partitions;
    // Each row itself, its first peer, or the row after its last peer.
    let rows = match ranking {
        Ranking::Rank | Ranking::PercentRank => frames.bound(sorted, FrameBound::Groups(0), false, &[])?,
        Ranking::CumeDist => frames.bound(sorted, FrameBound::Groups(0), true, &[])?,
        Ranking::RowNumber | Ranking::DenseRank | Ranking::Ntile(_) => frames.rows.clone().collect(),
    };
    let places = (rows.iter().zip(partitions)).map(|(row, partition)| (*row - partition.start, partition.len()));
    let integers = |numbers: Vec<usize>| {
        Arc::new(Int64Array::from_iter_values(
            numbers.into_iter().map(|number| number as i64),
        )) as ArrayRef
    };
    let fractions = |less: usize| {
        let share = |(before, rows): (usize, usize)| before as f64 / (rows - less).max(1) as f64;
        Arc::new(Float64Array::from_iter_values(places.clone().map(share))) as ArrayRef
    };
    Ok(match ranking {
        Ranking::PercentRank => fractions(1),
        Ranking::CumeDist => fractions(0),
        Ranking::RowNumber | Ranking::Rank => integers(places.map(|(before, _)| before + 1).collect()),
        Ranking::Ntile(buckets) => integers(places.map(|(before, rows)| bucket(before, rows, buckets) + 1).collect()),
        Ranking::DenseRank => {
            let up_to = sorted.counts_before(sorted.peer_starts(), rows.iter().map(|row| row + 1))?;
            let earlier = sorted.counts_before(sorted.peer_starts(), partitions.iter().map(|rows| rows.start))?;
            integers(
                up_to
                    .into_iter()
                    .zip(earlier)
                    .map(|(all, earlier)| all - earlier)
                    .collect(),
            )
        }
    })
}
