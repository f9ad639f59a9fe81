//! Local spellings of numbers, dates and booleans. Each function writes the plain form, which its caller
//! still has to check: `31.02.2024` becomes `2024-02-31`.

use std::io::Write;

use chrono::format::{Item, Parsed, parse_and_remainder};
use chrono::{Datelike, Month};

use super::plain::{digits, small};

/// How much a number may stray from the plain form, since the user named its type.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Leeway {
    None,
    /// A plus, leading zeros, and any exponent.
    Zeros,
    /// Also a currency mark, a trailing sign and accountants' brackets.
    Money,
}

const MINUS: [char; 2] = ['-', '−'];
const CURRENCIES: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿¢¤";

/// The sign of an amount, and its digits.
fn unsign(text: &str, leeway: Leeway) -> (bool, &str) {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| CURRENCIES.contains(c) || c.is_whitespace())
    }
    if leeway == Leeway::Money {
        let text = bare(text);
        let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        return match bracketed.or(text.strip_prefix(MINUS)).or(text.strip_suffix(MINUS)) {
            Some(amount) => (true, bare(amount)),
            None => (false, bare(text.strip_prefix('+').or(text.strip_suffix('+')).unwrap_or(text))),
        };
    }
    match text.strip_prefix(MINUS) {
        Some(amount) => (true, amount),
        None => (false, text.strip_prefix('+').filter(|_| leeway > Leeway::None).unwrap_or(text)),
    }
}

/// A number whose decimal mark is `mark`, and whose thousands may be grouped.
pub fn number(text: &str, mark: char, leeway: Leeway, out: &mut Vec<u8>) -> Option<()> {
    let (negative, text) = unsign(text, leeway);
    let (text, power) = text.split_once(['e', 'E']).map_or((text, None), |(text, power)| (text, Some(power)));
    let (whole, fraction) = text.split_once(mark).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    if negative {
        out.push(b'-');
    }
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        Some(gap @ ('.' | ',' | ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’')) if !whole.starts_with('0') => {
            let last = whole.matches(gap).count();
            for (n, group) in whole.split(gap).enumerate() {
                // India groups in twos above the thousands.
                let least = if n == 0 { 1 } else { 3 - usize::from(n < last && gap == ',') };
                small(group.as_bytes()).filter(|_| (least..=3).contains(&group.len()))?;
                out.extend_from_slice(group.as_bytes());
            }
        }
        Some(_) => return None,
        None if leeway == Leeway::None || whole.is_empty() => out.extend_from_slice(whole.as_bytes()),
        None => out.extend_from_slice(&whole.as_bytes()[whole.find(|c| c != '0').unwrap_or(whole.len() - 1)..]),
    }
    if let Some(fraction) = fraction.filter(|fraction| !fraction.is_empty() || leeway == Leeway::None) {
        write!(out, ".{fraction}").ok()?;
    }
    if let Some(power) = power {
        let plus = leeway > Leeway::None && !power.starts_with(['+', '-']);
        write!(out, "e{}{power}", if plus { "+" } else { "" }).ok()?;
    }
    Some(())
}

pub fn boolean(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let among = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let value = among(["t", "yes", "y", "1"]).then_some(true).or(among(["f", "no", "n", "0"]).then_some(false))?;
    write!(out, "{value}").ok()
}

/// What a date leaves open.
#[derive(Clone, Copy, Default)]
pub struct Doubts {
    /// It is another date with day and month swapped.
    pub order: bool,
    pub century: bool,
}

/// Splits off a run of digits or of letters.
fn word(text: &str) -> (&str, &str) {
    let letters = text.starts_with(|c: char| c.is_ascii_alphabetic());
    text.split_at(
        text.find(|c: char| if letters { !c.is_ascii_alphabetic() } else { !c.is_ascii_digit() }).unwrap_or(text.len()),
    )
}

/// Splits off what stands between two parts of a date.
fn gap(text: &str) -> Option<(&str, &str)> {
    [". ", ", ", "/", ".", "-", " "].iter().find_map(|gap| Some((*gap, text.strip_prefix(gap)?)))
}

