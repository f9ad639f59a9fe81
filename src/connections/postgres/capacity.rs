//! What a column's type holds. PostgreSQL guesses, rounds or cuts any other value without a word.

use super::table::Described;
use crate::formats::value::interval::Parts;
use crate::formats::value::plain::{self, Moment, Number};
use crate::formats::value::ticks::infinity_sign;

const MICROSECOND_DIGITS: i64 = 6;
const MINUTE_NANOS: i64 = 60_000_000_000;
const NAME_BYTES: usize = 63;

#[derive(Clone, Copy, PartialEq)]
pub enum Capacity {
    /// PostgreSQL keeps the value, or refuses it.
    Any,
    /// With so many digits after the point.
    Exact(Option<i64>),
    Real,
    Double,
    /// `tick` is the nanoseconds of its last digit. A date has none.
    Moment {
        has_date: bool,
        has_zone: bool,
        tick: Option<i64>,
    },
    /// It holds multiples of `months`, and of any `tick`.
    Interval {
        months: i32,
        has_days: bool,
        tick: Option<i64>,
    },
    Chars(usize),
    Bytes(usize),
    Binary,
}

#[derive(Clone, Copy)]
pub enum Misfit {
    /// It is not written in the way that this example is.
    Spelling(&'static str),
    Digits,
    Zone,
    NoZone,
    Length,
    Binary,
    Backslash,
}

impl Misfit {
    /// Goes on from a value and its column.
    pub fn explained(self, sql_type: &str) -> String {
        match self {
            Self::Spelling(example) => format!(
                "is not written like {example}, so PostgreSQL would have to guess it as {sql_type}. \
                 Convert it in select, with CAST or to_date."
            ),
            Self::Digits => {
                format!("would lose digits as {sql_type}. Round it in select, or widen the table's column.")
            }
            Self::Zone => format!(
                "would lose its zone as {sql_type}. Convert it in select with CAST, or give the table's column a zone."
            ),
            Self::NoZone => format!(
                "has no zone, which {sql_type} needs. Add one, or say in select that it is UTC: CAST(x AS timestamptz)."
            ),
            Self::Length => format!("would be cut as {sql_type}. Shorten it in select, or widen the table's column."),
            Self::Binary => format!(
                "is binary, and not {sql_type}. Make the table's column bytea, or select its hex: CAST(x AS text)."
            ),
            Self::Backslash => format!("has a backslash, which is an escape in {sql_type}. Send it to a text column."),
        }
    }
}

fn require(holds: bool, misfit: Misfit) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(misfit) }
}

fn is_multiple(nanos: i128, tick: Option<i64>) -> bool {
    tick.map_or(nanos == 0, |tick| nanos % i128::from(tick) == 0)
}

fn keeps_digits<Float: std::str::FromStr + std::fmt::LowerExp>(text: &[u8]) -> bool {
    let identity = |text: &[u8]| {
        let mut identity = Vec::new();
        Number::read(text)?.push_identity(&mut identity);
        Some(identity)
    };
    let nearest = std::str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse::<Float>().ok());
    identity(text)
        .zip(nearest)
        .is_none_or(|(given, nearest)| identity(format!("{nearest:e}").as_bytes()) == Some(given))
}

impl Capacity {
    /// That of a column's values, or of the items of its arrays and the bounds of its ranges.
    pub fn of(column: &Described) -> Self {
        let digits = column
            .modifier
            .unwrap_or(MICROSECOND_DIGITS)
            .clamp(0, MICROSECOND_DIGITS);
        let tick = Some(10_i64.pow(9 - digits as u32));
        let moment = |has_date, has_zone, tick| Self::Moment {
            has_date,
            has_zone,
            tick,
        };
        let interval = |months, has_days, tick| Self::Interval { months, has_days, tick };
        let single = column.base_type.trim_end_matches("range").trim_end_matches("multi");
        match single {
            "int2" | "int4" | "int8" | "oid" => Self::Exact(Some(0)),
            "numeric" | "num" | "money" => Self::Exact(column.modifier),
            "float4" => Self::Real,
            "float8" => Self::Double,
            "date" => moment(true, false, None),
            "time" => moment(false, false, tick),
            "timetz" => moment(false, true, tick),
            "timestamp" | "ts" => moment(true, false, tick),
            "timestamptz" | "tstz" => moment(true, true, tick),
            // Its last word is its finest field, as in `interval day to hour`.
            "interval" => match column.sql_type.trim_end_matches("[]").rsplit(' ').next() {
                Some("year") => interval(12, false, None),
                Some("month") => interval(1, false, None),
                Some("day") => interval(1, true, None),
                Some("hour") => interval(1, true, Some(60 * MINUTE_NANOS)),
                Some("minute") => interval(1, true, Some(MINUTE_NANOS)),
                _ => interval(1, true, tick),
            },
            // It cuts spaces at the end, and refuses all else that is too long.
            "varchar" => column.modifier.map_or(Self::Any, |length| Self::Chars(length as usize)),
            "name" => Self::Bytes(NAME_BYTES),
            "char" => Self::Bytes(1),
            "bytea" => Self::Binary,
            _ => Self::Any,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Exact(_) | Self::Real | Self::Double)
    }

