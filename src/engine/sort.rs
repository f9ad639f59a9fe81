//! A stable sort of any size: sorted runs are put aside, and then merged. The key is a batch's last part,
//! of integers or of bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use arrow::row::{RowConverter, SortField};

use super::Context;
use super::flow::{self, BATCH_BYTES, Drive, Pace, Phase, Rows};
use super::spool::{Piece, Spool};
use crate::formats::batch::{self, Batch};
use crate::formats::value::plain::DAY_NANOS;
use crate::formats::value::{parse, spell};
use crate::model::Result;
use crate::parallel::Emit;

/// Bytes that sort as the rows of these columns do, each upwards or downwards, with nulls last.
pub fn sort_key(columns: impl IntoIterator<Item = (ArrayRef, bool)>) -> Result<ArrayRef> {
    let (mut arrays, mut fields) = (Vec::new(), Vec::new());
    for (mut array, descending) in columns {
        if array.data_type().is_floating() {
            // One zero and one NaN, whatever their bits.
            let plain = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            array = Arc::new(
                parse::cast(&array, &DataType::Float64)?.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain),
            );
        } else if let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() {
            // By length, as expressions compare them: a month is 30 days.
            let length = |interval: IntervalMonthDayNano| {
                (i128::from(interval.months) * 30 + i128::from(interval.days)) * DAY_NANOS
                    + i128::from(interval.nanoseconds)
            };
            array = Arc::new(intervals.unary::<_, Decimal128Type>(length));
        } else if !RowConverter::supports_fields(&[SortField::new(array.data_type().clone())]) {
            array = spell::spell(&array)?;
        }
        fields.push(SortField::new_with_options(
            array.data_type().clone(),
            arrow::compute::SortOptions { descending, nulls_first: false },
        ));
        arrays.push(array);
    }
    Ok(Arc::new(RowConverter::new(fields)?.convert_columns(&arrays)?.try_into_binary()?))
}

/// The first 16 bytes, as a number that never sorts against the order of the whole.
pub fn prefix(bytes: &[u8]) -> u128 {
    let mut first = [0; 16];
    first[..bytes.len().min(16)].copy_from_slice(&bytes[..bytes.len().min(16)]);
    u128::from_be_bytes(first)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

fn key(keys: &ArrayRef, row: usize) -> Key<'_> {
    keys.as_primitive_opt::<Int64Type>()
        .map_or_else(|| Key::Bytes(keys.as_binary::<i32>().value(row)), |keys| Key::Number(keys.value(row)))
}

/// The position of each row, in the order of the keys.
fn order(batches: &[Batch]) -> Vec<(usize, usize)> {
    let places = || batches.iter().zip(0_u32..).flat_map(|(batch, n)| (0..batch.rows as u32).map(move |row| (n, row)));
    if batches[0].last().as_primitive_opt::<Int64Type>().is_some() {
        let keys = batches.iter().flat_map(|batch| batch.last().as_primitive::<Int64Type>().values().iter().copied());
        let mut rows: Vec<_> = keys.zip(places()).collect();
        rows.sort_by_key(|(key, _)| *key);
        return rows.into_iter().map(|(_, (n, row))| (n as usize, row as usize)).collect();
    }
    let keys = batches.iter().flat_map(|batch| batch.last().as_binary::<i32>().iter().map(Option::unwrap_or_default));
    let mut rows: Vec<_> = keys.zip(places()).map(|(key, place)| (prefix(key), key, place)).collect();
    rows.sort_unstable();
    rows.into_iter().map(|(.., (n, row))| (n as usize, row as usize)).collect()
}

/// Which of the sorted rows are wanted.
#[derive(Clone, Copy, Default)]
pub struct Keep {
    /// Only the first row of each key. The rows then get a part before the key that says which came first.
    pub distinct: bool,
    /// No more than these will be read.
    pub limit: Option<u64>,
}

/// Emits the rows of some batches in order, in batches of about `bytes`. Rows with the key `seen` are repeats.
fn emit_sorted(batches: &[Batch], keep: Keep, seen: Option<Key>, bytes: usize, emit: Emit<Batch>) -> Result<()> {
    let mut rows = order(batches);
    if keep.distinct {
        let mut last = seen;
        rows.retain(|(n, row)| last.replace(key(batches[*n].last(), *row)) != last);
    }
    rows.truncate(keep.limit.map_or(usize::MAX, |limit| limit as usize));
    let sizes: Vec<_> = batches.iter().map(Batch::row_bytes).collect();
    let mut runs = batch::runs(rows.iter().map(|(n, row)| sizes[*n][*row]), bytes).into_iter();
    runs.try_for_each(|run| emit(Batch::gather(batches, &rows[run])?))
}

/// Sorted runs, in the order in which their rows came.
#[derive(Default)]
pub struct Runs {
    runs: Vec<Vec<Piece>>,
    /// The last key of the last run, where more may be added to it.
    end: Option<i64>,
}

