//! How to read a file: what the user gave, and what was used.

use std::collections::BTreeMap;

use chrono::format::StrftimeItems;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use self::InputFormat::{Arrow, Avro, Csv, Json, Parquet, Xlsx};
use super::mentions::Mentions;
use super::request::{self, choice, wrong_value};
use super::{Code, Error, Kind, Result, limits};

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
    /// For a file that one job reads, and no other: what that job says.
    pub mentions: Option<Mentions>,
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

/// One option as it was given.
struct GivenOption<'a> {
    name: &'a str,
    /// What follows the dot in a name such as `type.zip`.
    column: Option<&'a str>,
    value: &'a str,
}

impl GivenOption<'_> {
    fn wrong(&self, wanted: &str) -> Error {
        wrong_value(self.name, self.value, wanted)
    }

    fn flag(&self) -> Result<bool> {
        request::flag(self.name, self.value)
    }

    fn count(&self) -> Result<u64> {
        request::count(self.name, self.value)
    }
}

/// What an option is given for.
#[derive(PartialEq)]
enum AppliesTo {
    File,
    Column,
    FileOrColumn,
}

/// How a dataset's `read` shows an option.
enum Shown {
    AsGiven,
    As(fn(&ReadOptions) -> Value),
    /// In a field of [`ReadUsed`], since it may also have been detected.
    AsUsed,
}

/// All that is known of one option.
struct ReadOption {
    name: &'static str,
    meaning: &'static str,
    applies_to: AppliesTo,
    formats: &'static [InputFormat],
    set: fn(&mut ReadOptions, &GivenOption) -> Result<()>,
    shown: Shown,
}

const ALL_FORMATS: &[InputFormat] = &[Csv, Json, Xlsx, Parquet, Avro, Arrow];
/// The formats whose columns get their types from their cells.
const INFERRED: &[InputFormat] = &[Csv, Json, Xlsx];
/// The formats that people lay out as they like.
const GRIDS: &[InputFormat] = &[Csv, Xlsx];

