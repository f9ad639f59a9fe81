//! Reads and checks just those columns of a packed block that are asked for.

use std::cell::RefCell;

use arrow::buffer::Buffer;
use foldhash::HashMap;

use super::checksum;
use super::directory::{Entry, Listing};
use super::segment::{Block, SegmentReader};
use crate::formats::packed;
use crate::model::{Error, Result};

/// To read so many bytes between two columns takes less time than a second call.
const LONGEST_GAP: usize = 4 << 10;

pub enum PackedBlock<'a> {
    Whole(Buffer),
    Listed(ListedBlock<'a>),
}

pub struct ListedBlock<'a> {
    reader: &'a SegmentReader,
    block: Block,
    listing: &'a Listing,
    /// The columns that may be asked for, in their order.
    used: &'a [usize],
    fetched: RefCell<HashMap<usize, Buffer>>,
}

impl<'a> PackedBlock<'a> {
    pub fn whole(reader: &SegmentReader, block: Block) -> Result<Self> {
        Ok(Self::Whole(reader.read(block)?.into()))
    }

    /// Only the columns `used` are asked for, which are in their order.
    pub fn open(reader: &'a SegmentReader, block: Block, listing: &'a Listing, used: &'a [usize]) -> Result<Self> {
        if listing.is_empty() {
            return Self::whole(reader, block);
        }
        let listed = ListedBlock {
            reader,
            block,
            listing,
            used,
            fetched: RefCell::default(),
        };
        // A request to a bucket costs more than the bytes of a block, so it gets one for all columns.
        if !reader.is_local() {
            listed.fetch(used, usize::MAX)?;
        }
        Ok(Self::Listed(listed))
    }

    /// For when all the rest of the columns will be asked for, so that neighbours are read together.
    pub fn fetch_used(&self) -> Result<()> {
        match self {
            Self::Whole(_) => Ok(()),
            Self::Listed(listed) => listed.fetch(listed.used, LONGEST_GAP),
        }
    }

    /// As [`packed::find_column`].
    pub fn column(&self, column: usize) -> Result<Buffer> {
        match self {
            Self::Whole(block) => packed::find_column(block, column),
            Self::Listed(listed) => {
                listed.fetch(&[column], 0)?;
                let bytes = listed.fetched.borrow().get(&column).cloned();
                bytes.ok_or_else(unlisted)
            }
        }
    }
}

fn unlisted() -> Error {
    Error::internal("a stored block lacks a column")
}

impl ListedBlock<'_> {
    fn fetch(&self, columns: &[usize], longest_gap: usize) -> Result<()> {
        let mut fetched = self.fetched.borrow_mut();
        let mut missing = Vec::<(usize, Entry)>::new();
        for column in columns.iter().filter(|column| !fetched.contains_key(*column)) {
            missing.push((*column, self.listing.entry(*column).ok_or_else(unlisted)?));
        }
        for run in missing.chunk_by(|(_, one), (_, next)| next.extent.start - one.extent.end <= longest_gap) {
            let start = run[0].1.extent.start;
            let end = run[run.len() - 1].1.extent.end;
            let bytes = Buffer::from(self.reader.read_unchecked(self.block, start..end)?);
            for (column, entry) in run {
                let own = bytes.slice_with_length(entry.extent.start - start, entry.extent.len());
                if checksum(0, &own) != entry.checksum {
                    return Err(self.reader.damaged(self.block));
                }
                fetched.insert(*column, own);
            }
        }
        Ok(())
    }
}
