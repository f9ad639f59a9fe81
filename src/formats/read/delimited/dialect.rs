//! How delimited text is cut into records and cells.
//!
//! A quote opens a cell only at the cell's start, after any spaces. Where other text follows the closing
//! quote, the quotes are part of the text, as in `"Big" Jim`, unless that would change where the cell ends.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr_iter, memchr2, memchr3, memmem, memrchr};

use super::escapes::{self, BACKSLASH, Escapes};
use super::layout::Layout;
use crate::formats::lines::{self, spaces};
use crate::model::message::{message, option};
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result};

pub const SINGLE_QUOTE: u8 = b'\'';

/// The value of `delimiter` for tables that are lined up with spaces.
pub const RUNS_OF_SPACES: &str = "spaces";

#[derive(Clone)]
pub struct Dialect {
    delimiter: Vec<u8>,
    /// Any run of spaces is one delimiter.
    joins_spaces: bool,
    escapes: Escapes,
    /// Empty where no line is a comment.
    comment: Vec<u8>,
    keeps_empty_text: bool,
    /// Empty where nothing is quoted.
    quote: Vec<u8>,
    trims: bool,
    /// It cuts each line, in the place of the delimiter.
    layout: Option<Layout>,
}

/// What follows a quote at the start of a cell.
pub enum Quoted {
    Cell {
        inside: Range<usize>,
        end: usize,
    },
    /// The quote is part of the cell's text.
    Literal,
    /// It never closes within these bytes.
    Open,
    /// It closes in the middle of a later cell.
    Broken,
}

pub struct RecordCell<'a> {
    pub text: Cow<'a, [u8]>,
    pub is_quoted: bool,
    /// It is `\N`, or the lone NUL that SQL Server writes for empty text. Its text is empty.
    pub is_marked_empty: bool,
    pub is_null: bool,
}

#[derive(Default)]
pub struct Record<'a> {
    pub cells: Vec<RecordCell<'a>>,
    /// The count of cells after those that were asked for.
    dropped_cells: usize,
    /// Where the cell starts that the end of the bytes has cut short.
    pub open_cell: Option<usize>,
}

impl Record<'_> {
    pub fn cell_count(&self) -> usize {
        self.cells.len() + self.dropped_cells
    }

    /// In a table of one column, `""` is how programs write a null row, so there it is not blank.
    pub fn is_blank(&self, columns: usize) -> bool {
        let is_blank = |cell: &RecordCell| match cell.is_quoted {
            true => columns > 1 && cell.is_null,
            false => cell.text.trim_ascii().is_empty() && !cell.is_marked_empty,
        };
        self.dropped_cells == 0 && self.cells.iter().all(is_blank)
    }
}

/// The position after the line end that follows `from`.
pub fn next_line(bytes: &[u8], from: usize) -> usize {
    let Some(distance) = memchr2(b'\n', b'\r', &bytes[from..]) else {
        return bytes.len();
    };
    let end = from + distance;
    end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 }
}

/// The position after the empty lines that start at `from`.
pub fn skip_line_ends(bytes: &[u8], mut from: usize) -> usize {
    while let Some(b'\n' | b'\r') = bytes.get(from) {
        from += 1;
    }
    from
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    let feeds = memchr_iter(b'\n', bytes).count();
    let Some(first) = memchr::memchr(b'\r', bytes) else {
        return feeds as u64;
    };
    let pairs = || bytes[first..].iter().zip(&bytes[first + 1..]);
    let is_bare = |(byte, next): (&u8, &u8)| (*byte == b'\r') & (*next != b'\n');
    // Without a way out in its midst, this look is compiled to vector instructions.
    let has_bare_returns = pairs().fold(false, |found, pair| found | is_bare(pair));
    let bare_returns = if has_bare_returns {
        pairs().filter(|pair| is_bare(*pair)).count()
    } else {
        0
    };
    (feeds + bare_returns + usize::from(bytes.ends_with(b"\r"))) as u64
}

