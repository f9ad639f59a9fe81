//! Reads a file of text into memory, as an upload would to disk.

use std::fs::File;
use std::io::Read;

use joind::formats::packed::Packing;
use joind::formats::read::{self, Contents, Limits, Reject, Revisit, Sink};
use joind::model::Result;
use joind::model::read_options::ReadOptions;

#[derive(Default)]
pub struct MemorySink {
    /// Each with its count of rows.
    blocks: Vec<(Vec<u8>, usize)>,
    pub rejects: Vec<(u64, String)>,
}

impl Sink for MemorySink {
    fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.blocks.push((block.to_vec(), rows));
        Ok(())
    }

    fn reject(&mut self, row: Reject) -> Result<()> {
        self.rejects.push((row.line, row.reason));
        Ok(())
    }

    fn review(&mut self, look: Revisit<()>) -> Result<()> {
        self.blocks
            .iter()
            .enumerate()
            .try_for_each(|(position, (block, rows))| look(position, block, *rows))
    }

    fn each(&mut self, look: &mut dyn FnMut(&[u8], usize) -> Result<bool>) -> Result<()> {
        self.blocks
            .iter()
            .try_for_each(|(block, rows)| look(block, *rows).map(drop))
    }

    fn replace(&mut self, change: Revisit<(Vec<u8>, usize)>) -> Result<()> {
        for (position, block) in self.blocks.iter_mut().enumerate() {
            *block = change(position, &block.0, block.1)?;
        }
        self.blocks.retain(|(_, rows)| *rows > 0);
        Ok(())
    }

    fn spool(&mut self, _: &mut dyn Read) -> Result<File> {
        unreachable!("text is read in one pass")
    }
}

impl MemorySink {
    pub fn read(&mut self, mut file: &[u8], options: &ReadOptions, block_bytes: usize) -> Result<Contents> {
        let limits = Limits {
            upload: u64::MAX,
            memory: u64::MAX,
            threads: 2,
            block_bytes,
            packing: Packing::Quick,
        };
        read::read(&mut file, options, limits, self)
    }

    pub fn lines(&self) -> String {
        String::from_utf8(self.blocks.iter().flat_map(|(block, _)| block).copied().collect()).unwrap()
    }
}
