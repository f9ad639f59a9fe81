//! The values of plain integers and decimals, quickly for the short ones that most cells are.

use super::plain::Number;

/// Any number of this many digits fits 64 bits.
const SHORT_DIGITS: usize = 18;

/// The value of the first `count` bytes, where those are one to eight digits. All are converted at once, in one
/// word: neighbours are joined into pairs, the pairs into fours, and the fours into one.
#[inline]
pub fn eight_digits(bytes: &[u8], count: usize) -> Option<i64> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    if !(1..=8).contains(&count) {
        return None;
    }
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    // The shift drops the bytes after the number, and gives it leading zeros.
    let digits = (word ^ (u64::from(b'0') * EACH_BYTE)) << (64 - 8 * count);
    let twos = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = twos.wrapping_mul(100).wrapping_add(twos >> 16) & 0x0000_ffff_0000_ffff;
    let value = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32;
    // A byte is at most 9 if its high half is empty, and stays so when 6 is added.
    let are_digits = (digits | digits.wrapping_add(6 * EACH_BYTE)) & (0xf0 * EACH_BYTE) == 0;
    are_digits.then_some(value.into())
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
