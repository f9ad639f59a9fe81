//! The plain spellings of numbers, booleans, dates and times. These are stored and written as they were typed.

use super::date;

const SECOND_NANOS: i64 = 1_000_000_000;
pub const DAY_NANOS: i128 = 24 * 3600 * SECOND_NANOS as i128;
const NANOSECOND_DIGITS: u32 = 9;

/// Splits the leading digits from the rest.
pub fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|b| !b.is_ascii_digit()).unwrap_or(text.len()))
}

/// The value of one to nine digits.
#[inline]
pub fn small_number(text: &[u8]) -> Option<u32> {
    let fits = (1..=9).contains(&text.len()) && text.iter().all(u8::is_ascii_digit);
    fits.then(|| text.iter().fold(0, |value, b| value * 10 + u32::from(b - b'0')))
}

pub fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") {
        Some(true)
    } else if text.eq_ignore_ascii_case(b"false") {
        Some(false)
    } else {
        None
    }
}

/// Not a number, or an infinity.
pub fn special_float(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" | b"NAN" => Some(f64::NAN),
        [b'-', rest @ ..] | rest if matches!(rest, b"inf" | b"Inf" | b"INF" | b"Infinity" | b"infinity") => {
            Some(if rest.len() < text.len() {
                f64::NEG_INFINITY
            } else {
                f64::INFINITY
            })
        }
        _ => None,
    }
}

/// A number without a plus or leading zeros.
pub struct Number<'a> {
    pub negative: bool,
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: Option<i64>,
    /// It has an exponent but no point and no sign, like the code `12E3`.
    pub bare_exponent: bool,
}

impl<'a> Number<'a> {
    pub fn read(text: &'a [u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let after_point = rest.strip_prefix(b".");
        let (fraction, tail) = after_point.map_or((&[][..], rest), split_digits);
        // `007` is a code, and `5.` an ordinal.
        let has_leading_zero = matches!(whole, [b'0', _, ..]);
        if has_leading_zero || fraction.is_empty() && (whole.is_empty() || after_point.is_some()) {
            return None;
        }
        let (exponent, signed) = match tail {
            [] => (None, true),
            [b'e' | b'E', b'-', power @ ..] => (Some(-i64::from(small_number(power)?)), true),
            [b'e' | b'E', b'+', power @ ..] => (Some(small_number(power)?.into()), true),
            [b'e' | b'E', power @ ..] => (Some(small_number(power)?.into()), false),
            _ => return None,
        };
        let bare_exponent = !signed && fraction.is_empty();
        Some(Self {
            negative: unsigned.len() < text.len(),
            whole,
            fraction,
            exponent,
            bare_exponent,
        })
    }

    /// The digits without zeros at either end, and the power of ten of the last one.
    pub fn significant(&self) -> (impl Iterator<Item = u8> + Clone, i64) {
        let all = self.whole.iter().chain(self.fraction).copied();
        let zeros = all.clone().rev().take_while(|b| *b == b'0').count();
        let kept = self.whole.len() + self.fraction.len() - zeros;
        let power = self.exponent.unwrap_or(0) + zeros as i64 - self.fraction.len() as i64;
        (
            all.take(kept).skip_while(|b| *b == b'0'),
            if kept == 0 { 0 } else { power },
        )
    }

    /// Writes bytes that are equal exactly where the values are.
    pub fn push_identity(&self, out: &mut Vec<u8>) {
        let (digits, power) = self.significant();
        let before = out.len();
        out.extend(digits);
        out.push(if self.negative && out.len() > before {
            b'-'
        } else {
            b'+'
        });
        out.extend_from_slice(&(power as i32).to_le_bytes());
    }

    /// The value in units of `scale` decimals, if that is exact and fits.
    pub fn scaled(&self, scale: i64) -> Option<i128> {
        let (mut digits, power) = self.significant();
        let value = digits.try_fold(0_i128, |value, b| value.checked_mul(10)?.checked_add((b - b'0').into()))?;
        if value == 0 {
            return Some(0);
        }
        // A negative power would drop digits.
        let value = value.checked_mul(10_i128.checked_pow((power + scale).try_into().ok()?)?)?;
        Some(if self.negative { -value } else { value })
    }
}

/// Whether the nearest float has the same digits as this number.
pub fn survives_as_float(text: &[u8]) -> bool {
    let is_short = text.len() <= f64::DIGITS as usize && !text.iter().any(|byte| matches!(byte, b'e' | b'E'));
    is_short || Number::read(text).is_none_or(|number| has_digits_of(&number, &format!("{:e}", nearest_float(text))))
}

