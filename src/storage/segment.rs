//! A segment's file: its blocks one after another, and then a footer. Numbers are little-endian.
//!
//! | format | for each block | then |
//! | --- | --- | --- |
//! | 1 | length and rows (32 bits each) | the count of blocks (64 bits), `joindsg1` |
//! | 2 | length, rows and checksum (64 bits) | the checksum of those entries (64 bits), `joindsg2` |
//! | 3 | those, and the length of its listing (32 bits) | the count of blocks, the checksum of all that, `joindsg3` |
//!
//! Format 3 is for packed blocks. Their [directory](super::directory) lies between them and the rest of the footer.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;
use uuid::Uuid;

use super::directory::{DirectoryWriter, Listing, PAGE_BYTES};
use super::pins::Transient;
use super::{Blob, Durability, FilePin, Scratch, Staged, Store, checksum, seed_of};
use crate::formats::read::InPlaceFile;
use crate::model::dataset::{BlockFormat, Segment};
use crate::model::dead_rows::DeadRows;
use crate::model::{Column, Error, Result};
use crate::runtime::stop::Stop;

const MAGIC_1: &[u8; 8] = b"joindsg1";
const MAGIC_2: &[u8; 8] = b"joindsg2";
const MAGIC_3: &[u8; 8] = b"joindsg3";
/// In format 3: what the footer has for each block, and what follows those.
const BLOCK_ENTRY_BYTES: u64 = 20;
const TRAILER_BYTES: u64 = 24;

#[derive(Clone, Copy)]
pub struct Block {
    offset: u64,
    pub length: u32,
    pub rows: u32,
    /// Format 1 has none.
    checksum: Option<u64>,
    /// From the start of the directory.
    listing_offset: u64,
    /// It is 0 for a block without a listing.
    listing_length: u32,
}

impl Block {
    fn listing_end(&self) -> u64 {
        self.listing_offset + u64::from(self.listing_length)
    }
}

pub struct SegmentWriter {
    staged: Staged,
    blocks: Vec<Block>,
    directory: DirectoryWriter,
}

impl SegmentWriter {
    pub fn new(store: &Arc<Store>, durability: Durability) -> Result<Self> {
        Ok(Self {
            staged: Staged::new(store, durability)?,
            blocks: Vec::new(),
            directory: DirectoryWriter::new(store),
        })
    }

    pub fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.blocks.push(Block {
            offset: self.staged.length,
            length: block.len().try_into().map_err(Error::internal)?,
            rows: rows.try_into().map_err(Error::internal)?,
            checksum: Some(checksum(0, block)),
            listing_offset: self.blocks.last().map_or(0, Block::listing_end),
            listing_length: 0,
        });
        Ok(self.staged.write_all(block)?)
    }

    /// As [`Self::push`], for a block that has just been packed. Its columns can then be read one by one.
    pub fn push_packed(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.push(block, rows)?;
        if let Some(pushed) = self.blocks.last_mut() {
            pushed.listing_length = self.directory.push(block, rows, pushed.checksum.unwrap_or_default())?;
        }
        Ok(())
    }

    /// The blocks so far, whose listings cannot be read yet.
    pub fn reader(&self) -> SegmentReader {
        SegmentReader {
            blob: self.staged.blob(),
            blocks: self.blocks.clone(),
            page: Mutex::default(),
        }
    }

    pub fn publish(
        self,
        format: BlockFormat,
        columns: Vec<Column>,
        nulls: Vec<u64>,
        stop: &Stop,
    ) -> Result<(Segment, FilePin)> {
        let (segment, file) = self.finish(format, columns, nulls)?;
        Ok((segment, file.publish(stop)?))
    }

    /// Its whole file, which is still to be published.
    pub fn finish(mut self, format: BlockFormat, columns: Vec<Column>, nulls: Vec<u64>) -> Result<(Segment, Staged)> {
        let segment = Segment {
            file: self.staged.id,
            format,
            rows: self.blocks.iter().map(|block| u64::from(block.rows)).sum(),
            dead: DeadRows::default(),
            bytes: self.staged.length,
            unpacked_bytes: None,
            largest_block: self.blocks.iter().map(|block| block.length).max().unwrap_or(0),
            columns,
            nulls,
            statistics: Vec::new(),
            in_place: None,
        };
        self.directory.finish(&mut self.staged)?;
        self.staged.write_all(&footer(segment.file, &self.blocks))?;
        Ok((segment, self.staged))
    }
}

