//! Arrow's file and stream formats.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use arrow::array::RecordBatchReader;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader, read_footer_length};
use arrow::ipc::{Message, root_as_footer_with_opts, root_as_message};

use super::errors::{damaged, damaged_because, piece_too_large};
use super::pandas::NamedIndex;
use super::{TableReader, arrow_schema};
use crate::model::{Result, column};

/// A file starts so, and a stream does not.
const FILE_MAGIC: &[u8; 6] = b"ARROW1";
/// The size of a message's prefix, and of the length that opens a compressed buffer.
const WORD_BYTES: u64 = 8;

fn read_word(file: &File, position: u64) -> Result<i64> {
    let mut bytes = [0; WORD_BYTES as usize];
    file.read_exact_at(&mut bytes, position)
        .map_err(|_| damaged_because("it has no end mark"))?;
    Ok(i64::from_le_bytes(bytes))
}

/// The memory that a message takes, as it states it. Its body starts at `body`.
fn stated_bytes(file: &File, message: &Message, body: u64) -> Result<u64> {
    let mut bytes = message.bodyLength().unsigned_abs();
    let dictionary = message
        .header_as_dictionary_batch()
        .and_then(|dictionary| dictionary.data());
    let Some(batch) = message.header_as_record_batch().or(dictionary) else {
        return Ok(bytes);
    };
    if batch.compression().is_some() {
        for buffer in batch
            .buffers()
            .into_iter()
            .flatten()
            .filter(|buffer| buffer.length() > 0)
        {
            // A buffer that was left as it is states -1.
            let decompressed = read_word(file, body.saturating_add_signed(buffer.offset()))?.max(0);
            bytes = bytes.saturating_add(decompressed.unsigned_abs());
        }
    }
    // A column of nulls has rows and no buffer.
    Ok(bytes.max(batch.length().unsigned_abs()))
}

/// What the messages of one stream or file state. The library allocates whatever sizes those are.
#[derive(Default)]
struct Outline {
    /// The memory that the largest takes.
    largest_message: u64,
    rows: u64,
    end: u64,
}

impl Outline {
    /// Adds the message at `position`, and moves `end` past it. Returns false for the mark that ends a stream.
    fn add_message(&mut self, file: &File, position: u64) -> Result<bool> {
        // The prefix is a marker and then the length of the header, of 32 bits each.
        let header_bytes = (read_word(file, position)? >> 32) as u64;
        let body = position.saturating_add(WORD_BYTES).saturating_add(header_bytes);
        self.end = body;
        if header_bytes == 0 {
            return Ok(false);
        }
        let header = read_bytes(file, position + WORD_BYTES, header_bytes)?;
        let message = root_as_message(&header).map_err(damaged_because)?;
        arrow_schema::check(message.header_as_schema())?;
        self.largest_message = self.largest_message.max(stated_bytes(file, &message, body)?);
        let rows = message
            .header_as_record_batch()
            .map_or(0, |batch| batch.length().unsigned_abs());
        self.rows = self.rows.saturating_add(rows);
        self.end = body.saturating_add(message.bodyLength().unsigned_abs());
        Ok(true)
    }

    /// The library takes a stream that was cut between two messages for a whole one.
    fn of_stream(file: &File, start: u64) -> Result<Self> {
        let mut outline = Self {
            end: start,
            ..Self::default()
        };
        while outline.add_message(file, outline.end)? {}
        Ok(outline)
    }

    /// It goes by the footer, since Polars' files do not start with a whole message.
    fn of_file(file: &File) -> Result<Self> {
        /// The footer's length, and the magic again.
        const TAIL_BYTES: usize = 10;
        let tail_start = file.metadata()?.len().saturating_sub(TAIL_BYTES as u64);
        let mut tail = [0; TAIL_BYTES];
        file.read_exact_at(&mut tail, tail_start).map_err(damaged)?;
        let length = read_footer_length(tail).map_err(damaged)? as u64;
        let footer = read_bytes(file, tail_start.saturating_sub(length), length)?;
        let footer = root_as_footer_with_opts(&column::ipc_limits(), &footer).map_err(damaged_because)?;
        arrow_schema::check(footer.schema())?;
        let mut outline = Self::default();
        for block in [footer.dictionaries(), footer.recordBatches()]
            .into_iter()
            .flatten()
            .flatten()
        {
            outline.add_message(file, block.offset().unsigned_abs())?;
            let stated = block.bodyLength().unsigned_abs() + u64::from(block.metaDataLength().unsigned_abs());
            outline.largest_message = outline.largest_message.max(stated);
        }
        Ok(outline)
    }
}

fn read_bytes(file: &File, position: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length.min(file.metadata()?.len()) as usize];
    file.read_exact_at(&mut bytes, position).map_err(damaged)?;
    Ok(bytes)
}

impl TableReader<'_> {
    pub(super) fn read_arrow(&mut self, file: File) -> Result<()> {
        let mut magic = [0; FILE_MAGIC.len()];
        file.read_exact_at(&mut magic, 0).map_err(damaged)?;
        if &magic == FILE_MAGIC {
            let outline = Outline::of_file(&file)?;
            return self.read_batches(&outline, || FileReader::try_new_buffered(&file, None));
        }
        // Streams that were written to one file follow each other, perhaps with padding.
        let mut rest = BufReader::new(&file);
        while let Some(next) = rest.fill_buf()?.first() {
            if *next == 0 {
                rest.consume(1);
                continue;
            }
            let outline = Outline::of_stream(&file, rest.stream_position()?)?;
            self.read_batches(&outline, || StreamReader::try_new(&mut rest, None))?;
            rest.seek(SeekFrom::Start(outline.end))?;
        }
        Ok(())
    }

    fn read_batches<R: RecordBatchReader + Send>(
        &mut self,
        outline: &Outline,
        open: impl FnOnce() -> Result<R, ArrowError>,
    ) -> Result<()> {
        let thread_bytes = outline.largest_message;
        if thread_bytes > self.limits.memory {
            return Err(piece_too_large(
                "One batch of the file",
                self.limits.memory,
                "Write smaller batches",
            ));
        }
        let threads = self.reserve_threads(thread_bytes)?;
        let batches = open().map_err(damaged)?;
        let schema = batches.schema();
        let index = NamedIndex::of(schema.metadata().get("pandas"), &schema, outline.rows);
        let mut next_row = 0;
        let batches = batches.map(|batch| index.add_values(batch.map_err(damaged)?, &mut next_row));
        self.store_batches(&index.add_field(&schema), threads, batches, |batch, emit| emit(batch))
    }
}
