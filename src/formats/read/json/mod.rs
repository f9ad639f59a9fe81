//! JSON: an array of objects, or objects one after another. Numbers keep their digits.

mod records;

use std::borrow::Cow;
use std::io::BufReader;

use foldhash::{HashMap, HashSet};

use self::records::RecordSplitter;
use super::source::{BUFFER_BYTES, TextStream};
use super::tagged::{PendingRows, Tag, TaggedCell};
use super::{Reject, TableReader};
use crate::formats::value::json;
use crate::formats::value::plain::{self, Number};
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};

/// A field's name and its value.
type Member<'a> = (Cow<'a, str>, Option<TaggedCell<'a>>);

fn not_a_row(cause: impl std::fmt::Display) -> Error {
    Code::BadRow.because(format!(
        "The row is not a JSON object: {cause:.200}. Correct it, or pass on_bad_row=skip."
    ))
}

/// Python writes `NaN` and `Infinity` bare, so those get a message of their own.
fn explain(error: serde_json::Error, record: &str) -> Error {
    let line = record.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    if rest.starts_with("NaN") || rest.starts_with("Infinity") {
        return not_a_row("JSON has no bare NaN or Infinity, so write null or put it in quotes");
    }
    not_a_row(error)
}

fn tagged_cell(value: &str) -> Result<Option<TaggedCell<'_>>> {
    let Some(mut text) = json::cell(value).map_err(not_a_row)? else {
        return Ok(None);
    };
    let tag = match value.as_bytes()[0] {
        b'[' | b'{' => Tag::Nested,
        b't' | b'f' => Tag::Plain,
        // JSON has no other way to write these floats.
        b'"' if plain::special_float(text.as_bytes()).is_some() => Tag::Plain,
        b'"' => Tag::Text,
        _ => Tag::Number,
    };
    // In a cell `1e5` is a code. In JSON it is a number, so it gets the sign that says so.
    if tag == Tag::Number && Number::read(text.as_bytes()).is_some_and(|number| number.bare_exponent) {
        text = text.replace(['e', 'E'], "e+").into();
    }
    Ok(Some(TaggedCell { text, tag }))
}

fn members(record: &str) -> Result<Vec<Member<'_>>> {
    let members = json::members(record).map_err(|error| explain(error, record))?;
    let mut seen = HashSet::default();
    for (name, _) in &members {
        if !seen.insert(name.as_ref()) {
            return Err(not_a_row(format_args!("it has {} twice", quoted(name.as_ref()))));
        }
    }
    members
        .into_iter()
        .map(|(name, value)| Ok((name, tagged_cell(value)?)))
        .collect()
}

impl TableReader<'_> {
    pub(super) fn read_json(&mut self, text: TextStream) -> Result<()> {
        let mut records = RecordSplitter::new(BufReader::with_capacity(BUFFER_BYTES, text.bytes))?;
        let mut record = Vec::new();
        let mut pending = PendingRows::default();
        let mut column_of: HashMap<String, usize> = self.lines.names().into_iter().zip(0..).collect();
        let folder_members: Vec<Member> = std::mem::take(&mut self.folder_columns)
            .into_iter()
            .map(|folder| {
                (
                    folder.name.into(),
                    folder.value.map(|value| TaggedCell::new(value, Tag::Plain)),
                )
            })
            .collect();

        while let Some(line) = records.next(&mut record)? {
            if let Some((_, error)) = text.encoding.find_bad_text(&record) {
                return Err(error.on_line(line));
            }
            let record = String::from_utf8_lossy(&record);
            let members = match members(&record) {
                Ok(members) => members,
                Err(error) => {
                    self.reject(Reject::or_fail(self.options, error, line, record.as_bytes())?)?;
                    continue;
                }
            };
            let mut cells = vec![None; self.lines.width()];
            for (name, cell) in members.into_iter().chain(folder_members.iter().cloned()) {
                if let Some(column) = column_of.get(name.as_ref()) {
                    // The record's own value stands before its folder's.
                    cells[*column] = cells[*column].take().or(cell);
                } else {
                    let column = self.add_late_column(&mut pending, &name)?;
                    column_of.insert(name.into_owned(), column);
                    cells.push(cell);
                }
            }
            self.push_tagged_row(&mut pending, &mut cells, line, &record)?;
        }
        self.flush(&mut pending)
    }
}
