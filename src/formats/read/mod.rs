//! Reads an upload of any format into blocks of rows. It is read whole or refused, with the cause.

mod arrays_table;
mod avro;
mod delimited;
mod head;
mod hive;
mod json;
mod lines_table;
mod marked;
mod source;
mod typed;
mod xlsx;

use std::fs::File;
use std::io::{Read, Seek};

use self::arrays_table::ArraysTable;
pub(super) use self::hive::NULL_PARTITION;
use self::lines_table::LinesTable;
use self::source::{Meter, Sniffed};
use crate::model::dataset::Layout;
use crate::model::read_options::{InputFormat, ReadOptions, ReadUsed};
use crate::model::{Code, Column, Error, Result, Warning, WarningCode};

/// The size that a block of rows aims for: small enough to stay in a core's cache while it is worked on.
pub const BLOCK_BYTES: usize = 256 << 10;

/// Works on one stored block, given with its count of rows.
pub type Revisit<'a, T> = &'a (dyn Fn(&[u8], usize) -> Result<T> + Sync);

/// Where a reader leaves what it has read.
pub trait Sink: Send {
    fn push(&mut self, block: &[u8], rows: usize) -> Result<()>;
    fn reject(&mut self, row: Reject) -> Result<()>;
    /// Shows every block pushed so far to `look`.
    fn review(&mut self, look: Revisit<()>) -> Result<()>;
    /// Replaces every block pushed so far.
    fn rewrite(&mut self, change: Revisit<Vec<u8>>) -> Result<()>;
    /// Copies `source` to a temporary file, for a format that cannot be read in one pass.
    fn spool(&mut self, source: &mut dyn Read) -> Result<File>;
}

/// A row that `on_bad_row=skip` left out.
pub struct Reject {
    pub line: u64,
    pub reason: String,
    pub text: String,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most bytes, uncompressed.
    pub upload: u64,
    /// The most bytes that a format may need in memory at once.
    pub memory: u64,
    pub threads: usize,
    pub block_bytes: usize,
}

/// What the blocks in the sink hold.
pub struct Contents {
    pub layout: Layout,
    /// A column without a name is stored but is no part of the table.
    pub columns: Vec<Column>,
    pub nulls: Vec<u64>,
    pub used: ReadUsed,
    pub warnings: Vec<Warning>,
}

/// One upload being read: a file, or the parts of a zip.
struct Reader<'a> {
    options: &'a ReadOptions,
    limits: Limits,
    sink: &'a mut dyn Sink,
    meter: &'a Meter,
    used: ReadUsed,
    warnings: Vec<Warning>,
    lines: LinesTable<'a>,
    arrays: ArraysTable,
    /// The values that the current part's folders give to further columns.
    partition: Vec<(String, Option<String>)>,
    rows: u64,
    /// How many rows were skipped, and the first.
    rejected: Option<(u64, u64)>,
}

pub fn read(
    source: &mut (dyn Read + Send),
    options: &ReadOptions,
    limits: Limits,
    sink: &mut dyn Sink,
) -> Result<Contents> {
    let meter = Meter::new(limits.upload);
    let mut reader = Reader {
        options,
        limits,
        sink,
        meter: &meter,
        used: ReadUsed::given(options),
        warnings: Vec::new(),
        lines: LinesTable::new(options),
        arrays: ArraysTable::default(),
        partition: Vec::new(),
        rows: 0,
        rejected: None,
    };
    reader.file(source, false)?;
    reader.finish()
}

/// For a library's refusal of a file.
fn damaged(error: impl std::error::Error + 'static) -> Error {
    Error::inside(&error).unwrap_or_else(|| damaged_because(error))
}

fn damaged_because(cause: impl std::fmt::Display) -> Error {
    Code::BadFile
        .because(format!("The file is cut short or damaged: {:.300}. Export or copy it again.", cause.to_string()))
}

fn empty_file() -> Error {
    Code::EmptyFile.because("The file has no columns and no rows. Send the file as the body, as curl -T FILE does.")
}

