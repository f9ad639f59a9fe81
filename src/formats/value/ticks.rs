//! Dates, times and durations as Arrow stores them: counts of ticks of one length. As in DuckDB, the greatest count
//! of a date or a timestamp is `infinity`, and its negative `-infinity`. So they sort last and first as they are.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};

use super::cast::cast;
use super::plain::DAY_NANOS;
use crate::model::Result;

/// `infinity` in nanoseconds, whatever its unit was. It is past all that 64 bits of seconds count, has fewer than 38
/// digits, and is whole days, so that no rounding changes it.
pub const INFINITE_NANOS: i128 = DAY_NANOS << 60;

/// 1 for `infinity` and -1 for `-infinity`, in any letter case.
pub fn infinity_sign(text: &[u8]) -> Option<i32> {
    let (sign, word) = match text {
        [b'-', word @ ..] => (-1, word),
        [b'+', word @ ..] | word => (1, word),
    };
    word.eq_ignore_ascii_case(b"infinity").then_some(sign)
}

/// What the counts of one type stand for.
#[derive(Clone, Copy)]
pub struct Tick {
    pub nanos: i128,
    /// The count for `infinity`, where the type has one.
    pub infinity: Option<i64>,
}

impl Tick {
    pub fn of(data: &DataType) -> Option<Self> {
        use DataType::*;
        let (nanos, infinity) = match data {
            Date32 => (DAY_NANOS, Some(i64::from(i32::MAX))),
            Date64 => (unit_nanos(TimeUnit::Millisecond), Some(i64::MAX)),
            Timestamp(unit, _) => (unit_nanos(*unit), Some(i64::MAX)),
            Time32(unit) | Time64(unit) | Duration(unit) => (unit_nanos(*unit), None),
            _ => return None,
        };
        Some(Self { nanos, infinity })
    }

    #[inline]
    pub fn is_infinite(self, count: i64) -> bool {
        self.infinity == Some(count.wrapping_abs())
    }

    /// The count for `infinity`, or with a `sign` of -1 for `-infinity`.
    pub fn infinite_count(self, sign: i64) -> Option<i64> {
        self.infinity.map(|count| count * sign)
    }

    #[inline]
    pub fn total_nanos(self, count: i64) -> i128 {
        if self.is_infinite(count) {
            i128::from(count.signum()) * INFINITE_NANOS
        } else {
            // A product of two 64-bit numbers is one instruction.
            i128::from(count) * i128::from(self.nanos as i64)
        }
    }
}

/// The integer type that has the same bits.
fn count_type(data: &DataType) -> DataType {
    if data.primitive_width() == Some(4) {
        DataType::Int32
    } else {
        DataType::Int64
    }
}

/// For an array whose type has a [`Tick`].
pub fn counts(array: &dyn Array) -> Result<Int64Array> {
    let own_width = arrow::compute::cast(array, &count_type(array.data_type()))?;
    Ok(cast(&own_width, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// Counts as values of the type `data`.
pub fn from_counts(counts: Int64Array, data: &DataType) -> Result<ArrayRef> {
    let own_width = cast(&(Arc::new(counts) as ArrayRef), &count_type(data))?;
    Ok(make_array(
        own_width.to_data().into_builder().data_type(data.clone()).build()?,
    ))
}

/// `array` as the type `data`. Its infinities stay so, where both types have them, and `convert` does the rest.
pub fn keeping_infinities(
    array: &ArrayRef,
    data: &DataType,
    convert: impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let with_infinity = |data: &DataType| Tick::of(data).filter(|tick| tick.infinity.is_some());
    let Some((from, to)) = with_infinity(array.data_type()).zip(with_infinity(data)) else {
        return convert(array);
    };
    let own = counts(array)?;
    if !own.values().iter().any(|count| from.is_infinite(*count)) {
        return convert(array);
    }
    let finite = own.unary::<_, Int64Type>(|count| if from.is_infinite(count) { 0 } else { count });
    let converted = counts(&convert(&from_counts(finite, array.data_type())?)?)?;
    let both = own.iter().zip(converted.iter()).map(|(own, converted)| match own {
        Some(count) if from.is_infinite(count) => to.infinite_count(count.signum()),
        _ => converted,
    });
    from_counts(both.collect(), data)
}

pub fn unit_nanos(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;
    use arrow::datatypes::Field;

    use super::super::{conform, parse, spell};
    use super::*;

    #[test]
    fn infinities_survive_text_and_every_change_of_unit() {
        use TimeUnit::*;
        let timestamps = [Second, Millisecond, Microsecond, Nanosecond].map(|unit| DataType::Timestamp(unit, None));
        let types = [&[DataType::Date32, DataType::Date64][..], &timestamps[..]].concat();
        let cells = [Some("-INFINITY"), None, Some("1970-01-02"), Some("Infinity")];
        let text: ArrayRef = Arc::new(StringArray::from(cells.to_vec()));
        for from in &types {
            let values = parse::parse_text(&text, from).unwrap();
            for to in &types {
                let changed = conform::conform(&values, &Field::new("", to.clone(), true)).unwrap();
                let tick = Tick::of(to).unwrap();
                let own = counts(&changed).unwrap();
                let nanos = Vec::from_iter(own.iter().map(|count| count.map(|count| tick.total_nanos(count))));
                assert_eq!(
                    nanos,
                    [Some(-INFINITE_NANOS), None, Some(DAY_NANOS), Some(INFINITE_NANOS)]
                );
                let spelled = spell::spell(&changed).unwrap();
                let spelled = spelled.as_string::<i32>();
                assert_eq!([spelled.value(0), spelled.value(3)], ["-infinity", "infinity"]);
            }
        }
    }
}
