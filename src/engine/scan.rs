//! Reads a table's blocks as batches with just the slots that are asked for.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::Context;
use super::flow::{Drive, Pace, Phase};
use super::terms::{Getter, Holds, Slots, Stretch};
use crate::formats::arrays;
use crate::formats::batch::{Batch, Part};
use crate::formats::lines::Grid;
use crate::formats::spans::Spans;
use crate::formats::value::{parse, spell};
use crate::model::Result;
use crate::model::dataset::{Layout, Segment, Table};
use crate::model::plan::Input;
use crate::parallel::Emit;
use crate::storage::segment::{Block, SegmentReader};

/// A segment, open for reading.
struct Open<'a> {
    table: &'a Table,
    segment: &'a Segment,
    reader: SegmentReader,
    /// Where each of the table's columns is in the segment.
    places: Vec<usize>,
}

enum Cells<'a> {
    Lines(&'a Buffer, Grid<'a>),
    Arrays(RecordBatch),
}

impl<'a> Open<'a> {
    fn new(cx: Context, table: &'a Table, segment: &'a Segment) -> Result<Self> {
        let by_name: HashMap<_, _> = segment.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
        let places = table.names().map(|name| by_name[name]).collect();
        Ok(Self { table, segment, reader: SegmentReader::open(cx.store, segment).map_err(|e| table.blame(e))?, places })
    }

    /// A column as the type `data`, or as its text.
    fn column(&self, cells: &Cells, column: usize, data: &DataType) -> Result<ArrayRef> {
        let array = match cells {
            Cells::Lines(_, grid) => return parse::column(grid, self.places[column], data),
            Cells::Arrays(batch) => batch.column(self.places[column]),
        };
        match array.data_type() {
            stored if stored == data => Ok(array.clone()),
            _ if array.logical_null_count() == array.len() => Ok(new_null_array(data, array.len())),
            // The table's type was widened after this was stored. Text loses no digit on the way.
            _ => parse::parse_text(&spell::spell(array)?, data),
        }
    }

    fn span(&self, cells: &Cells, stretch: Stretch, rows: usize) -> Result<Spans> {
        let mut pieces: Vec<_> = match cells {
            Cells::Lines(block, grid) => {
                let places: Vec<_> = stretch.columns().map(|column| self.places[column]).collect();
                places.chunk_by(|a, b| a + 1 == *b).map(|run| Spans::of_grid(block, grid, run[0], run.len())).collect()
            }
            Cells::Arrays(_) => {
                let spelled = |column| Spans::of_array(&self.column(cells, column, &DataType::Utf8)?);
                stretch.columns().map(spelled).collect::<Result<_>>()?
            }
        };
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { Spans::beside(&Vec::from_iter(&pieces), rows) })
    }

    fn batch(&self, block: Block, first_row: u64, slots: &Slots) -> Result<Batch> {
        let (bytes, rows) =
            (Buffer::from(self.reader.read(block).map_err(|e| self.table.blame(e))?), block.rows as usize);
        let cells = match self.segment.layout {
            Layout::Lines => Cells::Lines(&bytes, Grid::new(&bytes, rows)?),
            Layout::Arrays => Cells::Arrays(arrays::decode(bytes.clone())?),
        };
        let part = |holds: Holds| {
            Ok(match holds {
                Holds::Span(stretch) => Part::Spans(self.span(&cells, stretch, rows)?),
                Holds::Text(column) => Part::Array(self.column(&cells, column, &DataType::Utf8)?),
                Holds::Value(column) => {
                    Part::Array(self.column(&cells, column, &self.table.columns[column].ty.data)?)
                }
                Holds::Row => Part::Array(Arc::new(Int64Array::from_iter_values((first_row as i64 + 1..).take(rows)))),
            })
        };
        Ok(Batch { parts: slots.iter().map(|slot| part(slot.holds)).collect::<Result<_>>()?, rows })
    }
}

/// Reads the blocks of `table` for whose rows `wanted` is true. The rows are counted from 0.
pub fn scan_table(
    cx: Context,
    table: &Table,
    slots: &Slots,
    wanted: &(dyn Fn(Range<u64>) -> bool + Sync),
    drive: Drive,
) -> Result<()> {
    fn starts(rows: impl Iterator<Item = u64>, first: u64) -> impl Iterator<Item = Range<u64>> {
        rows.scan(first, |next, rows| Some(std::mem::replace(next, *next + rows)..*next))
    }
    let segments = table.segments.iter().zip(starts(table.segments.iter().map(|segment| segment.rows), 0));
    let blocks = segments.filter(|(_, rows)| !rows.is_empty()).flat_map(|(segment, rows)| {
        match Open::new(cx, table, segment).map(Arc::new) {
            Err(error) => vec![Err(error)],
            Ok(open) => {
                let ranges = starts(open.reader.blocks().iter().map(|block| block.rows.into()), rows.start);
                let blocks = open.reader.blocks().iter().zip(ranges).filter(|(_, rows)| wanted(rows.clone()));
                blocks.map(|(block, rows)| Ok((open.clone(), *block, rows.start))).collect()
            }
        }
    });
    let read = |(open, block, first_row): (Arc<Open>, Block, u64), emit: Emit<Batch>| {
        emit(open.batch(block, first_row, slots)?)?;
        cx.control.advance(block.length.into());
        Ok(())
    };
    let small = table.segments.len() < 16 && table.bytes() <= super::flow::BATCH_BYTES as u64;
    // Starting a thread costs more than it saves on one block.
    let blocks: Box<dyn Iterator<Item = _> + Send> =
        if small { Box::new(blocks.collect::<Vec<_>>().into_iter()) } else { Box::new(blocks) };
    drive(Phase::of(blocks, Pace::Ordered, &read))
}

/// Reads the rows of a job's input that pass its filter.
pub fn scan(cx: Context, input: &Input, slots: &Slots, drive: Drive) -> Result<()> {
    scan_slice(cx, input, 0..u64::MAX, slots, drive)
}

/// As [`scan`], for the blocks whose first row is in `slice`.
pub fn scan_slice(cx: Context, input: &Input, slice: Range<u64>, slots: &Slots, drive: Drive) -> Result<()> {
    let wanted = |rows: Range<u64>| slice.contains(&rows.start);
    let filter = input.filter.as_ref().map(|term| Getter::value(term, &cx.control.stop)).transpose()?;
    filtered(&|slots, drive| scan_table(cx, &input.table, slots, &wanted, drive), filter.as_ref(), slots, drive)
}

/// A source that makes batches with whichever slots it is asked for.
pub type Supply<'s> = &'s (dyn Fn(&Slots, Drive) -> Result<()> + Sync);

pub fn filtered(supply: Supply, filter: Option<&Getter>, slots: &Slots, drive: Drive) -> Result<()> {
    let Some(filter) = filter else { return supply(slots, drive) };
    let mut all = slots.clone();
    filter.needs(&mut all);
    let stage = |mut batch: Batch, emit: Emit<Batch>| {
        let passing = filter.passing(&all, &batch)?;
        batch.parts.truncate(slots.len());
        emit(if passing.len() == batch.rows { batch } else { batch.take(&passing)? })
    };
    supply(&all, &mut |phase| drive(phase.then(&stage)))
}
