//! The bytes of an upload: decompressed, measured against the limit, and recognised by how they start.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::compression::{GzipMembers, ZstdFrames};
use super::errors::{damaged, empty_file};
use crate::model::message::{message, option};
use crate::model::read_options::{InputFormat, ReadOptions};
use crate::model::{Code, Error, Result};

/// How much of a file decides its format.
const START_BYTES: u64 = 4096;
/// The size of one read from a source that is buffered.
pub const BUFFER_BYTES: usize = 64 << 10;

/// Counts an upload's uncompressed bytes.
pub struct Meter {
    used: AtomicU64,
    limit: u64,
}

impl Meter {
    pub fn new(limit: u64) -> Self {
        Self {
            used: AtomicU64::new(0),
            limit,
        }
    }

    pub fn charge(&self, bytes: u64) -> Result<()> {
        let before = self.used.fetch_add(bytes, Relaxed);
        if before + bytes > self.limit {
            return Err(Error::upload_too_large(self.limit));
        }
        Ok(())
    }

    pub fn refund(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

pub type ByteStream<'a> = Box<dyn Read + Send + 'a>;

/// A file without its gzip or zstd layer.
pub struct Decompressed<'a> {
    bytes: ByteStream<'a>,
    /// A copy of its first bytes.
    start: Vec<u8>,
    meter: &'a Meter,
    compression: Option<&'static str>,
    window_bytes: u64,
}

/// A stream's first bytes, and the whole stream again.
fn peek(mut bytes: ByteStream) -> Result<(Vec<u8>, ByteStream)> {
    let mut start = Vec::new();
    bytes
        .by_ref()
        .take(START_BYTES)
        .read_to_end(&mut start)
        .map_err(damaged)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

impl<'a> Decompressed<'a> {
    /// It holds at most `memory` bytes of what it has decompressed.
    pub fn new(source: &'a mut (dyn Read + Send), meter: &'a Meter, memory: u64) -> Result<Self> {
        let mut window_bytes = 0;
        let (start, bytes) = peek(Box::new(source))?;
        // `infer` knows zstd only where the frames that are skipped end within `start`.
        let (compression, decompressed): (_, ByteStream) = match start[..] {
            [0x1f, 0x8b, ..] => (
                "gzip",
                Box::new(GzipMembers::new(BufReader::with_capacity(BUFFER_BYTES, bytes))),
            ),
            // A frame of data, or one of the frames that readers skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let frames = ZstdFrames::new(bytes, &start, memory)?;
                window_bytes = frames.window_bytes();
                ("zstd", Box::new(frames))
            }
            _ => {
                return Ok(Self {
                    bytes,
                    start,
                    meter,
                    compression: None,
                    window_bytes,
                });
            }
        };
        let (start, bytes) = peek(decompressed)?;
        Ok(Self {
            bytes,
            start,
            meter,
            compression: Some(compression),
            window_bytes,
        })
    }

    pub fn compression(&self) -> Option<&'static str> {
        self.compression
    }

    /// How much of what it has decompressed it may hold.
    pub fn window_bytes(&self) -> u64 {
        self.window_bytes
    }

    /// A zip starts with its first part, or where it has none, with its end record. `infer` also takes the first
    /// volume of a split archive for one.
    pub fn is_zip(&self) -> bool {
        self.start.starts_with(b"PK\x03\x04") || self.start.starts_with(b"PK\x05\x06")
    }

    pub fn format(&self, options: &ReadOptions) -> Result<InputFormat> {
        let start = &self.start[..];
        if start.is_empty() {
            return Err(empty_file());
        }
        if let Some(format) = options.format.or_else(|| typed_format(start)) {
            return Ok(format);
        }
        let refuse = |what: &str| Err(Code::BadFile.because(format!("The file is {what}.")));
        if let Some(what) = foreign_format(start) {
            return refuse(what);
        }
        // Some formats are told by two letters, which text can start with. Text has no two NULs in a row.
        if let Some(kind) = infer::get(start).filter(|_| memchr::memmem::find(start, &[0, 0]).is_some()) {
            return refuse(&match kind.matcher_type() {
                _ if kind.extension() == "tar" => "a tar archive. Extract it, or put its files in a zip".into(),
                infer::MatcherType::Image => "a picture. Export the table as CSV or xlsx".into(),
                _ => format!("of the type {}. Export the table as CSV or Parquet", kind.mime_type()),
            });
        }
        if options.delimiter.is_none() {
            if is_json(decode(start, encoding_of(start, options))) {
                return Ok(InputFormat::Json);
            }
            if is_json(below_comments(start)) {
                return Err(Code::BadFile.because(message!(
                    "The file is JSON under a comment or a code fence. Remove those lines, or pass {}.",
                    option("format", "csv")
                )));
            }
        }
        Ok(InputFormat::Csv)
    }

