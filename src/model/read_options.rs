//! How to read a file: what the user gave, and what was used.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{self, choice, count, flag, wrong_value};
use super::{Code, Kind, Result, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputFormat {
    #[serde(alias = "tsv")]
    Csv,
    #[serde(alias = "jsonl")]
    Json,
    Parquet,
    Avro,
    Arrow,
    Xlsx,
}

/// A setting for every column, which single columns may override.
#[derive(Clone, Debug, Default)]
pub struct PerColumn<T> {
    pub all: Option<T>,
    pub named: BTreeMap<String, T>,
}

impl<T> PerColumn<T> {
    fn set(&mut self, column: Option<&str>, value: T) {
        match column {
            Some(column) => self.named.insert(column.into(), value),
            None => self.all.replace(value),
        };
    }
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub format: Option<InputFormat>,
    pub delimiter: Option<String>,
    /// `Some(None)` turns quoting off.
    pub quote: Option<Option<char>>,
    pub header: Option<bool>,
    pub columns: Option<Vec<String>>,
    pub skip_rows: Option<u64>,
    pub skip_footer: u64,
    pub keep_spaces: bool,
    pub nulls: Vec<String>,
    pub types: BTreeMap<String, Kind>,
    /// For an append: the types of the dataset's columns.
    pub inherited: BTreeMap<String, Kind>,
    pub all_text: bool,
    pub decimal: PerColumn<char>,
    pub date_format: PerColumn<String>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub skip_bad_rows: bool,
    pub sheet: Option<String>,
    /// Any other count of rows is refused.
    pub expect_rows: Option<u64>,
    /// The options as they were given.
    pub given: Vec<(String, String)>,
}

/// The most lines that `skip_footer` takes, since they are held in memory.
const FOOTER_LINES: u64 = 10_000;

impl ReadOptions {
    /// Each option's name and meaning.
    pub const KNOWN: [(&str, &str); 17] = [
        ("format", "csv, json, parquet, avro, arrow or xlsx. Default: from the content."),
        ("delimiter", "Any text, or tab or semicolon. Default: detected."),
        ("quote", "One character, or none. Default: \"."),
        ("header", "true or false. Default: detected."),
        ("columns", "Names, separated by commas. Implies header=false."),
        ("skip_rows", "Lines above the table. Default: detected."),
        ("skip_footer", "Lines below the table."),
        ("trim", "false keeps the spaces around unquoted cells."),
        ("null", "One more spelling of null. May repeat."),
        ("type.COLUMN", "The type of the column COLUMN, such as type.zip=text."),
        ("infer", "false makes every column without a type text."),
        ("decimal", "The decimal mark, . or ,. decimal.COLUMN sets one column."),
        ("date_format", "Such as %d/%m/%Y. date_format.COLUMN sets one column."),
        ("encoding", "A WHATWG label, such as windows-1252. Default: UTF-8, or the byte-order mark's."),
        ("on_bad_row", "fail, or skip to keep bad rows under /rejects."),
        ("sheet", "The name of an xlsx sheet. Default: the first with data."),
        ("expect_rows", "The count of rows. A file with any other count is refused."),
    ];

    /// Sets one option. Returns false where `name` is not a read option.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let wrong = |wanted| wrong_value(name, value, wanted);
        let (option, column) = name.split_once('.').map_or((name, None), |(option, column)| (option, Some(column)));
        match (option, column) {
            ("format", None) => self.format = Some(choice(name, value)?),
            ("delimiter", None) => self.delimiter = Some(request::delimiter(value)?),
            ("quote", None) if value == "none" => self.quote = Some(None),
            ("quote", None) => {
                let quote = value.parse().ok().filter(|c: &char| !c.is_whitespace());
                self.quote = Some(Some(quote.ok_or_else(|| wrong("one visible character, or none"))?));
            }
            ("header", None) => self.header = Some(flag(name, value)?),
            ("columns", None) if value.split(',').count() > limits::COLUMNS => {
                return Err(wrong("at most 10,000 names"));
            }
            ("columns", None) => self.columns = Some(value.split(',').map(String::from).collect()),
            ("skip_rows", None) => self.skip_rows = Some(count(name, value)?),
            ("skip_footer", None) if count(name, value)? > FOOTER_LINES => return Err(wrong("at most 10000")),
            ("skip_footer", None) => self.skip_footer = count(name, value)?,
            ("trim", None) => self.keep_spaces = !flag(name, value)?,
            ("null", None) => self.nulls.push(value.into()),
            ("type", Some(column)) => {
                let kind: Kind = choice(name, value)?;
                if kind.is_nested() {
                    return Err(wrong("a type that is not nested; lists and structs come from JSON and typed files"));
                }
                self.types.insert(column.into(), kind);
            }
            ("infer", None) => self.all_text = !flag(name, value)?,
            ("decimal", _) => {
                let mark = value.parse().ok().filter(|mark| matches!(mark, '.' | ','));
                self.decimal.set(column, mark.ok_or_else(|| wrong("a point or a comma"))?);
            }
            ("date_format", _)
                if !value.contains('%') || chrono::format::StrftimeItems::new(value).parse().is_err() =>
            {
                return Err(wrong("a pattern such as %d/%m/%Y, with each % written as %25 in a URL"));
            }
            ("date_format", _) => self.date_format.set(column, value.into()),
            ("encoding", None) => {
                let encoding = encoding_rs::Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(encoding.ok_or_else(|| wrong("a WHATWG label such as windows-1252"))?);
            }
            ("on_bad_row", None) if value == "skip" || value == "fail" => self.skip_bad_rows = value == "skip",
            ("on_bad_row", None) => return Err(wrong("fail or skip")),
            ("sheet", None) => self.sheet = Some(value.into()),
            ("expect_rows", None) => self.expect_rows = Some(count(name, value)?),
            _ => return Ok(false),
        }
        if self.delimiter.as_ref().zip(self.quote_char()).is_some_and(|(d, q)| self.quote.is_some() && d.contains(q)) {
            return Err(wrong("a delimiter and a quote that differ"));
        }
        self.given.push((name.into(), value.into()));
        Ok(true)
    }

    pub fn quote_char(&self) -> Option<char> {
        self.quote.unwrap_or(Some('"'))
    }

    /// Refuses options that would do nothing to a file of this format.
    pub fn check_for(&self, format: InputFormat) -> Result<()> {
        use InputFormat::*;
        let applies = |name: &str| match name.split('.').next().unwrap_or(name) {
            "format" | "on_bad_row" | "expect_rows" => true,
            "delimiter" | "quote" => format == Csv,
            "sheet" => format == Xlsx,
            "encoding" => matches!(format, Csv | Json),
            "header" | "columns" | "skip_rows" | "skip_footer" | "trim" => matches!(format, Csv | Xlsx),
            _ => matches!(format, Csv | Json | Xlsx),
        };
        match self.given.iter().find(|(name, _)| !applies(name)) {
            None => Ok(()),
            Some((name, _)) => Err(Code::InvalidRequest.because(format!(
                "The option {name} does not apply to this file, which is {}. Leave it out; \
                 a job's select can rename and convert columns.",
                super::names::word(format)
            ))),
        }
    }
}

/// How a file was read, whether that was given or detected.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ReadUsed {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<InputFormat>,
    /// gzip, zstd or zip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// The other options, under their own names.
    #[serde(flatten)]
    #[schema(value_type = HashMap<String, serde_json::Value>)]
    pub other: BTreeMap<String, serde_json::Value>,
}

impl ReadUsed {
    pub fn given(options: &ReadOptions) -> Self {
        let shown = |(name, value): &(String, String)| {
            let value = match name.as_str() {
                "format" | "delimiter" | "header" | "skip_rows" | "sheet" => return None,
                "null" => options.nulls.clone().into(),
                "columns" => options.columns.clone().into(),
                "skip_footer" => options.skip_footer.into(),
                "expect_rows" => options.expect_rows.into(),
                "trim" => (!options.keep_spaces).into(),
                "infer" => (!options.all_text).into(),
                _ => value.as_str().into(),
            };
            Some((name.clone(), value))
        };
        Self { other: options.given.iter().filter_map(shown).collect(), ..Self::default() }
    }
}
