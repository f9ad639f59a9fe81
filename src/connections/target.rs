//! Whether a result fits the folder that it is sent to, and which of the parts there it replaces.
//!
//! A file is removed only if it is named as a part, has the result's format and columns, and lies in the folder itself
//! or in a partition that is replaced. Text without a header does not show its columns, so it must be joind's own.

use std::collections::HashSet;
use std::ops::Range;

use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use chrono::Utc;

use super::fetch::read_at;
use super::listing::{file_name, folder_of, holds_no_rows, is_own_part};
use super::place::{Entry, Place};
use crate::formats::read::{PartColumn, PartSchema, folder_columns};
use crate::formats::value::{nulls, plain, ticks};
use crate::model::error::quoted;
use crate::model::job::ColumnInfo;
use crate::model::output::{Format, OutputSpec};
use crate::model::{Code, Error, Kind, Result, names};

/// Each part that is looked into takes a request, so of those that stay, no more than this many are.
const SAMPLED_PARTS: usize = 100;

/// What a file's name says of it.
#[derive(PartialEq)]
enum Naming {
    /// With one format for all delimited text and one for all JSON, and [`Format::None`] for what joind never writes.
    Extension(Format),
    /// As Hadoop and Hive name a part of any format.
    Numbered,
    Unknown,
}

impl Naming {
    fn of(path: &str) -> Self {
        let name = file_name(path).to_lowercase();
        let mut steps = Vec::from_iter(name.split('.'));
        if let [
            _,
            ..,
            "gz" | "gzip" | "zst" | "bz2" | "xz" | "lz4" | "snappy" | "deflate",
        ] = steps[..]
        {
            steps.pop();
        }
        match steps[..] {
            [_, .., "csv" | "tsv" | "psv"] => Self::Extension(Format::Csv),
            [_, .., "json" | "jsonl" | "ndjson"] => Self::Extension(Format::Json),
            [_, .., "parquet" | "parq" | "pq"] => Self::Extension(Format::Parquet),
            [_, .., "avro"] => Self::Extension(Format::Avro),
            [_, .., "arrow" | "feather" | "ipc"] => Self::Extension(Format::Arrow),
            [_, .., "xlsx"] => Self::Extension(Format::Xlsx),
            [_, .., "orc" | "xls" | "ods"] => Self::Extension(Format::None),
            [stem] | [stem, "txt"] if stem.starts_with("part-") => Self::Numbered,
            [stem] if stem.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_') => Self::Numbered,
            _ => Self::Unknown,
        }
    }
}

/// Whether a format's files say what they are, so that readers refuse any other bytes.
pub fn is_typed(format: Format) -> bool {
    matches!(format, Format::Parquet | Format::Avro | Format::Arrow)
}

fn without_idle_zeros(number: &str) -> Option<String> {
    let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let sign = if number.starts_with('-') { "-" } else { "" };
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    is_plain.then(|| {
        format!(
            "{sign}{}.{}",
            whole.trim_start_matches('0'),
            fraction.trim_end_matches('0')
        )
    })
}

/// One text for all the ways in which writers spell a partition's value, such as `01` and `1`. Nothing for null.
fn canonical(value: Option<String>, kind: Kind) -> Option<String> {
    // Hive, and so joind, puts empty text with the nulls. Older versions of DuckDB wrote NULL.
    let value = value.filter(|value| !value.is_empty() && (kind == Kind::Text || value != "NULL"))?;
    let parsed = match kind {
        Kind::Integer | Kind::Decimal => without_idle_zeros(&value),
        Kind::Float => value.parse::<f64>().ok().map(|number| number.to_string()),
        Kind::Boolean => Some(value.to_lowercase()),
        Kind::Time => string_to_time_nanoseconds(&value).ok().map(|time| time.to_string()),
        Kind::Date | Kind::Timestamp | Kind::Timestamptz => {
            string_to_datetime(&Utc, &value).ok().map(|time| time.to_rfc3339())
        }
        _ => None,
    };
    Some(parsed.unwrap_or(value))
}

fn partition_names(path: &str) -> Vec<String> {
    let columns = folder_columns(path).unwrap_or_default();
    columns.into_iter().map(|column| column.name).collect()
}

fn sorted(columns: &[PartColumn]) -> Vec<&PartColumn> {
    let mut sorted = Vec::from_iter(columns);
    sorted.sort_by(|a, b| a.name.cmp(&b.name));
    sorted
}

