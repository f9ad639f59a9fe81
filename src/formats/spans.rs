//! Runs of adjacent cells, carried as the text that they are and never parsed.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::lines::{self, Grid};
use super::short_copy::copy_first;
use super::value::spell;
use crate::model::Result;

/// The row number that stands for no row.
pub const NO_ROW: u32 = u32::MAX;

/// A span up to this long is copied along with what follows it.
const COPY_BYTES: usize = 64;
/// The same for parts whose spans are all short. The surplus would often lie in another cache line, and cost a miss.
const SHORT_COPY_BYTES: usize = 32;
const SHORTEST_COPY_BYTES: usize = 16;
/// So many rows of a large table are asked for at once, so that the waits for memory overlap.
const FETCHED_ROWS: usize = 128;

#[derive(Clone, Copy, Default)]
struct Span {
    buffer: u32,
    start: u32,
    length: u32,
}

/// For each row, the same count of cells of a canonical line. An empty span is that many nulls.
#[derive(Clone)]
pub struct Spans {
    cells: usize,
    /// Never empty, so that an empty span has a place too.
    buffers: Arc<[Buffer]>,
    rows: Vec<Span>,
}

impl Spans {
    fn within(buffer: Buffer, cells: usize, ranges: impl Iterator<Item = Range<usize>>) -> Self {
        let rows = ranges.map(|range| Span {
            buffer: 0,
            start: range.start as u32,
            length: range.len() as u32,
        });
        Self {
            cells,
            buffers: Arc::new([buffer]),
            rows: rows.collect(),
        }
    }

    pub fn empty(cells: usize) -> Self {
        Self::within(Buffer::default(), cells, std::iter::empty())
    }

    pub fn nulls(cells: usize, rows: usize) -> Self {
        Self::within(Buffer::default(), cells, std::iter::repeat_n(0..0, rows))
    }

    /// Cells of the block that `grid` indexes, without a copy.
    pub fn of_grid(block: &Buffer, grid: &Grid, first: usize, cells: usize) -> Self {
        Self::within(block.clone(), cells, grid.spans(first, cells))
    }

    pub fn of_binary(array: &BinaryArray, cells: usize) -> Self {
        Self::within(
            array.values().clone(),
            cells,
            array
                .offsets()
                .windows(2)
                .map(|ends| ends[0] as usize..ends[1] as usize),
        )
    }

    /// One cell a row, as CSV output shows it.
    pub fn of_array(array: &ArrayRef) -> Result<Self> {
        let speller = spell::speller(array)?;
        let nulls = array.logical_nulls();
        let texts = array.as_string_opt::<i32>();
        let is_never_quoted = array.data_type().is_primitive();
        let mut bytes = Vec::new();
        let mut ranges = Vec::with_capacity(array.len());
        let mut spelled = Vec::new();
        for row in 0..array.len() {
            let start = bytes.len();
            match texts {
                _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {}
                Some(texts) => lines::push_cell(&mut bytes, texts.value(row).as_bytes()),
                None if is_never_quoted => speller(row, &mut bytes)?,
                None => {
                    spelled.clear();
                    speller(row, &mut spelled)?;
                    lines::push_cell(&mut bytes, &spelled);
                }
            }
            ranges.push(start..bytes.len());
        }
        Ok(Self::within(bytes.into(), 1, ranges.into_iter()))
    }

