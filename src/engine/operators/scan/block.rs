//! Decodes the columns of one stored block, in any format, as the types that its table has now.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType;

use super::late_reader::{BlockColumns, Bounds, DictionaryTest, LateReader};
use super::mapping::{Place, SegmentMapping};
use crate::engine::exec::layout::Slot;
use crate::formats::batch::{Batch, Vector};
use crate::formats::lines::Grid;
use crate::formats::selection::Selection;
use crate::formats::spans::Spans;
use crate::formats::value::{notation, parse, spell};
use crate::formats::{arrays, packed};
use crate::model::dataset::BlockFormat;
use crate::model::expr::{Expr, ExprKind};
use crate::model::{Column, Error, Result};
use crate::storage::directory::Listing;
use crate::storage::packed_block::PackedBlock;
use crate::storage::segment::{Block, SegmentReader};

pub struct OpenSegment<'a> {
    pub mapping: SegmentMapping<'a>,
    pub reader: SegmentReader,
}

pub struct PlacedBlock<'a> {
    pub segment: Arc<OpenSegment<'a>>,
    pub block: Block,
    /// The position in the table of its first live row.
    pub first_row: u64,
    /// The stored position in its segment of its first row, live or dead.
    pub first_stored_row: u64,
    /// It is read only when the block's turn comes.
    pub listing: Listing,
}

/// A block's cells, ready to be picked from.
pub enum Decoded<'a> {
    Lines(&'a Buffer, Grid<'a>),
    Arrays(RecordBatch),
    Packed {
        block: PackedBlock<'a>,
        columns: &'a [Column],
    },
    /// It gives the selected rows of a column, in its stored type.
    Parquet(&'a dyn Fn(usize, Selection) -> Result<ArrayRef>),
}

struct OpenBlock<'a> {
    placed: &'a PlacedBlock<'a>,
    decoded: Decoded<'a>,
    /// Nothing where all of its rows are.
    live: Option<Vec<u32>>,
}

/// Whether the bits of a value, as a signed integer, count its units.
fn is_signed_count(data: &DataType) -> bool {
    data.is_signed_integer()
        || matches!(
            data,
            DataType::Date32 | DataType::Timestamp(..) | DataType::Decimal128(..)
        )
}

/// The position in `all` of each of `some`. Both rise.
fn ranks_among(all: &[u32], some: &[u32]) -> Vec<u32> {
    let mut ranked = all.iter().zip(0..);
    let rank = |row: &u32| ranked.find(|(own, _)| *own == row).map(|(_, rank)| rank);
    some.iter().filter_map(rank).collect()
}

impl PlacedBlock<'_> {
    pub fn bounds(&self, slot: &Slot) -> Bounds {
        let mapping = &self.segment.mapping;
        mapping.bounds(slot, |stored| {
            Some(Bounds {
                range: self.listing.entry(stored)?.bounds?,
                may_be_null: mapping.segment.nulls.get(stored) != Some(&0),
            })
        })
    }

    /// Nothing where no row passes the reader's filters.
    pub fn read(&self, reader: &LateReader) -> Result<Option<Batch>> {
        let open = &*self.segment;
        let columns = &open.mapping.segment.columns;
        let lines;
        let decoded = match open.mapping.segment.format {
            BlockFormat::Lines => {
                lines = Buffer::from(open.reader.read(self.block)?);
                Decoded::Lines(&lines, Grid::new(&lines, self.block.rows as usize)?)
            }
            BlockFormat::Arrays => Decoded::Arrays(arrays::decode(Buffer::from(open.reader.read(self.block)?))?),
            BlockFormat::Packed => {
                let block = if open.mapping.used.len() == columns.len() && !reader.has_filters() {
                    PackedBlock::whole(&open.reader, self.block)?
                } else {
                    PackedBlock::open(&open.reader, self.block, &self.listing, &open.mapping.used)?
                };
                Decoded::Packed { block, columns }
            }
        };
        let stored_rows = self.first_stored_row..self.first_stored_row + u64::from(self.block.rows);
        reader.read(&OpenBlock {
            placed: self,
            decoded,
            live: open.mapping.segment.dead.live_among(stored_rows),
        })
    }
}

