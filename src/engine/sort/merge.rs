//! Sorts batches by one vector, of integers or of bytes, and merges sorted runs of any size. Ties keep their order.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use super::prefix::SortKeyPrefix;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::formats::batch::{self, Batch};
use crate::model::Result;

#[derive(Clone, Copy)]
pub struct SortColumn {
    /// That of the vector to sort by. It has no nulls.
    pub position: usize,
    /// No more rows than these will be read.
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SortValue<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

fn sort_value(keys: &ArrayRef, row: usize) -> SortValue<'_> {
    match keys.as_primitive_opt::<Int64Type>() {
        Some(numbers) => SortValue::Number(numbers.value(row)),
        None => SortValue::Bytes(keys.as_binary::<i32>().value(row)),
    }
}

/// The batch and the row of each row, in the order of the keys.
fn sorted_places(batches: &[Batch], key: usize) -> Vec<(usize, usize)> {
    let places = batches
        .iter()
        .zip(0_u32..)
        .flat_map(|(batch, position)| (0..batch.rows() as u32).map(move |row| (position, row)));
    let widened = |(position, row): (u32, u32)| (position as usize, row as usize);
    if batches[0].array(key).as_primitive_opt::<Int64Type>().is_some() {
        let keys = batches
            .iter()
            .flat_map(|batch| batch.array(key).as_primitive::<Int64Type>().values().iter().copied());
        let mut rows: Vec<_> = keys.zip(places).collect();
        // Each batch is mostly sorted already, which this sort makes use of.
        rows.sort_by_key(|(key, _)| *key);
        return rows.into_iter().map(|(_, place)| widened(place)).collect();
    }
    let arrays = Vec::from_iter(batches.iter().map(|batch| batch.array(key).as_binary::<i32>()));
    let key_at = |(position, row): (u32, u32)| arrays[position as usize].value(row as usize);
    let prefix = SortKeyPrefix::of(places.clone().map(key_at));
    let mut rows = Vec::with_capacity(batches.iter().map(Batch::rows).sum());
    rows.extend(places.map(|place| (prefix.number(key_at(place)), place)));
    rows.sort_by_key(|([high, low], _)| u128::from(*high) << 64 | u128::from(*low));
    if !prefix.is_whole {
        for tied in rows.chunk_by_mut(|(number, _), (next, _)| number == next) {
            tied.sort_by_key(|(_, place)| key_at(*place));
        }
    }
    rows.into_iter().map(|(_, place)| widened(place)).collect()
}

/// Pushes the rows of some batches in order, in batches of about `batch_bytes`.
pub fn push_sorted(mut batches: Vec<Batch>, by: SortColumn, batch_bytes: usize, push: Push) -> Flow {
    // A batch of one row may be very large, so it is not copied, nor kept for longer than it must be.
    if batches.len() == 1 && batches[0].rows() == 1 {
        return push(batches.remove(0));
    }
    let mut places = sorted_places(&batches, by.position);
    places.truncate(by.limit.map_or(usize::MAX, |limit| limit as usize));
    let sizes: Vec<_> = batches.iter().map(Batch::row_bytes).collect();
    for run in batch::runs(
        places.iter().map(|(position, row)| sizes[*position][*row] as usize),
        batch_bytes,
    ) {
        push(match places[run] {
            [(position, _)] if batches[position].rows() == 1 => batches[position].clone(),
            ref places => Batch::gather(&batches, places)?,
        })?;
    }
    Ok(())
}

/// Sorted runs of batches, in the order in which their rows came. No run and no batch is empty.
#[derive(Default)]
pub struct Runs {
    runs: Vec<Vec<Spilled>>,
    /// The last ordinal of the last run, while more may be added to that.
    last_ordinal: Option<i64>,
}

impl Runs {
    pub fn push_run(&mut self, run: Vec<Spilled>) {
        self.runs.extend((!run.is_empty()).then_some(run));
        self.last_ordinal = None;
    }

    /// Adds a batch that is sorted by its ordinals. It goes on with the last run where it can.
    pub fn push_numbered(&mut self, batch: &Batch, ordinal: usize, spill: &Spill, batch_bytes: usize) -> Result<()> {
        let ordinals = batch.array(ordinal).as_primitive::<Int64Type>().values();
        debug_assert!(ordinals.is_sorted());
        let (Some(first), Some(last)) = (ordinals.first(), ordinals.last()) else {
            return Ok(());
        };
        let continues = self.last_ordinal.is_some_and(|end| end <= *first);
        let mut run = self.runs.pop_if(|_| continues).unwrap_or_default();
        // A batch that is only a little too large stays whole.
        let parts = batch.bytes().div_ceil(batch_bytes + batch_bytes / 2).max(1);
        let part_rows = batch.rows().div_ceil(parts);
        for start in (0..batch.rows()).step_by(part_rows) {
            run.push(spill.put(batch.slice(start, part_rows.min(batch.rows() - start)))?);
        }
        self.runs.push(run);
        self.last_ordinal = Some(*last);
        Ok(())
    }

