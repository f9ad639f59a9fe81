//! A batch of output rows in the forms that files and stored tables need.
//!
//! In such a batch a column that keeps its spelling is text, in a span or in an array of its own, and any
//! other column is an array of its values.

use std::borrow::Cow;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;

use super::arrays;
use super::batch::{Batch, Vector};
use super::lines::Grid;
use super::spans::{self, Spans};
use super::value::parse;
use crate::model::dataset::BlockFormat;
use crate::model::error::quoted;
use crate::model::{Column, Result};

pub fn to_lines(batch: &Batch) -> Result<Vec<u8>> {
    let spans = batch.vectors().iter().map(|vector| match vector {
        Vector::Spans(spans) => Ok(Cow::Borrowed(spans)),
        Vector::Array(array) => Spans::of_array(array).map(Cow::Owned),
    });
    let spans = spans.collect::<Result<Vec<_>>>()?;
    Ok(spans::write_rows(
        &Vec::from_iter(spans.iter().map(AsRef::as_ref)),
        batch.rows(),
        drop,
    ))
}

/// An array for each column. One that keeps its spelling is parsed as the type that `parsed_as` gives it.
fn to_arrays(batch: &Batch, columns: &[Column], parsed_as: impl Fn(&Column) -> &DataType) -> Result<Vec<ArrayRef>> {
    let mut arrays = Vec::with_capacity(columns.len());
    for vector in batch.vectors() {
        let column = &columns[arrays.len()];
        match vector {
            Vector::Array(values) if !column.ty.spelled => arrays.push(values.clone()),
            Vector::Array(texts) => {
                arrays.push(
                    parse::stored_text(texts, parsed_as(column)).map_err(|error| error.within(quoted(&column.name)))?,
                );
            }
            Vector::Spans(spans) => {
                let lines = spans::write_rows(&[spans], batch.rows(), drop);
                let grid = Grid::new(&lines, batch.rows())?;
                for cell in 0..spans.cells() {
                    arrays.push(parse::column(&grid, cell, parsed_as(&columns[arrays.len()]))?);
                }
            }
        }
    }
    Ok(arrays)
}

pub fn to_values(batch: &Batch, columns: &[Column]) -> Result<RecordBatch> {
    let names = columns.iter().map(|column| column.name.clone());
    arrays::record_batch(
        names.zip(to_arrays(batch, columns, |column| &column.ty.data)?),
        batch.rows(),
    )
}

/// How a table with these columns is stored.
pub fn block_format(columns: &[Column]) -> BlockFormat {
    let is_text = |column: &Column| column.ty.spelled || column.ty.data == DataType::Utf8;
    if columns.iter().all(is_text) {
        BlockFormat::Lines
    } else {
        BlockFormat::Arrays
    }
}

/// Some rows of a table, as they are stored.
pub struct StoredBlock {
    pub bytes: Vec<u8>,
    pub rows: usize,
    /// For each column.
    pub nulls: Vec<u64>,
}

impl StoredBlock {
    pub fn of_arrays(columns: Vec<ArrayRef>, rows: usize) -> Result<Self> {
        let nulls = columns.iter().map(|array| array.logical_null_count() as u64).collect();
        // The names are in the catalog, and would only be repeated in every block.
        let unnamed = columns.into_iter().map(|array| (String::new(), array));
        Ok(Self {
            bytes: arrays::encode(&arrays::record_batch(unnamed, rows)?)?,
            rows,
            nulls,
        })
    }
}

pub fn to_block(batch: &Batch, columns: &[Column]) -> Result<StoredBlock> {
    if block_format(columns) == BlockFormat::Arrays {
        return StoredBlock::of_arrays(to_arrays(batch, columns, |_| &DataType::Utf8)?, batch.rows());
    }
    let bytes = to_lines(batch)?;
    let grid = Grid::new(&bytes, batch.rows())?;
    let nulls = (0..columns.len())
        .map(|column| grid.spans(column, 1).filter(|span| span.is_empty()).count() as u64)
        .collect();
    Ok(StoredBlock {
        bytes,
        rows: batch.rows(),
        nulls,
    })
}