impl BlockColumns for OpenBlock<'_> {
    fn rows(&self) -> usize {
        self.placed.block.rows as usize
    }

    fn live_rows(&self) -> Option<&[u32]> {
        self.live.as_deref()
    }

    fn may_fail(&self) -> bool {
        self.placed.segment.mapping.may_fail
    }

    fn vector(&self, slot: &Slot, selection: Selection) -> Result<Vector> {
        let placed = self.placed;
        // Row numbers count the live rows alone.
        let is_row_number = matches!(slot, Slot::Value(expr) if matches!(expr.kind, ExprKind::RowNumber { .. }));
        let numbered = self.live_rows().zip(selection.rows).filter(|_| is_row_number);
        let ranks = numbered.map(|(live, rows)| ranks_among(live, rows));
        let selection = Selection {
            block_rows: selection.block_rows,
            rows: ranks.as_deref().or(selection.rows),
        };
        (self.decoded).vector(&placed.segment.mapping, placed.first_row, slot, selection)
    }

    fn integers(&self, slot: &Slot, selection: Selection) -> Result<Option<Vec<i64>>> {
        if let Decoded::Packed { block, columns } = &self.decoded
            && let Some(stored) = self.placed.segment.mapping.stored_column(slot)
            && let Some(data) = slot.data_type().filter(is_signed_count)
            && data == columns[stored].ty.data
        {
            return packed::unpack_integers(block.column(stored)?, selection);
        }
        Ok(None)
    }

    fn test_dictionary(
        &self,
        slot: &Slot,
        selection: Selection,
        test: DictionaryTest,
    ) -> Result<Option<BooleanBuffer>> {
        if let Decoded::Packed { block, .. } = &self.decoded
            && let Some(stored) = self.placed.segment.mapping.stored_column(slot)
            && slot.data_type() == Some(DataType::Utf8)
            && let Some(dictionary) = packed::unpack_dictionary(block.column(stored)?, selection)?
        {
            return test.cache.test(&dictionary, test.passes).map(Some);
        }
        Ok(None)
    }

    fn fetch_the_rest(&self) -> Result<()> {
        match &self.decoded {
            Decoded::Packed { block, .. } => block.fetch_used(),
            _ => Ok(()),
        }
    }
}

impl Decoded<'_> {
    /// `first_row` is the position of the block's first row in the table.
    pub fn vector(
        &self,
        mapping: &SegmentMapping,
        first_row: u64,
        slot: &Slot,
        selection: Selection,
    ) -> Result<Vector> {
        let places = &mapping.places;
        Ok(match slot {
            Slot::Cells { columns, .. } => {
                let stored: Vec<_> = columns.iter().map(|column| places[*column]).collect();
                Vector::Spans(self.spans(&stored, selection)?)
            }
            Slot::Value(Expr {
                kind: ExprKind::Column { column, .. },
                ty,
            }) => Vector::Array(self.array(places[*column], &ty.data, selection)?),
            Slot::Text(Expr {
                kind: ExprKind::Column { column, .. },
                ..
            }) => Vector::Array(self.array(places[*column], &DataType::Utf8, selection)?),
            Slot::Value(Expr {
                kind: ExprKind::RowNumber { .. },
                ..
            }) => {
                let first = first_row as i64 + 1;
                Vector::Array(Arc::new(match selection.rows {
                    Some(rows) => Int64Array::from_iter_values(rows.iter().map(|row| first + i64::from(*row))),
                    None => Int64Array::from_iter_values((first..).take(selection.block_rows)),
                }))
            }
            computed => return Err(Error::internal(format_args!("{computed:?} is not stored"))),
        })
    }

    /// A stored column as the type `data`, or as its text.
    fn array(&self, place: Place, data: &DataType, selection: Selection) -> Result<ArrayRef> {
        let rows = selection.count();
        let column = match place {
            Place::Stored(column) => column,
            Place::Settled(column, notation) => {
                let texts = self.array(Place::Stored(column), &DataType::Utf8, selection)?;
                return parse::stored_text(&notation::plain_texts(&texts, notation, false)?, data);
            }
            Place::Constant(None) => return Ok(new_null_array(data, rows)),
            Place::Constant(Some(text)) => return Ok(Arc::new(StringArray::new_repeated(text, rows))),
        };
        let stored = match self {
            Self::Lines(_, grid) => {
                return match selection.rows {
                    Some(rows) => parse::column(&grid.narrowed(rows, column, 1), 0, data),
                    None => parse::column(grid, column, data),
                };
            }
            Self::Arrays(batch) => selection.take(batch.column(column))?,
            Self::Packed { block, columns } => {
                packed::unpack_rows(block.column(column)?, &columns[column].ty.data, selection)?
            }
            Self::Parquet(decode) => decode(column, selection)?,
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

    fn spans(&self, places: &[Place], selection: Selection) -> Result<Spans> {
        let are_adjacent = |place: &Place, next: &Place| match (self, place, next) {
            (Self::Lines(..), Place::Stored(column), Place::Stored(next)) => column + 1 == *next,
            (_, Place::Constant(None), Place::Constant(None)) => true,
            _ => false,
        };
        let part = |run: &[Place]| match (self, run[0]) {
            (Self::Lines(block, grid), Place::Stored(first)) => Ok(match selection.rows {
                Some(rows) => Spans::of_grid(block, &grid.narrowed(rows, first, run.len()), 0, run.len()),
                None => Spans::of_grid(block, grid, first, run.len()),
            }),
            (_, Place::Constant(None)) => Ok(Spans::nulls(run.len(), selection.count())),
            (_, place) => Spans::of_array(&self.array(place, &DataType::Utf8, selection)?),
        };
        Ok(Spans::beside(
            places.chunk_by(are_adjacent).map(part).collect::<Result<_>>()?,
            selection.count(),
        ))
    }
}
