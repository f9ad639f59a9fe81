//! Sorts batches by one vector, of integers or of bytes, and merges sorted runs of any size. Ties keep their order.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use super::prefix::SortKeyPrefix;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::engine::exec::spill::{self, Spill, Spilled};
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

/// Only the rows that a sort would put within its limit, in the order that they had. It takes linear time, and leaves
/// the batches as they are unless that halves them.
pub fn within_limit(batches: Vec<Batch>, by: SortColumn) -> Result<Vec<Batch>> {
    let row_count: usize = batches.iter().map(Batch::rows).sum();
    let Some(limit) = by.limit.filter(|limit| (1..=row_count as u64 / 2).contains(limit)) else {
        return Ok(batches);
    };
    let mut rows = Vec::with_capacity(row_count);
    for (position, batch) in batches.iter().enumerate() {
        let keys = batch.array(by.position);
        rows.extend((0..batch.rows()).map(|row| (sort_value(keys, row), (position, row))));
    }
    let (least, ..) = rows.select_nth_unstable(limit as usize);
    let mut places = Vec::from_iter(least.iter().map(|(_, place)| *place));
    places.sort_unstable();
    Ok(vec![Batch::gather(&batches, &places)?])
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
    pub fn merge(self, cx: Context, spill: &Spill, by: SortColumn, consumer: Consumer) -> Flow {
        let drop_key = |batch: Batch, push: Push| push(batch.without(by.position));
        self.merge_with_key(cx, spill, by, &mut |pipeline| consumer(pipeline.then(&drop_key)))
    }

    pub fn merge_with_key(mut self, cx: Context, spill: &Spill, by: SortColumn, consumer: Consumer) -> Flow {
        let fan_in = self.fan_in(cx.memory);
        while self.runs.len() > fan_in {
            self = self.fewer(cx, spill, by, fan_in)?;
        }
        // A round is mostly a little larger than a batch, and is best left whole.
        merge(cx, &self.runs, spill, by, 2 * BATCH_BYTES, consumer)
    }

    /// Merges neighbours, but no more of them than it takes to leave `fan_in` runs.
    fn fewer(self, cx: Context, spill: &Spill, by: SortColumn, fan_in: usize) -> Flow<Self> {
        // The next merge has a batch of each longer run in hand.
        let longer_runs = self.runs.len().div_ceil(fan_in).min(fan_in);
        let batch_bytes = (cx.memory / (4 * longer_runs)).clamp(1024, BATCH_BYTES);
        let mut fewer = Self::default();
        let mut rest = self.runs.into_iter();
        while !rest.as_slice().is_empty() {
            let excess = (fewer.runs.len() + rest.len()).saturating_sub(fan_in);
            let mut runs = Vec::from_iter(rest.by_ref().take(fan_in.min(excess + 1)));
            if runs.len() == 1 {
                fewer.push_run(runs.remove(0));
                continue;
            }
            let merged: pipeline::Producer = &|consumer| merge(cx, &runs, spill, by, batch_bytes, consumer);
            fewer.push_run(pipeline::collect(cx, merged, |batch, push| push(spill.put(batch)?))?);
        }
        Ok(fewer)
    }
}

/// Where the merge is in one run. The greatest cursor is the one whose batch ends first.
struct Cursor<'a> {
    run: usize,
    /// The position of the vector that the run is sorted by.
    key: usize,
    batch: Batch,
    batch_bytes: usize,
    /// The first row of the batch that no round has taken.
    row: usize,
    later: &'a [Spilled],
}

impl Cursor<'_> {
    /// With the position of its run after each key, equal keys keep the order of their runs.
    fn key_at(&self, row: usize) -> (SortValue<'_>, usize) {
        (sort_value(self.batch.array(self.key), row), self.run)
    }

    fn last_key(&self) -> (SortValue<'_>, usize) {
        self.key_at(self.batch.rows() - 1)
    }

    /// The rows before `end`, with the position of their run.
    fn take_until(&mut self, end: usize) -> (usize, Batch) {
        let start = std::mem::replace(&mut self.row, end);
        (self.run, self.batch.slice(start, end - start))
    }
}

impl Ord for Cursor<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.last_key().cmp(&self.last_key())
    }
}

impl PartialOrd for Cursor<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor<'_> {}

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

/// Cuts sorted runs into *rounds*. No row of a round comes before one of an earlier round.
struct Rounds<'a> {
    key: usize,
    /// A round takes a slice of every run, however few rows that has. So it goes on until batches of this size
    /// together have ended, and the cost of a row does not grow with the count of runs.
    round_bytes: usize,
    cursors: BinaryHeap<Cursor<'a>>,
    /// The runs that have no batch in hand, each with its position and all batches that are left of it.
    unread: Vec<(usize, &'a [Spilled])>,
}

