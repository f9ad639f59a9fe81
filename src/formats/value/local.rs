//! Local spellings of numbers, dates and booleans. Each function writes the plain form, which its caller
//! still has to check: `31.02.2024` becomes `2024-02-31`.

use std::io::Write;
use std::ops::Range;

use chrono::format::{Item, Parsed, parse_and_remainder};
use chrono::{Datelike, Month};

use super::plain::{small_number, split_digits};

/// The digits between two marks that group thousands.
pub const GROUP_DIGITS: usize = 3;
const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];
const MINUS: [char; 2] = ['-', '−'];
const CURRENCIES: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿¢¤";

/// Outside these years, and but for the 9999 that stands for "never", three numbers are more likely a code.
const LIKELY_YEARS: Range<u32> = 1000..3000;
const OPEN_END_YEAR: u32 = 9999;
/// By POSIX, `%y` from this on is in the 1900s.
const FIRST_YEAR_OF_1900S: i32 = 69;

/// How much a number may stray from the plain form, since the user named its type.
#[derive(Clone, Copy, PartialEq)]
pub enum Leniency {
    None,
    /// A plus, leading zeros, and any exponent.
    Zeros,
    /// Also a currency mark, a trailing sign and accountants' brackets.
    Money,
}

fn trim_currency(text: &str) -> &str {
    text.trim_matches(|c: char| CURRENCIES.contains(c) || c.is_whitespace())
}

/// Whether an amount is negative, and the amount without its sign.
fn split_sign(text: &str, leniency: Leniency) -> (bool, &str) {
    if leniency == Leniency::Money {
        let text = trim_currency(text);
        let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        return match bracketed.or(text.strip_prefix(MINUS)).or(text.strip_suffix(MINUS)) {
            Some(amount) => (true, trim_currency(amount)),
            None => (
                false,
                trim_currency(text.strip_prefix('+').or(text.strip_suffix('+')).unwrap_or(text)),
            ),
        };
    }
    match text.strip_prefix(MINUS) {
        Some(amount) => (true, amount),
        None if leniency == Leniency::Zeros => (false, text.strip_prefix('+').unwrap_or(text)),
        // `+4930123` is a telephone number.
        None => (false, text),
    }
}

/// The text before `separator`, and that after it if it is there.
fn split_optional<'a>(text: &'a str, separator: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(separator)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

/// A number whose decimal mark is `mark`, and whose thousands may be grouped.
pub fn number(text: &str, mark: char, leniency: Leniency, out: &mut Vec<u8>) -> Option<()> {
    let is_lenient = leniency != Leniency::None;
    let (is_negative, text) = split_sign(text, leniency);
    let (mantissa, exponent) = split_optional(text, &['e', 'E']);
    let (whole, fraction) = split_optional(mantissa, &[mark]);
    if is_negative {
        out.push(b'-');
    }
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        Some(gap) if GROUP_MARKS.contains(&gap) && !whole.starts_with('0') => ungroup(whole, gap, out)?,
        Some(_) => return None,
        None if is_lenient && !whole.is_empty() => {
            let first_kept = whole.find(|c| c != '0').unwrap_or(whole.len() - 1);
            out.extend_from_slice(&whole.as_bytes()[first_kept..]);
        }
        None => out.extend_from_slice(whole.as_bytes()),
    }
    match fraction {
        Some("") if is_lenient => {}
        Some(fraction) => write!(out, ".{fraction}").ok()?,
        None => {}
    }
    if let Some(exponent) = exponent {
        // Without a sign, `12E3` would be read as a code.
        let sign = if is_lenient && !exponent.starts_with(['+', '-']) {
            "+"
        } else {
            ""
        };
        write!(out, "e{sign}{exponent}").ok()?;
    }
    Some(())
}

/// Writes the digits of a whole number whose groups are set apart by `gap`.
fn ungroup(whole: &str, gap: char, out: &mut Vec<u8>) -> Option<()> {
    let last = whole.matches(gap).count();
    for (position, group) in whole.split(gap).enumerate() {
        let least = match position {
            0 => 1,
            // India groups in twos above the thousands: 12,34,567.
            _ if position < last && gap == ',' => 2,
            _ => GROUP_DIGITS,
        };
        if !(least..=GROUP_DIGITS).contains(&group.len()) || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        out.extend_from_slice(group.as_bytes());
    }
    Some(())
}

