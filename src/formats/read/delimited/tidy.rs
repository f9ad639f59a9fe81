//! Turns one chunk of delimited text into canonical lines, by the quickest of three ways that applies:
//! as it is, cell by cell from the vector index, or record by record.

use super::chunks::Chunk;
use super::dialect::{Dialect, Record, count_lines};
use crate::formats::infer::{Profile, Rule};
use crate::formats::lines::{self, Grid, index};
use crate::formats::read::source::find_bad_text;
use crate::formats::read::{BLOCK_BYTES, Reject, bad_row, record_too_large};
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result, limits};
use crate::parallel::Emit;

pub struct Tidier<'a> {
    pub dialect: &'a Dialect,
    pub options: &'a ReadOptions,
    pub decoded: Option<&'static encoding_rs::Encoding>,
    /// One for each of the file's columns, then one for each cell of `suffix`.
    pub rules: &'a [Rule],
    pub width: usize,
    /// A row with fewer cells than this is short.
    pub least: usize,
    /// Empty cells that rows may have after the last column, since they end in separators.
    pub spare: usize,
    /// Cells to add to each row, each followed by a comma.
    pub suffix: Vec<u8>,
}

#[derive(Default)]
pub struct Tidied {
    pub block: Vec<u8>,
    pub rows: usize,
    pub profiles: Vec<Profile>,
    pub rejects: Vec<Reject>,
    /// How many rows were short, and the line of the first.
    pub short: Option<(u64, u64)>,
}

