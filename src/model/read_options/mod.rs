//! How to read a file: what the user gave, and what was used.

mod table;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use self::table::{GivenOption, OPTIONS, Shown, find_option};
use super::conventions::Conventions;
use super::projection::Projection;
use super::{Code, Kind, NewColumns, Result, Type, request};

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
    Xls,
    Ods,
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
    /// Whether a backslash escapes what follows it.
    pub escapes: Option<bool>,
    pub comment: Option<String>,
    /// A quoted empty cell is empty text, and not null.
    pub keeps_empty_text: bool,
    /// The steps of a JSON pointer to the list of rows. With no steps, the rows stand at the top.
    pub records: Option<Vec<String>>,
    pub new_columns: NewColumns,
    pub header: Option<bool>,
    pub columns: Option<Vec<String>>,
    pub skip_rows: Option<u64>,
    pub skip_footer: u64,
    pub keeps_summary_rows: bool,
    pub keep_spaces: bool,
    pub nulls: Vec<String>,
    pub types: BTreeMap<String, Kind>,
    /// For an append: the types of the dataset's columns.
    pub inherited: BTreeMap<String, Type>,
    /// For a write by key: a file without rows need not name columns, as `[]` does not.
    pub allows_no_columns: bool,
    /// The cells are stored already, or came with a job, and none of them changes.
    pub keeps_cells: bool,
    /// For an append: how the dataset's earlier files wrote numbers and dates.
    pub conventions: Conventions,
    /// For a file that one job reads, and no other: the columns that the job needs.
    pub projection: Option<Projection>,
    /// For such a file: it may be scanned in place if it is Parquet. This is what its errors then call it.
    pub in_place: Option<String>,
    /// For a Parquet file that several tasks read: only the row groups that start in these bytes.
    pub split: Option<Range<u64>>,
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

impl ReadOptions {
    /// A column that no job can use is neither typed nor stored.
    pub fn may_use(&self, column: &str) -> bool {
        self.projection.as_ref().is_none_or(|projection| projection.has(column))
    }

    /// Each option's name and meaning.
    pub const KNOWN: [(&str, &str); OPTIONS.len()] = request::names_and_meanings!(OPTIONS);

    /// Other spellings, for generated clients. Those cannot put a column in a parameter's name, and one has a
    /// function of its own called `quote`.
    pub const FOR_GENERATORS: [(&str, &str); 4] = [
        ("quote_char", "One character, or none. Default: \". Also spelled quote."),
        (
            "column_type",
            "A column's type, such as zip:text. Also spelled type.zip=text.",
        ),
        ("column_decimal", "A column's decimal mark, such as price:,."),
        ("column_date_format", "A column's date_format, such as day:%d/%m/%Y."),
    ];

    /// From an object with a field for each option. One that may repeat has a list.
    pub fn of_json(given: &BTreeMap<String, Value>) -> Result<Self> {
        let mut options = Self::default();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        for (name, value) in given {
            let values = match value {
                Value::Array(names) if name == "columns" => vec![Vec::from_iter(names.iter().map(text)).join(",")],
                Value::Array(repeated) => repeated.iter().map(text).collect(),
                single => vec![text(single)],
            };
            for value in values {
                if !options.set(name, &value)? {
                    return Err(request::unknown_parameter(name, Self::KNOWN.map(|(name, _)| name)));
                }
            }
        }
        Ok(options)
    }

    /// Sets one option. Returns false where `name` is not a read option.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        if name == "quote_char" {
            return self.set("quote", value);
        }
        if let Some(option @ ("type" | "decimal" | "date_format")) = name.strip_prefix("column_") {
            // A pattern has colons of its own.
            let colon = if option == "date_format" {
                value.find(":%").or(value.find(':'))
            } else {
                value.rfind(':')
            };
            let colon = colon.ok_or_else(|| request::wrong_value(name, value, "a column, a colon and its setting"))?;
            return self.set(&format!("{option}.{}", &value[..colon]), &value[colon + 1..]);
        }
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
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
    /// A workbook's sheets with data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheets: Option<Vec<String>>,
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
