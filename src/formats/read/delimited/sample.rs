//! The first rows of delimited text, from which its title and header are found.

use std::ops::Range;

use super::chunks::{self, Chunker, MAX_LINE_BYTES};
use super::dialect::{Dialect, Record, count_lines, next_line, skip_line_ends};
use crate::formats::read::errors::{check_blank_lines, record_too_large};
use crate::formats::read::head::{self, SampleCell, SampleRow};
use crate::model::read_options::ReadOptions;
use crate::model::{Result, limits};

/// How much text is looked at first.
pub const SAMPLE_BYTES: usize = 64 << 10;
/// More text is read until there are this many rows.
const MIN_ROWS: usize = 10;
/// Each cell is copied and typed, so a wide table's sample has fewer rows.
const MAX_CELLS: usize = 200_000;

/// The first records that are neither blank nor comments, to judge a dialect by. One that cannot be read has no cells.
pub fn first_records<'a>(dialect: &Dialect, text: &'a [u8]) -> Vec<Record<'a>> {
    const CELLS: usize = 1000;
    let mut records = Vec::new();
    let mut start = 0;
    while start < text.len() && records.len() < head::SAMPLE_ROWS {
        let mut record = Record::default();
        let (next, error) = dialect.read_record(text, start, CELLS, &mut record);
        if error.is_some() {
            records.push(Record::default());
        } else if !record.cells.is_empty() && !text[start..next].trim_ascii().is_empty() {
            records.push(record);
        }
        start = next;
    }
    records
}

/// The first lines that are no comments, without their ends.
pub fn first_lines<'a>(text: &'a [u8], options: &ReadOptions) -> Vec<&'a str> {
    let mut lines = Vec::new();
    let mut start = 0;
    while start < text.len() && lines.len() < head::SAMPLE_ROWS {
        let next = next_line(text, start);
        let line = str::from_utf8(&text[start..next]).unwrap_or("");
        if !options.comment.as_deref().is_some_and(|mark| line.starts_with(mark)) {
            lines.push(line.trim_end_matches(['\r', '\n']));
        }
        start = next;
    }
    lines
}

#[derive(Default)]
pub struct Sample {
    pub rows: Vec<SampleRow>,
    /// Where each row is, in the text that the chunker holds.
    pub spans: Vec<Range<usize>>,
}

impl Sample {
    /// Of the chunker's text, this takes only blank lines that stand before any row.
    pub fn read(chunker: &mut Chunker, dialect: &Dialect, options: &ReadOptions) -> Result<Self> {
        const GROWTH: usize = 4;
        let first_line = chunker.line();
        let mut size = SAMPLE_BYTES;
        loop {
            chunker.fill(size)?;
            let line = chunker.line();
            let is_whole_file = chunker.has_read_all();
            let text = chunker.fill(size)?;
            let end = if is_whole_file {
                text.len()
            } else {
                chunks::whole_records(dialect, text).end
            };
            let sample = Self::parse(text, end, line, dialect, options)?;

            let is_at_limit = size > limits::RECORD_BYTES;
            if sample.rows.len() >= MIN_ROWS || is_whole_file || is_at_limit && !sample.rows.is_empty() {
                return Ok(sample);
            }
            if sample.rows.is_empty() && end > 0 {
                chunker.take(end);
                check_blank_lines(chunker.line() - first_line, 0)?;
            } else if is_at_limit {
                return Err(record_too_large().on_line(line));
            } else {
                size = (size * GROWTH).min(MAX_LINE_BYTES + 1);
            }
        }
    }

    /// The rows that start before `end`. `text` starts on the line `line`.
    fn parse(text: &[u8], end: usize, mut line: u64, dialect: &Dialect, options: &ReadOptions) -> Result<Self> {
        let mut sample = Self::default();
        let mut record = Record::default();
        let mut start = 0;
        let mut cell_count = 0;
        let mut after_blank = false;
        while start < end && sample.rows.len() < head::SAMPLE_ROWS && cell_count < MAX_CELLS {
            let (mut next, error) = dialect.read_record(text, start, limits::COLUMNS + 1, &mut record);
            match error {
                Some(error) if sample.rows.is_empty() => return Err(error.on_line(line)),
                // A later row's fault is met again when the rows are read, where it can be skipped.
                Some(_) => {}
                None if next - start > MAX_LINE_BYTES => return Err(record_too_large().on_line(line)),
                None if record.cells.is_empty() => {}
                // Below the first row, a lone `""` is the spacer that banks put under their details.
                None if record.is_blank(if sample.rows.is_empty() {
                    record.cells.len()
                } else {
                    usize::MAX
                }) =>
                {
                    after_blank = true;
                    next = skip_line_ends(text, next);
                }
                None => {
                    let cells = record
                        .cells
                        .iter()
                        .map(|cell| String::from_utf8_lossy(&cell.text).into_owned());
                    let cells = cells.map(|cell| SampleCell::new(cell, false, options)).collect();
                    sample.rows.push(SampleRow {
                        line,
                        after_blank,
                        cells,
                    });
                    sample.spans.push(start..next);
                    cell_count += record.cells.len();
                    after_blank = false;
                }
            }
            line += count_lines(&text[start..next]);
            start = next;
        }
        Ok(sample)
    }
}
