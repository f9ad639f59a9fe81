//! A result's file: the bytes that are downloaded, and then a checksum of 64 bits, little-endian, for each
//! [`BLOCK_BYTES`] of them. Format 1 has no checksums.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Blob, Durability, Staged, Store, checksum, seed_of};
use crate::model::job::StoredResult;
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;

/// Small, since a slow client's download holds a block or two in memory.
pub const BLOCK_BYTES: usize = 32 << 10;
const CHECKSUM_BYTES: usize = size_of::<u64>();
/// Checksums are fetched this many at a time, which is for 32 MiB of a result.
const CHECKSUMS_AT_ONCE: u64 = 1024;

fn block_checksum(file: Uuid, number: u64, block: &[u8]) -> u64 {
    checksum(0, block) ^ seed_of(file).wrapping_add(number)
}

pub struct ResultWriter {
    staged: Staged,
    checksums: Vec<u8>,
    /// A copy of the last block, while that is not full.
    open_block: Vec<u8>,
}

impl ResultWriter {
    pub fn new(store: &Arc<Store>) -> Result<Self> {
        Ok(Self {
            staged: Staged::new(store, Durability::Durable)?,
            checksums: Vec::new(),
            open_block: Vec::new(),
        })
    }

    fn add_checksum(&mut self, block: &[u8]) {
        let number = (self.checksums.len() / CHECKSUM_BYTES) as u64;
        self.checksums.put_u64_le(block_checksum(self.staged.id, number, block));
    }

    fn close_block(&mut self) {
        let mut block = std::mem::take(&mut self.open_block);
        self.add_checksum(&block);
        block.clear();
        self.open_block = block;
    }

    /// Its whole file, which is still to be published.
    pub fn finish(mut self) -> Result<(StoredResult, Staged)> {
        if !self.open_block.is_empty() {
            self.close_block();
        }
        let stored = StoredResult {
            file: self.staged.id,
            bytes: self.staged.length,
            has_checksums: true,
        };
        self.staged.write_all(&self.checksums)?;
        Ok((stored, self.staged))
    }
}

impl Write for ResultWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.len().min(BLOCK_BYTES - self.open_block.len()));
            if piece.len() == BLOCK_BYTES {
                self.add_checksum(piece);
            } else {
                self.open_block.extend_from_slice(piece);
                if self.open_block.len() == BLOCK_BYTES {
                    self.close_block();
                }
            }
            rest = after;
        }
        self.staged.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct ResultReader {
    blob: Blob,
    stored: StoredResult,
    /// The checksums that were fetched last, and the number of the first one's block.
    checksums: Mutex<Option<(u64, Bytes)>>,
}

impl ResultReader {
    pub fn open(store: &Store, stored: StoredResult) -> Result<Self> {
        Ok(Self {
            blob: store.blob(stored.file, &Stop::default())?,
            stored,
            checksums: Mutex::default(),
        })
    }

    pub fn is_local(&self) -> bool {
        self.blob.is_local()
    }

    fn stored_checksum(&self, number: u64) -> Result<u64> {
        let first = number - number % CHECKSUMS_AT_ONCE;
        let mut cached = self.checksums.lock();
        let checksums = match cached.take() {
            Some((cached_first, checksums)) if cached_first == first => checksums,
            _ => {
                let count = CHECKSUMS_AT_ONCE.min(self.stored.bytes.div_ceil(BLOCK_BYTES as u64) - first);
                self.blob.read(
                    self.stored.bytes + first * CHECKSUM_BYTES as u64,
                    count as usize * CHECKSUM_BYTES,
                )?
            }
        };
        let (_, checksums) = cached.insert((first, checksums));
        Ok((&checksums[(number - first) as usize * CHECKSUM_BYTES..]).get_u64_le())
    }

    /// Every block that `range` touches is verified whole.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        debug_assert!(range.end <= self.stored.bytes);
        let first_block = range.start / BLOCK_BYTES as u64;
        let start = first_block * BLOCK_BYTES as u64;
        let end = range.end.next_multiple_of(BLOCK_BYTES as u64).min(self.stored.bytes);
        let bytes = self.blob.read(start, (end - start) as usize)?;
        if self.stored.has_checksums {
            for (number, block) in (first_block..).zip(bytes.chunks(BLOCK_BYTES)) {
                if self.stored_checksum(number)? != block_checksum(self.stored.file, number, block) {
                    let offset = number * BLOCK_BYTES as u64;
                    return Err(Error::damaged_file(
                        self.stored.file,
                        format_args!("fails its checksum at byte {offset}"),
                    ));
                }
            }
        }
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }
}
