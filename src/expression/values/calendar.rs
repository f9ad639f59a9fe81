//! Dates, times of day and timestamps. All are nanoseconds since 1970 or since midnight, in 128 bits, so that
//! every year has every precision. Instants are read in UTC, as in a PostgreSQL session with that zone.

use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use regex::Regex;

use super::{failure, unreadable};
use crate::formats::value::plain::Moment;
use crate::formats::value::ticks::{INFINITE_NANOS, infinity_sign};
use crate::model::{Error, Result};

pub const MICROSECOND: i128 = 1_000;
pub const MILLISECOND: i128 = 1_000_000;
pub const SECOND: i128 = 1_000_000_000;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;

#[cold]
pub fn outside_calendar() -> Error {
    failure("a date is out of range")
}

#[cold]
pub fn infinite() -> Error {
    failure("an infinite date has no parts and no distance from another")
}

pub fn is_infinite(nanos: i128) -> bool {
    nanos.unsigned_abs() == INFINITE_NANOS.unsigned_abs()
}

pub fn finite(nanos: i128) -> Result<i128> {
    if is_infinite(nanos) { Err(infinite()) } else { Ok(nanos) }
}

/// The whole days in some nanoseconds, rounded down.
#[inline]
pub fn days_in(nanos: i128) -> i128 {
    // Without the factors of two in a day, all of the calendar fits in 64 bits, whose division is a multiplication.
    const TWOS: u32 = DAY.trailing_zeros();
    match i64::try_from(nanos >> TWOS) {
        Ok(narrow) => narrow.div_euclid((DAY >> TWOS) as i64).into(),
        Err(_) => nanos.div_euclid(DAY),
    }
}

#[inline]
pub fn time_of_day(nanos: i128) -> i128 {
    nanos - days_in(nanos) * DAY
}

/// The day of a timestamp.
#[inline]
pub fn date_of(nanos: i128) -> Result<NaiveDate> {
    NaiveDate::from_epoch_days(days_in(checked(nanos)?) as i32).ok_or_else(outside_calendar)
}

/// Years before 1 are refused, since PostgreSQL has no year 0 and ISO 8601 has.
#[inline]
pub fn checked(nanos: i128) -> Result<i128> {
    const FIRST_DAY: i128 = NaiveDate::from_ymd_opt(1, 1, 1).unwrap().to_epoch_days() as i128;
    const LAST_DAY: i128 = NaiveDate::MAX.to_epoch_days() as i128;
    if (FIRST_DAY * DAY..(LAST_DAY + 1) * DAY).contains(&nanos) {
        return Ok(nanos);
    }
    finite(nanos)?;
    Err(outside_calendar())
}

pub fn midnight(date: NaiveDate) -> i128 {
    i128::from(date.to_epoch_days()) * DAY
}

pub fn from_parts(year: i64, month: i64, day: i64) -> Result<i128> {
    let date = || NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
    checked(midnight(date().ok_or_else(|| {
        failure(format!("there is no date {year}-{month:02}-{day:02}"))
    })?))
}

pub fn to_chrono(nanos: i128) -> Result<NaiveDateTime> {
    Ok(date_of(nanos)?.and_time(NaiveTime::MIN) + chrono::Duration::nanoseconds(time_of_day(nanos) as i64))
}

pub fn from_chrono(moment: NaiveDateTime) -> Result<i128> {
    let utc = moment.and_utc();
    checked(i128::from(utc.timestamp()) * SECOND + i128::from(utc.timestamp_subsec_nanos()))
}

/// To a multiple of `step`, with halves away from `origin`.
pub fn round(nanos: i128, step: i128, origin: i128) -> i128 {
    let distance = nanos - origin;
    origin + (distance.abs() + step / 2) / step * step * distance.signum()
}

/// What a text says of a moment.
#[derive(Default)]
pub struct Written {
    pub midnight: Option<i128>,
    pub time: Option<i128>,
    /// Nanoseconds east of UTC.
    pub offset: i128,
}

