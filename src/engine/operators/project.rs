//! The operators that work on each batch by itself: one computes columns, and one drops rows.

use crate::engine::evaluate::compiled::Evaluator;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{self, Consumer, Flow, Producer, Push};
use crate::formats::batch::{Batch, Vector};
use crate::model::expr::Expr;
use crate::model::{Code, Error, Result, limits};

pub fn row_too_large() -> Error {
    Code::TooLarge.because("A row of the result is larger than 16 MiB. Select fewer or shorter columns.")
}

pub struct Project {
    /// For each slot, how it is made, and whether it is a computed part of a record.
    columns: Vec<(Evaluator, bool)>,
}

impl Project {
    pub fn new(layout: &Layout, evaluators: Vec<Evaluator>) -> Self {
        let column = |(slot, evaluator): (&Slot, Evaluator)| {
            let is_computed = matches!(evaluator, Evaluator::Apply(..)) && !matches!(slot, Slot::Hidden(_));
            (evaluator, is_computed)
        };
        Self {
            columns: layout.slots().zip(evaluators).map(column).collect(),
        }
    }

    pub fn run(&self, input: Producer, consumer: Consumer) -> Flow {
        let step = |batch: Batch, push: Push| pipeline::in_halves(&batch, &|part, _| self.apply(part), push);
        input(&mut |pipeline| consumer(pipeline.then(&step)))
    }

    /// An expression can make much of little, so the columns are measured as they are made.
    fn apply(&self, batch: &Batch) -> Result<Batch> {
        let mut vectors: Vec<Vector> = Vec::with_capacity(self.columns.len());
        let mut computed_bytes = 0;
        for (evaluator, is_computed) in &self.columns {
            let vector = evaluator.vector(batch)?;
            if *is_computed {
                computed_bytes += vector.bytes();
            }
            if computed_bytes > limits::RECORD_BYTES + crate::formats::arrays::OFFSET_BYTES * self.columns.len() {
                return Err(row_too_large());
            }
            vectors.push(vector);
        }
        Ok(Batch::new(vectors, batch.rows()))
    }
}

pub struct Filter {
    condition: Expr,
    /// None where the scan below applies it. The batches then pass as they are.
    predicate: Option<Evaluator>,
    /// The positions of the vectors that are handed on.
    kept: Vec<usize>,
}

impl Filter {
    pub fn new(condition: Expr, predicate: Evaluator, kept: Vec<usize>) -> Self {
        Self {
            condition,
            predicate: Some(predicate),
            kept,
        }
    }

    pub fn condition(&self) -> &Expr {
        &self.condition
    }

    pub fn leave_to_scan(&mut self) {
        self.predicate = None;
    }

    pub fn is_left_to_scan(&self) -> bool {
        self.predicate.is_none()
    }

    pub fn run(&self, input: Producer, consumer: Consumer) -> Flow {
        let Some(predicate) = &self.predicate else {
            return input(consumer);
        };
        let step = |batch: Batch, push: Push| {
            let passing = predicate.passing_rows(&batch)?;
            let batch = batch.select(&self.kept);
            push(if passing.len() == batch.rows() {
                batch
            } else {
                batch.take(&passing)?
            })
        };
        input(&mut |pipeline| consumer(pipeline.then(&step)))
    }
}
