//! Rows on their way through a job: a few thousand at a time, in vectors.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{concat, interleave, take};

use super::arrays;
use super::spans::{NO_ROW, Spans};
use crate::model::{Result, limits};

/// What a vector takes, however few rows it has.
const VECTOR_OVERHEAD: usize = 100;

/// One column of values, or several of text.
#[derive(Clone)]
pub enum Vector {
    Spans(Spans),
    Array(ArrayRef),
}

impl Vector {
    pub fn array(&self) -> &ArrayRef {
        match self {
            Self::Array(array) => array,
            Self::Spans(_) => unreachable!("a plan asks for spans only where it needs no values"),
        }
    }

    fn spans(&self) -> &Spans {
        match self {
            Self::Spans(spans) => spans,
            Self::Array(_) => unreachable!("batches that are combined have one layout"),
        }
    }

    fn stored_name(&self) -> String {
        match self {
            Self::Spans(spans) => spans.cells().to_string(),
            Self::Array(_) => String::new(),
        }
    }

    fn rows(&self) -> usize {
        match self {
            Self::Spans(spans) => spans.lengths().len(),
            Self::Array(array) => array.len(),
        }
    }

    /// The size of its values.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Spans(spans) => spans.lengths().sum(),
            Self::Array(array) => arrays::bytes(array, 0..array.len()),
        }
    }

    /// The rows at these positions. [`NO_ROW`] gives nulls.
    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(match self {
            Self::Spans(spans) => Self::Spans(spans.take(rows)),
            Self::Array(array) => Self::Array(take_array(array, rows)?),
        })
    }
}

fn take_array(array: &ArrayRef, rows: &[u32]) -> Result<ArrayRef> {
    if array.is_empty() {
        return Ok(new_null_array(array.data_type(), rows.len()));
    }
    arrays::fetch(array, rows);
    let present = || NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), |row| rows[row] != NO_ROW));
    // Even a null position must be within the array.
    let positions = rows.iter().map(|row| if *row == NO_ROW { 0 } else { *row }).collect();
    Ok(take(
        array,
        &UInt32Array::new(positions, rows.contains(&NO_ROW).then(present)),
        None,
    )?)
}

#[derive(Clone, Default)]
pub struct Batch {
    vectors: Vec<Vector>,
    /// A batch may have rows and no vector.
    rows: usize,
}

impl Batch {
    pub fn new(vectors: Vec<Vector>, rows: usize) -> Self {
        debug_assert!(vectors.iter().all(|vector| vector.rows() == rows));
        Self { vectors, rows }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn vectors(&self) -> &[Vector] {
        &self.vectors
    }

    pub fn array(&self, position: usize) -> &ArrayRef {
        self.vectors[position].array()
    }

    /// With one more vector at its end.
    pub fn with(mut self, array: ArrayRef) -> Self {
        debug_assert_eq!(array.len(), self.rows);
        self.vectors.push(Vector::Array(array));
        self
    }

    pub fn without(mut self, position: usize) -> Self {
        self.vectors.remove(position);
        self
    }

    /// The vectors at these positions.
    pub fn select(&self, positions: &[usize]) -> Self {
        Self {
            vectors: positions
                .iter()
                .map(|position| self.vectors[*position].clone())
                .collect(),
            rows: self.rows,
        }
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self {
            vectors: self
                .vectors
                .iter()
                .map(|vector| vector.take(rows))
                .collect::<Result<_>>()?,
            rows: rows.len(),
        })
    }

