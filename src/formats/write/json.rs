//! Rows as JSON: objects for files, and arrays for pages.

use crate::formats::lines::{self, Grid};
use crate::formats::value::json::push_string;
use crate::formats::value::spell::push_json;
use crate::model::{Column, Kind};

pub struct Objects {
    /// What stands before each column's value, and the column's kind.
    members: Vec<(Vec<u8>, Kind)>,
    in_array: bool,
}

impl Objects {
    pub fn new(columns: &[Column], in_array: bool) -> Self {
        let member = |(n, column): (usize, &Column)| {
            let mut before = vec![if n == 0 { b'{' } else { b',' }];
            push_string(&mut before, column.name.as_bytes());
            before.push(b':');
            (before, column.ty.json_kind())
        };
        Self {
            members: columns.iter().enumerate().map(member).collect(),
            in_array,
        }
    }

    /// In an array every row starts with a comma, of which the writer drops the first.
    pub fn rows(&self, grid: &Grid) -> Vec<u8> {
        let mut out = Vec::with_capacity(grid.bytes().len() * 2);
        for row in 0..grid.rows() {
            out.extend_from_slice(if self.in_array { b",\n" } else { b"" });
            for (column, (before, kind)) in self.members.iter().enumerate() {
                out.extend_from_slice(before);
                push_json(&mut out, lines::text(grid.cell(row, column)).as_deref(), *kind);
            }
            out.extend_from_slice(if self.in_array { b"}" } else { b"}\n" });
        }
        out
    }
}

/// Cells in their plain spelling as a JSON array.
pub fn array<C: AsRef<[u8]>>(cells: impl Iterator<Item = (Option<C>, Kind)>) -> String {
    let mut out = vec![b'['];
    for (cell, kind) in cells {
        out.extend_from_slice(if out.len() > 1 { b"," } else { b"" });
        push_json(&mut out, cell.as_ref().map(AsRef::as_ref), kind);
    }
    out.push(b']');
    String::from_utf8(out).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// Compact JSON with every number made a string, however deep it is.
pub fn quote_numbers(json: &str) -> String {
    let mut out = String::with_capacity(json.len() * 5 / 4);
    let mut in_string = false;
    let mut is_escaped = false;
    let mut in_number = false;
    for character in json.chars() {
        let starts_number = character.is_ascii_digit() || character == '-';
        let is_number = !in_string && (starts_number || in_number && matches!(character, '.' | 'e' | 'E' | '+'));
        if is_number != in_number {
            out.push('"');
        }
        out.push(character);
        in_number = is_number;
        if character == '"' && !is_escaped {
            in_string = !in_string;
        }
        is_escaped = in_string && !is_escaped && character == '\\';
    }
    out
}
