//! The directory of a packed segment: for each block, where each column lies, its checksum, and its bounds.
//!
//! A block's *listing* has an entry for each column, and then the checksum of those (64 bits). An entry is the column's
//! start in the block and its length (32 bits each), its checksum, and its least and greatest value (64 bits each).
//! Where it has no such values, the least is the greater.

use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};

use super::{Scratch, Store, checksum};
use crate::formats::packed;
use crate::model::Result;

const ENTRY_BYTES: usize = 32;
/// A block has a listing only if it is so many times as large. One of thousands of short columns is read whole.
const LEAST_BLOCK_TO_LISTING: usize = 8;
/// So much of a directory is in memory at a time, as it is written and as it is read.
pub const PAGE_BYTES: usize = 256 << 10;

pub struct Entry {
    /// Within its block.
    pub extent: Range<usize>,
    pub checksum: u64,
    /// As [`packed::ColumnSummary::bounds`].
    pub bounds: Option<RangeInclusive<i64>>,
}

/// It is empty for a block that has none.
#[derive(Default)]
pub struct Listing(Bytes);

impl Listing {
    /// Nothing where it fails its checksum, of which that of its block is the seed.
    pub(super) fn checked(stored: Bytes, block_checksum: u64) -> Option<Self> {
        let (entries, own) = stored.split_last_chunk::<8>()?;
        (u64::from_le_bytes(*own) == checksum(block_checksum, entries)).then(|| Self(stored.slice(..entries.len())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entry(&self, column: usize) -> Option<Entry> {
        let mut entry = self.0.as_chunks::<ENTRY_BYTES>().0.get(column)?.as_slice();
        let start = entry.get_u32_le() as usize;
        let end = start + entry.get_u32_le() as usize;
        let checksum = entry.get_u64_le();
        let bounds = entry.get_i64_le()..=entry.get_i64_le();
        Some(Entry {
            extent: start..end,
            checksum,
            bounds: (!bounds.is_empty()).then_some(bounds),
        })
    }
}

/// It holds the listings until the last block has been written.
pub(super) struct DirectoryWriter {
    store: Arc<Store>,
    earlier: Option<Scratch>,
    latest: Vec<u8>,
}

impl DirectoryWriter {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            store: store.clone(),
            earlier: None,
            latest: Vec::new(),
        }
    }

    /// Returns the length of the block's listing. The block is shorter than 4 GiB.
    pub fn push(&mut self, block: &[u8], rows: usize, block_checksum: u64) -> Result<u32> {
        let columns = packed::summarize(block, rows)?;
        if columns.len() * ENTRY_BYTES * LEAST_BLOCK_TO_LISTING > block.len() {
            return Ok(0);
        }
        if self.latest.len() >= PAGE_BYTES {
            let earlier = self.earlier.take().map_or_else(|| self.store.scratch(), Ok)?;
            self.earlier.insert(earlier).append(&self.latest)?;
            self.latest.clear();
        }
        let start = self.latest.len();
        for packed::ColumnSummary { extent, bounds } in columns {
            let (least, greatest) = bounds.map_or((i64::MAX, i64::MIN), RangeInclusive::into_inner);
            self.latest.put_u32_le(extent.start as u32);
            self.latest.put_u32_le(extent.len() as u32);
            self.latest.put_u64_le(checksum(0, &block[extent]));
            self.latest.put_i64_le(least);
            self.latest.put_i64_le(greatest);
        }
        let own = checksum(block_checksum, &self.latest[start..]);
        self.latest.put_u64_le(own);
        Ok((self.latest.len() - start) as u32)
    }

    pub fn finish(self, out: &mut impl Write) -> Result<()> {
        if let Some(earlier) = &self.earlier {
            io::copy(&mut earlier.reader()?, out)?;
        }
        Ok(out.write_all(&self.latest)?)
    }
}