impl Reader<'_> {
    fn file(&mut self, source: &mut (dyn Read + Send), in_zip: bool) -> Result<()> {
        let mut source = Sniffed::new(source, self.meter)?;
        self.used.compression = self.used.compression.take().or(source.compression.map(String::from));
        if source.is_zip() && !in_zip {
            let file = self.spool(&mut source)?;
            return self.zip(file);
        }
        let format = source.format(self.options)?;
        self.use_format(format)?;
        match format {
            InputFormat::Csv => self.delimited(source.text(self.options)),
            InputFormat::Json => self.json(source.text(self.options)),
            InputFormat::Xlsx => Err(damaged_because("an xlsx file is a zip of XML parts, and this is not")),
            InputFormat::Avro => self.spool(&mut source).and_then(|file| distrust(|| self.avro(file))),
            InputFormat::Arrow => self.spool(&mut source).and_then(|file| distrust(|| self.arrow(file))),
            InputFormat::Parquet => self.spool(&mut source).and_then(|file| distrust(|| self.parquet(file))),
        }
    }

    fn use_format(&mut self, format: InputFormat) -> Result<()> {
        if self.used.format.replace(format).is_some_and(|earlier| earlier != format) {
            return Err(
                Code::BadFile.because("The parts of the zip have different formats. Upload each table on its own.")
            );
        }
        self.options.check_for(format)
    }

    /// A file on disk is measured by what it unpacks to, and not by its own size as well.
    fn spool(&mut self, source: &mut Sniffed) -> Result<File> {
        let mut file = self.sink.spool(source)?;
        self.meter.refund(file.metadata()?.len());
        file.rewind()?;
        Ok(file)
    }

    fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.rows += rows as u64;
        if rows == 0 { Ok(()) } else { self.sink.push(block, rows) }
    }

    fn reject(&mut self, row: Reject) -> Result<()> {
        self.rejected.get_or_insert((0, row.line)).0 += 1;
        self.sink.reject(row)
    }

    /// Warns once of each thing, however many parts show it.
    fn warn(&mut self, warning: Warning) {
        if self.warnings.iter().all(|known| known.code != warning.code) {
            self.warnings.push(warning);
        }
    }

    fn finish(mut self) -> Result<Contents> {
        if let Some((count, line)) = self.rejected {
            let message = format!("{count} rows were skipped. The dataset's /rejects lists them, with the reasons.");
            self.warn(WarningCode::RowsRejected.because(message).on_line(line));
        }
        if let Some(expected) = self.options.expect_rows.filter(|expected| *expected != self.rows) {
            let skipped = self.rejected.map_or(String::new(), |(count, _)| format!(" and {count} that were skipped"));
            return Err(Code::BadFile.because(format!(
                "The file has {} rows{skipped}, and expect_rows says {expected}. The header is no row. \
                 Check that the export is whole, or correct expect_rows.",
                self.rows
            )));
        }
        if self.rows == 0 {
            self.warn(WarningCode::NoRows.because("The file has columns but no rows."));
        }
        let (layout, (mut columns, nulls)) = match self.used.format {
            Some(InputFormat::Parquet | InputFormat::Avro | InputFormat::Arrow) => {
                (Layout::Arrays, self.arrays.finish())
            }
            _ => (Layout::Lines, self.lines.finish(self.sink, self.rows, &mut self.warnings)?),
        };
        if columns.iter().all(|column| column.name.is_empty()) {
            return Err(empty_file());
        }
        columns.iter_mut().zip(&nulls).for_each(|(column, nulls)| column.ty.empty = *nulls == self.rows);
        Ok(Contents { layout, columns, nulls, used: self.used, warnings: self.warnings })
    }
}

/// Runs a library's reader, which may panic or fail in any way on a damaged file.
fn distrust(read: impl FnOnce() -> Result<()>) -> Result<()> {
    crate::parallel::guarded(read).map_err(|error| match error.code() {
        Code::Internal => damaged_because("its contents contradict each other"),
        _ => error,
    })
}

/// A bad row ends the upload, or where the user asked for that, is skipped.
fn bad_row(options: &ReadOptions, error: Error, line: u64, text: &[u8]) -> Result<Reject> {
    if !options.skip_bad_rows || error.code() == Code::TooLarge {
        return Err(error.on_line(line));
    }
    Ok(Reject { line, reason: error.0.detail, text: String::from_utf8_lossy(text.trim_ascii_end()).into_owned() })
}

fn record_too_large() -> Error {
    Code::TooLarge.because("A record is larger than 16 MiB. Check the format and the line ends, or split the value.")
}

fn too_many_columns() -> Error {
    Code::TooLarge.because("The file has more than 10,000 columns. Check the delimiter, or split the table.")
}
