//! Reads an upload of any format into blocks of rows. It is read whole or refused, with the cause.

mod arrays_table;
mod arrow_schema;
mod avro;
mod compression;
mod delimited;
mod errors;
mod finish;
mod head;
mod ipc;
mod json;
mod lines_table;
mod pandas;
mod parquet;
mod part_schema;
mod parts;
mod periods;
mod postgres;
mod ranges;
mod sheet;
mod sink;
mod source;
pub mod spark_log;
mod summary;
mod tagged;
mod zip;

use std::fs::File;
use std::io::{Read, Seek};

use self::arrays_table::ArraysTable;
use self::errors::{blaming_the_file, damaged_because};
use self::lines_table::LinesTable;
pub use self::parquet::{InPlaceFile, MorselSize, ParquetFile, used_ranges};
pub use self::part_schema::{PartColumn, PartSchema};
pub(super) use self::parts::NULL_PARTITION;
pub use self::parts::{FolderNames, folder_columns, refuse_table_format, table_format};
pub use self::postgres::{PostgresColumn, PostgresKind};
pub use self::sink::{Reject, Revisit, Sink};
use self::source::{Decompressed, Meter};
use self::summary::Summaries;
use crate::formats::packed::Packing;
use crate::model::conventions::Conventions;
use crate::model::dataset::BlockFormat;
use crate::model::read_options::{InputFormat, ReadOptions, ReadUsed};
use crate::model::{Code, Column, Result, Warning};

/// The size that a block of rows aims for: small enough to stay in a core's cache while it is worked on.
pub const BLOCK_BYTES: usize = 256 << 10;
/// The size that a packed block aims for, unpacked, unless its table is wide or large.
pub const PACKED_BLOCK_BYTES: usize = 2 * BLOCK_BYTES;
/// In a large table it may be so many times that, since a scan pays for each block and mostly unpacks few columns.
pub const LONG_BLOCK_FACTOR: usize = 3;
/// What a thread that reads may take without asking: a few blocks, each with an index of its cells.
pub const THREAD_BYTES: usize = 16 * BLOCK_BYTES;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most bytes, uncompressed.
    pub upload: u64,
    /// The most memory that a reader may reserve.
    pub memory: u64,
    pub threads: usize,
    pub block_bytes: usize,
    pub packing: Packing,
}

/// The size of packed blocks, once they are unpacked.
#[derive(Clone, Copy, Default)]
pub struct UnpackedSize {
    pub bytes: u64,
    pub largest_block: u32,
}

impl UnpackedSize {
    fn add(&mut self, block_bytes: usize) {
        self.bytes += block_bytes as u64;
        self.largest_block = self.largest_block.max(block_bytes as u32);
    }
}

/// What the blocks in the sink hold.
pub struct Contents {
    pub format: BlockFormat,
    pub unpacked: Option<UnpackedSize>,
    /// A Parquet file that stands for the blocks, of which the sink then has none.
    pub in_place: Option<InPlaceFile>,
    /// A column without a name is stored but is no part of the table.
    pub columns: Vec<Column>,
    pub nulls: Vec<u64>,
    pub used: ReadUsed,
    pub conventions: Conventions,
    pub folder_names: FolderNames,
    pub warnings: Vec<Warning>,
}

/// How many rows a warning is about, and where they start.
#[derive(Clone, Copy, Default)]
struct AffectedRows {
    count: u64,
    first_line: u64,
}

impl AffectedRows {
    fn one(line: u64) -> Self {
        Self {
            count: 1,
            first_line: line,
        }
    }

    fn add(&mut self, later: Self) {
        if self.count == 0 {
            self.first_line = later.first_line;
        }
        self.count += later.count;
    }
}

/// A column that Hive's `name=value` folder gives to every row in it.
#[derive(Clone)]
pub struct FolderColumn {
    pub name: String,
    pub value: Option<String>,
    /// The part has a column of that name too, in any letter case.
    is_in_file: bool,
}

/// The bytes of one file.
pub enum Content {
    Stream(Box<dyn Read + Send>),
    /// A table's only file, with the encoding that its sender names. The options and a byte-order mark go before that.
    Encoded(Box<dyn Read + Send>, &'static encoding_rs::Encoding),
    /// A regular file, which a typed format is read from without a copy.
    File(File),
}

pub type Blocks = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

/// A table that is no upload.
pub enum Source<'a> {
    File(Content),
    /// Each with its path, in order.
    Parts(Box<dyn Iterator<Item = Result<(String, Content)>> + 'a>),
    /// Whole lines of `COPY`'s text format.
    Postgres(Vec<PostgresColumn>, Blocks),
}

/// One upload being read: a file, or the parts of a zip. Each format's module adds the method that reads it.
struct TableReader<'a> {
    options: &'a ReadOptions,
    limits: Limits,
    sink: &'a mut dyn Sink,
    meter: &'a Meter,
    used: ReadUsed,
    warnings: Vec<Warning>,
    lines: LinesTable<'a>,
    arrays: ArraysTable,
    is_in_parts: bool,
    /// Those of the part that is being read.
    folder_columns: Vec<FolderColumn>,
    folder_names: FolderNames,
    rows: u64,
    in_place: Option<InPlaceFile>,
    /// The position of each block's first row.
    block_starts: Vec<u64>,
    rejected: AffectedRows,
    summaries: Summaries,
}

/// Where a file was found.
#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    /// It may be a zip.
    Outermost,
    InZip,
}

pub fn read(
    source: &mut (dyn Read + Send),
    options: &ReadOptions,
    limits: Limits,
    sink: &mut dyn Sink,
) -> Result<Contents> {
    read_with(options, limits, sink, |reader| {
        reader.read_file(source, None, Nesting::Outermost)
    })
}