    pub fn append(&mut self, later: Self) {
        later.runs.into_iter().for_each(|run| self.push_run(run));
    }

    /// How many runs can be merged at once. Each has a batch in hand, and a copy of that on its way out.
    fn fan_in(&self, memory: usize) -> usize {
        let largest_batch = |run: &Vec<Spilled>| run.iter().map(Spilled::bytes).max().unwrap_or(0);
        let usual_bytes = self.runs.iter().map(largest_batch).sum::<usize>() / self.runs.len().max(1);
        (memory / (2 * usual_bytes).max(1)).max(2)
    }

    /// Hands on all rows in order, without the vector that they are sorted by.
    pub fn merge(mut self, cx: Context, spill: &Spill, by: SortColumn, consumer: Consumer) -> Flow {
        let fan_in = self.fan_in(cx.memory);
        while self.runs.len() > fan_in {
            let mut longer = Self::default();
            for runs in self.runs.chunks(fan_in) {
                let merged: pipeline::Producer = &|consumer| merge(runs, spill, by, consumer);
                longer.push_run(pipeline::collect(cx, merged, |batch, push| push(spill.put(batch)?))?);
            }
            self = longer;
        }
        let drop_key = |batch: Batch, push: Push| push(batch.without(by.position));
        merge(&self.runs, spill, by, &mut |pipeline| {
            consumer(pipeline.then(&drop_key))
        })
    }
}

/// Where the merge is in one run.
struct Cursor<'a> {
    later: VecDeque<&'a Spilled>,
    batch: Batch,
    row: usize,
}

/// The first position in `range` for which `is_before` fails, where it holds for all earlier ones and no later one.
fn partition_point(mut range: std::ops::Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        if is_before(middle) {
            range.start = middle + 1;
        } else {
            range.end = middle;
        }
    }
    range.start
}

/// Takes from every run the rows up to the least of the last keys of their present batches. No later row can come
/// before any of these. Nothing where all runs have ended.
fn next_round(cursors: &mut Vec<Cursor>, spill: &Spill, key: usize) -> Result<Option<Vec<Batch>>> {
    cursors.retain(|cursor| cursor.row < cursor.batch.rows() || !cursor.later.is_empty());
    for cursor in cursors.iter_mut().filter(|cursor| cursor.row == cursor.batch.rows()) {
        if let Some(spilled) = cursor.later.pop_front() {
            cursor.batch = spill.get(spilled)?;
            cursor.row = 0;
        }
    }
    // With the position of its run after each key, equal keys keep the order of their runs.
    let key_at = |run: usize, row: usize| (sort_value(cursors[run].batch.array(key), row), run);
    let Some(bound) = (0..cursors.len())
        .map(|run| key_at(run, cursors[run].batch.rows() - 1))
        .min()
    else {
        return Ok(None);
    };
    let end_in = |run: usize| {
        partition_point(cursors[run].row..cursors[run].batch.rows(), |row| {
            key_at(run, row) <= bound
        })
    };
    let ends: Vec<_> = (0..cursors.len()).map(end_in).collect();
    let mut round = Vec::new();
    for (cursor, end) in cursors.iter_mut().zip(ends).filter(|(cursor, end)| *end > cursor.row) {
        round.push(cursor.batch.slice(cursor.row, end - cursor.row));
        cursor.row = end;
        if end == cursor.batch.rows() {
            cursor.batch = Batch::default();
            cursor.row = 0;
        }
    }
    Ok(Some(round))
}

/// Merges in rounds, each of which is sorted on any thread.
fn merge(runs: &[Vec<Spilled>], spill: &Spill, by: SortColumn, consumer: Consumer) -> Flow {
    let cursor = |run| Cursor {
        later: VecDeque::from_iter(run),
        batch: Batch::default(),
        row: 0,
    };
    let mut cursors: Vec<_> = runs.iter().map(cursor).collect();
    // Every round ends at least one batch.
    let most_rounds = runs.iter().map(Vec::len).sum();
    let rounds = std::iter::from_fn(move || next_round(&mut cursors, spill, by.position).transpose()).take(most_rounds);
    consumer(Pipeline::new(rounds, Schedule::Ordered, &|round, push| {
        push_sorted(round, by, BATCH_BYTES, push)
    }))
}
