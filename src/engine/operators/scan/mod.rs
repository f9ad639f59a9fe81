//! Reads a table's blocks as batches, with just the slots that are asked for and the live rows that pass its filters.

mod block;
mod coalesce;
mod dictionary_cache;
mod filter;
mod late_reader;
mod mapping;
mod parquet;

use std::ops::Range;
use std::sync::Arc;

use self::block::{OpenSegment, PlacedBlock};
use self::coalesce::coalesce;
use self::filter::Test;
pub use self::filter::{EarlyFilters, ScanFilter};
use self::late_reader::LateReader;
use self::mapping::{Place, SegmentMapping};
use self::parquet::{Morsel, OpenFile, flattened};
use crate::engine::exec::context::Context;
use crate::engine::exec::layout::Layout;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::formats::read::{LONG_BLOCK_FACTOR, PACKED_BLOCK_BYTES};
use crate::model::dataset::{BlockFormat, Segment, Table};
use crate::model::plan::{Input, Member};
use crate::model::{Code, Error, Result};
use crate::runtime::parallel;
use crate::storage::directory::Listing;
use crate::storage::segment::SegmentReader;

/// Says of each block whether it is read, from the positions of its live rows in the table. Those count from 0.
/// A file that is scanned in place has no blocks, and is read whole.
pub type RowFilter<'a> = &'a (dyn Fn(Range<u64>) -> bool + Sync);

const MOST_BLOCKS_PER_MORSEL: u64 = 16;
/// Where no row is dropped, a morsel gives about so many batches. With more, threads would wait for their turn.
const MOST_BATCHES_PER_MORSEL: f64 = 4.0;
/// A table is cut into so many morsels or more, for the threads to share.
const LEAST_MORSELS: u64 = 16;
/// The joins above may add wide columns to the narrow rows of a Parquet file's morsel.
const LEAST_WAITING_BYTES: usize = 16 << 20;

pub struct Scan {
    table: Arc<Table>,
    layout: Layout,
    /// The datasets whose rows follow each other in the table, each after the count of rows up to its end.
    members: Vec<(u64, Member)>,
    has_source_column: bool,
    filters: Vec<ScanFilter>,
    /// Where it has filters.
    blocks_per_morsel: usize,
    may_coalesce: bool,
}

