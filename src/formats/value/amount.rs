//! Local spellings of numbers: their marks, signs and units. The plain form that is written still has to be checked.

use std::io::Write;

use super::units;

/// The digits between two marks that group thousands.
pub const GROUP_DIGITS: usize = 3;
const GROUP_MARKS: [char; 8] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MINUS: [char; 3] = ['-', '−', '–'];
/// After a plus, more digits than this before or after the mark make a telephone number, such as `+49.30123456`.
const SIGNED_DIGITS: usize = 6;

/// What stood around the digits of a number.
#[derive(Clone, Copy, Default)]
pub struct Marks<'a> {
    /// `+`, `(` or a `-` at the end. A code can have one too.
    pub unusual_sign: Option<char>,
    pub unit: Option<&'a str>,
    /// What groups its thousands.
    pub group_mark: Option<char>,
}

#[derive(Default)]
struct Surroundings<'a> {
    marks: Marks<'a>,
    has_sign: bool,
    is_negative: bool,
}

impl<'a> Surroundings<'a> {
    fn sign(&mut self, sign: char, is_unusual: bool) -> Option<()> {
        self.is_negative = sign != '+';
        self.marks.unusual_sign = is_unusual.then_some(sign);
        (!std::mem::replace(&mut self.has_sign, true)).then_some(())
    }

    fn unit(&mut self, unit: &'a str) -> Option<()> {
        match self.marks.unit.replace(unit) {
            // `$5.00 DR`
            Some(currency) => (units::is_currency(currency) && units::is_ledger_side(unit)).then_some(()),
            None => Some(()),
        }
    }

    /// Takes the signs, brackets and units off a number, in any order, and returns the rest.
    fn strip(&mut self, text: &'a str) -> Option<&'a str> {
        let start = text.find(|c: char| c.is_ascii_digit())?;
        let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
        let has_bare_fraction = text[..start].ends_with(['.', ',']) && !units::is_currency(&text[..start]);
        let start = start - usize::from(has_bare_fraction);
        let (mut before, mut after) = (&text[..start], &text[end..]);
        if before.is_empty() && after.is_empty() {
            return Some(text);
        }
        let is_sign = |c: char| c == '+' || c == '(' || MINUS.contains(&c);
        let mut is_in_brackets = false;
        while let Some(first) = before.trim_start().chars().next() {
            before = before.trim_start();
            let length = before.find(is_sign).unwrap_or(before.len());
            if length == 0 {
                self.sign(first, !MINUS.contains(&first))?;
                is_in_brackets = first == '(';
                before = &before[first.len_utf8()..];
            } else {
                let unit = before[..length].trim_end();
                // `EUR-12` is a code.
                let is_joined_by_dash =
                    before[length..].starts_with('-') && before[..length].ends_with(char::is_alphabetic);
                self.unit(Some(unit).filter(|unit| units::is_currency(unit) && !is_joined_by_dash)?)?;
                before = &before[length..];
            }
        }
        // `12,-` has no cents.
        after = after.strip_prefix(",-").or(after.strip_prefix(".-")).unwrap_or(after);
        let ends_unit = |c: char| c == ')' || c == '+' || MINUS.contains(&c);
        while let Some(first) = after.trim_start().chars().next() {
            let is_after_space = after.starts_with(char::is_whitespace);
            after = after.trim_start();
            let length = after.find(ends_unit).unwrap_or(after.len());
            if length > 0 {
                let unit = after[..length].trim_end();
                self.unit(Some(unit).filter(|unit| units::may_follow(unit, is_after_space))?)?;
            } else if first == ')' {
                std::mem::take(&mut is_in_brackets).then_some(())?;
            } else if first == '+' && !text[start..end].contains(['.', ',']) {
                // `65+` is a range.
                return None;
            } else {
                self.sign(first, true)?;
            }
            after = &after[length.max(first.len_utf8())..];
        }
        (!is_in_brackets).then_some(&text[start..end])
    }
}

/// The text before `separator`, and that after it if it is there.
fn split_optional<'a>(text: &'a str, separator: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(separator)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

/// A number whose decimal mark is `mark`. Where the user has said that it is one, it `is_declared`, and may also have
/// leading zeros and any exponent. A percentage is written as its fraction, and a debit as negative.
pub fn number<'a>(text: &'a str, mark: char, is_declared: bool, out: &mut Vec<u8>) -> Option<Marks<'a>> {
    let mut around = Surroundings::default();
    let text = around.strip(text.strip_suffix(mark).filter(|_| is_declared).unwrap_or(text))?;
    let mut marks = around.marks;
    let (mantissa, exponent) = split_optional(text, &['e', 'E']);
    let (whole, fraction) = split_optional(mantissa, &[mark]);
    if around.is_negative != marks.unit.is_some_and(units::is_debit) {
        out.push(b'-');
    }
    let start = out.len();
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        Some(gap) if GROUP_MARKS.contains(&gap) && !whole.starts_with('0') => {
            marks.group_mark = Some(gap);
            ungroup(whole, gap, out)?;
        }
        Some(_) => return None,
        None if is_declared && !whole.is_empty() => {
            let first_kept = whole.find(|c| c != '0').unwrap_or(whole.len() - 1);
            out.extend_from_slice(&whole.as_bytes()[first_kept..]);
        }
        None => out.extend_from_slice(whole.as_bytes()),
    }
    let is_long = match fraction {
        Some(fraction) => fraction.len() > SIGNED_DIGITS && whole.len() > 1,
        None => whole.len() > SIGNED_DIGITS && !matches!(marks.group_mark, Some('.' | ',')),
    };
    if marks.unusual_sign == Some('+') && marks.unit.is_none() && is_long && !is_declared {
        return None;
    }
    if marks.unit == Some("%") {
        if out[start..].starts_with(b"0") && out.len() > start + 1 {
            return None;
        }
        hundredth(start, out);
        out.extend_from_slice(fraction.unwrap_or_default().as_bytes());
    } else if let Some(fraction) = fraction {
        write!(out, ".{fraction}").ok()?;
    }
    if let Some(exponent) = exponent {
        // Without a sign, `12E3` would be read as a code.
        let needs_sign = is_declared && !exponent.starts_with(['+', '-']);
        write!(out, "e{}{exponent}", if needs_sign { "+" } else { "" }).ok()?;
    }
    Some(marks)
}

