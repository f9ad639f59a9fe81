//! The memory that decoding a Parquet row group takes.
//!
//! A page is decompressed whole, and its writer chose its size: about 1 MiB for most, but up to 100 MB for DuckDB, and
//! 1,024 values of any size for Arrow. A few kilobytes of a file can so stand for a gigabyte.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::formats::avro_frame::read_long;
use crate::formats::read::errors::{damaged, damaged_because};
use crate::model::Result;
use crate::runtime::files::read_at;

/// A column chunk up to this size is counted whole, which spares reading the headers of its pages.
const SMALL_CHUNK_BYTES: u64 = 64 << 10;
/// What a decoded value takes at least, however well it was compressed.
const VALUE_BYTES: u64 = 8;
/// The library's state for one column, as measured on 10,000 of them.
const DECODER_BYTES: u64 = 16 << 10;
/// Each column of zstd also has a context of its own.
const ZSTD_CONTEXT_BYTES: u64 = 160 << 10;

/// A file that several threads read at once. Clones of a `File` share one position, so they cannot.
#[derive(Clone)]
pub struct SharedFile {
    file: Arc<File>,
    length: u64,
    position: u64,
}

impl SharedFile {
    pub fn new(file: Arc<File>) -> Result<Self> {
        Ok(Self {
            length: file.metadata()?.len(),
            file,
            position: 0,
        })
    }

    pub fn handle(&self) -> Arc<File> {
        self.file.clone()
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(Self {
            position,
            ..self.clone()
        }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        // A damaged file can state any length. One byte more than the file has is enough for the read to fail.
        Ok(read_at(&self.file, start, length.min(self.length as usize + 1))?.into())
    }
}

/// Notes where the library last read a page's header, so that the page's memory can be reserved before it is
/// decompressed. The library's `PageHeader` and its Thrift reader are private, and its `PageMetadata` has no sizes.
struct HeaderFinder {
    file: SharedFile,
    header_position: AtomicU64,
}

impl Length for HeaderFinder {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for HeaderFinder {
    type T = BufReader<SharedFile>;

    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        self.header_position.store(position, Relaxed);
        self.file.get_read(position)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}

struct PageSize {
    decompressed: u64,
    compressed: u64,
}

impl HeaderFinder {
    /// A header starts with three required integers: the page's type and its two sizes. In Thrift's compact
    /// protocol each is a byte that says so, and then a number as Avro writes it.
    fn last_page_size(&self) -> Result<PageSize> {
        const NEXT_FIELD_IS_I32: u8 = 0x15;
        let mut header = self
            .file
            .get_read(self.header_position.load(Relaxed))
            .map_err(damaged)?;
        let mut next_integer = || {
            let mut field = [0];
            header.read_exact(&mut field).map_err(damaged)?;
            if field != [NEXT_FIELD_IS_I32] {
                return Err(damaged_because("a page does not start with its type and sizes"));
            }
            Ok(read_long(&mut header).map_err(damaged)?.unsigned_abs())
        };
        let _page_type = next_integer()?;
        Ok(PageSize {
            decompressed: next_integer()?,
            compressed: next_integer()?,
        })
    }
}

/// What decoding it takes beside its pages.
pub fn decoder_bytes(chunk: &ColumnChunkMetaData) -> u64 {
    match chunk.compression() {
        Compression::ZSTD(_) => DECODER_BYTES + ZSTD_CONTEXT_BYTES,
        _ => DECODER_BYTES,
    }
}

#[derive(Clone, Copy, Default)]
pub struct PageMemory {
    /// The decoders, and the pages that stay decompressed while rows are taken from them.
    held: u64,
    /// What turning one column's page takes on top: the next one, compressed and decompressed.
    turning: u64,
    /// The size of a row where rows are largest.
    row_bytes: u64,
}

impl PageMemory {
    /// For each top-level column of a row group. A nested one has a chunk for each of its leaves.
    pub fn of_columns(file: &SharedFile, group: &RowGroupMetaData, is_used: &[bool]) -> Result<Vec<Self>> {
        let schema = group.schema_descr();
        let mut columns = vec![Self::default(); schema.root_schema().get_fields().len()];
        for (leaf, chunk) in group.columns().iter().enumerate() {
            if !is_used[schema.get_column_root_idx(leaf)] {
                continue;
            }
            let pages = Self::of_column_chunk(file, chunk, group.num_rows().unsigned_abs().max(1))?;
            let decoder = Self {
                held: decoder_bytes(chunk),
                ..Self::default()
            };
            let column = &mut columns[schema.get_column_root_idx(leaf)];
            *column = Self::side_by_side(&[*column, pages, decoder]);
        }
        Ok(columns)
    }

    /// Columns that are decoded together turn their pages one at a time.
    pub fn side_by_side(columns: &[Self]) -> Self {
        let mut total = Self::default();
        for column in columns {
            total.held = total.held.saturating_add(column.held);
            total.turning = total.turning.max(column.turning);
            total.row_bytes = total.row_bytes.saturating_add(column.row_bytes);
        }
        total
    }

    fn of_column_chunk(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: u64) -> Result<Self> {
        // Lists have several values a row.
        let values_per_row = chunk.num_values().unsigned_abs().div_ceil(rows).max(1);
        let least_row_bytes = values_per_row.saturating_mul(VALUE_BYTES);
        let whole = chunk.uncompressed_size().unsigned_abs();
        if whole <= SMALL_CHUNK_BYTES {
            return Ok(Self {
                held: whole,
                turning: whole,
                row_bytes: least_row_bytes.max(whole / rows),
            });
        }

        let finder = Arc::new(HeaderFinder {
            file: file.clone(),
            header_position: AtomicU64::new(0),
        });
        let mut pages = SerializedPageReader::new(finder.clone(), chunk, rows as usize, None).map_err(damaged)?;
        let mut dictionary = 0;
        let mut largest_page = 0;
        let mut previous_page = 0;
        let mut peak = 0;
        let mut row_bytes = least_row_bytes;
        while let Some(page) = pages.peek_next_page().map_err(damaged)? {
            let size = finder.last_page_size()?;
            let is_compressed = chunk.compression() != Compression::UNCOMPRESSED;
            peak = peak
                .max(dictionary + previous_page + size.decompressed + if is_compressed { size.compressed } else { 0 });
            if page.is_dict {
                dictionary = size.decompressed;
            } else {
                let value_bytes = size.decompressed / page.num_levels.unwrap_or(1).max(1) as u64;
                row_bytes = row_bytes.max(value_bytes.saturating_mul(values_per_row));
                largest_page = largest_page.max(size.decompressed);
                previous_page = size.decompressed;
            }
            pages.skip_next_page().map_err(damaged)?;
        }
        let held = dictionary + largest_page;
        Ok(Self {
            held,
            turning: peak.saturating_sub(held),
            row_bytes,
        })
    }

    pub fn held_bytes(&self) -> u64 {
        self.held
    }

    pub fn peak_bytes(&self) -> u64 {
        self.held.saturating_add(self.turning)
    }

    pub fn row_bytes(&self) -> u64 {
        self.row_bytes.max(1)
    }
}
