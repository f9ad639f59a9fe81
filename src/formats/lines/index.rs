//! Finds the cells of delimited text, 64 bytes at a time, with the widest vector instructions that the
//! processor has. The `csv` crate goes a byte at a time and copies each cell, where this leaves the text as it lies.

use std::ops::Range;

use wide::u8x16;

use super::spaces;

/// The cells of text that may not be canonical.
#[derive(Debug, Default, PartialEq)]
pub struct CellIndex {
    /// 0, then the position after each delimiter and line feed outside quotes.
    pub starts: Vec<u32>,
    /// Line feeds outside quotes.
    pub rows: usize,
    /// A quote or a carriage return stands where `starts` cannot be trusted.
    pub is_unreliable: bool,
    pub flaws: Flaws,
}

/// Where text may be other than canonical: at carriage returns, spaces at the edge of a cell, and quotes that may not
/// be needed. A cell's flaw lies within it, or on the delimiter after it.
#[derive(Debug, Default, PartialEq)]
pub struct Flaws {
    /// A bit for each byte.
    words: Vec<u64>,
    /// Some were found without their place.
    may_be_anywhere: bool,
}

impl Flaws {
    pub fn anywhere() -> Self {
        Self {
            words: Vec::new(),
            may_be_anywhere: true,
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.may_be_anywhere && self.words.iter().fold(0, |all, word| all | word) == 0
    }

    /// The first position in `bytes` that may have one.
    #[inline(always)]
    pub fn first_in(&self, bytes: Range<usize>) -> Option<usize> {
        if self.may_be_anywhere {
            return Some(bytes.start);
        }
        let mut position = bytes.start;
        while position < bytes.end {
            // Bits of two words, so that a short range takes one turn wherever it lies.
            let word = |number: usize| u128::from(self.words.get(number).copied().unwrap_or(0));
            let pair = word(position / WORD_BYTES) | word(position / WORD_BYTES + 1) << WORD_BYTES;
            position += ((pair >> (position % WORD_BYTES)) as u64).trailing_zeros() as usize;
            if position < bytes.end && word(position / WORD_BYTES) >> (position % WORD_BYTES) & 1 != 0 {
                return Some(position);
            }
        }
        None
    }
}

/// Where the cells of canonical lines start. `cells` is a guess at their number.
pub fn cell_starts(bytes: &[u8], cells: usize) -> Vec<u32> {
    fastest::<false, true>(bytes, b',', cells.min(bytes.len())).starts
}

/// Indexes whole lines, quoted with `"`. `delimiter` is ASCII, and `cells` is a guess at their number.
pub fn index_lines(bytes: &[u8], delimiter: u8, cells: usize) -> CellIndex {
    /// Blank lines would make the guess far too large. Room for shorter cells than this is made as they come.
    const CELL_BYTES: usize = 5;
    let cells = cells.min(bytes.len() / CELL_BYTES);
    match memchr::memchr2(b'"', b'\r', bytes) {
        Some(_) => fastest::<true, true>(bytes, delimiter, cells),
        None => fastest::<true, false>(bytes, delimiter, cells),
    }
}

#[allow(unsafe_code)]
fn fastest<const CHECK: bool, const QUOTES: bool>(bytes: &[u8], delimiter: u8, cells: usize) -> CellIndex {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
        // SAFETY: `avx2` is safe code, whose one demand is a processor with the features just detected.
        return unsafe { avx2::<CHECK, QUOTES>(bytes, delimiter, cells) };
    }
    portable::<CHECK, QUOTES>(bytes, delimiter, cells)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,popcnt")]
fn avx2<const CHECK: bool, const QUOTES: bool>(bytes: &[u8], delimiter: u8, cells: usize) -> CellIndex {
    use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_set1_epi8};
    scan::<CHECK, QUOTES>(bytes, delimiter, cells, |word, byte| {
        let [low, high]: [__m256i; 2] = bytemuck::cast(*word);
        let bits = |half| u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32);
        bits(low) | bits(high) << 32
    })
}

fn portable<const CHECK: bool, const QUOTES: bool>(bytes: &[u8], delimiter: u8, cells: usize) -> CellIndex {
    scan::<CHECK, QUOTES>(bytes, delimiter, cells, |word, byte| {
        let quarters: [u8x16; 4] = bytemuck::cast(*word);
        let bits = |n: usize| u64::from(quarters[n].simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * n);
        bits(0) | bits(1) | bits(2) | bits(3)
    })
}

/// The bytes that one mask covers, with a bit for each.
const WORD_BYTES: usize = 64;
/// The masks of so many words are made before their positions are written.
const STEP_WORDS: usize = 64;
/// Lines are dense if their cells are shorter on average, as they are where unused columns were left empty.
const DENSE_CELL_BYTES: usize = 5;

