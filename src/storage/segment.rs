//! A segment's file: its blocks one after another, then each block's length and count of rows (32 bits each),
//! then the count of blocks (64 bits) and [`MAGIC`]. Numbers are little-endian.

use std::io::Write;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::{Blob, Hold, Staged, Store};
use crate::model::dataset::{Layout, Segment};
use crate::model::{Column, Error, Result};

const MAGIC: &[u8; 8] = b"joindsg1";

#[derive(Clone, Copy)]
pub struct Block {
    offset: u64,
    pub length: u32,
    pub rows: u32,
}

pub struct SegmentWriter {
    staged: Staged,
    blocks: Vec<Block>,
}

impl SegmentWriter {
    pub fn new(store: &Arc<Store>, durable: bool) -> Result<Self> {
        Ok(Self { staged: store.stage(durable)?, blocks: Vec::new() })
    }

    pub fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.blocks.push(Block { offset: self.staged.length, length: block.len() as u32, rows: rows as u32 });
        Ok(self.staged.write_all(block)?)
    }

    /// The blocks so far.
    pub fn reader(&self) -> Result<SegmentReader> {
        Ok(SegmentReader { blob: Blob::File(self.staged.file.try_clone()?), blocks: self.blocks.clone() })
    }

    pub fn publish(self, layout: Layout, columns: Vec<Column>, nulls: Vec<u64>) -> Result<(Segment, Hold)> {
        let rows = self.blocks.iter().map(|block| u64::from(block.rows)).sum();
        self.seal().map(|(file, bytes, hold)| (Segment { file, layout, rows, bytes, columns, nulls }, hold))
    }

    /// Publishes the file. Returns its id and the size of its blocks.
    pub fn seal(mut self) -> Result<(Uuid, u64, Hold)> {
        let (file, bytes, mut footer) = (self.staged.id, self.staged.length, Vec::new());
        for block in &self.blocks {
            footer.put_u32_le(block.length);
            footer.put_u32_le(block.rows);
        }
        footer.put_u64_le(self.blocks.len() as u64);
        footer.put_slice(MAGIC);
        self.staged.write_all(&footer)?;
        Ok((file, bytes, self.staged.publish()?))
    }
}

pub struct SegmentReader {
    blob: Blob,
    pub blocks: Vec<Block>,
}

impl SegmentReader {
    /// `bytes` is the size of the segment's blocks.
    pub fn open(store: &Store, file: Uuid, bytes: u64) -> Result<Self> {
        let damaged = || Error::internal(format_args!("the stored file {file} is damaged"));
        let blob = store.read(file)?;
        let footer = blob.read(bytes, blob.len()?.checked_sub(bytes).ok_or_else(damaged)? as usize)?;
        let (mut table, count) =
            footer.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk::<8>).ok_or_else(damaged)?;
        let (mut blocks, mut offset) = (Vec::new(), 0);
        while table.len() >= 8 {
            blocks.push(Block { offset, length: table.get_u32_le(), rows: table.get_u32_le() });
            offset += u64::from(blocks[blocks.len() - 1].length);
        }
        if offset == bytes && blocks.len() as u64 == u64::from_le_bytes(*count) {
            Ok(Self { blob, blocks })
        } else {
            Err(damaged())
        }
    }

    pub fn read(&self, block: Block) -> Result<Bytes> {
        self.blob.read(block.offset, block.length as usize)
    }
}
