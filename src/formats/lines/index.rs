//! Finds the cells of delimited text, 64 bytes at a time, with the widest vector instructions that the
//! processor has.

use wide::u8x16;

/// What was learned of text that may not be canonical.
#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// 0, then the position after each delimiter and line feed outside quotes.
    pub starts: Vec<u32>,
    /// Line feeds outside quotes.
    pub rows: usize,
    /// A quote or a carriage return stands where `starts` cannot be trusted.
    pub irregular: bool,
    /// There are carriage returns, spaces at the edge of a cell, or quotes that may not be needed.
    pub untidy: bool,
}

/// Where the cells of canonical lines start. `cells` is a guess at their number.
pub fn cell_starts(bytes: &[u8], cells: usize) -> Vec<u32> {
    fastest::<false>(bytes, b',', cells.min(bytes.len())).starts
}

/// Surveys whole lines, quoted with `"`. `delimiter` is ASCII.
pub fn survey(bytes: &[u8], delimiter: u8) -> Survey {
    fastest::<true>(bytes, delimiter, bytes.len() / 5)
}

#[allow(unsafe_code)]
fn fastest<const CHECK: bool>(bytes: &[u8], delimiter: u8, cells: usize) -> Survey {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
        // SAFETY: `avx2` is safe code, whose one demand is a processor with the features just detected.
        return unsafe { avx2::<CHECK>(bytes, delimiter, cells) };
    }
    portable::<CHECK>(bytes, delimiter, cells)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,popcnt")]
fn avx2<const CHECK: bool>(bytes: &[u8], delimiter: u8, cells: usize) -> Survey {
    use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_set1_epi8};
    scan::<CHECK>(bytes, delimiter, cells, |word, byte| {
        let [low, high]: [__m256i; 2] = bytemuck::cast(*word);
        let bits = |half| u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32);
        bits(low) | bits(high) << 32
    })
}

fn portable<const CHECK: bool>(bytes: &[u8], delimiter: u8, cells: usize) -> Survey {
    scan::<CHECK>(bytes, delimiter, cells, |word, byte| {
        let quarters: [u8x16; 4] = bytemuck::cast(*word);
        let bits = |n: usize| u64::from(quarters[n].simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * n);
        bits(0) | bits(1) | bits(2) | bits(3)
    })
}

/// Moves a mask one byte on, across words.
struct Follower(u64);

impl Follower {
    #[inline(always)]
    fn after(&mut self, mask: u64) -> u64 {
        mask << 1 | std::mem::replace(&mut self.0, mask >> 63)
    }
}

/// `find` gives a bit for each byte of a word that equals its second argument.
#[inline(always)]
fn scan<const CHECK: bool>(bytes: &[u8], delimiter: u8, cells: usize, find: impl Fn(&[u8; 64], u8) -> u64) -> Survey {
    let (words, rest) = bytes.as_chunks::<64>();
    let mut last = [0xff; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (mut starts, mut count, mut rows) = (vec![0_u32; cells + 66], 1, 0);
    let (mut in_quotes, mut irregular, mut untidy, mut carry) = (0_u64, 0, 0, false);
    let [mut ends, mut closes, mut returns, mut spaces, mut opens, mut plain_closes] = [1, 0, 0, 0, 0, 0].map(Follower);
    for n in 0..=words.len() {
        let word = words.get(n).unwrap_or(&last);
        let (quote, feed, split) = (find(word, b'"'), find(word, b'\n'), find(word, delimiter));
        // Set from an opening quote up to, but not at, its closing one.
        let mut inside = in_quotes;
        if quote != 0 {
            inside ^= [1, 2, 4, 8, 16, 32].iter().fold(quote, |parity, shift| parity ^ parity << shift);
            in_quotes = ((inside as i64) >> 63) as u64;
        }
        let mut end = (split | feed) & !inside;
        if CHECK {
            let (cr, space) = (find(word, b'\r'), find(word, b' '));
            let (open, close) = (quote & inside, quote & !inside);
            let (after_end, after_close) = (ends.after(end), closes.after(close));
            irregular |= open & !(after_end | after_close) | after_close & !(end | open | cr);
            irregular |= returns.after(cr & !inside) & !feed;
            // Adding an opening quote's bit carries it to the closing quote, unless something that needs
            // the quotes stands between.
            let needy = split | feed | cr | space & opens.after(open);
            let (sum, carried) = (inside & !needy).carrying_add(open & after_end, carry);
            carry = carried;
            untidy |=
                cr & !inside | space & after_end | spaces.after(space) & end | plain_closes.after(sum & close) & !open;
            rows += (feed & !inside).count_ones() as usize;
        }
        if starts.len() < count + 64 {
            starts.resize(count * 2 + 64, 0);
        }
        let (found, base) = (end.count_ones() as usize, (n * 64 + 1) as u32);
        // Writing past the last cell, to be overwritten later, is cheaper than a branch for each.
        for group in starts[count..count + 64].as_chunks_mut::<4>().0 {
            for start in group {
                *start = base + end.trailing_zeros();
                end &= end.wrapping_sub(1);
            }
            if end == 0 {
                break;
            }
        }
        count += found;
    }
    starts.truncate(count);
    Survey { starts, rows, irregular: irregular | in_quotes != 0, untidy: untidy != 0 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_instruction_set_finds_what_a_plain_loop_finds(text in "[a,\"\n\r é]{0,300}") {
            let (mut expected, mut inside) = (vec![0], false);
            for (at, byte) in text.bytes().enumerate() {
                inside ^= byte == b'"';
                if !inside && matches!(byte, b',' | b'\n') {
                    expected.push(at as u32 + 1);
                }
            }
            prop_assert_eq!(&cell_starts(text.as_bytes(), 0), &expected);
            prop_assert_eq!(survey(text.as_bytes(), b','), portable::<true>(text.as_bytes(), b',', 0));
        }
    }
}
