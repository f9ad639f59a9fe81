//! gzip and zstd, as their own commands read them.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use super::errors::piece_too_large;
use crate::model::Result;

/// The members of a gzip file, one after another. Tapes and some archivers pad the last with zeros, which flate2's
/// `MultiGzDecoder` takes for a damaged header.
pub struct GzipMembers<R> {
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> GzipMembers<R> {
    pub fn new(source: R) -> Self {
        Self {
            member: Some(GzDecoder::new(source)),
        }
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = source.fill_buf()?;
        match bytes.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => source.consume(zeros),
        }
    }
}

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = skip_zeros(member.get_mut())?;
            let ended = self.member.take();
            if has_more {
                self.member = ended.map(|ended| GzDecoder::new(ended.into_inner()));
            }
        }
        Ok(0)
    }
}

/// zstd takes windows of up to 128 MiB unless it is told otherwise. `zstd --long=31` writes one of 2 GiB.
const USUAL_WINDOW_LOG: u32 = 27;
const MAX_WINDOW_LOG: u32 = 31;

/// The frames of a zstd file. The decoder holds as much of what it has decompressed as the window is long.
pub struct ZstdFrames<R: Read> {
    decoder: zstd::Decoder<'static, BufReader<R>>,
    window_bytes: u64,
    memory: u64,
    decompressed_bytes: u64,
}

/// The window that a frame states, by RFC 8878, section 3.1.1.1, so that its memory can be reserved first. The zstd
/// crate has no safe call for that: it tells only the size of a frame's content.
fn stated_window(frame: &[u8]) -> u64 {
    const SINGLE_SEGMENT: u8 = 1 << 5;
    const MIN_WINDOW_LOG: u8 = 10;
    match *frame {
        [0x28, _, _, _, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
            let base = 1_u64 << (MIN_WINDOW_LOG + (window >> 3));
            base + base / 8 * u64::from(window & 7)
        }
        _ => zstd::zstd_safe::get_frame_content_size(frame)
            .ok()
            .flatten()
            .unwrap_or(0),
    }
}

impl<R: Read> ZstdFrames<R> {
    /// `start` is a copy of the first bytes of `source`.
    pub fn new(source: R, start: &[u8], memory: u64) -> Result<Self> {
        let window_bytes = stated_window(start).min(1 << MAX_WINDOW_LOG);
        let mut decoder = zstd::Decoder::new(source)?;
        decoder.window_log_max(window_bytes.next_power_of_two().ilog2().max(USUAL_WINDOW_LOG))?;
        Ok(Self {
            decoder,
            window_bytes,
            memory,
            decompressed_bytes: 0,
        })
    }

    pub fn window_bytes(&self) -> u64 {
        self.window_bytes.min(self.memory)
    }
}

impl<R: Read> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.decompressed_bytes += count as u64;
        if self.decompressed_bytes.min(self.window_bytes) > self.memory {
            return Err(
                piece_too_large("The file's long zstd window", self.memory, "Compress it without --long").into(),
            );
        }
        Ok(count)
    }
}