    pub fn into_text(self, options: &ReadOptions) -> TextStream<'a> {
        let encoding = encoding_of(&self.start, options);
        TextStream {
            encoding: SourceEncoding(encoding),
            bytes: Box::new(decode(self, encoding)),
        }
    }
}

impl Read for Decompressed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer).map_err(damaged)?;
        self.meter.charge(count as u64)?;
        Ok(count)
    }
}

/// `infer` knows neither Parquet, Avro nor Arrow, and cannot tell xls from Word's files by their start.
pub fn typed_format(start: &[u8]) -> Option<InputFormat> {
    // A Parquet file goes on with a binary header, and a column named PAR1… does not.
    let is_binary = |rest: &[u8]| {
        rest.first()
            .is_none_or(|byte| *byte < b' ' && !b"\t\n\r".contains(byte))
            || rest.contains(&0)
    };
    if start.strip_prefix(b"PAR1").is_some_and(is_binary) {
        Some(InputFormat::Parquet)
    } else if start.starts_with(b"Obj\x01") {
        Some(InputFormat::Avro)
    } else if start.starts_with(b"ARROW1\0") || start.starts_with(b"\xff\xff\xff\xff") {
        Some(InputFormat::Arrow)
    } else if start.starts_with(b"\xd0\xcf\x11\xe0") {
        Some(InputFormat::Xls)
    } else {
        None
    }
}

/// What a file is that joind does not read, and the way out. `infer` lacks ORC, and would take text for bzip2 if it
/// starts with `BZh`, or for a PDF if it has `%PDF` in its first kilobyte.
fn foreign_format(start: &[u8]) -> Option<&'static str> {
    let is_bzip2 = matches!(start, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]);
    if is_bzip2 || infer::archive::is_xz(start) || infer::archive::is_7z(start) {
        return Some("compressed with bzip2, xz or 7z. Decompress it, or use gzip or zstd");
    }
    Some(match start {
        [b'%', b'P', b'D', b'F', b'-', ..] => "a PDF. Export the table as CSV or xlsx",
        [b'O', b'R', b'C', ..=8, ..] => "in ORC format. Export it as Parquet",
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => "compressed twice. Decompress the outer layer",
        _ => return None,
    })
}

/// UTF-8 passes through unchecked, so that [`SourceEncoding::find_bad_text`] can name the line of a fault.
fn decode<R: Read>(bytes: R, encoding: &'static Encoding) -> impl Read + use<R> {
    let named = (encoding != UTF_8).then_some(encoding);
    DecodeReaderBytesBuilder::new()
        .encoding(named)
        .utf8_passthru(true)
        .strip_bom(true)
        .bom_override(true)
        .build(bytes)
}

/// A byte-order mark counts for more than a label.
fn encoding_of(start: &[u8], options: &ReadOptions) -> &'static Encoding {
    let by_mark = Encoding::for_bom(start).map(|(encoding, _)| encoding);
    by_mark.or(options.encoding).unwrap_or(UTF_8)
}

fn below_comments(start: &[u8]) -> &[u8] {
    let is_comment = |line: &&[u8]| matches!(line.trim_ascii(), [] | [b'#' | b'`', ..] | [b'/', b'/' | b'*', ..]);
    let comments = start.split_inclusive(|byte| *byte == b'\n').take_while(is_comment);
    &start[comments.map(<[u8]>::len).sum()..]
}

/// `[id],[name]` and `{a1b2},5` start like JSON, and are not.
fn is_json(start: impl Read) -> bool {
    let bytes = BufReader::new(start).bytes().map_while(io::Result::ok);
    let visible: Vec<_> = bytes.filter(|byte| !byte.is_ascii_whitespace()).take(3).collect();
    matches!(
        visible[..],
        [b'{', b'"' | b'}' | b'\'', ..] | [b'[', b'{' | b'[' | b'"', ..] | [b'[', b']'] | [b'{' | b'[']
    )
}

/// Bytes that should be UTF-8.
pub struct TextStream<'a> {
    pub bytes: ByteStream<'a>,
    pub encoding: SourceEncoding,
}

/// The encoding that text had before it was turned into UTF-8.
#[derive(Clone, Copy)]
pub struct SourceEncoding(&'static Encoding);

impl SourceEncoding {
    /// The position of the first byte that is not text, and the error for it.
    pub fn find_bad_text(self, bytes: &[u8]) -> Option<(usize, Error)> {
        let position = if self.0 == UTF_8 {
            // The quick check gives no position.
            simdutf8::basic::from_utf8(bytes).err()?;
            std::str::from_utf8(bytes).err()?.valid_up_to()
        } else {
            // The decoder leaves this character where it met bytes that the encoding does not have.
            memchr::memmem::find(bytes, "\u{fffd}".as_bytes())?
        };
        let detail = message!(
            "The text is not valid {}. Name its encoding, such as {}, or save it as UTF-8.",
            self.0.name(),
            option("encoding", "windows-1252")
        );
        Some((position, Code::BadEncoding.because(detail)))
    }
}
