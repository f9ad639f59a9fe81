//! Makes one value of all its rows, such as the counts of a report. That value is its one row, as JSON, so on a cluster
//! each task gives one and the service adds them up.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Consumer, Flow, Pipeline, Producer};
use crate::formats::batch::Batch;
use crate::model::Error;

type Work = Box<dyn Fn(Context, &[Producer]) -> Flow<Vec<u8>> + Send + Sync>;

pub struct Summarize {
    wanted_memory: usize,
    work: Work,
}

impl Summarize {
    pub fn new<T: Serialize>(
        wanted_memory: usize,
        work: impl Fn(Context, &[Producer]) -> Flow<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            wanted_memory,
            work: Box::new(move |cx, inputs| Ok(serde_json::to_vec(&work(cx, inputs)?).map_err(Error::internal)?)),
        }
    }

    pub fn wanted_memory(&self) -> usize {
        self.wanted_memory
    }

    pub fn run(&self, cx: Context, inputs: &[Producer], consumer: Consumer) -> Flow {
        let json = BinaryArray::from_iter_values([(self.work)(cx, inputs)?]);
        let row = Batch::new(Vec::new(), 1).with(Arc::new(json));
        consumer(Pipeline::of_batches(vec![row]))
    }
}

/// The values that are the rows of a [`Summarize`], in the order of its tasks.
pub fn summaries<T: DeserializeOwned + Send>(cx: Context, rows: Producer) -> Flow<Vec<T>> {
    pipeline::collect(cx, rows, |batch, push| {
        for json in batch.array(0).as_binary::<i32>().iter().flatten() {
            push(serde_json::from_slice(json).map_err(Error::internal)?)?;
        }
        Ok(())
    })
}
