//! Avro container files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use arrow::array::RecordBatch;
use arrow_avro::reader::ReaderBuilder;

use super::errors::{damaged, damaged_because, piece_too_large};
use super::{BLOCK_BYTES, THREAD_BYTES, TableReader};
use crate::formats::avro_frame::{self, SYNC_BYTES, read_long};
use crate::model::{Code, Result};

/// A block is in memory three times: decompressed, in the library's buffer, and decoded.
const COPIES: u64 = 3;
/// The library sets each field up for a thousand values, however few there are.
const FIELD_DECODER_BYTES: usize = 8 << 10;

/// Encoded records, one after another.
#[derive(Default)]
struct Records {
    count: u64,
    bytes: Vec<u8>,
}

struct Container {
    source: BufReader<File>,
    schema: Option<Vec<u8>>,
    codec: Vec<u8>,
    sync: [u8; SYNC_BYTES],
}

impl Container {
    fn open(file: File, most_bytes: u64) -> io::Result<Self> {
        let mut file = Self {
            source: BufReader::new(file),
            schema: None,
            codec: b"null".into(),
            sync: [0; SYNC_BYTES],
        };
        if &file.read_array()? != b"Obj\x01" {
            return Err(io::Error::other("it does not start as Avro does"));
        }
        // The metadata is a map, written in runs. A negative count is followed by the run's size.
        while let count @ (..=-1 | 1..) = read_long(&mut file.source)? {
            if count < 0 {
                read_long(&mut file.source)?;
            }
            for _ in 0..count.unsigned_abs() {
                let mut read = || {
                    file.read_bytes(most_bytes)?
                        .ok_or(io::Error::other("its header is too large"))
                };
                let key = read()?;
                let value = read()?;
                match &key[..] {
                    b"avro.schema" => file.schema = Some(value),
                    b"avro.codec" => file.codec = value,
                    _ => {}
                }
            }
        }
        file.sync = file.read_array()?;
        Ok(file)
    }

    fn read_array<const LENGTH: usize>(&mut self) -> io::Result<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Bytes that follow their length. Nothing where there are more than `most_bytes`.
    fn read_bytes(&mut self, most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let length = read_long(&mut self.source)? as u64;
        let mut bytes = Vec::new();
        let read = self
            .source
            .by_ref()
            .take(length.min(most_bytes))
            .read_to_end(&mut bytes)? as u64;
        if read < length.min(most_bytes) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((read == length).then_some(bytes))
    }

    fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.source.fill_buf()?.is_empty())
    }

    /// The records of the next few blocks. It stops before a block of more than `most_bytes`, which stays unread.
    fn next_records(&mut self, most_bytes: u64) -> io::Result<Option<Records>> {
        let mut records = Records::default();
        while records.bytes.len() < BLOCK_BYTES && !self.is_at_end()? {
            let position = self.source.stream_position()?;
            let Some(block) = self.read_block(most_bytes)? else {
                self.source.seek(io::SeekFrom::Start(position))?;
                break;
            };
            records.count = records.count.saturating_add(block.count);
            records.bytes.extend(block.bytes);
        }
        Ok((records.count > 0 || !records.bytes.is_empty()).then_some(records))
    }

    fn read_block(&mut self, most_bytes: u64) -> io::Result<Option<Records>> {
        let count = read_long(&mut self.source)? as u64;
        let Some(compressed) = self.read_bytes(most_bytes)? else {
            return Ok(None);
        };
        if self.read_array()? != self.sync {
            return Err(io::Error::other("a block does not end with the file's marker"));
        }
        Ok(self
            .decompress(&compressed, most_bytes)?
            .map(|bytes| Records { count, bytes }))
    }

    fn decompress(&self, compressed: &[u8], most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        let decoder: Box<dyn Read> = match &self.codec[..] {
            b"null" => Box::new(compressed),
            b"deflate" => Box::new(flate2::bufread::DeflateDecoder::new(compressed)),
            b"zstandard" => Box::new(zstd::Decoder::new(compressed)?),
            b"bzip2" => Box::new(bzip2::read::BzDecoder::new(compressed)),
            b"xz" => Box::new(liblzma::read::XzDecoder::new(compressed)),
            b"snappy" => return decompress_snappy(compressed, most_bytes),
            _ => return Err(io::Error::other("its codec is none of Avro's")),
        };
        let mut bytes = Vec::new();
        let length = decoder.take(most_bytes + 1).read_to_end(&mut bytes)? as u64;
        Ok((length <= most_bytes).then_some(bytes))
    }
}

