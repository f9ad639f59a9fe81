//! JSON: an array of objects, or objects one after another. Numbers keep their digits.

use std::io::{BufRead, BufReader};

use foldhash::HashMap;

use super::marked::{Mark, Marked, Pending};
use super::source::{Text, find_bad_text};
use super::{Reader, bad_row, damaged_because, record_too_large};
use crate::formats::infer::Origin;
use crate::formats::value::{json, plain};
use crate::model::error::quoted;
use crate::model::{Code, Error, Result, limits, names};

/// Finds the records without parsing them.
struct Records<R> {
    source: R,
    line: u64,
    /// Set once the first byte is seen.
    in_array: Option<bool>,
    /// The first record was on one line, so a bad one ends with its line.
    by_line: Option<bool>,
}

impl<R: BufRead> Records<R> {
    /// The next byte that is not white space, which it leaves unread.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.source.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.line += u64::from(byte == b'\n'),
                other => return Ok(other),
            }
            self.source.consume(1);
        }
    }

    fn skip(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.source.consume(found.into());
        Ok(found)
    }

    /// Reads the next record into `record`, and returns its line.
    fn next(&mut self, record: &mut Vec<u8>) -> Result<Option<u64>> {
        let first = self.in_array.is_none();
        if first {
            self.in_array = Some(self.skip(b'[')?);
        }
        let separated = first || self.skip(b',')?;
        if self.in_array == Some(true) {
            let fault = match (self.skip(b']')?, self.peek()?) {
                (true, None) => return Ok(None),
                (true, Some(_)) => Some("more follows the array, where it should hold one object a row"),
                (false, None) => Some("the array does not end"),
                (false, Some(_)) => (!separated).then_some("a comma is missing between two rows"),
            };
            fault.map_or(Ok(()), |fault| Err(damaged_because(fault).on_line(self.line)))?;
        }
        let (Some(_), line) = (self.peek()?, self.line) else { return Ok(None) };
        self.value(record).map_err(|e| e.on_line(line))?;
        self.by_line.get_or_insert(self.in_array == Some(false) && self.line == line);
        Ok(Some(line))
    }

    fn value(&mut self, record: &mut Vec<u8>) -> Result<()> {
        let (mut depth, mut in_string, mut escaped) = (0, false, false);
        record.clear();
        loop {
            let bytes = self.source.fill_buf()?;
            let mut end = None;
            for (at, &byte) in bytes.iter().enumerate() {
                match byte {
                    b'\n' if self.by_line == Some(true) || in_string || depth == 0 => end = Some(at),
                    b'\n' => self.line += 1,
                    _ if in_string => (in_string, escaped) = (escaped || byte != b'"', !escaped && byte == b'\\'),
                    b'"' => in_string = true,
                    b'{' | b'[' if depth > limits::NESTING => {
                        return Err(Code::TooLarge.because("The data is nested more than 64 levels deep. Flatten it."));
                    }
                    b'{' | b'[' => depth += 1,
                    b',' | b']' if depth == 0 && self.in_array == Some(true) && at + record.len() > 0 => end = Some(at),
                    b'}' | b']' if depth <= 1 => end = Some(at + 1),
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                if end.is_some() {
                    break;
                }
            }
            let used = end.unwrap_or(bytes.len());
            if bytes.is_empty() && self.by_line != Some(true) && depth > 0 {
                return Err(damaged_because("it ends in the middle of a row"));
            }
            record.extend_from_slice(&bytes[..used]);
            self.source.consume(used);
            if record.len() > limits::RECORD_BYTES {
                return Err(record_too_large());
            }
            if end.is_some() || used == 0 {
                return Ok(());
            }
        }
    }
}

fn not_a_row(cause: impl std::fmt::Display) -> Error {
    Code::BadRow.because(format!("The row is not a JSON object: {cause:.200}. Correct it, or pass on_bad_row=skip."))
}

fn members(record: &str) -> Result<Vec<(std::borrow::Cow<'_, str>, Marked<'_>)>> {
    let members = json::members(record).map_err(|error| {
        let line = record.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        match line.get(error.column().saturating_sub(1)..).unwrap_or_default() {
            rest if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
                not_a_row("JSON has no bare NaN or Infinity, so write null or put it in quotes")
            }
            _ => not_a_row(error),
        }
    })?;
    let mut seen = foldhash::HashSet::default();
    if let Some((name, _)) = members.iter().find(|(name, _)| !seen.insert(name.as_ref())) {
        return Err(not_a_row(format_args!("it has {} twice", quoted(name.as_ref()))));
    }
    drop(seen);
    let marked = members.into_iter().map(|(name, value)| {
        let cell = json::cell(value).map_err(not_a_row)?;
        let mark = match value.as_bytes()[0] {
            b'[' | b'{' => Mark::Nested,
            b't' | b'f' => Mark::Plain,
            // JSON has no other way to write these floats.
            b'"' if cell.as_ref().is_some_and(|text| plain::special_float(text.as_bytes()).is_some()) => Mark::Plain,
            b'"' => Mark::Text,
            _ => Mark::Number,
        };
        let code_like =
            |text: &str| mark == Mark::Number && plain::Number::read(text.as_bytes()).is_some_and(|n| n.bare_exponent);
        // In JSON `1e5` is a number, so it gets the sign that says so.
        let cell = cell.map(|text| if code_like(&text) { text.replace(['e', 'E'], "e+").into() } else { text });
        Ok((name, cell.map(|text| (text, mark))))
    });
    marked.collect()
}

impl Reader<'_> {
    pub(super) fn json(&mut self, text: Text) -> Result<()> {
        let mut records =
            Records { source: BufReader::with_capacity(1 << 16, text.bytes), line: 1, in_array: None, by_line: None };
        let (mut record, mut pending, partition) = (Vec::new(), Pending::default(), self.partition.clone());
        let mut columns: HashMap<String, usize> = self.lines.names().into_iter().zip(0..).collect();
        while let Some(line) = records.next(&mut record)? {
            if let Some((_, error)) = find_bad_text(&record, text.decoded) {
                return Err(error.on_line(line));
            }
            let text = String::from_utf8_lossy(&record);
            let members = match members(&text) {
                Ok(members) => members,
                Err(error) => {
                    self.reject(bad_row(self.options, error, line, &record)?)?;
                    continue;
                }
            };
            let folders = partition
                .iter()
                .map(|(name, value)| (name.into(), value.as_ref().map(|value| (value.into(), Mark::Plain))));
            let mut cells: Vec<Marked> = vec![None; self.lines.rules.len()];
            for (name, cell) in members.into_iter().chain(folders) {
                let column = match columns.get(name.as_ref()) {
                    Some(column) => *column,
                    None => {
                        let column = self.late_column(&mut pending, &self.free_name(&name), Origin::Marked)?;
                        columns.insert(name.into_owned(), column);
                        cells.push(None);
                        column
                    }
                };
                cells[column] = cells[column].take().or(cell);
            }
            self.marked_row(&mut pending, &mut cells, line, &|| text.to_string())?;
        }
        self.flush(&mut pending)
    }

    /// The name for one more column, which the file calls `raw`.
    pub(super) fn free_name(&self, raw: &str) -> String {
        let name =
            if raw.trim().is_empty() { format!("column_{}", self.lines.rules.len() + 1) } else { raw.trim().into() };
        let taken = self.lines.rules.iter().any(|rule| rule.name == name);
        if taken { names::numbered(&name, 2, &mut self.lines.names().into_iter().collect()) } else { name }
    }
}
