//! Rows on their way through a job: a few thousand at a time, by column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{concat, interleave, take};

use super::arrays;
use super::spans::{NO_ROW, Spans};
use crate::model::Result;

/// One column of values, or several of text.
#[derive(Clone)]
pub enum Part {
    Spans(Spans),
    Array(ArrayRef),
}

impl Part {
    pub fn array(&self) -> &ArrayRef {
        match self {
            Self::Array(array) => array,
            Self::Spans(_) => unreachable!("a plan asks for spans only where it needs no values"),
        }
    }

    fn spans(&self) -> &Spans {
        match self {
            Self::Spans(spans) => spans,
            Self::Array(_) => unreachable!("batches that are combined have the same parts"),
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

pub fn take_array(array: &ArrayRef, rows: &[u32]) -> Result<ArrayRef> {
    if array.is_empty() {
        return Ok(new_null_array(array.data_type(), rows.len()));
    }
    let present = || NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), |n| rows[n] != NO_ROW));
    let positions = rows.iter().map(|row| if *row == NO_ROW { 0 } else { *row }).collect();
    Ok(take(array, &UInt32Array::new(positions, rows.contains(&NO_ROW).then(present)), None)?)
}

#[derive(Clone, Default)]
pub struct Batch {
    pub parts: Vec<Part>,
    pub rows: usize,
}

impl Batch {
    pub fn of_arrays(arrays: impl IntoIterator<Item = ArrayRef>, rows: usize) -> Self {
        Self { parts: arrays.into_iter().map(Part::Array).collect(), rows }
    }

    pub fn with(mut self, array: ArrayRef) -> Self {
        self.parts.push(Part::Array(array));
        self
    }

    /// The array that was added last.
    pub fn last(&self) -> &ArrayRef {
        self.parts[self.parts.len() - 1].array()
    }

    pub fn without_last(mut self) -> Self {
        self.parts.pop();
        self
    }

    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        Ok(Self { parts: self.parts.iter().map(|part| part.take(rows)).collect::<Result<_>>()?, rows: rows.len() })
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        let slice = |part: &Part| match part {
            Part::Spans(spans) => Part::Spans(spans.slice(start, rows)),
            Part::Array(array) => Part::Array(array.slice(start, rows)),
        };
        Self { parts: self.parts.iter().map(slice).collect(), rows }
    }

    /// The same rows, holding on to little memory but their own.
    pub fn compact(self) -> Result<Self> {
        let compact = |part| match part {
            Part::Spans(spans) => Ok(Part::Spans(spans.compact())),
            Part::Array(array) => arrays::compact(array).map(Part::Array),
        };
        Ok(Self { parts: self.parts.into_iter().map(compact).collect::<Result<_>>()?, rows: self.rows })
    }

    /// The memory that a compact batch holds.
    pub fn memory(&self) -> usize {
        let memory = |part: &Part| match part {
            Part::Spans(spans) => spans.memory(),
            Part::Array(array) => array.get_array_memory_size(),
        };
        self.parts.iter().map(|part| memory(part) + 100).sum()
    }

    /// The size of its values.
    pub fn bytes(&self) -> usize {
        let bytes = |part: &Part| match part {
            Part::Spans(spans) => spans.lengths().sum(),
            Part::Array(array) => arrays::bytes(array, 0..self.rows),
        };
        self.parts.iter().map(bytes).sum()
    }

    /// The size of each row's values.
    pub fn row_bytes(&self) -> Vec<u32> {
        let mut sizes = vec![0_u32; self.rows];
        for part in &self.parts {
            match part {
                Part::Spans(spans) => {
                    sizes.iter_mut().zip(spans.lengths()).for_each(|(size, more)| *size += more as u32)
                }
                Part::Array(array) => arrays::add_row_bytes(array, &mut sizes),
            }
        }
        sizes
    }

    /// One batch of the rows of several, whose arrays it frees as it goes. `batches` is not empty.
    pub fn concat(batches: Vec<Self>) -> Result<Self> {
        let (rows, width) = (batches.iter().map(|batch| batch.rows).sum(), batches[0].parts.len());
        let mut sources: Vec<_> = batches.into_iter().map(|batch| batch.parts.into_iter()).collect();
        let mut parts = Vec::new();
        for _ in 0..width {
            let column: Vec<_> = sources.iter_mut().filter_map(Iterator::next).collect();
            parts.push(if let Part::Array(_) = column[0] {
                Part::Array(concat(&column.iter().map(|part| part.array().as_ref()).collect::<Vec<_>>())?)
            } else {
                let spans = column
                    .into_iter()
                    .filter_map(|part| if let Part::Spans(spans) = part { Some(spans) } else { None });
                Part::Spans(Spans::chain(spans.collect()))
            });
        }
        Ok(Self { parts, rows })
    }

    /// Copies rows, each given as a position in `batches` and a row there, into a compact batch.
    pub fn gather(batches: &[Self], rows: &[(usize, usize)]) -> Result<Self> {
        let part = |n: usize| {
            let column = batches.iter().map(|batch| &batch.parts[n]);
            Ok(match &batches[0].parts[n] {
                Part::Array(_) => {
                    Part::Array(interleave(&column.map(|part| part.array().as_ref()).collect::<Vec<_>>(), rows)?)
                }
                Part::Spans(first) => {
                    let text = Spans::gather(&column.map(Part::spans).collect::<Vec<_>>(), rows.iter().copied());
                    Part::Spans(Spans::of_binary(&text, first.cells))
                }
            })
        };
        Ok(Self { parts: (0..batches[0].parts.len()).map(part).collect::<Result<_>>()?, rows: rows.len() })
    }

    /// Bytes that [`Batch::decode`] reads back.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let named = |part: &Part| match part {
            Part::Spans(spans) => (spans.cells.to_string(), Arc::new(spans.to_binary()) as ArrayRef),
            Part::Array(array) => (String::new(), array.clone()),
        };
        arrays::encode(&arrays::record_batch(self.parts.iter().map(named), self.rows)?)
    }

    pub fn decode(bytes: Buffer) -> Result<Self> {
        let stored = arrays::decode(bytes)?;
        let part = |(field, array): (&Arc<arrow::datatypes::Field>, &ArrayRef)| match field.name().parse() {
            Ok(cells) => Part::Spans(Spans::of_binary(array.as_binary::<i32>() as &BinaryArray, cells)),
            Err(_) => Part::Array(array.clone()),
        };
        Ok(Self {
            parts: stored.schema().fields().iter().zip(stored.columns()).map(part).collect(),
            rows: stored.num_rows(),
        })
    }
}

/// Cuts rows with these sizes into runs of at most `limit` bytes, or of one row.
pub fn runs(sizes: impl Iterator<Item = u32>, limit: usize) -> Vec<std::ops::Range<usize>> {
    let (mut runs, mut bytes) = (Vec::<std::ops::Range<usize>>::new(), 0);
    for (row, size) in sizes.enumerate() {
        bytes += size as usize;
        match runs.last_mut() {
            Some(run) if bytes <= limit => run.end += 1,
            _ => {
                runs.push(row..row + 1);
                bytes = size as usize;
            }
        }
    }
    runs
}
