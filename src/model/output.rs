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
    None,
    Gzip,
    Zstd,
    Snappy,
    Lz4,
    Brotli,
    Deflate,
    Bzip2,
    Xz,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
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

/// All that is known of one option.
struct OutputOption {
    name: &'static str,
    meaning: &'static str,
    /// Takes the option's name and its text in a query or a form.
    set: fn(&mut OutputSpec, &str, &str) -> Result<()>,
    /// Whether it is given, and would do nothing to the format.
    is_idle: fn(&OutputSpec) -> bool,
}

const OPTIONS: [OutputOption; 10] = [
    OutputOption {
        name: "format",
        meaning: "csv, tsv, jsonl, json, parquet, avro, arrow or xlsx.",
        set: |output, name, value| {
            output.format = request::choice(name, value)?;
            Ok(())
        },
        is_idle: |_| false,
    },
    OutputOption {
        name: "header",
        meaning: "true or false.",
        set: |output, name, value| {
            output.header = Some(request::flag(name, value)?);
            Ok(())
        },
        is_idle: |output| output.header.is_some() && !output.is_grid(),
    },
    OutputOption {
        name: "delimiter",
        meaning: "Any text, or tab or semicolon.",
        set: |output, _, value| {
            output.delimiter = Some(value.into());
            Ok(())
        },
        is_idle: |output| output.delimiter.is_some() && !output.is_delimited(),
    },
    OutputOption {
        name: "null",
        meaning: "The text for null.",
        set: |output, _, value| {
            output.null = Some(value.into());
            Ok(())
        },
        is_idle: |output| output.null.is_some() && !output.is_delimited(),
    },
    OutputOption {
        name: "quoting",
        meaning: "needed or all.",
        set: |output, name, value| {
            output.quoting = Some(request::choice(name, value)?);
            Ok(())
        },
        is_idle: |output| output.quoting.is_some() && !output.is_delimited(),
    },
    OutputOption {
        name: "ragged",
        meaning: "true leaves out the null cells at the end of a row.",
        set: |output, name, value| {
            output.ragged = request::flag(name, value)?;
            Ok(())
        },
        is_idle: |output| output.ragged && !output.is_delimited(),
    },
    OutputOption {
        name: "escape_formulas",
        meaning: "true puts ' before text that a spreadsheet would run.",
        set: |output, name, value| {
            output.escape_formulas = request::flag(name, value)?;
            Ok(())
        },
        is_idle: |output| output.escape_formulas && !output.is_grid(),
    },
    OutputOption {
        name: "compression",
        meaning: "gzip or zstd for text; the format's own codecs for Parquet, Avro and Arrow.",
        set: |output, name, value| {
            output.compression = Some(request::choice(name, value)?);
            Ok(())
        },
        is_idle: |_| false,
    },
    OutputOption {
        name: "avro_schema",
        meaning: "An Avro record schema, as JSON.",
        set: |output, name, value| {
            output.avro_schema = Some(request::json(value.as_bytes()).map_err(|error| error.within(name))?);
            Ok(())
        },
        is_idle: |output| output.avro_schema.is_some() && output.format != Format::Avro,
    },
    OutputOption {
        name: "partition_by",
        meaning: "Column names, separated by commas.",
        set: |output, _, value| {
            output
                .partition_by
                .extend(value.split(',').map(|column| column.trim().to_owned()));
            Ok(())
        },
        is_idle: |output| !output.partition_by.is_empty() && output.format == Format::None,
    },
];

impl OutputSpec {
    /// Each option's name and meaning.
    pub const KNOWN: [(&str, &str); OPTIONS.len()] = request::names_and_meanings!(OPTIONS);

    /// Sets one option from its text in a query or a form. Returns false where there is no such option.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let Some(option) = OPTIONS.iter().find(|option| option.name == name) else {
            return Ok(false);
        };
        (option.set)(self, name, value)?;
        Ok(true)
    }

    fn is_delimited(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Tsv)
    }

    /// Whether a spreadsheet opens it.
    fn is_grid(&self) -> bool {
        self.is_delimited() || self.format == Format::Xlsx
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
            return refuse(
                "compression",
                format!("The compression of {format} is one of: {known}."),
            );
        }
        if delimiter.contains('"') {
            return refuse("delimiter", "The delimiter cannot hold a quote. Choose another.".into());
        }
        if self
            .null
            .as_ref()
            .is_some_and(|null| null.contains(&delimiter) || null.contains(['"', '\n', '\r']))
        {
            return refuse(
                "null",
                "null cannot hold the delimiter, a quote or a line end. Choose another.".into(),
            );
        }
        match OPTIONS.iter().find(|option| (option.is_idle)(self)) {
            Some(OutputOption { name, .. }) => refuse(
                name,
                format!("{name} does not apply to the format {format}. Leave it out."),
            ),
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
        if self.partition_by.is_empty() {
            self.file_type()
        } else {
            ("zip".into(), "application/zip")
        }
    }
}
