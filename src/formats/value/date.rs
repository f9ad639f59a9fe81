//! Reads `YYYY-MM-DD` without a branch that depends on the date, since the next date of a column cannot be foreseen.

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

#[cfg(test)]
mod tests {
    use chrono::NaiveDate;

    use super::*;

    fn digits<const COUNT: usize>(number: u32) -> [u8; COUNT] {
        std::array::from_fn(|place| b'0' + (number / 10_u32.pow((COUNT - 1 - place) as u32) % 10) as u8)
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
