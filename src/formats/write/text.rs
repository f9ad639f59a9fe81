//! The file around text that is already encoded: its header, its brackets and its compression.

use std::io::{self, Write};

use flate2::write::GzEncoder;

use super::writer::{EncodedRows, FileWriter, Out};
use crate::model::Result;
use crate::model::output::{Compression, Format, OutputSpec};

/// Low levels, since one thread compresses for all.
const GZIP_LEVEL: u32 = 3;
const ZSTD_LEVEL: i32 = 1;

enum Stream<'a> {
    Plain(Out<'a>),
    Gzip(GzEncoder<Out<'a>>),
    Zstd(zstd::Encoder<'static, Out<'a>>),
}

struct TextFile<'a> {
    stream: Stream<'a>,
    is_array: bool,
    has_rows: bool,
}

pub fn writer<'a>(out: Out<'a>, spec: &OutputSpec, header: &[u8]) -> Result<Box<dyn FileWriter + 'a>> {
    let stream = match spec.compression {
        Some(Compression::Gzip) => Stream::Gzip(GzEncoder::new(out, flate2::Compression::new(GZIP_LEVEL))),
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL)?;
            encoder.include_checksum(true)?;
            Stream::Zstd(encoder)
        }
        _ => Stream::Plain(out),
    };
    let mut file = TextFile {
        stream,
        is_array: spec.format == Format::Json,
        has_rows: false,
    };
    file.put(if file.is_array { b"[" } else { header })?;
    Ok(Box::new(file))
}

impl TextFile<'_> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.stream {
            Stream::Plain(out) => out.write_all(bytes),
            Stream::Gzip(out) => out.write_all(bytes),
            Stream::Zstd(out) => out.write_all(bytes),
        }
    }
}

impl FileWriter for TextFile<'_> {
    fn write(&mut self, rows: EncodedRows) -> Result<()> {
        let mut text = rows.text();
        if self.is_array && !self.has_rows {
            text = text.strip_prefix(b",").unwrap_or(text);
        }
        self.has_rows |= rows.rows() > 0;
        Ok(self.put(text)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.put(if self.is_array { b"\n]\n" } else { b"" })?;
        let mut out = match self.stream {
            Stream::Plain(out) => out,
            Stream::Gzip(out) => out.finish()?,
            Stream::Zstd(out) => out.finish()?,
        };
        Ok(out.flush()?)
    }
}
