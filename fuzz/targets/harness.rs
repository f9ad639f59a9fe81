//! Reads a file into memory as an upload would, and checks what must hold of any file.

#![allow(dead_code, unused_imports, reason = "the writers come along with the readers")]

#[path = "../../src/formats/mod.rs"]
mod formats;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/parallel.rs"]
mod parallel;

use std::fs::File;
use std::io::Read;

use formats::lines::Grid;
use formats::packed::Packing;
use formats::read::{Limits, Reject, Revisit, Sink};
use model::dataset::BlockFormat;
use model::read_options::ReadOptions;
use model::{Code, Result};

#[derive(Default)]
struct Blocks(Vec<(Vec<u8>, usize)>);

impl Sink for Blocks {
    fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.0.push((block.into(), rows));
        Ok(())
    }

    fn reject(&mut self, _: Reject) -> Result<()> {
        Ok(())
    }

    fn review(&mut self, look: Revisit<()>) -> Result<()> {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(position, (block, rows))| look(position, block, *rows))
    }

    fn rewrite(&mut self, change: Revisit<Vec<u8>>) -> Result<()> {
        self.0
            .iter_mut()
            .enumerate()
            .try_for_each(|(position, (block, rows))| change(position, block, *rows).map(|changed| *block = changed))
    }

    fn spool(&mut self, source: &mut dyn Read) -> Result<File> {
        let mut file = tempfile::tempfile()?;
        std::io::copy(source, &mut file)?;
        Ok(file)
    }
}

/// The stored blocks, or nothing where the file is refused. No file is an internal error, and every cell of an
/// accepted one has its column's type.
pub fn read(mut file: &[u8], given: &[(&str, &str)], block_bytes: usize) -> Option<Vec<u8>> {
    let (mut options, mut blocks) = (ReadOptions::default(), Blocks::default());
    given
        .iter()
        .for_each(|(name, value)| assert!(options.set(name, value).unwrap()));
    let limits = Limits {
        upload: 8 << 20,
        memory: 8 << 20,
        threads: 1,
        block_bytes,
        packing: Packing::Small,
    };
    let contents = formats::read::read(&mut file, &options, limits, &mut blocks);
    let contents = contents
        .inspect_err(|error| assert!(error.code() != Code::Internal, "{error}"))
        .ok()?;
    for (block, rows) in blocks.0.iter().filter(|_| contents.format == BlockFormat::Lines) {
        let grid = Grid::new(block, *rows).unwrap();
        assert_eq!(grid.width(), contents.columns.len());
        for (n, column) in contents.columns.iter().enumerate() {
            formats::value::parse::column(&grid, n, &column.ty.data).unwrap();
        }
    }
    Some(blocks.0.into_iter().flat_map(|(block, _)| block).collect())
}
