//! Reads and writes `YYYY-MM-DD`. Reading has no branch that depends on the date, since the next date of a column
//! cannot be foreseen.

use chrono::{Datelike, NaiveDate};

use super::digit_pairs::{ZEROS, digit_pairs};

/// By month, from 1: its days in a common year, and the days of such a year before it.
const MONTH_DAYS: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const DAYS_BEFORE: [u32; 13] = [0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
/// From 0000-01-01 to 1970-01-01.
const EPOCH_DAYS: i32 = 719_528;

/// The century, the year within it, the month and the day, if the calendar has them.
#[inline(always)]
fn parts(year: [u8; 4], month: [u8; 2], day: [u8; 2]) -> Option<[u32; 4]> {
    let text = [year[0], year[1], year[2], year[3], month[0], month[1], day[0], day[1]];
    let pairs = digit_pairs(u64::from_le_bytes(text) ^ ZEROS)?;
    let pair = |number: u32| u32::from((pairs >> (16 * number)) as u8);
    let (century, year_of_century, month, day) = (pair(0), pair(1), pair(2), pair(3));
    let last_day = MONTH_DAYS.get(month as usize)? + u32::from(is_leap(century, year_of_century) & (month == 2));
    (day.wrapping_sub(1) < last_day).then_some([century, year_of_century, month, day])
}

#[inline(always)]
fn is_leap(century: u32, year_of_century: u32) -> bool {
    std::hint::select_unpredictable(year_of_century == 0, century, year_of_century).is_multiple_of(4)
}

/// Whether a text is a date and no more, in a year that nanoseconds can count throughout.
#[inline(always)]
pub fn is_ordinary(text: &[u8]) -> bool {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *text else {
        return false;
    };
    parts([y1, y2, y3, y4], [m1, m2], [d1, d2])
        .is_some_and(|[century, year, ..]| (1678..2262).contains(&(century * 100 + year)))
}

/// The days since 1970 began, in the proleptic Gregorian calendar.
#[inline(always)]
pub fn days(year: [u8; 4], month: [u8; 2], day: [u8; 2]) -> Option<i32> {
    let [century, year_of_century, month, day] = parts(year, month, day)?;
    let year = century * 100 + year_of_century;
    // Those of the years from 0 up to this one, with its own.
    let leap_days = year / 4 - century + century / 4 + 1;
    let is_before_leap_day = is_leap(century, year_of_century) & (month <= 2);
    let days = year * 365 + leap_days - u32::from(is_before_leap_day) + DAYS_BEFORE[month as usize] + day - 1;
    Some(days as i32 - EPOCH_DAYS)
}

pub fn have_four_digit_years(days: &[i32]) -> bool {
    /// From 1970-01-01 to 9999-12-31.
    const LAST_DAY: i32 = 2_932_896;
    days.iter().all(|day| (-EPOCH_DAYS..=LAST_DAY).contains(day))
}

fn digits<const COUNT: usize>(number: u32) -> [u8; COUNT] {
    std::array::from_fn(|place| b'0' + (number / 10_u32.pow((COUNT - 1 - place) as u32) % 10) as u8)
}

/// For a day whose year has four digits.
pub fn push(days: i32, out: &mut Vec<u8>) {
    let date = NaiveDate::from_epoch_days(days).expect("chrono has every year of four digits");
    let [y1, y2, y3, y4] = digits(date.year().unsigned_abs());
    let [m1, m2] = digits(date.month());
    let [d1, d2] = digits(date.day());
    out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_are_written_as_chrono_writes_them() {
        for day in (-EPOCH_DAYS - 2..3_000_000)
            .step_by(7)
            .chain([-EPOCH_DAYS, 2_932_896, 2_932_897])
        {
            let expected = NaiveDate::from_epoch_days(day).unwrap().to_string();
            assert_eq!(have_four_digit_years(&[day]), expected.len() == 10);
            if expected.len() == 10 {
                let mut written = Vec::new();
                push(day, &mut written);
                assert_eq!(written, expected.as_bytes());
            }
        }
    }

    #[test]
    fn an_ordinary_date_is_one_of_the_calendar_that_nanoseconds_can_count() {
        for date in ["1678-01-01", "2024-02-29", "2261-12-31"] {
            assert!(is_ordinary(date.as_bytes()), "{date}");
        }
        for other in [
            "1677-01-01",
            "2262-12-31",
            "2023-02-29",
            "2024-00-01",
            "2024/01/01",
            "2024-01-01 10:00",
        ] {
            assert!(!is_ordinary(other.as_bytes()), "{other}");
        }
    }

    #[test]
    fn every_year_agrees_with_chrono() {
        for year in 0..=9999 {
            for (month, day) in (0..=13).flat_map(|month| [0, 1, 28, 29, 30, 31, 32].map(|day| (month, day))) {
                let expected = NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days());
                assert_eq!(days(digits(year), digits(month), digits(day)), expected);
            }
        }
        assert_eq!(days(*b"20:4", *b"01", *b"01"), None);
        assert_eq!(days(*b"2024", *b"0:", *b"1/"), None);
    }
}