fn footer(file: Uuid, blocks: &[Block]) -> Vec<u8> {
    let has_directory = blocks.iter().any(|block| block.listing_length > 0);
    let mut footer = Vec::new();
    for block in blocks {
        footer.put_u32_le(block.length);
        footer.put_u32_le(block.rows);
        footer.put_u64_le(block.checksum.unwrap_or_default());
        if has_directory {
            footer.put_u32_le(block.listing_length);
        }
    }
    if has_directory {
        footer.put_u64_le(blocks.len() as u64);
    }
    footer.put_u64_le(checksum(seed_of(file), &footer));
    footer.put_slice(if has_directory { MAGIC_3 } else { MAGIC_2 });
    footer
}

/// Describes one block of lines with so many `bytes`.
pub fn of_lines(file: Uuid, bytes: u32, rows: usize, columns: Vec<Column>, nulls: Vec<u64>) -> Segment {
    Segment {
        file,
        format: BlockFormat::Lines,
        rows: rows as u64,
        dead: DeadRows::default(),
        bytes: bytes.into(),
        unpacked_bytes: None,
        largest_block: bytes,
        columns,
        nulls,
        statistics: Vec::new(),
        in_place: None,
    }
}

/// A segment of one block of lines, which lasts while it is pinned and never reaches a disk.
pub fn in_memory(
    store: &Store,
    mut bytes: Vec<u8>,
    rows: usize,
    columns: Vec<Column>,
    nulls: Vec<u64>,
) -> (Segment, FilePin) {
    let block = Block {
        offset: 0,
        length: bytes.len() as u32,
        rows: rows as u32,
        checksum: Some(checksum(0, &bytes)),
        listing_offset: 0,
        listing_length: 0,
    };
    let segment = of_lines(Uuid::new_v4(), block.length, rows, columns, nulls);
    bytes.extend(footer(segment.file, &[block]));
    let pin = store
        .pins()
        .pin_transient(segment.file, Transient::Memory(bytes.into()));
    (segment, pin)
}

/// A segment that is a Parquet file, and lasts while it is pinned. A `copy` is that file, and stays counted for as long.
pub fn in_place(
    store: &Store,
    parquet: InPlaceFile,
    copy: Option<Scratch>,
    columns: Vec<Column>,
    nulls: Vec<u64>,
) -> (Segment, FilePin) {
    let segment = Segment {
        file: Uuid::new_v4(),
        format: BlockFormat::Packed,
        rows: parquet.rows,
        dead: DeadRows::default(),
        bytes: parquet.bytes,
        unpacked_bytes: None,
        largest_block: 0,
        columns,
        nulls,
        statistics: parquet.statistics,
        in_place: Some(parquet.scan),
    };
    let transient = Transient::File {
        file: parquet.file,
        _charge: copy.map_or_else(|| store.quota().charge(), Scratch::into_charge),
    };
    let pin = store.pins().pin_transient(segment.file, transient);
    (segment, pin)
}

pub struct SegmentReader {
    blob: Blob,
    blocks: Vec<Block>,
    /// The part of the directory that was read last, after its offset there.
    page: Mutex<(u64, Bytes)>,
}

/// Where the directory ends, in a footer that lies at `footer`. It may have none.
fn directory_end(blob: &Blob, footer: Range<u64>) -> Result<u64> {
    // A bucket keeps what was fetched, so this one request mostly serves for the whole footer.
    let wanted = if blob.is_local() {
        TRAILER_BYTES
    } else {
        4 * PAGE_BYTES as u64
    };
    let length = wanted.min(footer.end - footer.start);
    let tail = blob.read(footer.end - length, length as usize)?;
    let end = || {
        let (counted, _checksum) = tail.strip_suffix(MAGIC_3)?.split_last_chunk::<8>()?;
        let entry_bytes = u64::from_le_bytes(*counted.last_chunk()?).checked_mul(BLOCK_ENTRY_BYTES)?;
        footer.end.checked_sub(TRAILER_BYTES)?.checked_sub(entry_bytes)
    };
    Ok(end().unwrap_or(0).max(footer.start))
}

