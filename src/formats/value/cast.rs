//! From one type of Arrow to another, with nothing lost.

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;

use crate::model::{Code, Result};

/// A cast that fails where a value does not fit.
pub fn cast(array: &ArrayRef, data: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, data, &options)
        .map_err(|e| Code::BadValue.because(format!("A value does not fit {data}: {e}.")))
}
