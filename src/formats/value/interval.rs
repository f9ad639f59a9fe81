//! The plain spellings of an interval: PostgreSQL's `1 year -3 days +04:05:06.7`, and Arrow's `14 mons 3 hours` and
//! `-PT1.5S`. No digit is rounded.

use std::fmt;

use arrow::datatypes::IntervalMonthDayNano;

use super::plain::{Moment, Number};

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parts {
    pub months: i32,
    pub days: i32,
    pub nanos: i128,
}

fn seconds(count: &str) -> Option<i128> {
    Number::read(count.as_bytes())?.scaled(9)
}

/// `37:30` or `+04:05:06.7`.
fn clock(text: &str) -> Option<i128> {
    let (hours, rest) = text.strip_prefix('-').unwrap_or(text).split_once(':')?;
    let within_hour = Moment::read(format!("00:{rest}").as_bytes())?.nanos?;
    let nanos = i128::from(hours.parse::<u32>().ok()?) * HOUR + i128::from(within_hour);
    Some(if text.starts_with('-') { -nanos } else { nanos })
}

impl Parts {
    fn of_nanos(nanos: i128) -> Self {
        Self {
            nanos,
            ..Self::default()
        }
    }

    fn of_count(count: &str, unit: &str) -> Option<Self> {
        let (months, days, nanos) = match unit.strip_suffix('s').unwrap_or(unit) {
            "year" => (12, 0, 0),
            "mon" | "month" => (1, 0, 0),
            "week" => (0, 7, 0),
            "day" => (0, 1, 0),
            "hour" => (0, 0, HOUR),
            "min" | "minute" => (0, 0, MINUTE),
            "sec" | "second" => return seconds(count).map(Self::of_nanos),
            _ => return None,
        };
        let count: i32 = count.parse().ok()?;
        Some(Self {
            months: count.checked_mul(months)?,
            days: count.checked_mul(days)?,
            nanos: i128::from(count) * nanos,
        })
    }

    pub fn read(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?.trim_ascii();
        match text.strip_suffix('S').and_then(|rest| rest.split_once("PT")) {
            Some(("", count)) => return seconds(count).map(Self::of_nanos),
            Some(("-", count)) => return seconds(count).map(|nanos| Self::of_nanos(-nanos)),
            _ if text == "P0D" => return Some(Self::default()),
            _ if text.is_empty() => return None,
            _ => {}
        }
        let mut sum = Self::default();
        let mut words = text.split_ascii_whitespace();
        while let Some(word) = words.next() {
            let term = if word.contains(':') {
                Self::of_nanos(clock(word)?)
            } else {
                Self::of_count(word, words.next()?)?
            };
            sum = Self {
                months: sum.months.checked_add(term.months)?,
                days: sum.days.checked_add(term.days)?,
                nanos: sum.nanos.checked_add(term.nanos)?,
            };
        }
        Some(sum)
    }

    /// Nothing where its time is longer than 292 years.
    pub fn to_arrow(self) -> Option<IntervalMonthDayNano> {
        Some(IntervalMonthDayNano::new(
            self.months,
            self.days,
            self.nanos.try_into().ok()?,
        ))
    }
}

/// With a unit for each number, since PostgreSQL reads `10:30` by the fields of its column.
impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { months, days, nanos } = *self;
        let sign = if nanos < 0 { "-" } else { "" };
        let (whole, fraction) = ((nanos / SECOND).abs(), (nanos % SECOND).abs());
        write!(f, "{months} mons {days} days {sign}{whole}.{fraction:09} secs")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_parts_and_a_bare_number_none() {
        let cases = [
            ("1 year 2 mons -3 days +04:05:06.7", Some((14, -3, 14_706_700_000_000))),
            ("-1 mons +2 days", Some((-1, 2, 0))),
            ("-00:00:01.5", Some((0, 0, -1_500_000_000))),
            ("37:30", Some((0, 0, 37 * HOUR + 30 * MINUTE))),
            (
                "-1 hours -2 mins -0.000000003 secs",
                Some((0, 0, -HOUR - 2 * MINUTE - 3)),
            ),
            ("-PT1.5S", Some((0, 0, -1_500_000_000))),
            ("P0D", Some((0, 0, 0))),
            ("5", None),
            ("1.5 days", None),
            ("2147483647 years", None),
            ("", None),
        ];
        for (text, expected) in cases {
            let expected = expected.map(|(months, days, nanos)| Parts { months, days, nanos });
            assert_eq!(Parts::read(text.as_bytes()), expected, "{text}");
            assert_eq!(
                expected.and_then(|parts| Parts::read(parts.to_string().as_bytes())),
                expected
            );
        }
    }
}