pub fn read_source(source: Source, options: &ReadOptions, limits: Limits, sink: &mut dyn Sink) -> Result<Contents> {
    match source {
        Source::File(Content::Encoded(mut bytes, encoding)) => {
            let mut options = options.clone();
            options.encoding = options.encoding.or(Some(encoding));
            read(&mut bytes, &options, limits, sink)
        }
        Source::File(content) => read_with(options, limits, sink, |reader| {
            content.read(|bytes, file| reader.read_file(bytes, file, Nesting::Outermost))
        }),
        Source::Parts(mut parts) => read_with(options, limits, sink, |reader| {
            parts.try_for_each(|part| {
                let (path, content) = part?;
                content.read(|bytes, file| reader.read_part(&path, bytes, file))
            })
        }),
        Source::Postgres(columns, lines) => postgres::read(&columns, lines, limits, sink),
    }
}

impl Content {
    fn read(self, read: impl FnOnce(&mut (dyn Read + Send), Option<File>) -> Result<()>) -> Result<()> {
        match self {
            Self::Stream(mut bytes) | Self::Encoded(mut bytes, _) => read(&mut bytes, None),
            Self::File(file) => read(&mut file.try_clone()?, Some(file)),
        }
    }
}

fn read_with(
    options: &ReadOptions,
    limits: Limits,
    sink: &mut dyn Sink,
    read: impl FnOnce(&mut TableReader) -> Result<()>,
) -> Result<Contents> {
    let meter = Meter::new(limits.upload);
    let mut reader = TableReader {
        options,
        limits,
        sink,
        meter: &meter,
        used: ReadUsed::given(options),
        warnings: Vec::new(),
        lines: LinesTable::new(options),
        arrays: ArraysTable::default(),
        is_in_parts: false,
        folder_columns: Vec::new(),
        folder_names: FolderNames::default(),
        rows: 0,
        in_place: None,
        block_starts: Vec::new(),
        rejected: AffectedRows::default(),
        summaries: Summaries::default(),
    };
    read(&mut reader)?;
    reader.finish()
}

impl TableReader<'_> {
    /// `whole` is the file that `source` reads, where there is one.
    fn read_file(&mut self, source: &mut (dyn Read + Send), whole: Option<File>, nesting: Nesting) -> Result<()> {
        let mut source = Decompressed::new(source, self.meter, self.limits.memory)?;
        if source.window_bytes() > THREAD_BYTES as u64 * 2 {
            self.sink.reserve(source.window_bytes(), source.window_bytes())?;
        }
        if self.used.compression.is_none() {
            self.used.compression = source.compression().map(String::from);
        }
        if source.is_zip() && nesting == Nesting::Outermost {
            let file = self.spool(&mut source)?;
            return self.read_zip(file);
        }
        let format = source.format(self.options)?;
        self.use_format(format)?;
        let read_typed = match format {
            InputFormat::Csv => return self.read_delimited(source.into_text(self.options)),
            InputFormat::Json => return self.read_json(source.into_text(self.options)),
            InputFormat::Xlsx | InputFormat::Ods => {
                return Err(damaged_because(
                    "such a workbook is a zip of XML parts, and this is not",
                ));
            }
            InputFormat::Xls => Self::read_xls,
            InputFormat::Avro => Self::read_avro,
            InputFormat::Arrow => Self::read_arrow,
            InputFormat::Parquet => Self::read_parquet,
        };
        let mut file = match whole {
            Some(file) if source.compression().is_none() => file,
            _ => self.spool(&mut source)?,
        };
        file.rewind()?;
        blaming_the_file(|| read_typed(self, file))
    }

    fn use_format(&mut self, format: InputFormat) -> Result<()> {
        if self.used.format.is_some_and(|earlier| earlier != format) {
            let detail = "The parts have different formats. Upload each table on its own.";
            return Err(Code::BadFile.because(detail));
        }
        self.used.format = Some(format);
        self.options.check_for(format)
    }

    /// A file on disk is measured by what it decompresses to, and not by its own size as well.
    fn spool(&mut self, source: &mut Decompressed) -> Result<File> {
        let mut file = self.sink.spool(source)?;
        self.meter.refund(file.metadata()?.len());
        file.rewind()?;
        Ok(file)
    }

    /// Gets the memory for threads that each need `thread_bytes`, and returns how many it is enough for.
    fn reserve_threads(&mut self, thread_bytes: u64) -> Result<usize> {
        if thread_bytes <= THREAD_BYTES as u64 {
            return Ok(self.limits.threads);
        }
        let wanted = thread_bytes
            .saturating_mul(self.limits.threads as u64)
            .min(self.limits.memory);
        let reserved = self.sink.reserve(thread_bytes.min(self.limits.memory), wanted)?;
        Ok(((reserved / thread_bytes) as usize).clamp(1, self.limits.threads))
    }

    fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        self.block_starts.push(self.rows);
        self.rows += rows as u64;
        match self.block_format() {
            BlockFormat::Packed => self.sink.push_packed(block, rows),
            _ => self.sink.push(block, rows),
        }
    }

    fn block_format(&self) -> BlockFormat {
        match self.used.format {
            Some(InputFormat::Parquet | InputFormat::Avro | InputFormat::Arrow) => BlockFormat::Packed,
            _ => BlockFormat::Lines,
        }
    }

    fn reject(&mut self, row: Reject) -> Result<()> {
        self.rejected.add(AffectedRows::one(row.line));
        self.sink.reject(row)
    }

    /// Warns once of each thing, however many parts show it.
    fn warn(&mut self, warning: Warning) {
        if self
            .warnings
            .iter()
            .all(|known| known.code != warning.code || known.column != warning.column)
        {
            self.warnings.push(warning);
        }
    }
}
