//! Cuts a stream of delimited text into chunks of whole records, which can then be read on any thread.

use std::io::Read;
use std::ops::Range;

use memchr::{memchr2, memrchr2};

use super::dialect::{Dialect, Quoted, Record, count_lines, next_line};
use crate::formats::read::errors::record_too_large;
use crate::formats::read::source::{BUFFER_BYTES, ByteStream};
use crate::model::{Result, limits};

/// The longest record with its line end.
pub const MAX_LINE_BYTES: usize = limits::RECORD_BYTES + "\r\n".len();
/// A row that ends within so many bytes of the file's end may be a total or a note, with no label to show it.
const TAIL_BYTES: usize = 8 << 10;

pub struct Chunk {
    /// Ends with a line end.
    pub bytes: Vec<u8>,
    pub first_line: u64,
    pub line_count: u64,
    pub ending: Ending,
    /// The rows that end after this position are in the file's tail, wherever the file was cut.
    pub tail_start: usize,
}

/// What follows a chunk.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    More,
    /// The file ends after a line end.
    Whole,
    /// The file ends without one.
    Abrupt,
}

pub struct Chunker<'a> {
    source: ByteStream<'a>,
    /// What was read and not yet handed on.
    buffer: Vec<u8>,
    /// The number of the buffer's first line.
    line: u64,
    has_read_all: bool,
    lacks_line_end: bool,
    footer_lines: u64,
}

/// The position after the last line end.
fn last_line_start(bytes: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1)
}

impl<'a> Chunker<'a> {
    pub fn new(source: ByteStream<'a>, footer_lines: u64) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            line: 1,
            has_read_all: false,
            lacks_line_end: false,
            footer_lines,
        }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn has_read_all(&self) -> bool {
        self.has_read_all
    }

    /// Reads until it holds `size` bytes, and returns the whole lines among them that are not the footer.
    pub fn fill(&mut self, size: usize) -> Result<&[u8]> {
        let mut size = size.max(self.buffer.len());
        loop {
            self.read_up_to(size)?;
            let end = self.table_end();
            if end > 0 || self.has_read_all {
                return Ok(&self.buffer[..end]);
            }
            if size > MAX_LINE_BYTES {
                return Err(record_too_large().on_line(self.line));
            }
            size = (size * 2).min(MAX_LINE_BYTES + 1);
        }
    }

