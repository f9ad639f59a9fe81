//! The commonest local spellings, such as `1.234,56` and `31.01.2026`, at a small part of the general readers' cost.
//! What is read here has the plain form that those give it.

use super::date;
use super::plain::Moment;
use crate::model::reading::{DateOrder, Notation};

/// A longer number is left to the general reader.
const NUMBER_BYTES: usize = 32;

/// Two numbers and a year, with one mark twice between them, and perhaps a time. It may be no date of the calendar.
pub struct NumericDate<'a> {
    /// Day and month, in the file's order.
    pub parts: [[u8; 2]; 2],
    /// `-`, `.` or `/`
    pub gap: u8,
    pub year: [u8; 4],
    /// Empty, `HH:MM` or `HH:MM:SS`.
    pub time: &'a [u8],
}

/// Splits off a day or a month, and the mark after it.
#[inline(always)]
fn split_part(text: &[u8]) -> Option<([u8; 2], u8, &[u8])> {
    match *text {
        [ones, gap @ b'-'..=b'/', ref rest @ ..] => Some(([b'0', ones], gap, rest)),
        [tens, ones, gap @ b'-'..=b'/', ref rest @ ..] => Some(([tens, ones], gap, rest)),
        _ => None,
    }
}

impl<'a> NumericDate<'a> {
    /// Its year is one that nanoseconds can count throughout, or the 9999 that stands for "never".
    #[inline(always)]
    pub fn read(text: &'a [u8]) -> Option<Self> {
        const YEARS: std::ops::Range<u32> = u32::from_be_bytes(*b"1678")..u32::from_be_bytes(*b"2262");
        let (first, gap, rest) = split_part(text)?;
        let (second, second_gap, rest) = split_part(rest)?;
        let (year, rest) = rest.split_first_chunk::<4>()?;
        let time = match rest {
            [] => rest,
            [b' ', time @ ..] if matches!(time.len(), 5 | 8) && Moment::read(time).is_some() => time,
            _ => return None,
        };
        let is_likely = YEARS.contains(&u32::from_be_bytes(*year)) || year == b"9999";
        (gap == second_gap && is_likely).then_some(Self {
            parts: [first, second],
            gap,
            year: *year,
            time,
        })
    }

    /// Its month and its day, if the calendar has them.
    #[inline(always)]
    pub fn month_and_day(&self, order: DateOrder) -> Option<[[u8; 2]; 2]> {
        let [month, day] = match order {
            DateOrder::DayFirst => [self.parts[1], self.parts[0]],
            DateOrder::MonthFirst => self.parts,
        };
        date::days(self.year, month, day).map(|_| [month, day])
    }
}

/// Adds the plain form of a cell that is known to fit the notation. Nothing, and `out` as it was, where that takes
/// the general reader.
#[inline]
pub fn push_plain(notation: Notation, cell: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match notation {
        Notation::Number(mark) => push_number(cell, mark as u8, out),
        Notation::Date(order) => push_date(&NumericDate::read(cell)?, order, out),
        _ => None,
    }
}

#[inline]
fn push_date(date: &NumericDate, order: DateOrder, out: &mut Vec<u8>) -> Option<()> {
    let [[m1, m2], [d1, d2]] = date.month_and_day(order)?;
    let [y1, y2, y3, y4] = date.year;
    out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
    if !date.time.is_empty() {
        out.push(b'T');
        out.extend_from_slice(date.time);
        if date.time.len() == "00:00".len() {
            out.extend_from_slice(b":00");
        }
    }
    Some(())
}

/// Between a number's first digit and its last, all but the decimal mark and an exponent groups thousands.
#[inline]
fn push_number(cell: &[u8], mark: u8, out: &mut Vec<u8>) -> Option<()> {
    let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
    let is_bare = unsigned.first()?.is_ascii_digit() && unsigned.last()?.is_ascii_digit();
    if !is_bare || matches!(unsigned, [b'0', b'0'..=b'9', ..]) || cell.len() > NUMBER_BYTES {
        return None;
    }
    let start = out.len();
    out.extend_from_slice(&[0; NUMBER_BYTES]);
    let plain = &mut out[start..start + NUMBER_BYTES];
    let mut length = 0;
    let mut has_letter = false;
    // Each byte is written, and one that is dropped is written over, since a branch could not be foreseen.
    for &byte in cell {
        plain[length % NUMBER_BYTES] = if byte == mark { b'.' } else { byte };
        length += usize::from(byte.is_ascii_digit() | (byte == mark) | (byte == b'-'));
        has_letter |= byte.is_ascii_alphabetic();
    }
    out.truncate(if has_letter { start } else { start + length });
    (!has_letter).then_some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::formats::value::plain::Number;
    use crate::formats::value::{amount, local};

    fn quickly(notation: Notation, cell: &str) -> Option<Vec<u8>> {
        let mut plain = Vec::new();
        push_plain(notation, cell.as_bytes(), &mut plain).map(|()| plain)
    }

    #[test]
    fn the_usual_spellings_take_the_quick_way() {
        let (comma, day_first) = (Notation::Number(','), Notation::Date(DateOrder::DayFirst));
        for (notation, cell, plain) in [
            (comma, "-1.234,50", Some("-1234.50")),
            (comma, "1\u{a0}234,5", Some("1234.5")),
            (comma, "1,5E+3", None),
            (comma, "007,5", None),
            (day_first, "31.01.2026", Some("2026-01-31")),
            (day_first, "1/2/2026 09:30", Some("2026-02-01T09:30:00")),
            (day_first, "31.02.2026", None),
        ] {
            assert_eq!(quickly(notation, cell).as_deref(), plain.map(str::as_bytes), "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 4000, ..Default::default() })]

        #[test]
        fn a_number_has_the_general_plain_form(cell in "-?[019]{1,3}([.,' ][019]{2,3}){0,2}([.,e][019]{1,3})?") {
            for mark in ['.', ','] {
                let mut general = Vec::new();
                let fits = amount::number(&cell, mark, false, &mut general).is_some() && Number::read(&general).is_some();
                if let Some(plain) = quickly(Notation::Number(mark), &cell).filter(|_| fits) {
                    prop_assert_eq!(plain, general);
                }
            }
        }

        #[test]
        fn a_date_has_the_general_plain_form(
            cell in "[0-3]?[0-9][./-][01]?[0-9][./-](1677|1900|202[0-9]|9999)( [0-2]?[0-9]:[0-6]5(:59)?)?",
        ) {
            for order in [DateOrder::DayFirst, DateOrder::MonthFirst] {
                if let Some(plain) = quickly(Notation::Date(order), &cell) {
                    let mut general = Vec::new();
                    prop_assert!(local::date(&cell, order, &mut general).is_some());
                    prop_assert_eq!(plain, general);
                }
            }
        }
    }
}
