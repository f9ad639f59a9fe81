//! Stores output rows as a table.

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::BATCH_BYTES;
use crate::formats::batch::Batch;
use crate::formats::output::{self, StoredBlock};
use crate::model::dataset::Table;
use crate::model::{Column, Result};
use crate::runtime::stop::Stop;
use crate::storage::segment::SegmentWriter;
use crate::storage::{Durability, FilePin, Staged, statistics};

/// Smaller batches are put together, since each block costs something whenever it is read.
const LEAST_BLOCK_BYTES: usize = BATCH_BYTES / 2;
/// A vector takes some memory however few rows it has, so no more than these wait.
const MOST_PENDING_VECTORS: usize = 4096;

/// A batch as far as it can be readied on any thread.
pub enum TableRows {
    Block(StoredBlock),
    Few(Batch),
}

impl TableRows {
    pub fn new(batch: &Batch, columns: &[Column]) -> Result<Self> {
        if batch.bytes() < LEAST_BLOCK_BYTES {
            batch.clone().compact().map(Self::Few)
        } else {
            output::to_block(batch, columns).map(Self::Block)
        }
    }
}

pub struct TableWriter<'a> {
    columns: &'a [Column],
    segment: SegmentWriter,
    nulls: Vec<u64>,
    written_bytes: u64,
    pending: Vec<Batch>,
    pending_bytes: usize,
}

impl<'a> TableWriter<'a> {
    pub fn new(cx: Context, columns: &'a [Column]) -> Result<Self> {
        let segment = SegmentWriter::new(cx.store, Durability::Durable)?;
        Ok(Self {
            columns,
            segment,
            nulls: vec![0; columns.len()],
            written_bytes: 0,
            pending: Vec::new(),
            pending_bytes: 0,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.written_bytes + self.pending_bytes as u64
    }

    pub fn push(&mut self, rows: TableRows) -> Result<()> {
        match rows {
            TableRows::Block(block) => {
                self.flush()?;
                self.write(&block)
            }
            TableRows::Few(batch) => {
                self.pending_bytes += batch.bytes();
                self.pending.push(batch);
                if self.pending.len() * self.pending[0].vectors().len() > MOST_PENDING_VECTORS {
                    self.pending = vec![Batch::concat(std::mem::take(&mut self.pending))?];
                }
                if self.pending_bytes < LEAST_BLOCK_BYTES {
                    Ok(())
                } else {
                    self.flush()
                }
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.pending_bytes = 0;
        let batch = Batch::concat(std::mem::take(&mut self.pending))?;
        self.write(&output::to_block(&batch, self.columns)?)
    }

    fn write(&mut self, block: &StoredBlock) -> Result<()> {
        for (count, more) in self.nulls.iter_mut().zip(&block.nulls) {
            *count += more;
        }
        self.written_bytes += block.bytes.len() as u64;
        self.segment.push(&block.bytes, block.rows)
    }

    pub fn finish(self, stop: &Stop) -> Result<(Table, FilePin)> {
        let (table, file) = self.into_staged()?;
        Ok((table, file.publish(stop)?))
    }

    /// The table, and its file, which is still to be published.
    pub fn into_staged(mut self) -> Result<(Table, Staged)> {
        self.flush()?;
        let format = output::block_format(self.columns);
        let statistics = statistics::sample(&self.segment.reader(), format, self.columns, None)?;
        let (mut segment, file) = self.segment.finish(format, self.columns.to_vec(), self.nulls)?;
        segment.statistics = statistics;
        for (column, nulls) in segment.columns.iter_mut().zip(&segment.nulls) {
            column.ty.empty = *nulls == segment.rows;
        }
        Ok((Table::of(segment), file))
    }
}
