//! The bytes of an upload: unpacked, measured against the limit, and recognised by how they start.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{damaged, empty_file};
use crate::model::read_options::{InputFormat, ReadOptions};
use crate::model::{Code, Error, Result};

/// Counts an upload's uncompressed bytes.
pub struct Meter {
    used: AtomicU64,
    limit: u64,
}

impl Meter {
    pub fn new(limit: u64) -> Self {
        Self { used: AtomicU64::new(0), limit }
    }

    pub fn charge(&self, bytes: u64) -> Result<()> {
        if self.used.fetch_add(bytes, Relaxed) + bytes <= self.limit {
            Ok(())
        } else {
            Err(Error::upload_too_large(self.limit))
        }
    }

    pub fn refund(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

type Bytes<'a> = Box<dyn Read + Send + 'a>;

pub struct Sniffed<'a> {
    bytes: Bytes<'a>,
    start: Vec<u8>,
    meter: &'a Meter,
    pub compression: Option<&'static str>,
}

fn peek(mut bytes: Bytes) -> Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(4096).read_to_end(&mut start).map_err(damaged)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

impl<'a> Sniffed<'a> {
    pub fn new(source: &'a mut (dyn Read + Send), meter: &'a Meter) -> Result<Self> {
        let (start, bytes) = peek(Box::new(source))?;
        let (compression, unpacked): (_, Bytes) = match start[..] {
            [0x1f, 0x8b, ..] => {
                ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(1 << 16, bytes))))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                ("zstd", Box::new(zstd::Decoder::new(bytes)?))
            }
            _ => return Ok(Self { bytes, start, meter, compression: None }),
        };
        let (start, bytes) = peek(unpacked)?;
        Ok(Self { bytes, start, meter, compression: Some(compression) })
    }

    pub fn is_zip(&self) -> bool {
        matches!(self.start[..], [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
    }

    pub fn format(&self, options: &ReadOptions) -> Result<InputFormat> {
        let foreign = |what: &str| Err(Code::BadFile.because(format!("The file is {what}.")));
        Ok(match (&self.start[..], options.format) {
            ([], _) => return Err(empty_file()),
            (_, Some(format)) => format,
            // A Parquet file goes on with a binary header, and a column named PAR1… does not.
            ([b'P', b'A', b'R', b'1', rest @ ..], _)
                if rest.first().is_none_or(|b| *b < 0x20 && !b"\t\n\r".contains(b)) || rest.contains(&0) =>
            {
                InputFormat::Parquet
            }
            ([b'O', b'b', b'j', 1, ..], _) => InputFormat::Avro,
            ([b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..], _) => InputFormat::Arrow,
            ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
                return foreign("an old or password-protected Office file. Save it as xlsx or CSV");
            }
            ([b'%', b'P', b'D', b'F', b'-', ..], _) => return foreign("a PDF. Export the table as CSV or xlsx"),
            ([b'O', b'R', b'C', ..=8, ..], _) => return foreign("in ORC format. Export it as Parquet"),
            (
                [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
                | [0xfd, b'7', b'z', b'X', b'Z', ..]
                | [b'7', b'z', 0xbc, 0xaf, ..],
                _,
            ) => {
                return foreign("packed with bzip2, xz or 7z. Unpack it, or use gzip or zstd");
            }
            ([0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..], _) => return foreign("packed twice. Unpack the outer layer"),
            (start, _) if options.delimiter.is_none() && is_json(decode(start, options)) => InputFormat::Json,
            (start, _) if options.delimiter.is_none() && is_json(below_remarks(start)) => {
                return foreign("JSON under a comment or a code fence. Remove those lines, or pass format=csv");
            }
            _ => InputFormat::Csv,
        })
    }

    pub fn text(self, options: &ReadOptions) -> Text<'a> {
        let named = options.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        let encoding = encoding_rs::Encoding::for_bom(&self.start).map(|(marked, _)| marked).or(named);
        Text {
            decoded: encoding.filter(|encoding| *encoding != encoding_rs::UTF_8),
            bytes: Box::new(decode(self, options)),
        }
    }
}

fn decode<R: Read>(bytes: R, options: &ReadOptions) -> impl Read + use<R> {
    let named = options.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    DecodeReaderBytesBuilder::new().encoding(named).utf8_passthru(true).strip_bom(true).bom_override(true).build(bytes)
}

fn below_remarks(start: &[u8]) -> &[u8] {
    let is_remark = |line: &&[u8]| matches!(line.trim_ascii(), [] | [b'#' | b'`', ..] | [b'/', b'/' | b'*', ..]);
    &start[start.split_inclusive(|b| *b == b'\n').take_while(is_remark).map(<[u8]>::len).sum()..]
}

/// `[id],[name]` and `{a1b2},5` start like JSON, and are not.
fn is_json(start: impl Read) -> bool {
    let marks: Vec<_> =
        BufReader::new(start).bytes().map_while(io::Result::ok).filter(|b| !b.is_ascii_whitespace()).take(3).collect();
    matches!(marks[..], [b'{', b'"' | b'}' | b'\'', ..] | [b'[', b'{' | b'[' | b'"', ..] | [b'[', b']'] | [b'{' | b'['])
}

impl Read for Sniffed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer).map_err(damaged)?;
        self.meter.charge(count as u64)?;
        Ok(count)
    }
}

/// Bytes that should be UTF-8.
pub struct Text<'a> {
    pub bytes: Bytes<'a>,
    /// The encoding that they were turned from.
    pub decoded: Option<&'static encoding_rs::Encoding>,
}

/// The position of the first byte that is not text, and the error for it.
pub fn find_bad_text(bytes: &[u8], decoded: Option<&'static encoding_rs::Encoding>) -> Option<(usize, Error)> {
    let (at, encoding) = match decoded {
        // The decoder leaves this character where it met bytes that the encoding does not have.
        Some(encoding) => (memchr::memmem::find(bytes, "\u{fffd}".as_bytes())?, encoding.name()),
        None => (
            simdutf8::basic::from_utf8(bytes).err().and_then(|_| std::str::from_utf8(bytes).err())?.valid_up_to(),
            "UTF-8",
        ),
    };
    let detail = format!(
        "The text is not valid {encoding}. Name its encoding, such as encoding=windows-1252, or save it as UTF-8."
    );
    Some((at, Code::BadEncoding.because(detail)))
}
