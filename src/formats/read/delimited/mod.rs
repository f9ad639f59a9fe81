//! Delimited text as people save it. The head of the file decides how it is read; the rest is read on all
//! cores as it arrives.

mod aligned;
mod bordered;
mod canonical;
mod cells;
mod chunks;
mod detect;
mod dialect;
mod escapes;
mod layout;
mod one_column;
mod sample;
mod single_quotes;

use self::canonical::{CanonicalChunk, Canonicalizer, RowWidths};
use self::chunks::{Chunk, Chunker};
use self::detect::Detected;
use self::dialect::{Dialect, count_lines, next_line};
pub use self::escapes::unescape;
use self::escapes::{Backslashes, Escapes};
use self::sample::{SAMPLE_BYTES, Sample};
use super::errors::{check_blank_lines, empty_file, too_many_columns};
use super::head::{self, SampleRow};
use super::lines_table::Placement;
use super::source::{SourceEncoding, TextStream};
use super::summary::{HeldRow, Spotter};
use super::{AffectedRows, THREAD_BYTES, TableReader};
use crate::formats::infer::FileKind;
use crate::formats::lines;
use crate::model::error::{counted, quoted};
use crate::model::message::{message, option};
use crate::model::{Code, Result, WarningCode, limits, names};
use crate::runtime::parallel;

/// The table's columns, as the head of the file shows them.
struct FileColumns {
    names: Vec<String>,
    /// How many the file names, up to the last that it does.
    named: usize,
    widths: RowWidths,
    spotter: Option<Spotter>,
}

/// What was noticed of a file's rows.
#[derive(Default)]
struct RowCounts {
    short: AffectedRows,
    blank_lines: u64,
    line_after_blank: Option<u64>,
    backslashes: Backslashes,
    has_escaped_record: bool,
}

/// Each block costs something for each column, so a wide table gets larger ones: one `base` more for every 100.
fn chunk_bytes(base: usize, columns: usize) -> usize {
    const COLUMNS_PER_STEP: usize = 100;
    const MAX_FACTOR: usize = 4;
    base * (1 + columns / COLUMNS_PER_STEP).min(MAX_FACTOR)
}

fn file_kind(dialect: &Dialect) -> FileKind {
    match dialect.delimiter() {
        b"," => FileKind::Commas,
        b";" => FileKind::Semicolons,
        _ => FileKind::OtherDelimiter,
    }
}

/// UTF-16 has a NUL beside a letter or a digit within its first few characters. SQL Server's is a cell of its own.
/// `encoding_rs` tells UTF-16 only by its byte-order mark. Without this, such a file would pass as valid UTF-8.
fn is_utf_16(start: &[u8]) -> bool {
    const BYTES: usize = 8;
    let is_in_cell = |byte: u8| !b"\t,;|\r\n".contains(&byte);
    let mut pairs = start.windows(2).take(BYTES);
    pairs.any(|pair| matches!(*pair, [0, other] | [other, 0] if is_in_cell(other)))
}

