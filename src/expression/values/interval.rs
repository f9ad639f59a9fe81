//! PostgreSQL's `interval`: months, days and time are kept apart, since each is added to a date in its own way.

use std::fmt;
use std::sync::LazyLock;

use chrono::Months;
use regex::Regex;

use super::calendar::{self, DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};
use super::{out_of_range, unreadable};
use crate::model::Result;

/// The length of a month, wherever one has to be given in days.
pub const MONTH_DAYS: i32 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub nanos: i128,
}

/// One of an interval's units, as a count of one of its three parts.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Months(i32),
    Days(i32),
    Nanos(i128),
}

fn unit(word: &str) -> Option<Unit> {
    Some(match word {
        "millennium" | "millennia" | "millenniums" => Unit::Months(12_000),
        "century" | "centuries" => Unit::Months(1_200),
        "decade" | "decades" => Unit::Months(120),
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Months(12),
        "mon" | "mons" | "month" | "months" => Unit::Months(1),
        "w" | "week" | "weeks" => Unit::Days(7),
        "d" | "day" | "days" => Unit::Days(1),
        "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Nanos(HOUR),
        "m" | "min" | "mins" | "minute" | "minutes" => Unit::Nanos(MINUTE),
        "s" | "sec" | "secs" | "second" | "seconds" => Unit::Nanos(SECOND),
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Unit::Nanos(MILLISECOND),
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Unit::Nanos(MICROSECOND),
        "ns" | "nanosecond" | "nanoseconds" => Unit::Nanos(1),
        _ => return None,
    })
}

/// `1.5 days` or `-02:30:00`, at the start of a text.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u)^ (?<sign>[+-]?) \s*
        (?: (?<hours>\d+) : (?<minutes>[0-5]?\d) (?: : (?<seconds>[0-5]?\d(?:\.\d+)?) )? (?:\s+|$)
          | (?<count>\d+\.?\d*|\.\d+) \s* (?: (?<unit>[a-z]+) \s* | $ ) )",
    )
    .expect("the pattern is valid")
});

/// ISO 8601's `P1Y2M3DT4H5M6S`. Each group has the name of its unit.
static ISO: LazyLock<Regex> = LazyLock::new(|| {
    let part = |unit: &str, letter: char| format!(r"(?:(?<{unit}>-?[0-9]+(?:\.[0-9]+)?){letter})?");
    let date = [("years", 'Y'), ("months", 'M'), ("weeks", 'W'), ("days", 'D')].map(|(u, l)| part(u, l));
    let time = [("hours", 'H'), ("minutes", 'M'), ("seconds", 'S')].map(|(u, l)| part(u, l));
    Regex::new(&format!("^P{}(?:T{})?$", date.concat(), time.concat())).expect("the pattern is valid")
});

impl Interval {
    /// The time between two moments, in days and a rest.
    pub fn elapsed(nanos: i128) -> Result<Self> {
        let days = (nanos / DAY).try_into().map_err(|_| out_of_range("interval"))?;
        Ok(Self {
            months: 0,
            days,
            nanos: nanos % DAY,
        })
    }

