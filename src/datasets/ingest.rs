//! Stores an upload as a segment, and its skipped rows as another.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::formats::lines;
use crate::formats::read::{self, Limits, Reject, Revisit, Sink};
use crate::model::dataset::{Dataset, Layout, Table};
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Result, Type};
use crate::parallel::{self, Emit};
use crate::storage::segment::{Block, SegmentWriter};
use crate::storage::{Charge, Hold, Store};

/// How much of a skipped row is kept, so that its record stays within the limit.
const REJECT_BYTES: usize = 1 << 20;

struct Upload<'a> {
    store: &'a Arc<Store>,
    durable: bool,
    threads: usize,
    rows: SegmentWriter,
    rejects: Option<SegmentWriter>,
    /// Skipped rows that are not yet a block.
    rejected: (Vec<u8>, usize),
    spooled: Option<Charge>,
}

impl Upload<'_> {
    fn revisit<T: Send>(&self, work: Revisit<T>, mut sink: impl FnMut(T, usize) -> Result<()> + Send) -> Result<()> {
        let reader = self.rows.reader()?;
        let work = |block: &Block, emit: Emit<(T, usize)>| {
            emit((work(&reader.read(*block)?, block.rows as usize)?, block.rows as usize))
        };
        parallel::in_order(self.threads, reader.blocks.iter().map(Ok), work, |(made, rows)| sink(made, rows))
    }

    fn flush_rejects(&mut self) -> Result<()> {
        let (block, rows @ 1..) = std::mem::take(&mut self.rejected) else { return Ok(()) };
        let writer = self.rejects.take().map_or_else(|| SegmentWriter::new(self.store, self.durable), Ok)?;
        self.rejects.insert(writer).push(&block, rows)
    }
}

impl Sink for Upload<'_> {
    fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.rows.push(block, rows)
    }

    fn reject(&mut self, row: Reject) -> Result<()> {
        let (block, rows) = &mut self.rejected;
        for cell in [&row.line.to_string(), &row.reason, &row.text[..row.text.floor_char_boundary(REJECT_BYTES)]] {
            lines::push_cell(block, cell.as_bytes());
            block.push(b',');
        }
        lines::end_row(block);
        *rows += 1;
        if block.len() < read::BLOCK_BYTES { Ok(()) } else { self.flush_rejects() }
    }

    fn review(&mut self, look: Revisit<()>) -> Result<()> {
        self.revisit(look, |(), _| Ok(()))
    }

    fn rewrite(&mut self, change: Revisit<Vec<u8>>) -> Result<()> {
        let mut changed = SegmentWriter::new(self.store, self.durable)?;
        self.revisit(change, |block, rows| changed.push(&block, rows))?;
        self.rows = changed;
        Ok(())
    }

    fn spool(&mut self, source: &mut dyn Read) -> Result<File> {
        let ((mut file, charge), mut buffer) = (self.store.scratch()?, vec![0; read::BLOCK_BYTES]);
        let charge = self.spooled.get_or_insert(charge);
        while let count @ 1.. = source.read(&mut buffer)? {
            charge.add(count as u64)?;
            file.write_all(&buffer[..count])?;
        }
        Ok(file)
    }
}

/// A dataset that no row of the catalog names yet. Its files stay while the holds do.
pub fn ingest(
    store: &Arc<Store>,
    source: &mut (dyn Read + Send),
    options: &ReadOptions,
    limits: Limits,
    durable: bool,
) -> Result<(Dataset, Vec<Hold>)> {
    let rows = SegmentWriter::new(store, durable)?;
    let mut upload = Upload {
        store,
        durable,
        threads: limits.threads,
        rows,
        rejects: None,
        rejected: Default::default(),
        spooled: None,
    };
    let contents = read::read(source, options, limits, &mut upload)?;
    upload.flush_rejects()?;
    let (segment, hold) = upload.rows.publish(contents.layout, contents.columns, contents.nulls)?;
    let (mut dataset, mut holds) = (Dataset::new(None, Table::of(segment)), vec![hold]);
    dataset.table.columns.retain(|column| !column.name.is_empty());
    if let Some(rejects) = upload.rejects {
        let columns = [("line", DataType::Int64), ("reason", DataType::Utf8), ("text", DataType::Utf8)];
        let columns = columns.map(|(name, data)| Column { name: name.into(), ty: Type::spelled(data) });
        let (segment, hold) = rejects.publish(Layout::Lines, columns.into(), vec![0; 3])?;
        dataset.rejects = Table::of(segment);
        holds.push(hold);
    }
    Ok((Dataset { read: contents.used, warnings: contents.warnings, ..dataset }, holds))
}
