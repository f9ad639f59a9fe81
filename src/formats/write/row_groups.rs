//! Cuts rows into the row groups or blocks of a typed file, whatever batches they came in.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;

use crate::formats::arrays;
use crate::model::Result;
use crate::runtime::parallel::{self, Emit};

/// Readers work on a group at a time, so even one of very short rows has no more than these.
const MAX_GROUP_ROWS: usize = 256 << 10;
/// An array takes some memory however few rows it has, so past so many the batches of a group are put together.
const MAX_HELD_ARRAYS: usize = 32 << 10;

/// The rows of one group, in at least one batch.
pub type Group = Vec<RecordBatch>;

pub struct RowGroups {
    group_bytes: usize,
    threads: usize,
    /// The group that is being filled.
    open: Group,
    open_rows: usize,
    open_bytes: usize,
    /// They wait until there is one for each thread.
    full: Vec<Group>,
}

fn together(batches: Group) -> Result<RecordBatch> {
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

    /// Takes more rows. Groups that are due go to `take`, one for each thread at a time.
    pub fn cut(&mut self, batch: &RecordBatch, mut take: impl FnMut(Vec<Group>) -> Result<()>) -> Result<()> {
        let rows = batch.num_rows();
        let all_rows = |array: &ArrayRef| arrays::bytes(array, 0..rows);
        let bytes: usize = batch.columns().iter().map(all_rows).sum();
        let mut start = 0;
        if self.has_room_after(rows, bytes) {
            self.open_rows += rows;
            self.open_bytes += bytes;
        } else {
            let mut sizes = vec![0; rows];
            for array in batch.columns() {
                arrays::add_row_bytes(array, &mut sizes);
            }
            for (row, size) in sizes.into_iter().enumerate() {
                if self.has_room_after(1, size as usize) {
                    self.open_rows += 1;
                    self.open_bytes += size as usize;
                    continue;
                }
                self.open.push(batch.slice(start, row + 1 - start));
                start = row + 1;
                self.close_group();
                if self.full.len() == self.threads {
                    take(std::mem::take(&mut self.full))?;
                }
            }
        }
        if start < rows {
            self.open.push(batch.slice(start, rows - start));
        }
        if self.open.len() * batch.num_columns() > MAX_HELD_ARRAYS {
            self.open = vec![together(std::mem::take(&mut self.open))?];
        }
        Ok(())
    }

    /// The groups that have not been due.
    pub fn into_rest(mut self) -> Vec<Group> {
        if !self.open.is_empty() {
            self.close_group();
        }
        self.full
    }

    /// Takes more rows. Groups that are due go to `encode` on any thread, and what that makes to `write` in order.
    pub fn push<T: Send>(
        &mut self,
        batch: &RecordBatch,
        encode: impl Fn(RecordBatch) -> Result<T> + Sync,
        mut write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        self.cut(batch, |groups| write_groups(groups, &encode, &mut write))
    }

    pub fn finish<T: Send>(
        self,
        encode: impl Fn(RecordBatch) -> Result<T> + Sync,
        write: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        write_groups(self.into_rest(), encode, write)
    }

    /// Whether the open group stays open with so much more.
    fn has_room_after(&self, rows: usize, bytes: usize) -> bool {
        self.open_rows + rows < MAX_GROUP_ROWS && self.open_bytes + bytes < self.group_bytes
    }

    fn close_group(&mut self) {
        self.full.push(std::mem::take(&mut self.open));
        self.open_rows = 0;
        self.open_bytes = 0;
    }
}

/// Each group gets a thread.
fn write_groups<T: Send>(
    groups: Vec<Group>,
    encode: impl Fn(RecordBatch) -> Result<T> + Sync,
    write: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let work = |batches, emit: Emit<T>| emit(encode(together(batches)?)?);
    parallel::in_order(groups.len(), groups.into_iter().map(Ok), work, write)
}
