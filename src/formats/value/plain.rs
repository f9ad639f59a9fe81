//! The plain spellings of numbers, booleans, dates and times. These are stored and written as they were typed.

use chrono::NaiveDate;

pub const DAY_NANOS: i128 = 86_400_000_000_000;

/// Splits the leading digits from the rest.
pub fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|b| !b.is_ascii_digit()).unwrap_or(text.len()))
}

/// The value of one to nine digits.
pub fn small(text: &[u8]) -> Option<u32> {
    let fits = (1..=9).contains(&text.len()) && text.iter().all(u8::is_ascii_digit);
    fits.then(|| text.iter().fold(0, |value, b| value * 10 + u32::from(b - b'0')))
}

pub fn boolean(text: &[u8]) -> Option<bool> {
    [false, true].into_iter().find(|value| text.eq_ignore_ascii_case(if *value { b"true" } else { b"false" }))
}

/// Not a number, or an infinity.
pub fn special_float(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"nan" | b"NAN" => Some(f64::NAN),
        [b'-', rest @ ..] | rest if matches!(rest, b"inf" | b"Inf" | b"INF" | b"Infinity" | b"infinity") => {
            Some(if rest.len() < text.len() { f64::NEG_INFINITY } else { f64::INFINITY })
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
        let (whole, rest) = digits(unsigned);
        let (fraction, tail) = rest.strip_prefix(b".").map_or((&rest[..0], rest), digits);
        if matches!(whole, [b'0', _, ..]) || fraction.is_empty() && (whole.is_empty() || tail.len() < rest.len()) {
            return None;
        }
        let (exponent, signed) = match tail {
            [] => (None, true),
            [b'e' | b'E', b'-', power @ ..] => (Some(-i64::from(small(power)?)), true),
            [b'e' | b'E', b'+', power @ ..] => (Some(small(power)?.into()), true),
            [b'e' | b'E', power @ ..] => (Some(small(power)?.into()), false),
            _ => return None,
        };
        let bare_exponent = !signed && fraction.is_empty();
        Some(Self { negative: unsigned.len() < text.len(), whole, fraction, exponent, bare_exponent })
    }

    /// The digits without zeros at either end, and the power of ten of the last one.
    pub fn significant(&self) -> (impl Iterator<Item = u8> + Clone, i64) {
        let all = self.whole.iter().chain(self.fraction).copied();
        let zeros = all.clone().rev().take_while(|b| *b == b'0').count();
        let kept = self.whole.len() + self.fraction.len() - zeros;
        let power = self.exponent.unwrap_or(0) + zeros as i64 - self.fraction.len() as i64;
        (all.take(kept).skip_while(|b| *b == b'0'), if kept == 0 { 0 } else { power })
    }

    /// Writes bytes that are equal exactly where the values are.
    pub fn push_identity(&self, out: &mut Vec<u8>) {
        let (digits, power) = self.significant();
        let before = out.len();
        out.extend(digits);
        out.push(if self.negative && out.len() > before { b'-' } else { b'+' });
        out.extend_from_slice(&(power as i32).to_le_bytes());
    }

    /// The value in units of `scale` decimals, if that is exact and fits.
    pub fn scaled(&self, scale: i64) -> Option<i128> {
        let (mut digits, power) = self.significant();
        let value = digits.try_fold(0_i128, |value, b| value.checked_mul(10)?.checked_add((b - b'0').into()))?;
        let value =
            if value == 0 { 0 } else { value.checked_mul(10_i128.checked_pow((power + scale).try_into().ok()?)?)? };
        Some(if self.negative { -value } else { value })
    }
}

/// Whether the nearest float has the same digits as this number.
pub fn survives_as_float(text: &[u8]) -> bool {
    let Some(number) = Number::read(text) else { return true };
    let float: f64 = std::str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
    Number::read(format!("{float:e}").as_bytes()).is_some_and(|shortest| {
        let (a, b) = (number.significant(), shortest.significant());
        a.1 == b.1 && a.0.eq(b.0)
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

impl Moment {
    pub fn read(text: &[u8]) -> Option<Self> {
        if text.get(2) == Some(&b':') {
            return Self::time(text).filter(|time| time.offset.is_none());
        }
        let (date, rest) = text.split_at_checked(10).filter(|(date, _)| date[4] == b'-' && date[7] == b'-')?;
        let date = NaiveDate::from_ymd_opt(small(&date[..4])? as i32, small(&date[5..7])?, small(&date[8..])?)?;
        let time = match rest {
            [] => Self::default(),
            [b'T' | b' ', time @ ..] => Self::time(time)?,
            _ => return None,
        };
        Some(Self { days: Some(date.to_epoch_days()), ..time })
    }

    fn time(text: &[u8]) -> Option<Self> {
        let two = |at: usize, below: u32| small(text.get(at..at + 2)?).filter(|value| *value < below);
        let (mut seconds, mut rest) = (two(0, 24)? * 3600 + two(3, 60).filter(|_| text[2] == b':')? * 60, &text[5..]);
        let (mut nanos, mut fraction) = (0, 0);
        if rest.starts_with(b":") {
            seconds += two(6, 60)?;
            rest = &text[8..];
            if let Some((part, tail)) = rest.strip_prefix(b".").map(digits) {
                (nanos, fraction, rest) = (small(part)? * 10_u32.pow(9 - part.len() as u32), part.len(), tail);
            }
        }
        let offset = match rest {
            [] => None,
            b"Z" | b"z" => Some(0),
            [sign @ (b'+' | b'-'), a, b, tail @ ..] => {
                let minutes = match tail {
                    [] => 0,
                    [b':', c, d] | [c, d] => small(&[*c, *d]).filter(|minutes| *minutes < 60)?,
                    _ => return None,
                };
                let east = (small(&[*a, *b]).filter(|hours| *hours < 24)? * 3600 + minutes * 60) as i32;
                Some(if *sign == b'-' { -east } else { east })
            }
            _ => return None,
        };
        Some(Self { days: None, nanos: Some(i64::from(seconds) * 1_000_000_000 + i64::from(nanos)), offset, fraction })
    }

    /// Nanoseconds since 1970 began in UTC, or since midnight for a time of day.
    pub fn total_nanos(&self) -> i128 {
        let offset = i64::from(self.offset.unwrap_or(0)) * 1_000_000_000;
        i128::from(self.days.unwrap_or(0)) * DAY_NANOS + i128::from(self.nanos.unwrap_or(0) - offset)
    }
}