fn read_footer(file: Uuid, footer: &[u8]) -> Option<Vec<Block>> {
    let (rest, magic) = footer.split_last_chunk::<8>()?;
    let (mut entries, last_number) = rest.split_last_chunk::<8>()?;
    let last_number = u64::from_le_bytes(*last_number);
    let is_whole = match magic {
        MAGIC_1 => last_number.checked_mul(8) == Some(entries.len() as u64),
        MAGIC_2 | MAGIC_3 => last_number == checksum(seed_of(file), entries),
        _ => false,
    };
    if !is_whole {
        return None;
    }
    if magic == MAGIC_3 {
        entries = entries.split_last_chunk::<8>()?.0;
    }
    let mut blocks = Vec::new();
    let mut offset = 0;
    while entries.has_remaining() {
        let length = entries.try_get_u32_le().ok()?;
        let rows = entries.try_get_u32_le().ok()?;
        let checksum = if magic == MAGIC_1 {
            None
        } else {
            Some(entries.try_get_u64_le().ok()?)
        };
        let listing_length = if magic == MAGIC_3 {
            entries.try_get_u32_le().ok()?
        } else {
            0
        };
        let listing_offset = blocks.last().map_or(0, Block::listing_end);
        blocks.push(Block {
            offset,
            length,
            rows,
            checksum,
            listing_offset,
            listing_length,
        });
        offset += u64::from(length);
    }
    Some(blocks)
}

impl SegmentReader {
    pub fn open(store: &Store, segment: &Segment, stop: &Stop) -> Result<Self> {
        let blob = store.blob(segment.file, stop)?;
        let end = blob.len()?;
        if end < segment.bytes {
            return Err(Error::damaged_file(segment.file, "is cut short"));
        }
        let start = match segment.format {
            BlockFormat::Packed => directory_end(&blob, segment.bytes..end)?,
            BlockFormat::Lines | BlockFormat::Arrays => segment.bytes,
        };
        let is_as_named = |blocks: &Vec<Block>| {
            blocks.iter().map(|block| u64::from(block.length)).sum::<u64>() == segment.bytes
                && blocks.iter().map(|block| u64::from(block.rows)).sum::<u64>() == segment.stored_rows()
                && blocks.last().map_or(0, Block::listing_end) == start - segment.bytes
        };
        match read_footer(segment.file, &blob.read(start, (end - start) as usize)?).filter(is_as_named) {
            Some(blocks) => Ok(Self {
                blob,
                blocks,
                page: Mutex::default(),
            }),
            None => Err(Error::damaged_file(segment.file, "has a wrong footer")),
        }
    }

    /// For a segment that stands for one block of lines, and has no file.
    pub fn of_lines(segment: &Segment, lines: Bytes) -> Self {
        let block = Block {
            offset: 0,
            length: lines.len() as u32,
            rows: segment.rows as u32,
            checksum: None,
            listing_offset: 0,
            listing_length: 0,
        };
        Self {
            blob: Blob::of_bytes(segment.file, lines),
            blocks: vec![block],
            page: Mutex::default(),
        }
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn has_checksums(&self) -> bool {
        self.blocks.iter().all(|block| block.checksum.is_some())
    }

    pub fn read(&self, block: Block) -> Result<Bytes> {
        let bytes = self.blob.read(block.offset, block.length as usize)?;
        if block.checksum.is_some_and(|stored| stored != checksum(0, &bytes)) {
            return Err(self.damaged(block));
        }
        Ok(bytes)
    }

    /// It is quickest for blocks that are asked for in their order.
    pub fn listing(&self, block: Block) -> Result<Listing> {
        let Some(last) = self.blocks.last().filter(|_| block.listing_length > 0) else {
            return Ok(Listing::default());
        };
        let offset = last.offset + u64::from(last.length) + block.listing_offset;
        let length = block.listing_length as usize;
        let mut page = self.page.lock();
        if block.listing_offset < page.0 || block.listing_end() > page.0 + page.1.len() as u64 {
            let rest = (last.listing_end() - block.listing_offset) as usize;
            *page = (
                block.listing_offset,
                self.blob.read(offset, rest.min(PAGE_BYTES).max(length))?,
            );
        }
        let start = (block.listing_offset - page.0) as usize;
        Listing::checked(page.1.slice(start..start + length), block.checksum.unwrap_or_default())
            .ok_or_else(|| self.damaged_at(offset))
    }

    pub(super) fn is_local(&self) -> bool {
        self.blob.is_local()
    }

    /// A part of a block.
    pub(super) fn read_unchecked(&self, block: Block, part: Range<usize>) -> Result<Bytes> {
        self.blob.read(block.offset + part.start as u64, part.len())
    }

    pub(super) fn damaged(&self, block: Block) -> Error {
        self.damaged_at(block.offset)
    }

    fn damaged_at(&self, offset: u64) -> Error {
        Error::damaged_file(self.blob.id, format_args!("fails its checksum at byte {offset}"))
    }
}