impl Tidier<'_> {
    pub fn tidy(&self, chunk: Chunk, emit: Emit<Tidied>) -> Result<()> {
        if let Some((at, error)) = find_bad_text(&chunk.bytes, self.decoded) {
            return Err(error.on_line(chunk.line + count_lines(&chunk.bytes[..at])));
        }
        let Some((grid, clean)) = self.regular(&chunk.bytes) else { return self.by_record(&chunk, emit) };
        let rows = grid.rows;
        if clean {
            let profiles = self.profile(&grid, &line_numbers(&grid, chunk.line));
            return emit(Tidied { block: chunk.bytes, rows, profiles, ..Tidied::default() });
        }
        let Some(block) = self.by_cell(&grid) else { return self.by_record(&chunk, emit) };
        let profiles = self.profile(&Grid::new(&block, rows)?, &line_numbers(&grid, chunk.line));
        emit(Tidied { block, rows, profiles, ..Tidied::default() })
    }

    /// The chunk's grid where every row is whole and the index can be trusted, and whether it is canonical.
    fn regular<'a>(&self, bytes: &'a [u8]) -> Option<(Grid<'a>, bool)> {
        let checks_cells = self.options.skip_bad_rows && self.rules.iter().any(|rule| rule.strict);
        let (&[delimiter], b"\"") = (&self.dialect.delimiter[..], &self.dialect.quote[..]) else { return None };
        if checks_cells || delimiter == b' ' || !bytes.ends_with(b"\n") || bytes.len() > limits::RECORD_BYTES {
            return None;
        }
        let survey = Some(index::survey(bytes, delimiter)).filter(|survey| !survey.irregular)?;
        let grid = Grid::indexed(bytes, survey.starts, self.width, survey.rows)?;
        // A row with nothing but white space and separators is blank; one that starts otherwise is not.
        let whole = |row: std::ops::Range<usize>| {
            bytes[row.end] == b'\n' && !bytes[row].iter().all(|b| *b == delimiter || b.is_ascii_whitespace())
        };
        let clean = delimiter == b',' && !survey.untidy && self.suffix.is_empty();
        let all_whole = grid.spans(0, self.width).all(whole);
        all_whole.then_some((grid, clean))
    }

    /// Nothing where a row turns out to be blank.
    fn by_cell(&self, grid: &Grid) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity(grid.bytes.len() + grid.rows * self.suffix.len() + 64);
        let stray_commas = self.dialect.delimiter != b"," && memchr::memchr(b',', grid.bytes).is_some();
        for row in 0..grid.rows {
            let start = out.len();
            for column in 0..self.width {
                let span = grid.span(row, column, 1);
                let cell = &grid.bytes[span.clone()];
                match cell.strip_suffix(b"\r").unwrap_or(cell) {
                    [] | b"\"\"" => {}
                    cell @ [b'"', inside @ .., b'"'] => {
                        out.extend_from_slice(if lines::needs_quotes(inside, b',') { cell } else { inside })
                    }
                    cell @ ([b' ', ..] | [.., b' ']) => {
                        let start = cell.iter().position(|b| *b != b' ').unwrap_or(cell.len());
                        let end = cell.iter().rposition(|b| *b != b' ').map_or(start, |last| last + 1);
                        let text = if self.dialect.trim { &cell[start..end] } else { cell };
                        if !text.is_empty() {
                            lines::push_cell(&mut out, text);
                        }
                    }
                    cell if stray_commas => lines::push_cell(&mut out, cell),
                    cell => match grid.bytes[span.start..].first_chunk::<16>().filter(|_| cell.len() <= 16) {
                        Some(stride) => {
                            out.extend_from_slice(stride);
                            out.truncate(out.len() - 16 + cell.len());
                        }
                        None => out.extend_from_slice(cell),
                    },
                }
                out.push(b',');
            }
            if out.len() - start == self.width {
                return None;
            }
            out.extend_from_slice(&self.suffix);
            lines::end_row(&mut out);
        }
        Some(out)
    }

    fn by_record(&self, chunk: &Chunk, emit: Emit<Tidied>) -> Result<()> {
        let mut tidied = Tidied { block: Vec::with_capacity(chunk.bytes.len() + 64), ..Tidied::default() };
        let (mut at, mut next_line, mut row_lines) = (0, chunk.line, Vec::new());
        let mut record = Record { cells: Vec::new(), extra: 0 };
        while at < chunk.bytes.len() {
            let (next, error) = self.dialect.record(&chunk.bytes, at, limits::COLUMNS + 1, &mut record);
            let (text, line) = (&chunk.bytes[at..next], next_line);
            let one_line = record.cells.iter().all(|(_, quoted)| !quoted);
            (at, next_line) = (next, line + if one_line { 1 } else { count_lines(text) });
            if error.is_none() && record.is_blank(self.width) {
                continue;
            }
            if let Some(error) = error.or_else(|| self.fault(&record, text)) {
                tidied.rejects.push(bad_row(self.options, error, line, text)?);
                continue;
            }
            if record.cells.len() < self.least {
                tidied.short.get_or_insert((0, line)).0 += 1;
            }
            record.cells.truncate(self.width);
            for (text, _) in &record.cells {
                if !text.is_empty() {
                    lines::push_cell(&mut tidied.block, text);
                }
                tidied.block.push(b',');
            }
            tidied.block.extend(std::iter::repeat_n(b',', self.width - record.cells.len()));
            tidied.block.extend_from_slice(&self.suffix);
            lines::end_row(&mut tidied.block);
            row_lines.push(line);
            // Padding can make short rows far longer than they were.
            if tidied.block.len() > 4 * BLOCK_BYTES {
                emit(self.profiled(std::mem::take(&mut tidied), &std::mem::take(&mut row_lines))?)?;
            }
        }
        emit(self.profiled(tidied, &row_lines)?)
    }

    fn profiled(&self, tidied: Tidied, row_lines: &[u64]) -> Result<Tidied> {
        let profiles = self.profile(&Grid::new(&tidied.block, row_lines.len())?, &|row| row_lines[row]);
        Ok(Tidied { rows: row_lines.len(), profiles, ..tidied })
    }

    fn fault(&self, record: &Record, text: &[u8]) -> Option<Error> {
        let cells = record.cells.len() + record.extra;
        if text.trim_ascii_end().len() > limits::RECORD_BYTES {
            return Some(record_too_large());
        }
        if cells > self.width + self.spare || record.cells.iter().skip(self.width).any(|(text, _)| !text.is_empty()) {
            return Some(Code::BadRow.because(format!(
                "The row has {cells} cells, and the table has {} columns. Quote cells that hold the delimiter {:?}, \
                 or pass delimiter, skip_rows, columns or on_bad_row=skip.",
                self.width,
                String::from_utf8_lossy(&self.dialect.delimiter)
            )));
        }
        let mut cells = self.rules.iter().zip(&record.cells).filter(|_| self.options.skip_bad_rows);
        cells
            .find(|(rule, (text, _))| !rule.fits(text))
            .map(|(rule, (text, _))| Code::BadValue.because(rule.misfit(text)))
    }

    fn profile(&self, grid: &Grid, line_of: &dyn Fn(usize) -> u64) -> Vec<Profile> {
        self.rules.iter().enumerate().map(|(column, rule)| Profile::of_column(rule, grid, column, line_of)).collect()
    }
}

/// The line on which each row of a chunk starts.
fn line_numbers(grid: &Grid, first: u64) -> impl Fn(usize) -> u64 + use<> {
    let mut lines = Vec::new();
    if memchr::memchr(b'"', grid.bytes).is_some() && count_lines(grid.bytes) != grid.rows as u64 {
        let length = |row: std::ops::Range<usize>| count_lines(&grid.bytes[row.start..=row.end]);
        lines.extend(
            grid.spans(0, grid.width).scan(first, |line, row| Some(std::mem::replace(line, *line + length(row)))),
        );
    }
    move |row| lines.get(row).copied().unwrap_or(first + row as u64)
}
