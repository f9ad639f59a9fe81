//! The frame of an Avro container file. The Avro library decodes and encodes the records; it does not
//! notice a file that was cut, bound what a block decompresses to, or write a given schema into the header.

use std::io::{self, Read};

pub const SYNC_BYTES: usize = 16;

pub fn push_long(out: &mut Vec<u8>, value: u64) {
    let mut rest = value << 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub fn read_long(source: &mut impl Read) -> io::Result<i64> {
    let mut value = 0_u64;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        source.read_exact(&mut byte)?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok((value >> 1) as i64 ^ -((value & 1) as i64));
        }
    }
    Err(io::Error::other("a number does not end"))
}

pub fn header(schema: &[u8], codec: &str, sync: &[u8; SYNC_BYTES]) -> Vec<u8> {
    let mut out = b"Obj\x01".to_vec();
    push_long(&mut out, 2);
    for text in [b"avro.schema", schema, b"avro.codec", codec.as_bytes()] {
        push_long(&mut out, text.len() as u64);
        out.extend_from_slice(text);
    }
    out.push(0);
    out.extend_from_slice(sync);
    out
}
