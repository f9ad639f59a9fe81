//! The values of plain integers and decimals, quickly for the short ones that most cells are.

use super::digit_pairs::{ZEROS, digit_pairs};
use super::plain::Number;

/// Any number of this many digits fits 64 bits.
const SHORT_DIGITS: usize = 18;

/// The value of the first `count` bytes, where those are one to eight digits. All are converted at once, in one
/// word: neighbours are joined into pairs, the pairs into fours, and the fours into one.
#[inline(always)]
fn eight_digits(bytes: &[u8], count: usize) -> Option<i64> {
    if !(1..=8).contains(&count) {
        return None;
    }
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    // The shift drops the bytes after the number, and gives it leading zeros.
    let twos = digit_pairs((word ^ ZEROS) << (64 - 8 * count))?;
    let fours = twos.wrapping_mul(100).wrapping_add(twos >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32).into())
}

/// The value of the first `count` bytes, where those are one to sixteen digits and the bytes go on for a word.
#[inline(always)]
pub fn sixteen_digits(bytes: &[u8], count: usize) -> Option<i64> {
    match count.checked_sub(8) {
        None | Some(0) => eight_digits(bytes, count),
        Some(high) => Some(eight_digits(bytes, high)? * 10_i64.pow(8) + eight_digits(bytes.get(high..)?, 8)?),
    }
}

/// As [`sixteen_digits`], in units of `scale` decimals, where there are just so many after a point.
#[inline(always)]
pub fn fixed_point(bytes: &[u8], count: usize, scale: usize) -> Option<i128> {
    const UNITS: [i64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let point = count.checked_sub(scale + 1).filter(|point| bytes[*point] == b'.')?;
    let whole = i128::from(sixteen_digits(bytes, point)?);
    Some(whole * i128::from(*UNITS.get(scale)?) + i128::from(eight_digits(&bytes[point + 1..], scale)?))
}

/// The value of at most [`SHORT_DIGITS`] digits, with a minus or without.
#[inline]
fn short_integer(cell: &[u8]) -> Option<i64> {
    let digits = cell.strip_prefix(b"-").unwrap_or(cell);
    let mut value = 0_i64;
    let mut is_valid = (1..=SHORT_DIGITS).contains(&digits.len());
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        is_valid &= digit <= 9;
        value = value.wrapping_mul(10).wrapping_add(digit.into());
    }
    is_valid.then(|| if digits.len() < cell.len() { -value } else { value })
}

#[inline]
pub fn integer(cell: &[u8]) -> Option<i64> {
    short_integer(cell).or_else(|| Number::read(cell)?.scaled(0)?.try_into().ok())
}

/// The value in units of `scale` decimals.
#[inline]
pub fn decimal(cell: &[u8], scale: i8) -> Option<i128> {
    short_decimal(cell, scale).or_else(|| Number::read(cell)?.scaled(scale.into()))
}

#[inline]
fn short_decimal(cell: &[u8], scale: i8) -> Option<i128> {
    if cell.len() > SHORT_DIGITS {
        return None;
    }
    let point = cell.iter().position(|byte| *byte == b'.')?;
    let decimals = (cell.len() - point - 1) as u32;
    let whole = short_integer(&cell[..point])?.abs();
    let fraction = short_integer(&cell[point + 1..]).filter(|fraction| *fraction >= 0)?;
    let magnitude = whole * 10_i64.pow(decimals) + fraction;
    let unit = 10_i64.checked_pow(u32::try_from(scale).ok()?.checked_sub(decimals)?)?;
    Some(i128::from(if cell[0] == b'-' { -magnitude } else { magnitude }) * i128::from(unit))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn whole_words_give_the_value_of_the_digits_or_nothing(cell in "-?[0-9]{0,18}[.x]?[0-9]{0,9}", scale in 0_usize..10) {
            let line = format!("{cell},11111111");
            let exact = |scale: usize| Number::read(cell.as_bytes())?.scaled(scale as _);
            let is_plain = cell == "0" || !cell.starts_with('0');
            if let Some(value) = sixteen_digits(line.as_bytes(), cell.len()).filter(|_| is_plain) {
                prop_assert_eq!(Some(value.into()), exact(0));
            }
            if let Some(value) = fixed_point(line.as_bytes(), cell.len(), scale).filter(|_| is_plain) {
                prop_assert_eq!(Some(value), exact(scale));
            }
        }
    }
}
