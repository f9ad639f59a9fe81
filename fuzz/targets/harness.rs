//! Reads a file into memory as an upload would, and checks what must hold of any file.

#![allow(dead_code, unused_imports, reason = "the writers come along with the readers")]

#[path = "../../src/formats/mod.rs"]
mod formats;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/runtime"]
mod runtime {
    pub mod memory;
    pub mod parallel;
}

use std::fs::File;
use std::io::Read;

use formats::lines::Grid;
use formats::packed::Packing;
use formats::read::{Contents, Limits, Reject, Revisit, Sink, Source};
pub use formats::read::{PostgresColumn, PostgresKind};
pub use model::Kind;
use model::dataset::BlockFormat;
use model::read_options::ReadOptions;
use model::{Code, Column, Result};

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

    fn each(&mut self, look: &mut dyn FnMut(&[u8], usize) -> Result<bool>) -> Result<()> {
        self.0.iter().try_for_each(|(block, rows)| look(block, *rows).map(drop))
    }

    fn replace(&mut self, change: Revisit<(Vec<u8>, usize)>) -> Result<()> {
        for (position, block) in self.0.iter_mut().enumerate() {
            *block = change(position, &block.0, block.1)?;
        }
        self.0.retain(|(_, rows)| *rows > 0);
        Ok(())
    }

    fn spool(&mut self, source: &mut dyn Read) -> Result<File> {
        let mut file = tempfile::tempfile()?;
        std::io::copy(source, &mut file)?;
        Ok(file)
    }
}

fn limits(block_bytes: usize) -> Limits {
    Limits {
        upload: 8 << 20,
        memory: 8 << 20,
        threads: 1,
        block_bytes,
        packing: Packing::Small,
    }
}

/// No input is an internal error.
fn accepted<T>(read: Result<T>) -> Option<T> {
    read.inspect_err(|error| assert!(error.code() != Code::Internal, "{error}"))
        .ok()
}

/// Every cell has its column's type, and fits each reading that the column has.
fn check_cells(block: &[u8], rows: usize, columns: &[Column]) {
    let grid = Grid::new(block, rows).unwrap();
    assert_eq!(grid.width(), columns.len());
    for (position, Column { ty, .. }) in columns.iter().enumerate().filter(|(_, column)| !column.ty.is_json) {
        let cells = formats::value::parse::column(&grid, position, &ty.data).unwrap();
        let rivals = ty.rivalry().into_iter().flat_map(|doubt| doubt.rivals());
        for reading in rivals.map(|rival| &rival.reading).chain(ty.reads_as.as_deref()) {
            formats::value::notation::values(&cells, reading).unwrap();
        }
    }
}

fn checked(contents: Result<Contents>, blocks: Blocks) -> Option<Vec<u8>> {
    let contents = accepted(contents)?;
    for (block, rows) in blocks.0.iter().filter(|_| contents.format == BlockFormat::Lines) {
        check_cells(block, *rows, &contents.columns);
    }
    Some(blocks.0.into_iter().flat_map(|(block, _)| block).collect())
}

/// The stored blocks, or nothing where the file is refused.
pub fn read(mut file: &[u8], given: &[(&str, &str)], block_bytes: usize) -> Option<Vec<u8>> {
    let (mut options, mut blocks) = (ReadOptions::default(), Blocks::default());
    for (name, value) in given {
        assert!(options.set(name, value).unwrap());
    }
    checked(
        formats::read::read(&mut file, &options, limits(block_bytes), &mut blocks),
        blocks,
    )
}

/// `lines` are whole, and in the text format of PostgreSQL's `COPY`.
pub fn read_copy(columns: Vec<PostgresColumn>, lines: Vec<u8>) {
    let mut blocks = Blocks::default();
    let source = Source::Postgres(columns, Box::new(std::iter::once(Ok(lines))));
    checked(
        formats::read::read_source(source, &ReadOptions::default(), limits(1 << 18), &mut blocks),
        blocks,
    );
}

pub fn read_rows(json: &str) {
    if let Some(rows) = accepted(formats::inline::InlineRows::parse(json)).filter(|rows| rows.rows > 0) {
        check_cells(&rows.block, rows.rows, &rows.columns);
    }
}
