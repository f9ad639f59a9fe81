//! Decodes the columns of one stored block, in any format, as the types that its table has now.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::late_reader::{BlockColumns, Bounds, LateReader};
use crate::engine::exec::layout::Slot;
use crate::formats::batch::{Batch, Vector};
use crate::formats::lines::Grid;
use crate::formats::packed::DictionaryColumn;
use crate::formats::selection::Selection;
use crate::formats::spans::Spans;
use crate::formats::value::{notation, parse, spell};
use crate::formats::{arrays, packed};
use crate::model::dataset::{BlockFormat, Segment};
use crate::model::expr::{Expr, ExprKind};
use crate::model::reading::Notation;
use crate::model::{Column, Error, Result};
use crate::storage::directory::Listing;
use crate::storage::packed_block::PackedBlock;
use crate::storage::segment::{Block, SegmentReader};

/// Where a segment has one of the table's columns.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Stored(usize),
    /// It has it as text that was in doubt, and other segments have shown the notation.
    Settled(usize, Notation),
    /// It does not, and all its rows have this text, or null.
    Constant(Option<&'a str>),
}

pub struct OpenSegment<'a> {
    pub segment: &'a Segment,
    pub reader: SegmentReader,
    /// For each of the table's columns.
    pub places: Vec<Place<'a>>,
    /// A column that is read is converted to a type that some of its values may not fit.
    pub may_fail: bool,
    /// Its columns that are read, in their order.
    pub used: Vec<usize>,
}

pub struct PlacedBlock<'a> {
    pub segment: Arc<OpenSegment<'a>>,
    pub block: Block,
    pub first_row: u64,
    /// It is read only when the block's turn comes.
    pub listing: Listing,
}

/// A block's cells, ready to be picked from.
enum Decoded<'a> {
    Lines(&'a Buffer, Grid<'a>),
    Arrays(RecordBatch),
    Packed {
        block: PackedBlock<'a>,
        columns: &'a [Column],
    },
}

struct OpenBlock<'a> {
    placed: &'a PlacedBlock<'a>,
    decoded: Decoded<'a>,
}

/// Whether the integers that one type is stored as mean the same in another.
fn has_same_units(own: &DataType, wider: &DataType) -> bool {
    match (own, wider) {
        (DataType::Decimal128(_, scale), DataType::Decimal128(_, wider_scale)) => scale == wider_scale,
        _ => own == wider || own.is_integer() && wider.is_integer(),
    }
}

/// Whether the bits of a value, as a signed integer, count its units.
fn is_signed_count(data: &DataType) -> bool {
    data.is_signed_integer()
        || matches!(
            data,
            DataType::Date32 | DataType::Timestamp(..) | DataType::Decimal128(..)
        )
}

/// The columns of the table that a slot is read from.
pub fn columns_of(slot: &Slot) -> &[usize] {
    match slot {
        Slot::Cells { columns, .. } => columns,
        Slot::Value(expr) | Slot::Text(expr) => match &expr.kind {
            ExprKind::Column { column, .. } => std::slice::from_ref(column),
            _ => &[],
        },
        _ => &[],
    }
}

impl PlacedBlock<'_> {
    pub fn bounds(&self, slot: &Slot) -> Bounds {
        let known = || {
            let segment = self.segment.segment;
            let Place::Stored(stored) = self.segment.places[*columns_of(slot).first()?] else {
                return None;
            };
            let range = self.listing.entry(stored)?.bounds?;
            let own = &segment.columns[stored].ty.data;
            // A large unsigned integer is stored as a negative one.
            let is_in_order = !own.is_unsigned_integer() || *range.start() >= 0;
            (is_in_order && has_same_units(own, &slot.data_type()?)).then(|| Bounds {
                range,
                may_be_null: segment.nulls.get(stored) != Some(&0),
            })
        };
        known().unwrap_or(Bounds {
            range: i64::MIN..=i64::MAX,
            may_be_null: true,
        })
    }

    /// Nothing where no row passes the reader's filters.
    pub fn read(&self, reader: &LateReader) -> Result<Option<Batch>> {
        let open = &*self.segment;
        let columns = &open.segment.columns;
        let lines;
        let decoded = match open.segment.format {
            BlockFormat::Lines => {
                lines = Buffer::from(open.reader.read(self.block)?);
                Decoded::Lines(&lines, Grid::new(&lines, self.block.rows as usize)?)
            }
            BlockFormat::Arrays => Decoded::Arrays(arrays::decode(Buffer::from(open.reader.read(self.block)?))?),
            BlockFormat::Packed => {
                let block = if open.used.len() == columns.len() && !reader.has_filters() {
                    PackedBlock::whole(&open.reader, self.block)?
                } else {
                    PackedBlock::open(&open.reader, self.block, &self.listing, &open.used)?
                };
                Decoded::Packed { block, columns }
            }
        };
        reader.read(&OpenBlock { placed: self, decoded })
    }
}

impl BlockColumns for OpenBlock<'_> {
    fn rows(&self) -> usize {
        self.placed.block.rows as usize
    }

    fn may_fail(&self) -> bool {
        self.placed.segment.may_fail
    }

    fn vector(&self, slot: &Slot, selection: Selection) -> Result<Vector> {
        let Self { placed, decoded } = self;
        let places = &placed.segment.places;
        Ok(match slot {
            Slot::Cells { columns, .. } => {
                let stored: Vec<_> = columns.iter().map(|column| places[*column]).collect();
                Vector::Spans(decoded.spans(&stored, selection)?)
            }
            Slot::Value(Expr {
                kind: ExprKind::Column { column, .. },
                ty,
            }) => Vector::Array(decoded.array(places[*column], &ty.data, selection)?),
            Slot::Text(Expr {
                kind: ExprKind::Column { column, .. },
                ..
            }) => Vector::Array(decoded.array(places[*column], &DataType::Utf8, selection)?),
            Slot::Value(Expr {
                kind: ExprKind::RowNumber { .. },
                ..
            }) => {
                let first = placed.first_row as i64 + 1;
                Vector::Array(Arc::new(match selection.rows {
                    Some(rows) => Int64Array::from_iter_values(rows.iter().map(|row| first + i64::from(*row))),
                    None => Int64Array::from_iter_values((first..).take(selection.block_rows)),
                }))
            }
            computed => return Err(Error::internal(format_args!("{computed:?} is not stored"))),
        })
    }

    fn integers(&self, slot: &Slot, selection: Selection) -> Result<Option<Vec<i64>>> {
        if let (Decoded::Packed { block, columns }, &[column]) = (&self.decoded, columns_of(slot))
            && let Place::Stored(stored) = self.placed.segment.places[column]
            && let Some(data) = slot.data_type().filter(is_signed_count)
            && data == columns[stored].ty.data
        {
            return packed::unpack_integers(block.column(stored)?, selection);
        }
        Ok(None)
    }

    fn dictionary(&self, slot: &Slot, selection: Selection) -> Result<Option<DictionaryColumn>> {
        if let (Decoded::Packed { block, .. }, &[column]) = (&self.decoded, columns_of(slot))
            && let Place::Stored(stored) = self.placed.segment.places[column]
            && slot.data_type() == Some(DataType::Utf8)
        {
            return packed::unpack_dictionary(block.column(stored)?, selection);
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
