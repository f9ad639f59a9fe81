//! Takes output rows to where they are wanted: a file, the first rows for paging, and a table to save.

use arrow::array::AsArray;

use super::flow::{self, Rows};
use super::shape::Projection;
use super::{Context, Targets};
use crate::formats::batch::Batch;
use crate::formats::output;
use crate::formats::write::hive::Files;
use crate::formats::write::{Encoder, Means, Piece};
use crate::model::dataset::Table;
use crate::model::job::ResultFile;
use crate::model::plan::Plan;
use crate::model::{Code, Column, Result, limits};
use crate::parallel::Emit;
use crate::storage::Hold;
use crate::storage::segment::SegmentWriter;

/// A table that is being stored.
pub struct TableWriter<'a> {
    columns: &'a [Column],
    segment: SegmentWriter,
    nulls: Vec<u64>,
    /// Lines that are too few yet for a block.
    pending: (Vec<u8>, usize),
}

impl<'a> TableWriter<'a> {
    pub fn new(cx: Context, columns: &'a [Column]) -> Result<Self> {
        Ok(Self {
            columns,
            segment: SegmentWriter::new(cx.store, crate::storage::Durability::Durable)?,
            nulls: vec![0; columns.len()],
            pending: Default::default(),
        })
    }

    pub fn push(&mut self, (block, nulls): &(Vec<u8>, Vec<u64>), rows: usize) -> Result<()> {
        self.nulls.iter_mut().zip(nulls).for_each(|(count, more)| *count += more);
        self.pending.0.extend_from_slice(block);
        self.pending.1 += rows;
        let joinable = output::layout(self.columns) == crate::model::dataset::Layout::Lines;
        if joinable && self.pending.0.len() < flow::BATCH_BYTES / 2 { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let (block, rows) = std::mem::take(&mut self.pending);
        if rows == 0 { Ok(()) } else { self.segment.push(&block, rows) }
    }

    pub fn finish(mut self, stop: &crate::stop::Stop) -> Result<(Table, Hold)> {
        self.flush()?;
        let (mut segment, hold) =
            self.segment.publish(output::layout(self.columns), self.columns.to_vec(), self.nulls, stop)?;
        segment
            .columns
            .iter_mut()
            .zip(&segment.nulls)
            .for_each(|(column, nulls)| column.ty.empty = *nulls == segment.rows);
        Ok((Table::of(segment), hold))
    }
}

#[derive(Default)]
pub struct Delivered {
    pub rows: u64,
    pub bytes: u64,
    pub files: Vec<ResultFile>,
    pub preview: Option<Table>,
    pub saved: Option<Table>,
    pub holds: Vec<Hold>,
}

/// What a thread makes of one batch.
struct Encoded {
    rows: usize,
    pieces: Vec<(String, Piece)>,
    block: Option<(Vec<u8>, Vec<u64>)>,
    batch: Batch,
}

pub fn encoder(plan: &Plan) -> Result<Encoder> {
    let columns = plan.columns().into_iter().enumerate().filter(|(n, _)| !plan.partition_by.contains(n));
    Encoder::new(columns.map(|(_, column)| column).collect(), &plan.output)
}

pub fn check_rows(plan: &Plan, rows: u64) -> Result<()> {
    match plan.max_rows.filter(|most| rows > *most) {
        None => Ok(()),
        Some(most) => Err(Code::TooManyRows
            .because(format!(
                "The result has more than {most} rows. Check the keys with \"report\": true, or raise max_rows."
            ))
            .at("/max_rows")),
    }
}

pub fn check_bytes(bytes: u64, most: u64) -> Result<()> {
    if bytes <= most {
        return Ok(());
    }
    let most = bytesize::ByteSize(most);
    Err(Code::TooLarge
        .because(format!("The result is larger than {most}. Check the keys, select less, or raise --max-result.")))
}

/// Encodes a batch, apart for each of its folders.
fn pieces(plan: &Plan, projection: &Projection, encoder: &Encoder, batch: &Batch) -> Result<Vec<(String, Piece)>> {
    if plan.partition_by.is_empty() {
        return Ok(vec![(String::new(), encoder.encode(batch)?)]);
    }
    let (folders, rows) = (batch.last().as_binary::<i32>(), projection.without(batch, &plan.partition_by));
    let starts: Vec<_> = (0..=batch.rows)
        .filter(|row| *row == 0 || *row == batch.rows || folders.value(*row) != folders.value(row - 1))
        .collect();
    let piece = |run: &[usize]| {
        Ok((
            String::from_utf8_lossy(folders.value(run[0])).into(),
            encoder.encode(&rows.slice(run[0], run[1] - run[0]))?,
        ))
    };
    starts.windows(2).map(piece).collect()
}

pub fn deliver(cx: Context, plan: &Plan, rows: Rows, targets: Targets, means: Means) -> Result<Delivered> {
    let (columns, encoder) = (plan.columns(), encoder(plan)?);
    let projection = &Projection::new(&plan.select, &plan.partition_by, &cx.control.stop)?;
    let Targets { file, id, preview, save, max_bytes } = targets;
    let mut files = file.map(|out| Files::new(&encoder, out, means, id)).transpose()?;
    let table = |wanted: bool| wanted.then(|| TableWriter::new(cx, &columns)).transpose();
    let (mut preview, mut saved) = (table(preview && !save)?, table(save)?);
    let (writes, mut count, mut sizes) = (files.is_some(), 0, [0; 2]);
    let encode = |batch: Batch, emit: Emit<Encoded>| {
        let pieces = if writes { pieces(plan, projection, &encoder, &batch)? } else { Vec::new() };
        let batch = if plan.partition_by.is_empty() { batch } else { batch.without_last() };
        emit(Encoded {
            rows: batch.rows,
            pieces,
            block: save.then(|| output::to_block(&batch, &columns)).transpose()?,
            batch,
        })
    };
    flow::run(cx, rows, encode, |encoded| {
        let shown = limits::PREVIEW_ROWS.saturating_sub(count).min(encoded.rows as u64) as usize;
        count += encoded.rows as u64;
        check_rows(plan, count)?;
        sizes[0] += encoded.pieces.iter().map(|(_, piece)| piece.size() as u64).sum::<u64>();
        sizes[1] += encoded.block.as_ref().map_or(0, |(block, _)| block.len() as u64);
        check_bytes(sizes[0].max(sizes[1]), max_bytes)?;
        if let Some(preview) = preview.as_mut().filter(|_| shown > 0) {
            preview.push(&output::to_block(&encoded.batch.slice(0, shown), &columns)?, shown)?;
        }
        saved.iter_mut().zip(&encoded.block).try_for_each(|(saved, block)| saved.push(block, encoded.rows))?;
        encoded
            .pieces
            .into_iter()
            .try_for_each(|(folder, piece)| files.as_mut().map_or(Ok(()), |files| files.write(&folder, piece)))
    })?;
    let (files, bytes) = files.map(Files::finish).transpose()?.unwrap_or_default();
    let mut holds = Vec::new();
    let mut publish = |table: Option<TableWriter>| {
        table
            .map(|table| table.finish(cx.control.stop()))
            .transpose()
            .map(|done| done.map(|(table, hold)| (table, holds.push(hold)).0))
    };
    let saved = publish(saved)?;
    let preview = publish(preview)?.or(saved.clone());
    Ok(Delivered { rows: count, bytes, files, preview, saved, holds })
}