    fn checked(months: i128, days: i128, nanos: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), i64::try_from(nanos / MICROSECOND)) {
            (Ok(months), Ok(days), Ok(_)) => Ok(Self { months, days, nanos }),
            _ => Err(out_of_range("interval")),
        }
    }

    /// What intervals are compared by: a month equals 30 days, and a day 24 hours.
    pub fn total_nanos(self) -> i128 {
        (i128::from(self.months) * i128::from(MONTH_DAYS) + i128::from(self.days)) * DAY + self.nanos
    }

    pub fn plus(self, other: Self) -> Result<Self> {
        let sum = |own: i32, others: i32| i128::from(own) + i128::from(others);
        Self::checked(
            sum(self.months, other.months),
            sum(self.days, other.days),
            self.nanos + other.nanos,
        )
    }

    pub fn negated(self) -> Result<Self> {
        Self::checked(-i128::from(self.months), -i128::from(self.days), -self.nanos)
    }

    /// Multiplies or divides each part. Fractions pass down from months to days to time, rounded to
    /// microseconds at the steps at which PostgreSQL's `interval_mul` rounds them.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        const DAY_SECONDS: f64 = (DAY / SECOND) as f64;
        let six_decimals = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let months = scale(self.months.into());
        let days = scale(self.days.into());
        let days_of_months = six_decimals(months.fract() * f64::from(MONTH_DAYS));
        let seconds = six_decimals((days.fract() + days_of_months - days_of_months.trunc()) * DAY_SECONDS);
        let days_of_seconds = (seconds / DAY_SECONDS).trunc();
        let seconds = seconds - days_of_seconds * DAY_SECONDS;
        let micros = (scale((self.nanos / MICROSECOND) as f64) + seconds * 1e6).round_ties_even();
        let nanos = scale((self.nanos % MICROSECOND) as f64).round_ties_even();
        if micros.is_nan() {
            return Err(out_of_range("interval"));
        }
        let days = days.trunc() + days_of_seconds + days_of_months.trunc();
        let nanos = (micros as i128)
            .saturating_mul(MICROSECOND)
            .saturating_add(nanos as i128);
        Self::checked(months as i128, days as i128, nanos)
    }

    /// Months come first, and end on the last day of a shorter month.
    pub fn added_to(self, timestamp: i128) -> Result<i128> {
        if calendar::is_infinite(timestamp) {
            return Ok(timestamp);
        }
        let mut moved = timestamp;
        if self.months != 0 {
            let date = calendar::date_of(timestamp)?;
            let months = Months::new(self.months.unsigned_abs());
            let date = if self.months < 0 {
                date.checked_sub_months(months)
            } else {
                date.checked_add_months(months)
            };
            moved = calendar::midnight(date.ok_or_else(calendar::outside_calendar)?) + calendar::time_of_day(timestamp);
        }
        calendar::checked(moved + i128::from(self.days) * DAY + self.nanos)
    }

    /// `count` is digits with any point. A fraction of a year is rounded to months; any other passes down.
    fn of(count: &str, unit: Unit) -> Option<Self> {
        let (whole, fraction) = count.split_at(count.find('.').unwrap_or(count.len()));
        let whole: i128 = if whole.is_empty() {
            0
        } else {
            whole.parse::<i64>().ok()?.into()
        };
        let fraction: f64 = format!("0{fraction}").parse().ok()?;
        let nanos_of = |micros: f64| {
            // PostgreSQL's `AdjustFractMicroseconds` rounds a half down.
            (micros as i128 + i128::from(micros.fract() > 0.5)) * MICROSECOND
        };
        let with_days = |months: i128, days: i128, more_days: f64| {
            let nanos = nanos_of(more_days.fract() * (DAY / MICROSECOND) as f64);
            Self::checked(months, days + more_days as i128, nanos)
        };
        let interval = match unit {
            Unit::Months(1) => with_days(whole, 0, fraction * f64::from(MONTH_DAYS)),
            Unit::Months(months) => {
                let more = (fraction * f64::from(months)).round_ties_even() as i128;
                Self::checked(whole * i128::from(months) + more, 0, 0)
            }
            Unit::Days(days) => with_days(0, whole * i128::from(days), fraction * f64::from(days)),
            Unit::Nanos(nanos) => {
                Self::checked(0, 0, whole * nanos + nanos_of(fraction * (nanos / MICROSECOND) as f64))
            }
        };
        interval.ok()
    }

    pub fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim_ascii();
        let interval = if trimmed.starts_with('P') {
            Self::iso(trimmed)
        } else {
            Self::words(&trimmed.to_lowercase())
        };
        interval.ok_or_else(|| unreadable(text, "interval"))
    }

    fn iso(text: &str) -> Option<Self> {
        let parts = ISO.captures(text)?;
        let field = |name: &str| Some(format!("{} {name} ", parts.name(name)?.as_str()));
        Self::words(&ISO.capture_names().flatten().filter_map(field).collect::<String>())
    }

    fn words(text: &str) -> Option<Self> {
        let mut rest = text.strip_suffix(" ago").unwrap_or(text);
        let is_past = rest.len() < text.len();
        let mut sum = Self::default();
        let mut seen = Vec::new();
        while !rest.is_empty() || seen.is_empty() {
            let field = FIELD.captures(rest)?;
            rest = &rest[field[0].len()..];
            let part = |name| field.name(name).map(|part| part.as_str());
            let counts = match part("count") {
                Some(count) => vec![(count, unit(part("unit").unwrap_or("seconds"))?)],
                None => [("hours", HOUR), ("minutes", MINUTE), ("seconds", SECOND)]
                    .map(|(name, nanos)| (part(name).unwrap_or("0"), Unit::Nanos(nanos)))
                    .into(),
            };
            for (count, unit) in counts {
                if seen.contains(&unit) {
                    return None;
                }
                seen.push(unit);
                let amount = Self::of(count, unit)?;
                let is_negative = (&field["sign"] == "-") != is_past;
                sum = sum
                    .plus(if is_negative { amount.negated().ok()? } else { amount })
                    .ok()?;
            }
        }
        Some(sum)
    }
}

/// PostgreSQL's own style: `1 year 2 mons -3 days +04:05:06.5`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        let mut after_negative = false;
        for (count, unit) in [
            (self.months / 12, "year"),
            (self.months % 12, "mon"),
            (self.days, "day"),
        ] {
            if count != 0 {
                let plus = if after_negative && count > 0 { "+" } else { "" };
                words.push(format!("{plus}{count} {unit}{}", if count == 1 { "" } else { "s" }));
                after_negative = count < 0;
            }
        }
        if self.nanos != 0 || words.is_empty() {
            let sign = match self.nanos {
                ..0 => "-",
                _ if after_negative => "+",
                _ => "",
            };
            let time = self.nanos.abs();
            let clock = format!(
                "{:02}:{:02}:{:02}",
                time / HOUR,
                time % HOUR / MINUTE,
                time % MINUTE / SECOND
            );
            let fraction = format!(".{:09}", time % SECOND);
            words.push(format!(
                "{sign}{clock}{}",
                fraction.trim_end_matches('0').trim_end_matches('.')
            ));
        }
        f.write_str(&words.join(" "))
    }
}
