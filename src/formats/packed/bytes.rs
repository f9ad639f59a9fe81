//! A run of bytes: its length and its stored length (32 bits each), and then itself. Where the two lengths differ, it
//! is compressed as one LZ4 block.

use arrow::buffer::Buffer;
use bytes::BufMut;

use super::{Packing, damaged};
use crate::model::{Error, Result};

/// Compression must save one part in this many, to be worth the time that every reader spends on it.
const LEAST_SAVING: usize = 5;

/// What is still to be read of a block.
pub struct Cursor(Buffer);

impl Cursor {
    pub fn new(bytes: Buffer) -> Self {
        Self(bytes)
    }

    pub fn take(&mut self, length: usize) -> Result<Buffer> {
        if length > self.0.len() {
            return Err(damaged());
        }
        let taken = self.0.slice_with_length(0, length);
        self.0.advance(length);
        Ok(taken)
    }

    pub fn array<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH]> {
        let bytes = self.0.first_chunk().copied().ok_or_else(damaged)?;
        self.0.advance(LENGTH);
        Ok(bytes)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn count(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }
}

pub fn pack(bytes: &[u8], packing: Packing, out: &mut Vec<u8>) -> Result<()> {
    let compressed = (packing == Packing::Small)
        .then(|| lz4_flex::block::compress(bytes))
        .filter(|compressed| compressed.len() < bytes.len() - bytes.len() / LEAST_SAVING);
    let stored = compressed.as_deref().unwrap_or(bytes);
    for length in [bytes.len(), stored.len()] {
        out.put_u32_le(length.try_into().map_err(Error::internal)?);
    }
    out.extend_from_slice(stored);
    Ok(())
}

/// As [`pack`], for the `length` bytes that `append` adds to a vector.
pub fn pack_appended(
    length: usize,
    append: impl FnOnce(&mut Vec<u8>),
    packing: Packing,
    out: &mut Vec<u8>,
) -> Result<()> {
    if packing == Packing::Small {
        let mut bytes = Vec::new();
        append(&mut bytes);
        return pack(&bytes, packing, out);
    }
    let length = length.try_into().map_err(Error::internal)?;
    out.put_u32_le(length);
    out.put_u32_le(length);
    append(out);
    Ok(())
}

/// The bytes are in memory of their own, so they do not hold on to the whole block.
pub fn unpack(cursor: &mut Cursor) -> Result<Buffer> {
    unpack_with(cursor, |stored| Buffer::from(stored.as_slice()))
}

/// As [`unpack`], for bytes that are not kept. They may be a part of the block.
pub fn unpack_in_place(cursor: &mut Cursor) -> Result<Buffer> {
    unpack_with(cursor, |stored| stored)
}

/// `uncompressed` is given the bytes where they are stored as they are.
fn unpack_with(cursor: &mut Cursor, uncompressed: fn(Buffer) -> Buffer) -> Result<Buffer> {
    let length = cursor.count()?;
    let stored_length = cursor.count()?;
    let stored = cursor.take(stored_length)?;
    if stored_length == length {
        return Ok(uncompressed(stored));
    }
    let bytes = lz4_flex::block::decompress(&stored, length).map_err(|_| damaged())?;
    Ok(Buffer::from_vec(bytes))
}