/// Avro follows a Snappy block with the CRC-32 of its contents.
fn decompress_snappy(block: &[u8], most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let (compressed, checksum) = block.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    if snap::raw::decompress_len(compressed)? as u64 > most_bytes {
        return Ok(None);
    }
    let bytes = snap::raw::Decoder::new().decompress_vec(compressed)?;
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    if crc.sum() != u32::from_be_bytes(*checksum) {
        return Err(io::Error::other("a block's checksum is wrong"));
    }
    Ok(Some(bytes))
}

/// `header` is that of a file with the records' schema, no codec, and a marker of zeros.
fn decode(header: &[u8], records: &Records) -> Result<RecordBatch> {
    let miscounted = || damaged_because("a block has another number of records than it states");
    if records.count == 0 || records.count > records.bytes.len() as u64 {
        return Err(miscounted());
    }
    // Told the true count, the library would wait for ever on any bytes after the last record.
    // Told twice that, it gives one batch and then fails on them.
    let mut frame = Vec::new();
    avro_frame::push_long(&mut frame, records.count * 2);
    avro_frame::push_long(&mut frame, records.bytes.len() as u64);
    let file = header
        .chain(&frame[..])
        .chain(&records.bytes[..])
        .chain(&[0; SYNC_BYTES][..]);
    let mut batches = ReaderBuilder::new()
        .with_batch_size(records.count as usize)
        .build(file)
        .map_err(damaged)?;
    let batch = batches.next().ok_or_else(miscounted)?.map_err(damaged)?;
    if batches.next().is_some() {
        return Err(miscounted());
    }
    Ok(batch)
}

impl TableReader<'_> {
    pub(super) fn read_avro(&mut self, file: File) -> Result<()> {
        let mut file = Container::open(file, self.limits.memory / COPIES).map_err(damaged)?;
        let schema = file
            .schema
            .as_ref()
            .ok_or_else(|| damaged_because("it has no schema"))?;
        let header = avro_frame::header(schema, "null", &[0; SYNC_BYTES]);
        let unreadable = |cause| {
            Code::BadFile.because(format!(
                "The file's schema cannot be read as a table: {cause:.300}. It must be a record that does not hold itself."
            ))
        };
        let schema = ReaderBuilder::new().build(&header[..]).map_err(unreadable)?.schema();

        // A block does not state what it decompresses to. So the memory is doubled each time that one does not fit.
        let decoder_bytes = schema.flattened_fields().len() * FIELD_DECODER_BYTES;
        let mut thread_bytes = self.limits.memory.min(THREAD_BYTES.max(decoder_bytes) as u64);
        loop {
            let threads = self.reserve_threads(thread_bytes)?;
            let pieces = std::iter::from_fn(|| file.next_records(thread_bytes / COPIES).map_err(damaged).transpose());
            self.store_batches(&schema, threads, pieces, |records, emit| {
                emit(decode(&header, &records)?)
            })?;
            if file.is_at_end()? {
                return Ok(());
            }
            if thread_bytes == self.limits.memory {
                return Err(piece_too_large(
                    "One block of the file",
                    self.limits.memory,
                    "Write smaller blocks",
                ));
            }
            thread_bytes = self.limits.memory.min(thread_bytes * 2);
        }
    }
}
