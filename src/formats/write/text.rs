//! The file around text that is already encoded: its header, its brackets and its compression.

use std::io::Write;

use zstd::stream::raw::CParameter;

use super::gzip::GzipWriter;
use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use crate::model::Result;
use crate::model::output::{Compression, Format, OutputSpec};

const ZSTD_LEVEL: i32 = 1;
/// What one of zstd's threads compresses at a time. This is the least that it allows, and keeps its buffers small.
const ZSTD_JOB_BYTES: u32 = 512 << 10;

enum Stream<'a> {
    Plain(Out<'a>),
    Gzip(GzipWriter<'a>),
    Zstd(zstd::Encoder<'static, Out<'a>>),
}

struct TextFile<'a> {
    stream: Stream<'a>,
    is_array: bool,
    has_rows: bool,
}

pub fn writer<'a>(
    out: Out<'a>,
    spec: &OutputSpec,
    header: &[u8],
    resources: &WriterResources,
) -> Result<Box<dyn FileWriter + 'a>> {
    let stream = match spec.compression {
        Some(Compression::Gzip) => Stream::Gzip(GzipWriter::new(out, resources.threads)?),
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL)?;
            encoder.include_checksum(true)?;
            // With one thread of its own or with many, zstd gives the same bytes.
            encoder.multithread(resources.threads as u32)?;
            encoder.set_parameter(CParameter::JobSize(ZSTD_JOB_BYTES))?;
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
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.stream {
            Stream::Plain(out) => Ok(out.write_all(bytes)?),
            Stream::Gzip(out) => out.write(bytes),
            Stream::Zstd(out) => Ok(out.write_all(bytes)?),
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
        self.put(text)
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
