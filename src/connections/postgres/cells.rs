//! A result's columns and cells, as PostgreSQL takes them. What it would round or cut is refused.

use std::io::Write;

use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::table::Described;
use crate::formats::lines::{self, Grid};
use crate::formats::value::json;
use crate::formats::value::plain::{Moment, Number};
use crate::model::error::quoted;
use crate::model::{Code, Column, Error, Kind, Result, Type};

const MICROSECOND_DIGITS: i64 = 6;

fn plain_type(data: &DataType) -> &'static str {
    match (data, Kind::of(data)) {
        (DataType::Float32, _) => "real",
        (DataType::Interval(_), _) => "interval",
        (_, Kind::Text | Kind::Interval) => "text",
        (_, Kind::Integer) => "bigint",
        (_, Kind::Decimal) => "numeric",
        (_, Kind::Float) => "double precision",
        (_, Kind::Boolean) => "boolean",
        (_, Kind::Date) => "date",
        (_, Kind::Time) => "time",
        (_, Kind::Timestamp) => "timestamp",
        (_, Kind::Timestamptz) => "timestamptz",
        (_, Kind::Binary) => "bytea",
        (_, Kind::List | Kind::Struct | Kind::Map) => "jsonb",
    }
}

/// The type of a new table's column: the one that it came with, or the one that holds its values.
pub fn sql_type(ty: &Type) -> String {
    let is_plain = |name: &&str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || " _(),[]-".contains(c))
    };
    match (ty.postgres.as_deref().filter(is_plain), &ty.data) {
        (Some(original), _) => original.into(),
        _ if ty.uuid => "uuid".into(),
        (_, DataType::List(item)) if !matches!(plain_type(item.data_type()), "jsonb" | "bytea") => {
            format!("{}[]", plain_type(item.data_type()))
        }
        (_, data) => plain_type(data).into(),
    }
}

/// How the cells of one column are written.
pub struct CellWriter<'a> {
    column: &'a Column,
    target: &'a Described,
    /// The target's own, or that of its items.
    base_type: &'a str,
    scale: Option<i64>,
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            other => out.push(other),
        }
    }
}

impl<'a> CellWriter<'a> {
    pub fn new(column: &'a Column, target: &'a Described) -> Self {
        Self {
            column,
            target,
            base_type: target.base_type.trim_start_matches('_'),
            scale: target.scale(),
        }
    }

    /// Whether PostgreSQL would store another value without a word. What it refuses itself is left to it.
    fn would_change(&self, text: &[u8]) -> bool {
        let has_finer_digits = |moment: &Moment| {
            let digits = self.scale.unwrap_or(MICROSECOND_DIGITS).clamp(0, MICROSECOND_DIGITS) as u32;
            moment.nanos.unwrap_or(0) % 10_i64.pow(9 - digits) != 0
        };
        match self.base_type {
            "numeric" => self
                .scale
                .zip(Number::read(text))
                .is_some_and(|(scale, number)| number.significant().1 < -scale),
            "float4" => !keeps_digits::<f32>(text),
            "float8" => !keeps_digits::<f64>(text),
            "date" => Moment::read(text).is_some_and(|moment| moment.nanos.is_some_and(|nanos| nanos != 0)),
            "timestamp" => Moment::read(text)
                .is_some_and(|moment| has_finer_digits(&moment) || moment.offset.is_some_and(|offset| offset != 0)),
            "time" => Moment::read(text).is_some_and(|moment| has_finer_digits(&moment) || moment.days.is_some()),
            "timestamptz" => Moment::read(text).is_some_and(|moment| has_finer_digits(&moment)),
            _ => false,
        }
    }

    fn check(&self, text: &[u8]) -> Result<()> {
        if !self.would_change(text) {
            return Ok(());
        }
        Err(Code::BadValue.because(format!(
            "{} in {} would lose digits as {}. Round it in select, or widen the table's column.",
            quoted(text),
            quoted(&self.column.name),
            self.target.sql_type
        )))
    }

    /// A JSON list as an array's literal.
    fn array(&self, list: &str, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for (position, item) in json::items(list).map_err(Error::internal)?.into_iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            match json::cell(item).map_err(Error::internal)? {
                None => out.extend_from_slice(b"NULL"),
                Some(_) if item.starts_with('[') && !self.base_type.starts_with("json") => self.array(item, out)?,
                Some(text) => {
                    self.check(text.as_bytes())?;
                    write!(out, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))?;
                }
            }
        }
        out.push(b'}');
        Ok(())
    }

    fn write(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self.column.ty.kind() {
            Kind::Binary if self.target.base_type == "bytea" => {
                out.extend_from_slice(b"\\\\x");
                for byte in BASE64_STANDARD.decode(text).map_err(Error::internal)? {
                    write!(out, "{byte:02x}")?;
                }
            }
            Kind::List if self.target.sql_type.ends_with("[]") => {
                let mut array = Vec::new();
                self.array(&String::from_utf8_lossy(text), &mut array)?;
                escape(&array, out);
            }
            _ => {
                self.check(text)?;
                escape(text, out);
            }
        }
        Ok(())
    }
}

fn keeps_digits<Float: std::str::FromStr + std::fmt::LowerExp>(text: &[u8]) -> bool {
    let identity = |text: &[u8]| {
        let mut identity = Vec::new();
        Number::read(text)?.push_identity(&mut identity);
        Some(identity)
    };
    let nearest = std::str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse::<Float>().ok());
    identity(text)
        .zip(nearest)
        .is_none_or(|(given, nearest)| identity(format!("{nearest:e}").as_bytes()) == Some(given))
}

/// Rows in `COPY`'s text format.
pub fn copy_text(grid: &Grid, writers: &[CellWriter]) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(grid.bytes().len() * 9 / 8);
    for row in 0..grid.rows() {
        for (column, writer) in writers.iter().enumerate() {
            match lines::text(grid.cell(row, column)) {
                Some(text) => writer.write(&text, &mut out)?,
                None => out.extend_from_slice(lines::NULL_CELL),
            }
            out.push(b'\t');
        }
        lines::end_row(&mut out);
    }
    Ok(out)
}
