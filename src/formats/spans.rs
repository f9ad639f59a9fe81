//! Runs of adjacent cells, carried as the text that they are and never parsed.

use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::lines::{self, Grid};
use super::value::spell;
use crate::model::Result;

/// The row number that stands for no row.
pub const NO_ROW: u32 = u32::MAX;

/// Copying a fixed number of bytes, and then overwriting the surplus, is quicker than an exact copy.
const STRIDE: usize = 64;
const FETCHED_ROWS: usize = 128;

#[derive(Clone, Copy, Default)]
struct Place {
    buffer: u32,
    start: u32,
    length: u32,
}

/// For each row, `cells` cells of a canonical line. An empty span is that many nulls.
#[derive(Clone)]
pub struct Spans {
    pub cells: usize,
    /// Never empty, so that an empty span has a place too.
    buffers: Arc<[Buffer]>,
    places: Vec<Place>,
}

impl Spans {
    fn within(buffer: Buffer, cells: usize, spans: impl Iterator<Item = std::ops::Range<usize>>) -> Self {
        let places = spans.map(|span| Place { buffer: 0, start: span.start as u32, length: span.len() as u32 });
        Self { cells, buffers: Arc::new([buffer]), places: places.collect() }
    }

    /// Cells of the block that `grid` indexes, without a copy.
    pub fn of_grid(block: &Buffer, grid: &Grid, first: usize, cells: usize) -> Self {
        Self::within(block.clone(), cells, grid.spans(first, cells))
    }

    pub fn of_binary(array: &BinaryArray, cells: usize) -> Self {
        Self::within(
            array.values().clone(),
            cells,
            array.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize),
        )
    }

    /// One cell a row, as CSV output shows it.
    pub fn of_array(array: &ArrayRef) -> Result<Self> {
        let (speller, nulls) = (spell::speller(array)?, array.logical_nulls());
        let never_quoted = array.data_type().is_primitive();
        let (mut bytes, mut spans, mut text) = (Vec::new(), Vec::with_capacity(array.len()), Vec::new());
        for row in 0..array.len() {
            let start = bytes.len();
            match array.as_string_opt::<i32>() {
                _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {}
                Some(strings) => lines::push_cell(&mut bytes, strings.value(row).as_bytes()),
                None if never_quoted => speller(row, &mut bytes)?,
                None => {
                    text.clear();
                    speller(row, &mut text)?;
                    lines::push_cell(&mut bytes, &text);
                }
            }
            spans.push(start..bytes.len());
        }
        Ok(Self::within(bytes.into(), 1, spans.into_iter()))
    }

    /// The cells of several, side by side.
    pub fn beside(parts: &[&Self], rows: usize) -> Self {
        let mut ends = Vec::with_capacity(rows);
        let bytes = write_rows(parts, rows, |end| ends.push(end));
        let spans = ends.iter().scan(0, |start, end| Some(std::mem::replace(start, *end)..end - 1));
        Self::within(bytes.into(), parts.iter().map(|part| part.cells).sum(), spans)
    }

    #[inline]
    fn get(&self, row: usize) -> &[u8] {
        let place = self.places[row];
        &self.buffers[place.buffer as usize][place.start as usize..][..place.length as usize]
    }

    /// Asks for the next rows from all over a large table at once, so that the waits for memory overlap.
    fn fetch(&self, first: usize) {
        let ends = |place: &Place| {
            let (buffer, start) = (&self.buffers[place.buffer as usize], place.start as usize);
            buffer.get(start).unwrap_or(&0) ^ buffer.get(start + STRIDE.max(place.length as usize) - 1).unwrap_or(&0)
        };
        black_box(self.places[first..].iter().take(FETCHED_ROWS).fold(0, |touched, place| touched ^ ends(place)));
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> {
        self.places.iter().map(|place| place.length as usize)
    }

    /// The size of the cells' text, in which a doubled quote counts once.
    pub fn text_bytes(&self) -> usize {
        let rows = (0..self.places.len()).map(|row| self.get(row));
        rows.map(|span| span.len() - memchr::memchr_iter(b'"', span).count() / 2).sum()
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let places = rows.iter().map(|row| self.places.get(*row as usize).copied().unwrap_or_default());
        Self { cells: self.cells, buffers: self.buffers.clone(), places: places.collect() }
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self { cells: self.cells, buffers: self.buffers.clone(), places: self.places[start..start + rows].to_vec() }
    }

    /// The rows of several, one after another, without a copy of their text. `parts` is not empty.
    pub fn chain(parts: Vec<Self>) -> Self {
        let (cells, rows) = (parts[0].cells, parts.iter().map(|part| part.places.len()).sum());
        let (mut buffers, mut places) = (Vec::new(), Vec::with_capacity(rows));
        for part in parts {
            places.extend(
                part.places.iter().map(|place| Place { buffer: place.buffer + buffers.len() as u32, ..*place }),
            );
            buffers.extend_from_slice(&part.buffers);
        }
        Self { cells, buffers: buffers.into(), places }
    }

    /// Copies rows, each given as a position in `parts` and a row there, into one array.
    pub fn gather(parts: &[&Self], rows: impl ExactSizeIterator<Item = (usize, usize)>) -> BinaryArray {
        let texts: Vec<_> = rows.map(|(part, row)| parts[part].get(row)).collect();
        black_box(
            texts.iter().fold(0, |touched, text| touched ^ text.first().unwrap_or(&0) ^ text.last().unwrap_or(&0)),
        );
        let offsets = OffsetBuffer::from_lengths(texts.iter().map(|text| text.len()));
        BinaryArray::new(offsets, texts.concat().into(), None)
    }

    pub fn to_binary(&self) -> BinaryArray {
        Self::gather(&[self], (0..self.places.len()).map(|row| (0, row)))
    }

    /// The same rows, holding on to little memory but their own.
    pub fn compact(self) -> Self {
        let tight = matches!(&*self.buffers, [only] if only.capacity() <= self.lengths().sum::<usize>() * 5 / 4 + 64);
        if tight { self } else { Self::of_binary(&self.to_binary(), self.cells) }
    }

    /// The memory that it holds, once compact.
    pub fn memory(&self) -> usize {
        self.buffers.iter().map(Buffer::capacity).sum::<usize>() + self.places.len() * size_of::<Place>()
    }
}

/// Writes parts side by side as canonical lines, and tells `ended` where each line ends.
pub fn write_rows(parts: &[&Spans], rows: usize, mut ended: impl FnMut(usize)) -> Vec<u8> {
    let size = |part: &&Spans| part.lengths().map(|length| length.max(part.cells - 1) + 1).sum::<usize>();
    let size: usize = parts.iter().map(size).sum();
    let (mut out, mut at) = (vec![0; size + STRIDE], 0);
    for row in 0..rows {
        if row.is_multiple_of(FETCHED_ROWS) {
            parts.iter().filter(|part| part.buffers.len() > 1).for_each(|part| part.fetch(row));
        }
        for part in parts {
            let place = part.places[row];
            let (source, mut length) =
                (&part.buffers[place.buffer as usize][place.start as usize..], place.length as usize);
            match source.first_chunk::<STRIDE>() {
                _ if length == 0 => {
                    length = part.cells - 1;
                    out[at..at + length].fill(b',');
                }
                Some(chunk) if length <= STRIDE => out[at..at + STRIDE].copy_from_slice(chunk),
                _ => out[at..at + length].copy_from_slice(&source[..length]),
            }
            out[at + length] = b',';
            at += length + 1;
        }
        out[at - 1] = b'\n';
        ended(at);
    }
    out.truncate(size);
    out
}
