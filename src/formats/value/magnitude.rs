//! Numbers and moments as places on one line, for estimates.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};

use super::cast::cast;
use super::ticks::{self, Tick};

/// The finite values of an array: numbers as they are, and moments in nanoseconds. Other types have none.
pub fn finite(array: &ArrayRef) -> Vec<f64> {
    let values = match Tick::of(array.data_type()) {
        Some(tick) => ticks::counts(array).map(|counts| {
            let finite = counts.iter().flatten().filter(|count| !tick.is_infinite(*count));
            finite.map(|count| tick.total_nanos(count) as f64).collect()
        }),
        None if array.data_type().is_numeric() => cast(array, &DataType::Float64).map(|floats| {
            let floats = floats.as_primitive::<Float64Type>().iter().flatten();
            floats.filter(|value| value.is_finite()).collect()
        }),
        None => Ok(Vec::new()),
    };
    values.unwrap_or_default()
}
