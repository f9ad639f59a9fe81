//! PostgreSQL's `numeric`, up to 38 digits. Each value has its own count of decimals, as it has there:
//! `1.0 / 3` has 20 and `100000.0 / 3` has 12.

use std::cmp::Ordering;
use std::fmt;

use arrow::datatypes::i256;

use super::{division_by_zero, failure, unreadable};
use crate::model::{Error, Result, limits};

pub const MAX_DIGITS: u32 = limits::DECIMAL_DIGITS as u32;
/// The significant digits that PostgreSQL gives a result that is not exact (`NUMERIC_MIN_SIG_DIGITS`).
pub const SIGNIFICANT_DIGITS: i32 = 16;
/// PostgreSQL stores digits in groups of four, and its rules for a result's decimals count such groups.
pub const GROUP_DIGITS: i32 = 4;
/// So many digits always fit in 64 bits.
const NARROW_DIGITS: u32 = i64::MAX.ilog10();

const POWERS_OF_TEN: [i128; MAX_DIGITS as usize + 1] = {
    let mut powers = [1; MAX_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

pub fn power_of_ten(exponent: u32) -> i128 {
    POWERS_OF_TEN[exponent as usize]
}

fn wide_power_of_ten(exponent: u32) -> Result<i256> {
    match POWERS_OF_TEN.get(exponent as usize) {
        Some(power) => Ok(i256::from_i128(*power)),
        None => i256::from_i128(10).checked_pow(exponent).ok_or_else(too_many_digits),
    }
}

#[cold]
pub fn too_many_digits() -> Error {
    failure("a number needs more than 38 digits; round its operands, or cast them to double precision")
}

/// What becomes of decimals for which there is no room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excess {
    /// Only zeros may be dropped.
    Refuse,
    /// Half away from zero. For values that come of a division, and so were rounded before.
    Round,
    Truncate,
}

/// `units / 10^scale`. The units have at most 38 digits, and the scale is at most 38.
#[derive(Clone, Copy, Debug, Default)]
pub struct Numeric {
    pub units: i128,
    pub scale: u32,
}

fn divide(dividend: i256, divisor: i256, excess: Excess) -> Result<i256> {
    let quotient = dividend / divisor;
    let remainder = (dividend - quotient * divisor).wrapping_abs();
    match excess {
        Excess::Refuse if remainder != i256::ZERO => Err(too_many_digits()),
        Excess::Round if remainder >= divisor.wrapping_abs() - remainder => {
            Ok(quotient + dividend.signum() * divisor.signum())
        }
        _ => Ok(quotient),
    }
}

impl From<i64> for Numeric {
    fn from(value: i64) -> Self {
        Self {
            units: value.into(),
            scale: 0,
        }
    }
}

impl Numeric {
    pub fn checked(units: i128, scale: u32) -> Option<Self> {
        let fits = scale <= MAX_DIGITS && units.unsigned_abs() < power_of_ten(MAX_DIGITS).unsigned_abs();
        fits.then_some(Self { units, scale })
    }

    /// The value `units / 10^scale`, with as many of its decimals as there is room for.
    pub fn fit(units: i256, scale: i64, excess: Excess) -> Result<Self> {
        if scale < 0 {
            let zeros = wide_power_of_ten(u32::try_from(-scale).map_err(|_| too_many_digits())?)?;
            return Self::fit(units.checked_mul(zeros).ok_or_else(too_many_digits)?, 0, excess);
        }
        let scale = u32::try_from(scale).map_err(|_| too_many_digits())?;
        for dropped in scale.saturating_sub(MAX_DIGITS)..=scale {
            let divisor = wide_power_of_ten(dropped)?;
            let kept = if dropped == 0 {
                units
            } else {
                divide(units, divisor, excess)?
            };
            if let Some(value) = kept.to_i128().and_then(|kept| Self::checked(kept, scale - dropped)) {
                return Ok(value);
            }
        }
        Err(too_many_digits())
    }

    /// Reads `-1.50`, `.5`, `5.` or `1e3`, with any space around it.
    pub fn parse(text: &str, excess: Excess) -> Result<Self> {
        let invalid = || unreadable(text, "numeric");
        let trimmed = text.trim_ascii();
        let (mantissa, exponent) = match trimmed.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().map_err(|_| invalid())?),
            None => (trimmed, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.bytes().chain(fraction.bytes());
        if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
            return Err(invalid());
        }
        let leading = digits.by_ref().take(NARROW_DIGITS as usize);
        let leading = leading.fold(0_i64, |units, digit| units * 10 + i64::from(digit - b'0'));
        let mut units = i256::from_i128(leading.into());
        for digit in digits {
            let shifted = units.checked_mul(i256::from_i128(10)).ok_or_else(too_many_digits)?;
            units = shifted
                .checked_add(i256::from_i128((digit - b'0').into()))
                .ok_or_else(too_many_digits)?;
        }
        let signed = if mantissa.starts_with('-') { -units } else { units };
        Self::fit(signed, fraction.len() as i64 - i64::from(exponent), excess)
    }

    /// The units at a scale that is no smaller than its own. They have at most 76 digits, and so fit.
    fn wide_units(self, scale: u32) -> i256 {
        i256::from_i128(self.units) * i256::from_i128(power_of_ten(scale - self.scale))
    }

    /// The units at a scale that is no smaller than its own, where that needs no wide arithmetic.
    fn narrow_units(self, scale: u32) -> Option<i128> {
        if scale == self.scale {
            Some(self.units)
        } else {
            self.units.checked_mul(power_of_ten(scale - self.scale))
        }
    }

    pub fn digits(self) -> u32 {
        self.units.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1)
    }

    pub fn whole_digits(self) -> u32 {
        self.digits().saturating_sub(self.scale)
    }

    pub fn negated(self) -> Self {
        Self {
            units: -self.units,
            ..self
        }
    }

    pub fn compare(self, other: Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        match (self.narrow_units(scale), other.narrow_units(scale)) {
            (Some(own), Some(others)) => own.cmp(&others),
            _ => self.wide_units(scale).cmp(&other.wide_units(scale)),
        }
    }

    pub fn plus(self, other: Self, excess: Excess) -> Result<Self> {
        let scale = self.scale.max(other.scale);
        let narrow = || {
            Self::checked(
                self.narrow_units(scale)?.checked_add(other.narrow_units(scale)?)?,
                scale,
            )
        };
        match narrow() {
            Some(sum) => Ok(sum),
            None => Self::fit(self.wide_units(scale) + other.wide_units(scale), scale.into(), excess),
        }
    }

    pub fn times(self, other: Self, excess: Excess) -> Result<Self> {
        let scale = self.scale + other.scale;
        match self
            .units
            .checked_mul(other.units)
            .and_then(|units| Self::checked(units, scale))
        {
            Some(product) => Ok(product),
            None => Self::fit(
                i256::from_i128(self.units) * i256::from_i128(other.units),
                scale.into(),
                excess,
            ),
        }
    }

    /// The position of the first group of four digits that is not zero, counted from the point, and that group.
    /// 123456.7 has (1, 12), and 0.05 has (-1, 500).
    pub fn leading_group(self) -> (i32, i128) {
        if self.units == 0 {
            return (0, 0);
        }
        let weight = (self.digits() as i32 - self.scale as i32 - 1).div_euclid(GROUP_DIGITS);
        let below = self.scale as i32 + weight * GROUP_DIGITS;
        let shift = power_of_ten(below.unsigned_abs());
        (
            weight,
            if below < 0 {
                self.units.abs() * shift
            } else {
                self.units.abs() / shift
            },
        )
    }

    /// The quotient, with the decimals that PostgreSQL's `select_div_scale` gives it.
    pub fn divided_by(self, divisor: Self) -> Result<Self> {
        if divisor.units == 0 {
            return Err(division_by_zero());
        }
        let (own_weight, own_group) = self.leading_group();
        let (divisor_weight, divisor_group) = divisor.leading_group();
        let weight = own_weight - divisor_weight - i32::from(own_group <= divisor_group);
        let wanted = (SIGNIFICANT_DIGITS - weight * GROUP_DIGITS).max(0).unsigned_abs();
        let wanted = wanted.max(self.scale).max(divisor.scale).min(MAX_DIGITS);
        if let Some(quotient) = self.narrow_quotient(divisor, wanted) {
            return Ok(quotient);
        }
        for scale in (0..=wanted).rev() {
            let shift = (scale + divisor.scale) as i32 - self.scale as i32;
            let factor = wide_power_of_ten(shift.unsigned_abs())?;
            let mut above = i256::from_i128(self.units);
            let mut below = i256::from_i128(divisor.units);
            let shifted = if shift < 0 { &mut below } else { &mut above };
            let Some(product) = shifted.checked_mul(factor) else {
                continue;
            };
            *shifted = product;
            let units = divide(above, below, Excess::Round)?;
            if let Some(quotient) = units.to_i128().and_then(|units| Self::checked(units, scale)) {
                return Ok(quotient);
            }
        }
        Err(too_many_digits())
    }

    /// With a scale that is no smaller than its own. Nothing where that needs wide arithmetic.
    fn narrow_quotient(self, divisor: Self, scale: u32) -> Option<Self> {
        let factor = POWERS_OF_TEN.get((scale + divisor.scale - self.scale) as usize)?;
        let above = self.units.unsigned_abs().checked_mul(factor.unsigned_abs())?;
        let below = divisor.units.unsigned_abs();
        let quotient = above / below;
        let remainder = above - quotient * below;
        let size = i128::try_from(quotient + u128::from(remainder >= below - remainder)).ok()?;
        Self::checked(size * self.units.signum() * divisor.units.signum(), scale)
    }

    pub fn remainder(self, divisor: Self) -> Result<Self> {
        if divisor.units == 0 {
            return Err(division_by_zero());
        }
        let scale = self.scale.max(divisor.scale);
        Self::fit(
            self.wide_units(scale) % divisor.wide_units(scale),
            scale.into(),
            Excess::Refuse,
        )
    }

    /// The value with this many decimals, or with fewer where only zeros find no room. -2 means hundreds.
    pub fn rescaled(self, scale: i64, excess: Excess) -> Result<Self> {
        // Beyond these, every value is zero or is left as it is.
        let scale = scale.clamp(-i64::from(MAX_DIGITS) - 1, MAX_DIGITS.into());
        if scale == i64::from(self.scale) {
            return Ok(self);
        }
        if let Some(value) = u32::try_from(scale)
            .ok()
            .and_then(|scale| self.narrow_rescaled(scale, excess))
        {
            return Ok(value);
        }
        let units = match u32::try_from(i64::from(self.scale) - scale) {
            Ok(dropped) if dropped > MAX_DIGITS && excess != Excess::Refuse => i256::ZERO,
            Ok(dropped) => divide(i256::from_i128(self.units), wide_power_of_ten(dropped)?, excess)?,
            Err(_) => self.wide_units(scale as u32),
        };
        Self::fit(units, scale, Excess::Refuse)
    }

    /// Nothing where that fails, or needs wide arithmetic.
    fn narrow_rescaled(self, scale: u32, excess: Excess) -> Option<Self> {
        let Some(dropped) = self.scale.checked_sub(scale) else {
            return Self::checked(self.narrow_units(scale)?, scale);
        };
        let (size, divisor) = (self.units.unsigned_abs(), power_of_ten(dropped).unsigned_abs());
        let quotient = size / divisor;
        let remainder = size - quotient * divisor;
        let size = match excess {
            Excess::Refuse if remainder != 0 => return None,
            Excess::Round if remainder >= divisor - remainder => quotient + 1,
            _ => quotient,
        };
        Self::checked(size as i128 * self.units.signum(), scale)
    }

    /// The units in a column of `numeric(precision, scale)`.
    pub fn units_in(self, precision: u32, scale: u32, excess: Excess) -> Result<i128> {
        let value = self.rescaled(scale.into(), excess)?;
        if value.scale != scale || value.units.abs() >= power_of_ten(precision) {
            return Err(failure(format!("{self} does not fit numeric({precision}, {scale})")));
        }
        Ok(value.units)
    }

    /// The greatest whole number that is not above it.
    pub fn floor(self) -> Self {
        Self {
            units: self.units.div_euclid(power_of_ten(self.scale)),
            scale: 0,
        }
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        // Up to these sizes both numbers are exact as floats, so the one division rounds correctly.
        if self.units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && self.scale <= 22 {
            return self.units as i64 as f64 / power_of_ten(self.scale) as f64;
        }
        self.to_string().parse().expect("digits are a float")
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.units < 0 { "-" } else { "" };
        let one = power_of_ten(self.scale);
        write!(f, "{sign}{}", self.units.abs() / one)?;
        match self.scale as usize {
            0 => Ok(()),
            width => write!(f, ".{:0width$}", self.units.abs() % one),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Numeric {
        Numeric::parse(text, Excess::Refuse).unwrap()
    }

    #[test]
    fn a_quotient_has_the_decimals_that_postgresql_gives_it() {
        for (dividend, divisor, quotient) in [
            ("1.0", "3", "0.33333333333333333333"),
            ("100000.0", "3", "33333.333333333333"),
            ("-2", "3.00", "-0.66666666666666666667"),
            ("0", "7.5", "0.00000000000000000000"),
        ] {
            assert_eq!(
                number(dividend).divided_by(number(divisor)).unwrap().to_string(),
                quotient
            );
        }
    }

    #[test]
    fn halves_round_away_from_zero_however_many_digits_there_are() {
        for (text, scale, rounded) in [
            ("-1.25", 1, "-1.3"),
            ("1.249", 1, "1.2"),
            ("-0.4", 0, "0"),
            ("1.5", 3, "1.500"),
            ("999999999999999999999.95", 1, "1000000000000000000000.0"),
        ] {
            assert_eq!(
                number(text).rescaled(scale, Excess::Round).unwrap().to_string(),
                rounded
            );
        }
        assert!(number("1.25").rescaled(1, Excess::Refuse).is_err());
    }

    #[test]
    fn only_zeros_are_dropped_from_an_exact_result() {
        let wide = number("1234.500000000000000000");
        assert!(
            wide.times(wide, Excess::Refuse)
                .unwrap()
                .compare(number("1523990.25"))
                .is_eq()
        );
        let long = number("1234.500000000000000001");
        assert!(long.times(long, Excess::Refuse).is_err());
        assert!(long.times(long, Excess::Round).is_ok());
    }

    #[test]
    fn a_narrow_quotient_is_rounded_as_a_wide_one_is() {
        for (above, below) in (-9_i64..10).flat_map(|above| [-8_i64, -3, 1, 4, 7].map(|below| (above, below))) {
            let narrow = Numeric::from(above).narrow_quotient(below.into(), 1).unwrap();
            let [above, below] = [10 * above, below].map(|units| i256::from_i128(units.into()));
            assert_eq!(
                i256::from_i128(narrow.units),
                divide(above, below, Excess::Round).unwrap()
            );
        }
    }
}