/// Moves a mask one byte on, across words.
#[derive(Default)]
struct Shifter {
    last_bit: u64,
}

impl Shifter {
    /// The bytes that follow those of `mask`.
    #[inline(always)]
    fn after(&mut self, mask: u64) -> u64 {
        mask << 1 | std::mem::replace(&mut self.last_bit, mask >> 63)
    }
}

/// Sets each bit to the parity of those up to it.
#[inline(always)]
fn prefix_xor(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(mask, |parity, shift| parity ^ parity << shift)
}

/// The bytes of one word that have each meaning.
struct Masks {
    quotes: u64,
    delimiters: u64,
    feeds: u64,
    /// From an opening quote up to, but not at, its closing one.
    quoted: u64,
    cell_ends: u64,
}

/// Looks for what makes text unreliable to index, or other than canonical.
#[derive(Default)]
struct LineChecker {
    cell_ends: Shifter,
    opens: Shifter,
    closes: Shifter,
    needless_closes: Shifter,
    returns: Shifter,
    spaces: Shifter,
    carry: bool,
    unreliable: u64,
}

impl LineChecker {
    /// Returns the word's flaws.
    #[inline(always)]
    fn check(&mut self, word: &Masks, returns: u64, spaces: u64) -> u64 {
        let opens = word.quotes & word.quoted;
        let closes = word.quotes & !word.quoted;
        let cell_starts = self.cell_ends.after(word.cell_ends);
        let after_close = self.closes.after(closes);
        let bare_returns = returns & !word.quoted;

        // A doubled quote looks like a close and then an open.
        self.unreliable |= opens & !(cell_starts | after_close);
        self.unreliable |= after_close & !(word.cell_ends | opens | returns);
        self.unreliable |= self.returns.after(bare_returns) & !word.feeds;

        // Adding an opening quote's bit carries it to the closing quote, unless something that needs
        // the quotes stands between.
        let needs_quotes = word.delimiters | word.feeds | returns | spaces & self.opens.after(opens);
        let (sum, carry) = (word.quoted & !needs_quotes).carrying_add(opens & cell_starts, self.carry);
        self.carry = carry;
        let needless_quotes = self.needless_closes.after(sum & closes) & !opens;
        needless_quotes | bare_returns | spaces & cell_starts | self.spaces.after(spaces) & word.cell_ends
    }
}

/// `find` gives a bit for each byte of a word that equals its second argument. Without `QUOTES` the text has neither
/// quotes nor carriage returns, and most of the checks fall away.
#[inline(always)]
fn scan<const CHECK: bool, const QUOTES: bool>(
    bytes: &[u8],
    delimiter: u8,
    cells: usize,
    find: impl Fn(&[u8; WORD_BYTES], u8) -> u64,
) -> CellIndex {
    let (words, rest) = bytes.as_chunks::<WORD_BYTES>();
    // The last word is filled up with a byte that UTF-8 does not have.
    let mut last_word = [0xff; WORD_BYTES];
    last_word[..rest.len()].copy_from_slice(rest);
    let mut starts = vec![0_u32; cells + 2 + WORD_BYTES];
    let mut start_count = 1;
    let mut rows = 0;
    let is_dense = !CHECK && cells * DENSE_CELL_BYTES > bytes.len();
    let mut flaws = vec![0; if CHECK { words.len() + 1 } else { 0 }];
    // All ones where the word before ended inside quotes.
    let mut in_quotes = 0_u64;
    let mut checker = LineChecker {
        cell_ends: Shifter { last_bit: 1 },
        ..LineChecker::default()
    };

    let mut step_ends = [0_u64; STEP_WORDS];
    for first in (0..=words.len()).step_by(STEP_WORDS) {
        let step_ends = &mut step_ends[..STEP_WORDS.min(words.len() + 1 - first)];
        for (position, ends) in (first..).zip(step_ends.iter_mut()) {
            let word = words.get(position).unwrap_or(&last_word);
            let quotes = if QUOTES { find(word, b'"') } else { 0 };
            let feeds = find(word, b'\n');
            let delimiters = find(word, delimiter);
            let mut quoted = in_quotes;
            // Text that is checked for quotes has some, and a branch on them would often be mispredicted.
            if CHECK && QUOTES || quotes != 0 {
                quoted ^= prefix_xor(quotes);
                in_quotes = ((quoted as i64) >> 63) as u64;
            }
            let cell_ends = (delimiters | feeds) & !quoted;
            if CHECK {
                flaws[position] = checker.check(
                    &Masks {
                        quotes,
                        delimiters,
                        feeds,
                        quoted,
                        cell_ends,
                    },
                    if QUOTES { find(word, b'\r') } else { 0 },
                    find(word, b' '),
                );
                rows += (feeds & !quoted).count_ones() as usize;
            }
            *ends = cell_ends;
        }
        // In a loop of its own, a mispredicted count of cells does not wait for a mask to be made.
        for (position, &cell_ends) in (first..).zip(step_ends.iter()) {
            if starts.len() < start_count + WORD_BYTES {
                starts.resize(start_count * 2 + WORD_BYTES, 0);
            }
            let base = (position * WORD_BYTES + 1) as u32;
            let out = &mut starts[start_count..start_count + WORD_BYTES];
            if is_dense {
                write_dense_positions(cell_ends, base, out);
            } else {
                write_positions(cell_ends, base, out);
            }
            start_count += cell_ends.count_ones() as usize;
        }
    }
    starts.truncate(start_count);
    let is_unreliable = checker.unreliable != 0 || in_quotes != 0;
    CellIndex {
        starts,
        rows,
        is_unreliable,
        flaws: Flaws {
            words: flaws,
            may_be_anywhere: CHECK && spaces::special_pads_a_cell(bytes, delimiter),
        },
    }
}

