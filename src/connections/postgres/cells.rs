//! A result's cells, as PostgreSQL takes them. Each arrives as its value, or is refused.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::capacity::{Capacity, Misfit};
use super::table::Described;
use crate::formats::lines::{self, Grid};
use crate::formats::value::interval::Parts;
use crate::formats::value::plain::Number;
use crate::formats::value::{json, notation, nulls};
use crate::model::doubt::{Origin, Use};
use crate::model::error::quoted;
use crate::model::reading::Notation;
use crate::model::{Code, Column, Error, Kind, Result};

/// How the cells of one column are written.
pub struct CellWriter<'a> {
    column: &'a Column,
    pub target: &'a Described,
    capacity: Capacity,
    /// That of its values, or of the items of its lists where those become arrays.
    kind: Kind,
    /// Where it is text that spells values, and the target takes those.
    notation: Option<Notation>,
    /// Its values came from a column of the target's type, so they all fit. Money has its database's digits.
    is_returning: bool,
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

fn item_kind(data: &DataType) -> Kind {
    match data {
        DataType::List(item) | DataType::FixedSizeList(item, _) => item_kind(item.data_type()),
        other => Kind::of(other),
    }
}

/// The notation in which a column of text is read as the target's values. It is refused where that is in doubt.
fn notation_for(column: &Column, capacity: Capacity) -> Result<Option<Notation>> {
    let mut ty = column.ty.clone();
    for doubt in &mut ty.doubts {
        doubt.origin.get_or_insert_with(|| {
            Arc::new(Origin {
                dataset: None,
                column: column.name.clone(),
                is_waived: false,
            })
        });
    }
    ty.admit(Use::Cast)?;
    ty.admit(Use::MeetValues)?;
    if capacity.is_number() {
        ty.admit(Use::MeetNumbers)?;
    }
    Ok(ty.reads_as.as_deref().or(ty.usual_reading()).map(|reading| {
        // `3 days` reads as the number 3, which is not the interval that it spells.
        if reading.ty.kind().is_number() == capacity.is_number() {
            reading.notation
        } else {
            Notation::Plain
        }
    }))
}

fn plain_form(notation: Notation, text: &[u8]) -> Cow<'_, [u8]> {
    let mut plain = Vec::new();
    match notation::plain_form(notation, &String::from_utf8_lossy(text), &mut plain) {
        Some(()) => Cow::Owned(plain),
        None => Cow::Borrowed(text),
    }
}

impl<'a> CellWriter<'a> {
    pub fn new(column: &'a Column, target: &'a Described) -> Result<Self> {
        let capacity = Capacity::of(target);
        let kind = if target.is_array {
            item_kind(&column.ty.data)
        } else {
            column.ty.kind()
        };
        let is_cast = column.ty.kind() == Kind::Text && capacity.has_values() && !target.is_array;
        Ok(Self {
            column,
            target,
            capacity,
            kind,
            notation: if is_cast { notation_for(column, capacity)? } else { None },
            is_returning: column.ty.postgres.as_deref() == Some(target.sql_type.as_str())
                && target.base_type != "money",
        })
    }

    fn refusal(&self, text: &[u8], misfit: Misfit) -> Error {
        Code::BadValue.because(format!(
            "{} in {} {}",
            quoted(text),
            quoted(&self.column.name),
            misfit.explained(&self.target.sql_type)
        ))
    }

    /// The text in which PostgreSQL gets a value, or one item of an array.
    fn value<'t>(&self, text: &'t [u8]) -> Result<Cow<'t, [u8]>, Misfit> {
        if self.kind == Kind::Binary {
            let bytes = BASE64_STANDARD.decode(text).ok();
            let mut hex = b"\\x".to_vec();
            for byte in bytes
                .filter(|_| self.capacity == Capacity::Binary)
                .ok_or(Misfit::Binary)?
            {
                _ = write!(hex, "{byte:02x}");
            }
            return Ok(Cow::Owned(hex));
        }
        let is_dollars = || text.starts_with(b"$") || text.starts_with(b"-$");
        let plain = match self.notation {
            Some(notation) => plain_form(notation, text),
            None if self.target.base_type == "money" && is_dollars() => plain_form(Notation::Number('.'), text),
            None => Cow::Borrowed(text),
        };
        if self.is_returning {
            return Ok(plain);
        }
        if self.target.base_type.ends_with("range") {
            return self.capacity.check_literal(text).map(|()| Cow::Borrowed(text));
        }
        // `12E3` is a code.
        if self.kind == Kind::Text
            && self.capacity.is_number()
            && Number::read(&plain).is_some_and(|number| number.bare_exponent)
        {
            return Err(Misfit::Spelling("1.2e+4"));
        }
        self.capacity.check(&plain)?;
        // PostgreSQL takes no point and no exponent in an integer.
        if self.capacity == Capacity::Exact(Some(0))
            && plain.iter().any(|byte| b".eE".contains(byte))
            && let Some(whole) = Number::read(&plain).and_then(|number| number.scaled(0))
        {
            return Ok(Cow::Owned(whole.to_string().into_bytes()));
        }
        if matches!(self.capacity, Capacity::Interval { .. })
            && let Some(parts) = Parts::read(&plain)
        {
            return Ok(Cow::Owned(parts.to_string().into_bytes()));
        }
        Ok(plain)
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
                Some(_) if item.starts_with('[') && !self.target.base_type.starts_with("json") => {
                    self.array(item, out)?;
                }
                Some(text) => {
                    let text = text.as_bytes();
                    let value = self.value(text).map_err(|misfit| self.refusal(text, misfit))?;
                    let value = String::from_utf8_lossy(&value);
                    write!(out, "\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))?;
                }
            }
        }
        out.push(b'}');
        Ok(())
    }

    fn write(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let refusal = |misfit| self.refusal(text, misfit);
        if self.notation.is_some() && nulls::is_marker(text) {
            out.extend_from_slice(lines::NULL_CELL);
        } else if !self.target.is_array {
            escape(&self.value(text).map_err(refusal)?, out);
        } else if self.column.ty.kind() == Kind::List {
            let mut array = Vec::new();
            self.array(&String::from_utf8_lossy(text), &mut array)?;
            escape(&array, out);
        } else {
            if !self.is_returning {
                self.capacity.check_literal(text).map_err(refusal)?;
            }
            escape(text, out);
        }
        Ok(())
    }
}

/// Rows in `COPY`'s text format, without the columns that have no writer.
pub fn copy_text(grid: &Grid, writers: &[Option<CellWriter>]) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(grid.bytes().len() * 9 / 8);
    for row in 0..grid.rows() {
        for (column, writer) in writers.iter().enumerate() {
            let Some(writer) = writer else { continue };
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
