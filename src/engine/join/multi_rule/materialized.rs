//! One input of a join, put aside so that it can be read several times. Its rows are numbered from 0.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;

use super::best_rows::{BestRows, Candidates, RowChoice};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Consumer, Flow, Interrupt, Pipeline, Producer, Push, Schedule};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;

/// The operator that puts an input aside. Its positions are in that input.
pub struct Materialize {
    pub compared: Vec<usize>,
    pub carried: Vec<usize>,
    /// Set where only the best row of each key can be output.
    pub choice: Option<RowChoice>,
}

pub struct Materialized<'a> {
    spill: &'a Spill<'a>,
    materialize: &'a (dyn Fn() -> Flow<Vec<Piece>> + Sync),
    /// The input is read once it is first needed.
    pieces: OnceLock<Result<Vec<Piece>>>,
}

/// What the rules read of some rows is kept apart from what is output, so that no pass reads the latter.
pub struct Piece {
    numbers: Range<i64>,
    compared: Spilled,
    carried: Spilled,
}

impl Piece {
    fn numbers(&self) -> Arc<Int64Array> {
        Arc::new(Int64Array::from_iter_values(self.numbers.clone()))
    }
}

/// The compared vectors of some rows, and their carried ones.
type Parts = (Spilled, Spilled);

/// A batch on its way to the one thread that sees all in order.
enum Arrival {
    Candidates(Candidates),
    PutAside(Parts),
}

impl Materialize {
    /// Only the best rows are held in `cx.memory`, which is free since no pass has begun.
    pub fn run(&self, cx: Context, spill: &Spill, input: Producer) -> Flow<Vec<Piece>> {
        let put_aside = |batch: Batch| -> Result<Parts> {
            Ok((
                spill.put(batch.select(&self.compared))?,
                spill.put(batch.select(&self.carried))?,
            ))
        };
        let mut parts = Vec::new();
        // Once it has given up, all later rows are kept. The pass chooses among what is left.
        let mut best = self.choice.map(|choice| BestRows::new(choice, cx.threads));
        let is_choosing = AtomicBool::new(best.is_some());
        let finish = |best: Option<BestRows>, parts: &mut Vec<Parts>| -> Result<()> {
            is_choosing.store(false, Relaxed);
            for batch in best.map(BestRows::finish).transpose()?.unwrap_or_default() {
                parts.push(put_aside(batch)?);
            }
            Ok(())
        };
        let prepare = |batch: Batch, push: Push<Arrival>| {
            push(match self.choice.filter(|_| is_choosing.load(Relaxed)) {
                Some(choice) => Arrival::Candidates(Candidates::new(batch, choice, cx.threads)?),
                None => Arrival::PutAside(put_aside(batch)?),
            })
        };
        pipeline::run(cx, input, prepare, |arrival| {
            match (arrival, &mut best) {
                (Arrival::Candidates(candidates), Some(rows)) => {
                    if !rows.add(candidates, cx.memory)? {
                        finish(best.take(), &mut parts)?;
                    }
                }
                (Arrival::Candidates(candidates), None) => parts.push(put_aside(candidates.batch)?),
                (Arrival::PutAside(own), _) => parts.push(own),
            }
            Ok(())
        })?;
        finish(best, &mut parts)?;
        let mut end = 0;
        let numbered = |(compared, carried): Parts| {
            let start = end;
            end += compared.rows() as i64;
            Piece {
                numbers: start..end,
                compared,
                carried,
            }
        };
        Ok(parts.into_iter().map(numbered).collect())
    }
}

impl<'a> Materialized<'a> {
    /// `materialize` runs a [`Materialize`] into `spill`.
    pub fn new(spill: &'a Spill<'a>, materialize: &'a (dyn Fn() -> Flow<Vec<Piece>> + Sync)) -> Self {
        Self {
            spill,
            materialize,
            pieces: OnceLock::new(),
        }
    }

    fn pieces(&self) -> Result<&[Piece]> {
        let pieces = self
            .pieces
            .get_or_init(|| (self.materialize)().map_err(Interrupt::into_error));
        pieces.as_deref().map_err(Clone::clone)
    }

    pub fn count(&self) -> Flow<u64> {
        Ok(self.pieces()?.last().map_or(0, |piece| piece.numbers.end as u64))
    }

    /// Hands on the rows that are not `taken`: their numbers, and then the compared vectors at these positions.
    pub fn produce_free(&self, positions: &[usize], taken: Option<&BooleanBuffer>, consumer: Consumer) -> Flow {
        let read = |piece: &Piece, push: Push| {
            let rows = piece.compared.rows();
            let free = taken
                .map(|taken| Vec::from_iter((!&taken.slice(piece.numbers.start as usize, rows)).set_indices_u32()));
            if free.as_ref().is_some_and(Vec::is_empty) {
                return Ok(());
            }
            let compared = self.spill.get(&piece.compared)?.select(positions);
            let batch = Batch::new([&[Vector::Array(piece.numbers())], compared.vectors()].concat(), rows);
            push(match free {
                Some(free) if free.len() < rows => batch.take(&free)?,
                _ => batch,
            })
        };
        consumer(Pipeline::new(self.pieces()?.iter().map(Ok), Schedule::Ordered, &read))
    }

    /// Hands on the carried vectors of all rows, and then their numbers.
    pub fn produce_carried(&self, consumer: Consumer) -> Flow {
        let read = |piece: &Piece, push: Push| push(self.spill.get(&piece.carried)?.with(piece.numbers()));
        consumer(Pipeline::new(self.pieces()?.iter().map(Ok), Schedule::Ordered, &read))
    }

    fn piece_with(&self, number: i64) -> Result<&Piece> {
        let pieces = self.pieces()?;
        Ok(&pieces[pieces.partition_point(|piece| piece.numbers.end <= number)])
    }

    /// One row's value in the compared vector at `position`, which is binary.
    pub fn compared_bytes(&self, number: i64, position: usize) -> Result<Vec<u8>> {
        let piece = self.piece_with(number)?;
        let batch = self.spill.get(&piece.compared)?;
        Ok(batch
            .array(position)
            .as_binary::<i32>()
            .value((number - piece.numbers.start) as usize)
            .to_vec())
    }

    /// The carried vectors of some rows, among which is the one with this number, and the numbers of all of them.
    pub fn carried_around(&self, number: i64) -> Result<(Batch, Range<i64>)> {
        let piece = self.piece_with(number)?;
        Ok((self.spill.get(&piece.carried)?, piece.numbers.clone()))
    }
}