    /// Whether text becomes a number or a time in it.
    pub fn has_values(self) -> bool {
        self.is_number() || matches!(self, Self::Moment { .. } | Self::Interval { .. })
    }

    pub fn check(self, text: &[u8]) -> Result<(), Misfit> {
        const NO_NUMBER: Misfit = Misfit::Spelling("1234.5");
        match self {
            _ if self.is_number() && plain::special_float(text).is_some() => Ok(()),
            _ if self.has_values() && infinity_sign(text).is_some() => Ok(()),
            Self::Any => Ok(()),
            Self::Exact(scale) => {
                let number = Number::read(text).ok_or(NO_NUMBER)?;
                let is_rounded = scale.is_some_and(|scale| {
                    let (mut digits, power) = number.significant();
                    power < -scale && digits.next().is_some()
                });
                require(!is_rounded, Misfit::Digits)
            }
            Self::Real | Self::Double if Number::read(text).is_none() => Err(NO_NUMBER),
            Self::Real => require(keeps_digits::<f32>(text), Misfit::Digits),
            Self::Double => require(keeps_digits::<f64>(text), Misfit::Digits),
            Self::Moment {
                has_date: false,
                has_zone: false,
                ..
            } if text == b"24:00:00" => Ok(()),
            Self::Moment {
                has_date,
                has_zone,
                tick,
            } => {
                let moment = if has_date {
                    let moment = Moment::read(text.strip_suffix(b" BC").unwrap_or(text));
                    moment
                        .filter(|moment| moment.days.is_some())
                        .ok_or(Misfit::Spelling("2026-01-31"))?
                } else {
                    // Only a time with a date is read with its zone.
                    Moment::read(&[&b"1970-01-01 "[..], text].concat()).ok_or(Misfit::Spelling("09:30:00"))?
                };
                require(is_multiple(moment.nanos.unwrap_or(0).into(), tick), Misfit::Digits)?;
                if has_zone {
                    require(moment.offset.is_some(), Misfit::NoZone)
                } else {
                    require(moment.offset.unwrap_or(0) == 0, Misfit::Zone)
                }
            }
            Self::Interval { months, has_days, tick } => {
                let parts = Parts::read(text).ok_or(Misfit::Spelling("3 days 04:05:06"))?;
                let keeps_date = parts.months % months == 0 && (has_days || parts.days == 0);
                require(keeps_date && is_multiple(parts.nanos, tick), Misfit::Digits)
            }
            Self::Chars(most) => require(
                text.len() <= most || String::from_utf8_lossy(text).chars().count() <= most,
                Misfit::Length,
            ),
            Self::Bytes(most) => require(text.len() <= most, Misfit::Length),
            Self::Binary => require(text.starts_with(b"\\x") || !text.contains(&b'\\'), Misfit::Backslash),
        }
    }

    /// Checks each value in the literal of an array or a range, such as `{1.5,NULL}` or `[2026-01-31,)`.
    pub fn check_literal(self, text: &[u8]) -> Result<(), Misfit> {
        // An array may start with its bounds, as in `[0:1]={5,6}`.
        let start = memchr::memmem::find(text, b"]={").map_or(0, |found| found + 2);
        let is_value = |item: &&[u8]| {
            !item.is_empty() && !item.eq_ignore_ascii_case(b"null") && !item.eq_ignore_ascii_case(b"empty")
        };
        let items = text[start..].split(|byte| b"{}[](),\"\\".contains(byte));
        items
            .map(<[u8]>::trim_ascii)
            .filter(is_value)
            .try_for_each(|item| self.check(item))
    }
}