const OPTIONS: [ReadOption; 17] = [
    ReadOption {
        name: "format",
        meaning: "csv, json, parquet, avro, arrow or xlsx. Default: from the content.",
        applies_to: AppliesTo::File,
        formats: ALL_FORMATS,
        set: |options, given| {
            options.format = Some(choice(given.name, given.value)?);
            Ok(())
        },
        shown: Shown::AsUsed,
    },
    ReadOption {
        name: "delimiter",
        meaning: "Any text, or tab or semicolon. Default: detected.",
        applies_to: AppliesTo::File,
        formats: &[Csv],
        set: |options, given| {
            options.delimiter = Some(request::delimiter(given.value)?);
            Ok(())
        },
        shown: Shown::AsUsed,
    },
    ReadOption {
        name: "quote",
        meaning: "One character, or none. Default: \".",
        applies_to: AppliesTo::File,
        formats: &[Csv],
        set: |options, given| {
            options.quote = Some(match given.value.parse::<char>() {
                Ok(quote) if !quote.is_whitespace() => Some(quote),
                _ if given.value == "none" => None,
                _ => return Err(given.wrong("one visible character, or none")),
            });
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "header",
        meaning: "true or false. Default: detected.",
        applies_to: AppliesTo::File,
        formats: GRIDS,
        set: |options, given| {
            options.header = Some(given.flag()?);
            Ok(())
        },
        shown: Shown::AsUsed,
    },
    ReadOption {
        name: "columns",
        meaning: "Names, separated by commas. Implies header=false.",
        applies_to: AppliesTo::File,
        formats: GRIDS,
        set: |options, given| {
            if given.value.split(',').count() > limits::COLUMNS {
                return Err(given.wrong("at most 10,000 names"));
            }
            options.columns = Some(given.value.split(',').map(String::from).collect());
            Ok(())
        },
        shown: Shown::As(|options| options.columns.clone().into()),
    },
    ReadOption {
        name: "skip_rows",
        meaning: "Lines above the table. Default: detected.",
        applies_to: AppliesTo::File,
        formats: GRIDS,
        set: |options, given| {
            options.skip_rows = Some(given.count()?);
            Ok(())
        },
        shown: Shown::AsUsed,
    },
    ReadOption {
        name: "skip_footer",
        meaning: "Lines below the table.",
        applies_to: AppliesTo::File,
        formats: GRIDS,
        set: |options, given| {
            if given.count()? > FOOTER_LINES {
                return Err(given.wrong("at most 10000"));
            }
            options.skip_footer = given.count()?;
            Ok(())
        },
        shown: Shown::As(|options| options.skip_footer.into()),
    },
    ReadOption {
        name: "trim",
        meaning: "false keeps the spaces around unquoted cells.",
        applies_to: AppliesTo::File,
        formats: GRIDS,
        set: |options, given| {
            options.keep_spaces = !given.flag()?;
            Ok(())
        },
        shown: Shown::As(|options| (!options.keep_spaces).into()),
    },
    ReadOption {
        name: "null",
        meaning: "One more spelling of null. May repeat.",
        applies_to: AppliesTo::File,
        formats: INFERRED,
        set: |options, given| {
            options.nulls.push(given.value.into());
            Ok(())
        },
        shown: Shown::As(|options| options.nulls.clone().into()),
    },
    ReadOption {
        name: "type.COLUMN",
        meaning: "The type of the column COLUMN, such as type.zip=text.",
        applies_to: AppliesTo::Column,
        formats: INFERRED,
        set: |options, given| {
            let kind: Kind = choice(given.name, given.value)?;
            if kind.is_nested() {
                return Err(given.wrong("a type that is not nested; lists and structs come from JSON and typed files"));
            }
            options.types.insert(given.column.unwrap_or_default().into(), kind);
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "infer",
        meaning: "false makes every column without a type text.",
        applies_to: AppliesTo::File,
        formats: INFERRED,
        set: |options, given| {
            options.all_text = !given.flag()?;
            Ok(())
        },
        shown: Shown::As(|options| (!options.all_text).into()),
    },
    ReadOption {
        name: "decimal",
        meaning: "The decimal mark, . or ,. decimal.COLUMN sets one column.",
        applies_to: AppliesTo::FileOrColumn,
        formats: INFERRED,
        set: |options, given| {
            let Ok(mark @ ('.' | ',')) = given.value.parse() else {
                return Err(given.wrong("a point or a comma"));
            };
            options.decimal.set(given.column, mark);
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "date_format",
        meaning: "Such as %d/%m/%Y. date_format.COLUMN sets one column.",
        applies_to: AppliesTo::FileOrColumn,
        formats: INFERRED,
        set: |options, given| {
            if !given.value.contains('%') || StrftimeItems::new(given.value).parse().is_err() {
                return Err(given.wrong("a pattern such as %d/%m/%Y, with each % written as %25 in a URL"));
            }
            options.date_format.set(given.column, given.value.into());
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "encoding",
        meaning: "A WHATWG label, such as windows-1252. Default: UTF-8, or the byte-order mark's.",
        applies_to: AppliesTo::File,
        formats: &[Csv, Json],
        set: |options, given| {
            let encoding = encoding_rs::Encoding::for_label_no_replacement(given.value.as_bytes());
            options.encoding = Some(encoding.ok_or_else(|| given.wrong("a WHATWG label such as windows-1252"))?);
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "on_bad_row",
        meaning: "fail, or skip to keep bad rows under /rejects.",
        applies_to: AppliesTo::File,
        formats: ALL_FORMATS,
        set: |options, given| {
            options.skip_bad_rows = match given.value {
                "skip" => true,
                "fail" => false,
                _ => return Err(given.wrong("fail or skip")),
            };
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "sheet",
        meaning: "The name of an xlsx sheet. Default: the first with data.",
        applies_to: AppliesTo::File,
        formats: &[Xlsx],
        set: |options, given| {
            options.sheet = Some(given.value.into());
            Ok(())
        },
        shown: Shown::AsUsed,
    },
    ReadOption {
        name: "expect_rows",
        meaning: "The count of rows. A file with any other count is refused.",
        applies_to: AppliesTo::File,
        formats: ALL_FORMATS,
        set: |options, given| {
            options.expect_rows = Some(given.count()?);
            Ok(())
        },
        shown: Shown::As(|options| options.expect_rows.into()),
    },
];

/// The option that a name stands for, and the column that it is given for.
fn find_option(name: &str) -> Option<(&'static ReadOption, Option<&str>)> {
    let (stem, column) = name
        .split_once('.')
        .map_or((name, None), |(stem, column)| (stem, Some(column)));
    let option = OPTIONS
        .iter()
        .find(|option| option.name.trim_end_matches(".COLUMN") == stem)?;
    let given_for = if column.is_some() {
        AppliesTo::Column
    } else {
        AppliesTo::File
    };
    (option.applies_to == given_for || option.applies_to == AppliesTo::FileOrColumn).then_some((option, column))
}

impl ReadOptions {
    /// A column that no job can use is neither typed nor stored.
    pub fn may_use(&self, column: &str) -> bool {
        self.mentions.as_ref().is_none_or(|mentions| mentions.may_use(column))
    }

    /// Each option's name and meaning.
    pub const KNOWN: [(&str, &str); OPTIONS.len()] = request::names_and_meanings!(OPTIONS);

    /// Sets one option. Returns false where `name` is not a read option.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let Some((option, column)) = find_option(name) else {
            return Ok(false);
        };
        let given = GivenOption { name, column, value };
        (option.set)(self, &given)?;
        if let (Some(delimiter), Some(Some(quote))) = (&self.delimiter, self.quote)
            && delimiter.contains(quote)
        {
            return Err(given.wrong("a delimiter and a quote that differ"));
        }
        self.given.push((name.into(), value.into()));
        Ok(true)
    }

    pub fn quote_char(&self) -> Option<char> {
        self.quote.unwrap_or(Some('"'))
    }

    /// Refuses options that would do nothing to a file of this format.
    pub fn check_for(&self, format: InputFormat) -> Result<()> {
        let is_idle = |name: &str| find_option(name).is_some_and(|(option, _)| !option.formats.contains(&format));
        let Some((name, _)) = self.given.iter().find(|(name, _)| is_idle(name)) else {
            return Ok(());
        };
        Err(Code::InvalidRequest.because(format!(
            "The option {name} does not apply to this file, which is {}. Leave it out; \
             a job's select can rename and convert columns.",
            super::names::word(format)
        )))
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
    pub other: BTreeMap<String, Value>,
}

impl ReadUsed {
    pub fn given(options: &ReadOptions) -> Self {
        let shown = |(name, value): &(String, String)| {
            let value = match find_option(name)?.0.shown {
                Shown::AsGiven => value.as_str().into(),
                Shown::As(show) => show(options),
                Shown::AsUsed => return None,
            };
            Some((name.clone(), value))
        };
        Self {
            other: options.given.iter().filter_map(shown).collect(),
            ..Self::default()
        }
    }
}
