//! pandas' periods, which a file has as ordinals: counts of months, weeks or other units since about 1970. Each is
//! read as the date or timestamp at which it starts.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, TimeUnit};
use chrono::NaiveDate;
use serde_json::Value;

use crate::formats::arrays;
use crate::formats::value::{parse, ticks};
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};

const MONTHS: [&str; 12] = [
    "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC",
];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

#[derive(Clone, Copy)]
enum Frequency {
    /// The ordinal 0 starts `first` months after January 1970.
    Months {
        length: i64,
        first: i64,
    },
    /// The ordinal 0 starts `first` days after 1 January 1970.
    Days {
        length: i64,
        first: i64,
    },
    BusinessDays,
    Microseconds(i64),
    Nanoseconds,
}

impl Frequency {
    /// Such as `M`, `15min` or `Q-MAR`, in the spellings of any version. A multiple does not change the ordinals.
    fn parse(text: &str) -> Option<Self> {
        /// The week 0 of those that end on a Sunday starts on 22 December 1969.
        const FIRST_MONDAY: i64 = -10;
        let text = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let (unit, end) = text
            .split_once('-')
            .map_or((text, None), |(unit, end)| (unit, Some(end)));
        let position = |names: &[&str], usual: &str| {
            let position = names.iter().position(|name| *name == end.unwrap_or(usual))?;
            Some(position as i64)
        };
        // A fiscal year has the number of the year in which it ends.
        let months = |length| {
            let first = position(&MONTHS, "DEC")? - 11;
            Some(Self::Months { length, first })
        };
        Some(match unit {
            "Y" | "YE" | "A" => months(12)?,
            "Q" | "QE" => months(3)?,
            "M" | "ME" => months(1)?,
            "W" => Self::Days {
                length: 7,
                first: FIRST_MONDAY + position(&WEEKDAYS, "SUN")?,
            },
            "B" => Self::BusinessDays,
            "D" => Self::Days { length: 1, first: 0 },
            "h" | "H" => Self::Microseconds(3_600_000_000),
            "min" | "T" => Self::Microseconds(60_000_000),
            "s" | "S" => Self::Microseconds(1_000_000),
            "ms" | "L" => Self::Microseconds(1_000),
            "us" | "U" => Self::Microseconds(1),
            "ns" | "N" => Self::Nanoseconds,
            _ => return None,
        })
    }

    /// Nothing for a column of another type.
    fn of(field: &Field) -> Result<Option<Self>> {
        if field.extension_type_name() != Some("pandas.period") {
            return Ok(None);
        }
        let metadata: Value =
            serde_json::from_str(field.extension_type_metadata().unwrap_or_default()).unwrap_or_default();
        let text = metadata["freq"].as_str().unwrap_or_default();
        let unknown = || unreadable(field.name(), &format!("of the unknown frequency {}", quoted(text)));
        Self::parse(text).map(Some).ok_or_else(unknown)
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Months { .. } | Self::Days { .. } | Self::BusinessDays => DataType::Date32,
            Self::Microseconds(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Nanoseconds => DataType::Timestamp(TimeUnit::Nanosecond, None),
        }
    }

    /// As a count of the ticks of [`Self::data_type`].
    fn start(self, ordinal: i64) -> Option<i64> {
        /// 1 January 1970 was a Thursday.
        const DAYS_PAST_MONDAY: i64 = 3;
        match self {
            Self::Months { length, first } => {
                let months = ordinal.checked_mul(length)?.checked_add(first)?;
                let year = i32::try_from(1970 + months.div_euclid(12)).ok()?;
                let date = NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?;
                Some(date.to_epoch_days().into())
            }
            Self::Days { length, first } => ordinal.checked_mul(length)?.checked_add(first),
            Self::BusinessDays => {
                let since_monday = ordinal.checked_add(DAYS_PAST_MONDAY)?;
                let monday = since_monday.div_euclid(5).checked_mul(7)?;
                monday.checked_add(since_monday.rem_euclid(5) - DAYS_PAST_MONDAY)
            }
            Self::Microseconds(length) => ordinal.checked_mul(length),
            Self::Nanoseconds => Some(ordinal),
        }
    }

    fn starts(self, ordinals: &ArrayRef, name: &str) -> Result<ArrayRef> {
        let ordinals = parse::cast(ordinals, &DataType::Int64)?;
        let too_far = || unreadable(name, "outside the calendar");
        let start = |ordinal| self.start(ordinal).ok_or_else(too_far);
        let starts = ordinals
            .as_primitive::<Int64Type>()
            .try_unary::<_, Int64Type, _>(start)?;
        ticks::from_counts(starts, &self.data_type()).map_err(|_| too_far())
    }
}

fn unreadable(column: &str, problem: &str) -> Error {
    Code::BadValue.because(format!(
        "The column {} has periods {problem}. Convert it with astype(str), and write the file again.",
        quoted(column)
    ))
}

/// A file's columns, of which some may be periods.
pub struct Periods {
    /// With dates and timestamps in their places.
    pub schema: Schema,
    frequencies: Vec<Option<Frequency>>,
}

impl Periods {
    pub fn of(schema: &Schema) -> Result<Self> {
        let mut fields = Vec::new();
        let mut frequencies = Vec::new();
        for field in schema.fields() {
            let frequency = Frequency::of(field)?;
            fields.push(match frequency {
                Some(frequency) => Arc::new(Field::new(field.name(), frequency.data_type(), true)),
                None => field.clone(),
            });
            frequencies.push(frequency);
        }
        Ok(Self {
            schema: Schema::new(fields),
            frequencies,
        })
    }

    pub fn with_starts(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.frequencies.iter().all(Option::is_none) {
            return Ok(batch);
        }
        let mut columns = batch.columns().to_vec();
        for ((array, frequency), field) in columns
            .iter_mut()
            .zip(&self.frequencies)
            .zip(self.schema.fields().iter())
        {
            if let Some(frequency) = frequency {
                *array = frequency.starts(array, field.name())?;
            }
        }
        arrays::record_batch(
            columns.into_iter().map(|array| (String::new(), array)),
            batch.num_rows(),
        )
    }
}