pub fn boolean(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let value = match text.to_ascii_lowercase().as_str() {
        "t" | "yes" | "y" | "1" => true,
        "f" | "no" | "n" | "0" => false,
        _ => return None,
    };
    write!(out, "{value}").ok()
}

#[derive(Clone, Copy, PartialEq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// What a date leaves open.
#[derive(Clone, Copy, Default)]
pub struct Ambiguity {
    /// It is another date with day and month swapped.
    pub order: bool,
    pub century: bool,
}

/// Splits off a run of digits or of letters.
fn split_word(text: &str) -> (&str, &str) {
    let is_letters = text.starts_with(|c: char| c.is_ascii_alphabetic());
    let ends_word = |c: char| {
        if is_letters {
            !c.is_ascii_alphabetic()
        } else {
            !c.is_ascii_digit()
        }
    };
    text.split_at(text.find(ends_word).unwrap_or(text.len()))
}

/// Splits off what stands between two parts of a date.
fn split_gap(text: &str) -> Option<(&str, &str)> {
    [". ", ", ", "/", ".", "-", " "]
        .iter()
        .find_map(|gap| Some((*gap, text.strip_prefix(gap)?)))
}

fn month_by_name(name: &str) -> Option<u32> {
    let month = if name.eq_ignore_ascii_case("sept") {
        Month::September
    } else {
        name.parse().ok()?
    };
    Some(month.number_from_month())
}

fn two_digits(part: &str) -> Option<u32> {
    if part.len() <= 2 {
        small_number(part.as_bytes())
    } else {
        None
    }
}

/// A date such as `31.01.2024`, `2024/1/31`, `21-JUN-2007` or `June 21, 2007`, perhaps with a time.
pub fn date(text: &str, order: DateOrder, out: &mut Vec<u8>) -> Option<Ambiguity> {
    let (first, rest) = split_word(text);
    let (first_gap, rest) = split_gap(rest)?;
    let (second, rest) = split_word(rest);
    let (second_gap, rest) = split_gap(rest)?;
    let (third, rest) = split_word(rest);

    let starts_with_year = first.len() == 4;
    // `2024.1.5` and `1.2.10` are versions.
    let is_version = first_gap == "." && third.len() != 4 && [first, second, third].iter().any(|part| part.len() < 2);
    let mut ambiguity = Ambiguity::default();
    let (year, month, day) = match (month_by_name(first), month_by_name(second)) {
        (Some(month), _) => (third, month, second),
        (_, Some(month)) if starts_with_year => (first, month, third),
        (_, Some(month)) => (third, month, first),
        // Three numbers are a date only with the same mark twice, and `12 34 56` is none.
        _ if first_gap != second_gap || matches!(first_gap, " " | ", ") || is_version => return None,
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
        2 => 2000 + small_number(year.as_bytes())?,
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

fn time_after_date(rest: &str, out: &mut Vec<u8>) -> Option<()> {
    if rest.is_empty() {
        return Some(());
    }
    out.push(b'T');
    time(
        rest.strip_prefix(", ").or(rest.strip_prefix([' ', 'T']))?.trim_start(),
        out,
    )
}

/// A time such as `9:30`, `9:30:05 PM` or `09:30:05 UTC`.
pub fn time(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (hour, rest) = text.split_at(split_digits(text.as_bytes()).0.len());
    let (minutes_on, suffix) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let suffix = suffix.trim_start().to_ascii_uppercase();
    let (hour, zone) = match (two_digits(hour)?, suffix.as_str()) {
        (hour @ 1..=12, "AM") => (hour % 12, ""),
        (hour @ 1..=12, "PM") => (hour % 12 + 12, ""),
        (hour, "UTC" | "GMT") => (hour, "Z"),
        (hour, offset) => (hour, offset),
    };
    let seconds = if minutes_on.len() == ":30".len() { ":00" } else { "" };
    write!(out, "{hour:02}{minutes_on}{seconds}{zone}").ok()
}

/// A date or time in the user's pattern. A time may follow a date that the pattern ends with.
pub fn patterned(text: &str, pattern: &[Item], out: &mut Vec<u8>) -> Option<()> {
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
