//! Cuts rows into the row groups or blocks of a typed file, whatever batches they came in.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use crate::formats::arrays;
use crate::model::Result;
use crate::runtime::parallel::{self, Emit};

/// Readers work on a group at a time, so even one of very short rows has no more than these.
const MAX_GROUP_ROWS: usize = 256 << 10;
/// An array takes some memory however few rows it has, so past so many the batches of a group are put together.
const MAX_HELD_ARRAYS: usize = 32 << 10;

pub struct RowGroups {
    group_bytes: usize,
    threads: usize,
    /// The group that is being filled.
    open: Vec<RecordBatch>,
    open_rows: usize,
    open_bytes: usize,
    /// They wait until there is one for each thread.
    full: Vec<Vec<RecordBatch>>,
}

fn together(batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    Ok(concat_batches(batches[0].schema_ref(), &batches)?)
}

impl RowGroups {
    pub fn new(group_bytes: usize, threads: usize) -> Self {
        Self {
            group_bytes,
            threads,
            open: Vec::new(),
            open_rows: 0,
            open_bytes: 0,
            full: Vec::new(),
        }
    }

    /// Takes more rows. Groups that are due go to `encode` on any thread, and what that makes to `write` in order.
    pub fn push<T: Send>(
        &mut self,
        batch: &RecordBatch,
        encode: impl Fn(RecordBatch) -> Result<T> + Sync,
        mut write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let mut sizes = vec![0; batch.num_rows()];
        batch
            .columns()
            .iter()
            .for_each(|array| arrays::add_row_bytes(array, &mut sizes));
        let mut start = 0;
        for (row, size) in sizes.into_iter().enumerate() {
            self.open_rows += 1;
            self.open_bytes += size as usize;
            if self.open_rows < MAX_GROUP_ROWS && self.open_bytes < self.group_bytes {
                continue;
            }
            self.open.push(batch.slice(start, row + 1 - start));
            start = row + 1;
            self.close_group();
            if self.full.len() == self.threads {
                self.write_full(&encode, &mut write)?;
            }
        }
        if start < batch.num_rows() {
            self.open.push(batch.slice(start, batch.num_rows() - start));
        }
        if self.open.len() * batch.num_columns() > MAX_HELD_ARRAYS {
            self.open = vec![together(std::mem::take(&mut self.open))?];
        }
        Ok(())
    }

    pub fn finish<T: Send>(
        mut self,
        encode: impl Fn(RecordBatch) -> Result<T> + Sync,
        write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        if !self.open.is_empty() {
            self.close_group();
        }
        self.write_full(encode, write)
    }

    fn close_group(&mut self) {
        self.full.push(std::mem::take(&mut self.open));
        self.open_rows = 0;
        self.open_bytes = 0;
    }

    fn write_full<T: Send>(
        &mut self,
        encode: impl Fn(RecordBatch) -> Result<T> + Sync,
        write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let work = |batches, emit: Emit<T>| emit(encode(together(batches)?)?);
        parallel::in_order(self.threads, self.full.drain(..).map(Ok), work, write)
    }
}
