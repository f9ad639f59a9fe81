//! From the types in which columns are stored to the layouts in which expressions compute, and back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, IntervalMonthDayNanoArray, ListArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, Field, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit, i256,
};

use super::call::Call;
use super::fixed_point::FixedPoint;
use super::kernel::{Argument, MemoryGrant, numerics};
use super::tree::{ExpressionNode, Operation, Plain};
use super::types::{Clock, Digits, SqlType};
use super::values::float::Width;
use super::values::interval::Interval;
use super::values::numeric::{Excess, MAX_DIGITS, Numeric, power_of_ten};
use super::values::{calendar, failure, out_of_range};
use crate::formats::value::parse::cast;
use crate::formats::value::ticks::{self, Tick};
use crate::model::{Kind, Result, Type};

/// The same lists, of other items. `change` sees only the items of these lists, also where they are a slice.
pub fn with_items(lists: &ArrayRef, change: impl FnOnce(ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let lists = lists.as_list::<i32>();
    let first = lists.offsets()[0] as usize;
    let end = lists.offsets()[lists.len()] as usize;
    let items = change(lists.values().slice(first, end - first))?;
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = arrow::buffer::OffsetBuffer::from_lengths(lists.offsets().lengths());
    Ok(Arc::new(ListArray::try_new(
        field,
        offsets,
        items,
        lists.nulls().cloned(),
    )?))
}

/// The node that reads the argument at `position`.
pub fn node(position: usize, column: &Type) -> ExpressionNode {
    let ty = SqlType::of_column(column);
    if ty == SqlType::Null {
        return ExpressionNode::null(ty);
    }
    let stored = ExpressionNode::new(
        Operation::Column(position),
        Vec::new(),
        SqlType::Stored(column.data.clone()),
    );
    let plain = match (&ty, &column.data) {
        (SqlType::Moment { .. }, _) => Some(Plain::Moments(position)),
        (SqlType::Integer { .. }, _) => FixedPoint::column(position, 0).map(Plain::Number),
        (_, &DataType::Decimal128(_, scale @ 0..)) => {
            FixedPoint::column(position, scale.unsigned_abs().into()).map(Plain::Number)
        }
        _ => None,
    };
    let is_rounded = ty.digits().is_rounded;
    let node = ExpressionNode::call(vec![stored], ty, move |call| match call.arguments[0].data_type() {
        // See `Compiled::reads_text_of`.
        DataType::Utf8 if is_rounded => call.map(|text: &str| Numeric::parse(text, Excess::Round)),
        _ => import(&call.arguments[0], call.grant),
    });
    ExpressionNode { plain, ..node }.cheap()
}

pub fn import(stored: &ArrayRef, grant: &MemoryGrant) -> Result<ArrayRef> {
    let data = stored.data_type();
    if let Some(tick) = Tick::of(data) {
        let counts = ticks::counts(stored)?;
        let nanos = |count: i64| tick.total_nanos(count);
        return match data {
            DataType::Duration(_) => {
                Call::new(&[Arc::new(counts) as ArrayRef], grant).map(|count| Interval::elapsed(nanos(count)))
            }
            _ => Ok(Arc::new(counts.unary::<_, Decimal128Type>(nanos))),
        };
    }
    let call = Call::new(std::slice::from_ref(stored), grant);
    match (data, Kind::of(data)) {
        (&DataType::Decimal128(_, scale @ 0..), _) => Ok(numerics(stored.as_primitive(), scale.unsigned_abs().into())),
        (&DataType::Decimal128(_, scale), _) => {
            call.map(|units: i128| Numeric::fit(i256::from_i128(units), scale.into(), Excess::Refuse))
        }
        (&DataType::Decimal256(_, scale), _) => {
            let units = stored.as_primitive::<Decimal256Type>();
            call.map(|row: usize| Numeric::fit(units.value(row), scale.into(), Excess::Refuse))
        }
        (DataType::UInt64, _) => import(&cast(stored, &DataType::Decimal128(20, 0))?, grant),
        (DataType::Interval(_), _) => {
            let intervals = cast(stored, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
            call.map(|row: usize| {
                let IntervalMonthDayNano {
                    months,
                    days,
                    nanoseconds,
                } = intervals.value(row);
                Ok(Interval {
                    months,
                    days,
                    nanos: nanoseconds.into(),
                })
            })
        }
        (DataType::FixedSizeList(item, _), _) => import(&cast(stored, &DataType::List(item.clone()))?, grant),
        (DataType::List(_), _) => with_items(stored, |items| import(&items, grant)),
        (_, Kind::Integer) => cast(stored, &DataType::Int64),
        (_, Kind::Float) => cast(stored, &DataType::Float64),
        (_, Kind::Binary) => cast(stored, &DataType::Binary),
        _ => Ok(stored.clone()),
    }
}

/// The type in which a result is stored.
pub fn stored_type(ty: &SqlType) -> DataType {
    let unit = if ty.has_nanos() {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    match ty {
        SqlType::Numeric(digits) => DataType::Decimal128(digits.precision() as u8, digits.scale as i8),
        SqlType::Float(Width::Single) => DataType::Float32,
        SqlType::Moment { clock: Clock::Date, .. } => DataType::Date32,
        SqlType::Moment { clock: Clock::Time, .. } => DataType::Time64(unit),
        SqlType::Moment {
            clock: Clock::Timestamp,
            ..
        } => DataType::Timestamp(unit, None),
        SqlType::Moment {
            clock: Clock::Timestamptz,
            ..
        } => DataType::Timestamp(unit, Some("UTC".into())),
        SqlType::Interval { .. } => DataType::Interval(IntervalUnit::MonthDayNano),
        SqlType::List(item) => DataType::new_list(stored_type(item), true),
        other => super::kernel::layout(other),
    }
}

/// A number as the result's column holds it, with no more decimals than that has.
pub fn within_column(value: Numeric, digits: Digits) -> Result<Numeric> {
    if value.scale == digits.scale && value.units.unsigned_abs() < power_of_ten(digits.precision()).unsigned_abs() {
        return Ok(value);
    }
    let misfit = || {
        failure(format!(
            "{value} does not fit a column of {} digits, {} of them decimals; round it, or cast it to numeric(38, n)",
            digits.precision(),
            digits.scale
        ))
    };
    let value = value
        .rescaled(value.scale.min(digits.scale).into(), digits.excess())
        .map_err(|_| misfit())?;
    if value.whole_digits() + digits.scale > digits.precision() {
        Err(misfit())
    } else {
        Ok(value)
    }
}

/// Nothing unless all are whole ticks, and fit in 64 bits as they are. A division by a constant is far quicker.
fn whole_ticks<const TICK_NANOS: i64>(nanos: &Decimal128Array) -> Option<Int64Array> {
    let mut are_whole = true;
    let counts = Vec::from_iter(nanos.values().iter().map(|nanos| {
        let count = *nanos as i64 / TICK_NANOS;
        are_whole &= i128::from(count * TICK_NANOS) == *nanos;
        count
    }));
    are_whole.then(|| Int64Array::new(counts.into(), nanos.nulls().cloned()))
}

/// Values of `ty` as `data`, which is its [`stored_type`] or what its node is stored as.
pub fn export(values: &ArrayRef, ty: &SqlType, data: &DataType, grant: &MemoryGrant) -> Result<ArrayRef> {
    let call = Call::new(std::slice::from_ref(values), grant);
    if let Some(tick) = Tick::of(data) {
        let counts = values
            .as_primitive_opt::<Decimal128Type>()
            .and_then(|nanos| match tick.nanos {
                calendar::MICROSECOND => whole_ticks::<{ calendar::MICROSECOND as i64 }>(nanos),
                calendar::DAY => whole_ticks::<{ calendar::DAY as i64 }>(nanos),
                _ => None,
            });
        if let Some(counts) = counts {
            return ticks::from_counts(counts, data);
        }
        let ticks = |nanos: i128| {
            if calendar::is_infinite(nanos) {
                return tick
                    .infinite_count(nanos.signum() as i64)
                    .ok_or_else(calendar::infinite);
            }
            if nanos % tick.nanos != 0 {
                return Err(failure(
                    "a time has digits past the microsecond; cast it to timestamp(6)",
                ));
            }
            i64::try_from(nanos / tick.nanos)
                .map_err(|_| failure("a time is too far off to be kept in nanoseconds; cast it to timestamp(6)"))
        };
        let ticks = match ty {
            SqlType::Interval { .. } => call.map(|interval: Interval| ticks(interval.total_nanos()))?,
            _ => call.map(ticks)?,
        };
        return ticks::from_counts(ticks.as_primitive::<Int64Type>().clone(), data);
    }
    match ty {
        SqlType::Numeric(digits) => {
            let units = call.map(|value: Numeric| {
                within_column(value, *digits)?.units_in(MAX_DIGITS, digits.scale, Excess::Refuse)
            })?;
            debug_assert_eq!(units.data_type(), &Decimal128Type::DATA_TYPE);
            let decimals = units
                .as_primitive::<Decimal128Type>()
                .clone()
                .with_data_type(stored_type(ty));
            cast(&(Arc::new(decimals) as ArrayRef), data)
        }
        SqlType::Interval { .. } => {
            let read = Interval::reader(values.as_ref());
            let stored = |row| {
                let Interval { months, days, nanos } = read(row);
                let nanoseconds = nanos.try_into().map_err(|_| out_of_range("interval"))?;
                Ok(values.is_valid(row).then_some(IntervalMonthDayNano {
                    months,
                    days,
                    nanoseconds,
                }))
            };
            Ok(Arc::new(
                (0..values.len())
                    .map(stored)
                    .collect::<Result<IntervalMonthDayNanoArray>>()?,
            ))
        }
        SqlType::List(item) => with_items(values, |items| export(&items, item, &stored_type(item), grant)),
        _ => cast(values, data),
    }
}
