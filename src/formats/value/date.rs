//! Reads and writes `YYYY-MM-DD`. Reading has no branch that depends on the date, since the next date of a column
//! cannot be foreseen.

use chrono::{Datelike, NaiveDate};

/// By month, from 1: its days in a common year, and the days of such a year before it.
const MONTH_DAYS: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const DAYS_BEFORE: [u32; 13] = [0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
/// From 0000-01-01 to 1970-01-01.
const EPOCH_DAYS: i32 = 719_528;

/// The days since 1970 began, in the proleptic Gregorian calendar.
#[inline(always)]
pub fn days(year: [u8; 4], month: [u8; 2], day: [u8; 2]) -> Option<i32> {
    let digits = [year[0], year[1], year[2], year[3], month[0], month[1], day[0], day[1]];
    let digits = digits.map(|digit| u32::from(digit.wrapping_sub(b'0')));
    let pair = |first: usize| digits[first] * 10 + digits[first + 1];
    let (century, year_of_century, month, day) = (pair(0), pair(2), pair(4) as usize, pair(6));
    let is_leap = std::hint::select_unpredictable(year_of_century == 0, century, year_of_century) % 4 == 0;
    let last_day = MONTH_DAYS.get(month)? + u32::from(is_leap & (month == 2));
    let are_digits = digits.iter().fold(true, |all, digit| all & (*digit < 10));
    if !(are_digits & (day >= 1) & (day <= last_day)) {
        return None;
    }
    let year = century * 100 + year_of_century;
    let earlier_leap_days = year.div_ceil(4) - year.div_ceil(100) + year.div_ceil(400);
    let day_of_year = DAYS_BEFORE[month] + u32::from(is_leap & (month > 2)) + day - 1;
    Some((year * 365 + earlier_leap_days + day_of_year) as i32 - EPOCH_DAYS)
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
