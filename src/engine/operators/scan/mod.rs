//! Reads a table's blocks as batches, with just the slots that are asked for and the rows that pass its filters.

mod block;
mod coalesce;
mod filter;
mod late_reader;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;

use self::block::{OpenSegment, Place, PlacedBlock, columns_of};
use self::coalesce::coalesce;
use self::filter::Test;
pub use self::filter::{EarlyFilters, ScanFilter};
use self::late_reader::LateReader;
use crate::engine::exec::context::Context;
use crate::engine::exec::layout::Layout;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::model::dataset::{BlockFormat, Segment, Table};
use crate::model::plan::{Input, Member};
use crate::model::{Code, Column, Error, Result, Type};
use crate::storage::directory::Listing;
use crate::storage::segment::SegmentReader;

/// Says of each block whether it is read, from the positions of its rows in the table. Those count from 0.
pub type RowFilter<'a> = &'a (dyn Fn(Range<u64>) -> bool + Sync);

const MOST_BLOCKS_PER_MORSEL: u64 = 16;
/// Where no row is dropped, a morsel gives about so many batches. With more, threads would wait for their turn.
const MOST_BATCHES_PER_MORSEL: f64 = 4.0;
/// A table is cut into so many morsels or more, for the threads to share.
const LEAST_MORSELS: u64 = 16;

pub struct Scan {
    table: Arc<Table>,
    layout: Layout,
    /// The datasets whose rows follow each other in the table, each after the count of rows up to its end.
    members: Vec<(u64, Member)>,
    has_source_column: bool,
    filters: Vec<ScanFilter>,
    /// Where it has filters.
    blocks_per_morsel: usize,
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
            blocks_per_morsel: 1,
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

    /// Has it coalesce the rows that its filters leave of several blocks. `row_bytes` is the size of one in its layout.
    pub fn coalesce_batches(&mut self, row_bytes: f64) {
        let table = &self.table;
        // The rows of other blocks keep all of those in memory.
        if table
            .segments
            .iter()
            .all(|segment| segment.format == BlockFormat::Packed)
        {
            let stored_row_bytes = table.unpacked_bytes() as f64 / table.rows().max(1) as f64;
            let by_width = (MOST_BATCHES_PER_MORSEL * stored_row_bytes / row_bytes.max(1.0)) as u64;
            let by_count = table.unpacked_bytes() / BATCH_BYTES as u64 / LEAST_MORSELS;
            self.blocks_per_morsel = by_width.min(by_count).clamp(1, MOST_BLOCKS_PER_MORSEL) as usize;
        }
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
        let per_morsel = if reader.has_filters() {
            self.blocks_per_morsel
        } else {
            1
        };
        // A segment is opened only when its turn comes, so that few files are open at once.
        let morsels = segments
            .filter(|(_, rows)| rows.start.max(within.start) < rows.end.min(within.end))
            .flat_map(|(segment, rows)| {
                let (blocks, failure) = match self.blocks_of(cx, segment, rows.start, is_wanted, &reader) {
                    Ok(blocks) => (blocks, None),
                    Err(error) => (Vec::new(), Some(Err(self.blame(rows.start, error)))),
                };
                let (mut blocks, reader) = (blocks.into_iter(), &reader);
                let next = move || self.next_morsel(cx, &mut blocks, per_morsel, reader).transpose();
                std::iter::from_fn(next).chain(failure)
            });
        let read_block = |placed: PlacedBlock| {
            let passed = placed.read(&reader);
            cx.control.advance(placed.block.length.into());
            passed.map_err(|error| self.blame(placed.first_row, error)).transpose()
        };
        let read = |blocks: Vec<PlacedBlock>, push: Push| coalesce(blocks.into_iter().filter_map(read_block), push);
        if self.table.segments.len() == 1 && self.table.unpacked_bytes() <= BATCH_BYTES as u64 {
            // Where the count of morsels is known, no more threads are started than that.
            return consumer(Pipeline::new(
                morsels.collect::<Vec<_>>().into_iter(),
                Schedule::Ordered,
                &read,
            ));
        }
        consumer(Pipeline::new(morsels, Schedule::Ordered, &read).with_blocks_per_morsel(per_morsel))
    }

    /// Up to `count` of the next blocks that are not ruled out. Nothing where none is left.
    fn next_morsel<'a>(
        &self,
        cx: Context,
        blocks: &mut impl Iterator<Item = PlacedBlock<'a>>,
        count: usize,
        reader: &LateReader,
    ) -> Result<Option<Vec<PlacedBlock<'a>>>> {
        let left = blocks.filter_map(|placed| self.unless_ruled_out(cx, placed, reader).transpose());
        let morsel = left.take(count).collect::<Result<Vec<_>>>()?;
        Ok((!morsel.is_empty()).then_some(morsel))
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
