//! Each read option: its name, what it applies to, and how its value is checked.

use chrono::format::StrftimeItems;
use serde_json::Value;

use super::InputFormat::{self, Arrow, Avro, Csv, Json, Ods, Parquet, Xls, Xlsx};
use super::ReadOptions;
use crate::model::message::{api_only, message};
use crate::model::request::{self, choice, wrong_value};
use crate::model::{Error, Kind, Message, Result, limits};

/// One option as it was given.
pub struct GivenOption<'a> {
    pub name: &'a str,
    /// What follows the dot in a name such as `type.zip`.
    pub column: Option<&'a str>,
    pub value: &'a str,
}

impl GivenOption<'_> {
    pub fn wrong(&self, wanted: impl Into<Message>) -> Error {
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
pub enum Shown {
    AsGiven,
    As(fn(&ReadOptions) -> Value),
    /// In a field of [`ReadUsed`], since it may also have been detected.
    AsUsed,
}

/// All that is known of one option.
pub struct ReadOption {
    pub name: &'static str,
    pub meaning: &'static str,
    applies_to: AppliesTo,
    pub formats: &'static [InputFormat],
    pub set: fn(&mut ReadOptions, &GivenOption) -> Result<()>,
    pub shown: Shown,
}

const ALL_FORMATS: &[InputFormat] = &[Csv, Json, Xlsx, Xls, Ods, Parquet, Avro, Arrow];
/// The formats whose columns get their types from their cells.
const INFERRED: &[InputFormat] = &[Csv, Json, Xlsx, Xls, Ods];
/// The formats that people lay out as they like.
const GRIDS: &[InputFormat] = &[Csv, Xlsx, Xls, Ods];

pub const OPTIONS: [ReadOption; 23] = [
    ReadOption {
        name: "format",
        meaning: "csv, json, parquet, avro, arrow, xlsx, xls or ods. Default: from the content.",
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
        meaning: "Any text, or tab, semicolon, spaces for any run of them, or aligned for columns that are lined up. Default: detected.",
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
        meaning: "One character, or none. Default: \", or ' where all text has that.",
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
        name: "escape",
        meaning: "\\ where a backslash escapes the quote, the delimiter and itself, or none. Default: detected.",
        applies_to: AppliesTo::File,
        formats: &[Csv],
        set: |options, given| {
            options.escapes = Some(match given.value {
                "\\" => true,
                "none" => false,
                _ => return Err(given.wrong(message!("a backslash{}, or none", api_only(", which is %5C in a URL")))),
            });
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "comment",
        meaning: "Lines that start with this text are passed over.",
        applies_to: AppliesTo::File,
        formats: &[Csv],
        set: |options, given| {
            if given.value.is_empty() || given.value.contains(['\n', '\r']) {
                let in_url = api_only(", which is %23 in a URL");
                return Err(given.wrong(message!("text without a line end, such as #{}", in_url)));
            }
            options.comment = Some(given.value.into());
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "empty",
        meaning: "null, or text to read a quoted empty cell as empty text.",
        applies_to: AppliesTo::File,
        formats: &[Csv],
        set: |options, given| {
            options.keeps_empty_text = match given.value {
                "text" => true,
                "null" => false,
                _ => return Err(given.wrong("null or text")),
            };
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "records",
        meaning: "A JSON pointer to the list of rows, such as /data, or empty for a lone object that is one row.",
        applies_to: AppliesTo::File,
        formats: &[Json],
        set: |options, given| {
            let mut steps = given.value.split('/');
            if steps.next() != Some("") {
                return Err(given.wrong("a JSON pointer, which starts with a slash, such as /data"));
            }
            options.records = Some(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect());
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "new_columns",
        meaning: "fail, or allow to let an append or a part have other columns than the rows before it.",
        applies_to: AppliesTo::File,
        formats: ALL_FORMATS,
        set: |options, given| {
            options.new_columns = choice(given.name, given.value)?;
            Ok(())
        },
        shown: Shown::AsGiven,
    },
    ReadOption {
        name: "header",
        meaning: "true or false. Default: detected.",
        applies_to: AppliesTo::File,
        formats: INFERRED,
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
            if given.count()? > limits::FOOTER_LINES {
                return Err(given.wrong("at most 10000"));
            }
            options.skip_footer = given.count()?;
            Ok(())
        },
        shown: Shown::As(|options| options.skip_footer.into()),
    },
    ReadOption {
        name: "summary_rows",
        meaning: "skip, or keep to read totals, repeated headers and the like as rows.",
        applies_to: AppliesTo::File,
        formats: GRIDS,
        set: |options, given| {
            options.keeps_summary_rows = match given.value {
                "keep" => true,
                "skip" => false,
                _ => return Err(given.wrong("skip or keep")),
            };
            Ok(())
        },
        shown: Shown::AsGiven,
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
            if kind == Kind::Interval {
                return Err(given.wrong("another type; a column of hours such as 37:30 reads as intervals without one"));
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
                let in_url = api_only(", with each % written as %25 in a URL");
                return Err(given.wrong(message!("a pattern such as %d/%m/%Y{}", in_url)));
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
        meaning: "The name of a workbook's sheet. Default: the first with data.",
        applies_to: AppliesTo::File,
        formats: &[Xlsx, Xls, Ods],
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
pub fn find_option(name: &str) -> Option<(&'static ReadOption, Option<&str>)> {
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
