//! Hands on the rows of a query or an `unnest` as those of an input.

use crate::engine::exec::pipeline::{Consumer, Flow, Producer, Push};
use crate::formats::batch::{Batch, Vector};
use crate::formats::spans::Spans;
use crate::model::Result;

pub struct Relabel(pub Vec<Relabelled>);

/// How a vector is made of those at these positions.
pub enum Relabelled {
    Same(usize),
    /// As cells, side by side.
    Cells(Vec<usize>),
}

impl Relabel {
    pub fn run(&self, input: Producer, consumer: Consumer) -> Flow {
        let step = |batch: Batch, push: Push| {
            let vectors = self.0.iter().map(|vector| vector.of(&batch)).collect::<Result<_>>()?;
            push(Batch::new(vectors, batch.rows()))
        };
        input(&mut |pipeline| consumer(pipeline.then(&step)))
    }
}

impl Relabelled {
    fn of(&self, batch: &Batch) -> Result<Vector> {
        let as_cells = |position: &usize| match &batch.vectors()[*position] {
            Vector::Spans(spans) => Ok(spans.clone()),
            Vector::Array(texts) => Spans::of_array(texts),
        };
        Ok(match self {
            Self::Same(position) => batch.vectors()[*position].clone(),
            Self::Cells(positions) => Vector::Spans(Spans::beside(
                positions.iter().map(as_cells).collect::<Result<_>>()?,
                batch.rows(),
            )),
        })
    }
}
