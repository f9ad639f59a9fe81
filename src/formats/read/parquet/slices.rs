//! Reads a row group whose columns do not fit in memory side by side. A few columns at a time are decoded into a
//! temporary file, and each batch is then put together from its slices there.

use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::Field;
use bytes::{Buf, Bytes};

use super::RowGroup;
use crate::formats::arrays;
use crate::formats::read::TableReader;
use crate::formats::read::errors::{damaged_because, piece_too_large};
use crate::formats::value::conform::{conform, stored_type};
use crate::model::Result;

/// Pieces of bytes as one stream. It notes where each piece is.
struct Concatenated<I> {
    pieces: I,
    current: Bytes,
    places: Vec<Range<u64>>,
}

impl<I: Iterator<Item = Result<Vec<u8>>>> Read for Concatenated<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(piece) = self.pieces.next().transpose()? else {
                return Ok(0);
            };
            let start = self.places.last().map_or(0, |place| place.end);
            self.places.push(start..start + piece.len() as u64);
            self.current = piece.into();
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// In their stored types, the values no longer keep the pages alive that they were read from.
fn encode(slice: &RecordBatch, most_bytes: u64) -> Result<Vec<u8>> {
    let bytes: usize = slice
        .columns()
        .iter()
        .map(|array| arrays::bytes(array, 0..array.len()))
        .sum();
    if bytes as u64 > most_bytes {
        return Err(piece_too_large(
            "One batch of the file's rows",
            most_bytes,
            "Write it with fewer columns",
        ));
    }
    let mut columns = Vec::new();
    for (array, field) in slice.columns().iter().zip(slice.schema_ref().fields()) {
        columns.push((
            String::new(),
            conform(array, &Field::new("", stored_type(field, 0)?, true))?,
        ));
    }
    arrays::encode(&arrays::record_batch(columns.into_iter(), slice.num_rows())?)
}

impl TableReader<'_> {
    /// `slices` has the columns that are decoded together.
    pub(super) fn read_in_slices(&mut self, group: &RowGroup, slices: &[Range<usize>]) -> Result<()> {
        let batch_count = group.rows().div_ceil(group.batch_rows());
        let most_bytes = self.limits.memory / slices.len() as u64;
        let batches = slices.iter().flat_map(|columns| group.decode(columns.clone()));
        let pieces = batches.map(|batch| encode(&batch?, most_bytes));
        let mut stream = Concatenated {
            pieces,
            current: Bytes::new(),
            places: Vec::new(),
        };
        let file = self.sink.spool(&mut stream)?;
        let places = stream.places;
        if places.len() != slices.len() * batch_count {
            return Err(damaged_because("a row group has fewer rows than it states"));
        }

        let put_together = |batch: usize| {
            let mut columns = Vec::new();
            for place in places.iter().skip(batch).step_by(batch_count) {
                let mut bytes = vec![0; (place.end - place.start) as usize];
                file.read_exact_at(&mut bytes, place.start)?;
                columns.extend(arrays::decode(Buffer::from_vec(bytes))?.into_parts().1);
            }
            let rows = group.batch_rows().min(group.rows() - batch * group.batch_rows());
            arrays::record_batch(columns.into_iter().map(|array| (String::new(), array)), rows)
        };
        self.store_batches(group.schema, 1, (0..batch_count).map(Ok), |batch, emit| {
            let mut first_row = group.first_row + (batch * group.batch_rows()) as u64;
            emit(group.index.add_values(put_together(batch)?, &mut first_row)?)
        })
    }
}
