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
            (before, column.ty.kind())
        };
        Self { members: columns.iter().enumerate().map(member).collect(), in_array }
    }

    /// In an array every row starts with a comma, of which the writer drops the first.
    pub fn rows(&self, grid: &Grid) -> Vec<u8> {
        let mut out = Vec::with_capacity(grid.bytes.len() * 2);
        for row in 0..grid.rows {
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
    String::from_utf8_lossy(&out).into_owned()
}

/// Compact JSON with every number made a string, however deep it is.
pub fn quote_numbers(json: &str) -> String {
    let mut out = String::with_capacity(json.len() * 5 / 4);
    let (mut in_string, mut escaped, mut in_number) = (false, false, false);
    for c in json.chars() {
        let number = !in_string && (c.is_ascii_digit() || c == '-' || in_number && matches!(c, '.' | 'e' | 'E' | '+'));
        if number != in_number {
            out.push('"');
        }
        (in_number, in_string, escaped) =
            (number, in_string != (c == '"' && !escaped), in_string && !escaped && c == '\\');
        out.push(c);
    }
    out
}
