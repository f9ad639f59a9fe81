//! Reads a table's blocks as batches, with just the slots that are asked for and the rows that pass its filters.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::late_reader::{BlockColumns, Bounds, LateReader};
use super::scan_filter::{ScanFilter, Test};
use crate::engine::exec::context::Context;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::formats::batch::{Batch, Vector};
use crate::formats::lines::Grid;
use crate::formats::packed::DictionaryColumn;
use crate::formats::selection::Selection;
use crate::formats::spans::Spans;
use crate::formats::value::{notation, parse, spell};
use crate::formats::{arrays, packed};
use crate::model::dataset::{BlockFormat, Segment, Table};
use crate::model::expr::{Expr, ExprKind};
use crate::model::plan::{Input, Member};
use crate::model::reading::Notation;
use crate::model::{Code, Column, Error, Result, Type};
use crate::storage::directory::Listing;
use crate::storage::packed_block::PackedBlock;
use crate::storage::segment::{Block, SegmentReader};

/// Says of each block whether it is read, from the positions of its rows in the table. Those count from 0.
pub type RowFilter<'a> = &'a (dyn Fn(Range<u64>) -> bool + Sync);

pub struct Scan {
    table: Arc<Table>,
    layout: Layout,
    /// The datasets whose rows follow each other in the table, each after the count of rows up to its end.
    members: Vec<(u64, Member)>,
    has_source_column: bool,
    filters: Vec<ScanFilter>,
}

/// Where a segment has one of the table's columns.
#[derive(Clone, Copy)]
enum Place<'a> {
    Stored(usize),
    /// It has it as text that was in doubt, and other segments have shown the notation.
    Settled(usize, Notation),
    /// It does not, and all its rows have this text, or null.
    Constant(Option<&'a str>),
}

struct OpenSegment<'a> {
    segment: &'a Segment,
    reader: SegmentReader,
    /// For each of the table's columns.
    places: Vec<Place<'a>>,
    /// A column that is read is converted to a type that some of its values may not fit.
    may_fail: bool,
    /// Its columns that are read, in their order.
    used: Vec<usize>,
}