/// Writes `base` plus the position of each bit. It writes in fours, since writing past the last, to be overwritten
/// later, is cheaper than a branch for each.
#[inline(always)]
fn write_positions(mut mask: u64, base: u32, out: &mut [u32]) {
    for group in out.as_chunks_mut::<4>().0 {
        for position in group {
            *position = base + mask.trailing_zeros();
            mask &= mask.wrapping_sub(1);
        }
        if mask == 0 {
            break;
        }
    }
}

/// By byte: the positions of its bits.
static BIT_POSITIONS: [[u32; 8]; 256] = {
    let mut positions = [[0; 8]; 256];
    let mut byte = 0;
    while byte < positions.len() {
        let mut bits = byte;
        while bits != 0 {
            positions[byte][(byte ^ bits).count_ones() as usize] = bits.trailing_zeros();
            bits &= bits - 1;
        }
        byte += 1;
    }
    positions
};

/// As [`write_positions`], with one vector for each byte of the mask, however many bits that has.
#[inline(always)]
fn write_dense_positions(mask: u64, base: u32, out: &mut [u32]) {
    let mut count = 0;
    for (number, byte) in (0..).zip(mask.to_le_bytes()) {
        let mut positions = BIT_POSITIONS[usize::from(byte)];
        for position in &mut positions {
            *position += base + number * u8::BITS;
        }
        out[count..count + positions.len()].copy_from_slice(&positions);
        count += byte.count_ones() as usize;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_flaw_is_found_only_in_a_range_that_has_it() {
        for position in 1..200 {
            let line = format!("{}\r\n{}\n", "x".repeat(position), "x".repeat(200));
            let flaws = index_lines(line.as_bytes(), b',', 0).flaws;
            for (start, length) in (0..200).flat_map(|start| [1, 63, 64, 65, 200].map(|length| (start, length))) {
                let bytes = start..start + length;
                assert_eq!(
                    flaws.first_in(bytes.clone()),
                    bytes.contains(&position).then_some(position)
                );
            }
        }
    }

    #[test]
    fn quotes_stay_open_from_one_step_to_the_next() {
        let step_bytes = STEP_WORDS * WORD_BYTES;
        for commas in step_bytes - 8..step_bytes + 8 {
            let line = format!("a,\"{}\",b\n", ",".repeat(commas));
            let expected = [0, 2, commas as u32 + 5, commas as u32 + 7];
            assert_eq!(cell_starts(line.as_bytes(), 0), expected);
            assert_eq!(index_lines(line.as_bytes(), b',', 0).starts, expected);
        }
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn every_instruction_set_finds_what_a_plain_loop_finds(text in "[a,\"\n\r é]{0,300}|[a,\n é]{0,300}") {
                let mut expected = vec![0];
    let mut inside = false;
                for (at, byte) in text.bytes().enumerate() {
                    inside ^= byte == b'"';
                    if !inside && matches!(byte, b',' | b'\n') {
                        expected.push(at as u32 + 1);
                    }
                }
                prop_assert_eq!(&cell_starts(text.as_bytes(), 0), &expected);
                prop_assert_eq!(&cell_starts(text.as_bytes(), text.len()), &expected);
                prop_assert_eq!(index_lines(text.as_bytes(), b',', 0), portable::<true, true>(text.as_bytes(), b',', 0));
            }
        }
}