/// The spellings that PostgreSQL reads in one way whatever its `DateStyle`: the year comes first.
static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?xi-u)^
        (?: (?<date> \d{4}-\d\d?-\d\d? | \d{4}/\d\d?/\d\d? | \d{8} ) (?: T | \s+ | $ ) )?
        (?: (?<hour>\d\d?) : (?<minute>\d\d?) (?: : (?<second>\d\d?) (?<fraction>\.\d{1,9})? )? \s* (?<half>AM|PM)?
            \s* (?: Z | UTC | GMT | (?<sign>[+-]) (?<east_hours>0\d|1[0-5]) (?: :? (?<east_minutes>[0-5]\d) )? )? )?
        $",
    )
    .expect("the pattern is valid")
});

impl Written {
    /// Digits past the microsecond are rounded, as PostgreSQL does, unless `keeps_nanos`.
    pub fn parse(text: &str, type_name: &str, keeps_nanos: bool) -> Result<Self> {
        let trimmed = text.trim_ascii();
        if let Some(sign) = infinity_sign(trimmed.as_bytes()) {
            return Ok(Self {
                midnight: Some(i128::from(sign) * INFINITE_NANOS),
                ..Self::default()
            });
        }
        let mut written = Self::iso(trimmed)
            .or_else(|| Self::loose(trimmed))
            .ok_or_else(|| unreadable(text, type_name))?;
        written.midnight.map(checked).transpose()?;
        if !keeps_nanos && let Some(time) = &mut written.time {
            let fraction = (*time % SECOND) as f64 / SECOND as f64;
            *time += (fraction * 1e6).round_ties_even() as i128 * MICROSECOND - *time % SECOND;
        }
        Ok(written)
    }

    fn iso(text: &str) -> Option<Self> {
        let moment = Moment::read(text.as_bytes())?;
        Some(Self {
            midnight: moment.days.map(|days| i128::from(days) * DAY),
            time: moment.nanos.map(i128::from),
            offset: i128::from(moment.offset.unwrap_or(0)) * SECOND,
        })
    }

    fn loose(text: &str) -> Option<Self> {
        let parts = SPELLING.captures(text)?;
        let number = |name| parts.name(name).and_then(|part| part.as_str().parse::<i128>().ok());
        let mut written = Self::default();
        if let Some(date) = parts.name("date") {
            let read = |format| NaiveDate::parse_from_str(date.as_str(), format).ok();
            written.midnight = Some(midnight(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"].into_iter().find_map(read)?));
        }
        let Some(mut hour) = number("hour") else {
            return Some(written);
        };
        if let Some(half) = parts.name("half") {
            if hour > 12 {
                return None;
            }
            hour = hour % 12
                + if half.as_str().eq_ignore_ascii_case("PM") {
                    12
                } else {
                    0
                };
        }
        let minute = number("minute")?;
        let second = number("second").unwrap_or(0);
        let fraction = parts.name("fraction").map_or("", |part| &part.as_str()[1..]);
        let time = hour * HOUR + minute * MINUTE + second * SECOND + format!("{fraction:0<9}").parse::<i128>().ok()?;
        if minute >= 60 || second >= 60 || time > DAY {
            return None;
        }
        let east = number("east_hours").unwrap_or(0) * HOUR + number("east_minutes").unwrap_or(0) * MINUTE;
        written.offset = if parts.name("sign").is_some_and(|sign| sign.as_str() == "-") {
            -east
        } else {
            east
        };
        written.time = Some(time);
        Some(written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_are_counted_rightly_on_both_sides_of_every_edge() {
        let first = midnight(NaiveDate::from_ymd_opt(1, 1, 1).unwrap());
        let end = midnight(NaiveDate::MAX) + DAY;
        for edge in [0, DAY, -DAY, first, end, 1 << 79, -1 << 79, INFINITE_NANOS] {
            for nanos in edge - 1..=edge + 1 {
                assert_eq!(days_in(nanos), nanos.div_euclid(DAY));
                let expected = (first..end).contains(&nanos).then(|| nanos - nanos.rem_euclid(DAY));
                assert_eq!(date_of(nanos).ok().map(midnight), expected);
            }
        }
    }
}
