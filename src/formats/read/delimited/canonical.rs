//! Turns one chunk of delimited text into canonical lines, by the quickest of three ways that applies:
//! as it is, cell by cell from the vector index, or record by record.

use std::ops::Range;

use super::cells::{CellCopier, CopiedCells};
use super::chunks::{Chunk, Ending};
use super::dialect::{Dialect, Record, count_lines, skip_line_ends};
use super::escapes::{BACKSLASH, Backslashes, Escapes};
use crate::formats::infer::{ColumnRule, Profile};
use crate::formats::lines::index::{self, Flaws};
use crate::formats::lines::{self, Grid};
use crate::formats::read::errors::record_too_large;
use crate::formats::read::source::SourceEncoding;
use crate::formats::read::summary::{self, HeldRow, Sign, Spotter};
use crate::formats::read::{AffectedRows, BLOCK_BYTES, Reject};
use crate::model::error::counted;
use crate::model::message::{message, option, option_name};
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Message, Result, limits};
use crate::runtime::parallel::Emit;

/// Padding can make short rows far longer than they were. A block that has grown to this size is handed on.
const PADDED_BLOCK_BYTES: usize = 4 * BLOCK_BYTES;

/// How many cells a file's rows have.
#[derive(Clone, Copy)]
pub struct RowWidths {
    pub columns: usize,
    /// A row with fewer is short.
    pub least: usize,
    /// Those past the columns are empty, and come from rows that end in delimiters.
    pub most: usize,
}

pub struct Canonicalizer<'a> {
    dialect: &'a Dialect,
    options: &'a ReadOptions,
    encoding: SourceEncoding,
    /// One for each of the file's columns, then one for each of `folder_cells`.
    rules: &'a [ColumnRule],
    widths: RowWidths,
    cells: CellCopier<'a>,
    /// Cells to add to each row, each followed by a comma.
    folder_cells: Vec<u8>,
    /// Nothing where summary rows are kept.
    spotter: Option<Spotter>,
}

#[derive(Default)]
pub struct CanonicalChunk {
    pub block: Vec<u8>,
    pub rows: usize,
    pub profiles: Vec<Profile>,
    pub rejects: Vec<Reject>,
    /// Rows that may be no data. Their positions are in the block, and they have no cells yet. Those whose sign is
    /// certain are not in the block.
    pub held: Vec<HeldRow>,
    pub short: AffectedRows,
    pub blank_lines: u64,
    /// The next chunk's first line, where this one ends in a blank row.
    pub line_after_blank: Option<u64>,
    pub backslashes: Backslashes,
    /// A record made sense only with escapes, and was read with them.
    pub has_escaped_record: bool,
}

/// A chunk whose rows all have a cell for each column.
struct IndexedChunk<'a> {
    grid: Grid<'a>,
    flaws: Flaws,
}

impl<'a> Canonicalizer<'a> {
    pub fn new(
        dialect: &'a Dialect,
        options: &'a ReadOptions,
        encoding: SourceEncoding,
        rules: &'a [ColumnRule],
        widths: RowWidths,
        folder_cells: Vec<u8>,
        spotter: Option<Spotter>,
    ) -> Self {
        debug_assert!(widths.least <= widths.columns && widths.columns <= widths.most);
        Self {
            dialect,
            options,
            encoding,
            rules,
            widths,
            cells: CellCopier::new(dialect, &rules[..widths.columns], options.keeps_empty_text),
            folder_cells,
            spotter,
        }
    }

    pub fn convert(&self, chunk: Chunk, emit: Emit<CanonicalChunk>) -> Result<()> {
        if let Some((position, error)) = self.encoding.find_bad_text(&chunk.bytes) {
            return Err(error.on_line(chunk.first_line + count_lines(&chunk.bytes[..position])));
        }
        let Some(position) = memchr::memchr2(BACKSLASH, 0, &chunk.bytes) else {
            return self.convert_lines(chunk, false, emit);
        };
        let rest = &chunk.bytes[position..];
        let has_markers = memchr::memchr(0, rest).is_some() || memchr::memmem::find(rest, lines::NULL_CELL).is_some();
        let mut backslashes = Backslashes::default();
        if self.may_detect_escapes() {
            let line_at = |position| chunk.first_line + count_lines(&chunk.bytes[..position]);
            backslashes = Backslashes::of(&chunk.bytes, self.dialect.delimiter()[0], line_at);
        }
        self.convert_lines(chunk, has_markers, &mut |converted| {
            emit(CanonicalChunk {
                backslashes,
                ..converted
            })
        })
    }

