//! Parquet's hybrid of runs and bit-packing, in which pages have a dictionary's codes, and which rows are null.
//!
//! Each run starts with a varint, whose lowest bit says whether it is packed. The others count the repeats of its one
//! value, or its packed groups of eight values.

const GROUP: usize = 8;

pub fn push_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn push_repeats(value: u16, count: usize, bits: u32, out: &mut Vec<u8>) {
    push_varint(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..bits.div_ceil(8) as usize]);
}

fn push_packed(groups: &[[u16; GROUP]], bits: u32, out: &mut Vec<u8>) {
    let pack = |half: &[u16]| {
        let shift_in = |packed: u64, value: &u16| (packed << bits) | u64::from(*value);
        u128::from(half.iter().rev().fold(0, shift_in))
    };
    push_varint((groups.len() << 1) | 1, out);
    for group in groups {
        let (low, high) = group.split_at(GROUP / 2);
        let packed = pack(low) | (pack(high) << (GROUP as u32 / 2 * bits));
        // A copy of a fixed length is one instruction.
        let end = out.len() + bits as usize;
        out.extend_from_slice(&packed.to_le_bytes());
        out.truncate(end);
    }
}

/// Each of `values` fits in `bits`, which are 1 to 16. The last group is padded: readers know the count.
pub fn push(values: &[u16], bits: u32, out: &mut Vec<u8>) {
    let repeated = |group: &[u16; GROUP]| (*group == [group[0]; GROUP]).then_some(group[0]);
    let (groups, rest) = values.as_chunks::<GROUP>();
    for run in groups.chunk_by(|group, next| repeated(group) == repeated(next)) {
        match repeated(&run[0]) {
            Some(value) => push_repeats(value, run.len() * GROUP, bits, out),
            None => push_packed(run, bits, out),
        }
    }
    if !rest.is_empty() {
        let mut last = [0; GROUP];
        last[..rest.len()].copy_from_slice(rest);
        push_packed(&[last], bits, out);
    }
}
