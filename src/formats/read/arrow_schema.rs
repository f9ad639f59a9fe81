//! Refuses by name the types in an Arrow schema that the library would panic on.

use arrow::ipc::{Field, Schema};

use crate::model::error::quoted;
use crate::model::{Code, Result};

/// Polars writes them, though Arrow's format ends at 64 bits.
fn has_wide_integers(field: Field) -> bool {
    field.type_as_int().is_some_and(|integer| integer.bitWidth() > 64)
        || field.children().into_iter().flatten().any(has_wide_integers)
}

pub fn check(schema: Option<Schema>) -> Result<()> {
    let fields = schema.and_then(|schema| schema.fields());
    match fields.into_iter().flatten().find(|field| has_wide_integers(*field)) {
        Some(field) => Err(Code::BadFile.because(format!(
            "The column {} has integers of 128 bits, which Parquet and Arrow have no type for. Cast it to a decimal \
             or to text, and write the file again.",
            quoted(field.name().unwrap_or_default())
        ))),
        None => Ok(()),
    }
}