impl Dialect {
    pub fn new(delimiter: &str, options: &ReadOptions) -> Self {
        let quote = match options.quote_char() {
            Some(quote) if !delimiter.contains(quote) => quote.to_string(),
            _ => String::new(),
        };
        let joins_spaces = delimiter == RUNS_OF_SPACES;
        Self {
            delimiter: if joins_spaces { " " } else { delimiter }.into(),
            joins_spaces,
            escapes: match options.escapes {
                Some(true) => Escapes::Everywhere,
                _ => Escapes::None,
            },
            comment: options.comment.clone().unwrap_or_default().into(),
            keeps_empty_text: options.keeps_empty_text,
            quote: quote.into(),
            trims: !options.keep_spaces,
            layout: None,
        }
    }

    /// A printed table has neither quotes nor escapes, and its padding is never data.
    pub fn of_layout(layout: Layout, options: &ReadOptions) -> Self {
        Self {
            escapes: Escapes::None,
            quote: Vec::new(),
            trims: true,
            layout: Some(layout),
            ..Self::new(" ", options)
        }
    }

    pub fn has_layout(&self) -> bool {
        self.layout.is_some()
    }

    pub fn has_single_quotes(&self) -> bool {
        self.quote == [SINGLE_QUOTE]
    }

    pub fn delimiter(&self) -> &[u8] {
        &self.delimiter
    }

    pub fn escapes(&self) -> Escapes {
        self.escapes
    }

    pub fn with_escapes(&self, escapes: Escapes) -> Self {
        Self {
            escapes,
            ..self.clone()
        }
    }

    /// Whether a backslash stands before a quote.
    pub fn has_escaped_quote(&self, text: &[u8]) -> bool {
        memchr_iter(BACKSLASH, text).any(|position| self.starts_with_quote(&text[position + 1..]))
    }

    /// Whether an escape or a comment may be in `text`, so that its quotes alone do not show where records end.
    pub fn needs_every_record(&self, text: &[u8]) -> bool {
        self.escapes != Escapes::None && memchr::memchr(BACKSLASH, text).is_some()
            || !self.comment.is_empty() && memmem::find(text, &self.comment).is_some()
    }

    /// The delimiter, where [`lines::index`] can find this dialect's cells.
    pub fn indexable_delimiter(&self) -> Option<u8> {
        match self.delimiter[..] {
            [delimiter] if delimiter != b' ' && self.quote == b"\"" => Some(delimiter),
            _ => None,
        }
    }

