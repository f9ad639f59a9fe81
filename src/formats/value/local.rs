//! Local spellings of dates, times and booleans. Each function writes the plain form, which its caller
//! still has to check: `31.02.2024` becomes `2024-02-31`.

use std::io::Write;
use std::ops::Range;

use chrono::format::{Item, Parsed, parse_and_remainder};
use chrono::{Datelike, Month};

use super::months;
use super::plain::{Moment, small_number, split_digits};
use crate::model::reading::DateOrder;

/// Outside these years, and but for the 9999 that stands for "never", three numbers are more likely a code.
const LIKELY_YEARS: Range<u32> = 1000..3000;
const OPEN_END_YEAR: u32 = 9999;
/// By POSIX, `%y` from this on is in the 1900s.
const FIRST_YEAR_OF_1900S: i32 = 69;

pub fn boolean(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let value = match text.to_ascii_lowercase().as_str() {
        "t" | "yes" | "y" | "1" => true,
        "f" | "no" | "n" | "0" => false,
        _ => return None,
    };
    write!(out, "{value}").ok()
}

/// What a date leaves open.
#[derive(Clone, Copy, Default)]
pub struct Ambiguity {
    /// It is another date with day and month swapped.
    pub order: bool,
    pub century: bool,
    /// `12/2026` is a month, or the number of an invoice.
    pub may_be_code: bool,
}

/// Splits off a run of digits or of letters.
fn split_word(text: &str) -> (&str, &str) {
    let is_letters = text.starts_with(char::is_alphabetic);
    let ends_word = |c: char| {
        if is_letters {
            !c.is_alphabetic()
        } else {
            !c.is_ascii_digit()
        }
    };
    let (word, rest) = text.split_at(text.find(ends_word).unwrap_or(text.len()));
    let mut after_endings = ["st", "nd", "rd", "th", "er", "º", "°"]
        .iter()
        .filter_map(|ending| rest.strip_prefix(ending));
    let after_ordinal = after_endings.find(|after| word.len() <= 2 && after.starts_with([' ', ',']));
    (word, after_ordinal.unwrap_or(rest))
}

/// Splits off what stands between two parts of a date.
fn split_gap(text: &str) -> Option<(&str, &str)> {
    [
        ". de ", " de ", " of ", ". ", ", ", ".-", "/", ".", "-", " ", "\u{a0}", "年", "月",
    ]
    .iter()
    .find_map(|gap| Some((*gap, text.strip_prefix(gap)?)))
}

/// The two or three parts of a date, what stands between them, and the rest. SAS writes `21JUN2007`.
fn split_date(text: &str) -> Option<([&str; 3], [&str; 2], &str)> {
    let (first, rest) = split_word(text);
    let (first_gap, rest) = split_gap(rest).unwrap_or(("", rest));
    let (second, rest) = split_word(rest);
    let (second_gap, rest) = match split_gap(rest) {
        None if first_gap.is_empty() || rest.is_empty() => ("", rest),
        gap => gap?,
    };
    let (third, rest) = split_word(rest);
    Some(([first, second, third], [first_gap, second_gap], rest))
}

/// `mar. 3` is March, and `mar. 3 mars` a Tuesday.
fn without_weekday(text: &str) -> &str {
    let (word, rest) = split_word(text);
    let date = split_gap(rest)
        .map(|(_, date)| date)
        .filter(|_| months::is_weekday(word));
    let has_month = |date: &&str| {
        months::by_name(word).is_none()
            || months::by_name(split_date(date).map_or("", |(parts, ..)| parts[1])).is_some()
    };
    date.filter(has_month).unwrap_or(text)
}

fn two_digits(part: &str) -> Option<u32> {
    if part.len() <= 2 {
        small_number(part.as_bytes())
    } else {
        None
    }
}

