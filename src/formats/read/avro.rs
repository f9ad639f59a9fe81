//! Avro container files.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use arrow_avro::reader::ReaderBuilder;

use super::{Reader, damaged, damaged_because};
use crate::formats::avro_frame::{self, SYNC_BYTES, read_long};
use crate::model::{Code, Error, Result};

fn block_too_large() -> Error {
    Code::TooLarge.because("One block of the file needs more memory than --memory-limit leaves. Write smaller blocks.")
}

struct Container<R> {
    source: R,
    metadata: HashMap<Vec<u8>, Vec<u8>>,
    sync: [u8; SYNC_BYTES],
    memory: u64,
}

impl<R: BufRead> Container<R> {
    fn open(source: R, memory: u64) -> io::Result<Self> {
        let mut file = Self { source, metadata: HashMap::new(), sync: [0; SYNC_BYTES], memory };
        if file.exactly(4)? != b"Obj\x01" {
            return Err(io::Error::other("it does not start as Avro does"));
        }
        while let count @ (..=-1 | 1..) = read_long(&mut file.source)? {
            if count < 0 {
                read_long(&mut file.source)?;
            }
            for _ in 0..count.unsigned_abs() {
                let (key, value) = (file.bytes()?, file.bytes()?);
                if matches!(&key[..], b"avro.schema" | b"avro.codec") {
                    file.metadata.insert(key, value);
                }
            }
        }
        file.source.read_exact(&mut file.sync)?;
        Ok(file)
    }

    fn exactly(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.source.by_ref().take(length.min(self.memory)).read_to_end(&mut bytes)? as u64 {
            read if read == length => Ok(bytes),
            read if read == self.memory => Err(block_too_large().into()),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = read_long(&mut self.source)?;
        self.exactly(length as u64)
    }

    /// The count and the bytes of the records in the next few blocks.
    fn records(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        let (mut count, mut records) = (0_u64, Vec::new());
        while records.len() < 256 << 10 && !self.source.fill_buf()?.is_empty() {
            count = count.saturating_add(read_long(&mut self.source)? as u64);
            let block = self.bytes()?;
            if self.exactly(SYNC_BYTES as u64)? != self.sync {
                return Err(io::Error::other("a block does not end with the file's marker"));
            }
            if self.unpack(&block)?.take(self.memory).read_to_end(&mut records)? as u64 == self.memory {
                return Err(block_too_large().into());
            }
        }
        Ok((count > 0 || !records.is_empty()).then_some((count, records)))
    }

    fn unpack<'a>(&self, block: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self.metadata.get(&b"avro.codec"[..]).map_or(&b"null"[..], Vec::as_slice) {
            b"null" => Box::new(block),
            b"deflate" => Box::new(flate2::bufread::DeflateDecoder::new(block)),
            b"zstandard" => Box::new(zstd::Decoder::new(block)?),
            b"bzip2" => Box::new(bzip2::read::BzDecoder::new(block)),
            b"xz" => Box::new(liblzma::read::XzDecoder::new(block)),
            b"snappy" => {
                let (packed, checksum) = block.split_last_chunk::<4>().ok_or(io::ErrorKind::UnexpectedEof)?;
                if snap::raw::decompress_len(packed)? as u64 > self.memory {
                    return Err(block_too_large().into());
                }
                let (bytes, mut crc) = (snap::raw::Decoder::new().decompress_vec(packed)?, flate2::Crc::new());
                crc.update(&bytes);
                if crc.sum() != u32::from_be_bytes(*checksum) {
                    return Err(io::Error::other("a block's checksum is wrong"));
                }
                Box::new(io::Cursor::new(bytes))
            }
            _ => return Err(io::Error::other("its codec is none of Avro's")),
        })
    }
}

impl Reader<'_> {
    pub(super) fn avro(&mut self, source: impl Read + Send) -> Result<()> {
        let mut file = Container::open(BufReader::new(source), self.limits.memory).map_err(damaged)?;
        let schema = file.metadata.get(&b"avro.schema"[..]).ok_or_else(|| damaged_because("it has no schema"))?;
        let header = avro_frame::header(schema, "null", &[0; SYNC_BYTES]);
        let schema = ReaderBuilder::new().build(&header[..]).map_err(|e| {
            Code::BadFile.because(format!(
                "The file's schema cannot be read as a table: {e:.300}. It must be a record that does not hold itself."
            ))
        })?;
        self.typed(
            &schema.schema(),
            std::iter::from_fn(|| file.records().map_err(damaged).transpose()),
            |(count, records), emit| {
                let miscounted = || damaged_because("a block has another number of records than it states");
                if count == 0 || count > records.len() as u64 {
                    return Err(miscounted());
                }
                // Told the true count, the library would wait for ever on any bytes after the last record.
                // Told twice that, it gives one batch and then fails on them.
                let mut frame = Vec::new();
                avro_frame::push_long(&mut frame, count * 2);
                avro_frame::push_long(&mut frame, records.len() as u64);
                let block = header.chain(&frame[..]).chain(&records[..]).chain(&[0; SYNC_BYTES][..]);
                let mut batches = ReaderBuilder::new().with_batch_size(count as usize).build(block).map_err(damaged)?;
                let batch = batches.next().ok_or_else(miscounted)?.map_err(damaged)?;
                if batches.next().is_some() { Err(miscounted()) } else { emit(batch) }
            },
        )
    }
}