/// Puts a point before the last two of the digits from `start` on.
fn hundredth(start: usize, out: &mut Vec<u8>) {
    while out.len() - start < "000".len() {
        out.insert(start, b'0');
    }
    out.insert(out.len() - 2, b'.');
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_and_units_stand_in_any_order() {
        let cases = [
            ("-$1,250.50", Some(("-1250.50", "$"))),
            ("$-5", Some(("-5", "$"))),
            ("($5.00)", Some(("-5.00", "$"))),
            ("$ (5.00)", Some(("-5.00", "$"))),
            ("(5.00) €", Some(("-5.00", "€"))),
            ("5.00- EUR", Some(("-5.00", "EUR"))),
            ("R$ 7", Some(("7", "R$"))),
            ("Fr. 12.-", Some(("12", "Fr."))),
            ("9%", Some(("0.09", "%"))),
            ("-112.5 %", Some(("-1.125", "%"))),
            ("$5.00 DR", Some(("-5.00", "DR"))),
            ("5 boxes", Some(("5", "boxes"))),
            ("+12.5", Some(("12.5", ""))),
            ("+4930123", None),
            ("+49.30123456", None),
            ("INV 12", None),
            ("EUR-12", None),
            ("5B", None),
            ("65+", None),
            ("(5", None),
            ("5)", None),
            ("--5", None),
            ("$5€", None),
            ("12 Main", None),
        ];
        for (text, expected) in cases {
            let mut plain = Vec::new();
            let unit = number(text, '.', false, &mut plain).map(|marks| marks.unit.unwrap_or_default());
            let plain = String::from_utf8(plain).unwrap();
            assert_eq!(unit.map(|unit| (plain.as_str(), unit)), expected, "{text}");
        }
    }
}