/// A date such as `31.01.2024`, `2024/1/31`, `21-JUN-2007` or `3 févr. 2026`, perhaps with a time. `Sep 2026` is its
/// first day.
pub fn date(text: &str, order: DateOrder, out: &mut Vec<u8>) -> Option<Ambiguity> {
    if !text.ends_with(|c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '日'))
        || !text.contains(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let ([first, second, third], [first_gap, second_gap], rest) = split_date(without_weekday(text))?;
    let starts_with_year = first.len() == 4;
    // `2024.1.5` and `1.2.10` are versions.
    let is_version = first_gap == "." && third.len() != 4 && [first, second, third].iter().any(|part| part.len() < 2);
    let mut ambiguity = Ambiguity::default();
    let (year, month, day) = match (months::by_name(first), months::by_name(second)) {
        // `SET-2040` and `MAR12` are codes, and `May 12` has no year.
        (Some(month), _) if third.is_empty() && second_gap.is_empty() => {
            let is_shouted = first_gap == "-" && !first.contains(char::is_lowercase) && first.parse::<Month>().is_err();
            let has_year =
                second.len() == 4 && (second.starts_with("19") || second.starts_with("20")) || first_gap == "-";
            (has_year && !first_gap.is_empty() && !is_shouted).then_some((second, month, "1"))?
        }
        (_, Some(month)) if starts_with_year && third.is_empty() && !first_gap.is_empty() => (first, month, "1"),
        _ if first_gap == "/" && second_gap.is_empty() && second.len() == 4 && rest.is_empty() => {
            ambiguity.may_be_code = true;
            (second, two_digits(first)?, "1")
        }
        _ if [first_gap, second_gap] == ["年", "月"] => (first, two_digits(second)?, third),
        _ if first_gap.is_empty() && (third.len() != 4 || second.parse::<Month>().is_err()) => return None,
        (Some(month), _) => (third, month, second),
        (_, Some(month)) if starts_with_year => (first, month, third),
        (_, Some(month)) => (third, month, first),
        // Three numbers are a date only with the same mark twice, and `12 34 56` is none.
        _ if first_gap != second_gap || !matches!(first_gap, "/" | "." | "-" | ". ") || is_version => return None,
        _ if starts_with_year => (first, two_digits(second)?, third),
        _ => {
            ambiguity.order = two_digits(first)? != two_digits(second)?;
            match order {
                DateOrder::DayFirst => (third, two_digits(second)?, first),
                DateOrder::MonthFirst => (third, two_digits(first)?, second),
            }
        }
    };
    ambiguity.century = year.len() == 2;
    let year = match year.len() {
        2 => match small_number(year.as_bytes())? {
            late if late >= FIRST_YEAR_OF_1900S as u32 => 1900 + late,
            early => 2000 + early,
        },
        4 => small_number(year.as_bytes())?,
        _ => return None,
    };
    if !LIKELY_YEARS.contains(&year) && year != OPEN_END_YEAR {
        return None;
    }
    write!(out, "{year:04}-{month:02}-{:02}", two_digits(day)?).ok()?;
    time_after_date(rest, out)?;
    Some(ambiguity)
}

/// The `date_format` that reads a cell as [`date`] does.
pub fn pattern_of(text: &str, order: DateOrder) -> Option<String> {
    let ([first, second, third], [first_gap, second_gap], _) = split_date(text)?;
    let year = |part: &str| if part.len() == 2 { "%y" } else { "%Y" };
    let [first, second, third] = match (months::by_name(first), months::by_name(second), order) {
        (Some(_), ..) if third.is_empty() => ["%B", year(second), ""],
        (Some(_), ..) => ["%B", "%d", year(third)],
        (_, Some(_), _) => ["%d", "%B", year(third)],
        (.., DateOrder::DayFirst) => ["%d", "%m", year(third)],
        (.., DateOrder::MonthFirst) => ["%m", "%d", year(third)],
    };
    Some([first, first_gap, second, second_gap, third].concat())
}

fn time_after_date(rest: &str, out: &mut Vec<u8>) -> Option<()> {
    if matches!(rest, "" | "." | "日") {
        return Some(());
    }
    out.push(b'T');
    time(
        rest.strip_prefix(", ")
            .or(rest.strip_prefix([' ', 'T', ':']))?
            .trim_start(),
        out,
    )
}