/// Whether a cell cannot be one that joind wrote in a column of this kind. Numbers and times start with no letter.
fn is_foreign(cell: &str, kind: Kind) -> bool {
    let bytes = cell.as_bytes();
    let is_word = cell.starts_with(char::is_alphabetic) && !nulls::is_marker(bytes);
    match kind {
        Kind::Boolean => is_word && plain::boolean(bytes).is_none(),
        Kind::Integer | Kind::Decimal | Kind::Float => is_word && plain::special_float(bytes).is_none(),
        Kind::Date | Kind::Time | Kind::Timestamp | Kind::Timestamptz => {
            is_word && ticks::infinity_sign(bytes).is_none()
        }
        _ => false,
    }
}

fn mismatch(file: &Entry, cause: &str) -> Error {
    Code::SchemaMismatch.because(format!(
        "{} {cause}. Choose another path, or move that file away.",
        quoted(&file.path)
    ))
}

pub struct Target<'a> {
    pub place: &'a dyn Place,
    pub folder: &'a str,
    pub replaces: bool,
    pub output: &'a OutputSpec,
    /// The result's, with those that it is partitioned by.
    pub columns: &'a [ColumnInfo],
    /// The paths of the result's parts, within the folder.
    pub parts: &'a [String],
    /// That of the first of them.
    pub schema: PartSchema,
}

