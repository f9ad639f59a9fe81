//! How rows move. A *producer* hands *pipelines* to its consumer, one after another. A pipeline is a series of
//! *morsels*: each makes some batches, and pushes them through every later step on its own thread.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow::array::Int64Array;

use super::context::Context;
use crate::formats::batch::Batch;
use crate::model::{Code, Error, Result};
use crate::runtime::parallel::{self, Emit, Lookahead};

/// The size that batches aim for.
pub const BATCH_BYTES: usize = crate::formats::read::BLOCK_BYTES;
/// What is made of a row is taken to need so much, however narrow the row is.
const MIN_ROW_BYTES: usize = 32;

/// Why a producer ends before its last row.
pub enum Interrupt {
    Failed(Error),
    /// A consumer has all the rows that it wants. Only [`run_while`] says so, and it takes the answer itself.
    Satisfied,
}

impl<E: Into<Error>> From<E> for Interrupt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Interrupt {
    /// For the outermost consumer.
    pub fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::Satisfied => Error::internal("rows were cut short, and nothing asked for that"),
        }
    }
}

pub type Flow<T = ()> = Result<T, Interrupt>;
pub type Push<'a, T = Batch> = Emit<'a, T, Interrupt>;
pub type Consumer<'a> = &'a mut (dyn FnMut(Pipeline) -> Flow + Send);
/// It may be run more than once.
pub type Producer<'a> = &'a (dyn Fn(Consumer) -> Flow + Sync);
/// A producer that reads its table from the row at this position on, with which a segment starts.
pub type ProducerFrom<'a> = &'a (dyn Fn(u64, Consumer) -> Flow + Sync);

type Morsel<'a> = Box<dyn FnOnce(Push) -> Flow + Send + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub enum Schedule {
    /// Short morsels on all threads, whose batches keep their order.
    Ordered,
    /// The same on one thread, for a step that must see its rows in order.
    Serial,
    /// Long morsels on all threads, whose batches have no order.
    Unordered,
}

pub struct Pipeline<'a> {
    morsels: Box<dyn Iterator<Item = Result<Morsel<'a>>> + Send + 'a>,
    schedule: Schedule,
    blocks_per_morsel: usize,
    lookahead_bytes: usize,
}

impl<'a> Pipeline<'a> {
    /// A morsel for each item.
    pub fn new<I: Send + 'a>(
        items: impl Iterator<Item = Result<I>> + Send + 'a,
        schedule: Schedule,
        work: &'a (dyn Fn(I, Push) -> Flow + Sync),
    ) -> Self {
        let morsel = move |item: I| Box::new(move |push: Push| work(item, push)) as Morsel;
        Self {
            morsels: Box::new(items.map(move |item| item.map(morsel))),
            schedule,
            blocks_per_morsel: 1,
            lookahead_bytes: 0,
        }
    }

    /// For morsels that each read up to so many blocks, so that fewer of them make a chunk.
    pub fn with_blocks_per_morsel(self, blocks_per_morsel: usize) -> Self {
        Self {
            blocks_per_morsel,
            ..self
        }
    }

    /// For long morsels that keep their order. What is made of so many bytes of their batches may wait for its turn.
    pub fn with_lookahead(self, lookahead_bytes: usize) -> Self {
        Self {
            lookahead_bytes,
            ..self
        }
    }

    pub fn of_batches(batches: Vec<Batch>) -> Self {
        Self::new(batches.into_iter().map(Ok), Schedule::Ordered, &|batch, push| {
            push(batch)
        })
    }

    pub fn serial(self) -> Self {
        Self {
            schedule: Schedule::Serial,
            ..self
        }
    }

    /// Gives each batch a last vector of ordinals. `morsels` counts those of all pipelines of one producer.
    pub fn numbered<'b>(self, morsels: &'b AtomicI64) -> Pipeline<'b>
    where
        'a: 'b,
    {
        let numbered = move |morsel: Morsel<'a>| {
            let mut next_ordinal = morsels.fetch_add(1, Relaxed) << ROW_BITS;
            Box::new(move |push: Push| {
                morsel(&mut |batch| {
                    let ordinals = next_ordinal..next_ordinal + batch.rows() as i64;
                    next_ordinal = ordinals.end;
                    push(batch.with(Arc::new(Int64Array::from_iter_values(ordinals))))
                })
            }) as Morsel
        };
        Pipeline {
            morsels: Box::new(self.morsels.map(move |morsel| morsel.map(numbered))),
            schedule: self.schedule,
            blocks_per_morsel: self.blocks_per_morsel,
            lookahead_bytes: self.lookahead_bytes,
        }
    }

    /// Adds a step, which gets each batch on the thread that made it.
    pub fn then<'b>(self, step: &'b (dyn Fn(Batch, Push) -> Flow + Sync)) -> Pipeline<'b>
    where
        'a: 'b,
    {
        let longer =
            move |morsel: Morsel<'a>| Box::new(move |push: Push| morsel(&mut |batch| step(batch, push))) as Morsel;
        Pipeline {
            morsels: Box::new(self.morsels.map(move |morsel| morsel.map(longer))),
            schedule: self.schedule,
            blocks_per_morsel: self.blocks_per_morsel,
            lookahead_bytes: self.lookahead_bytes,
        }
    }

    /// Tells `note` the rows of each batch, and how long its morsel worked on it.
    pub fn timed<'b>(self, note: &'b (dyn Fn(usize, Duration) + Sync)) -> Pipeline<'b>
    where
        'a: 'b,
    {
        let timed = move |morsel: Morsel<'a>| {
            Box::new(move |push: Push| {
                let mut since = Instant::now();
                let ran = morsel(&mut |batch: Batch| {
                    note(batch.rows(), since.elapsed());
                    let pushed = push(batch);
                    since = Instant::now();
                    pushed
                });
                note(0, since.elapsed());
                ran
            }) as Morsel
        };
        Pipeline {
            morsels: Box::new(self.morsels.map(move |morsel| morsel.map(timed))),
            schedule: self.schedule,
            blocks_per_morsel: self.blocks_per_morsel,
            lookahead_bytes: self.lookahead_bytes,
        }
    }
}

