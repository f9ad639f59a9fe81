//! Reads a table's blocks as batches, with just the slots that are asked for.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use crate::engine::context::Context;
use crate::engine::layout::{Layout, Slot};
use crate::engine::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::formats::batch::{Batch, Vector};
use crate::formats::lines::Grid;
use crate::formats::spans::Spans;
use crate::formats::value::{parse, spell};
use crate::formats::{arrays, packed};
use crate::model::dataset::{BlockFormat, Segment, Table};
use crate::model::term::{Source, Term};
use crate::model::{Column, Error, Result};
use crate::storage::segment::{Block, SegmentReader};

/// Says of each block whether it is read, from the positions of its rows in the table. Those count from 0.
pub type RowFilter<'a> = &'a (dyn Fn(Range<u64>) -> bool + Sync);

pub struct Scan {
    table: Arc<Table>,
    layout: Layout,
}

struct OpenSegment<'a> {
    segment: &'a Segment,
    reader: SegmentReader,
    /// Where each of the table's columns is in the segment.
    positions: Vec<usize>,
}

struct PlacedBlock<'a> {
    segment: Arc<OpenSegment<'a>>,
    block: Block,
    first_row: u64,
}

/// A block's cells, ready to be picked from.
enum Decoded<'a> {
    Lines(&'a Buffer, Grid<'a>),
    Arrays(RecordBatch),
    Packed {
        block: &'a Buffer,
        columns: &'a [Column],
        rows: usize,
    },
}

/// The ranges that follow each other from `start` on, with these lengths.
fn consecutive(start: u64, lengths: impl Iterator<Item = u64>) -> impl Iterator<Item = Range<u64>> {
    lengths.scan(start, |next, length| {
        let range = *next..*next + length;
        *next = range.end;
        Some(range)
    })
}

impl Scan {
    /// `layout` has only what is stored: cells, the value or the kept text of a column, and row numbers.
    pub fn new(table: Arc<Table>, layout: Layout) -> Self {
        Self { table, layout }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn run(&self, cx: Context, is_wanted: RowFilter, consumer: Consumer) -> Flow {
        let segments = self
            .table
            .segments
            .iter()
            .zip(consecutive(0, self.table.segments.iter().map(|segment| segment.rows)));
        // A segment is opened only when its turn comes, so that few files are open at once.
        let blocks = segments
            .filter(|(_, rows)| !rows.is_empty())
            .flat_map(
                |(segment, rows)| match self.blocks_of(cx, segment, rows.start, is_wanted) {
                    Ok(blocks) => blocks.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(self.table.blame(error))],
                },
            );
        let read = |placed: PlacedBlock, push: Push| {
            push(self.read(&placed).map_err(|error| self.table.blame(error))?)?;
            cx.control.advance(placed.block.length.into());
            Ok(())
        };
        if self.table.segments.len() == 1 && self.table.unpacked_bytes() <= BATCH_BYTES as u64 {
            // Where the count of morsels is known, no more threads are started than that.
            return consumer(Pipeline::new(
                blocks.collect::<Vec<_>>().into_iter(),
                Schedule::Ordered,
                &read,
            ));
        }
        consumer(Pipeline::new(blocks, Schedule::Ordered, &read))
    }

    fn blocks_of<'a>(
        &self,
        cx: Context,
        segment: &'a Segment,
        first_row: u64,
        is_wanted: RowFilter,
    ) -> Result<Vec<PlacedBlock<'a>>> {
        let by_name: HashMap<_, _> = segment
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .zip(0..)
            .collect();
        let positions = self.table.names().map(|name| by_name[name]).collect();
        let open = Arc::new(OpenSegment {
            segment,
            reader: SegmentReader::open(cx.store, segment, cx.control.stop())?,
            positions,
        });
        let blocks = open.reader.blocks();
        let placed = blocks
            .iter()
            .zip(consecutive(first_row, blocks.iter().map(|block| block.rows.into())));
        let wanted = placed.filter(|(_, rows)| is_wanted(rows.clone()));
        Ok(wanted
            .map(|(block, rows)| PlacedBlock {
                segment: open.clone(),
                block: *block,
                first_row: rows.start,
            })
            .collect())
    }

    fn read(
        &self,
        PlacedBlock {
            segment,
            block,
            first_row,
        }: &PlacedBlock,
    ) -> Result<Batch> {
        let bytes = Buffer::from(segment.reader.read(*block)?);
        let rows = block.rows as usize;
        let decoded = match segment.segment.format {
            BlockFormat::Lines => Decoded::Lines(&bytes, Grid::new(&bytes, rows)?),
            BlockFormat::Arrays => Decoded::Arrays(arrays::decode(bytes.clone())?),
            BlockFormat::Packed => Decoded::Packed {
                block: &bytes,
                columns: &segment.segment.columns,
                rows,
            },
        };
        let vector = |slot: &Slot| {
            Ok(match slot {
                Slot::Cells { columns, .. } => {
                    let stored: Vec<_> = columns.iter().map(|column| segment.positions[*column]).collect();
                    Vector::Spans(decoded.spans(&stored, rows)?)
                }
                Slot::Value(Term {
                    source: Source::Column { column, .. },
                    ty,
                }) => Vector::Array(decoded.array(segment.positions[*column], &ty.data)?),
                Slot::Text(Term {
                    source: Source::Column { column, .. },
                    ..
                }) => Vector::Array(decoded.array(segment.positions[*column], &DataType::Utf8)?),
                Slot::Value(Term {
                    source: Source::RowNumber { .. },
                    ..
                }) => Vector::Array(Arc::new(Int64Array::from_iter_values(
                    (*first_row as i64 + 1..).take(rows),
                ))),
                computed => return Err(Error::internal(format_args!("{computed:?} is not stored"))),
            })
        };
        Ok(Batch::new(
            self.layout.slots().map(vector).collect::<Result<_>>()?,
            rows,
        ))
    }
}

impl Decoded<'_> {
    /// A stored column as the type `data`, or as its text.
    fn array(&self, column: usize, data: &DataType) -> Result<ArrayRef> {
        let stored = match self {
            Self::Lines(_, grid) => return parse::column(grid, column, data),
            Self::Arrays(batch) => batch.column(column).clone(),
            Self::Packed { block, columns, rows } => packed::unpack(block, column, &columns[column].ty.data, *rows)?,
        };
        if stored.data_type() == data {
            Ok(stored)
        } else if stored.logical_null_count() == stored.len() {
            Ok(new_null_array(data, stored.len()))
        } else {
            // The table's type was widened after this was stored. Text loses no digit on the way.
            parse::parse_text(&spell::spell(&stored)?, data)
        }
    }

    fn spans(&self, columns: &[usize], rows: usize) -> Result<Spans> {
        let mut parts = Vec::new();
        match self {
            Self::Lines(block, grid) => {
                for adjacent in columns.chunk_by(|column, next| column + 1 == *next) {
                    parts.push(Spans::of_grid(block, grid, adjacent[0], adjacent.len()));
                }
            }
            Self::Arrays(_) | Self::Packed { .. } => {
                for column in columns {
                    parts.push(Spans::of_array(&self.array(*column, &DataType::Utf8)?)?);
                }
            }
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Spans::beside(&Vec::from_iter(&parts), rows)
        })
    }
}
