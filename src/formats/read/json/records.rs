//! Finds the records of a JSON file without parsing them.

use std::io::BufRead;
use std::ops::Range;

use super::pointer::{Walker, too_deep};
use crate::formats::read::errors::{check_blank_lines, damaged_because, record_too_large};
use crate::model::message::{message, option, option_name};
use crate::model::{Code, Result, limits};

/// How a file's records follow one another.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    /// As the items of one array.
    Array,
    /// One after another, over any number of lines.
    Sequence,
    /// The first was on one line, so a bad one ends with its line, and can be skipped.
    Lines,
}

/// Some records that follow each other.
#[derive(Default)]
pub struct RecordChunk {
    /// Each record, with a line end after it.
    pub bytes: Vec<u8>,
    /// The line on which each starts in the file, and its place in `bytes`.
    pub records: Vec<(u64, Range<usize>)>,
}

pub struct RecordSplitter<R> {
    source: R,
    framing: Framing,
    line: u64,
    records: u64,
    /// The line ends outside records.
    blank_lines: u64,
    /// The steps of the pointer to the list of rows. None where the rows stand at the top.
    pointer: Vec<String>,
    /// The next record is the first of its list.
    is_at_start: bool,
}

/// The place of a scan within one record.
#[derive(Default)]
struct RecordScan {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    bytes: usize,
    line_ends: u64,
}

