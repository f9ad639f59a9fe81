//! Refuses the values of a typed file that its type has room for, but that could never be shown.

use std::ops::RangeInclusive;

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray, make_array};
use arrow::datatypes::{DataType, Decimal256Type};

use crate::formats::value::plain::DAY_NANOS;
use crate::formats::value::ticks::{self, Tick};
use crate::model::error::quoted;
use crate::model::{Code, Result};

/// On either side of 1970. The calendar's library ends a little later.
const CALENDAR_DAYS: i128 = 95_000_000;
/// That library counts a duration's milliseconds in 64 bits.
const LONGEST_NANOS: i128 = i64::MAX as i128 * 1_000_000;

/// The counts that a type may have, and what any other is.
fn finite_counts(data: &DataType, tick: Tick) -> (RangeInclusive<i64>, &'static str) {
    let count = |nanos: i128| (nanos / tick.nanos).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    let around_zero = |nanos: i128| count(-nanos)..=count(nanos);
    match data {
        DataType::Time32(_) | DataType::Time64(_) => (0..=count(DAY_NANOS), "no time of day"),
        DataType::Duration(_) => (around_zero(LONGEST_NANOS), "more than 290 million years"),
        _ => (
            around_zero(CALENDAR_DAYS * DAY_NANOS),
            "more than 260,000 years from today",
        ),
    }
}

/// The counts that [`check`] takes beside the infinities, for a type of dates, times or durations.
pub fn finite(data: &DataType) -> Option<RangeInclusive<i64>> {
    Tick::of(data).map(|tick| finite_counts(data, tick).0)
}

pub fn check(array: &dyn Array) -> Result<()> {
    let data = array.data_type();
    if let DataType::Timestamp(_, Some(zone)) = data
        && zone.parse::<Tz>().is_err()
    {
        return Err(Code::BadValue.because(format!(
            "{} is no time zone. Write the file again with one such as UTC, Europe/Vienna or +01:00.",
            quoted(&**zone)
        )));
    }
    if let Some(tick) = Tick::of(data) {
        let (finite, problem) = finite_counts(data, tick);
        let counts = ticks::counts(array)?;
        let is_outside = |count: &i64| !finite.contains(count) && !tick.is_infinite(*count);
        // The first pass is the quick one. It also sees whatever stands in the places of nulls.
        if counts.values().iter().any(is_outside)
            && let Some(count) = counts.iter().flatten().find(is_outside)
        {
            return Err(Code::BadValue.because(format!(
                "{count} as {data} is {problem}. Check the column's unit, or write null for such values."
            )));
        }
    } else if let DataType::Decimal256(precision, 0..) = data {
        let decimals = array.as_primitive::<Decimal256Type>();
        if decimals.validate_decimal_precision(*precision).is_err() {
            return Err(Code::BadValue.because(format!(
                "A number has more digits than its type, {data}. Write the file again with a wider one."
            )));
        }
    } else if data.is_nested() {
        for child in array.to_data().child_data() {
            check(&make_array(child.clone()))?;
        }
    }
    Ok(())
}