    fn read_up_to(&mut self, size: usize) -> Result<()> {
        if self.has_read_all || self.buffer.len() >= size {
            return Ok(());
        }
        let wanted = size - self.buffer.len();
        // One more, for the line end that the last line may lack.
        self.buffer.reserve_exact(wanted + 1);
        let read = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)?;
        self.has_read_all = read < wanted;
        if self.has_read_all && self.buffer.last().is_some_and(|last| *last != b'\n') {
            self.lacks_line_end = self.buffer.last() != Some(&b'\r');
            self.buffer.push(b'\n');
        }
        Ok(())
    }

    /// Where the lines end that are whole, and that cannot be part of the footer.
    fn table_end(&self) -> usize {
        // A carriage return at the very end may yet be followed by a line feed.
        let known = self.buffer.strip_suffix(b"\r").unwrap_or(&self.buffer);
        if self.footer_lines == 0 {
            return last_line_start(known);
        }
        // Blank lines at the end of the file do not count as its footer.
        let mut end = last_line_start(known.trim_ascii_end());
        for _ in 1..self.footer_lines {
            let above = known[..end].strip_suffix(b"\n").unwrap_or(&known[..end]);
            end = last_line_start(above.strip_suffix(b"\r").unwrap_or(above));
        }
        end
    }

    /// Hands on the first `length` bytes that it holds.
    pub fn take(&mut self, length: usize) -> Chunk {
        let tail_start = match self.has_read_all && self.footer_lines == 0 {
            true => self.buffer.len().saturating_sub(TAIL_BYTES),
            false => length,
        };
        let rest = self.buffer.split_off(length);
        let ending = match (self.has_read_all && rest.is_empty(), self.lacks_line_end) {
            (false, _) => Ending::More,
            (true, false) => Ending::Whole,
            (true, true) => Ending::Abrupt,
        };
        let chunk = Chunk {
            ending,
            tail_start,
            line_count: count_lines(&self.buffer),
            bytes: std::mem::replace(&mut self.buffer, rest),
            first_line: self.line,
        };
        self.line += chunk.line_count;
        chunk
    }

    pub fn skip_lines(&mut self, mut count: u64) -> Result<()> {
        while count > 0 {
            let lines = self.fill(BUFFER_BYTES)?;
            if lines.is_empty() {
                break;
            }
            let mut end = 0;
            while count > 0 && end < lines.len() {
                end = next_line(lines, end);
                count -= 1;
            }
            self.take(end);
        }
        Ok(())
    }

    /// The next chunk, of about `size` bytes.
    pub fn next_chunk(&mut self, dialect: &Dialect, mut size: usize) -> Result<Option<Chunk>> {
        if !self.has_read_all {
            // With room for the look ahead and a line end, so that the chunk is not moved for those.
            let bytes = size + TAIL_BYTES + 2;
            self.buffer.reserve_exact(bytes.saturating_sub(self.buffer.len()));
        }
        loop {
            let available = self.fill(size)?.len();
            let mut lines = &self.buffer[..available];
            // The head's sample may have left far more than a chunk.
            if self.buffer.len() > size * 2 {
                lines = &lines[..next_line(lines, size.min(available))];
            }
            let records = whole_records(dialect, lines);
            let end = match records.open_quote {
                _ if records.end > 0 => records.end,
                None => return Ok(None),
                Some(_) if self.has_read_all && lines.len() == available => available,
                Some(_) if size <= limits::RECORD_BYTES => {
                    size *= 2;
                    continue;
                }
                // The quote does not close within the limit on a record, so it is left to fail on its own line.
                Some(open) if memchr2(b'\n', b'\r', &lines[open..]).is_some() => next_line(lines, open),
                Some(_) => return Err(record_too_large().on_line(self.line)),
            };
            // Whether a chunk is the last, or in the tail, must not hang on where the reads happened to end.
            self.read_up_to(end + TAIL_BYTES + 1)?;
            return Ok(Some(self.take(end)));
        }
    }
}

pub struct WholeRecords {
    /// Where the last whole record ends.
    pub end: usize,
    /// The position of the quote that keeps the next one open.
    open_quote: Option<usize>,
}

pub fn whole_records(dialect: &Dialect, lines: &[u8]) -> WholeRecords {
    if dialect.needs_every_record(lines) {
        return by_every_record(dialect, lines);
    }
    let mut position = if dialect.last_quote_closes(lines) {
        lines.len()
    } else {
        0
    };
    let mut quoted_cells = Vec::new();
    while let Some(quote) = dialect.next_quote(lines, position) {
        position = quote + 1;
        if !dialect.starts_cell(&lines[..quote]) {
            continue;
        }
        match dialect.quoted(lines, quote) {
            Quoted::Cell { end, .. } => {
                quoted_cells.push(quote..end);
                position = end;
            }
            Quoted::Literal => {}
            Quoted::Broken => position = next_line(lines, quote),
            Quoted::Open => {
                return WholeRecords {
                    end: record_start(&lines[..quote], &quoted_cells),
                    open_quote: Some(quote),
                };
            }
        }
    }
    WholeRecords {
        end: lines.len(),
        open_quote: None,
    }
}

fn by_every_record(dialect: &Dialect, lines: &[u8]) -> WholeRecords {
    let mut record = Record::default();
    let mut end = 0;
    while end < lines.len() {
        let (next, _) = dialect.read_record(lines, end, 0, &mut record);
        if record.open_cell.is_some() {
            break;
        }
        end = next;
    }
    WholeRecords {
        end,
        open_quote: record.open_cell,
    }
}

/// The position after the last line end in `text` that is outside its quoted cells.
fn record_start(mut text: &[u8], quoted_cells: &[Range<usize>]) -> usize {
    for cell in quoted_cells.iter().rev() {
        if let Some(distance) = memrchr2(b'\n', b'\r', &text[cell.end..]) {
            return cell.end + distance + 1;
        }
        text = &text[..cell.start];
    }
    last_line_start(text)
}
