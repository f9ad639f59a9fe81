//! Cuts a stream of delimited text into chunks of whole records, which can then be read on any thread.

use std::io::Read;

use memchr::{memchr2, memrchr2};

use super::dialect::{Dialect, Quoted, count_lines, next_line};
use crate::formats::read::record_too_large;
use crate::model::{Result, limits};

pub struct Chunk {
    /// Ends with a line end.
    pub bytes: Vec<u8>,
    /// The number of its first line.
    pub line: u64,
}

pub struct Lines<'a> {
    source: Box<dyn Read + Send + 'a>,
    /// What was read and not yet handed on.
    buffer: Vec<u8>,
    pub line: u64,
    ended: bool,
    footer: u64,
}

impl<'a> Lines<'a> {
    pub fn new(source: Box<dyn Read + Send + 'a>, footer: u64) -> Self {
        Self { source, buffer: Vec::new(), line: 1, ended: false, footer }
    }

    /// Reads until it holds `size` bytes, and returns the whole lines among them that are not the footer.
    pub fn fill(&mut self, size: usize) -> Result<&[u8]> {
        let mut size = size.max(self.buffer.len());
        loop {
            if !self.ended && self.buffer.len() < size {
                let wanted = size - self.buffer.len();
                self.buffer.reserve_exact(wanted + 1);
                self.ended = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
                if self.ended && self.buffer.last().is_some_and(|last| *last != b'\n') {
                    self.buffer.push(b'\n');
                }
            }
            let end = self.table_end();
            if end > 0 || self.ended {
                return Ok(&self.buffer[..end]);
            }
            if size > limits::RECORD_BYTES + 2 {
                return Err(record_too_large().on_line(self.line));
            }
            size = (size * 2).min(limits::RECORD_BYTES + 3);
        }
    }

    fn table_end(&self) -> usize {
        // A carriage return at the very end may yet be followed by a line feed.
        let known = self.buffer.strip_suffix(b"\r").unwrap_or(&self.buffer);
        let line_start = |bytes: &[u8]| memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1);
        if self.footer == 0 {
            return line_start(known);
        }
        (1..self.footer).fold(line_start(known.trim_ascii_end()), |end, _| {
            let above = &known[..end];
            let above = above.strip_suffix(b"\n").unwrap_or(above);
            line_start(above.strip_suffix(b"\r").unwrap_or(above))
        })
    }

    pub fn is_whole(&self) -> bool {
        self.ended
    }

    pub fn take(&mut self, length: usize) -> Chunk {
        let rest = self.buffer.split_off(length);
        let chunk = Chunk { bytes: std::mem::replace(&mut self.buffer, rest), line: self.line };
        self.line += count_lines(&chunk.bytes);
        chunk
    }

    pub fn skip(&mut self, count: u64) -> Result<()> {
        let target = self.line.saturating_add(count);
        while self.line < target {
            let left = target - self.line;
            let lines = self.fill(1 << 16)?;
            if lines.is_empty() {
                break;
            }
            let end = std::iter::successors(Some(0), |at| (*at < lines.len()).then(|| next_line(lines, *at)))
                .take(left.min(1 << 30) as usize + 1)
                .last();
            self.take(end.unwrap_or(0));
        }
        Ok(())
    }

    /// The next chunk, of about `size` bytes.
    pub fn next(&mut self, dialect: &Dialect, mut size: usize) -> Result<Option<Chunk>> {
        loop {
            let available = self.fill(size)?.len();
            let (lines, held) = (&self.buffer[..available], self.buffer.len());
            // The head's sample may have left far more than a chunk.
            let lines = if held > size * 2 { &lines[..next_line(lines, size.min(available))] } else { lines };
            let (end, open) = whole_records(dialect, lines);
            let end = match open {
                _ if end > 0 => end,
                None => return Ok(None),
                Some(_) if self.ended && lines.len() == available => available,
                Some(_) if size <= limits::RECORD_BYTES => {
                    size *= 2;
                    continue;
                }
                // The quote does not close within the limit on a record, so it is left to fail on its own line.
                Some(open) if memchr2(b'\n', b'\r', &lines[open..]).is_some() => next_line(lines, open),
                Some(_) => return Err(record_too_large().on_line(self.line)),
            };
            return Ok(Some(self.take(end)));
        }
    }
}

/// Where the last whole record in these lines ends, and the quote that keeps the next one open.
pub fn whole_records(dialect: &Dialect, lines: &[u8]) -> (usize, Option<usize>) {
    let (mut at, mut cells) = (0, Vec::new());
    while let Some(quote) = dialect.next_quote(lines, at) {
        at = quote + 1;
        if !dialect.starts_cell(&lines[..quote]) {
            continue;
        }
        match dialect.quoted(lines, quote) {
            Quoted::Cell(_, end) => {
                cells.push(quote..end);
                at = end;
            }
            Quoted::Literal => {}
            Quoted::Broken => at = next_line(lines, quote),
            Quoted::Open => {
                // Its record starts after the last line end that is outside the cells before it.
                let mut end = quote;
                for cell in cells.into_iter().rev().chain(std::iter::once(0..0)) {
                    if let Some(found) = memrchr2(b'\n', b'\r', &lines[cell.end..end]) {
                        return (cell.end + found + 1, Some(quote));
                    }
                    end = cell.start;
                }
                return (0, Some(quote));
            }
        }
    }
    (lines.len(), None)
}
