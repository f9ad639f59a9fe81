//! A file without a name, for bytes that are put aside for a while. It counts against the quota.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::quota::Charge;
use super::temporary::close_in_background;
use crate::model::Result;
use crate::runtime::files::read_at;

pub struct Scratch {
    file: File,
    charge: Charge,
}

impl Scratch {
    pub(super) fn new(file: File, charge: Charge) -> Self {
        Self { file, charge }
    }

    /// Returns where the bytes begin. Several threads may append at once.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.charge.add(bytes.len() as u64)?;
        self.file.write_all_at(bytes, offset)?;
        Ok(offset)
    }

    /// For a copy of parts of a file, which keep their places. What lies between them takes no room.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.charge.add(bytes.len() as u64)?;
        Ok(self.file.write_all_at(bytes, offset)?)
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        Ok(read_at(&self.file, offset, length)?)
    }

    /// A handle to read it by. It stands at the start, until something reads through it.
    pub fn reader(&self) -> Result<File> {
        Ok(self.file.try_clone()?)
    }

    /// For when another handle keeps the file.
    pub(super) fn into_charge(self) -> Charge {
        self.charge
    }

    /// Drops it, without waiting for its pages to be freed.
    pub fn discard(self) {
        close_in_background(self.file.into());
    }
}
