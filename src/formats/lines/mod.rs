//! Canonical CSV, the form in which text is stored: UTF-8, commas, a line feed after every row, and quotes
//! only where they are needed. An empty cell is null, and `""` is empty text.

pub mod index;
pub mod spaces;

use std::borrow::Cow;
use std::ops::Range;

use crate::model::{Error, Result};

/// Databases write null so. Without quotes it is read as null, so such text is written with them.
pub const NULL_CELL: &[u8] = b"\\N";
/// A cell up to this long is copied as one fixed stride, which is quicker than a copy of its own length.
pub const STRIDE: usize = 16;

/// A block of lines, with the place of every cell.
pub struct Grid<'a> {
    bytes: &'a [u8],
    width: usize,
    rows: usize,
    /// Where each cell starts, row by row, and then where the block ends.
    starts: Vec<u32>,
}

impl<'a> Grid<'a> {
    pub fn new(bytes: &'a [u8], rows: usize) -> Result<Self> {
        let first_line = memchr::memchr(b'\n', bytes).map_or(bytes, |end| &bytes[..end]);
        let starts = index::cell_starts(bytes, rows * (memchr::memchr_iter(b',', first_line).count() + 1));
        let width = (starts.len() - 1) / rows.max(1);
        Self::indexed(bytes, starts, width, rows).ok_or_else(|| Error::internal("a stored block is damaged"))
    }

    /// The grid of an index, if that has `width` cells a row.
    pub fn indexed(bytes: &'a [u8], starts: Vec<u32>, width: usize, rows: usize) -> Option<Self> {
        (starts.len() == rows * width + 1).then_some(Self {
            bytes,
            width,
            rows,
            starts,
        })
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The place of `count` adjacent cells.
    #[inline]
    pub fn span(&self, row: usize, first: usize, count: usize) -> Range<usize> {
        let cell = row * self.width + first;
        self.starts[cell] as usize..self.starts[cell + count] as usize - 1
    }

    /// The place of the same adjacent cells in each row.
    #[inline]
    pub fn spans(&self, first: usize, count: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.spans_from(0, first, count)
    }

    /// The same, in the rows from `row` on.
    #[inline]
    pub fn spans_from(
        &self,
        row: usize,
        first: usize,
        count: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        let starts = self.starts.get(row * self.width + first..).unwrap_or_default();
        let bounds = starts
            .windows(count + 1)
            .step_by(self.width.max(1))
            .take(self.rows - row);
        bounds.map(move |bounds| bounds[0] as usize..bounds[count] as usize - 1)
    }

    /// A grid of some rows, whose first columns are the `count` from `first` on. Its one other column is not to be
    /// read: it has all that lies between them and those of the next row.
    pub fn narrowed(&self, rows: &[u32], first: usize, count: usize) -> Self {
        let width = count + 1;
        let mut starts = Vec::with_capacity(rows.len() * width + 1);
        for row in rows {
            let cell = *row as usize * self.width + first;
            starts.extend_from_slice(&self.starts[cell..cell + width]);
        }
        starts.push(self.bytes.len() as u32);
        Self {
            bytes: self.bytes,
            width,
            rows: rows.len(),
            starts,
        }
    }

    /// A cell with its quotes.
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &'a [u8] {
        &self.bytes[self.span(row, column, 1)]
    }

    /// The four bytes from a position on, the first of them lowest. They may reach into the next cells, and are zeros
    /// past the block's end.
    #[inline(always)]
    pub fn word_at(&self, position: usize) -> u32 {
        let rest = self.bytes.get(position..).unwrap_or_default();
        match rest.first_chunk() {
            Some(word) => u32::from_le_bytes(*word),
            None => rest
                .iter()
                .rev()
                .fold(0, |word, byte| (word << u8::BITS) | u32::from(*byte)),
        }
    }

    /// The text of each cell in a column.
    #[inline]
    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = Option<Cow<'a, [u8]>>> {
        self.spans(column, 1).map(|span| text(&self.bytes[span]))
    }
}

/// What a cell says, or `None` for null.
#[inline]
pub fn text(cell: &[u8]) -> Option<Cow<'_, [u8]>> {
    match cell {
        [] => None,
        [b'"', inner @ .., b'"'] => Some(undouble(inner, b"\"")),
        _ => Some(Cow::Borrowed(cell)),
    }
}

/// The inside of a quoted cell, with each doubled quote made single.
pub fn undouble<'a>(mut inner: &'a [u8], quote: &[u8]) -> Cow<'a, [u8]> {
    if memchr::memchr(quote[0], inner).is_none() {
        return Cow::Borrowed(inner);
    }
    let mut text = Vec::with_capacity(inner.len());
    while let Some(found) = memchr::memchr_iter(quote[0], inner).find(|at| inner[*at..].starts_with(quote)) {
        text.extend_from_slice(&inner[..found + quote.len()]);
        inner = &inner[found + quote.len()..];
        inner = inner.strip_prefix(quote).unwrap_or(inner);
    }
    text.extend_from_slice(inner);
    Cow::Owned(text)
}

/// Whether `text` must be quoted where cells end at the byte `delimiter`.
#[inline]
pub fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    let special = |found, &b| found | (b == delimiter) | (b == b'"') | (b == b'\n') | (b == b'\r');
    matches!(text, [] | NULL_CELL) || spaces::is_padded(text) || text.iter().fold(false, special)
}

#[inline]
pub fn push_cell(out: &mut Vec<u8>, text: &[u8]) {
    if needs_quotes(text, b',') {
        push_quoted(out, text)
    } else {
        out.extend_from_slice(text)
    }
}

/// Adds the first `length` of `bytes`. A copy of a fixed length is quicker, so it may copy more and take that back.
#[inline(always)]
pub fn push_first(block: &mut Vec<u8>, bytes: &[u8], length: usize) {
    match bytes.first_chunk::<STRIDE>() {
        Some(stride) if length <= STRIDE => {
            let end = block.len() + length;
            block.extend_from_slice(stride);
            block.truncate(end);
        }
        _ => block.extend_from_slice(&bytes[..length]),
    }
}

pub fn push_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for piece in text.split_inclusive(|b| *b == b'"') {
        out.extend_from_slice(piece);
        if piece.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
}

/// Ends a row whose every cell was followed by a comma.
#[inline]
pub fn end_row(out: &mut [u8]) {
    if let Some(last) = out.last_mut() {
        *last = b'\n';
    }
}