    /// What an unquoted cell says.
    pub fn unquoted_text<'a>(&self, cell: &'a [u8]) -> &'a [u8] {
        if self.trims { spaces::trim(cell) } else { cell }
    }

    /// Whether a record has a quote at the edge of an unquoted cell, as one has that was cut in the wrong places.
    pub fn has_stray_quote(&self, record: &Record) -> bool {
        let is_stray = |text: &[u8]| self.starts_with_quote(text) || self.ends_with_quote(text);
        record.cells.iter().any(|cell| !cell.is_quoted && is_stray(&cell.text))
    }

    pub fn ends_with_quote(&self, text: &[u8]) -> bool {
        !self.quote.is_empty() && text.ends_with(&self.quote)
    }

    // These two compare the first byte apart, which nearly always settles it without a call to `memcmp`.

    fn starts_with_quote(&self, text: &[u8]) -> bool {
        !text.is_empty() && text.first() == self.quote.first() && text.starts_with(&self.quote)
    }

    fn ends_cell(&self, rest: &[u8]) -> bool {
        match rest.first() {
            None | Some(b'\n' | b'\r') => true,
            Some(first) => *first == self.delimiter[0] && rest.starts_with(&self.delimiter),
        }
    }

    fn skip_spaces(&self, bytes: &[u8], mut position: usize) -> usize {
        while let Some(rest) = spaces::strip_first(&bytes[position..])
            && !self.ends_cell(&bytes[position..])
        {
            position = bytes.len() - rest.len();
        }
        position
    }

    pub fn next_quote(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let mut candidates = memchr_iter(*self.quote.first()?, &bytes[from..]).map(|distance| from + distance);
        candidates.find(|position| self.quote.len() == 1 || bytes[*position..].starts_with(&self.quote))
    }

    /// Whether a cell starts after `before`, which starts with a record and does not end inside quotes.
    pub fn starts_cell(&self, mut before: &[u8]) -> bool {
        loop {
            match before {
                [] | [.., b'\n' | b'\r'] => return true,
                [.., last] if self.delimiter.last() == Some(last) && before.ends_with(&self.delimiter) => return true,
                _ => match spaces::strip_last(before) {
                    Some(rest) => before = rest,
                    None => return false,
                },
            }
        }
    }

    /// Whether the last quote alone shows that none stays open: it is not doubled, and starts no cell.
    pub fn last_quote_closes(&self, lines: &[u8]) -> bool {
        let [quote] = self.quote[..] else { return false };
        memrchr(quote, lines).is_none_or(|last| !lines[..last].ends_with(&[quote]) && !self.starts_cell(&lines[..last]))
    }

    /// Follows the quote at `open`, which starts a cell.
    pub fn quoted(&self, bytes: &[u8], open: usize) -> Quoted {
        let start = open + self.quote.len();
        let mut from = start;
        while let Some(close) = self.next_quote(bytes, from) {
            let after_close = close + self.quote.len();
            if self.escapes != Escapes::None && escapes::is_escaped(&bytes[start..close]) {
                from = after_close;
                continue;
            }
            // A doubled quote stands for one.
            if self.starts_with_quote(&bytes[after_close..]) {
                from = after_close + self.quote.len();
                continue;
            }
            let end = self.skip_spaces(bytes, after_close);
            if self.ends_cell(&bytes[end..]) {
                return Quoted::Cell {
                    inside: start..close,
                    end,
                };
            }
            let inside = &bytes[start..close];
            let spans_cells =
                memchr2(b'\n', b'\r', inside).is_some() || memmem::find(inside, &self.delimiter).is_some();
            if spans_cells {
                return Quoted::Broken;
            }
            return self
                .with_apostrophes(bytes, start, after_close)
                .unwrap_or(Quoted::Literal);
        }
        Quoted::Open
    }

    /// Writers of single quotes often leave an apostrophe as it is, as in `'O'Brien'`. One stands before `from`.
    fn with_apostrophes(&self, bytes: &[u8], start: usize, from: usize) -> Option<Quoted> {
        if !self.has_single_quotes() {
            return None;
        }
        let end = self.unquoted_end(bytes, from);
        let rest = bytes[from..end].trim_ascii_end().strip_suffix(&[SINGLE_QUOTE])?;
        Some(Quoted::Cell {
            inside: start..from + rest.len(),
            end,
        })
    }

    fn unquoted_end(&self, bytes: &[u8], start: usize) -> usize {
        let mut from = start;
        while let Some(distance) = memchr3(self.delimiter[0], b'\n', b'\r', &bytes[from..]) {
            let end = from + distance;
            let is_escaped = self.escapes == Escapes::Everywhere && escapes::is_escaped(&bytes[start..end]);
            if !is_escaped && self.ends_cell(&bytes[end..]) {
                return end;
            }
            from = end + 1;
        }
        bytes.len()
    }

    fn quoted_cell<'a>(&self, inside: &'a [u8]) -> RecordCell<'a> {
        let text = match self.escapes {
            Escapes::None => lines::undouble(inside, &self.quote),
            _ => escapes::unescape(inside, &self.quote, &self.delimiter, true),
        };
        RecordCell {
            is_null: text.is_empty() && !self.keeps_empty_text,
            text,
            is_quoted: true,
            is_marked_empty: false,
        }
    }

    fn unquoted_cell<'a>(&self, cell: &'a [u8]) -> RecordCell<'a> {
        let cell = self.unquoted_text(cell);
        let is_marked_empty = cell == lines::NULL_CELL || cell == b"\0";
        let text = match self.escapes {
            _ if is_marked_empty => Cow::default(),
            Escapes::Everywhere => escapes::unescape(cell, &self.quote, &self.delimiter, false),
            _ => cell.into(),
        };
        RecordCell {
            is_null: text.is_empty() && !(cell == b"\0" && self.keeps_empty_text),
            text,
            is_quoted: false,
            is_marked_empty,
        }
    }

    fn read_line<'a>(&self, layout: &Layout, line: &'a [u8], most_cells: usize, record: &mut Record<'a>) -> Result<()> {
        // Bytes that are no text are refused where their chunk is read.
        let cells = layout.cut(str::from_utf8(line).unwrap_or("").trim_end_matches(['\r', '\n']))?;
        record.dropped_cells = cells.len().saturating_sub(most_cells);
        record
            .cells
            .extend(cells.into_iter().take(most_cells).map(|cell| match cell {
                Cow::Borrowed(text) => self.unquoted_cell(text.as_bytes()),
                Cow::Owned(text) => RecordCell {
                    text: Cow::Owned(spaces::trim(text.as_bytes()).to_vec()),
                    is_quoted: false,
                    is_marked_empty: false,
                    is_null: false,
                },
            }));
        Ok(())
    }

    /// Reads the record at `position`, keeping at most `most_cells` cells, and returns where the next one starts.
    /// After a quote that goes wrong, that is the next line. A comment is a record without cells.
    pub fn read_record<'a>(
        &self,
        bytes: &'a [u8],
        mut position: usize,
        most_cells: usize,
        record: &mut Record<'a>,
    ) -> (usize, Option<Error>) {
        record.cells.clear();
        record.dropped_cells = 0;
        record.open_cell = None;
        if !self.comment.is_empty() && bytes[position..].starts_with(&self.comment) {
            return (next_line(bytes, position), None);
        }
        if let Some(layout) = &self.layout {
            let next = next_line(bytes, position);
            return (
                next,
                self.read_line(layout, &bytes[position..next], most_cells, record).err(),
            );
        }
        loop {
            if self.joins_spaces {
                position += bytes[position..].iter().take_while(|byte| **byte == b' ').count();
                if matches!(bytes.get(position), None | Some(b'\n' | b'\r')) {
                    return (next_line(bytes, position), None);
                }
            }
            let start = self.skip_spaces(bytes, position);
            let quoted = if self.starts_with_quote(&bytes[start..]) {
                self.quoted(bytes, start)
            } else {
                Quoted::Literal
            };
            let (cell, end) = match quoted {
                Quoted::Cell { inside, end } => (self.quoted_cell(&bytes[inside]), end),
                Quoted::Literal => {
                    let end = self.unquoted_end(bytes, start);
                    // The bytes end with a line end, so that one is escaped.
                    if end == bytes.len() {
                        record.open_cell = Some(start);
                    }
                    (self.unquoted_cell(&bytes[position..end]), end)
                }
                Quoted::Open | Quoted::Broken => {
                    if matches!(quoted, Quoted::Open) {
                        record.open_cell = Some(start);
                    }
                    let detail = message!(
                        "A quote opens a cell and does not close at that cell's end. Close it, double each quote \
                         inside the cell, or pass {}, {} or {}.",
                        option("escape", '\\'),
                        option("quote", "none"),
                        option("on_bad_row", "skip")
                    );
                    return (next_line(bytes, start), Some(Code::BadRow.because(detail)));
                }
            };
            if record.cells.len() < most_cells {
                record.cells.push(cell);
            } else {
                record.dropped_cells += 1;
            }
            if matches!(bytes.get(end), None | Some(b'\n' | b'\r')) {
                return (next_line(bytes, end), None);
            }
            position = end + self.delimiter.len();
        }
    }
}