/// A time such as `9:30`, `9:30:05 PM` or `09:30:05 UTC`.
pub fn time(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (hour, rest) = text.split_at(split_digits(text.as_bytes()).0.len());
    let (minutes_on, suffix) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let suffix = suffix.trim_start().to_ascii_uppercase();
    let suffix = if matches!(&*suffix, "A.M." | "P.M.") {
        suffix.replace('.', "")
    } else {
        suffix
    };
    // `3 PM` has no minutes.
    let minutes_on = if minutes_on.is_empty() && matches!(&*suffix, "AM" | "PM") {
        ":00"
    } else {
        minutes_on
    };
    let (hour, zone) = match (two_digits(hour)?, suffix.as_str()) {
        (hour @ 1..=12, "AM") => (hour % 12, ""),
        (hour @ 1..=12, "PM") => (hour % 12 + 12, ""),
        (hour, "UTC" | "GMT") => (hour, "Z"),
        (hour, offset) => (hour, offset),
    };
    let seconds = if minutes_on.len() == ":30".len() { ":00" } else { "" };
    write!(out, "{hour:02}{minutes_on}{seconds}{zone}").ok()
}

/// The microseconds in `37:30` or `-0:45:10`.
pub fn hours(text: &str) -> Option<i64> {
    const HOUR_MICROS: i64 = 3_600_000_000;
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (hours, rest) = split_digits(unsigned.as_bytes());
    let within_hour = Moment::read(&[b"00", rest].concat()).filter(|time| time.days.is_none() && time.fraction <= 6)?;
    // `2024:15` is a year and a number.
    let hours = small_number(hours).filter(|_| hours.len() < 4)?;
    let micros = i64::from(hours) * HOUR_MICROS + within_hour.nanos? / 1000;
    Some(if unsigned.len() < text.len() { -micros } else { micros })
}

/// The same text with its month's name in English, which is all that a pattern reads.
fn in_english(text: &str) -> Option<String> {
    let (word, _) = split_word(&text[text.find(char::is_alphabetic)?..]);
    let month = Month::try_from(months::by_name(word)? as u8).ok()?;
    Some(text.replacen(word, month.name(), 1))
}

/// A date or time in the user's pattern. A time may follow a date that the pattern ends with.
pub fn patterned(text: &str, pattern: &[Item], out: &mut Vec<u8>) -> Option<()> {
    as_written(text, pattern, out).or_else(|| {
        out.clear();
        as_written(&in_english(text)?, pattern, out)
    })
}

fn as_written(text: &str, pattern: &[Item], out: &mut Vec<u8>) -> Option<()> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, pattern.iter()).ok()?;
    if let (None, None, Some(year)) = (parsed.year(), parsed.year_div_100(), parsed.year_mod_100()) {
        // chrono turns the century a year later than POSIX does.
        parsed
            .set_year_div_100(if year >= FIRST_YEAR_OF_1900S { 19 } else { 20 })
            .ok()?;
    }
    if parsed.timestamp().is_some() && rest.is_empty() {
        return write!(out, "{:?}Z", parsed.to_naive_datetime_with_offset(0).ok()?).ok();
    }
    let has_date = parsed.year().or(parsed.year_mod_100()).is_some() || parsed.month().or(parsed.day()).is_some();
    let has_time = parsed.hour_mod_12().is_some();
    if has_date {
        if parsed.month().is_some() && parsed.day().is_none() {
            parsed.set_day(1).ok()?;
        }
        let date = parsed.to_naive_date().ok()?;
        // chrono takes `24` for `%Y`, as the year 24. `0001` is meant as it stands.
        if date.year() < LIKELY_YEARS.start as i32 && !text.contains("000") {
            return None;
        }
        write!(out, "{date}").ok()?;
        if !has_time {
            return time_after_date(rest, out);
        }
        out.push(b'T');
    }
    write!(out, "{}", parsed.to_naive_time().ok()?).ok()?;
    if let Ok(offset) = parsed.to_fixed_offset() {
        write!(out, "{offset}").ok()?;
    }
    rest.is_empty().then_some(())
}