    fn may_detect_escapes(&self) -> bool {
        self.options.escapes.is_none() && self.dialect.escapes() == Escapes::None && !self.dialect.has_layout()
    }

    /// `has_markers` is set where a cell may be `\N` or NUL.
    fn convert_lines(&self, chunk: Chunk, has_markers: bool, emit: Emit<CanonicalChunk>) -> Result<()> {
        let Some(IndexedChunk { grid, flaws }) = self.index(&chunk) else {
            return self.convert_records(&chunk, emit);
        };
        let rows = grid.rows();
        let line_of = line_numbers(&grid, &chunk);
        let flaws = if has_markers { Flaws::anywhere() } else { flaws };
        let (converted, profiles) = if flaws.is_empty() && self.folder_cells.is_empty() {
            (self.cells.without_unused(&grid), self.profile(&grid, &line_of))
        } else if let Some(CopiedCells { block, is_verbatim }) = self.cells.copy(&grid, &flaws, &self.folder_cells) {
            let profiles = match is_verbatim {
                true => self.profile(&grid, &line_of),
                false => self.profile(&Grid::new(&block, rows)?, &line_of),
            };
            (Some(block), profiles)
        } else {
            return self.convert_records(&chunk, emit);
        };
        if self.may_have_summary(&grid, &chunk, &profiles[0]) {
            return self.convert_records(&chunk, emit);
        }
        emit(CanonicalChunk {
            block: converted.unwrap_or(chunk.bytes),
            rows,
            profiles,
            ..CanonicalChunk::default()
        })
    }

    /// Whether reading the chunk record by record may hold a row.
    fn may_have_summary(&self, grid: &Grid, chunk: &Chunk, first_column: &Profile) -> bool {
        let Some(spotter) = &self.spotter else { return false };
        let starts_with_values = first_column.are_all_values(grid.rows());
        let mut record = Record::default();
        let has_sign = |row: Range<usize>| {
            let (next, _) = self
                .dialect
                .read_record(&chunk.bytes, row.start, grid.width(), &mut record);
            let sign = self
                .held(&record, chunk, row.start..next, chunk.first_line)
                .and_then(|row| row.sign);
            // A note that a row of data follows is data too.
            sign.is_some_and(|sign| next == chunk.bytes.len() || !sign.needs_the_end())
        };
        let upwards = (0..grid.rows()).rev().map(|row| grid.span(row, 0, grid.width()));
        let tail = upwards.take_while(|row| row.end >= chunk.tail_start);
        // A value with nothing beside it is at most a note.
        let looks = if starts_with_values { 1 } else { grid.rows() };
        spotter.awaits(chunk.first_line)
            || spotter.may_have_any_sign(grid, starts_with_values)
            || tail.take(looks).any(has_sign)
    }

    /// `span` is the record's place in the chunk.
    fn held(&self, record: &Record, chunk: &Chunk, span: Range<usize>, line: u64) -> Option<HeldRow> {
        let is_near_end = span.end > chunk.tail_start;
        let is_last = span.end == chunk.bytes.len() && chunk.ending != Ending::More;
        let is_short = record.cells.len() < self.widths.least;
        let cells = || record.cells.iter().map(|cell| &*cell.text);
        let has_gaps = || cells().next().is_none_or(<[u8]>::is_empty) || cells().skip(1).all(<[u8]>::is_empty);
        let is_worth_a_look = |spotter: &&Spotter| {
            is_near_end && (has_gaps() || is_short || is_last) || spotter.awaits(line) || spotter.may_have_sign(cells())
        };
        let sign = self.spotter.as_ref().filter(is_worth_a_look).and_then(|spotter| {
            let texts = Vec::from_iter(cells().map(String::from_utf8_lossy));
            spotter.sign(&Vec::from_iter(texts.iter().map(|text| &**text)), line)
        });
        let may_be_cut = is_short && is_last && chunk.ending == Ending::Abrupt;
        (sign.is_some() || may_be_cut).then(|| HeldRow {
            position: 0,
            line,
            sign,
            text: String::from_utf8_lossy(chunk.bytes[span].trim_ascii_end()).into_owned(),
            cells: Vec::new(),
            is_short,
            may_be_cut,
            is_after_blank: false,
        })
    }

