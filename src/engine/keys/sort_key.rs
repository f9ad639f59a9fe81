//! Makes several expressions into bytes that sort as they do. The bytes are also equal exactly where the values are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use arrow::row::{RowConverter, SortField};

use crate::engine::exec::layout::Slot;
use crate::formats::value::plain::DAY_NANOS;
use crate::formats::value::ticks::Tick;
use crate::formats::value::{identity, parse, spell};
use crate::model::expr::SortExpr;
use crate::model::{Error, Result};

/// As in PostgreSQL's comparison of intervals.
const MONTH_DAYS: i128 = 30;

/// `order` is not empty.
pub fn sort_key(order: &[SortExpr]) -> Slot {
    sort_key_of(order, Vec::new())
}

fn options_of(part: &SortExpr) -> SortOptions {
    SortOptions::new(part.is_descending, part.nulls_first)
}

/// The value of the first part of an order, from the first bytes of a key. That part is an integer, a decimal or a
/// moment, which Arrow's row format has as a byte for null and then the value's own.
pub fn first_value(key: &[u8], part: &SortExpr) -> Result<ArrayRef> {
    let data = &part.expr.ty.data;
    let own = data.primitive_width().and_then(|width| key.get(..=width));
    let own = own.ok_or_else(|| Error::internal("a sort key does not start with a value of a fixed width"))?;
    let field = SortField::new_with_options(data.clone(), options_of(part));
    let converter = RowConverter::new(vec![field])?;
    let parser = converter.parser();
    Ok(converter.convert_rows([parser.parse(own)])?.remove(0))
}

/// As [`sort_key`], where ties go by `more` slots, which ascend and have their nulls last.
pub fn sort_key_of(order: &[SortExpr], more: Vec<Slot>) -> Slot {
    let of_order = order.iter().map(|part| (Slot::value(&part.expr), options_of(part)));
    let of_more = more.into_iter().map(|slot| (slot, SortOptions::new(false, false)));
    let (arguments, options): (Vec<_>, Vec<_>) = of_order.chain(of_more).unzip();
    let is_plain = |data: DataType| {
        data.is_numeric() || matches!(data, DataType::Utf8 | DataType::Boolean) || Tick::of(&data).is_some()
    };
    let are_plain = arguments
        .iter()
        .all(|argument| argument.data_type().is_some_and(is_plain));
    Slot::hidden("sort key", DataType::Binary, arguments, move |values, _| {
        let values = values.iter().map(comparable).collect::<Result<Vec<_>>>()?;
        let field = |(values, options): (&ArrayRef, &SortOptions)| {
            SortField::new_with_options(values.data_type().clone(), *options)
        };
        let converter = RowConverter::new(values.iter().zip(&options).map(field).collect())?;
        Ok(Arc::new(converter.convert_columns(&values)?.try_into_binary()?))
    })
    .infallible_if(are_plain)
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