impl Target<'_> {
    /// The paths, within the folder, of those of its `files` that the result replaces.
    pub fn replaced_parts(&self, files: &[Entry]) -> Result<Vec<String>> {
        let Some(first) = self.parts.first() else {
            return Ok(Vec::new());
        };
        let naming = Naming::of(first);
        let layout = partition_names(first);
        let columns = self.part_columns(&layout);
        let partitions: HashSet<_> = self.parts.iter().map(|path| self.partition(path)).collect();
        let replaces_all = self.replaces && layout.is_empty();
        let mut replaced = Vec::new();
        let mut kept = Vec::new();
        for file in files {
            let path = &file.path[self.folder.len()..];
            let own_naming = Naming::of(path);
            // Spark leaves empty parts. Any other empty object may stand for a folder.
            let is_idle = file.bytes == 0 && !(own_naming == naming && file_name(path).starts_with("part-"));
            if holds_no_rows(path) || is_idle {
                continue;
            }
            let is_named_as_part = match own_naming {
                Naming::Extension(_) if own_naming != naming => return Err(self.other_format(file)),
                // A workbook's columns are not known, so its name must say whose it is.
                Naming::Extension(Format::Xlsx) => is_own_part(path),
                Naming::Extension(_) | Naming::Numbered => true,
                Naming::Unknown => match self.schema_of(file) {
                    Ok(schema) if is_typed(schema.format) => !file_name(path).contains('.'),
                    Ok(schema) if self.check_schema(file, &schema, &columns, true).is_ok() => false,
                    Err(error) if error.code() != Code::BadFile => return Err(error),
                    _ => continue,
                },
            };
            if self.is_headerless() && file.bytes > 0 && !is_own_part(path) {
                let cause =
                    "is no part of joind's, and without a header nothing shows that it has the result's columns";
                return Err(mismatch(file, cause));
            }
            if !replaces_all && file.bytes > 0 && partition_names(path) != layout {
                return Err(Code::SchemaMismatch.because(format!(
                    "{} is partitioned in another way than the result. Give the same partition_by, or another path.",
                    quoted(&file.path)
                )));
            }
            let is_replaced = replaces_all || (self.replaces && partitions.contains(&self.partition(path)));
            let mut folders = folder_of(path).split('/');
            let is_in_table = folders.all(|step| step.is_empty() || step.contains('='));
            match (is_replaced, is_named_as_part && is_in_table) {
                (true, true) => replaced.push(file),
                (true, false) if file.bytes > 0 => {
                    let cause = "is no part that replace removes, and readers would take its rows with the new ones";
                    return Err(mismatch(file, cause));
                }
                _ => kept.push(file),
            }
        }
        let sample = kept.iter().step_by(kept.len().div_ceil(SAMPLED_PARTS).max(1));
        let looked_into = replaced
            .iter()
            .map(|file| (*file, true))
            .chain(sample.map(|file| (*file, false)));
        for (file, is_replaced) in looked_into.filter(|(file, _)| file.bytes > 0) {
            let mut schema = self.schema_of(file).map_err(|error| error.within(quoted(&file.path)))?;
            if replaces_all && let Some(found) = &mut schema.columns {
                for name in partition_names(&file.path[self.folder.len()..]) {
                    if found.iter().all(|column| column.name != name) {
                        found.push(self.column(&name));
                    }
                }
            }
            self.check_schema(file, &schema, &columns, is_replaced)?;
            if self.is_headerless() {
                self.check_first_row(file, &schema.first_row)?;
            }
        }
        let paths = replaced.iter().map(|file| file.path[self.folder.len()..].to_owned());
        Ok(paths.collect())
    }

    fn is_headerless(&self) -> bool {
        self.output.header == Some(false) && self.schema.format == Format::Csv
    }

    /// Refuses a part that starts with a header, or with a row of another table.
    fn check_first_row(&self, file: &Entry, cells: &[String]) -> Result<()> {
        let layout = partition_names(&file.path[self.folder.len()..]);
        let columns = Vec::from_iter(self.columns.iter().filter(|column| !layout.contains(&column.name)));
        let header: HashSet<&str> = columns.iter().map(|column| column.name.trim()).collect();
        if !cells.is_empty() && cells.iter().all(|cell| header.contains(cell.as_str())) {
            return Err(mismatch(file, "has a header, and the result has none"));
        }
        for (cell, column) in cells.iter().zip(columns) {
            if self.output.null.as_ref() != Some(cell) && is_foreign(cell, column.kind) {
                let cause = format!(
                    "has a header or other columns: its first row has {} where the result has the {} {}",
                    quoted(cell),
                    names::word(column.kind),
                    quoted(&column.name)
                );
                return Err(mismatch(file, &cause));
            }
        }
        Ok(())
    }

    fn partition(&self, path: &str) -> Vec<Option<String>> {
        let values = folder_columns(path).unwrap_or_default().into_iter().map(|folder| {
            let column = self.columns.iter().find(|column| column.name == folder.name);
            canonical(folder.value, column.map_or(Kind::Text, |column| column.kind))
        });
        values.collect()
    }

    /// A column as a part of the result would show it.
    fn column(&self, name: &str) -> PartColumn {
        PartColumn::named(if self.output.header == Some(false) { "" } else { name })
    }

    /// The columns in the result's parts. Text without rows does not show them.
    fn part_columns(&self, layout: &[String]) -> Vec<PartColumn> {
        self.schema.columns.clone().unwrap_or_else(|| {
            let in_parts = self.columns.iter().filter(|column| !layout.contains(&column.name));
            in_parts.map(|column| self.column(&column.name)).collect()
        })
    }

    fn schema_of(&self, file: &Entry) -> Result<PartSchema> {
        let read = |range: Range<u64>| read_at(self.place, file, range);
        PartSchema::read(file.bytes, &read, self.output)
    }

    fn other_format(&self, file: &Entry) -> Error {
        let format = names::word(self.output.format);
        mismatch(
            file,
            &format!("is in another format than the result, which is {format}"),
        )
    }

    /// A part that stays is read together with the new ones, so its types and the order of its cells matter too.
    fn check_schema(&self, file: &Entry, schema: &PartSchema, own: &[PartColumn], is_replaced: bool) -> Result<()> {
        if schema.format != self.schema.format {
            return Err(self.other_format(file));
        }
        let Some(found) = &schema.columns else { return Ok(()) };
        let pairs: Vec<_> = match is_replaced || schema.format != Format::Csv {
            true => sorted(found).into_iter().zip(sorted(own)).collect(),
            false => found.iter().zip(own).collect(),
        };
        if found.len() != own.len() || pairs.iter().any(|(found, own)| found.name != own.name) {
            let list = |columns: &[PartColumn]| match self.output.header {
                Some(false) => format!("{} columns", columns.len()),
                _ => format!(
                    "the columns {}",
                    names::list(columns.iter().map(|column| column.name.as_str()))
                ),
            };
            return Err(Code::SchemaMismatch.because(format!(
                "{} has {}, and the result's parts have {}. Select the same columns, or choose another path.",
                quoted(&file.path),
                list(found),
                list(own)
            )));
        }
        for (found, own) in pairs {
            if !is_replaced
                && let Some((there, here)) = found.kind.zip(own.kind)
                && there != here
            {
                return Err(Code::SchemaMismatch.because(format!(
                    "{} is {} in {}, and {} in the result. Convert it with CAST, or choose another path.",
                    quoted(&own.name),
                    names::word(there),
                    quoted(&file.path),
                    names::word(here)
                )));
            }
        }
        Ok(())
    }
}
