//! A batch of output rows in the forms that files and stored tables need.
//!
//! In such a batch a column that keeps its spelling is text, in a span or in an array of its own, and any
//! other column is an array of its values.

use std::borrow::Cow;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;

use super::arrays;
use super::batch::{Batch, Part};
use super::lines::Grid;
use super::spans::{self, Spans};
use super::value::parse;
use crate::model::dataset::Layout;
use crate::model::error::quoted;
use crate::model::{Column, Result};

pub fn to_lines(batch: &Batch) -> Result<Vec<u8>> {
    let spans = batch.parts.iter().map(|part| match part {
        Part::Spans(spans) => Ok(Cow::Borrowed(spans)),
        Part::Array(array) => Spans::of_array(array).map(Cow::Owned),
    });
    let spans = spans.collect::<Result<Vec<_>>>()?;
    Ok(spans::write_rows(&spans.iter().map(AsRef::as_ref).collect::<Vec<_>>(), batch.rows, drop))
}

/// An array for each column: of its values, or where `spelled` is set, of the text that it keeps.
fn to_arrays(batch: &Batch, columns: &[Column], spelled: bool) -> Result<Vec<ArrayRef>> {
    let mut arrays = Vec::with_capacity(columns.len());
    let data = |column: &Column| if spelled && column.ty.spelled { DataType::Utf8 } else { column.ty.data.clone() };
    for part in &batch.parts {
        let column = &columns[arrays.len()];
        match part {
            Part::Array(array) if !column.ty.spelled => arrays.push(array.clone()),
            Part::Array(text) => {
                arrays.push(parse::parse_text(text, &data(column)).map_err(|e| e.within(quoted(&column.name)))?)
            }
            Part::Spans(spans) => {
                let lines = spans::write_rows(&[spans], batch.rows, drop);
                let grid = Grid::new(&lines, batch.rows)?;
                for cell in 0..spans.cells {
                    arrays.push(parse::column(&grid, cell, &data(&columns[arrays.len()]))?);
                }
            }
        }
    }
    Ok(arrays)
}

pub fn to_values(batch: &Batch, columns: &[Column]) -> Result<RecordBatch> {
    let names = columns.iter().map(|column| column.name.clone());
    arrays::record_batch(names.zip(to_arrays(batch, columns, false)?), batch.rows)
}

/// How a table with these columns is stored.
pub fn layout(columns: &[Column]) -> Layout {
    let is_text = |column: &Column| column.ty.spelled || column.ty.data == DataType::Utf8;
    if columns.iter().all(is_text) { Layout::Lines } else { Layout::Arrays }
}

/// A block of a stored table, and the nulls in each of its columns.
pub fn to_block(batch: &Batch, columns: &[Column]) -> Result<(Vec<u8>, Vec<u64>)> {
    if layout(columns) == Layout::Arrays {
        let stored = to_arrays(batch, columns, true)?;
        let nulls = stored.iter().map(|array| array.logical_null_count() as u64).collect();
        let unnamed = stored.into_iter().map(|array| (String::new(), array));
        return Ok((arrays::encode(&arrays::record_batch(unnamed, batch.rows)?)?, nulls));
    }
    let lines = to_lines(batch)?;
    let grid = Grid::new(&lines, batch.rows)?;
    let nulls =
        (0..columns.len()).map(|column| grid.spans(column, 1).filter(|span| span.is_empty()).count() as u64).collect();
    Ok((lines, nulls))
}
