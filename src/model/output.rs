//! The form of a result file.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Code, Result, names, request};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Csv,
    Tsv,
    Jsonl,
    Json,
    Parquet,
    Avro,
    Arrow,
    Xlsx,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Quoting {
    Needed,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[serde(alias = "null", alias = "uncompressed")]
    None,
    Gzip,
    #[serde(alias = "zstandard")]
    Zstd,
    Snappy,
    Lz4,
    Brotli,
    Deflate,
    Bzip2,
    Xz,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OutputSpec {
    pub format: Format,
    /// Default: true.
    pub header: Option<bool>,
    pub delimiter: Option<String>,
    /// The text for null. Default: empty.
    pub null: Option<String>,
    pub quoting: Option<Quoting>,
    /// Leaves out the null cells at the end of a row.
    pub ragged: bool,
    /// Puts ' before text that a spreadsheet would run.
    pub escape_formulas: bool,
    pub compression: Option<Compression>,
    /// An Avro record schema, matched to the output columns by name.
    pub avro_schema: Option<Value>,
    /// Writes a zip in Hive's layout, with a folder for each value of these columns.
    pub partition_by: Vec<String>,
}

impl OutputSpec {
    /// Each option's name and meaning.
    pub const KNOWN: [(&str, &str); 10] = [
        ("format", "csv, tsv, jsonl, json, parquet, avro, arrow or xlsx."),
        ("header", "true or false."),
        ("delimiter", "Any text, or tab or semicolon."),
        ("null", "The text for null."),
        ("quoting", "needed or all."),
        ("ragged", "true leaves out the null cells at the end of a row."),
        ("escape_formulas", "true puts ' before text that a spreadsheet would run."),
        ("compression", "gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow."),
        ("avro_schema", "An Avro record schema, as JSON."),
        ("partition_by", "Column names, separated by commas."),
    ];

    /// Sets one option from its text in a query or a form. Returns false where there is no such option.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "format" => self.format = request::choice(name, value)?,
            "header" => self.header = Some(request::flag(name, value)?),
            "delimiter" => self.delimiter = Some(value.into()),
            "null" => self.null = Some(value.into()),
            "quoting" => self.quoting = Some(request::choice(name, value)?),
            "ragged" => self.ragged = request::flag(name, value)?,
            "escape_formulas" => self.escape_formulas = request::flag(name, value)?,
            "compression" => self.compression = Some(request::choice(name, value)?),
            "avro_schema" => self.avro_schema = Some(request::json(value.as_bytes()).map_err(|e| e.within(name))?),
            "partition_by" => self.partition_by.extend(value.split(',').map(|name| name.trim().to_owned())),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn delimiter(&self) -> Result<String> {
        let default = if self.format == Format::Tsv { "\t" } else { "," };
        request::delimiter(self.delimiter.as_deref().unwrap_or(default))
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Tsv | Format::Json | Format::Jsonl)
    }

    /// Refuses options that the format cannot honour.
    pub fn check(&self) -> Result<()> {
        use Compression::*;
        let delimiter = self.delimiter().map_err(|e| e.at("/output/delimiter"))?;
        let delimited = matches!(self.format, Format::Csv | Format::Tsv);
        let sheet = self.format == Format::Xlsx;
        let codecs: &[Compression] = match self.format {
            Format::Parquet => &[None, Snappy, Gzip, Zstd, Lz4, Brotli],
            Format::Avro => &[None, Deflate, Snappy, Zstd, Bzip2, Xz],
            Format::Arrow => &[None, Lz4, Zstd],
            Format::Xlsx | Format::None => &[None],
            _ => &[None, Gzip, Zstd],
        };
        let format = names::word(self.format);
        let refuse = |option: &str, why: String| Err(Code::InvalidJob.because(why).at(format!("/output/{option}")));
        if self.compression.is_some_and(|codec| !codecs.contains(&codec)) {
            let known = codecs.iter().map(names::word).collect::<Vec<_>>().join(", ");
            return refuse("compression", format!("The compression of {format} is one of: {known}."));
        }
        if delimiter.contains('"') {
            return refuse("delimiter", "The delimiter cannot hold a quote. Choose another.".into());
        }
        if self.null.as_ref().is_some_and(|null| null.contains(&delimiter) || null.contains(['"', '\n', '\r'])) {
            return refuse("null", "null cannot hold the delimiter, a quote or a line end. Choose another.".into());
        }
        let idle = [
            ("header", self.header.is_some() && !delimited && !sheet),
            ("delimiter", self.delimiter.is_some() && !delimited),
            ("null", self.null.is_some() && !delimited),
            ("quoting", self.quoting.is_some() && !delimited),
            ("ragged", self.ragged && !delimited),
            ("escape_formulas", self.escape_formulas && !delimited && !sheet),
            ("avro_schema", self.avro_schema.is_some() && self.format != Format::Avro),
            ("partition_by", !self.partition_by.is_empty() && self.format == Format::None),
        ];
        match idle.into_iter().find(|(_, idle)| *idle) {
            Some((option, _)) => {
                refuse(option, format!("{option} does not apply to the format {format}. Leave it out."))
            }
            Option::None => Ok(()),
        }
    }

    /// The extension and media type of one file.
    pub fn file_type(&self) -> (String, &'static str) {
        let extension = names::word(self.format);
        let media = match (self.format, self.compression) {
            (_, Some(Compression::Gzip)) if self.is_text() => return (extension + ".gz", "application/gzip"),
            (_, Some(Compression::Zstd)) if self.is_text() => return (extension + ".zst", "application/zstd"),
            (Format::Csv, _) => "text/csv; charset=utf-8",
            (Format::Tsv, _) => "text/tab-separated-values; charset=utf-8",
            (Format::Jsonl, _) => "application/x-ndjson",
            (Format::Json, _) => "application/json",
            (Format::Parquet, _) => "application/vnd.apache.parquet",
            (Format::Avro, _) => "application/avro",
            (Format::Arrow, _) => "application/vnd.apache.arrow.file",
            (Format::Xlsx, _) => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            (Format::None, _) => "application/octet-stream",
        };
        (extension, media)
    }

    /// The extension and media type of the whole download.
    pub fn download_type(&self) -> (String, &'static str) {
        if self.partition_by.is_empty() { self.file_type() } else { ("zip".into(), "application/zip") }
    }
}