impl Rounds<'_> {
    fn read_batches(&mut self, spill: &Spill) -> Result<()> {
        while let Some((run, batches)) = self.unread.pop() {
            if let [next, later @ ..] = batches {
                self.cursors.push(Cursor {
                    run,
                    key: self.key,
                    batch: spill.get(next)?,
                    batch_bytes: next.bytes(),
                    row: 0,
                    later,
                });
            }
        }
        Ok(())
    }

    /// Slices of the runs, in the order of those. Nothing where all runs have ended.
    fn next_round(&mut self, spill: &Spill) -> Result<Option<Vec<Batch>>> {
        let mut slices = Vec::new();
        let mut ended_bytes = 0;
        let last_ended = loop {
            self.read_batches(spill)?;
            let Some(mut ended) = self.cursors.pop() else {
                return Ok(None);
            };
            slices.push(ended.take_until(ended.batch.rows()));
            ended_bytes += ended.batch_bytes;
            self.unread.push((ended.run, ended.later));
            if ended_bytes >= self.round_bytes || self.cursors.is_empty() && ended.later.is_empty() {
                break ended;
            }
        };
        let bound = last_ended.last_key();
        let mut cursors = std::mem::take(&mut self.cursors).into_vec();
        for cursor in cursors.iter_mut().filter(|cursor| cursor.key_at(cursor.row) < bound) {
            let end = partition_point(cursor.row..cursor.batch.rows(), |row| cursor.key_at(row) < bound);
            debug_assert!(end < cursor.batch.rows());
            slices.push(cursor.take_until(end));
        }
        self.cursors = cursors.into();
        slices.sort_by_key(|(run, _)| *run);
        Ok(Some(slices.into_iter().map(|(_, slice)| slice).collect()))
    }
}

/// Merges in rounds, each of which is sorted on any thread.
fn merge(
    cx: Context,
    runs: &[Vec<Spilled>],
    spill: &Spill,
    by: SortColumn,
    batch_bytes: usize,
    consumer: Consumer,
) -> Flow {
    let mut rounds = Rounds {
        key: by.position,
        round_bytes: (cx.memory / 4).clamp(1, BATCH_BYTES),
        cursors: BinaryHeap::new(),
        unread: runs.iter().map(Vec::as_slice).enumerate().collect(),
    };
    let total_bytes: usize = runs.iter().map(Vec::as_slice).map(spill::total_bytes).sum();
    let most_rounds = total_bytes / rounds.round_bytes + 1;
    let rounds = std::iter::from_fn(move || rounds.next_round(spill).transpose()).take(most_rounds);
    consumer(Pipeline::new(rounds, Schedule::Ordered, &|round, push| {
        push_sorted(round, by, batch_bytes, push)
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;
    use crate::engine::exec::pipeline::Interrupt;

    /// Merges 100 runs of 200 rows, in batches of 8. Returns how many batches that gave.
    fn merge_random_runs(memory: usize, keys: i64) -> usize {
        let folder = tempfile::tempdir().unwrap();
        let cx = Context {
            store: &crate::storage::Store::open(folder.path(), None, None).unwrap(),
            control: &Default::default(),
            threads: 2,
            memory,
            spare: None,
            index_cache: None,
        };
        let spill = Spill::new(cx, 1 << 30);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut rows = Vec::from_iter((0..20_000_i64).map(|number| (rng.i64(0..keys), number)));
        let put_aside = |rows: &[(i64, i64)]| {
            let batch = Batch::new(Vec::new(), rows.len())
                .with(Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))))
                .with(Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1))));
            spill.put(batch).unwrap()
        };
        let mut runs = Runs::default();
        for run in rows.chunks_mut(200) {
            run.sort_unstable();
            runs.push_run(run.chunks(8).map(put_aside).collect());
        }
        let by = SortColumn {
            position: 0,
            limit: None,
        };
        let runs = parking_lot::Mutex::new(runs);
        let merged: pipeline::Producer = &|consumer| std::mem::take(&mut *runs.lock()).merge(cx, &spill, by, consumer);
        let batches = pipeline::collect(cx, merged, |batch, push| push(batch));
        let batches = batches.map_err(Interrupt::into_error).unwrap();
        let numbers = |batch: &Batch| batch.array(0).as_primitive::<Int64Type>().values().to_vec();
        rows.sort_unstable();
        assert!(batches.iter().flat_map(numbers).eq(rows.iter().map(|row| row.1)));
        batches.len()
    }

    #[test]
    fn ties_keep_their_order_however_many_merges_it_takes() {
        for memory in [0, 8 << 10, 64 << 10, 1 << 20] {
            for keys in [1, 5, 1 << 20] {
                merge_random_runs(memory, keys);
            }
        }
    }

    #[test]
    fn small_batches_do_not_make_small_rounds() {
        assert!(merge_random_runs(16 << 20, 1 << 20) < 25);
    }
}