impl RecordScan {
    /// Goes on through `bytes`. Returns how many of them belong to the record, if it ends there.
    fn find_end(&mut self, bytes: &[u8], framing: Framing) -> Result<Option<usize>> {
        for (position, &byte) in bytes.iter().enumerate() {
            let ends_bare_item = self.depth == 0 && framing == Framing::Array && self.bytes + position > 0;
            match byte {
                b'\n' if framing == Framing::Lines || self.in_string || self.depth == 0 => return Ok(Some(position)),
                b'\n' => self.line_ends += 1,
                _ if self.in_string => {
                    self.in_string = self.after_backslash || byte != b'"';
                    self.after_backslash = !self.after_backslash && byte == b'\\';
                }
                b'"' => self.in_string = true,
                b'{' | b'[' if self.depth > limits::NESTING => return Err(too_deep()),
                b'{' | b'[' => self.depth += 1,
                b',' | b']' if ends_bare_item => return Ok(Some(position)),
                b'}' | b']' if self.depth <= 1 => return Ok(Some(position + 1)),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        self.bytes += bytes.len();
        Ok(None)
    }
}

impl<R: BufRead> RecordSplitter<R> {
    pub fn new(source: R, pointer: &[String]) -> Result<Self> {
        let mut splitter = Self {
            source,
            framing: Framing::Sequence,
            line: 1,
            records: 0,
            blank_lines: 0,
            pointer: pointer.to_vec(),
            is_at_start: true,
        };
        if !pointer.is_empty() {
            splitter.framing = Framing::Array;
            splitter.enter_list()?;
        } else if splitter.skip(b'[')? {
            splitter.framing = Framing::Array;
        }
        Ok(splitter)
    }

    /// Whether the rows are lists of cells, to judge by the first.
    pub fn has_lists(&mut self) -> Result<bool> {
        Ok(self.framing == Framing::Array && self.peek()? == Some(b'['))
    }

    fn enter_list(&mut self) -> Result<()> {
        self.is_at_start = true;
        Walker {
            source: &mut self.source,
            line: &mut self.line,
        }
        .enter(&self.pointer)
    }

    /// Reads the end of the list, if that is next. A file of pages goes on with the next page's list.
    fn leave_list(&mut self) -> Result<bool> {
        while self.skip(b']')? {
            Walker {
                source: &mut self.source,
                line: &mut self.line,
            }
            .leave(self.pointer.len())?;
            if self.pointer.is_empty() || self.peek()?.is_none() {
                return Ok(true);
            }
            self.enter_list()?;
        }
        Ok(false)
    }

    /// The next byte that is not white space, which it leaves unread.
    fn peek(&mut self) -> Result<Option<u8>> {
        let mut skipped = 0;
        loop {
            let bytes = self.source.fill_buf()?;
            let spaces = bytes.len() - bytes.trim_ascii_start().len();
            if spaces == 0 {
                return Ok(bytes.first().copied());
            }
            let line_ends = bytes[..spaces].iter().filter(|byte| **byte == b'\n').count() as u64;
            self.source.consume(spaces);
            self.line += line_ends;
            self.blank_lines += line_ends;
            check_blank_lines(self.blank_lines, self.records)?;
            skipped += spaces;
            if skipped > limits::RECORD_BYTES {
                return Err(record_too_large().on_line(self.line));
            }
        }
    }

    /// Reads `byte` if it is the next that is not white space, and says whether it was.
    fn skip(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        if is_next {
            self.source.consume(1);
        }
        Ok(is_next)
    }

    /// Adds records to `chunk` until it has `bytes` bytes. Returns whether more may follow.
    pub fn fill(&mut self, chunk: &mut RecordChunk, bytes: usize) -> Result<bool> {
        while chunk.bytes.len() < bytes {
            let start = chunk.bytes.len();
            let Some(line) = self.next(&mut chunk.bytes)? else {
                return Ok(false);
            };
            chunk.records.push((line, start..chunk.bytes.len()));
            chunk.bytes.push(b'\n');
        }
        Ok(true)
    }

    /// Adds the next record to `out`, and returns its line.
    fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>> {
        let has_comma = !self.is_at_start && self.skip(b',')?;
        if self.framing == Framing::Array {
            let is_closed = self.leave_list()?;
            let is_separated = self.is_at_start || has_comma;
            let fault = match self.peek()? {
                None if is_closed => return Ok(None),
                None => Some("the array does not end"),
                Some(_) if is_closed => Some("more follows the array, where it should hold one object a row"),
                Some(_) if !is_separated => Some("a comma is missing between two rows"),
                Some(_) => None,
            };
            if let Some(fault) = fault {
                return Err(damaged_because(fault).on_line(self.line));
            }
        }
        if self.peek()?.is_none() {
            return Ok(None);
        }
        let line = self.line;
        self.read_record(out).map_err(|error| error.on_line(line))?;
        if self.records == 0 && self.framing == Framing::Sequence && self.line == line {
            self.framing = Framing::Lines;
        }
        self.records += 1;
        self.is_at_start = false;
        Ok(Some(line))
    }

    /// The length of the next record, if it is an object with nothing nested, alone on its line.
    fn flat_line(&mut self) -> Result<Option<usize>> {
        let bytes = self.source.fill_buf()?;
        let is_flat = |end: &usize| matches!(bytes[*end..], [b'}', b'\n', ..] | [b'}', b'\r', b'\n', ..]);
        let end = bytes
            .starts_with(b"{")
            .then(|| memchr::memchr3(b'}', b'[', b'\n', bytes));
        Ok(end.flatten().filter(is_flat).map(|end| end + 1))
    }

    fn read_record(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.framing == Framing::Lines
            && let Some(length) = self.flat_line()?
        {
            out.extend_from_slice(&self.source.fill_buf()?[..length]);
            self.source.consume(length);
            return Ok(());
        }
        let mut scan = RecordScan::default();
        let start = out.len();
        loop {
            let bytes = self.source.fill_buf()?;
            if bytes.is_empty() && self.framing != Framing::Lines && scan.depth > 0 {
                return Err(damaged_because("it ends in the middle of a row"));
            }
            let end = scan.find_end(bytes, self.framing)?;
            let used = end.unwrap_or(bytes.len());
            out.extend_from_slice(&bytes[..used]);
            self.source.consume(used);
            if out.len() - start > limits::RECORD_BYTES && self.records == 0 {
                return Err(Code::TooLarge.because(message!(
                    "The first record is larger than 16 MiB. If it holds the list of rows, pass {}, such as {}. \
                     If not, split the value.",
                    option_name("records"),
                    option("records", "/data")
                )));
            }
            if out.len() - start > limits::RECORD_BYTES {
                return Err(record_too_large());
            }
            if end.is_some() || used == 0 {
                self.line += scan.line_ends;
                return Ok(());
            }
        }
    }
}
