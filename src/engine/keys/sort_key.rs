//! Makes several expressions into bytes that sort as they do. The bytes are also equal exactly where the values are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{
    DataType, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use arrow::row::{RowConverter, SortField};

use crate::engine::exec::layout::Slot;
use crate::formats::value::plain::DAY_NANOS;
use crate::formats::value::{identity, parse, spell};
use crate::model::expr::{Expr, SortExpr};
use crate::model::{Kind, Result};

/// As in PostgreSQL's comparison of intervals.
const MONTH_DAYS: i128 = 30;

/// `order` is not empty.
pub fn sort_key(order: &[SortExpr]) -> Slot {
    let (arguments, descending): (_, Vec<_>) = order
        .iter()
        .map(|part| (Slot::value(&part.expr), part.is_descending))
        .unzip();
    sort_key_of(arguments, &descending)
}

/// A key that is never null, and equal where all these values are.
pub fn identity(values: Vec<Slot>) -> Slot {
    if values.is_empty() {
        return Slot::hidden("one key", DataType::Int64, values, |_, rows| {
            Ok(Arc::new(Int64Array::from_value(0, rows)))
        });
    }
    if let [Slot::Value(Expr { ty, .. })] = &values[..]
        && ty.kind() == Kind::Integer
        && ty
            .exact_digits()
            .is_some_and(|digits| u32::from(digits.whole) <= i64::MAX.ilog10())
    {
        return Slot::hidden("short integer", DataType::Int64, values, |values, _| {
            let integers = parse::cast(&values[0], &DataType::Int64)?;
            // No value has as many digits as the one that stands for null.
            let keys = integers
                .as_primitive::<Int64Type>()
                .iter()
                .map(|value| value.unwrap_or(i64::MIN));
            Ok(Arc::new(Int64Array::from_iter_values(keys)))
        });
    }
    let descending = vec![false; values.len()];
    sort_key_of(values.into_iter().map(without_field_order).collect(), &descending)
}

fn without_field_order(values: Slot) -> Slot {
    if !values.data_type().is_some_and(|data| Kind::of(&data).is_nested()) {
        return values;
    }
    Slot::hidden("nested identity", DataType::Binary, vec![values], |values, _| {
        identity::of_json(&spell::spell(&values[0])?)
    })
}

/// As [`sort_key`], of any slots.
pub fn sort_key_of(arguments: Vec<Slot>, descending: &[bool]) -> Slot {
    let nulls_last = |descending: &bool| SortOptions {
        descending: *descending,
        nulls_first: false,
    };
    let options = Vec::from_iter(descending.iter().map(nulls_last));
    Slot::hidden("sort key", DataType::Binary, arguments, move |values, _| {
        let values = values.iter().map(comparable).collect::<Result<Vec<_>>>()?;
        let field = |(values, options): (&ArrayRef, &SortOptions)| {
            SortField::new_with_options(values.data_type().clone(), *options)
        };
        let converter = RowConverter::new(values.iter().zip(&options).map(field).collect())?;
        Ok(Arc::new(converter.convert_columns(&values)?.try_into_binary()?))
    })
}

pub fn interval_nanos(intervals: &ArrayRef) -> Result<Decimal128Array> {
    let length = |interval: IntervalMonthDayNano| {
        let days = i128::from(interval.months) * MONTH_DAYS + i128::from(interval.days);
        days * DAY_NANOS + i128::from(interval.nanoseconds)
    };
    let intervals = parse::cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    Ok(intervals.as_primitive::<IntervalMonthDayNanoType>().unary(length))
}

/// The same values in a form that Arrow's row format orders as joind does.
fn comparable(values: &ArrayRef) -> Result<ArrayRef> {
    if values.data_type().is_floating() {
        // There is one NaN whatever its bits, and adding zero makes 0 of -0.
        let one_form = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
        let doubles = parse::cast(values, &DataType::Float64)?;
        Ok(Arc::new(
            doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(one_form),
        ))
    } else if matches!(values.data_type(), DataType::Interval(_)) {
        Ok(Arc::new(interval_nanos(values)?))
    } else if *values.data_type() == DataType::Utf8 {
        Ok(identity::of_texts(values))
    } else if RowConverter::supports_fields(&[SortField::new(values.data_type().clone())]) {
        Ok(values.clone())
    } else {
        spell::spell(values)
    }
}
