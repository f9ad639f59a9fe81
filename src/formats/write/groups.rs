//! Regroups batches into the row groups or blocks of a typed file, and encodes those on other threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use arrow::array::RecordBatch;

use crate::formats::arrays;
use crate::model::{Error, Result};
use crate::parallel::{self, Emit};

const GROUP_ROWS: usize = 256 << 10;

type Encode<T> = Arc<dyn Fn(RecordBatch) -> Result<T> + Send + Sync>;

pub struct Groups<T> {
    encode: Encode<T>,
    group_bytes: usize,
    threads: usize,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    running: VecDeque<JoinHandle<Result<T>>>,
}

fn encode_all<T>(encode: &Encode<T>, batches: Vec<RecordBatch>) -> Result<T> {
    let group = arrow::compute::concat_batches(batches[0].schema_ref(), &batches)?;
    drop(batches);
    encode(group)
}

impl<T: Send + 'static> Groups<T> {
    pub fn new(
        group_bytes: usize,
        threads: usize,
        encode: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            encode: Arc::new(encode),
            group_bytes,
            threads,
            held: Vec::new(),
            rows: 0,
            bytes: 0,
            running: VecDeque::new(),
        }
    }

    /// Takes more rows, and hands on any groups that are due.
    pub fn push(&mut self, batch: RecordBatch, emit: Emit<T>) -> Result<()> {
        let (mut sizes, mut start) = (vec![0; batch.num_rows()], 0);
        batch.columns().iter().for_each(|array| arrays::add_row_bytes(array, &mut sizes));
        for (row, size) in sizes.into_iter().enumerate() {
            (self.rows, self.bytes) = (self.rows + 1, self.bytes + size as usize);
            if self.rows < GROUP_ROWS && self.bytes < self.group_bytes {
                continue;
            }
            self.held.push(batch.slice(start, row + 1 - start));
            (start, self.rows, self.bytes) = (row + 1, 0, 0);
            self.wait(self.threads - 1, emit)?;
            let (encode, group) = (self.encode.clone(), std::mem::take(&mut self.held));
            let thread = std::thread::Builder::new().stack_size(parallel::STACK_BYTES);
            self.running.push_back(thread.spawn(move || parallel::guarded(|| encode_all(&encode, group)))?);
        }
        self.held.extend((start < batch.num_rows()).then(|| batch.slice(start, batch.num_rows() - start)));
        Ok(())
    }

    fn wait(&mut self, most: usize, emit: Emit<T>) -> Result<()> {
        while self.running.len() > most
            && let Some(oldest) = self.running.pop_front()
        {
            emit(oldest.join().map_err(|_| Error::internal("an encoder stopped"))??)?;
        }
        Ok(())
    }

    pub fn finish(&mut self, emit: Emit<T>) -> Result<()> {
        let last = (!self.held.is_empty()).then(|| encode_all(&self.encode, std::mem::take(&mut self.held)));
        self.wait(0, emit)?;
        last.map_or(Ok(()), |group| emit(group?))
    }
}