impl TableReader<'_> {
    pub(super) fn read_delimited(&mut self, text: TextStream) -> Result<()> {
        let mut chunker = Chunker::new(text.bytes, self.options.skip_footer);
        chunker.skip_lines(self.options.skip_rows.unwrap_or(0))?;
        let dialect = self.choose_dialect(&mut chunker, text.encoding)?;
        let Some(mut columns) = self.take_head(&mut chunker, &dialect)? else {
            return Ok(());
        };
        let widths = columns.widths;
        let spotter = columns.spotter.take();
        let (placement, folder_cells) = self.use_columns(columns, &dialect)?;
        let rules = self.lines.rules_of(&placement);
        let canonicalizer = Canonicalizer::new(
            &dialect,
            self.options,
            text.encoding,
            &rules,
            widths,
            folder_cells,
            spotter,
        );
        let chunk_bytes = chunk_bytes(self.limits.block_bytes, widths.columns);
        let threads = if chunker.has_read_all() { 1 } else { self.limits.threads };
        let chunks = std::iter::from_fn(|| chunker.next_chunk(&dialect, chunk_bytes).transpose());
        let counts = self.store_chunks(threads, chunks, &canonicalizer, &placement)?;

        counts
            .backslashes
            .check(dialect.delimiter(), counts.has_escaped_record, counts.short.count > 0)?;
        if let AffectedRows {
            count: count @ 1..,
            first_line,
        } = counts.short
        {
            let message = format!(
                "{} fewer than {} cells. The missing ones are null.",
                counted(count, ["row has", "rows have"]),
                widths.least
            );
            self.warn(WarningCode::ShortRows.because(message).on_line(first_line));
        }
        self.end_file();
        Ok(())
    }

    /// Ordinary chunks are read on all threads. One that a long record made large waits for memory of its own.
    fn store_chunks(
        &mut self,
        threads: usize,
        mut chunks: impl Iterator<Item = Result<Chunk>> + Send,
        canonicalizer: &Canonicalizer,
        placement: &Placement,
    ) -> Result<RowCounts> {
        /// The chunk, the text read after it, its cells without their quotes, and the block.
        const COPIES: usize = 4;
        let mut counts = RowCounts::default();
        loop {
            let mut large = None;
            let ordinary = chunks.by_ref().map_while(|chunk| match chunk {
                Ok(chunk) if chunk.bytes.len() > THREAD_BYTES / 2 => {
                    large = Some(chunk);
                    None
                }
                other => Some(other),
            });
            let convert = |chunk, emit: parallel::Emit<CanonicalChunk>| canonicalizer.convert(chunk, emit);
            parallel::in_order(threads, ordinary, convert, |chunk| {
                self.store_chunk(chunk, placement, &mut counts)
            })?;

            let Some(chunk) = large else { return Ok(counts) };
            let bytes = (chunk.bytes.len() * COPIES) as u64;
            self.sink.reserve(bytes, bytes)?;
            canonicalizer.convert(chunk, &mut |chunk| self.store_chunk(chunk, placement, &mut counts))?;
            self.sink.reserve(0, 0)?;
        }
    }

    fn store_chunk(&mut self, mut chunk: CanonicalChunk, placement: &Placement, counts: &mut RowCounts) -> Result<()> {
        let block = self.lines.place(placement, chunk.block, chunk.rows, chunk.profiles)?;
        for row in chunk.rejects {
            self.reject(row)?;
        }
        counts.short.add(chunk.short);
        if let Some(first) = chunk.held.first_mut() {
            first.is_after_blank |= counts.line_after_blank == Some(first.line);
        }
        counts.line_after_blank = chunk.line_after_blank;
        // A file with other short rows leaves out empty cells, and was not cut.
        if let Some(last) = chunk.held.pop_if(|last| last.may_be_cut) {
            let may_be_cut = counts.short.count == 0;
            counts.short.count += u64::from(!may_be_cut && last.sign.is_none());
            chunk.held.push(HeldRow { may_be_cut, ..last });
        }
        self.hold_all(chunk.held, &block, chunk.rows)?;
        self.push(&block, chunk.rows)?;
        if chunk.has_escaped_record {
            counts.has_escaped_record = true;
            self.note_escapes();
        }
        counts.backslashes.add(chunk.backslashes);
        counts.blank_lines += chunk.blank_lines;
        check_blank_lines(counts.blank_lines, self.rows)
    }

    fn choose_dialect(&mut self, chunker: &mut Chunker, encoding: SourceEncoding) -> Result<Dialect> {
        let line = chunker.line();
        let sample = chunker.fill(SAMPLE_BYTES)?;
        if is_utf_16(sample) && self.options.delimiter.as_deref() != Some("\0") {
            let detail = message!(
                "The file is not text, or is UTF-16 without a byte-order mark. For that, pass {}.",
                option("encoding", "utf-16le")
            );
            return Err(Code::BadEncoding.because(detail).on_line(line));
        }
        if let Some((position, error)) = encoding.find_bad_text(sample) {
            return Err(error.on_line(line + count_lines(&sample[..position])));
        }

        let first_line = String::from_utf8_lossy(&sample[..next_line(sample, 0)]);
        let first_line = first_line.trim_end_matches(['\r', '\n']).to_owned();
        let stated = if self.options.skip_rows.is_none() {
            detect::stated_delimiter(&first_line)
        } else {
            None
        };
        if stated.is_some() {
            self.warn(head::skipped(&quoted(&first_line), line));
            chunker.skip_lines(1)?;
        }
        // The later parts of a zip have the delimiter of the first.
        let known = self.options.delimiter.clone().or(stated).or(self.used.delimiter.take());
        let line = chunker.line();
        let Detected { delimiter, dialect } =
            detect::dialect(known.as_deref(), chunker.fill(SAMPLE_BYTES)?, line, self.options)?;
        if dialect.has_single_quotes() {
            self.used.other.insert("quote".into(), "'".into());
        }
        if dialect.escapes() != Escapes::None {
            self.note_escapes();
        }
        self.used.delimiter = Some(delimiter);
        Ok(dialect)
    }

    fn note_escapes(&mut self) {
        self.used.other.insert("escape".into(), "\\".into());
    }

    /// Reads the title and the header. Nothing where a part of a zip has no rows at all.
    fn take_head(&mut self, chunker: &mut Chunker, dialect: &Dialect) -> Result<Option<FileColumns>> {
        let Sample { mut rows, spans } = Sample::read(chunker, dialect, self.options)?;
        if rows.is_empty() {
            return self.columns_without_rows();
        }
        let head = head::find(&mut rows, self.options, self.options.header.or(self.used.header));
        for warning in head.warnings {
            self.warn(warning);
        }
        let first = &rows[head.start];
        self.used.header = Some(head.has_header);
        self.used.skip_rows = Some(self.options.skip_rows.unwrap_or(first.line - 1));
        let (data, data_start) = if head.has_header {
            (&rows[head.start + 1..], spans[head.start].end)
        } else {
            (&rows[head.start..], spans[head.start].start)
        };
        chunker.take(data_start);

        let usual_cells = head::mode(data.iter().map(|row| row.cells.len())).unwrap_or(0);
        let columns = match &self.options.columns {
            Some(given) => given.len(),
            None if head.has_header => first.cells.len(),
            None => first.cells.len().max(usual_cells),
        };
        if columns > limits::COLUMNS {
            return Err(too_many_columns());
        }
        let raw_names = head::raw_names(first, head.has_header, columns, self.options);
        let named = head::named_columns(&raw_names);
        let widest_row = data.iter().map(SampleRow::extent).max().unwrap_or(0);
        // `1,Ada,` under `id,name`: the rows end in a delimiter, and the header does not.
        let usual_rows_fit = data
            .iter()
            .filter(|row| row.cells.len() == usual_cells)
            .all(|row| row.extent() <= columns);
        let widths = RowWidths {
            columns,
            least: if named > 0 { named } else { widest_row.min(columns) },
            most: if usual_rows_fit {
                usual_cells.max(columns)
            } else {
                columns
            },
        };
        let names = names::unique(&raw_names);
        if self.options.projection.is_some() && self.lines.width() == 0 {
            self.lines.add_witnesses(&names, data, file_kind(dialect));
        }
        let spotter = (!self.options.keeps_summary_rows).then(|| Spotter::new(head.has_header.then_some(first), data));
        Ok(Some(FileColumns {
            names,
            named,
            widths,
            spotter,
        }))
    }

    fn columns_without_rows(&self) -> Result<Option<FileColumns>> {
        match &self.options.columns {
            Some(given) => {
                let widths = RowWidths {
                    columns: given.len(),
                    least: 0,
                    most: given.len(),
                };
                Ok(Some(FileColumns {
                    names: names::unique(given),
                    named: given.len(),
                    widths,
                    spotter: None,
                }))
            }
            None if self.is_in_parts => Ok(None),
            None => Err(empty_file()),
        }
    }

    /// Makes these the table's columns, with those of the part's folders after them. Returns where they
    /// stand in the table, and the cells of the latter.
    fn use_columns(&mut self, columns: FileColumns, dialect: &Dialect) -> Result<(Placement, Vec<u8>)> {
        self.note_own_columns(columns.names.iter().map(String::as_str));
        let mut names = columns.names.clone();
        let mut folder_cells = Vec::new();
        for folder in self
            .folder_columns
            .iter()
            .filter(|folder| !columns.names.contains(&folder.name))
        {
            names.push(folder.name.clone());
            if let Some(value) = &folder.value {
                lines::push_cell(&mut folder_cells, value.as_bytes());
            }
            folder_cells.push(b',');
        }
        if self.lines.width() == 0 && folder_cells.is_empty() {
            self.lines.drop_if_empty_after(columns.named);
        }
        Ok((self.lines.use_part(&names, file_kind(dialect))?, folder_cells))
    }
}
