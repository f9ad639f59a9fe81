//! A segment's file: its blocks one after another, and then a footer. Numbers are little-endian.
//!
//! | format | for each block | then |
//! | --- | --- | --- |
//! | 1 | length and rows (32 bits each) | the count of blocks (64 bits), `joindsg1` |
//! | 2 | length, rows and checksum (64 bits) | the checksum of those entries (64 bits), `joindsg2` |

use std::io::Write;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::pins::Transient;
use super::{Blob, Durability, FilePin, Staged, Store, checksum, seed_of};
use crate::model::dataset::{BlockFormat, Segment};
use crate::model::{Column, Error, Result};
use crate::runtime::stop::Stop;

const MAGIC_1: &[u8; 8] = b"joindsg1";
const MAGIC_2: &[u8; 8] = b"joindsg2";

#[derive(Clone, Copy)]
pub struct Block {
    offset: u64,
    pub length: u32,
    pub rows: u32,
    /// Format 1 has none.
    checksum: Option<u64>,
}

pub struct SegmentWriter {
    staged: Staged,
    blocks: Vec<Block>,
}

impl SegmentWriter {
    pub fn new(store: &Arc<Store>, durability: Durability) -> Result<Self> {
        Ok(Self {
            staged: Staged::new(store, durability)?,
            blocks: Vec::new(),
        })
    }

    pub fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.blocks.push(Block {
            offset: self.staged.length,
            length: block.len().try_into().map_err(Error::internal)?,
            rows: rows.try_into().map_err(Error::internal)?,
            checksum: Some(checksum(0, block)),
        });
        Ok(self.staged.write_all(block)?)
    }

    /// The blocks so far.
    pub fn reader(&self) -> SegmentReader {
        SegmentReader {
            blob: Blob::of_file(self.staged.id, self.staged.file.clone()),
            blocks: self.blocks.clone(),
        }
    }

    pub fn publish(
        mut self,
        format: BlockFormat,
        columns: Vec<Column>,
        nulls: Vec<u64>,
        stop: &Stop,
    ) -> Result<(Segment, FilePin)> {
        let segment = Segment {
            file: self.staged.id,
            format,
            rows: self.blocks.iter().map(|block| u64::from(block.rows)).sum(),
            bytes: self.staged.length,
            unpacked_bytes: None,
            largest_block: self.blocks.iter().map(|block| block.length).max().unwrap_or(0),
            columns,
            nulls,
        };
        self.staged.write_all(&footer(segment.file, &self.blocks))?;
        Ok((segment, self.staged.publish(stop)?))
    }
}

fn footer(file: Uuid, blocks: &[Block]) -> Vec<u8> {
    let mut footer = Vec::new();
    for block in blocks {
        footer.put_u32_le(block.length);
        footer.put_u32_le(block.rows);
        footer.put_u64_le(block.checksum.unwrap_or_default());
    }
    footer.put_u64_le(checksum(seed_of(file), &footer));
    footer.put_slice(MAGIC_2);
    footer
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
    };
    let segment = Segment {
        file: Uuid::new_v4(),
        format: BlockFormat::Lines,
        rows: rows as u64,
        bytes: block.length.into(),
        unpacked_bytes: None,
        largest_block: block.length,
        columns,
        nulls,
    };
    bytes.extend(footer(segment.file, &[block]));
    let pin = store
        .pins()
        .pin_transient(segment.file, Transient::Memory(bytes.into()));
    (segment, pin)
}

pub struct SegmentReader {
    blob: Blob,
    blocks: Vec<Block>,
}

fn read_footer(file: Uuid, footer: &[u8]) -> Option<Vec<Block>> {
    let (rest, magic) = footer.split_last_chunk::<8>()?;
    let (mut entries, last_number) = rest.split_last_chunk::<8>()?;
    let last_number = u64::from_le_bytes(*last_number);
    let is_whole = match magic {
        MAGIC_1 => last_number.checked_mul(8) == Some(entries.len() as u64),
        MAGIC_2 => last_number == checksum(seed_of(file), entries),
        _ => false,
    };
    if !is_whole {
        return None;
    }
    let mut blocks = Vec::new();
    let mut offset = 0;
    while entries.has_remaining() {
        let length = entries.try_get_u32_le().ok()?;
        let rows = entries.try_get_u32_le().ok()?;
        let checksum = if magic == MAGIC_2 {
            Some(entries.try_get_u64_le().ok()?)
        } else {
            None
        };
        blocks.push(Block {
            offset,
            length,
            rows,
            checksum,
        });
        offset += u64::from(length);
    }
    Some(blocks)
}

impl SegmentReader {
    pub fn open(store: &Store, segment: &Segment, stop: &Stop) -> Result<Self> {
        let blob = store.blob(segment.file, stop)?;
        let footer_bytes = blob
            .len()?
            .checked_sub(segment.bytes)
            .ok_or_else(|| Error::damaged_file(segment.file, "is cut short"))?;
        let is_as_named = |blocks: &Vec<Block>| {
            blocks.iter().map(|block| u64::from(block.length)).sum::<u64>() == segment.bytes
                && blocks.iter().map(|block| u64::from(block.rows)).sum::<u64>() == segment.rows
        };
        match read_footer(segment.file, &blob.read(segment.bytes, footer_bytes as usize)?).filter(is_as_named) {
            Some(blocks) => Ok(Self { blob, blocks }),
            None => Err(Error::damaged_file(segment.file, "has a wrong footer")),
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
            return Err(Error::damaged_file(
                self.blob.id,
                format_args!("fails its checksum at byte {}", block.offset),
            ));
        }
        Ok(bytes)
    }
}
