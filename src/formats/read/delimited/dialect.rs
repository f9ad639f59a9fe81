//! How delimited text is cut into records and cells.
//!
//! A quote opens a cell only at the cell's start, after any spaces. Where other text follows the closing
//! quote, the quotes are part of the text, as in `"Big" Jim`, unless that would change where the cell ends.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr_iter, memchr2, memchr3, memmem};

use crate::formats::lines;
use crate::formats::read::head;
use crate::model::{Code, Error};

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: Vec<u8>,
    /// Empty where nothing is quoted.
    pub quote: Vec<u8>,
    pub trim: bool,
}

/// What follows a quote at the start of a cell.
pub enum Quoted {
    /// The cell's inside, and where the cell ends.
    Cell(Range<usize>, usize),
    Literal,
    /// It never closes within these bytes.
    Open,
    /// It closes in the middle of a later cell.
    Broken,
}

pub struct Record<'a> {
    /// Each cell's text, and whether it was quoted.
    pub cells: Vec<(Cow<'a, [u8]>, bool)>,
    /// It has more cells than were asked for.
    pub extra: usize,
}

impl Record<'_> {
    pub fn is_blank(&self, width: usize) -> bool {
        let blank = |(text, quoted): &(Cow<[u8]>, bool)| {
            if *quoted { width > 1 && text.is_empty() } else { text.trim_ascii().is_empty() }
        };
        self.extra == 0 && self.cells.iter().all(blank)
    }
}

/// The position after the line end that follows `at`.
pub fn next_line(bytes: &[u8], at: usize) -> usize {
    memchr2(b'\n', b'\r', &bytes[at..])
        .map_or(bytes.len(), |n| at + n + 1 + usize::from(bytes[at + n..].starts_with(b"\r\n")))
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    let bare_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + bare_returns.count()) as u64
}

impl Dialect {
    fn ends_cell(&self, rest: &[u8]) -> bool {
        matches!(rest.first(), None | Some(b'\n' | b'\r'))
            || rest[0] == self.delimiter[0] && rest.starts_with(&self.delimiter)
    }

    fn after_spaces(&self, bytes: &[u8], mut at: usize) -> usize {
        while bytes.get(at) == Some(&b' ') && !self.ends_cell(&bytes[at..]) {
            at += 1;
        }
        at
    }

    pub fn next_quote(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let mut found = memchr_iter(*self.quote.first()?, &bytes[from..]).map(|n| from + n);
        found.find(|at| self.quote.len() == 1 || bytes[*at..].starts_with(&self.quote))
    }

    /// Whether a cell starts after `before`, which starts with a record and does not end inside quotes.
    pub fn starts_cell(&self, mut before: &[u8]) -> bool {
        loop {
            match before {
                [] | [.., b'\n' | b'\r'] => return true,
                [.., last] if self.delimiter.last() == Some(last) && before.ends_with(&self.delimiter) => return true,
                [rest @ .., b' '] => before = rest,
                _ => return false,
            }
        }
    }

    pub fn quoted(&self, bytes: &[u8], open: usize) -> Quoted {
        let (start, width) = (open + self.quote.len(), self.quote.len());
        let mut from = start;
        while let Some(close) = self.next_quote(bytes, from) {
            if bytes.get(close + width) == Some(&self.quote[0]) && bytes[close + width..].starts_with(&self.quote) {
                from = close + 2 * width;
                continue;
            }
            let (end, inside) = (self.after_spaces(bytes, close + width), &bytes[start..close]);
            return match () {
                () if self.ends_cell(&bytes[end..]) => Quoted::Cell(start..close, end),
                () if memchr2(b'\n', b'\r', inside).or(memmem::find(inside, &self.delimiter)).is_some() => {
                    Quoted::Broken
                }
                () => Quoted::Literal,
            };
        }
        Quoted::Open
    }

    fn unquoted_end(&self, bytes: &[u8], mut at: usize) -> usize {
        while let Some(n) = memchr3(self.delimiter[0], b'\n', b'\r', &bytes[at..]) {
            if self.ends_cell(&bytes[at + n..]) {
                return at + n;
            }
            at += n + 1;
        }
        bytes.len()
    }

    /// Reads the record at `at`, keeping at most `most` cells, and returns where the next one starts. After a
    /// quote that goes wrong, that is the next line.
    pub fn record<'a>(
        &self,
        bytes: &'a [u8],
        mut at: usize,
        most: usize,
        record: &mut Record<'a>,
    ) -> (usize, Option<Error>) {
        record.cells.clear();
        record.extra = 0;
        loop {
            let start = self.after_spaces(bytes, at);
            let opens = !self.quote.is_empty()
                && bytes.get(start) == self.quote.first()
                && bytes[start..].starts_with(&self.quote);
            let (cell, end) = match if opens { self.quoted(bytes, start) } else { Quoted::Literal } {
                Quoted::Cell(inside, end) => ((lines::undouble(&bytes[inside], &self.quote), true), end),
                Quoted::Literal => {
                    let end = self.unquoted_end(bytes, start);
                    let spaces = bytes[start..end].iter().rev().take_while(|b| **b == b' ').count();
                    ((Cow::Borrowed(if self.trim { &bytes[start..end - spaces] } else { &bytes[at..end] }), false), end)
                }
                Quoted::Open | Quoted::Broken => {
                    let detail = "A quote opens a cell and does not close at that cell's end. Close it, double each \
                                  quote inside the cell, or pass quote=none or on_bad_row=skip.";
                    return (next_line(bytes, start), Some(Code::BadRow.because(detail)));
                }
            };
            if record.cells.len() < most {
                record.cells.push(cell);
            } else {
                record.extra += 1;
            }
            if matches!(bytes.get(end), None | Some(b'\n' | b'\r')) {
                return (next_line(bytes, end), None);
            }
            at = end + self.delimiter.len();
        }
    }

    /// How evenly the delimiter splits the first rows, or nothing where it does not split them.
    pub fn evenness(&self, sample: &[u8]) -> Option<u32> {
        let (mut at, mut record, mut rows) = (0, Record { cells: Vec::new(), extra: 0 }, Vec::new());
        while at < sample.len() && rows.len() < head::SAMPLE_ROWS {
            let (next, error) = self.record(sample, at, 1000, &mut record);
            let stray =
                |(text, quoted): &(Cow<[u8]>, bool)| !quoted && !self.quote.is_empty() && text.ends_with(&self.quote);
            if !sample[at..next].trim_ascii().is_empty() {
                rows.push((
                    if error.is_some() { 0 } else { record.cells.len() + record.extra },
                    record.cells.iter().any(stray),
                ));
            }
            at = next;
        }
        let width = head::usual(rows.iter().map(|row| row.0).filter(|cells| *cells > 1))?;
        let even = rows.iter().filter(|row| row.0 == width).count();
        let is_table = rows[0].0 > 1
            || even * 2 >= rows.len()
            || even > 1 && rows.iter().rev().take(even).all(|row| row.0 == width);
        let points = |(cells, stray): &(usize, bool)| {
            if *cells < 2 { 0 } else { 15 + 5 * u32::from(*cells == width) - 2 * u32::from(*stray) }
        };
        is_table.then(|| rows.iter().map(points).sum::<u32>() * 1000 / rows.len() as u32)
    }
}