    /// The cells of several, side by side.
    pub fn beside(mut parts: Vec<Self>, rows: usize) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut ranges = Vec::with_capacity(rows);
        let bytes = write_rows(&Vec::from_iter(&parts), rows, |line| ranges.push(line));
        Self::within(
            bytes.into(),
            parts.iter().map(|part| part.cells).sum(),
            ranges.into_iter(),
        )
    }

    pub fn cells(&self) -> usize {
        self.cells
    }

    /// A row's bytes, and all that follow them in their buffer.
    #[inline]
    fn bytes_from(&self, span: Span) -> &[u8] {
        &self.buffers[span.buffer as usize][span.start as usize..]
    }

    #[inline]
    fn get(&self, row: usize) -> &[u8] {
        let span = self.rows[row];
        &self.bytes_from(span)[..span.length as usize]
    }

    /// Reads both ends of what will be copied of the next rows, which brings them into the processor's cache.
    fn fetch(&self, first_row: usize, copy_bytes: usize) {
        let ends = |span: &Span| {
            let bytes = self.bytes_from(*span);
            bytes.first().unwrap_or(&0) ^ bytes.get(copy_bytes.max(span.length as usize) - 1).unwrap_or(&0)
        };
        black_box(
            self.rows[first_row..]
                .iter()
                .take(FETCHED_ROWS)
                .fold(0, |touched, span| touched ^ ends(span)),
        );
    }

    /// The least of the fixed numbers of bytes that covers every row, or else the greatest.
    fn copy_bytes(&self) -> usize {
        let bits = self
            .rows
            .iter()
            .fold(0, |bits, span| bits | span.length.saturating_sub(1));
        (bits as usize + 1)
            .next_power_of_two()
            .clamp(SHORTEST_COPY_BYTES, COPY_BYTES)
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> {
        self.rows.iter().map(|span| span.length as usize)
    }

    /// The size of the cells' text, in which a doubled quote counts once.
    pub fn text_bytes(&self) -> usize {
        let rows = (0..self.rows.len()).map(|row| self.get(row));
        rows.map(|bytes| bytes.len() - memchr::memchr_iter(b'"', bytes).count() / 2)
            .sum()
    }

    /// The rows at these positions, without a copy of their text. [`NO_ROW`] gives nulls.
    pub fn take(&self, rows: &[u32]) -> Self {
        let rows = rows
            .iter()
            .map(|row| self.rows.get(*row as usize).copied().unwrap_or_default());
        Self {
            cells: self.cells,
            buffers: self.buffers.clone(),
            rows: rows.collect(),
        }
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self {
            cells: self.cells,
            buffers: self.buffers.clone(),
            rows: self.rows[start..start + rows].to_vec(),
        }
    }

    /// The rows of several, one after another, without a copy of their text. `parts` is not empty.
    pub fn chain(parts: Vec<Self>) -> Self {
        let cells = parts[0].cells;
        let mut buffers = Vec::new();
        let mut rows = Vec::with_capacity(parts.iter().map(|part| part.rows.len()).sum());
        for part in parts {
            rows.extend(part.rows.iter().map(|span| Span {
                buffer: span.buffer + buffers.len() as u32,
                ..*span
            }));
            buffers.extend_from_slice(&part.buffers);
        }
        Self {
            cells,
            buffers: buffers.into(),
            rows,
        }
    }

    /// Copies rows, each given as a position in `parts` and a row there, into one array.
    pub fn gather(parts: &[&Self], rows: impl ExactSizeIterator<Item = (usize, usize)>) -> BinaryArray {
        let texts: Vec<_> = rows.map(|(part, row)| parts[part].get(row)).collect();
        // As in `fetch`.
        black_box(texts.iter().fold(0, |touched, text| {
            touched ^ text.first().unwrap_or(&0) ^ text.last().unwrap_or(&0)
        }));
        let offsets = OffsetBuffer::from_lengths(texts.iter().map(|text| text.len()));
        BinaryArray::new(offsets, texts.concat().into(), None)
    }

    pub fn to_binary(&self) -> BinaryArray {
        Self::gather(&[self], (0..self.rows.len()).map(|row| (0, row)))
    }

    /// The same rows, holding on to little memory but their own.
    pub fn compact(self) -> Self {
        let is_tight =
            matches!(&*self.buffers, [only] if super::arrays::is_tight(only.capacity(), self.lengths().sum()));
        if is_tight {
            self
        } else {
            Self::of_binary(&self.to_binary(), self.cells)
        }
    }

    /// The memory that it holds, once compact.
    pub fn memory(&self) -> usize {
        self.buffers.iter().map(Buffer::capacity).sum::<usize>() + size_of_val(self.rows.as_slice())
    }
}

/// Writes parts side by side as canonical lines. `written` is told where each line is, without its line feed.
pub fn write_rows(parts: &[&Spans], rows: usize, mut written: impl FnMut(Range<usize>)) -> Vec<u8> {
    // An empty span is written as the commas between its cells, and one more comma follows each span.
    let written_bytes = |part: &&Spans| {
        part.lengths()
            .map(|length| length.max(part.cells - 1) + 1)
            .sum::<usize>()
    };
    let size: usize = parts.iter().map(written_bytes).sum();
    let mut out = vec![0; size + COPY_BYTES];
    // A part with one buffer is of the block at hand, and so in the cache already.
    let is_cached = |part: &Spans| part.buffers.len() == 1;
    let parts = Vec::from_iter(
        parts
            .iter()
            .map(|&part| (part, if is_cached(part) { COPY_BYTES } else { part.copy_bytes() })),
    );
    let mut end = 0;
    for row in 0..rows {
        if row.is_multiple_of(FETCHED_ROWS) {
            for &(part, copy_bytes) in &parts {
                if !is_cached(part) {
                    part.fetch(row, copy_bytes);
                }
            }
        }
        let line_start = end;
        for &(part, copy_bytes) in &parts {
            let span = part.rows[row];
            let source = part.bytes_from(span);
            let mut length = span.length as usize;
            let to = &mut out[end..];
            match copy_bytes {
                _ if length == 0 => {
                    length = part.cells - 1;
                    to[..length].fill(b',');
                }
                SHORTEST_COPY_BYTES => copy_first::<SHORTEST_COPY_BYTES>(to, source, length),
                SHORT_COPY_BYTES => copy_first::<SHORT_COPY_BYTES>(to, source, length),
                _ => copy_first::<COPY_BYTES>(to, source, length),
            }
            out[end + length] = b',';
            end += length + 1;
        }
        out[end - 1] = b'\n';
        written(line_start..end - 1);
    }
    out.truncate(size);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_of_several_buffers_are_written_whole_whatever_the_longest_is() {
        for longest in 0..2 * COPY_BYTES {
            let texts = Vec::from_iter((0..=longest).rev().map(|length| "x".repeat(length)));
            let block = Spans::of_binary(&BinaryArray::from_iter_values(&texts), 1);
            let spans = Spans::chain(vec![block.clone(), block]);
            let lines = texts
                .iter()
                .map(|text| [text.as_str(), ",", text.as_str(), "\n"].concat());
            let written = write_rows(&[&spans, &spans], 2 * texts.len(), drop);
            assert_eq!(written, String::from_iter(lines).repeat(2).into_bytes());
        }
    }
}
