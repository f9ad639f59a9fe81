//! Layouts in which a row's cells lie in several members of one object. The object is held in memory, and each
//! member is read from a place of its own.

use std::io::Read;

use super::lists::{cell_text, items};
use super::pointer::Walker;
use super::{FileState, RECORD_NESTING};
use crate::formats::read::errors::{piece_too_large, too_many_columns};
use crate::formats::read::{THREAD_BYTES, TableReader};
use crate::formats::value::json;
use crate::model::error::quoted;
use crate::model::message::{message, option_name};
use crate::model::{Code, Error, Result, limits, names};

/// The column for pandas' index, where that is more than the rows' positions.
const INDEX: &str = "index";

/// A place in the value of one of the object's members.
#[derive(Clone)]
struct MemberCursor<'a> {
    name: String,
    rest: &'a [u8],
    line: u64,
    /// The bracket that ends the value, once that is entered.
    closing: Option<u8>,
    /// The name of the last cell, where the value is an object.
    label: Option<String>,
}

impl<'a> MemberCursor<'a> {
    fn all(mut object: &'a [u8]) -> Result<Vec<Self>> {
        let mut members = Vec::new();
        let mut line = 1;
        let mut walker = Walker {
            source: &mut object,
            line: &mut line,
        };
        walker.next_visible_byte()?;
        while walker.has_next(b'}', members.is_empty())? {
            if members.len() == limits::COLUMNS {
                return Err(too_many_columns());
            }
            let name = walker.name()?;
            members.push(Self {
                name,
                rest: walker.source,
                line: *walker.line,
                closing: None,
                label: None,
            });
            walker.skip_value()?;
        }
        Ok(members)
    }

    fn walker(&mut self) -> Walker<'_, &'a [u8]> {
        Walker {
            source: &mut self.rest,
            line: &mut self.line,
        }
    }

    fn misfit(&self, fault: &str) -> Error {
        let detail = message!(
            "The JSON is laid out as a table, but {} {}. Correct it, or pass {} with the pointer to a list of rows, \
             or with no value to read the object as one row.",
            quoted(&self.name),
            fault,
            option_name("records")
        );
        Code::BadFile.because(detail).on_line(self.line)
    }

    /// Adds the next cell's JSON to `out`, and returns its line. Nothing at the end of the value.
    fn next_cell(&mut self, out: &mut Vec<u8>, levels: usize) -> Result<Option<u64>> {
        let is_first = self.closing.is_none();
        let closing = match self.closing {
            Some(closing) => closing,
            None => match self.walker().next_visible_byte()? {
                b'[' => b']',
                b'{' => b'}',
                _ => return Err(self.misfit("is a plain value")),
            },
        };
        self.closing = Some(closing);
        if !self.walker().has_next(closing, is_first)? {
            return Ok(None);
        }
        let line = self.line;
        if closing == b'}' {
            self.label = Some(self.walker().name()?);
        }
        self.walker().copy_value(out, levels)?;
        Ok(Some(line))
    }

    /// Whether the labels, or in a list the cells, only count the rows from 0.
    fn counts_rows(mut self) -> Result<bool> {
        let mut cell = Vec::new();
        let mut position = 0_u64;
        while self.next_cell(&mut cell, limits::NESTING)?.is_some() {
            if self.label.as_ref().map_or(cell.as_slice(), String::as_bytes) != position.to_string().as_bytes() {
                return Ok(false);
            }
            position += 1;
            cell.clear();
        }
        Ok(true)
    }

    /// The names in a list of names, or of objects that each have a `name`.
    fn column_names(mut self, file: &FileState) -> Result<Vec<String>> {
        let mut list = Vec::new();
        self.walker().copy_value(&mut list, RECORD_NESTING)?;
        let list = file.text(&list, self.line)?;
        let name_of = |item: &str| {
            let Ok(members) = json::members(item) else {
                return Ok(cell_text(item));
            };
            let name = members.into_iter().find(|(key, _)| key == "name");
            name.map(|(_, name)| cell_text(name))
                .ok_or_else(|| self.misfit("has a column without a name"))
        };
        let items = items(&list).map_err(|error| error.on_line(self.line))?;
        items.into_iter().map(name_of).collect()
    }
}