/// `work` pushes each result with the bytes of the rows that it was made of.
fn run_items<I, T: Send>(
    cx: Context,
    schedule: Schedule,
    lookahead_bytes: usize,
    items: impl Iterator<Item = Result<I>> + Send,
    work: impl Fn(I, Push<(T, usize)>) -> Flow + Sync,
    mut sink: impl FnMut(T) -> Flow + Send,
) -> Flow {
    let lookahead = Lookahead::<(T, usize)> {
        bytes: lookahead_bytes,
        measure: |measured| measured.1,
    };
    let sink = |(made, _): (T, usize)| sink(made);
    match schedule {
        Schedule::Ordered => parallel::in_order_ahead(cx.threads, lookahead, items, work, sink),
        Schedule::Serial => parallel::in_order(1, items, work, sink),
        Schedule::Unordered => parallel::in_any_order(cx.threads, items, work, sink),
    }
}

/// Runs a producer. `work` gets each batch that has rows on the thread that made it, and `sink` gets what that
/// pushes, one at a time.
pub fn run<T: Send>(
    cx: Context,
    producer: Producer,
    work: impl Fn(Batch, Push<T>) -> Flow + Sync,
    mut sink: impl FnMut(T) -> Flow + Send,
) -> Flow {
    producer(&mut |pipeline| {
        let lookahead_bytes = pipeline.lookahead_bytes;
        let run_morsel = |morsel: Morsel, push: Push<(T, usize)>| {
            cx.check_stop()?;
            morsel(&mut |batch| {
                if batch.rows() == 0 {
                    return Ok(());
                }
                let bytes = match lookahead_bytes {
                    0 => 0,
                    _ => batch.bytes().max(batch.rows() * MIN_ROW_BYTES),
                };
                work(batch, &mut |made| push((made, bytes)))
            })
        };
        run_items(
            cx,
            pipeline.schedule,
            lookahead_bytes,
            pipeline.morsels,
            run_morsel,
            &mut sink,
        )
    })
}

/// As [`run`], and returns all that `work` pushes.
pub fn collect<T: Send>(cx: Context, producer: Producer, work: impl Fn(Batch, Push<T>) -> Flow + Sync) -> Flow<Vec<T>> {
    let mut items = Vec::new();
    run(cx, producer, work, |item| {
        items.push(item);
        Ok(())
    })?;
    Ok(items)
}

/// As [`run`], until `sink` breaks. Returns whether it did.
pub fn run_while<T: Send>(
    cx: Context,
    producer: Producer,
    work: impl Fn(Batch, Push<T>) -> Flow + Sync,
    mut sink: impl FnMut(T) -> Flow<ControlFlow<()>> + Send,
) -> Flow<ControlFlow<()>> {
    let mut last_answer = ControlFlow::Continue(());
    let ran = run(cx, producer, work, |made| {
        last_answer = sink(made)?;
        if last_answer.is_break() {
            Err(Interrupt::Satisfied)
        } else {
            Ok(())
        }
    });
    if last_answer.is_break() {
        Ok(last_answer)
    } else {
        ran.map(|()| last_answer)
    }
}