    /// Nothing where a row is short or blank, or where the index cannot be trusted.
    fn index<'b>(&self, chunk: &'b Chunk) -> Option<IndexedChunk<'b>> {
        let bytes = &chunk.bytes[..];
        let delimiter = self.dialect.indexable_delimiter()?;
        // Only a record that is read on its own can be skipped, or measured against the limit.
        let may_skip_cells = self.options.skip_bad_rows && self.rules.iter().any(ColumnRule::is_strict);
        if may_skip_cells || bytes.len() > limits::RECORD_BYTES || !bytes.ends_with(b"\n") {
            return None;
        }
        if self.dialect.needs_every_record(bytes) {
            return None;
        }
        let index = index::index_lines(bytes, delimiter, chunk.line_count as usize * self.widths.columns);
        if index.is_unreliable {
            return None;
        }
        let grid = Grid::indexed(bytes, index.starts, self.widths.columns, index.rows)?;
        let is_blank = |row: &[u8]| row.iter().all(|byte| *byte == delimiter || byte.is_ascii_whitespace());
        for row in grid.spans(0, grid.width()) {
            let may_be_blank = (bytes[row.start] <= b' ') | (bytes[row.start] == delimiter);
            if bytes[row.end] != b'\n' || may_be_blank && is_blank(&bytes[row]) {
                return None;
            }
        }
        let flaws = if delimiter == b',' {
            index.flaws
        } else {
            Flaws::anywhere()
        };
        Some(IndexedChunk { grid, flaws })
    }

    fn convert_records(&self, chunk: &Chunk, emit: Emit<CanonicalChunk>) -> Result<()> {
        let bytes = &chunk.bytes[..];
        let mut converted = CanonicalChunk {
            block: Vec::with_capacity(bytes.len()),
            ..CanonicalChunk::default()
        };
        let mut row_lines = Vec::new();
        let mut record = Record::default();
        let mut start = 0;
        let mut line = chunk.first_line;
        let mut is_after_blank = false;
        while start < bytes.len() {
            let (mut next, mut error) = self.dialect.read_record(bytes, start, limits::COLUMNS + 1, &mut record);
            let is_sound = error.is_none() && self.is_sound(&record);
            if !is_sound && let Some((after, escaped)) = self.read_with_escapes(bytes, start..next) {
                next = after;
                record = escaped;
                error = None;
                converted.has_escaped_record = true;
            }
            let text = &bytes[start..next];
            // Only a quoted or an escaped cell can hold a line end.
            let may_span_lines =
                self.dialect.escapes() == Escapes::Everywhere || record.cells.iter().any(|cell| cell.is_quoted);
            let mut line_count = if may_span_lines { count_lines(text) } else { 1 };
            let is_blank = error.is_none() && record.is_blank(self.widths.columns);
            let held = (error.is_none() && !is_blank).then(|| self.held(&record, chunk, start..next, line));
            let held = held.flatten();
            if is_blank {
                next = skip_line_ends(bytes, next);
                line_count = count_lines(&bytes[start..next]);
                // Comments are no blank lines.
                converted.blank_lines += line_count - u64::from(record.cells.is_empty());
            } else if held.as_ref().and_then(|row| row.sign).is_some_and(Sign::is_certain) {
                converted.held.extend(held);
            } else if let Some(error) = error.or_else(|| self.find_fault(&record, text)) {
                converted
                    .rejects
                    .push(Reject::or_fail(self.options, error, line, text)?);
            } else {
                if let Some(row) = held {
                    let position = row_lines.len() as u64;
                    converted.held.push(HeldRow {
                        position,
                        is_after_blank,
                        ..row
                    });
                } else if record.cells.len() < self.widths.least {
                    converted.short.add(AffectedRows::one(line));
                }
                self.push_record(&mut converted.block, &record);
                row_lines.push(line);
            }
            is_after_blank = is_blank;
            if converted.block.len() > PADDED_BLOCK_BYTES {
                emit(self.profiled(std::mem::take(&mut converted), &row_lines)?)?;
                row_lines.clear();
            }
            start = next;
            line += line_count;
        }
        converted.line_after_blank = is_after_blank.then_some(line);
        emit(self.profiled(converted, &row_lines)?)
    }

    fn is_sound(&self, record: &Record) -> bool {
        let RowWidths { least, most, .. } = self.widths;
        (least..=most).contains(&record.cell_count()) && !self.dialect.has_stray_quote(record)
    }

    /// The first escaped quote can come long after the head of the file. `plain` is the record without escapes.
    fn read_with_escapes<'b>(&self, bytes: &'b [u8], plain: Range<usize>) -> Option<(usize, Record<'b>)> {
        if !self.may_detect_escapes() || !self.dialect.has_escaped_quote(&bytes[plain.clone()]) {
            return None;
        }
        let mut record = Record::default();
        let dialect = self.dialect.with_escapes(Escapes::InQuotes);
        let (next, error) = dialect.read_record(bytes, plain.start, limits::COLUMNS + 1, &mut record);
        (error.is_none() && self.is_sound(&record)).then_some((next, record))
    }

    fn push_record(&self, block: &mut Vec<u8>, record: &Record) {
        for column in 0..self.widths.columns {
            if let Some(cell) = record.cells.get(column).filter(|cell| !cell.is_null) {
                lines::push_cell(block, &cell.text);
            }
            block.push(b',');
        }
        block.extend_from_slice(&self.folder_cells);
        lines::end_row(block);
    }

    fn find_fault(&self, record: &Record, text: &[u8]) -> Option<Error> {
        if text.trim_ascii_end().len() > limits::RECORD_BYTES {
            return Some(record_too_large());
        }
        let RowWidths { columns, most, .. } = self.widths;
        if record.cell_count() > most || record.cells.iter().skip(columns).any(|cell| !cell.text.is_empty()) {
            let options = ["delimiter", "quote", "escape", "skip_rows", "columns"].map(option_name);
            return Some(Code::BadRow.because(message!(
                "The row has {} cells, and the table has {}. Quote cells that hold the delimiter {}, or pass {} or {}.",
                record.cell_count().to_string(),
                counted(columns as u64, ["column", "columns"]),
                format!("{:?}", String::from_utf8_lossy(self.dialect.delimiter())),
                Message::join(options, ", "),
                option("on_bad_row", "skip")
            )));
        }
        // Where no row is skipped, the column's profile finds a cell that does not fit, at less cost.
        if !self.options.skip_bad_rows {
            return None;
        }
        let (rule, cell) = self
            .rules
            .iter()
            .zip(&record.cells)
            .find(|(rule, cell)| !rule.fits(&cell.text))?;
        Some(rule.misfit(&cell.text))
    }

    fn profiled(&self, chunk: CanonicalChunk, row_lines: &[u64]) -> Result<CanonicalChunk> {
        let grid = Grid::new(&chunk.block, row_lines.len())?;
        let line_of = |row: usize| row_lines[row];
        let profiles = match summary::blanked(&grid, &chunk.held) {
            Some(block) => self.profile(&Grid::new(&block, grid.rows())?, &line_of),
            None => self.profile(&grid, &line_of),
        };
        Ok(CanonicalChunk {
            rows: row_lines.len(),
            profiles,
            ..chunk
        })
    }

    fn profile(&self, grid: &Grid, line_of: &dyn Fn(usize) -> u64) -> Vec<Profile> {
        self.rules
            .iter()
            .enumerate()
            .map(|(column, rule)| Profile::of_column(rule, grid, column, false, line_of))
            .collect()
    }
}

/// The line on which each row of a chunk starts.
fn line_numbers(grid: &Grid, chunk: &Chunk) -> impl Fn(usize) -> u64 + use<> {
    let (bytes, first_line) = (grid.bytes(), chunk.first_line);
    let has_rows_of_several_lines = chunk.line_count != grid.rows() as u64;
    let mut row_lines = Vec::new();
    if has_rows_of_several_lines {
        let mut line = first_line;
        for row in grid.spans(0, grid.width()) {
            row_lines.push(line);
            line += count_lines(&bytes[row.start..=row.end]);
        }
    }
    move |row| row_lines.get(row).copied().unwrap_or(first_line + row as u64)
}
