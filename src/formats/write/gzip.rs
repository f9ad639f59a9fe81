//! One gzip member (RFC 1952), compressed on several threads. The text is cut into pieces of a fixed size, and each is
//! deflated on its own up to a whole byte, so that they can follow each other in one stream. The bytes thus do not
//! depend on the count of threads, or on how the text was written. flate2's `GzEncoder` uses one thread, and one
//! encoder for each piece would give many members, of which some readers take only the first.

use std::io::Write;

use flate2::{Compress, Compression, Crc, FlushCompress};

use super::writer::Out;
use crate::model::{Error, Result};
use crate::runtime::parallel::{self, Emit};

const LEVEL: u32 = 3;
/// Eight of deflate's windows, so that starting each piece afresh costs little.
const PIECE_BYTES: usize = 256 << 10;
/// So many pieces for each thread are gathered before any is compressed.
const PIECES_PER_THREAD: usize = 2;
/// The magic number, the method deflate, no flag, no time, and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub struct GzipWriter<'a> {
    out: Out<'a>,
    threads: usize,
    pending: Vec<u8>,
    crc: Crc,
}

fn deflate(piece: &[u8]) -> Result<Vec<u8>> {
    // No text grows by as much as this, so one call is enough.
    let mut deflated = Vec::with_capacity(piece.len() + piece.len() / 4 + 1024);
    let mut compress = Compress::new(Compression::new(LEVEL), false);
    compress
        .compress_vec(piece, &mut deflated, FlushCompress::Sync)
        .map_err(Error::internal)?;
    if compress.total_in() != piece.len() as u64 || deflated.len() == deflated.capacity() {
        return Err(Error::internal("a piece was not deflated whole"));
    }
    Ok(deflated)
}

impl<'a> GzipWriter<'a> {
    pub fn new(mut out: Out<'a>, threads: usize) -> Result<Self> {
        out.write_all(&HEADER)?;
        Ok(Self {
            out,
            threads,
            pending: Vec::new(),
            crc: Crc::new(),
        })
    }

    pub fn write(&mut self, mut text: &[u8]) -> Result<()> {
        let round_bytes = self.threads * PIECES_PER_THREAD * PIECE_BYTES;
        while !text.is_empty() {
            let (taken, rest) = text.split_at(text.len().min(round_bytes - self.pending.len()));
            self.crc.update(taken);
            self.pending.extend_from_slice(taken);
            if self.pending.len() == round_bytes {
                self.compress_pending()?;
            }
            text = rest;
        }
        Ok(())
    }

    fn compress_pending(&mut self) -> Result<()> {
        let pieces = self.pending.chunks(PIECE_BYTES).map(Ok);
        let work = |piece, emit: Emit<Vec<u8>>| emit(deflate(piece)?);
        parallel::in_order(self.threads, pieces, work, |deflated| {
            Ok(self.out.write_all(&deflated)?)
        })?;
        self.pending.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Out<'a>> {
        self.compress_pending()?;
        self.out.write_all(&LAST_BLOCK)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        Ok(self.out)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn gzip(text: &[u8], threads: usize, write_bytes: usize) -> Vec<u8> {
        let mut file = Vec::new();
        let mut writer = GzipWriter::new(Box::new(&mut file), threads).unwrap();
        text.chunks(write_bytes).for_each(|part| writer.write(part).unwrap());
        drop(writer.finish().unwrap());
        file
    }

    #[test]
    fn the_file_is_one_member_whose_bytes_depend_only_on_the_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [0, 1, PIECE_BYTES - 1, PIECE_BYTES, 2 * PIECE_BYTES, 4 * PIECE_BYTES + 1] {
            for alphabet in [3, u8::MAX] {
                let text = Vec::from_iter((0..length).map(|_| random.u8(..=alphabet)));
                let file = gzip(&text, 1, 1000);
                assert!(file == gzip(&text, 3, usize::MAX), "{length} bytes");
                let mut decompressed = Vec::new();
                flate2::read::GzDecoder::new(&file[..])
                    .read_to_end(&mut decompressed)
                    .unwrap();
                assert!(decompressed == text, "{length} bytes");
            }
        }
    }
}
