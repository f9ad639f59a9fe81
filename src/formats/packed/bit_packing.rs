//! Writes and reads each value's distance from the least in a few bits, lowest bit first, as the library does.
//!
//! The library knows the width only as it runs. Where that is a constant, a group is a few shifts.

use std::io;

use tantivy_bitpacker::{BitPacker, BitUnpacker};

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

/// Each value is read as a whole word, so it ends before the last word of `packed`. Returns how many values it set.
fn unpack_groups<const BITS: usize>(packed: &[u8], least: i64, values: &mut [i64]) -> usize {
    const WORD_BYTES: usize = size_of::<u64>();
    let windows = packed.windows(BITS + WORD_BYTES).step_by(BITS);
    let mut unpacked = 0;
    for (group, bytes) in values.as_chunks_mut::<GROUP>().0.iter_mut().zip(windows) {
        let bytes = &bytes[..BITS + WORD_BYTES];
        for (position, value) in group.iter_mut().enumerate() {
            let (byte, shift) = (position * BITS / 8, position * BITS % 8);
            let word = bytes[byte..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            *value = least.wrapping_add_unsigned((word >> shift) & (u64::MAX >> (WORD_BITS - BITS)));
        }
        unpacked += GROUP;
    }
    unpacked
}

/// `packed` has `count` distances of the unpacker's width.
pub fn unpack(packed: &[u8], least: i64, unpacker: BitUnpacker, count: usize) -> Vec<i64> {
    let mut values = vec![0; count];
    macro_rules! by_width {
        ($($width:literal)*) => {
            match unpacker.bit_width() {
                0 => return vec![least; count],
                $($width => unpack_groups::<$width>(packed, least, &mut values),)*
                _ => 0,
            }
        };
    }
    let unpacked: usize = by_width!(
        1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
        33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 64
    );
    for (position, value) in values.iter_mut().enumerate().skip(unpacked) {
        *value = least.wrapping_add_unsigned(unpacker.get(position as u32, packed));
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_unpacks_to_what_was_packed() {
        const LEAST: i64 = -7;
        let mut rng = fastrand::Rng::with_seed(1);
        for (bits, count) in (0..=56)
            .chain([64])
            .flat_map(|bits| [0, 7, 16, 203].map(|count| (bits, count)))
        {
            let distances = (0..count).map(|_| rng.u64(..).unbounded_shr(64 - u32::from(bits)));
            let values = Vec::from_iter(distances.map(|distance| LEAST.wrapping_add_unsigned(distance)));
            let mut packed = Vec::new();
            pack(&values, LEAST, bits, &mut packed).unwrap();
            assert_eq!(
                unpack(&packed, LEAST, BitUnpacker::new(bits), count),
                values,
                "{bits} bits"
            );
        }
    }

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