/// Puts the index first, under a name that no column has.
fn add_index(columns: &mut Vec<String>) {
    let name = if columns.iter().any(|name| name == INDEX) {
        names::numbered(INDEX, 2, &mut columns.iter().cloned().collect())
    } else {
        INDEX.into()
    };
    columns.insert(0, name);
}

/// An integer stays one, as it was before pandas made a name of it.
fn label_json(label: &str) -> String {
    if label.parse::<i64>().is_ok_and(|number| number.to_string() == label) {
        label.into()
    } else {
        serde_json::Value::from(label).to_string()
    }
}

impl TableReader<'_> {
    pub(super) fn pin_object(&mut self, mut source: impl Read, size: u64) -> Result<Vec<u8>> {
        if size > self.limits.memory {
            return Err(piece_too_large(
                "JSON that is laid out by columns",
                self.limits.memory,
                "Write one object a line, as pandas does with orient=\"records\" and lines=True",
            ));
        }
        if size > THREAD_BYTES as u64 {
            self.sink.reserve(size, size)?;
        }
        let mut object = Vec::with_capacity(size as usize);
        source.read_to_end(&mut object)?;
        Ok(object)
    }

    pub(super) fn read_columns(&mut self, object: &[u8], file: &mut FileState) -> Result<()> {
        let mut members = MemberCursor::all(object)?;
        let mut names = Vec::new();
        for member in &members {
            names.push(file.text(member.name.as_bytes(), member.line)?.into_owned());
        }
        let Some((first, others)) = members.split_first_mut() else {
            return Ok(());
        };
        let has_index = first.rest.trim_ascii_start().starts_with(b"{") && !first.clone().counts_rows()?;
        if has_index {
            add_index(&mut names);
        }
        let mut columns = self.name_columns(&names, file)?;
        let mut row = vec![b'['];
        loop {
            row.truncate(1);
            let line = first.next_cell(&mut row, limits::NESTING)?;
            for other in &mut *others {
                row.push(b',');
                let has_cell = other.next_cell(&mut row, limits::NESTING)?.is_some();
                if has_cell != line.is_some() || other.label != first.label {
                    return Err(other.misfit("has other rows than the first column"));
                }
            }
            let Some(line) = line else { return Ok(()) };
            if has_index && let Some(label) = &first.label {
                row.splice(1..1, label_json(label).bytes().chain([b',']));
            }
            row.push(b']');
            self.read_list(&row, line, &mut columns, file)?;
        }
    }

    /// `names` and `rows` are the members that hold those.
    pub(super) fn read_split(&mut self, object: &[u8], names: &str, rows: &str, file: &mut FileState) -> Result<()> {
        let members = MemberCursor::all(object)?;
        let list = |name: &str| {
            let is_it =
                |member: &&MemberCursor| member.name == name && member.rest.trim_ascii_start().starts_with(b"[");
            members.iter().find(is_it).cloned()
        };
        let (Some(names), Some(mut rows)) = (list(names), list(rows)) else {
            return Err(Error::internal("the outline has a list that the file lacks"));
        };
        let mut names = names.column_names(file)?;
        let mut index = match list(INDEX) {
            Some(index) if !index.clone().counts_rows()? => Some(index),
            _ => None,
        };
        if index.is_some() {
            add_index(&mut names);
        }
        let mut columns = self.name_columns(&names, file)?;
        let (mut row, mut label) = (Vec::new(), Vec::new());
        loop {
            row.clear();
            let line = rows.next_cell(&mut row, RECORD_NESTING)?;
            if let Some(index) = &mut index {
                label.clear();
                if index.next_cell(&mut label, limits::NESTING)?.is_some() != line.is_some() {
                    return Err(index.misfit("does not have one label for each row"));
                }
                if let Some(cells) = row.strip_prefix(b"[") {
                    label.extend((!cells.trim_ascii_start().starts_with(b"]")).then_some(b','));
                    row.splice(1..1, label.iter().copied());
                }
            }
            let Some(line) = line else { return Ok(()) };
            self.read_list(&row, line, &mut columns, file)?;
        }
    }
}
