//! The format and the columns of a part, from its header or its footer. None of its rows is decoded.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::ops::Range;

use arrow::ipc::reader::read_footer_length;
use arrow::ipc::root_as_footer_with_opts;
use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};
use serde::de::IgnoredAny;

use super::errors::{blaming_the_file, damaged, damaged_because};
use super::source::{Decompressed, Meter, typed_format};
use crate::model::output::{Format, OutputSpec};
use crate::model::read_options::{InputFormat, ReadOptions};
use crate::model::{Kind, Result, column, limits};

/// Nearly every header ends within this.
const START_BYTES: u64 = 64 << 10;
const MAX_FOOTER_BYTES: u64 = 128 << 20;
const MAX_WINDOW_BYTES: u64 = 128 << 20;

type ReadAt<'a> = &'a dyn Fn(Range<u64>) -> Result<Bytes>;

#[derive(Clone)]
pub struct PartColumn {
    /// Empty in text without a header.
    pub name: String,
    /// Known in Parquet, unless all values are null.
    pub kind: Option<Kind>,
}

impl PartColumn {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            kind: None,
        }
    }
}

pub struct PartSchema {
    /// All delimited text is CSV.
    pub format: Format,
    /// Nothing where the part does not show them, as in a workbook or a list without rows.
    pub columns: Option<Vec<PartColumn>>,
    /// The cells of delimited text's first row, whether or not that is a header.
    pub first_row: Vec<String>,
}

impl PartSchema {
    /// Delimited text is taken to be written as `output` says.
    pub fn read(bytes: u64, read_at: ReadAt, output: &OutputSpec) -> Result<Self> {
        let start = match bytes {
            0 => Bytes::new(),
            _ => read_at(0..bytes.min(START_BYTES))?,
        };
        let read_at = |range: Range<u64>| match range.end <= start.len() as u64 {
            true => Ok(start.slice(range.start as usize..range.end as usize)),
            false => read_at(range),
        };
        let of_start = |length: u64| Self::of_start(&read_at(0..bytes.min(length))?, length, output);
        blaming_the_file(|| match typed_format(&start) {
            Some(InputFormat::Parquet) => Self::of_parquet(bytes, &read_at),
            Some(InputFormat::Arrow) => Self::of_arrow(bytes, &read_at),
            _ => of_start(START_BYTES).or_else(|_| of_start(limits::RECORD_BYTES as u64)),
        })
    }

