//! A test of integers, dates, times or decimals, on the integers that they are stored as.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};

use crate::formats::value::parse::cast;
use crate::model::Result;

pub struct KeyFilter {
    /// It may be empty.
    range: RangeInclusive<i64>,
}

/// A decimal that does not fit becomes the nearest that does.
fn integers(array: &ArrayRef) -> Result<Int64Array> {
    let nearest = |units: i128| units.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    Ok(match array.data_type() {
        DataType::Int32 => array.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from),
        DataType::Date32 => array.as_primitive::<Date32Type>().unary::<_, Int64Type>(i64::from),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(nearest),
        _ => cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

impl KeyFilter {
    /// Just the values in `range` pass.
    pub fn within(range: RangeInclusive<i64>) -> Self {
        Self { range }
    }

    /// Whether each value passes. It is null where the value is.
    pub fn test(&self, values: &ArrayRef) -> Result<BooleanArray> {
        let values = &integers(values)?;
        let least = *self.range.start();
        let span = self.range.end().abs_diff(least);
        Ok(if self.range.is_empty() {
            BooleanArray::from_unary(values, |_| false)
        } else {
            // One comparison, and so no branch.
            BooleanArray::from_unary(values, |value| value.wrapping_sub(least) as u64 <= span)
        })
    }
}