impl Runs {
    /// Adds a batch that is sorted by number, to the last run where it can go on from there.
    pub fn push(&mut self, batch: &Batch, spool: &Spool, piece_bytes: usize) -> Result<()> {
        let numbers = batch.last().as_primitive::<Int64Type>().values();
        let (Some(first), Some(last)) = (numbers.first(), numbers.last()) else { return Ok(()) };
        if self.end.replace(*last).is_none_or(|end| end > *first) {
            self.runs.push(Vec::new());
        }
        let (rows, run) =
            (batch.rows.div_ceil(batch.bytes().div_ceil(piece_bytes * 3 / 2).max(1)), self.runs.len() - 1);
        for start in (0..batch.rows).step_by(rows) {
            self.runs[run].push(spool.put(batch.slice(start, rows.min(batch.rows - start)))?);
        }
        Ok(())
    }

    pub fn append(&mut self, later: Self) {
        self.runs.extend(later.runs);
        self.end = None;
    }

    /// Hands on all rows in order, without their key.
    pub fn merge(mut self, cx: Context, spool: &Spool, keep: Keep, drive: Drive) -> Result<()> {
        let largest = |run: &Vec<Piece>| run.iter().map(|piece| piece.bytes as usize).max().unwrap_or(0);
        let width =
            (cx.memory / (self.runs.iter().map(largest).sum::<usize>() / self.runs.len().max(1) * 2).max(1)).max(4);
        while self.runs.len() > width {
            let mut longer = Vec::new();
            for runs in self.runs.chunks(width) {
                let mut run = Vec::new();
                flow::run(
                    cx,
                    &|drive| merge(runs, spool, keep, drive),
                    |batch, emit| emit(spool.put(batch)?),
                    |piece| {
                        run.push(piece);
                        Ok(())
                    },
                )?;
                longer.push(run);
            }
            self.runs = longer;
        }
        merge(&self.runs, spool, keep, &mut |phase| drive(phase.then(&|batch, emit| emit(batch.without_last()))))
    }
}

struct Cursor<'a> {
    pieces: VecDeque<&'a Piece>,
    batch: Batch,
    row: usize,
}

/// Merges in rounds. A round takes from every run the rows up to the least of their current batches' last
/// keys, and is sorted on any thread.
fn merge(runs: &[Vec<Piece>], spool: &Spool, keep: Keep, drive: Drive) -> Result<()> {
    let mut cursors: Vec<_> =
        runs.iter().map(|run| Cursor { pieces: run.iter().collect(), batch: Batch::default(), row: 0 }).collect();
    let mut seen = None;
    let mut round = move || {
        cursors.retain(|cursor| cursor.row < cursor.batch.rows || !cursor.pieces.is_empty());
        for cursor in &mut cursors {
            if let Some(piece) = cursor.pieces.pop_front_if(|_| cursor.row == cursor.batch.rows) {
                (cursor.batch, cursor.row) = (spool.get(piece)?, 0);
            }
        }
        let least =
            cursors.iter().enumerate().min_by_key(|(_, cursor)| key(cursor.batch.last(), cursor.batch.rows - 1));
        let Some((first, bound)) = least.map(|(n, cursor)| (n, cursor.batch.last().slice(cursor.batch.rows - 1, 1)))
        else {
            return Ok(None);
        };
        let mut slices = Vec::new();
        for (n, cursor) in cursors.iter_mut().enumerate() {
            let (mut low, mut high) = (cursor.row, cursor.batch.rows);
            while low < high {
                let middle = (low + high) / 2;
                // A later run's rows with the bound's key wait for those of the earlier run.
                let due = (key(cursor.batch.last(), middle), n) <= (key(&bound, 0), first);
                (low, high) = if due { (middle + 1, high) } else { (low, middle) };
            }
            slices.extend((low > cursor.row).then(|| cursor.batch.slice(cursor.row, low - cursor.row)));
            cursor.row = low;
        }
        Ok(Some((slices, seen.replace(bound))))
    };
    let sort = |(slices, seen): (Vec<Batch>, Option<ArrayRef>), emit: Emit<Batch>| {
        emit_sorted(&slices, keep, seen.as_ref().map(|seen| key(seen, 0)), BATCH_BYTES, emit)
    };
    drive(Phase::of(std::iter::from_fn(move || round().transpose()), Pace::Ordered, &sort))
}

/// Hands on `rows` in the order of their last part, and without it.
pub fn sort(cx: Context, rows: Rows, keep: Keep, drive: Drive) -> Result<()> {
    let (spool, mut runs) = (Spool::new(cx, cx.memory / 3), Runs::default());
    let lump = (cx.memory / (cx.threads * 6)).clamp(4096, 32 << 20);
    let make_run = |mut lump: Vec<Batch>| {
        for parts in lump.iter_mut().map(|batch| &mut batch.parts).filter(|_| keep.distinct) {
            let last = parts.len() - 1;
            parts.swap(last - 1, last);
        }
        let mut run = Vec::new();
        emit_sorted(&lump, keep, None, (cx.memory / 512).clamp(1024, BATCH_BYTES), &mut |batch| {
            spool.put(batch).map(|piece| run.push(piece))
        })?;
        Ok(run)
    };
    flow::run_in_lumps(cx, rows, (lump, keep.distinct), make_run, |run| {
        runs.runs.push(run);
        Ok(())
    })?;
    runs.merge(Context { memory: cx.memory / 2, ..cx }, &spool, keep, drive)
}
