//! Arrow's file and stream formats.

use std::fs::File;
use std::os::unix::fs::FileExt;

use arrow::array::RecordBatchReader;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::ipc::{Message, root_as_message};

use super::TableReader;
use super::errors::{damaged, damaged_because, piece_too_large};
use crate::model::Result;

/// A file starts so, and a stream does not.
const FILE_MAGIC: &[u8; 6] = b"ARROW1";
/// The size of a message's prefix, and of the length that opens a compressed buffer.
const WORD_BYTES: u64 = 8;
/// Writers pad the file's magic to one word, or to this many bytes.
const MAX_MAGIC_BYTES: u64 = 64;

fn read_word(file: &File, position: u64) -> Result<i64> {
    let mut bytes = [0; WORD_BYTES as usize];
    file.read_exact_at(&mut bytes, position)
        .map_err(|_| damaged_because("it has no end mark"))?;
    Ok(i64::from_le_bytes(bytes))
}

fn skip_magic(file: &File) -> Result<u64> {
    let mut position = WORD_BYTES;
    while position < MAX_MAGIC_BYTES && read_word(file, position)? == 0 {
        position += WORD_BYTES;
    }
    Ok(position)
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
            let unpacked = read_word(file, body.saturating_add_signed(buffer.offset()))?.max(0);
            bytes = bytes.saturating_add(unpacked.unsigned_abs());
        }
    }
    // A column of nulls has rows and no buffer.
    Ok(bytes.max(batch.length().unsigned_abs()))
}

/// Walks the messages up to the mark that ends them, and returns the memory that the largest takes. The library
/// allocates whatever sizes they state, and takes a stream that was cut between two of them for a whole one.
fn largest_message(file: &File, mut position: u64) -> Result<u64> {
    let file_bytes = file.metadata()?.len();
    let mut largest = 0;
    loop {
        // The prefix is a marker and then the length of the header, of 32 bits each.
        let header_bytes = (read_word(file, position)? >> 32) as u64;
        if header_bytes == 0 {
            return Ok(largest);
        }
        let mut header = vec![0; header_bytes.min(file_bytes) as usize];
        file.read_exact_at(&mut header, position + WORD_BYTES)
            .map_err(damaged)?;
        let message = root_as_message(&header).map_err(damaged_because)?;
        let body = position + WORD_BYTES + header_bytes;
        largest = largest.max(stated_bytes(file, &message, body)?);
        position = body.saturating_add(message.bodyLength().unsigned_abs());
    }
}

impl TableReader<'_> {
    pub(super) fn read_arrow(&mut self, file: File) -> Result<()> {
        let mut magic = [0; FILE_MAGIC.len()];
        file.read_exact_at(&mut magic, 0).map_err(damaged)?;
        let is_stream = &magic != FILE_MAGIC;
        let thread_bytes = largest_message(&file, if is_stream { 0 } else { skip_magic(&file)? })?;
        if thread_bytes > self.limits.memory {
            return Err(piece_too_large(
                "One batch of the file",
                self.limits.memory,
                "Write smaller batches",
            ));
        }
        let threads = self.reserve_threads(thread_bytes)?;
        let batches: Box<dyn RecordBatchReader + Send> = if is_stream {
            Box::new(StreamReader::try_new_buffered(file, None).map_err(damaged)?)
        } else {
            Box::new(FileReader::try_new_buffered(file, None).map_err(damaged)?)
        };
        let schema = batches.schema();
        self.store_batches(
            &schema,
            threads,
            batches.map(|batch| batch.map_err(damaged)),
            |batch, emit| emit(batch),
        )
    }
}