    fn of_names<'a>(format: Format, names: impl Iterator<Item = &'a str>) -> Self {
        Self {
            columns: Some(names.map(PartColumn::named).collect()),
            ..Self::without_columns(format)
        }
    }

    fn without_columns(format: Format) -> Self {
        Self {
            format,
            columns: None,
            first_row: Vec::new(),
        }
    }

    fn of_parquet(bytes: u64, read_at: ReadAt) -> Result<Self> {
        let footer = footer(bytes, read_at, |tail: [u8; 8]| match FooterTail::try_new(&tail) {
            Ok(tail) if !tail.is_encrypted_footer() => Ok(tail.metadata_length() as u64),
            _ => Err(damaged_because("it has no footer")),
        })?;
        let metadata = ParquetMetaDataReader::decode_metadata(&footer).map_err(damaged)?;
        let leaves = metadata.file_metadata().schema_descr();
        let has_values = |leaf: &usize| {
            metadata.row_groups().iter().any(|group| {
                let statistics = group.column(*leaf).statistics();
                statistics.and_then(|statistics| statistics.null_count_opt()) != Some(group.num_rows().unsigned_abs())
            })
        };
        let with_values: BTreeSet<&str> = (0..leaves.num_columns())
            .filter(has_values)
            .map(|leaf| leaves.get_column_root(leaf).name())
            .collect();
        let schema = parquet_to_arrow_schema(leaves, None).map_err(damaged)?;
        // pandas stores an index without a name so. It is no column.
        let fields = schema
            .fields()
            .iter()
            .filter(|field| !field.name().starts_with("__index_level_"));
        let columns = fields.map(|field| PartColumn {
            name: field.name().clone(),
            kind: (with_values.contains(field.name().as_str()) && !field.data_type().is_null())
                .then(|| Kind::of(field.data_type())),
        });
        Ok(Self {
            columns: Some(columns.collect()),
            ..Self::without_columns(Format::Parquet)
        })
    }

    fn of_arrow(bytes: u64, read_at: ReadAt) -> Result<Self> {
        let footer = footer(bytes, read_at, |tail: [u8; 10]| {
            read_footer_length(tail).map(|length| length as u64).map_err(damaged)
        })?;
        let footer = root_as_footer_with_opts(&column::ipc_limits(), &footer).map_err(damaged_because)?;
        let fields = footer.schema().and_then(|schema| schema.fields());
        let names = fields
            .into_iter()
            .flatten()
            .map(|field| field.name().unwrap_or_default());
        Ok(Self::of_names(Format::Arrow, names))
    }

    /// `start` is the part's first `length` bytes, or all of them. It fails where the header does not end in them.
    fn of_start(start: &[u8], length: u64, output: &OutputSpec) -> Result<Self> {
        if typed_format(start) == Some(InputFormat::Avro) {
            let reader = arrow_avro::reader::ReaderBuilder::new().build(start);
            let schema = reader.map_err(damaged)?.schema();
            let names = schema.fields().iter().map(|field| field.name().as_str());
            return Ok(Self::of_names(Format::Avro, names));
        }
        if start.starts_with(b"PK\x03\x04") {
            return Ok(Self::without_columns(Format::Xlsx));
        }
        if !output.is_text() {
            return Ok(Self::without_columns(Format::Csv));
        }
        let meter = Meter::new(u64::MAX);
        let options = ReadOptions::default();
        let mut compressed = start;
        let decompressed = Decompressed::new(&mut compressed, &meter, MAX_WINDOW_BYTES)?;
        let mut text = Vec::new();
        // A compressed part breaks off where `start` ends.
        let read = decompressed
            .into_text(&options)
            .bytes
            .take(length)
            .read_to_end(&mut text);
        let is_whole = read.is_ok() && (start.len().max(text.len()) as u64) < length;
        let schema = match output.format {
            Format::Json | Format::Jsonl => Self::of_json(&text, is_whole, output.format),
            _ => Self::of_delimited(&text, is_whole, output.delimiter()?.as_bytes(), output),
        };
        schema.ok_or_else(|| damaged_because("its first record has no end"))
    }

    /// The fields of all whole objects, since Spark leaves out those that are null.
    fn of_json(text: &[u8], is_whole: bool, if_empty: Format) -> Option<Self> {
        let format = match text.trim_ascii_start().first() {
            Some(b'[') => Format::Json,
            Some(b'{') => Format::Jsonl,
            Some(_) => return Some(Self::without_columns(Format::Csv)),
            None => if_empty,
        };
        let mut names = BTreeSet::new();
        let mut rest = text;
        while let Some(start) = rest.iter().position(|byte| !b"[], \t\r\n".contains(byte)) {
            let mut objects =
                serde_json::Deserializer::from_slice(&rest[start..]).into_iter::<BTreeMap<String, IgnoredAny>>();
            let Some(Ok(object)) = objects.next() else {
                return (!names.is_empty()).then(|| Self::of_names(format, names.iter().map(String::as_str)));
            };
            names.extend(object.into_keys());
            rest = &rest[start + objects.byte_offset()..];
        }
        match names.is_empty() {
            true => is_whole.then(|| Self::without_columns(format)),
            false => Some(Self::of_names(format, names.iter().map(String::as_str))),
        }
    }

    fn of_delimited(text: &[u8], is_whole: bool, delimiter: &[u8], output: &OutputSpec) -> Option<Self> {
        let has_header = output.header != Some(false);
        if text.is_empty() && is_whole {
            return Some(Self::without_columns(Format::Csv));
        }
        let mut cells = Vec::new();
        let mut cell = Vec::new();
        let mut is_quoted = false;
        let mut rest = text;
        while cells.len() <= limits::COLUMNS {
            if !is_quoted && let Some(after) = rest.strip_prefix(delimiter) {
                cells.push(std::mem::take(&mut cell));
                rest = after;
                continue;
            }
            match rest.first() {
                None if !is_whole => return None,
                None => break,
                Some(b'\n' | b'\r') if !is_quoted => break,
                Some(b'"') => is_quoted = !is_quoted,
                Some(byte) => cell.push(*byte),
            }
            rest = &rest[1..];
        }
        cells.push(cell);
        let first_row = Vec::from_iter(cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()));
        let column = |cell: &String| PartColumn::named(if has_header { cell.as_str() } else { "" });
        let columns = (has_header || !output.ragged).then(|| first_row.iter().map(column).collect());
        Some(Self {
            format: Format::Csv,
            columns,
            first_row,
        })
    }
}

/// What stands before a file's last `TAIL` bytes, which give its length.
fn footer<const TAIL: usize>(
    bytes: u64,
    read_at: ReadAt,
    length: impl FnOnce([u8; TAIL]) -> Result<u64>,
) -> Result<Bytes> {
    let missing = || damaged_because("it has no footer");
    let tail_start = bytes.checked_sub(TAIL as u64).ok_or_else(missing)?;
    let tail = read_at(tail_start..bytes)?;
    let length = length(*tail.first_chunk::<TAIL>().ok_or_else(missing)?)?;
    if !(1..=tail_start.min(MAX_FOOTER_BYTES)).contains(&length) {
        return Err(missing());
    }
    read_at(tail_start - length..tail_start)
}