/// Whether it survives as a float, or is a fraction that a program printed from one with more digits than it takes,
/// as C's `%.17g` prints 0.1 as `0.10000000000000001`.
pub fn spells_a_float(text: &[u8]) -> bool {
    /// The most that the exact value of a float has.
    const MOST_DIGITS: usize = 767;
    let is_printed_at_length = |number: Number| {
        let (digits, power) = number.significant();
        let count = digits.count();
        power < 0 && count <= MOST_DIGITS && has_digits_of(&number, &format!("{:.*e}", count - 1, nearest_float(text)))
    };
    survives_as_float(text) || Number::read(text).is_some_and(is_printed_at_length)
}

fn nearest_float(text: &[u8]) -> f64 {
    let float = std::str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    float.unwrap_or(f64::NAN)
}

fn has_digits_of(number: &Number, printed: &str) -> bool {
    Number::read(printed.as_bytes()).is_some_and(|printed| {
        let (digits, power) = number.significant();
        let (printed_digits, printed_power) = printed.significant();
        power == printed_power && digits.eq(printed_digits)
    })
}

/// An ISO 8601 date, time of day, or both.
#[derive(Default)]
pub struct Moment {
    pub days: Option<i32>,
    pub nanos: Option<i64>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
    /// Digits after the seconds' point.
    pub fraction: usize,
}

/// The value of two digits, if it is below `limit`.
#[inline(always)]
fn two_digits(digits: [u8; 2], limit: u32) -> Option<u32> {
    let [tens, ones] = digits.map(|digit| u32::from(digit.wrapping_sub(b'0')));
    Some(tens * 10 + ones).filter(|value| (ones < 10) & (*value < limit))
}

/// `Z`, `+02`, `+0200`, `+02:00`, or with seconds, as PostgreSQL and Python write old times, as seconds east of UTC.
fn utc_offset(text: &[u8]) -> Option<i32> {
    let (sign, hours, minutes, seconds) = match *text {
        [b'Z' | b'z'] => return Some(0),
        [sign, h1, h2] => (sign, [h1, h2], *b"00", 0),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => (sign, [h1, h2], [m1, m2], 0),
        // No writer adds seconds that are 0, and `09:00:00-17:00:00` is a span.
        [sign, h1, h2, m1, m2, s1, s2] | [sign, h1, h2, b':', m1, m2, b':', s1, s2] if [s1, s2] != *b"00" => {
            (sign, [h1, h2], [m1, m2], two_digits([s1, s2], 60)?)
        }
        _ => return None,
    };
    let seconds = (two_digits(hours, 24)? * 3600 + two_digits(minutes, 60)? * 60 + seconds) as i32;
    match sign {
        b'+' => Some(seconds),
        b'-' => Some(-seconds),
        _ => None,
    }
}

impl Moment {
    #[inline(always)]
    pub fn read(text: &[u8]) -> Option<Self> {
        let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *text else {
            // No type holds a time of day with a zone.
            return Self::time(text).filter(|time| time.offset.is_none());
        };
        let days = date::days([y1, y2, y3, y4], [m1, m2], [d1, d2])?;
        let time = match rest {
            [] => Self::default(),
            [b'T' | b' ', time @ ..] => Self::time(time)?,
            _ => return None,
        };
        Some(Self {
            days: Some(days),
            ..time
        })
    }

    #[inline]
    fn time(text: &[u8]) -> Option<Self> {
        let [h1, h2, b':', m1, m2, ref after_minutes @ ..] = *text else {
            return None;
        };
        let mut seconds = two_digits([h1, h2], 24)? * 3600 + two_digits([m1, m2], 60)? * 60;
        let mut nanos = 0;
        let mut fraction = 0;
        let mut rest = after_minutes;
        if let [b':', s1, s2, ref after_seconds @ ..] = *rest {
            seconds += two_digits([s1, s2], 60)?;
            rest = after_seconds;
            if let Some((digits, after_digits)) = rest.strip_prefix(b".").map(split_digits) {
                fraction = digits.len();
                nanos = small_number(digits)? * 10_u32.pow(NANOSECOND_DIGITS - fraction as u32);
                rest = after_digits;
            }
        }
        let offset = if rest.is_empty() { None } else { Some(utc_offset(rest)?) };
        Some(Self {
            days: None,
            nanos: Some(i64::from(seconds) * SECOND_NANOS + i64::from(nanos)),
            offset,
            fraction,
        })
    }

    /// Nanoseconds since 1970 began in UTC, or since midnight for a time of day.
    #[inline]
    pub fn total_nanos(&self) -> i128 {
        let offset = i64::from(self.offset.unwrap_or(0)) * SECOND_NANOS;
        i128::from(self.days.unwrap_or(0)) * DAY_NANOS + i128::from(self.nanos.unwrap_or(0) - offset)
    }
}
