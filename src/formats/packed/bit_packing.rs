//! Writes each value's distance from the least in a few bits, lowest bit first, as the library unpacks them.
//!
//! The library's own packer branches on every value. Where the width is a constant, a group is a few shifts.

use std::io;

use tantivy_bitpacker::BitPacker;

/// So many values fill whole bytes, whatever their width.
const GROUP: usize = 8;
const WORD_BITS: usize = u64::BITS as usize;

fn pack_groups<const BITS: usize>(groups: &[[i64; GROUP]], least: i64, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + groups.len() * BITS, 0);
    for (group, packed) in groups.iter().zip(out[start..].as_chunks_mut::<BITS>().0) {
        let mut words = [0_u64; GROUP];
        for (position, value) in group.iter().enumerate() {
            let distance = value.wrapping_sub(least) as u64;
            let (word, shift) = (position * BITS / WORD_BITS, position * BITS % WORD_BITS);
            words[word] |= distance << shift;
            if shift + BITS > WORD_BITS {
                words[word + 1] |= distance >> (WORD_BITS - shift);
            }
        }
        for (bytes, word) in packed.chunks_mut(size_of::<u64>()).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
        }
    }
}

/// Every distance fits in `bits`.
pub fn pack(values: &[i64], least: i64, bits: u8, out: &mut Vec<u8>) -> io::Result<()> {
    let (groups, after_groups) = values.as_chunks();
    macro_rules! by_width {
        ($($width:literal)*) => {
            match bits {
                0 => return Ok(()),
                $($width => {
                    pack_groups::<$width>(groups, least, out);
                    after_groups
                })*
                _ => values,
            }
        };
    }
    let rest = by_width!(
        1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
        33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 64
    );
    let mut packer = BitPacker::new();
    for value in rest {
        packer.write(value.wrapping_sub(least) as u64, bits, out)?;
    }
    packer.close(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_has_the_bytes_that_the_library_writes() {
        const LEAST: i64 = -7;
        let mut rng = fastrand::Rng::with_seed(1);
        for (bits, count) in (0..=64).flat_map(|bits| [0, 7, 8, 29].map(|count| (bits, count))) {
            let distances = Vec::from_iter((0..count).map(|_| rng.u64(..).unbounded_shr(64 - u32::from(bits))));
            let values = Vec::from_iter(distances.iter().map(|distance| LEAST.wrapping_add_unsigned(*distance)));
            let (mut own, mut expected) = (vec![9], vec![9]);
            pack(&values, LEAST, bits, &mut own).unwrap();
            let mut packer = BitPacker::new();
            for distance in distances {
                packer.write(distance, bits, &mut expected).unwrap();
            }
            packer.close(&mut expected).unwrap();
            assert_eq!(own, expected, "{count} values of {bits} bits");
        }
    }
}