    /// As [`Self::take`], where a row may be taken often. Each batch has about `most_bytes` or one row, and comes with
    /// its place in `rows`. `sizes` are its [`Self::row_bytes`].
    pub fn take_in_runs<'a>(
        &'a self,
        rows: &'a [u32],
        sizes: &[u32],
        most_bytes: usize,
    ) -> impl Iterator<Item = Result<(Self, Range<usize>)>> + use<'a> {
        let runs = runs(rows.iter().map(|row| sizes[*row as usize] as usize), most_bytes);
        runs.into_iter()
            .map(move |run| Ok((self.take(&rows[run.clone()])?, run)))
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        let slice = |vector: &Vector| match vector {
            Vector::Spans(spans) => Vector::Spans(spans.slice(start, rows)),
            Vector::Array(array) => Vector::Array(array.slice(start, rows)),
        };
        Self {
            vectors: self.vectors.iter().map(slice).collect(),
            rows,
        }
    }

    /// The same rows, holding on to little memory but their own.
    pub fn compact(self) -> Result<Self> {
        let compact = |vector| match vector {
            Vector::Spans(spans) => Ok(Vector::Spans(spans.compact())),
            Vector::Array(array) => arrays::compact(array).map(Vector::Array),
        };
        Ok(Self {
            vectors: self.vectors.into_iter().map(compact).collect::<Result<_>>()?,
            rows: self.rows,
        })
    }

    /// The memory that a compact batch holds.
    pub fn memory(&self) -> usize {
        let memory = |vector: &Vector| match vector {
            Vector::Spans(spans) => spans.memory(),
            Vector::Array(array) => array.get_array_memory_size(),
        };
        self.vectors.iter().map(|vector| memory(vector) + VECTOR_OVERHEAD).sum()
    }

    /// The size of its values.
    pub fn bytes(&self) -> usize {
        self.vectors.iter().map(Vector::bytes).sum()
    }

    /// Whether all its rows together are no larger than one may be. Offsets and doubled quotes do not count.
    pub fn fits_in_a_record(&self) -> bool {
        let most = limits::RECORD_BYTES + arrays::OFFSET_BYTES * self.vectors.len();
        let own_bytes = |vector: &Vector| match vector {
            Vector::Spans(spans) => spans.text_bytes(),
            Vector::Array(_) => vector.bytes(),
        };
        self.bytes() <= most || self.vectors.iter().map(own_bytes).sum::<usize>() <= most
    }

    /// The size of each row's values.
    pub fn row_bytes(&self) -> Vec<u32> {
        let mut sizes = vec![0_u32; self.rows];
        for vector in &self.vectors {
            match vector {
                Vector::Spans(spans) => {
                    for (size, length) in sizes.iter_mut().zip(spans.lengths()) {
                        *size = size.saturating_add(length as u32);
                    }
                }
                Vector::Array(array) => arrays::add_row_bytes(array, &mut sizes),
            }
        }
        sizes
    }

    /// One batch of the rows of several, whose arrays it frees as it goes. `batches` is not empty.
    pub fn concat(mut batches: Vec<Self>) -> Result<Self> {
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        let rows = batches.iter().map(Self::rows).sum();
        let width = batches[0].vectors.len();
        let mut sources: Vec<_> = batches.into_iter().map(|batch| batch.vectors.into_iter()).collect();
        let mut vectors = Vec::with_capacity(width);
        for _ in 0..width {
            let parts: Vec<_> = sources.iter_mut().filter_map(Iterator::next).collect();
            vectors.push(match parts[0] {
                Vector::Array(_) => {
                    Vector::Array(concat(&Vec::from_iter(parts.iter().map(|part| part.array().as_ref())))?)
                }
                Vector::Spans(_) => {
                    let spans = parts.into_iter().filter_map(|part| {
                        if let Vector::Spans(spans) = part {
                            Some(spans)
                        } else {
                            None
                        }
                    });
                    Vector::Spans(Spans::chain(spans.collect()))
                }
            });
        }
        Ok(Self { vectors, rows })
    }

    /// Copies rows, each given as a position in `batches` and a row there, into a compact batch.
    pub fn gather(batches: &[Self], rows: &[(usize, usize)]) -> Result<Self> {
        let vector = |(position, first): (usize, &Vector)| {
            let array = gathered(batches, position, rows)?;
            Ok(match first {
                Vector::Array(_) => Vector::Array(array),
                Vector::Spans(first) => Vector::Spans(Spans::of_binary(array.as_binary(), first.cells())),
            })
        };
        Ok(Self {
            vectors: batches[0]
                .vectors
                .iter()
                .enumerate()
                .map(vector)
                .collect::<Result<_>>()?,
            rows: rows.len(),
        })
    }

    /// Bytes for [`Batch::from_bytes`]: an Arrow stream, in which spans are binary and named by their count of cells.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let named = |vector: Vector| match vector {
            Vector::Spans(ref spans) => (vector.stored_name(), Arc::new(spans.to_binary()) as ArrayRef),
            Vector::Array(ref array) => (vector.stored_name(), array.clone()),
        };
        arrays::encode(&arrays::record_batch(self.vectors.into_iter().map(named), self.rows)?)
    }

    /// As [`Self::gather`] and then [`Self::into_bytes`], with one copy less.
    pub fn gather_bytes(batches: &[Self], rows: &[(usize, usize)]) -> Result<Vec<u8>> {
        let named = |(position, first): (usize, &Vector)| Ok((first.stored_name(), gathered(batches, position, rows)?));
        let columns = batches[0].vectors.iter().enumerate().map(named);
        let columns = columns.collect::<Result<Vec<_>>>()?;
        arrays::encode(&arrays::record_batch(columns.into_iter(), rows.len())?)
    }

    pub fn from_bytes(bytes: Buffer) -> Result<Self> {
        let stored = arrays::decode(bytes)?;
        let vector = |(field, array): (&arrow::datatypes::FieldRef, &ArrayRef)| match field.name().parse() {
            Ok(cells) => Vector::Spans(Spans::of_binary(array.as_binary(), cells)),
            Err(_) => Vector::Array(array.clone()),
        };
        Ok(Self {
            vectors: stored
                .schema()
                .fields()
                .iter()
                .zip(stored.columns())
                .map(vector)
                .collect(),
            rows: stored.num_rows(),
        })
    }
}

/// Some rows of one vector of several batches. Spans become binary.
fn gathered(batches: &[Batch], position: usize, rows: &[(usize, usize)]) -> Result<ArrayRef> {
    let parts = batches.iter().map(|batch| &batch.vectors[position]);
    Ok(match batches[0].vectors[position] {
        Vector::Array(_) => interleave(&Vec::from_iter(parts.map(|part| part.array().as_ref())), rows)?,
        Vector::Spans(_) => Arc::new(Spans::gather(
            &Vec::from_iter(parts.map(Vector::spans)),
            rows.iter().copied(),
        )),
    })
}

/// Cuts items with these sizes into runs of at most `limit` bytes, or of one item.
pub fn runs(sizes: impl Iterator<Item = usize>, limit: usize) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let (mut start, mut end, mut run_bytes) = (0, 0, 0);
    for size in sizes {
        run_bytes += size;
        if run_bytes > limit && start < end {
            runs.push(start..end);
            (start, run_bytes) = (end, size);
        }
        end += 1;
    }
    if start < end {
        runs.push(start..end);
    }
    runs
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;

    #[test]
    fn empty_values_and_no_row_are_taken_from_the_ends_of_large_text() {
        let large = "x".repeat(1 << 20);
        let texts: ArrayRef = Arc::new(StringArray::from(vec!["", large.as_str(), "y", ""]));
        let taken = take_array(&texts, &[3, NO_ROW, 2, 0]).unwrap();
        let taken = Vec::from_iter(taken.as_string::<i32>().iter());
        assert_eq!(taken, [Some(""), None, Some("y"), Some("")]);
    }
}