struct PlacedBlock<'a> {
    segment: Arc<OpenSegment<'a>>,
    block: Block,
    first_row: u64,
    /// It is read only when the block's turn comes.
    listing: Listing,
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
        Self {
            table,
            layout,
            members: Vec::new(),
            has_source_column: false,
            filters: Vec::new(),
        }
    }

    pub fn of_input(input: &Input, layout: Layout) -> Self {
        let ends = consecutive(0, input.members.iter().map(|member| member.rows)).map(|rows| rows.end);
        Self {
            members: ends.zip(input.members.iter().cloned()).collect(),
            has_source_column: input.has_source_column,
            ..Self::new(input.table.clone(), layout)
        }
    }

    /// They may read slots that its layout lacks.
    pub fn add_filters(&mut self, filters: impl IntoIterator<Item = ScanFilter>) {
        self.filters.extend(filters);
    }

    pub fn set_layout(&mut self, layout: Layout) {
        self.layout = layout;
    }

    /// Those of its table.
    pub fn rows(&self) -> u64 {
        self.table.rows()
    }

    /// The names of the build sides whose keys may filter its rows.
    pub fn runtime_filters(&self) -> Vec<String> {
        let sources = self.filters.iter().filter_map(|filter| match &filter.test {
            Test::Runtime(filter) => Some(filter.source.clone()),
            _ => None,
        });
        let mut sources = Vec::from_iter(sources);
        sources.dedup();
        sources
    }

    fn member_with(&self, row: u64) -> Option<&Member> {
        let position = self.members.partition_point(|(end, _)| *end <= row);
        self.members.get(position).map(|(_, member)| member)
    }

    /// Names the dataset that has this row, in an error that is about its files.
    fn blame(&self, row: u64, error: Error) -> Error {
        match self.member_with(row) {
            Some(member) if error.code() == Code::StorageDamaged => error.within(&member.label),
            _ => self.table.blame(error),
        }
    }

    pub fn run(&self, cx: Context, is_wanted: RowFilter, consumer: Consumer) -> Flow {
        self.run_within(cx, &(0..u64::MAX), is_wanted, consumer)
    }

    /// Reads the blocks that start in one of `count` equal shares of the rows.
    pub fn run_share(&self, cx: Context, share: usize, count: usize, consumer: Consumer) -> Flow {
        let share_rows = self.table.rows().div_ceil(count as u64);
        let own = share as u64 * share_rows..(share as u64 + 1) * share_rows;
        self.run_within(cx, &own, &|rows| own.contains(&rows.start), consumer)
    }

    /// It opens only the segments that have rows `within`.
    fn run_within(&self, cx: Context, within: &Range<u64>, is_wanted: RowFilter, consumer: Consumer) -> Flow {
        let reader = LateReader::new(&self.layout, &self.filters);
        let segments = self
            .table
            .segments
            .iter()
            .zip(consecutive(0, self.table.segments.iter().map(|segment| segment.rows)));
        // A segment is opened only when its turn comes, so that few files are open at once.
        let blocks = segments
            .filter(|(_, rows)| rows.start.max(within.start) < rows.end.min(within.end))
            .flat_map(
                |(segment, rows)| match self.blocks_of(cx, segment, rows.start, is_wanted, &reader) {
                    Ok(blocks) => blocks.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(self.blame(rows.start, error))],
                },
            );
        let blocks = blocks.filter_map(|placed| {
            placed
                .and_then(|placed| self.unless_ruled_out(cx, placed, &reader))
                .transpose()
        });
        let read = |placed: PlacedBlock, push: Push| {
            let passed = placed.read(&reader);
            if let Some(batch) = passed.map_err(|error| self.blame(placed.first_row, error))? {
                push(batch)?;
            }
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

    /// The block with its listing. Nothing where that shows that none of its rows passes the filters.
    fn unless_ruled_out<'a>(
        &self,
        cx: Context,
        mut placed: PlacedBlock<'a>,
        reader: &LateReader,
    ) -> Result<Option<PlacedBlock<'a>>> {
        let listing = placed.segment.reader.listing(placed.block);
        placed.listing = listing.map_err(|error| self.blame(placed.first_row, error))?;
        if placed.segment.may_fail || !reader.rules_out(|slot| placed.bounds(slot)) {
            return Ok(Some(placed));
        }
        cx.check_stop()?;
        cx.control.advance(placed.block.length.into());
        Ok(None)
    }

    fn blocks_of<'a>(
        &'a self,
        cx: Context,
        segment: &'a Segment,
        first_row: u64,
        is_wanted: RowFilter,
        reader: &LateReader,
    ) -> Result<Vec<PlacedBlock<'a>>> {
        let by_name: HashMap<_, usize> = segment
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .zip(0..)
            .collect();
        let place = |column: &Column| match (by_name.get(column.name.as_str()), column.ty.settled) {
            (None, _) => Place::Constant(None),
            (Some(&position), Some(notation)) if segment.columns[position].ty.rivalry().is_some() => {
                Place::Settled(position, notation)
            }
            (Some(&position), _) => Place::Stored(position),
        };
        let mut places = Vec::from_iter(self.table.columns.iter().map(place));
        if let Some(last) = places.last_mut().filter(|_| self.has_source_column) {
            *last = Place::Constant(self.member_with(first_row).map(|member| member.name.as_str()));
        }
        let may_fail = |column: &usize| match places[*column] {
            Place::Stored(stored) => !always_fits(&segment.columns[stored].ty, &self.table.columns[*column].ty),
            Place::Settled(..) => true,
            Place::Constant(_) => false,
        };
        let read = || reader.slots().iter().copied().flat_map(columns_of);
        let may_fail = read().any(may_fail);
        let mut used = Vec::from_iter(read().filter_map(|column| match places[*column] {
            Place::Stored(stored) | Place::Settled(stored, _) => Some(stored),
            Place::Constant(_) => None,
        }));
        used.sort_unstable();
        used.dedup();
        let open = Arc::new(OpenSegment {
            segment,
            reader: SegmentReader::open(cx.store, segment, cx.control.stop())?,
            places,
            may_fail,
            used,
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
                listing: Listing::default(),
            })
            .collect())
    }
}

/// Whether each value that a segment has stored as the type `own` surely fits the type `wider`.
fn always_fits(own: &Type, wider: &Type) -> bool {
    own.data == wider.data || own.empty || wider.data.is_numeric() || wider.data == DataType::Utf8
}

/// Whether the integers that one type is stored as mean the same in another.
fn has_same_units(own: &DataType, wider: &DataType) -> bool {
    match (own, wider) {
        (DataType::Decimal128(_, scale), DataType::Decimal128(_, wider_scale)) => scale == wider_scale,
        _ => own == wider || own.is_integer() && wider.is_integer(),
    }
}

/// The columns of the table that a slot is read from.
fn columns_of(slot: &Slot) -> &[usize] {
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
    fn bounds(&self, slot: &Slot) -> Bounds {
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
    fn read(&self, reader: &LateReader) -> Result<Option<Batch>> {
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
