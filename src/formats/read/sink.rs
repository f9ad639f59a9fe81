//! What a reader hands its blocks and its bad rows to.

use std::fs::File;
use std::io::Read;

use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result};
use crate::runtime::memory::Grant;

/// Works on one stored block, given with its position and its count of rows.
pub type Revisit<'a, T> = &'a (dyn Fn(usize, &[u8], usize) -> Result<T> + Sync);

/// Where a reader leaves what it has read, and where it gets disk and memory.
pub trait Sink: Send {
    fn push(&mut self, block: &[u8], rows: usize) -> Result<()>;
    fn reject(&mut self, row: Reject) -> Result<()>;
    /// Shows every block pushed so far to `look`.
    fn review(&mut self, look: Revisit<()>) -> Result<()>;
    /// Shows them in order, each with its count of rows, until `look` returns false.
    fn each(&mut self, look: &mut dyn FnMut(&[u8], usize) -> Result<bool>) -> Result<()>;
    /// Replaces every block pushed so far with one of the rows that `change` counts.
    fn replace(&mut self, change: Revisit<(Vec<u8>, usize)>) -> Result<()>;
    /// Copies `source` to a temporary file, for a format that cannot be read in one pass.
    fn spool(&mut self, source: &mut dyn Read) -> Result<File>;

    /// For a packed block. A table that has one has no other kind.
    fn push_packed(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.push(block, rows)
    }

    /// Replaces every block with one of as many rows.
    fn rewrite(&mut self, change: Revisit<Vec<u8>>) -> Result<()> {
        self.replace(&|position, block, rows| Ok((change(position, block, rows)?, rows)))
    }

    /// Waits for `least` bytes of memory, in the place of any reserved before, and takes up to `wanted`.
    /// Returns how many it has.
    fn reserve(&mut self, least: u64, wanted: u64) -> Result<u64> {
        Ok(least.max(wanted))
    }

    /// As much of `wanted` as is free now. It is to be dropped before the next [`Self::reserve`].
    fn reserve_spare(&self, _wanted: u64) -> Option<Grant> {
        None
    }
}

/// A row that `on_bad_row=skip` left out.
pub struct Reject {
    pub line: u64,
    pub reason: String,
    pub text: String,
}

impl Reject {
    /// A bad row ends the upload, or where the user asked for that, is skipped.
    pub(super) fn or_fail(options: &ReadOptions, error: Error, line: u64, text: &[u8]) -> Result<Self> {
        if !options.skip_bad_rows || error.code() == Code::TooLarge {
            return Err(error.on_line(line));
        }
        let text = String::from_utf8_lossy(text.trim_ascii_end()).into_owned();
        Ok(Self {
            line,
            reason: error.to_string(),
            text,
        })
    }
}