/// A date such as `31.01.2024`, `2024/1/31`, `21-JUN-2007` or `June 21, 2007`, perhaps with a time.
pub fn date(text: &str, day_first: bool, out: &mut Vec<u8>) -> Option<Doubts> {
    let (a, rest) = word(text);
    let (first_gap, rest) = gap(rest)?;
    let (b, rest) = word(rest);
    let (second_gap, rest) = gap(rest)?;
    let (c, rest) = word(rest);
    let named = |name: &str| {
        if name.eq_ignore_ascii_case("sept") {
            Some(9)
        } else {
            name.parse().ok().map(|m: Month| m.number_from_month())
        }
    };
    let two = |part: &str| small(part.as_bytes()).filter(|_| part.len() <= 2);
    let mut doubts = Doubts::default();
    let (year, month, day) = match (named(a), named(b)) {
        (Some(month), _) => (c, month, two(b)?),
        (_, Some(month)) if a.len() == 4 => (a, month, two(c)?),
        (_, Some(month)) => (c, month, two(a)?),
        _ if first_gap != second_gap || matches!(first_gap, " " | ", ") => return None,
        // `2024.1.5` and `1.2.10` are versions.
        _ if first_gap == "." && c.len() != 4 && (b.len() < 2 || a.len() < 2 || c.len() < 2) => return None,
        _ if a.len() == 4 => (a, two(b)?, two(c)?),
        _ => {
            doubts.order = two(a)? != two(b)?;
            if day_first { (c, two(b)?, two(a)?) } else { (c, two(a)?, two(b)?) }
        }
    };
    doubts.century = year.len() == 2;
    let year = small(year.as_bytes())
        .map(|n| if doubts.century { n + 2000 } else { n })
        .filter(|_| matches!(year.len(), 2 | 4))?;
    write!(out, "{:04}-{month:02}-{day:02}", Some(year).filter(|year| (1000..3000).contains(year) || *year == 9999)?)
        .ok()?;
    time_after_date(rest, out).map(|()| doubts)
}

fn time_after_date(rest: &str, out: &mut Vec<u8>) -> Option<()> {
    if rest.is_empty() {
        return Some(());
    }
    out.push(b'T');
    time(rest.strip_prefix(", ").or(rest.strip_prefix([' ', 'T']))?.trim_start(), out)
}

/// A time such as `9:30`, `9:30:05 PM` or `09:30:05 UTC`.
pub fn time(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (hour, rest) = digits(text.as_bytes());
    let (clock, suffix) = rest.split_at(rest.iter().position(|b| !b"0123456789:.".contains(b)).unwrap_or(rest.len()));
    let suffix = std::str::from_utf8(suffix).ok()?.trim_start().to_ascii_uppercase();
    let (hour, zone) = match (small(hour).filter(|_| hour.len() <= 2)?, suffix.as_str()) {
        (hour @ 1..=12, "AM") => (hour % 12, ""),
        (hour @ 1..=12, "PM") => (hour % 12 + 12, ""),
        (hour, "UTC" | "GMT") => (hour, "Z"),
        other => other,
    };
    write!(out, "{hour:02}{}{}{zone}", std::str::from_utf8(clock).ok()?, if clock.len() == 3 { ":00" } else { "" }).ok()
}

/// A date or time in the user's pattern. A time may follow a date that the pattern ends with.
pub fn patterned(text: &str, pattern: &[Item], out: &mut Vec<u8>) -> Option<()> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, pattern.iter()).ok()?;
    if let (None, None, Some(year)) = (parsed.year(), parsed.year_div_100(), parsed.year_mod_100()) {
        // chrono turns the century a year later than POSIX does.
        parsed.set_year_div_100(if year >= 69 { 19 } else { 20 }).ok()?;
    }
    if parsed.timestamp().is_some() && rest.is_empty() {
        return write!(out, "{:?}Z", parsed.to_naive_datetime_with_offset(0).ok()?).ok();
    }
    let dated = parsed.year().or(parsed.year_mod_100()).is_some() || parsed.month().or(parsed.day()).is_some();
    if dated {
        // chrono takes `24` for `%Y`, as the year 24.
        write!(out, "{}", parsed.to_naive_date().ok().filter(|date| date.year() >= 1000 || text.contains("000"))?)
            .ok()?;
    }
    if parsed.hour_mod_12().is_none() {
        return time_after_date(rest, out).filter(|()| dated);
    }
    write!(out, "{}{}", if dated { "T" } else { "" }, parsed.to_naive_time().ok()?).ok()?;
    if let Ok(offset) = parsed.to_fixed_offset() {
        write!(out, "{offset}").ok()?;
    }
    rest.is_empty().then_some(())
}