/// The memory for what a thread makes of a Parquet file's morsel while an earlier one is still due.
fn waiting_bytes(morsel_bytes: usize) -> usize {
    LEAST_WAITING_BYTES.max(2 * morsel_bytes)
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
            may_coalesce: false,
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
        self.may_coalesce = true;
        // The rows of other blocks keep all of those in memory.
        if self.is_packed() {
            let by_width = (MOST_BATCHES_PER_MORSEL * self.stored_row_bytes() / row_bytes.max(1.0)) as u64;
            let by_count = self.table.unpacked_bytes() / BATCH_BYTES as u64 / LEAST_MORSELS;
            let usual_blocks = by_width.min(by_count).min(MOST_BLOCKS_PER_MORSEL) as usize;
            self.blocks_per_morsel = (usual_blocks / self.block_weight()).max(1);
        }
    }

    fn is_packed(&self) -> bool {
        let segments = &self.table.segments;
        segments.iter().all(|segment| segment.format == BlockFormat::Packed)
    }

    fn stored_row_bytes(&self) -> f64 {
        self.table.unpacked_bytes() as f64 / self.table.rows().max(1) as f64
    }

    /// How many usual blocks one of its table's counts as.
    fn block_weight(&self) -> usize {
        ((self.table.largest_block() + PACKED_BLOCK_BYTES / 2) / PACKED_BLOCK_BYTES).clamp(1, LONG_BLOCK_FACTOR)
    }

    /// `row_bytes` is the size of a row in its layout. Of a long block only those columns are unpacked, but a block
    /// that is larger still may owe its size to one cell.
    pub fn largest_batch(&self, row_bytes: f64) -> usize {
        let block = self.table.largest_block();
        if !self.is_packed() || block / PACKED_BLOCK_BYTES > LONG_BLOCK_FACTOR {
            return block;
        }
        let unpacked = block as f64 * row_bytes / self.stored_row_bytes().max(1.0);
        (unpacked as usize).max(PACKED_BLOCK_BYTES).min(block)
    }

    /// Only a file that is scanned in place takes more than a thread's usual memory.
    pub fn wanted_memory(&self) -> usize {
        let for_each_thread = self.table.morsel_bytes().map(|bytes| bytes + waiting_bytes(bytes));
        for_each_thread.unwrap_or(0) * parallel::cores()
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

    fn mapping<'a>(&'a self, segment: &'a Segment, first_row: u64, reader: &LateReader) -> SegmentMapping<'a> {
        let name = self.member_with(first_row).map(|member| member.name.as_str());
        let source = self.has_source_column.then_some(Place::Constant(name));
        SegmentMapping::new(&self.table, segment, source, reader.slots())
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

    /// Reads the segment that starts with the row at this position, and those after it.
    pub fn run_from(&self, cx: Context, first_row: u64, consumer: Consumer) -> Flow {
        self.run_within(cx, &(first_row..u64::MAX), &|_| true, consumer)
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
        let all = &self.table.segments;
        let placed = all.iter().zip(consecutive(0, all.iter().map(|segment| segment.rows)));
        let placed = placed.filter(|(_, rows)| rows.start.max(within.start) < rows.end.min(within.end));
        let segments = Vec::from_iter(placed.map(|(segment, rows)| (segment, rows.start)));
        let Some(morsel_bytes) = self.table.morsel_bytes() else {
            return self.run_blocks(cx, &segments, is_wanted, &reader, consumer);
        };
        for run in segments.chunk_by(|(one, _), (next, _)| one.in_place.is_some() == next.in_place.is_some()) {
            match run[0].0.in_place {
                Some(_) => self.run_in_place(cx, run, morsel_bytes, &reader, consumer)?,
                None => self.run_blocks(cx, run, is_wanted, &reader, consumer)?,
            }
        }
        Ok(())
    }

    /// Each of `files` comes with the position of its first row.
    fn run_in_place(
        &self,
        cx: Context,
        files: &[(&Segment, u64)],
        morsel_bytes: usize,
        reader: &LateReader,
        consumer: Consumer,
    ) -> Flow {
        let morsels = files.iter().flat_map(|&(segment, first_row)| {
            let file = OpenFile::open(cx, self.mapping(segment, first_row, reader), reader);
            flattened(file.map(|file| file.morsels(cx, first_row)))
        });
        let read = |morsel: Morsel, push: Push| -> Flow {
            if self.may_coalesce {
                return coalesce(morsel.read(cx), push);
            }
            morsel.read(cx).try_for_each(|batch| push(batch?))
        };
        let beside_morsels = cx.memory.saturating_sub(cx.threads * morsel_bytes);
        let pipeline = Pipeline::new(morsels, Schedule::Ordered, &read)
            .with_blocks_per_morsel(morsel_bytes.div_ceil(BATCH_BYTES))
            .with_lookahead(beside_morsels.min(cx.threads * waiting_bytes(morsel_bytes)));
        consumer(pipeline)
    }

    /// Each of `segments` comes with the position of its first row.
    fn run_blocks(
        &self,
        cx: Context,
        segments: &[(&Segment, u64)],
        is_wanted: RowFilter,
        reader: &LateReader,
        consumer: Consumer,
    ) -> Flow {
        let per_morsel = if reader.has_filters() {
            self.blocks_per_morsel
        } else {
            1
        };
        // A segment is opened only when its turn comes, so that few files are open at once.
        let morsels = segments.iter().flat_map(|&(segment, first_row)| {
            let (blocks, failure) = match self.blocks_of(cx, segment, first_row, is_wanted, reader) {
                Ok(blocks) => (blocks, None),
                Err(error) => (Vec::new(), Some(Err(self.blame(first_row, error)))),
            };
            let mut blocks = blocks.into_iter();
            let next = move || self.next_morsel(cx, &mut blocks, per_morsel, reader).transpose();
            std::iter::from_fn(next).chain(failure)
        });
        let read_block = |placed: PlacedBlock| {
            let passed = placed.read(reader);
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
        consumer(
            Pipeline::new(morsels, Schedule::Ordered, &read).with_blocks_per_morsel(per_morsel * self.block_weight()),
        )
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
        if placed.segment.mapping.may_fail || !reader.rules_out(|slot| placed.bounds(slot)) {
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
        let open = Arc::new(OpenSegment {
            mapping: self.mapping(segment, first_row, reader),
            reader: match cx.control.supplied(segment.file) {
                Some(lines) => SegmentReader::of_lines(segment, lines.clone()),
                None => {
                    cx.control.check_unbounded()?;
                    SegmentReader::open(cx.store, segment, cx.control.stop())?
                }
            },
        });
        let blocks = open.reader.blocks();
        let placed = blocks
            .iter()
            .zip(consecutive(0, blocks.iter().map(|block| block.rows.into())));
        let position = |stored: u64| first_row + segment.dead.live_position(stored);
        let placed = placed.map(|(block, stored)| (block, stored.start, position(stored.start)..position(stored.end)));
        let wanted = placed.filter(|(.., rows)| !rows.is_empty() && is_wanted(rows.clone()));
        Ok(wanted
            .map(|(block, first_stored_row, rows)| PlacedBlock {
                segment: open.clone(),
                block: *block,
                first_row: rows.start,
                first_stored_row,
                listing: Listing::default(),
            })
            .collect())
    }
}
