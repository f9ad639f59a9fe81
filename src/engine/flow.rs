//! How rows move. A source hands *phases* to whoever drives it, one after another. A phase is a series of
//! tasks, each of which makes batches and takes them through every later stage on its own thread.

use arrow::array::Int64Array;

use super::Context;
use crate::formats::batch::Batch;
use crate::model::{Code, Error, Result};
use crate::parallel::{self, Emit};

/// The size that batches aim for.
pub const BATCH_BYTES: usize = crate::formats::read::BLOCK_BYTES;

pub type Task<'a> = Box<dyn FnOnce(Emit<Batch>) -> Result<()> + Send + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Short tasks on all threads, whose batches keep their order.
    Ordered,
    /// The same on one thread, for a stage that must see its rows in order.
    Serial,
    /// Long tasks on all threads, whose batches have no order.
    Free,
}

pub struct Phase<'a> {
    pub tasks: Box<dyn Iterator<Item = Result<Task<'a>>> + Send + 'a>,
    pub pace: Pace,
}

pub type Drive<'d> = &'d mut (dyn FnMut(Phase) -> Result<()> + Send);

/// A source of rows, which can be run more than once.
pub type Rows<'r> = &'r (dyn Fn(Drive) -> Result<()> + Sync);

pub type Stage<'s> = &'s (dyn Fn(Batch, Emit<Batch>) -> Result<()> + Sync);

impl<'a> Phase<'a> {
    /// A task for each item.
    pub fn of<I: Send + 'a>(
        items: impl Iterator<Item = Result<I>> + Send + 'a,
        pace: Pace,
        work: &'a (dyn Fn(I, Emit<Batch>) -> Result<()> + Sync),
    ) -> Self {
        let task = move |item: I| Box::new(move |emit: Emit<Batch>| work(item, emit)) as Task;
        Self { tasks: Box::new(items.map(move |item| item.map(task))), pace }
    }

    pub fn then<'b>(self, stage: Stage<'b>) -> Phase<'b>
    where
        'a: 'b,
    {
        let staged =
            move |task: Task<'a>| Box::new(move |emit: Emit<Batch>| task(&mut |batch| stage(batch, emit))) as Task;
        Phase { tasks: Box::new(self.tasks.map(move |task| task.map(staged))), pace: self.pace }
    }
}

fn spread<I, T: Send>(
    cx: Context,
    pace: Pace,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Emit<T>) -> Result<()> + Sync,
    sink: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    match pace {
        Pace::Ordered => parallel::in_order(cx.threads, items, work, sink),
        Pace::Serial => parallel::in_order(1, items, work, sink),
        Pace::Free => parallel::in_any_order(cx.threads, items, work, sink),
    }
}

/// Runs `rows`. `work` gets each batch that has rows on the thread that made it, and `sink` gets what that emits.
pub fn run<T: Send>(
    cx: Context,
    rows: Rows,
    work: impl Fn(Batch, Emit<T>) -> Result<()> + Sync,
    mut sink: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let task = |task: Task, emit: Emit<T>| {
        cx.control.check()?;
        task(&mut |batch| if batch.rows == 0 { Ok(()) } else { work(batch, emit) })
    };
    rows(&mut |phase| spread(cx, phase.pace, phase.tasks, task, &mut sink))
}

/// As [`run`], for a `sink` that returns false once it has had enough. Returns whether it took everything.
pub fn run_while<T: Send>(
    cx: Context,
    rows: Rows,
    work: impl Fn(Batch, Emit<T>) -> Result<()> + Sync,
    mut sink: impl FnMut(T) -> Result<bool> + Send,
) -> Result<bool> {
    let mut wanted = true;
    let ran = run(cx, rows, work, |made| {
        wanted = sink(made)?;
        if wanted { Ok(()) } else { Err(Error::internal("enough")) }
    });
    if wanted { ran.map(|()| true) } else { Ok(false) }
}

/// As [`run`], for work on about `bytes` of batches at once. Where `numbered`, each batch gets a last part
/// of numbers that rise with the order of the rows.
pub fn run_in_lumps<T: Send>(
    cx: Context,
    rows: Rows,
    (bytes, numbered): (usize, bool),
    work: impl Fn(Vec<Batch>) -> Result<T> + Sync,
    mut sink: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let group = |(mut number, tasks): (i64, Vec<Task>), emit: Emit<T>| {
        let (mut lump, mut held) = (Vec::new(), 0);
        for task in tasks {
            cx.control.check()?;
            task(&mut |mut batch| {
                if numbered {
                    number += batch.rows as i64;
                    let numbers = Int64Array::from_iter_values(number - batch.rows as i64..number);
                    batch = batch.with(std::sync::Arc::new(numbers));
                }
                held += batch.bytes().max(batch.rows * 16);
                lump.extend((batch.rows > 0).then_some(batch));
                if held >= bytes && !lump.is_empty() {
                    held = 0;
                    emit(work(std::mem::take(&mut lump))?)?;
                }
                Ok(())
            })?;
        }
        if lump.is_empty() { Ok(()) } else { emit(work(lump)?) }
    };
    let mut groups = 0;
    rows(&mut |mut phase| {
        // A batch may keep a whole block alive for a few of its cells, so the blocks are counted too.
        let size = if phase.pace == Pace::Free { 1 } else { (bytes / BATCH_BYTES * 2 / 3).max(1) };
        let next = || {
            groups += 1;
            let tasks = phase.tasks.by_ref().take(size).collect::<Result<Vec<_>>>();
            tasks.map(|tasks| (!tasks.is_empty()).then_some((groups << 34, tasks))).transpose()
        };
        spread(cx, phase.pace, std::iter::from_fn(next), group, &mut sink)
    })
}

/// Emits what `compute` makes of a batch, or where that is too large, of its halves, each with its first row.
pub fn in_halves<T>(
    batch: &Batch,
    start: usize,
    compute: &dyn Fn(&Batch) -> Result<T>,
    emit: Emit<(usize, T)>,
) -> Result<()> {
    match compute(batch) {
        Err(error) if error.code() == Code::TooLarge && batch.rows > 1 => {
            let half = batch.rows / 2;
            in_halves(&batch.slice(0, half), start, compute, emit)?;
            in_halves(&batch.slice(half, batch.rows - half), start + half, compute, emit)
        }
        computed => emit((start, computed?)),
    }
}

/// Passes each batch of `rows` through `compute`.
pub fn map(rows: Rows, compute: &(dyn Fn(&Batch) -> Result<Batch> + Sync), drive: Drive) -> Result<()> {
    let stage = |batch: Batch, emit: Emit<Batch>| in_halves(&batch, 0, compute, &mut |(_, batch)| emit(batch));
    rows(&mut |phase| drive(phase.then(&stage)))
}

/// The first `limit` rows. The source is not run further than that.
pub fn first(cx: Context, rows: Rows, limit: u64, drive: Drive) -> Result<()> {
    let (mut left, mut held) = (limit, Vec::new());
    let mut hand_on =
        |held: Vec<Batch>| drive(Phase::of(held.into_iter().map(Ok), Pace::Ordered, &|batch, emit| emit(batch)));
    if limit > 0 {
        run_while(
            cx,
            rows,
            |batch, emit| emit(batch),
            |batch: Batch| {
                held.push(batch.slice(0, left.min(batch.rows as u64) as usize));
                left -= left.min(batch.rows as u64);
                if held.len() == 4 * cx.threads {
                    hand_on(std::mem::take(&mut held))?;
                }
                Ok(left > 0)
            },
        )?;
    }
    hand_on(held)
}