/// How batches are gathered for work that is better done on many rows at once.
#[derive(Clone, Copy)]
pub struct Chunking {
    pub bytes: usize,
    /// What a row counts for however narrow it is, since the work takes memory for each.
    pub min_row_bytes: usize,
    /// Whether each batch gets one more column, of *ordinals*: numbers that rise with the order of the rows.
    /// The sink then gets the chunks in that order. Any number may wait for it, so the work must put them aside.
    pub adds_ordinals: bool,
}

/// Each thread numbers its own rows, so an ordinal is the position of a group of morsels, and in these low bits that
/// of a row in the group. Ordinals stay below 2^62 for the first 2^28 groups, which is some 60 TB.
const ROW_BITS: u32 = 34;

/// As [`run`], but `work` gets a chunk of batches. No chunk is empty.
pub fn run_in_chunks<T: Send>(
    cx: Context,
    producer: Producer,
    chunking: Chunking,
    work: impl Fn(Vec<Batch>) -> Flow<T> + Sync,
    mut sink: impl FnMut(T) -> Flow + Send,
) -> Flow {
    let run_group = |(group, morsels): (i64, Vec<Morsel>), push: Push<(T, usize)>| {
        let mut next_ordinal = group << ROW_BITS;
        let mut chunk = Vec::new();
        let mut chunk_bytes = 0;
        for morsel in morsels {
            cx.check_stop()?;
            morsel(&mut |mut batch| {
                if batch.rows() == 0 {
                    return Ok(());
                }
                if chunking.adds_ordinals {
                    let ordinals = next_ordinal..next_ordinal + batch.rows() as i64;
                    next_ordinal = ordinals.end;
                    batch = batch.with(Arc::new(Int64Array::from_iter_values(ordinals)));
                }
                chunk_bytes += batch.bytes().max(batch.rows() * chunking.min_row_bytes);
                chunk.push(batch);
                if chunk_bytes < chunking.bytes {
                    return Ok(());
                }
                push((work(std::mem::take(&mut chunk))?, std::mem::take(&mut chunk_bytes)))
            })?;
        }
        if chunk.is_empty() {
            Ok(())
        } else {
            push((work(chunk)?, chunk_bytes))
        }
    };
    let mut groups = 0;
    producer(&mut |mut pipeline| {
        // A batch may keep its whole block alive for a few of its cells, so a group has fewer blocks than a chunk
        // has room for. That also lets most groups end as one chunk.
        let group_size = match pipeline.schedule {
            Schedule::Unordered => 1,
            _ => (chunking.bytes / BATCH_BYTES * 2 / 3 / pipeline.blocks_per_morsel).max(1),
        };
        let most_groups = pipeline
            .morsels
            .size_hint()
            .1
            .map_or(usize::MAX, |morsels| morsels.div_ceil(group_size));
        let next_group = || {
            groups += 1;
            let morsels = pipeline.morsels.by_ref().take(group_size).collect::<Result<Vec<_>>>();
            morsels
                .map(|morsels| (!morsels.is_empty()).then_some((groups, morsels)))
                .transpose()
        };
        // Rows that have no order may still come to an operator that keeps it, as SQL's groups do.
        let (schedule, lookahead_bytes) = match pipeline.schedule {
            Schedule::Unordered if chunking.adds_ordinals => (Schedule::Ordered, usize::MAX),
            schedule => (schedule, pipeline.lookahead_bytes),
        };
        run_items(
            cx,
            schedule,
            lookahead_bytes,
            std::iter::from_fn(next_group).take(most_groups),
            run_group,
            &mut sink,
        )
    })
}

/// Pushes what `compute` makes of a batch. Where that is `too_large`, it pushes what it makes of each half.
/// `compute` is also told where its rows start in the batch.
pub fn in_halves<T>(batch: &Batch, compute: &dyn Fn(&Batch, usize) -> Result<T>, push: Push<T>) -> Flow {
    let mut pending = vec![(0, batch.rows())];
    while let Some((start, rows)) = pending.pop() {
        let computed = if rows == batch.rows() {
            compute(batch, 0)
        } else {
            compute(&batch.slice(start, rows), start)
        };
        match computed {
            Err(error) if error.code() == Code::TooLarge && rows > 1 => {
                pending.push((start + rows / 2, rows - rows / 2));
                pending.push((start, rows / 2));
            }
            computed => push(computed?)?,
        }
    }
    Ok(())
}
