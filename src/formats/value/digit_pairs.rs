//! Eight digits in one word, which numbers and dates are both read from.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
/// Eight digits, of which these bits are flipped, are their values.
pub const ZEROS: u64 = b'0' as u64 * EACH_BYTE;

/// Joins eight values, the first in the lowest byte, into four numbers of 16 bits. Nothing where one is no digit's.
#[inline(always)]
pub fn digit_pairs(digits: u64) -> Option<u64> {
    // A byte is at most 9 if its high half is empty, and stays so when 6 is added.
    let are_digits = (digits | digits.wrapping_add(6 * EACH_BYTE)) & (0xf0 * EACH_BYTE) == 0;
    are_digits.then_some(digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff)
}
