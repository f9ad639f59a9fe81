//! PostgreSQL's floats. They differ from IEEE 754 in that overflow is an error, and NaN is the greatest value.

use std::cmp::Ordering;

use super::numeric::{Excess, Numeric};
use super::{out_of_range, unreadable};
use crate::model::Result;

/// `real` or `double precision`. Both are held as `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    Single,
    Double,
}

impl Width {
    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "real",
            Self::Double => "double precision",
        }
    }

    /// The decimal digits that always survive in such a float.
    fn digits(self) -> u32 {
        match self {
            Self::Single => f32::DIGITS,
            Self::Double => f64::DIGITS,
        }
    }

    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::Single => (value as f32).into(),
            Self::Double => value,
        }
    }

    /// A computed value, which may be infinite or zero only where its operands account for that.
    pub fn checked(self, value: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
        let value = self.round(value);
        if value.is_infinite() && !may_be_infinite || value == 0.0 && !may_be_zero {
            return Err(out_of_range(self.name()));
        }
        Ok(value)
    }

    pub fn parse(self, text: &str) -> Result<f64> {
        let trimmed = text.trim_ascii();
        let value = match self {
            Self::Single => trimmed.parse::<f32>().map(f64::from),
            Self::Double => trimmed.parse::<f64>(),
        };
        let value = value.map_err(|_| unreadable(text, self.name()))?;
        let mantissa = trimmed.split(['e', 'E']).next().unwrap_or_default();
        let is_word = !mantissa.contains(|c: char| c.is_ascii_digit());
        self.checked(value, is_word, !mantissa.contains(|c| matches!(c, '1'..='9')))
    }

    /// The shortest digits that read as the same value, with an exponent where C's `%g` has one.
    pub fn spell(self, value: f64) -> String {
        if value.is_infinite() {
            return if value < 0.0 { "-Infinity" } else { "Infinity" }.into();
        }
        let (scientific, plain) = match self {
            Self::Single => (format!("{:e}", value as f32), (value as f32).to_string()),
            Self::Double => (format!("{value:e}"), value.to_string()),
        };
        match scientific
            .split_once('e')
            .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
        {
            Some((digits, power)) if power < -4 || power >= self.digits() as i32 => format!("{digits}e{power:+03}"),
            _ => plain,
        }
    }

    /// Only the digits that are certain are kept: 0.1 + 0.2 becomes 0.3.
    pub fn to_numeric(self, value: f64) -> Result<Numeric> {
        let scientific = format!("{value:.*e}", self.digits() as usize - 1);
        let (digits, power) = scientific.split_once('e').ok_or_else(|| out_of_range("numeric"))?;
        Numeric::parse(&format!("{}e{power}", digits.trim_end_matches('0')), Excess::Refuse)
    }
}

pub fn compare(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right)
        .unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

/// The nearest integer, and the even one of two.
pub fn to_integer(value: f64) -> Result<i64> {
    let rounded = value.round_ties_even();
    let limit = -(i64::MIN as f64);
    if (-limit..limit).contains(&rounded) {
        Ok(rounded as i64)
    } else {
        Err(out_of_range("bigint"))
    }
}
