//! The index that pandas keeps only in a file's metadata, where it is a range of numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use serde::Deserialize;
use serde_json::Value;

use crate::formats::arrays;
use crate::model::Result;

#[derive(Deserialize)]
struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

/// A last column, where the index has a name.
pub struct NamedIndex(Option<RangeIndex>);

impl NamedIndex {
    /// `metadata` is what the file has under the key `pandas`. A part of a frame has that of the whole, whose index
    /// then has another length than `rows`, and is not the part's.
    pub fn of(metadata: Option<&String>, schema: &Schema, rows: u64) -> Self {
        let metadata: Value = metadata
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        let fits = |index: &RangeIndex| {
            let span = i128::from(index.stop) - i128::from(index.start);
            let step = i128::from(index.step);
            let length = (span + step - step.signum()).checked_div(step);
            length == Some(rows.into()) && schema.field_with_name(&index.name).is_err()
        };
        Self(RangeIndex::deserialize(&metadata["index_columns"][0]).ok().filter(fits))
    }

    pub fn add_field(&self, schema: &Schema) -> Schema {
        let field = self
            .0
            .as_ref()
            .map(|index| Arc::new(Field::new(&index.name, DataType::Int64, true)));
        Schema::new(Vec::from_iter(schema.fields().iter().cloned().chain(field)))
    }

    /// `next_row` is the position in the file of the batch's first row, and is moved past its last.
    pub fn add_values(&self, batch: RecordBatch, next_row: &mut u64) -> Result<RecordBatch> {
        let rows = *next_row..*next_row + batch.num_rows() as u64;
        *next_row = rows.end;
        let Some(RangeIndex { start, step, .. }) = self.0 else {
            return Ok(batch);
        };
        let values = rows.map(|row| start.wrapping_add(step.wrapping_mul(row as i64)));
        let index: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
        let columns = batch.columns().iter().cloned().chain([index]);
        arrays::record_batch(columns.map(|array| (String::new(), array)), batch.num_rows())
    }
}
